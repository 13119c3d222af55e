"""Picks the plans that are worth timing against the chosen ones, since prices rest on guesses about the data."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .plan import BLOCK_WIDTH, TRIPS, Decision, Plan

_MOST = 2
# How many times too dear a plan may have been priced. Plans of one kind share their errors, and others do not.
_ERROR_IN_A_KIND, _ERROR_BETWEEN_KINDS = 1.6, 5
LEAST_SHARE = 0.15  # A body with less of the kernel's price keeps its plan.


class Challenger(NamedTuple):
    """The `plans` to force, of which only the last differs. Its price is `ratio` times that of the chosen one."""

    ratio: float
    plans: tuple[Plan, ...]


class _Change(NamedTuple):
    ratio: float
    place: int
    plan: Plan


def _kind(plan: Plan) -> object:
    return plan.inner_loops, plan.joins, plan.blocks, (plan.along, plan.cuts) if plan.lanes > 1 else None


def _is_unlike(plan: Plan, chosen: Plan) -> bool:
    """All plans in pieces share the guess at how long those are."""
    return _kind(plan) != _kind(chosen) and not (plan.cuts and chosen.cuts)


def _changes(decisions: Sequence[Decision]) -> Iterator[_Change]:
    costs = [decision.weight * decision.chosen.price.cycles for decision in decisions]
    for place, decision in enumerate(decisions):
        chosen, usual = decision.chosen
        # A loop has no weight, as the price of the body around it includes its own.
        if chosen.along == TRIPS or costs[place] >= LEAST_SHARE * sum(costs):
            for plan, price in decision.offers:
                if price.size <= max(price.cycles, usual.size):
                    yield _Change(price.total / plan.work_items / (usual.total / chosen.work_items), place, plan)


def challengers(decisions: Sequence[Decision]) -> list[Challenger]:
    """Return the cheapest change to another kind of plan, and then the cheapest changes that are not like it."""
    changes, chosen = sorted(_changes(decisions), key=lambda x: x.ratio), [x.chosen.plan for x in decisions]
    unlike = [x for x in changes if _is_unlike(x.plan, chosen[x.place]) and not x.plan.blocks]
    # No price shows what blocks save, so they go first, unless a tile already shares those cache lines.
    in_blocks = [x for x in changes if x.plan.blocks and x.plan.lanes <= BLOCK_WIDTH and chosen[x.place].rows == 1]
    near = [x for x in changes if x.ratio < _ERROR_IN_A_KIND and not x.plan.blocks]
    picked: dict[object, Challenger] = {}
    for ratio, place, plan in [*in_blocks[:1], *unlike[:1], *near]:
        if plan.in_the_middle != chosen[place].in_the_middle:
            likeness = plan.in_the_middle if _kind(plan) == _kind(chosen[place]) else _kind(plan)
            picked.setdefault((place, likeness), Challenger(ratio, (*chosen[:place], plan)))
    return list(picked.values())[: _MOST + 1]


def worth_timing(found: Sequence[Challenger], surprise: float) -> list[Challenger]:
    """The chosen plans have taken `surprise` times their price, which may be wrong by as much."""
    return [each for each in found if each.ratio < max(_ERROR_BETWEEN_KINDS, surprise)][:_MOST]
