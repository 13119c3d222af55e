"""Lets an array function or a reduction run no Python for small arrays of the dtypes that it has met."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ...ir import I64, Range
from ..core.runner import Runner
from ..core.tensors import is_numpys_own
from . import known_objects, threads
from .in_process import InProcess
from .native.launcher import ARRAY, UNUSUAL, Code, Slot
from .native.whole_arrays import BLOCK_WORDS, GIVEN, SCRATCH_WORDS, SmallCall
from .native.words import packed_address

_CALLS_KEPT = 32
# Where a type keeps `tp_vectorcall_offset` and `tp_flags`.
_VECTORCALL_OFFSET_IN_A_TYPE, _FLAGS_IN_A_TYPE = (object.__basicsize__ + 8 * word for word in (5, 19))
_HAVE_VECTORCALL = 1 << 11


class _Native(partial[Any]):
    """A `partial` of a Python function, whose calls go straight to native code that does the same.

    The function is where `inspect` finds the signature, and what `torch.compile` traces. A builtin has neither.
    """

    __slots__ = ("bound",)

    def redirect(self, bound: tuple[Any, ...]) -> None:
        """Each `partial` holds the address of the C function that CPython calls it through.

        The tuple is that of `whole_arrays`, with the Python function at its end.
        """
        self.bound = bound
        offset = ctypes.c_ssize_t.from_address(id(partial) + _VECTORCALL_OFFSET_IN_A_TYPE).value
        ctypes.c_void_p.from_address(id(self) + offset).value = threads.native_function("call_on_arrays")

    def __repr__(self) -> str:
        return repr(self.bound[-1])

    def __reduce__(self) -> Any:
        return self.bound[-1].__reduce__()


# Later versions of Python let a subclass inherit the quick way to be called. Without it, calls run the function.
if sys.version_info < (3, 12):
    ctypes.c_ulong.from_address(id(_Native) + _FLAGS_IN_A_TYPE).value |= _HAVE_VECTORCALL


class Lesson(NamedTuple):
    """A kernel that has just run on a range. It takes the `operands` as flat arrays and numbers, and then the result.

    The call's `others` follow the operands. They must be these very objects next time, unless one is the result.
    `result` is one of the kinds in `whole_arrays`. Without `sizes`, any size will do that is not worth a second thread.
    """

    runner: Runner
    range: tuple[int, ...]
    operands: Sequence[Any]
    others: Sequence[Any]
    result: int
    dtype: np.dtype[Any]
    sizes: Range | None = None


def _expect(slot: Any, argument: Any) -> Any:
    """Return the object by which the native code will know an argument like this one."""
    if slot.kind == ARRAY:
        slot.item_bytes, slot.other_dtype = argument.itemsize, 0
        return argument.dtype
    return argument if slot.kind == UNUSUAL else type(argument)


class SmallCalls:
    """`call` hands all that it has not learnt to `general`, by way of `replays` once it has met a GPU's arrays."""

    def __init__(self, general: Callable[..., Any]) -> None:
        self.call = self.general = general
        self.replays: Any = None
        self._known: list[tuple[Any, ...]] = []

    def native(self) -> Callable[..., Any]:
        """Make `call` native, which is put off until it is of use."""
        if self.call is self.general:
            self._hand_on_to(self.general)
        return self.call

    def go_through(self, replays: Any) -> None:
        self.replays = replays
        self._hand_on_to(replays.launcher(self.general))

    def _hand_on_to(self, otherwise: Callable[..., Any]) -> None:
        call = _Native(self.general)
        call.redirect((packed_address(known_objects.KNOWN), otherwise, self._known, self.general))
        self.call = call

    def learn(
        self, lesson: Lesson, integers: dict[int, Range], function: FunctionType | None, watches: Sequence[Any]
    ) -> None:
        """The kernel will be called with the GIL held, so it must be sure to end soon.

        It suits those values of the Python `integers` at some places, while the function and the watches do not change.
        """
        runner, operands = lesson.runner, lesson.operands
        if not isinstance(runner, InProcess) or runner.block_words > BLOCK_WORDS:
            return
        setup = runner.setup(runner.definition.signature.grid(lesson.range, {}))
        code = Code.view(setup.records[0].apart)[0] if setup.records[0].apart else None
        if not code or code.promise_count or code.scratch_bytes > 8 * SCRATCH_WORDS:
            return
        sizes = lesson.sizes or (1, runner.items_for_one_thread(code.entry))
        arguments, (*taken, for_result) = [*operands, *lesson.others], runner.tables[0]
        size = next(x.size for x in arguments if type(x) is np.ndarray)
        is_usual = all(slot.kind != UNUSUAL for slot in taken) and all(low <= I64.max for low, _ in integers.values())
        if size > sizes[1] or not is_usual:
            return
        slots = Slot.allocate(len(arguments))
        slots[: len(taken)] = taken
        if lesson.result == GIVEN:
            slots[-1] = for_result
        for place, (low, high) in integers.items():
            slots[place].low, slots[place].high = low, high
        expected = list(map(_expect, slots, arguments))
        ids, cell = (ctypes.c_int64 * len(expected))(*map(id, expected)), np.empty(1, lesson.dtype)
        # Every function is watched for new code, so that one test is made without a call.
        source = function and function.__code__
        watches = tuple([watch for watch in watches if not source or watch.value is not source])
        record = SmallCall.allocate()[0]
        record.count, record.expected, record.slots = len(ids), ctypes.addressof(ids), ctypes.addressof(slots)
        record.least, record.most = sizes
        record.function, record.code, record.watches = id(function) if function else 0, id(source), id(watches)
        record.entry, record.header, record.pool = code.entry, ctypes.addressof(setup.header), setup.records[0].pool
        record.result, record.result_word, record.cell = lesson.result, for_result.word, id(cell)
        record.has_numpys_dtype = is_numpys_own(lesson.dtype)
        key = ids[:], integers, lesson.sizes
        call = packed_address(record), key, record, ids, expected, slots, function, source, watches, setup, cell
        self._known[:] = [call, *(other for other in self._known if other[1] != key)][:_CALLS_KEPT]
        self.native()
