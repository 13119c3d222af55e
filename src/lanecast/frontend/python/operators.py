"""Python's operators. On literals alone they are Python's own."""

import ast
import operator
from collections.abc import Callable
from enum import Enum
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from . import arithmetic, comparisons, complex_numbers, hints, powers
from .conversions import as_op, truth
from .kinds import type_of
from .mixed import each
from .types import find_type
from .values import Array, Complex, Emitter, List, Mixed, Number, Operand, Value, describe, python_bool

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
BY_SYMBOL = {how.symbol: how for how in BINARY.values()}
COMPARISONS: dict[type[ast.AST], Operator] = {
    ast.Eq: Operator("==", "eq", operator.eq),
    ast.NotEq: Operator("!=", "ne", operator.ne),
    ast.Lt: Operator("<", "lt", operator.lt),
    ast.LtE: Operator("<=", "le", operator.le),
    ast.Gt: Operator(">", "gt", operator.gt),
    ast.GtE: Operator(">=", "ge", operator.ge),
}
EQUAL, LESS = COMPARISONS[ast.Eq], COMPARISONS[ast.Lt]
CONTAINS = Operator("in", "contains", operator.contains)


def _refuse(b: Emitter, symbol: str, *values: Value) -> Exception:
    is_fixed = any(isinstance(value, Number) and value.type.format for value in values)
    hint = "x.raw is the integer inside a fixed-point number" if is_fixed else None
    if any(isinstance(value, Enum | Fraction) for value in values):
        hint = "use the member's .value" if any(isinstance(value, Enum) for value in values) else "use float(x)"
    if any(isinstance(value, Array) for value in values):
        hint = hints.FOR_ARRAYS
    return b.error("type", f"'{symbol}' does not take {' and '.join(map(describe, values))}", hint)


def is_static(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(is_static, value))
    return value is None or isinstance(value, int | float | str | type | Enum | Fraction)


def on_literals(b: Emitter, how: Operator, x: Any, y: Any) -> Value:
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
    if not isinstance(other, {"add": tuple, "mul": int}.get(how.name, ())):
        raise _refuse(b, how.symbol, x, y)
    if (max(len(items), 1) * abs(other) if isinstance(other, int) else len(x) + len(y)) > _LONGEST_TUPLE:
        raise b.error("limit", f"this tuple has more than {_LONGEST_TUPLE:,} items")
    return (List if isinstance(items, List) else tuple)(how.on_literals(x, y))


def _beside(value: Value, other: Value) -> Value:
    """A `Fraction` becomes a float beside one of Python's."""
    return float(value) if isinstance(value, Fraction) and isinstance(other, Number) and other.kind is float else value


def binary(b: Emitter, how: Operator, x: Value, y: Value) -> Value:
    if isinstance(x, Complex) or isinstance(y, Complex):
        if found := complex_numbers.binary(b, how.name, x, y):
            return found
        raise _refuse(b, how.symbol, x, y)
    if isinstance(x, Mixed) or isinstance(y, Mixed):
        return each(b, partial(binary, b, how), x, y)
    if isinstance(x, tuple) or isinstance(y, tuple):
        return _on_tuples(b, how, x, y)
    if all(isinstance(value, int | float | Enum | Fraction) for value in (x, y)):
        return on_literals(b, how, x, y)
    x, y = _beside(x, y), _beside(y, x)
    result = None
    if isinstance(x, Operand) and isinstance(y, Operand) and how.name != "matmul":
        apply = powers.shift if how.name in ("shl", "shr") else arithmetic.binary
        result = powers.power(b, x, y) if how.name == "pow" else apply(b, how.name, x, y)
    if result is None:
        raise _refuse(b, how.symbol, x, y)
    return result


def _compare_tuples(b: Emitter, how: Operator, x: tuple[Value, ...], y: tuple[Value, ...]) -> Value:
    """The first items that differ decide, or else the lengths."""
    verdict = as_op(how.on_literals(len(x), len(y)))
    for pair in reversed(list(zip(x, y, strict=False))):
        is_equal, own = (as_op(truth(b, compare(b, test, *pair))) for test in (EQUAL, how))
        verdict = b.select(is_equal, verdict, own)
    return python_bool(verdict)


def compare(b: Emitter, how: Operator, x: Value, y: Value) -> Value:
    if how.name in ("eq", "ne") and (isinstance(x, Complex) or isinstance(y, Complex)):
        verdict = complex_numbers.is_equal(b, x, y)
        return verdict if how is EQUAL else unary(b, "not", verdict)
    if isinstance(x, Mixed) or isinstance(y, Mixed):
        return each(b, partial(compare, b, how), x, y)
    are_strings = isinstance(x, str) and isinstance(y, str)  # Even if they are two names of one type.
    if how.name in ("eq", "ne") and not are_strings and (types := (find_type(x), find_type(y))) != (None, None):
        return how.on_literals(*types)
    if is_static(x) and is_static(y):
        return on_literals(b, how, _as_in_python(x), _as_in_python(y))
    if isinstance(x, tuple) and isinstance(y, tuple) and isinstance(x, List) == isinstance(y, List):
        return _compare_tuples(b, how, x, y)
    if not isinstance(x, Operand) or not isinstance(y, Operand):
        raise _refuse(b, how.symbol, x, y)
    return comparisons.compare(b, how.name, x, y)


def _as_in_python(value: Value) -> Value:
    """No list equals a tuple."""
    return (
        (list if isinstance(value, List) else tuple)(map(_as_in_python, value)) if isinstance(value, tuple) else value
    )


def unary(b: Emitter, symbol: str, x: Value) -> Value:
    """`symbol` is `+`, `-`, `~`, `not` or `abs`."""
    if symbol == "not":
        verdict = truth(b, x)
        return python_bool(not verdict if isinstance(verdict, bool) else b.not_(verdict))
    if isinstance(x, Complex) and symbol != "~":
        return complex_numbers.unary(b, symbol, x)
    if isinstance(x, Mixed):
        return each(b, partial(unary, b, symbol), x)
    if not isinstance(x, Operand) or (symbol == "~" and not type_of(x).is_integer):
        raise _refuse(b, symbol, x)
    if isinstance(x, Number):
        return arithmetic.unary(b, symbol, x)
    return {"+": operator.pos, "-": operator.neg, "~": operator.invert, "abs": abs}[symbol](x)  # type: ignore[operator]
