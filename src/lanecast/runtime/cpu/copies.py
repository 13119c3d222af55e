"""Copies of a launch's arrays, which overlap and are aligned as the arrays themselves are."""

import ctypes
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache as once
from functools import lru_cache
from typing import Any, NamedTuple

from numpy import ndarray

from ... import ir, targets
from ...ir import Grid
from ...llvm import backend
from ...pipeline import Recipe
from ..core import cache
from ..core.arguments import Plain
from ..core.definition import Definition, Signature
from ..core.device_arrays import Extent, merged
from ..core.runner import Launch
from ..core.spare_memory import SpareMemory
from . import threads
from .in_process import InProcess

_LINE, _WORTH_THREADS, _WORTH_STREAMING, _MOST_KEPT = 64, 1 << 17, 1 << 22, 32 << 20
# In NumPy's ABI an array's address follows the object's header. `array.ctypes.data` takes ten times as long.
_ADDRESSES, _WORD = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_size_t)), ctypes.sizeof(ctypes.c_size_t)
Spans = tuple[tuple[int, int, int], ...]  # Of each array: its index among the arguments, its address and its size.
Run = tuple[Extent, dict[int, int]]  # Some bytes, and how far into them each of their arrays starts.
# A study frees several blocks at once, and glibc then gives even small ones back.
borrow = SpareMemory(blocks=4, fewest_bytes=1 << 17).borrow


def spans_of(arguments: Iterable[Plain]) -> Spans:
    return tuple([(i, _ADDRESSES[id(x) // _WORD], x.size) for i, x in enumerate(arguments) if isinstance(x, ndarray)])


def runs_with(spans: Spans, indices: Collection[int]) -> list[Run]:
    """Return the runs of bytes that have any of some arrays."""
    return [run for run in _runs(spans) if not run[1].keys().isdisjoint(indices)]


@lru_cache(maxsize=64)
def _runs(spans: Spans) -> list[Run]:
    filled = [span for span in spans if span[2]]
    return [
        ((low, high), {index: start - low for index, start, _ in filled if low <= start < high})
        for low, high in merged([(start, start + size) for _, start, size in filled])
    ]


class Packing(NamedTuple):
    """Where some copies lie in a block of `size` bytes that starts a cache line."""

    spans: Spans
    size: int


@lru_cache(maxsize=64)
def packing_of(spans: Spans, indices: frozenset[int]) -> Packing:
    """It has some arrays, and all that overlap them. Their order in memory does not matter, so more rooms suit."""
    sizes, packed, end = {index: size for index, _, size in spans}, list[tuple[int, int, int]](), 0
    for (low, high), starts in sorted(runs_with(spans, indices), key=lambda run: min(run[1])):
        first = end + (low - end) % _LINE
        packed += [(index, first + start, sizes[index]) for index, start in starts.items()]
        end = first + high - low
    return Packing(tuple(packed), end)


class Room:
    """One block, with a view for each copy. To set it up takes longer than to fill a small one."""

    def __init__(self, packing: Packing) -> None:
        block = borrow(packing.size + _LINE)
        block = block[-spans_of([block])[0][1] % _LINE :]
        self.packing, self.views = packing, {i: block[start : start + size] for i, start, size in packing.spans}

    def fill(self, arguments: list[Any], indices: Iterable[int], for_later: bool = False) -> None:
        """Replace some arrays by their copies. Long ones `for_later` bypass the cache, so the originals stay there."""
        for index in indices:
            array, arguments[index] = arguments[index], (copy := self.views[index])
            if (size := len(copy)) >= _WORTH_STREAMING or (size >= _WORTH_THREADS and threads.POOL.threads > 1):
                _copier_for(size, for_later)(array, copy)
            else:
                copy[...] = array


class SpareRooms:
    """Keeps the last two, since a loop still holds one report while it makes the next."""

    def __init__(self) -> None:
        self._rooms = deque[Room](maxlen=2)

    def take(self, packing: Packing) -> Room:
        for room in self._rooms.copy():
            if room.packing == packing:
                with suppress(ValueError, IndexError):  # Another thread has taken it, or is changing the list.
                    self._rooms.remove(room)
                    return room
        return Room(packing)

    def give_back(self, room: Room) -> None:
        """Nothing may use its views afterwards."""
        if room.packing.size <= _MOST_KEPT:
            self._rooms.append(room)


def with_copies(arguments: Sequence[Plain], written: Collection[int]) -> list[Plain]:
    """Replace the arrays that a launch may change by copies."""
    room, copies = Room(packing_of(spans_of(arguments), frozenset(written))), list(arguments)
    room.fill(copies, room.views)
    return copies


@lru_cache(maxsize=64)
def _copier_for(size: int, for_later: bool) -> Launch:
    return _copier(for_later and size >= _WORTH_STREAMING).setup(Grid((size, 1, 1), (1, 1, 1))).run


@once
def _copier(streams: bool) -> InProcess:
    """Return a kernel that copies bytes, on all threads."""
    source, copy = (ir.Buffer(name, "global", None, 1) for name in ("source", "copy"))
    b, offset = ir.Builder(), ir.item("global_id", 0)
    with b.function("copy") as function:
        b.store(copy.ref, offset, b.load(ir.U8, source.ref, offset))
    kernel = ir.Kernel("copy", [ir.Parameter(x.name, x.ref) for x in (source, copy)], function)
    definition = Definition(Signature.of(kernel), cache.digest("copy bytes", streams), lambda: kernel)
    target = targets.for_cpu(backend.this_cpu())
    return InProcess(definition, replace(target, cache_bytes=2 * _WORTH_STREAMING) if streams else target, Recipe())
