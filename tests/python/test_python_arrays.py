"""Arrays of any rank and strides, views, arguments, and the functions on whole arrays."""

import array
import random

import ml_dtypes
import numpy as np
import pytest
from support.python_sources import function, kernel, module, python_calls

import lanecast as lc

COPY = module(
    """
@lc.kernel
def copy(a: lc.Array[lc.i16], out: lc.Array[lc.i32]):
    x, y, z = lc.global_id(0), lc.global_id(1), lc.global_id(2)
    out[z, y, x] = a[z, y, x] + lc.i32(a.shape[0] * 100 + a.shape[-1] + a.size)
"""
)["copy"]
LAYOUTS = {
    "C": lambda a: a[:3],
    "cropped": lambda a: a[1:4, 2:7, 3:40],
    "reversed": lambda a: a[::-1, :5, ::-1],
    "stepped": lambda a: a[::2, ::3, 1::2],
    "transposed": lambda a: a.T[:5],
    "channels": lambda a: a.reshape(6, -1, 3)[1:, 5:45],
    "unaligned": lambda a: np.ndarray((2, 3, 9), a.dtype, a.data, 1, (401, 99, 7)),
}


def numbered(dtype):
    return np.arange(6 * 8 * 42, dtype=dtype).reshape(6, 8, 42)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(layout):
    a = LAYOUTS[layout](numbered(np.int16))
    for _ in range(3):  # The first launch goes through Python, and the later ones do not.
        whole, expected = -numbered(np.int32), -numbered(np.int32)
        LAYOUTS[layout](expected)[...] = a.astype(int) + a.shape[0] * 100 + a.shape[-1] + a.size
        COPY[a.shape[::-1]](a, LAYOUTS[layout](whole))
        assert (whole == expected).all()


def test_layouts_take_turns_without_python():
    base = numbered(np.int16)
    inputs = [
        base[:2, :3, :9].copy(),
        base[:2, :3, :9],
        base[:2, :3, 17::-2],
        np.broadcast_to(base[0, :3, :1], (2, 3, 9)),
    ]
    out, launch = np.zeros((2, 3, 9), np.int32), COPY[9, 3, 2]
    for round in range(2):
        for a in inputs:
            calls = python_calls(lambda a=a: launch(a, out))
            assert (out == a + 263).all()
            assert ("general" in calls) == (not round)


@pytest.mark.parametrize("target", ["interp", "host"])
def test_each_axis_is_checked(target):
    read = kernel("a: lc.Array[lc.u8], y: int, x: int, out: lc.Array[lc.u8]", "out[i] = a[y, x + i]", target)
    a, out = np.zeros((50, 200), np.uint8)[10:20, 50:150], np.zeros(70, np.uint8)
    for y, x, index in (
        (0, 31, 100),
        (-11, 0, -11),
        (10, 0, 10),
        (5, -101, -101),
        (2**62, 0, 2**62),
        (0, -(2**63), -(2**63)),
    ):
        with pytest.raises(lc.BoundsError) as caught:
            read[70](a, y, x, out)
        assert (caught.value.array, caught.value.index, caught.value.line) == ("a", index, 3)
    with pytest.raises(lc.BoundsError, match="index 70 is outside 'out'"):
        read[71](a, 0, 0, out)
    with pytest.raises(lc.BoundsError, match="empty"):
        read[1](None, 0, 0, out)


def test_the_rank_comes_from_the_code():
    out = np.zeros(1, np.int64)
    describe = kernel("a: lc.Array[lc.f32], out: lc.Array[int]", "out[0] = len(a) * 100 + a.size * 10 + a.ndim")
    for shape in ((7,), (2, 3), (2, 1, 1, 2, 2)):
        describe[1](np.zeros(shape, np.float32), out)
        assert out[0] == shape[0] * 100 + np.prod(shape) * 10 + len(shape)
    kernel("a: lc.Array[lc.i64]", "a[()] += 1")[1](scalar := np.array(4))
    assert scalar == 5
    with pytest.raises(ValueError, match=r"'a' .* is used with 3 axes, but the array has 2"):
        COPY[1](np.zeros((2, 2), np.int16), np.zeros((2, 2, 2), np.int32))


