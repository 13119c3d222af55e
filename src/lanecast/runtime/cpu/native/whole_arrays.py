"""The builtin of `small_calls.py`. Native code: see `words`.

It takes NumPy arrays of one shape, in C order, whose dtypes it knows. It calls the kernel itself, and not through the
launcher, because a thousand elements take less time than it takes to release the GIL and share out the work.
"""

from ....llvm.abi import DONE, HEADER_WORDS, POLL_WORD
from .c_api import (
    Py_DecRef,
    Py_IncRef,
    PyErr_Clear,
    PyErr_Occurred,
    PyFunction_GetCode,
    PyList_GetItem,
    PyList_Size,
    PyLong_AsVoidPtr,
    PyObject_Vectorcall,
    PySequence_GetItem,
    PyTuple_GetItem,
    PyTuple_Size,
    PyType_GenericAlloc,
    memcpy,
)
from .launcher import ARRAY, GLOBAL_SIZE, UNUSUAL, Slot, take_number
from .pool import Pool, enter_exact_floats, leave_exact_floats
from .views import LOW_HALF, NUMPY_WRITEABLE, OBJECT_HEAD, Known, NumpyArray, NumpyDtype, type_of
from .watches import all_hold
from .words import Record, address, call_for_object, call_kernel, peek, poke, stack

# The tuple that the builtin is bound to. Each of the calls is a tuple too, and starts with its `SmallCall`'s address.
KNOWN, GENERAL, CALLS = range(3)
# The result is a NumPy scalar, a new array of one axis, a new array of the operands' shape, or the last argument.
SCALAR, FLAT, ALIKE, GIVEN = range(4)
BLOCK_WORDS, SCRATCH_WORDS, STATUS_WORDS = HEADER_WORDS + 32, 256, POLL_WORD + 1
NUMPY_C_ORDER = 1


class SmallCall(Record):
    """For `count` arguments, whose arrays have `least` to `most` elements. The first array is at the place `model`.

    Each argument has one of the `slots`, and a word in `expected`: an array's dtype, a number's type, or else the
    argument itself. The call is right for as long as the `function`, if any, has that `code`, and the `watches` hold.
    The `cell` is an array of one element, with the result's dtype.
    """

    count: int
    expected: int
    slots: int
    model: int
    least: int
    most: int
    function: int
    code: int
    watches: int
    entry: int
    header: int
    pool: int
    result: int
    result_word: int
    cell: int


def is_call_for(known: Known, call: SmallCall, arguments: int) -> int:
    for index in range(call.count):
        found = peek(arguments + 8 * index)
        slot = Slot.at(call.slots, index)
        if slot.kind == ARRAY:
            if type_of(found) != known.array_type:
                return 0
            array = NumpyArray.at(found + OBJECT_HEAD)
            found = array.dtype
        elif slot.kind != UNUSUAL:
            found = type_of(found)
        if found != peek(call.expected + 8 * index):
            return 0
    return 1


def is_current(call: SmallCall) -> int:
    if call.function and PyFunction_GetCode(call.function) != call.code:
        return 0
    return all_hold(call.watches)


def size_if_like(array: NumpyArray, model: NumpyArray) -> int:
    """Return how many elements an array has, or 0 unless it is in C order and has the model's shape."""
    rank = array.ndim & LOW_HALF
    if rank != model.ndim & LOW_HALF or not array.flags & NUMPY_C_ORDER:
        return 0
    size = min(rank, 1)
    for axis in range(rank):
        if peek(array.shape + 8 * axis) != peek(model.shape + 8 * axis):
            return 0
        size *= peek(array.shape + 8 * axis)
    return size


def put_array(place: int, array: NumpyArray, size: int) -> None:
    dtype = NumpyDtype.at(array.dtype + OBJECT_HEAD)
    poke(place, array.data)
    poke(place + 8, size * dtype.itemsize)


def take_arguments(known: Known, call: SmallCall, arguments: int, block: int) -> int:
    """Return how many elements the arrays have, or 0 if an argument does not suit the call."""
    size = 0
    for index in range(call.count):
        thing = peek(arguments + 8 * index)
        slot = Slot.at(call.slots, index)
        if slot.kind == ARRAY:
            array = NumpyArray.at(thing + OBJECT_HEAD)
            size = size_if_like(array, NumpyArray.at(peek(arguments + 8 * call.model) + OBJECT_HEAD))
            if size < call.least or size > call.most:
                return 0
            put_array(block + 8 * slot.word, array, size)
        elif slot.kind != UNUSUAL and not take_number(known, slot, thing, block + 8 * slot.word):
            PyErr_Clear()
            return 0
    return size


