"""`__bf16` and the narrow formats in OpenCL C."""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn, float8_e8m0fnu, int4

import lanecast as lc

X = np.random.default_rng(8).normal(0, 200, 64).astype(np.float32)


def test_bf16_rounds_each_operation():
    program = lc.Program("""
    typedef __bf16 pair __attribute__((ext_vector_type(2)));
    kernel void k(global const __bf16 *a, __bf16 s, global pair *out, global const float *x, global float *wide) {
        size_t i = get_global_id(0);
        __bf16x2 v = vload2(i, a);
        out[i] = v * s + convert_bf16x2_rte(vload2(i, x));
        wide[i] = a[i] * 0.1f + fabs(as_bf16((ushort)0xC040));
    }""")
    a, out, wide = X[::-1].astype(bfloat16), np.zeros((32, 2), bfloat16), np.zeros(32, np.float32)
    for s in (3, 1.1, bfloat16(0.3), 3):
        program.k[32](a, s, out, X, wide)
        assert (out.ravel() == a * bfloat16(s) + X.astype(bfloat16)).all()
    assert (wide == a[:32].astype(np.float32) * np.float32(0.1) + 3).all()


def test_a_narrow_format_stores_a_number():
    program = lc.Program("""
    typedef __float8_e4m3fn fp8;
    constant __float4_e2m1fn steps[2] = {0.5f, -7};
    fp8 twice(fp8 x) { return 2 * x; }
    kernel void k(global const float *x, fp8 gain, global fp8 *a, global fp8 *b, global fp8 *c, global float *out) {
        size_t i = get_global_id(0);
        a[i] = x[i];
        b[i] = convert_float8_e4m3fn_sat(x[i]);
        c[i] = twice(b[i] < 0 ? gain : __builtin_convert(1.2f, fp8, LC_RTZ, 1));
        c[i] += 1;
        c[i]++;
        out[i] = fabs(b[i]) * steps[i & 1] + as_uchar(b[i]) + as_i4((uchar)0x3E) * (int)sizeof(b[i]) + (__u4)x[i];
    }""")
    (a, b, c), out = np.zeros((3, 64), float8_e4m3fn), np.zeros(64, np.float32)
    program.k[64](X, -3, a, b, c, out)
    assert a.tobytes() == X.astype(float8_e4m3fn).tobytes() and np.isnan(a).any()
    assert b.tobytes() == X.clip(-448, 448).astype(float8_e4m3fn).tobytes()
    assert (c == np.where(X < 0, -4, 4)).all()
    wanted = np.abs(b.astype(float)) * np.tile([0.5, -6], 32) + b.view(np.uint8) - 2 + X.clip(0, 15).astype(int)
    assert (out == wanted).all()


def test_a_struct_has_their_dtypes():
    program = lc.Program("""
    typedef struct { __float8_e8m0fnu scale; __float4_e2m1fn value; __i4 count; __bf16 bias; } block;
    kernel void k(global const block *p, global float *out) { *out = p->scale * p->value * p->count + p->bias; }""")
    blocks, out = np.zeros(1, program.dtype("block")), np.zeros(1, np.float32)
    assert [blocks.dtype[k] for k in range(4)] == [float8_e8m0fnu, float4_e2m1fn, int4, bfloat16]
    blocks[0] = 8.0, 1.5, -3, 0.25
    for _ in range(2):
        program.k[1](blocks, out)
    assert out[0] == -35.75


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("*p & 1", "does not apply to 'float'"),
        ("*p = (float2)1", "cannot convert 'float2' to '__float8_e5m2'"),
        ("vload4(0, p)", "must point to numbers"),
        ("convert_bf16_sat(1.f)", "cannot saturate"),
    ],
)
def test_refusals(code, message):
    with pytest.raises(lc.CompileError, match=message):
        lc.Program(f"kernel void k(global __float8_e5m2 *p) {{ {code}; }}")


def test_the_command_line_reads_and_prints_their_values(command_line):
    Path("k.cl").write_text("kernel void k(global __float8_e4m3fn *a, global __i4 *n, __bf16 s) { *a *= *n * s; }")
    np.save("n.npy", np.array([-3], int4))
    assert command_line("run k.cl --global 1 a=1.5,3 n=n.npy s=2") == (0, "a = [-9.,  3.]\n")
