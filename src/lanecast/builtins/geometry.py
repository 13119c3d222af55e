"""The geometric builtins. `length` and `normalize` scale vectors whose squares would overflow or vanish."""

import math
from collections.abc import Callable
from functools import reduce

from ..ir import F32, Builder, Op, const
from . import floats
from .integer_dots import dot_of_bytes
from .table import Call, float_only, generic, operands, special


def _lanes(b: Builder, x: Op) -> list[Op]:
    return [b.extract(x, lane) for lane in range(x.type.lanes)]


def dot(b: Builder, x: Op, y: Op) -> Op:
    return reduce(b.add, _lanes(b, b.mul(x, y)))


@special("dot")
def dot_of_floats_or_bytes(call: Call) -> Op:
    call.expect_count(2)
    if call.number(0).type.is_int and call.number(0).type.is_vector:
        return dot_of_bytes(call, call.number(0), call.number(1))
    return dot(call.b, *operands(call, ["T", "T"], "floats"))


@special("cross")
def cross(call: Call) -> Op:
    b, (x, y) = call.b, operands(call, ["T", "T"], "floats")
    if x.type.lanes not in (3, 4):
        raise call.mismatch("it is defined on 3 and 4 lanes")
    ahead, behind = (1, 2, 0), (2, 0, 1)
    result = b.sub(
        b.mul(b.shuffle([x], ahead), b.shuffle([y], behind)), b.mul(b.shuffle([x], behind), b.shuffle([y], ahead))
    )
    return result if x.type.lanes == 3 else b.concat([result, const(x.type.lane, 0)])


def _with_safe_squares(b: Builder, x: Op, ordinary: Callable[[Op, Op], Op], extreme: Callable[[Op, Op], Op]) -> Op:
    """Return `ordinary(x, its square)`, or, if that is out of range, `extreme(x, a scale that brings it in)`."""
    if x.type.bits < 32:
        return b.convert(_with_safe_squares(b, b.convert(x, F32), ordinary, extreme), x.type)
    smallest, scale = (2.0**-100, 2.0**90) if x.type.lane is F32 else (2.0**-900, 2.0**600)
    square = dot(b, x, x)
    result = b.variable("result", ordinary(x, square))
    is_tiny = b.lt(square, smallest)
    with b.when(b.or_(is_tiny, b.eq(square, math.inf)), cold=True):
        b.set(result, extreme(x, b.select(is_tiny, const(square.type, scale), 1 / scale)))
    return b.get(result)


def _times(b: Builder, x: Op, factor: Op) -> Op:
    return b.mul(x, b.splat(factor, x.type))


def _plain_length(b: Builder, x: Op) -> Op:
    return floats.sqrt(b, dot(b, x, x))


@generic("length", "T", "floats")
def length(b: Builder, x: Op) -> Op:
    if not x.type.is_vector:
        return floats.fabs(b, x)

    def extreme(x: Op, scale: Op) -> Op:
        return b.div(_plain_length(b, _times(b, x, scale)), scale)

    return _with_safe_squares(b, x, lambda _, square: floats.sqrt(b, square), extreme)


@generic("distance", "T T", "floats")
def distance(b: Builder, x: Op, y: Op) -> Op:
    return length(b, b.sub(x, y))


@special("fast_length")
def fast_length(call: Call) -> Op:
    return _plain_length(call.b, *float_only(call, ["T"]))


@special("fast_distance")
def fast_distance(call: Call) -> Op:
    return _plain_length(call.b, call.b.sub(*float_only(call, ["T", "T"])))


@special("fast_normalize")
def fast_normalize(call: Call) -> Op:
    b, (x,) = call.b, float_only(call, ["T"])
    square = dot(b, x, x)
    return b.select(b.eq(square, 0), x, _times(b, x, floats.rsqrt(b, square)))


@generic("normalize", "T", "floats")
def normalize(b: Builder, x: Op) -> Op:
    if not x.type.is_vector:
        return b.select(b.lt(0, floats.fabs(b, x)), floats.copysign(b, const(x.type, 1), x), x)

    def extreme(x: Op, scale: Op) -> Op:
        # With an infinite lane, the infinite lanes count as 1 and the others as 0.
        infinite = b.eq(floats.fabs(b, x), math.inf)
        x = b.select(b.any(infinite), floats.copysign(b, b.select(infinite, const(x.type, 1), 0), x), x)
        scale = b.select(b.any(infinite), 1, scale)
        scaled = _times(b, x, scale)
        square = dot(b, scaled, scaled)
        inverse = b.select(b.eq(square, 0), 1, floats.rsqrt(b, square))
        # Scaling down comes last, or it would flush small lanes whose share of the length is not that small.
        return b.select(b.lt(scale, 1), _times(b, _times(b, x, inverse), scale), _times(b, scaled, inverse))

    return _with_safe_squares(b, x, lambda x, square: _times(b, x, floats.rsqrt(b, square)), extreme)
