"""IEEE 754 arithmetic on vectors of `float`, in integer lanes of the same width. It has no branch, and keeps denormals.

A number's *size* is its bits without the sign. Sizes are in the same order as the magnitudes that they stand for.
"""

from typing import NamedTuple

from ...ir import COMPARISONS, F32, I32, U32, Op, Rounding, Type, const, numbers
from ..expand import Expander

_FRACTION = numbers.FRACTION_BITS[F32]
_INFINITY, _QUIET, _SIGN = numbers.infinity(F32), 1 << _FRACTION - 1, 1 << 31
_UNIT = 149  # The least float is two to minus this.
_TOP = 29  # The highest digit before rounding. Below 2**30, a shift by 31 rounds any digits to zero.
_ON_FLOATS = frozenset({"add", "sub", "mul", "div", "neg", "abs", "select", "round", *COMPARISONS})
_EXPANDED_TO_INTEGERS = frozenset({"encode", "decode", "code_of"})


class _Number(NamedTuple):
    """It is `digits * 2**(exponent - _UNIT)`. If that is inexact, the last digit is set."""

    digits: Op
    exponent: Op


def can_compute(op: Op) -> bool:
    if op.name != "convert":
        return op.name in _ON_FLOATS or op.name in _EXPANDED_TO_INTEGERS
    other = op.args[0].type if op.type.lane is F32 else op.type
    return other.is_int and 1 < other.bits <= 32 and (op.type.is_int or op.attr.mode == "rte")


def compute(b: Expander, op: Op) -> Op | None:
    if not can_compute(op) or op.name in _EXPANDED_TO_INTEGERS:
        return None
    bits = [_bits(b, arg) if arg.type.is_float else arg for arg in op.args]
    match op.name, bits:
        case "convert", [x] if op.type.is_int:
            return _to_integer(b, x, op.type, op.attr.mode)
        case "convert", [a]:
            result = _from_integer(b, a)
        case name, [x, y] if name in COMPARISONS:
            return _compare(b, name, x, y)
        case "select", [mask, x, y]:
            result = b.select(mask, x, y)
        case "neg" | "abs", [x]:
            result = b.xor(x, _SIGN) if op.name == "neg" else _size(b, x)
        case "round", [x]:
            result = _to_whole(b, x, op.attr.mode)
        case "add" | "sub", [x, y]:
            result = _add(b, x, b.xor(y, _SIGN * (op.name == "sub")))
        case _:
            size = (_multiply if op.name == "mul" else _divide)(b, *(_size(b, x) for x in bits))
            result = b.or_(size, b.and_(b.xor(*bits), _SIGN))
    return b.astype(result, op.type)


def _bits(b: Expander, x: Op) -> Op:
    return b.splat(b.astype(x.args[0], U32), x.type) if x.name == "splat" else b.astype(x, x.type.with_lane(U32))


def _size(b: Expander, bits: Op) -> Op:
    return b.and_(bits, _SIGN - 1)


def _signed(b: Expander, magnitude: Op, bits: Op) -> Op:
    value = b.convert(magnitude, I32)
    return b.select(b.lt(b.convert(bits, I32), 0), b.neg(value), value)


def _unpack(b: Expander, size: Op) -> _Number:
    base = b.sub(b.max(b.and_(size, _INFINITY), 1 << _FRACTION), 1 << _FRACTION)
    return _Number(b.sub(size, base), b.convert(b.shr(base, _FRACTION), I32))


def _normalise(b: Expander, n: _Number, top: int) -> _Number:
    """Shift the highest digit up to bit `top`."""
    shift = b.sub(b.unary("clz", n.digits), 31 - top)
    return _Number(b.shl(n.digits, b.and_(shift, 31)), b.sub(n.exponent, b.convert(shift, I32)))


def _pack(b: Expander, n: _Number) -> Op:
    """Round to the nearest float, and return its size. A carry goes on into the exponent, as it should."""
    (digits, exponent), spare = _normalise(b, n, _TOP), _TOP - _FRACTION
    lost = b.convert(b.clamp(b.neg(exponent), spare, 31), U32)
    below_half = b.shr(const(lost.type, _SIGN - 1), b.sub(32, lost))
    rounded = b.shr(b.add(b.add(digits, below_half), b.and_(b.shr(digits, lost), 1)), lost)
    field = b.convert(b.clamp(b.add(exponent, spare), 0, _INFINITY >> _FRACTION), U32)
    return b.select(b.eq(n.digits, 0), 0, b.min(b.add(b.shl(field, _FRACTION), rounded), _INFINITY))


def _unless_infinite(b: Expander, size: Op, larger: Op, is_undefined: Op) -> Op:
    """Where the `larger` operand is infinite or NaN, so is the result."""
    return b.select(b.lt(larger, _INFINITY), size, b.select(is_undefined, _INFINITY | _QUIET, larger))


