"""Counts how often each line runs and clips, and keeps the extremes of its results.

Most lines never wrap, and it is quicker to show that than to count. So unless a line is named as *suspect*, its tallies
only find out whether it may have wrapped, and are of no use if so. The same goes for a clamp that just one value needs.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from ...diagnostics import Span
from ...ir import (
    BOOL,
    F32,
    I64,
    LEAVES,
    U32,
    Builder,
    Construct,
    Kernel,
    Op,
    Range,
    Region,
    Rewriter,
    Type,
    const,
    incoming,
    jumps_by_label,
    numbers,
)
from ...ir.notes import Scale
from .formulas import Formula
from .measuring import measuring
from .notes import Line, Notes, flows_of, is_note, reached
from .totals import Table, Totals

_ENDS = "min", "max"


class Extremes(NamedTuple):
    """A minimum and a maximum in a row. They are of a line's result, or else of a step that clips at some `limits`.

    A float is kept as a *key*, which is a signed integer in the same order.
    """

    line: Line
    scale: Scale
    lane: Type
    limits: Range | None = None

    def value(self, key: int) -> float:
        if not self.lane.is_float:
            return key
        return numbers.to_float(self.lane, (key ^ key >> self.lane.bits & self.lane.max >> 1) & self.lane.max)


class Accumulator(NamedTuple):
    """A sum of `bits` bits, whose values are all among some constants and the extremes at some places.

    A wrap would be a jump from near one end of its type to near the other, unless the term is large. No term is larger
    than `term`, times the extremes at `factor` if there are any.
    """

    constants: list[int]
    places: list[int]
    bits: int
    term: int
    factor: int | None

    def may_have_wrapped(self, totals: Sequence[int]) -> bool:
        seen = [end for at in self.places if totals[at] <= totals[at + 1] for end in totals[at : at + 2]]
        seen += self.constants
        factor = 1 if self.factor is None else max(-totals[self.factor], totals[self.factor + 1])
        return bool(seen) and max(seen) - min(seen) + self.term * factor >= 1 << self.bits


class Layout(NamedTuple):
    """Which total of the `table` is what."""

    table: Table
    runs: dict[Line, list[list[int]]]  # A line has run as often as the greatest of the sums of these lists of totals.
    clips: dict[tuple[Line, bool], int]  # By the line, and whether they are saturations.
    extremes: dict[Extremes, int]
    alarms: dict[Line, int]  # Each is set where a step may have clipped unseen, unless it is one of the accumulators.
    accumulators: dict[Formula, Accumulator]

    def suspects(self, totals: Sequence[int]) -> set[Line]:
        """Return the lines whose tallies may be wrong."""
        sums = {Line.of(formula.span) for formula, each in self.accumulators.items() if each.may_have_wrapped(totals)}
        return sums.union([line for line, place in self.alarms.items() if totals[place]])


def with_tallies(kernel: Kernel, suspects: Container[Line], unread: Sequence[int]) -> tuple[Kernel, Layout]:
    """The kernel takes the table of totals."""
    tallier = _Tallier(kernel.function, suspects)
    function = tallier.totals.around(tallier.run(kernel.function))
    return measuring(kernel, function, [tallier.totals.buffer], unread), tallier.layout


def _kept_as(type: Type) -> Type:
    return F32 if type.is_float and type.bits < 32 else type.lane


def _keys(b: Builder, value: Op, lanes: Op) -> tuple[Op, Op]:
    """Return the keys for a minimum and for a maximum. The other lanes, and NaN, get keys that change neither."""
    key = value
    if value.type.is_float:
        bits = b.astype(value, value.type.as_int(signed=True))
        key = b.xor(bits, b.and_(b.shr(bits, bits.type.bits - 1), bits.type.max))
        lanes = b.and_(lanes, b.eq(value, value))
    return b.select(lanes, key, key.type.max), b.select(lanes, key, key.type.min)


class _Tallier(Rewriter):
    """`counter` is the sum that counts the runs of the straight code at hand, once that has one."""

    def __init__(self, function: Construct, suspects: Container[Line]) -> None:
        super().__init__()
        self.notes, self.suspects, self.totals = Notes(function), suspects, Totals(self)
        self.layout = Layout(self.totals.table, {}, {}, {}, {}, {})
        self.counter: int | None = None
        self.counters: dict[Span, list[int]] = {}
        self.started = {Line.of(op.span) for op in self.notes.ops if is_note(op, "statement")}
        self.jumps = jumps_by_label(function.body)
        self.watched: dict[Op, int] = {}  # The values whose extremes are kept only for an accumulator's sake.
        ids = [x for op in self.notes.ops for x in op.args if x.name == "item" and x.attr.what.endswith("_id")]
        self.varying = reached(flows_of(self.notes.ops, lambda op: op.args * (op.name != "watch")), ids)
        for formula in self.notes.formulas.values():
            if formula.may_clip and not self._is_counted(formula) and (accumulator := self._as_accumulator(formula)):
                self.layout.accumulators[formula] = accumulator

    def copy_region(self, region: Region) -> None:
        self.counter = None
        super().copy_region(region)

    def copy_construct(self, op: Construct) -> None:
        super().copy_construct(op)
        self.counter = None

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "watch":
            value = super().rewrite(op, args)
            if op in self.watched:
                self._join_extremes(self.watched[op], value)
            return value
        formula = self.notes.formulas.get(op)
        # A line has run as often as its busiest statement; or if none starts on it, as its busiest step.
        if is_note(op, "statement") or (formula and formula.when.constant and Line.of(op.span) not in self.started):
            self._count_run(op)
        if formula:
            with self.when(args[1]):
                self._step(formula, args[0], args[2:])
        elif op in self.notes.results:
            self._keep(Line.of(op.span), self.notes.results[op], args[0])
        return op

    def _count_run(self, watch: Op) -> None:
        if self.counter is None:
            self.counter = self.totals.reserve("add", I64)
            self.totals.join(self.counter, const(I64, 1))
        if watch.span not in self.counters:
            self.layout.runs.setdefault(Line.of(watch.span), []).append(self.counters.setdefault(watch.span, []))
        self.counters[watch.span].append(self.counter)

    def _is_counted(self, formula: Formula) -> bool:
        is_usual = formula.step.saturates and not formula.clips_only_one_value
        return formula.may_clip and (is_usual or Line.of(formula.span) in self.suspects)

    def _step(self, formula: Formula, value: Op, operands: Sequence[Op]) -> None:
        if self._is_counted(formula):
            return self._clipping_step(formula, value, operands)
        if formula.may_clip and formula not in self.layout.accumulators:
            is_at_limit = formula.step.saturates and formula.limits and self.eq(value, formula.limits[1])
            if (line := Line.of(formula.span)) not in self.layout.alarms:
                self.layout.alarms[line] = self.totals.reserve("or", U32)
            alarm = self.neg(self.convert(is_at_limit or formula.tested(self, value, operands)[1], U32))
            self.totals.join(self.layout.alarms[line], alarm)
        if scale := self.notes.results.get(formula):
            self._keep(Line.of(formula.span), scale, value)

    def _as_accumulator(self, formula: Formula) -> Accumulator | None:
        """One operand must be small, and the other come from a result whose extremes are kept anyway."""
        type, what = formula.result.type, formula.step.what
        if what not in ("add", "sub") or formula.step.saturates or any(formula.gains) or formula.limits != type.range:
            return None
        sizes = [max(map(abs, values)) for values in formula.ranges]
        total = int(what == "add" and sizes[0] < sizes[1])
        origins = [formula.operands[total]]
        for op in origins:
            if op.name in ("param", "result"):
                origins += [each for each in incoming(op, self.jumps) if each not in origins]
        made = [op for op in origins if op.name not in ("param", "result", "const")]
        is_suited = all(op.type is type and op.name not in LEAVES for op in (*made, formula.result))
        if not is_suited or sizes[1 - total] > 1 << type.bits - 2 or not any(map(self._extremes_of, made)):
            return None
        constants = [end for op in origins if op.name == "const" for end in op.range]
        places = list(map(self._place_for_value, [*made, formula.result]))
        term = self._as_weighted(formula.operands[1 - total]) or (sizes[1 - total], None)
        return Accumulator(constants, places, type.bits, *term)

    def _as_weighted(self, term: Op) -> tuple[int, int] | None:
        """If one factor is the same for all work-items, return the size of the other, and the place of that one."""
        maker = self.notes.makers.get(term)
        if not maker or maker.step.what != "mul" or maker.may_clip or any(maker.gains):
            return None
        for weight, others in zip(maker.operands, reversed(maker.ranges), strict=True):
            if weight not in self.varying and weight.name not in (*LEAVES, "param", "result"):
                return max(map(abs, others)), self._place_for_value(weight)
        return None

    def _extremes_of(self, value: Op) -> Extremes | None:
        """Return those of a line's result, if they always get this value as it is."""
        maker = self.notes.makers.get(value)
        if not maker or maker not in self.notes.results or self._is_counted(maker) or not maker.when.constant:
            return None
        return Extremes(Line.of(maker.span), self.notes.results[maker], value.type.lane)

    def _place_for_value(self, value: Op) -> int:
        if extremes := self._extremes_of(value):
            return self._place_of(extremes)
        if value not in self.watched:
            self.watched[value] = self._reserve_extremes(value.type.lane)
        return self.watched[value]

    def _clipping_step(self, formula: Formula, result: Op, operands: Sequence[Op]) -> None:
        """Where the exact value takes a wider type than the test does, it is only made for the lanes that clip."""
        line, scale = Line.of(formula.span), self.notes.results.get(formula)
        value, clipped = formula.tested(self, result, operands)
        if formula.exact_type is value.type.lane:
            return self._clip(formula, value, clipped)
        with self.when(self.any(clipped), cold=True):
            self._clip(formula, formula.exact(self, operands), clipped, only=clipped)
        if scale:
            self._keep(line, scale, value, self.not_(clipped))

    def _clip(self, formula: Formula, exact: Op, clipped: Op, only: Op | None = None) -> None:
        """Leave out the extremes that those of the line's result will show anyway."""
        line, own = Line.of(formula.span), formula.step.result
        if (kind := (line, formula.step.saturates)) not in self.layout.clips:
            self.layout.clips[kind] = self.totals.reserve("add", I64)
        self.totals.join(self.layout.clips[kind], self.convert(clipped, I64))
        if self.notes.results.get(self.notes.before_conversions(formula)) != own:
            self._keep(line, own, exact, only, formula.limits)
        if scale := self.notes.results.get(formula):
            self._keep(line, scale, exact, only)

    def _place_of(self, extremes: Extremes) -> int:
        if extremes not in self.layout.extremes:
            self.layout.extremes[extremes] = self._reserve_extremes(extremes.lane)
        return self.layout.extremes[extremes]

    def _reserve_extremes(self, lane: Type) -> int:
        return min([self.totals.reserve(fold, lane.as_int(signed=True) if lane.is_float else lane) for fold in _ENDS])

    def _keep(self, line: Line, scale: Scale, value: Op, only: Op | None = None, limits: Range | None = None) -> None:
        """Keep the extremes of a value, or of `only` some of its lanes."""
        value = self.convert(value, _kept_as(value.type))
        self._join_extremes(self._place_of(Extremes(line, scale, value.type.lane, limits)), value, only)

    def _join_extremes(self, index: int, value: Op, only: Op | None = None) -> None:
        least, greatest = _keys(self, value, only or const(value.type.with_lane(BOOL), 1))
        self.totals.join(index, least)
        self.totals.join(index + 1, greatest)
