"""The narrow formats in Python: arithmetic, stores, packed views and array functions."""

import importlib
from pathlib import Path

import gguf
import numpy as np
import pytest
from emulators import simulated_gpu
from ml_dtypes import float4_e2m1fn, float8_e4m3fn, float8_e5m2, float8_e8m0fnu, int4, uint4
from support.common import need_target
from support.python_sources import function, kernel

import lanecast as lc

BYTES = np.random.default_rng(4).integers(0, 256, 4096, dtype=np.uint8)


def unpacked(data, dtype):
    return np.stack([data & 15, data >> 4], axis=-1).reshape(*data.shape[:-1], -1).view(dtype)


def packed(elements):
    codes = elements.view(np.uint8)
    return codes[..., ::2] | codes[..., 1::2] << 4


@pytest.mark.parametrize("dtype", [int4, uint4, float4_e2m1fn])
def test_a_packed_view_reads_the_low_half_first(dtype):
    data, out = BYTES[:300].reshape(6, 50)[::2, 3:], np.zeros((3, 94), np.float32)
    body = "w, y = data.view(T), lc.global_id(1)\nout[y, i] = w[y, -1 - i] * lc.f32(w.shape[1])"
    kernel("data: lc.Array[lc.u8], out: lc.Array[lc.f32]", body, "host", T=dtype)[94, 3](data, out)
    assert (out == unpacked(data, dtype).astype(np.float32)[:, ::-1] * 94).all()


STORES = {
    "one half each": (1, "q[i] = lc.convert(x[i], T)", False),
    "both halves": (2, "q[2 * i + 1] = lc.convert(x[2 * i + 1], T)\nq[2 * i] = lc.convert(x[2 * i], T)", True),
    "a short loop": (8, "for k in range(8 * i, 8 * i + 8):\n    q[k] = lc.convert(x[k], T)", None),
    "two runs": (8, "for k in range(4):\n    for j in 8 * i + k, 8 * i + k + 4:\n        q[j] = T(x[j])", True),
    "odd lengths": (3, "for k in range(3):\n    q[3 * i + k] = T(x[3 * i + k])", False),
    "vectors": (8, "data.view(lc.vec(T, 8))[i] = lc.convert(x.vload(8 * i, 'f32x8'), T)", True),
    "vstore": (3, "q.vstore(3 * i, lc.convert(x.vload(3 * i, 'f32x3'), T))", False),
    "read back": (2, "q[2 * i] = T(x[2 * i + 1])\nq[2 * i + 1] = q[2 * i]\nq[2 * i] = T(x[2 * i])", None),
}


@pytest.mark.parametrize("way", STORES)
def test_stores_to_a_packed_view(way):
    (each, body, is_plain), dtype = STORES[way], (int4, uint4, float4_e2m1fn)[len(way) % 3]
    wanted = unpacked(np.tile(BYTES, 48), dtype)
    made = kernel("x: lc.Array[lc.f32], data: lc.Array[lc.u8]", f"q = data.view(T)\n{body}", "host", T=dtype)
    data = np.full(wanted.size // 2 + 4, 0xA5, np.uint8)
    made[wanted.size // each](wanted.astype(np.float32), data)
    assert (data[:-4] == packed(wanted)).all() and (data[-4:] == 0xA5).all()
    assert is_plain in (None, "atomic" not in made.ir("optimise"))


@pytest.mark.parametrize("target", ["interp", "neon", "hvx", "sm_90"])
def test_a_store_keeps_the_other_half(target):
    body = "data.view(lc.i4)[3 * i] = -2\nrow = lc.private_array(2, lc.u8)\nrow.view(lc.u4)[i % 4] = 9\nout[i] = row[1]"
    data, out = BYTES[:60].copy(), np.zeros(40, np.uint8)
    wanted = unpacked(data, int4)
    wanted[::3] = -2
    with simulated_gpu.standing_in(target):
        need_target(target)
        kernel("data: lc.Array[lc.u8], out: lc.Array[lc.u8]", body, target)[40](data, out)
    assert (data == packed(wanted)).all() and out.tolist() == [0, 0, 9, 0x90] * 10


def test_a_packed_view_is_checked():
    made = kernel("data: lc.Array[lc.u8], out: lc.Array[lc.i32]", "out[0] = data.view(lc.i4)[i]")
    with pytest.raises(lc.BoundsError, match="6"):
        made[7](BYTES[:3], np.zeros(1, np.int32))


def test_packed_weights_multiply_as_integers():
    body = "w, total = data.view(lc.i4), 0\nfor k in range(len(x)):\n    total += w[i, k] * x[k]\nout[i] = total"
    data, x, out = BYTES.reshape(16, -1), BYTES[:512].view(np.int8), np.zeros(16, np.int32)
    kernel("data: lc.Array[lc.u8], x: lc.Array[lc.i8], out: lc.Array[lc.i32]", body, "host")[16](data, x, out)
    assert (out == unpacked(data, int4).astype(int) @ x.astype(int)).all()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("f[i] = f[i] * 2", "f32 may lose digits as float8_e4m3fn"),
        ("f[i] = lc.float8_e5m2(1)", "float8_e5m2 may lose digits as float8_e4m3fn"),
        ("n[i] = n[i] + 1", "may not fit i4"),
        ("n[i] = 8", "8 does not fit i4"),
        ("n[i] = f[i]", "does not become i4 by itself"),
        ("f[i] = f[i] & 1", "'&' does not take float8_e4m3fn"),
        ("f.view(lc.i4).view(lc.u8)", "is packed"),
        ("f.view(lc.i4).vload(0, lc.u32)", "is packed"),
        ("w = n if i else f.view(lc.i4)\nw[0] = 0", "packed view does not mix"),
        ("lc.convert(f[i], 'int4')", "write lc.i4"),
        ("lc.atomic_xchg(f, 0, 1.0)", "an array of integers"),
    ],
)
def test_refusals(body, message):
    with pytest.raises(lc.CompileError, match=message):
        kernel("f: lc.Array[lc.float8_e4m3fn], n: lc.Array[lc.i4]", body).ir()


