"""The functions of Python, `math` and NumPy that kernels may call."""

from __future__ import annotations

import ast
import builtins
import math
from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ... import ir
from . import arrays, operators, primitives
from .conversions import convert, integer, is_float, operand, truth, weak_float
from .operators import BINARY
from .types import BOOL, I64
from .values import Array, Number, Range, Value

if TYPE_CHECKING:
    from .calls import Calls

Handler = TypeVar("Handler", bound=Callable[..., Value])
_TABLE: dict[Any, Callable[..., Value]] = {}
# `math`, NumPy and OpenCL C have the same names for these.
_ONE_FLOAT = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "fabs degrees radians isnan isinf isfinite"
)
_TWO_FLOATS = "atan2 hypot copysign fmod nextafter ldexp pow"


def find(callee: Value) -> Callable[..., Value] | None:
    return _TABLE.get(callee) if isinstance(callee, Hashable) and callable(callee) else None


def _builtin(handler: Handler) -> Handler:
    _TABLE[getattr(builtins, handler.__name__.strip("_"))] = handler
    return handler


@_builtin
def _range(t: Calls, first: Value, second: Value = None, step: Value = 1, /) -> Range:
    parts = [0, first, step] if second is None else [first, second, step]
    constants = [integer(t.b, part, "a range").op.constant for part in parts]
    if constants[2] == 0:
        raise t.b.error("range", "the step of a range cannot be 0")
    return Range(*(part if constant is None else constant for part, constant in zip(parts, constants, strict=True)))


@_builtin
def _reversed(t: Calls, sequence: Value, /) -> Value:
    if not isinstance(sequence, Range):
        return t.items(sequence)[::-1]

    def apply(how: type[ast.operator], x: Value, y: Value) -> Value:
        return operators.binary(t.b, BINARY[how], x, y)

    parts = sequence.start, sequence.stop, sequence.step
    start, stop, step = (convert(t.b, x, I64) if isinstance(x, Number) else x for x in parts)
    back = operators.unary(t.b, "-", step)
    end = apply(ast.Add, stop, apply(ast.Mod, apply(ast.Sub, start, stop), step))
    return Range(apply(ast.Add, end, back), apply(ast.Add, start, back), back)


@_builtin
def _len(t: Calls, sequence: Value, /) -> Value:
    if not isinstance(sequence, Array):
        return len(t.items(sequence))
    arrays.settle_rank(t.b, sequence, 1, exactly=False)
    return arrays.extent(sequence, 0)


@_builtin
def _tuple(t: Calls, sequence: Value = (), /) -> Value:
    return t.items(sequence)


@_builtin
def _enumerate(t: Calls, sequence: Value, /, start: Value = 0) -> Value:
    items = enumerate(t.items(sequence))
    return tuple([(operators.binary(t.b, BINARY[ast.Add], start, count), item) for count, item in items])


@_builtin
def _zip(t: Calls, *sequences: Value, strict: Value = False) -> Value:
    rows = [t.items(sequence) for sequence in sequences]
    if strict and len(set(map(len, rows))) > 1:
        raise t.b.error("type", "the sequences have different lengths")
    return tuple(zip(*rows, strict=False))


@_builtin
def _sum(t: Calls, sequence: Value, /, start: Value = 0) -> Value:
    items = t.items(sequence)
    is_plain = isinstance(start, int) and not start and len(items) > 1
    return reduce(partial(operators.binary, t.b, BINARY[ast.Add]), items if is_plain else [start, *items])


def _quantifier(is_all: bool, t: Calls, sequence: Value, /) -> Value:
    b = t.b
    if isinstance(sequence, Number):
        return Number((b.all if is_all else b.any)(convert(b, sequence, BOOL).op), BOOL)
    verdicts = (_bool(t, item) for item in t.items(sequence))
    return reduce(partial(operators.binary, b, BINARY[ast.BitAnd if is_all else ast.BitOr]), verdicts, is_all)


