"""x86-64 with SSE4.1, AVX2 or AVX-512. Each has the instructions of the one before, and wider registers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..analysis import ranges
from ..ir import BOOL, F32, I8, I16, I32, U8, U16, U32, Intrinsic, Rounding, Type
from . import x86_numerics
from .common import registers
from .costs import AVX2_PRICES, AVX512_PRICES
from .description import PACKED_WORDS, BlockPrices, Row, Target

TRIPLE = "x86_64-unknown-linux-gnu"


def _rows(bits: int) -> Iterator[Row]:
    def row(op: str, attr: Rounding | int | None, types: tuple[Type, ...], asm: str, *names: str) -> Row:
        """The types are the result's lane, then the operands'. The names are for 128, 256 and 512 bits."""
        result, *operands = (lane.vector(bits // lane.bits) for lane in types)
        intrinsic = Intrinsic(f"llvm.x86.{names[bits // 256]}", result, tuple(operands))
        return Row(op, result, tuple(operands), asm, intrinsic, attr)

    def usual(name: str) -> tuple[str, ...]:
        return f"sse2.{name}", f"avx2.{name}", f"avx512.{name}.512"

    yield from x86_numerics.rows(bits)
    rounding_multiply = "ssse3.pmul.hr.sw.128", *usual("pmul.hr.sw")[1:]
    yield row("mul_fix", Rounding("rhu", frac=15), (I16,) * 3, "pmulhrsw", *rounding_multiply)
    yield row("mul_fix", Rounding("rtn", frac=16), (I16,) * 3, "pmulhw", *usual("pmulh.w"))
    yield row("mul_fix", Rounding("rtn", frac=16), (U16,) * 3, "pmulhuw", *usual("pmulhu.w"))
    yield row("average", Rounding("rhu"), (U8,) * 3, "pavgb", *usual("pavg.b"))
    yield row("average", Rounding("rhu"), (U16,) * 3, "pavgw", *usual("pavg.w"))
    yield row("dot", None, (I32, I16, I16), "pmaddwd", *usual("pmadd.wd")[:2], "avx512.pmaddw.d.512")
    byte_dot = row(
        "dot", None, (I16, U8, I8), "pmaddubsw", "ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"
    )
    yield replace(byte_dot, guard=ranges.cannot_wrap)  # The instruction saturates.
    yield row("look_up", 16, (U8,) * 3, "pshufb", "ssse3.pshuf.b.128", *usual("pshuf.b")[1:])
    if bits > 128:
        words, *bytes_ = (lane.vector(bits // lane.bits) for lane in (I32, U8, I8))
        call = Intrinsic(f"llvm.x86.avx512.vpdpbusd.{bits}", words, (words, *bytes_))
        feature = "avxvnni" if bits == 256 else "avx512vnni"
        yield Row("dot", words, tuple(bytes_), "vpdpbusd", call, packing="z a b", needs=feature)
        yield row("look_up", bits // 32, (U32,) * 3, "vperm", "", "avx2.permd", "avx512.permvar.si.512")
    if bits == 512:
        yield row("look_up", 32, (U16,) * 3, "vpermw", "", "", "avx512.permvar.hi.512")
        yield replace(row("look_up", 64, (U8,) * 3, "vpermb", "", "", "avx512.permvar.qi.512"), needs="avx512vbmi")
    else:
        yield row(
            "convert_in_range", Rounding("rte", True), (I32, F32), "cvtps2dq", "sse2.cvtps2dq", "avx.cvt.ps2dq.256"
        )


_SSE4 = ("ssse3", "sse4.1")
_AVX2 = (*_SSE4, "sse4.2", "popcnt", "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

SSE4 = Target(
    "sse4",
    TRIPLE,
    "x86-64",
    "+sse4.1",
    registers(128),
    tuple(_rows(128)),
    summary="x86-64 with SSE4.1, 128-bit vectors",
    cpu_features=frozenset(_SSE4),
    lacks=x86_numerics.LACKS_SSE4,
    streams=True,
    code_line=64,
    block_bytes=x86_numerics.BLOCK_BYTES,
    shifts_beat_shuffles=True,
    pairs_products=True,
    # Knowing that the low lane of a word is small, LLVM may use the whole word as an index.
    hidden_from_llvm=PACKED_WORDS,
)
AVX2 = replace(
    SSE4,
    name="avx2",
    cpu="x86-64-v3",
    features="",
    legal=registers(128, 256),
    rows=(*SSE4.rows, *_rows(256)),
    summary="x86-64 with AVX2 and FMA, 256-bit vectors",
    cpu_features=frozenset(_AVX2),
    prices=AVX2_PRICES,
    spill_alignment=32,
    layout_passes=("by_blocks",),
    register_passes=("block_shuffles", "chained_dots"),
    blockwise_bits=frozenset({8, 16, 32, 64}),
    block_prices=BlockPrices(load=0.75, store=1, permute=0.5, narrowing=1.5, widening=0.25, later_widening=-0.5),
    masked_store_bits=frozenset({32, 64}),
    lacks=x86_numerics.LACKS_AVX2,
)
AVX512 = replace(
    AVX2,
    name="avx512",
    cpu="x86-64-v4",
    features="-prefer-256-bit",
    legal=registers(128, 256, 512) | {BOOL.vector(1 << n) for n in range(1, 7)},
    rows=(*(row for row in AVX2.rows if row.op != "convert_in_range"), *_rows(512)),
    summary="x86-64 with AVX-512, 512-bit vectors",
    cpu_features=frozenset(_AVX512),
    has_mask_registers=True,
    prices=AVX512_PRICES,
    spill_alignment=64,
    lacks=x86_numerics.LACKS_AVX512,
    blockwise_bits=frozenset({8}),
    gather_bits=frozenset({32, 64}),
    masked_store_bits=frozenset({8, 16, 32, 64}),
)

# What has been measured on a chip that departs from its target, by LLVM's name for it.
TUNING: dict[str, dict[str, Any]] = {
    "znver3": {"streams_in_parts": True},  # It saves up to two fifths of a stream's time here, but doubles it on Zen 5.
    "znver5": {"gather_bits": frozenset()},  # Loading each lane by itself is up to 1.5 times as fast.
}
