"""However a loop tests its counter, it makes the trips that C gives it, and still gets vectors."""

import itertools
import operator
import re
from functools import reduce

import numpy as np
import pytest
from support.common import with_lanes

import lanecast as lc

DTYPES = {
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "long": np.int64,
    "ulong": np.uint64,
}
PAIRS = [("int", "uint"), ("int", "ulong"), ("int", "long"), ("uint", "ulong"), ("short", "uint"), ("ushort", "int")]
TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MOST_TRIPS = 70


def wrapped(number, type):
    return int(np.uint64(number % 2**64).astype(DTYPES[type]))


def edges(type):
    info = np.iinfo(DTYPES[type])
    return [info.min, info.min + 2, -3, 0, 5, info.max - 2, info.max]


@pytest.mark.parametrize(("counter", "bound"), PAIRS)
def test_trips_at_the_ends_of_both_types(counter, bound):
    loops = (
        f"trips = 0; for ({counter} i = start; i {test} n; i{'++' if '<' in test else '--'}) "
        f"if (++trips == {MOST_TRIPS}) break; out[{place}] = trips;"
        for place, test in enumerate(TESTS)
    )
    kernel = lc.Program(
        f"kernel void k(global int *out, {counter} start, {bound} n) {{ int trips; {''.join(loops)} }}"
    ).k
    out, limits = np.zeros(4, np.int32), [*edges(counter), np.iinfo(DTYPES[counter]).max + 1, 2**40, *edges(bound)]
    for start, n in itertools.product(edges(counter), limits):
        kernel[1](out, start := wrapped(start, counter), n := wrapped(n, bound))
        for trips, (test, holds) in zip(out, TESTS.items(), strict=True):
            values = (
                wrapped(wrapped(start + k * (1 if "<" in test else -1), counter), bound) for k in range(MOST_TRIPS)
            )
            assert trips == len(list(itertools.takewhile(lambda i: holds(i, n), values))), (start, test, n)  # noqa: B023


@pytest.mark.parametrize(("counter", "bound"), PAIRS)
def test_a_sum_along_a_row_has_lanes(counter, bound):
    source = f"""kernel void k(global const short *a, global int *out, {bound} n) {{
        int sum = 0;
        for ({counter} i = 0; i < n; i++) sum += a[get_global_id(0) * n + i];
        out[get_global_id(0)] = sum;
    }}"""
    kernel, a = lc.Program(source).k, np.random.default_rng(0).integers(-999, 999, (5, 77), np.int16)
    kernel[5](a, out := np.zeros(5, np.int32), 77)
    assert out.tolist() == a.sum(1).tolist() and kernel.plans()[0].chosen.plan.inner_loops


@pytest.mark.parametrize(
    "loop",
    [
        "for (int i = 0; i + 1 < n; i++) ADD;",
        "for (int i = 0; i + one <= n - 1; i++) ADD;",
        "for (int i = 0; n - i > 1; i++) ADD;",
        "for (int i = 0, left = n; --left; i++) ADD;",
        "for (int i = 0; i < n; i++) { if (i == n - 1) break; ADD; }",
        "for (int i = 0; i < n - 1; i++) { if (i >= one * n) return; ADD; }",
        "for (int i = 0; i < n - 1; i += one) ADD;",
        "for (int i = 0; i < n; i++) if (i + 1 < n) ADD;",
        "for (int i = 0; i < n; i++) { if (i == n - 1) continue; ADD; }",
        "for (global const short *p = a + get_global_id(0) * n, *end = p + n; end - p > 1;) sum += *p++;",
        "for (int j = 0; j < n; j += 64) for (int i = j; i < min(j + 64, n - 1); i++) ADD;",
    ],
)
def test_other_ways_to_write_that_loop_have_lanes_too(loop):
    source = f"""kernel void k(global const short *a, global int *out, int n, int one) {{
        int sum = 0;
        {loop.replace("ADD", "sum += a[get_global_id(0) * n + i]")}
        out[get_global_id(0)] = sum;
    }}"""
    a, out = np.random.default_rng(0).integers(-999, 999, (50, 777), np.int16), np.zeros(50, np.int32)
    kernel = lc.Program(source).k.for_launch(50, a, out, 777, 1)
    kernel[50](a, out, 777, 1)
    assert out.tolist() == a[:, :-1].sum(1).tolist() and kernel.plans()[0].chosen.plan.inner_loops


