"""Python's operators. On literals alone they are Python's own."""

import ast
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from ... import ir
from ...builtins import floats
from ...ir import Op, const
from . import fixed_point
from .conversions import adopt, common_type, is_float, is_weak, is_weak_float, lane_count, number, truth, type_of
from .library import math_function
from .types import BOOL, F32, F64, I32, NumberType, find_type
from .values import Emitter, Number, Operand, Value, describe

_MOST_LITERAL_BITS = 4096
_LONGEST_TUPLE = 1 << 16


class Operator(NamedTuple):
    symbol: str
    name: str
    on_literals: Callable[[Any, Any], Any]


BINARY: dict[type[ast.AST], Operator] = {
    ast.Add: Operator("+", "add", operator.add),
    ast.Sub: Operator("-", "sub", operator.sub),
    ast.Mult: Operator("*", "mul", operator.mul),
    ast.Div: Operator("/", "div", operator.truediv),
    ast.FloorDiv: Operator("//", "floor_div", operator.floordiv),
    ast.Mod: Operator("%", "mod", operator.mod),
    ast.Pow: Operator("**", "pow", operator.pow),
    ast.LShift: Operator("<<", "shl", operator.lshift),
    ast.RShift: Operator(">>", "shr", operator.rshift),
    ast.BitAnd: Operator("&", "and", operator.and_),
    ast.BitOr: Operator("|", "or", operator.or_),
    ast.BitXor: Operator("^", "xor", operator.xor),
    ast.MatMult: Operator("@", "matmul", operator.matmul),
}
COMPARISONS: dict[type[ast.AST], Operator] = {
    ast.Eq: Operator("==", "eq", operator.eq),
    ast.NotEq: Operator("!=", "ne", operator.ne),
    ast.Lt: Operator("<", "lt", operator.lt),
    ast.LtE: Operator("<=", "le", operator.le),
    ast.Gt: Operator(">", "gt", operator.gt),
    ast.GtE: Operator(">=", "ge", operator.ge),
}
_BITWISE = ("and", "or", "xor")


def _refuse(b: Emitter, symbol: str, *values: Value) -> Exception:
    is_fixed = any(isinstance(value, Number) and value.type.format for value in values)
    hint = "x.raw is the integer inside a fixed-point number" if is_fixed else None
    return b.error("type", f"'{symbol}' does not take {' and '.join(map(describe, values))}", hint)


def is_static(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(is_static, value))
    return value is None or isinstance(value, int | float | str | type)


def _on_literals(b: Emitter, how: Operator, x: Any, y: Any) -> Value:
    if isinstance(x, int) and isinstance(y, int):
        bits = {"shl": x.bit_length() + y, "pow": (x.bit_length() - 1) * y, "mul": x.bit_length() + y.bit_length()}
        if bits.get(how.name, 0) > _MOST_LITERAL_BITS:
            raise b.error("limit", f"this constant has more than {_MOST_LITERAL_BITS} bits")
    try:
        result = how.on_literals(x, y)
    except TypeError:
        raise _refuse(b, how.symbol, x, y) from None
    except (ArithmeticError, ValueError) as problem:
        raise b.error("constant", f"this constant has no value: {problem}") from None
    if isinstance(result, complex):
        raise b.error("constant", "this constant is a complex number")
    return result


def _on_tuples(b: Emitter, how: Operator, x: Value, y: Value) -> Value:
    items, other = (x, y) if isinstance(x, tuple) else (y, x)
    if (how.name, type(other)) not in (("add", tuple), ("mul", int)):
        raise _refuse(b, how.symbol, x, y)
    if (max(len(items), 1) * abs(other) if isinstance(other, int) else len(x) + len(y)) > _LONGEST_TUPLE:
        raise b.error("limit", f"this tuple has more than {_LONGEST_TUPLE:,} items")
    return how.on_literals(x, y)


def lanewise(b: Emitter, values: list[Operand], type: NumberType, emit: Callable[..., Op]) -> Number:
    """Apply a function in a type, and for a weak float in `f64` too."""
    op = emit(*(adopt(b, value, type) for value in values))
    if is_weak_float(type, values):
        return Number(op, type, weak=True, wide=emit(*(adopt(b, value, F64.times(type.lanes)) for value in values)))
    return Number(op, type, weak=type.is_integer and all(map(is_weak, values)))


