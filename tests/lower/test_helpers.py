"""The functions that we supply where LLVM would call a library, against NumPy and exact fractions.

On HVX, `FLOATS` gets 8 lanes, which are kept as scalars and so call the helpers. `LANECAST_EXHAUSTIVE=1` takes the
vectoriser's own plan instead, which is slow to compile.
"""

import math
import random
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from support import exact, samples
from support.common import need_target, with_lanes
from support.engines import EXHAUSTIVE

import lanecast as lc

COUNT = 3003
FLOATS = """
kernel void k(global const T *xs, global const T *ys, global const T *zs, global T *out, global int *truths) {
    size_t i = get_global_id(0), n = get_global_size(0);
    T x = xs[i], y = ys[i], results[] = {x + y, x - y, x * y, x / y, sqrt(x), rint(x), trunc(x), ceil(x), floor(x),
        (T)(OTHER)x, (T)as_int((uint)as_BITS(x)), (T)(uint)as_BITS(x), (T)((long)as_BITS(x) * 8191), fma(x, y, zs[i])};
    for (int r = 0; r < 14; r++) out[r * n + i] = results[r];
    truths[i] = (x < y) | (x <= y) << 1 | (x == y) << 2 | (x != y) << 3 | (x > y) << 4 | (x >= y) << 5 | isnan(x) << 6;
    truths[n + i] = convert_int_sat(x);
    truths[2 * n + i] = convert_long_sat(x) >> 20;
}"""


@pytest.fixture(params=["hvx", "bare", "cortex-m3"])
def target(request, tmp_path):
    """The bare core has no floats, and cannot even multiply."""
    name = request.param
    if name == "bare":
        example = (Path(__file__).parents[2] / "examples/rv32.toml").read_text().partition("[[")[0]
        (name := tmp_path / "bare.toml").write_text(re.sub(r"(?m)^features = .*", 'features = "+a"', example))
    if name == "cortex-m3":  # It has no floats either, and calls the helpers by the names of Arm's ABI.
        text = f'version = 1\ntriple = "arm-none-eabi"\ncpu = "{name}"\nlegal = ["i32"]'
        (name := tmp_path / "m3.toml").write_text(text)
    need_target(str(name))
    return name


def fused(format, x, y, z):
    values = [format.value(int(raw)) for raw in (x, y, z)]
    return format.rounded(exact.add(exact.multiply(*values[:2]), values[2]))[0]


@pytest.mark.parametrize("format", [exact.FLOAT, exact.DOUBLE], ids=lambda format: format.name)
def test_floats(target, format):
    rng, real = np.random.default_rng(format.bits), np.dtype(f"f{format.bits // 8}")
    pool = np.asarray(samples.values(format), format.dtype)
    x, y, z = rng.choice(pool, (3, COUNT)).view(real)
    with np.errstate(all="ignore"):
        # Sums that cancel, and products that nearly do.
        y[::5], z[::3] = -np.nextafter(x[::5], y[::5]), -(x * y)[::3]
        y[1::7] = (x * rng.uniform(-4, 4, COUNT).astype(real))[1::7]
        raw, other = x.view(format.dtype), np.float32 if format is exact.DOUBLE else np.float64
        integers = raw.astype(np.int32), raw.astype(np.uint32), raw.astype(np.int64) * 8191
        wanted = [x + y, x - y, x * y, x / y, np.sqrt(x), np.rint(x), np.trunc(x), np.ceil(x), np.floor(x)]
        wanted += [values.astype(real) for values in (x.astype(other), *integers)]
    triples = zip(*(values.view(format.dtype) for values in (x, y, z)), strict=True)
    wanted.append(np.array([fused(format, *triple) for triple in triples], format.dtype).view(real))
    out, truths = np.zeros((len(wanted), COUNT), real), np.zeros((3, COUNT), np.int32)
    names = f"-DT={format.name} -DOTHER={'float' if other is np.float32 else 'double'}"
    kernel = lc.Program(FLOATS, f"{names} -Das_BITS=as_{'uint' if format.bits == 32 else 'ulong'}", target).k
    (with_lanes(kernel, 8) if target == "hvx" and not EXHAUSTIVE else kernel)[COUNT](x, y, z, out, truths)
    for row, (found, values) in enumerate(zip(out, wanted, strict=True)):
        wrong = (found.view(format.dtype) != values.view(format.dtype)) & ~(np.isnan(found) & np.isnan(values))
        assert not wrong.any(), (row, x[wrong][0], y[wrong][0], found[wrong][0])
    tests = x < y, x <= y, x == y, x != y, x > y, x >= y, np.isnan(x)
    assert (truths[0] == sum(test << bit for bit, test in enumerate(tests))).all()
    whole = [0 if v != v else int(max(min(v, 2.0**63), -(2.0**63))) for v in x.tolist()]
    assert truths[1].tolist() == [max(min(v, 2**31 - 1), -(2**31)) for v in whole]
    assert truths[2].tolist() == [((min(v, 2**63 - 1) >> 20) + 2**31) % 2**32 - 2**31 for v in whole]


def test_halves(target):
    source = """kernel void k(global const half *in, global const float *near, global float *wide, global half *out) {
        size_t i = get_global_id(0);
        wide[i] = vload_half(i, in);
        vstore_half(near[i], i, out);
    }"""
    halves, wide, out = np.arange(2**16, dtype=np.uint16).view(np.float16), *(np.zeros(2**16, t) for t in "fe")
    with np.errstate(all="ignore"):
        near = (halves.astype(np.float32).view(np.uint32) + (np.arange(2**16) % 3 + 0xFFF).astype(np.uint32)).view("f")
        lc.Program(source, target=target).k[2**16](halves, near, wide, out)
        np.testing.assert_array_equal(wide, halves.astype(np.float32))
        np.testing.assert_array_equal(out, near.astype(np.float16))


@pytest.mark.parametrize("format", exact.INTEGERS[4:], ids=lambda format: format.name)
def test_integers(target, format):
    source = """kernel void k(global const T *x, global const T *y, global T *out) {
        size_t i = get_global_id(0);
        out[3 * i] = x[i] / y[i], out[3 * i + 1] = x[i] % y[i], out[3 * i + 2] = x[i] * y[i];
    }"""
    rng, edges = random.Random(format.name), samples.integer_edges(format)
    # A few past a whole number of vectors, so that scalar code runs too.
    pairs = [
        [rng.choice([rng.choice(edges), samples.random_integer(rng, format)]) for _ in "xy"] for _ in range(31)
    ] * 9
    out, wanted = np.zeros((len(pairs), 3), format.dtype), []
    kernel = lc.Program(source, f"-DT={format.name}", target).k
    for x, y in pairs:
        whole = math.trunc(Fraction(x, y)) if y else 0
        wanted.append([whole, x - whole * y if y else 0, x * y])
    for count in (31, len(pairs)):
        kernel[count](*np.array(pairs, format.dtype).T.copy(), out)
        assert out[:count].tolist() == format.fit(np.array(wanted[:count], object), saturate=False).tolist()
