"""Launches on an NVIDIA GPU.

A launch on arrays that are there already is put on their stream, and nothing waits for it. Other arrays are copied
there and back, and then the launch waits.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from ...diagnostics import ArgumentTypeError, ArgumentValueError, TargetError
from ...ir import Fault, Grid
from ...ir.nodes import Tile
from ...lazy import cached_property
from ...llvm.gpu_kernel import MOST_THREADS, WIDEST_ACCESS
from ...passes.inline import Assumptions
from ...pipeline import Recipe
from ...targets import Target
from ..core.arguments import Plain, overlaps
from ..core.compiled import Compiled, compile_kernel, measures_distances, surveyed
from ..core.definition import Definition
from ..core.device_arrays import StandIns, merged, moved, packed
from ..core.extents import empty_views, extents_of
from ..core.gpu_arrays import DEFAULT_STREAM, Stream, glance_at
from ..core.grid import make_grid
from ..core.layouts import AnyArray
from ..core.runner import Launch, Runner
from ..core.settling import Settler, Value, values_of
from ..core.tensors import writing
from ..cpu.in_process import describe_slot
from ..cpu.native.launcher import Slot
from . import devices, driver, geometry
from .devices import STATUS_BYTES, Device
from .driver import call
from .prepared import Array, Code, Prepared, Scalar
from .replays import Replays

_LAUNCHES_KEPT = 1024


class Cuda(Runner):
    """`prepared` has the launches that can be repeated, by their ranges and by what a glance at their arrays shows."""

    def __init__(self, definition: Definition, target: Target, recipe: Recipe) -> None:
        super().__init__(definition, target, recipe)
        self.prepared: dict[tuple[Any, ...], Prepared] = {}
        self.settlers: dict[Assumptions, Settler] = {}
        self.compiled: dict[Recipe, Compiled] = {}
        parameters = definition.signature.parameters
        self.buffers = [place for place, index in enumerate(self.declared) if parameters[index].space]

    def shortcut(self, range_: Any, otherwise: Launch) -> Launch:
        replays = Replays()
        return replays.launcher(partial(self._repeat, _sizes(range_), replays, otherwise))

    def shortcut_for_ranges_like(self, range_: tuple[int, ...], otherwise: Launch) -> Launch:
        def launch(*arguments: Any) -> None:
            return self._repeat(arguments[-1], None, otherwise, *arguments[:-1])

        return launch

    def _repeat(
        self, sizes: tuple[int, ...], replays: Replays | None, otherwise: Launch, /, *arguments: Any, **keywords: Any
    ) -> None:
        try:
            key, addresses, owners = glance_at(arguments, self.buffers, sizes, *keywords.items())
            known = self.prepared.get(key) if len(arguments) == len(self.declared) else None
        except Exception:  # The full check says what is wrong.
            known = None
        if not (known and known.repeat(arguments, addresses, owners)):
            return otherwise(*arguments, **keywords)
        if replays and not owners:
            replays.add(known, arguments, keywords)

    def prepared_for(self, sizes: tuple[int, ...], arguments: Sequence[Any]) -> Prepared | None:
        """Return the latest launch on arrays like these, if it can be repeated."""
        return self.prepared.get(glance_at(arguments, self.buffers, sizes)[0])

    def launch(self, range_: Any, /, *arguments: Any, **keywords: Any) -> None:
        stand_ins, signature = StandIns(arguments), self.definition.signature
        for place, parameter in enumerate(signature.declared):
            if place in stand_ins.views and (not parameter.space or parameter.by_value):
                message = "takes a value, not an array on the GPU: fetch it with .item()"
                raise ArgumentTypeError(
                    f"{signature.name}: parameter '{parameter.name}' ({parameter.spelling}) {message}"
                )
        grid, plain = self.check(range_, *stand_ins.arguments, **keywords)
        if all(grid.global_size):
            with writing(self.outputs_among(arguments)):
                prepared = self._run(grid, plain, stand_ins)
            if prepared:
                self._remember(prepared, plain, stand_ins, arguments, _sizes(range_), keywords)

    def run(self, grid: Grid, arguments: Sequence[Plain]) -> None:
        self._run(grid, arguments, StandIns(()))

    def _run(self, grid: Grid, arguments: Sequence[Plain], stand_ins: StandIns) -> Prepared | None:
        """Return the launch, if it had nothing to copy."""
        parameters, views = self.definition.signature.parameters, list(stand_ins.views.values())
        arrays = {index: x for index, x in enumerate(arguments) if isinstance(x, np.ndarray) and x.size}
        there = {index: address for index, x in arrays.items() if (address := stand_ins.address(x))}
        here = {index: array for index, array in arrays.items() if index not in there}
        device, assumptions = self._device(stand_ins), self._assumptions(grid, arguments)
        runs = merged(extents_of(here, bool(here) and self._measures_distances).values())
        starts, size = packed(runs)
        offsets = {index: moved(array.ctypes.data, runs, starts) or 0 for index, array in here.items()}
        alignment = math.gcd(WIDEST_ACCESS, *there.values(), *offsets.values())
        recipe = self.recipe._replace(assumptions=assumptions, alignment=alignment)
        choose = partial(self._code, device, grid, recipe, self.is_large(grid, arguments))
        prepared = Prepared(device, values_of(arguments), self._local, grid.work_dim, choose)
        # A library's current stream is the caller's, and comes before one that an array happens to name.
        named: list[Stream] = list(dict.fromkeys(view.stream for view in views if view.stream is not None))
        prepared.streams = sorted(named, key=callable, reverse=True) or [DEFAULT_STREAM]
        empty = {self.declared[place]: view.address for place, view in stand_ins.views.items() if 0 in view.shape}
        for index, address in (there | empty).items():
            prepared.words[prepared.firsts[index]] = address
        owners = [view.owner for view in views if view.owner is not None]
        if views and not here:
            prepared.launch(owners)
            return prepared
        waits = not views or not all(parameters[index].by_value for index in here)
        with self._copies(prepared, here, runs, size, waits) as base:
            for index, offset in (offsets | empty_views(arguments, offsets)).items():
                if index not in empty:
                    prepared.words[prepared.firsts[index]] = base + offset
            if waits:
                self._run_and_wait(prepared, here, base, offsets, status=base + size)
            else:
                prepared.launch([*owners, *here.values()])
        return None

    @cached_property
    def _measures_distances(self) -> bool:
        return measures_distances(self.definition)

    def _device(self, stand_ins: StandIns) -> Device:
        views = [view for view in stand_ins.views.values() if view.address or view.gpu is not None]
        ordinals = set(map(driver.ordinal_of, views)) or {driver.current_ordinal()}
        if len(ordinals) > 1:
            raise ArgumentValueError(f"the arrays are on GPUs {sorted(ordinals)}: move them all to one")
        if reason := driver.obstacle(self.target, ordinal := ordinals.pop()):
            raise TargetError(f"cannot run target '{self.target.name}': {reason}")
        return devices.device(ordinal)

    def _assumptions(self, grid: Grid, arguments: Sequence[Plain]) -> Assumptions:
        """Only the kernel's code tells which buffers it writes, and so whether an overlap matters."""
        while True:
            written = set(self.written)
            assumptions = self.assume(grid, not overlaps(arguments, written), (), False)
            self._settler(assumptions)
            if written == self.written:
                self.binder.check_writable(arguments, written)
                return assumptions

    def _settler(self, assumptions: Assumptions) -> Settler:
        if assumptions not in self.settlers:
            survey, written = surveyed(self.definition, self.target, self.recipe._replace(assumptions=assumptions))
            self.written.update(written)
            self.settlers[assumptions] = Settler(survey)
        return self.settlers[assumptions]

    @cached_property
    def _local(self) -> list[int]:
        return [index for index, p in enumerate(self.definition.signature.parameters) if p.space == "local"]

    def _code(
        self, device: Device, grid: Grid, recipe: Recipe, is_large: bool, values: Sequence[Value], stream: int
    ) -> Code:
        promises = self._promises.kept_by(values) if is_large else ()
        assumptions = self.assume(grid, recipe.assumptions.disjoint, promises, is_large)
        name, settler, block = self.definition.signature.name, self._settler(assumptions), grid.local_size
        if self._outline.uses_groups and (
            math.prod(block) > MOST_THREADS or any(map(int.__gt__, block, device.most_threads))
        ):
            limits = f"{MOST_THREADS} work-items in a group, and {tuple(device.most_threads)} along the axes"
            raise ArgumentValueError(f"{name}: local_size is {block}, but this GPU allows {limits}")
        findings = settler.findings(grid, values, recipe.wishes)
        if isinstance(findings, Fault):
            raise findings.error(grid.work_dim)
        if (recipe := recipe._replace(assumptions=assumptions, findings=findings)) not in self.compiled:
            self.compiled[recipe] = compile_kernel(self.definition, self.target, recipe)
        compiled = self.compiled[recipe]
        sizes = (size for index, size in enumerate(values) if index in self._local and isinstance(size, int))
        if (
            needed := compiled.scratch_bytes + sum(size + -size % WIDEST_ACCESS for size in sizes)
        ) > device.local_bytes:
            message = f"needs {needed:,} bytes of local memory, but this GPU has {device.local_bytes:,}"
            raise ArgumentValueError(f"{name} {message}")
        tile = Tile(*compiled.tile) if compiled.tile else None
        block = block if settler.survey.needs_groups else geometry.block_for(grid, tile)
        launches = [
            ((*groups, *block), words) for groups, words in geometry.slices(grid, tile, block, device.most_groups)
        ]
        inputs = {*settler.inputs, *(index for index, _, _ in assumptions.promises)}
        return Code(device.function(compiled, name, stream), launches, compiled.sites, inputs)

    @contextmanager
    def _copies(
        self, prepared: Prepared, arrays: dict[int, AnyArray], runs: Sequence[tuple[int, int]], size: int, waits: bool
    ) -> Iterator[int]:
        """Copy arrays to the GPU, where they overlap as they do here, and yield where they start. A status follows."""
        stream, starts = prepared.stream(), packed(runs)[0]
        with prepared.device.current():
            if waits and prepared.device.is_capturing(stream):
                message = "a launch that waits cannot be captured in a CUDA graph: pass only arrays that are on the GPU"
                raise ArgumentValueError(f"{self.definition.signature.name}: {message}")
            prepared.code(stream)  # If it cannot run, nothing need be copied.
            base = int(call("cuMemAllocAsync", size + STATUS_BYTES, stream))
            try:
                for low, high in merged(extents_of(arrays, keep_distances=False).values()):
                    call("cuMemcpyHtoDAsync", base + (moved(low, runs, starts) or 0), low, high - low, stream)
                yield base
            finally:
                call("cuMemFreeAsync", base, stream)

    def _run_and_wait(
        self, prepared: Prepared, arrays: dict[int, AnyArray], base: int, offsets: dict[int, int], status: int
    ) -> None:
        stream, words = prepared.stream(), np.zeros(STATUS_BYTES // 8, np.int64)
        call("cuMemsetD8Async", status, 0, STATUS_BYTES, stream)
        prepared.launch((), status)
        call("cuMemcpyDtoHAsync", words.ctypes.data, status, STATUS_BYTES, stream)
        for index in self.written.intersection(arrays):
            call("cuMemcpyDtoHAsync", arrays[index].ctypes.data, base + offsets[index], arrays[index].nbytes, stream)
        call("cuStreamSynchronize", stream)
        if words[0]:
            raise devices.error_in(words, prepared.code(stream).sites, prepared.work_dim)
        if prepared.device.alarm.value:
            prepared.device.synchronize()

    def _remember(
        self,
        prepared: Prepared,
        plain: Sequence[Plain],
        stand_ins: StandIns,
        arguments: Sequence[Any],
        sizes: tuple[int, ...],
        keywords: dict[str, Any],
    ) -> None:
        try:
            key, addresses, _ = glance_at(arguments, self.buffers, sizes, *keywords.items())
            hash(key)
        except (LookupError, TypeError):
            return
        spans = []
        for place, index in enumerate(self.declared):
            array, word, is_written = plain[index], prepared.firsts[index], index in self.written
            if place not in self.buffers:
                slot = Slot.allocate()[0]
                describe_slot(slot, self.definition.signature.parameters[index], self.binder.dtypes[index])
                prepared.scalars.append(Scalar(place, index, partial(self.binder.value, index), slot))
            elif isinstance(array, np.ndarray) and (address := stand_ins.address(array)) and array.size:
                prepared.arrays.append(Array(place, word, address - addresses[place], is_written))
                spans.append((word, address, array.nbytes, is_written))
            elif place in stand_ins.views:  # It is empty, but pointers may still be compared with it.
                prepared.arrays.append(Array(place, word, 0, is_written=False))
        for (one, start, size, writes), (other, other_start, other_size, also_writes) in combinations(spans, 2):
            if writes or also_writes:
                is_within = -other_size < (apart := other_start - start) < size
                ends = (apart - 1, apart + 1) if is_within else (-other_size, size)
                prepared.pairs.append((one, other, *ends, is_within))
        if len(self.prepared) >= _LAUNCHES_KEPT:
            self.prepared.clear()
        self.prepared[key] = prepared


def _sizes(range_: Any) -> tuple[int, ...]:
    grid = make_grid(range_, None, None, None)
    return grid.global_size[: grid.work_dim]
