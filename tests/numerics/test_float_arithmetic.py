"""Float operations that some targets expand: 16-bit arithmetic, bfloat, `fma` and rounding. Against exact fractions."""

import math
import random
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from support import engines, exact, samples
from support.common import X86, need_target, with_lanes
from support.engines import ENGINES, EXHAUSTIVE, Case
from support.exact import BFLOAT, DOUBLE, FLOAT, FLOATS, HALF, INT, INTEGERS, MODES

import lanecast as lc
from lanecast import ir
from lanecast.api.kernel import Kernel
from lanecast.pipeline import Recipe
from lanecast.runtime.core.definition import Definition, Signature

TRIPLES = 40_000 if EXHAUSTIVE else 1500


def numbers(format, raw):
    return [format.value(bits) for bits in np.asarray(raw).tolist()]


def nearest(format, results):
    return exact.floats(results, format)["rte"]


@cache
def triples(format):
    """Operands whose product and addend overlap, cancel, or make a tie; at any exponent, denormals included."""
    rng, digits = random.Random(format.name), format.digits
    top, least = 2 ** (format.bits - digits - 1), format.least_exponent
    specials = [0, 1, 2 ** (digits - 1), format.infinity - 1, format.infinity, format.infinity + 1]

    def near(exponent):
        size = rng.choice((rng.getrandbits(digits), 2**digits - 1, 1, 1 + 2 ** rng.randrange(digits)))
        size = (size | 1) * rng.choice((1, -1))
        return format.rounded(exact.scaled(size, exponent - size.bit_length()))[0]

    rows = [[rng.choice(specials) + rng.choice((0, format.sign)) for _ in range(3)] for _ in range(200)]
    while len(rows) < TRIPLES:
        product = rng.choice((0, top, least + rng.randint(-2, digits + 2), rng.randint(least - 9, top + 9)))
        first = rng.randint(max(least, product - top), min(top, product - least + 9))
        x, y = near(first), near(product - first)
        z = near(
            product
            + rng.choice((0, digits, -digits, -2 * digits, rng.randint(-4 * digits, digits)))
            + rng.randint(-2, 3)
        )
        if rng.random() < 0.2:
            z = (
                max(format.rounded(exact.multiply(*numbers(format, np.array([x, y], format.dtype))))[0], 1)
                ^ format.sign
            )
        rows.append([x, y, rng.choice(specials) if rng.random() < 0.1 else z])
    return list(np.array(rows, format.dtype).T)


def square_root(x):
    """Return a number that rounds as the root does: the root to 400 binary places, made odd if it is not exact."""
    if isinstance(x, float) or x < 0:
        return math.sqrt(x) if x >= 0 else math.nan
    square = exact.scaled(x, 800)
    root = math.isqrt(math.floor(square))
    return exact.scaled(root | (root * root != square), -400)


def whole_number(x, mode):
    if isinstance(x, float):
        return x
    return Fraction(exact.to_integers(x)[MODES.index(mode)]) or (-0.0 if x < 0 else 0.0)


@cache
def arithmetic(format):
    """Return the expected results by IR operation, or only those of `fma` where every chip has the rest."""
    xs, ys, zs = (numbers(format, column) for column in triples(format))
    products = list(map(exact.multiply, xs, ys))
    results = {"fma": map(exact.add, products, zs)}
    if format.bits == 16:
        results |= {
            "add": map(exact.add, xs, zs),
            "sub": [exact.add(x, -z) for x, z in zip(xs, zs, strict=True)],
            "mul": products,
            "div": map(exact.divide, xs, zs),
            "sqrt": map(square_root, xs),
            "neg": [-x for x in xs],
            "abs": map(abs, xs),
            "lt": [x if x < z else z for x, z in zip(xs, zs, strict=True)],
        }
    return {name: nearest(format, values) for name, values in results.items()}


