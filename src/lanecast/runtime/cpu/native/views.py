"""Finds the memory of an array, and describes it as the buffer protocol does. Native code: see `words`.

PyTorch has no buffer protocol, so its tensors come through the table of C functions that DLPack defines. A NumPy array
whose format is not needed is read from its own structure, which is quicker and works for every dtype.
"""

from typing import Any

from .c_api import (
    EQUAL,
    FORMAT,
    WRITABLE,
    Py_DecRef,
    PyBuffer,
    PyErr_Clear,
    PyObject_GetAttr,
    PyObject_GetBuffer,
    PyObject_HasAttr,
    PyObject_RichCompareBool,
    PyObject_Vectorcall,
    PyType_IsSubtype,
)
from .words import Record, call_pointer, peek, poke, stack

MOST_AXES = 16  # Of a tensor.
OBJECT_HEAD = object.__basicsize__
TYPE_IN_HEAD = OBJECT_HEAD - 8  # It is the last word, in every build of CPython.
FIRST_IN_TUPLE = tuple.__basicsize__
FIRST_IN_BYTES = bytes.__basicsize__ - 1
LOW_HALF = 0xFFFFFFFF
NUMPY_WRITEABLE, NUMPY_WARNS_ON_WRITE = 0x400, 1 << 31
DLPACK_CPU = 1
DLPACK_INT, DLPACK_UINT, DLPACK_FLOAT, DLPACK_COMPLEX, DLPACK_BOOL = 0, 1, 2, 5, 6


class Known(Record):
    """The Python objects that the launcher must recognise. Those of PyTorch are 0 until a launch has met it."""

    none: int
    false: int
    float_type: int
    int_type: int
    float32_type: int
    float64_type: int
    numpy_integer_type: int
    array_type: int
    void_type: int
    tuple_type: int
    list_type: int
    local_type: int
    mask_name: int
    dtype_name: int
    requires_grad_name: int
    axis_name: int
    tobytes_name: int
    make_array: int  # NumPy's `PyArray_Empty`.
    describe_tensor: int  # This stays 0 if PyTorch is too old to have it.
    tensor_type: int
    parameter_type: int
    is_neg: int
    is_conj: int
    from_numpy: int
    numpy_dtype: int  # These three do what the functions of `tensors.py` do.
    as_tensor: int
    mark_written: int


class NumpyArray(Record):
    """What follows the head of the object, in the ABI of NumPy 2. `ndim` and `flags` have 32 bits."""

    data: int
    ndim: int
    shape: int
    strides: int
    base: int
    dtype: int
    flags: int


class NumpyDtype(Record):
    scalar_type: int
    kind_and_number: int
    flags: int
    itemsize: int


class DLTensor(Record):
    """The strides count items."""

    data: int
    device_type_and_id: int
    ndim_and_dtype: int
    shape: int
    strides: int
    byte_offset: int


def type_of(thing: int) -> int:
    return peek(thing + TYPE_IN_HEAD)


def length_of(items: int) -> int:
    """Of a tuple or a list. As with `PyTuple_GET_SIZE`, the type is not checked."""
    return peek(items + OBJECT_HEAD)


def item_of(items: int, index: int) -> int:
    """A borrowed reference. As with `PyTuple_GET_ITEM`, nothing is checked."""
    return peek(items + FIRST_IN_TUPLE + 8 * index)


def item_of_list(items: int, index: int) -> int:
    """The same, as `PyList_GET_ITEM`."""
    return peek(peek(items + OBJECT_HEAD + 8) + 8 * index)


def address_in(items: int, index: int) -> int:
    """Read an item of a tuple that `packed_address` made."""
    return peek(item_of(items, index) + FIRST_IN_BYTES)


def is_same(result: int, expected: int) -> int:
    """Compare what a call of Python gave with an object, and let go of it."""
    Py_DecRef(result)
    if result == expected:
        return 1
    return 0


