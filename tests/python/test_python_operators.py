"""Each operator on each pair of types, against Python's integers, NumPy's floats, exact fractions and APyTypes."""

import itertools
import math
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from apytypes import APyFixed, OverflowMode, QuantizationMode
from support.python_sources import function

import lanecast as lc

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(type) for type in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
ARITHMETIC, RELATIONS = ["+", "-", "*", "&", "|", "^", "//", "%"], ["<", "<=", "==", "!=", ">", ">="]
MODES = {
    "rte": QuantizationMode.TIES_EVEN, "rtz": QuantizationMode.TO_ZERO, "rtp": QuantizationMode.TO_POS,
    "rtn": QuantizationMode.TO_NEG, "rhu": QuantizationMode.TIES_POS, "rna": QuantizationMode.TIES_AWAY,
}  # fmt: skip


def integers(low, high, rng, count):
    edges = [value for value in (low, low + 1, -2, -1, 0, 1, 2, high - 1, high) if low <= value <= high]
    return [
        rng.choice(edges)
        if rng.random() < 0.4
        else rng.randint(low, high) >> rng.choice([0, rng.randrange(high.bit_length())])
        for _ in range(count)
    ]


def samples(dtype, rng, count=40):
    if dtype in INTEGERS:
        return np.array(integers(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max), rng, count), dtype)
    edges = [0.0, -0.0, 1.0, -2.5, math.inf, -math.inf, math.nan, 3.0]
    return np.array([rng.choice(edges) if rng.random() < 0.3 else rng.uniform(-99, 99) for _ in range(count)], dtype)


def wrap(value, dtype):
    low, bits = int(np.iinfo(dtype).min), 8 * dtype.itemsize
    return (value - low) % 2**bits + low


def elements(array):
    """Return them as a kernel sees them."""
    return array.tolist() if array.dtype in INTEGERS and array.itemsize < 4 else list(array)


def by_python(expressions, **arrays):
    """Return which elements have an answer, and the answers."""
    rows = []
    for values in zip(*map(elements, arrays.values()), strict=True):
        try:
            with np.errstate(all="ignore"):
                rows.append(eval(expressions, dict(zip(arrays, values, strict=True))))
        except (OverflowError, ZeroDivisionError):
            rows.append(None)
    is_held = [bool(row) and all(type(v) is not int or -(2**63) <= v < 2**63 for v in row) for row in rows]
    return np.array(is_held), zip(*itertools.compress(rows, is_held), strict=True)


def check_integers(expressions, target, **arrays):
    has_answer, columns = by_python(expressions, **arrays)
    results = function(", ".join(arrays), expressions, target)(*(array[has_answer] for array in arrays.values()))
    for got, column, text in zip(results, columns, expressions.split(", "), strict=True):
        expected = [value.item() if isinstance(value, np.generic) else value for value in column]
        assert repr(got.tolist()) == repr(expected), (text, *(array.dtype for array in arrays.values()))
        assert not isinstance(column[0], np.generic) or got.dtype == column[0].dtype or got.itemsize == 4


def same_floats(got, expected):
    both_nan = np.isnan(got.astype(np.float64)) & np.isnan(expected.astype(np.float64))
    return got.dtype == expected.dtype and got[~both_nan].tobytes() == expected[~both_nan].tobytes()


def everything(symbols, target):
    return function("a, b", ", ".join(f"a {symbol} b" for symbol in symbols), target)


@pytest.mark.parametrize("x", INTEGERS, ids=str)
def test_integer_pairs(x):
    rng = random.Random(str(x))
    native = rng.choice(INTEGERS[:4] if x.kind == "i" else INTEGERS[4:])
    for y in INTEGERS:
        a, b, target = samples(x, rng), samples(y, rng), "host" if y == native and x.itemsize != 2 else "interp"
        has_common_type = min(x.itemsize, y.itemsize) < 4 or np.promote_types(x, y).kind != "f"
        symbols = [*[*ARITHMETIC, "/"] * has_common_type, *RELATIONS]
        check_integers(", ".join(f"a {symbol} b" for symbol in symbols), target, a=a, b=b)
        if not has_common_type:
            with pytest.raises(lc.CompileError, match="no type holds both"):
                everything("+", target)(a, b)


