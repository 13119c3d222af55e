"""A large launch gets code that is made for its small integer arguments. Any later value must still be right."""

import threading

import numpy as np
import pytest

import lanecast as lc
from lanecast.runtime.core import runner

N = 4096
X = np.random.default_rng(0).integers(0, 256, N + 200, np.uint8)
FILTER = """
kernel void k(global const uchar *x, global int *out, int taps, {type} weight) {{
    int i = get_global_id(0), sum = 0;
    for (int j = 0; j < taps; j++) sum += x[i + j] * weight;
    out[i] = sum;
}}"""


def filtered(taps, weight):
    return sum((X[j : j + N].astype(np.int64) * weight for j in range(taps)), np.zeros(N, np.int64)).astype(np.int32)


@pytest.fixture
def compiled(monkeypatch):
    """The promises of each variant that is compiled."""
    seen, compile_kernel = [], runner.compile_kernel
    monkeypatch.setattr(
        runner, "compile_kernel", lambda *args: seen.append(args[2].assumptions.promises) or compile_kernel(*args)
    )
    return seen


def test_promises_loosen_twice_and_are_then_gone(compiled):
    kernel, out = lc.Program(FILTER.format(type="int")).k, np.empty(N, np.int32)
    for taps, weight in (3, 0), (3, 255), (3, 256), (3, -32768), (3, 7), (2, 7), (70, 2**20), (3, 0), (-1, 1):
        kernel[N](X, out, taps, weight)
        assert np.array_equal(out, filtered(taps, weight))
    assert compiled == [((3, 0, 255), (2, 3, 3)), ((3, -32768, 32767), (2, 3, 3)), ()]


@pytest.mark.parametrize(
    ("type", "dtype", "weights"),
    [
        ("short", np.int16, [200, -1, -32768]),
        ("uint", np.uint32, [300, 2**32 - 1]),
        ("ulong", np.uint64, [1, 2**63 + 1]),
    ],
)
@pytest.mark.parametrize("is_raw", [False, True])
def test_each_type_is_read_with_its_sign(type, dtype, weights, is_raw):
    kernel, out = lc.Program(FILTER.format(type=type)).k, np.empty(N, np.int32)
    for weight in weights:
        kernel[N](X, out, 2, lc.raw(dtype(weight)) if is_raw else weight)
        assert np.array_equal(out, filtered(2, (weight + 2**31) % 2**32 - 2**31))


def test_a_small_launch_promises_nothing(compiled):
    kernel, out = lc.Program(FILTER.format(type="int")).k, np.empty(100, np.int32)
    for taps in range(3):
        kernel[100](X, out, taps, 5)
        assert np.array_equal(out, filtered(taps, 5)[:100])
    assert compiled == [()]


def test_the_length_of_an_array_that_a_loop_runs_over(compiled):
    @lc.kernel
    def fir(x: lc.Array[lc.u8], taps: lc.Array[lc.i16], out: lc.Array[lc.i32]):
        i, total = lc.global_id(0), lc.i32(0)
        for j in range(len(taps)):
            total += x[i + j] * taps[j]
        out[i] = total

    out = np.empty(N, np.int32)
    for length in (4, 4, 3, 5):
        fir[N](X, np.full(length, -9, np.int16), out)
        assert np.array_equal(out, filtered(length, -9))
    assert compiled == [((1, 8, 8),), ()]


def test_a_python_integer_is_taken_to_have_32_bits_until_it_has_more(compiled):
    @lc.kernel
    def shifted(x: lc.Array[lc.u8], out: lc.Array[lc.u8], forward: int, back: int):
        i = lc.global_id(0)
        out[i] = x[i + forward - back]

    out = np.empty(N, np.uint8)
    for forward, back in (100, 1), (2**31 - 1, 2**31 - 9), (-5, -7), (2**62, 2**62 - 3):
        shifted[N](X, out, forward, back)
        assert np.array_equal(out, X[forward - back :][:N])
    assert compiled == [((2, -(2**31), 2**31 - 1), (3, -(2**31), 2**31 - 1)), ()]


def test_threads_that_disagree():
    kernel, wrong = lc.Program(FILTER.format(type="int")).k, []

    def launch(taps, weight):
        out, expected = np.empty(N, np.int32), filtered(taps, weight)
        for _ in range(50):
            kernel[N](X, out, taps, weight)
            wrong.append(not np.array_equal(out, expected))

    threads = [threading.Thread(target=launch, args=pair) for pair in [(1, 2), (2, 300), (3, -70000)]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [False] * 150


def test_a_count_that_runs_down_is_built_in_for_fewer_work_items_if_they_loop(compiled):
    source = FILTER.format(type="int").replace("int j = 0; j < taps; j++", "int j = 0, left = taps; left-- > 0; j++")
    lc.Program(source).k[2048](X, out := np.empty(2048, np.int32), 3, 1 << 20)
    assert np.array_equal(out, filtered(3, 1 << 20)[:2048]) and compiled == [((2, 3, 3),)]


def test_a_local_array_that_gets_shorter_is_still_checked():
    source = """kernel void k(global const uchar *x, global int *out, local int *counts) {
        atomic_inc(counts + 128 + (x[get_global_id(0)] >> 2));
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = counts[128 + get_local_id(0)];
    }"""
    kernel, out = lc.Program(source).k, np.empty(N, np.int32)
    kernel[N](X, out, lc.local(768), local_size=64)
    assert np.array_equal(out[:64], np.bincount(X[:64] >> 2, minlength=64))
    with pytest.raises(lc.BoundsError, match="counts"):
        kernel[N](X, out, lc.local(764), local_size=64)
