"""Arithmetic on numbers. Scalars follow Python and NumPy. Vectors and fixed-point numbers keep their type."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ... import ir
from ...builtins import floats
from ...ir import Op, const
from . import fixed_point, integers, noting
from .conversions import adopt, require_fit, whole
from .integers import DOUBLE_WHOLES, INT, contains, overlap
from .kinds import (
    common_kind,
    common_type,
    integer_type,
    is_float,
    is_plain,
    is_weak,
    kind_of,
    never_wraps,
    range_of,
    result_of,
    type_of,
    usual_range,
)
from .library import math_function
from .types import BOOL, F64, I32, I64, NumberType
from .values import Emitter, Kind, Number, Operand, Value, python_float

BITWISE = ("and", "or", "xor")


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
    made, what = _binary(b, name, x, y), name.removeprefix("floor_")
    if isinstance(made, Number) and what in ("add", "sub", "mul", "div"):
        # Beside a fixed-point number, a literal has been rounded to its format.
        operands = [
            z if isinstance(z, Number) or not made.type.format else Number(adopt(b, z, made.type), made.type)
            for z in (x, y)
        ]
        noting.step(b, what, made, operands)
    return made


def _binary(b: Emitter, name: str, x: Operand, y: Operand) -> Value:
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
    return wrapped(b, name, of_kind(_apply(b, name, *in_kind(b, kind, [x, y])), kind, [x, y]))


def wrapped(b: Emitter, name: str, result: Number) -> Number:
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


def unary(b: Emitter, symbol: str, x: Number) -> Number:
    """`symbol` is `+`, `-`, `~` or `abs`."""
    made = _unary(b, symbol, x)
    if symbol == "abs" and made is not x:
        noting.step(b, "abs", made, [x])
    return noting.step(b, "sub", made, [0, x]) if symbol == "-" else made


def _unary(b: Emitter, symbol: str, x: Number) -> Number:
    type, kind = x.type, x.kind
    if type.format and symbol != "+" and (type.lane.signed or symbol != "abs"):
        negated = fixed_point.arithmetic(b, "sub", type, const(type.register, 0), x.op)
        return Number(negated if symbol == "-" else b.select(b.lt(x.op, 0), negated, x.op), type)
    if type.lane is ir.BOOL and kind is not bool and symbol in ("~", "abs"):
        return Number(b.not_(x.op), type) if symbol == "~" else x
    if type.lane is ir.BOOL and kind is bool and symbol == "~":
        b.warn("bool-invert", "~ makes -1 or -2 of Python's bool, and both are true", "write 'not'")
    emitters: dict[str, Callable[[Op], Op]] = {"-": b.neg, "~": b.not_, "abs": partial(b.unary, "abs")}
    emit = emitters.get(symbol, lambda op: op)
    if type.format:
        return x
    if type.lanes:
        return lanewise(b, [x], I32.times(type.lanes) if type.lane is ir.BOOL else type, emit)
    kind = int if kind in (bool, BOOL) else kind
    return of_kind(emit(*in_kind(b, kind, [x])), kind, [x])
