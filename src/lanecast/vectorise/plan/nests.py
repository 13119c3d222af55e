"""Prices the plans whose lanes run along a work-item's loops, for one work-item at a time or for several."""

from collections.abc import Iterator, Mapping

from ...analysis import memory
from ...ir import Op, walk
from ...lazy import cached_property
from ..prepare.inner_loops import interior_for_all
from ..prepare.nests import Nest, nests_around
from . import legality
from .candidates import Candidates
from .cost import Profile
from .gains import TRIPS_AT_ONCE
from .plan import Offer, Plan, Price

_SHARE_OF_LOADS = 0.5  # The part of a loop's work that goes to loading and widening its operands.


class NestPricer:
    """`inner` has the price of one trip of each loop that is worth vectors."""

    def __init__(self, candidates: Candidates, inner: Mapping[Op, Price]) -> None:
        self.candidates, self.run, self.prices = candidates, candidates.run, candidates.prices
        self.form = self.run.nested_form
        self.alone = candidates.profile(self.form.body, 1)
        self.inner, self.plan = inner, candidates.plan._replace(interior=True, inner_loops=True)
        self.nests = list(nests_around(self.form.body.body, inner))
        candidates.along_trips = {loop.span for nest in self.nests for loop in _loops(nest, self.alone)}

    @cached_property
    def _together(self) -> set[Op]:
        """The nests that the lanes run together. They take turns in the others."""
        may_repeat = legality.may_repeat(self.run, self.form)
        interiors = ((nest.loop, interior_for_all(nest)) for nest in self.nests)
        return {loop for loop, interior in interiors if interior and (may_repeat or not interior.settled_checks)}

    def offers(self, with_lanes: bool) -> Iterator[Offer]:
        alone = self.alone
        replaced = (op for op in walk(list(self.inner)) if op in alone.stretches)
        cycles = alone.cycles(1) - sum(alone.cycles(1, only=loop) for loop in replaced)
        cycles += sum(alone.stretches[loop].times * price.total for loop, price in self.inner.items())
        yield self.candidates.scalar_offer(self.plan, self.form, cycles, alone.size(1))
        if with_lanes and self._may_have_lanes():
            for trips in (1, *TRIPS_AT_ONCE):
                if trips == 1 or self.candidates.with_trips(self.form, trips, True):
                    yield from self._with_lanes(self.plan._replace(trips=trips), cycles)

    def _may_have_lanes(self) -> bool:
        """The lanes must reach each nest together, and make the same trips in it."""
        body, candidates = self.form.body, self.candidates
        if max(self.run.lengths) == 1 or legality.objection_to_vectors(self.run, candidates.target):
            return False
        if any(buffer.space == "private" for buffer in memory.buffers(body.body)):
            return False
        profile = candidates.profile(body)
        return all(legality.may_run_together(nest, profile) for nest in self.nests)

    def _with_lanes(self, plan: Plan, one_index: float) -> Iterator[Offer]:
        candidates, form = self.candidates, self.candidates.form(plan._replace(lanes=2))
        usual = candidates.target.register_bits // 32
        totals = max((len(nest.totals) for nest in self.nests if nest.loop in self._together), default=0)
        for lanes in [candidates.forced_lanes] if candidates.forced_lanes else (usual // 2, usual, 2 * usual):
            if not 1 < lanes <= max(self.run.lengths) or 2 * lanes * totals > self.prices.registers:
                continue
            profile = candidates.profile(form.body, lanes)
            along = [loop for loop in profile.stretches if loop.name == "loop" and loop.span in candidates.along_trips]
            cycles = profile.cycles(lanes) - sum(profile.cycles(lanes, only=loop) for loop in along)
            cycles += lanes * sum(self._in_lane(nest, lanes) for nest in self.nests)
            size = profile.size(lanes) - sum(profile.size(lanes, only=loop) for loop in along)
            is_whole = not self.run.is_row and not any(length % lanes for length in self.run.lengths)
            shaped = plan._replace(lanes=lanes, narrower=0 if is_whole else 1)
            size += self.alone.size(1) * shaped.narrower
            yield candidates.vector_offer(shaped, form, {lanes: cycles, 1: one_index}, size)

    def _in_lane(self, nest: Nest, lanes: int) -> float:
        """Return the cycles of a nest for each of so many work-items."""
        copies = lanes if nest.loop in self._together else 1
        varying, cycles = self.candidates.profile(self.form.body).varying, 0.0
        for loop in _loops(nest, self.alone):
            if price := self.inner.get(loop):
                loads = [op for op in walk([loop]) if op.name == "load"]
                # An instruction that adds across its lanes does all the rest by itself.
                share = 1 if self.candidates.target.rows_across else _SHARE_OF_LOADS
                shared = share * sum(op not in varying for op in loads) / max(len(loads), 1)
                each = (price.work + price.tail) * (1 - shared * (1 - 1 / copies)) + price.borders
                each += price.setup / min(copies, 4) + price.size * copies
                cycles += self.alone.stretches[loop].times * each
            else:
                cycles += self.alone.cycles(1, only=loop) / min(copies, 2)
        entry = 3 * self.prices.shuffle * len(nest.totals) if copies > 1 else self.prices.lane_in_loop
        return cycles + entry * self.alone.stretches[nest.loop].times / self.alone.stretches[nest.loop].trips


def _loops(nest: Nest, profile: Profile) -> list[Op]:
    return [op for op in walk([nest.loop]) if op in profile.stretches]
