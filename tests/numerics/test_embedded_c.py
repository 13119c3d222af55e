"""Embedded C's fixed-point types, against `clang -ffixed-point` on the same expressions."""

import ctypes
import random
import subprocess
from itertools import product

import numpy as np
import pytest
from support import engines, exact, samples
from support.common import need_tool
from support.engines import EXHAUSTIVE, Case

import lanecast as lc

FIXED = [
    exact.Integer(f"{sat}{sign}{length}{kind}", bits << (kind == "_Accum"), not sign)
    for sat, sign, kind in product(("", "_Sat "), ("", "unsigned "), ("_Fract", "_Accum"))
    for length, bits in (("short ", 8), ("", 16), ("long ", 32))
]
C_NAMES = "#define half _Float16\n" + "".join(
    f"typedef unsigned {name} u{name};\n" for name in ("char", "short", "int", "long")
)
COUNT = 384
LITERALS = [
    *("0.5hr", "0.1r", "0.1LR", "0.999999999999uhr", "1.0r", "1.0ur", ".3ulr", "0x1.8p-3r", "1e-3lr", "-0.7r"),
    *("255.99hk", "3.14159265358979k", "-65535.5k", "1.k", "0x1p31lk", "12e2uk", "0.00001UHK", "4294967295.9ulk"),
    *(
        f"__{name}{kind}_{what}__"
        for name in ("S", "", "UL")
        for kind in ("FRACT", "ACCUM")
        for what in ("MAX", "FBIT")
    ),
    *("__LACCUM_MIN__", "__SFRACT_MIN__", "__UFRACT_EPSILON__", "__ACCUM_IBIT__", "__USACCUM_IBIT__"),
]


def inputs(format, seed):
    rng = random.Random(seed)
    if isinstance(format, exact.Float):
        return np.array(rng.choices(samples.values(format).tolist(), k=COUNT), format.dtype)
    edges = [x for x in (format.low, format.low + 1, -2, -1, 0, 1, 2, format.high) if x >= format.low]
    draws = [rng.choice(edges) if rng.random() < 0.3 else samples.random_integer(rng, format) for _ in range(COUNT)]
    return np.array(draws, format.dtype)


def expressions(left, right):
    """Yield each expression with the type to store it as. `long _Accum`s show the result's own rounding and range."""
    shown = FIXED[5] if left.signed or (right in FIXED and right.signed) else FIXED[11]
    if isinstance(right, exact.Float):
        yield from (("a", right), ("a * b", right), ("a < b", exact.INT))
        # Out of range, only a _Sat type has a meaning in Clang.
        yield "b" if "_Sat" in left.name else f"b > {-0.5 * left.signed} && b < 0.5 ? b : 0", left
        return
    yield from ((text, shown) for text in ("a + b", "a - b", "b - a", "a * b", "b ? a / b : a"))
    # Clang's back end has no division for more than 128 bits.
    if not (right is exact.LONG and left.name.startswith("_Sat unsigned long")):
        yield "a ? b / a : a", shown
    # Between integers and an unsigned _Fract, Clang shifts by the whole width, which LLVM leaves undefined.
    if right in FIXED or left.signed or "_Accum" in left.name:
        yield from (("a > b ? a : b", shown), ("b", left), ("a", right), ("(y = b, y += a)", right))
    yield "(a < b) + 2 * (a == b) + 4 * (a >= b) + 8 * (a && b)", exact.INT
    yield "sizeof(a + b) + 16 * !a", exact.INT
    if right in exact.INTEGERS:
        yield from ((f"a {operator} (b & {left.bits - 1})", left) for operator in ("<<", ">>"))
        yield from ((text, left) for text in ("-a", "a * 3", "a / -3", "a * 0.3r", "a + 1"))
        if "_Accum" in left.name:
            yield from ((text, left) for text in ("(x = a, ++x)", "(x = a, x--, x)"))
    yield "(x = a, x *= b)", left


def type_pairs():
    pairs = list(product(FIXED, [*FIXED, *exact.INTEGERS, *exact.FLOATS]))
    if EXHAUSTIVE:
        return pairs
    rng = random.Random(0)
    others = [*rng.sample(FIXED, 3), *rng.sample(exact.INTEGERS, 2), *exact.FLOATS]
    hard = [(FIXED[23], FIXED[5]), (FIXED[2], FIXED[3]), (FIXED[13], FIXED[13]), (FIXED[4], FIXED[4])]
    return [*zip(rng.sample(FIXED, len(others)), others, strict=True), *hard]


def body(left, right):
    return f"{left.name} a = as[i], x; {right.name} b = bs[i], y;\n" + "".join(
        f"(({result.name} *)(out + {row * COUNT}))[i] = {text};\n"
        for row, (text, result) in enumerate(expressions(left, right))
    )


def literal_body():
    return "".join(f"bits[{row}] = {text}; sizes[{row}] = sizeof({text});\n" for row, text in enumerate(LITERALS))


