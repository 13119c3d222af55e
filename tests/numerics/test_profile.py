"""`kernel.profile`, against a model in exact fractions. LANECAST_EXHAUSTIVE=1 draws many more filters."""

import math
import os
import pickle
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from support.profile_model import ROUND, Filter, Format, Model, snr
from support.python_sources import kernel, module

import lanecast as lc

SEEDS = range(60 if os.environ.get("LANECAST_EXHAUSTIVE") else 3)
FORMATS = [
    Format(bits, frac, signed, rounding, saturate)
    for bits, frac in [(8, 7), (12, 9), (16, 15), (16, 13), (24, 20), (32, 31), (40, 30), (64, 60), (16, 18)]
    for signed in (True, True, True, False)
    for rounding in ROUND
    for saturate in (True, True, False)
]
IN_C = {
    Format(bits, frac - signed, signed, "rtn", saturate): f"{'_Sat' * saturate} {'unsigned' * (not signed)} {name}"
    for name, bits, frac in [
        ("short _Fract", 8, 8),
        ("_Fract", 16, 16),
        ("long _Fract", 32, 32),
        ("short _Accum", 16, 8),
        ("_Accum", 32, 16),
        ("long _Accum", 64, 32),
    ]
    for signed in (True, False)
    for saturate in (True, False)
}
ROWS, SAMPLES = 19, 6
FIRST_LINE = 5  # It reads the sample, and the filter follows.


def in_python(filter):
    names = range(len(filter.formats))
    lines = [
        f"def k(x: lc.Array[T0], y: lc.Array[T{names[-1]}]):",
        "    i = lc.global_id(0)",
        f"    {', '.join(f'v{n}' for n in names)} = {', '.join(f'T{n}(0)' for n in names)}",
        "    for t in range(x.shape[1]):",
        "        v0 = x[i, t]",
        *(f"        v{n} = {expression}" for n, expression in enumerate(filter.expressions, 1)),
        f"        y[i, t] = v{names[-1]}",
    ]
    types = {f"T{n}": lc.fixed(*format) for n, format in enumerate(filter.formats)}
    return lc.kernel(module("\n".join(lines), **types)["k"], target="interp")


def in_c(filter):
    types = [IN_C[format] for format in filter.formats]
    lines = [
        f"kernel void k(global const {types[0]} *x, global {types[-1]} *y) {{",
        f"    int i = get_global_id(0) * {SAMPLES};",
        " ".join(f"{type} v{n} = 0;" for n, type in enumerate(types)),
        f"    for (int t = 0; t < {SAMPLES}; t++) {{",
        "        v0 = x[i + t];",
        *(f"        v{n} = {expression};" for n, expression in enumerate(filter.expressions, 1)),
        f"        y[i + t] = v{len(types) - 1};",
        "}}",
    ]
    return lc.Program("\n".join(lines), [f"-DT{n}(x)=(({type})(x))" for n, type in enumerate(types)], "interp").k


def is_exact(found, wanted, format):
    """Beyond 64 bits, a value has the digits of a double."""
    return found == wanted or (abs(wanted / format.step) >= 2**63 and math.isclose(found, wanted, rel_tol=1e-15))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("language", [in_python, in_c])
def test_filters_agree_with_the_model(language, seed):
    filter = Filter.drawn(seed, FORMATS if language is in_python else list(IN_C))
    (first, *_, last), generator = filter.formats, np.random.default_rng(seed)
    x = generator.integers(
        first.raws.start, first.raws.stop - 1, (ROWS, SAMPLES), lc.fixed(*first).dtype, endpoint=True
    )
    x >>= generator.integers(0, 4, x.shape).astype(x.dtype)
    report = language(filter).profile(ROWS, x, y := np.zeros(x.shape, lc.fixed(*last)))
    model = Model(filter, x.tolist())
    assert y.ravel().tolist() == [value.real / last.step for value in model.outputs]
    for number, results in model.results.items():
        line, format = report.lines[FIRST_LINE + number], filter.formats[number]
        assert (line.count, line.saturations, line.overflows) == (
            x.size,
            model.saturations[number],
            model.overflows[number],
        )
        assert is_exact(line.low, min(results), format) and is_exact(line.high, max(results), format)
    ideals = [value.ideal for value in model.outputs]
    expected = snr([value.real for value in model.outputs], ideals)
    assert report.snr["y"] == pytest.approx(expected, abs=1e-3) or min(expected, report.snr["y"]) > 240
    if seed % 3 == 0 and abs(expected) < 200:
        alone = {n: Model(filter, x.tolist(), noisy=[n]).outputs for n in model.results}
        noises = {
            n: sum((value.ideal - ideal) ** 2 for value, ideal in zip(alone[n], ideals, strict=True)) for n in alone
        }
        shares = {FIRST_LINE + n: float(noise / sum(noises.values())) for n, noise in noises.items()}
        assert {n: report.lines[n].noise for n in shares} == pytest.approx(shares, abs=1e-4)
        assert report.noisiest[0].noise == pytest.approx(max(shares.values()), abs=1e-4)


