"""Comparisons of numbers, and `min` and `max`."""

from dataclasses import replace

from ... import ir
from ...builtins import floats
from ...ir import Op
from . import integers
from .arithmetic import in_kind, lanewise, of_kind
from .conversions import adopt
from .integers import DOUBLE_WHOLES, INT, contains
from .kinds import (
    as_number,
    common_kind,
    common_type,
    is_float,
    is_plain,
    kind_of,
    range_of,
)
from .mixed import one_of
from .types import BOOL, NumberType
from .values import Case, Emitter, Number, Operand, Value


def compare(b: Emitter, name: str, x: Operand, y: Operand) -> Number:
    """Integers compare exactly, whatever their types, and so do Python's integers with its floats."""
    if not (is_plain(x) and is_plain(y)):
        type = common_type(b, [x, y])
        return Number(b.compare(name, adopt(b, x, type), adopt(b, y, type)), BOOL.times(type.lanes))
    is_python = not any(isinstance(kind_of(value), NumberType) for value in (x, y))
    if is_float(x) or is_float(y):
        kind = common_kind(b, [x, y])
        large = [value for value in (x, y) if kind_of(value) is int and not contains(DOUBLE_WHOLES, range_of(value))]
        op = _compare_with_float(b, name, x, y) if large and is_python else b.compare(name, *in_kind(b, kind, [x, y]))
    else:
        ops = [as_number(b, value).op for value in (x, y)]
        lanes = (op.type for op in ops if op.type.bits in (32, 64) and all(op.type.holds(x.range) for x in ops))
        lane = next(lanes, INT)
        op = b.compare(name, *(b.convert(op, lane) for op in ops))
    return Number(op, BOOL, runs_as=bool if is_python else None)


def _compare_with_float(b: Emitter, name: str, x: Operand, y: Operand) -> Op:
    """An integer lies between the floats that it rounds down and up to."""

    def rounded(value: Operand, mode: str) -> Op:
        return b.convert(as_number(b, value).op, ir.F64, mode)

    if name in ("gt", "ge"):
        name, x, y = "l" + name[1], y, x
    if name == "lt":
        return b.lt(rounded(x, "rtn"), rounded(y, "rtp"))
    at_most = b.le(rounded(x, "rtp"), rounded(y, "rtn"))
    if name == "le":
        return at_most
    same = b.and_(at_most, b.le(rounded(y, "rtp"), rounded(x, "rtn")))
    return same if name == "eq" else b.not_(same)


def extreme(b: Emitter, name: str, x: Operand, y: Operand) -> Value:
    """Python's `min` or `max`, which give one of their operands as it is. The later wins only if it compares so."""
    pick, kind = floats.minimum if name == "min" else floats.maximum, kind_of(x)
    if not (is_plain(x) and is_plain(y)):
        return lanewise(b, [x, y], common_type(b, [x, y]), lambda p, q: pick(b, p, q))
    if kind == kind_of(y):
        ops = [adopt(b, value, BOOL) for value in (x, y)] if kind in (bool, BOOL) else in_kind(b, kind, [x, y])
        op = b.binary({"min": "and", "max": "or"}[name], *ops) if kind in (bool, BOOL) else pick(b, *ops)
        return of_kind(op, kind, [x, y], promote=False)
    y_wins = compare(b, "lt", *((y, x) if name == "min" else (x, y))).op
    cases = [Case(b.not_(y_wins), _as_winner(b, name, x, y)), Case(y_wins, _as_winner(b, name, y, x))]
    other, typed = sorted(cases, key=lambda case: (isinstance(case.value.kind, NumberType), is_float(case.value)))
    if _compares_in_type(other.value, typed.value):
        # One instruction then serves for both cases.
        op = pick(b, *(adopt(b, case.value, NumberType(typed.value.op.type)) for case in cases))
        cases = [other._replace(copies=frozenset([op])), typed._replace(value=replace(typed.value, op=op))]
    return one_of(b, cases)


def _as_winner(b: Emitter, name: str, value: Operand, loser: Operand) -> Number:
    """Return the same integer, but with a range which shows that it has beaten the other."""
    number = as_number(b, value)
    if is_float(value) or is_float(loser) or number.op.name == "const" or number.op.type is ir.BOOL:
        return number
    limit = range_of(loser)[name == "min"]
    is_inside = number.op.range[0] < limit < number.op.range[1] and integers.is_bounded((limit, limit))
    return replace(number, op=b.binary(name, number.op, limit)) if is_inside else number


def _compares_in_type(value: Number, typed: Number) -> bool:
    """Return whether one of Python's numbers is compared with another number as it would be in that one's type."""
    lane, values = typed.op.type, value.op.range
    if not isinstance(value.kind, type) or (lane.is_int and is_float(value)):
        return False
    return (
        contains(DOUBLE_WHOLES, values)
        if typed.kind is float
        else lane.is_float or (lane.bits >= 32 and lane.holds(values))
    )
