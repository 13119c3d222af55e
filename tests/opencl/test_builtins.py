"""The integer, relational, work-item and vector memory builtins at every type and lane count."""

import itertools
from functools import cache

import numpy as np
import pytest
from support import engines, samples
from support.engines import EXHAUSTIVE, Case
from support.exact import FLOATS, INT, INTEGERS
from support.math_table import special_values

import lanecast as lc

LANE_COUNTS = (1, 2, 3, 4, 8, 16)
ENGINES = ["host", *engines.ENGINES[1:] * EXHAUSTIVE]
every_lane_count = pytest.mark.parametrize("lanes", LANE_COUNTS)
every_engine = pytest.mark.parametrize("engine", ENGINES)


def every(types):
    return pytest.mark.parametrize("type", types, ids=lambda type: type.name)


def integer(bits, signed):
    return next(type for type in INTEGERS if (type.bits, type.signed) == (bits, signed))


@cache
def triples(type):
    x, y = samples.pairs(type)
    chosen = np.random.default_rng(0).permutation(len(x))[:1900]
    return x[chosen], y[chosen], np.roll(y[chosen], 1)


def integer_rules(type):
    """Return each call, its result's type, and its result on Python integers before it wraps to that type."""
    bits, unsigned = type.bits, integer(type.bits, signed=False)

    def saturated(value):
        return max(type.low, min(value, type.high))

    def rotated(a, b, _):
        digits = f"{a % 2**bits:0{bits}b}"
        return int(digits[b % bits :] + digits[: b % bits], 2)

    rules = [
        ("abs(a)", unsigned, lambda a, b, c: abs(a)),
        ("abs_diff(a, b)", unsigned, lambda a, b, c: abs(a - b)),
        ("add_sat(a, b)", type, lambda a, b, c: saturated(a + b)),
        ("bitselect(a, b, c)", type, lambda a, b, c: a & ~c | b & c),
        ("clamp(a, b, c)", type, lambda a, b, c: min(max(a, b), c)),
        (f"clamp(a, ({type.name})3, ({type.name})100)", type, lambda a, b, c: min(max(a, 3), 100)),
        ("clz(a)", type, lambda a, b, c: f"{a % 2**bits:0{bits}b}1".index("1")),
        ("hadd(a, b)", type, lambda a, b, c: a + b >> 1),
        ("mad_hi(a, b, c)", type, lambda a, b, c: (a * b >> bits) + c),
        ("mad_sat(a, b, c)", type, lambda a, b, c: saturated(a * b + c)),
        ("max(a, b)", type, lambda a, b, c: max(a, b)),
        ("min(a, b)", type, lambda a, b, c: min(a, b)),
        ("mul_hi(a, b)", type, lambda a, b, c: a * b >> bits),
        ("popcount(a)", type, lambda a, b, c: f"{a % 2**bits:b}".count("1")),
        ("rhadd(a, b)", type, lambda a, b, c: a + b + 1 >> 1),
        ("rotate(a, b)", type, rotated),
        ("sub_sat(a, b)", type, lambda a, b, c: saturated(a - b)),
    ]
    if bits < 64:
        wide = integer(2 * bits, type.signed)
        rules.append((f"upsample(a, as_{unsigned.name}#(b))", wide, lambda a, b, c: a * 2**bits + b % 2**bits))
    if bits == 32:
        rules.append(("mul24(a >> 8, b >> 8)", type, lambda a, b, c: (a >> 8) * (b >> 8)))
        rules.append(("mad24(a >> 8, b >> 8, c)", type, lambda a, b, c: (a >> 8) * (b >> 8) + c))
    return rules


@cache
def integer_cases(type):
    rows = list(zip(*(column.tolist() for column in triples(type)), strict=True))
    return [
        Case(call, result, result.fit(np.array([rule(*row) for row in rows], object), saturate=False))
        for call, result, rule in integer_rules(type)
    ]


def selections(type, a, b, c, lanes):
    """A scalar mask counts if it is not zero, and a vector's lane if its top bit is set."""
    is_set = c != 0 if lanes == 1 else c.view(f"i{c.itemsize}") < 0
    masks = (integer(type.bits, signed) for signed in (True, False))
    return [Case(f"select(a, b, as_{mask.name}#(c))", type, np.where(is_set, b, a)) for mask in masks]


