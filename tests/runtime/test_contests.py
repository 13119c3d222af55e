"""A kernel that keeps running times other plans. The clock is replaced here, so that each test knows who must win."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanecast as lc
from lanecast.llvm import backend
from lanecast.runtime.core import runner
from lanecast.runtime.cpu import contests

N, LAUNCHES = 5000, 100
SOURCE = """kernel void walk(global const int *next, global int *at, int steps) {
    int place = at[get_global_id(0)];
    for (int step = 0; step < steps * 100; step += 100) place = next[place];
    at[get_global_id(0)] = place;
}"""
NEXT = np.roll(np.arange(N, dtype=np.int32), -1)


@lc.kernel
def walk_in_python(table: lc.Array[lc.i32], at: lc.Array[lc.i32], steps: lc.i32):
    place = at[lc.global_id(0)]
    for _ in range(steps):
        place = table[place]
    at[lc.global_id(0)] = place


@pytest.fixture
def timed(monkeypatch):
    """Call it with the seconds that a launch is to take, given whether it is a challenger's. It returns those flags."""
    monkeypatch.setattr(contests, "_winners", {})
    runner.proved_long.clear()
    record, seen = contests.Contest.record, []

    def install(seconds):
        def with_other_time(self, recipe, _seconds):
            seen.append(recipe != self.favourite)
            return record(self, recipe, seconds(seen[-1]))

        monkeypatch.setattr(contests.Contest, "record", with_other_time)
        return seen

    return install


def walked(kernel, launches=LAUNCHES):
    """Launch it, and check that each launch took effect exactly once. Return the listing of the next."""
    at = np.arange(N, dtype=np.int32)
    for _ in range(launches):
        kernel[N](NEXT, at, 3)
    assert np.array_equal(at, (np.arange(N) + 3 * launches) % N)
    return kernel.for_launch(N, NEXT, at, 3)


def test_a_faster_challenger_takes_over_and_is_listed(timed):
    seen, kernel = timed(lambda is_challenger: 0.001 if is_challenger else 0.002), lc.Program(SOURCE).walk
    before = walked(kernel, 8).asm()
    assert not any(seen)
    after = walked(kernel)
    assert seen[-1] and after.asm() != before and "were timed" in after.explain()
    count = len(seen)
    walked(kernel)
    assert len(seen) == count
    with pytest.raises(lc.BoundsError, match="next"):
        kernel[N](NEXT + 1, np.arange(N, dtype=np.int32), 3)


def test_a_python_kernel_has_a_contest_too(timed):
    seen = timed(lambda is_challenger: 0.001 if is_challenger else 0.002)
    walked(walk_in_python)
    assert seen[-1] and len(seen) < 80


def test_a_challenger_that_was_lucky_once_does_not_win(timed):
    challengers = itertools.chain([0.001] * 5, itertools.repeat(0.003))
    seen = timed(lambda is_challenger: next(challengers) if is_challenger else 0.002)
    assert "were timed" not in walked(lc.Program(SOURCE).walk).explain() and any(seen) and not seen[-1]


@pytest.mark.parametrize("seconds", [1e-6, 50e-6])
def test_a_kernel_that_has_run_only_briefly_compiles_nothing_more(timed, seconds):
    seen = timed(lambda _: seconds)
    walked(lc.Program(SOURCE).walk)
    assert seen == [False, False]


def test_forced_plans_and_the_environment_prevent_a_contest(timed, monkeypatch):
    seen = timed(lambda _: 0.002)
    walked(lc.Program(SOURCE).walk.with_plans(None))
    monkeypatch.setenv("LANECAST_TIME_PLANS", "0")
    walked(lc.Program(SOURCE).walk)
    assert seen == [False, False]
    monkeypatch.setenv("LANECAST_TIME_PLANS", "never")
    with pytest.raises(ValueError, match="LANECAST_TIME_PLANS must be 0 or 1"):
        walked(lc.Program(SOURCE).walk)


def test_threads_may_launch_during_a_contest(timed):
    seen, kernel = timed(lambda is_challenger: 0.001 if is_challenger else 0.002), lc.Program(SOURCE).walk
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(walked, [kernel] * 6))
    assert any(seen) and contests._winners


@pytest.mark.parametrize(("seconds", "is_shared"), [((1e-3, 1e-3), True), ((1e-3, 1e-6), False), ((1e-6, 1e-3), False)])
def test_a_few_long_loops_get_threads_once_they_have_been_timed(timed, seconds, is_shared):
    kernel = lc.Program("""kernel void k(global const uchar *rows, global int *lengths) {
        int length = 0;
        while (rows[get_global_id(0) * 3000 + length]) length++;
        lengths[get_global_id(0)] = length;
    }""").k
    rows, lengths, times = np.ones((32, 3000), np.uint8), np.zeros(32, np.int32), iter(seconds)
    rows[:, -1] = 0
    timed(lambda _: next(times))
    for _ in range(8):
        kernel[32](rows, lengths)
    (setup,) = kernel._runner.setups.values()
    assert [code.threads_worth_using > 1 for code, _ in setup.codes.values()] == [is_shared] and set(lengths) == {2999}


@pytest.mark.parametrize(("seconds", "is_made_for_it"), [(2e-3, True), (1e-6, False)])
def test_a_small_launch_that_proves_long_gets_code_for_its_range(timed, seconds, is_made_for_it):
    kernel = lc.Program("""kernel void k(global const char *a, global int *out, int width, int depth) {
        int x = get_global_id(0), y = get_global_id(1), sum = 0;
        for (int k = 0; k < depth; k++) sum += a[k * width + x] * a[k * width + y];
        out[y * width + x] = sum;
    }""").k
    a, out = np.random.default_rng(0).integers(-99, 99, (999, 24), np.int8), np.zeros((24, 24), np.int32)
    timed(lambda _: seconds)
    for _ in range(12):
        kernel[24, 24](a, out, 24, 999)
        assert np.array_equal(out, a.T.astype(int) @ a)
    assert ("'width' is 24" in kernel.for_launch((24, 24), a, out, 24, 999).explain()) == is_made_for_it
    assert any(each.shape.most_width for each in kernel._runner.variants) == is_made_for_it


def test_a_hopeless_challenger_gets_only_two_launches(timed):
    seen = timed(lambda is_challenger: 0.02 if is_challenger else 0.002)
    walked(lc.Program(SOURCE).walk)
    assert sum(seen) in (2, 4)


def test_launches_go_on_when_no_challenger_can_be_compiled(timed, monkeypatch):
    seen, kernel = timed(lambda _: 0.002), lc.Program(SOURCE).walk
    walked(kernel, 1)
    with monkeypatch.context() as patches:
        patches.setattr(backend, "_is_retired", True)
        walked(kernel)
    assert seen == [False] * 3
