"""A Python kernel gives the answer that CPython gives for the same text."""

import enum
import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
from differential import cpython
from support.python_sources import function, kernel, module

import lanecast as lc

WORDS = np.int64([100_000_003, 100_000_001, 2**62 + 1, -(2**63), 2**63 - 1, 1_700_000_039, -7, 2**53 + 1])
SHORTS = np.uint16([0, 1, 2, 47, 255, 1000, 40_000, 65_535])
INTS = np.int32([16_777_217, 100_000_001, 2**31 - 1, -(2**31), 0, -5, 25, 47])
SINGLES = np.float32([0.1, -0.1, 0, 2.675, 1e9, -3.5, 255.5, 1e-20])


def check(body, dtype, target="host", **arguments):
    """The body may read `w`, `s`, `n` and `f`, and it sets `v`."""
    given = {"w": WORDS, "s": SHORTS, "n": INTS, "f": SINGLES} | arguments
    case = cpython.Case([*body.split("\n"), "out[i] = v"], given | {"out": np.zeros(8, dtype)}, has_totals=False)
    assert not cpython.Oracle(case).run()[1].any(), "CPython raises"
    assert cpython.verdict(case, target) == "same"


@pytest.mark.parametrize(
    "body",
    [
        "v = math.ceil(n[i] / 2) + int(w[i] / 60)",
        "v = int(i * 2_000_003 * (44_100 / 48_000))",
        "best, v = math.inf, -1\nfor k in range(i + 1):\n    if w[k] < best:\n        best, v = w[k], k",
        "v = 1\nfor k in range(12):\n    v *= 10",
        "v = 0\nfor k in range(40 * i):\n    v += s[7] * s[i]",
        "v = (1 << s[i] % 62) + (s[i] >> s[7 - i]) + (-s[i] >> 70)",
        "v = (n[i] << s[i] % 50) + (1 << n[i] % 50)",
        "v = s[i] ** 5 % 1000 + (s[i] << 100 >> 90) + (s[i] ** 6 > 2**80)",
        "v = int(w[i]) * int(w[7 - i]) % 1_000_000_007 + (int(w[i]) ** 2 >> 70)",
        "v = int(w[i]) * int(w[7 - i]) // (2**70 + i) + min(max(-int(w[i]) * 3, -9), 9)",
        "v = (int(w[i]) % (int(w[7 - i]) % 2**64 | 1)) >> 1",
        "v = np.where(i, 2**64 - 1, i) >> 40",
        "v = int(max(lc.u32(i), s[i] - 300)) + int(min(s[i] << 20, n[i]))",
        "v = (2**63 - 1 + np.where(i, i, 1)) >> 40",
        "v = 0\nfor k in range(5):\n    v -= (n[i] > 0) << 63\nv %= 1_000_003",
        "r = 1\nfor k in range(1, 31):\n    r *= k + i\nv = r % 1_000_003",
        "h = 14695981039346656037\nfor k in range(i):\n    h = (h ^ s[k]) * 1099511628211 % 2**64\nv = h >> 1",
        "v = (int(w[i]) > float(w[i])) + 2 * (int(w[i]) == 2.0**53) + 4 * (float(w[i]) >= int(w[i]))",
        "v = min(max(int(f[i] * 1e20), -5), 2**40)",
        "v = (n[i] if i % 2 else s[i]) * 100_000",
        "v = max(n[i], 70_000) * 70_000",
        "v = (n[i] > 0) + (n[i] > 30) + 2 * ((s[i] > 0) + (s[i] > 30)) + 8 * ~(s[i] > 1)",
        "v = sum(n[k] > i for k in range(8))",
        "v = round(s[i], -1) + round(n[i] // 2, -1) + round(s[i], 2)",
        "v = s[i - 1] + s[-1] + s[-1 - i] + s[n[i] % 8 - 8] + (1, 2, 3)[-(i % 3)]",
        "v = 0\nfor p, q in zip(s, reversed(w)):\n    v += p * int(q % 9) + i",
        "v = 0\nfor k, p in enumerate(range(i, 20, 3), 5):\n    v += k * p + len(range(i, k))",
        "g = (s[k] for k in range(3))\nv = sum(g) + 100 * sum(g)",
        "t = 1\ng = (t * k for k in (1, 2))\nt = i\nv = sum(g)",
        "v = 0\nfor p in (v + k for k in (1, 2, 3)):\n    v += p + i",
        "v = any(s[i + k] for k in range(2)) + (65_535 in (s[i // 7 * 7 + k] for k in range(2)))",
        "v = sum(scaled((i, s[i]))) + ([1] == (1,))",
        "v = [i]\nv += [2]\nv = sum(v)",
    ],
)
def test_integers(body):
    check(body, np.int64)


