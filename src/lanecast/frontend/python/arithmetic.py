"""Arithmetic on numbers. Scalars follow Python and NumPy. Vectors and fixed-point numbers keep their type."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ... import ir
from ...builtins import floats
from ...ir import Op, const
from . import fixed_point, integers
from .conversions import adopt, as_double, require_fit, whole
from .integers import DOUBLE_WHOLES, INT, MOST_BITS, contains, overlap
from .kinds import (
    as_number,
    common_kind,
    common_type,
    integer_type,
    is_float,
    is_plain,
    is_weak,
    kind_of,
    lane_count,
    never_wraps,
    range_of,
    result_of,
    type_of,
    usual_range,
)
from .library import math_function
from .mixed import one_of
from .types import BOOL, F64, I32, I64, U64, NumberType
from .values import Case, Emitter, Kind, Number, Operand, Value, python_float

BITWISE = ("and", "or", "xor")
_FARTHEST_SHIFT = MOST_BITS + 64


def of_kind(op: Op, kind: Kind, operands: Sequence[Operand], promote: bool = True) -> Number:
    """Return an operator's result, with the type that its operands give it."""
    if op.type.is_float:
        is_chosen = any(not is_weak(value) and kind_of(value) == kind for value in operands)
        return Number(op, NumberType(op.type), op.type is ir.F64 and not is_chosen, kind)
    if op.type is INT:
        return Number(op, integer_type(operands, promote), all(map(is_weak, operands)), kind)
    return Number(op, NumberType(op.type), runs_as=kind)


def is_unbounded(kind: Kind, operands: Sequence[Operand]) -> bool:
    """Return whether to work in `INT`. For an `int64` that NumPy makes of narrower types, that may save bits."""
    is_made_wide = kind == I64 and all(never_wraps(x) or kind_of(x) != I64 for x in operands)
    return kind in (int, bool) or is_made_wide


def in_kind(b: Emitter, kind: Kind, operands: Sequence[Operand]) -> list[Op]:
    """NumPy raises if one of Python's integers does not fit the other operand's type."""
    if is_unbounded(kind, operands):
        return [whole(b, value) for value in operands]
    type = kind if isinstance(kind, NumberType) else F64
    for value in operands if type.is_integer else ():
        if never_wraps(value) and not type.lane.holds(usual_range(value)):
            require_fit(b, value, type)
    return [adopt(b, value, type) for value in operands]


def kind_for(b: Emitter, operands: Sequence[Operand]) -> Kind:
    """Where NumPy would raise for a constant that does not fit, a wider type serves."""
    kind = common_kind(b, operands)
    if isinstance(kind, NumberType) and kind.is_integer and kind != BOOL:
        for value in operands:
            if kind_of(value) is int and not overlap(range_of(value), kind.range):
                return I64 if kind.lane.bits < 64 and ir.I64.holds(range_of(value)) else int
    return kind


def binary(b: Emitter, name: str, x: Operand, y: Operand) -> Value:
    """Return None if the operator does not take such operands."""
    if name in ("shl", "shr"):
        return _shift(b, name, x, y)
    if name == "pow":
        return _power(b, x, y)
    if name in BITWISE and (is_float(x) or is_float(y)):
        return None
    if name == "and":
        x, y = _as_mask(x, y), _as_mask(y, x)
    if not (is_plain(x) and is_plain(y)):
        return _on_lanes(b, name, x, y)
    kind = kind_for(b, [x, y])
    if kind in (bool, BOOL):
        if name in BITWISE or (kind == BOOL and name in ("add", "mul")):
            return _on_bools(b, name, x, y, kind)
        kind = F64 if kind == BOOL and name == "div" else int
    if name == "div" and kind is int:
        return python_float(b.emit("ratio", ir.F64, (whole(b, x), whole(b, y))))
    if name == "div" and isinstance(kind, NumberType) and kind.is_integer:
        kind = F64
    return _wrapped(b, name, of_kind(_apply(b, name, *in_kind(b, kind, [x, y])), kind, [x, y]))


def _wrapped(b: Emitter, name: str, result: Number) -> Number:
    """An `int64` in `INT` wraps as NumPy's does. A total of 32-bit numbers would take too long to get that far."""
    terms = [term.range for term in result.op.args if integers.is_bounded(term.range)]
    has_large_term = result.type.lane.bits == 64 or not all(contains(DOUBLE_WHOLES, values) for values in terms)
    may_wrap = name in ("mul", "shl") or (name in ("add", "sub") and has_large_term)
    if result.kind == I64 and may_wrap and not ir.I64.holds(result.op.range):
        return replace(result, op=b.convert(b.convert(result.op, ir.I64), INT))
    return result


