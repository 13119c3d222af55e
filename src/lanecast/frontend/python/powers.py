"""`<<`, `>>` and `**`, which are exact for any count."""

import math
from dataclasses import replace
from functools import partial, reduce

from ... import ir
from ...ir import Op, const
from . import fixed_point, noting
from .arithmetic import binary, in_kind, is_unbounded, kind_for, lanewise, of_kind, wrapped
from .conversions import adopt, as_double, whole
from .integers import INT, MOST_BITS, contains
from .kinds import (
    as_number,
    common_kind,
    common_type,
    is_float,
    is_plain,
    is_weak,
    kind_of,
    lane_count,
    range_of,
    type_of,
)
from .library import math_function
from .mixed import one_of
from .types import BOOL, I32, I64, U64, NumberType
from .values import Case, Emitter, Kind, Number, Operand, Value

_FARTHEST_SHIFT = MOST_BITS + 64


def _kind_of_shift(b: Emitter, x: Operand, count: Operand) -> Kind:
    kinds = kind_of(x), kind_of(count)
    if U64 in kinds and all(isinstance(kind, NumberType) for kind in kinds):
        return kinds[0] if type_of(x).lane.signed else U64  # NumPy has no shift for a `u64` with a signed type.
    kind = (common_kind if kinds[1] is int else kind_for)(b, [x, count])
    return int if kind in (bool, BOOL) else kind


def shift(b: Emitter, name: str, x: Operand, count: Operand) -> Number | None:
    """A negative count, for which Python raises, acts as a huge one. Return None if an operand is a float."""
    if is_float(x) or not type_of(count).is_integer:
        return None
    if not isinstance(count, Number) and count < 0:
        raise b.error("range", "a shift count cannot be negative")
    if is_plain(x) and is_plain(count):
        if is_unbounded(kind := _kind_of_shift(b, x, count), [x, count]):
            op = _shift_unbounded(b, name, whole(b, x), whole(b, count))
            made = wrapped(b, name, of_kind(op, kind, [x, count] if is_weak(x) else [x]))
            return noting.step(b, name, made, [x, count])
        assert isinstance(kind, NumberType)
        type, op = kind, adopt(b, x, I64) if kind == I64 else in_kind(b, kind, [x])[0]
    else:
        type = common_type(b, [x, count] if is_weak(x) else [x]).times(lane_count(b, [x, count]))
        type = I32.times(type.lanes) if type.lane is ir.BOOL else type
        op = adopt(b, x, type)
    by = shift_count(b, count)
    if name == "shr":
        op = fixed_point.shift_right(b, op, by, type.format.rounding if type.format else "rtn")
    else:
        op = fixed_point.scaled_up(b, op, by, type) if type.format else fixed_point.shift_left(b, op, by, False)
    result = noting.step(b, name, Number(op, type), [x, count])
    if type == I64 and type_of(x).lane.bits < 64 and not is_weak(x):
        return of_kind(whole(b, result), I64, [x])  # A store goes by the type of `x`, and not by the count's.
    return result


def shift_count(b: Emitter, count: Operand) -> Op:
    op = as_number(b, count).op
    return b.convert(op, ir.I32, saturate=True) if op.type is INT else op


def _shift_unbounded(b: Emitter, name: str, x: Op, count: Op) -> Op:
    by = b.clamp(count, 0, _FARTHEST_SHIFT) if not contains((0, _FARTHEST_SHIFT), count.range) else count
    if count.range[0] >= 0:
        return b.binary(name, x, by)
    is_negative = b.lt(count, 0)
    if name == "shl":
        return b.shl(b.select(is_negative, 0, x), by)
    return b.shr(x, b.select(is_negative, _FARTHEST_SHIFT, by))


