"""Runs the kernels that `passes/profile/` makes, on copies of a launch's arguments, and reads what they measured."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ... import ir
from ...diagnostics import CheckError
from ...frontend.opencl import LOG_SPELLING
from ...frontend.python.interface import TOO_LARGE
from ...ir import Grid
from ...ir.notes import Scale
from ...lazy import cached_property
from ...passes.instrument.flat import flat, without_calls
from ...passes.profile.footprints import Footprint, footprints
from ...passes.profile.hidden_steps import note_hidden_steps
from ...passes.profile.histograms import BINS, FEWEST_BITS, with_histograms
from ...passes.profile.ideals import with_errors
from ...passes.profile.noise import Noise
from ...passes.profile.notes import Clipping, Line
from ...passes.profile.powers import with_powers
from ...passes.profile.tallies import Layout, Terms, with_tallies
from ...passes.profile.totals import Table
from ...pipeline import Recipe
from ..core.arguments import Plain
from ..core.compiled import compiling, written_parameters
from ..core.definition import Definition
from .copies import Packing, Spans, SpareRooms, borrow, packing_of, runs_with, spans_of, with_copies
from .derived import Derived

_BITS_OF_A_POWER = 36  # The order of a sum changes only later bits, so with these it hardly depends on the threads.
_ROLES_KEPT = 64
Array = np.ndarray[Any, Any]
Facts = TypeVar("Facts")
Ends = dict[Scale, tuple[float, float]]  # The least and the greatest raw value that was seen in each scale.


@dataclass
class Tally:
    """What one line did. `clipped` has the values that any of its steps saturated or wrapped."""

    count: int = 0
    saturations: int = 0
    overflows: int = 0
    results: Ends = field(default_factory=dict)
    clipped: Ends = field(default_factory=dict)

    def __add__(self, other: "Tally") -> "Tally":
        counts = self.count + other.count, self.saturations + other.saturations, self.overflows + other.overflows
        return Tally(*counts, _joined(self.results, other.results), _joined(self.clipped, other.clipped))


def _joined(one: Ends, other: Ends) -> Ends:
    return {scale: _hull(*one.get(scale, ()), *other.get(scale, ())) for scale in one | other}


def _hull(*values: float) -> tuple[float, float]:
    return min(values), max(values)


class Output(NamedTuple):
    """The raw values that a run left in an array, and their errors."""

    values: Array
    errors: Array


class Power(NamedTuple):
    """The sums of the squares of an output's ideals, of its errors, and of the errors that each line causes."""

    signal: float
    noise: float
    by_line: dict[Line, float]


class Sources(NamedTuple):
    """The `lines` that may add noise, the outputs that it reaches, and those of integers that they have no part in."""

    lines: list[Line]
    noisy_outputs: list[str]
    exact_outputs: list[str]


class Roles(NamedTuple):
    """The inputs that a launch may have `changed`, its other inputs, and where the copies of both go.

    Most measurements omit the outputs that are `unread` once written, and need new copies of those `fed_back`.
    """

    changed: list[int]
    unchanged: list[int]
    packing: Packing
    unread: tuple[int, ...]
    fed_back: set[int]


