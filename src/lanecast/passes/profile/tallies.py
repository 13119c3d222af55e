"""Counts how often each line runs and clips, and keeps the extremes of its results.

Most lines never wrap, and it is quicker to show that than to count. So unless a line is named as *suspect*, its tallies
only find out whether it may have wrapped, and are of no use if so. The same goes for a step that only one value clips,
and for a saturating sum with guard bits, whose clamp is left out.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from ...analysis import loops
from ...diagnostics import Span
from ...ir import (
    F32,
    I64,
    LEAVES,
    PURE,
    U16,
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
    walk,
)
from ...ir.notes import Scale
from .formulas import Formula
from .measuring import measuring
from .notes import Clipping, Line, Notes, following_ids, is_note
from .packing import pack_tallies
from .totals import Table

_MOST_TERMS = 8
Terms = list[tuple[int, int]]  # A sum of totals, each with its sign.


class Extremes(NamedTuple):
    """A minimum and a maximum in a row. They are of a line's result, or else of a step that clips at some `limits`.

    With an `excess`, the two are of clamped values. Two more follow, of what the clamp took off, times that sign.
    With a `carry`, they are of values that have wrapped. If those are signed, their top bits are turned over.
    """

    line: Line
    scale: Scale
    lane: Type
    limits: Range | None = None
    excess: int = 0
    carry: int = 0

    def ends(self, totals: Sequence[int], place: int) -> list[float]:
        """There are none if no value was seen."""
        least, greatest = totals[place : place + 2]
        if least > greatest:
            return []
        if self.excess:
            under, over = sorted([self.excess * each for each in totals[place + 2 : place + 4]])
            return [least + under, greatest + over]
        if self.carry and self.lane.signed:
            return [end + (self.lane.min if end < 0 else -self.lane.min) for end in (least, greatest)]
        if self.carry:
            return [end + (self.carry << self.lane.bits) for end in (least, greatest)]
        return [least + 0, greatest + 0]  # Either zero may have come first, and this drops its sign.


class Bounded(NamedTuple):
    """A step has not clipped if the extremes at a `place` are within these limits."""

    place: int
    low: int
    high: int

    def may_have_clipped(self, totals: Sequence[int]) -> bool:
        return totals[self.place] < self.low or totals[self.place + 1] > self.high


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

    def may_have_clipped(self, totals: Sequence[int]) -> bool:
        seen = [end for at in self.places if totals[at] <= totals[at + 1] for end in totals[at : at + 2]]
        seen += self.constants
        factor = 1 if self.factor is None else max(-totals[self.factor], totals[self.factor + 1])
        return bool(seen) and max(seen) - min(seen) + self.term * factor >= 1 << self.bits


class Layout(NamedTuple):
    """Which total of the `table` is what."""

    table: Table
    runs: dict[Line, list[Terms]]  # A line has run as often as the greatest of these sums.
    clips: dict[Clipping, int]
    extremes: dict[Extremes, int]
    constants: list[tuple[Line, Scale, Range, Terms]]  # Each is a result if its counter is not zero.
    alarms: dict[Line, int]  # Each is set where a step may have clipped unseen, unless that has a proof.
    proofs: dict[Formula, Bounded | Accumulator]  # Each tells from some extremes that a step has not clipped.

    def suspects(self, totals: Sequence[int]) -> set[Line]:
        """Return the lines whose tallies may be wrong."""
        lines = {Line.of(formula.span) for formula, each in self.proofs.items() if each.may_have_clipped(totals)}
        return lines.union([line for line, place in self.alarms.items() if totals[place]])


def with_tallies(kernel: Kernel, suspects: Container[Line], unread: Sequence[int]) -> tuple[Kernel, Layout]:
    """The kernel takes the table of totals."""
    tallier = _Tallier(kernel, suspects, {kernel.parameters[index].value for index in unread})
    tallied = measuring(kernel, tallier.run(kernel.function), [tallier.table.buffer], unread)
    return replace(tallied, function=pack_tallies(tallied.function)), tallier.layout


def _kept_as(type: Type) -> Type:
    return F32 if type.is_float and type.bits < 32 else type.lane


class _Tallier(Rewriter):
    """`counter` is the sum that counts the runs of the straight code at hand, once that has one.

    `entries` has that sum for some regions, by their first operations, and the slot that each must count itself in.
    """

    def __init__(self, kernel: Kernel, suspects: Container[Line], unread: Container[Op]) -> None:
        super().__init__()
        self.notes, self.suspects, self.table = Notes(kernel.function), suspects, Table(kernel)
        self.layout = Layout(self.table, {}, {}, {}, [], {}, {})
        self.counter: Terms | None = None
        self.entries: dict[Op, tuple[Terms | None, int | None]] = {}
        self.counters: dict[Span, Terms] = {}
        self.started = {Line.of(op.span) for op in self.notes.ops if is_note(op, "statement")}
        self.jumps = jumps_by_label(kernel.function.body)
        self.watched: dict[Op, int] = {}  # The values whose extremes are kept only for a proof's sake.
        self.varying = following_ids(self.notes.ops)
        self.unclamped = {x for x in self.notes.formulas.values() if self._may_go_unclamped(x, unread)}
        unseen = [x for x in self.notes.formulas.values() if x.may_clip and not self._is_counted(x)]
        self._keep_converted_results([*unseen, *(x for x in self.notes.formulas.values() if x.has_a_narrow_excess)])
        for formula in unseen:
            if proof := self._as_bounded(formula) or self._as_accumulator(formula):
                self.layout.proofs[formula] = proof

    def _may_go_unclamped(self, formula: Formula, unread: Container[Op]) -> bool:
        """Its extremes must show whether that was wrong, and the wrong values must do no harm."""
        notes = self.notes
        is_kept = formula in notes.results and formula.when.constant and notes.makers.get(formula.result) is formula
        is_likely = formula.has_guard_bits and Line.of(formula.span) not in self.suspects
        return bool(is_likely and is_kept and not notes.steers(formula.result, unread))

    def _keep_converted_results(self, steps: list[Formula]) -> None:
        """If a line's result is converted at once, the converted value is narrower, and tells all that is needed."""
        notes = self.notes
        ends = accumulate(isinstance(op, Construct) or op.name in ("exit", "continue") for op in notes.ops)
        stretches = {notes.formulas.get(op): count for op, count in zip(notes.ops, ends, strict=True)}
        for outer in steps:
            inner = notes.before_conversions(outer)
            is_direct = inner is notes.maker(outer.operands[0]) and stretches[inner] == stretches[outer]
            is_same = is_direct and outer.when is inner.when and not inner.may_clip
            if is_same and outer.mark_of_a_clip is not None and inner in notes.results and outer not in notes.results:
                notes.results[outer] = notes.results.pop(inner)

    def copy_region(self, region: Region) -> None:
        self.counter, slot = self.entries.pop(region[0], (None, None))
        if slot is not None:
            self.table.tally(self, slot, const(I64, 1))
        super().copy_region(region)

    def copy_construct(self, op: Construct) -> None:
        """A branch needs only one counter, as those that do not take one arm take the other."""
        before, staying = self.counter, None
        if op.name == "block":
            self.entries[op.body[0]] = before, None
        elif op.name == "if" and any(is_note(inner, "statement") for inner in walk([op])):
            # Plans need a guard with nothing in it, so there the other arm counts.
            is_bare = loops.is_guard(op) and all(is_note(inner, "statement") for inner in op.body[:-1])
            before, slot = self._running_counter(), self.table.reserve("count", I64)
            counted, other = (region[0] for region in op.regions[:: -1 if is_bare else 1])
            self.entries |= {counted: ([(slot, 1)], slot), other: ([*before, (slot, -1)], None)}
            staying = self.entries[op.regions[1][0]][0] if loops.is_guard(op) else None
        super().copy_construct(op)
        self.counter = staying or (None if loops.leaks(op) else before)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "watch":
            value = super().rewrite(op, args)
            if op in self.watched:
                self.table.tally(self, self.watched[op], value)
            return value
        formula = self.notes.formulas.get(op)
        # A line has run as often as its busiest statement; or if none starts on it, as its busiest step.
        if is_note(op, "statement") or (formula and formula.when.constant and Line.of(op.span) not in self.started):
            self._count_run(op)
        if formula:
            with self.when(args[1]):
                self._step(formula, args[0], args[2:])
        elif op in self.notes.results and args[0].name == "const" and args[0].type.is_int:
            known = Line.of(op.span), self.notes.results[op], args[0].range, self._running_counter()
            self.layout.constants.append(known)
        elif op in self.notes.results:
            self._keep(Line.of(op.span), self.notes.results[op], args[0])
        return op

    def _running_counter(self) -> Terms:
        if not self.counter or len(self.counter) > _MOST_TERMS:
            self.counter = [(slot := self.table.reserve("count", I64), 1)]
            self.table.tally(self, slot, const(I64, 1))
        return self.counter

    def _count_run(self, watch: Op) -> None:
        if watch.span not in self.counters:
            self.layout.runs.setdefault(Line.of(watch.span), []).append(self.counters.setdefault(watch.span, []))
        self.counters[watch.span] += self._running_counter()

    def _is_counted(self, formula: Formula) -> bool:
        is_usual = formula.step.saturates and formula.mark_of_a_clip is None and formula not in self.unclamped
        return formula.may_clip and (is_usual or Line.of(formula.span) in self.suspects)

    def _step(self, formula: Formula, value: Op, operands: Sequence[Op]) -> None:
        if self._is_counted(formula):
            return self._clipping_step(formula, value, operands)
        if formula in self.unclamped:
            value = self.map[formula.result] = formula.wrapped(self, operands)
        if formula.may_clip and formula not in self.layout.proofs:
            if (line := Line.of(formula.span)) not in self.layout.alarms:
                self.layout.alarms[line] = self.table.reserve("or", U16)
            clipped = formula.tested(self, value, operands)[1]
            self.table.tally(self, self.layout.alarms[line], const(U16, -1), clipped)
        if scale := self.notes.results.get(formula):
            self._keep(Line.of(formula.span), scale, value)

    def _as_bounded(self, formula: Formula) -> Bounded | None:
        """A clip would show in the extremes of the result, or in those of a value that the step converts."""
        assert formula.limits
        (low, high), mark, operand = formula.limits, formula.mark_of_a_clip, formula.operands[0]
        if formula in self.unclamped:
            return Bounded(self._place_for_value(formula.result), low, high)
        if mark is not None and self.notes.makers.get(formula.result) is formula and formula.result.name in PURE:
            return Bounded(self._place_for_value(formula.result), low + (mark == low), high - (mark == high))
        is_plain = formula.step.what == "convert" and not (formula.is_from_floats or formula.gains[0])
        if is_plain and self._extremes_of(operand) and Line.of(operand.span) == Line.of(formula.span):
            return Bounded(self._place_for_value(operand), low, high)
        return None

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
            self.watched[value] = self.table.reserve("ends", value.type.lane)
        return self.watched[value]

    def _clipping_step(self, formula: Formula, result: Op, operands: Sequence[Op]) -> None:
        """Where the exact value takes a wider type than the test does, it is only made for the lanes that clip."""
        if formula.has_a_narrow_excess:
            return self._with_excess(formula, result, operands)
        if formula.wraps_once:
            return self._with_carry(formula, operands)
        line, scale = Line.of(formula.span), self.notes.results.get(formula)
        value, clipped = formula.tested(self, result, operands)
        if formula.exact_type is value.type.lane:
            return self._clip(formula, value, clipped)
        with self.when(self.any(clipped), cold=True):
            self._clip(formula, formula.exact(self, operands), clipped, only=clipped)
        if scale:
            self._keep(line, scale, value, self.not_(clipped))

    def _with_excess(self, formula: Formula, result: Op, operands: Sequence[Op]) -> None:
        """What the clamp took off fits the result's own type, so no value need be wider."""
        wrapped, sign = formula.wrapped(self, operands), -1 if formula.step.what == "sub" else 1
        excess = self.sub(*[wrapped, result][::sign])
        self._count_clips(formula, self.ne(wrapped, result))
        for scale, limits in self._wanted(formula):
            place = self._place_of(Extremes(Line.of(formula.span), scale, result.type.lane, limits, sign))
            self.table.tally(self, place, result)
            self.table.tally(self, place + 2, excess)

    def _with_carry(self, formula: Formula, operands: Sequence[Op]) -> None:
        """What has wrapped is kept apart from the rest, so no value need be wider."""
        total, line = formula.wrapped(self, operands), Line.of(formula.span)
        lane, has_wrapped = total.type.lane, formula.has_wrapped(self, total, operands)
        self._count_clips(formula, has_wrapped)
        for scale, limits in self._wanted(formula):
            place = self._place_of(Extremes(line, scale, lane, limits, carry=-1 if formula.step.what == "sub" else 1))
            self.table.tally(self, place, self.xor(total, lane.min), has_wrapped)
            if not limits:
                self._keep(line, scale, total, self.not_(has_wrapped))

    def _clip(self, formula: Formula, exact: Op, clipped: Op, only: Op | None = None) -> None:
        self._count_clips(formula, clipped)
        for scale, limits in self._wanted(formula):
            if not limits or clipped.constant != 0:
                self._keep(Line.of(formula.span), scale, exact, only, limits)

    def _count_clips(self, formula: Formula, clipped: Op) -> None:
        if (kind := Clipping.of(formula)) not in self.layout.clips:
            self.layout.clips[kind] = self.table.reserve("count", I64)
        self.table.tally(self, self.layout.clips[kind], const(I64, 1), clipped)

    def _wanted(self, formula: Formula) -> Iterator[tuple[Scale, Range | None]]:
        """Yield the scale and limits of a clipping step's extremes, but for those that the line's result will show."""
        if self.notes.results.get(self.notes.before_conversions(formula)) != formula.step.result:
            yield formula.step.result, formula.limits
        if scale := self.notes.results.get(formula):
            yield scale, None

    def _place_of(self, extremes: Extremes) -> int:
        if extremes not in self.layout.extremes:
            self.layout.extremes[extremes] = self.table.reserve("ends", extremes.lane)
            if extremes.excess:
                self.table.reserve("ends", extremes.lane)
        return self.layout.extremes[extremes]

    def _keep(self, line: Line, scale: Scale, value: Op, only: Op | None = None, limits: Range | None = None) -> None:
        """Keep the extremes of a value, or of `only` some of its lanes."""
        value = self.convert(value, _kept_as(value.type))
        self.table.tally(self, self._place_of(Extremes(line, scale, value.type.lane, limits)), value, only)