@pytest.mark.parametrize("x", INTEGERS, ids=str)
def test_shifts_powers_and_unary_operators(x):
    rng = random.Random(str(x))
    expressions = "(a << n) % 1009, a >> n, a << 3, a >> 70, -a, ~a, abs(a), a ** 3, a ** 0, a // 8, a % 8, a % 7"
    expressions += ", a // -3, a & ~1" * (x.kind == "i" or x.itemsize < 4)
    for count_type in (np.uint8, np.uint64 if x.kind == "u" else np.int64):
        a, n = samples(x, rng, 80), np.array([*range(70), 96, 127, 128, 129, 200, 255, 0, 1, 2, 3], count_type)
        a = abs(a) if x.itemsize < 4 and count_type is np.uint64 else a
        check_integers(expressions, "host" if x.itemsize == 4 and count_type is np.uint8 else "interp", a=a, n=n)


def test_a_python_integer_must_fit_the_type_that_it_meets():
    with pytest.raises(lc.CheckError, match="does not fit u32"):
        function("a, b", "a + b")(np.uint32([5]), np.int8([-1]))
    assert function("a", "a & ~1")(np.uint32([2**32 - 1])).tolist() == [2**32 - 2]


@pytest.mark.parametrize("x", FLOATS, ids=str)
def test_floats_with_every_type(x):
    rng, symbols = random.Random(str(x)), ["+", "-", "*", "/", *RELATIONS]
    for y in [*FLOATS, *INTEGERS]:
        a, b = samples(x, rng), samples(y, rng)
        if y in INTEGERS:
            type = x if y.itemsize < 4 else np.dtype(np.float64)
        else:
            type = np.dtype(np.float32) if x != y and x.itemsize == y.itemsize else max(x, y, key=lambda t: t.itemsize)
        for first, second in ((a, b), (b, a)):
            results = everything(symbols, "host" if x == y else "interp")(first, second)
            with np.errstate(all="ignore"):
                for got, symbol in zip(results, symbols, strict=True):
                    expected = eval(f"p {symbol} q", {"p": first.astype(type), "q": second.astype(type)})
                    assert same_floats(got, expected), (first.dtype, symbol, second.dtype)


@pytest.mark.parametrize("dtype", [np.dtype(np.float32), np.dtype(np.float64)], ids=str)
def test_floats_floor_as_in_numpy(dtype):
    rng = random.Random(1)
    a, b = samples(dtype, rng, 400), samples(dtype, rng, 400)
    quotient, rest = everything(["//", "%"], "host")(a, b)
    with np.errstate(all="ignore"):
        assert same_floats(quotient, a // b)
        assert same_floats(rest, a % b)


def test_powers_with_a_variable_exponent():
    a, n = np.int32([0, 0, -3, 7, 2, 31]), np.int8([0, 5, 3, 11, 31, 100])
    power = function("a, n", "a ** n", "host")
    assert power(a, n).tolist() == [wrap(p**q, np.dtype(np.int32)) for p, q in zip(a.tolist(), n.tolist(), strict=True)]
    assert power(np.int16([-3, 7, 1, 2]), np.int8([39, 22, 127, 62])).tolist() == [(-3) ** 39, 7**22, 1, 2**62]
    with pytest.raises(lc.CheckError, match="negative power"):
        power(a, -n)


def test_plain_code_does_not_wrap():
    full, loud = np.full(70, 255, np.uint8), np.full(70, 32767, np.int16)
    assert set(function("r, g", "77 * r + 150 * g", "host")(full, full)) == {227 * 255}
    assert set(function("a, b", "a * b + b * a", "host")(loud, loud)) == {2 * 32767**2}


def test_literals_take_the_other_type():
    f64, f16, u32 = np.array([1.0]), np.array([1.0], np.float16), np.array([5], np.uint32)
    assert function("x", "x * 0.1")(f64)[0] == 0.1
    assert function("x", "x * 0.1")(f16).dtype == np.float16
    assert function("x", "x * 2654435761")(u32).tolist() == [5 * 2654435761 % 2**32]
    assert function("x", "x + -7")(u32).tolist() == [-2]
    assert function("x", "x / 3")(u32).tolist() == [5 / 3]
    assert function("x, y", "x / 3 * 0.1 + y")(u32, f64).tolist() == [5 / 3 * 0.1 + 1]
    assert function("x, y", "(0.1 if x > 1 else 0.2) * y")(u32, f64).tolist() == [0.1]


def test_vectors_keep_their_type():
    got = function("a", "lc.vec(lc.u8, 5)(a, 1, 2, 3, 250) * 2 + 7")(np.array([200], np.uint8))
    assert (got.dtype, got.tolist()) == (np.uint8, [[151, 9, 11, 13, 251]])


# Fixed point

TWO = Fraction(2)


def rounded(value, mode):
    floor = math.floor(value)
    if mode in ("rtn", "rtp", "rtz"):
        return {"rtn": floor, "rtp": math.ceil(value), "rtz": math.trunc(value)}[mode]
    if mode == "rte" or value - floor != Fraction(1, 2):
        return round(value)
    return floor + (mode == "rhu" or value > 0)


def limits(bits, signed):
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)


