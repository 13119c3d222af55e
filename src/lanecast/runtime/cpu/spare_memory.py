"""Lends out large arrays, and keeps a few for next time. Fresh pages take longer to get than to fill."""

import weakref
from typing import Any

import numpy as np

_FEWEST_BYTES, _MOST_KEPT = 1 << 16, 1 << 26
_spare: dict[
    int, np.ndarray[Any, Any]
] = {}  # By their ids, the oldest first. Each change is one step, so needs no lock.


def borrow(size: int) -> np.ndarray[Any, Any]:
    """Return bytes with any contents. They come back when the last view of them is gone."""
    if not _FEWEST_BYTES <= size <= _MOST_KEPT:
        return np.empty(size, np.uint8)
    suited = (key for key, block in _spare.copy().items() if size <= len(block) < 2 * size)
    taken = (block for key in suited if (block := _spare.pop(key, None)) is not None)
    block = next(taken, None)
    block = np.empty(size, np.uint8) if block is None else block
    lent = np.frombuffer(block.data, np.uint8, size)
    weakref.finalize(lent, _keep, block).atexit = False
    return lent


def _keep(block: np.ndarray[Any, Any]) -> None:
    _spare[id(block)], total = block, 0
    for key, each in reversed(_spare.copy().items()):
        if (total := total + len(each)) > _MOST_KEPT:
            _spare.pop(key, None)
