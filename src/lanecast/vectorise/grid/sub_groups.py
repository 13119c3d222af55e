"""Runs each sub-group as one vector, so that its shuffles, votes and reductions are operations on registers.

Its lanes must go in step. So the only plans are those with one whole vector, and no index ever runs by itself.
"""

from collections.abc import Sequence

from ...analysis.divergence import Divergence, differing_ids
from ...analysis.linear import Linear, linear
from ...analysis.waiting import may_wait
from ...ir import I64, PURE, VOID, Builder, Construct, Op, Region, Rewriter, const, walk
from ...ir.pointers import ZERO
from ..emit.builder import Setting
from ..emit.masks import widen
from ..plan.candidates import Candidates, with_size
from ..plan.plan import AXES, Offer, Plan, Price
from ..plan.search import Choice, Planner
from ..prepare.runs import Form, Run, WorkItem
from ..prepare.solver import covers
from ..prepare.split_guards import split_guards
from ..prepare.trim import Extent
from .private_memory import with_lane_copies

_MOST_OPERATIONS = 20_000


def has_collectives(region: Region) -> bool:
    return any(op.name == "collective" for op in walk(region))


def hinders_lanes(function: Construct) -> bool:
    """Return whether a kernel has sub-groups, and also code that must run one work-item at a time."""
    names = [op.name for op in walk(function.body)]
    return "collective" in names and ("intrinsic" in names or len(names) > _MOST_OPERATIONS or may_wait(function.body))


def set_loops_apart(function: Construct) -> Construct:
    """Put barriers between the collectives and the loops that have none, so that those get plans of their own."""
    return _Separator(function).run(function) if has_collectives(function.body) else function


class _Separator(Rewriter):
    def __init__(self, function: Construct) -> None:
        super().__init__()
        effects = {op for op in walk(function.body) if not isinstance(op, Construct) and op.name not in PURE}
        self.divergent = Divergence(function, differing_ids(function), effects.__contains__).divergent
        self.is_whole_group = True

    def copy_construct(self, op: Construct) -> None:
        outer = self.is_whole_group
        self.is_whole_group &= op not in self.divergent
        super().copy_construct(op)
        self.is_whole_group = outer

    def copy_region(self, region: Region) -> None:
        if not (self.is_whole_group and has_collectives(region)):
            return super().copy_region(region)
        earlier = None
        for op in region:
            is_together = has_collectives([op])
            if is_together or any(inner.name == "loop" for inner in walk([op])):
                if earlier not in (None, is_together):
                    self.emit("barrier", VOID)
                earlier = is_together
            if op.name == "barrier":
                earlier = None
            super().copy_region([op])


def split_at_bit(b: Builder, name: str, args: tuple[Op, ...]) -> Op | None:
    """Make `(16 * number + lane) >> 4` the number, which all lanes share, and `& 15` of it the lane."""
    k = args[1].constant if name in ("shr", "and") and not args[0].type.is_vector else None
    if not k or k < 0 or (k >= args[0].type.bits if name == "shr" else k & k + 1):
        return None
    form, unit = linear(args[0]), 1 << k if name == "shr" else k + 1
    high = Linear({x: f // unit for x, f in form.terms.items() if not f % unit}, form.constant // unit)
    low = form.plus(high, -unit)
    if not (high.terms and args[0].type.holds(form.range) and 0 <= low.range[0] <= low.range[1] < unit):
        return None
    return (high if name == "shr" else low).build(b, args[0].type)


def in_lanes(planner: Planner, body: Construct, work_item: WorkItem, setup: Sequence[Op]) -> Construct:
    """Return a block that runs a body for all the lanes of one sub-group."""
    lanes = body.params[0].range[1] + 1
    meeting = next(op for op in walk(body.body) if op.name == "collective").attr._replace(what="barrier")
    body.body.insert(0, Op("collective", VOID, (), meeting, body.span))  # It keeps the run from being shortened.
    run = Run(body, Extent(ZERO, const(I64, lanes)), work_item, AXES[0], [lanes], setup)
    candidates, b = Candidates(run, planner.target), run.b
    plain = Plan(lanes=lanes)
    offers = [_offer(candidates, plan, plain) for plan in (plain, plain._replace(interior=True))]
    plan = planner.decide([Choice(offer, candidates) for offer in offers]).offer.plan

    def one_vector(form: Form) -> None:
        setting = Setting(planner.target, lanes, work_item, planner.remarks)
        b.inline(widen(split_guards(with_lane_copies(form.body, lanes)), setting)[0], [ZERO])

    if plan.interior:
        form, is_inside = candidates.form(plan), run.forms_hold
        for interior in form.interiors:
            is_inside = b.and_(is_inside, covers(b, interior, run.start, run.stop))
        with b.when(is_inside):
            one_vector(form)
            b.exit(b.label)
    one_vector(candidates.form(plain))
    return b.finish([])


def _offer(candidates: Candidates, plan: Plan, plain: Plan) -> Offer:
    """A sub-group that is not wholly in the interior runs the plain code, so that is always there."""
    form, lanes = candidates.form(plan), plan.lanes
    size = sum(candidates.profile(candidates.form(each).body, lanes).size(lanes) for each in {plan, plain})
    cycles = candidates.profile(form.body, lanes).cycles(lanes)
    return Offer(plan, with_size(Price(cycles / lanes, setup=candidates.setup(form) / lanes), size))