def fitted(value, bits, signed, saturate):
    low, high = limits(bits, signed)
    return min(max(value, low), high) if saturate else (value - low) % 2**bits + low


def random_format(rng, bits, signed=None):
    frac = rng.choice([0, bits - 1, bits, rng.randint(0, bits), rng.randint(-9, 80), rng.randint(-99, 99)])
    return bits, frac, rng.random() < 0.5 if signed is None else signed, rng.choice(list(MODES)), rng.random() < 0.7


def raw_samples(rng, format, count=30):
    return np.array(integers(*limits(format[0], format[2]), rng, count), lc.fixed(*format).dtype)


def apy(raw, bits, frac):
    return APyFixed(int(raw) % 2**bits, bits=bits, frac_bits=frac)


def apy_raw(number, bits, frac, _signed, mode, saturate):
    overflow = OverflowMode.SAT if saturate else OverflowMode.WRAP
    # APyTypes loses high digits if one cast both shifts far left and saturates.
    result = number.cast(int_bits=400, frac_bits=400).cast(
        bits=bits, frac_bits=frac, quantization=MODES[mode], overflow=overflow
    )
    return fitted(result.to_bits(), bits, True, False)


@pytest.mark.parametrize("bits", range(2, 65))
def test_signed_formats_match_apytypes(bits):
    rng = random.Random(bits)
    format, other = random_format(rng, bits, signed=True), random_format(rng, rng.randint(2, 64), signed=True)
    names = {"Q": lc.fixed(*format), "R": lc.fixed(*other)}
    apply = function(
        "a: Q, b: Q",
        "a + b, a - b, a * b, -a, abs(a), R(a), a < b",
        "host" if bits in (16, 21, 64) else "interp",
        **names,
    )
    a, b = raw_samples(rng, format), raw_samples(rng, format)
    *got, converted, less = apply(a, b)
    for index, (p, q) in enumerate((apy(p, *format[:2]), apy(q, *format[:2])) for p, q in zip(a, b, strict=True)):
        assert [x[index] for x in got] == [apy_raw(x, *format) for x in (p + q, p - q, p * q, -p, abs(p))], format
        assert converted[index] == apy_raw(p, *other), (format, other)
        assert less[index] == (p < q)


@pytest.mark.parametrize("bits", [2, 3, 7, 8, 9, 12, 16, 17, 24, 31, 32, 33, 48, 63, 64])
def test_formats_match_fractions(bits):
    rng = random.Random(-bits)
    for signed in (False, True):
        format, other = random_format(rng, bits, signed), random_format(rng, rng.randint(2, 64))
        _, frac, _, mode, saturate = format
        a, b, n = (
            raw_samples(rng, format),
            raw_samples(rng, format),
            np.array([rng.randint(0, bits + 3) for _ in range(30)]),
        )
        names = {"Q": lc.fixed(*format), "R": lc.fixed(*other)}
        results = function("a: Q, b: Q, n", "a + b, a - b, a * b, a / b, a << n, a >> n, R(a)", **names)(a, b, n)
        for p, q, k, *got in zip(*(x.tolist() for x in (a, b, n, *results)), strict=True):
            exact = (
                p + q,
                p - q,
                p * q / TWO**frac,
                p * TWO**frac / q if q else 0,
                p << k,
                Fraction(p, 2**k),
            )
            assert got[:-1] == [fitted(rounded(x, mode), bits, signed, saturate) for x in exact], (format, p, q, k)
            moved = rounded(p * TWO ** (other[1] - frac), other[3])
            assert got[-1] == fitted(moved, other[0], other[2], other[4]), (format, other, p)


