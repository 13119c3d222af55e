"""Checks a launch's arguments, and brings each to a plain form: an array of bytes, bytes, or a local size."""

import importlib.util
import math
import numbers
import operator
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..diagnostics import ArgumentTypeError, ArgumentValueError, limits
from ..ir.layouts import Layout
from .definition import Parameter, Signature
from .float_mode import exact_floats
from .layouts import AnyArray, as_elements, carried, layout_of

Bytes = np.ndarray[Any, np.dtype[np.uint8]]
Plain = Bytes | bytes | int
_PROBLEMS = (TypeError, ValueError, BufferError, RuntimeError, OverflowError)


class Local(NamedTuple):
    size: int


@dataclass(frozen=True)
class Raw:
    source: Any


def local(size: int) -> Local:
    """Return the argument for a `local` pointer: that many bytes for each group."""
    if not isinstance(size, numbers.Integral):
        raise ArgumentTypeError(f"lc.local takes a number of bytes, not {size!r}")
    if not 0 <= size <= limits.LOCAL_BYTES:
        raise ArgumentValueError(f"lc.local takes 0 to {limits.LOCAL_BYTES:,} bytes, not {size:,}")
    return Local(int(size))


def raw(source: Any) -> Raw:
    """Pass the bytes of an array or a NumPy scalar to any parameter, with no check of the dtype."""
    return Raw(source)


def as_array(thing: Any) -> np.ndarray[Any, Any] | None:
    """Return a NumPy view of anything that has the buffer protocol or DLPack."""
    if isinstance(thing, np.ndarray):
        return np.asarray(thing)
    try:
        return np.asarray(memoryview(thing))
    except TypeError:
        return _from_dlpack(thing) if hasattr(thing, "__dlpack__") else None


def _from_dlpack(tensor: Any) -> AnyArray:
    """NumPy cannot import `bfloat16`, so a PyTorch tensor of it comes as its bits."""
    if str(getattr(tensor, "dtype", "")) != "torch.bfloat16":
        return np.from_dlpack(tensor)
    bits = np.from_dlpack(tensor.view(sys.modules["torch"].uint16))
    return bits.view(importlib.import_module("ml_dtypes").bfloat16) if importlib.util.find_spec("ml_dtypes") else bits


class Binder:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.dtypes = [None if p.dtype is None else np.dtype(p.dtype) for p in signature.parameters]
        self.declared = [
            pair for pair in zip(signature.parameters, self.dtypes, strict=True) if not pair[0].is_companion
        ]

    def _paired(self, arguments: Sequence[Any]) -> Iterator[tuple[Parameter, Any, Any]]:
        if len(arguments) != len(self.declared):
            names = ", ".join(parameter.name for parameter, _ in self.declared)
            raise ArgumentTypeError(
                f"{self.signature.name}({names}) takes {len(self.declared)} arguments, not {len(arguments)}"
            )
        return ((*pair, argument) for pair, argument in zip(self.declared, arguments, strict=True))

    def _complaint(self, parameter: Parameter, problem: Exception) -> Exception:
        kind = ArgumentTypeError if isinstance(problem, TypeError) else ArgumentValueError
        return kind(f"{self._name(parameter)} {problem}")

    @exact_floats()
    def bind(self, arguments: Sequence[Any]) -> list[Plain]:
        plain: list[Plain] = []
        for parameter, dtype, argument in self._paired(arguments):
            try:
                plain += (
                    _shaped(parameter, dtype, argument) if parameter.layout else [_plain(parameter, dtype, argument)]
                )
            except _PROBLEMS as problem:
                raise self._complaint(parameter, problem) from None
        return plain

    def layouts(self, arguments: Sequence[Any]) -> dict[int, Layout]:
        """Return the layout of each argument whose parameter has one, by the argument's index."""
        layouts = {}
        for index, (parameter, dtype, argument) in enumerate(self._paired(arguments)):
            try:
                if parameter.layout:
                    layouts[index] = layout_of(_elements(parameter, dtype, argument))
            except _PROBLEMS as problem:
                raise self._complaint(parameter, problem) from None
        return layouts

    def check_writable(self, arguments: Sequence[Plain], written: Collection[int]) -> None:
        for index in written:
            if isinstance(array := arguments[index], np.ndarray) and not array.flags.writeable:
                name = self._name(self.signature.parameters[index])
                raise ArgumentValueError(f"{name} is written by the kernel, but the array is read-only: pass a copy")

    def _name(self, parameter: Parameter) -> str:
        return f"{self.signature.name}: parameter '{parameter.name}' ({parameter.spelling})"


def overlaps(arguments: Sequence[Plain], written: Collection[int]) -> bool:
    arrays = {index: argument for index, argument in enumerate(arguments) if isinstance(argument, np.ndarray)}
    return any(
        i != j and np.may_share_memory(arrays[i], other) for i in written if i in arrays for j, other in arrays.items()
    )


def _plain(parameter: Parameter, dtype: Any, argument: Any) -> Plain:
    if parameter.space == "local":
        if not isinstance(argument, Local):
            raise TypeError(f"needs lc.local(bytes), not {type(argument).__name__}")
        return argument.size
    if parameter.space and not parameter.by_value:
        return _buffer(parameter, dtype, argument)
    if isinstance(argument, Raw) or parameter.by_value:
        data = _value_bytes(parameter, dtype, argument)
        return np.frombuffer(bytearray(data), np.uint8) if parameter.by_value else data
    if parameter.lanes == 1:
        return _number(dtype, argument)
    if isinstance(argument, str | bytes) or not hasattr(argument, "__len__"):
        raise TypeError(f"needs a sequence of {parameter.lanes} numbers, not {type(argument).__name__}")
    if len(argument) != parameter.lanes:
        raise ValueError(f"needs {parameter.lanes} lanes, not {len(argument)}")
    return b"".join([_number(dtype, lane) for lane in argument])


