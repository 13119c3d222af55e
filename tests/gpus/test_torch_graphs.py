"""Kernels and array functions inside `torch.compile`, on a GPU if there is one, and else on the CPU."""

import numpy as np
import pytest

import lanecast as lc

torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# This traces just as the default does, and then leaves out the slow compiler for PyTorch's own operations.
BACKEND = "inductor" if DEVICE == "cuda" else "aot_eager"
PROGRAM = lc.Program("""
kernel void add(global const float *x, global float *y, int n) { y[get_global_id(0)] += x[get_global_id(0)] + n; }
kernel void take(global const float *x, global float *y, int n) { y[get_global_id(0)] -= x[get_global_id(0)] + n; }
kernel void reverse(global float *x, local float *t) {
    t[get_local_id(0)] = x[get_global_id(0)]; barrier(0); x[get_global_id(0)] = t[3 - get_local_id(0)];
}""")


@lc.kernel
def quantize(x: lc.Array[lc.f32], out: lc.Array[lc.u8], scale: lc.f32):
    i = lc.global_id(0)
    out[i] = lc.convert(x[i] * scale, lc.u8, rounding="rte")


@lc.elementwise
def both(a, b):
    return a + b, a * b


def compiled(function):
    return torch.compile(function, fullgraph=True, backend=BACKEND)


def ramp(count):
    return torch.arange(count, dtype=torch.float32, device=DEVICE)


def test_a_kernel_writes_a_tensor_in_the_middle_of_a_graph():
    @compiled
    def function(x, scale):
        y = torch.empty(len(x), dtype=torch.uint8, device=x.device)
        quantize[len(x)](x * 2, y, scale)
        return y + 1

    for count, scale in ((8, 1.25), (12, 0.5), (5, 3.0)):
        assert torch.equal(function(ramp(count), scale), (ramp(count) * 2 * scale).round().byte() + 1)


def test_each_kernel_gets_its_own_graph_and_a_parameter_can_be_read():
    @compiled
    def function(kernel, x, y):
        before = y * 1
        kernel[4](x, y, 10)
        return before

    x, y = torch.nn.Parameter(ramp(4)), torch.zeros(4, device=DEVICE)
    assert function(PROGRAM.add, x, y).tolist() == [0] * 4
    assert function(PROGRAM.take, x, y).tolist() == [10, 11, 12, 13] and not y.any()


def test_groups_and_local_memory():
    reverse, x = PROGRAM.reverse, ramp(8)
    compiled(lambda x: reverse[8](x, lc.local(16), local_size=4))(x)
    assert x.tolist() == [3, 2, 1, 0, 7, 6, 5, 4]


def test_array_functions():
    @compiled
    def function(x, row):
        total, product = both(x, row)
        return lc.add_sat(lc.convert(total - product, np.int8, "rte"), 120)

    x, row = ramp(12).reshape(3, 4), -ramp(4)
    result = function(x, row)
    assert result.dtype == torch.int8 and torch.equal(result, (x + row - x * row + 120).clamp(max=127).char())


def test_keywords_and_an_array_that_takes_its_type_from_the_launch():
    @lc.kernel
    def scale(x: lc.Array, out: lc.Array, by: lc.f32 = 2):
        out[lc.global_id(0)] = x[lc.global_id(0)] * by

    @compiled
    def function(x):
        scale[4](x + 1, out=(y := torch.empty_like(x)))
        return both(y, b=x)[0]

    assert function(ramp(4)).tolist() == [2, 5, 8, 11]


def test_reductions_before_and_after_they_have_become_native():
    @lc.elementwise
    def product(a, b):
        return a * b

    assert product.sum(np.ones(3), np.ones(3)) == 3

    @compiled
    def function(x):
        return product.sum(x + 1, x) + 1, both.cumsum(x, b=2)[1], product.argmax(x, x[0] - 1, axis=-1, keepdims=True)

    for rows in (2, 3):
        total, sums, places = function(x := ramp(4 * rows).reshape(rows, 4))
        assert total == ((x + 1) * x).sum() + 1 and torch.equal(sums, 2 * x.ravel().cumsum(0))
        assert torch.equal(places, (x * (x[0] - 1)).argmax(-1, keepdim=True))


def test_the_last_axis_makes_a_vector():
    @lc.elementwise
    def swapped(p: lc.vec(lc.f32, 2)):
        return p.yx

    pairs, totals = compiled(lambda x: (swapped(x), swapped.sum(x)))(ramp(6).reshape(3, 2))
    assert pairs.tolist() == [[1, 0], [3, 2], [5, 4]] and totals.tolist() == [9, 6]
