"""Expansions of conversions between integers and floats.

Only two kinds are left for LLVM: from an integer to the nearest `float` or `double`, and from one of those, toward
zero, to an integer type that is known to hold it. Every other rounding mode, and saturation, is built from these.
"""

from ...ir import BF16, BOOL, F16, F32, F64, I32, I64, U64, Op, Rounding, Type, const, numbers
from .expander import Expander, expands
from .float_bits import as_bits, at_least, at_most, correct_rounding

_TOWARD_ZERO = Rounding("rtz", True)
# Added to a double of up to 2**51, it leaves the nearest integer in the low bits.
_ROUNDER = 1.5 * 2.0**52


def _lacks_long_lanes(b: Expander, type: Type) -> bool:
    return type.is_vector and type.bits == 64 and ("convert", I64) in b.target.lacks


@expands("convert")
def from_mask(b: Expander, op: Op, mask: Op) -> Op | None:
    if mask.type.lane is not BOOL or not (mask.type.is_vector or op.type.is_float):
        return None
    return b.select(mask, const(op.type, 1), 0)


@expands("convert")
def saturate_by_high_word(b: Expander, op: Op, a: Op) -> Op | None:
    """Where comparing 64-bit lanes is slow, tell from each lane's upper 32 bits whether it fits the lower."""
    if not (a.type.is_int and op.type.is_int and op.attr.saturate and op.type.bits <= 32):
        return None
    if not _lacks_long_lanes(b, a.type):
        return None
    word = op.type.as_int(a.type.signed and op.type.signed, 32)
    words = b.astype(a, I32.vector(2 * a.type.lanes))
    low, high = (b.shuffle([words], range(first, words.type.lanes, 2)) for first in range(2))
    fits = b.eq(high, b.shr(low, 31) if word.signed else 0)
    limit = b.xor(b.shr(high, 31), word.max) if a.type.signed else const(low.type, -1)
    return b.convert(b.convert(b.select(fits, low, limit), word), op.type, saturate=True)


# Floats to integers


@expands("convert")
def float_to_integer(b: Expander, op: Op, x: Op) -> Op | None:
    type, how = op.type, op.attr
    if not (x.type.is_float and type.is_int):
        return None
    if x.type.bits < 32:
        return b.convert(b.convert(x, F32), type, how.mode)
    if x.name == "round" and x.attr.mode == "rtz":  # As the expansion of `rna` ends. The conversion can do that too.
        return b.convert(x.args[0], type)
    carrier = type.with_lane(I32) if type.bits < 32 else type
    unsigned = carrier.as_int(signed=False)
    has_signed, has_unsigned = (b.has("convert", each, (x,), how) for each in (carrier, unsigned))
    if has_unsigned and not has_signed and not type.signed:
        return _by_saturating(b, x, type, unsigned, how)
    for name, use in (("convert", _by_saturating), ("convert_or_min", _by_flagging)):
        if (carrier is not type or name != "convert") and b.has(name, carrier, (x,), how):
            return use(b, x, type, carrier, how)
        if how.mode != "rtz" and b.has(name, carrier, (x,), _TOWARD_ZERO):
            return b.convert(b.unary("round", x, Rounding(how.mode)), type)
    return _by_clamping(b, x, type, carrier, how)


def _by_saturating(b: Expander, x: Op, type: Type, carrier: Type, how: Rounding) -> Op:
    """Use an instruction that rounds and saturates as wanted, and then narrow its result."""
    return b.convert(b.convert(x, carrier, how.mode), type, saturate=True)


def _by_flagging(b: Expander, x: Op, type: Type, carrier: Type, how: Rounding) -> Op:
    """Use an instruction that gives MIN for NaN and for any value that does not fit, and correct the wrong cases."""
    if type.signed:
        x = b.select(b.eq(x, x), x, 0)
    if carrier is not type:
        return b.convert(b.emit("convert_or_min", carrier, (at_most(b, x, type.max),), how), type, saturate=True)
    too_large = b.select(b.le(float(type.max + 1), x), const(type, -1), 0)
    return b.xor(b.emit("convert_or_min", type, (x,), how), too_large)


def _by_clamping(b: Expander, x: Op, type: Type, carrier: Type, how: Rounding) -> Op:
    """Clamp the float first, so that the conversion never sees a value that does not fit."""
    # MAX itself may not be a float. So clamp to the largest float that fits, and give MAX for anything above that.
    top = numbers.to_float(x.type.lane, numbers.from_ratio(x.type.lane, type.max, 1, "rtz"))
    clamped = at_most(b, at_least(b, b.select(b.eq(x, x), x, 0) if type.signed else x, type.min), top)
    result = b.convert(b.emit("convert_in_range", carrier, (clamped,), how), type, saturate=True)
    return result if top == type.max else b.select(b.lt(top, x), type.max, result)


@expands("convert_or_min")
def flag_by_comparing(b: Expander, op: Op, x: Op) -> Op:
    whole = b.unary("round", x, Rounding(op.attr.mode))
    fits = b.and_(b.le(float(op.type.min), whole), b.lt(whole, float(op.type.max + 1)))
    return b.select(fits, b.convert(whole, op.type), op.type.min)