def _extreme(name: str, t: Calls, first: Value, /, *others: Value) -> Value:
    values = [first, *others] if others else t.items(first)
    if not values:
        raise t.b.error("type", f"{name}() of an empty sequence")
    return primitives.extreme(t.b, name, values)


@_builtin
def _abs(t: Calls, x: Value, /) -> Value:
    return operators.unary(t.b, "abs", x)


@_builtin
def _pow(t: Calls, x: Value, y: Value, /) -> Value:
    return operators.binary(t.b, BINARY[ast.Pow], x, y)


@_builtin
def _divmod(t: Calls, x: Value, y: Value, /) -> Value:
    return tuple([operators.binary(t.b, BINARY[how], x, y) for how in (ast.FloorDiv, ast.Mod)])


@_builtin
def _bool(t: Calls, x: Value, /) -> Value:
    verdict = truth(t.b, x)
    return verdict if isinstance(verdict, bool) else Number(verdict, BOOL)


@_builtin
def _float(t: Calls, x: Value, /) -> Value:
    if isinstance(x, str | int | float):
        return _in_python(t, float, x)
    return x if is_float(operand(t.b, x)) else weak_float(t.b, x)


def _in_python(t: Calls, function: Callable[..., Any], *values: Value) -> Value:
    try:
        return t.constants.value(function(*values), "constant")
    except (ArithmeticError, TypeError, ValueError) as problem:
        raise t.b.error("constant", f"this constant has no value: {problem}") from None


def _to_integer(function: Callable[[float], int], mode: str, t: Calls, x: Value, /) -> Value:
    if not isinstance(operand(t.b, x), Number):
        return _in_python(t, function, x)
    return x if x.type.is_integer and x.type.lane is ir.U64 else convert(t.b, x, I64, mode)


def _math(name: str, t: Calls, *values: Value) -> Value:
    """Even on literals the result is that of lanecast's own function, which is the same on every machine."""
    count = 2 if name in _TWO_FLOATS.split() else 1
    if len(values) != count:
        raise t.b.error("argument-count", f"{name}() takes {count} argument{'s' * (count > 1)} here, not {len(values)}")
    return primitives.on_floats(t.b, name, values)


def _numpy_extreme(name: str, t: Calls, x: Value, y: Value, /) -> Value:
    """Unlike Python's, NumPy's give NaN if either operand is."""
    result = primitives.extreme(t.b, name, [x, y])
    if not is_float(y):
        return result
    return primitives.where(t.b, operators.compare(t.b, operators.COMPARISONS[ast.NotEq], y, y), y, result)


def _clip(t: Calls, x: Value, low: Value, high: Value, /) -> Value:
    return _numpy_extreme("min", t, _numpy_extreme("max", t, x, low), high)


_TABLE[list] = _tuple
_TABLE.update({np.minimum: partial(_numpy_extreme, "min"), np.maximum: partial(_numpy_extreme, "max"), np.clip: _clip})
_TABLE.update({all: partial(_quantifier, True), any: partial(_quantifier, False)})
_TABLE.update({min: partial(_extreme, "min"), max: partial(_extreme, "max")})
_TABLE.update({np.abs: _abs, np.where: lambda t, mask, x, y, /: primitives.where(t.b, mask, x, y)})
for _function, _mode in {int: "rtz", round: "rte", math.trunc: "rtz", math.floor: "rtn", math.ceil: "rtp"}.items():
    _TABLE[_function] = partial(_to_integer, _function, _mode)  # type: ignore[arg-type]
for _name in f"{_ONE_FLOAT} {_TWO_FLOATS}".split():
    _TABLE[getattr(math, _name)] = _TABLE[getattr(np, _name)] = partial(_math, _name)
for _name in ("floor", "ceil", "trunc", "rint"):
    _TABLE[getattr(np, _name)] = partial(_math, _name)
for _name in ("erf", "erfc", "lgamma", "tgamma"):
    _TABLE[getattr(math, _name.removeprefix("t"))] = partial(_math, _name)
