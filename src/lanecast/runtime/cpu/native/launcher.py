"""The CPython builtin that launches a kernel. Native code: see `words`.

It takes only the usual arguments. Anything else, wrong or just unusual, goes to a Python function, which either
raises a clear error or calls back with arguments in a plain form.
"""

from ....llvm.abi import FAULT_WORDS, HEADER, HEADER_WORDS, SCRATCH_ALIGNMENT
from .c_api import (
    FORMAT,
    STRIDES,
    WRITABLE,
    Py_DecRef,
    Py_IncRef,
    PyBuffer,
    PyBuffer_Release,
    PyBytes_FromStringAndSize,
    PyErr_Clear,
    PyErr_NoMemory,
    PyErr_Occurred,
    PyFloat_AsDouble,
    PyLong_AsLongLong,
    PyObject_Size,
    PyObject_Vectorcall,
    PyObject_VectorcallMethod,
    PySequence_GetItem,
    PyTuple_GetItem,
    PyTuple_New,
    PyTuple_Size,
    PyType_IsSubtype,
    free,
    malloc,
    memcpy,
    strcmp,
)
from .pool import FAULT, INTERRUPTED, NO_MEMORY, Job, Pool, enter_exact_floats, leave_exact_floats, run
from .shapes import Shape, is_in_c_order, take_shape
from .views import (
    FIRST_IN_TUPLE,
    LOW_HALF,
    MOST_AXES,
    OBJECT_HEAD,
    Known,
    NumpyArray,
    address_in,
    call_with,
    get_view,
    has_dtype,
    is_same,
    item_of,
    type_of,
)
from .words import Record, peek, peek_byte, poke, stack, to_single

UNUSUAL, ARRAY, BYTES, STRUCT, LOCAL, INTEGER, SINGLE, DOUBLE = range(8)
SETUP, GENERAL, REPORT = range(3)  # The tuple that the builtin is bound to.
FIRST_FORMAT = ord("?")
NO_FORMAT = 1 << ord("@") - FIRST_FORMAT  # No item has this character, so only `other_dtype` admits an array.
NATIVE, STANDARD, LITTLE, COMPLEX = map(ord, "@=<Z")
GLOBAL_SIZE, LOCAL_SIZE, NUM_GROUPS = HEADER["global_size"], HEADER["local_size"], HEADER["num_groups"]
FRAME_WORDS = 512
BUFFER_WORDS = len(PyBuffer.field_names())
JOB_WORDS = len(Job.field_names())


class Slot(Record):
    """One parameter. `formats` has a bit for each format character that an array may have; 0 admits any array.

    `shape` is the address of a `Shape`, or 0 for an array in C order of any shape. `record` is the address of the
    format of the last array of records that Python accepted, whose items have `record_bytes`. `other_dtype` is the
    last dtype that it accepted of those that `formats` cannot name: `bfloat16`, a struct's, or any for a `void *`.
    A NumPy array with the very object `usual_dtype` need not spell out its format, which is slow for a new array.
    """

    kind: int
    word: int
    is_written: int
    formats: int
    item_bytes: int
    lanes: int
    low: int
    high: int
    shape: int
    coincides: int
    record: int
    record_bytes: int
    other_dtype: int
    usual_dtype: int
    is_opaque: int


class Setup(Record):
    """A kernel on one range. There is code for buffers that are apart and for ones that overlap, once compiled.

    If it `takes_range`, a tuple of sizes follows the kernel's arguments, and replaces those of the header.
    """

    pool: int
    known: int
    header: int
    slots: int
    slot_count: int
    block_words: int
    apart: int
    overlapping: int
    takes_range: int


class Code(Record):
    entry: int
    counted_word: int  # Where the header has the sizes whose product is the number of units.
    unit_items: int  # The work-items in each unit.
    granule: int
    largest_chunk: int
    scratch_bytes: int
    threads_worth_using: int
    promises: int
    promise_count: int
    lacks_interior: int  # Set if most rows of a launch had none. Python then makes other code for the next.
    launches_left: int  # After so many, Python is to time a launch. Those that bring their own range do not count.


