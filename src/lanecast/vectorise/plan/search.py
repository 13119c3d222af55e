"""Chooses a plan for each body of a kernel, by price or as it is wished."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from typing import NamedTuple

from ...diagnostics import Span
from ...ir import I64, Op, const, walk
from ...passes.inline import Shape
from ...targets import Target
from ..prepare.inner_loops import InnerLoop
from ..prepare.runs import Run, WorkItem
from ..prepare.trim import Extent
from .candidates import WORTH_A_LOOK, Candidates
from .nests import NestPricer
from .plan import AXES, BLOCK_WIDTH, TRIPS, Decision, Offer, Plan, Price, Wishes
from .trips import LENGTHS_IN_FIRMWARE, guess_trips, typical_lengths

_ACROSS_ROWS = 1.05  # Where two axes are priced alike, x is the more likely to follow memory.
_WITH_A_SECOND_PLAN = 1.1  # A tile needs the code for one row too.


class Choice(NamedTuple):
    """`loops` has the loops of a plan with `inner_loops`, each with the choices for its own run."""

    offer: Offer
    candidates: Candidates
    loops: Sequence[tuple[InnerLoop, list["Choice"]]] = ()

    @property
    def total(self) -> float:
        plan, price = self.offer
        if plan.joins or plan.rows > 1:
            return price.total / plan.work_items * (1 if plan.joins else _WITH_A_SECOND_PLAN)
        return price.total * (_ACROSS_ROWS if plan.along in AXES[1:] else 1)


class Rival(NamedTuple):
    """Another run over the same work-items. It is made only if it `saves` enough, given the best choice so far.

    What cannot be made at all saves less than nothing.
    """

    make: Callable[[], Run]
    saves: Callable[[Choice], float]


def run_of_trips(inner: InnerLoop, work_item: WorkItem, lengths: Sequence[int] = ()) -> Run:
    guess, is_uneven = guess_trips(inner.loop)
    trips, folds = max(round(guess), 1), list(inner.folds.values())
    lengths = lengths or typical_lengths(inner.counted.trips, trips)
    extent = Extent(const(I64, 0), inner.counted.trips)
    return Run(inner.body, extent, work_item, TRIPS, lengths, is_loop=True, folds=folds, is_uneven=is_uneven)


def _in_blocks(choice: Choice) -> Choice:
    """Prices take the data to be in the cache, so only a contest can show what blocks save."""
    plan, price = choice.offer
    starts = fmean(choice.candidates.run.lengths) / max(plan.lanes, BLOCK_WIDTH)
    return choice._replace(offer=Offer(plan._replace(blocks=True), price._replace(setup=price.setup * (1 + starts))))


class Planner:
    def __init__(self, target: Target, wishes: Wishes, shape: Shape) -> None:
        self.target, self.wishes, self.lacks_interior = target, wishes, shape.lacks_interior
        self.reports_misses = shape.counts_misses and not shape.lacks_interior
        # Tiles and nests have a second plan beside them, for what they leave.
        self.allows_two_bodies = not shape.is_small or bool(wishes.plans) or wishes.seed is not None
        self.allows_tiles = self.allows_two_bodies and not target.is_microcontroller
        self.lists_all = wishes.lists_all or bool(wishes.plans) or wishes.seed is not None
        self.decisions: list[Decision] = []
        self.remarks: list[tuple[Span, str]] = []
        self.repeats = 1.0
        self._rows_alone: list[Choice] = []
        self.random = random.Random(wishes.seed)

    @contextmanager
    def repeating(self, times: float) -> Iterator[None]:
        """Say that each work-item runs the bodies that are decided inside so many times."""
        outer, self.repeats = self.repeats, self.repeats * times
        yield
        self.repeats = outer

    def choose(self, run: Run, rivals: Iterable[Rival] = ()) -> Choice:
        found = self._choices(run)
        for rival in rivals:
            saved = rival.saves(min(found, key=lambda choice: choice.total))
            if saved > WORTH_A_LOOK or (self.lists_all and saved >= 0):
                found += self._choices(rival.make())
        self._rows_alone = [x for x in found if x.offer.plan.work_items == 1]
        if run.crosses_columns:
            found += [_in_blocks(choice) for choice in found if choice.candidates.run is run]
        return self.decide(found)

    def beside_tile(self, suits: Callable[[Choice], bool]) -> Choice:
        """Choose the plan for what the tile that was just chosen leaves. Only one of the two settles the borders."""
        found = list(filter(suits, self._rows_alone))
        if self.decisions[-1].chosen.plan.settles_borders:
            found = [choice for choice in found if not choice.offer.plan.settles_borders]
        with self.repeating(0):
            return self.decide(found)

    def finish(self) -> list[Decision]:
        """Hand over the decisions. Their runs may refer to this planner, which would make a cycle."""
        decisions, self.decisions, self._rows_alone = self.decisions, [], []
        return decisions

    def _choices(self, run: Run) -> list[Choice]:
        has_interior = not (self.lacks_interior and run.is_of_work_items)
        candidates = Candidates(run, self.target, self.lists_all, self.wishes.lanes, has_interior)
        along_loops = list(self._along_loops(candidates)) if has_interior else []
        to_beat = min((choice.offer.price.total for choice in along_loops), default=math.inf)
        found = [*(Choice(offer, candidates) for offer in candidates.offers(to_beat)), *along_loops]
        return [x._replace(offer=candidates.with_start(x.offer)) for x in found] if run.divisions else found

    def _along_loops(self, candidates: Candidates) -> Iterator[Choice]:
        run = candidates.run
        if candidates.is_too_long or not run.inner_loops or self.wishes.lanes == 1:
            return
        profile, index = candidates.profile(run.nested_form.body, 1), run.nested_form.body.params[0]
        loops, prices = [], dict[Op, Price]()
        # Firmware often has one work-item do a whole block.
        is_alone = self.target.is_microcontroller and max(run.lengths) == 1 and not run.is_loop
        for inner in [*(run.outer_loops if is_alone else ()), *run.inner_loops]:
            if inner.loop not in profile.stretches or any(inner.loop in walk([taken]) for taken in prices):
                continue
            is_unknown = self.target.is_microcontroller and inner.counted.trips.constant is None
            lengths = LENGTHS_IN_FIRMWARE if is_unknown else ()
            choices = self._choices(run_of_trips(inner, lambda b, _trip: run.work_item(b, index), lengths))
            best = min(choices, key=lambda choice: choice.total)
            if best.offer.plan.lanes > 1 or (self.lists_all and len(choices) > 2):
                loops.append((inner, choices))
                prices[inner.loop] = best.offer.price
            else:
                candidates.refusals += best.candidates.refusals
        if loops:
            offers = NestPricer(candidates, prices).offers(self.allows_two_bodies)
            yield from (Choice(offer, candidates, loops) for offer in offers)

    def decide(self, found: list[Choice]) -> Choice:
        found = sorted(found, key=lambda choice: choice.total)
        plans = [choice.offer.plan for choice in found]
        chosen = found[plans.index(self.wished(plans))]
        plan, candidates = chosen.offer.plan, chosen.candidates
        offers = [choice.offer for choice in found]
        refusals = list(dict.fromkeys(why for choice in found for why in choice.candidates.refusals))
        # The price of a plan with inner loops includes theirs.
        weight = 0 if plan.along == TRIPS else self.repeats / plan.work_items
        shares = partial(candidates.shares, plan)
        self.decisions.append(Decision(candidates.run.body.span, chosen.offer, offers, refusals, shares, weight))
        return chosen

    def wished(self, plans: list[Plan]) -> Plan:
        """Return the plan for the next decision: the first, unless the wishes say otherwise."""
        given, lanes, seed, _ = self.wishes
        if len(self.decisions) < len(given) and (plan := given[len(self.decisions)]) and plan in plans:
            return plan
        if lanes and lanes > 1:
            plans = [plan for plan in plans if plan.lanes > 1 or plan.inner_loops] or plans
        elif lanes:
            plans = [plan for plan in plans if plan.lanes == 1]
        if seed is not None:
            # Each field is drawn by itself, so that a rare kind of plan is not lost among the many lane counts.
            for field in self.random.sample(range(len(Plan._fields)), len(Plan._fields)):
                value = self.random.choice(sorted({plan[field] for plan in plans}))
                plans = [plan for plan in plans if plan[field] == value]
        return plans[0]