def _on_bools(b: Emitter, name: str, x: Operand, y: Operand, kind: Kind) -> Number:
    if name == "add":
        b.warn("bool-sum", "NumPy's bools add as 'or', so this is never 2", "to count them, write int(a) + int(b)")
    op = b.binary({"add": "or", "mul": "and"}.get(name, name), adopt(b, x, BOOL), adopt(b, y, BOOL))
    return Number(op, BOOL, runs_as=kind)


def _as_mask(value: Operand, other: Operand) -> Operand:
    """In `x & ~1` the literal's leading ones stand for all of an unsigned type's bits."""
    kind = kind_of(other)
    is_unsigned = isinstance(kind, NumberType) and kind.is_integer and kind.lane.kind == "u" and kind != BOOL
    return type_of(other).lane.wrap(value) if isinstance(value, int) and value < 0 and is_unsigned else value


def lanewise(b: Emitter, values: Sequence[Operand], type: NumberType, emit: Callable[..., Op]) -> Number:
    return result_of(emit(*(adopt(b, value, type) for value in values)), type, values)


def _on_lanes(b: Emitter, name: str, x: Operand, y: Operand) -> Number | None:
    type = common_type(b, [x, y])
    if type.format:
        if name not in ("add", "sub", "mul", "div"):
            return None
        return Number(fixed_point.arithmetic(b, name, type, adopt(b, x, type), adopt(b, y, type)), type)
    if name == "div" and type.is_integer:
        type = F64.times(type.lanes)
    elif type.lane is ir.BOOL and name not in BITWISE:
        type = I32.times(type.lanes)
    return lanewise(b, [x, y], type, lambda p, q: _apply(b, name, p, q))


def _apply(b: Emitter, name: str, x: Op, y: Op) -> Op:
    if name not in ("floor_div", "mod"):
        return b.binary(name, x, y) if x.type is INT else b.written(name, x, y)
    if x.type.is_float:
        return _divide_floats(b, x, y)[name == "mod"]
    if (k := y.constant) and k > 0 and not k & k - 1:
        return b.and_(x, k - 1) if name == "mod" else b.shr(x, k.bit_length() - 1)
    if x.type is not INT:
        b.watch("div", x, y)
        return integers.divide(b, x, y, x.range, y.range)[name == "mod"]
    if y.range[0] <= 0 <= y.range[1]:
        b.watch("div", const(ir.U32, 1), b.convert(b.ne(y, 0), ir.U32))
    return b.binary(name, x, y)


def _divide_floats(b: Emitter, x: Op, y: Op) -> tuple[Op, Op]:
    """The exact remainder comes first, so that `x - rest` is close to a multiple of `y`."""
    if x.type.bits == 16:
        quotient, rest = _divide_floats(b, b.convert(x, ir.F32), b.convert(y, ir.F32))
        return b.convert(quotient, x.type), b.convert(rest, x.type)
    [rest], ratio = math_function(b, "fmod", [x, y]), b.div(x, y)
    went_up = b.and_(b.ne(rest, 0), b.xor(b.lt(y, 0), b.lt(rest, 0)))
    near = b.sub(b.div(b.sub(x, rest), y), b.convert(went_up, x.type))
    floor = b.unary("round", near, ir.Rounding("rtn"))
    nearest = b.add(floor, b.convert(b.lt(0.5, b.sub(near, floor)), x.type))
    zero = const(x.type, 0)
    quotient = b.select(b.eq(y, 0), ratio, b.select(b.eq(near, 0), floats.copysign(b, zero, ratio), nearest))
    return quotient, b.select(went_up, b.add(rest, y), b.select(b.eq(rest, 0), floats.copysign(b, zero, y), rest))


# Shifts and powers


