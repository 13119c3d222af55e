"""Runs a body over a run of indices: a vector loop over its interior, and one scalar loop for both edges."""

from collections.abc import Sequence
from functools import reduce

from ..analysis import memory
from ..diagnostics import Span
from ..ir import ACCESSES, BOOL, I32, I64, Buffer, Construct, Op, Range, Rewriter, Type, Variable, const, walk
from ..ir.pointers import ZERO
from ..passes.checks import ExplicitChecks
from ..passes.promote import promote_variables
from ..passes.simplify import simplify
from ..targets import Target
from .coarsen import choose_factor, coarsen
from .flatten import flatten
from .folds import fold_lanes, neutral
from .guards import split_guards
from .interior import Interior
from .lane_count import choose_lanes
from .lanes import Setting, WorkItem
from .private_memory import Copies
from .scalarise import scalarise
from .unroll import unroll_loops
from .widen import widen

_VECTORS_WORTH_SOLVING_FOR = 4


class Sweeper(Rewriter):
    """A body is a function of an index. It may use values of the function being built. Its results are folded.

    `folds` names the operation for each result, which is commutative and associative.
    """

    def __init__(self, target: Target, lanes: int | None, row_lanes: int = 0) -> None:
        super().__init__()
        self.target, self.forced_lanes, self.row_lanes = target, lanes, row_lanes
        self.most_lanes = 1
        self.remarks: list[tuple[Span, str]] = []

    def sweep(
        self,
        body: Construct,
        start: Op,
        stop: Op,
        work_item: WorkItem,
        is_whole_kernel: bool = False,
        folds: Sequence[str] = (),
    ) -> list[Op]:
        longest = body.params[0].range[1] + 1
        length = stop.constant if start.constant == 0 else None
        lanes, reason = choose_lanes(body, self.target, self.forced_lanes)
        if is_whole_kernel and 0 < self.row_lanes < lanes:
            lanes, reason = self.row_lanes, "the rows are short"
        lanes = min(lanes, 1 << max(length or longest, 1).bit_length() - 1)
        self.report(body, lanes, reason)
        sums = [self._fold_into(name, result.type) for name, result in zip(folds, body.results, strict=True)]
        if lanes == 1:
            self.one_by_one(body, start, stop, work_item, sums)
        else:
            setting = Setting(self.target, lanes, work_item, self.remarks, is_whole_kernel)
            self._vectorised(body, start, stop, length, setting, sums)
        return [self.get(total) for total in sums]

    def report(self, body: Construct, lanes: int, reason: str) -> None:
        self.most_lanes = max(self.most_lanes, lanes)
        self.remarks.append((body.span, f"{lanes} at a time: {reason}"))

    def one_by_one(
        self,
        body: Construct,
        start: Op,
        stop: Op,
        work_item: WorkItem,
        sums: Sequence[Variable] = (),
        step: Op | int = 1,
    ) -> None:
        low, high = body.params[0].range
        reach = step if isinstance(step, int) else step.range[1]
        with self.counting(start, stop, step, (low, high + reach)) as index:
            self._add(sums, self.inline(ExplicitChecks(work_item(self, index)).run(body), [index]))

    def _fold_into(self, name: str, type: Type) -> Variable:
        """The variable has the name of its operation."""
        return self.variable(name, neutral(name, type))

    def _add(self, sums: Sequence[Variable], values: Sequence[Op]) -> None:
        for total, value in zip(sums, values, strict=True):
            self.set(total, self.binary(total.name, self.get(total), value))

    def _vectorised(
        self, body: Construct, start: Op, stop: Op, length: int | None, setting: Setting, sums: list[Variable]
    ) -> None:
        lanes, indices = setting.lanes, body.params[0].range
        even = length if length and not length % lanes else 0
        is_short = (length or indices[1] + 1) < _VECTORS_WORTH_SOLVING_FOR * lanes
        fast, interiors = self._specialised(body, setting, solves=bool(sums) or not is_short)
        fast = unroll_loops(fast, self.target, lanes)
        may_repeat = _may_repeat(fast)
        may_coarsen = may_repeat and all(total.name == "add" for total in sums)
        factor, aligned = choose_factor(fast, self.target, lanes) if may_coarsen else (1, False)
        if factor > 1:
            self.remarks.append((body.span, f"each lane does {factor} neighbours"))
            fast, setting = coarsen(fast, factor, aligned), setting._replace(lanes=lanes // factor, step=factor)
        wide, period = widen(split_guards(_with_lane_copies(fast, lanes)), setting)
        period = max(period, factor if aligned else 1)
        unit = lanes if not may_repeat else max(period, factor) if sums else period
        if even and (is_short or not interiors):
            is_usual = reduce(self.and_, (interior.covers(self, even) for interior in interiors), const(BOOL, 1))
        elif not interiors and indices == (0, lanes - 1):
            is_usual, even = self.eq(self.sub(stop, start), lanes), lanes
        else:
            is_usual = None
        if is_usual:
            with self.block() as done:
                with self.when(self.not_(is_usual), cold=True):
                    self.one_by_one(body, start, stop, setting.work_item, sums)
                    self.exit(done)
                self._whole_vectors(wide, even, lanes, indices, sums)
            return
        low, high = start, stop
        for interior in interiors:
            low, high = interior.solve(self, low, high)
        low = self.and_(self.add(low, period - 1), -period)
        # The last vector may overlap the one before, if running an index twice does no harm.
        room = self.and_(self.sub(high, low), -unit)
        position = self.variable("position", start)
        limit = self.variable("limit", self.select(self.lt(room, lanes), stop, low))
        with self.loop(bounded=True) as loop:
            self.one_by_one(body, self.get(position), self.get(limit), setting.work_item, sums)
            self.exit_if(self.eq(self.get(limit), stop), loop)
            self._vector_loop(wide, low, self.add(low, self.sub(room, lanes)), lanes, indices, sums, may_repeat)
            self.set(position, self.add(low, room))
            self.set(limit, stop)

    def _specialised(self, body: Construct, setting: Setting, solves: bool) -> tuple[Construct, list[Interior]]:
        """Return the body for the vectors, and the interiors that it is right in."""
        fast = scalarise(body)
        if not solves:
            return simplify(fast), []
        interiors = [Interior(fast, branches=setting.is_whole_kernel)]
        fast = simplify(interiors[0].specialised())
        if (flat := flatten(fast)) and (interior := Interior(flat, branches=False)).settles_loads():
            fast, interiors = simplify(interior.specialised()), [*interiors, interior]
        return fast, [interior for interior in interiors if interior.bounds or interior.truths]

    def _whole_vectors(self, wide: Construct, length: int, lanes: int, indices: Range, sums: list[Variable]) -> None:
        if length > lanes:
            self._vector_loop(wide, ZERO, const(I64, length - lanes), lanes, indices, sums)
        else:
            parts = zip(sums, self.inline(wide, [ZERO]), strict=True)
            self._add(sums, [fold_lanes(self, total.name, part) for total, part in parts])

    def _vector_loop(
        self,
        wide: Construct,
        first: Op,
        last: Op,
        lanes: int,
        indices: Range,
        sums: list[Variable],
        overlaps: bool = False,
    ) -> None:
        """The test is at the end, so the body is sure to run and its fixed loads can be hoisted."""
        position = self.variable("first", first, (indices[0], max(indices[1] + 1 - lanes, indices[0])))
        reached = self.variable("reached", first)  # Only the next index leaves the loop, which saves a copy in it.
        partial = [self._fold_into(total.name, result.type) for total, result in zip(sums, wide.results, strict=True)]
        # After an overlapping vector, the lanes that were counted twice get their earlier sums back.
        repeated = self.variable("repeated", const(I32, 0))
        earlier = [self.variable("earlier", const(result.type, 0)) for result in wide.results]
        with self.loop(bounded=True) as twice:
            with self.loop(bounded=True) as loop:
                index = self.get(position)
                self._add(partial, self.inline(wide, [index]))
                self.set(reached, self.add(index, lanes))
                with self.when(self.lt(last, self.get(reached)), cold=True):
                    self.exit(loop)
                self.set(position, self.get(reached))
            overlap = self.convert(self.sub(self.get(reached), last), I32)
            self.exit_if(self.eq(overlap, lanes) if overlaps else const(BOOL, 1), twice)
            self.set(repeated, overlap)
            for before, vector in zip(earlier, partial, strict=True):
                self.set(before, self.get(vector))
            self.set(position, last)
        for total, before, vector in zip(sums, earlier, partial, strict=True):
            offsets = const(vector.type.with_lane(I32), range(0, lanes, lanes // vector.type.lanes))
            is_repeated = self.lt(offsets, self.splat(self.get(repeated), vector.type))
            kept = self.select(is_repeated, self.get(before), self.get(vector))
            self._add([total], [fold_lanes(self, total.name, kept)])


def _may_repeat(body: Construct) -> bool:
    ops = list(walk(body.body))
    if any(op.name == "atomic" for op in ops):
        return False
    read = {op.args[0].attr for op in ops if op.name == "load" and op.args[0].attr.space != "private"}
    return not any(memory.may_overlap(a, b) for a in read for b in memory.written(body.body))


class _LaneCopier(Rewriter):
    def __init__(self, copies: dict[Buffer, Copies], lane: Op) -> None:
        super().__init__()
        self.copies, self.lane = copies, lane

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name in ACCESSES and args[0].attr in self.copies:
            copies = self.copies[args[0].attr]
            if op.name == "clear" and copies.clears_together:
                return copies.clear_all(self)
            return copies.access(self, op, args, self.value(self.lane))
        return super().rewrite(op, args)


def _with_lane_copies(body: Construct, lanes: int) -> Construct:
    copies = {x: Copies(x, body.body, lanes) for x in memory.buffers(body.body) if x.space == "private"}
    if not copies:
        return body
    return simplify(
        promote_variables(_LaneCopier(copies, body.add_param(I64, (0, lanes - 1))).run(body)), restructure=False
    )
