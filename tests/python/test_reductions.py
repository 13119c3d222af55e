"""Reductions and scans: of elementwise functions on whole arrays, of slices in kernels, and across groups."""

import math
import pickle
import threading

import ml_dtypes
import numpy as np
import pytest
from emulators import simulated_gpu
from support.common import need_target
from support.python_sources import function, kernel, module, python_calls
from support.summing import awkward, documented_cumsum, documented_sum

import lanecast as lc

SAME, PRODUCT = function("x", "x", "host"), function("a, b", "a * b", "host")


def assert_same(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes(), (found, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_sum_has_the_documented_order(dtype):
    for count in (0, 1, 15, 17, 1000, 4096, 4097, 9000, *[70_001] * (dtype is np.float32)):
        x = awkward(count, dtype)
        for _ in range(2):
            assert_same(SAME.sum(x), documented_sum(x))


def test_threads_strides_and_axes_leave_the_bits_alone():
    x, threads = awkward((9, 37, 29)), lc.get_threads()
    expected, wide = documented_sum(x), np.zeros((9, 40, 58), np.float32)
    wide[:, :37, ::-2] = x
    for count in (1, 3, threads):
        lc.set_threads(count)
        for view in (x, x.ravel(), np.asfortranarray(x), wide[:, :37, ::-2]):
            assert_same(SAME.sum(view), expected)
    tall = awkward((4200, 9))
    columns = [documented_sum(column) for column in tall.T]
    assert_same(SAME.sum(tall, axis=0), columns)
    assert_same(SAME.sum(tall.T.copy(), axis=-1), columns)
    assert_same(SAME.sum(tall[:50], axis=1), [documented_sum(row) for row in tall[:50]])
    assert_same(SAME.sum(x, axis=(2, 0), keepdims=True).ravel(), [documented_sum(x[:, y]) for y in range(37)])
    assert_same(PRODUCT.sum(x, x[0, 0]), documented_sum(x * x[0, 0]))
    assert_same(SAME.sum(tall[:, :3]), documented_sum(tall[:, :3]))
    assert_same(SAME.sum(tall[0, 0]), tall[0, 0])


@pytest.mark.parametrize("target", ["interp", "neon", "sm_90"])
def test_the_target_leaves_the_bits_alone(target):
    x = awkward(4200 if target == "neon" else 150)
    with simulated_gpu.standing_in(target):
        need_target(target)
        assert_same(SAME.on(target).sum(x), documented_sum(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_sum_is_as_accurate_as_numpys(dtype):
    for seed in range(20):
        x = np.random.default_rng(seed).normal(seed % 2, 1, 500 * seed + 3).astype(dtype)
        exact = math.fsum(x.tolist())
        assert abs(float(SAME.sum(x)) - exact) <= abs(float(x.sum()) - exact)
    for values in ([np.inf, 1], [np.inf, -np.inf], [np.nan, 1], [-0.0], [np.finfo(dtype).max] * 2):
        with np.errstate(all="ignore"):
            total = np.array(values, dtype).sum()
        assert_same(SAME.sum(np.array(values, dtype)), dtype(np.nan) if np.isnan(total) else total)


def test_integer_sums_are_exact():
    a = np.full(70_000, -32768, np.int16)
    assert_same(PRODUCT.sum(a, a), np.int64(70_000 << 30))
    assert_same(SAME.sum(np.full((3, 500), 255, np.uint8), axis=1), np.uint64([255 * 500] * 3))
    large = np.array([2**63 - 1, 2**63 - 1, -(2**63), -(2**63), 7] * 100)
    assert_same(SAME.sum(large), np.int64(500))
    assert SAME.sum(large[:2]) == 2**64 - 2
    with pytest.raises(lc.CheckError, match="does not fit in 64 bits"):
        SAME.sum(large.reshape(-1, 5)[:, :2], axis=1)
    with pytest.raises(lc.CheckError, match="does not fit in 64 bits"):
        SAME.cumsum(large)
    narrower, x = function("x", "x >> 14", "host"), np.full(2**14 + 1, -(2**63))
    assert narrower.cumsum(x[1:])[-1] == -(2**63)
    with pytest.raises(lc.CheckError, match="does not fit in 64 bits"):
        narrower.cumsum(x)
    assert function("x: lc.q15", "lc.widening_mul(x, x), x < 0").sum(a[:9]) == (9 << 30, 9)


@pytest.mark.parametrize("name", ["min", "argmax"])
def test_extremes(name):
    rng, reduce = np.random.default_rng(1), getattr(SAME, name)
    x = rng.integers(-40, 40, (3, 4500)).astype(np.float32)
    x[1, [4200, 4300]] = np.nan
    x[2] = -np.inf if name.endswith("max") else np.inf
    assert_same(reduce(x, axis=1), getattr(x, name)(axis=1))
    for row in (x[0], x[0, :99], np.full(40, 255 * name.endswith("min"), np.uint8)):
        assert_same(reduce(row), getattr(row, name)())
    zeros = np.float32([0.0, -0.0, 0.0])
    assert_same(reduce(zeros), zeros[1] if name == "min" else np.int64(0))
    with pytest.raises(ValueError, match="length 0"):
        reduce(x[:, :0], axis=1)


def test_cumsum():
    x, threads = np.random.default_rng(2).random(140_000), lc.get_threads()
    x[4090:4200] = 0
    expected = documented_cumsum(x)
    for count in (1, 2, threads):
        lc.set_threads(count)
        assert_same(SAME.cumsum(x), expected)
    small = np.arange(-60, 60, dtype=np.int16).reshape(10, 12)
    for axis in (None, None, 0, 1):
        assert_same(PRODUCT.cumsum(small, small, axis=axis), (small.astype(np.int64) ** 2).cumsum(axis))
    assert_same(SAME.cumsum(x[:0]), x[:0])
    y = x[:9].copy()
    assert SAME.cumsum(y, out=y[::-1]).tolist() == x[:9].cumsum().tolist()


def test_several_results_complex_numbers_and_other_types():
    x = np.arange(1, 41, dtype=np.float32)
    assert function("x, power=2", "x, x**power").sum(x, power=3) == (820, 820**2)
    z = (x + 1j * x[::-1]).astype(np.complex64)
    assert_same(function("z", "z * z.conjugate() * 1j").sum(z), np.complex64(2j * (x * x).sum()))
    pixels = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    assert function("p: 'uchar3'", "p.zyx").max(pixels).tolist() == [59, 58, 57]
    assert_same(SAME.on("interp").sum(np.ones(300, ml_dtypes.bfloat16)), ml_dtypes.bfloat16(300))
    assert_same(SAME.sum(np.float32([2**30, 1]), dtype=np.float64), np.float64(2**30 + 1))
    with pytest.raises(TypeError, match="no order"):
        SAME.max(z)


def test_small_calls_run_no_python_and_still_see_changes():
    names = module("scaled = lc.elementwise(lambda x: x * GAIN)", GAIN=2)
    total, x = names["scaled"].sum, np.arange(100, dtype=np.float32)
    assert total(x) == 9900
    assert python_calls(lambda: total(x[:50], axis=None)) == ["<lambda>"]
    names["GAIN"] = 3
    assert [total(x), total(x), total(x[:4])] == [14850, 14850, 18]
    assert pickle.loads(pickle.dumps(total))(x) == 14850
    wrong = []

    def work(count):
        wrong.extend(count for _ in range(2000) if total(x[:count]) != 3 * count * (count - 1) / 2)

    workers = [threading.Thread(target=work, args=(count,)) for count in (10, 100)]
    [worker.start() for worker in workers], [worker.join() for worker in workers]
    assert not wrong


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        ("SAME.sum(a, axis=2)", ValueError, "out of bounds"),
        ("SAME.sum(a, axis=(0, -2))", ValueError, "twice"),
        ("SAME.argmax(a, axis=(0, 1))", TypeError, "an integer or None"),
        ("SAME.cumsum(a, keepdims=True)", TypeError, "keepdims"),
        ("SAME.sum(a, axis=0, out=a)", ValueError, "out has the shape"),
        ("SAME.sum(a, a)", TypeError, "too many"),
        ("SAME.sum(a, 1)", TypeError, "axis= by name"),
        ("SAME.sum(3, axis=0)", TypeError, "needs an array"),
        ("SAME.sum(a > 0, axis=1, out=np.zeros(2, np.int8))", TypeError, "cannot hold every int64"),
        ("SAME.sum(a, dim=0)", TypeError, "no keyword 'dim'"),
        ("SAME.max(a, dtype=float)", TypeError, "no keyword 'dtype'"),
        ("SAME.sum(a, dtype=np.int32)", TypeError, "is int64"),
        ("PRODUCT.sum(a, a.T)", ValueError, "cannot be broadcast"),
    ],
)
def test_wrong_calls(call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        eval(call, globals(), {"a": np.zeros((2, 3), np.float32)})
    assert isinstance(caught.value, lc.Error)


# In kernels


def test_slices_are_summed_in_the_same_order():
    body = (
        "out[i] = x[i, 1:].sum(), x[:, 3 : 30 + i].sum(), product.sum(x[i, ::2], x[0, ::2]), np.sum(x[i, i : i + 40])"
    )
    x, out = awkward((2, 4300)) / 2**20, np.zeros((2, 4), np.float32)
    kernel("x: lc.Array, out: lc.Array", body, "host", product=PRODUCT)[2](x, out)
    for i in range(2):
        parts = x[i, 1:], x[:, 3 : 30 + i], x[i, ::2] * x[0, ::2], x[i, i : i + 40]
        assert_same(out[i], [documented_sum(part) for part in parts])


def test_reductions_of_slices():
    body = """
        row, window = x[i, 1:], x[max(i - 1, 0) : i + 2, 20 * i : 20 * i + 3]
        found[i] = row.sum(), row.min(), row.max(), row.argmin(), row.argmax(), x[i, 20 * i : 20 * i + 3].cumsum()[-1]
        mean[i] = x[i : i + 3, 20 * i : 20 * i + 3].sum() // 9
        sums[i, 1:] = row.cumsum()
    """
    x = np.random.default_rng(3).integers(0, 256, (4, 62), np.uint8)
    found, mean, sums = np.zeros((4, 6), np.int32), np.zeros(4, np.uint8), np.zeros((4, 62), np.int32)
    kernel("x: lc.Array[lc.u8], found: lc.Array, mean: lc.Array, sums: lc.Array", body, "host")[4](x, found, mean, sums)
    for i, row in enumerate(x[:, 1:]):
        assert found[i].tolist() == [
            row.sum(),
            row.min(),
            row.max(),
            row.argmin(),
            row.argmax(),
            x[i, 20 * i :][:3].sum(),
        ]
        assert mean[i] == x[i : i + 3, 20 * i : 20 * i + 3].sum() // 9
    assert (sums[:, 1:] == x[:, 1:].cumsum(axis=1)).all()
    with pytest.raises(lc.CheckError, match="max of an empty array"):
        kernel("x: lc.Array[lc.u8]", "x[0] = x[5:].max()")[1](mean)


@pytest.mark.parametrize(("target", "dtype"), [("interp", np.int64), ("host", np.float32)])
def test_groups(target, dtype):
    body = """
        v = x[i]
        out[i] = lc.group_sum(v), lc.group_min(v), lc.group_max(v), lc.group_cumsum(v)
        places[i] = lc.group_argmin(v), lc.group_argmax(v)
    """
    x = np.random.default_rng(4).integers(-9, 9, (2, 20)).astype(dtype) * 2**40
    out, places = np.zeros((2, 20, 4), dtype), np.zeros((2, 20, 2), np.int32)
    launch = kernel("x: lc.Array, out: lc.Array, places: lc.Array", body, target)[40]
    launch(x.ravel(), out.reshape(40, 4), places.reshape(40, 2), local_size=20)
    assert (out[..., :3] == np.stack([x.sum(1), x.min(1), x.max(1)], -1)[:, None]).all()
    assert (out[..., 3] == x.cumsum(1)).all()
    assert (places == np.stack([x.argmin(1), x.argmax(1)], -1)[:, None]).all()