def binary(b: Emitter, how: Operator, x: Value, y: Value) -> Value:
    if isinstance(x, tuple) or isinstance(y, tuple):
        return _on_tuples(b, how, x, y)
    name = how.name
    if not isinstance(x, Operand) or not isinstance(y, Operand) or name == "matmul":
        raise _refuse(b, how.symbol, x, y)
    if not isinstance(x, Number) and not isinstance(y, Number):
        return _on_literals(b, how, x, y)
    if name in ("shl", "shr"):
        return _shift(b, how, x, y)
    if name == "pow":
        return _power(b, x, y)
    if name == "and":
        x, y = _as_mask(x, y), _as_mask(y, x)
    are_truths = all(not is_weak(value) and type_of(b, value).lane is ir.BOOL for value in (x, y))
    type = common_type(b, [x, y], promote=not (are_truths and name in _BITWISE))
    if type.lane is ir.BOOL and name not in _BITWISE:
        type = I32.times(type.lanes)
    if type.format:
        if name not in ("add", "sub", "mul", "div"):
            raise _refuse(b, how.symbol, x, y)
        return Number(fixed_point.arithmetic(b, name, type, adopt(b, x, type), adopt(b, y, type)), type)
    if type.lane.is_float and name in _BITWISE:
        raise _refuse(b, how.symbol, x, y)
    if name == "div" and type.is_integer:
        type = F32.times(type.lanes)
    if name in ("floor_div", "mod"):
        divide = _divide_floats if type.lane.is_float else _divide_integers
        return lanewise(b, [x, y], type, lambda p, q: divide(b, p, q)[name == "mod"])
    return lanewise(b, [x, y], type, lambda p, q: b.written(name, p, q))


def _as_mask(value: Operand, other: Operand) -> Operand:
    """In `x & ~1` the literal's leading ones stand for all of an unsigned type's bits."""
    is_unsigned = isinstance(other, Number) and other.type.is_integer and other.type.lane.kind == "u"
    if isinstance(value, int) and value < 0 and is_unsigned:
        assert isinstance(other, Number)
        return other.type.lane.wrap(value)
    return value


def _divide_integers(b: Emitter, x: Op, y: Op) -> tuple[Op, Op]:
    if (k := y.constant) and k > 0 and not k & k - 1:
        return b.shr(x, k.bit_length() - 1), b.and_(x, k - 1)
    b.watch("div", x, y)
    quotient, rest = b.div(x, y), b.rem(x, y)
    if min(x.range[0], y.range[0]) >= 0:
        return quotient, rest
    went_up = b.lt(rest, 0) if y.range[0] >= 0 else b.and_(b.ne(rest, 0), b.lt(b.xor(rest, y), 0))
    rest = b.select(went_up, b.add(rest, y), rest)
    if y.range[0] >= 0:
        rest = b.clamp(rest, 0, max(y.range[1] - 1, 0))  # It changes no value, but tells the ranges.
    return b.select(went_up, b.sub(quotient, 1), quotient), rest


def _divide_floats(b: Emitter, x: Op, y: Op) -> tuple[Op, Op]:
    """The exact remainder comes first, so that `x - rest` is close to a multiple of `y`."""
    if x.type.bits == 16:
        quotient, rest = _divide_floats(b, b.convert(x, ir.F32), b.convert(y, ir.F32))
        return b.convert(quotient, x.type), b.convert(rest, x.type)
    [rest], ratio = math_function(b, "fmod", [x, y]), b.div(x, y)
    went_up = b.and_(b.ne(rest, 0), b.xor(b.lt(y, 0), b.lt(rest, 0)))
    near = b.sub(b.div(b.sub(x, rest), y), b.convert(went_up, x.type))
    floor = b.unary("round", near, ir.Rounding("rtn"))
    whole = b.add(floor, b.convert(b.lt(0.5, b.sub(near, floor)), x.type))
    zero = const(x.type, 0)
    quotient = b.select(b.eq(y, 0), ratio, b.select(b.eq(near, 0), floats.copysign(b, zero, ratio), whole))
    return quotient, b.select(went_up, b.add(rest, y), b.select(b.eq(rest, 0), floats.copysign(b, zero, y), rest))


