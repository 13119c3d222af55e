"""The x86 instructions that the expansions of conversions and fixed-point operations are built from."""

from collections.abc import Iterator

from ..ir import F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Intrinsic, Rounding
from .description import Row

BLOCK_BYTES = 16  # Packs and most shuffles treat a wider register as several of this size.
# The rounding field of an instruction's immediate.
_MODES = ("rte", "rtn", "rtp", "rtz")
_NO_EXCEPTIONS = 8

LACKS_AVX512 = frozenset(("add_sat", lane) for lane in (I32, I64))
LACKS_AVX2 = LACKS_AVX512 | {("convert", I64)}
LACKS_SSE4 = LACKS_AVX2 | {("fma", F32), ("fma", F64), ("convert", F16)}


def rows(bits: int) -> Iterator[Row]:
    """Yield the rows for registers of one width."""
    for lane, asm, names in (
        (I64, "pmuldq", ("sse41.pmuldq", "avx2.pmul.dq", "avx512.pmul.dq.512")),
        (U64, "pmuludq", ("sse2.pmulu.dq", "avx2.pmulu.dq", "avx512.pmulu.dq.512")),
    ):
        type = lane.vector(bits // 64)
        intrinsic = Intrinsic(f"llvm.x86.{names[bits // 256]}", type, (I32.vector(bits // 32),) * 2)
        yield Row("mul_halves", type, (type, type), asm, intrinsic)
    for lane, asm in ((I8, "packsswb"), (U8, "packuswb"), (I16, "packssdw"), (U16, "packusdw")):
        result = lane.vector(bits // lane.bits)
        operands = (lane.as_int(signed=True, bits=2 * lane.bits).vector(result.lanes // 2),) * 2
        name = (f"sse41.{asm}" if lane is U16 else f"sse2.{asm}.128", f"avx2.{asm}", f"avx512.{asm}.512")[bits // 256]
        yield Row("pack", result, operands, asm, Intrinsic(f"llvm.x86.{name}", result, operands), BLOCK_BYTES)
    yield from _with_rounding_operand() if bits == 512 else _with_fixed_rounding(bits)


def _with_fixed_rounding(bits: int) -> Iterator[Row]:
    floats, words = F32.vector(bits // 32), I32.vector(bits // 32)
    for mode, asm, names in (
        ("rte", "cvtps2dq", ("sse2.cvtps2dq", "avx.cvt.ps2dq.256")),
        ("rtz", "cvttps2dq", ("sse2.cvttps2dq", "avx.cvtt.ps2dq.256")),
    ):
        intrinsic = Intrinsic(f"llvm.x86.{names[bits // 256]}", words, (floats,))
        yield Row("convert_or_min", words, (floats,), asm, intrinsic, Rounding(mode, True))
    if bits == 256:
        intrinsic = Intrinsic("llvm.x86.vcvtps2ph.256", I16.vector(8), (floats, I32))
        for field, mode in enumerate(_MODES):
            yield Row("convert", F16.vector(8), (floats,), "cvtps2ph", intrinsic, Rounding(mode), immediates=(field,))


def _with_rounding_operand() -> Iterator[Row]:
    """Yield AVX-512's conversions. Their intrinsics are masked, so each gets a full mask and zeros to merge with."""
    floats, words, halves = F32.vector(16), I32.vector(16), I16.vector(16)
    to_words = Intrinsic("llvm.x86.avx512.mask.cvtps2dq.512", words, (floats, words, I16, I32))
    to_halves = Intrinsic("llvm.x86.avx512.mask.vcvtps2ph.512", halves, (floats, I32, halves, I16))
    for field, mode in enumerate(_MODES):
        how, static = Rounding(mode), field | _NO_EXCEPTIONS
        clamping = how._replace(saturate=True)
        yield Row("convert_or_min", words, (floats,), "cvtps2dq", to_words, clamping, immediates=(0, -1, static))
        yield Row("convert", F16.vector(16), (floats,), "cvtps2ph", to_halves, how, immediates=(field, 0, -1))
        if mode == "rte":
            continue
        for source, result, asm in (
            (I32, F32, "cvtdq2ps"),
            (U32, F32, "cvtudq2ps"),
            (I64, F64, "cvtqq2pd"),
            (U64, F64, "cvtuqq2pd"),
        ):
            lanes = 512 // source.bits
            operand, made = source.vector(lanes), result.vector(lanes)
            name = f"{'s' if source.signed else 'u'}itofp.round.v{lanes}{result}.v{lanes}i{source.bits}"
            intrinsic = Intrinsic(f"llvm.x86.avx512.{name}", made, (operand, I32))
            yield Row("convert", made, (operand,), asm, intrinsic, how, immediates=(static,))
