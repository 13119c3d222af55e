"""Arithmetic on vectors of 64-bit integers, as a vector of their low words and one of their high words."""

from typing import NamedTuple

from ...ir import BOOL, I32, U32, Op, Rounding, Type, const
from ..expand import Expander

_WORD = 32


class _Pair(NamedTuple):
    """`low` is unsigned, and `high` has the sign of the whole."""

    low: Op
    high: Op


def compute(b: Expander, op: Op) -> Op | None:
    """Return None for an operation that must be expanded first, or be left to the scalar unit."""
    if op.type.is_float or any(arg.type.is_float or arg.type.bits > 64 for arg in op.args) or op.type.bits > 64:
        return None
    if op.name == "convert":
        return _convert(b, op, op.args[0])
    if op.name == "select":
        return _joined(b, _select(b, op.args[0], _pair(b, op.args[1]), _pair(b, op.args[2])), op)
    match op.name, [_pair(b, arg) for arg in op.args]:
        case "eq" | "ne", [x, y]:
            return b.compare(op.name, b.or_(b.xor(x.low, y.low), b.convert(b.xor(x.high, y.high), U32)), 0)
        case "lt" | "le", [x, y]:
            return _less(b, op.name, x, y)
        case "and" | "or" | "xor", [x, y]:
            result = _Pair(b.binary(op.name, x.low, y.low), b.binary(op.name, x.high, y.high))
        case "add" | "sub", [x, y]:
            result = _sum(b, op.name, x, y)
        case "min" | "max", [x, y]:
            result = _select(b, _less(b, "lt", *(x, y)[:: 1 if op.name == "min" else -1]), x, y)
        case "abs", [x]:
            result = _select(b, b.lt(x.high, 0), _sum(b, "sub", _pair(b, const(op.type, 0)), x), x)
        case "mul", [x, y]:
            result = _product(b, op, x, y)
        case "shl" | "shr", [x, count]:
            result = _shifted(b, op.name, x, count.low)
        case _:
            return None
    return _joined(b, result, op)


def _high_lane(type: Type) -> Type:
    return I32.as_int(type.signed)


def _pair(b: Expander, value: Op) -> _Pair:
    type = value.type
    if value.name == "splat":
        low, high = b.convert(value.args[0], U32), b.convert(b.shr(value.args[0], _WORD), _high_lane(type))
        return _Pair(b.splat(low, type), b.splat(high, type))
    words = b.astype(value, U32.vector(2 * type.lanes))
    low, high = (b.shuffle([words], range(first, words.type.lanes, 2)) for first in range(2))
    return _Pair(low, b.convert(high, _high_lane(type)))


def _joined(b: Expander, pair: _Pair, op: Op) -> Op:
    lanes = op.type.lanes
    words = b.shuffle([pair.low, b.convert(pair.high, U32)], [i // 2 + i % 2 * lanes for i in range(2 * lanes)])
    if words.name == "const":
        return b.astype(words, op.type)
    whole = b.append(Op("astype", op.type, (words,), span=op.span))
    whole.range = op.range
    return whole


def _convert(b: Expander, op: Op, a: Op) -> Op | None:
    type = op.type
    if BOOL in (type.lane, a.type.lane) or any(_WORD < each.bits < 64 for each in (type, a.type)):
        return None
    saturates = op.attr.saturate and not type.holds(b.range_of(a))
    if a.type.bits <= _WORD:
        word = b.convert(b.max(a, 0) if saturates else a, _high_lane(a.type))
        sign = b.shr(word, _WORD - 1) if word.type.signed else const(word.type, 0)
        return _joined(b, _Pair(b.convert(word, U32), sign), op)
    if saturates:
        a = b.clamp(a, a.type.clamp(type.min), a.type.clamp(type.max))
    return _joined(b, _pair(b, a), op) if type.bits == 64 else b.convert(_pair(b, a).low, type)


def _select(b: Expander, mask: Op, x: _Pair, y: _Pair) -> _Pair:
    return _Pair(b.select(mask, x.low, y.low), b.select(mask, x.high, y.high))


def _less(b: Expander, name: str, x: _Pair, y: _Pair) -> Op:
    return b.or_(b.lt(x.high, y.high), b.and_(b.eq(x.high, y.high), b.compare(name, x.low, y.low)))


def _sum(b: Expander, name: str, x: _Pair, y: _Pair) -> _Pair:
    low, high = b.binary(name, x.low, y.low), b.binary(name, x.high, y.high)
    carries = b.lt(low, x.low) if name == "add" else b.lt(x.low, y.low)
    return _Pair(low, b.select(carries, b.binary(name, high, 1), high))


def _product(b: Expander, op: Op, x: _Pair, y: _Pair) -> _Pair:
    """The low words are read as signed, so the high word of a factor that fits an `int` adds nothing."""
    lows = b.convert(x.low, I32), b.convert(y.low, I32)
    high = b.binary("mul_fix", *lows, Rounding("rtn", frac=_WORD))
    for factor, pair, low, other in zip(op.args, (x, y), lows, lows[::-1], strict=True):
        if not I32.holds(b.range_of(factor)):
            high = b.add(high, b.mul(b.sub(b.convert(pair.high, I32), b.shr(low, _WORD - 1)), other))
    return _Pair(b.mul(x.low, y.low), b.convert(high, x.high.type))


def _shifted(b: Expander, name: str, x: _Pair, count: Op) -> _Pair:
    """Bits cross from one word to the other in two shifts, since a shift by all 32 would do nothing."""
    is_far, near, zero = b.ne(b.and_(count, _WORD), 0), b.and_(count, _WORD - 1), const(count.type, 0)
    back, high = b.xor(near, _WORD - 1), b.convert(x.high, U32)
    if name == "shl":
        low = b.shl(x.low, near)
        return _select(b, is_far, _Pair(zero, low), _Pair(low, b.or_(b.shl(high, near), b.shr(b.shr(x.low, 1), back))))
    top = b.convert(b.shr(x.high, b.convert(near, x.high.type)), U32)
    sign = b.convert(b.shr(x.high, _WORD - 1), U32) if x.high.type.signed else zero
    return _select(b, is_far, _Pair(top, sign), _Pair(b.or_(b.shr(x.low, near), b.shl(b.shl(high, 1), back)), top))