@pytest.fixture(scope="module")
def clang(tmp_path_factory):
    source = C_NAMES + f"void literals(long _Accum *bits, int *sizes) {{ {literal_body()} }}\n"
    for index, (left, right) in enumerate(type_pairs()):
        source += f"void f{index}({left.name} *as, {right.name} *bs, ulong *out) {{\n"
        source += f"for (int i = 0; i < {COUNT}; i++) {{ {body(left, right)} }} }}\n"
    library = tmp_path_factory.mktemp("clang") / "expected.so"
    command = [need_tool("clang-22"), "-ffixed-point", "-ffp-contract=off", "-w", "-shared", "-fPIC", "-xc", "-"]
    subprocess.run([*command, "-o", library], input=source, text=True, check=True)
    return ctypes.CDLL(str(library))


def call(function, *arrays):
    function(*(ctypes.c_void_p(array.ctypes.data) for array in arrays))


@pytest.mark.parametrize("index", range(len(type_pairs())), ids=[f"{a.name}, {b.name}" for a, b in type_pairs()])
def test_operators_and_conversions(clang, index):
    left, right = formats = type_pairs()[index]
    operands, rows = [inputs(left, index), inputs(right, -index - 1)], list(expressions(left, right))
    out = np.zeros((len(rows), COUNT), np.uint64)
    call(getattr(clang, f"f{index}"), *operands, out)
    cases = [Case(text, type, row.view(type.dtype)[:COUNT]) for (text, type), row in zip(rows, out, strict=True)]
    for engine in ("interp", "host"):
        engines.check(engine, formats, operands, cases, variables=f"{left.name} x; {right.name} y;")


def test_literals_and_limits(clang):
    expected, found = ([np.zeros(len(LITERALS), dtype) for dtype in (np.int64, np.int32)] for _ in range(2))
    call(clang.literals, *expected)
    lc.Program(f"kernel void k(global long _Accum *bits, global int *sizes) {{ {literal_body()} }}").k[1](*found)
    assert [*zip(LITERALS, *found, strict=True)] == [*zip(LITERALS, *expected, strict=True)]


def filter_program(target):
    return lc.Program(
        """
        typedef _Sat _Fract q15;
        typedef struct { q15 gain; _Accum offset; } Stage;
        constant q15 taps[3] = {0.25r, 0.5r, 0.25r};
        __attribute__((overloadable)) int kind(q15 x) { return 1; }
        __attribute__((overloadable)) int kind(float x) { return 2; }
        _Accum weigh(global const q15 *x) {
            _Accum sum = 0;
            for (int t = 0; t < 3; t++) sum += x[t] * taps[t];
            return sum;
        }
        kernel void k(global const q15 *x, q15 volume, Stage stage, global q15 *out, global int *bits) {
            size_t i = get_global_id(0);
            Stage copy = stage;
            q15 held[2] = {volume};
            out[i] = (weigh(x + i) * copy.gain + copy.offset) * held[0] + held[1];
            bits[i] = as_short(out[i]) + 100000 * kind(volume) + 1000000 * vec_step(q15);
            if (!x[i]) out[i] = __builtin_astype((short)7, q15);
        }""",
        target=target,
    )


@pytest.mark.parametrize("target", ["interp", "host"])
def test_parameters_are_integers_of_the_same_size(target):
    program = filter_program(target)
    x, out, bits = np.array([16384, 16384, 0, 32767, 32767, 32767], np.int16), np.zeros(4, np.int16), np.zeros(4, "i4")
    stage = np.array((-32768, 3 << 15), program.dtype("Stage"))
    program.k[4](x, np.int16(16384), stage, out, bits)
    assert out.tolist() == [32767, 32767, 7, 32767]
    stage["offset"] = 0
    program.k[4](x, np.int16(16384), stage, out, bits)
    assert bits.tolist() == [1100000 + raw for raw in (-6144, -6144, -12287, -16383)]
    with pytest.raises(TypeError, match="int16"):
        program.k[4](x.astype(np.float32), np.int16(0), stage, out, bits)


@pytest.mark.parametrize(
    ("expression", "message"),
    [("x[0] * x[0]", "does not fit '_Accum'"), ("x[0] / x[1]", "division by zero"), ("x[0] << 9", "'_Accum'")],
)
def test_checks_report_what_the_standard_leaves_open(expression, message):
    source = f"kernel void k(global _Accum *x) {{ x[0] = {expression}; }}"
    with pytest.raises(lc.CheckError, match=message):
        lc.Program(source, checks="all").k[1](np.array([300 << 15, 0], np.int32))
    x = np.array([3 << 15, 1 << 15], np.int32)
    lc.Program(source, checks="all").k[1](x)
    assert x[0] >> 15 in (9, 3, 1536)


@pytest.mark.parametrize(
    ("expression", "warnings"),
    [
        ("300.0k * 300.0k", [("constant-overflow", "this never fits '_Accum', and wraps")]),
        ("(_Fract)3", [("constant-overflow", "this never fits '_Fract', and wraps")]),
        ("(_Sat _Accum)300.0k * 300", [("always-saturates", "this always saturates to 2147483647")]),
        ("x[0] * x[1] / 3 + (_Fract)x[2] - (x[3] << 2) + __ACCUM_MIN__", []),
    ],
)
def test_warnings(expression, warnings):
    program = lc.Program(f"kernel void k(global _Accum *x) {{ x[0] = {expression}; }}")
    assert [(warning.code, warning.message.partition(":")[0]) for warning in program.warnings] == warnings
