"""What the callable of `small_calls.py` runs. Native code: see `words`.

It takes NumPy arrays and tensors of one shape, in C order, whose dtypes it knows. It calls the kernel itself, and not
through the launcher, because a thousand elements take less time than releasing the GIL and sharing out the work.
"""

from functools import partial

from ....llvm.abi import DONE, HEADER_WORDS, POLL_WORD
from .c_api import (
    WRITABLE,
    Py_DecRef,
    Py_IncRef,
    PyBuffer,
    PyErr_Clear,
    PyErr_Occurred,
    PyFunction_GetCode,
    PyObject_GetAttr,
    PyObject_Vectorcall,
    PySequence_GetItem,
    PyType_GenericAlloc,
    memcpy,
)
from .launcher import ARRAY, BUFFER_WORDS, GLOBAL_SIZE, UNUSUAL, Slot, mark_outputs, take_number
from .pool import Pool, enter_exact_floats, leave_exact_floats
from .shapes import is_in_c_order
from .views import (
    LOW_HALF,
    MOST_AXES,
    NUMPY_WRITEABLE,
    OBJECT_HEAD,
    Known,
    NumpyArray,
    NumpyDtype,
    address_in,
    call_with,
    is_same,
    item_of,
    item_of_list,
    length_of,
    type_of,
    view_of_tensor,
)
from .watches import all_hold
from .words import Record, address, call_for_object, call_pointer, peek, poke, stack

# The tuple in the callable's one slot. Each of the calls is a tuple too, and starts with its `SmallCall`'s address.
KNOWN, GENERAL, CALLS = range(3)
FIRST_SLOT = partial.__basicsize__
COUNT_BITS = (1 << 63) - 1  # The top bit of a count of arguments is a flag.
# The result is a NumPy scalar, a new array of one axis, a new array of the operands' shape, or the last argument.
SCALAR, FLAT, ALIKE, GIVEN = range(4)
BLOCK_WORDS, SCRATCH_WORDS, STATUS_WORDS = HEADER_WORDS + 32, 256, POLL_WORD + 1
NUMPY_C_ORDER = 1


class SmallCall(Record):
    """For `count` arguments, whose arrays have `least` to `most` elements.

    Each argument has one of the `slots`, and a word in `expected`: an array's dtype, a number's type, or else the
    argument itself. The call is right for as long as the `function`, if any, has that `code`, and the `watches` hold.
    The `cell` is an array of one element, with the result's dtype, which may be one of NumPy's own.
    """

    count: int
    expected: int
    slots: int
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
    has_numpys_dtype: int


class Taken(Record):
    """What the arrays of a call have in common. `model` is the first. There is `room` to describe two tensors."""

    size: int
    model: int
    has_tensors: int
    room: int


TAKEN_WORDS, ROOM_WORDS = len(Taken.field_names()), 2 * len(NumpyArray.field_names())


def dtype_of_tensor(known: Known, thing: int, kind: int, slot: Slot, expected: int) -> int:
    """Return the expected dtype of NumPy's, or 0 unless this is a tensor of it that an array function can take.

    The slot keeps PyTorch's own dtype, once that is known to mean the same.
    """
    dtype = 0
    if kind in (known.tensor_type, known.parameter_type):
        if kind == known.tensor_type and not is_same(PyObject_GetAttr(thing, known.requires_grad_name), known.false):
            return 0
        dtype = PyObject_GetAttr(thing, known.dtype_name)
    if not dtype:
        return 0
    if dtype == slot.other_dtype:
        Py_DecRef(dtype)
    elif is_same(call_with(known.numpy_dtype, dtype), expected):
        slot.other_dtype = dtype  # PyTorch never frees one.
    else:
        return 0
    return expected


