"""Expansions of conversions from one float format to another.

LLVM is left only conversions that round to nearest: between `float` and `double`, and between `float` and `half` if the
target has instructions for that.
"""

from ...ir import BF16, F16, F32, F64, I32, U16, U32, Op, Type, const, numbers
from .expander import Expander, expands
from .float_bits import as_bits, at_most, correct_rounding, is_finite, sign_mask

_HALF_GAP = numbers.FRACTION_BITS[F32] - numbers.FRACTION_BITS[F16]
_HALF_INFINITY = numbers.infinity(F16)
_SMALLEST_NORMAL_HALF = numbers.from_float(F32, 2.0**-14)


@expands("convert")
def between_floats(b: Expander, op: Op, x: Op) -> Op | None:
    source, lane, mode = x.type.lane, op.type.lane, op.attr.mode
    if not (source.is_float and lane.is_float):
        return None
    if source is F64 and lane is not F32:
        # Rounding twice is exact if the first rounding sets the last bit whenever it loses something.
        return b.convert(narrow_then_step(b, x, F32, "odd"), lane, mode)
    if F32 not in (source, lane):
        return b.convert(b.convert(x, F32), lane, mode)
    if BF16 in (source, lane):
        return _to_bfloat(b, x, mode) if lane is BF16 else _from_bfloat(b, x)
    if mode != "rte":
        if lane.bits > source.bits:
            return b.convert(x, lane)
        return b.convert(_off_ties(b, x, mode), lane) if mode in ("rhu", "rna") else narrow_then_step(b, x, lane, mode)
    if F16 in (source, lane) and ("convert", F16) in b.target.lacks:
        return _to_half(b, x) if lane is F16 else _from_half(b, x)
    return None


def narrow_then_step(b: Expander, x: Op, lane: Type, mode: str) -> Op:
    """Convert to the nearest narrower float, and then step to its neighbour where the mode requires that."""
    nearest = b.convert(x, lane)
    return correct_rounding(b, nearest, b.sub(x, b.convert(nearest, x.type)), mode)


def _off_ties(b: Expander, x: Op, mode: str) -> Op:
    """Nudge a float so that rounding it to nearest gives the result of a mode that treats ties differently.

    Setting the last bit moves a tie just to the side where it should go, and moves no other value past a tie.
    """
    bits = as_bits(b, x)
    if mode == "rhu":
        bits = b.add(bits, b.select(b.lt(x, 0), const(bits.type, -1), 0))
    return b.select(is_finite(b, x), b.astype(b.or_(bits, 1), x.type), x)


def _from_bfloat(b: Expander, x: Op) -> Op:
    return b.astype(b.shl(b.convert(as_bits(b, x, signed=False), U32), 16), x.type.with_lane(F32))


def _to_bfloat(b: Expander, x: Op, mode: str) -> Op:
    """Round by adding to the 16 bits that are dropped. A carry goes on into the exponent, and at most to infinity."""
    bits = as_bits(b, x, signed=False)
    negative = b.convert(sign_mask(b, x), U32)
    match mode:
        case "rte":
            bias = b.add(b.and_(b.shr(bits, 16), 1), 0x7FFF)
        case "rhu":
            bias = b.add(negative, 0x8000)
        case "rtp" | "rtn":
            bias = b.shr(negative if mode == "rtn" else b.not_(negative), 16)
        case _:
            bias = const(bits.type, 0x8000 * (mode == "rna"))
    rounded = b.select(b.eq(x, x), b.add(bits, bias), numbers.from_float(F32, float("nan")))
    return b.astype(b.convert(b.shr(rounded, 16), U16), x.type.with_lane(BF16))


def _from_half(b: Expander, x: Op) -> Op:
    """Convert with integer operations. No step computes on a denormal float, because those are slow."""
    floats, bits = x.type.with_lane(F32), b.convert(as_bits(b, x), I32)
    size, rebias = b.and_(bits, 0x7FFF), _SMALLEST_NORMAL_HALF - (1 << 23)
    normal = b.add(b.shl(size, _HALF_GAP), rebias)
    normal = b.or_(normal, b.select(b.lt(_HALF_INFINITY - 1, size), const(bits.type, numbers.infinity(F32)), 0))
    denormal = as_bits(b, b.mul(b.convert(size, F32), 2.0**-24))
    return b.astype(b.or_(b.select(b.lt(size, 1 << 10), denormal, normal), b.and_(bits, I32.min)), floats)


def _to_half(b: Expander, x: Op) -> Op:
    """Let a float addition do the rounding: add a power of two whose last bit is worth as much as the half's."""
    size = at_most(b, b.unary("abs", x), 2.0**16)
    exponent = b.max(b.and_(as_bits(b, size), numbers.infinity(F32)), _SMALLEST_NORMAL_HALF)
    rounder = b.add(exponent, _HALF_GAP << 23)
    digits = b.and_(as_bits(b, b.add(size, b.astype(rounder, x.type))), 0xFFF)
    bits = b.add(digits, b.shr(b.sub(exponent, _SMALLEST_NORMAL_HALF), _HALF_GAP))
    # A NaN has given larger bits than any number, so `min` turns it into the usual NaN.
    bits = b.min(bits, numbers.from_float(F16, float("nan")))
    signed = b.or_(bits, b.and_(sign_mask(b, x), -0x8000))
    return b.astype(b.convert(signed, signed.type.with_bits(16), saturate=True), x.type.with_lane(F16))
