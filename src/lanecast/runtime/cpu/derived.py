"""Runs, in this process, a kernel that was made from the user's in order to study it."""

import ctypes
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache as once
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ... import ir, targets
from ...ir import Grid
from ...lazy import cached_property
from ...llvm import backend
from ...passes import uneven_groups
from ...pipeline import Recipe
from ..core import cache
from ..core.arguments import Plain
from ..core.definition import Definition, Parameter, Signature
from ..core.device_arrays import Extent, merged
from ..core.runner import Launch
from ..core.spare_memory import SpareMemory
from . import threads
from .in_process import InProcess

_LINE, _WORTH_THREADS, _WORTH_STREAMING = 64, 1 << 17, 1 << 22
Run = tuple[Extent, dict[int, int]]  # Some bytes, and how far into them each of their arrays starts.
# A study frees several blocks at once, and glibc then gives even small ones back.
borrow = SpareMemory(blocks=4, fewest_bytes=1 << 17).borrow


class Derived:
    """`kernel` has the parameters of the `original`, and then its own. `how` must change whenever its code would."""

    def __init__(
        self,
        original: Definition,
        kernel: ir.Kernel,
        how: object,
        recipe: Recipe,
        runner: type[InProcess] = InProcess,
    ) -> None:
        self.original, self.kernel, self.how = original, kernel, how
        self.make_runner = partial(runner, target=targets.for_cpu(backend.this_cpu()), recipe=recipe)

    def _runner(self, kernel: ir.Kernel) -> InProcess:
        given = self.original.signature.parameters
        parameters = *given, *map(Parameter.of, kernel.parameters[len(given) :])
        key = cache.digest(self.original.key, self.how, len(parameters))
        return self.make_runner(Definition(Signature(kernel.name, parameters, kernel.local_size), key, lambda: kernel))

    @cached_property
    def _whole(self) -> InProcess:
        return self._runner(self.kernel)

    @cached_property
    def _in_parts(self) -> InProcess:
        return self._runner(uneven_groups.for_a_part(self.kernel))

    def run(self, grid: Grid, arguments: Sequence[Plain]) -> None:
        if grid.is_even:
            return self._whole.run(grid, arguments)
        for part, facts in uneven_groups.parts(grid):
            self._in_parts.run(part, [*arguments, *map(word, facts)])


def word(value: int) -> bytes:
    return value.to_bytes(8, "little", signed=True)


def _address(array: np.ndarray[Any, Any]) -> int:
    """In NumPy's ABI it follows the object's header. `array.ctypes.data` takes five times as long."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def written_runs(arguments: Sequence[Plain], written: Collection[int]) -> list[Run]:
    """Return the runs of bytes that a launch may write to."""
    arrays = [(index, _address(x), x.size) for index, x in enumerate(arguments) if isinstance(x, np.ndarray) and x.size]
    return [run for run in _runs(*arrays) if not run[1].keys().isdisjoint(written)]


@lru_cache(maxsize=64)
def _runs(*arrays: tuple[int, int, int]) -> list[Run]:
    """Each array is its index among the arguments, its address and its size."""
    return [
        ((low, high), {index: start - low for index, start, _ in arrays if low <= start < high})
        for low, high in merged([(start, start + size) for _, start, size in arrays])
    ]


def with_copies(arguments: Sequence[Plain], written: Collection[int]) -> list[Plain]:
    """Replace the arrays that a launch may change by copies, which overlap and are aligned as they are."""
    return copied(arguments, written_runs(arguments, written))


def copied(arguments: Sequence[Plain], runs: list[Run]) -> list[Plain]:
    """One block has all the copies."""
    if not runs:
        return list(arguments)
    copies, room = list(arguments), borrow(sum([high - low + _LINE for (low, high), _ in runs]))
    address, end = _address(room), 0
    least_for_a_kernel = _WORTH_THREADS if threads.get_threads() > 1 else _WORTH_STREAMING
    for (low, high), starts in runs:
        first = end + (low - address - end) % _LINE
        end = first + high - low
        for index, start in starts.items():
            array = arguments[index]
            assert isinstance(array, np.ndarray)
            copies[index] = copy = room[first + start : first + start + array.size]
            if array.size < least_for_a_kernel:
                copy[:] = array
            else:
                _copier_for(array.size)(array, copy)
    return copies


@lru_cache(maxsize=64)
def _copier_for(size: int) -> Launch:
    return _copier().setup(Grid((size, 1, 1), (1, 1, 1))).run


@once
def _copier() -> InProcess:
    """Return a kernel that copies bytes, on all threads. Long copies bypass the cache, so the originals stay there."""
    source, copy = (ir.Buffer(name, "global", None, 1) for name in ("source", "copy"))
    b, offset = ir.Builder(), ir.item("global_id", 0)
    with b.function("copy") as function:
        b.store(copy.ref, offset, b.load(ir.U8, source.ref, offset))
    kernel = ir.Kernel("copy", [ir.Parameter(x.name, x.ref) for x in (source, copy)], function)
    definition = Definition(Signature.of(kernel), cache.digest("copy bytes"), lambda: kernel)
    return InProcess(
        definition, replace(targets.for_cpu(backend.this_cpu()), cache_bytes=2 * _WORTH_STREAMING), Recipe()
    )