HEADS = {
    "i <= n; i++": (lambda i, n: i <= n, 1),
    "i < n; i += 4": (lambda i, n: i < n, 4),
    "i >= n; i -= 2": (lambda i, n: i >= n, -2),
    "i != n; i += 2": (lambda i, n: i != n, 2),
    "i + 3 < n; i += 4": (lambda i, n: wrapped(i + 3, "int") < n, 4),
    "i + 1 < n; i++": (lambda i, n: wrapped(i + 1, "int") < n, 1),
    "i + n < 9; i++": (lambda i, n: wrapped(i + n, "int") < 9, 1),
    "i + 1 != n; i++": (lambda i, n: wrapped(i + 1, "int") != n, 1),
    "n - i >= 4; i += 4": (lambda i, n: wrapped(n - i, "int") >= 4, 4),
    "3 * i < n; i++": (lambda i, n: wrapped(3 * i, "int") < n, 1),
    "i <= n && i != 2; i++": (lambda i, n: i <= n and i != 2, 1),
    "i >= n && 5 - i < n; i--": (lambda i, n: i >= n and wrapped(5 - i, "int") < n, -1),
    "i + 2 <= n && (uint)i <= (uint)n; i++": (lambda i, n: wrapped(i + 2, "int") <= n and i % 2**32 <= n % 2**32, 1),
    "i < n && i <= (short)n; i++": (lambda i, n: i < n and i <= wrapped(n, "short"), 1),
}


@pytest.mark.parametrize("head", HEADS)
def test_each_work_items_own_bounds_at_the_ends_of_the_type(head):
    source = f"""kernel void k(global const int2 *ends, global const int *ones, global int *out) {{
        int n = ends[get_global_id(0)].y, trips = 0;
        for (int i = ends[get_global_id(0)].x; {head}) if ((trips += ones[i & 7]) == {MOST_TRIPS}) break;
        out[get_global_id(0)] = trips;
    }}"""
    places, (holds, step) = [wrapped(x + more, "int") for x in edges("int") for more in (0, 1)], HEADS[head]
    ends = list(itertools.product(places, repeat=2))
    stays = [[holds(wrapped(start + k * step, "int"), n) for k in range(MOST_TRIPS)] for start, n in ends]
    kernel, out = lc.Program(source).k, np.zeros(len(ends), np.int32)
    plans = [offer.plan for offer in kernel.plans()[0].offers if offer.plan.interior]
    for lanes in (1, 8):
        forced = kernel.with_plans(next(plan for plan in plans if plan.lanes == lanes))
        forced[len(ends)](np.int32(ends), np.ones(8, np.int32), out)
        assert out.tolist() == [[*each, False].index(False) for each in stays]


@pytest.mark.parametrize(
    "loop",
    [
        "for (int k = 0; k < m && k <= i; k++) sum += x[i - k] * taps[k];",
        "for (int k = 0; k < m; k++) if (i - k >= 0) sum += x[i - k] * taps[k];",
        "for (int k = max(0, i - m + 1); k <= i; k++) sum += x[k] * taps[i - k];",
    ],
)
def test_a_long_causal_filter_has_lanes_with_no_mask(loop):
    source = f"""kernel void k(global const int *x, global const int *taps, global int *out, int m) {{
        int i = get_global_id(0), sum = 0;
        {loop}
        out[i] = sum;
    }}"""
    kernel, x = lc.Program(source, target="avx2").k, np.random.default_rng(0).integers(-999, 999, 300, np.int32)
    plan = kernel.plans()[0].chosen.plan
    assert plan.lanes > 1 and plan.interior and "boolx" not in kernel.ir("vectorise")
    kernel = kernel.on("host")
    settling = [offer.plan for offer in kernel.plans()[0].offers if offer.plan.settles_borders]
    for each in (kernel, *map(kernel.with_plans, settling[:1])):
        each[300](x, x[:70].copy(), out := np.zeros_like(x), 70)
        assert out.tolist() == np.convolve(x, x[:70])[:300].tolist()


