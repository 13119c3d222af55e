"""The CPython builtin that makes a launch on a GPU again. Native code: see `words`.

It takes a call only if that matches a recent launch, and needs nothing but one call of the driver. Any other goes to
a Python function.
"""

from ...llvm.gpu_kernel import WIDEST_ACCESS
from ..core.gpu_arrays import DEFAULT_STREAM
from ..cpu.native.c_api import (
    EQUAL,
    Py_DecRef,
    Py_IncRef,
    PyErr_Clear,
    PyErr_Occurred,
    PyEval_RestoreThread,
    PyEval_SaveThread,
    PyLong_AsVoidPtr,
    PyObject_RichCompareBool,
    PyObject_Vectorcall,
    memcpy,
)
from ..cpu.native.launcher import Slot, mark_outputs, take_value
from ..cpu.native.pool import Pool, enter_exact_floats, leave_exact_floats
from ..cpu.native.views import LOW_HALF, DLTensor, Known, address_in, item_of, item_of_list, length_of, type_of
from ..cpu.native.watches import all_hold
from ..cpu.native.words import Record, call_pointer, peek, poke, stack

RECENT, GENERAL = range(2)  # The tuple that the builtin is bound to.
MOST_WORDS = 512  # A kernel's parameters have at most 4 KiB.
BUFFER_POINTER, BUFFER_SIZE, END = 1, 2, 0  # The keys of the list that is `extra` to `cuLaunchKernel`.


class Argument(Record):
    """It must be of `type`, and either be a value that its slot admits, or be an array, or equal `constant`.

    `traits` is a tuple of pairs, each with a function and what it must give for an array. The array's address, which
    `find_address` gives, is `shift` from what the kernel gets in `word`. If there is a function of DLPack's to
    `describe` the array, that gives the address instead, and must also give the `layout`.
    """

    type: int
    constant: int
    traits: int
    find_address: int
    describe: int
    layout: int  # See `layout_in_words`.
    misalignment: int
    shift: int
    word: int


class Pair(Record):
    """`is_within` says whether word `other`, less word `one`, must be between the ends. Both are addresses."""

    one: int
    other: int
    low: int
    high: int
    is_within: int


class Replay(Record):
    """`words` are those of the launch that is replayed. For each, `masks` has the bits that its code was chosen for.

    `keywords` is a tuple of names or 0, and their values are the last `arguments`. Each of those has one of the
    `slots`. If the kernel may fault, `next_status` gives the address for `status_word`.

    An array function `has_result`. That is its last argument, unless that is None and `make_result` gives it, in which
    case one more record follows the `arguments`. The code is right for as long as the `watches` hold.
    """

    known: int
    pool: int
    arguments: int
    slots: int
    positional_count: int
    argument_count: int
    keywords: int
    watches: int
    has_result: int
    make_result: int
    pairs: int
    pair_count: int
    words: int
    masks: int
    word_count: int
    next_status: int
    status_word: int
    current_stream: int
    alarm: int
    context: int
    function: int
    groups_x: int
    groups_y: int
    groups_z: int
    block_x: int
    block_y: int
    block_z: int
    local_bytes: int
    cuCtxGetCurrent: int
    cuStreamIsCapturing: int
    cuLaunchKernel: int


def are_equal(one: int, other: int) -> int:
    if one == other:
        return 1
    if one and other:
        return max(PyObject_RichCompareBool(one, other, EQUAL), 0)
    return 0


def number_from(function: int, arguments: int, count: int) -> int:
    """Return the address that a Python function gives, or 0 with an exception."""
    result = PyObject_Vectorcall(function, arguments, count, 0)
    if not result:
        return 0
    number = PyLong_AsVoidPtr(result)
    Py_DecRef(result)
    return number


def address_if_laid_out(argument: Argument, thing: int) -> int:
    tensor = DLTensor.at(stack(6))
    if call_pointer(argument.describe, thing, tensor):
        return 0
    if tensor.device_type_and_id != peek(argument.layout) or tensor.ndim_and_dtype != peek(argument.layout + 8):
        return 0
    for axis in range(tensor.ndim_and_dtype & LOW_HALF):
        wanted = argument.layout + 16 + 16 * axis
        if peek(tensor.shape + 8 * axis) != peek(wanted) or peek(tensor.strides + 8 * axis) != peek(wanted + 8):
            return 0
    return tensor.data + tensor.byte_offset


def take_if_alike(argument: Argument, given: int, words: int) -> int:
    """`given` points to an array. Return whether it is like the one that was launched."""
    address = 0
    if argument.describe:
        address = address_if_laid_out(argument, peek(given))
        if not address:
            return 0
    for index in range(length_of(argument.traits)):
        trait = item_of(argument.traits, index)
        found = PyObject_Vectorcall(item_of(trait, 0), given, 1, 0)
        is_equal = are_equal(found, item_of(trait, 1))
        Py_DecRef(found)
        if not is_equal:
            return 0
    if not address:
        address = number_from(argument.find_address, given, 1)
    poke(words + 8 * argument.word, address + argument.shift)
    if not address or address % WIDEST_ACCESS != argument.misalignment:
        return 0
    return 1