SPELLINGS = {
    **{"fma": "fma(a, b, c)", "add": "a + c", "sub": "a - c", "mul": "a * b", "div": "a / c", "sqrt": "sqrt(a)"},
    **{"neg": "-a", "abs": "fabs(a)", "lt": "a < c ? a : c"},
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("format", FLOATS, ids=lambda format: format.name)
def test_arithmetic(format, engine):
    cases = [Case(SPELLINGS[name], format, expected) for name, expected in arithmetic(format).items()]
    engines.check(engine, [format] * 3, triples(format), cases)
    if engine != "folder":
        engines.check_lane_counts(engine, [format] * 3, triples(format), cases, FLOATS.index(format))


def near_ties(format, count):
    """Return triples whose sums a second rounding often gets wrong, at both ends of the range and in its middle."""
    rng, digits = np.random.default_rng(format.bits), format.digits
    top = 2 ** (format.bits - digits - 1)
    step = np.ldexp(1.0, -rng.integers(digits // 2, digits, count))
    are_paired = rng.random(count) < 0.3  # Then the product is just below a power of two.

    def sparse(exponents, paired):
        one, other = (np.ldexp(rng.integers(-1, 2, count), -rng.integers(1, digits, count)) for _ in range(2))
        size = np.where(rng.random(count) < 0.2, 1 + rng.random(count), 1 + one + other / 2)
        size = np.where(are_paired, paired, size)
        return np.ldexp(size * rng.choice((-1, 1), count), exponents).astype(f"f{format.bits // 8}")

    total = rng.choice((0, 0, top - 1, 2 - top, 2 - top - digits // 2, 170 - top), count) + rng.integers(-3, 2, count)
    gap = rng.choice((0, 1, digits, digits, digits + 1, -digits, -2 * digits), count) + rng.integers(-1, 2, count)
    product, split = total - np.maximum(gap, 0), rng.choice((0, 0, digits // 2 + top, top), count)
    with np.errstate(over="ignore"):
        x, y = sparse(-split, 1 + step), sparse(product + split, 1 - step)
        z = sparse(total + np.minimum(gap, 0), 1 + rng.random(count))
    is_swapped = rng.random(count) < 0.5
    return np.where(is_swapped, x, y), np.where(is_swapped, y, x), z


@pytest.mark.parametrize("format", [FLOAT, DOUBLE], ids=lambda format: format.name)
def test_the_quick_fma_knows_when_it_may_be_wrong(format):
    """With one lane, no other lane's doubt can send a case the long way. The oracle is the chip's instruction."""
    need_target("avx2")
    source = f"""kernel void k(global const T *x, global const T *y, global const T *z, global T *out) {{
        size_t i = get_global_id(0);
        out[2 * i] = fma(x[i], y[i], z[i]);
        out[2 * i + 1] = fma(x[i], y[i], ({format.name})1);
    }}""".replace("T", format.name)
    x, y, z = near_ties(format, 3_000_000 if EXHAUSTIVE else 200_000)
    fused, emulated = np.empty((2, 2 * len(x)), x.dtype)
    lc.Program(source, target="avx2").k[len(x)](x, y, z, fused)
    with_lanes(lc.Program(source, target="sse4").k, 1)[len(x)](x, y, z, emulated)
    assert ((fused.view(format.dtype) == emulated.view(format.dtype)) | (np.isnan(fused) & np.isnan(emulated))).all()


@cache
def roundings(format):
    raw = samples.values(format)[:: 1 if EXHAUSTIVE or format.bits > 16 else 29]
    names = {"rte": "rint", "rtz": "trunc", "rtp": "ceil", "rtn": "floor", "rna": "round"}
    xs = numbers(format, raw)
    return raw, [Case(f"{names[m]}(a)", format, nearest(format, [whole_number(x, m) for x in xs])) for m in names]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("format", FLOATS, ids=lambda format: format.name)
def test_rounding_to_whole_numbers(format, engine):
    raw, cases = roundings(format)
    engines.check(engine, [format], [raw], cases)


# OpenCL C has no bfloat, so these kernels are built as IR.


def lane_type(format):
    if format in INTEGERS:
        return ir.int_type(format.bits, format.signed)
    return {BFLOAT: ir.BF16, HALF: ir.F16, FLOAT: ir.F32, DOUBLE: ir.F64}[format]


def check_built(engine, formats, operands, cases, compute):
    """`compute` gets a builder, a case and the operands."""

    def make_kernel(count, target):
        buffers = [ir.Buffer(name, "global", None) for name in [*engines.NAMES[: len(formats)], "out"]]
        b, item = ir.Builder(), ir.item("global_id")
        with b.function("k") as function:
            types = map(lane_type, formats)
            loaded = [b.load(t, x.ref, b.mul(item, t.size)) for t, x in zip(types, buffers, strict=False)]
            for row, case in enumerate(cases):
                value = compute(b, case, *loaded)
                b.store(buffers[-1].ref, b.add(b.mul(item, value.type.size), 8 * row * count), value)
        kernel = ir.Kernel("k", [ir.Parameter(x.name, x.ref) for x in buffers], function)
        key = repr((formats, count, [case[:2] for case in cases]))
        return Kernel(Definition(Signature.of(kernel), key, lambda: kernel), target, Recipe())

    engines.check(engine, formats, operands, cases, make_kernel=make_kernel)


@pytest.mark.parametrize("engine", ENGINES)
def test_bfloat_arithmetic(engine):
    def compute(b, case, x, y, z):
        name = case.expression
        if name == "lt":
            return b.select(b.lt(x, z), x, z)
        operands = {"fma": (x, y, z), "mul": (x, y)}.get(name) or (x, z)[: ir.PURE[name].arity]
        return b.emit(name, x.type, operands)

    cases = [Case(name, BFLOAT, expected) for name, expected in arithmetic(BFLOAT).items()]
    check_built(engine, [BFLOAT] * 3, triples(BFLOAT), cases, compute)


@cache
def bfloat_conversions(source):
    raw = samples.values(source)[:: 1 if EXHAUSTIVE or source.bits != 16 else 13]
    xs, cases = numbers(source, raw), []
    for to in [*FLOATS, exact.UCHAR, INT, exact.ULONG] if source is BFLOAT else [BFLOAT]:
        results = exact.wholes(xs) if to in INTEGERS else exact.floats(xs, to)
        cases += [Case(mode, to, to.fit(row, True) if to in INTEGERS else row) for mode, row in results.items()]
    return raw, cases


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("source", [BFLOAT, *FLOATS, *INTEGERS[1::2], INT, exact.LONG], ids=lambda type: type.name)
def test_bfloat_conversions(source, engine):
    raw, cases = bfloat_conversions(source)
    check_built(engine, [source], [raw], cases, lambda b, case, x: b.convert(x, lane_type(case.type), case.expression))


@pytest.mark.parametrize("target", X86)
def test_choosing_a_bfloat_calls_no_library(target):
    @lc.kernel(target=target)
    def keep_positive(x: lc.Array[lc.f32], out: lc.Array[lc.bf16]):
        i = lc.global_id(0)
        out[i] = lc.convert(x[i], lc.bf16) if x[i] > 0 else out[i]

    assert not engines.calls(keep_positive.asm())