def test_a_bound_that_its_counter_never_reaches():
    source = """kernel void k(global const uchar *a, global int *out, int n) {
        for (uchar i = 0; i < n; i++) out[get_global_id(0)] += a[get_global_id(0) * 256 + i] + (i == 255 ? a[-1] : 0);
    }"""
    with pytest.raises(lc.BoundsError, match="index -1"):
        lc.Program(source).k[40](np.ones((40, 256), np.uint8), np.zeros(40, np.int32), 256 + 3)


@pytest.mark.parametrize(
    ("id_type", "walk"),
    [
        ("size_t", "global const uchar *p = x + id * n, *end = p + n; while (p < end) mix(*p++);"),
        ("int", "for (global const uchar *p = x + id * n; p < x + (id + 1) * n; p += 2) { mix(p[0]); mix(p[1]); }"),
        ("size_t", "for (size_t i = id * n; i < (id + 1) * n; i++) mix(x[i]);"),
        ("size_t", "for (int i = id * n; i < (id + 1) * n; i++) mix(x[i]);"),
    ],
)
def test_a_walk_to_the_next_row_has_lanes_with_no_mask(id_type, walk):
    source = f"""#define mix(byte) hash = hash * 31 + (byte)
    kernel void k(global const uchar *x, global uint *out, int n) {{
        {id_type} id = get_global_id(0);
        uint hash = 0;
        {walk}
        out[id] = hash;
    }}"""
    kernel, x = lc.Program(source).k, np.random.default_rng(0).integers(0, 256, (700, 102), np.uint8)
    listed = kernel.on("avx2").for_launch(700, x, out := np.zeros(700, np.uint32), 102)
    assert listed.plans()[0].chosen.plan.lanes > 1 and "boolx" not in listed.ir("vectorise")
    kernel[700](x, out, 102)
    assert out.tolist() == [sum(byte * 31**k for k, byte in enumerate(row[::-1])) % 2**32 for row in x.tolist()]
    with pytest.raises(lc.BoundsError, match=f"index {699 * 102 + 101}"):
        kernel[700](x.ravel()[:-1], out, 102)


def test_a_row_whose_end_wraps_makes_no_trips():
    source = """kernel void k(global const uchar *x, global uint *out, uint n) {
        uint id = get_global_id(0), sum = 0;
        for (uint i = id * n; i < (id + 1) * n; i += 2) sum = sum * 3 + x[i % 64];
        out[id - get_global_offset(0)] = sum;
    }"""
    first, x, out = 2**32 // 70 - 40, np.arange(64, dtype=np.uint8), np.ones(100, np.uint32)
    with_lanes(lc.Program(source).k, 8)[100](x, out, 70, global_offset=first)
    rows = (range(id * 70 % 2**32, (id + 1) * 70 % 2**32, 2) for id in range(first, first + 100))
    assert out.tolist() == [sum(i % 64 * 3**k for k, i in enumerate(row[::-1])) % 2**32 for row in rows]
    assert out[40] == 0


@pytest.mark.parametrize("left", ["x - (x > 0)", "sub_sat((uint)x, 1u)"])
def test_other_spellings_of_a_clamp_are_settled(left):
    source = f"""kernel void k(global const uchar *a, global uchar *out) {{
        int x = get_global_id(0);
        out[x] = a[{left}];
    }}"""
    kernel, a = lc.Program(source).k, np.random.default_rng(0).integers(0, 256, 500, np.uint8)
    kernel[500](a, out := np.zeros_like(a))
    assert out.tolist() == [a[0], *a[:-1]] and "gather" not in kernel.on("avx2").ir("vectorise")


@pytest.mark.parametrize("lanes", [2, 16])
def test_scalar_code_takes_only_short_vectors_apart(lanes):
    source = f"""kernel void k(global float{lanes} *x, float limit) {{
        float{lanes} v = x[get_global_id(0)] * 2;
        if (v.s1 > limit) v.s1 = limit;
        x[get_global_id(0)] = v + 1;
    }}"""
    offers = lc.Program(source, target="avx2").k.plans()[0].offers
    assert any(offer.plan.in_scalars for offer in offers) == (lanes == 2)