def take_all_alike(replay: Replay, arguments: int, words: int) -> int:
    for place in range(replay.argument_count):
        argument = Argument.at(replay.arguments, place)
        slot = Slot.at(replay.slots, place)
        thing = peek(arguments + 8 * place)
        if type_of(thing) != argument.type:
            is_taken = 0
        elif argument.traits:
            is_taken = take_if_alike(argument, arguments + 8 * place, words)
        elif slot.kind:
            float_mode = stack(1)
            enter_exact_floats(Pool.at(replay.pool), float_mode)
            is_taken = take_value(Known.at(replay.known), slot, thing, words + 8 * argument.word)
            leave_exact_floats(Pool.at(replay.pool), float_mode)
        else:
            is_taken = are_equal(thing, argument.constant)
        if not is_taken:
            return 0
    return 1


def suits_the_code(replay: Replay, words: int) -> int:
    for index in range(replay.status_word):
        if (peek(words + 8 * index) - peek(replay.words + 8 * index)) & peek(replay.masks + 8 * index):
            return 0
    for index in range(replay.pair_count):
        pair = Pair.at(replay.pairs, index)
        apart = peek(words + 8 * pair.other) - peek(words + 8 * pair.one)
        is_within = 0
        if pair.low < apart and apart < pair.high:
            is_within = 1
        if is_within != pair.is_within:
            return 0
    return 1


def usable_stream(replay: Replay) -> int:
    """Return 0 if Python has more to do: a fault to raise, a context to change, or code to keep for a graph."""
    stream = number_from(replay.current_stream, 0, 0)
    answer = stack(1)
    if PyErr_Occurred() or peek(replay.alarm):
        return 0
    if call_pointer(replay.cuCtxGetCurrent, answer) or peek(answer) != replay.context:
        return 0
    if stream in (0, DEFAULT_STREAM):
        return DEFAULT_STREAM
    if call_pointer(replay.cuStreamIsCapturing, stream, answer) or peek(answer) & LOW_HALF:
        return 0
    return stream


def start_on(replay: Replay, stream: int, words: int) -> int:
    """Return the driver's error. It waits if its queue is full, so other threads may run meanwhile."""
    extra = stack(6)
    poke(extra, BUFFER_POINTER)
    poke(extra + 8, words)
    poke(extra + 16, BUFFER_SIZE)
    poke(extra + 24, extra + 40)
    poke(extra + 32, END)
    poke(extra + 40, 8 * replay.word_count)
    state = PyEval_SaveThread()
    error = call_pointer(
        replay.cuLaunchKernel, replay.function, replay.groups_x, replay.groups_y, replay.groups_z,
        replay.block_x, replay.block_y, replay.block_z, replay.local_bytes, stream, 0, extra,
    )  # fmt: skip
    PyEval_RestoreThread(state)
    return error


def start_if_suited(replay: Replay, arguments: int, words: int) -> int:
    """Return whether the kernel was launched."""
    stream = 0
    if suits_the_code(replay, words):
        stream = usable_stream(replay)
    if not stream or not mark_outputs(Known.at(replay.known), replay.slots, replay.argument_count, arguments):
        return 0
    if replay.next_status:
        poke(words + 8 * replay.status_word, number_from(replay.next_status, 0, 0))
    if PyErr_Occurred() or start_on(replay, stream, words):
        return 0
    return 1


def result_of(replay: Replay, arguments: int, words: int) -> int:
    """Return a new reference to what the call gives, or 0."""
    if replay.make_result:
        made = stack(1)
        poke(made, PyObject_Vectorcall(replay.make_result, 0, 0, 0))
        if peek(made) and take_if_alike(Argument.at(replay.arguments, replay.argument_count), made, words):
            return peek(made)
        Py_DecRef(peek(made))
        return 0
    known = Known.at(replay.known)
    result = known.none
    if replay.has_result:
        result = peek(arguments + 8 * (replay.argument_count - 1))
    Py_IncRef(result)
    return result


def try_replay(replay: Replay, arguments: int, count: int, keywords: int) -> int:
    """Return the result, or 0 if nothing was launched. There may then be an exception, such as that of Ctrl-C."""
    if count != replay.positional_count or not are_equal(keywords, replay.keywords):
        return 0
    words = stack(MOST_WORDS)
    memcpy(words, replay.words, 8 * replay.word_count)
    if not take_all_alike(replay, arguments, words):
        PyErr_Clear()  # The full check says what is wrong.
        return 0
    result = 0
    if all_hold(replay.watches):
        result = result_of(replay, arguments, words)
    if result and start_if_suited(replay, arguments, words):
        return result
    Py_DecRef(result)
    return 0


def replay_launch(bound: int, arguments: int, count: int, keywords: int) -> int:
    """Each of the list of recent launches is a tuple, which starts with a record's address and keeps that alive."""
    recent = item_of(bound, RECENT)
    for index in range(length_of(recent)):
        kept = item_of_list(recent, index)
        Py_IncRef(kept)  # Another thread may take it from the list.
        result = try_replay(Replay.at(address_in(kept, 0)), arguments, count, keywords)
        Py_DecRef(kept)
        if result or PyErr_Occurred():
            return result
    return PyObject_Vectorcall(item_of(bound, GENERAL), arguments, count, keywords)