def _shift(b: Emitter, how: Operator, x: Operand, count: Operand) -> Number:
    if is_float(x) or not type_of(b, count).is_integer:
        raise _refuse(b, how.symbol, x, count)
    if not isinstance(count, Number) and count < 0:
        raise b.error("range", "a shift count cannot be negative")
    lanes = lane_count(b, [x, count])
    type = common_type(b, [x, count] if is_weak(x) else [x], promote=not lanes).times(lanes)
    type = I32.times(lanes) if type.lane is ir.BOOL else type
    op, by = adopt(b, x, type), number(b, count).op
    _, _, mode, saturate = type.format or (0, 0, "rtn", False)
    is_right = how.name == "shr"
    op = fixed_point.shift_right(b, op, by, mode) if is_right else fixed_point.shift_left(b, op, by, saturate)
    return Number(fixed_point.fit(b, op, type, saturate), type, weak=is_weak(x) and is_weak(count))


def _integer_power(b: Emitter, x: Op, exponent: Op) -> Op:
    b.require(b.all(b.le(0, exponent)), ir.Check("power", "an integer is raised to a negative power"))
    result, square, rest = (b.variable("power", op) for op in (const(x.type, 1), x, b.max(exponent, 0)))
    with b.loop(bounded=True) as loop:
        b.exit_if(b.all(b.eq(b.get(rest), 0)), loop)
        factor = b.get(square)
        b.set(result, b.mul(b.get(result), b.select(b.ne(b.and_(b.get(rest), 1), 0), factor, 1)))
        b.set(square, b.mul(factor, factor))
        b.set(rest, b.shr(b.get(rest), 1))
    return b.get(result)


def _power(b: Emitter, x: Operand, exponent: Operand) -> Value:
    type = common_type(b, [x, exponent], promote=True) if not type_of(b, x).format else type_of(b, x)
    if type.lane.is_float:
        if isinstance(exponent, Number) or exponent not in (1, 2):
            return lanewise(b, [x, exponent], type, lambda p, q: math_function(b, "pow", [p, q])[0])
        return lanewise(b, [x], type, lambda p: b.mul(p, p) if exponent == 2 else p)
    if isinstance(exponent, Number) and type.is_integer and type.lane is not ir.BOOL:
        return Number(_integer_power(b, adopt(b, x, type), adopt(b, exponent, type)), type)
    if not isinstance(exponent, int) or exponent < bool(type.format):
        wanted = "a constant from 1 up" if type.format else "an integer from 0 up"
        raise b.error("type", f"the exponent of {type} must be {wanted}", "for a float result, convert the base")
    base = Number(adopt(b, x, type), type, is_weak(x))
    result: Value = base if exponent else Number(const(type.register, 1), type)
    for digit in f"{exponent:b}"[1:]:
        result = binary(b, BINARY[ast.Mult], result, result)
        result = binary(b, BINARY[ast.Mult], result, base) if digit == "1" else result
    return result


def compare(b: Emitter, how: Operator, x: Value, y: Value) -> Value:
    are_strings = isinstance(x, str) and isinstance(y, str)  # Even if they are two names of one type.
    if how.name in ("eq", "ne") and not are_strings and (types := (find_type(x), find_type(y))) != (None, None):
        return how.on_literals(*types)
    if is_static(x) and is_static(y):
        return _on_literals(b, how, x, y)
    if not isinstance(x, Operand) or not isinstance(y, Operand):
        raise _refuse(b, how.symbol, x, y)
    type = common_type(b, [x, y])
    return Number(b.compare(how.name, adopt(b, x, type), adopt(b, y, type)), BOOL.times(type.lanes))


def unary(b: Emitter, symbol: str, x: Value) -> Value:
    """`symbol` is `+`, `-`, `~`, `not` or `abs`."""
    if symbol == "not":
        verdict = truth(b, x)
        return not verdict if isinstance(verdict, bool) else Number(b.not_(verdict), BOOL)
    if not isinstance(x, Operand) or (symbol == "~" and not type_of(b, x).is_integer):
        raise _refuse(b, symbol, x)
    if not isinstance(x, Number):
        return {"+": operator.pos, "-": operator.neg, "~": operator.invert, "abs": abs}[symbol](x)  # type: ignore[operator]
    if x.type.lane is ir.BOOL and symbol == "~":
        return Number(b.not_(x.op), x.type)
    type = I32.times(x.type.lanes) if x.type.lane is ir.BOOL else common_type(b, [x], promote=True)
    if type.format and symbol != "+":
        negated = fixed_point.arithmetic(b, "sub", type, const(type.register, 0), x.op)
        return Number(negated if symbol == "-" else b.select(b.lt(x.op, 0), negated, x.op), type)
    emit = {"+": lambda op: op, "-": b.neg, "~": b.not_, "abs": lambda op: b.unary("abs", op)}[symbol]
    return lanewise(b, [x], type, emit)
