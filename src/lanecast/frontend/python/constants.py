"""Objects from around a function, as constants. Each is watched, so that code made from an old value never runs."""

import numbers
import pickle
from collections.abc import Callable
from enum import Enum
from fractions import Fraction
from functools import partial
from operator import is_
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ... import ir
from . import arrays
from .conversions import cast, from_stored
from .functions import MISSING, PRIMITIVES, Compilable, Function, is_library, without_numba
from .interface import Watch
from .kinds import as_number
from .types import Typed, as_type, find_type
from .values import Complex, Emitter, List, Number, Partial, Value


def _is_unchanged(
    array: np.ndarray[Any, Any] | np.void, data: bytes, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> bool:
    return array.tobytes() == data and array.shape == shape and array.dtype == dtype


def _still_gives(read: Callable[[], Any], old: Any) -> bool:
    new = read()
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        return _is_unchanged(new, old.tobytes(), old.shape, old.dtype)
    return new == old if isinstance(old, MethodType) else type(new) is type(old) and _pickled(new) == _pickled(old)


def _pickled(thing: Any) -> object:
    try:
        return pickle.dumps(thing)
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()


def _has_items(items: list[Any], old: tuple[Any, ...]) -> bool:
    return len(items) == len(old) and all(map(is_, items, old))


def _has_entries(entries: dict[str, Any], old: dict[str, Any]) -> bool:
    return entries.keys() == old.keys() and all(entries[name] is value for name, value in old.items())


def real_value_of(constant: Typed) -> float:
    """Convert a scalar as a kernel would, which leaves a constant."""
    type = as_type(constant.__class__)
    number = Constants(Emitter(frozenset())).value(constant, repr(constant))
    assert isinstance(number, Number)
    (bits,) = number.op.attr
    if type.lane.is_float:
        return ir.numbers.to_float(type.lane, bits)
    return float(ir.numbers.real_value(bits, type.format.frac if type.format else 0))


class Constants:
    def __init__(self, b: Emitter) -> None:
        self.b = b
        self.watches: dict[object, Watch] = {}
        self.values: dict[object, Any] = {}
        self.open_lists: set[int] = set()
        self.functions: dict[FunctionType, Function] = {}
        self.sequences: dict[int, tuple[Any, Value]] = {}  # By `id`, so each keeps its object.

    def _watch(self, key: object, read: Callable[[], Any]) -> Any:
        """A property or a method is a new object at each reading, so then it is watched for equality."""
        if key not in self.watches:
            value = self.values[key] = read()
            is_stable = read() is value
            self.watches[key] = Watch(read, value) if is_stable else Watch(partial(_still_gives, read, value), True)
        return self.values[key]

    def name(self, function: Function, name: str) -> Value:
        owner = function if name in function.cells or name in function.types_around else id(function.globals)
        return self.value(self._watch((owner, name), function.reader(name)), name)

    def attribute(self, owner: Any, name: str) -> Value:
        read = partial(getattr, owner, name, MISSING)
        return self.value(read() if is_library(owner) else self._watch((id(owner), name), read), name)

    def item(self, owner: dict[Any, Any], key: Value) -> Value:
        return self.value(self._watch((id(owner), "item", key), partial(owner.get, key, MISSING)), str(key))

    def value(self, thing: Any, name: str) -> Value:
        if isinstance(thing, np.generic) and (type := find_type(thing.dtype)):
            return from_stored(
                self.b, ir.const_lanes(type.stored, ir.numbers.from_bytes(type.stored, thing.tobytes())), type
            )
        if isinstance(thing, complex | np.complex64):
            return Complex(*(as_number(self.b, self.value(part, name)) for part in (thing.real, thing.imag)))
        if isinstance(thing, np.void) and thing.dtype.names:
            self._watch(id(thing), partial(_is_unchanged, thing, thing.tobytes(), (), thing.dtype))
            return arrays.table(self.b, name, np.asarray(thing))
        if (plain := without_numba(thing)) is not thing:
            return self.value(plain, name)
        if isinstance(thing, Enum | Fraction):
            return thing
        if isinstance(thing, numbers.Real) and not isinstance(thing, bool):
            return int(thing) if isinstance(thing, numbers.Integral) else float(thing)
        if isinstance(thing, Typed):
            return cast(self.b, as_type(thing.__class__), self.value(thing.operands, name))
        if isinstance(thing, list | tuple | np.ndarray | bytes | bytearray):
            if id(thing) not in self.sequences:
                convert = self._tuple if isinstance(thing, list | tuple) else self._table
                self.sequences[id(thing)] = thing, convert(thing, name)
            return self.sequences[id(thing)][1]
        if isinstance(thing, MethodType):
            return Partial(self.value(thing.__func__, name), (self.value(thing.__self__, name),), {})
        if isinstance(thing, partial):
            callee, arguments, keywords = (self._fresh(thing, part) for part in ("func", "args", "keywords"))
            return Partial(self.value(callee, name), self.value(arguments, name), self._by_name(keywords))
        if isinstance(thing, Compilable):
            return self.current(thing.function)
        if isinstance(thing, FunctionType) and thing not in PRIMITIVES and not is_library(thing):
            self._fresh(thing, "__code__")
            return self.functions.setdefault(thing, Function.of(thing))
        return thing

    def _fresh(self, owner: Any, name: str) -> Any:
        return self._watch((id(owner), name), partial(getattr, owner, name))

    def _by_name(self, values: dict[str, Any]) -> dict[str, Value]:
        self._watch(id(values), partial(_has_entries, values, dict(values)))
        return {name: self.value(value, name) for name, value in values.items()}

    def current(self, function: Function) -> Function:
        if function.original:
            self._fresh(function.original, "__code__")
        return function.latest()

    def defaults(self, function: Function) -> dict[str, Value]:
        if (original := function.original) and function.defaults:
            self._fresh(original, "__defaults__")
            if keywords := self._fresh(original, "__kwdefaults__"):
                self._by_name(keywords)
        return {name: self.value(value, name) for name, value in function.defaults.items()}

    def _tuple(self, thing: Any, name: str) -> Value:
        if isinstance(thing, list):
            self._watch(id(thing), partial(_has_items, thing, tuple(thing)))
        if id(thing) in self.open_lists:
            raise self.b.error("type", f"'{name}' contains itself")
        self.open_lists.add(id(thing))
        items = [self.value(item, name) for item in thing]
        self.open_lists.remove(id(thing))
        return getattr(thing, "_make", List if isinstance(thing, list) else tuple)(
            items
        )  # A named tuple keeps its names.

    def _table(self, thing: Any, name: str) -> Value:
        if type(thing) is not np.ndarray and np.ma.is_masked(thing):
            raise self.b.error(
                "type",
                f"'{name}' is a masked array, and kernels have no masks",
                "use its .data, and its .mask as a second table",
            )
        array = thing if isinstance(thing, np.ndarray) else np.array(bytearray(thing))
        if isinstance(thing, bytearray):
            self._watch(id(thing), partial(thing.__eq__, bytes(thing)))
        elif isinstance(thing, np.ndarray):
            self._watch(id(thing), partial(_is_unchanged, array, array.tobytes(), array.shape, array.dtype))
        return arrays.table(self.b, name, array) if array.ndim else self.value(array[()], name)