def _add(b: Expander, x: Op, y: Op) -> Op:
    sizes, spare = (_size(b, x), _size(b, y)), _TOP - 1 - _FRACTION
    larger, smaller, signs_differ = b.max(*sizes), b.min(*sizes), b.lt(b.convert(b.xor(x, y), I32), 0)
    p, q = _unpack(b, larger), _unpack(b, smaller)
    left, right = b.shl(p.digits, spare), b.shl(q.digits, spare)
    gap = b.min(b.convert(b.sub(p.exponent, q.exponent), U32), 31)
    kept = b.shr(right, gap)
    kept = b.or_(kept, b.min(b.xor(b.shl(kept, gap), right), 1))
    size = _pack(b, _Number(b.select(signs_differ, b.sub(left, kept), b.add(left, kept)), b.sub(p.exponent, spare)))
    sign = b.select(b.eq(*sizes), b.and_(x, y), b.select(b.lt(*sizes), y, x))
    size = _unless_infinite(b, size, larger, b.and_(signs_differ, b.eq(smaller, _INFINITY)))
    return b.or_(size, b.and_(sign, _SIGN))


def _multiply(b: Expander, *sizes: Op) -> Op:
    p, q = (_normalise(b, _unpack(b, size), 30) for size in sizes)
    high = b.binary("mul_fix", b.convert(p.digits, I32), b.convert(q.digits, I32), Rounding("rtn", frac=32))
    digits = b.or_(b.convert(high, U32), b.min(b.mul(p.digits, q.digits), 1))
    size = _pack(b, _Number(digits, b.add(p.exponent, b.add(q.exponent, 32 - _UNIT))))
    return _unless_infinite(b, size, b.max(*sizes), b.eq(b.min(*sizes), 0))


def _divide(b: Expander, dividend: Op, divisor: Op) -> Op:
    (rest, p), (by, q) = (_normalise(b, _unpack(b, size), _FRACTION) for size in (dividend, divisor))
    misses, steps = const(rest.type, 0), _FRACTION + 4
    for _ in range(steps):
        less = b.sub(rest, by)  # It wraps, and so is the larger, where the divisor does not fit.
        misses, rest = b.or_(b.add(misses, misses), b.shr(less, 31)), b.min(rest, less)
        rest = b.add(rest, rest)
    digits = b.or_(b.xor(misses, (1 << steps) - 1), b.min(rest, 1))
    size = b.select(b.eq(divisor, _INFINITY), 0, _pack(b, _Number(digits, b.add(b.sub(p, q), _UNIT + 1 - steps))))
    size = b.select(b.or_(b.eq(dividend, _INFINITY), b.eq(divisor, 0)), _INFINITY, size)
    is_undefined = b.and_(b.eq(dividend, divisor), b.or_(b.eq(divisor, 0), b.eq(divisor, _INFINITY)))
    return b.select(b.or_(is_undefined, b.lt(_INFINITY, b.max(dividend, divisor))), _INFINITY | _QUIET, size)


def _compare(b: Expander, name: str, *bits: Op) -> Op:
    sizes = [_size(b, x) for x in bits]
    holds = b.compare(name, *(_signed(b, size, x) for size, x in zip(sizes, bits, strict=True)))
    are_numbers = b.le(b.max(*sizes), _INFINITY)
    return b.or_(holds, b.not_(are_numbers)) if name == "ne" else b.and_(holds, are_numbers)


def _from_integer(b: Expander, a: Op) -> Op:
    a, (low, high) = b.convert(a, I32.as_int(a.type.signed)), b.range_of(a)
    size = b.convert(b.unary("abs", a), U32)
    digits, exponent = _normalise(b, _Number(size, const(a.type.with_lane(I32), _UNIT + 31 - _FRACTION)), 31)
    is_exact = max(-low, high) <= 2 << _FRACTION
    digits = b.binary("shr_round", digits, 31 - _FRACTION, Rounding("rtn" if is_exact else "rte"))
    bits = b.select(b.eq(a, 0), 0, b.add(b.shl(b.convert(exponent, U32), _FRACTION), digits))
    return b.or_(bits, b.and_(b.convert(a, U32), _SIGN)) if low < 0 else bits


def _to_integer(b: Expander, bits: Op, type: Type, mode: str) -> Op:
    size = _size(b, bits) if type.signed else bits  # A negative number is then above infinity, and gives 0 as NaN does.
    size = b.select(b.lt(_INFINITY, size), 0, b.min(size, numbers.from_float(F32, 2.0**type.bits)))
    digits, exponent = _unpack(b, size)
    digits = _signed(b, digits, bits) if type.signed else digits
    down, up = (b.convert(b.clamp(n, 0, 31), digits.type) for n in (b.sub(_UNIT, exponent), b.sub(exponent, _UNIT)))
    whole = b.binary("shr_round", digits, down, Rounding(mode))
    return b.convert(b.binary("shl_sat", whole, up) if type.bits > _FRACTION else whole, type, saturate=True)


def _to_whole(b: Expander, bits: Op, mode: str) -> Op:
    """A float with a fraction is small enough for an `int`. A zero keeps the sign."""
    size = _size(b, bits)
    whole = _from_integer(b, _to_integer(b, bits, I32, mode))
    has_fraction = b.lt(size, numbers.from_float(F32, 2.0**_FRACTION))
    return b.select(has_fraction, b.or_(whole, b.and_(bits, _SIGN)), bits)
