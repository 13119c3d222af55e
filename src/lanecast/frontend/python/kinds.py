"""The type that operands share: by NumPy's rules for Python's operators, and by lanecast's for its own functions."""

from collections.abc import Sequence
from functools import cache, reduce

from ... import ir
from ...analysis import ranges
from ...ir import const
from . import integers
from .integers import INT
from .types import BOOL, F32, F64, I32, I64, U64, NumberType
from .values import Emitter, Kind, Number, Operand, python_float, python_int


def kind_of(value: Operand) -> Kind:
    return value.kind if isinstance(value, Number) else next(k for k in (bool, int, float) if isinstance(value, k))


def is_weak(value: Operand) -> bool:
    return value.weak if isinstance(value, Number) else not isinstance(value, bool)


def is_float(value: Operand) -> bool:
    return value.type.lane.is_float if isinstance(value, Number) else isinstance(value, float)


def is_plain(value: Operand) -> bool:
    """Return whether Python or NumPy has such a number: it is no vector, and not fixed-point."""
    return not isinstance(value, Number) or not (value.type.lanes or value.type.format)


def never_wraps(value: Operand) -> bool:
    """Besides Python's integers, there are the `int64` that NumPy makes of them, as for a count of bools."""
    return isinstance(value, Number) and (value.kind is int or value.op.type is INT)


def range_of(value: Operand) -> ir.Range:
    return value.op.range if isinstance(value, Number) else (int(value), int(value))


def type_of(value: Operand) -> NumberType:
    """A literal is `f64`, or the first of `i32`, `i64` and `u64` that holds it, or else `i64`."""
    if isinstance(value, Number):
        return value.type
    if isinstance(value, bool | float):
        return BOOL if isinstance(value, bool) else F64
    return next((type for type in (I32, I64, U64) if type.lane.holds((value, value))), I64)


def as_number(b: Emitter, value: Operand) -> Number:
    """Return a literal as a constant that behaves like it."""
    if isinstance(value, Number):
        return value
    if isinstance(value, bool | float):
        op = const(type_of(value).lane, value)
        return python_float(op) if isinstance(value, float) else Number(op, BOOL, runs_as=bool)
    if not integers.is_bounded((value, value)):
        raise b.error("range", f"this integer has more than {integers.MOST_BITS} bits")
    return python_int(const(INT, value), type_of(value), weak=True)


def _integer_holding(values: ir.Range, least_bits: int) -> NumberType | None:
    candidates = (ir.int_type(bits, True) for bits in (8, 16, 32, 64) if bits >= least_bits)
    return next((NumberType(lane) for lane in candidates if lane.holds(values)), None)


def _integer_for_both(x: NumberType, y: NumberType) -> NumberType | None:
    if x.lane.holds(y.range) or y.lane.holds(x.range):
        return x if x.lane.holds(y.range) else y
    return _integer_holding((min(x.lane.min, y.lane.min), max(x.lane.max, y.lane.max)), 8)


def _how_to_mix(x: NumberType, y: NumberType) -> str:
    """Converting one format to the other may clamp it, so the hint names one that holds both."""
    if not (x.format and y.format):
        return "bring one to the other's type with lc.convert"
    frac, signed = max(x.format.frac, y.format.frac), x.lane.signed or y.lane.signed
    bits = frac + signed + max(type.format.bits - type.format.frac - type.lane.signed for type in (x, y) if type.format)
    example = f", such as lc.fixed({bits}, {frac}{', signed=False' * (not signed)})" * (bits <= 64)
    return f"lc.widening_mul(a, b) is their exact product; else lc.convert them to a format that holds both{example}"


def _both(b: Emitter, x: NumberType, y: NumberType) -> NumberType:
    if x == y:
        return x
    if x.format or y.format:
        raise b.error("type", f"{x} and {y} do not mix", _how_to_mix(x, y))
    if x.lane.is_float and y.lane.is_float:
        return F32 if x.lane.bits == y.lane.bits else max(x, y, key=lambda type: type.lane.bits)
    if x.lane.is_float or y.lane.is_float:
        return x if x.lane.is_float else y
    if type := _integer_for_both(x, y):
        return type
    raise b.error("type", f"no type holds both {x} and {y}", "convert one with int(x), lc.i64(x) or lc.u64(x)")