def test_choosing_between_arrays():
    body = "p = a if i % 2 else b\nout[i] = p[1, i]"
    choose = kernel("a: lc.Array[lc.i32], b: lc.Array[lc.i32], out: lc.Array[lc.i32]", body, "host")
    a, out = numbered(np.int32)[0], np.zeros(8, np.int32)
    choose[8](a, a.T, out)
    assert out.tolist() == [a[1, i] if i % 2 else a[i, 1] for i in range(8)]


def test_in_place_and_interleaved():
    double, a = (
        kernel("a: lc.Array[lc.f32], out: lc.Array[lc.f32]", "out[i] = 2 * a[i]", "host"),
        np.ones((99, 2), "f4"),
    )
    for _ in range(2):
        double[99](a[:, 0], a[:, 1])
        double[99](a[:, 1], a[:, 0])
        double[198](a.ravel(), a.ravel())
    assert (a == [64, 32]).all()


# Views


@pytest.mark.parametrize("target", ["interp", "host"])
def test_views_alias_their_buffer(target):
    body = """
        words = a.view(lc.u32)
        a[1, 4 * i] = 1
        words[1, i] += 0x100
        out[i] = a[1, 4 * i + 1] + lc.i32(words.shape[1]) * 1000 + words.view("uint16x2")[1, i].x * 100000
    """
    view = kernel("a: lc.Array[lc.u8], out: lc.Array[lc.i32]", body, target)
    whole, out = np.zeros((3, 100), np.uint8), np.zeros(20, np.int32)
    view[20](whole[:, 3:83], out)
    assert (out == 1 + 20000 + 0x101 * 100000).all()
    assert whole.sum() == whole[1, 3:83].sum() == 40
    with pytest.raises(lc.BoundsError):
        view[21](whole[:, 3:83], np.zeros(21, np.int32))
    with pytest.raises(ValueError, match=r"'a' .* multiple of 4 bytes in the last axis, but there are 81"):
        view[20](whole[:, 3:84], out)
    with pytest.raises(ValueError, match="last axis of 'a' to be contiguous"):
        view[5](whole[:, ::2][:, :40], out)


@pytest.mark.parametrize("name", ["int32x32", "float3", "uint8x7", "int64", "float16x2"])
def test_vload_and_vstore_at_any_byte(name):
    size = {"int32x32": 128, "float3": 12, "uint8x7": 7, "int64": 8, "float16x2": 4}[name]
    body = "dst.vstore(SIZE * i + 3, src.vload(SIZE * i + 1, NAME))"
    move = kernel("src: lc.Array[lc.i8], dst: lc.Array[lc.i8]", body, "host", SIZE=size, NAME=name)
    src, dst = np.random.default_rng(0).integers(1, 100, 20 * size + 1, np.int8), np.zeros(20 * size + 4, np.int8)
    move[20](src, dst)
    assert dst.tolist() == [0, 0, 0, *src[1:], 0]
    with pytest.raises(lc.BoundsError, match="outside 'src'"):
        move[20](src[:-1], dst)


def test_vload_and_vstore_with_strides():
    move = kernel("a: lc.Array[lc.i16], b: lc.Array[lc.i16]", "b.vstore((i, 1), a.vload((i, 2), 'int32x2'))", "host")
    a, b = numbered(np.int16)[0].T, np.zeros((42, 10), np.int16)
    move[42](a, b[:, ::2])
    assert (b[:, 2::2] == a[:, 2:6]).all()
    assert not b[:, 1::2].any()
    with pytest.raises(lc.BoundsError, match="index 5 is outside 'a'"):
        move[42](a[:, :5], b[:, ::2])


