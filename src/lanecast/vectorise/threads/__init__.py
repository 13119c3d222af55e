"""Plans for a GPU: which work-items each thread runs, or how many threads run each work-item.

A warp already runs its threads as the lanes of a vector, with masks of its own. So these plans make no vector code.
They put neighbouring indices side by side in one thread's scalar code, where their accesses merge.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ...analysis import memory
from ...analysis.affine import Steps
from ...analysis.divergence import Divergence
from ...analysis.own_rows import walks_own_row
from ...analysis.uses import sources
from ...analysis.waiting import may_wait
from ...diagnostics import Span
from ...ir import Construct, Kernel, Op, walk
from ...ir.nodes import Tile
from ...lazy import cached_property
from ...passes.inline import Shape
from ...passes.promote import promote_variables
from ...passes.wide_accesses import WIDEST_ACCESS, merge_accesses
from ...passes.zero_memory import zero_memory
from ...targets import Target
from .. import Planned, needs_groups
from ..plan.plan import Decision, Offer, Plan, Price, Wishes
from ..plan.search import Planner
from ..plan.trips import guess_trips
from ..prepare.runs import Form
from .bodies import Body
from .prices import THREAD, WARP, Bill
from .survey import ITEM_CLASSES, TALLEST_TILE, TRIP_CLASSES, WIDEST_TILE, Findings, survey, without_checks
from .teams import Teams
from .tiles import Tiles, fast_form

_MOST_OPERATIONS = 20_000  # In a tile, before it is simplified.
_INSTRUCTIONS_THAT_DOUBLE_A_PRICE = 12_000
_THREADS_TO_FILL_A_GPU = 1 << 15
_SHORT_THREAD = 800  # Cycles. However few such threads there are, the launch itself takes longer.
_MANY_ACCESSES = 8  # With more, neighbours are likely to share their loads, and a wider tile shares more.
_TEAMS = dict(zip(TRIP_CLASSES[1:], (8, WARP), strict=True))  # By the trips that they share.
_ONE_THREAD_EACH = Plan()


def over_threads(kernel: Kernel, target: Target, findings: Findings, wishes: Wishes, alignment: int) -> Planned:
    """The address of every buffer is a multiple of `alignment`."""
    settled = survey(kernel).usual if findings.settled is None else findings.settled
    kernel = zero_memory(replace(kernel, function=without_checks(kernel.function, set(settled))))
    plans, planner = _Plans(kernel, target, findings, alignment), Planner(target, wishes, Shape())
    if wishes.seed is not None:
        legal, widest = plans.legal(with_any_rows=True), wishes.lanes or WIDEST_TILE
        priced = [planner.wished([plan for plan in legal if plan.lanes <= widest and plan.rows <= findings.tall])]
    elif wishes.lists_all:
        priced = plans.legal()
    else:
        others = plans.legal() if wishes.plans or wishes.lanes else []
        priced = [*plans.likely(), *(plan for plan in others if plan in wishes.plans or plan.lanes == wishes.lanes)]
    offers = sorted(map(plans.offer, dict.fromkeys(priced)), key=lambda offer: offer.price.total)
    plan = planner.wished([offer.plan for offer in offers])
    chosen = next(offer for offer in offers if offer.plan == plan)
    decision = Decision(kernel.function.span, chosen, offers, plans.refusals, partial(plans.shares, plan), 1)
    tile = Tile(plan.lanes, plan.rows, plan.threads) if plan != _ONE_THREAD_EACH else None
    planned = replace(kernel, function=plans.function(plan), lanes=plan.lanes, tile=tile)
    return Planned(**vars(planned), decisions=[decision])


def _objection(kernel: Kernel) -> str | None:
    """Return why each work-item must be a thread."""
    body = kernel.function.body
    if needs_groups(kernel):
        return "the kernel uses its groups"
    if any(buffer.space == "private" for buffer in memory.buffers(body)):
        return "each work-item has private arrays"
    if any(op.name in ("intrinsic", "fence") for op in walk(body)) or may_wait(body):
        return "the order of its accesses may matter to other work-items"
    return None


class _Plans:
    """A plan's price is read from its code, so only the likely ones are made."""

    def __init__(self, kernel: Kernel, target: Target, findings: Findings, alignment: int) -> None:
        self.kernel, self.target, self.findings, self.alignment = kernel, target, findings, alignment
        self.refusals = [f"one thread for each work-item: {reason}"] if (reason := _objection(kernel)) else []
        self.body = Body(kernel.function, findings)
        self.length = sum(1 for _ in walk(kernel.function.body))
        self._tiles: dict[Plan, Tiles] = {}
        self._bills: dict[Plan, Bill] = {}

    def legal(self, with_any_rows: bool = False) -> list[Plan]:
        if self.refusals:
            return [_ONE_THREAD_EACH]
        tallest = TALLEST_TILE if self.body.ids[1] and (with_any_rows or self._shares_rows) else 1
        shapes = ((lanes, rows) for lanes in _powers(WIDEST_TILE) for rows in _powers(tallest))
        tiles = [_tile(lanes, rows) for lanes, rows in shapes if lanes * rows * self.length <= _MOST_OPERATIONS]
        return [_ONE_THREAD_EACH, *tiles, *(map(_team, _TEAMS.values()) if self._teams else ())]

    def likely(self) -> Iterator[Plan]:
        """The widest tile makes 16 bytes of the narrowest access. Where that loses, a narrower one is tried."""
        yield _ONE_THREAD_EACH
        findings = self.findings
        if not self.refusals and self._trips and self._teams:
            yield _team(_TEAMS[self._trips])
        elif not self.refusals and findings.items and not self._has_uneven_loops:
            steps, legal = Steps(self.body.function.params[0]), self.legal()
            paces = [abs(steps.of(op.args[1]) or WIDEST_ACCESS) for op in _accesses(self.body.function)]
            widest = self.alignment // min([self.alignment, *(pace & -pace for pace in paces)])
            widest *= 2 if len(paces) > _MANY_ACCESSES and widest > 1 else 1
            rows = min(findings.tall, max(findings.items // (WIDEST_TILE * _THREADS_TO_FILL_A_GPU), 1))
            fitting = [x for x in legal if x.interior and x.lanes <= min(widest, findings.wide) and x.rows <= rows]
            while fitting:
                yield (plan := fitting[-1])
                if self.offer(plan).price.total < self.offer(_ONE_THREAD_EACH).price.total:
                    break
                fitting = [x for x in fitting if 1 < x.lanes <= plan.lanes // 4 and x.rows == 1]

    @property
    def _has_uneven_loops(self) -> bool:
        """A tile would run such a loop for one work-item after another, which gains nothing."""
        function = self._form.body
        return any(op.name == "loop" for op in Divergence(function, function.params).divergent)

    @cached_property
    def _form(self) -> Form:
        return fast_form(self.body.function)

    @cached_property
    def _shares_rows(self) -> bool:
        """Whether two rows together make fewer loads from addresses that move along x than they do apart."""

        def loads(rows: int) -> int:
            code = Tiles(self.body, self._form, 1, rows, alignment=1).code
            return sum(op.name == "load" and code.params[0] in sources(op.args[1:]) for op in code.body)

        return self.length * 2 <= _MOST_OPERATIONS and loads(2) < 2 * loads(1)

    @cached_property
    def _own_rows(self) -> list[str]:
        loops = (op for op in walk(self.kernel.function.body) if isinstance(op, Construct) and op.name == "loop")
        return [str(loop.span) for loop in loops if walks_own_row(loop)]

    @cached_property
    def _trips(self) -> int:
        known = dict(self.findings.trips)
        return max([known.get(name, TRIP_CLASSES[-1]) for name in self._own_rows], default=0)

    @cached_property
    def _teams(self) -> Teams | None:
        can_shuffle = self.target.gpu and self.target.gpu.warps
        teams = Teams(self.body, self._own_rows) if can_shuffle and self._own_rows else None
        return teams if teams and teams.loops else None

    def _tiled(self, plan: Plan) -> Tiles:
        if plan not in self._tiles:
            self._tiles[plan] = Tiles(self.body, self._form, plan.lanes, plan.rows, self.alignment)
        return self._tiles[plan]

    def _bill(self, plan: Plan) -> Bill:
        """That of a team is for its first loop, which is what the work-item's time goes into."""
        if plan not in self._bills:
            code = self._teams.loops[0].body if plan.inner_loops and self._teams else self.body.function
            tiles = self._tiled(plan) if plan.interior else None
            self._bills[plan] = Bill(tiles.code, tiles.x, plan.lanes) if tiles else Bill(code, code.params[0], 1)
        return self._bills[plan]

    def shares(self, plan: Plan) -> dict[Span, float]:
        return self._bill(plan).shares()

    def offer(self, plan: Plan) -> Offer:
        bill, items = self._bill(plan), plan.lanes * plan.rows
        if plan.inner_loops and self._teams:
            trips = guess_trips(self._teams.loops[0].loop)[0] / self._teams.trips_at_once(self._teams.loops[0])
            return Offer(plan, Price(trips * bill.total, setup=THREAD * math.log2(plan.threads)))
        threads = max(self.findings.items, ITEM_CLASSES[1]) / items
        is_too_few = items > 1 and threads < _THREADS_TO_FILL_A_GPU and bill.total > _SHORT_THREAD
        price = Price(bill.total / (1 if is_too_few else items), setup=THREAD / items)
        return Offer(plan, price._replace(size=price.total * bill.instructions / _INSTRUCTIONS_THAT_DOUBLE_A_PRICE))

    def function(self, plan: Plan) -> Construct:
        if plan.inner_loops and self._teams:
            return self._teams.function(plan.threads, self.alignment)
        if plan.interior:
            return promote_variables(self._tiled(plan).function())
        return merge_accesses(self.kernel.function, self.alignment)


def _tile(lanes: int, rows: int) -> Plan:
    return Plan(lanes=lanes, rows=rows, interior=True)


def _team(threads: int) -> Plan:
    return Plan(threads=threads, inner_loops=True)


def _powers(most: int) -> list[int]:
    return [1 << power for power in range(most.bit_length())]


def _accesses(function: Construct) -> list[Op]:
    return [op for op in walk(function.body) if op.name in ("load", "store")]