@pytest.mark.parametrize(
    "body",
    [
        "t, v = 0.0, 0\nwhile t < 10.0:\n    t += r\n    v += 1",
        "v = 1e-50 * r > 0",
        "v = s[i] / 255 + n[i] / 3 + f[i] * n[i]",
        "v = f[i] * (r * 3) + f[i] * i",
        "v = float(f[i]) * 0.1 + math.sqrt(abs(f[i]))",
        "v = 0.1\nfor k in range(i % 3):\n    v = v * 3 + f[k]",
        "v = max(f[i], 0.1) * 3",
        "v = (f[i] if i % 2 else r) / 7",
        "v = lc.f32(0)\nif i > 3:\n    v = r\nv += 0.1",
        "v = np.sqrt(s[i]) * f[i] + np.maximum(s[i], 3) * f[i]",
        "v = int(w[i]) / 3 + s[i] ** 7 / (int(w[i]) * 5) + float(int(w[i]) ** 3)",
        "v = round(float(f[i]), 2) + round(2.675 + 0 * r, 2) + round(i + 0.45, 1) + round(50.0 * i, -2)",
        "v = round(f[i], 2)",
        "v = 2 ** -(s[i] % 5) + (s[i] + 1) ** -1 * 0",
        "v = f[i] * 2 ** (i - 4) + 3 / (-2) ** (5 - i) + i ** abs(i - 3)",
        "v = 10 ** (i - 5) + 10.0**-i + (i * i / 3) ** 0.5 + math.log(10) / math.log(3)",
        "v = GAINS[i % 4] * w[i]",
        "v = sum((1e16, r, i, max(r, i), -1e16, i, f[i] * 0))",
    ],
)
def test_floats(body):
    check(body, np.float64, r=1e-3)


@pytest.mark.parametrize("seed", range(40))
def test_generated_kernels(seed):
    case = cpython.Writer(seed).case()
    assert cpython.verdict(case, "interp" if seed % 5 else "host") in ("same", "no answer", "too long"), case.text()


def test_the_oracle_tells_a_wrong_answer(monkeypatch):
    monkeypatch.setattr(
        "lanecast.frontend.python.arrays.from_the_end", lambda b, index, *_, **__: b.unary("abs", index)
    )
    case = cpython.Case(["out[i] = s[-1]"], {"s": SHORTS, "out": np.zeros(8, np.int64)}, has_totals=False)
    assert cpython.verdict(case, "interp").startswith("WRONG")


def test_sum_of_a_4k_frame_into_int64():
    body = "t = 0\nfor k in range(len(x)):\n    t += x[k]\nout[0] = t"
    x, out = np.full(3840 * 2160 * 3, 200, np.uint8), np.zeros(1, np.int64)
    kernel("x: lc.Array[lc.u8], out: lc.Array[lc.i64]", body, "host")[1](x, out)
    assert out[0] == x.sum()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("t = 0\nfor p in x:\n    t += p\nout[i] = t // 2", (2**31 - 1) * 3 // 2),
        ("t = 1\nfor k in range(2):\n    t = t * x[k]\nout[i] = t", (2**31 - 1) ** 2),
        ("out[i] = sum(x[k] for k in range(3))", (2**31 - 1) * 3),
        ("out[i] = 1 << count", 2**47),
        # These wrap in NumPy, and people rely on it.
        ("t = 0\nfor p in x:\n    t = t * 2 + p\nout[i] = t", (2**31 - 1) * 7 % 2**32),
        ("t = 0\nfor p in x:\n    t += p\nout[i] = t % 1000", (2**31 - 1) * 3 % 2**32 % 1000),
    ],
)
def test_a_total_does_not_wrap_on_its_way_to_a_wider_array(body, expected):
    x, out = np.full(3, 2**31 - 1, np.int32), np.zeros(1, np.int64)
    kernel("x: lc.Array[lc.i32], count: lc.i32, out: lc.Array[lc.i64]", body)[1](x, 47, out)
    assert out[0] == expected


