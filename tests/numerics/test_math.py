"""The math and common functions, against `math_table`. `tools/sweep_math.py` is the long form of these tests."""

import math
import zlib
from functools import cache

import numpy as np
import pytest
from support import math_table as table
from support.common import need_target
from support.math_table import ROWS, TYPES, Row

import lanecast as lc
from lanecast import builtins

# One compilation serves several rows.
GROUPS = [tuple(ROWS)[start : start + 6] for start in range(0, len(ROWS), 6)]
LANE_COUNTS = (2, 3, 4, 8, 16)


@cache
def inputs_of(name, type):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    row, dtype = ROWS[name], TYPES[type]
    return table.joined(table.special_inputs(row, dtype), table.random_inputs(row, dtype, 160, rng))


@cache
def on_host(group, type):
    inputs = table.joined(*(inputs_of(name, type) for name in group))
    return inputs, table.run([ROWS[name] for name in group], type, inputs)


def host_results(name, type):
    group = next(group for group in GROUPS if name in group)
    start = sum(len(inputs_of(other, type)["x"]) for other in group[: group.index(name)])
    return on_host(group, type)[1][group.index(name)][start:][: len(inputs_of(name, type)["x"])]


def assert_as_on_host(names, type, count, lanes=1, **options):
    """Run a shuffled sample of each row's inputs, so that rare and usual cases share vectors."""
    rng = np.random.default_rng(0)
    picks = [np.resize(rng.permutation(len(inputs_of(name, type)["x"])), count) for name in names]
    parts = [table.taken(inputs_of(name, type), chosen) for name, chosen in zip(names, picks, strict=True)]
    outputs = table.run([ROWS[name] for name in names], type, table.joined(*parts), lanes, **options)
    for k, name in enumerate(names):
        results = outputs[k][k * count :][:count]
        wrong = table.differences(results, host_results(name, type)[picks[k]])
        assert not wrong.size, table.describe(ROWS[name], parts[k], results, wrong[0])


def apply(call, type, x, y=0, n=0):
    x, y, n = (np.array(values) for values in np.broadcast_arrays(x, y, n))
    inputs = {"x": x.astype(TYPES[type]), "y": y.astype(TYPES[type]), "z": y.astype(TYPES[type])}
    return table.run([Row(call, 0, None, None)], type, inputs | {"n": n.astype(np.int32)})[0].tolist()


def test_the_table_covers_the_library():
    called = "".join(row.call for row in ROWS.values())
    assert [name for name in set(builtins.LIBRARY.values()) if f"{name}(" not in called] == []


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("name", ROWS)
def test_within_the_specification(name, type):
    row, inputs, results = ROWS[name], inputs_of(name, type), host_results(name, type)
    errors = table.errors(row, inputs, results)
    assert errors.max() <= table.bound(row, type), table.describe(row, inputs, results, errors.argmax())


@pytest.mark.parametrize("index", range(len(GROUPS)), ids=[group[0] for group in GROUPS])
def test_vectors_give_the_bits_of_scalars(index):
    assert_as_on_host(GROUPS[index], list(TYPES)[index % 3], 48 * 14, LANE_COUNTS[index % 5])


@pytest.mark.parametrize(
    ("target", "type", "names"),
    [
        ("interp", "float", "exp sin pow"),
        ("interp", "double", "log tan remquo"),
        ("sse4", "float", "exp log round"),
        ("sse4", "double", "exp2"),
        ("avx2", "float", "tanh acos"),
        ("avx512", "double", "cos erfc"),
        ("neon", "float", "exp sin fmod"),
        ("neon", "double", "pow cbrt"),
        ("hvx", "float", "tanh min max"),
    ],
)
def test_targets_give_the_same_bits(target, type, names):
    need_target(target)
    assert_as_on_host(names.split(), type, 40 if target == "interp" else 256, target=target)


def test_the_library_raises_no_checks_and_no_warnings():
    names = ["exp", "sin", "pown", "ldexp", "ilogb", "remquo's quotient", "lgamma_r's sign", "nextafter"]
    assert_as_on_host(names, "float", 400, checks="all")
    assert not lc.Program(table.source([ROWS[name] for name in names], "float")).warnings


