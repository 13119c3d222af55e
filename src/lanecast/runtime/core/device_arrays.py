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

from ...diagnostics import ArgumentTypeError, ArgumentValueError
from ...lazy import ml_dtype
from .arguments import Raw

Extent = tuple[int, int]
_STEP = 256
_BFLOAT16 = "<V2"  # As PyTorch and ml_dtypes spell it. Plain bytes have no order, and are `|V2`.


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


def _described(argument: Any) -> dict[str, Any] | None:
    source = argument.source if isinstance(argument, Raw) else argument
    try:
        description = getattr(source, "__cuda_array_interface__", None)
    except (RuntimeError, TypeError, KeyError, BufferError) as problem:
        raise ArgumentTypeError(f"this {type(source).__name__} cannot be passed to a kernel: {problem}") from None
    if description and description.get("mask") is not None:
        message = "has a mask, which a kernel would ignore: pass the data and the mask as two arrays"
        raise ArgumentValueError(f"this {type(source).__name__} {message}")
    return description


def _extent(description: dict[str, Any]) -> Extent:
    low = high = description["data"][0]
    size = int(description["typestr"][2:])
    for index in reversed(range(len(description["shape"]))):
        count = description["shape"][index]
        reach = (count - 1) * (description["strides"][index] if description.get("strides") else high - low + size)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return (low, high + size) if all(description["shape"]) else (0, 0)


class StandIns:
    """`arguments` has a stand-in in place of each array on a GPU.

    `runs` are the bytes that those arrays cover, and `streams` are where their owners may still be working on them.
    """

    def __init__(self, arguments: Sequence[Any]) -> None:
        described = {index: found for index, x in enumerate(arguments) if (found := _described(x))}
        self.indices, self.arguments = set(described), list(arguments)
        self.streams: set[int] = {x["stream"] for x in described.values() if x.get("stream") is not None}
        self.runs = [run for run in merged(map(_extent, described.values())) if run[0] < run[1]]
        starts, size = packed(self.runs)
        pages = _blank_pages(max(size.bit_length(), 20))
        base = pages.ctypes.data
        self._shadows = [(base + at, base + at + high - low) for at, (low, high) in zip(starts, self.runs, strict=True)]
        for index, description in described.items():
            address, is_read_only = description["data"]
            interface: dict[str, Any] = {
                key: description[key] for key in ("shape", "typestr", "strides", "descr") if key in description
            }
            interface |= {"version": 3, "data": (base + (moved(address, self.runs, starts) or 0), is_read_only)}
            array = np.asarray(SimpleNamespace(__array_interface__=interface, pages=pages))
            if description["typestr"] == _BFLOAT16 and not array.dtype.names:
                array = array.view(ml_dtype("bfloat16"))
            self.arguments[index] = Raw(array) if isinstance(arguments[index], Raw) else array

    def address(self, array: np.ndarray[Any, Any]) -> int | None:
        """Return the address on the GPU that a view of a stand-in means, or None for any other array."""
        return moved(byte_bounds(array)[0], self._shadows, [low for low, _ in self.runs])
