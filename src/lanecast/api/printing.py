"""Shows what a kernel has printed."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ..builtins import printf
from ..diagnostics import limits
from ..ir import Grid
from ..runtime.core.float_mode import exact_floats
from ..runtime.core.layouts import AnyArray


def new_log() -> AnyArray:
    return np.zeros(limits.PRINTED_BYTES, np.uint8)


@contextmanager
def printing(name: str, log: printf.Log, grid: Grid, has_barrier: Callable[[], bool]) -> Iterator[AnyArray]:
    """Yield the buffer for a launch, and print it afterwards. What was printed before a fault helps to find its cause.

    The text comes work-item by work-item; or group by group, if barriers have put the calls within one in order.
    """
    buffer = new_log()
    try:
        yield buffer
    finally:
        with exact_floats():
            records = list(log.records(buffer.data))
        if records:
            cell = grid.local_size if has_barrier() else (1, 1, 1)
            width, height, _ = grid.global_size

            def place(record: tuple[int, bytes]) -> tuple[int, int, int]:
                row, x = divmod(record[0], width)
                return row // height // cell[2], row % height // cell[1], x // cell[0]

            print(b"".join(text for _, text in sorted(records, key=place)).decode(errors="replace"), end="", flush=True)
        if (needed := printf.bytes_needed(buffer.data)) > len(buffer):
            message = f"{name}: printf needed {needed:,} bytes, past the limit of {len(buffer):,} for one launch"
            warnings.warn(f"{message}, so some output is missing", RuntimeWarning, stacklevel=4)
