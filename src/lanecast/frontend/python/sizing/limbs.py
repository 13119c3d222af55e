"""Integers of several 64-bit limbs, lowest first, in two's complement. Only rarely run code uses them."""

from collections.abc import Sequence
from functools import reduce

from ....ir import BOOL, F64, I32, I64, U64, Builder, Op, Range, Rounding, const

Limbs = Sequence[Op]
_ZERO = const(U64, 0)


def count_for(values: Range) -> int:
    return max(values[1], ~values[0], 0).bit_length() // 64 + 1


def sign_bits(b: Builder, limb: Op) -> Op:
    return b.convert(b.shr(b.convert(limb, I64), 63), U64)


def extended(b: Builder, x: Limbs, count: int) -> Limbs:
    return [*x, *[sign_bits(b, x[-1])] * (count - len(x))] if count > len(x) else x[:count]


def is_negative(b: Builder, x: Limbs) -> Op:
    return b.lt(b.convert(x[-1], I64), 0)


def is_zero(b: Builder, x: Limbs) -> Op:
    return b.eq(reduce(b.or_, x), 0) if x else const(BOOL, 1)


def select(b: Builder, condition: Op, x: Limbs, y: Limbs) -> Limbs:
    return [b.select(condition, p, q) for p, q in zip(x, y, strict=True)]


def bitwise(b: Builder, name: str, x: Limbs, y: Limbs) -> Limbs:
    return [b.binary(name, p, q) for p, q in zip(x, y, strict=True)]


def add(b: Builder, x: Limbs, y: Limbs, carry: Op = _ZERO) -> Limbs:
    total = []
    for p, q in zip(x, y, strict=True):
        part = b.add(p, q)
        total.append(b.add(part, carry))
        carry = b.convert(b.or_(b.lt(part, p), b.lt(total[-1], part)), U64)
    return total


def sub(b: Builder, x: Limbs, y: Limbs) -> Limbs:
    return add(b, x, [b.not_(q) for q in y], const(U64, 1))


def negated_if(b: Builder, condition: Op, x: Limbs) -> Limbs:
    one = b.convert(condition, U64)
    return add(b, [b.xor(p, b.neg(one)) for p in x], [_ZERO] * len(x), one)


def size(b: Builder, x: Limbs) -> Limbs:
    """Return the absolute value, without a sign bit."""
    return negated_if(b, is_negative(b, x), x)


def mul(b: Builder, x: Limbs, y: Limbs, count: int) -> Limbs:
    """The factors may be shorter than the product."""
    total: Limbs = [_ZERO] * count
    factors = size(b, y)
    for place, p in enumerate(size(b, x)):
        lows = [b.mul(p, q) for q in factors]
        highs = [b.binary("mul_fix", p, q, Rounding("rtn", frac=64)) for q in factors]
        row = add(b, [*lows, _ZERO], [_ZERO, *highs])
        total = [*total[:place], *add(b, total[place:], [*row, *[_ZERO] * count][: max(count - place, 0)])]
    return negated_if(b, b.xor(is_negative(b, x), is_negative(b, y)), total)


def less(b: Builder, x: Limbs, y: Limbs) -> Op:
    verdict = const(BOOL, 0)
    for place, (p, q) in enumerate(zip(x, y, strict=True), 1):
        type = I64 if place == len(x) else U64
        verdict = b.select(b.eq(p, q), verdict, b.lt(b.convert(p, type), b.convert(q, type)))
    return verdict


