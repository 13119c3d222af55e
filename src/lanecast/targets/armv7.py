"""Armv7-A with NEON and VFPv3, which is what every such chip has. Floats stay scalar, as NEON flushes denormals."""

from collections.abc import Iterator
from typing import Any

from ..ir import F16, F32, F64, I8, I16, I32, SATURATE, U8, U16, U32, Intrinsic, Rounding, Type
from .arm_floats import conversions, vector_conversions
from .common import INTEGERS, filled, registers
from .costs import NEON_PRICES
from .description import MASK_LANES, Row, Target, has_small_count
from .rules import both_signs

_NARROW = (I8, U8, I16, U16, I32, U32)


def _call(name: str, result: Type, *operands: Type) -> Intrinsic:
    return Intrinsic(f"llvm.arm.neon.{name}", result, operands)


def _sign(type: Type) -> str:
    return "s" if type.signed else "u"


def _row(op: str, result: Type, operands: tuple[Type, ...], asm: str, name: str = "", **more: Any) -> Row:
    """Most intrinsics are named by the mnemonic and the operands' sign."""
    return Row(op, result, operands, asm, _call(name or asm + _sign(operands[0]), result, *operands), **more)


def _lane_wise() -> Iterator[Row]:
    for type in (filled(lane, bits) for bits in (64, 128) for lane in _NARROW):
        both, up = (type, type), Rounding("rhu")
        yield _row("average", type, both, "vhadd", attr=Rounding("rtn"))
        yield _row("average", type, both, "vrhadd", attr=up)
        yield _row("abs_diff", type.as_int(signed=False), both, "vabd")
        # It shifts left, and so right by a negative count.
        shift = f"vrshift{_sign(type)}"
        yield _row("shr_round", type, both, "vrshl", shift, attr=up, guard=has_small_count, packing="a -b")
        for mode, name in (("rtn", "vqdmulh"), ("rhu", "vqrdmulh")) if type.signed and type.bits > 8 else ():
            yield _row("mul_fix", type, both, name, name, attr=Rounding(mode, True, type.bits - 1))


def _dots() -> Iterator[Row]:
    """A widening product, and then the sums of its pairs of lanes."""
    for half in (filled(lane, 64) for lane in (I8, U8)):
        products, sums = half.with_bits(16), filled(I32)
        before = _call(f"vmull{_sign(half)}", products, half, half)
        first = _call(f"vpaddl{_sign(half)}", sums, products)
        yield Row("dot", sums, (half, half), "vpaddl", first, packing="a b, r", before=before)
        further = _call(f"vpadal{_sign(half)}", sums, sums, products)
        yield Row("+dot", sums, (sums, half, half), "vpadal", further, packing="b c, a r", before=before)


def _changes_of_width() -> Iterator[Row]:
    for narrow in (filled(lane, 64) for lane in _NARROW):
        wide, counts = narrow.with_bits(2 * narrow.bits), range(1, narrow.bits + 1)
        for result in both_signs(wide):
            yield _row("mul", result, (narrow, narrow), "vmull")
        shifts = [("vrshrn", "vrshiftn", narrow, Rounding("rhu"))]
        for result in both_signs(narrow)[not wide.signed :]:
            end, signs = ("n", _sign(wide)) if result is narrow else ("un", "su")
            yield _row("convert", result, (wide,), f"vqmov{end}", f"vqmovn{signs}", attr=SATURATE)
            for mode, start in (("rtn", "vq"), ("rhu", "vqr")):
                shifts.append((f"{start}shr{end}", f"{start}shiftn{signs}", result, Rounding(mode, True)))
        for asm, name, result, how in shifts:
            call = _call(name, result, wide, wide)
            yield Row("shr_narrow", result, (wide, I32), asm, call, how, packing="a -b", counts=counts)


_BYTES = filled(U8, 64)

ARMV7 = Target(
    "armv7",
    "armv7a-unknown-linux-gnueabihf",
    "generic",
    "+neon,+vfp3",
    registers(64, 128, lanes=INTEGERS),
    (
        *_lane_wise(),
        *conversions(F32, F64),
        *vector_conversions(),
        *(row for row in _dots() if row.op == "dot"),
        Row("look_up", _BYTES, (_BYTES, _BYTES), "vtbl", _call("vtbl1", _BYTES, _BYTES, _BYTES), attr=8),
    ),
    summary="Armv7-A with NEON, 128-bit vectors",
    fused_rows=lambda: (*_changes_of_width(), *(row for row in _dots() if row.op == "+dot")),
    lacks=frozenset({("round", F32), ("round", F64), ("fma", F32), ("convert", F16)}),
    pointer_bits=32,
    needs_alignment=True,
    hidden_from_llvm=MASK_LANES,  # For Helium, in a target file that has only this instruction set in common.
    interleaves=(3, 4, 2),
    has_cheap_windows=True,
    prices=NEON_PRICES._replace(divide=30.0, registers=16),
)
