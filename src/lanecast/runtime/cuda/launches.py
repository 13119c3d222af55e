"""Launches on an NVIDIA GPU. Arrays that are there already are used in place; others are copied there and back."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np

from ...diagnostics import ArgumentTypeError, ArgumentValueError
from ...ir import Fault, Grid
from ...lazy import cached_property
from ...llvm import abi
from ...llvm.gpu_kernel import MOST_THREADS, USUAL_THREADS, WIDEST_ACCESS, entry_name
from ...pipeline import Recipe
from ...targets import Target
from ..core.arguments import Plain
from ..core.compiled import Compiled, measures_distances
from ..core.definition import Definition
from ..core.device_arrays import StandIns, merged, moved, packed
from ..core.extents import extents_of
from ..core.runner import Runner
from . import driver
from .driver import Device, Function, call

_WIDEST_SLICE = 1 << 30
_WARP = 32


class Cuda(Runner):
    def __init__(self, definition: Definition, target: Target, recipe: Recipe) -> None:
        super().__init__(definition, target, recipe)
        self.functions: dict[tuple[Device, bytes], Function] = {}
        self.by_alignment = {recipe.alignment: self}

    def launch(self, range_: Any, /, *arguments: Any, **keywords: Any) -> None:
        stand_ins, signature = StandIns(arguments), self.definition.signature
        for index, parameter in enumerate(signature.declared):
            if index in stand_ins.indices and (not parameter.space or parameter.by_value):
                message = "takes a value, not an array on the GPU: fetch it with .item()"
                raise ArgumentTypeError(
                    f"{signature.name}: parameter '{parameter.name}' ({parameter.spelling}) {message}"
                )
        grid, plain = self.check(range_, *stand_ins.arguments, **keywords)
        if all(grid.global_size):
            self.run(grid, plain, stand_ins)

    @cached_property
    def _measures_distances(self) -> bool:
        return measures_distances(self.definition)

    def run(self, grid: Grid, arguments: Sequence[Plain], stand_ins: StandIns | None = None) -> None:
        arrays = {index: x for index, x in enumerate(arguments) if isinstance(x, np.ndarray) and x.size}
        there = {i: address for i, x in arrays.items() if stand_ins and (address := stand_ins.address(x))}
        here = {index: array for index, array in arrays.items() if index not in there}
        ordinals = set(map(driver.ordinal_of, there.values())) or {driver.current_ordinal()}
        if len(ordinals) > 1:
            raise ArgumentValueError(f"the arrays are on GPUs {sorted(ordinals)}: move them all to one")
        device, name = driver.device(ordinals.pop()), self.definition.signature.name
        driver.wait_for(stand_ins.streams if stand_ins else ())
        with device.held(), _copied(here, self._measures_distances) as copies:
            addresses = there | copies
            block = grid.local_size if self._uses_groups else _block(grid)
            if math.prod(block) > MOST_THREADS or any(map(int.__gt__, block, device.most_threads)):
                limits = f"{MOST_THREADS} work-items in a group, and {tuple(device.most_threads)} along the axes"
                raise ArgumentValueError(f"{name}: local_size is {block}, but this GPU allows {limits}")
            runner = self._aligned_to(math.gcd(WIDEST_ACCESS, *addresses.values()))
            _, compiled = runner.specialise(grid, arguments)
            words, local_bytes = _parameter_words(arguments, addresses)
            if (needed := local_bytes + compiled.scratch_bytes) > device.local_bytes:
                message = f"needs {needed:,} bytes of local memory, but this GPU has {device.local_bytes:,}"
                raise ArgumentValueError(f"{name} {message}")
            function = self._function(device, compiled)
            call("cuCtxSynchronize")  # PyTorch does not name the stream that may still be making an input.
            for groups, geometry in _slices(grid, block, device.most_groups):
                function.start(groups, block, local_bytes, [*words, device.status, *geometry])
            site, detail, extent, *work_item = device.read_status()
            if site:
                device.clear_status()
            for index in set(compiled.written).intersection(here):
                call("cuMemcpyDtoH", here[index].ctypes.data, copies[index], here[index].nbytes)
        if site:
            raise Fault(compiled.sites[site - 1], detail, extent, tuple(work_item)).error(grid.work_dim)

    def _aligned_to(self, alignment: int) -> "Cuda":
        if alignment not in self.by_alignment:
            self.by_alignment[alignment] = Cuda(self.definition, self.target, self.recipe._replace(alignment=alignment))
        return self.by_alignment[alignment]

    def _function(self, device: Device, compiled: Compiled) -> Function:
        key = device, compiled.image
        if key not in self.functions:
            name = entry_name(self.definition.signature.name)
            self.functions[key] = Function(device, compiled.image, name, compiled.scratch_bytes)
        return self.functions[key]


@contextmanager
def _copied(arrays: dict[int, np.ndarray[Any, Any]], keep_distances: bool) -> Iterator[dict[int, int]]:
    """Copy arrays to the GPU, where they overlap as they do here, and yield their addresses."""
    if not arrays:
        yield {}
        return
    runs = merged(extents_of(arrays, keep_distances).values())
    starts, size = packed(runs)
    base = int(call("cuMemAlloc", size))
    try:
        for low, high in merged(extents_of(arrays, keep_distances=False).values()):
            call("cuMemcpyHtoD", base + (moved(low, runs, starts) or 0), low, high - low)
        yield {index: base + (moved(array.ctypes.data, runs, starts) or 0) for index, array in arrays.items()}
    finally:
        call("cuMemFree", base)


def _parameter_words(arguments: Sequence[Plain], addresses: dict[int, int]) -> tuple[list[int], int]:
    """Also return the bytes of local memory that the arguments ask for."""
    words, local_bytes = [], 0
    for index, argument in enumerate(arguments):
        if isinstance(argument, bytes):
            words += [int.from_bytes(argument[at : at + 8], "little") for at in range(0, len(argument), 8)]
        elif isinstance(argument, int):
            words += [local_bytes, argument]
            local_bytes += -(-argument // WIDEST_ACCESS) * WIDEST_ACCESS
        else:
            words += [addresses.get(index, 0), argument.nbytes]
    return words, local_bytes


def _block(grid: Grid) -> tuple[int, int, int]:
    """Choose the threads of a group for a kernel that cannot tell. Only x may reach past the range."""
    width, height, _ = grid.global_size
    x = min(USUAL_THREADS, width if width < _WARP else -(-width // _WARP) * _WARP)
    return x, next(y for y in range(USUAL_THREADS // x, 0, -1) if not height % y), 1


def _slices(grid: Grid, block: Sequence[int], most_groups: Sequence[int]) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the groups and the `GEOMETRY` of each launch that it takes to cover a range."""
    counts = [-(-size // threads) for size, threads in zip(grid.global_size, block, strict=True)]
    steps = [min(most, _WIDEST_SLICE // threads) for most, threads in zip(most_groups, block, strict=True)]
    for firsts in product(*(range(0, count, step) for count, step in zip(counts, steps, strict=True))):
        groups = [min(step, count - first) for first, count, step in zip(firsts, counts, steps, strict=True)]
        ids = [start + first * n for start, first, n in zip(grid.global_offset, firsts, block, strict=True)]
        width = min(groups[0] * block[0], grid.global_size[0] - firsts[0] * block[0])
        yield groups, [*abi.header(grid), *block, *ids, *firsts, width]
