"""Joins the terms of a scalar sum whose factors are neighbours in memory, as a filter's taps are, into `dot`s."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ...analysis import ranges
from ...analysis.linear import Linear, linear
from ...analysis.uses import count_uses
from ...ir import I64, PURE, Construct, Op, Region, Type, const, walk
from ...passes.dead_code import remove_dead_code
from ...passes.simplify import Simplifier
from ...targets import Target
from ..combine.sums_of_products import Term, terms_of
from .totals import as_product, rows_that_hold, sum_of

_FEWEST_BYTES = 4
_FEWEST_IN_OVERLAP = 3  # Fewer terms are cheaper one at a time than in a vector that overlaps the one before.


class _Tap(NamedTuple):
    """`term.value` is a load. If `term.other` is one too, it is of the element at `place` among its neighbours."""

    place: int
    term: Term
    original: Term


def join_runs(function: Construct, target: Target, spares_state: bool = False) -> Construct:
    """If it `spares_state`, loads stay as they are in a region that also stores to their buffer."""
    return remove_dead_code(_Joiner(function, target, spares_state).run(function))


class _Joiner(Simplifier):
    """A load may move down to its sum if both are in the same `stretch`, in which nothing branches or writes."""

    def __init__(self, function: Construct, target: Target, spares_state: bool) -> None:
        super().__init__(restructure=False)
        ops = list(walk(function.body))
        self.target, self.uses, self.forms = target, count_uses(ops), dict[Op, Linear]()
        sums = {op for op in ops if op.name in ("add", "sub") and op.type.is_int and not op.type.is_vector}
        self.roots = sums - {arg for op in sums for arg in op.args if self.uses[arg] == 1}
        self.stretches: dict[Op, object] = {}
        self.spares_state = spares_state

    def copy_region(self, region: Region) -> None:
        stretch, state = object(), {op.args[0] for op in region if op.name == "store" and self.spares_state}
        for op in region:
            stretch = stretch if op.name in PURE or op.name in ("load", "require") else op
            self.stretches[op] = op if op.name == "load" and op.args[0] in state else stretch
        super().copy_region(region)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.roots:
            return super().rewrite(op, args)
        terms, constant = terms_of(op, self.uses)
        left, pieces = list(terms), list[list[_Tap]]()
        for run in self._runs(terms, op):
            if lanes := self._lanes_for(run, op.type):
                run = run if len(run) % lanes >= _FEWEST_IN_OVERLAP else run[: len(run) - len(run) % lanes]
                pieces.append(run)
                for tap in run:
                    left.remove(tap.original)
        if not pieces:
            return super().rewrite(op, args)
        total = self.add(sum_of(self, left, op.type), constant)
        for run in pieces:
            total = self._with_run(total, run)
        return total

    def _place(self, load: Op, root: Op) -> tuple[object, int] | None:
        """Return what a load shares with its neighbours, and its offset among them."""
        if load.name != "load" or load.args[0].name != "buffer" or self.stretches[load] is not self.stretches[root]:
            return None
        form, size = linear(load.args[1], self.forms), load.type.size
        family = load.args[0], load.type, form.key, form.constant % size, load.attr, load.span.source, load.span.line
        return family, form.constant // size

    def _runs(self, terms: list[Term], root: Op) -> Iterator[list[_Tap]]:
        """Yield runs of terms whose first factors are neighbours, and whose second are too, or else are constants."""
        families: dict[object, dict[int, _Tap]] = {}
        for original in terms:
            term = as_product(original)
            if term.other and term.other.name == "load" and linear(term.other.args[1], self.forms).terms:
                # The second factor may have to be reversed, which is free if it is the same for all work-items.
                term = term._replace(value=term.other, other=term.value)
            first, second = (self._place(factor, root) if factor else (None, 0) for factor in term[1:])
            if first and second and (term.weight == 1 or not term.other):
                taps = families.setdefault((first[0], second[0]), {})
                taps.setdefault(first[1], _Tap(second[1], term, original))
        for taps in families.values():
            for direction in (1, -1):
                # Both of these differences stay the same along a run.
                keys = {
                    place: (place - position, tap.place - direction * place if tap.term.other else 0)
                    for position, (place, tap) in enumerate(sorted(taps.items()))
                }
                for _, alike in groupby(keys, keys.get):
                    if len(run := list(alike)) > 1:
                        yield [taps.pop(place) for place in run]

    def _lanes_for(self, run: list[_Tap], total: Type) -> int:
        """Return how many of the terms one instruction takes, or 0."""
        terms = [tap.term for tap in run]
        first = terms[0].value.type
        second = ranges.union(*(term.other.type.range if term.other else (term.weight,) * 2 for term in terms))
        rows = rows_that_hold(self.target, "+dot", total, first.range, second)
        counts = (max(row.operands[1].lanes, _FEWEST_BYTES // first.size) for row in rows)
        return max((lanes for lanes in counts if lanes <= len(run)), default=0)

    def _with_run(self, total: Op, run: list[_Tap]) -> Op:
        """The ends are loaded first. If they are in bounds, what lies between them needs no check."""
        lanes = self._lanes_for(run, total.type)
        starts = [min(start, len(run) - lanes) for start in range(0, len(run), lanes)]
        ends = {start: self._factors(run[start : start + lanes], True) for start in (0, starts[-1])}
        for number, start in enumerate(starts):
            values, others = ends.get(start) or self._factors(run[start : start + lanes], False)
            if repeated := number * lanes - start:
                others = self.and_(others, const(others.type, [-(lane >= repeated) for lane in range(lanes)]))
            total = self.add(total, self.emit("dot", total.type, (values, others)))
        return total

    def _factors(self, taps: list[_Tap], is_checked: bool) -> tuple[Op, Op]:
        first, last, lanes = taps[0].term, taps[-1].term, len(taps)
        values = self._loaded(first.value, lanes, is_checked)
        if not (first.other and last.other):
            return values, const(I64.vector(lanes), [tap.term.weight for tap in taps])
        if taps[0].place < taps[-1].place:
            return values, self._loaded(first.other, lanes, is_checked)
        return values, self.shuffle([self._loaded(last.other, lanes, is_checked)], range(lanes)[::-1])

    def _loaded(self, first: Op, lanes: int, is_checked: bool) -> Op:
        span, self.span = self.span, first.span
        loaded = self.emit("load", first.type.vector(lanes), self.values(first.args), is_checked and first.attr)
        self.span = span
        return loaded
