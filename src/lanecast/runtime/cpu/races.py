"""Looks for data races in a launch, before it is made.

A race belongs to the source and its inputs. So the search is the same for every target, plan and number of threads: a
traced kernel runs on copies of the arguments, one work-item at a time, and `native.detector` follows what it does.
"""

import ctypes
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache as once
from typing import Any, NamedTuple

import numpy as np

from ... import ir, targets
from ...analysis import memory
from ...analysis.barriers import first_uneven
from ...diagnostics import BoundsError, CheckError, RaceError
from ...frontend.opencl import LOG_SPELLING
from ...ir import Buffer, Grid
from ...lazy import cached_property
from ...llvm import backend
from ...passes.inline import Promise
from ...passes.instrument import accesses
from ...passes.instrument.accesses import ATOMIC_READ, ATOMIC_WRITE, KINDS, READ, WRITE, Place, Traced
from ...passes.instrument.barriers import MISSED_BARRIER, check_barriers
from ...passes.instrument.flat import flat
from ...pipeline import Recipe
from ...targets import Target
from ...vectorise.plan.plan import Wishes
from ..core.arguments import Plain
from ..core.compiled import compiling, written_parameters
from ..core.definition import Definition
from ..core.layouts import element_at
from . import threads
from .copies import runs_with, spans_of, with_copies
from .derived import Derived, word
from .in_process import InProcess
from .native import detector
from .native.detector import OVERWRITTEN, PLACE_BITS, Access, Detector, Item, Member, Team

_ONE_AT_A_TIME = Recipe(wishes=Wishes(lanes=1))
_CONFLICTS = {READ: {WRITE, ATOMIC_WRITE}, WRITE: set(KINDS), ATOMIC_READ: {WRITE}, ATOMIC_WRITE: {READ, WRITE}}
_VERBS = {READ: "reads", WRITE: "writes", ATOMIC_READ: "atomically reads", ATOMIC_WRITE: "atomically updates"}


@once
def _native_code() -> Any:
    return threads.load_native("detector", [detector], "tell")


class _OnOneThread(InProcess):
    """Its speed is the detector's, so one variant serves launches of any size."""

    most_threads = 1

    def is_large(self, grid: Grid, arguments: Sequence[Plain]) -> bool:
        return False

    def promises_for(self, grid: Grid, arguments: Sequence[Plain]) -> tuple[Promise, ...]:
        return ()


class _Shared(NamedTuple):
    """Bytes that work-items share and may write, with how far into them each buffer starts."""

    size: int
    starts: dict[Buffer, int]