@every_engine
@every_lane_count
@every(INTEGERS)
def test_integers(type, lanes, engine):
    operands = triples(type)
    engines.check(engine, [type] * 3, operands, integer_cases(type) + selections(type, *operands, lanes), lanes)


def test_narrow_operands_of_the_24_bit_products_are_promoted():
    out = np.zeros(2, np.int32)
    source = "kernel void k(uchar a, short b, global int *out) { out[0] = mul24(a, a); out[1] = mad24(b, b, b); }"
    lc.Program(source, target="interp").k[1](200, -3000, out)
    assert out.tolist() == [40000, 8997000]


def relations(x, y):
    return {
        "isequal(a, b)": x == y,
        "isnotequal(a, b)": x != y,
        "isgreater(a, b)": x > y,
        "isgreaterequal(a, b)": x >= y,
        "isless(a, b)": x < y,
        "islessequal(a, b)": x <= y,
        "islessgreater(a, b)": (x < y) | (x > y),
        "isordered(a, b)": ~np.isnan(x) & ~np.isnan(y),
        "isunordered(a, b)": np.isnan(x) | np.isnan(y),
        "isfinite(a)": np.isfinite(x),
        "isinf(a)": np.isinf(x),
        "isnan(a)": np.isnan(x),
        "isnormal(a)": np.isfinite(x) & (abs(x) >= np.finfo(x.dtype).tiny),
        "signbit(a)": np.signbit(x),
    }


@every_engine
@every_lane_count
@every(FLOATS)
def test_relations(type, lanes, engine):
    values = special_values(np.dtype(f"f{type.bits // 8}"), 13)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    a, b = x.view(type.dtype), y.view(type.dtype)
    c = np.random.default_rng(0).permutation(a)
    truth, true = (INT, 1) if lanes == 1 else (integer(type.bits, signed=True), -1)
    cases = [Case(call, truth, (holds * true).astype(truth.dtype)) for call, holds in relations(x, y).items()]
    cases += [Case("bitselect(a, b, c)", type, a & ~c | b & c), *selections(type, a, b, c, lanes)]
    engines.check(engine, [type] * 3, [a, b, c], cases, lanes)


def load(lanes, index, pointer):
    return f"vload{lanes}({index}, {pointer})" if lanes > 1 else f"{pointer}[{index}]"


@every_engine
@every([type for type in INTEGERS if type.signed])
def test_any_and_all(type, engine):
    calls = list(itertools.product(("any", "all"), LANE_COUNTS))
    body = "".join(f"out[{k} * 64 + i] = {name}({load(n, 'i', 'x')});" for k, (name, n) in enumerate(calls))
    source = f"kernel void k(global {type.name} *x, global int *out) {{ size_t i = get_global_id(0); {body} }}"
    rng = np.random.default_rng(0)
    is_negative = np.repeat(rng.random(32) < 0.5, 32) ^ (rng.random(1024) < 0.06)
    x = rng.integers(0, type.high, 1024, type.dtype) ^ -is_negative.astype(type.dtype)
    out = np.zeros((len(calls), 64), np.int32)
    engines.launch(lc.Program(source, target=engine).k, engine, 64, [x], out)
    for (name, n), row in zip(calls, out, strict=True):
        assert row.tolist() == getattr(np, name)(is_negative[: 64 * n].reshape(64, n), axis=1).tolist(), (name, n)


@every_engine
@every([*INTEGERS, *FLOATS])
def test_vload_and_vstore(type, engine):
    """The pointers are one element off alignment. Each vector is reversed, and what lies around must stay."""
    body = "".join(
        f"vstore{n}(vload{n}(i, x + 1).s{'0123456789abcdef'[:n][::-1]}, i, out + {400 * k + 1});"
        for k, n in enumerate(LANE_COUNTS[1:])
    )
    source = (
        f"kernel void k(constant {type.name} *x, global {type.name} *out) {{ size_t i = get_global_id(0); {body} }}"
    )
    x = np.random.default_rng(0).integers(0, 2**63, 400).astype(type.dtype)
    out, expected = np.full((2, 5, 400), 77, type.dtype)
    for row, n in zip(expected, LANE_COUNTS[1:], strict=True):
        row[1 : 1 + 21 * n] = x[1 : 1 + 21 * n].reshape(21, n)[:, ::-1].ravel()
    lc.Program(source, target=engine).k[21](lc.raw(x), lc.raw(out))
    assert np.array_equal(out, expected)


