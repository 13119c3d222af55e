"""Offers the planner a run whose body does a whole period, where the kernel divides its index by a small constant.

In `out[i] = in[i] * gain[i % 3]`, each lane then does one pixel, and every remainder is a constant.
"""

from ...analysis.linear import linear
from ...ir import I64, Construct, Op, Rewriter, const, walk
from ...passes.checks import emit_checked
from ...passes.simplify import simplify
from ..prepare.runs import Run
from ..prepare.trim import Extent

LONGEST_PERIOD = 11
_MOST_OPERATIONS = 600


class Joiner:
    """`shifts` has each division by the `period`, with what its dividend adds to the index."""

    def __init__(self, run: Run) -> None:
        self.run, self.index, self.period = run, run.body.params[0], 0
        self.shifts: dict[Op, int] = {}
        ops = list(walk(run.body.body))
        for op in (op for op in ops if op.name in ("div", "rem") and op.type.is_int):
            form, divisor = linear(op.args[0]), op.args[1].constant or 0
            is_exact = form.terms == {self.index: 1} and form.range[0] >= 0 and op.type.holds(form.range)
            if is_exact and 1 < divisor <= LONGEST_PERIOD and self.period in (0, divisor):
                self.period, self.shifts[op] = divisor, form.constant
        is_plain = not any(op.name == "collective" for op in ops) and self.index.range[0] == 0
        if not is_plain or self.period * len(ops) > _MOST_OPERATIONS or max(run.lengths) < 2 * self.period:
            self.period = 0

    def periods(self) -> Run:
        """Return the run of the whole periods."""
        run, b, period = self.run, self.run.b, self.period
        first, last = b.div(b.add(run.start, period - 1), period), b.div(run.stop, period)
        self.extent = Extent(first, b.max(first, last))
        for end in self.extent[:2]:
            end.range = 0, self.index.range[1] // period + 2
        maker = _InTurn(self)
        with maker.function(run.body.attr) as body:
            maker.number = body.add_param(I64, (0, self.index.range[1] // period))
            for maker.place in range(period):
                maker.inline(run.body, [maker.add(maker.mul(maker.number, period), maker.place)])
        return Run(
            simplify(body, unroll=False),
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
        return self.convert(self.add(self.number, more), op.type) if op.name == "div" else const(op.type, rest)
