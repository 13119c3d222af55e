"""Other Halide schedules, for the workloads whose usual ones are shaped for x86's pairwise dot products."""

import halide as hl
import peers_halide
from peers_halide import Pipeline, x, y


def q15_fir(src, coeff, out):
    p = Pipeline()
    samples, taps = p.buffer(src), p.buffer(coeff)
    total = sum(hl.i32(samples[x + k]) * hl.i32(taps[k]) for k in range(coeff.size))
    return p.elementwise(hl.i16_sat((total + 0x4000) >> 15), out)


def dot_i8(matrix, vec, out, _cols):
    p, lanes, width = Pipeline(), hl.Func(), peers_halide.LANES
    m, v = p.buffer(matrix), p.buffer(vec)
    k, lane = hl.RDom([(0, 4), (0, m.width() / width)]), hl.RDom([(0, width // 4)])
    index = width * k.y + 4 * x + k.x
    lanes[x, y] = 0
    lanes[x, y] += hl.i32(m[index, y]) * hl.i32(v[index])
    p.out[y] = 0
    p.out[y] += lanes[lane.x, y]
    p.out.update().atomic().vectorize(lane.x)
    update = lanes.compute_at(p.out, y).vectorize(x).update()
    update.reorder(k.x, x, k.y).atomic().vectorize(k.x).vectorize(x)
    return p.compile(out)


KERNELS = {kernel.__name__: kernel for kernel in (q15_fir, dot_i8)}
