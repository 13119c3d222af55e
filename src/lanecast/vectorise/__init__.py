"""Turns a kernel for one work-item into a function that runs a slice of the range, many work-items at a time."""

import math
from dataclasses import dataclass, field

from ..ir import Kernel
from ..passes.inline import Shape
from ..passes.promote import promote_variables
from ..passes.simplify import simplify
from ..targets import Target
from .grid.clearing import clear_only_what_is_written
from .grid.groups import over_groups
from .grid.histograms import keep_histograms
from .grid.polls import with_polls
from .grid.rows import over_rows
from .grid.spare_bins import with_spare_bins
from .grid.tallies import keep_tallies
from .grid.ungroup import needs_groups as needs_groups
from .grid.ungroup import without_groups
from .plan.plan import BLOCK_ROWS, TRIPS, Decision, Tail, Wishes
from .plan.search import Planner

_USUAL_GROUP = 256


@dataclass(eq=False)
class Planned(Kernel):
    """A vectorised kernel. Its slices count work-items fastest along `axis`."""

    axis: int = 0
    decisions: list[Decision] = field(default_factory=list)

    @property
    def cycles(self) -> float:
        """An estimate for one work-item."""
        return sum(decision.weight * decision.chosen.price.cycles for decision in self.decisions)

    @property
    def rows(self) -> int:
        """The rows that run together. A slice does best if it has a multiple of them."""
        plans = (decision.chosen.plan for decision in self.decisions)
        return max((BLOCK_ROWS if plan.blocks else plan.rows for plan in plans), default=1)

    @property
    def shortest_run(self) -> int:
        """The fewest work-items that vectors can take. A shorter slice runs them one at a time."""
        plans = (decision.chosen.plan for decision in self.decisions if decision.chosen.plan.along != TRIPS)
        return max(
            (plan.narrower or plan.lanes for plan in plans if plan.tail not in (Tail.MASKED, Tail.PREDICATED)),
            default=1,
        )


def vectorise(kernel: Kernel, target: Target, shape: Shape, wishes: Wishes) -> Planned:
    kernel = without_groups(kernel)
    planner, by_groups = Planner(target, wishes, shape), needs_groups(kernel)
    function, axis = (over_groups(planner, kernel), 0) if by_groups else over_rows(planner, kernel, shape)
    function, histograms = keep_histograms(
        keep_tallies(function, kernel.parameters, target),
        kernel.function,
        math.prod(kernel.local_size or ()) if by_groups else 1,
    )
    function = promote_variables(function)
    function = function.replaced_by(simplify(function, restructure=False))
    if not target.is_microcontroller:
        function = function.replaced_by(with_polls(function, kernel.function))
    function = function.replaced_by(with_spare_bins(function, histograms))
    group_items = math.prod(kernel.local_size or [_USUAL_GROUP]) if by_groups else 1
    function = function.replaced_by(clear_only_what_is_written(function, group_items))
    decisions = planner.finish()
    lanes = max((x.chosen.plan.lanes for x in decisions if x.chosen.plan.along != TRIPS), default=1)
    unit, remarks = "groups" if by_groups else "items", [*kernel.remarks, *planner.remarks]
    return Planned(kernel.name, kernel.parameters, function, kernel.local_size, unit, lanes, remarks, axis, decisions)
