"""Operations on the bits of floats, which several expansions share.

The expansions assume that the CPU rounds to nearest, and never change its mode. They get other modes by correcting that
result.
"""

from ...ir import Builder, Op, Type, numbers


def as_bits(b: Builder, x: Op, signed: bool = True) -> Op:
    return b.astype(x, x.type.as_int(signed))


def sign_mask(b: Builder, x: Op) -> Op:
    """Return -1 in each lane whose sign bit is set, else 0."""
    return b.shr(as_bits(b, x), x.type.bits - 1)


def with_sign(b: Builder, x: Op, signed: Op) -> Op:
    """Set the sign bit of `x` where `signed` has it set."""
    bits = as_bits(b, signed)
    return b.astype(b.or_(as_bits(b, x), b.and_(bits, bits.type.min)), x.type)


def at_most(b: Builder, x: Op, limit: float) -> Op:
    """Clamp from above. NaN stays NaN."""
    return b.select(b.lt(limit, x), limit, x)


def at_least(b: Builder, x: Op, limit: float) -> Op:
    """Clamp from below. NaN becomes the limit."""
    return b.select(b.lt(limit, x), x, limit)


def is_finite(b: Builder, x: Op) -> Op:
    return b.lt(b.unary("abs", x), float("inf"))


def exponent_bias(lane: Type) -> int:
    return numbers.infinity(lane) >> numbers.FRACTION_BITS[lane] + 1


def power_of_two(b: Builder, exponent: Op, type: Type) -> Op:
    """Return `2**exponent`, which must be a normal float. The exponent is an integer as wide as the float."""
    return b.astype(b.shl(b.add(exponent, exponent_bias(type.lane)), numbers.FRACTION_BITS[type.lane]), type)


def exact_sum(b: Builder, x: Op, y: Op) -> tuple[Op, Op]:
    """Return the rounded sum and what the rounding lost, by Knuth's method."""
    total = b.add(x, y)
    y_part = b.sub(total, x)
    return total, b.add(b.sub(x, b.sub(total, y_part)), b.sub(y, y_part))


def correct_rounding(b: Builder, nearest: Op, lost: Op, mode: str) -> Op:
    """Turn a result that was rounded to nearest into that of another mode, which is the same float or the next.

    `lost` is the exact result minus `nearest`, or NaN if nothing was lost. The directed modes and `odd` use only its
    sign, so for them it may have a wider type. The modes that differ only in ties need its exact value.
    """
    bits, sign = as_bits(b, nearest), sign_mask(b, nearest)
    if mode in ("rtp", "rtn"):
        up = b.or_(sign, 1)
        moved = b.select(b.lt(0, lost), up, 0) if mode == "rtp" else b.select(b.lt(lost, 0), b.neg(up), 0)
        return b.astype(b.add(bits, moved), nearest.type)
    is_inexact, rounded_away = b.lt(0, b.unary("abs", lost)), b.xor(sign, b.convert(sign_mask(b, lost), sign.type))
    if mode in ("rtz", "odd"):
        inward = b.add(bits, rounded_away)
        return b.astype(b.select(is_inexact, b.or_(inward, 1) if mode == "odd" else inward, bits), nearest.type)
    other = b.astype(b.add(bits, b.or_(rounded_away, 1)), nearest.type)
    is_tie = b.eq(b.sub(other, nearest), b.add(lost, lost))
    is_wanted = b.lt(0, lost) if mode == "rhu" else b.and_(is_inexact, b.eq(rounded_away, 0))
    return b.select(b.and_(is_tie, is_wanted), other, nearest)