def test_arithmetic_is_done_in_a_wider_type():
    x = np.array([448, 0.875, -20], float8_e4m3fn)
    assert function("a, b", "a * b + 0.001")(x, x).tolist() == (x.astype("f") ** 2 + np.float32(0.001)).tolist()
    assert function("a", "-a * a")(np.array([-8, 7], int4)).tolist() == [-64, -49]
    assert lc.add_sat(np.array([-8, 7, 1], int4), 3).tolist() == [-5, 7, 4]
    chosen = lc.where([True, False, True], x, x[::-1])
    assert chosen.dtype == x.dtype and chosen.tobytes() == x.tobytes()


def test_a_variable_may_be_narrow_on_only_some_paths():
    body = "v = x[i]\nif i:\n    v = 0.3\nfor k in range(i):\n    v = v * x[k]\nout[i] = v\nback[i] = max(x[i], 0.3)"
    x, out, back = np.array([3, -2, 5], float8_e4m3fn), np.zeros(3, np.float32), np.zeros(3, lc.float8_e4m3fn)
    kernel("x: lc.Array[T], out: lc.Array[lc.f32], back: lc.Array[T]", body, T=float8_e4m3fn)[3](x, out, back)
    assert out.tolist() == [3, np.float32(0.3) * 3, np.float32(0.3) * 3 * -2] and back.tolist() == [3, 0.3125, 5]


def test_a_copy_keeps_every_code():
    codes = np.arange(256, dtype=np.uint8)
    assert function("a", "(lambda x: x)(a)", "host")(codes.view(float8_e5m2)).tobytes() == codes.tobytes()


@pytest.mark.parametrize(
    ("x", "type", "settings", "wanted"),
    [
        (np.float32([1000, -np.inf, 1.0625]), float8_e4m3fn, {}, [448, -448, 1]),
        (np.float64([1.0625 + 2**-40, 1e-300]), "float8_e4m3fn", {}, [1.125, 0]),
        (np.float64([1e-300, -1e300]), lc.float8_e5m2, {"rounding": "rtp", "saturate": False}, [2**-16, -57344]),
        (np.int64([3 << 60, (3 << 60) - 1, 0, -5]), float8_e8m0fnu, {}, [2.0**62, 2.0**61, 2.0**-127, 2.0**-127]),
        (np.float32([3, 6]), float8_e8m0fnu, {"rounding": "rte"}, [2, 8]),
        (np.int32([2**30 + 1, 5 << 28]), float4_e2m1fn, {"source": lc.fixed(32, 28)}, [4, 4]),
        (np.int32([(5 << 28) + 1]), float4_e2m1fn, {"source": lc.fixed(32, 28)}, [6]),
        (np.array([0.875, 200], float8_e4m3fn), float4_e2m1fn, {"rounding": "rtz"}, [0.5, 6]),
        (np.array([2.5, -200], float8_e4m3fn), lc.i8, {"rounding": "rna"}, [3, -128]),
        (np.uint8([0x7E, 0x81]), lc.f16, {"source": float8_e4m3fn}, [448, -(2**-9)]),
        (np.float32([-8.5, 6.5, 99, np.nan]), lc.i4, {"rounding": "rhu"}, [-8, 7, 7, 0]),
        (np.uint32([9, 2**32 - 1]), lc.i4, {}, [7, 7]),
        (np.int16([-1, 300]), lc.u4, {"saturate": False}, [15, 12]),
        (np.array([-8, 7], int4), lc.u4, {}, [0, 7]),
        (np.array([True, False]), lc.float6_e2m3fn, {}, [1, 0]),
    ],
)
def test_convert(x, type, settings, wanted):
    result = lc.convert(x, type, **settings)
    assert result.dtype == np.dtype(type) and result.astype(np.float64).tolist() == wanted


