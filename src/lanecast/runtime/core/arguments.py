"""Checks a launch's arguments, and brings each to a plain form: an array of bytes, bytes, or a local size."""

import math
import numbers
import operator
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...diagnostics import ArgumentTypeError, ArgumentValueError, limits
from ...ir.layouts import Layout, stored_lanes
from .definition import Parameter, Signature
from .dtypes import bits_for, conversion_advice, is_number, is_vector, means_the_same, misplaced_field, numpy_dtype
from .extents import is_null
from .float_mode import exact_floats
from .layouts import AnyArray, as_elements, carried, layout_of
from .sharing import as_array

Bytes = np.ndarray[Any, np.dtype[np.uint8]]
Plain = Bytes | bytes | int
READ_ONLY = "read-only, or a copy that DLPack made: pass one that can be written in place, such as x.detach()"
_COPY_BACK = "and copy an output back"
_BY_NAME = "make it with prog.dtype(...), and fill each field by its name"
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


class Binder:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.dtypes = [None if p.dtype is None else numpy_dtype(p.dtype) for p in signature.parameters]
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

    @exact_floats()
    def value(self, index: int, argument: Any) -> bytes:
        """Return the plain form of one argument that is not a buffer, by its parameter's index."""
        plain = _plain(self.signature.parameters[index], self.dtypes[index], argument)
        assert isinstance(plain, bytes)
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
                raise ArgumentValueError(f"{name} is written by the kernel, but the array is {READ_ONLY}")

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
        return _number(parameter, dtype, argument)
    argument = lanes_of(argument, dtype, parameter.lanes)
    if isinstance(argument, str | bytes) or not hasattr(argument, "__len__"):
        raise TypeError(f"needs a sequence of {parameter.lanes} numbers, not {type(argument).__name__}")
    if len(argument) != parameter.lanes:
        raise ValueError(f"needs {parameter.lanes} lanes, not {len(argument)}")
    return b"".join([_number(parameter, dtype, lane) for lane in argument])


def lanes_of(value: Any, lane: Any, lanes: int) -> Any:
    """Return a complex number or a record as a sequence, if it can stand for the vector. Leave anything else."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, complex | np.complexfloating) and lanes == 2 and lane.kind == "f":
        return value.real, value.imag
    if isinstance(value, np.void) and value.dtype.names:
        if not is_vector(value.dtype, value.dtype[0], lanes):
            raise TypeError(f"needs {lanes} lanes named x, y, z, w or s0, s1 and so on, not the record {value.dtype}")
        return [value[name] for name in value.dtype.names[:lanes]]
    return value


def _number(parameter: Parameter, dtype: Any, value: Any) -> bytes:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, np.bool_):
        value = bool(value)
    if not is_number(value):
        raise TypeError(f"needs a number, not {type(value).__name__}")
    if parameter.other_dtype:
        return bits_for(parameter.other_dtype, value).tobytes()
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            result = dtype.type(value)
        if math.isinf(result) and not math.isinf(value):
            raise ValueError(f"cannot hold {value}")
        return bytes(result.tobytes())
    if not isinstance(value, numbers.Integral):
        remedy = "convert it with int()" if float(value).is_integer() else "to keep it, make the parameter a float"
        raise TypeError(f"needs an integer, not the {type(value).__name__} {value}: {remedy}")
    info = np.iinfo(dtype)
    if not info.min <= operator.index(value) <= info.max:
        raise ValueError(f"holds {info.min} to {info.max}, not {value}")
    return operator.index(value).to_bytes(dtype.itemsize, "little", signed=dtype.kind == "i")


def _value_bytes(parameter: Parameter, dtype: Any, argument: Any) -> bytes:
    is_raw = isinstance(argument, Raw)
    source = argument.source if is_raw else argument
    array = np.asarray(source) if isinstance(source, np.generic) else as_array(source)
    if array is None or not (is_raw or means_the_same(array.dtype, dtype)):
        if array is not None and (field := misplaced_field(array.dtype, dtype)):
            raise TypeError(f"needs {field}: {_BY_NAME}")
        raise TypeError("needs a NumPy value: one of prog.dtype(...) for a struct, or any in lc.raw(...)")
    stored = parameter.size // 3 * 4 if parameter.lanes == 3 else parameter.size
    if array.nbytes not in (parameter.size, stored):
        raise ValueError(f"has {stored} bytes, but was given {array.nbytes}")
    return array.tobytes()[: parameter.size]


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
    if is_raw or dtype is None:
        return array
    if not array.dtype.isnative:
        raise ValueError(f"needs native byte order: pass x.astype(x.dtype.newbyteorder('=')), {_COPY_BACK}")
    if means_the_same(array.dtype, dtype) or array.dtype.name == parameter.other_dtype:
        return array
    if not parameter.other_dtype and is_vector(array.dtype, dtype, parameter.lanes):
        return array.view((dtype, stored_lanes(parameter.lanes)))
    raise TypeError(_mismatch(parameter, dtype, array))


def _mismatch(parameter: Parameter, dtype: Any, array: AnyArray) -> str:
    if dtype.names and (field := misplaced_field(array.dtype, dtype)):
        return f"needs {field}: {_BY_NAME}"
    if dtype.names:
        remedy = _BY_NAME
    elif array.dtype.names:
        remedy = "a record stands for a vector only if its fields are the lanes in order, as x, y or s0, s1"
    elif parameter.other_dtype:
        remedy = "change the parameter's type, unless lc.convert may round the values"
    else:
        remedy = conversion_advice(array, dtype)
    wanted = parameter.other_dtype or dtype
    return f"needs {wanted} elements, not {array.dtype}: {remedy}; lc.raw(x) passes the bytes as they are"


def _buffer(parameter: Parameter, dtype: Any, argument: Any) -> Bytes:
    if argument is None:
        return np.empty(0, np.uint8)
    array, has_triples = _array(parameter, dtype, argument), parameter.lanes == 3 and not isinstance(argument, Raw)
    if is_null(array):
        return np.empty(0, np.uint8)
    if has_triples and (array.size % 4 or (array.ndim > 1 and array.shape[-1] == 3)):
        raise ValueError(
            f"has elements that lie 4 lanes apart, but the array's shape is {array.shape}: "
            "pad the last axis to 4, or read packed triples from a scalar pointer with vload3"
        )
    if not array.flags.c_contiguous:
        raise ValueError(f"needs a C-contiguous array: pass np.ascontiguousarray(x), {_COPY_BACK}")
    return array.reshape(-1).view(np.uint8)


def _elements(parameter: Parameter, dtype: Any, argument: Any) -> AnyArray:
    """Return the argument of a parameter with a layout, as an array with one item for each element."""
    assert parameter.layout
    rank = parameter.layout.rank
    if argument is None:
        return np.empty((0,) * max(rank, 1), f"V{parameter.size}")
    array = _array(parameter, dtype, argument)
    if not isinstance(argument, Raw):
        return as_elements(array, parameter.size // dtype.itemsize if parameter.is_vector else 0, rank)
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
            f"but there are {row}: pad it"
        )
    memory, companions = carried(array, parameter.layout)
    return [memory, *(value.to_bytes(8, "little", signed=True) for value in companions)]
