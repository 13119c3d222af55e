"""The functions of Python, `math` and NumPy that kernels may call."""

from __future__ import annotations

import builtins
import cmath
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial, reduce
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ... import ir
from ...builtins import floats
from . import (
    arithmetic,
    arrays,
    comparisons,
    complex_numbers,
    decimals,
    iteration,
    methods,
    operators,
    primitives,
    printing,
    sorting,
    totals,
)
from .conversions import adopt, as_double, as_numpy, as_op, convert, operand, truth, whole
from .integers import INT, is_bounded
from .interface import REDUCTIONS
from .kinds import as_number, common_kind, is_float, is_plain, kind_of, type_of
from .mixed import each
from .operators import BY_SYMBOL
from .types import BOOL, F32, F64, I32, I64, U64, NumberType, as_type, check_count, element_dtype
from .values import (
    Complex,
    Emitter,
    Lazy,
    List,
    Mixed,
    Number,
    Operand,
    Range,
    Value,
    describe,
    python_bool,
    python_int,
)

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
_FACTORS = {"degrees": 180 / math.pi, "radians": math.pi / 180}


def find(callee: Value) -> Callable[..., Value] | None:
    return _TABLE.get(callee) if isinstance(callee, Hashable) and callable(callee) else None


def _builtin(handler: Handler) -> Handler:
    _TABLE[getattr(builtins, handler.__name__.strip("_"))] = handler
    return handler


def _apply(t: Calls, symbol: str, x: Value, y: Value) -> Value:
    return operators.binary(t.b, BY_SYMBOL[symbol], x, y)


def in_python(t: Calls, function: Callable[..., Any], *values: Value) -> Value:
    try:
        return t.constants.value(function(*values), "constant")
    except (ArithmeticError, TypeError, ValueError) as problem:
        raise t.b.error("constant", f"this constant has no value: {problem}") from None


# Sequences


@_builtin
def _range(t: Calls, first: Value, second: Value = None, step: Value = 1, /) -> Range:
    return iteration.new_range(t.b, [0, first, step] if second is None else [first, second, step])


@_builtin
def _reversed(t: Calls, sequence: Value, /) -> Value:
    return iteration.reverse(t.b, t.sequence(sequence))


@_builtin
def _len(t: Calls, sequence: Value, /) -> Value:
    return iteration.length(t.b, t.sequence(sequence))


@_builtin
def _tuple(t: Calls, sequence: Value = (), /) -> Value:
    return tuple(t.items(sequence))


@_builtin
def _list(t: Calls, sequence: Value = (), /) -> Value:
    return List(t.items(sequence))


@_builtin
def _enumerate(t: Calls, sequence: Value, /, start: Value = 0) -> Value:
    return iteration.count_off(t.b, t.sequence(sequence), start)


@_builtin
def _zip(t: Calls, *sequences: Value, strict: Value = False) -> Value:
    return iteration.side_by_side(t.b, list(map(t.sequence, sequences)), truth(t.b, strict) is True)


@_builtin
def _sorted(t: Calls, sequence: Value, /, *, key: Value = None, reverse: Value = False) -> Value:
    items = t.items(sequence)
    if len(items) > sorting.LONGEST and not operators.is_static(items):
        raise t.b.error("limit", f"sorted takes up to {sorting.LONGEST} items, not {len(items)}")
    if not isinstance(is_reversed := truth(t.b, reverse), bool):
        raise t.b.error("not-constant", "reverse must be a constant")
    if key is None and operators.is_static(items):
        return in_python(t, partial(sorted, reverse=is_reversed), items)
    keys = None if key is None else [t.call("key", key, [item], {}) for item in items]
    return List(sorting.in_order(t.b, items, keys, is_reversed))


@_builtin
def _print(t: Calls, /, *values: Value, sep: Value = None, end: Value = None, flush: Value = False) -> None:
    printing.emit_print(t.b, values, sep, end)