class Profiler:
    """`noted` is the definition's kernel, with notes. Each measurement has code of its own, made when it is needed.

    If it has a `size_limit`, it refuses launches with larger sizes.
    Measurements first try a quick way. What they learn when it fails is kept for later launches.
    """

    def __init__(self, definition: Definition, noted: ir.Kernel, size_limit: int) -> None:
        self.definition, self.size_limit = definition, size_limit
        with compiling():
            self.kernel = without_calls(flat(noted))
            note_hidden_steps(self.kernel.function)
            self.written = set(written_parameters(self.kernel))
        ops, parameters = list(ir.walk(self.kernel.function.body)), list(enumerate(self.kernel.parameters))
        self.sources = {Line.of(op.span): op.span.source for op in ops if op.name == "watch"}
        read = {op.args[0].attr for op in ops if op.name in ("load", "atomic")}
        self.read = frozenset(index for index, parameter in parameters if parameter.buffer in read)
        arrays = ((index, p) for index, p in parameters if p.buffer and p.buffer.space != "local")
        self.arrays = tuple([index for index, p in arrays if not p.by_value and p.spelling != LOG_SPELLING])
        self.read_back = _read_back(self.kernel)
        self.suspects: tuple[Line, ...] = ()
        self.clipping: tuple[Clipping, ...] = ()
        self.may_sum_as_it_stores = True
        self._made: dict[object, tuple[Derived, Any]] = {}
        self._roles: dict[Spans, Roles] = {}
        self._written_once: tuple[object, tuple[int, ...]] = None, ()  # The last question, and its answer.
        self._noise: dict[object, Sources] = {}

    @cached_property
    def footprints(self) -> dict[int, Footprint]:
        with compiling():
            return footprints(self.kernel, sorted(self.written))

    def code(self, make: Callable[..., tuple[ir.Kernel, Facts]], *options: Any) -> tuple[Derived, Facts]:
        if not (made := self._made.get(key := (make, options))):
            with compiling():
                kernel, facts = make(self.kernel, *options)
            how = make.__name__, self.size_limit, *options
            made = self._made[key] = Derived(self.definition, kernel, how, Recipe()), facts
        return made

    def roles(self, spans: Spans) -> Roles:
        if known := self._roles.get(spans):
            return known
        runs, packing = [starts for _, starts in runs_with(spans, self.read)], packing_of(spans, self.read)
        changed = [index for run in runs if not self.written.isdisjoint(run) for index in run]
        unchanged = [index for run in runs for index in run if index not in changed]
        pairs = [(store, load) for run in runs for store in run for load in run]
        fed_back = {store for store, load in self.read_back if store == load or (store, load) in pairs}
        if len(self._roles) > _ROLES_KEPT:
            self._roles = {}
        unread = tuple(sorted(self.written - fed_back))
        return self._roles.setdefault(spans, Roles(changed, unchanged, packing, unread, self.written & fed_back))

    def written_once(self, outputs: tuple[int, ...], sizes: Sequence[int], values: Sequence[bytes]) -> tuple[int, ...]:
        """Return those of some outputs whose addresses show that no byte is written twice."""
        asked, found = self._written_once
        if asked != (launch := (outputs, sizes, values)):
            found = tuple([i for i, x in self.footprints.items() if i in outputs and x.has_no_overlap(sizes, values)])
            self._written_once = launch, found
        return found

    def noise(self, clipping: tuple[Clipping, ...]) -> Sources:
        if clipping not in self._noise:
            with compiling():
                tainted = (noise := Noise(self.kernel, clipping)).tainted()
            outputs = [(i, self.kernel.parameters[i].buffer) for i in self.arrays if i in self.written]
            exact = [self.definition.signature.parameters[index] for index, x in outputs if x not in tainted]
            names = [p.name for p in exact if isinstance(p.dtype, str) and p.dtype[0] in "iu" and not p.other_dtype]
            noisy = [self.kernel.parameters[index].name for index, x in outputs if x in noise.noisy]
            self._noise[clipping] = Sources(noise.lines, noisy, names)
        return self._noise[clipping]


def _read_back(kernel: ir.Kernel) -> set[tuple[int, int]]:
    """Return the pairs of parameters such that a store to the first may come before a load from the second.

    Without a race, a work-item sees the stores of another only by way of something that orders them.
    """
    indices = {parameter.value: index for index, parameter in enumerate(kernel.parameters)}
    ops, pairs = list(ir.walk(kernel.function.body)), set[tuple[int, int]]()
    is_ordered = any(op.name in ("barrier", "atomic", "fence", "collective") for op in ops)
    stored = set(written_parameters(kernel) if is_ordered else ())
    for op in ops:
        soon = ir.walk([op]) if op.name == "loop" else [op]
        stored.update(indices[x.args[0]] for x in soon if x.name == "store" and x.args[0] in indices)
        if op.name in ("load", "atomic") and op.args[0] in indices:
            pairs.update((index, indices[op.args[0]]) for index in stored)
    return pairs