class Promised(Record):
    """The bits of `mask` in a word of the block hold a number from `low` to `low + spread`."""

    word: int
    mask: int
    low: int
    spread: int


def lanes_in_item(view: PyBuffer, slot: Slot) -> int:
    """Return how many of the parameter's lanes each item has, or 0 if the items do not suit the parameter."""
    text = view.format
    if slot.record and view.itemsize == slot.record_bytes and not strcmp(text, slot.record):
        return slot.lanes
    lanes = 1
    if peek_byte(text) in (NATIVE, STANDARD, LITTLE):
        text += 1
    if peek_byte(text) == COMPLEX and slot.lanes == 2:
        text += 1
        lanes = 2
    letter = peek_byte(text) - FIRST_FORMAT
    if letter < 0 or letter > 62 or peek_byte(text + 1) or view.itemsize != lanes * slot.item_bytes:
        return 0
    return lanes * (slot.formats >> letter & 1)


def suits(view: PyBuffer, slot: Slot, place: int, has_right_items: int) -> int:
    """Check all that was asked for, since some exporters ignore the request's flags."""
    rank = view.readonly_and_ndim >> 32
    if not rank or not view.shape or view.suboffsets:
        return 0  # A NumPy scalar has a buffer too, of rank 0.
    lanes = has_right_items
    if not lanes and view.format:
        lanes = lanes_in_item(view, slot)
    if not lanes or (slot.is_written and view.readonly_and_ndim & LOW_HALF):
        return 0
    if slot.shape:
        return take_shape(view, Shape.at(slot.shape), lanes, place)
    if slot.lanes == 3 and peek(view.shape + 8 * (rank - 1)) % 4:
        return 0
    return is_in_c_order(view, rank, view.itemsize)


def take_array(known: Known, slot: Slot, thing: int, view: PyBuffer, place: int) -> int:
    has_right_items = slot.is_opaque
    array = NumpyArray.at(thing + OBJECT_HEAD)
    if type_of(thing) == known.array_type and array.dtype == slot.usual_dtype:
        has_right_items = 1
    elif slot.other_dtype:
        has_right_items = has_dtype(known, thing, slot.other_dtype)
    flags = STRIDES | (1 - has_right_items) * FORMAT | slot.is_written * WRITABLE
    if not get_view(known, thing, view, flags, stack(MOST_AXES)):
        return 0
    if slot.kind == BYTES:
        memcpy(place, view.buf, view.len)
        return 1
    poke(place, view.buf)
    poke(place + 8, view.len)
    if not view.len and type_of(thing) == known.array_type:  # As `is_null` decides.
        poke(place, view.buf * min(array.base, 1))
    if slot.formats or slot.record or slot.is_opaque or slot.shape:
        return suits(view, slot, place, has_right_items)
    return 1


def take_number(known: Known, slot: Slot, thing: int, place: int) -> int:
    kind = type_of(thing)
    if slot.kind == INTEGER:
        if (
            kind != known.int_type
            and not PyType_IsSubtype(kind, known.numpy_integer_type)
            and not PyType_IsSubtype(kind, known.int_type)
        ):
            return 0
        value = PyLong_AsLongLong(thing)
        poke(place, value)
        if value < slot.low or value > slot.high or (value == -1 and PyErr_Occurred()):
            return 0
        return 1
    if kind in (known.float_type, known.int_type, known.float32_type, known.float64_type):
        value = PyFloat_AsDouble(thing)
        if PyErr_Occurred() or (value >> 52 & 0x7FF) >= slot.high:
            return 0
        if slot.kind == SINGLE:
            value = to_single(value)
        poke(place, value)
        return 1
    return 0


def take_vector(known: Known, slot: Slot, thing: int, place: int) -> int:
    kind = type_of(thing)
    if not (kind in (known.tuple_type, known.list_type, known.array_type) and PyObject_Size(thing) == slot.lanes):
        return 0
    word = stack(1)
    for lane in range(slot.lanes):
        number = PySequence_GetItem(thing, lane)
        if not number:
            return 0
        is_taken = take_number(known, slot, number, word)
        Py_DecRef(number)
        if not is_taken:
            return 0
        memcpy(place + lane * slot.item_bytes, word, slot.item_bytes)
    return 1