def _needs_a_loop(t: Calls, sequence: Value) -> bool:
    return not iteration.has_constant_length(arrays.expect_array(t.b, sequence))


def _sum_in_a_loop(t: Calls, sequence: Value, start: Value) -> Value:
    b, key = t.b, t.b.span

    def step(state: Value, item: Value) -> Value:
        total, lost = state
        if sys.version_info >= (3, 12) and all(map(_is_pythons_own, (total, item))) and is_float(operand(b, item)):
            return _add_with_error(b, as_double(b, total), as_double(b, lost), item)
        return _apply(t, "+", total, totals.term(b, key, item) if isinstance(start, int) else item), lost

    total, lost = t.fold(sequence, (start, 0.0), step)
    is_exact = isinstance(lost, float) or (isinstance(lost, Number) and lost.op.name == "const")
    return total if is_exact else each(b, lambda x: _with_errors(b, x, lost) if is_float(x) else x, total)


@_builtin
def _sum(t: Calls, sequence: Value, /, start: Value = 0) -> Value:
    if _needs_a_loop(t, sequence):
        return _sum_in_a_loop(t, sequence, start)
    key, items = t.b.span, t.items(sequence)
    if isinstance(start, int):
        items = tuple([totals.term(t.b, key, item) for item in items])
        if not start and items and isinstance(items[0], Number) and not is_plain(items[0]):
            start, *items = items  # type: ignore[assignment]
    operands = [start, *items]
    own = list(takewhile(_is_pythons_own, operands))
    first = next((place for place, x in enumerate(own) if isinstance(x, Operand) and is_float(x)), len(own))
    if sys.version_info >= (3, 12) and own[first + 1 :]:
        operands[: len(own)] = [_compensated_sum(t, own, first + 1)]
    return reduce(partial(_apply, t, "+"), operands)


def _is_pythons_own(value: Value) -> bool:
    scalars = [case.value for case in value.cases] if isinstance(value, Mixed) else [value]
    return all(isinstance(x, Operand) and is_plain(x) and isinstance(kind_of(x), type) for x in scalars)


def _compensated_sum(t: Calls, values: Sequence[Value], first: int) -> Value:
    """From Python 3.12, `sum` gathers the rounding errors after the first float, and adds them at the end."""
    b = t.b
    if all(isinstance(value, int | float) for value in values):
        return sum(values[1:], values[0])
    total, lost = as_double(b, reduce(partial(_apply, t, "+"), values[:first])), as_double(b, 0.0)
    for value in values[first:]:
        total, more = _add_with_error(b, total, lost, value)
        lost = more if is_float(operand(b, value)) or sys.version_info >= (3, 14) else lost
    return _with_errors(b, total, lost)


def _add_with_error(b: Emitter, total: Number, lost: Number, value: Value) -> tuple[Number, Number]:
    old, x = total.op, as_double(b, value).op
    new, is_larger = b.add(old, x), b.le(b.unary("abs", x), b.unary("abs", old))
    error = b.select(is_larger, b.add(b.sub(old, new), x), b.add(b.sub(x, new), old))
    return replace(total, op=new), replace(lost, op=b.add(lost.op, error))


def _with_errors(b: Emitter, total: Number, lost: Number) -> Number:
    matters = b.and_(b.ne(lost.op, 0), b.lt(b.unary("abs", lost.op), math.inf))
    return replace(total, op=b.select(matters, b.add(total.op, lost.op), total.op))


def _quantifier(is_all: bool, t: Calls, sequence: Value, /) -> Value:
    b = t.b
    if isinstance(arrays.expect_array(b, sequence), Number):
        return python_bool((b.all if is_all else b.any)(convert(b, sequence, BOOL).op))
    if isinstance(sequence, Lazy) or _needs_a_loop(t, sequence):
        found = t.search(sequence, lambda item: operators.unary(b, "not", item) if is_all else item)
        return operators.unary(b, "not", found) if is_all else found
    return reduce(partial(_apply, t, "&" if is_all else "|"), (_bool(t, item) for item in t.items(sequence)), is_all)


