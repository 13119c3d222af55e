"""Splits a loop such as `for (i = id; i < n; i += count) sum += x[i]` after the trips that every index of a run makes.

A loop such as `for (k = 0; k < n - id; k++)` is split in the same way. Those trips need no mask,
and their checks can be settled. The loop as it was written then runs the trips that are left.
"""

from ...analysis.divergence import Divergence
from ...analysis.linear import linear
from ...analysis.loops import defined_in
from ...ir import I64, Construct, Op, Rewriter, const, walk
from ...ir.nodes import LEFTOVER
from ...passes.simplify import simplify
from .counted_loops import MOST_TRIPS, Counted, as_counted, difference_in
from .strided_loops import Strided, as_strided
from .trim import Extent

_LONGEST_TRIP = 120  # Operations. Beside more, the masks cost little and a second copy costs much.
_SHORTEST_STEP, _STEEPEST = 8, 16


def split_common_trips(body: Construct, extent: Extent) -> Construct:
    found = [op for op in walk(body.body) if isinstance(op, Construct) and op.name == "loop"]
    varying = Divergence(body, body.params).varying if found else set()
    short = (
        loop
        for loop in found
        if len(names := [op.name for op in walk(loop.body)]) <= _LONGEST_TRIP and "loop" not in names
    )
    chosen: dict[Construct, Strided | Counted] = {}
    for loop in short:
        if (how := as_strided(loop, body.params[0], varying)) and how.step.range[1] >= _SHORTEST_STEP:
            chosen[loop] = how
        elif (counted := as_counted(loop)) and _slope(counted.trips, body.params[0], varying):
            chosen[loop] = counted
    return simplify(_Splitter(body.params[0], varying, extent, chosen).run(body), restructure=False) if chosen else body


def _slope(trips: Op, index: Op, varying: set[Op]) -> int:
    """Return how a number of trips moves with the index. Only one of its terms may move, though that one may wrap."""
    difference, never_stops = difference_in(trips)
    outer = linear(difference)
    moving = varying.intersection(outer.terms)
    if never_stops or len(moving) != 1 or not I64.holds(outer.range):
        return 0
    inner = linear(term := moving.pop())
    slope = outer.terms[term] * inner.terms.get(index, 0)
    return slope if varying.intersection(inner.terms) == {index} and abs(slope) <= _STEEPEST else 0


class _Splitter(Rewriter):
    def __init__(self, index: Op, varying: set[Op], extent: Extent, chosen: dict[Construct, Strided | Counted]) -> None:
        super().__init__()
        self.index, self.varying, self.extent, self.chosen = index, varying, extent, chosen

    def copy_construct(self, op: Construct) -> None:
        reached = self._common_trips(op, self.chosen[op]) if op in self.chosen else ()
        super().copy_construct(op)
        if reached:
            self.map[op].args = reached
        if isinstance(self.chosen.get(op), Strided):
            self.map[op].attr = op.attr or LEFTOVER

    def _count(self, start: Op, step: Op, bound: Op, factor: int) -> Op:
        """Any number that is too small is right too. No counter wraps, as even the last stays below the bound."""
        first = linear(start).build(self, start.type, lambda x: self.extent.start if x is self.index else self.value(x))
        most = min(start.type.max, MOST_TRIPS)
        first, bound, step = (self.clamp(self.convert(x, I64, saturate=True), -1, most) for x in (first, bound, step))
        last = self.add(first, self.mul(self.sub(self.sub(self.extent.stop, self.extent.start), 1), factor))
        trips = self.div(self.add(self.max(self.sub(bound, last), 0), self.sub(step, 1)), self.max(step, 1))
        return self.select(self.and_(self.le(0, first), self.lt(0, step)), self.clamp(trips, 0, MOST_TRIPS), 0)

    def _fewest(self, trips: Op) -> Op:
        """Return the trips of the run's first or last index, whichever has fewer, or none if they wrap in between."""
        difference, (start, stop, _) = difference_in(trips)[0], self.extent
        first, last = (
            self.recompute(difference, lambda x: x not in self.varying, self._fixed() | {self.index: index})
            for index in (start, self.sub(stop, 1))
        )
        rise = self.mul(self.sub(self.sub(stop, start), 1), _slope(trips, self.index, self.varying))
        return self.select(self.eq(self.sub(last, first), rise), self.clamp(self.min(first, last), 0, MOST_TRIPS), 0)

    def _fixed(self) -> dict[Op, Op]:
        return {old: new for old, new in self.map.items() if old not in self.varying}

    def _common_trips(self, op: Construct, how: Strided | Counted) -> tuple[Op, ...]:
        """Return the values of the loop's parameters after them."""
        own, copies, starts = defined_in(op), dict(self.map), dict(zip(op.params, self.values(op.args), strict=True))
        if isinstance(how, Counted):
            step, trips = const(I64, 1), self._fewest(how.trips)
        else:
            step, bound = (self.recompute(value, lambda x: x not in own, copies) for value in (how.step, how.bound))
            trips = self._count(op.args[op.params.index(how.counter)], step, bound, how.factor)
        following = {old: new for old, new in zip(op.params, op.body[-1].args, strict=True) if old is not how.counter}

        def counter_at(trip: Op) -> Op:
            return self.add(starts[how.counter], self.mul(self.convert(trip, step.type), step))

        loop = self.open("loop", [const(I64, 0), *(starts[param] for param in following)], op.attr)
        with self.inside(loop):
            trip = loop.add_param(I64, (0, MOST_TRIPS))
            self.bind(list(following), [loop.add_param(param.type, param.range) for param in following])
            with self.when(self.le(trips, trip)):
                self.exit(loop, loop.params[1:])
            self.map[how.counter] = counter_at(trip)
            self.copy_region(how.region)
            self.continue_(loop, [self.add(trip, 1), *map(self.value, following.values())])
        self.close(loop)
        return tuple([loop.add_result(param.type) if param in following else counter_at(trips) for param in op.params])
