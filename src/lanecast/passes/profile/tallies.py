"""Counts how often each line runs and clips, and keeps the extremes of its results.

A work-item gathers these in variables, and adds them to three tables as it ends: sums, and maxima of 32 and of 64
bits. A maximum is kept as a *key*, which is a signed integer in the same order as the value. A minimum is the maximum
of the key's complement.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from ...diagnostics import Span
from ...ir import (
    BOOL,
    F32,
    I32,
    I64,
    Buffer,
    Builder,
    Construct,
    Kernel,
    Op,
    Parameter,
    Region,
    Rewriter,
    Type,
    Variable,
    const,
    numbers,
)
from ...ir.notes import Scale
from .formulas import Formula
from .notes import Line, Notes, is_note

SUMS, SHORT_MAXIMA, LONG_MAXIMA = range(3)
# The kinds of tallies. Hasty ones are quicker, as they only find out whether anything wraps, and are wrong if it does.
# The last kind has each line's histogram, and nothing else.
HASTY, CAREFUL, BITS = "hasty", "careful", "bits"
WRAPPED = 0  # This sum is not zero if hasty tallies are wrong.
TABLES = I64, I32, I64
FEWEST_BITS, BINS = -63, 192  # A histogram counts values by the bits that they need. A small float needs fewer than 0.


class Extremes(NamedTuple):
    """Two maxima in a row. They are of a line's result, or else of values that a step within the line has clipped."""

    line: Line
    scale: Scale
    is_result: bool
    lane: Type

    @property
    def table(self) -> int:
        return SHORT_MAXIMA if self.lane.bits == 32 else LONG_MAXIMA

    def value(self, key: int) -> float:
        if self.lane.is_float:
            return numbers.to_float(self.lane, (key ^ key >> self.lane.bits & self.lane.max >> 1) & self.lane.max)
        return key if self.lane.signed else key + (1 << self.lane.bits - 1)


class Layout(NamedTuple):
    """Where the tables have what. A place in the source has run as often as its sums in `runs` make together."""

    sizes: list[int]
    runs: dict[tuple[Span, bool], list[int]]  # By the place, and whether it is a statement.
    clips: dict[tuple[Line, bool], int]  # By the line, and whether they are saturations.
    extremes: dict[Extremes, int]
    histograms: dict[Line, int]


def with_tallies(kernel: Kernel, kind: str, unread: Sequence[int]) -> tuple[Kernel, Layout]:
    """The kernel takes the tables. Nothing is stored to the parameters that are `unread`."""
    tallier = _Tallier(kernel.function, kind, {kernel.parameters[index].value for index in unread})
    function = tallier.run(kernel.function)
    hidden = [Parameter(table.name, table.ref, by_value=True) for table in tallier.tables]
    return replace(kernel, function=function, parameters=[*kernel.parameters, *hidden]), tallier.layout


def _widened(b: Builder, value: Op) -> Op:
    return b.convert(value, F32 if value.type.is_float else I32) if value.type.bits < 32 else value


def _keys(b: Builder, value: Op, lanes: Op) -> tuple[Op, Op]:
    """Return the keys for a minimum and for a maximum. The other lanes, and NaN, get keys that change neither."""
    signed = value.type.as_int(signed=True)
    key = b.astype(value, signed)
    if value.type.is_float:
        key, lanes = b.xor(key, b.and_(b.shr(key, signed.bits - 1), signed.max)), b.and_(lanes, b.eq(value, value))
    elif not value.type.signed:
        key = b.xor(key, signed.min)
    return b.select(lanes, key, signed.max), b.select(lanes, key, signed.min)


def _bits_needed(b: Builder, value: Op, signed: bool) -> Op:
    """For an integer, of its word. For a float, of the whole part of a fixed-point number."""
    if value.type.is_float:
        fraction = numbers.FRACTION_BITS[value.type.lane]
        size = b.astype(b.unary("abs", value), value.type.as_int(signed=True))
        size = b.sub(size, b.convert(b.lt(value, 0), size.type))  # -1 fits where 1 does not.
        bias = (1 << value.type.bits - fraction - 2) - 1
        return b.add(b.convert(b.shr(size, fraction), I32), 1 + signed - bias)
    size = b.xor(value, b.shr(value, value.type.bits - 1)) if value.type.signed else value
    return b.sub(value.type.bits + signed, b.convert(b.unary("clz", size), I32))