def is_call_for(known: Known, call: SmallCall, arguments: int) -> int:
    for index in range(call.count):
        found = peek(arguments + 8 * index)
        slot = Slot.at(call.slots, index)
        kind = type_of(found)
        expected = peek(call.expected + 8 * index)
        if slot.kind == ARRAY and kind == known.array_type:
            array = NumpyArray.at(found + OBJECT_HEAD)
            found = array.dtype
        elif slot.kind == ARRAY:
            found = dtype_of_tensor(known, found, kind, slot, expected)
        elif slot.kind != UNUSUAL:
            found = kind
        if found != expected:
            return 0
    return 1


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


def describe_tensor(known: Known, tensor: int, slot: Slot, array: NumpyArray) -> int:
    """Fill in as much of the array as is needed here, and return it, or 0."""
    view = PyBuffer.at(stack(BUFFER_WORDS))
    if not view_of_tensor(known, tensor, view, slot.is_written * WRITABLE, stack(MOST_AXES)):
        return 0
    array.data = view.buf
    array.ndim = view.readonly_and_ndim >> 32
    array.shape = view.shape
    array.flags = NUMPY_WRITEABLE | NUMPY_C_ORDER * is_in_c_order(view, array.ndim, view.itemsize)
    return address(array)


def take_arguments(known: Known, call: SmallCall, arguments: int, block: int, taken: Taken) -> int:
    """Return whether all suit the call."""
    taken.model = 0
    taken.has_tensors = 0
    for index in range(call.count):
        thing = peek(arguments + 8 * index)
        slot = Slot.at(call.slots, index)
        if slot.kind == ARRAY:
            array = NumpyArray.at(thing + OBJECT_HEAD)
            if type_of(thing) != known.array_type:
                room = NumpyArray.at(taken.room, min(taken.model, 1))
                array = NumpyArray.at(describe_tensor(known, thing, slot, room))
                taken.has_tensors = 1
            if not array or (slot.is_written and not array.flags & NUMPY_WRITEABLE):
                return 0
            if not taken.model:
                taken.model = address(array)
            taken.size = size_if_like(array, NumpyArray.at(taken.model))
            if taken.size < call.least or taken.size > call.most:
                return 0
            poke(block + 8 * slot.word, array.data)
            poke(block + 8 * slot.word + 8, taken.size * slot.item_bytes)
        elif slot.kind != UNUSUAL and not take_number(known, slot, thing, block + 8 * slot.word):
            return 0
    return 1


def overlaps_out(call: SmallCall, block: int) -> int:
    out = block + 8 * call.result_word
    for index in range(call.count - 1):
        slot = Slot.at(call.slots, index)
        own = block + 8 * slot.word
        if slot.kind == ARRAY and max(peek(out), peek(own)) < min(peek(out) + peek(out + 8), peek(own) + peek(own + 8)):
            return 1
    return 0


def array_for_result(known: Known, call: SmallCall, taken: Taken, place: int) -> int:
    """Put it at its place in the block, and return a new reference or 0."""
    cell = NumpyArray.at(call.cell + OBJECT_HEAD)
    dtype = NumpyDtype.at(cell.dtype + OBJECT_HEAD)
    model = NumpyArray.at(taken.model)
    Py_IncRef(cell.dtype)  # NumPy takes this reference.
    size = taken.size
    if call.result == SCALAR:
        size = 1
        result = call_for_object(known.make_array, 0, 0, cell.dtype, 0)
    elif call.result == FLAT:
        result = call_for_object(known.make_array, 1, address(taken.size), cell.dtype, 0)
    else:
        result = call_for_object(known.make_array, model.ndim & LOW_HALF, model.shape, cell.dtype, 0)
    if result:
        array = NumpyArray.at(result + OBJECT_HEAD)
        poke(place, array.data)
        poke(place + 8, size * dtype.itemsize)
    return result