def is_rounding_of(got, exact, mode):
    """Check a float against its two neighbours."""
    limits = np.finfo(got.dtype)
    below, above = (np.nextafter(got, got.dtype.type(side)) for side in (-math.inf, math.inf))
    below, value, above = (
        Fraction(float(x)) if np.isfinite(x) else int(np.sign(x)) * TWO**limits.maxexp for x in (below, got, above)
    )
    mode = ("rtn" if exact > 0 else "rtp") if mode == "rtz" else mode
    if abs(exact) > float(limits.max):
        return abs(value) >= float(limits.max)
    if mode in ("rtn", "rtp"):
        return value <= exact < above if mode == "rtn" else below < exact <= value
    return (below + value) / 2 <= exact <= (value + above) / 2


@pytest.mark.parametrize("bits", [5, 16, 32, 64])
def test_formats_and_floats(bits):
    rng = random.Random(bits)
    for dtype, mode in itertools.product(
        (np.float16, np.float32, np.float64), ("rte", rng.choice(["rtz", "rtp", "rtn"]))
    ):
        format = random_format(rng, bits)
        names, raw, scale = (
            {"Q": lc.fixed(*format), "T": dtype, "MODE": mode},
            raw_samples(rng, format),
            TWO ** format[1],
        )
        reals = function("a: Q", "lc.convert(a, T, MODE)", **names)(raw)
        with np.errstate(over="ignore"):
            assert all(is_rounding_of(x, int(r) / scale, mode) for x, r in zip(reals, raw, strict=True))
            reals = (reals * dtype(1.37)).clip(-60000, 60000)
        expected = [fitted(rounded(Fraction(float(x)) * scale, format[3]), bits, format[2], True) for x in reals]
        assert function("x", "lc.convert(x, Q)", **names)(reals).tolist() == expected


def test_widening_mul_is_exact_and_rounds_once():
    a, b = np.array([-32768, 1, 12345], np.int16), np.array([-32768, 1, -321], np.int16)
    wide = lc.fixed(40, 30)
    apply = function("a: lc.q15, b: lc.q15", "(p := lc.widening_mul(a, b)), lc.q15(W(p) + W(p) + W(p))", "host", W=wide)
    product, total = apply(a, b)
    assert (product.dtype, product.tolist()) == (np.int32, [2**30, 1, -12345 * 321])
    assert total.tolist() == [32767, 0, rounded(Fraction(-3 * 12345 * 321, 2**15), "rhu")]
    assert lc.widening_mul(np.uint8([255]), np.int8([-128])).tolist() == [-255 * 128]


def test_a_binary_point_outside_the_word():
    assert lc.convert([0.01, -0.02], lc.fixed(12, 16)).tolist() == [round(0.01 * 2**16), round(-0.02 * 2**16)]
    assert lc.convert([4096.0], lc.fixed(12, -4)).tolist() == [256]
    taps, coarse = lc.fixed(8, 12), lc.fixed(12, -4)
    expressions = "lc.widening_mul(a, b), lc.mul_sat(b, b), b + 32, V(a, a) * 0.03, int(b), C(n * 9), T(n), float(a)"
    names = {"T": taps, "C": coarse, "V": lc.vec(taps, 2)}
    results = function("a: T, b: C, n", expressions, "host", **names)(np.int8([-100]), np.int16([5]), np.uint8([200]))
    expected = [-500, 400, 7, [round(-100 * 0.03)] * 2, 80, 113, 127, -100 / 4096]
    assert [result[0].tolist() for result in results] == expected
    with pytest.raises(lc.Error, match=r"holds -32768.0 to 32752.0"):
        function("b: C", "b", **names)(40000.0)
