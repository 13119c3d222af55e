"""Every kind of plan gives NumPy's result and finds the same faults, and the plans that are meant to exist do."""

import itertools
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support.common import need_target

import lanecast as lc
from lanecast.runtime.core import runner

SOURCE = (Path(__file__).parents[1] / "fixtures" / "plans.cl").read_text()
rng = np.random.default_rng(0)
W, H = 45, 19


class Case(NamedTuple):
    """`expected` is what the argument at `output` ends as. Each of `kinds` is true of some legal plan."""

    size: tuple
    arguments: list
    output: int
    expected: np.ndarray
    kinds: list
    local_size: int | tuple | None = None


def numbers(shape, dtype):
    return rng.integers(0, 256, shape).astype(dtype)


def in_nests(plan):
    return plan.inner_loops and plan.lanes > 1


def columns():
    a = numbers((W, H), np.int32)
    return Case((W, H), [a, 0 * a, H], 1, a * 3 + np.arange(W)[:, None], [lambda p: p.along == "y" and p.lanes > 1])


def channels():
    a, gains = numbers((W, 3), np.int16), np.int16([2, -3, 5])
    return Case((3, W), [a, gains, 0 * a], 2, a * gains + np.arange(W)[:, None], [lambda p: p.joins and p.lanes > 1])


def in_place():
    p = numbers((H, W + 2), np.uint8)
    expected = np.hstack([p[:, :W] * 5 + 1, p[:, W:]])
    kinds = [lambda p: p.tail == "restore", lambda p: p.tail == "masked", lambda p: p.narrower and p.tail == "restore"]
    return Case((W, H), [p, W + 2], 0, expected, kinds)


def clamped():
    a = numbers((H, W), np.uint8)
    expected = sum((k + 3) * a[:, np.clip(np.arange(W) + k, 0, W - 1)].astype(int) for k in range(-2, 3))
    kinds = [lambda p: p.blends_borders, lambda p: p.settles_borders]
    return Case((W, H), [a, np.zeros((H, W), np.uint16), W], 1, expected, kinds)


def padded_rows():
    a = numbers((H, W), np.uint8)
    wide = np.pad(a.astype(int), [(0, 0), (1, 1)], "edge")
    expected = 2 * wide[:, :-2] + wide[:, 2:]
    return Case((64, H), [a, np.zeros((H, W), np.uint16), W], 1, expected, [lambda p: p.border_lanes])