def _integer_power(b: Emitter, x: Op, exponent: Op) -> Op:
    check = ir.Check("power", "an integer is raised to a negative power: for a float result, convert the base")
    b.require(b.all(b.le(0, exponent)), check)
    if x.type is INT and (base := x.constant) and base > 1 and not base & base - 1:
        return _shift_unbounded(b, "shl", const(INT, 1), b.mul(b.max(exponent, 0), base.bit_length() - 1))
    exponent = b.max(exponent, 0) if x.type is not INT else b.convert(exponent, ir.U64, saturate=True)
    loop = b.open("loop", [const(x.type, 1), x, exponent], ir.BOUNDED)
    result, factor, rest = (loop.add_param(start.type) for start in loop.args)
    with b.inside(loop):
        with b.when(b.all(b.eq(rest, 0))):
            b.exit(loop, [result])
        result, rest = b.mul(result, b.select(b.ne(b.and_(rest, 1), 0), factor, 1)), b.shr(rest, 1)
        factor = b.select(b.eq(rest, 0), 1, factor)  # A square that is not needed must not overflow.
        b.continue_(loop, [result, b.mul(factor, factor), rest])
    b.close(loop)
    return loop.add_result(x.type)


def _float_power(b: Emitter, x: Op, exponent: Op) -> Op:
    """The C library's `pow` nearly always rounds correctly, so the common cases here do too."""
    if exponent in (const(x.type, 1), const(x.type, 2)):
        return x if exponent is const(x.type, 1) else b.mul(x, x)
    if exponent is const(x.type, 0.5):
        return b.select(b.eq(x, -math.inf), b.neg(x), b.unary("sqrt", b.add(x, 0)))
    if x.type is not ir.F64 or (exponent.constant is not None and not exponent.constant >> 63):
        return math_function(b, "pow", [x, exponent])[0]
    # `10 ** -3` is 1 / 1000.
    is_short = b.and_(b.and_(b.le(-22, exponent), b.lt(exponent, 0)), b.le(b.unary("abs", x), 1024))
    is_reciprocal = reduce(b.and_, [b.eq(op, b.unary("round", op, ir.Rounding())) for op in (x, exponent)], is_short)
    [result] = math_function(b, "pow", [x, b.select(is_reciprocal, b.neg(exponent), exponent)])
    return b.select(is_reciprocal, b.div(1, result), result)


def _any_power(b: Emitter, x: Op, exponent: Op) -> Op:
    return (_float_power if x.type.is_float else _integer_power)(b, x, exponent)


def _power_of_either_sign(b: Emitter, x: Operand, exponent: Operand) -> Value:
    """Python's integers give a float if the exponent is negative."""
    fraction, by = power(b, as_double(b, x), exponent), whole(b, exponent)
    if by.range[1] < 0:
        return fraction
    is_negative = b.lt(by, 0)
    integer = power(b, as_number(b, x), replace(as_number(b, exponent), op=b.max(by, 0))) if by.range[1] else 1
    return one_of(b, [Case(b.not_(is_negative), as_number(b, integer)), Case(is_negative, fraction)])


def power(b: Emitter, x: Operand, exponent: Operand) -> Value:
    operands = [x, exponent]
    if is_plain(x) and is_plain(exponent):
        kind = kind_for(b, operands)
        kind = int if kind in (bool, BOOL) else kind
        low, high = range_of(exponent) if kind is int else (0, 0)
        if low < 0 and (high <= 0 or b.span in b.widened):
            return _power_of_either_sign(b, x, exponent)
        base, by = in_kind(b, kind, operands)
        if base.type.is_float or isinstance(exponent, Number):
            op = _any_power(b, base, by)
            if low < 0:
                b.powers[op] = b.span
            return wrapped(b, "mul", of_kind(op, kind, operands))
        start = of_kind(base, kind, [x])
    else:
        type = type_of(x) if type_of(x).format else common_type(b, operands)
        if type.lane.is_float or (isinstance(exponent, Number) and type.is_integer and type.lane is not ir.BOOL):
            return lanewise(b, operands, type, partial(_any_power, b))
        start = Number(adopt(b, x, type), type)
    if not isinstance(exponent, int) or exponent < bool(start.type.format):
        wanted = "a constant from 1 up" if start.type.format else "an integer from 0 up"
        raise b.error("type", f"the exponent of {start.type} must be {wanted}", "for a float result, convert the base")
    result = start if exponent else replace(start, op=const(start.op.type, 1))
    for digit in f"{exponent:b}"[1:]:
        result = binary(b, "mul", result, result)
        result = binary(b, "mul", result, start) if digit == "1" else result
    return result
