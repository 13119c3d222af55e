"""Runs a body for the work-items of a run: by the plan that is chosen, or through the loops that they share out."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ...analysis.loops import defined_in
from ...ir import I64, PURE, Builder, Construct, Op, Rewriter, const
from ...passes.checks import emit_checked
from ...passes.simplify import simplify
from ..emit.loops import emit_run
from ..plan.search import Planner, Rival
from ..plan.trips import TRIPS_FROM_DATA
from ..prepare.runs import Run, RunBuilder
from ..prepare.strided_loops import Strided, strided_loops
from ..prepare.trim import Extent
from .cuts import Cutter
from .flat_tiles import FlatTiler
from .periods import Joiner

_LONGEST = 1 << 46
_PIECE = 1 << 20  # Trips, after which Ctrl-C gets its chance.


def run_items(planner: Planner, run: Run, rivals: Sequence[Rival] = ()) -> tuple[Run, Construct]:
    """Return the run that is taken, and the block of its code."""
    if max(run.lengths) > 1 and (strided := strided_loops(run.body)):
        b = run.b
        b.exit_if(b.le(run.stop, run.start), b.label)
        sharer = _Sharer(planner, run, strided)
        sharer.ops, sharer.span = b.ops, b.span
        sharer.inline(run.body, [run.start])
        return run, b.finish([])
    reshaper = _Reshaper(planner, run)
    choice = planner.choose(run, reshaper.rivals(rivals))
    return reshaper.whole(choice.candidates.run, emit_run(planner, choice))


class _Reshaper:
    """Offers each plain run that is priced in pieces and in periods too."""

    def __init__(self, planner: Planner, run: Run) -> None:
        self.planner = planner
        self.offers: list[Rival] = []
        self.wholes: dict[Run, tuple[Run, Callable[[Construct], Construct]]] = {}
        self._consider(run)

    def rivals(self, given: Sequence[Rival]) -> Iterator[Rival]:
        for rival in given:
            yield rival._replace(make=partial(lambda make: self._consider(make()), rival.make))
        while self.offers:
            yield self.offers.pop(0)

    def _consider(self, run: Run) -> Run:
        if run.tile or run.joins:
            return run
        cutter, joiner = Cutter(run), Joiner(run)
        run.has_regions = bool(cutter.tests)
        if cutter.cuts or cutter.tests:
            self.offers.append(Rival(partial(self._pieces, cutter), cutter.saves))
        if joiner.period:
            self.offers.append(Rival(partial(self._part, run, joiner.periods, joiner.with_ends), joiner.saves))
        return run

    def _pieces(self, cutter: Cutter) -> Run:
        run = cutter.run
        piece = self._part(run, cutter.piece, cutter.all_pieces)
        if run.is_row and self.planner.allows_tiles and (rows := cutter.as_rows()):
            tiler = FlatTiler(cutter, *rows)

            def with_pieces(tile: Construct) -> Construct:
                rest = self.planner.beside_tile(lambda choice: choice.candidates.run is piece)
                return tiler.all_rows(tile, emit_run(self.planner, rest))

            self.offers.append(Rival(partial(self._part, run, tiler.tile, with_pieces), tiler.saves))
        return piece

    def _part(self, whole: Run, make: Callable[[], Run], finish: Callable[[Construct], Construct]) -> Run:
        self.wholes[part := make()] = whole, finish
        return part

    def whole(self, chosen: Run, block: Construct) -> tuple[Run, Construct]:
        """Return the run that the chosen one is a part of, if any, with its block."""
        whole, finish = self.wholes.get(chosen, (chosen, None))
        return whole, finish(block) if finish else block


class _Sharer(Rewriter):
    """Runs the body once, as its first work-item would, but with the trips of all work-items in each strided loop."""

    def __init__(self, planner: Planner, run: Run, loops: dict[Op, Strided]) -> None:
        super().__init__()
        self.planner, self.whole, self.loops = planner, run, loops

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return emit_checked(self, op, args, () if op.name in PURE else self.whole.work_item(self, self.whole.start))

    def copy_construct(self, op: Construct) -> None:
        if not (strided := self.loops.get(op)):
            return super().copy_construct(op)
        own, copies, run = defined_in(op), dict(self.map), self.whole
        step, bound = (
            self.convert(self.recompute(value, lambda x: x not in own, copies), I64, saturate=True)
            for value in (strided.step, strided.bound)
        )
        first, width = self.convert(self.value(op.args[0]), I64, saturate=True), self.sub(run.stop, run.start)
        room, factor = min(op.params[0].type.max, _LONGEST), strided.factor
        is_small = self.and_(
            self.le(self.max(self.max(first, bound), step), room), self.le(self.mul(width, factor), step)
        )
        is_small = self.and_(is_small, self.eq(self.rem(step, factor), 0))
        never_wraps = self.lt(self.add(self.max(bound, first), step), room)
        with self.block() as done:
            with self.when(self.not_(self.and_(self.and_(is_small, never_wraps), self.le(0, first))), cold=True):
                with self.counting(const(I64, 0), width) as number:
                    self._alone(
                        op,
                        self.add(run.start, number),
                        self.add(self.value(op.args[0]), self.convert(self.mul(number, factor), op.args[0].type)),
                    )
                self.exit(done)
            length = self.sub(self.add(self.max(bound, -1), int(strided.inclusive)), first)
            length, step = self.div(self.add(length, factor - 1), factor), self.div(step, factor)
            # If the run is all of those that take turns, their trips together are one unbroken run.
            is_unbroken, whole = self.eq(width, step), const(I64, _PIECE)
            piece, pace = (self.select(is_unbroken, whole, value) for value in (width, step))
            with self.counting(const(I64, 0), length, pace, (0, 2 * _LONGEST)) as low:
                high = self.min(self.add(low, piece), length)
                self._trips(op, strided, first, step, Extent(low, high))

    def _alone(self, loop: Construct, index: Op, start: Op) -> None:
        """Run the loop as it stands, for one work-item."""
        inner = RunBuilder(loop)
        inner.ops, inner.map, inner.work_item = self.ops, dict(self.map), self.whole.work_item(self, index)
        inner.copy_construct(loop)
        inner.map[loop].args = (start,)

    def _trips(self, loop: Construct, strided: Strided, first: Op, step: Op, extent: Extent) -> None:
        run, maker, counter = self.whole, Rewriter(), loop.params[0]
        maker.map, maker.span = dict(self.map), loop.span
        with maker.function("trip") as body:
            distance = body.add_param(I64, (0, min(counter.type.max, _LONGEST) // strided.factor))
            maker.map[counter] = maker.convert(maker.add(first, maker.mul(distance, strided.factor)), counter.type)
            maker.copy_region(strided.region)

        def work_item(b: Builder, index: Op) -> Sequence[Op]:
            return run.work_item(b, b.add(run.start, b.rem(index, step)))

        self.planner.remarks.append((loop.span, "the work-items take turns in this loop, so its trips run in order"))
        lengths = [*run.lengths, 3 * max(run.lengths) + 5]
        trips = Run(simplify(body, unroll=False), extent, work_item, run.along, lengths)
        with self.planner.repeating(TRIPS_FROM_DATA):
            self.append(run_items(self.planner, trips)[1])