@pytest.mark.parametrize("target", ["interp", "host"])
def test_code_for_small_sizes_gives_way_before_it_has_written_anything(target):
    body = "t = 0\nfor k in range(n % 5):\n    t += n * n\nout[i] += t // 7 % 1000 + i"
    launch, out, expected = kernel("n: int, out: lc.Array[lc.i64]", body, target)[40], np.zeros(40, np.int64), 0
    for n in (3, 3, 40_003, 3, 2**31 + 1, -(2**63), 3):
        launch(n, out)
        expected += n % 5 * n * n // 7 % 1000 + np.arange(40)
        assert out.tolist() == expected.tolist()


def test_a_sum_has_no_more_bits_than_it_needs():
    def total_type(store):
        body = f"t = 0\nfor k in range(x.shape[1]):\n    t += x[i, k]\nout[i] = {store}"
        listing = kernel("x: lc.Array[lc.u8], out: lc.Array[lc.i32]", body, "avx2").ir("optimise")
        return listing.partition("loop ^loop(")[2].split()[1].strip(",")

    assert (total_type("t * 3"), total_type("t // 3")) == ("i32", "i64")


@pytest.mark.parametrize(
    ("value", "needs_doubles"),
    [
        ("x[i] / 255", False),
        ("lc.u8(x[i] * 0.75 + x[0] / 4 + 0.5)", False),
        ("x[i] * 0.3", True),
        ("x[i] / 3 / 5", True),
    ],
)
def test_doubles_become_singles_where_the_bits_are_the_same(value, needs_doubles):
    made = kernel("x: lc.Array[lc.u8], out: lc.Array[lc.f32]", f"out[i] = {value}", "host")
    made[256](np.arange(256, dtype=np.uint8), out := np.zeros(256, np.float32))
    assert out.tolist() == [float(np.float32(eval(value, {"lc": lc, "x": range(256), "i": i}))) for i in range(256)]
    assert ("f64" in made.ir("optimise")) == needs_doubles


def test_an_integer_that_outgrows_its_bits_is_an_error():
    text = "def f(n):\n    r = 1\n    for k in range(n):\n        r *= 10\n    return r % 7"
    grow = lc.elementwise(module(text)["f"])
    assert grow(np.uint16([18])).tolist() == [10**18 % 7]
    with pytest.raises(lc.CheckError, match="outgrown 64 bits"):
        grow(np.uint16([19]))
    square = kernel("a: lc.Array[lc.u16], out: lc.Array[lc.i32]", "out[i] = a[i] * a[i]", "host")
    with pytest.raises(lc.CheckError, match="does not fit a signed integer of 32 bits"):
        square.on("host", checks="all")[1](np.uint16([65535]), np.zeros(1, np.int32))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[i] = (a[0] * a[1] + a[1] * a[0]) >> 16", 915),
        ("t = 0\nfor p in a:\n    t += p * p\nout[i] = t >> 16 if i < 9 else 0", 1983),
        ("out[i] = min(max(np.abs(a[0] * -a[1]) if i < 9 else a[2] * i, -9), 999)", 999),
        ("v = lc.i16(0)\nv = lc.u8(200)\nout[i] = lc.add_sat(v, v)", 400),
    ],
)
def test_python_integers_keep_a_type_for_stores_and_named_functions(body, expected):
    out = np.zeros(1, np.int16)
    kernel("a: lc.Array[lc.i16], out: lc.Array[lc.i16]", body)[1](np.int16([3000, 10_000, 4583]), out)
    assert out[0] == expected