def test_arrays_of_vectors():
    flip = kernel("a: lc.Array['uchar3']", "a[i] = a[i].zyx", "host")
    for shaped in (lambda a: a, np.ravel, lc.raw):
        flip[2](shaped(a := np.arange(8, dtype=np.uint8).reshape(2, 4)))
        assert a.tolist() == [[2, 1, 0, 3], [6, 5, 4, 7]]
    with pytest.raises(ValueError, match="4 lanes apart"):
        flip[1](np.zeros(6, np.uint8))


# Arguments


def test_fixed_point_arguments():
    gain = kernel("x: lc.Array[lc.q15], g: lc.q15, out: lc.Array[lc.q15]", "out[i] = x[i] * g", "host")
    x, out = np.int16([1000, -32768]), np.zeros(2, np.int16)
    cases = [(0.5, 500), (np.float32(0.25), 250), (np.int16(4096), 125), (-1, -1000), (0, 0), (lc.q15(0.75), 750)]
    for value, first in cases * 2:
        gain[2](x, value, out)
        assert out[0] == first
    for value in (1, 1.0, -1.001, float("nan"), np.int32(40000), np.int64(0)):
        with pytest.raises(ValueError, match=r"'g' \(q15\) holds"):
            gain[2](x, value, out)
    with pytest.raises(TypeError, match="needs a number"):
        gain[2](x, "0.5", out)
    kernel("v: 'q7x2', out: lc.Array[lc.i16]", "out[i] = v.raw[i]")[2]((0.5, np.int8(3)), out)
    assert out.tolist() == [64, 3]


def test_bf16_bool_and_python_types():
    parameters = "a: lc.Array[lc.bf16], by: lc.bf16, mask: lc.Array[bool], flip: bool, more: float"
    scale = kernel(parameters, "if mask[i] != flip:\n    a[i] = a[i] * by + more\nmask[i] = a[i] > 2", "host")
    for view in (ml_dtypes.bfloat16, np.uint16):
        a, mask = np.array([1.5, 1.5], ml_dtypes.bfloat16), np.array([False, True])
        scale[2](a.view(view), 3, mask, True, 0.25)
        assert (a.tolist(), mask.tolist()) == ([4.75, 1.5], [True, False])
    with pytest.raises(TypeError, match="needs bfloat16 elements, not float16"):
        scale[2](np.zeros(2, np.float16), 3, mask, True, 0.25)


def test_wrong_arguments_name_the_parameter():
    a, out = np.zeros((1, 1, 8), np.int16), np.zeros((1, 1, 8), np.int32)
    COPY[8](a, out)
    with pytest.raises(TypeError, match=r"copy\(a, out\) takes 2 arguments, not 1"):
        COPY[8](a)
    with pytest.raises(TypeError, match=r"'a' \(Array\[i16\]\) needs int16 elements, not int32"):
        COPY[8](out, out)
    with pytest.raises(ValueError, match="native byte order"):
        COPY[8](a.astype(">i2"), out)
    with pytest.raises(ValueError, match=r"'out' .* read-only"):
        COPY[8](a, np.broadcast_to(out, out.shape))