def _promoted(type: NumberType) -> NumberType:
    return I32 if type.is_integer and type.lane.bits < 32 else type


# NumPy's rules


def common_kind(b: Emitter, values: Sequence[Operand]) -> Kind:
    """Python's numbers take the type of NumPy's, if that is of the same sort or a richer one."""
    kinds = list(map(kind_of, values))
    richest = next(kind for kind in (float, int, bool) if kind in kinds or kind is bool)
    if not (types := [kind for kind in kinds if isinstance(kind, NumberType)]):
        return richest
    if U64 in types:  # A count of bools is never negative.
        types = [U64 if never_wraps(x) else kind for x, kind in zip(values, kinds, strict=True) if kind in types]
    floats, wholes = ([type for type in types if type.lane.is_float == side and type != BOOL] for side in (True, False))
    if wholes and (floats or richest is float):
        return F64
    if floats or wholes:
        return reduce(lambda x, y: _both(b, x, y), floats or wholes)
    return {float: F64, int: I64, bool: BOOL}[richest]


def integer_type(values: Sequence[Operand], promote: bool = True) -> NumberType:
    """Return the type of what an operator makes of integers that never wrap."""
    types = [type_of(x).widened for x in values if not is_weak(x)] or [I32]
    types = list(map(_promoted, types)) if promote and U64 not in types else types
    type = reduce(lambda x, y: _integer_for_both(x, y) or I64, types)
    for value in filter(is_weak, values):
        if type == BOOL or not type.lane.holds(usual_range(value)):
            type = _integer_for_both(type, type_of(value)) or I64
    return type


def usual_range(value: Operand) -> ir.Range:
    """Return the range that an integer has if it does not exceed its type."""
    lane, (low, high) = type_of(value).lane, range_of(value)
    return (low, high) if low == high else (lane.clamp(low), lane.clamp(high))


def range_if_steps_fit(b: Emitter, value: Number) -> ir.Range:
    """Like `usual_range`, if no step on the way to the integer exceeds its type either."""
    lane = value.type.lane

    @cache
    def within(op: ir.Op) -> ir.Range:
        values = op.range
        if op.type is INT and op.args:
            values = integers.infer(op, list(map(within, op.args)))
        elif op.type is INT and op.name == "result":
            values = ranges.union(*map(within, ir.incoming(op, b.exits)))
        return values if op.name == "const" or op.type is not INT else (lane.clamp(values[0]), lane.clamp(values[1]))

    return within(value.op)


# lanecast's rules


def lane_count(b: Emitter, values: Sequence[Operand]) -> int:
    counts = {value.type.lanes for value in values if isinstance(value, Number)} - {0}
    if len(counts) > 1:
        raise b.error("type", f"vectors of {' and '.join(map(str, sorted(counts)))} lanes do not mix")
    return max(counts, default=0)


def common_type(b: Emitter, values: Sequence[Operand], widen: bool = True) -> NumberType:
    """Return the type that operands share. Without `widen`, an integer literal must fit the other operands' type."""
    lanes = lane_count(b, values)
    weak = [value for value in values if is_weak(value)]
    typed = [type_of(value).scalar.widened for value in values if not is_weak(value)]
    if any(map(is_float, weak)) and all(type.is_integer for type in typed):
        return F64.times(lanes)
    type = reduce(lambda x, y: _both(b, x, y), typed or [type_of(value).scalar for value in weak])
    for value in weak if type.is_integer else ():
        low, high = usual_range(value)
        if not type.lane.holds((low, high)) or type.lane is ir.BOOL:
            wider = _integer_holding((min(low, type.lane.min), max(high, type.lane.max)), 32)
            is_literal = not isinstance(value, Number)
            if not wider or (type != BOOL and ((lanes and is_literal) or not widen)):
                what = f"{value} does not" if is_literal else "this integer may not"
                raise b.error("range", f"{what} fit {type}", "convert an operand to a type that holds both")
            type = wider
    return type.times(lanes)


def result_of(op: ir.Op, type: NumberType, operands: Sequence[Operand]) -> Number:
    """Return what lanecast's rules make of operands. A float that no typed float went into stays weak."""
    type = type.widened
    if type.lane.is_float and all(is_weak(value) for value in operands if is_float(value)):
        is_python = all(kind_of(value) is float for value in operands if is_float(value))
        return Number(op, type, True, float if is_python else None)
    return Number(op, type)
