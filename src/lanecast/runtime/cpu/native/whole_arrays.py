"""The builtin of `small_calls.py`. Native code: see `words`.

It takes NumPy arrays of one shape, in C order, whose dtypes it knows. It calls the kernel itself, and not through the
launcher, because a thousand terms take less time than it takes to release the GIL and share out the work.
"""

from ....llvm.abi import DONE, HEADER_WORDS, POLL_WORD
from .c_api import (
    Py_DecRef,
    Py_IncRef,
    PyErr_Clear,
    PyFunction_GetCode,
    PyList_GetItem,
    PyList_Size,
    PyLong_AsLongLong,
    PyLong_FromLongLong,
    PyObject_Vectorcall,
    PySequence_GetItem,
    PyTuple_GetItem,
    PyTuple_Size,
    PyType_GenericAlloc,
    memcpy,
)
from .pool import Pool, enter_exact_floats, leave_exact_floats
from .views import LOW_HALF, OBJECT_HEAD, Known, NumpyArray, NumpyDtype, is_same, type_of
from .words import Record, call_kernel, peek, poke, stack

# The tuple that the builtin is bound to. Each of the calls is a tuple too, and starts with its `SmallCall`'s address.
KNOWN, GENERAL, CALLS = range(3)
MOST_ARGUMENTS, SCRATCH_WORDS = 16, 256
BLOCK_WORDS, STATUS_WORDS = HEADER_WORDS + 2 * MOST_ARGUMENTS, POLL_WORD + 1
NUMPY_C_ORDER = 1


class SmallCall(Record):
    """For so many `operands` of `least` to `most` elements. `dtypes` and `watches` are tuples.

    It is right for as long as the `function`, if there is one, has that `code`, and the watches hold.

    A reduction writes to the `cell`, an array of one element. A scan calls `make_array` with the cell's dtype.
    """

    entry: int
    header: int
    pool: int
    operands: int
    least: int
    most: int
    dtypes: int
    function: int
    code: int
    watches: int
    cell: int
    make_array: int


def common_size(known: Known, arguments: int, count: int) -> int:
    """Return how many elements the arguments have, or 0 unless all are arrays of one shape in C order."""
    first = NumpyArray.at(peek(arguments) + OBJECT_HEAD)
    size = 0
    for index in range(count):
        if type_of(peek(arguments + 8 * index)) != known.array_type:
            return 0
        array = NumpyArray.at(peek(arguments + 8 * index) + OBJECT_HEAD)
        rank = array.ndim & LOW_HALF
        if rank != first.ndim & LOW_HALF or not array.flags & NUMPY_C_ORDER:
            return 0
        size = min(rank, 1)
        for axis in range(rank):
            if peek(array.shape + 8 * axis) != peek(first.shape + 8 * axis):
                return 0
            size *= peek(array.shape + 8 * axis)
    return size


def is_call_for(call: SmallCall, arguments: int, count: int, size: int) -> int:
    if count != call.operands or size < call.least or size > call.most:
        return 0
    for index in range(count):
        array = NumpyArray.at(peek(arguments + 8 * index) + OBJECT_HEAD)
        if array.dtype != PyTuple_GetItem(call.dtypes, index):
            return 0
    return 1


def is_current(call: SmallCall) -> int:
    if call.function and PyFunction_GetCode(call.function) != call.code:
        return 0
    for index in range(PyTuple_Size(call.watches)):
        watch = PyTuple_GetItem(call.watches, index)
        if not is_same(PyObject_Vectorcall(PyTuple_GetItem(watch, 0), 0, 0, 0), PyTuple_GetItem(watch, 1)):
            return 0
    return 1


def new_array(call: SmallCall, size: int) -> int:
    cell = NumpyArray.at(call.cell + OBJECT_HEAD)
    arguments = stack(2)
    poke(arguments, PyLong_FromLongLong(size))
    poke(arguments + 8, cell.dtype)
    if not peek(arguments):
        return 0
    array = PyObject_Vectorcall(call.make_array, arguments, 2, 0)
    Py_DecRef(peek(arguments))
    return array


def as_scalar(cell: int) -> int:
    """A NumPy scalar has its value just after its head, unless it is one of the two bools."""
    array = NumpyArray.at(cell + OBJECT_HEAD)
    dtype = NumpyDtype.at(array.dtype + OBJECT_HEAD)
    if dtype.itemsize == 1:
        return PySequence_GetItem(cell, 0)
    scalar = PyType_GenericAlloc(dtype.scalar_type, 0)
    if scalar:
        memcpy(scalar + OBJECT_HEAD, array.data, dtype.itemsize)
    return scalar


def put_array(place: int, thing: int, size: int) -> None:
    array = NumpyArray.at(thing + OBJECT_HEAD)
    dtype = NumpyDtype.at(array.dtype + OBJECT_HEAD)
    poke(place, array.data)
    poke(place + 8, size * dtype.itemsize)


def run_once(call: SmallCall, block: int) -> int:
    """Return whether the kernel came to its end."""
    status = stack(STATUS_WORDS)
    poke(status + 8 * POLL_WORD, 0)
    float_mode = stack(1)
    enter_exact_floats(Pool.at(call.pool), float_mode)
    outcome = call_kernel(call.entry, block, 0, 1, stack(SCRATCH_WORDS), status)
    leave_exact_floats(Pool.at(call.pool), float_mode)
    if outcome == DONE:
        return 1
    return 0


def make_call(call: SmallCall, arguments: int, size: int) -> int:
    """Return the result, or 0 if anything goes wrong. Python then does it all again, and says what."""
    block = stack(BLOCK_WORDS)
    memcpy(block, call.header, 8 * HEADER_WORDS)
    for index in range(call.operands):
        put_array(block + 8 * HEADER_WORDS + 16 * index, peek(arguments + 8 * index), size)
    place = block + 8 * HEADER_WORDS + 16 * call.operands
    if not call.make_array:
        put_array(place, call.cell, 1)
        if not run_once(call, block):
            return 0
        return as_scalar(call.cell)
    result = new_array(call, size)
    if result:
        put_array(place, result, size)
        if run_once(call, block):
            return result
    Py_DecRef(result)
    return 0


def has_only_defaults(known: Known, keywords: int, values: int) -> int:
    if not keywords:
        return 1
    if PyTuple_Size(keywords) == 1 and PyTuple_GetItem(keywords, 0) == known.axis_name and peek(values) == known.none:
        return 1
    return 0


def call_on_arrays(bound: int, arguments: int, count: int, keywords: int) -> int:
    known = Known.at(PyLong_AsLongLong(PyTuple_GetItem(bound, KNOWN)))
    calls = PyTuple_GetItem(bound, CALLS)
    size = 0
    if count and has_only_defaults(known, keywords, arguments + 8 * count):
        size = common_size(known, arguments, count)
    for index in range(PyList_Size(calls)):
        owner = PyList_GetItem(calls, index)
        call = SmallCall.at(PyLong_AsLongLong(PyTuple_GetItem(owner, 0)))
        if is_call_for(call, arguments, count, size):
            Py_IncRef(owner)  # A watch may run Python, and so let another thread take this off the list.
            result = 0
            if is_current(call):
                result = make_call(call, arguments, size)
            Py_DecRef(owner)
            if result:
                return result
            PyErr_Clear()
            break
    return PyObject_Vectorcall(PyTuple_GetItem(bound, GENERAL), arguments, count, keywords)