class RaceFinder:
    def __init__(self, definition: Definition, target: Target) -> None:
        self.definition = definition
        self.variants: dict[frozenset[Buffer], tuple[Traced, Derived]] = {}
        with compiling():
            self.kernel = accesses.without_arithmetic_watches(flat(definition.build()))
        self.written = written_parameters(self.kernel)
        has_intrinsics = any(op.name == "intrinsic" for op in ir.walk(self.kernel.function.body))
        self.needs_another_chip = has_intrinsics and not targets.runs_natively(target, backend.this_cpu())
        self.written_locals = [x for x in memory.written(self.kernel.function.body) if x.space == "local"]

    def check(self, grid: Grid, arguments: Sequence[Plain]) -> None:
        """Raise `RaceError`. Any other fault ends the search, and is left for the launch itself to report."""
        shared = self._shared(arguments)
        if not shared or grid.count("items") < 2 or self.needs_another_chip:
            return
        traced, derived = self._variant(frozenset(buffer for each in shared for buffer in each.starts))
        for by_bytes in (False, True):
            search = _Search(traced, grid, shared, by_bytes)
            with suppress(BoundsError, CheckError):
                derived.run(grid, [*with_copies(arguments, self.written), *search.arguments])
            if search.detector.verdict != detector.TOO_COARSE:
                break
        if search.detector.verdict == detector.RACE:
            self._raise_for_a_missed_barrier(grid, arguments)
            raise self._error(traced, grid, arguments, search.detector)

    def _shared(self, arguments: Sequence[Plain]) -> list[_Shared]:
        """The buffer of `printf` is left out, since its atomic hands nothing over."""
        parameters = self.kernel.parameters
        written = [index for index in self.written if parameters[index].spelling != LOG_SPELLING]
        buffers = {index: p.buffer for index, p in enumerate(parameters) if p.buffer and not p.by_value}
        sizes = {buffer: size for index, buffer in buffers.items() if isinstance(size := arguments[index], int)}
        runs = runs_with(spans_of(arguments), buffers.keys() & written)
        return [
            *(_Shared(high - low, {buffers[i]: start for i, start in starts.items()}) for (low, high), starts in runs),
            *(_Shared(x.byte_count or sizes.get(x, 0), {x: 0}) for x in self.written_locals),
        ]

    def _variant(self, buffers: frozenset[Buffer]) -> tuple[Traced, Derived]:
        if buffers not in self.variants:
            with compiling():
                traced = accesses.trace(self.kernel, buffers)
            how = "races", [parameter.buffer in buffers for parameter in self.kernel.parameters]
            self.variants[buffers] = traced, Derived(self.definition, traced.kernel, how, _ONE_AT_A_TIME, _OnOneThread)
        return self.variants[buffers]

    @cached_property
    def _barrier_checker(self) -> Derived | None:
        with compiling():
            if first_uneven(self.kernel.function) is None:
                return None
            return Derived(self.definition, check_barriers(self.kernel), "barriers", _ONE_AT_A_TIME, _OnOneThread)

    def _raise_for_a_missed_barrier(self, grid: Grid, arguments: Sequence[Plain]) -> None:
        """That would be the cause of the race, and so the more useful thing to report."""
        try:
            if self._barrier_checker:
                self._barrier_checker.run(grid, with_copies(arguments, self.written))
        except (BoundsError, CheckError) as problem:
            if MISSED_BARRIER in str(problem):
                raise

    def _error(self, traced: Traced, grid: Grid, arguments: Sequence[Plain], found: Any) -> RaceError:
        (place, item), (other_place, other_item) = (_decode(traced, grid, who) for who in (found.who, found.other))
        buffer, index = place.buffer, found.offset // 2 // place.buffer.stride
        for number, parameter in enumerate(self.kernel.parameters):
            if parameter.buffer is buffer and (layout := self.definition.signature.parameters[number].layout):
                index = element_at(found.offset // 2, buffer.stride, layout, arguments[number + 1 :])
        span, other_span = place.span, other_place.span
        other_name = "it" if other_place.buffer is buffer else f"it as part of '{other_place.buffer.name}'"
        lines = [
            f"{span.source.name}:{span.line}: data race on index {index} of '{buffer.name}': "
            f"work-item {_spell(item)} {_VERBS[place.kind]} it, and nothing orders that with another access",
            *span.excerpt(),
            f"{other_span.source.name}:{other_span.line}: note: "
            f"work-item {_spell(other_item)} {_VERBS[other_place.kind]} {other_name} here",
            *other_span.excerpt(),
            f"      = hint: {_hint(traced, grid, buffer, item, other_item)}",
        ]
        first = span.source.name, span.line, item
        return RaceError("\n".join(lines), *first, buffer.name, index, other_span.line, other_item)


class _Search:
    """The detector's memory for one run. Unless it goes `by_bytes`, a cell is as large as the smallest access."""

    def __init__(self, traced: Traced, grid: Grid, shared: list[_Shared], by_bytes: bool) -> None:
        self.kept: list[Any] = []
        d = self.detector = Detector.allocate()[0]
        self.arguments = [word(_native_code().addresses["tell"]), word(ctypes.addressof(d))]
        self.places, self.records = traced.places, Access.allocate(len(traced.places))
        self.handing = [each for each in shared if self._hands_over(each)]
        items, width = math.prod(grid.local_size) if traced.has_groups else 1, traced.kernel.sub_group_size
        d.keeps_time, d.rank_bits = traced.has_groups or bool(self.handing), accesses.RANK_BITS * traced.has_groups
        d.sub_group_bits, d.group, d.accesses = width.bit_length() - 1, -1, ctypes.addressof(self.records)
        d.teams, d.members = self._keep(Team.allocate(2 + items // width)), self._keep(Member.allocate(2 * items))
        d.items = self._keep(Item.allocate(items))
        latest_records = sum(self._shadow(each, by_bytes) for each in shared)
        d.touched = self._zeros(2 * latest_records) if self.handing else 0

    def _keep(self, records: Any) -> int:
        self.kept.append(records)
        return ctypes.addressof(records)

    def _zeros(self, words: int) -> int:
        """Pages that are never written take no memory."""
        self.kept.append(np.zeros(words, np.int64))
        return int(self.kept[-1].ctypes.data)

    def _hands_over(self, shared: _Shared) -> bool:
        places = [place for place in self.places if place.buffer in shared.starts]
        return any(place.acquires for place in places) and any(place.kind == ATOMIC_WRITE for place in places)

    def _shadow(self, shared: _Shared, by_bytes: bool) -> int:
        """Fill in the accesses to some memory, and return how many cells and kinds of access it has records for."""
        own = [pair for pair in zip(self.places, self.records, strict=True) if pair[0].buffer in shared.starts]
        kinds, hands_over = {place.kind for place, _ in own}, shared in self.handing
        kinds |= {OVERWRITTEN} if WRITE in kinds else set()
        starts = {buffer: 2 * start for buffer, start in shared.starts.items()}
        grain = math.gcd(2 if by_bytes else 16, *(place.size for place, _ in own), *starts.values())
        cells, planes = 2 * shared.size // grain + 1, 4 if self.detector.keeps_time else 2
        records = [self._zeros(planes * cells) if kind in kinds else 0 for kind in (*KINDS, OVERWRITTEN)]
        table = (ctypes.c_int64 * len(records))(*records)
        for place, access in own:
            access.kind, access.size, access.start = place.kind, place.size, starts[place.buffer]
            access.shift, access.records, access.plane = grain.bit_length() - 1, self._keep(table), 8 * cells
            access.conflicts = sum(1 << kind for kind in _CONFLICTS[place.kind] & kinds)
            access.is_local = place.buffer.space == "local"
            access.acquires, access.publishes = hands_over and place.acquires, hands_over and place.kind == ATOMIC_WRITE
        return cells * len(kinds)


def _split(number: int, sizes: Sequence[int]) -> list[int]:
    return [number % sizes[0], number // sizes[0] % sizes[1], number // sizes[0] // sizes[1]]


def _decode(traced: Traced, grid: Grid, who: int) -> tuple[Place, tuple[int, ...]]:
    """Return an access's place and the global id of its work-item."""
    item, number = divmod(who % (1 << 64) // 2 - 1, 1 << PLACE_BITS - 1)
    total, local = np.array(grid.global_size), np.array(grid.local_size)
    if traced.has_groups:
        group, rank = divmod(item, 1 << accesses.RANK_BITS)
        first = local * _split(group, (-(-total // local)).tolist())
        ids = first + _split(rank, np.minimum(local, total - first).tolist())
    else:
        ids = np.array(_split(item, grid.global_size))
    return traced.places[number], tuple((ids + grid.global_offset).tolist()[: grid.work_dim])


def _spell(work_item: tuple[int, ...]) -> str:
    return f"({', '.join(map(str, work_item))})"


def _hint(traced: Traced, grid: Grid, buffer: Buffer, item: tuple[int, ...], other: tuple[int, ...]) -> str:
    if not traced.has_groups:
        return "work-items run in any order: give each its own elements, or use an atomic; within a group, a barrier"
    axes = zip(item, other, grid.global_offset, grid.local_size, strict=False)
    if any((x - first) // size != (y - first) // size for x, y, first, size in axes):
        return "they are in different groups, which no barrier orders: use an atomic, or a second launch"
    return f"they need a barrier between them; in OpenCL C, one with CLK_{buffer.space.upper()}_MEM_FENCE"
