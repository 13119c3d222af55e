"""Runs the kernels that `passes/profile/` makes, on copies of a launch's arguments, and reads what they measured."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ... import ir
from ...frontend.opencl import LOG_SPELLING
from ...ir import Grid
from ...ir.notes import Scale
from ...lazy import cached_property
from ...passes.instrument.flat import flat
from ...passes.profile.ideals import Idealised, with_ideals
from ...passes.profile.notes import Line, note_hidden_steps
from ...passes.profile.tallies import (
    BINS,
    BITS,
    CAREFUL,
    FEWEST_BITS,
    HASTY,
    SUMS,
    TABLES,
    WRAPPED,
    Layout,
    with_tallies,
)
from ...pipeline import Recipe
from ..core.arguments import Plain
from ..core.compiled import compiling, written_parameters
from ..core.definition import Definition
from .derived import Derived, with_copies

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
    both = {scale: (*one.get(scale, ()), *other.get(scale, ())) for scale in one | other}
    return {scale: (min(values), max(values)) for scale, values in both.items()}


class Output(NamedTuple):
    """The raw values that a run left in an array, and their errors."""

    values: Array
    errors: Array


class Profiler:
    """`noted` is the definition's kernel, with notes. Each measurement has code of its own, made when it is needed."""

    def __init__(self, definition: Definition, noted: ir.Kernel) -> None:
        self.definition = definition
        with compiling():
            self.kernel = flat(noted)
            note_hidden_steps(self.kernel.function)
        ops = list(ir.walk(self.kernel.function.body))
        self.sources = {Line.of(op.span): op.span.source for op in ops if op.name == "watch"}
        read = {op.args[0].attr for op in ops if op.name in ("load", "atomic")}
        self.read = {index for index, parameter in enumerate(self.kernel.parameters) if parameter.buffer in read}
        self.written = set(written_parameters(self.kernel))
        self.has_wrapped = False
        self.made: dict[object, tuple[Derived, Any]] = {}

    def code(self, make: Callable[..., tuple[ir.Kernel, Facts]], *options: Any) -> tuple[Derived, Facts]:
        if (how := (make.__name__, *options)) not in self.made:
            with compiling():
                kernel, facts = make(self.kernel, *options)
            self.made[how] = Derived(self.definition, kernel, how, Recipe()), facts
        return self.made[how]


