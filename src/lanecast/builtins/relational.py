"""Comparisons as functions, classification of floats, and selection."""

import math
from functools import partial

from ..ir import Builder, Op, const, numbers
from .table import generic


def _compare(name: str, b: Builder, x: Op, y: Op) -> Op:
    return b.compare(name, x, y)


for _name, _op in {
    "isequal": "eq",
    "isnotequal": "ne",
    "isless": "lt",
    "islessequal": "le",
    "isgreater": "gt",
    "isgreaterequal": "ge",
}.items():
    generic(_name, "T T", "floats")(partial(_compare, _op))


@generic("islessgreater", "T T", "floats")
def is_less_greater(b: Builder, x: Op, y: Op) -> Op:
    return b.or_(b.lt(x, y), b.lt(y, x))


@generic("isnan", "T", "floats")
def is_nan(b: Builder, x: Op) -> Op:
    return b.ne(x, x)


@generic("isunordered", "T T", "floats")
def is_unordered(b: Builder, x: Op, y: Op) -> Op:
    return b.or_(is_nan(b, x), is_nan(b, y))


@generic("isordered", "T T", "floats")
def is_ordered(b: Builder, x: Op, y: Op) -> Op:
    return b.not_(is_unordered(b, x, y))


@generic("isinf", "T", "floats")
def is_inf(b: Builder, x: Op) -> Op:
    return b.eq(b.unary("abs", x), math.inf)


@generic("isfinite", "T", "floats")
def is_finite(b: Builder, x: Op) -> Op:
    return b.lt(b.unary("abs", x), math.inf)


@generic("isnormal", "T", "floats")
def is_normal(b: Builder, x: Op) -> Op:
    smallest = const(x.type, [1 << numbers.FRACTION_BITS[x.type.lane]] * x.type.lanes)
    return b.and_(is_finite(b, x), b.le(smallest, b.unary("abs", x)))


@generic("signbit", "T", "floats")
def top_bit(b: Builder, x: Op) -> Op:
    return b.lt(b.astype(x, x.type.as_int(signed=True)), 0)


@generic("any", "T", "integers")
def any_lane(b: Builder, x: Op) -> Op:
    return b.any(top_bit(b, x))


@generic("all", "T", "integers")
def all_lanes(b: Builder, x: Op) -> Op:
    return b.all(top_bit(b, x))


@generic("select", "T T M", "numbers")
def select(b: Builder, x: Op, y: Op, mask: Op) -> Op:
    return b.select(top_bit(b, mask) if mask.type.is_vector else b.ne(mask, 0), y, x)


@generic("bitselect", "T T T", "numbers")
def bitselect(b: Builder, *operands: Op) -> Op:
    type = operands[0].type
    x, y, mask = (b.astype(op, type.as_int(type.signed)) for op in operands)
    return b.astype(b.xor(x, b.and_(b.xor(x, y), mask)), type)