def test_values_as_arguments_and_constants():
    names = {"T": float8_e4m3fn, "TABLE": np.array([-3, 5], int4), "HALF": float4_e2m1fn(0.5)}
    made = kernel("a: T, n: lc.i4, out: lc.Array[lc.f32]", "out[i] = a * n * TABLE[i] + HALF", "host", **names)
    for a in (1.1, float8_e4m3fn(1.125), lc.float8_e4m3fn(1.125), np.uint8(0x39)):
        made[2](a, -2, out := np.zeros(2, np.float32))
        assert out.tolist() == [7.25, -10.75]
    for a, n in ((500.0, 0), (1, 8), (1, 0.5)):
        with pytest.raises(ValueError, match="cannot hold"):
            made[2](a, n, out)
    assert lc.convert(1000.0, float8_e4m3fn) == float8_e4m3fn(448)


def test_out_must_hold_the_result():
    x = np.float32([1.5, 300])
    assert lc.convert(x, float8_e4m3fn, out=np.empty(2, np.float16)).tolist() == [1.5, 288]
    assert lc.convert(x, float8_e4m3fn, out=np.empty(2, np.uint8)).tolist() == [0x3C, 0x79]
    for call in (
        lambda: lc.convert(x, float8_e8m0fnu, out=np.empty(2, np.float16)),
        lambda: lc.convert(x, lc.i8, out=np.empty(2, float8_e4m3fn)),
        lambda: lc.convert(x, lc.i8, out=np.empty(2, int4)),
    ):
        with pytest.raises(TypeError):
            call()


def test_the_name_int4_stays_a_vector():
    assert lc.vec_step("int4") == 4 and lc.vec_step(int4) == lc.vec_step("i4") == 1
    with pytest.raises(TypeError, match=r"write lc\.u4"):
        lc.convert(np.float32([1, 2]), "uint4")


def test_the_memory_of_a_large_result_is_reused_only_once_every_view_is_gone():
    codes = np.full((1 << 12, 1 << 11), 0x38, np.uint8).view(float8_e4m3fn)
    view = lc.convert(codes, lc.f32)[5:].T
    second = lc.convert(codes.T, lc.f32)
    assert not np.may_share_memory(view, second) and second.flags.f_contiguous and second.flags.writeable
    address = second.ctypes.data
    del second
    third = lc.convert(codes.view(float8_e5m2), lc.f32)
    assert third.ctypes.data == address and (third == 0.5).all() and (view == 1).all()


def test_the_example_gives_the_bytes_of_gguf(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    rng = np.random.default_rng(0)
    ties = rng.integers(-24, 25, (8, 256)) / 4
    below_powers = np.nextafter(np.float32(2) ** rng.integers(-30, 9, (1, 8)), 0, dtype="f").repeat(32, axis=1)
    matrix = np.concatenate([rng.normal(0, 0.02, (8, 256)), ties, below_powers, 0 * ties[:1]]).astype(np.float32)
    for name, scheme in importlib.import_module("quantise").SCHEMES.items():
        blocks, kind = scheme.quantise(matrix), gguf.GGMLQuantizationType[name]
        assert blocks.tobytes() == gguf.quantize(matrix, kind).tobytes(), name
        assert np.allclose(scheme.multiply(blocks, matrix[9]), gguf.dequantize(blocks, kind) @ matrix[9], atol=1e-3)


def test_a_class_with_a_dtype_is_a_type():
    like_those_of_jax = type("float8_e5m2", (), {"dtype": np.dtype(float8_e5m2)})
    assert lc.convert(np.float32([1.1]), like_those_of_jax).tobytes() == b"\x3c"