class Tensor:
    """Has DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_and_buffers_are_used_in_place():
    a, out = numbered(np.int16)[:1, :2, ::2], np.zeros((1, 2, 21), np.int32)
    COPY[21, 2](Tensor(a), Tensor(out))
    assert (out == a + 163).all()
    result = array.array("h", [0, 0])
    assert lc.add_sat(Tensor(np.int16([32000, 1])), 1000, out=result) is result
    assert result.tolist() == [32767, 1001]


def test_torch():
    torch = pytest.importorskip("torch")
    a, out = (
        torch.arange(24, dtype=torch.int16).reshape(2, 3, 4).permute(2, 1, 0),
        torch.zeros(4, 3, 2, dtype=torch.int32),
    )
    COPY[2, 3, 4](a, out)
    assert torch.equal(out, a.int() + 426)
    halves = torch.tensor([1.5, -3.0], dtype=torch.bfloat16)
    kernel("a: lc.Array[lc.bf16]", "a[i] *= 2", "host")[2](halves)
    lc.Program("kernel void k(global int *a) { a[0] = 7; }").k[1](out)
    assert (halves.tolist(), out[0, 0, 0]) == ([3, -6], 7)
    assert lc.convert(halves, np.uint8).tolist() == [3, 0]
    with pytest.raises(lc.Error, match="detach"):
        lc.convert(torch.ones(2, requires_grad=True), np.uint8)


# Functions on whole arrays


def test_convert():
    x = np.array([-1.5, 0.5, 1.5, 2.5, 254.5, 300, np.nan, np.inf], np.float32)
    assert lc.convert(x, np.uint8, rounding="rte").tolist() == [0, 0, 2, 2, 254, 255, 0, 255]
    assert lc.convert(x, "int16").tolist() == [-1, 0, 1, 2, 254, 300, 0, 32767]
    assert lc.convert(np.int16([300, -1]), lc.u8, saturate=False).tolist() == [44, 255]
    assert lc.convert([0.5, -2.0], lc.q15).tolist() == [16384, -32768]
    assert lc.convert(np.int16([16384, 129]), lc.q7, source=lc.q15).tolist() == [64, 1]
    assert lc.convert(np.uint16([0x3FC0]), np.float32, source=lc.bf16).tolist() == [1.5]
    assert lc.convert(x[:2], lc.bf16).dtype == ml_dtypes.bfloat16
    assert lc.convert(1 + 2**-11 + 2**-40, np.float16) == 1 + 2**-10
    assert lc.astype(np.float32([1]), np.uint32).tolist() == [0x3F800000]
    assert lc.astype(np.uint16([[0x102]]), "uint8x2").tolist() == [[[2, 1]]]


def test_fixed_point_functions():
    a, b = np.int16([-32768, 300, -7]), np.int16([-32768, 200, 2])
    assert lc.mul_fix(a, b, 15, "rhu", saturate=True).tolist() == [32767, 2, 0]
    assert lc.mul_fix(a, b, 15).tolist() == [-32768, 1, -1]
    assert lc.div_fix(a, b, 8).tolist() == [256, 384, -896]
    assert lc.mul_sat(a, b).tolist() == [32767, 32767, -14]
    assert lc.sub_sat(5, a).tolist() == [32767, -295, 12]
    assert lc.shr(a, 1, "rna").tolist() == [-16384, 150, -4]
    assert (lc.shr(a, 16).tolist(), lc.shr(a, 16, "rna").tolist()) == ([-1, 0, -1], [-1, 0, 0])
    assert lc.shl_sat(np.uint8([1, 0, 1]), np.int64([8, 9, 2**40])).tolist() == [255, 0, 255]
    assert lc.shl_sat(a, np.uint8([1, 7, 2])).tolist() == [-32768, 32767, -28]


def random_view(rng, shape, dtype):
    """Return an array of a shape that broadcasts to `shape`, with its axes in any order and any steps."""
    shape = [1 if rng.random() < 0.15 else extent for extent in shape[rng.randint(0, 1) :]]
    order, steps = rng.sample(range(len(shape)), len(shape)), [rng.choice([1, 1, 1, -1, 7]) for _ in shape]
    whole = np.random.default_rng(rng.randrange(99)).integers(0, 256, [shape[k] * abs(steps[k]) for k in order], dtype)
    return whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]


def test_broadcasting_and_strides():
    rng = random.Random(0)
    subtract = function("a, b", "lc.sub_sat(a, b)")
    for trial in range(40):
        shape = [rng.randint(1, 3) for _ in range(rng.randint(0, 4))] + [rng.choice([1, 3, 5])]
        a, b = random_view(rng, shape, np.uint8), random_view(rng, shape, np.uint8)
        got = (subtract if trial % 8 else lc.sub_sat)(a, b)
        assert np.array_equal(got, np.maximum(a.astype(int) - b, 0))
    assert lc.add_sat(np.zeros((5, 9), "u1", order="F"), 1).flags.f_contiguous


@pytest.mark.parametrize("row", [2, 3, 7])
def test_short_rows(row):
    pixels = np.random.default_rng(row).integers(0, 256, (2, 70, row), np.uint8)
    for other in (pixels[0, 0], pixels[0, :, :1], pixels[:, ::-1, ::-1]):
        expected = np.minimum(pixels.astype(int) + other, 255)
        assert (lc.add_sat(pixels, other) == expected).all()
        assert (lc.add_sat(copy := pixels.copy(), other, out=copy) == expected).all()


def test_out_with_any_overlap():
    parts = [np.s_[:99], np.s_[1:], np.s_[:0:-1]]
    for first in parts:
        for second in parts * 2:
            a = np.arange(100, dtype=np.uint8)
            expected = a.copy()
            expected[second] = a[first] + a[:99]
            assert lc.add_sat(a[first], a[:99], out=(out := a[second])) is out
            assert (a == expected).all()
    floats = np.arange(64, dtype=np.float32)
    assert lc.convert(floats, np.uint8, out=floats.view(np.uint8)[8:72]).tolist() == list(range(64))
    swapped = lc.add_sat(np.arange(3, dtype=">i2"), 1, out=np.zeros((2, 3), ">i2"))
    assert swapped.tolist() == [[1, 2, 3]] * 2


def test_empty_arrays_and_scalars():
    assert lc.add_sat(np.zeros((0, 3), np.int8), 1).shape == (0, 3)
    results = [lc.add_sat(np.uint8(250), 10), lc.add_sat(np.array(250, np.uint8), np.uint8(10)), lc.convert(1e9, lc.u8)]
    assert [(type(result), result) for result in results] == [(np.uint8, 255)] * 3
    assert lc.add_sat(2**63 - 2, 5) == 2**63 - 1
    assert lc.add_sat(np.uint8(1), 2, out=(out := np.zeros((), np.uint8))) is out
    assert out == 3


def test_small_calls_run_only_the_function_that_was_called():
    whole = np.arange(-3000, 3000, dtype=np.int16) * 10
    for amount, like in ((1, 127), (128, 255), (300, 32767), (-1, -128), (-129, -32768)):
        lc.add_sat(whole[:3], amount)
        for a in (whole[:1], whole[-37:], whole.reshape(2, 3, -1)):
            out, expected = np.zeros_like(a), np.clip(a.astype(int) + like, -32768, 32767)
            lc.add_sat(a, amount, out=out)
            calls = python_calls(lambda a=a, like=like, out=out: (lc.add_sat(a, like), lc.add_sat(a, like, out=out)))
            assert calls == ["<lambda>", "function", "function"]
            assert np.array_equal(lc.add_sat(a, like), expected) and np.array_equal(out, expected)
    with pytest.raises(ValueError, match="may not fit i16"):
        lc.add_sat(whole, 32768)
    lc.add_sat(whole[::2], whole[3000:])
    assert "_apply" not in python_calls(lambda: lc.add_sat(whole[::2], whole[3000:]))


def test_small_calls_notice_what_differs():
    x, out = np.float32([0.5, 1.5, -2.5, 300]), np.zeros(4, np.int8)
    for _ in range(2):
        assert lc.convert(x, np.int8, "rte").tolist() == [0, 2, -2, 127]
        assert lc.convert(x, np.int8).tolist() == [0, 1, -2, 127]
        assert lc.convert(x, np.int16).tolist() == [0, 1, -2, 300]
        assert lc.convert(x, np.int8, out=out) is out
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        lc.convert(x, np.int8, out=out)
    with pytest.raises(ValueError, match="broadcast"):
        lc.convert(x, np.int8, out=np.zeros(3, np.int8))
    large = np.uint64([1, 2**63])
    assert [lc.add_sat(large, 2**63).tolist() for _ in range(2)] == [[2**63 + 1, 2**64 - 1]] * 2
    with pytest.raises(ValueError, match="fit u64"):
        lc.add_sat(large, -1)
    assert [lc.add_sat(1, k, out=np.zeros(2, np.int64)).tolist() for k in (2, 3)] == [[3, 3], [4, 4]]
    a = np.arange(100, dtype=np.int16)
    lc.add_sat(a[:50], 1, out=a[50:])
    assert lc.add_sat(a[:-1], 1, out=a[1:]).tolist() == [*range(1, 51), *range(2, 51)]


def test_new_shapes_and_broadcasts_are_launched_without_the_general_checks():
    whole = np.arange(-3000, 3000, dtype=np.int16) * 10

    def operands(size):
        grid, row = whole[: size * 20].reshape(20, size), whole[-size:]
        return [(row, row), (grid, row), (grid, grid[:, :1]), (grid.T, grid.T), (grid[:, ::2], grid[0, ::2])]

    for case in range(5):
        for size in (40, 41, 41, 47):
            a, b = operands(size)[case]
            calls = python_calls(lambda a=a, b=b: lc.add_sat(a, b))
            assert (lc.add_sat(a, b) == np.clip(a.astype(int) + b, -32768, 32767)).all()
            assert size == 40 or not {"bind", "_apply"} & set(calls)
    with pytest.raises(ValueError, match="cannot be broadcast"):
        lc.add_sat(whole[:40], whole[:41])


def test_elementwise():
    names = module(
        """
        @lc.elementwise
        def mix(a: lc.q15, b: lc.q15, share: lc.q15):
            return a + (b - a) * share, a > b
        halve = lc.elementwise(lambda x: x >> SHIFT)
        """,
        SHIFT=1,
    )
    mixed, greater = names["mix"](np.int16([0, 8000]), np.int16([4000, 0]), 0.25)
    assert (mixed.tolist(), greater.tolist()) == ([1000, 6000], [False, True])
    x, out = np.uint8([200, 9]), np.zeros(2, np.uint8)
    for shift in (1, 1, 2):
        names["SHIFT"] = shift
        assert names["halve"](x, out=out).tolist() == [200 >> shift, 9 >> shift]
    assert function("x", "halve(x) + 1", halve=names["halve"])(x).tolist() == [51, 3]


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        ("lc.add_sat(a, 300)", ValueError, "may not fit u8"),
        ("lc.add_sat(a, 2**70)", ValueError, "64 bits"),
        ("lc.add_sat(a, 0.5)", TypeError, "takes integers"),
        ("lc.add_sat(a, a[:2])", ValueError, "cannot be broadcast"),
        ("lc.add_sat(a, a, out=a[:1])", ValueError, "out has the shape"),
        ("lc.add_sat(a, a, out=a.view('i1'))", TypeError, "may not fit i8"),
        ("lc.add_sat(a, a, out=[0, 0, 0])", TypeError, "out must be an array"),
        ("lc.add_sat(a, a, out=np.broadcast_to(a, 3))", ValueError, "read-only"),
        ("lc.convert(a * 1j, lc.u8)", TypeError, "not complex128"),
        ("lc.convert(['a'], lc.u8)", TypeError, "integers and floats"),
        ("lc.convert(a, 'uint7')", TypeError, "not a type"),
        ("lc.convert(a, [lc.u8])", TypeError, "cannot be a sequence"),
        ("lc.convert(a, lc.u8, 'nearest')", ValueError, "rounding must be"),
        ("lc.convert(a, lc.f32, source=lc.q15)", TypeError, "stored as int16"),
        ("lc.mul_fix(a, a, 9)", ValueError, "frac must be from 0 to 8"),
        ("lc.astype(a, lc.u16)", TypeError, "has 2 bytes"),
        ("function('x', 'x')(a, a)", TypeError, "too many"),
    ],
)
def test_wrong_calls(call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        eval(call, globals(), {"a": np.zeros(3, np.uint8)})
    assert isinstance(caught.value, lc.Error)