def _number(dtype: Any, value: Any) -> bytes:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, np.bool_):
        value = bool(value)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"needs a number, not {type(value).__name__}")
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            result = dtype.type(value)
        if math.isinf(result) and not math.isinf(value):
            raise ValueError(f"cannot hold {value}")
        return bytes(result.tobytes())
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"needs an integer, not the {type(value).__name__} {value}: convert it with int() or round()")
    info = np.iinfo(dtype)
    if not info.min <= operator.index(value) <= info.max:
        raise ValueError(f"holds {info.min} to {info.max}, not {value}")
    return operator.index(value).to_bytes(dtype.itemsize, "little", signed=dtype.kind == "i")


def _value_bytes(parameter: Parameter, dtype: Any, argument: Any) -> bytes:
    is_raw = isinstance(argument, Raw)
    source = argument.source if is_raw else argument
    array = np.asarray(source) if isinstance(source, np.generic) else as_array(source)
    if array is None or not (is_raw or _same_layout(array.dtype, dtype)):
        raise TypeError("needs a NumPy value: one of prog.dtype(...) for a struct, or any in lc.raw(...)")
    stored = parameter.size // 3 * 4 if parameter.lanes == 3 else parameter.size
    if array.nbytes not in (parameter.size, stored):
        raise ValueError(f"has {stored} bytes, but was given {array.nbytes}")
    return array.tobytes()[: parameter.size]


def _same_layout(given: Any, wanted: Any) -> bool:
    """Structs match whatever their fields are called."""
    if given.names is None or wanted.names is None:
        return bool(
            given.shape == wanted.shape and (_same_layout(given.base, wanted.base) if given.shape else given == wanted)
        )
    pairs = zip((given.fields[n] for n in given.names), (wanted.fields[n] for n in wanted.names), strict=False)
    is_alike = (given.itemsize, len(given.names)) == (wanted.itemsize, len(wanted.names))
    return is_alike and all(a[1] == b[1] and _same_layout(a[0], b[0]) for a, b in pairs)


def _array(parameter: Parameter, dtype: Any, argument: Any) -> AnyArray:
    is_raw = isinstance(argument, Raw)
    source = argument.source if is_raw else argument
    array = np.frombuffer(source.tobytes(), np.uint8) if is_raw and isinstance(source, np.generic) else None
    if array is None and not isinstance(source, np.generic):
        array = as_array(source)
    if array is None:
        raise TypeError(f"needs an array, not {type(source).__name__}: make one with np.array")
    if array.dtype.hasobject:
        raise TypeError("cannot take an array of Python objects")
    if not is_raw and dtype is not None:
        if not array.dtype.isnative:
            raise ValueError("needs native byte order: pass x.astype(x.dtype.newbyteorder('='))")
        if not _same_layout(array.dtype, dtype) and array.dtype.name != parameter.other_dtype:
            remedy = "use prog.dtype(...)" if dtype.names else f"convert it with .astype(np.{dtype})"
            dtype, remedy = (parameter.other_dtype, "use lc.convert") if parameter.other_dtype else (dtype, remedy)
            raise TypeError(f"needs {dtype} elements, not {array.dtype}: {remedy}, or pass its bytes with lc.raw(x)")
    return array


def _buffer(parameter: Parameter, dtype: Any, argument: Any) -> Bytes:
    if argument is None:
        return np.empty(0, np.uint8)
    array, has_triples = _array(parameter, dtype, argument), parameter.lanes == 3 and not isinstance(argument, Raw)
    if has_triples and (array.size % 4 or (array.ndim > 1 and array.shape[-1] == 3)):
        raise ValueError(
            f"has elements that lie 4 lanes apart, but the array's shape is {array.shape}: "
            "pad the last axis to 4, or read packed triples from a scalar pointer with vload3"
        )
    if not array.flags.c_contiguous:
        raise ValueError("needs a C-contiguous array: pass np.ascontiguousarray(x), and copy an output back")
    return array.reshape(-1).view(np.uint8)


def _elements(parameter: Parameter, dtype: Any, argument: Any) -> AnyArray:
    """Return the argument of a parameter with a layout, as an array with one item for each element."""
    assert parameter.layout
    rank = parameter.layout.rank
    if argument is None:
        return np.empty((0,) * max(rank, 1), f"V{parameter.size}")
    array = _array(parameter, dtype, argument)
    if not isinstance(argument, Raw):
        return as_elements(array, parameter.lanes * parameter.is_vector, rank)
    array = array.reshape(-1) if rank == 1 and array.flags.c_contiguous else array
    if array.itemsize == parameter.size:
        return array
    if not array.ndim or array.shape[-1] * array.itemsize % parameter.size or array.strides[-1] != array.itemsize:
        raise ValueError(f"needs a contiguous last axis with a multiple of {parameter.size} bytes")
    return array.view(np.uint8).view(f"V{parameter.size}")


def _shaped(parameter: Parameter, dtype: Any, argument: Any) -> list[Plain]:
    assert parameter.layout
    array = _elements(parameter, dtype, argument)
    if array.ndim and (row := array.shape[-1] * array.itemsize) % parameter.row_multiple:
        raise ValueError(
            f"has a view that needs a multiple of {parameter.row_multiple} bytes in the last axis, "
            f"but there are {row}: pad it, or cut it short"
        )
    memory, companions = carried(array, parameter.layout)
    return [memory, *(value.to_bytes(8, "little", signed=True) for value in companions)]
