"""Users' intrinsics, from Python and from OpenCL C."""

import numpy as np
import pytest
from support.common import need_target
from support.python_sources import kernel

import lanecast as lc

BYTES = "a: lc.Array[lc.i8], b: lc.Array[lc.i8], out: lc.Array[lc.i8]"


def operands(count):
    a, b = np.random.default_rng(count).integers(-128, 128, (2, count), np.int8)
    return a, b, np.zeros(count, np.int8)


@pytest.mark.parametrize("language", ["python", "opencl"])
def test_byte_add_then_word_subtract_on_hvx(language):
    need_target("hvx")
    body = """
        x, y = a.vload(128 * i, "int8x128"), b.vload(128 * i, "int8x128")
        total = lc.intrinsic("llvm.hexagon.V6.vaddb.128B", "int8x128", x, y)
        out.vstore(128 * i, lc.intrinsic("llvm.hexagon.V6.vsubw.128B", "int8x128", total, x))
    """
    source = """typedef char char128 __attribute__((ext_vector_type(128)));
    kernel void k(global const char128 *a, global const char128 *b, global char128 *out) {
        size_t i = get_global_id(0);
        char128 total = __builtin_intrinsic("llvm.hexagon.V6.vaddb.128B", char128, a[i], b[i]);
        out[i] = __builtin_intrinsic("llvm.hexagon.V6.vsubw.128B", char128, total, a[i]);
    }"""
    k = kernel(BYTES, body, "hvx") if language == "python" else lc.Program(source, target="hvx").k
    k[3](*(arrays := operands(384)))
    a, b, out = arrays
    assert (out.view(np.int32) == (a + b).view(np.int32) - a.view(np.int32)).all()
    assert ".b = vadd(" in k.asm()
    assert ".w = vsub(" in k.asm()


def test_masks_are_vectors_of_bool():
    need_target("hvx")
    body = """
        x, y = a.vload(0, "int8x128"), b.vload(0, "int8x128")
        greater = lc.intrinsic("llvm.hexagon.V6.vgtb.128B", lc.vec(bool, 128), x, y)
        out.vstore(0, lc.intrinsic("llvm.hexagon.V6.vmux.128B", x.dtype, greater & (x > 9), x, y))
    """
    a, b, out = operands(128)
    kernel(BYTES, body, "hvx")[1](a, b, out)
    assert (out == np.where((a > b) & (a > 9), a, b)).all()


def test_x86_with_an_immediate():
    need_target("sse4")
    source = """kernel void k(global const char16 *a, global const char16 *b, global char16 *out) {
        char16 sums = __builtin_intrinsic("llvm.x86.sse41.mpsadbw", char16, a[0], b[0], 1);
        out[0] = __builtin_intrinsic("llvm.x86.ssse3.pmul.hr.sw.128", char16, sums, (short8)(16384));
    }"""
    lc.Program(source, target="sse4").k[1](*(arrays := operands(16)))
    a, b = (x.view(np.uint8).astype(int) for x in arrays[:2])
    assert arrays[2].view(np.int16).tolist() == [(abs(a[i : i + 4] - b[4:8]).sum() + 1) // 2 for i in range(8)]


def test_an_overloaded_neon_intrinsic_has_the_lanes_of_its_name():
    need_target("neon")
    body = """
        total = lc.intrinsic("llvm.aarch64.neon.sqadd.v8i16", "int8x16", a.vload(0, "int8x16"), b.vload(0, "int64x2"))
        out.vstore(0, lc.intrinsic("llvm.aarch64.neon.saddlp.v4i32.v8i16", "int8x16", total))
    """
    kernel(BYTES, body, "neon")[1](*(arrays := operands(16)))
    a, b = (x.view(np.int16).astype(int) for x in arrays[:2])
    assert arrays[2].view(np.int32).tolist() == (a + b).clip(-32768, 32767).reshape(4, 2).sum(1).tolist()


def test_a_signature_that_llvm_aborts_on():
    body = "v = a.vload(0, 'int8x64')\nout.vstore(0, lc.intrinsic('llvm.x86.avx512.vpdpbusd.512', v.dtype, v, v, v))"
    vnni = lc.runtime.choice.find_target("avx512").features
    try:
        assert "vpdpbusd" in kernel(BYTES, body, "avx512").asm()
    except lc.CompileError as problem:
        assert "vnni" not in vnni
        assert "cannot compile this call" in str(problem)


@pytest.mark.parametrize(
    ("call", "target", "words"),
    [
        ("'llvm.hexagon.V6.vadd.128B', W, wide, wide", "hvx", "LLVM has no intrinsic"),
        ("'exit\"()', V, v", "sse4", "not the name of an intrinsic"),
        (
            "'llvm.hexagon.V6.vaddb.128B', W, wide, v",
            "hvx",
            r"operand 2 .* is <32 x i32>, with 1024 bits, but i8x16 has 128",
        ),
        ("'llvm.hexagon.V6.vaddb.128B', V, wide, wide", "hvx", "the result of"),
        ("'llvm.hexagon.V6.vaddb.128B', W, wide", "hvx", "takes 2 operands, not 1"),
        ("'llvm.hexagon.V6.vaddb.128B', W, wide, wide", "sse4", "target 'sse4' cannot compile"),
        ("'llvm.x86.ssse3.pshuf.b.128', V, v, v", "sm_80", "target 'sm_80' cannot compile"),
        ("'llvm.x86.avx2.pshuf.b', 'int8x32', wide[:32], wide[:32]", "sse4", "cannot compile"),
        ("'llvm.x86.sse41.mpsadbw', V, v, v, a[0]", "sse4", "operand 3 .* must be a constant"),
        ("'llvm.x86.sse41.mpsadbw', V, v, v, 300", "sse4", "operand 3 .* is i8"),
        ("'llvm.x86.sse2.padds.w', V, v, v", "sse4", "replaced"),
        ("'llvm.x86.rdtsc', lc.u64", "sse4", "only intrinsics on values"),
        ("'llvm.aarch64.neon.sqadd.v8i16', V, v, wide", "neon", "operand 2"),
    ],
)
def test_wrong_calls_are_compile_errors(call, target, words):
    body = f"v, wide = a.vload(0, V), a.vload(0, W)\nout.vstore(0, lc.intrinsic({call}))"
    with pytest.raises(lc.CompileError, match=words) as caught:
        kernel(BYTES, body, target, V="int8x16", W="int8x128").asm()
    assert (caught.value.diagnostics[0].code, caught.value.diagnostics[0].line) == ("intrinsic", 4)


def test_the_interpreter_refuses():
    with pytest.raises(lc.CompileError, match="the interpreter cannot run"):
        kernel(BYTES, "out[i] = lc.intrinsic('llvm.ctpop.i8', lc.i8, a[i])")[1](*operands(1))