@pytest.mark.parametrize(
    ("update", "model"),
    [
        ("if (i > 2) t += row[i];", lambda t, i, row: t + row[i] * (i > 2)),
        ("if (i & 1) t -= row[i]; else t += row[i / 2];", lambda t, i, row: t - row[i] if i & 1 else t + row[i // 2]),
        ("if (i > 2) t = row[i] - t;", lambda t, i, row: row[i] - t if i > 2 else t),
        ("if (i & 1) t = min(t, row[i]); else t += 9;", lambda t, i, row: min(t, row[i]) if i & 1 else t + 9),
        ("if (i == 7) t = row[0]; else t += row[i];", lambda t, i, row: row[0] if i == 7 else t + row[i]),
        ("if (t < 1500) t += row[i];", lambda t, i, row: t + row[i] * (t < 1500)),
        ("if (i > 2) t += t + row[i] & 1;", lambda t, i, row: t + (t + row[i] & 1) * (i > 2)),
        (
            "if (i > 2) for (int k = 0; k < i; k++) t = max(t, row[k] + 999);",
            lambda t, i, row: max([t, *(x + 999 for x in row[: i * (i > 2)])]),
        ),
    ],
)
def test_a_total_that_branches_update(update, model):
    source = f"""kernel void k(global const int *a, global int *out, int n) {{
        global const int *row = a + get_global_id(0) * n;
        int t = 1000;
        for (int i = 0; i < n; i++) {{ {update} }}
        out[get_global_id(0)] = t;
    }}"""
    a, out = np.random.default_rng(0).integers(-999, 999, (9, 150), np.int32), np.zeros(9, np.int32)
    expected = [reduce(lambda t, i, row=row: model(t, i, row), range(150), 1000) for row in a.tolist()]
    kernel = lc.Program(source).k
    for offer in kernel.plans()[0].offers[:4]:
        kernel.with_plans(offer.plan)[9](a, out, 150)
        assert out.tolist() == expected


@pytest.mark.parametrize(
    ("head", "offsets"),
    [
        ("x = i - 2; x <= i + 2; x++", range(-2, 3)),
        ("x = i + 3; x > i - 3; x -= 2", range(3, -3, -2)),
        ("x = i + 1; x >= i; x--", [1, 0]),
        ("x = i + 1; x < i; x++", []),
    ],
)
def test_a_window_about_the_id_is_unrolled(head, offsets):
    source = f"""kernel void k(global const int *a, global int *out) {{
        int i = get_global_id(0) + 4, x, sum = 0;
        for ({head}) sum = sum * 3 + a[x];
        out[i - 4] = sum;
    }}"""
    a, out = np.arange(110, dtype=np.int32) ** 2, np.ones(100, np.int32)
    kernel = lc.Program(source.replace("get_global_id(0)", "(get_global_id(0) & 0xffff)")).k
    kernel[100](a, out)
    assert out.tolist() == [reduce(lambda sum, k: sum * 3 + a[i + 4 + k], offsets, 0) for i in range(100)]
    assert "loop" not in kernel.ir("clean up")


def test_a_window_whose_end_wraps_makes_no_trips():
    source = """kernel void k(global const int *starts, global int *out) {
        int first = starts[get_global_id(0)], trips = 0;
        for (int x = first; x < first + 3; x++) trips++;
        out[get_global_id(0)] = trips;
    }"""
    lc.Program(source).k[3](np.int32([5, 2**31 - 4, 2**31 - 3]), out := np.ones(3, np.int32))
    assert out.tolist() == [3, 3, 0]


def test_extremes_over_a_strided_loop_have_lanes():
    source = """kernel void k(global const float4 *points, global float4 *out, uint n) {
        float4 least = 9;
        for (uint i = get_global_id(0); i < n; i += get_global_size(0)) least = fmin(least, points[i]);
        out[get_global_id(0)] = least;
    }"""
    points, out = np.random.default_rng(0).random((9001, 4), np.float32), np.zeros((512, 4), np.float32)
    kernel = lc.Program(source).k.for_launch(512, points, out, 9001)
    kernel[512](points, out, 9001)
    assert np.array_equal(out, [points[i::512].min(0) for i in range(512)])
    assert kernel.plans()[0].chosen.plan.lanes > 1


@pytest.mark.parametrize("type", ["short", "ushort", "int", "ulong"])
def test_both_ends_of_a_range_are_tested_at_once(type):
    tests = ["x >= 48 && x <= 57", "x < 48 || x > 57", "x > 0 && x < 2", "x <= 9 || x >= 9", "x > 57 && x < 48"]
    lines = "".join(f"out[{place}] = {test};" for place, test in enumerate(tests))
    kernel, out = lc.Program(f"kernel void k(global int *out, {type} x) {{ {lines} }}").k, np.zeros(5, np.int32)
    for x in (wrapped(x, type) for x in (*edges(type), 1, 2, 9, 47, 48, 57, 58)):
        kernel[1](out, x)
        assert out.tolist() == [48 <= x <= 57, not 48 <= x <= 57, x == 1, True, False]


@pytest.mark.parametrize(
    ("type", "update", "expected"),
    [
        ("int", "s += abs(x - 9)", lambda a: abs(a - 9).sum(1)),
        ("ushort", "s = s - x + 3", lambda a: (3 - a).sum(1) % 2**16),
        ("uchar", "s ^= x", lambda a: np.bitwise_xor.reduce(a, 1) % 2**8),
        ("int", "if (x > 0) s += abs(a[i] - 9)", lambda a: np.where(a > 0, abs(a[0] - 9), 0).sum(1)),
        ("int", "s += x * w; w += 5", lambda a: (a * (3 + 5 * np.arange(777))).sum(1)),
        ("uchar", "s = max((int)s, (int)x)", None),  # The conversion wraps, so the order of the trips matters.
    ],
)
def test_a_total_that_c_converts_has_lanes_along_its_loop(type, update, expected):
    source = f"""kernel void k(global const short *a, global int *out, int n) {{
        {type} s = 0;
        for (int i = 0, w = 3; i < n; i++) {{ short x = a[get_global_id(0) * n + i]; {update}; }}
        out[get_global_id(0)] = s;
    }}"""
    a, out = np.random.default_rng(0).integers(-999, 999, (50, 777), np.int16), np.zeros(50, np.int32)
    kernel = lc.Program(source).k.for_launch(50, a, out, 777)
    kernel[50](a, out, 777)
    in_turn = [reduce(lambda s, x: max(s, x) % 256, row, 0) for row in a.tolist()]
    assert out.tolist() == (expected(a.astype(int)).tolist() if expected else in_turn)
    assert kernel.plans()[0].chosen.plan.inner_loops == bool(expected)


def test_a_loop_that_counts_a_length_from_memory_down_in_twos_may_have_lanes():
    kernel = lc.Program("""kernel void k(global const uchar *rows, global const short *lengths, global int *out) {
        global const uchar *p = rows + 100 * get_global_id(0);
        int sum = 0, left = lengths[get_global_id(0)];
        for (; left > 1; left -= 2, p += 2) sum += p[0] << 8 | p[1];
        out[get_global_id(0)] = sum + left;
    }""").k
    rows, lengths = np.random.default_rng(0).integers(0, 256, (104, 100), np.uint8), np.arange(-3, 101, dtype=np.int16)
    sums = [
        row.view(">u2")[: max(n, 0) // 2].sum(dtype=int) + min(n, n % 2) for row, n in zip(rows, lengths, strict=True)
    ]
    along_loop = next(offer.plan for offer in kernel.plans()[0].offers if offer.plan.inner_loops)
    for each in (kernel, kernel.with_plans(along_loop)):
        each[104](rows, lengths, out := np.zeros(104, np.int32))
        assert out.tolist() == sums


@pytest.mark.parametrize("bit", [0, 3, 5])
def test_an_index_with_a_bit_put_in_by_or_gets_wide_accesses(bit):
    kernel = lc.Program("""kernel void k(global int *x, int bit) {
        uint n = get_global_id(0), low = (1u << bit) - 1, first = (n & low) | (n & ~low) << 1;
        int a = x[first], b = x[first | 1u << bit];
        x[first] = a + b, x[first | 1u << bit] = a - b;
    }""").k
    x = np.random.default_rng(0).integers(-999, 999, (8192 >> bit, 2, 1 << bit), np.int32)
    kernel[8192](out := x.copy(), bit)
    assert np.array_equal(out, np.stack([x[:, 0] + x[:, 1], x[:, 0] - x[:, 1]], 1))
    listed = kernel.on("avx2").for_launch(8192, x, bit)
    assert listed.plans()[0].chosen.plan.lanes > 1 and "gather" not in listed.ir("vectorise")


@pytest.mark.parametrize("plane", [200, 199, 130, 17, 3, 1, 0, -5, -200])
def test_a_loop_that_stores_to_planes_of_one_array_keeps_its_order_where_they_meet(plane):
    kernel = lc.Program("""kernel void k(global int *all, int plane, int n) {
        global int *x = all + 600;
        for (int t = 0; t < n; t++) x[t] = 3 * x[2 * plane + t] + t, x[plane + t] = t ^ 99;
    }""").k
    expected = list(range(1300))
    for t in range(200):
        expected[600 + t] = 3 * expected[600 + 2 * plane + t] + t
        expected[600 + plane + t] = t ^ 99
    along_loop = next(offer.plan for offer in kernel.plans()[0].offers if offer.plan.inner_loops)
    kernel = kernel.with_plans(along_loop)
    kernel[1](x := np.arange(1300, dtype=np.int32), plane, 200)
    assert x.tolist() == np.array([value % 2**32 for value in expected]).astype(np.int32).tolist()
    assert kernel.plans()[1].chosen.plan.lanes > 1


def test_an_index_that_strides_in_memory_take_apart_is_not_cut_into_pieces():
    kernel = lc.Program("""kernel void k(global const int *in, global int *out, constant int2 *strides) {
        int rest = get_global_id(0), from = 0;
        for (int axis = 0; axis < 3; rest %= strides[axis++].x) from += rest / strides[axis].x * strides[axis].y;
        out[get_global_id(0)] = in[from];
    }""").k
    tensor, strides = np.arange(6000, dtype=np.int32).reshape(10, 20, 30), np.int32([[200, 1], [20, 600], [1, 30]])
    kernel[6000](tensor, out := np.zeros((30, 10, 20), np.int32), strides)
    assert np.array_equal(out, tensor.transpose(2, 0, 1))
    assert not kernel.on("avx2").for_launch(6000, tensor, out, strides).plans()[0].chosen.plan.cuts


@pytest.mark.parametrize("centre", ["points[i]", "(int)floor(points[i] + 0.5f)"])
def test_a_window_that_data_places_is_unrolled_and_still_wraps(centre):
    kernel = lc.Program(f"""kernel void k(global const int *points, global int *out) {{
        int i = get_global_id(0), digits = 0;
        for (int x = {centre} - 1; x <= {centre} + 1; x++) digits = 10 * digits + (x & 7);
        out[i] = digits;
    }}""").k
    points = np.int32([2, 5, 2**31 - 1, -(2**31)] * 20)
    kernel[80](points, out := np.ones(80, np.int32))
    assert out.tolist() == [123, 456, 0, 0] * 20
    assert kernel.on("avx2").plans()[0].chosen.price.cycles < 4  # A loop of unknown length is priced at 16 trips.


def test_a_sum_under_a_test_of_its_terms_has_lanes_along_its_loop():
    kernel = lc.Program("""kernel void k(global const uchar *a, global int *out, int n, int least) {
        int sum = 0;
        for (int i = 0; i < n; i++) { int v = a[get_global_id(0) * n + i]; if (v > least) sum += v; }
        out[get_global_id(0)] = sum;
    }""").k
    a = np.random.default_rng(0).integers(0, 256, (5, 777), np.uint8)
    kernel[5](a, out := np.zeros(5, np.int32), 777, 99)
    assert out.tolist() == (a * (a > 99)).sum(1).tolist() and kernel.plans()[0].chosen.plan.inner_loops


def test_a_counter_keeps_its_trips_when_a_test_that_loads_follows_its_own():
    kernel = lc.Program("""kernel void k(global const uchar *a, global int *out) {
        int n = 0;
        while (n < 5 && a[5 * get_global_id(0) + n]) n++;
        out[get_global_id(0)] = n;
    }""").k
    a = np.uint8(np.random.default_rng(0).random((99, 5)) < 0.8)
    kernel[99](a, out := np.zeros(99, np.int32))
    assert out.tolist() == a.cumprod(1).sum(1).tolist() and "loop" not in kernel.ir()


def test_a_helper_that_returns_a_flag_jumps_straight_to_where_it_leads():
    kernel = lc.Program("""bool find(global const uchar *row, int n, int *place) {
        for (*place = 0; *place < n; ++*place) if (row[*place] > 240) return true;
        return false;
    }
    kernel void k(global const uchar *a, global int *out, int n) {
        int place;
        if (!find(a + n * get_global_id(0), n, &place)) return;
        out[get_global_id(0)] = place;
    }""").k
    a = np.random.default_rng(0).integers(0, 256, (99, 20), np.uint8)
    kernel[99](a, out := np.full(99, -1, np.int32), 20)
    assert out.tolist() == np.where((a > 240).any(1), (a > 240).argmax(1), -1).tolist()
    assert "bool(0)" not in kernel.ir("clean up")


@pytest.mark.parametrize("span", [0, 1, 6, 64, 256])
def test_an_index_that_is_rounded_down_by_a_mask_needs_no_gather(span):
    kernel = lc.Program("""kernel void k(global const int *a, global int *out, int span) {
        int i = get_global_id(0);
        out[i] = a[i] - a[i & ~(span - 1)];
    }""").k
    a, i = np.random.default_rng(0).integers(-999, 999, 999, np.int32), np.arange(999)
    for offer in kernel.plans()[0].offers[:3]:
        kernel.with_plans(offer.plan)[999](a, out := np.ones(999, np.int32), span)
        assert np.array_equal(out, a - a[i & ~(span - 1)])
    assert "gather" not in kernel.on("avx2").ir("vectorise")


@pytest.mark.parametrize("width", [52, 300])
@pytest.mark.parametrize("ends", ["max(-3, -x); k <= min(3, w - 1 - x)", "-min(x, 3); k < min(w - x, 4)"])
def test_a_window_that_is_cut_to_the_row_has_an_interior(ends, width):
    kernel = lc.Program(f"""kernel void k(global const short *a, global int *out, int w) {{
        int x = get_global_id(0), at = get_global_id(1) * w + x, sum = 0;
        for (int k = {ends}; k++) sum += a[at + k] * (k + 5);
        out[at] = sum;
    }}""").k
    a = np.random.default_rng(0).integers(-999, 999, (99, width), np.int16)
    kernel[width, 99](a, out := np.ones(a.shape, np.int32), width)
    padded = np.pad(a.astype(int), ((0, 0), (3, 3)))
    assert np.array_equal(out, sum(padded[:, k : k + width] * (k + 2) for k in range(7)))
    listed = kernel.on("avx2").for_launch((width, 99), a, out, width)
    assert listed.plans()[0].chosen.price.cycles / listed.plans()[0].chosen.plan.rows < 4


@pytest.mark.parametrize(
    ("tap", "mode"),
    [
        ("if (i + k >= n) break; sum += x[i + k] * h[k];", "constant"),
        ("sum += x[(i + k) % n] * h[k];", "wrap"),
        ("int j = abs(i + k - taps / 2); sum += x[j >= n ? 2 * n - 2 - j : j] * h[k];", "reflect"),
    ],
)
def test_a_long_filter_that_ends_wraps_or_mirrors_has_lanes_along_its_outputs(tap, mode):
    kernel = lc.Program(f"""kernel void k(global const short *x, constant short *h, global int *y, int n, int taps) {{
        int i = get_global_id(0), sum = 0;
        for (int k = 0; k < taps; k++) {{ {tap} }}
        y[i] = sum;
    }}""").k
    x, h = (np.random.default_rng(n).integers(-999, 999, n, np.int16) for n in (5000, 71))
    kernel[5000](x, h, y := np.ones(5000, np.int32), 5000, 71)
    padded = np.pad(x.astype(int), 35 if mode == "reflect" else (0, 70), mode)
    assert np.array_equal(y, np.correlate(padded, h))
    listed = kernel.on("avx512").for_launch(5000, x, h, y, 5000, 71)
    assert listed.plans()[0].chosen.plan.lanes > 16 and "gather" not in listed.ir("vectorise")


@pytest.mark.parametrize("type", ["int", "uint"])
def test_a_narrow_counter_that_steps_by_a_product_of_sizes_needs_no_gather(type):
    kernel = lc.Program(f"""kernel void k(global const int *a, global int *out, int n) {{
        for ({type} i = get_group_id(0) * get_local_size(0) + get_local_id(0); i < n;
             i += get_local_size(0) * get_num_groups(0))
            out[i] = a[i] * 3;
    }}""").k
    a, out = np.arange(50_001, dtype=np.int32), np.ones(50_001, np.int32)
    kernel[640](a, out, a.size, local_size=64)
    assert np.array_equal(out, a * 3)
    assert "gather" not in kernel.on("avx2").for_launch(640, a, out, a.size, local_size=64).ir("vectorise")


def test_a_count_of_the_rows_that_are_left_is_not_taken_to_wrap():
    kernel = lc.Program("""kernel void k(global short *a, int width, int height) {
        int x = get_global_id(0), y = 4 * get_global_id(1);
        global short *p = a + y * width + x;
        for (int left = min(4, height - y); left--; p += width) *p += left;
    }""").k
    kernel[300, 51](a := np.zeros((202, 300), np.int16), 300, 202)
    assert np.array_equal(a, np.tile([[3], [2], [1], [0]] * 50 + [[1], [0]], 300))
    assert kernel.on("avx2").for_launch((300, 51), a, 300, 202).plans()[0].chosen.plan.lanes > 1


@pytest.mark.parametrize("test", ["x == y", "x == pivot", "x + y == n", "(x == pivot) | (y == pivot)", "x == n / 2"])
def test_one_index_in_the_middle_of_a_row_does_not_end_the_interior(test):
    kernel = lc.Program(f"""kernel void k(global const int *a, global int *out, int n, int pivot) {{
        int x = get_global_id(0), y = get_global_id(1);
        if ({test}) return;
        out[y * n + x] = a[x] * a[y] + a[n + x] * a[n + y] + a[2 * n + x];
    }}""").k
    a, (y, x) = np.random.default_rng(0).integers(-99, 99, (3, 200), np.int32), np.indices((200, 200))
    kernel[200, 200](a, out := np.ones((200, 200), np.int32), 200, 90)
    is_skipped = eval(test, {"x": x, "y": y, "n": 200, "pivot": 90})
    assert np.array_equal(out, np.where(is_skipped, 1, a[:2].T @ a[:2] + a[2]))
    # The vector code makes the test itself.
    assert re.search(r"boolx\d+ = (eq|ne) ", kernel.on("avx2").for_launch((200, 200), a, out, 200, 90).ir("vectorise"))


def test_a_share_of_a_size_has_vectors_even_if_it_is_short():
    kernel = lc.Program("""kernel void k(global const uchar *flags, global const uint *a, global uint *out, int n) {
        int share = n / get_global_size(0), first = get_global_id(0) * share;
        uint least = -1;
        for (int t = first; t < first + share; t++)
            if (flags[t] & 1) least = min(least, a[t]);
        out[get_global_id(0)] = least;
    }""").k
    rng = np.random.default_rng(0)
    flags, a = rng.integers(0, 256, (4096, 37), np.uint8), rng.integers(0, 1 << 32, (4096, 37), np.uint32)
    kernel[4096](flags, a, out := np.zeros(4096, np.uint32), a.size)
    assert np.array_equal(out, a.min(1, where=flags & 1 == 1, initial=2**32 - 1))
    plan = kernel.on("avx512").for_launch(4096, flags, a, out, a.size).plans()[1].chosen.plan
    assert 1 < (plan.narrower or plan.lanes) <= 16 or plan.tail == "masked"
