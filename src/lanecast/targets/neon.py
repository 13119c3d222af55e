"""AArch64 with NEON. Widening sums, and products that add to a total, have no rows because LLVM finds them itself."""

from collections.abc import Iterator
from typing import Any

from ..ir import F32, F64, I8, I16, I32, SATURATE, U8, U16, U32, WRAP, Intrinsic, Rounding, Type
from .common import filled, registers
from .costs import NEON_PRICES
from .description import Row, Target, has_small_count
from .rules import both_signs

_WIDTHS = (64, 128)
_CONVERSIONS = {"rte": "n", "rtz": "z", "rtp": "p", "rtn": "m", "rna": "a"}


def _intrinsic(name: str, result: Type, *operands: Type) -> Intrinsic:
    """LLVM completes an overloaded name from the types."""
    return Intrinsic(f"llvm.aarch64.neon.{name}", result, operands)


def _row(op: str, result: Type, operands: tuple[Type, ...], asm: str, **more: Any) -> Row:
    return Row(op, result, operands, asm, _intrinsic(asm, result, *operands), **more)


def _lane_wise(bits: int) -> Iterator[Row]:
    for type in (filled(lane, bits) for lane in (I8, U8, I16, U16, I32, U32)):
        sign, both = "s" if type.signed else "u", (type, type)
        yield _row("average", type, both, f"{sign}hadd", attr=Rounding("rtn"))
        yield _row("average", type, both, f"{sign}rhadd", attr=Rounding("rhu"))
        yield _row("abs_diff", type.as_int(signed=False), both, f"{sign}abd")
        # It shifts left, and so right by a negative count.
        yield _row("shr_round", type, both, f"{sign}rshl", attr=Rounding("rhu"), guard=has_small_count, packing="a -b")
        if type.signed and type.bits > 8:
            yield _row("mul_fix", type, both, "sqdmulh", attr=Rounding("rtn", True, type.bits - 1))
            yield _row("mul_fix", type, both, "sqrdmulh", attr=Rounding("rhu", True, type.bits - 1))


def _float_conversions() -> Iterator[Row]:
    for source in (F32, F64, F32.vector(2), F32.vector(4), F64.vector(2)):
        for result in both_signs(source.as_int(signed=True)):
            for mode, letter in _CONVERSIONS.items():
                asm = f"fcvt{letter}{'s' if result.signed else 'u'}"
                yield _row("convert", result, (source,), asm, attr=Rounding(mode, True))


def _dots() -> Iterator[Row]:
    for lane in (I8, U8):
        sign, whole, half = "s" if lane.signed else "u", filled(lane), filled(lane, 64)
        call = _intrinsic(f"{sign}dot", filled(I32), filled(I32), whole, whole)
        yield Row("dot", filled(I32), (whole, whole), f"{sign}dot", call, packing="z a b", needs="dotprod")
        products = _intrinsic(f"{sign}mull", filled(I16), half, half)
        call = _intrinsic(f"{sign}addlp", filled(I32), filled(I16))
        yield Row("dot", filled(I32), (half, half), f"{sign}addlp", call, packing="a b, r", before=products)


def _products() -> Iterator[Row]:
    """Yield the widening multiplications. Given a plain one by a power of two, LLVM would use a shift and an add."""
    for half in (filled(lane, 64) for lane in (U8, I8, U16, I16, U32, I32)):
        for result in both_signs(half.with_bits(2 * half.bits)):
            yield _row("mul", result, (half, half), "smull" if half.signed else "umull")


def _narrowing() -> Iterator[Row]:
    for wide in (filled(I32.as_int(signed, bits)) for bits in (16, 32, 64) for signed in (True, False)):
        narrow, counts = wide.with_bits(wide.bits // 2), range(1, wide.bits // 2 + 1)
        yield Row("convert", filled(narrow.lane), (wide.vector(2 * wide.lanes),), "uzp1", attr=WRAP)
        yield _row("shr_narrow", narrow, (wide, I32), "rshrn", attr=Rounding("rhu"), counts=counts)
        for result in both_signs(narrow)[not wide.signed :]:
            sign, end = "s" if wide.signed else "u", "n" if result is narrow else "un"
            yield _row("convert", result, (wide,), f"{sign}qxt{end}", attr=SATURATE)
            for mode, name in (("rtn", "shr"), ("rhu", "rshr")):
                # Taking the upper halves of two registers is one `uzp2`.
                able = counts[:-1] if mode == "rtn" and result is narrow else counts
                how = Rounding(mode, True)
                yield _row("shr_narrow", result, (wide, I32), f"{sign}q{name}{end}", attr=how, counts=able)


_BYTES = filled(U8)

NEON = Target(
    "neon",
    "aarch64-unknown-linux-gnu",
    "generic",
    "+neon,+reserve-x18",  # Android, Apple's systems and Windows keep that register for themselves.
    registers(*_WIDTHS),
    (
        *(row for bits in _WIDTHS for row in _lane_wise(bits)),
        *_float_conversions(),
        *_dots(),
        Row("look_up", _BYTES, (_BYTES, _BYTES), "tbl", _intrinsic("tbl1", _BYTES, _BYTES, _BYTES), attr=16),
    ),
    summary="AArch64 with NEON, 128-bit vectors",
    fused_rows=lambda: (*_products(), *_narrowing()),
    interleaves=(3, 4, 2),
    register_passes=("chained_dots", "shared_registers"),
    has_cheap_windows=True,
    prices=NEON_PRICES._replace(longest_vector=16, parts_at_once=2, for_totals=8),
    live_vectors=24,
    runs_in_order=True,
)