def scalar_from(call: SmallCall, block: int, size: int) -> int:
    """Run the kernel. A NumPy scalar has its value just after its head, unless it is one of the two bools."""
    array = NumpyArray.at(call.cell + OBJECT_HEAD)
    dtype = NumpyDtype.at(array.dtype + OBJECT_HEAD)
    poke(block + 8 * call.result_word, array.data)
    poke(block + 8 * call.result_word + 8, dtype.itemsize)
    if not run_once(call, block, size):
        return 0
    if dtype.itemsize == 1:
        return PySequence_GetItem(call.cell, 0)
    scalar = PyType_GenericAlloc(dtype.scalar_type, 0)
    if scalar:
        memcpy(scalar + OBJECT_HEAD, array.data, dtype.itemsize)
    return scalar


def give_up(status: int) -> int:
    """Code that runs for long enough to ask about Ctrl-C is told to stop."""
    return 1


def run_once(call: SmallCall, block: int, size: int) -> int:
    """Return whether the kernel came to its end."""
    units = 1  # One work-item, or one group, reduces or scans all the elements.
    if call.result in (ALIKE, GIVEN):
        units = size
        poke(block + 8 * GLOBAL_SIZE, size)
    status = stack(STATUS_WORDS)
    poke(status + 8 * POLL_WORD, address(give_up))
    if call_pointer(call.entry, block, 0, units, stack(SCRATCH_WORDS), status) == DONE:
        return 1
    return 0


def make_call(known: Known, call: SmallCall, arguments: int) -> int:
    """Return the result or 0. If that comes with no exception, Python does it all again, and says what is wrong."""
    block = stack(BLOCK_WORDS)
    memcpy(block, call.header, 8 * HEADER_WORDS)
    taken = Taken.at(stack(TAKEN_WORDS))
    taken.room = stack(ROOM_WORDS)
    if not take_arguments(known, call, arguments, block, taken) or (call.result == GIVEN and overlaps_out(call, block)):
        PyErr_Clear()
        return 0
    if call.result == SCALAR and not taken.has_tensors:
        return scalar_from(call, block, taken.size)
    if call.result == GIVEN:
        if taken.has_tensors and not mark_outputs(known, call.slots, call.count, arguments):
            return 0
        result = peek(arguments + 8 * (call.count - 1))
        Py_IncRef(result)
    else:
        result = array_for_result(known, call, taken, block + 8 * call.result_word)
    if not result or not run_once(call, block, taken.size):
        Py_DecRef(result)
        return 0
    if taken.has_tensors and call.result != GIVEN:
        if call.has_numpys_dtype:
            return call_with(known.from_numpy, result)
        return call_with(known.as_tensor, result)
    return result


def attempt(known: Known, call: SmallCall, arguments: int) -> int:
    if (call.function and PyFunction_GetCode(call.function) != call.code) or not all_hold(call.watches):
        return 0
    float_mode = stack(1)
    enter_exact_floats(Pool.at(call.pool), float_mode)
    result = make_call(known, call, arguments)
    leave_exact_floats(Pool.at(call.pool), float_mode)
    return result


def has_only_defaults(known: Known, keywords: int, values: int) -> int:
    if not keywords:
        return 1
    if length_of(keywords) == 1 and item_of(keywords, 0) == known.axis_name and peek(values) == known.none:
        return 1
    return 0


def call_on_arrays(called: int, arguments: int, count: int, keywords: int) -> int:
    """This has the form of a `vectorcallfunc`."""
    bound = peek(called + FIRST_SLOT)
    count &= COUNT_BITS
    known = Known.at(address_in(bound, KNOWN))
    calls = item_of(bound, CALLS)
    if has_only_defaults(known, keywords, arguments + 8 * count):
        for index in range(length_of(calls)):
            owner = item_of_list(calls, index)
            call = SmallCall.at(address_in(owner, 0))
            result = 0
            Py_IncRef(owner)  # This may run Python, and so let another thread take the call off the list.
            if count == call.count and is_call_for(known, call, arguments):
                result = attempt(known, call, arguments)
            Py_DecRef(owner)
            if result or PyErr_Occurred():
                return result
    return PyObject_Vectorcall(item_of(bound, GENERAL), arguments, count, keywords)