@pytest.mark.parametrize("space", ["private", "local"])
def test_vload_and_vstore_in_small_memories(space):
    source = f"""kernel void k(global short *x) {{
        {space} short room[13];
        vstore4(vload4(0, x), 2, room + 1);
        vstore3(vload3(x[4], room), 2, x);
    }}"""
    x = np.array([1, 2, 3, 4, 3, 0, 0, 0, 0, 9], np.int16)
    kernel = lc.Program(source).k
    kernel[1](x)
    assert x.tolist() == [1, 2, 3, 4, 3, 0, 1, 2, 3, 9]
    x[4] = 4
    with pytest.raises(lc.BoundsError, match="room"):
        kernel[1](x)


@pytest.mark.parametrize("aligned", ["", "a"])
@pytest.mark.parametrize("type", ["float", "double"])
def test_half_loads_and_stores(type, aligned):
    """In the aligned forms a 3-vector takes four places. The values lie just above a half, so the modes differ."""
    forms = list(zip(LANE_COUNTS, ["", "_rtp", "_rtz", "_rtn", "_rte", "_rtp"], strict=True))[bool(aligned) :]
    body = ""
    for k, (lanes, mode) in enumerate(forms):
        n = lanes if lanes > 1 else ""
        value = f"convert_{type}{n}(vload{aligned}_half{n}(i, x)) * 1.0001f"
        body += f"vstore{aligned}_half{n}{mode}({value}, i, out + {400 * k});"
    source = f"kernel void k(global const half *x, global half *out) {{ size_t i = get_global_id(0); {body} }}"
    x = np.random.default_rng(0).uniform(0.01, 900, 400).astype(np.float16)
    out, expected = np.full((2, len(forms), 400), -1, np.float16)
    for row, (lanes, mode) in zip(expected, forms, strict=True):
        places = (np.arange(21)[:, None] * (4 if aligned and lanes == 3 else lanes) + np.arange(lanes)).ravel()
        row[places] = np.nextafter(x[places], np.float16(np.inf)) if mode == "_rtp" else x[places]
    lc.Program(source).k[21](x, out)
    assert np.array_equal(out, expected)


QUERIES = ["global_id", "local_id", "group_id", "global_size", "local_size", "num_groups", "global_offset"]


@pytest.mark.parametrize("target", ["interp", "host"])
@pytest.mark.parametrize("axis", ["{}", "axes[{}]"], ids=["constant", "variable"])
def test_work_item_queries(axis, target):
    """Past the launch's dimensions, ids and offsets are 0 and sizes are 1."""
    answers = ["get_work_dim()", *(f"get_{query}({axis.format(d)})" for query in QUERIES for d in range(4))]
    source = f"""kernel void k(global const uint *axes, global ulong *out) {{
        size_t i = 0;
        for (int d = 2; d >= 0; d--)
            i = i * get_global_size(d) + get_global_id(d) - get_global_offset(d);
        {"".join(f"out[i * {len(answers)} + {k}] = {answer};" for k, answer in enumerate(answers))}
    }}"""
    kernel = lc.Program(source, target=target).k
    for size, local, offset in [((34,), (17,), (2**33,)), ((4, 3), (2, 3), (1, 9)), ((4, 2, 6), (2, 1, 3), (0, 5, 7))]:
        out = np.zeros((np.prod(size), len(answers)), np.uint64)
        kernel[size](np.array([0, 1, 2, 2**31], np.uint32), out, local_size=local, global_offset=offset)
        sizes, locals_, offsets = (np.array([*v, *[fill] * 3][:4]) for v, fill in ((size, 1), (local, 1), (offset, 0)))
        for row, position in zip(out, np.ndindex(*sizes[::-1]), strict=True):
            at = np.array(position[::-1])
            wanted = [at + offsets, at % locals_, at // locals_, sizes, locals_, sizes // locals_, offsets]
            assert row.tolist() == [len(size), *np.concatenate(wanted)]
