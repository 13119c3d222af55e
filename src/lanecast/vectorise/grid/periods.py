"""Offers the planner a run whose body does a whole period, where the kernel divides its index by a small constant.

In `out[i] = in[i] * gain[i % 3]`, each lane then does one pixel, and every remainder is a constant.
"""

from ...analysis.linear import linear
from ...ir import I64, Construct, Op, Rewriter, const, walk
from ...passes.checks import emit_checked
from ...passes.simplify import simplify
from ..emit.ways import Way
from ..plan.search import Choice
from ..prepare.coarsen import PHASES
from ..prepare.runs import Run
from ..prepare.trim import Extent

LONGEST_PERIOD = 11
_MOST_OPERATIONS = 600


def divisor_of(op: Op) -> int:
    """Return the constant that an operation divides by, or takes the remainder of, or else zero."""
    if op.name not in ("div", "rem", "shr", "and") or op.type.bits < 8 or not op.type.is_int:
        return 0
    number = op.args[1].constant or 0
    if op.name == "and":
        return 0 if number & number + 1 else number + 1
    return 1 << number % op.type.bits if op.name == "shr" else number


class Joiner:
    """`shifts` has each division by the `period`, with what its dividend adds to the index."""

    def __init__(self, run: Run) -> None:
        self.run, self.index, self.period = run, run.body.params[0], 0
        self.shifts: dict[Op, int] = {}
        ops = list(walk(run.body.body))
        for op in ops:
            if 1 < (divisor := divisor_of(op)) <= LONGEST_PERIOD and self.period in (0, divisor):
                form = linear(op.args[0])
                if form.terms == {self.index: 1} and form.range[0] >= 0 and op.type.holds(form.range):
                    self.period, self.shifts[op] = divisor, form.constant
        is_plain = not any(op.name == "collective" for op in ops) and self.index.range[0] == 0
        if not is_plain or self.period * len(ops) > _MOST_OPERATIONS or max(run.lengths) < 2 * self.period:
            self.period = 0

    def saves(self, best: Choice) -> float:
        """Shuffles deal with a power of two as well, unless it steers a loop or an address that they cannot follow."""
        plan, candidates = best.offer.plan, best.candidates
        if self.period.bit_count() > 1 or plan.lanes == 1:
            return 1
        profile = candidates.profile(candidates.form(plan).body, plan.lanes)
        has_uneven_loop = any(op.name == "loop" for op in profile.divergent)
        return has_uneven_loop or any(way != Way.WIDE for way in profile.ways.values())

    def periods(self) -> Run:
        """Return the run of the whole periods."""
        run, b, period = self.run, self.run.b, self.period
        first, last = b.div(b.add(run.start, period - 1), period), b.div(run.stop, period)
        reach = 0, self.index.range[1] // period + 2
        first, last = (b.get(b.variable("end", end, reach)) for end in (first, b.max(first, last)))
        self.extent = Extent(first, last)
        maker = _InTurn(self)
        with maker.function(run.body.attr) as body:
            maker.number = body.add_param(I64, (0, self.index.range[1] // period))
            for maker.place in range(period):
                maker.inline(run.body, [maker.add(maker.mul(maker.number, period), maker.place)])
        return Run(
            simplify(body, PHASES),
            self.extent,
            lambda b, number: run.work_item(b, b.mul(number, period)),
            run.along,
            [max(length // period, 1) for length in run.lengths],
            is_row=run.is_row,
            origins=run.origins,
            joins=period,
        )

    def with_ends(self, periods: Construct) -> Construct:
        """Return the block of the whole run. The indices before and after the whole periods go one by one."""
        run, b = self.run, self.run.b
        low, high = (b.min(b.mul(end, self.period), run.stop) for end in self.extent[:2])
        b.append(periods)
        with b.counting(const(I64, 0), b.add(b.sub(low, run.start), b.sub(run.stop, high))) as count:
            index = b.add(run.start, count)
            b.run_one(run.body, b.select(b.lt(index, low), index, b.add(index, b.sub(high, low))), run.work_item)
        return b.finish([])


class _InTurn(Rewriter):
    """Copies the body for one `place` in the period with this `number`. A fault names that place's work-item."""

    def __init__(self, joiner: Joiner) -> None:
        super().__init__()
        self.joiner, self.span = joiner, joiner.run.body.span
        self.number, self.place = joiner.index, 0

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        joiner = self.joiner
        if op not in joiner.shifts:
            return emit_checked(self, op, args, joiner.run.work_item(self, self.value(joiner.index)))
        more, rest = divmod(self.place + joiner.shifts[op], joiner.period)
        return const(op.type, rest) if op.name in ("rem", "and") else self.convert(self.add(self.number, more), op.type)
