"""Shortens a sweep whose body does nothing outside a run of indices, as under `if (i < n)` or `if (me == 0)`."""

from typing import NamedTuple

from ..analysis.linear import Linear, linear
from ..ir import BOOL, PURE, Builder, Construct, Op, Rewriter, const, walk
from ..passes.simplify import simplify

_LARGEST = 1 << 60


class Trimmed(NamedTuple):
    body: Construct
    start: Op
    stop: Op
    is_one_index: bool = False


def trim(b: Builder, body: Construct, start: Op, stop: Op) -> Trimmed:
    trimmed = Trimmed(body, start, stop)
    while (found := _leading_condition(trimmed.body)) and (shorter := _Trimmer(b, trimmed).apply(*found)):
        trimmed = shorter
    return trimmed


def _leading_condition(body: Construct) -> tuple[Op, bool] | None:
    """Return a condition, and the truth that it must have for the body to do anything."""
    first = next(op for op in body.body if op.name not in PURE)
    if body.results or not isinstance(first, Construct) or first.name != "if" or first.results:
        return None
    for arm, region in enumerate(first.regions):
        leads_out = region[0].attr is body or (region[0].attr is first and first is body.body[-2])
        if region[0].name == "exit" and leads_out:
            return first.args[0], bool(arm)
    return None


class _Trimmer(Rewriter):
    def __init__(self, outer: Builder, trimmed: Trimmed) -> None:
        super().__init__()
        self.outer, self.trimmed, self.index = outer, trimmed, trimmed.body.params[0]
        self.changing = {self.index}
        self.own = set(walk(trimmed.body.body))
        for op in trimmed.body.body:
            self.changing.update([op] * (not self.changing.isdisjoint(op.args)))
        self.settled: dict[Op, bool] = {}

    def apply(self, condition: Op, truth: bool) -> Trimmed | None:
        pending = [(condition, truth)]
        for condition, truth in pending:
            if condition.name == "xor" and condition.args[1].constant == 1:
                pending.append((condition.args[0], not truth))
            elif condition.name == ("and" if truth else "or") and condition in self.changing:
                pending += [(arg, truth) for arg in condition.args]
            elif condition in self.own and condition not in self.settled and self._limit(condition, truth):
                self.settled[condition] = truth
        return self.trimmed._replace(body=simplify(self.run(self.trimmed.body))) if self.settled else None

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return const(BOOL, self.settled[op]) if op in self.settled else super().rewrite(op, args)

    def _limit(self, condition: Op, truth: bool) -> bool:
        b, (_, start, stop, _), name = self.outer, self.trimmed, condition.name
        if condition not in self.changing:
            holds = self._outside(condition)
            self.trimmed = self.trimmed._replace(stop=b.select(holds if truth else b.not_(holds), stop, start))
            return True
        if name not in ("lt", "le", "eq" if truth else "ne") or not condition.args[0].type.is_int:
            return False
        left, right = map(linear, condition.args)
        gap = right.plus(left, -1)
        slope = gap.terms.get(self.index, 0)
        rest = gap.plus(Linear({self.index: slope}), -1)
        is_exact = all(condition.args[0].type.holds(side.range) for side in (left, right))
        if (
            not is_exact
            or abs(slope) != 1
            or not self.changing.isdisjoint(rest.terms)
            or max(map(abs, rest.range)) > _LARGEST
        ):
            return False
        # The two sides are equal at this index.
        meeting = (
            Linear({self._outside(term): f for term, f in rest.terms.items()}, rest.constant).times(-slope).build(b)
        )
        is_equality = name in ("eq", "ne")
        includes_it = is_equality or (name == "le") == truth
        if is_equality or (slope > 0) == truth:
            start = b.min(b.max(start, b.add(meeting, int(not includes_it))), stop)
        if is_equality or (slope > 0) != truth:
            stop = b.max(b.min(stop, b.add(meeting, int(includes_it))), start)
        self.trimmed = self.trimmed._replace(
            start=start, stop=stop, is_one_index=is_equality or self.trimmed.is_one_index
        )
        return True

    def _outside(self, op: Op) -> Op:
        if op not in self.own:
            return op
        return self.outer.emit(op.name, op.type, tuple([self._outside(arg) for arg in op.args]), op.attr)