def in_both_languages(parameters, body, c_parameters, c_body):
    """The body starts on line 3 in either."""
    source = f"kernel void k({c_parameters}) {{\n    int i = get_global_id(0);\n{c_body}\n}}"
    return kernel(parameters, body), lc.Program(source, "-cl-std=CL2.0", "interp").k


SHORTS = np.random.default_rng(1).integers(-(2**15), 2**15, (2, 100), np.int16)
Q15 = Fraction(1, 2**15)


def clamped(value, low=-(2**15), high=2**15 - 1):
    return min(max(value, low), high)


def wrapped(value):
    return (value + 2**15) % 2**16 - 2**15


# Each in Python and in OpenCL C, then its real result, its rounding, and how it is made to fit.
ON_INTEGERS = [
    ("lc.sub_sat(a, b)", "sub_sat(a, b)", lambda a, b: a - b, "rtn", clamped),
    ("lc.mul_fix(a, b, 13, 'rte', True)", "mul_fix_sat_rte(a, b, 13)", lambda a, b: 4 * a * b * Q15, "rte", clamped),
    ("lc.div_fix(a, b, 14)", "div_fix(a, b, 14)", lambda a, b: Fraction(a << 14, b), "rtn", wrapped),
    ("lc.rhadd(a, b)", "rhadd(a, b)", lambda a, b: Fraction(a + b, 2), "rhu", clamped),
    ("lc.i16((a * b + 8192) >> 14)", "(a * b + 8192) >> 14", lambda a, b: 2 * a * b * Q15, "rhu", wrapped),
    ("min(max(a + b, -32768), 32767)", "clamp(a + b, -32768, 32767)", lambda a, b: a + b, "rtn", clamped),
    ("lc.i16(lc.f32(a) * lc.f32(1.25))", "a * 1.25f", lambda a, b: Fraction(5 * a, 4), "rtz", clamped),
]


@pytest.mark.parametrize(("python", "c", "real", "mode", "fit"), ON_INTEGERS, ids=[case[1] for case in ON_INTEGERS])
def test_functions_and_idioms_on_integers(python, c, real, mode, fit):
    ideals = list(map(real, *SHORTS.tolist()))
    results = list(map(ROUND[mode], ideals))
    clips = sum(fit(result) != result for result in results)
    for k in in_both_languages(
        "x: lc.Array[lc.i16], y: lc.Array[lc.i16], out: lc.Array[lc.i16]",
        f"a, b = x[i], y[i]\nout[i] = {python}",
        "global const short *x, global const short *y, global short *out",
        f"short a = x[i], b = y[i];\nout[i] = {c};",
    ):
        report = k.profile(100, *SHORTS, out := np.full(120, 77, np.int16))
        line = report.lines[4]
        assert out[:100].tolist() == list(map(fit, results))
        assert (line.count, line.low, line.high) == (100, min(results), max(results))
        assert (line.saturations, line.overflows) == ((clips, 0) if fit is clamped else (0, clips))
        assert report.snr == {"out": pytest.approx(snr(out[:100].tolist(), ideals), abs=1e-4)}


