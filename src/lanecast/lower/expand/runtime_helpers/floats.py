"""IEEE 754 arithmetic on integers, for any float format. Results are rounded to nearest, and denormals are kept."""

from typing import NamedTuple

from ....ir import I32, Builder, Op, Type, const, int_type, numbers
from ..float_bits import exponent_bias
from .integers import magnitude

_EXPONENT_OF_ZERO = -(1 << 20)


class _Number(NamedTuple):
    """An unpacked float, whose magnitude is `digits * 2**exponent`.

    If it is inexact, the last bit of `digits` is set, to stand for all the bits that were lost.
    """

    is_negative: Op
    exponent: Op
    digits: Op


def _bits(b: Builder, x: Op) -> Op:
    return b.astype(x, x.type.as_int(signed=False))


def _size(b: Builder, x: Op) -> Op:
    return b.and_(_bits(b, x), x.type.max >> 1)


def _is_negative(b: Builder, x: Op) -> Op:
    return b.lt(x.type.max >> 1, _bits(b, x))


def _is_nan(b: Builder, x: Op) -> Op:
    return b.lt(numbers.infinity(x.type), _size(b, x))


def _is_infinite(b: Builder, x: Op) -> Op:
    return b.eq(_size(b, x), numbers.infinity(x.type))


def _is_zero(b: Builder, x: Op) -> Op:
    return b.eq(_size(b, x), 0)


def _signed(b: Builder, size: Op, is_negative: Op, type: Type) -> Op:
    return b.astype(b.or_(size, b.shl(b.convert(is_negative, size.type), type.bits - 1)), type)


def _unpack(b: Builder, x: Op, bits: int) -> _Number:
    fraction, size = numbers.FRACTION_BITS[x.type], _size(b, x)
    field = b.max(b.shr(size, fraction), 1)
    digits = b.convert(b.sub(size, b.shl(b.sub(field, 1), fraction)), int_type(bits, signed=False))
    return _Number(_is_negative(b, x), b.sub(b.convert(field, I32), exponent_bias(x.type) + fraction), digits)


def _normalise(b: Builder, n: _Number, spare: int) -> _Number:
    """Shift the digits up until `spare` zero bits are left above the highest set bit."""
    shift = b.sub(b.unary("clz", n.digits), spare)
    exponent = b.select(b.eq(n.digits, 0), _EXPONENT_OF_ZERO, b.sub(n.exponent, b.convert(shift, I32)))
    return _Number(n.is_negative, exponent, b.shl(n.digits, shift))


def _shift_keeping_trace(b: Builder, digits: Op, count: Op) -> Op:
    """Shift right, and set the last bit if any set bit was shifted out."""
    count = b.convert(b.min(count, digits.type.bits - 1), digits.type)
    kept = b.shr(digits, count)
    return b.or_(kept, b.convert(b.ne(b.shl(kept, count), digits), digits.type))


def _pack(b: Builder, n: _Number, type: Type, is_infinite: Op, is_nan: Op) -> Op:
    """Round a number to a float format."""
    fraction, infinity, word = numbers.FRACTION_BITS[type], numbers.infinity(type), type.as_int(signed=False)
    n, top = _normalise(b, n, 0), n.digits.type.bits - 1
    field = b.add(n.exponent, top + exponent_bias(type))
    # Two digits are kept for rounding. A carry out of the fraction goes into the exponent, as it should.
    kept = b.convert(_shift_keeping_trace(b, n.digits, b.add(b.max(b.sub(1, field), 0), top - fraction - 2)), word)
    rounded = b.shr(b.add(kept, b.add(b.and_(b.shr(kept, 2), 1), 1)), 2)
    size = b.add(b.shl(b.convert(b.sub(b.max(field, 1), 1), word), fraction), rounded)
    size = b.select(b.or_(is_infinite, b.le(infinity >> fraction, field)), infinity, size)
    return _signed(b, b.select(is_nan, infinity | 1 << fraction - 1, size), n.is_negative, type)


def _either_nan(b: Builder, x: Op, y: Op) -> Op:
    return b.or_(_is_nan(b, x), _is_nan(b, y))