def call_with(function: int, argument: int) -> int:
    """Let go of the argument, and return a new reference or 0."""
    arguments = stack(1)
    poke(arguments, argument)
    result = PyObject_Vectorcall(function, arguments, 1, 0)
    Py_DecRef(argument)
    return result


def denies(known: Known, thing: int, method: int) -> int:
    arguments = stack(1)
    poke(arguments, thing)
    return is_same(PyObject_Vectorcall(method, arguments, 1, 0), known.false)


def has_dtype(known: Known, thing: int, dtype: int) -> int:
    own = PyObject_GetAttr(thing, known.dtype_name)
    verdict = 0
    if own:
        verdict = max(PyObject_RichCompareBool(own, dtype, EQUAL), 0)
    Py_DecRef(own)
    PyErr_Clear()
    return verdict


def describe_axes(view: PyBuffer, rank: int, shape: int, strides: int) -> None:
    length = view.itemsize
    for axis in range(rank):
        length *= peek(shape + 8 * axis)
    view.len = length
    view.readonly_and_ndim = rank << 32
    view.shape = shape
    view.strides = strides
    view.suboffsets = 0


def view_of_numpy_array(thing: int, view: PyBuffer, flags: int) -> int:
    array = NumpyArray.at(thing + OBJECT_HEAD)
    if flags & WRITABLE and array.flags & (NUMPY_WRITEABLE | NUMPY_WARNS_ON_WRITE) != NUMPY_WRITEABLE:
        return 0
    dtype = NumpyDtype.at(array.dtype + OBJECT_HEAD)
    view.buf = array.data
    view.itemsize = dtype.itemsize
    describe_axes(view, array.ndim & LOW_HALF, array.shape, array.strides)
    return 1


def format_for(code: int) -> Any:
    """One letter serves for all sizes, since the size is checked apart."""
    if code == DLPACK_INT:
        return "b"
    if code == DLPACK_UINT:
        return "B"
    if code == DLPACK_FLOAT:
        return "f"
    if code == DLPACK_COMPLEX:
        return "Zf"
    if code == DLPACK_BOOL:
        return "?"
    return 0


def view_of_tensor(known: Known, thing: int, view: PyBuffer, flags: int, strides: int) -> int:
    tensor = DLTensor.at(stack(6))
    if not known.describe_tensor or call_pointer(known.describe_tensor, thing, tensor):
        return 0
    rank = tensor.ndim_and_dtype & LOW_HALF
    code = tensor.ndim_and_dtype >> 32 & 0xFF
    if tensor.device_type_and_id & LOW_HALF != DLPACK_CPU or not tensor.data or rank > MOST_AXES:
        return 0
    # PyTorch hands over a view that it has negated or conjugated lazily as if it had not.
    if not denies(known, thing, known.is_neg):
        return 0
    if code == DLPACK_COMPLEX and not denies(known, thing, known.is_conj):
        return 0
    if flags & WRITABLE and not is_same(PyObject_GetAttr(thing, known.requires_grad_name), known.false):
        return 0
    view.buf = tensor.data + tensor.byte_offset
    view.itemsize = (tensor.ndim_and_dtype >> 40 & 0xFF) * (tensor.ndim_and_dtype >> 48) // 8
    view.format = format_for(code)
    for axis in range(rank):
        poke(strides + 8 * axis, peek(tensor.strides + 8 * axis) * view.itemsize)
    describe_axes(view, rank, tensor.shape, strides)
    return 1


def get_view(known: Known, thing: int, view: PyBuffer, flags: int, strides: int) -> int:
    """Return whether that went well. `strides` is room for `MOST_AXES` words."""
    kind = type_of(thing)
    if kind == known.array_type:
        if not flags & FORMAT:
            return view_of_numpy_array(thing, view, flags)
    elif kind in (known.tensor_type, known.parameter_type):
        return view_of_tensor(known, thing, view, flags, strides)
    elif PyType_IsSubtype(kind, known.array_type) and PyObject_HasAttr(kind, known.mask_name):
        return 0
    if PyObject_GetBuffer(thing, view, flags):
        view.obj = 0
        return 0
    return 1