def can_write(call: SmallCall, out: NumpyArray, block: int) -> int:
    """The code is for a result that overlaps no operand."""
    for index in range(call.count - 1):
        slot = Slot.at(call.slots, index)
        place = block + 8 * slot.word
        end = out.data + peek(block + 8 * call.result_word + 8)
        if slot.kind == ARRAY and max(out.data, peek(place)) < min(end, peek(place) + peek(place + 8)):
            return 0
    return out.flags & NUMPY_WRITEABLE


def array_for_result(known: Known, call: SmallCall, arguments: int, block: int, size: int) -> int:
    """Return a new reference, or 0."""
    if call.result == SCALAR:
        Py_IncRef(call.cell)
        return call.cell
    if call.result == GIVEN:
        out = peek(arguments + 8 * (call.count - 1))
        if not can_write(call, NumpyArray.at(out + OBJECT_HEAD), block):
            return 0
        Py_IncRef(out)
        return out
    cell = NumpyArray.at(call.cell + OBJECT_HEAD)
    Py_IncRef(cell.dtype)  # NumPy takes this reference.
    if call.result == FLAT:
        shape = stack(1)
        poke(shape, size)
        return call_for_object(known.make_array, 1, shape, cell.dtype, 0)
    model = NumpyArray.at(peek(arguments + 8 * call.model) + OBJECT_HEAD)
    return call_for_object(known.make_array, model.ndim & LOW_HALF, model.shape, cell.dtype, 0)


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


def give_up(status: int) -> int:
    """Code that runs for long enough to ask about Ctrl-C is told to stop."""
    return 1


def make_call(known: Known, call: SmallCall, arguments: int) -> int:
    """Return the result or 0. If that comes with no exception, Python does it all again, and says what is wrong."""
    block = stack(BLOCK_WORDS)
    memcpy(block, call.header, 8 * HEADER_WORDS)
    size = take_arguments(known, call, arguments, block)
    if not size:
        return 0
    result = array_for_result(known, call, arguments, block, size)
    if not result:
        return 0
    units = 1  # One work-item, or one group, reduces or scans all the elements.
    if call.result in (ALIKE, GIVEN):
        units = size
        poke(block + 8 * GLOBAL_SIZE, size)
    if call.result == SCALAR:
        size = 1
    put_array(block + 8 * call.result_word, NumpyArray.at(result + OBJECT_HEAD), size)
    status = stack(STATUS_WORDS)
    poke(status + 8 * POLL_WORD, address(give_up))
    if call_kernel(call.entry, block, 0, units, stack(SCRATCH_WORDS), status) != DONE:
        Py_DecRef(result)
        return 0
    if call.result == SCALAR:
        Py_DecRef(result)
        return as_scalar(call.cell)
    return result


def attempt(known: Known, call: SmallCall, arguments: int) -> int:
    if not is_current(call):
        return 0
    float_mode = stack(1)
    enter_exact_floats(Pool.at(call.pool), float_mode)
    result = make_call(known, call, arguments)
    leave_exact_floats(Pool.at(call.pool), float_mode)
    return result


def has_only_defaults(known: Known, keywords: int, values: int) -> int:
    if not keywords:
        return 1
    if PyTuple_Size(keywords) == 1 and PyTuple_GetItem(keywords, 0) == known.axis_name and peek(values) == known.none:
        return 1
    return 0


def call_on_arrays(bound: int, arguments: int, count: int, keywords: int) -> int:
    known = Known.at(PyLong_AsVoidPtr(PyTuple_GetItem(bound, KNOWN)))
    calls = PyTuple_GetItem(bound, CALLS)
    if has_only_defaults(known, keywords, arguments + 8 * count):
        for index in range(PyList_Size(calls)):
            owner = PyList_GetItem(calls, index)
            call = SmallCall.at(PyLong_AsVoidPtr(PyTuple_GetItem(owner, 0)))
            if count == call.count and is_call_for(known, call, arguments):
                Py_IncRef(owner)  # A watch may run Python, and so let another thread take this off the list.
                result = attempt(known, call, arguments)
                Py_DecRef(owner)
                if result or PyErr_Occurred():
                    return result
    return PyObject_Vectorcall(PyTuple_GetItem(bound, GENERAL), arguments, count, keywords)