def take_value(known: Known, slot: Slot, thing: int, place: int) -> int:
    if slot.lanes > 1:
        return take_vector(known, slot, thing, place)
    return take_number(known, slot, thing, place)


def take_struct(known: Known, slot: Slot, thing: int, view: PyBuffer, place: int) -> int:
    """The kernel gets a copy, since the struct may be an element of an array that it writes."""
    if not (type_of(thing) in (known.void_type, known.array_type) and has_dtype(known, thing, slot.other_dtype)):
        return 0
    arguments = stack(1)
    poke(arguments, thing)
    copy = PyObject_VectorcallMethod(known.tobytes_name, arguments, 1, 0)
    if not copy:
        return 0
    is_taken = get_view(known, copy, view, 0, 0)
    Py_DecRef(copy)
    if not is_taken or view.len != slot.item_bytes:
        return 0
    poke(place, view.buf)
    poke(place + 8, view.len)
    return 1


def take_local(known: Known, slot: Slot, thing: int, place: int) -> int:
    """A user gives a `Local`, which is a tuple of its size. The plain form is the size."""
    if slot.formats:
        if type_of(thing) != known.local_type:
            return 0
        thing = PyTuple_GetItem(thing, 0)
    poke(place + 8, PyLong_AsLongLong(thing))
    return 1


def take(known: Known, slot: Slot, thing: int, view: PyBuffer, place: int) -> int:
    """Put an argument in the block, and return whether that went well."""
    if slot.kind == ARRAY and thing == known.none and not slot.shape:
        poke(place, 0)
        poke(place + 8, 0)
        return 1
    if slot.kind == LOCAL:
        return take_local(known, slot, thing, place)
    if slot.kind == STRUCT:
        return take_struct(known, slot, thing, view, place)
    if slot.kind > LOCAL:
        return take_value(known, slot, thing, place)
    if slot.kind == UNUSUAL:
        return 0
    return take_array(known, slot, thing, view, place)


