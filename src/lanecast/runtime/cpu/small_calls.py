"""A builtin for a reduction or a scan, which runs no Python for small arrays of the dtypes that it has met."""

import ctypes
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ..core.runner import Runner
from . import known_objects, threads
from .in_process import InProcess
from .native.launcher import Code
from .native.whole_arrays import MOST_ARGUMENTS, SCRATCH_WORDS, SmallCall

_CALLS_KEPT = 32


class _Bound(tuple[Any, ...]):
    """Python pickles a builtin as an attribute of what it is bound to, so this pickles as the builtin's owner."""

    owner: Any

    def __reduce__(self) -> Any:
        return self.owner.__reduce__()


class SmallCalls:
    """`builtin` is to be the attribute `name` of the `owner`. It hands all that it has not learnt to `general`."""

    def __init__(self, owner: Any, name: str, doc: str, general: Callable[..., Any]) -> None:
        self.calls: list[tuple[Any, ...]] = []
        bound = _Bound((ctypes.addressof(known_objects.KNOWN), general, self.calls))
        bound.owner = owner
        self.builtin = threads.builtin(bound, "call_on_arrays", name, doc)

    def learn(
        self,
        runner: Runner,
        range_: tuple[int, ...],
        function: FunctionType | None,
        watches: Sequence[Any],
        dtypes: tuple[np.dtype[Any], ...],
        sizes: range,
        result: np.dtype[Any],
        is_scan: bool,
    ) -> None:
        """The kernel has just run on the range, which is one unit. It takes flat arrays, the last for the result.

        It will be called with the GIL held and will not look for Ctrl-C, so it must be sure to end soon.
        """
        if not isinstance(runner, InProcess) or len(dtypes) >= MOST_ARGUMENTS:
            return
        setup = runner.setup(runner.definition.signature.grid(range_, {}))
        code = Code.view(setup.records[0].apart)[0] if setup.records[0].apart else None
        if not code or code.promise_count or code.scratch_bytes > 8 * SCRATCH_WORDS:
            return
        record, cell = SmallCall.allocate()[0], np.empty(1, result)
        # Every function is watched for new code, so that one test is made without a call.
        source = function and function.__code__
        watched = tuple([watch for watch in watches if not source or watch.value is not source])
        record.function, record.code = id(function) if function else 0, id(source)
        record.entry, record.header, record.pool = code.entry, ctypes.addressof(setup.header), setup.records[0].pool
        record.operands, record.least, record.most = len(dtypes), sizes[0], sizes[-1]
        record.dtypes, record.watches, record.cell = id(dtypes), id(watched), id(cell)
        record.make_array = id(np.empty) * is_scan
        call = ctypes.addressof(record), (dtypes, sizes), function, source, watched, cell, record, setup
        self.calls[:] = [call, *(other for other in self.calls if other[1] != call[1])][:_CALLS_KEPT]