def test_fast_forms_are_the_same_functions():
    calls = {name: ROWS[name].call for name in ["cos", "exp", "exp2", "exp10", "log", "log2", "log10", "powr"]}
    calls |= {name: ROWS[name].call for name in ["rsqrt", "sin", "sqrt", "tan"]}
    pairs = [*((call, call) for call in calls.values()), ("divide(x, y)", "x / y"), ("recip(x)", "1 / x")]
    rows = [Row(call, 0, None, None) for fast, plain in pairs for call in (f"native_{fast}", f"half_{fast}", plain)]
    results = table.run(rows, "float", table.taken(inputs_of("powr", "float"), slice(-8, None)), target="interp")
    for k, row in enumerate(rows):
        assert not table.differences(results[k], results[k // 3 * 3 + 2]).size, row.call


@pytest.mark.parametrize("type", ["float", "double"])
def test_whole_results_are_exact(type):
    """The specification does not ask for this, but kernels that count digits or index by a power rely on it."""
    limit = 2 / float(np.finfo(TYPES[type]).eps)
    powers = [(x, y) for x in range(2, 200) for y in range(1, 53) if x**y <= limit]
    bases, exponents = zip(*powers, strict=True)
    values = [x**y for x, y in powers]
    assert apply("pow(x, y)", type, bases, exponents) == values
    assert apply("rootn(x, n)", type, values, n=exponents) == list(bases)
    tens = [y for x, y in powers if x == 10]
    assert apply("exp10(x)", type, tens) == [10**y for y in tens]
    assert apply("log10(x)", type, [10**y for y in tens]) == tens
    assert apply("log2(exp2(x))", type, range(-149, 128)) == list(range(-149, 128))
    assert apply("cbrt(x * x * x)", type, range(-255, 256)) == list(range(-255, 256))
    assert apply("tgamma(x)", type, range(1, 15)) == [math.factorial(n) for n in range(14)]


def test_a_constant_square_is_a_product():
    kernel = lc.Program("kernel void k(global float4 *x) { x[0] = pow(x[0], 2) + pown(x[1], 2); }", target="interp").k
    x = np.array([[-3, 0.1, np.inf, 1e-30]] * 2, np.float32)
    expected = x[0] * x[0] * 2
    kernel[1](x)
    assert x[0].tolist() == expected.tolist()
    assert "fma" not in kernel.ir()


@pytest.mark.parametrize(("type", "code"), [("half", "ushort"), ("float", "uint"), ("double", "ulong")])
def test_nan_is_quiet_and_keeps_its_code(type, code):
    text = f"kernel void k(global {code}2 *codes, global {type}2 *out) {{ *out = nan(*codes); }}"
    out = np.zeros(2, TYPES[type])
    bits, quiet = f"u{out.itemsize}", np.array(np.nan, out.dtype)
    lc.Program(text, target="interp").k[1](np.array([0, 5], bits), out)
    assert out.view(bits).tolist() == [quiet.view(bits), quiet.view(bits) | 5]


def test_second_results_go_to_any_address_space():
    text = """kernel void k(global float *x, global int3 *e, global float *out) {
        local float whole[1];
        float3 m = frexp(vload3(0, x), e);
        out[0] = modf(x[0], whole) + 10 * whole[0] + 100 * m.z;
    }"""
    exponents, out = np.full(4, 77, np.int32), np.zeros(1, np.float32)
    kernel = lc.Program(text).k
    kernel[1](np.array([2.5, 0.25, 12], np.float32), exponents, out)
    assert (exponents.tolist(), out.tolist()) == ([2, -1, 4, 77], [95.5])
    with pytest.raises(lc.BoundsError, match="<source>:3"):
        kernel[1](np.ones(3, np.float32), None, out)


@pytest.mark.parametrize("type", ["float", "float8"])
def test_the_usual_path_is_vector_code_without_calls(type):
    text = f"kernel void k(global {type} *x) {{ size_t i = get_global_id(0); x[i] = log(x[i]); }}"
    assembly = lc.Program(text, target="avx2").k.asm()
    assert any("vfmadd" in line and "ps" in line and "%ymm" in line for line in assembly.splitlines())
    assert "vtestps" in assembly or "vptest" in assembly or "vmovmskps" in assembly
    assert "logf" not in assembly and "gather" not in assembly


def test_equal_calls_and_sine_with_cosine_share_their_rare_branch():
    text = "kernel void k(global float *x) { float a = *x; *x = sin(a) * cos(a) + exp(a) / (1 + exp(a)) + exp(-a); }"
    kernel = lc.Program(text).k
    assert kernel.ir("optimise").count("cold") == 3
    for a in (0.75, 2.0**80):
        x = np.array([a], np.float32)
        kernel[1](x)
        expected = math.sin(a) * math.cos(a) + math.exp(a) / (1 + math.exp(a)) + math.exp(-a) if a < 1 else math.nan
        np.testing.assert_allclose(x, expected, rtol=1e-6)


def test_a_function_of_a_uniform_value_leaves_the_loops():
    kernel = lc.Program("kernel void k(global float *x, float angle) { x[get_global_id(0)] *= sin(angle); }").k
    text = kernel.ir("legalise")
    assert "fma" in text and "fma" not in text[text.index("loop") :]
    x = np.ones(100, np.float32)
    kernel[100](x, 2.0**80)
    np.testing.assert_allclose(x, math.sin(2.0**80), rtol=3e-7)


def test_python_kernels_have_any_lane_count_and_bfloat():
    @lc.kernel
    def logarithms(x: lc.Array[lc.f32], short: lc.Array[lc.f32]):
        values = x.vload(0, "float32x21")
        x.vstore(0, lc.log(values))
        short[0] = lc.f32(lc.log(lc.bf16(short[0])))
        short[1] = lc.f32(lc.nextafter(lc.bf16(short[1]), lc.bf16(9.0)))
        part, _ = lc.fract(lc.bf16(short[2]))
        short[2] = lc.f32(part)

    x, short = inputs_of("log", "float")["x"][-21:].copy(), np.array([3, 1, -1e-9], np.float32)
    logarithms[1](x, short)
    assert not table.differences(x, host_results("log", "float")[-21:]).size
    assert short.tolist() == [round(math.log(3) * 128) / 128, 1 + 2**-7, 1 - 2**-8]