def _shift(b: Emitter, name: str, x: Operand, count: Operand) -> Number | None:
    """A negative count, for which Python raises, acts as a huge one."""
    if is_float(x) or not type_of(count).is_integer:
        return None
    if not isinstance(count, Number) and count < 0:
        raise b.error("range", "a shift count cannot be negative")
    if is_plain(x) and is_plain(count):
        # NumPy has no shift for a `u64` with a signed type.
        is_alone = U64 in (kinds := (kind_of(x), kind_of(count))) and all(isinstance(k, NumberType) for k in kinds)
        kind = kind_of(x) if is_alone and type_of(x).lane.signed else U64 if is_alone else None
        kind = kind or (common_kind if kind_of(count) is int else kind_for)(b, [x, count])
        kind = int if kind in (bool, BOOL) else kind
        if is_unbounded(kind, [x, count]):
            op = _shift_unbounded(b, name, whole(b, x), whole(b, count))
            return _wrapped(b, name, of_kind(op, kind, [x, count] if is_weak(x) else [x]))
        assert isinstance(kind, NumberType)
        type, [op] = kind, in_kind(b, kind, [x]) if kind != I64 else [adopt(b, x, I64)]
    else:
        type = common_type(b, [x, count] if is_weak(x) else [x]).times(lane_count(b, [x, count]))
        type = I32.times(type.lanes) if type.lane is ir.BOOL else type
        op = adopt(b, x, type)
    (_, _, mode, saturate), by = type.format or (0, 0, "rtn", False), shift_count(b, count)
    op = fixed_point.shift_right(b, op, by, mode) if name == "shr" else fixed_point.shift_left(b, op, by, saturate)
    result = Number(fixed_point.fit(b, op, type, saturate), type)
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
    return (
        b.shl(b.select(is_negative, 0, x), by)
        if name == "shl"
        else b.shr(x, b.select(is_negative, _FARTHEST_SHIFT, by))
    )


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
    if exponent in (const(x.type, 1), const(x.type, 2)):
        return x if exponent is const(x.type, 1) else b.mul(x, x)
    return math_function(b, "pow", [x, exponent])[0]


def _power_of_either_sign(b: Emitter, x: Operand, exponent: Operand) -> Value:
    """Python's integers give a float if the exponent is negative."""
    fraction, by = _power(b, as_double(b, x), exponent), whole(b, exponent)
    if by.range[1] < 0:
        return fraction
    is_negative = b.lt(by, 0)
    integer = _power(b, as_number(b, x), replace(as_number(b, exponent), op=b.max(by, 0))) if by.range[1] else 1
    return one_of(b, [Case(b.not_(is_negative), as_number(b, integer)), Case(is_negative, fraction)])


def _power(b: Emitter, x: Operand, exponent: Operand) -> Value:
    operands = [x, exponent]
    if is_plain(x) and is_plain(exponent):
        kind = kind_for(b, operands)
        kind = int if kind in (bool, BOOL) else kind
        low, high = range_of(exponent) if kind is int else (0, 0)
        if low < 0 and (high <= 0 or b.span in b.widened):
            return _power_of_either_sign(b, x, exponent)
        base, by = in_kind(b, kind, operands)
        if base.type.is_float or isinstance(exponent, Number):
            op = (_float_power if base.type.is_float else _integer_power)(b, base, by)
            if low < 0:
                b.powers[op] = b.span
            return _wrapped(b, "mul", of_kind(op, kind, operands))
        start = of_kind(base, kind, [x])
    else:
        type = type_of(x) if type_of(x).format else common_type(b, operands)
        if type.lane.is_float or (isinstance(exponent, Number) and type.is_integer and type.lane is not ir.BOOL):
            return lanewise(
                b, operands, type, lambda p, q: (_float_power if p.type.is_float else _integer_power)(b, p, q)
            )
        start = Number(adopt(b, x, type), type)
    if not isinstance(exponent, int) or exponent < bool(start.type.format):
        wanted = "a constant from 1 up" if start.type.format else "an integer from 0 up"
        raise b.error("type", f"the exponent of {start.type} must be {wanted}", "for a float result, convert the base")
    result = start if exponent else replace(start, op=const(start.op.type, 1))
    for digit in f"{exponent:b}"[1:]:
        result = binary(b, "mul", result, result)
        result = binary(b, "mul", result, start) if digit == "1" else result
    return result


# Comparisons and operators with one operand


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


def unary(b: Emitter, symbol: str, x: Number) -> Number:
    """`symbol` is `+`, `-`, `~` or `abs`."""
    type, kind = x.type, x.kind
    if type.format and symbol != "+":
        negated = fixed_point.arithmetic(b, "sub", type, const(type.register, 0), x.op)
        return Number(negated if symbol == "-" else b.select(b.lt(x.op, 0), negated, x.op), type)
    if type.lane is ir.BOOL and kind is not bool and symbol in ("~", "abs"):
        return Number(b.not_(x.op), type) if symbol == "~" else x
    if type.lane is ir.BOOL and kind is bool and symbol == "~":
        b.warn("bool-invert", "~ makes -1 or -2 of Python's bool, and both are true", "write 'not'")
    emitters: dict[str, Callable[[Op], Op]] = {"-": b.neg, "~": b.not_, "abs": partial(b.unary, "abs")}
    emit = emitters.get(symbol, lambda op: op)
    if type.lanes or type.format:
        return lanewise(b, [x], I32.times(type.lanes) if type.lane is ir.BOOL else type, emit)
    kind = int if kind in (bool, BOOL) else kind
    return of_kind(emit(*in_kind(b, kind, [x])), kind, [x])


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
        op = pick(b, *(adopt(b, value, NumberType(typed.value.op.type)) for value in (x, y)))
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
