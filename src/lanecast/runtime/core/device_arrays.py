"""Arrays that live on a GPU, as the checks of a launch see them.

Each gets a stand-in: a NumPy array of the same dtype, shape and strides over pages that are never touched. Stand-ins
overlap just as the real arrays do, so the checks that are written for NumPy serve both.
"""

import mmap
from collections.abc import Iterable, Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .arguments import Raw
from .gpu_arrays import View, view_of

Extent = tuple[int, int]
_STEP = 256


def merged(extents: Iterable[Extent]) -> list[Extent]:
    """Join the runs of bytes that overlap."""
    runs: list[Extent] = []
    for low, high in sorted(extents):
        if runs and low < runs[-1][1]:
            runs[-1] = runs[-1][0], max(high, runs[-1][1])
        else:
            runs.append((low, high))
    return runs


def packed(runs: Sequence[Extent]) -> tuple[list[int], int]:
    """Return where each run starts if they are laid out one after another, and the size of them all.

    Each keeps its place within a word, so that an atomic is misaligned in the copy just where it is in the array.
    """
    starts, size = [], 0
    for low, high in runs:
        starts.append(size + low % 8)
        size += -(-(low % 8 + high - low) // _STEP) * _STEP
    return starts, size


def moved(address: int, runs: Sequence[Extent], starts: Sequence[int]) -> int | None:
    """Return where a byte of one of the runs has gone."""
    found = (start + address - low for (low, high), start in zip(runs, starts, strict=True) if low <= address < high)
    return next(found, None)


@lru_cache(maxsize=8)
def _blank_pages(bits: int) -> np.ndarray[Any, Any]:
    """Pages that can only be read take no memory, and let a debugger print a stand-in without harm."""
    # Linux would count shared pages against its memory, and Windows has no private ones.
    private = {"flags": mmap.MAP_PRIVATE, "prot": mmap.PROT_READ} if hasattr(mmap, "MAP_PRIVATE") else None
    return np.frombuffer(mmap.mmap(-1, 1 << bits, **private or {"access": mmap.ACCESS_READ}), np.uint8)


def _extent(view: View) -> Extent:
    reaches = [(count - 1) * stride for count, stride in zip(view.shape, view.strides, strict=True)]
    low, high = (view.address + sum(end(reach, 0) for reach in reaches) for end in (min, max))
    return (low, high + view.dtype.itemsize) if all(view.shape) else (0, 0)


class StandIns:
    """`arguments` has a stand-in in place of each array on a GPU, and `views` has those arrays by their places.

    `runs` are the bytes that they cover. Stand-ins that were made apart overlap, unless they have their own pages.
    """

    def __init__(self, arguments: Sequence[Any], has_own_pages: bool = False) -> None:
        self.views = {place: view for place, argument in enumerate(arguments) if (view := view_of(argument))}
        self.arguments = list(arguments)
        self.runs = [run for run in merged(map(_extent, self.views.values())) if run[0] < run[1]]
        starts, size = packed(self.runs)
        pages = (_blank_pages.__wrapped__ if has_own_pages else _blank_pages)(max(size.bit_length(), 20))
        base = pages.ctypes.data
        self._shadows = [(base + at, base + at + high - low) for at, (low, high) in zip(starts, self.runs, strict=True)]
        for place, (address, shape, strides, dtype, is_read_only, *_) in self.views.items():
            data = base + (moved(address, self.runs, starts) or 0), is_read_only
            interface = {
                "version": 3,
                "shape": shape,
                "strides": strides,
                "typestr": f"|V{dtype.itemsize}",
                "data": data,
            }
            array = np.asarray(SimpleNamespace(__array_interface__=interface, pages=pages)).view(dtype)
            self.arguments[place] = Raw(array) if isinstance(arguments[place], Raw) else array

    def address(self, array: np.ndarray[Any, Any]) -> int | None:
        """Return the address on the GPU that a view of a stand-in means, or None for any other array."""
        return moved(byte_bounds(array)[0], self._shadows, [low for low, _ in self.runs])