def padded_group():
    a, me = numbers((H, W), np.uint8), np.arange(64)
    sums = 3 * np.pad(a.astype(int), [(0, 0), (1, 63 - W)], "reflect") + me
    expected = (sums[:, ::-1] * sums[:, me // 2]).astype(np.uint16)
    return Case((64, H), [a, 0 * expected, W], 1, expected, [lambda p: p.border_lanes], (64, 1))


def cut_window():
    a = numbers((H, W), np.uint8)
    expected = np.stack([a[:, max(x - 2, 0) : x + 2].sum(1) for x in range(W)], axis=1)
    return Case((W, H), [a, np.zeros((H, W), np.uint16), W], 1, expected, [lambda p: p.lanes > 1 and p.interior])


def walks_down():
    a, expected = numbers((70, 81), np.uint8), np.zeros(81, np.uint32)
    for row in a:
        expected = expected * 3 + row
    return Case((81,), [a, 0 * expected, 81, 70], 1, expected, [lambda p: p.lanes > 1 and p.interior])


def guarded_rows():
    a = numbers((H, 70), np.int32)
    return Case((70, 5), [a, 0 * a, 70, H], 1, a + np.arange(H)[:, None] % 4, [lambda p: p.lanes > 1 and p.interior])


def takes_turns():
    a, out = numbers((2, 301), np.int32)
    return Case((W,), [a, out, 301], 1, a + out, [lambda p: p.tail == "restore"])


def by_hand():
    a = numbers(8 * W + 8, np.uint8)
    expected = np.maximum(a[: 8 * W], a[2:-6]) + np.uint8(1)
    return Case((W,), [a, 0 * expected], 1, expected, [lambda p: p.splits == 8])


def halved_by_hand():
    a = numbers(16 * W + 2, np.uint8)
    even, odd, following = a[:-2:2], a[1:-2:2], a[2::2]
    expected = even + following * np.uint8(3) - np.where(np.arange(8 * W) % 8 < 4, odd + 1, following**2)
    return Case((W,), [a, 0 * expected], 1, expected, [lambda p: p.splits == 8])


def widened_by_hand():
    a = numbers(8 * W + 2, np.uint8)
    expected = a[:-2] * np.uint16(3) + a[2:]
    return Case((W,), [a, 0 * expected], 1, expected, [lambda p: p.splits == 8])


def pixels_by_hand():
    p = numbers((4 * W, 4), np.uint8)
    expected = p[:, [2, 1, 0, 3]] * np.uint8([1, 2, 3, 4]) + p[:, 3:]
    return Case((W,), [p], 0, expected, [lambda p: p.splits == 4])


def structs():
    fields = [*zip("abcd", ["f4"] * 4, strict=True), ("e", "i4"), ("f", "i2"), ("g", "u1"), ("h", "u1")]
    items = np.zeros(W, fields)
    for name in items.dtype.names:
        items[name] = numbers(W, np.uint8)
    changed = items.copy()
    changed["a"], changed["e"] = items["a"] + items["d"], items["e"] ^ items["f"]
    changed["f"], changed["h"] = items["h"], items["h"] + 1
    return Case((W,), [items], 0, np.where(items["g"] & 1, items, changed), [lambda p: p.lanes > 1 and p.interior])


def own_row():
    a = numbers((H, 75), np.int16)
    kinds = [lambda p: p.inner_loops and p.lanes == 1, in_nests, lambda p: p.trips > 1]
    return Case((H,), [a, np.zeros(H, np.int32), 75], 1, a.astype(int) @ a[0].astype(int), kinds)


def feedback():
    a = numbers((H, 71), np.float32)
    expected = a.copy()
    for k in range(1, 71):
        expected[:, k] += expected[:, k - 1] * np.float32(0.5)
    return Case((H,), [a, 0 * a, 71], 1, expected, [lambda p: p.trips > 1])


def uneven():
    starts = np.cumsum([0, *rng.integers(0, 9, W)], dtype=np.int32)
    starts[-1] += 1
    a = numbers(starts[-1], np.int32)
    rows = np.split(a, starts[1:-1])
    expected = np.int32([sum(int(x) << at for at, x in enumerate(row[::-1])) for row in rows])
    return Case((W,), [starts, a, 0 * expected], 2, expected, [lambda p: p.lanes == 1 and p.interior])


def scattered():
    places, a = rng.permutation(W).astype(np.int32), numbers(W, np.int32)
    a[places.argmax()] |= 1
    expected, is_odd = np.zeros((W, 2), np.int32), a & 1 == 1
    expected[places[is_odd]] = np.stack([a, np.arange(W)], axis=1)[is_odd]
    return Case((W,), [places, a, 0 * expected], 2, expected, [lambda p: p.lanes > 1])


def local_counts():
    a = numbers((3, 40), np.uint8)
    expected = np.int32([2 * np.bincount(row[row > 50] & 15, minlength=16) for row in a])
    return Case((120,), [a, 0 * expected], 1, expected, [lambda p: p.lanes > 1], local_size=40)


def running_sums():
    a = numbers((3, 48), np.int32)
    return Case((144,), [a, 0 * a], 1, a.cumsum(1), [lambda p: p.lanes > 1], local_size=48)


def some_fields():
    items = numbers((W, 12), np.uint8)
    expected = items.view(np.int32)[:, :2].sum(1, np.int32) * items.view(np.int16)[:, 4] + items[:, 10]
    return Case((W,), [lc.raw(items), 0 * expected], 1, expected, [lambda p: p.lanes > 1 and p.interior])


def puts_back():
    a, offsets = numbers((W, 3), np.int32), rng.integers(0, 3, W, np.int32)
    expected = np.stack([np.where(offsets == 0, -1, a[:, 0]), a[:, 1], np.where(offsets == 2, -1, a[:, :2].sum(1))], 1)
    return Case((W,), [a, offsets], 0, expected, [lambda p: p.lanes == 1 and p.interior])


def blocks():
    a = numbers((21, H * 21), np.uint8)
    cut, rows = a.reshape(21, H, 21).astype(int), np.arange(21)[:, None, None]
    expected = np.int32([5 - rows.sum() + (cut * cut[0, 0]).sum((0, 2)), (cut + rows).min((0, 2))]).T.copy()
    return Case((H,), [a, 0 * expected, H * 21, 21], 1, expected, [lambda p: p.inner_loops and p.lanes == 1, in_nests])


def phases():
    a, starts = numbers(99, np.int16), rng.integers(0, 60, W, np.int32)
    starts[20] = 99 - 32
    expected = np.int32([a[at : at + 32].astype(int) @ a[:32] for at in starts])
    return Case((W,), [a, starts, 0 * expected], 2, expected, [in_nests])


def normalised():
    a = numbers((H, 75), np.float32)
    squares = a * a * np.float32(0.1)
    return Case((H,), [a, 0 * a, 75], 1, squares / squares.cumsum(1)[:, -1:], [in_nests])


def smooth():
    a = numbers((H, W), np.uint8)
    padded = np.pad(np.pad(a.astype(int), ((1, 0), (1, 1)), "edge"), ((0, 1), (0, 0)))
    expected = sum((2 + j) * (3 - i) * padded[j : j + H, i : i + W] for j in range(3) for i in range(3))
    return Case((W, H), [a, np.zeros((H, W), np.uint16), W, H], 1, expected, [lambda p: p.rows > 1])


def turned():
    a = numbers((W, H), np.uint8)
    return Case((W, H), [a, np.zeros((H, W), np.uint8), W, H], 1, a.T, [lambda p: p.rows == 16])


def product_by_columns():
    a, b = numbers((H, 9), np.float32), numbers((9, W), np.float32)
    return Case((H, W), [a, b, 0 * (a @ b), W], 2, a @ b, [lambda p: p.along == "y" and p.rows > 1])


def taps():
    a, places = rng.integers(0, 65536, (3, 7), np.uint16), rng.integers((-2, 0), (9, 3), (W, 2), np.int32)
    places[:2] = (-1, 0), (7, 2)
    (x, y), wide = places.T, a.astype(int)
    expected = np.int32(wide[y, x.clip(0, 6)] - 3 * wide[y, (x + 1).clip(0, 6)] + wide[y, abs(x - 1) % 7])
    return Case((W,), [a, places, 0 * expected, 7], 2, expected, [lambda p: p.lanes > 1])


def resampled(step=1.5):
    a, at = numbers(int(step * (W - 3)) + 1, np.uint8), np.int32(np.arange(W) * step)
    expected = np.int32(a.take(at, mode="clip")) * 256 + a.take(at + 1, mode="clip")
    return Case((W,), [a, 0 * expected, len(a), step], 1, expected, [lambda p: p.lanes >= 8])


def unrolled():
    a = numbers((H, 76), np.uint8)
    d = a.astype(int) - a[0]
    expected = (((d * d).sum(1) + 4) ^ -d.sum(1)).astype(np.uint32)
    return Case((H,), [a, 0 * expected, 76], 1, expected, [lambda p: p.inner_loops and p.lanes == 1, in_nests])


def differences():
    a = numbers(W + 4, np.uint8)
    wide = a.astype(int)
    expected = sum((wide[k : k + W] - wide[k]) * (wide[k : k + W] - wide[k + 1]) for k in range(5)).astype(np.uint32)
    return Case((W,), [a, 0 * expected], 1, expected, [lambda p: p.lanes == 16])


def two_loops():
    a = numbers((H, 75), np.uint8)
    expected = np.int32(3 * (a.sum(1, int) - a[0].sum(dtype=int)) + a[0, :3].sum(dtype=int))
    return Case((H,), [a, 0 * expected, 75], 1, expected, [lambda p: p.inner_loops and p.lanes == 1, in_nests])


def flat_id():
    a, x = numbers((H, W), np.int16), np.arange(W)
    expected = np.int32(a[:, np.maximum(x - 1, 0)] * (np.arange(H) % 7)[:, None] + x).copy()
    kinds = [lambda p: p.cuts and p.lanes > 1, lambda p: p.cuts and p.lanes == 1, lambda p: p.cuts and p.rows > 1]
    return Case((H * W,), [a, 0 * expected, W, 7], 1, expected, kinds)


def to_planes():
    a, gains = numbers((W, 3), np.uint8), np.int16([2, -3, 5])
    expected = (a * np.roll(gains, -1)).T.copy()
    return Case((3 * W,), [a, gains, 0 * expected, W], 2, expected, [lambda p: p.joins == 3 and p.lanes > 1])


def subsampled():
    a = numbers((H, W), np.uint8)
    return Case((W, H), [a, 0 * a[::2, ::2], W], 1, a[::2, ::2] // 3, [lambda p: p.neighbours == 2])


def ring(mask=127):
    a, at = numbers(128, np.int32), np.arange(W) + 100
    expected = 25 * a[at & mask] + 5 * a[at - 1 & mask] + a[at - 2 & mask]
    return Case((W,), [a, 0 * expected, mask, 100], 1, expected, [lambda p: p.lanes == 8])


def shares():
    a = numbers(333, np.int16)
    return Case((4,), [a, 0 * a, len(a)], 1, a * 3, [lambda p: p.inner_loops])


def pasted():
    a, b = numbers(150, np.uint8), numbers(41, np.uint8)
    expected = np.hstack([a[:70], b, a[111:]])
    return Case((150,), [a, b, 0 * a, 70, 111], 2, expected, [lambda p: p.cuts and p.lanes > 1])


def lags():
    a, expected = numbers(80, np.int32), np.zeros(W, np.int32)
    for k in range(80):
        expected[: 80 - k] = expected[: 80 - k] * 3 + (a[k] ^ a[k : k + W])
    return Case((W,), [a, 0 * expected, 80], 1, expected, [lambda p: p.lanes > 1 and p.interior])


def butterflies():
    a = numbers((3, 2, 32), np.int32)
    expected = np.stack([a[:, 0] + a[:, 1], a[:, 0] - a[:, 1]], axis=1)
    return Case((96,), [a, 0 * a, 5], 1, expected, [lambda p: p.cuts and p.lanes > 1])


CASES = [columns, channels, in_place, clamped, cut_window, walks_down, guarded_rows, takes_turns, by_hand, structs]
CASES += [own_row, feedback, uneven, scattered, local_counts, running_sums, some_fields, puts_back]
CASES += [blocks, phases, normalised, smooth, turned, taps, resampled, unrolled, differences, two_loops]
CASES += [
    padded_rows,
    padded_group,
    flat_id,
    butterflies,
    product_by_columns,
    to_planes,
    subsampled,
    ring,
    shares,
    pasted,
    lags,
    halved_by_hand,
    widened_by_hand,
    pixels_by_hand,
]


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(runner, "_ITEMS_WORTH_A_VARIANT", 0)


def chosen_plans(kernel, case, others):
    """Return a plan of each kind that the case names, and some others, all with vectors that its rows fill."""
    offers = kernel.for_launch(case.size, *case.arguments, local_size=case.local_size).plans()[0].offers
    plans, chooser = [offer.plan for offer in offers if offer.plan.lanes <= 16], random.Random(kernel.name)
    return [*(next(filter(kind, plans)) for kind in case.kinds), *chooser.sample(plans, others)]


def result(kernel, case, shortened=None):
    arguments = [x.copy() if isinstance(x, np.ndarray) else x for x in case.arguments]
    if shortened is not None:
        arguments[shortened] = arguments[shortened].reshape(-1)[:-2].copy()
    kernel[case.size](*arguments, local_size=case.local_size)
    return arguments[case.output]


@pytest.mark.parametrize("make", CASES, ids=lambda make: make.__name__)
def test_each_kind_of_plan_gives_the_right_result(make):
    kernel, case = lc.Program(SOURCE)[make.__name__], make()
    for plan in chosen_plans(kernel, case, others=1):
        forced = kernel.with_plans(plan)
        assert np.array_equal(result(forced, case), case.expected), plan
        if make is not in_place:
            with pytest.raises(lc.BoundsError):
                result(forced, case, shortened=case.output)


@pytest.mark.parametrize("target", ["neon", "hvx"])
@pytest.mark.parametrize("make", [channels, in_place, clamped, structs], ids=lambda make: make.__name__)
def test_plans_on_other_chips(make, target):
    need_target(target)
    kernel, case = lc.Program(SOURCE, target=target)[make.__name__], make()
    plan = chosen_plans(kernel, case, others=0)[0]
    assert np.array_equal(result(kernel.with_plans(plan), case), case.expected), plan


def test_a_fault_in_joined_rows_names_the_place_in_the_row():
    kernel, case = lc.Program(SOURCE).channels, channels()
    with pytest.raises(lc.BoundsError) as caught:
        result(kernel.with_plans(chosen_plans(kernel, case, others=0)[0]), case, shortened=0)
    assert (caught.value.work_item, caught.value.index) == ((1, W - 1), 3 * W - 2)


@pytest.mark.parametrize(
    ("make", "work_item"), [(phases, (20,)), (turned, (W - 1, H - 2)), (taps, None), (padded_rows, (W - 3, H - 1))]
)
def test_a_fault_in_shared_code_names_a_work_item_that_faults(make, work_item):
    kernel, case = lc.Program(SOURCE)[make.__name__], make()
    with pytest.raises(lc.BoundsError) as caught:
        result(kernel.with_plans(chosen_plans(kernel, case, others=0)[0]), case, shortened=0)
    assert caught.value.work_item == (work_item or (1,))


@pytest.mark.parametrize("step", [0.25, 4.5, 19.0])
def test_resampling_is_right_whether_or_not_the_lanes_are_close(step):
    kernel, case = lc.Program(SOURCE).resampled, resampled(step)
    assert "one load for four lanes" in kernel.on("avx2").explain()
    assert np.array_equal(result(kernel, case), case.expected)


def test_lanes_that_share_a_divisor_divide_exactly(monkeypatch):
    monkeypatch.setattr(runner, "_ITEMS_WORTH_A_VARIANT", 1 << 30)
    kernel, edges = lc.Program(SOURCE).quotients, [1, 2, 3, 7, 641, 65537, 2**30, 2**30 + 1, 2**31 - 1]
    divisors = [*edges, *(-edge for edge in edges), -(2**31)]
    a = np.int32([0, *divisors, *rng.integers(-(2**31), 2**31, 44)])
    for by in (0, *divisors):
        out, wide, unsigned = np.ones((len(a), 4), np.int32), a.astype(int), a.view(np.uint32).astype(int)
        kernel[len(a)](a, out, by)
        rest = np.fmod(wide, by or 1)
        exact = [(wide - rest) // by, rest, *divmod(unsigned, by % 2**32)] if by else [0 * wide] * 4
        assert np.array_equal(out, np.stack(exact, 1).astype(np.int32)), by


def test_pieces_are_right_for_any_divisor_and_where_the_dividend_wraps(monkeypatch):
    monkeypatch.setattr(runner, "_ITEMS_WORTH_A_VARIANT", 1 << 30)
    source = """kernel void k(global int2 *out, int start, int by) {
        int i = get_global_id(0) + start;
        out[get_global_id(0)] = (int2)(i / by, (long)i % by);
    }"""
    kernel, out = lc.Program(source).k, np.ones((90, 2), np.int32)
    offers = kernel.for_launch(90, out, 0, 1).plans()[0].offers
    kernel = kernel.with_plans(next(x.plan for x in offers if x.plan.cuts and x.plan.lanes == 8))
    for start, by in itertools.product([0, -40, 2**31 - 45], [0, 1, -7, 17, 2**31 - 1, -(2**31)]):
        kernel[90](out, start, by)
        i = (np.arange(90) + start).astype(np.int32).astype(int)
        rest = np.fmod(i, by or 1)
        assert np.array_equal(out, np.stack([(i - rest) // by if by else rest, rest], 1)), (start, by)


@pytest.mark.parametrize("type", ["int", "long"])
def test_a_tile_of_a_flat_range_is_right_for_any_width(type, monkeypatch):
    monkeypatch.setattr(runner, "_ITEMS_WORTH_A_VARIANT", 1 << 30)
    source = f"""kernel void k(global int *out, {type} width, int first, int last) {{
        {type} i = get_global_id(0), y = i / width, x = i % width;
        if (i >= first && i < last) out[i] += 1000 * y + max(x - 1, ({type})0);
    }}"""
    kernel, i = lc.Program(source).k, np.arange(400)
    offers = kernel.for_launch(400, np.ones(400, np.int32), 1, 0, 1).plans()[0].offers
    kernel = kernel.with_plans(next(x.plan for x in offers if x.plan.rows > 1 and x.plan.lanes == 8))
    for width, (first, last) in itertools.product([0, 1, -9, 8, 21, 100, 2**31 - 1], [(0, 400), (30, 389)]):
        kernel[400](out := np.ones(400, np.int32), width, first, last)
        x = np.fmod(i, width or 1)
        added = 1000 * ((i - x) // width if width else 0) + np.maximum(x - 1, 0)
        assert np.array_equal(out, 1 + added * (first <= i) * (i < last)), (width, first)


@pytest.mark.parametrize("mask", [0, 3, 95, 120])
def test_a_mask_that_wraps_no_ring_still_gives_its_elements(mask, monkeypatch):
    monkeypatch.setattr(runner, "_ITEMS_WORTH_A_VARIANT", 1 << 30)
    kernel, case = lc.Program(SOURCE).ring, ring(mask)
    assert np.array_equal(result(kernel.with_plans(chosen_plans(kernel, case, 0)[0]), case), case.expected)


@pytest.mark.parametrize(("offset", "count"), [(1, 1), (2, 100), (3, 130)])
def test_joined_periods_leave_no_work_item_out_and_name_the_one_that_faults(offset, count):
    kernel, case = lc.Program(SOURCE).to_planes, to_planes()
    kernel, (a, gains, out, _) = kernel.with_plans(chosen_plans(kernel, case, 0)[0]), case.arguments
    kernel[count](a, gains, out, W, global_offset=offset)
    ids = np.arange(3 * W)
    assert np.array_equal(out.T.ravel(), case.expected.T.ravel() * ((offset <= ids) & (ids < offset + count)))
    with pytest.raises(lc.BoundsError) as caught:
        kernel[3 * W](a.ravel()[:70].copy(), gains, out, W)
    assert caught.value.work_item == (caught.value.index,) >= (70,)


def test_a_count_in_a_longer_test_bounds_a_loop():
    source = """kernel void k(global int *a) {
        int word = a[0], zeros = 0;
        while ((zeros < 7 && !(word >> zeros & 1)) || ANY) zeros++;
        a[0] = zeros;
    }"""
    assert "loop" not in lc.Program(source, "-DANY=0").k.ir()
    for word, options, zeros in [(40, "-DANY=0", 3), (0, "-DANY=0", 7), (-99, "-DANY=(zeros<-word)", 99)]:
        lc.Program(source, options).k[1](a := np.int32([word]))
        assert a[0] == zeros


def test_plans_are_listed_cheapest_first_and_can_be_forced():
    kernel = lc.Program(SOURCE, target="avx2").columns
    (decision,) = kernel.plans()
    prices = [offer.price.total for offer in decision.offers]
    assert decision.chosen.price.total == prices[0] == min(prices) and decision.chosen.plan.along == "y"
    scalar = next(offer.plan for offer in decision.offers if offer.plan.lanes == 1)
    assert kernel.with_plans(scalar).plans()[0].chosen.plan == scalar
    assert "ymm" in kernel.asm() and "ymm" not in kernel.with_plans(scalar).asm()
    with pytest.raises(TypeError, match="takes plans"):
        kernel.with_plans(8)


@pytest.mark.parametrize(
    "name",
    ["columns", "walks_down", "guarded_rows", "takes_turns", "by_hand", "cut_window", "flat_id", "to_planes", "ring"],
)
def test_these_styles_need_no_gathers(name):
    text = lc.Program(SOURCE, target="avx2")[name].explain()
    assert "gather" not in text and "scatter" not in text and "plan: 1 work-item" not in text


def test_a_lane_that_is_on_may_not_read_before_a_local_array():
    kernel, case = lc.Program(SOURCE.replace("me >= step &&", "me + 1 >= step &&")).running_sums, running_sums()
    with pytest.raises(lc.BoundsError, match="sums"):
        result(kernel, case)


def test_a_struct_is_not_read_past_the_last_field_that_is_used():
    kernel, case = lc.Program(SOURCE).some_fields, some_fields()
    cut_short, out = case.arguments[0].source.reshape(-1)[: 12 * 32 - 1].copy(), np.zeros(32, np.int32)
    kernel.with_plans(chosen_plans(kernel, case, others=0)[0])[32](lc.raw(cut_short), out)
    assert np.array_equal(out, case.expected[:32])


@pytest.mark.parametrize("channels", [16, 40])
def test_lanes_along_a_short_axis_fit_in_it(channels):
    kernel = lc.Program("""kernel void k(global const uchar *a, global uchar *out, int width, int channels) {
        int at = (get_global_id(1) * width + get_global_id(0)) * channels + get_global_id(2);
        out[at] = a[at] * 3 >> 2;
    }""").k
    a = numbers((99, 99, channels), np.uint8)
    kernel[99, 99, channels](a, out := 0 * a, 99, channels)
    assert np.array_equal(out, a.astype(int) * 3 >> 2)
    plan = kernel.on("avx512").for_launch((99, 99, channels), a, out, 99, channels).plans()[0].chosen.plan
    assert plan.along == "z" and (1 < (plan.narrower or plan.lanes) <= channels or plan.tail == "masked")