def test_noise_is_followed_through_memory_groups_and_choices():
    source = """kernel void k(global const short *x, global short *halves, global int *total, global int *copy) {
        int i = get_global_id(0), l = get_local_id(0);
        local short tile[16];
        tile[l] = x[i] >> 3;
        barrier(CLK_LOCAL_MEM_FENCE);
        short other = tile[get_local_size(0) - 1 - l];
        halves[i] = other < 0 ? -other : other;
        atomic_add(total, sub_group_reduce_add((int)other));
        copy[i] = x[i] * 2;
    }"""
    x = np.int16([-1, -3, *SHORTS[0, :38] // 100])
    arguments = x, (halves := np.zeros(40, np.int16)), (total := np.zeros(1, np.int32)), np.zeros(40, np.int32)
    report = lc.Program(source, "-cl-std=CL2.0").k.profile(40, *arguments, local_size=16)
    groups = [[Fraction(value, 8) for value in x[at : at + 16].tolist()] for at in (0, 16, 32)]
    expected = {
        "halves": snr(halves.tolist(), [abs(value) for group in groups for value in group[::-1]]),
        "total": snr(total.tolist(), [sum(len(group) * sum(group) for group in groups)]),
        "copy": math.inf,
    }
    assert report.snr == pytest.approx(expected, abs=1e-4)
    assert [(line.number, line.noise) for line in report.noisiest] == [(4, 1)]


@pytest.fixture(scope="module")
def gain():
    return kernel(
        "x: lc.Array[lc.q15], out: lc.Array[lc.q15]", "half = x[i] * 0.3\nif x[i] > 0:\n    out[i] = half << 2", "host"
    )


def test_a_line_names_its_headroom_and_a_format(gain):
    report = gain.profile(4, np.int16([-32768, 1000, 3000, 32767]), np.zeros(4, np.int16))
    product, shifted = report.lines[3], report.lines[5]
    assert (product.count, product.headroom, product.format) == (4, 1, lc.fixed(16, 16))
    assert (shifted.count, shifted.headroom, shifted.format) == (3, -1, lc.fixed(16, 14))
    assert shifted.histogram == Counter(value.bit_length() + 1 for value in (1200, 3600, 39320))
    assert "-1  fixed(16, 14)   100%  out[i] = half << 2\nout: signal to noise 15.6 dB\n" in str(report)


def test_reports_add_up_and_keep_no_reference_to_the_inputs(gain):
    x, out = SHORTS.ravel().copy(), np.zeros(200, np.int16)
    whole, parts = gain.profile(200, x, out), [gain.profile(len(x[part]), x[part], out) for part in np.s_[:70, 70:, :0]]
    x[:] = 0
    total = pickle.loads(pickle.dumps(sum(parts)))
    assert str(total) == str(whole) and total.snr == pytest.approx(whole.snr)
    assert total.lines[5].histogram == whole.lines[5].histogram
    with pytest.raises(ValueError, match="different kernels"):
        total + kernel("x: lc.Array[lc.q15]", "x[i] = 0").profile(1, x)


def test_a_kernel_in_place_runs_once_and_faults_as_usual(gain):
    report = gain.profile(2, x := np.int16([1000, -5]), out=x)
    assert (x.tolist(), report.lines[5].high) == ([1200, -5], 1200 * Q15)
    with pytest.raises(lc.BoundsError):
        gain.profile(3, x, x)


def test_floats_and_vectors():
    source = "kernel void k(global float4 *x, global uchar4 *y) {\n*x *= 1.5f;\n*y = convert_uchar4_sat(*x);\n}"
    report = lc.Program(source, target="interp").k.profile(
        1, np.float32([-2, np.nan, 0.25, 200]), np.zeros(4, np.uint8)
    )
    floats, bytes_ = report.lines[2], report.lines[3]
    assert (floats.low, floats.high, floats.headroom, floats.format) == (-3, 300, None, lc.fixed(16, 6))
    assert (bytes_.count, bytes_.saturations, bytes_.low, bytes_.high, bytes_.format.bits) == (1, 3, -3, 300, 10)
    assert list(report.snr) == ["y"]


def test_python_totals_and_reductions():
    body = """
    halves, total = lc.private_array(3, lc.i32), 0
    for k in range(len(x)):
        halves[k] = x[k] >> 1
        total += halves[k]
    out[0], out[1] = total, lc.i32(halves.sum()) + round(x[0] / 4)
    """
    report = kernel("x: lc.Array[lc.i32], out: lc.Array[lc.i32]", body).profile(
        1, np.int32([5, 7, 9]), np.int32([0, 0])
    )
    assert (report.lines[6].count, report.lines[6].low, report.lines[6].high, report.lines[7].count) == (3, 2, 9, 1)
    assert report.snr["out"] == pytest.approx(snr([9, 10], [10.5, 11.75]))


def test_a_sum_that_wraps_in_one_launch_only():
    source = """kernel void k(global const short *x, constant short *weights, global const int *bias, global int *out) {
        int total = *bias;
        for (int k = 0; k < 6; k++)
            total += x[get_global_id(0) + k] * weights[k];
        out[get_global_id(0)] = total;
    }"""
    k, weights = lc.Program(source, target="interp").k, np.full(6, 32767, np.int16)
    reports, outputs, ideals = [], [], []
    # The second sum comes close to both limits, the third wraps at once, and the last wraps and comes back.
    for bias, x in (
        (0, SHORTS[0, :9] // 9),
        (0, [32767] * 2 + [0] * 5 + [-32768] * 2),
        (2**31 - 1, [1] + [0] * 8),
        (
            0,
            [32767] * 3 + [-32768] * 3 + [0] * 3,
        ),
    ):
        reports.append(k.profile(4, np.int16(x), weights, np.int32([bias]), out := np.zeros(4, np.int32)))
        exact = []
        for total, start in ((bias, start) for start in range(4)):
            for sample in x[start : start + 6]:
                exact.append(total := (total + 2**31) % 2**32 - 2**31 + 32767 * int(sample))
        line, wraps = reports[-1].lines[4], sum(not -(2**31) <= total < 2**31 for total in exact)
        assert (line.overflows, line.low, line.high) == (wraps, min(exact), max(exact))
        outputs += out.tolist()
        ideals += [bias + 32767 * sum(map(int, x[start : start + 6])) for start in range(4)]
    assert [report.lines[4].overflows > 0 for report in reports] == [False, False, True, True]
    assert reports[0].snr == {"out": math.inf} and sum(reports).snr["out"] == pytest.approx(snr(outputs, ideals))


@pytest.mark.parametrize("index", ["0", "lc.i32(total) >> 11"], ids=["only stored", "an index"])
def test_a_sum_with_guard_bits_that_saturates_in_one_launch_only(index):
    text = f"""def k(x: lc.Array[lc.i8], out: lc.Array[Sum]):
    total = Sum(0)
    for t in range(len(x)):
        total += Sum(x[t])
    out[{index}] = total"""
    k = lc.kernel(module(text, Sum=lc.fixed(12, 0))["k"], target="interp")
    for x, expected in ([127] * 16, (0, 127, 2032)), ([127] * 40 + [-128], (24, 127, 2047 + 127)):
        line = k.profile(1, np.int8(x), np.zeros(1, np.int16)).lines[4]
        assert (line.saturations, line.low, line.high) == expected


def test_the_one_product_that_saturates():
    by_hand = "x[i] = convert_short_sat((x[i] * x[i] + 0x4000) >> 15);"
    kernels = in_both_languages("x: lc.Array[lc.q15]", "x[i] *= x[i]", "global short *x", by_hand)
    for k, step in zip(kernels, (Q15, 1), strict=True):
        for x, saturations, low, high in (
            ([32767, -32767], 0, 32766, 32766),
            ([-32768, 256], 1, 2, 32768),
            ([-32768, -32768], 2, 32768, 32768),
        ):
            line = k.profile(2, np.int16(x)).lines[3]
            assert (line.saturations, line.low, line.high) == (saturations, low * step, high * step)


@pytest.mark.parametrize(
    ("body", "feeds_back"),
    [
        ("half = x[t] >> 1\n    out[t] = (half + out[t]) >> 2", False),
        ("half = x[t] >> 1\n    out[t] = (half + out[t - 1]) >> 2", True),
        ("half = out[t] = x[t] >> 1\n    out[t] = half >> 2", False),
    ],
    ids=["once", "read back", "twice"],
)
def test_each_element_of_an_output_counts_as_it_is_left(body, feeds_back):
    k = kernel("x: lc.Array[lc.i16], out: lc.Array[lc.i16]", f"for t in range(len(x)):\n    {body}")
    report = k.profile(1, SHORTS[0], out := np.zeros(100, np.int16))

    def outputs(*noisy):
        real, ideal = 0, [0]
        for x in SHORTS[0].tolist():
            half = x >> 1 if 4 in noisy else Fraction(x, 2)
            total = (x >> 1) + real * feeds_back
            real = total >> 2
            ideal.append((half + ideal[-1] * feeds_back) / Fraction(4) + (real - Fraction(total, 4)) * (5 in noisy))
        return np.array(ideal[1:])

    noises = [sum((outputs(line) - outputs()) ** 2) for line in (4, 5)]
    assert report.snr["out"] == pytest.approx(snr(out.tolist(), outputs()), abs=1e-5)
    assert report.lines[4].noise == pytest.approx(noises[0] / sum(noises), abs=1e-6)


def test_words_of_either_sign_and_an_unstable_ideal():
    wide, unsigned = lc.fixed(40, 30), lc.fixed(64, 60, signed=False, saturate=False)
    text = "def k(x: lc.Array[W], u: lc.Array[lc.u64]):\n    i = lc.global_id(0)\n    a = U(x[i])\n    b = lc.i64(u[i])"
    report = lc.kernel(module(text, W=wide, U=unsigned)["k"], target="interp").profile(
        4, np.int64([-1, 9 << 30, (16 << 30) - 1, 16 << 30]), np.uint64([0, 2**63 - 1, 2**63, 5])
    )
    assert [(line.overflows, line.high) for line in (report.lines[3], report.lines[4])] == [(2, 16), (1, 2**63)]
    squaring = kernel("x: lc.Array[lc.i32]", "for t in range(1, 10):\n    x[t] = x[t - 1] * x[t - 1]")
    assert squaring.profile(1, np.full(10, 3, np.int32)).snr == {"x": pytest.approx(0)}


@pytest.mark.parametrize(
    ("python", "c"),
    [
        ("(a + (1 << n[0] - 1)) >> n[0]", "(a + (1 << *n) / 2) >> *n"),
        ("(a + (n[0] + 5) // 2) // (n[0] + 5)", "(a + 40000 + (*n + 5) / 2) / (*n + 5) - 5000"),
        ("(a >> 3) + (a >> 2 & 1)", "(a >> *n) + ((a & 7) > 3 ? 1 : 0)"),
    ],
    ids=["half of a step", "half of a divisor", "a bit after the shift"],
)
def test_the_ideal_leaves_out_rounding_that_is_written_by_hand(python, c):
    for k in in_both_languages(
        "x: lc.Array[lc.i16], n: lc.Array[lc.u8], out: lc.Array[lc.i16]",
        f"a = x[i]\nout[i] = lc.i16({python})",
        "global const short *x, global const uchar *n, global short *out",
        f"short a = x[i];\nout[i] = {c};",
    ):
        report = k.profile(100, SHORTS[0], np.uint8([3]), out := np.zeros(100, np.int16))
        assert report.snr["out"] == pytest.approx(snr(out.tolist(), [Fraction(x, 8) for x in SHORTS[0].tolist()]))


def test_calls_that_look_alike_are_each_measured_on_their_own_arguments():
    source = "kernel void k(global const short *x, global short *out, int n) {\nout[get_global_id(0)] = *x * n;\n}"
    k, out = lc.Program(source, target="interp").k, np.zeros(3, np.int16)
    for count, x, n in (2, 5, 3), (2, 7, 3), (2, 7, 4), (3, 7, 4):
        line = k.profile(count, np.int16([x]), out, n).lines[2]
        assert (line.count, line.high) == (count, x * n)
    with pytest.raises(TypeError, match="float16"):
        k.profile(3, np.float16([7]), out, 4)


@pytest.mark.parametrize(
    ("range_", "columns"),
    [((8, 10), "int x = get_global_id(1);"), (8, "for (int x = 0; x <= 9; x++)")],
    ids=["ids", "a loop"],
)
def test_rows_of_an_output_count_once_even_if_they_overlap(range_, columns):
    source = f"""kernel void k(global const short *in, global short *out, int pitch) {{
        size_t row = get_global_id(0) * pitch;
        {columns} out[row + x] = in[row + x] >> 2;
    }}"""
    k = lc.Program(source, target="interp").k
    for pitch in 10, 12, 9:
        report = k.profile(range_, SHORTS[0], out := np.zeros(100, np.int16), pitch)
        places = sorted({row * pitch + column for row in range(8) for column in range(10)})
        ideals = [Fraction(x, 4) for x in SHORTS[0, places].tolist()]
        assert report.snr["out"] == pytest.approx(snr(out[places].tolist(), ideals), abs=1e-5)


def test_a_shared_loop_and_a_tree_in_local_memory_that_the_launch_gives():
    source = """kernel void k(global const short *x, global int *out, local int *sums, int n) {
        int me = get_local_id(0);
        for (int i = me; i < n; i += get_local_size(0))
            sums[i] = x[get_group_id(0) * n + i] * 3;
        for (int width = 16; width; width >>= 1) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (me < width)
                sums[me] += sums[me + width];
        }
        if (me == 0) out[get_group_id(0)] = sums[0];
    }"""
    x = SHORTS[0, :99].reshape(3, 33)
    report = lc.Program(source).k.profile(48, x, np.zeros(3, np.int32), lc.local(132), 33, local_size=16)
    terms = 3 * x.astype(int)
    sums = np.hstack([terms[:, :32].reshape(3, -1, width).sum(axis=1) for width in (16, 8, 4, 2, 1)])
    assert [report.lines[n].count for n in (2, 4, 6, 8)] == [48, 99, 5 * 48, sums.size]
    for line, values in (report.lines[4], terms), (report.lines[8], sums):
        assert (line.low, line.high) == (values.min(), values.max())


@pytest.mark.parametrize(("name", "dtype"), [("int", np.int32), ("ulong", np.uint64)])
def test_sums_and_differences_that_wrap_have_exact_extremes(name, dtype):
    source = f"""kernel void k(global {name} *x, global {name} *y) {{
        {name} a = x[get_global_id(0)], b = y[get_global_id(0)];
        x[get_global_id(0)] = a + b;
        y[get_global_id(0)] = a - b;
    }}"""
    limits = np.iinfo(dtype)
    x, y = np.random.default_rng(2).integers(limits.min, limits.max, (2, 50), dtype)
    pairs = list(zip(x.tolist(), y.tolist(), strict=True))
    report = lc.Program(source, target="interp").k.profile(50, x, y)
    for number, exact in (3, [a + b for a, b in pairs]), (4, [a - b for a, b in pairs]):
        line, wraps = report.lines[number], sum(not limits.min <= value <= limits.max for value in exact)
        assert (line.overflows, line.low, line.high) == (wraps, min(exact), max(exact))


def test_rows_that_fill_no_whole_vectors_count_each_element_once():
    source = """short scaled(int sum) { return convert_short_sat((sum + 3) / 6); }
    kernel void k(global const short *in, global short *out, int width) {
        int x = get_global_id(0), i = get_global_id(1) * width + x;
        if (x >= width)
            return;
        out[i] = scaled(in[i] * 9);
    }"""
    x = np.random.default_rng(3).integers(-(2**15), 2**15, (60, 75), np.int16)
    report = lc.Program(source).k.profile((80, 60), x, out := np.zeros_like(x), 75)
    ideals = [Fraction(9 * value, 6) for value in x.ravel().tolist()]
    results = [math.trunc(value + Fraction(1, 2)) for value in ideals]
    assert [report.lines[n].count for n in (1, 4, 5, 6)] == [x.size, 80 * 60, 5 * 60, x.size]
    line, clips = report.lines[1], sum(clamped(value) != value for value in results)
    assert (line.saturations, line.low, line.high) == (clips, min(results), max(results))
    assert report.snr["out"] == pytest.approx(snr(out.ravel().tolist(), ideals), abs=1e-9)


def test_a_branch_counts_only_the_values_that_take_it():
    source = """kernel void k(global const float *x, global float *out) {
        float value = x[get_global_id(0)];
        if (value > 100)
            value = 0.5f * value;
        else if (value < -1e9f)
            value = 1;
        out[get_global_id(0)] = value;
    }"""
    x = np.float32(SHORTS[0])
    x[::7] = np.nan
    lines, large = lc.Program(source).k.profile(100, x, np.empty_like(x)).lines, x[x > 100]
    assert (lines[2].low, lines[2].high) == (np.nanmin(x), np.nanmax(x))
    assert (lines[4].count, lines[4].low, lines[4].high) == (len(large), large.min() / 2, large.max() / 2)
    assert (lines[6].count, lines[6].low, lines[6].high) == (0, None, None)


SATURATE = "short saturate(int s) { int v = s; if (v >= 32767) return 32767; if (v < -32768) return -32768; return v; }"
CLAMPS = {
    "a function": "out[i] = saturate(a * 3 / 2);",
    "branches": "int v = a * 3 / 2; if (v > 32767) v = 32767; if (v < -32768) v = -32768; out[i] = v;",
    "macros": "out[i] = MIN(MAX(x[i] * 3 / 2, -32768), 32767);",
    "floats": "out[i] = clamp(a * 1.5f, -32768.0f, 32767.0f);",
    "python": "v = int(x[i]) * gain // 2\nif v > 32767:\n    v = 32767\nelif v < -32768:\n    v = -32768\nout[i] = v",
}


@pytest.mark.parametrize("name", CLAMPS)
def test_a_clamp_saturates_however_it_is_written(name):
    source = f"""{SATURATE} kernel void k(global const short *x, global short *out, int gain) {{
        int i = get_global_id(0), a = x[i];
        {CLAMPS[name]}
    }}"""
    if name == "python":
        k = kernel("x: lc.Array[lc.i16], out: lc.Array[lc.i16], gain: int", CLAMPS[name])
    else:
        k = lc.Program(source, ["-DMIN(a,b)=((a)<(b)?(a):(b))", "-DMAX(a,b)=((a)>(b)?(a):(b))"], "interp").k
    report = k.profile(100, x := SHORTS[0] & -2, out := np.zeros(100, np.int16), 3)
    ideals = [3 * value // 2 for value in x.tolist()]
    (line,) = [line for line in report.lines.values() if line.saturations]
    assert (line.saturations, line.low, line.high) == (sum(clamped(v) != v for v in ideals), min(ideals), max(ideals))
    assert report.snr["out"] == pytest.approx(snr(out.tolist(), ideals))


def test_an_integer_parameter_may_grow_between_profiles():
    k = kernel("x: lc.Array[lc.i16], out: lc.Array[lc.i64], gain: int", "out[i] = lc.i64(int(x[i]) * gain)")
    for gain in 3, 1 << 20, 1 << 40:
        assert k.profile(1, np.int16([-5]), np.zeros(1, np.int64), gain).lines[3].low == -5 * gain


def extremes(report, *numbers):
    return [(report.lines[n].low, report.lines[n].high) for n in numbers]


def ends_of(*arrays):
    return [(array.min(), array.max()) for array in arrays]


def test_short_vectors_in_a_long_sum_count_only_where_they_are_loaded():
    source = """kernel void k(global const char4 *x, global const int *y, global int *out, int n) {
        int i = get_global_id(0), total = 0;
        if (out[i]) for (int t = 0; t < n; t++) {
            char4 a = x[i * n + t];
            uchar4 b = as_uchar4(y[t]);
            total += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
        }
        out[i] = total;
    }"""
    generator, is_on = np.random.default_rng(2), np.arange(37) % 3 > 0
    x, y = generator.integers(5, 90, (37, 11, 4), np.int8), generator.integers(9, 240, (11, 4), np.uint8)
    x[~is_on] = [-128, 127, -128, 127]
    report = lc.Program(source, target="interp").k.profile(37, x, y.view(np.int32), np.int32(is_on), 11)
    assert extremes(report, 4, 5, 6) == ends_of(x[is_on], y, (np.int64(x[is_on]) * y).sum(2).cumsum(1))


def test_sums_across_lanes_keep_the_extremes_of_each_step():
    source = """int dot8(short8 a, short8 b) {
        int8 p = convert_int8(a) * convert_int8(b);
        int4 s = p.lo + p.hi;
        return s.w + s.x + (s.z + s.y);
    }
    kernel void k(global const short8 *x, global int4 *out) {
        short8 a = x[0], b = x[1], c = x[2], d = x[3];
        *out = (int4)(dot8(a, b), dot8(a, c), dot8(a, d), dot8(b, c)) + dot8(c, d);
    }"""
    x = SHORTS[0, :32].reshape(4, 8) >> 2
    report = lc.Program(source, target="interp").k.profile(1, x, np.zeros(4, np.int32))
    products = np.int64(x[[0, 0, 0, 1, 2]]) * x[[1, 2, 3, 2, 3]]
    sums = products.sum(1)
    assert extremes(report, 2, 3, 4, 8) == ends_of(
        products, products[:, :4] + products[:, 4:], sums, sums[:4] + sums[4]
    )


def test_a_pointer_in_a_struct_makes_addresses_and_not_results():
    source = """typedef struct { global const short *row; int step; } View;
    kernel void k(global const short *x, global int *out) {
        View view = {x + get_global_id(0) * 2, 1};
        out[get_global_id(0)] = view.row[view.step] * 3;
    }"""
    report = lc.Program(source, target="interp").k.profile(50, SHORTS[0], np.zeros(50, np.int32))
    assert extremes(report, 4) == ends_of(3 * np.int64(SHORTS[0, 1::2])) and report.lines[3].high is None


def test_a_report_keeps_its_own_inputs_while_others_come_and_go(gain):
    inputs, x, out = [SHORTS[0] >> shift for shift in range(6)], np.empty_like(SHORTS[0]), np.empty_like(SHORTS[0])
    wanted, kept = [gain.profile(len(x), each, out).html() for each in inputs], []
    for each in inputs:
        x[:] = each
        kept.append(gain.profile(len(x), x, out))
        gain.profile(len(x), x, x)
        gain.profile(len(x), x, out)
    assert [report.html() for report in kept] == wanted and len(set(wanted)) == len(inputs)


def test_a_call_with_a_local_size_or_a_numpy_number_is_checked_again_if_that_changes():
    source = "kernel void k(global short *out, local short *spare, short n) {\nspare[3] = n;\n*out = spare[3] + 1;\n}"
    k, out = lc.Program(source).k, np.zeros((2, 2), np.int16)
    assert [k.profile(1, out, lc.local(8), np.int16(n)).lines[3].high for n in (3, 3, 4)] == [4, 4, 5]
    with pytest.raises(lc.BoundsError):
        k.profile(1, out, lc.local(6), np.int16(4))
    with pytest.raises(TypeError, match="needs a number"):
        k.profile(1, out, lc.local(6), out)
    with pytest.raises(ValueError, match="C-contiguous"):
        k.profile(1, out.T, lc.local(6), np.int16(4))


@pytest.mark.parametrize("calls", [4, 7, 8])
@pytest.mark.parametrize("chained", [False, True])
def test_halvings_that_are_done_several_times_keep_the_extremes_of_each_step(calls, chained):
    source = f"""int fold(char16 a, char16 b, int bias) {{
        int16 p = convert_int16(a) * convert_int16(b);
        int8 s = p.lo + p.hi;
        int4 t = s.even - s.odd + bias;
        return t.x + t.w;
    }}
    kernel void k(global const char16 *a, global const char16 *b, global int *out) {{
        int i = get_global_id(0), last = 0;
        {" ".join(f"out[i * {calls} + {n}] = last = fold(a[i], b[{n}], last * {chained:d});" for n in range(calls))}
    }}"""
    a, b = (np.random.default_rng(count).integers(-128, 128, (count, 16), np.int8) for count in (21, calls))
    report = lc.Program(source).k.profile(len(a), a, b, out := np.empty((len(a), calls), np.int32))
    p = a[:, None].astype(int) * b
    s = p[..., :8] + p[..., 8:]
    t = s[..., ::2] - s[..., 1::2] + chained * np.pad(out, ((0, 0), (1, 0)))[:, :-1, None]
    for number, values in enumerate((p, s, t, t[..., 0] + t[..., 3]), 2):
        line = report.lines[number]
        assert (line.count, line.low, line.high) == (out.size, values.min(), values.max())


@pytest.mark.parametrize("in_place", [False, True])
def test_a_long_input_is_kept_whole(gain, in_place):
    short, times = gain.profile(100, SHORTS[0], np.zeros(100, np.int16)), 25_001
    x = np.tile(SHORTS[0], times)
    report = gain.profile(len(x), x, x if in_place else np.zeros_like(x))
    x[:] = 0
    assert report.lines[5].histogram == {bits: count * times for bits, count in short.lines[5].histogram.items()}
