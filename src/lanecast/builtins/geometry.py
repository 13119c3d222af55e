"""The geometric builtins. `length` and `normalize` scale vectors whose squares would overflow or vanish."""

import math
from collections.abc import Callable
from functools import reduce

from ..ir import F16, F32, Builder, Op, const
from . import floats
from .table import Call, generic, operands, special


def _lanes(b: Builder, x: Op) -> list[Op]:
    return [b.extract(x, lane) for lane in range(x.type.lanes)]


@generic("dot", "T T", "floats")
def dot(b: Builder, x: Op, y: Op) -> Op:
    return reduce(b.add, _lanes(b, b.mul(x, y)))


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
    """Return `ordinary(x, its square)`, or `extreme(x * scale, scale)` if the square is out of range."""
    if x.type.lane is F16:
        return b.convert(_with_safe_squares(b, b.convert(x, F32), ordinary, extreme), F16)
    smallest, scale = (2.0**-100, 2.0**90) if x.type.lane is F32 else (2.0**-900, 2.0**600)
    square = dot(b, x, x)
    result = b.variable("result", ordinary(x, square))
    is_tiny = b.lt(square, smallest)
    with b.when(b.or_(is_tiny, b.eq(square, math.inf))):
        factor = b.select(is_tiny, const(square.type, scale), 1 / scale)
        b.set(result, extreme(b.mul(x, b.splat(factor, x.type)), factor))
    return b.get(result)


@generic("fast_length", "T", "floats")
def fast_length(b: Builder, x: Op) -> Op:
    return floats.sqrt(b, dot(b, x, x))


@generic("length", "T", "floats")
def length(b: Builder, x: Op) -> Op:
    if not x.type.is_vector:
        return floats.fabs(b, x)
    return _with_safe_squares(
        b, x, lambda _, square: floats.sqrt(b, square), lambda scaled, scale: b.div(fast_length(b, scaled), scale)
    )


@generic("distance", "T T", "floats")
def distance(b: Builder, x: Op, y: Op) -> Op:
    return length(b, b.sub(x, y))


@generic("fast_distance", "T T", "floats")
def fast_distance(b: Builder, x: Op, y: Op) -> Op:
    return fast_length(b, b.sub(x, y))


def _unit(b: Builder, x: Op, square: Op) -> Op:
    return b.mul(x, b.splat(floats.rsqrt(b, square), x.type))


@generic("fast_normalize", "T", "floats")
def fast_normalize(b: Builder, x: Op) -> Op:
    square = dot(b, x, x)
    return b.select(b.eq(square, 0), x, _unit(b, x, square))


@generic("normalize", "T", "floats")
def normalize(b: Builder, x: Op) -> Op:
    def extreme(scaled: Op, _scale: Op) -> Op:
        # With an infinite lane, the infinite lanes count as 1 and the others as 0.
        infinite = b.eq(floats.fabs(b, scaled), math.inf)
        signs = floats.copysign(b, b.select(infinite, const(scaled.type, 1), 0), scaled)
        return fast_normalize(b, b.select(b.any(infinite), signs, scaled))

    return _with_safe_squares(b, x, lambda x, square: _unit(b, x, square), extreme)