class Recording:
    """One launch, with a copy of all that it reads, so that it can be measured again and again."""

    def __init__(self, profiler: Profiler, grid: Grid, arguments: Sequence[Plain]) -> None:
        self.profiler, self.grid = profiler, grid
        self.arguments = with_copies(arguments, profiler.read)
        # Tallies need no store that nothing reads back. An array that overlaps one that is read has been copied.
        unread = sorted(profiler.written - profiler.read)
        self.unread = tuple([index for index in unread if self.arguments[index] is arguments[index]])

    def _run(self, derived: Derived, written: set[int], more: Sequence[Plain]) -> list[Plain]:
        arguments = with_copies(self.arguments, written)
        if all(self.grid.global_size):
            derived.run(self.grid, [*arguments, *(x.view(np.uint8) if isinstance(x, np.ndarray) else x for x in more)])
        return arguments

    def _tally(self, kind: str) -> tuple[Layout, list[list[int]]]:
        derived, layout = self.profiler.code(with_tallies, kind, self.unread)
        self._run(derived, self.profiler.written.difference(self.unread), tables := _tables(layout))
        return layout, [table.tolist() for table in tables]

    @cached_property
    def tallies(self) -> dict[Line, Tally]:
        if not self.profiler.has_wrapped:
            layout, tables = self._tally(HASTY)
            if not tables[SUMS][WRAPPED]:
                return _tallies(layout, tables)
            self.profiler.has_wrapped = True
        return _tallies(*self._tally(CAREFUL))

    def histograms(self) -> dict[Line, Counter[int]]:
        layout, tables = self._tally(BITS)
        bins = {line: tables[SUMS][start : start + BINS] for line, start in layout.histograms.items()}
        return {line: +Counter(dict(enumerate(counts, FEWEST_BITS))) for line, counts in bins.items()}

    def _ideals(self, is_weighted: bool = False) -> tuple[Derived, Idealised]:
        return self.profiler.code(with_ideals, any(tally.overflows for tally in self.tallies.values()), is_weighted)

    @property
    def noisy_lines(self) -> list[Line]:
        """The lines that ran, and may have added noise to an output."""
        ideals = self._ideals()[1]
        return [line for line in ideals.lines if ideals.shadows and self.tallies.get(line, Tally()).count]

    @property
    def exact_outputs(self) -> list[str]:
        """Name the arrays of integers into which nothing went that was rounded, clamped or wrapped."""
        indices = sorted(self.profiler.written.intersection(self._ideals()[1].exact))
        parameters = [self.profiler.definition.signature.parameters[index] for index in indices]
        plain = [p for p in parameters if p.space == "global" and isinstance(p.dtype, str) and not p.other_dtype]
        return [p.name for p in plain if p.dtype[0] in "iu" and not p.by_value]

    def outputs(self, only: Line | None = None) -> dict[str, Output]:
        """Return the noisy outputs. Their errors are against a run in which all lines are ideal, or all but `only`."""
        (derived, ideals), errors = self._ideals(is_weighted=bool(only)), dict[int, Plain]()
        if not ideals.shadows:
            return {}
        for index, (_, cell, lane, _) in ideals.shadows.items():
            given = self.arguments[index]
            cells = (given if isinstance(given, int) else len(given)) // cell + 1
            errors[index] = cells * lane.size if isinstance(given, int) else np.zeros(cells, f"f{lane.size}")
        weights: list[Array] = [np.array([line == only for line in ideals.lines], np.float64)] * bool(only)
        arguments, outputs = self._run(derived, self.profiler.written, [*errors.values(), *weights]), {}
        for index, (_, cell, _, stored) in ideals.shadows.items():
            parameter, values, own = self.profiler.kernel.parameters[index], arguments[index], errors[index]
            is_output = not parameter.by_value and parameter.spelling != LOG_SPELLING
            is_of_one_type = stored and stored.size == cell and stored is not ir.BF16
            if (
                is_output
                and is_of_one_type
                and stored
                and isinstance(values, np.ndarray)
                and isinstance(own, np.ndarray)
            ):
                outputs[parameter.name] = Output(values[: cell * (len(own) - 1)].view(f"{stored.kind}{cell}"), own[:-1])
        return outputs


def _tables(layout: Layout) -> list[Array]:
    starts = [0 if table == SUMS else type.min for table, type in enumerate(TABLES)]
    return [
        np.full(size, start, f"i{type.size}") for size, start, type in zip(layout.sizes, starts, TABLES, strict=True)
    ]


def _tallies(layout: Layout, tables: list[list[int]]) -> dict[Line, Tally]:
    """A line has run as often as its busiest statement; or if none starts on it, as its busiest step."""
    tallies, sums = defaultdict[Line, Tally](Tally), tables[SUMS]
    with_statements = {Line.of(span) for span, is_statement in layout.runs if is_statement}
    for (span, is_statement), counters in layout.runs.items():
        if is_statement or Line.of(span) not in with_statements:
            tally = tallies[Line.of(span)]
            tally.count = max(tally.count, sum(sums[counter] for counter in counters))
    for (line, saturates), index in layout.clips.items():
        setattr(tallies[line], "saturations" if saturates else "overflows", sums[index])
    for extremes, index in layout.extremes.items():
        complement, greatest = tables[extremes.table][index : index + 2]
        if ~complement <= greatest:
            ends = {extremes.scale: (extremes.value(~complement), extremes.value(greatest))}
            own = tallies[extremes.line].results if extremes.is_result else tallies[extremes.line].clipped
            own |= _joined(own, ends)
    return dict(tallies)