def _whole(b: Emitter, value: Value) -> ir.Op | None:
    if isinstance(value, Mixed):
        return value.whole
    return whole(b, value) if isinstance(value, Operand) and is_plain(value) and type_of(value).is_integer else None


def _extreme(name: str, t: Calls, first: Value, /, *others: Value) -> Value:
    def of_two(x: Value, y: Value) -> Value:
        if not isinstance(operand(t.b, x), Number) and not isinstance(operand(t.b, y), Number):
            return min(x, y) if name == "min" else max(x, y)
        return comparisons.extreme(t.b, name, x, operand(t.b, y))

    def with_whole(x: Value, y: Value) -> Value:
        result = each(t.b, of_two, x, y)
        if isinstance(result, Mixed) and (p := _whole(t.b, x)) and (q := _whole(t.b, y)):
            return replace(result, whole=t.b.binary(name, p, q))
        return result

    def step(state: Value, item: Value) -> Value:
        has_one, best = state
        return True, t.branch(truth(t.b, has_one), lambda: each(t.b, of_two, best, item), lambda: item)

    if not others and _needs_a_loop(t, first):
        has_one, best = t.fold(first, (False, 0), step)
        t.b.require(as_op(truth(t.b, has_one)), ir.Check("assert", f"{name}() of an empty sequence"))
        return best
    if not (values := [first, *others] if others else t.items(first)):
        raise t.b.error("type", f"{name}() of an empty sequence")
    return reduce(with_whole, values)


# Numbers


@_builtin
def _abs(t: Calls, x: Value, /) -> Value:
    return operators.unary(t.b, "abs", x)


@_builtin
def _pow(t: Calls, x: Value, y: Value, /) -> Value:
    return _apply(t, "**", x, y)


@_builtin
def _divmod(t: Calls, x: Value, y: Value, /) -> Value:
    return _apply(t, "//", x, y), _apply(t, "%", x, y)


@_builtin
def _bool(t: Calls, x: Value, /) -> Value:
    return python_bool(truth(t.b, x))


@_builtin
def _float(t: Calls, x: Value, /) -> Value:
    if isinstance(x, str | int | float | Fraction):
        return in_python(t, float, x)
    if isinstance(x, Number) and x.type.lanes:
        return x if is_float(x) else Number(convert(t.b, x, F64).op, F64.times(x.type.lanes), True, float)
    return as_double(t.b, x)


def _to_integer(function: Callable[[float], int], mode: str, t: Calls, x: Value, /) -> Value:
    if isinstance(x, Mixed):
        return each(t.b, partial(_to_integer, function, mode, t), x)
    if isinstance(x, Fraction) or not isinstance(operand(t.b, x), Number):
        return in_python(t, function, x)
    if x.type.lanes:
        return x if x.type.scalar == U64 else convert(t.b, x, I64, mode)
    if x.type.format:
        return python_int(convert(t.b, x, U64 if x.type.range[1] > ir.I64.max else I64, mode).op)
    type = {U64: U64, BOOL: I32}.get(x.type, I64)
    return python_int(t.b.convert(x.op, INT, mode), type, weak=x.type == BOOL)


@_builtin
def _round(t: Calls, x: Value, /, ndigits: Value = None) -> Value:
    if ndigits is None:
        return _to_integer(round, "rte", t, x)
    digits = check_count("ndigits", primitives.static(ndigits), -decimals.MOST_DIGITS, decimals.MOST_DIGITS)

    def rounded(value: Value) -> Value:
        if not isinstance(operand(t.b, value), Number):
            return in_python(t, round, value, digits)
        if not is_plain(value) and not is_float(value):
            raise t.b.error("type", f"round() with digits does not take {describe(value)}", "convert it to a float")
        return decimals.round_to(t.b, value, digits)

    return each(t.b, rounded, x)


