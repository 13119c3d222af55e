"""Keeps the memory of the last large result that was freed, for the next one of its size.

The C library returns each large block to the system, which must then clear new pages for the next. That takes twice as
long as a simple function takes to fill them. The kept block is marked as free, so the system still takes its pages
whenever it needs them.
"""

import mmap
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

from ..runtime.core.layouts import AnyArray

_FEWEST_BYTES, _MOST_BYTES = 32 << 20, 256 << 20  # glibc reuses smaller blocks by itself.
_spare: deque[mmap.mmap] = deque(maxlen=1)


class _Loan:
    """The base of a result and of all its views, which lives as long as any of them does."""

    def __init__(self, block: mmap.mmap) -> None:
        self.__array_interface__ = np.frombuffer(block, np.uint8).__array_interface__
        weakref.finalize(self, _keep, block).atexit = False


def _keep(block: mmap.mmap) -> None:
    with suppress(OSError):  # The pages may be locked.
        block.madvise(mmap.MADV_FREE)
        _spare.append(block)


def is_recycled(result: AnyArray) -> bool:
    return _FEWEST_BYTES <= result.nbytes <= _MOST_BYTES and hasattr(mmap, "MADV_FREE")


def recycled(fresh: AnyArray) -> AnyArray:
    """Return an array like one that `np.empty` has just made, but in kept memory if it is large."""
    if not is_recycled(fresh):
        return fresh
    block = None
    with suppress(IndexError):
        block = _spare.pop()
    if block is None or len(block) != fresh.nbytes:
        try:
            block = mmap.mmap(-1, fresh.nbytes, flags=mmap.MAP_PRIVATE)
        except OSError:
            return fresh
        with suppress(AttributeError, OSError):  # As NumPy does for its own.
            block.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(fresh.shape, fresh.dtype, np.asarray(_Loan(block)), 0, fresh.strides)