def test_results_of_functions_on_whole_arrays():
    results = function("s", "s, s + 1, s * s, s / 7, max(s, 0.5), s > 1")(SHORTS)
    assert [result.dtype for result in results] == ["u2", "i4", "i8", "f8", "f8", "?"]
    assert function("s", "s / 7")(SHORTS, out=np.empty(8, "f4")).tolist() == np.float32(SHORTS / 7).tolist()
    assert (lc.sqrt(SHORTS).dtype, lc.sqrt(INTS).dtype, function("a, b", "a + b")(True, True)) == ("f4", "f8", 2)
    assert function("k", "2**k * 1.0")(np.int8([-2, 3])).tolist() == [0.25, 8]
    with pytest.raises(lc.CheckError, match="does not fit i32"):
        function("s", "s * s")(SHORTS, out=np.empty(8, "i4"))


def test_negative_indices_on_every_axis():
    image, out = np.arange(12, dtype=np.uint8).reshape(3, 4), np.zeros(3, np.uint8)
    kernel("a: lc.Array[lc.u8], out: lc.Array[lc.u8]", "out[-1 - i] = a[i - 1, -1]", "host")[3](image, out)
    assert out.tolist() == [7, 3, 11]
    with pytest.raises(lc.BoundsError, match="index -4 is outside 'out'"):
        kernel("out: lc.Array[lc.u8]", "out[-2 - i] = 0", "host")[3](out)


def test_a_loop_over_an_array_sees_what_earlier_trips_stored():
    body = """
        t = lc.private_array(4, lc.i32)
        for k, value in enumerate(out):
            t[k] = value
        for k, value in enumerate(t):
            out[k] = value
            if k < 3:
                t[k + 1] += value
    """
    kernel("out: lc.Array[lc.i32]", body, "host")[1](out := np.int32([1, 2, 3, 4]))
    assert out.tolist() == [1, 3, 6, 10]


def test_round_to_digits():
    rng = np.random.default_rng(0)
    x = np.r_[(rng.integers(-9999, 9999, 300) + 0.5) / 100, rng.normal(0, 1e14, 50), 1e300, math.inf, 0.0, 250, 350]
    for digits in (2, 1, 15, -2):
        ours, numpys = function("x", f"round(float(x), {digits}), round(x, {digits})", "host")(x)
        assert ours.tolist() == [round(value, digits) for value in x.tolist()]
        with warnings.catch_warnings(action="ignore"):
            assert numpys.tolist() == [round(value, digits) for value in x]


class Mode(enum.Enum):
    OFF, FAST = 0, 1


class Edge(enum.Enum):
    CLAMP = 1


class Level(enum.IntEnum):
    LOW, HIGH = 0, 1


@pytest.mark.parametrize(
    "expression",
    [
        "(Mode.FAST is Edge.CLAMP) + 2 * (Mode.FAST == Edge.CLAMP) + 4 * bool(Mode.OFF) + 8 * (Mode.FAST == 1)",
        "(Level.HIGH == 1) + 2 * bool(Level.LOW) + x * Level.HIGH + (Level.HIGH is Mode.FAST)",
        "(Mode.FAST if x else Mode.OFF).value + BY_MODE[(Mode.OFF, Mode.FAST)[x % 2]]",
        "((Mode.FAST if x else Edge.CLAMP) in (Mode.OFF, Mode.FAST)) + (Mode(1) is Mode['FAST'])",
        "sum(mode.value + (mode.name == 'OFF') for mode in Mode) + len(Mode)",
        "int(x * 0.5 * THIRD * 600) + int(THIRD * 3)",
    ],
)
def test_enums_and_fractions(expression):
    names = {
        "Mode": Mode,
        "Edge": Edge,
        "Level": Level,
        "BY_MODE": {Mode.OFF: 5, Mode.FAST: 7},
        "THIRD": Fraction(1, 3),
    }
    got = function("x", expression, **names)(np.uint8([0, 1, 2]))
    assert got.tolist() == [eval(expression, names | {"x": x}) for x in range(3)]


def test_an_enum_is_no_number():
    with pytest.raises(lc.CompileError, match=r"use the member's \.value"):
        function("x", "x == Mode.FAST", Mode=Mode)(np.uint8([1]))


def test_surprising_answers_get_a_warning():
    body = "v = (a[i] > 0) + (a[i] > 9), ~(i > 0)"
    assert [warning.code for warning in kernel("a: lc.Array[lc.i32]", body).warnings] == ["bool-sum", "bool-invert"]