class _Tallier(Rewriter):
    """`counter` is the sum that counts the runs of the straight code at hand, once that has one."""

    def __init__(self, function: Construct, kind: str, unread: set[Op]) -> None:
        super().__init__()
        self.source, self.notes, self.kind = function, Notes(function), kind
        self.unread = unread
        self.tables = [Buffer("tallies", "global", None, type.size) for type in TABLES]
        self.layout = Layout([WRAPPED + 1, 0, 0], {}, {}, {}, {})
        self.gathered: dict[tuple[str, int, int, int], Variable] = {}  # By fold, table, index and lanes.
        self.counter: int | None = None

    def _reserve(self, table: int, count: int = 1) -> int:
        self.layout.sizes[table] += count
        return self.layout.sizes[table] - count

    def _update(self, table: int, index: Op | int, value: Op) -> None:
        """Update a table at once, with all the lanes of a value."""
        type, operation = TABLES[table], "add" if table == SUMS else "max"
        lanes = [self.convert(self.extract(value, lane), type) for lane in range(value.type.lanes)]
        total = reduce(lambda x, y: self.binary(operation, x, y), lanes)
        offset = self.mul(index if isinstance(index, Op) else const(I64, index), type.size)
        self.emit("atomic", type, (self.tables[table].ref, offset, total), (operation, False))

    def _gather(self, fold: str, table: int, index: int, value: Op) -> None:
        variable = self.gathered.setdefault((fold, table, index, value.type.lanes), Variable("tally", value.type))
        self.set(variable, self.binary(fold, self.get(variable), value))

    def copy_region(self, region: Region) -> None:
        self.counter = None
        if region is not self.source.body:
            return super().copy_region(region)
        with self.block() as self.map[self.source]:
            super().copy_region(region)
        starts = Builder(self.source.span)
        for (fold, table, index, _), variable in self.gathered.items():
            type = variable.type
            starts.set(variable, const(type, {"min": type.max, "max": type.min}.get(fold, 0)))
            self._update(table, index, self.not_(self.get(variable)) if fold == "min" else self.get(variable))
        self.ops[:0] = starts.ops

    def copy_construct(self, op: Construct) -> None:
        super().copy_construct(op)
        self.counter = None

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "ideal":
            return args[0]
        if op.name == "store" and args[0] in self.unread:
            return op
        if op.name != "watch":
            return super().rewrite(op, args)
        formula = self.notes.formulas.get(op)
        if self.kind != BITS and (is_note(op, "statement") or (formula and formula.when.constant)):
            self._count_run(op)
        if formula:
            with self.when(args[1]):
                self._step(formula, args[0], args[2:])
        elif op in self.notes.results:
            self._result(Line.of(op.span), self.notes.results[op], args[0])
        return op

    def _count_run(self, watch: Op) -> None:
        if self.counter is None:
            self.counter = self._reserve(SUMS)
            self._gather("add", SUMS, self.counter, const(I64, 1))
        self.layout.runs.setdefault((watch.span, is_note(watch, "statement")), []).append(self.counter)

    def _step(self, formula: Formula, value: Op, operands: tuple[Op, ...]) -> None:
        line, scale = Line.of(formula.span), self.notes.results.get(formula)
        known = None
        if formula.may_clip and self.kind == BITS:
            value = formula.exact(self, operands)
        elif formula.may_clip and self.kind == HASTY and not formula.step.saturates:
            self._gather("or", SUMS, WRAPPED, formula.tested(self, operands)[1])
        elif formula.may_clip:
            value, clipped = formula.tested(self, operands)
            with self.when(self.any(clipped), cold=True):
                exact = formula.exact(self, operands)
                self._clip(formula, exact, clipped, exact.type is value.type)
            known = None if exact.type is value.type else self.not_(clipped)
        if scale:
            self._result(line, scale, value, known)

    def _clip(self, formula: Formula, exact: Op, clipped: Op, is_tested_whole: bool) -> None:
        """Leave out the extremes that those of the line's result will show anyway."""
        line, own, scale = Line.of(formula.span), formula.step.result, self.notes.results.get(formula)
        if (kind := (line, formula.step.saturates)) not in self.layout.clips:
            self.layout.clips[kind] = self._reserve(SUMS)
        self._update(SUMS, self.layout.clips[kind], self.convert(clipped, I32))
        inner = self.notes.before_conversions(formula)
        wanted = [Extremes(line, own, False, exact.type.lane)] * (self.notes.results.get(inner) != own)
        if scale and not is_tested_whole:
            wanted.append(Extremes(line, scale, True, exact.type.lane))
        for extremes in wanted:
            index, (least, greatest) = self._place_of(extremes), _keys(self, exact, clipped)
            self._update(extremes.table, index, self.not_(least))
            self._update(extremes.table, index + 1, greatest)

    def _place_of(self, extremes: Extremes) -> int:
        if extremes not in self.layout.extremes:
            self.layout.extremes[extremes] = self._reserve(extremes.table, 2)
        return self.layout.extremes[extremes]

    def _result(self, line: Line, scale: Scale, value: Op, known: Op | None = None) -> None:
        """Only the `known` lanes count, if that is not all of them."""
        value = _widened(self, value)
        if self.kind != BITS:
            extremes = Extremes(line, scale, True, value.type.lane)
            index = self._place_of(extremes)
            least, greatest = _keys(self, value, known or const(value.type.with_lane(BOOL), 1))
            self._gather("min", extremes.table, index, least)
            self._gather("max", extremes.table, index + 1, greatest)
            return
        if line not in self.layout.histograms:
            self.layout.histograms[line] = self._reserve(SUMS, BINS)
        bits = _bits_needed(self, value, scale.signed)
        bits = bits if scale.is_float else self.max(bits, int(scale.signed))
        bins = self.add(self.clamp(self.sub(bits, FEWEST_BITS), 0, BINS - 1), self.layout.histograms[line])
        for lane in range(value.type.lanes):
            self._update(SUMS, self.convert(self.extract(bins, lane), I64), const(I64, 1))
