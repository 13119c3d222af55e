"""The attributes and methods of arrays and of numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ..lanes import swizzle
from . import arrays, borders, complex_numbers, iteration, reductions, subscripts, vectors
from .functions import MISSING
from .interface import REDUCTIONS
from .kinds import is_plain
from .types import NumberType, as_type, type_object
from .values import Array, Builtin, Complex, Emitter, Method, Number, Partial, Shape, Value

if TYPE_CHECKING:
    from .calls import Calls


def _view(t: Calls, array: Array, /, type: Value) -> Value:
    return arrays.view(t.b, array, as_type(type))


def _vload(t: Calls, array: Array, /, index: Value, type: Value) -> Value:
    return arrays.vload(t.b, array, index, as_type(type))


def _vstore(t: Calls, array: Array, /, index: Value, value: Value) -> None:
    arrays.vstore(t.b, array, index, value)


def _ravel(t: Calls, array: Array, /) -> Value:
    """A kernel cannot allocate, so several axes give a tuple."""
    return array if len(array.shape) == 1 else t.items(iteration.flat(t.b, array))


def conjugate(t: Calls, number: Value, /) -> Value:
    return complex_numbers.conjugate(t.b, number) if isinstance(number, Complex) else number


OF_ARRAYS: dict[str, Callable[..., Value]] = {"view": _view, "vload": _vload, "vstore": _vstore, "at": borders.at}
OF_ARRAYS |= {"ravel": _ravel, "flatten": lambda t, array, /: t.items(iteration.flat(t.b, array))}
OF_ARRAYS |= {name: partial(reductions.of_array, name) for name in REDUCTIONS}
_ATTRIBUTES = (*OF_ARRAYS, "flat", "T", "size", "shape", "ndim")


def of_array(b: Emitter, array: Array, name: str) -> Value:
    """On one record a field comes before an attribute of the same name, and on an array of them after it."""
    is_field = name in array.element.fields or (array.element.is_complex and name in ("real", "imag"))
    if is_field and not (array.shape and name in (*_ATTRIBUTES, "dtype")):
        return subscripts.get(b, array, name)
    if name in OF_ARRAYS:
        return Method(array, name)
    if name == "flat":
        return iteration.flat(b, array)
    if name == "T":
        return replace(array, shape=array.shape[::-1], strides=array.strides[::-1])
    if name == "size":
        return arrays.element_count(b, array)
    if name == "dtype":
        element = array.element
        return element.item if element.fields or element.is_complex else type_object(element.plain)
    return {"shape": Shape(array), "ndim": len(array.shape)}.get(name, MISSING)


def of_number(b: Emitter, number: Number | Complex, name: str) -> Value:
    if isinstance(number, Complex) or is_plain(number):
        if name in ("conjugate", "conj"):
            return Partial(Builtin(conjugate), (number,), {})
        if name in ("real", "imag"):
            is_real = name == "real" and isinstance(number, Number)
            return number if is_real else getattr(complex_numbers.as_complex(b, number), name)
    if isinstance(number, Complex):
        return MISSING
    type = number.type
    if name == "dtype":
        return type_object(type)
    if name == "raw" and type.format:
        return Number(number.op, NumberType(type.lane, type.lanes))
    if type.lanes and name in REDUCTIONS:
        return Partial(Builtin(OF_ARRAYS[name]), (number,), {})
    if name in _ATTRIBUTES:
        arrays.expect_array(b, number)
    lanes = swizzle(name, type.lanes) if type.lanes else None
    return MISSING if lanes is None else vectors.pick(b, number, lanes, is_scalar=len(lanes) == 1)
