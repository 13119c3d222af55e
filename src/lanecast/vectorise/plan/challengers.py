"""Picks the plans that are worth timing against the chosen ones, since prices rest on guesses about the data."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .plan import TRIPS, Decision, Plan

_MOST = 2
# How many times too dear a plan may have been priced. Plans of one kind share their errors, and others do not.
_ERROR_IN_A_KIND, _ERROR_BETWEEN_KINDS = 1.6, 5
_LEAST_SHARE = 0.15  # A body with less of the kernel's price keeps its plan.


class _Change(NamedTuple):
    """Another `plan` for the decision at a `place`, whose price is so many times the chosen one's."""

    ratio: float
    place: int
    plan: Plan


def _kind(plan: Plan) -> object:
    return plan.inner_loops, plan.joins, (plan.along, plan.cuts) if plan.lanes > 1 else None


def _changes(decisions: Sequence[Decision]) -> Iterator[_Change]:
    costs = [decision.weight * decision.chosen.price.cycles for decision in decisions]
    for place, decision in enumerate(decisions):
        chosen, usual = decision.chosen
        # A loop has no weight, as the price of the body around it includes its own.
        if chosen.along == TRIPS or costs[place] >= _LEAST_SHARE * sum(costs):
            for plan, price in decision.offers:
                if price.size <= max(price.cycles, usual.size):
                    yield _Change(price.total / plan.work_items / (usual.total / chosen.work_items), place, plan)


def challengers(decisions: Sequence[Decision]) -> list[tuple[Plan, ...]]:
    """Return the cheapest change to another kind of plan, and then the cheapest changes that are not like it.

    Each is given as the plans to force, up to the one that differs.
    """
    changes, chosen = sorted(_changes(decisions), key=lambda x: x.ratio), [x.chosen.plan for x in decisions]
    unlike = [x for x in changes if x.ratio < _ERROR_BETWEEN_KINDS and _kind(x.plan) != _kind(chosen[x.place])]
    picked: dict[object, tuple[Plan, ...]] = {}
    for _, place, plan in [*unlike[:1], *(x for x in changes if x.ratio < _ERROR_IN_A_KIND)]:
        if plan.in_the_middle != chosen[place].in_the_middle:
            likeness = plan.in_the_middle if _kind(plan) == _kind(chosen[place]) else _kind(plan)
            picked.setdefault((place, likeness), (*chosen[:place], plan))
    return list(picked.values())[:_MOST]