@expands("convert_in_range")
def cut_in_two_halves(b: Expander, op: Op, x: Op) -> Op | None:
    """Convert to 64-bit lanes without an instruction: adding `_ROUNDER` turns each 32-bit half into an integer."""
    if not _lacks_long_lanes(b, op.type):
        return None
    whole = b.convert(x if op.attr.mode == "rte" else b.unary("round", x, Rounding(op.attr.mode)), F64)
    high = b.add(b.mul(whole, 2.0**-32), _ROUNDER)
    low = b.add(b.sub(whole, b.mul(b.sub(high, _ROUNDER), 2.0**32)), _ROUNDER)
    total = b.add(b.shl(as_bits(b, high), 32), as_bits(b, low))
    return b.convert(b.sub(total, numbers.from_float(F64, _ROUNDER)), op.type)


@expands("convert_in_range")
def floor_of_size(b: Expander, op: Op, x: Op) -> Op | None:
    """Round toward zero with an instruction that rounds down."""
    unsigned, down = op.type.as_int(signed=False), Rounding("rtn", True)
    if op.attr.mode != "rtz" or not b.has(op.name, unsigned, (x,), down):
        return None
    size = b.convert(b.emit(op.name, unsigned, (b.unary("abs", x),), down), op.type)
    return b.select(b.lt(x, 0), b.neg(size), size) if op.type.signed else size


@expands("convert_in_range")
def round_first(b: Expander, op: Op, x: Op) -> Op | None:
    if op.attr.mode == "rtz":
        return None
    return b.emit(op.name, op.type, (b.unary("round", x, Rounding(op.attr.mode)),), _TOWARD_ZERO)


# Integers to floats


@expands("convert")
def integer_to_float(b: Expander, op: Op, a: Op) -> Op | None:
    if not (a.type.is_int and op.type.is_float):
        return None
    lane, mode, values = op.type.lane, op.attr.mode, b.range_of(a)
    if a.type.bits > 32 and I32.holds(values):
        return b.convert(b.convert(a, I32), lane, mode)
    if lane is F16:
        # Going through a float is safe: any integer that it would round is far too large for a half.
        return b.convert(b.convert(b.convert(a, I32, saturate=True), F32), lane, mode)
    if _is_exact(values, F32 if lane is BF16 else lane):
        if lane is BF16:
            return b.convert(b.convert(a, F32), lane, mode)
        if mode != "rte":
            return b.convert(a, lane)
    if lane is BF16 or (lane is F32 and a.type.bits > 32 and (mode != "rte" or _lacks_long_lanes(b, a.type))):
        return b.convert(b.convert(a if _is_exact(values, F64) else _odd_within_double(b, a), F64), lane, mode)
    if mode == "rte":
        return b.add(*_exact_parts(b, a)) if _lacks_long_lanes(b, a.type) else None
    if mode == "rtz" and b.has("convert_or_min", a.type, (op,), _TOWARD_ZERO):
        # Convert back, to see if rounding went away from zero. One past MAX comes back as MIN, whose `abs` is right.
        nearest = b.convert(a, lane)
        back = b.emit("convert_or_min", a.type, (nearest,), _TOWARD_ZERO)
        rounded_away = b.shr(b.sub(b.unary("abs", a), b.unary("abs", back)), a.type.bits - 1)
        return b.astype(b.add(as_bits(b, nearest), rounded_away), op.type)
    high, low = _exact_parts(b, a)
    nearest = b.add(high, low)
    return correct_rounding(b, nearest, b.sub(low, b.sub(nearest, high)), mode)


def _is_exact(values: tuple[int, int], lane: Type) -> bool:
    return max(-values[0], values[1]) <= 2 << numbers.FRACTION_BITS[lane]


def _odd_within_double(b: Expander, a: Op) -> Op:
    """Cut a 64-bit integer to 53 bits, setting the last if any were lost. Rounding that again is then exact."""
    spare = (1 << 11) - 1
    odd = b.and_(b.or_(a, b.add(b.and_(a, spare), spare)), ~spare)
    top = b.shr(b.convert(b.add(a, a.type.signed << 53), U64), 53 + a.type.signed)
    return b.select(b.eq(top, 0), a, odd)


def _exact_parts(b: Expander, a: Op) -> tuple[Op, Op]:
    """Return two floats, as wide as the integer, whose exact sum it is. The first is 0 or has the larger exponent."""
    if a.type.bits == 32:
        low = b.convert(b.convert(b.and_(a, 255), I32), F32)
        if a.type.signed:
            return b.convert(b.and_(a, -256), F32), low
        return b.mul(b.convert(b.convert(b.shr(a, 8), I32), F32), 256), low
    # Put each half in the low bits of a large power of two, and then subtract that power.
    bits, doubles, bias = b.convert(a, U64), a.type.with_lane(F64), a.type.signed << 31
    high = b.astype(b.xor(b.shr(bits, 32), numbers.from_float(F64, 2.0**84) | bias), doubles)
    low = b.astype(b.or_(b.and_(bits, (1 << 32) - 1), numbers.from_float(F64, 2.0**52)), doubles)
    return b.sub(high, 2.0**84 + (bias << 32)), b.sub(low, 2.0**52)