def _check_arity(b: Emitter, name: str, values: Sequence[Value]) -> None:
    if len(values) != (count := 2 if name in _TWO_FLOATS.split() else 1):
        raise b.error("argument-count", f"{name}() takes {count} argument{'s' * (count > 1)} here, not {len(values)}")


def _math(name: str, t: Calls, *values: Value) -> Value:
    """The functions of `math` work in doubles, whatever they are given."""
    b = t.b
    _check_arity(b, name, values)
    if all(isinstance(value, int | float) for value in values):
        with suppress(ArithmeticError, TypeError, ValueError):
            return getattr(math, name.replace("tgamma", "gamma"))(*values)
    if not all(is_plain(operand(b, value)) for value in values):
        return primitives.on_floats(b, name, values)
    if name.startswith("is"):
        return python_bool(each(b, lambda x: primitives.on_floats(b, name, [x]), *values).op)
    reals = [as_double(b, value) for value in values[: 1 if name == "ldexp" else 2]]
    if name in _FACTORS:
        return _apply(t, "*", reals[0], _FACTORS[name])
    return primitives.on_floats(b, name, [*reals, *values[len(reals) :]])


# Complex numbers


@_builtin
def _complex(t: Calls, real: Value = 0, imag: Value = None) -> Value:
    return _complex_of(partial(as_double, t.b), real, imag)


def _numpy_complex(type: NumberType, t: Calls, real: Value = 0, imag: Value = None, /) -> Value:
    return _complex_of(lambda part: convert(t.b, part, type), real, imag)


def _complex_of(converted: Callable[[Value], Value], real: Value, imag: Value) -> Complex:
    if isinstance(real, Complex) and imag is None:
        real, imag = real.real, real.imag
    return Complex(converted(real), converted(0 if imag is None else imag))


def _of_complex(function: Callable[[Emitter, Complex], Value], in_doubles: bool, t: Calls, z: Value, /) -> Value:
    return function(t.b, _complex(t, z) if in_doubles else complex_numbers.as_complex(t.b, z))


# NumPy's functions give its own scalars, even for Python's numbers.


def _in_numpy(b: Emitter, values: Sequence[Value], choose: Callable[..., ir.Op]) -> Number:
    operands = [as_number(b, operand(b, value)) for value in values]
    kind = arithmetic.kind_for(b, operands)
    kind = {int: I64, float: F64, bool: BOOL}.get(kind, kind)  # type: ignore[arg-type]
    assert isinstance(kind, NumberType)
    return arithmetic.of_kind(choose(*arithmetic.in_kind(b, kind, operands)), kind, operands, promote=False)


def _numpy_math(name: str, t: Calls, *values: Value) -> Value:
    b = t.b
    _check_arity(b, name, values)
    if name == "exp" and isinstance(values[0], Complex):
        return complex_numbers.exp(b, values[0])

    def apply(*operands: Value) -> Value:
        reals = [operand(b, value) for value in operands[: 1 if name == "ldexp" else 2]]
        if not all(map(is_plain, reals)):
            return primitives.on_floats(b, name, operands)
        if name in ("floor", "ceil", "trunc") and not is_float(reals[0]):
            return as_numpy(b, reals[0])
        kind = common_kind(b, reals)
        type = kind if isinstance(kind, NumberType) and kind.lane.is_float else F64
        result = primitives.on_floats(
            b, name, [*(Number(adopt(b, x, type), type) for x in reals), *operands[len(reals) :]]
        )
        return arithmetic.of_kind(result.op, result.type, reals)

    return each(b, apply, *values)


def _numpy_extreme(name: str, t: Calls, x: Value, y: Value, /) -> Value:
    """Unlike Python's, NumPy's give NaN if either operand is."""
    b = t.b

    def choose(p: ir.Op, q: ir.Op) -> ir.Op:
        if p.type.lane is ir.BOOL:
            return b.and_(p, q) if name == "min" else b.or_(p, q)
        chosen = (floats.minimum if name == "min" else floats.maximum)(b, p, q)
        return b.select(b.ne(q, q), q, chosen) if q.type.is_float else chosen

    def apply(*values: Value) -> Value:
        are_plain = all(is_plain(operand(b, value)) for value in values)
        return _in_numpy(b, values, choose) if are_plain else primitives.chosen(b, values, choose)

    return each(b, apply, x, y)


