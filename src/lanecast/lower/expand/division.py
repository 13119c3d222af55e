"""Expansions of integer and fixed-point division. None of them needs a division of more than 64 bits."""

from ...ir import F32, F64, I32, I64, U32, U64, Op, Rounding, const, numbers
from .expander import Expander, expands

_DIGIT = 32


def _largest(b: Expander, a: Op) -> int:
    low, high = b.range_of(a)
    return max(-low, high)


@expands("div")
def divide_by_multiplying(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """Where all lanes have one divisor, scalar code finds its reciprocal, and a loop around can do that just once.

    This is Granlund and Montgomery's method. The reciprocal has 33 bits, of which the top one is added separately.
    """
    type = op.type
    if not type.is_int or type.bits != 32 or y.name != "splat" or _largest(b, x) < 1 << numbers.FRACTION_BITS[F32]:
        return None
    size, divisor = (b.convert(b.unary("abs", v), U32) for v in (x, y.args[0]))
    bits = b.convert(b.sub(32, b.unary("clz", b.sub(b.max(divisor, 1), 1))), U64)
    wide = b.convert(divisor, U64)
    reciprocal = b.convert(b.add(b.div(b.shl(b.sub(b.shl(const(U64, 1), bits), wide), 32), wide), 1), U32)
    first = b.convert(b.min(bits, 1), U32)
    factor, early, late = (b.splat(v, type) for v in (reciprocal, first, b.sub(b.convert(bits, U32), first)))
    high = b.binary("mul_fix", size, factor, Rounding("rtn", frac=32))
    quotient = b.convert(b.shr(b.add(high, b.shr(b.sub(size, high), early)), late), type)
    if type.signed:
        flip = b.shr(b.xor(x, y), 31)
        quotient = b.sub(b.xor(quotient, flip), flip)
    return b.select(b.eq(y, 0), 0, quotient)


@expands("div", "rem", "div_fix")
def divide_as_floats(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """Divide integers as floats, because vector units have no integer division.

    The result is exact. A quotient that is not a multiple of a half is at least `1 / (2 * y)` away from one. If the
    dividend has one bit fewer than the float's precision, the float's error is less than that, so both quotients round
    alike.
    """
    type = op.type
    # Division by a constant is left to LLVM, which multiplies by the reciprocal.
    if not (type.is_int and type.is_vector) or type.bits > 32 or (y.name == "const" and op.name != "div_fix"):
        return None
    mode, saturate, frac = op.attr or Rounding()
    most = _largest(b, x) << frac
    lane = F32 if most < 1 << numbers.FRACTION_BITS[F32] else F64
    if most >> numbers.FRACTION_BITS[lane] or not any(t.is_vector and t.lane is lane for t in b.target.legal):
        return None
    if op.name == "rem":
        return b.select(b.eq(y, 0), 0, b.sub(x, b.mul(b.div(x, y), y)))
    dividend, divisor = (b.convert(b.convert(v, I32) if type.bits < 32 else v, lane) for v in (x, y))
    quotient = b.div(b.mul(dividend, 2.0**frac) if frac else dividend, divisor)
    quotient = b.select(b.ne(divisor, 0), quotient, 0)
    if saturate and most > I32.max:
        return b.convert(quotient, type, mode)
    carrier = type.with_lane(I32 if most <= I32.max else I64)
    return b.convert(b.emit("convert_in_range", carrier, (quotient,), Rounding(mode, True)), type, saturate=saturate)


@expands("div_fix")
def divide_magnitudes(b: Expander, op: Op, x: Op, y: Op) -> Op:
    """Divide the absolute values, round by the remainder, and put the sign back."""
    type, (mode, saturate, frac) = op.type, op.attr
    most, unsigned = _largest(b, x) << frac, type.as_int(signed=False)
    word = U32 if type.bits <= 32 and most <= U32.max else U64
    dividend, divisor = (b.convert(b.convert(b.unary("abs", v), unsigned), word) for v in (x, y))
    # Shift the dividend up by as many fraction bits as fit a word. Long division supplies the others.
    early = min(frac, word.bits - max(_largest(b, x).bit_length(), 1))
    dividend = b.shl(dividend, early)
    size = whole = b.div(dividend, divisor)
    rest = b.sub(dividend, b.mul(whole, divisor))
    if late := frac - early:
        spare = b.unary("clz", divisor)
        rest, divisor = b.shl(rest, spare), b.shl(divisor, spare)
        for bits in (min(late - done, _DIGIT) for done in range(0, late, _DIGIT)):
            digit, rest = _next_digit(b, rest, divisor, bits)
            size = b.or_(b.shl(size, bits), digit)
    is_negative = b.lt(b.xor(x, y), 0)
    size = b.add(size, b.convert(_rounds_away(b, mode, size, rest, divisor, is_negative), word))
    if saturate:
        limit = b.add(b.convert(is_negative, word), type.max)
        size = b.min(size, limit)
        if late:
            size = b.select(b.eq(b.shr(whole, word.bits - late), 0), size, limit)
    size = b.convert(size, type)
    return b.select(b.eq(y, 0), 0, b.select(is_negative, b.neg(size), size))


def _next_digit(b: Expander, rest: Op, divisor: Op, bits: int) -> tuple[Op, Op]:
    """Do one step of long division: divide `rest * 2**bits` by `divisor`, which exceeds `rest` and has its top bit set.

    Returns the digit and the new remainder. The guess from the divisor's upper half is at most 2 too large, and its
    lower half tells by how much.
    """
    mask, shifted = (1 << _DIGIT) - 1, b.shl(rest, bits)
    top, upper = b.shr(rest, _DIGIT - bits), b.shr(divisor, _DIGIT)
    guess = b.div(top, upper)
    left = b.or_(b.shl(b.sub(top, b.mul(guess, upper)), _DIGIT), b.and_(shifted, mask))
    owed = b.mul(guess, b.and_(divisor, mask))
    excess = b.select(b.lt(divisor, b.sub(owed, left)), const(rest.type, 2), 1)
    digit = b.sub(guess, b.select(b.lt(left, owed), excess, 0))
    return digit, b.sub(shifted, b.mul(digit, divisor))


def _rounds_away(b: Expander, mode: str, size: Op, rest: Op, divisor: Op, is_negative: Op) -> Op:
    """Return a mask of the lanes in which the quotient rounds away from zero."""
    if mode == "rtz":
        return const(is_negative.type, 0)
    if mode in ("rtp", "rtn"):
        return b.and_(b.ne(rest, 0), is_negative if mode == "rtn" else b.not_(is_negative))
    missing = b.sub(divisor, rest)
    if mode == "rna":
        return b.le(missing, rest)
    tie_rounds_away = b.not_(is_negative) if mode == "rhu" else b.ne(b.and_(size, 1), 0)
    return b.or_(b.lt(missing, rest), b.and_(b.eq(missing, rest), tie_rounds_away))