def _sum(b: Builder, first: _Number, is_infinite: Op, is_nan: Op, z: Op) -> Op:
    """Add a float to an exact number, which may be infinite or NaN."""
    p, q = _normalise(b, first, 1), _normalise(b, _unpack(b, z, first.digits.type.bits), 1)
    exponent, signs_differ = b.max(p.exponent, q.exponent), b.xor(p.is_negative, q.is_negative)
    left, right = (_shift_keeping_trace(b, n.digits, b.sub(exponent, n.exponent)) for n in (p, q))
    digits = b.select(signs_differ, b.sub(b.max(left, right), b.min(left, right)), b.add(left, right))
    is_negative = b.select(b.lt(left, right), q.is_negative, p.is_negative)
    is_negative = b.select(b.eq(digits, 0), b.and_(p.is_negative, q.is_negative), is_negative)
    z_is_infinite = _is_infinite(b, z)
    is_negative = b.select(is_infinite, p.is_negative, b.select(z_is_infinite, q.is_negative, is_negative))
    is_nan = b.or_(b.or_(is_nan, _is_nan(b, z)), b.and_(b.and_(is_infinite, z_is_infinite), signs_differ))
    return _pack(b, _Number(is_negative, exponent, digits), z.type, b.or_(is_infinite, z_is_infinite), is_nan)


def _product(b: Builder, x: Op, y: Op) -> tuple[_Number, Op, Op]:
    """Return the exact product, and whether it is infinite or NaN."""
    p, q = _unpack(b, x, 2 * x.type.bits), _unpack(b, y, 2 * x.type.bits)
    is_infinite = b.or_(_is_infinite(b, x), _is_infinite(b, y))
    is_nan = b.or_(_either_nan(b, x, y), b.and_(is_infinite, b.or_(_is_zero(b, x), _is_zero(b, y))))
    exact = _Number(b.xor(p.is_negative, q.is_negative), b.add(p.exponent, q.exponent), b.mul(p.digits, q.digits))
    return exact, is_infinite, is_nan


def add(b: Builder, x: Op, y: Op) -> Op:
    return _sum(b, _unpack(b, x, x.type.bits), _is_infinite(b, x), _is_nan(b, x), y)


def subtract(b: Builder, x: Op, y: Op) -> Op:
    return add(b, x, b.astype(b.xor(_bits(b, y), 1 << y.type.bits - 1), y.type))


def multiply(b: Builder, x: Op, y: Op) -> Op:
    exact, is_infinite, is_nan = _product(b, x, y)
    return _pack(b, exact, x.type, is_infinite, is_nan)


def multiply_add(b: Builder, x: Op, y: Op, z: Op) -> Op:
    return _sum(b, *_product(b, x, y), z)


def divide(b: Builder, x: Op, y: Op) -> Op:
    p, q = (_normalise(b, _unpack(b, operand, x.type.bits), 1) for operand in (x, y))
    word, steps = p.digits.type, numbers.FRACTION_BITS[x.type] + 4
    rest, whole = b.variable("rest", p.digits), b.variable("whole", const(word, 0))
    with b.counting(const(I32, 0), steps):
        fits = b.le(q.digits, b.get(rest))
        b.set(rest, b.shl(b.select(fits, b.sub(b.get(rest), q.digits), b.get(rest)), 1))
        b.set(whole, b.or_(b.shl(b.get(whole), 1), b.convert(fits, word)))
    digits = b.select(_is_infinite(b, y), 0, b.or_(b.get(whole), b.convert(b.ne(b.get(rest), 0), word)))
    exponent = b.sub(b.sub(p.exponent, q.exponent), steps - 1)
    is_undefined = b.and_(b.eq(_size(b, x), _size(b, y)), b.or_(_is_zero(b, x), _is_infinite(b, x)))
    is_infinite, is_nan = b.or_(_is_infinite(b, x), _is_zero(b, y)), b.or_(_either_nan(b, x, y), is_undefined)
    return _pack(b, _Number(b.xor(p.is_negative, q.is_negative), exponent, digits), x.type, is_infinite, is_nan)