def take_range(sizes: int, block: int) -> None:
    for axis in range(PyTuple_Size(sizes)):
        size = PyLong_AsLongLong(PyTuple_GetItem(sizes, axis))
        poke(block + 8 * (GLOBAL_SIZE + axis), size)
        poke(block + 8 * (NUM_GROUPS + axis), size // peek(block + 8 * (LOCAL_SIZE + axis)))


def choose_code(setup: Setup, block: int) -> int:
    code = setup.apart
    for i in range(setup.slot_count):
        written = Slot.at(setup.slots, i)
        if written.kind != ARRAY or not written.is_written:
            continue
        start = peek(block + 8 * written.word)
        end = start + peek(block + 8 * written.word + 8)
        for j in range(setup.slot_count):
            other = Slot.at(setup.slots, j)
            if j != i and other.kind == ARRAY:
                begin = peek(block + 8 * other.word)
                finish = begin + peek(block + 8 * other.word + 8)
                if max(start, begin) < min(end, finish):
                    if written.coincides and (start != begin or end != finish):
                        return 0
                    code = setup.overlapping
    return code


def serves(setup: Setup, code: Code, block: int) -> int:
    if code.lacks_interior or not (code.launches_left or setup.takes_range):
        return 0
    for index in range(code.promise_count):
        promised = Promised.at(code.promises, index)
        above = (peek(block + 8 * promised.word) - promised.low) & promised.mask
        if above < 0 or above > promised.spread:
            return 0
    code.launches_left -= 1 - setup.takes_range
    return 1


def place_local_memory(setup: Setup, block: int) -> int:
    total = 0
    for index in range(setup.slot_count):
        slot = Slot.at(setup.slots, index)
        if slot.kind == LOCAL:
            poke(block + 8 * slot.word, total)
            total += (peek(block + 8 * slot.word + 8) + SCRATCH_ALIGNMENT - 1) & -SCRATCH_ALIGNMENT
    return total


def is_written_tensor(known: Known, slot: Slot, thing: int) -> int:
    if slot.is_written and slot.kind == ARRAY and known.tensor_type and type_of(thing) != known.array_type:
        return PyType_IsSubtype(type_of(thing), known.tensor_type)
    return 0


def mark_outputs(known: Known, slots: int, count: int, arguments: int) -> int:
    """Tell PyTorch which of its tensors are about to be written. Return 1, or else 0 with an exception."""
    left = 0
    for index in range(count):
        left += is_written_tensor(known, Slot.at(slots, index), peek(arguments + 8 * index))
    if not left:
        return 1
    tensors = PyTuple_New(left)
    if not tensors:
        return 0
    for index in range(count):
        thing = peek(arguments + 8 * index)
        if left and is_written_tensor(known, Slot.at(slots, index), thing):
            left -= 1
            Py_IncRef(thing)
            poke(tensors + FIRST_IN_TUPLE + 8 * left, thing)
    return is_same(call_with(known.mark_written, tensors), known.none)


def start(bound: int, setup: Setup, code: Code, block: int) -> int:
    job = Job.at(stack(JOB_WORDS))
    job.pool = setup.pool
    job.entry = code.entry
    job.block = block
    sizes = block + 8 * code.counted_word
    job.count = peek(sizes) * peek(sizes + 8) * peek(sizes + 16)
    job.granule = code.granule
    job.largest_chunk = code.largest_chunk
    job.scratch_bytes = code.scratch_bytes + place_local_memory(setup, block)
    job.fault = stack(FAULT_WORDS)
    run(job, code.threads_worth_using)
    if job.state == INTERRUPTED:
        return 0
    if job.state == NO_MEMORY:
        return PyErr_NoMemory()
    if job.state != FAULT:
        if job.missed > job.count * code.unit_items // 2:
            code.lacks_interior = 1
        known = Known.at(setup.known)
        Py_IncRef(known.none)
        return known.none
    # The words of the fault follow the entry that made it, which tells the reporter whose sites they number.
    record = stack(JOB_WORDS)
    poke(record, code.entry)
    memcpy(record + 8, job.fault, 8 * FAULT_WORDS)
    data = PyBytes_FromStringAndSize(record, 8 + 8 * FAULT_WORDS)
    if not data:
        return 0
    poke(record, data)
    result = PyObject_Vectorcall(item_of(bound, REPORT), record, 1, 0)
    Py_DecRef(data)
    return result


def launch(bound: int, arguments: int, count: int, keywords: int) -> int:
    setup = Setup.at(address_in(bound, SETUP))
    if keywords or count != setup.slot_count + setup.takes_range:
        return PyObject_Vectorcall(item_of(bound, GENERAL), arguments, count, keywords)
    block = stack(FRAME_WORDS)
    heap = 0
    if setup.block_words + count * BUFFER_WORDS > FRAME_WORDS:
        heap = malloc(8 * (setup.block_words + count * BUFFER_WORDS))
        if not heap:
            return PyErr_NoMemory()
        block = heap
    views = block + 8 * setup.block_words
    memcpy(block, setup.header, 8 * HEADER_WORDS)
    if setup.takes_range:
        take_range(peek(arguments + 8 * setup.slot_count), block)
    taken = 0
    is_usual = 1
    float_mode = stack(1)
    enter_exact_floats(Pool.at(setup.pool), float_mode)
    while is_usual and taken < setup.slot_count:
        slot = Slot.at(setup.slots, taken)
        view = PyBuffer.at(views, taken)
        view.obj = 0
        is_usual = take(Known.at(setup.known), slot, peek(arguments + 8 * taken), view, block + 8 * slot.word)
        taken += 1
    leave_exact_floats(Pool.at(setup.pool), float_mode)
    code = 0
    result = 0
    if is_usual:
        code = choose_code(setup, block)
    if code and not serves(setup, Code.at(code), block):
        code = 0
    if code and mark_outputs(Known.at(setup.known), setup.slots, setup.slot_count, arguments):
        result = start(bound, setup, Code.at(code), block)
    for index in range(taken):
        view = PyBuffer.at(views, index)
        if view.obj:
            PyBuffer_Release(view)
    if heap:
        free(heap)
    if code:
        return result
    PyErr_Clear()
    return PyObject_Vectorcall(item_of(bound, GENERAL), arguments, count, 0)
