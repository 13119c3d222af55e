"""What a loop updates in memory stays in a register, and a short private array needs no gathers."""

import numpy as np
import pytest

import lanecast as lc

rng = np.random.default_rng(0)


def summing(code):
    return lc.Program(f"""kernel void k(global const int *a, global int *out, int n) {{
        int i = get_global_id(0);
        {code}
    }}""").k


def stores_in_loop(kernel, *arguments):
    listing = kernel.for_launch(len(arguments[1]), *arguments).ir()
    return listing[listing.index("loop ^") : listing.rindex("continue")].count("store")


@pytest.mark.parametrize(
    ("code", "model"),
    [
        ("for (int k = 0; k < n; k++) out[i] += a[k * 50 + i];", lambda a, out: out + a.sum(0)),
        ("out[i] = 0; for (int k = 0; k < n; k++) out[i] += a[k * 50 + i];", lambda a, out: a.sum(0)),
        (
            "out[i] = -5; for (int k = 0; k < n; k++) if (a[k * 50 + i] > out[i]) out[i] = a[k * 50 + i];",
            lambda a, out: a.max(0),
        ),
    ],
)
def test_a_total_in_memory_is_stored_once(code, model):
    kernel, a, out = summing(code), rng.integers(-999, 999, (99, 50), np.int32), np.arange(50, dtype=np.int32)
    expected = model(a, out.copy())
    kernel[50](a, out, 99)
    assert np.array_equal(out, expected) and not stores_in_loop(kernel, a, out, 99)


def test_a_loop_that_makes_no_trips_touches_nothing():
    kernel, a = summing("for (int k = 0; k < a[i]; k++) out[i] += k;"), np.int32([3] * 20 + [0] * 30)
    kernel[50](a, out := np.ones(20, np.int32), 0)
    assert out.tolist() == [4] * 20
    with pytest.raises(lc.BoundsError, match="out") as caught:
        kernel[50](a, out[:19], 0)
    assert caught.value.work_item == (19,)


def test_a_total_that_the_loop_also_reads_by_another_name_stays_in_memory():
    kernel, data = summing("for (int k = 0; k < n; k++) out[3] += a[k];"), np.ones(99, np.int32)
    kernel[1](data, data, 99)
    assert data[3] == 2 * 4 + 95
    summing("for (int k = 0; k < n; k++) out[3] += out[k];")[1](data[:1].copy(), data := np.ones(99, np.int32), 99)
    assert data[3] == 2 * 4 + 95


def test_what_was_written_before_a_barrier_is_not_written_back():
    kernel = summing(
        "out[i] = 0; barrier(CLK_GLOBAL_MEM_FENCE); for (int k = 0; k < n; k++) if (a[k] == i) out[i] += k;"
    )
    assert stores_in_loop(kernel, np.zeros(99, np.int32), np.zeros(8, np.int32), 99) == 1


def test_a_python_total_still_names_the_axis_that_it_overruns():
    @lc.kernel
    def add_up(a: lc.Array[lc.f32], out: lc.Array[lc.f32]):
        i = lc.global_id(0)
        for k in range(a.shape[0]):
            out[0, i] += a[k, i]

    a = np.float32(rng.integers(0, 9, (99, 50)))
    add_up[50](a, out := np.ones((2, 50), np.float32))
    assert np.array_equal(out, [1 + a.sum(0), np.ones(50)])
    with pytest.raises(lc.BoundsError, match="axis 1"):
        add_up[50](a, np.ones((2, 49), np.float32))


SORTS = {
    "selection": """for (int i = 0; i < 8; i++) {
        int least = i;
        for (int j = i + 1; j < 9; j++) if (v[j] < v[least]) least = j;
        T t = v[i]; v[i] = v[least]; v[least] = t;
    }""",
    "insertion": """for (int i = 1; i < 9; i++) {
        T t = v[i]; int j = i - 1;
        while (j >= 0 && v[j] > t) { v[j + 1] = v[j]; j--; }
        v[j + 1] = t;
    }""",
}


@pytest.mark.parametrize(("type", "dtype"), [("uchar", np.uint8), ("float", np.float32)])
@pytest.mark.parametrize("sort", SORTS)
def test_a_sort_of_a_few_values_needs_no_gather(sort, type, dtype):
    source = f"""kernel void k(global const T *a, global T *out) {{
        T v[9];
        for (int i = 0; i < 9; i++) v[i] = a[i * 5000 + get_global_id(0)];
        {SORTS[sort]}
        for (int i = 0; i < 9; i++) out[i * 5000 + get_global_id(0)] = v[i];
    }}"""
    kernel, a = lc.Program(source, f"-DT={type}").k, rng.integers(0, 256, (9, 5000)).astype(dtype)
    kernel[5000](a, out := 0 * a)
    listed = kernel.on("avx512").for_launch(5000, a, out)
    assert np.array_equal(out, np.sort(a, 0))
    assert listed.plans()[0].chosen.plan.lanes > 1 and "gather" not in listed.explain()


def test_an_index_outside_a_short_private_array_faults():
    kernel = summing("int v[4] = {i, 1, 2, n}; v[a[i]] += 7; out[i] = v[0] + v[a[i]];")
    a = np.arange(5000, dtype=np.int32) % 4
    kernel[5000](a, out := 0 * a, 3)
    assert np.array_equal(out, np.where(a, np.arange(5000) + a + 7, 2 * np.arange(5000) + 14))
    a[4321] = 4
    with pytest.raises(lc.BoundsError, match="'v'") as caught:
        kernel[5000](a, out, 3)
    assert caught.value.work_item == (4321,)


def test_a_short_array_that_is_written_and_read_in_different_sizes():
    kernel = lc.Program("""kernel void k(global const uchar4 *a, global uchar4 *out) {
        int i = get_global_id(0);
        uchar4 near[3] = {a[i], a[i + 1], a[i + 2]};
        out[i] = near[near[2].y % 3u];
    }""").k
    a = rng.integers(0, 256, (5002, 4), np.uint8)
    kernel[5000](a, out := 0 * a[2:])
    assert np.array_equal(out, a[np.arange(5000) + a[2:, 1] % 3])