def square_root(b: Builder, x: Op) -> Op:
    """Find the root one bit at a time. Each step brings down two bits of the operand."""
    n = _normalise(b, _unpack(b, x, x.type.bits), 0)
    word, steps, is_odd = n.digits.type, numbers.FRACTION_BITS[x.type] + 3, b.and_(n.exponent, 1)
    waiting = b.variable("waiting", b.shr(n.digits, b.convert(is_odd, word)))
    rest, root = b.variable("rest", const(word, 0)), b.variable("root", const(word, 0))
    with b.counting(const(I32, 0), steps):
        extended = b.or_(b.shl(b.get(rest), 2), b.shr(b.get(waiting), word.bits - 2))
        trial = b.or_(b.shl(b.get(root), 2), 1)
        fits = b.le(trial, extended)
        b.set(rest, b.select(fits, b.sub(extended, trial), extended))
        b.set(root, b.or_(b.shl(b.get(root), 1), b.convert(fits, word)))
        b.set(waiting, b.shl(b.get(waiting), 2))
    digits = b.or_(b.get(root), b.convert(b.ne(b.get(rest), 0), word))
    exponent = b.add(b.shr(b.add(n.exponent, is_odd), 1), word.bits // 2 - steps)
    is_nan = b.or_(_is_nan(b, x), b.and_(n.is_negative, b.not_(_is_zero(b, x))))
    return _pack(b, _Number(n.is_negative, exponent, digits), x.type, _is_infinite(b, x), is_nan)


def resize(b: Builder, x: Op, type: Type) -> Op:
    return _pack(b, _unpack(b, x, max(x.type.bits, type.bits)), type, _is_infinite(b, x), _is_nan(b, x))


def from_integer(b: Builder, a: Op, type: Type) -> Op:
    digits, never = b.convert(magnitude(b, a), int_type(max(a.type.bits, type.bits), signed=False)), b.lt(a, a)
    return _pack(b, _Number(b.lt(a, 0), const(I32, 0), digits), type, never, never)


def to_integer(b: Builder, x: Op, type: Type) -> Op:
    """Convert toward zero. LLVM calls this only where the result fits."""
    n = _unpack(b, x, max(x.type.bits, type.bits))
    up, down = (b.clamp(count, 0, n.digits.type.bits - 1) for count in (n.exponent, b.neg(n.exponent)))
    size = b.shr(b.shl(n.digits, b.convert(up, n.digits.type)), b.convert(down, n.digits.type))
    return b.convert(b.select(n.is_negative, b.neg(size), size), type)


def to_whole(b: Builder, x: Op, mode: str) -> Op:
    """Round to an integer, as a float: add to its bits what the mode calls for, and clear the bits of the fraction."""
    fraction, size, is_negative = numbers.FRACTION_BITS[x.type], _size(b, x), _is_negative(b, x)
    word, one = size.type, exponent_bias(x.type) << fraction
    places = b.clamp(b.sub(exponent_bias(x.type) + fraction, b.convert(b.shr(size, fraction), I32)), 0, fraction)
    mask = b.sub(b.shl(const(word, 1), b.convert(places, word)), 1)
    if mode in ("rte", "rna"):
        tie_goes_out = b.and_(b.shr(size, b.convert(places, word)), 1) if mode == "rte" else const(word, 1)
        push = b.and_(b.add(b.shr(mask, 1), tie_goes_out), mask)
        reaches_one = b.lt(one - (1 << fraction) - (mode == "rna"), size)
    else:
        goes_out = {"rtz": b.lt(size, size), "rtn": is_negative, "rtp": b.not_(is_negative)}[mode]
        push, reaches_one = b.select(goes_out, mask, 0), b.and_(goes_out, b.ne(size, 0))
    small = b.select(reaches_one, const(word, one), 0)
    return _signed(b, b.select(b.lt(size, one), small, b.and_(b.add(size, push), b.not_(mask))), is_negative, x.type)


def are_unordered(b: Builder, x: Op, y: Op) -> Op:
    return b.convert(_either_nan(b, x, y), I32)


def compare(b: Builder, x: Op, y: Op, unordered: int) -> Op:
    """Return -1, 0 or 1 as `x` is below, equal to or above `y`, and `unordered` if either is NaN."""
    sizes = [b.convert(_size(b, z), z.type.as_int(signed=True)) for z in (x, y)]
    p, q = (b.select(_is_negative(b, z), b.neg(size), size) for z, size in zip((x, y), sizes, strict=True))
    return b.select(_either_nan(b, x, y), unordered, b.sub(b.convert(b.lt(q, p), I32), b.convert(b.lt(p, q), I32)))