def _clip(t: Calls, x: Value, low: Value, high: Value, /) -> Value:
    x = each(t.b, lambda value: as_numpy(t.b, value) if is_plain(operand(t.b, value)) else value, x)
    if all(isinstance(value, Operand) and is_plain(value) for value in (x, low, high)) and is_float(high):
        x = _in_numpy(t.b, [x, high], lambda value, _: value)  # All three have one type.
    return _numpy_extreme("min", t, _numpy_extreme("max", t, x, low), high)


def _numpy_where(t: Calls, condition: Value, x: Value, y: Value, /) -> Value:
    b, mask = t.b, convert(t.b, condition, BOOL)
    if not all(is_plain(operand(b, value)) for value in (mask, x, y)):
        return primitives.where(b, mask, x, y)

    def choose(*values: Value) -> Number:
        result = _in_numpy(b, values, partial(b.select, mask.op))
        return arithmetic.wrapped(b, "mul", result) if is_bounded(result.op.range) else result  # NumPy casts here.

    return each(b, choose, x, y)


def _limits(limits: Callable[..., Any], t: Calls, type: Value, /) -> Value:
    """`np.iinfo` and `np.finfo`, which a kernel for any dtype needs."""
    return in_python(t, limits, element_dtype(as_type(type)))


def _numpy_abs(t: Calls, x: Value, /) -> Value:
    if isinstance(x, Complex):
        return _abs(t, x)
    return each(t.b, lambda value: _abs(t, as_numpy(t.b, operand(t.b, value))), x)


_TABLE.update({np.minimum: partial(_numpy_extreme, "min"), np.maximum: partial(_numpy_extreme, "max"), np.clip: _clip})
_TABLE.update({all: partial(_quantifier, True), any: partial(_quantifier, False)})
_TABLE.update({min: partial(_extreme, "min"), max: partial(_extreme, "max")})
_TABLE.update({np.amin: methods.OF_ARRAYS["min"], np.amax: methods.OF_ARRAYS["max"]})
_TABLE.update({limits: partial(_limits, limits) for limits in (np.iinfo, np.finfo)})
_TABLE.update({np.abs: _numpy_abs, np.where: _numpy_where})
_TABLE.update({getattr(np, name): methods.OF_ARRAYS[name] for name in REDUCTIONS})
_TABLE.update({np.complex64: partial(_numpy_complex, F32), np.complex128: partial(_numpy_complex, F64)})
_TABLE.update({np.conj: methods.conjugate, np.angle: partial(_of_complex, complex_numbers.angle, False)})
_TABLE.update({np.real: partial(_of_complex, lambda _, z: z.real, False)})
_TABLE.update({np.imag: partial(_of_complex, lambda _, z: z.imag, False)})
_TABLE.update({cmath.exp: partial(_of_complex, complex_numbers.exp, True)})
_TABLE.update({cmath.phase: partial(_of_complex, complex_numbers.angle, True)})
for _function, _mode in {int: "rtz", math.trunc: "rtz", math.floor: "rtn", math.ceil: "rtp"}.items():
    _TABLE[_function] = partial(_to_integer, _function, _mode)  # type: ignore[arg-type]
for _name in f"{_ONE_FLOAT} {_TWO_FLOATS}".split():
    _TABLE[getattr(math, _name)], _TABLE[getattr(np, _name)] = partial(_math, _name), partial(_numpy_math, _name)
for _name in ("floor", "ceil", "trunc", "rint"):
    _TABLE[getattr(np, _name)] = partial(_numpy_math, _name)
for _name in ("erf", "erfc", "lgamma", "tgamma"):
    _TABLE[getattr(math, _name.removeprefix("t"))] = partial(_math, _name)