def shift(b: Builder, name: str, x: Limbs, count: Op, counts: Range) -> Limbs:
    """`name` is `shl` or `shr`. Whole limbs move first, and then bits."""
    is_left = name == "shl"
    filling, limbs = (_ZERO, list(x)) if is_left else (sign_bits(b, x[-1]), list(x)[::-1])
    count, length = b.convert(count, U64), len(limbs)
    for step in (1 << bit for bit in range((counts[1] // 64).bit_length())):
        moved = [*[filling] * step, *limbs][:length]
        limbs = list(select(b, b.ne(b.and_(count, 64 * step), 0), moved, limbs))
    bits, back = b.and_(count, 63), "shr" if is_left else "shl"
    spills = [b.binary(back, b.binary(back, limb, 1), b.sub(63, bits)) for limb in [filling, *limbs[:-1]]]
    limbs = [b.or_(b.binary(name, limb, bits), spill) for limb, spill in zip(limbs, spills, strict=True)]
    return limbs if is_left else limbs[::-1]


def _doubled(b: Builder, x: Limbs, lowest_bit: Op) -> Limbs:
    carries = [lowest_bit, *(b.shr(limb, 63) for limb in x[:-1])]
    return [b.or_(b.shl(limb, 1), carry) for limb, carry in zip(x, carries, strict=True)]


def _divide_sizes(b: Builder, x: Limbs, y: Limbs) -> tuple[Limbs, Limbs]:
    """Long division, a bit at a time. The quotient's bits move in as the dividend's move out."""
    divisor, length = [*y, _ZERO], len(x)
    state = [b.variable("limb", limb) for limb in [*x, *[_ZERO] * len(divisor)]]
    with b.counting(const(I32, 0), 64 * length):
        limbs = _doubled(b, [b.get(variable) for variable in state], _ZERO)
        is_short = is_negative(b, rest := sub(b, limbs[length:], divisor))
        first = b.or_(limbs[0], b.convert(b.not_(is_short), U64))
        for variable, limb in zip(state, [first, *limbs[1:length], *select(b, is_short, limbs[length:], rest)]):  # noqa: B905
            b.set(variable, limb)
    limbs = [b.get(variable) for variable in state]
    return limbs[:length], limbs[length:]


def divide(b: Builder, x: Limbs, y: Limbs) -> tuple[Limbs, Limbs]:
    """Return `x // y` and `x % y`, which are 0 where `y` is. Each is one limb longer than its operand."""
    quotient, rest = _divide_sizes(b, size(b, x), size(b, y))
    signs_differ, divisor = b.xor(is_negative(b, x), is_negative(b, y)), extended(b, y, len(rest))
    went_up = b.and_(signs_differ, b.not_(is_zero(b, rest)))
    quotient = negated_if(b, signs_differ, add(b, [*quotient, _ZERO], [_ZERO] * (len(x) + 1), b.convert(went_up, U64)))
    rest = negated_if(b, is_negative(b, x), rest)
    rest, by_zero = select(b, went_up, add(b, rest, divisor), rest), is_zero(b, y)
    return [b.select(by_zero, 0, limb) for limb in quotient], [b.select(by_zero, 0, limb) for limb in rest]


def _size_to_float(b: Builder, limbs: Limbs, negative: Op, mode: str, exponent: int = 0) -> Op:
    """Round the leading 63 bits, the last of which is set if any below it are."""
    high, low, below, place = limbs[0], _ZERO, _ZERO, const(U64, 0)
    for index in range(1, len(limbs)):
        chosen = limbs[index], limbs[index - 1], reduce(b.or_, limbs[: index - 1], _ZERO), const(U64, 64 * index)
        high, low, below, place = select(b, b.ne(limbs[index], 0), chosen, (high, low, below, place))
    spare = b.and_(b.unary("clz", high), 63)
    low, high = shift(b, "shl", [low, high], spare, (0, 63))
    is_inexact = b.not_(is_zero(b, [b.and_(high, 1), low, below]))
    digits = b.convert(b.or_(b.shr(high, 1), b.convert(is_inexact, U64)), I64)
    scale = b.astype(b.shl(b.add(b.sub(place, spare), 1024 + exponent), 52), F64)
    return b.mul(b.convert(b.select(negative, b.neg(digits), digits), F64, mode), scale)


def to_float(b: Builder, x: Limbs, mode: str) -> Op:
    return _size_to_float(b, size(b, x), is_negative(b, x), mode)


def ratio(b: Builder, x: Limbs, y: Limbs) -> Op:
    """Return `x / y` as an `f64`, rounded once. `y` is not 0."""
    fraction = len(y) + 1
    quotient, rest = _divide_sizes(b, [*[_ZERO] * fraction, *size(b, x)], size(b, y))
    lowest = b.or_(quotient[0], b.convert(b.not_(is_zero(b, rest)), U64))
    result = _size_to_float(b, [lowest, *quotient[1:]], const(BOOL, 0), "rte", -64 * fraction)
    return b.select(b.xor(is_negative(b, x), is_negative(b, y)), b.unary("neg", result), result)
