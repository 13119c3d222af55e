"""Gives a large result the memory of the last one that was freed."""

import numpy as np

from ..runtime.core.layouts import AnyArray
from ..runtime.core.spare_memory import SpareMemory

_RESULTS = SpareMemory(blocks=1, fewest_bytes=32 << 20)  # glibc reuses a smaller block by itself.


def is_recycled(result: AnyArray) -> bool:
    return _RESULTS.suits(result.nbytes)


def recycled(fresh: AnyArray) -> AnyArray:
    """Return an array like one that `np.empty` has just made, but in kept memory if it is large."""
    if not is_recycled(fresh):
        return fresh
    return np.ndarray(fresh.shape, fresh.dtype, _RESULTS.borrow(fresh.nbytes), 0, fresh.strides)
