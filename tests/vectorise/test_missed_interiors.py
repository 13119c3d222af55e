"""An interior is worked out from bounds that err on the safe side. If rows turn out to have none, the plan changes."""

from functools import reduce

import numpy as np
import pytest

import lanecast as lc

W, H = 60, 80


def shapes_compiled_for(kernel):
    return [assumptions.shape.lacks_interior for assumptions in kernel._runner.variants]


@pytest.mark.parametrize(("spare", "shapes"), [(W * H, [False]), (0, [False, True])])
def test_an_array_that_only_a_rare_branch_uses_may_be_empty(spare, shapes):
    kernel = lc.Program("""kernel void k(global int *x, global const int *spare) {
        int i = get_global_id(0);
        x[i] = x[i] < 0 ? spare[i] : 3 * x[i] + 1;
    }""").k
    x = np.arange(W * H, dtype=np.int32)
    for _ in range(3):
        kernel[W * H](x, np.zeros(spare, np.int32))
    assert np.array_equal(x, 27 * np.arange(W * H) + 13) and shapes_compiled_for(kernel) == shapes
    if not spare:
        with pytest.raises(lc.BoundsError):
            kernel[W * H](-x, np.zeros(0, np.int32))


def test_a_row_that_wraps_round_at_a_small_width_has_an_interior():
    kernel = lc.Program("""kernel void k(global const int *in, global int *out, uint width) {
        uint x = get_global_id(0), row = get_global_id(1) * width;
        out[row + x] = in[row + (x + 1 == width ? 0 : x + 1)] - in[row + (x ? x - 1 : width - 1)];
    }""").k
    picture, out = np.arange(W * H, dtype=np.int32).reshape(H, W) ** 2, np.zeros((H, W), np.int32)
    for _ in range(2):
        kernel[W, H](picture, out, W)
    assert np.array_equal(out, np.roll(picture, -1, 1) - np.roll(picture, 1, 1))
    assert shapes_compiled_for(kernel) == [False]


def test_a_loop_that_steps_to_the_very_end_of_an_array_has_an_interior():
    kernel = lc.Program("""kernel void k(global const float *taps, global float *x, int groups) {
        float total = 0;
        for (int g = 0; g < groups; g++)
            for (int k = g * 64; k < (g + 1) * 64; k += 2)
                total += x[get_global_id(0)] * (taps[k] + taps[k + 1]);
        x[get_global_id(0)] = total;
    }""").k
    x = np.ones(W * H, np.float32)
    for _ in range(2):
        kernel[W * H](np.full(70 * 64, 0.5, np.float32), x, 70)
    assert (x == (70 * 32) ** 2).all() and shapes_compiled_for(kernel) == [False]


def test_groups_that_have_no_interior_are_planned_again():
    kernel = lc.Program("""kernel void k(global const int *table, global int *out, int n) {
        local int kept[16];
        int id = get_local_id(0);
        kept[id] = 0;
        for (int i = 0; i < n; i++) kept[id] = kept[id] / 2 + table[i + 32 * (id / 4) + 4 * (id % 4)];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = kept[15 - id] + kept[id / 2];
    }""").k
    table, out, ids = np.arange(208, dtype=np.int32), np.zeros(W * H, np.int32), np.arange(16)
    for _ in range(3):
        kernel[W * H](table, out, 100, local_size=16)
    kept = reduce(lambda kept, i: kept // 2 + i + 32 * (ids // 4) + 4 * (ids % 4), range(100), 0)
    assert np.array_equal(out, np.tile(kept[::-1] + kept[ids // 2], W * H // 16))
    assert shapes_compiled_for(kernel) == [False, True]


def test_a_slice_of_just_one_vector_counts_as_a_miss():
    kernel = lc.Program("""kernel void k(global const int *x, global const int *spare, global int *out, int n) {
        int i = get_global_id(0), total = x[i] < 0 ? spare[i] : 0;
        for (int k = 0; k < n; k++) total = total / 2 + x[k + i];
        out[i] = total;
    }""").k
    x, out = np.arange(1 << 14, dtype=np.int32), np.zeros(512, np.int32)
    for _ in range(3):
        kernel[512](x, np.zeros(0, np.int32), out, 1000)
    assert np.array_equal(out, reduce(lambda total, k: total // 2 + k + np.arange(512), range(1000), 0))
    assert shapes_compiled_for(kernel) == [False, True]