class Recording:
    """One launch, with a copy of all that it reads, so that it can be measured again and again.

    What the launch may change is copied before it. The rest is copied after the tallies, as a copy disturbs the cache.
    """

    _spare = SpareRooms()

    def __init__(self, profiler: Profiler, grid: Grid, arguments: Sequence[Plain]) -> None:
        self.profiler, self.grid, self.arguments = profiler, grid, list(arguments)
        self._roles = roles = profiler.roles(spans_of(arguments))
        self.unread, self._room = roles.unread, self._spare.take(roles.packing)
        self._room.fill(self.arguments, roles.changed)

    def __del__(self) -> None:
        if hasattr(self, "_room"):
            self._spare.give_back(self._room)

    def _run(self, derived: Derived, more: Sequence[Plain], written: Collection[int]) -> Sequence[Any]:
        arguments = with_copies(self.arguments, written) if written else self.arguments
        if all(self.grid.global_size):
            derived.run(self.grid, [*arguments, *more])
        return arguments

    def _totals(self, derived: Derived, table: Table, *more: Array) -> Sequence[Any]:
        self._run(derived, [filled := table.starts.copy(), *more], self._roles.fed_back)
        return table.read(filled)

    def take_tallies(self) -> bool:
        """Return whether the launch was within the profiler's limit."""
        while True:
            derived, self._layout = self.profiler.code(with_tallies, self.profiler.suspects, self.unread)
            try:
                self._counted = self._totals(derived, self._layout.table)
            except CheckError as problem:
                if TOO_LARGE in str(problem):
                    return False
                raise
            if not (suspects := self._layout.suspects(self._counted)):
                self._room.fill(self.arguments, self._roles.unchanged, for_later=True)
                return True
            self.profiler.suspects = tuple(sorted(suspects.union(self.profiler.suspects)))

    def tallies(self) -> dict[Line, Tally]:
        return _tallies(self._layout, self._counted)

    def histograms(self) -> dict[Line, Counter[int]]:
        derived, lines = self.profiler.code(with_histograms, self.unread)
        self._run(derived, [(bins := np.zeros(len(lines) * BINS, np.int64)).view(np.uint8)], self._roles.fed_back)
        rows = zip(lines, bins.reshape(-1, BINS).tolist(), strict=True)
        return {line: +Counter(dict(enumerate(counts, FEWEST_BITS))) for line, counts in rows}

    @cached_property
    def _clipped(self) -> tuple[Clipping, ...]:
        return tuple(sorted([kind for kind, place in self._layout.clips.items() if self._counted[place]]))

    @cached_property
    def _clipping(self) -> tuple[Clipping, ...]:
        """What has clipped in any launch. So new inputs seldom need new code."""
        self.profiler.clipping = lines = tuple(sorted({*self._clipped, *self.profiler.clipping}))
        return lines

    @cached_property
    def noise(self) -> Sources:
        return self.profiler.noise(self._clipped)

    def powers(self) -> dict[str, Power] | None:
        """Return those of the noisy outputs, if one run can find them."""
        profiler, found, values = self.profiler, {}, [x if isinstance(x, bytes) else b"" for x in self.arguments]
        once = profiler.written_once(self.unread, self.grid.global_size, tuple(values))
        derived, powers = profiler.code(with_powers, self._clipping, profiler.arrays, self.unread, once)
        if not powers or not profiler.may_sum_as_it_stores:
            return None
        marks = {index: borrow(np.size(self.arguments[index])) for index in powers.outputs if index not in once}
        for marked in marks.values():
            marked.fill(0)
        totals = self._totals(derived, powers.table, *marks.values()) if powers.outputs else ()
        for index, sums in powers.outputs.items():
            written = np.count_nonzero(marks[index].view(np.bool_)) if index in marks else 0
            if totals[sums.read_back] or totals[sums.written] * sums.element_bytes != written:
                profiler.may_sum_as_it_stores = False
                return None
            by_line = {line: _steady(totals[place]) for line, place in sums.by_line.items()}
            power = Power(_steady(totals[sums.signal]), _steady(totals[sums.noise]), by_line)
            if not math.isfinite(power.signal + power.noise + sum(by_line.values())):
                return None
            found[profiler.kernel.parameters[index].name] = power
        return found

    def outputs(self, only: Line | None = None) -> dict[str, Output]:
        """Return the noisy outputs. Their errors are against a run in which all lines are ideal, or all but `only`."""
        (derived, shadows), errors = self.profiler.code(with_errors, self._clipping, bool(only)), dict[int, Any]()
        plain = [index for index, x in shadows.items() if index in self.profiler.arrays and x.is_of_plain_numbers]
        if not plain:
            return {}
        for index, (_, cell, lane, _) in shadows.items():
            given = self.arguments[index]
            cells = (given if isinstance(given, int) else len(given)) // cell + 1
            errors[index] = cells * lane.size if isinstance(given, int) else np.zeros(cells, f"f{lane.size}")
        lines = self.profiler.noise(self._clipping).lines
        weights: list[Array] = [np.array([line == only for line in lines], np.float64)] * bool(only)
        more = [x if isinstance(x, int) else x.view(np.uint8) for x in (*errors.values(), *weights)]
        arguments, outputs = self._run(derived, more, self.profiler.written), {}
        for index in plain:
            own, stored = errors[index][:-1], shadows[index].stored
            assert stored
            values = np.frombuffer(arguments[index], f"{stored.kind}{stored.size}", len(own))
            outputs[self.profiler.kernel.parameters[index].name] = Output(values, own)
        return outputs


def _steady(power: float) -> float:
    fraction, exponent = math.frexp(power)
    return math.ldexp(round(fraction * 2**_BITS_OF_A_POWER, 0), exponent - _BITS_OF_A_POWER)


def _tallies(layout: Layout, totals: Sequence[int]) -> dict[Line, Tally]:
    def count(terms: Terms) -> int:
        return sum([sign * totals[slot] for slot, sign in terms])

    tallies = defaultdict[Line, Tally](Tally)
    for line, places in layout.runs.items():
        tallies[line].count = max(map(count, places))
    for (line, saturates), index in layout.clips.items():
        setattr(tallies[line], "saturations" if saturates else "overflows", totals[index])
    for extremes, index in layout.extremes.items():
        line, scale, _, limits, *_ = extremes
        if ends := [end for end in extremes.ends(totals, index) if not (limits and limits[0] <= end <= limits[1])]:
            own = tallies[line].clipped if limits else tallies[line].results
            own[scale] = _hull(*own.get(scale, ()), *ends)
    for line, scale, values, counter in layout.constants:
        if count(counter):
            tallies[line].results[scale] = _hull(*tallies[line].results.get(scale, ()), *values)
    return dict(tallies)
