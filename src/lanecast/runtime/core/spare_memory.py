"""Keeps large blocks of memory that were freed, for the next arrays of their sizes.

The C library returns each large block to the system, which must then clear new pages for the next. That takes twice as
long as a simple function takes to fill them. A kept block of many megabytes is marked as free, so the system still
takes its pages whenever it needs them.
"""

import mmap
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from ...lazy import cached_property
from .layouts import AnyArray

_WORTH_MARKING, _MOST_BYTES = 16 << 20, 256 << 20


class _Block(mmap.mmap):
    @cached_property
    def interface(self) -> dict[str, Any]:
        return np.frombuffer(self, np.uint8).__array_interface__


class _Loan:
    """The base of an array and of all its views, which lives as long as any of them does."""

    def __init__(self, block: _Block, spare: deque[_Block]) -> None:
        self.block, self.spare, self.__array_interface__ = block, spare, block.interface

    def __del__(self) -> None:
        if len(self.block) >= _WORTH_MARKING:
            with suppress(OSError):  # The pages may be locked.
                self.block.madvise(mmap.MADV_FREE)
        self.spare.append(self.block)


class SpareMemory:
    """Keeps the last few blocks that have at least `fewest_bytes`."""

    def __init__(self, blocks: int, fewest_bytes: int) -> None:
        self.spare, self.fewest_bytes = deque[_Block](maxlen=blocks), fewest_bytes

    def suits(self, size: int) -> bool:
        return self.fewest_bytes <= size <= _MOST_BYTES and hasattr(mmap, "MADV_FREE")

    def borrow(self, size: int) -> AnyArray:
        """Return so many bytes, with any contents."""
        if self.suits(size):
            with suppress(OSError):
                return np.asarray(_Loan(self._take(size), self.spare))
        return np.empty(size, np.uint8)

    def _take(self, size: int) -> _Block:
        for block in self.spare.copy():
            if len(block) == size:
                with suppress(ValueError, IndexError):  # Another thread has taken it, or is changing the list.
                    self.spare.remove(block)
                    return block
        block = _Block(-1, size, flags=mmap.MAP_PRIVATE)
        with suppress(AttributeError, OSError):  # As NumPy does for its own.
            block.madvise(mmap.MADV_HUGEPAGE)
        return block
