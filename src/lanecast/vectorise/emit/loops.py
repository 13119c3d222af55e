"""Makes the loops of a plan: fast ones over the interior of a run, and one scalar loop for whatever they leave.

The scalar loop is the body as it stands, with all its checks. So a fault is always found by exact code.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from typing import NamedTuple

from ...analysis import ranges
from ...ir import BOOL, I32, I64, U8, VOID, Builder, Construct, Op, Rewriter, Variable, const, walk
from ...ir.pointers import ZERO
from ...ir.tallies import is_sum
from ...lazy import cached_property
from ...passes.simplify import simplify
from ..folds import as_parts, neutral, parts_type
from ..grid.private_memory import with_lane_copies
from ..plan.legality import adds_up, may_repeat, spans_in_place
from ..plan.plan import LONG_RUN, Tail
from ..plan.search import Choice, Planner, run_of_trips
from ..prepare.coarsen import coarsen
from ..prepare.inner_loops import InnerLoop
from ..prepare.nests import nests_around
from ..prepare.runs import Covered, Run, WorkItem
from ..prepare.solver import covers, solve
from ..prepare.split_guards import split_guards
from ..prepare.version_loops import version_loops
from .builder import Setting
from .masks import widen
from .nests import LoopReplacer, nest_in_lanes
from .predicated import predicated_loop
from .spreads import Spreads
from .tallies import summing_from

_LONGEST_FAST_LOOP = 1 << 32  # Cycles.


def emit_run(planner: Planner, choice: Choice) -> Construct:
    """Return a block that runs a body for all its indices, and gives the parts of the totals of its results."""
    return _Emitter(planner, choice).block()


def as_it_stands(run: Run) -> Construct:
    """Return a block that runs a body with no results one index at a time, with all its checks."""
    with run.b.counting(run.start, run.stop) as index:
        run.b.run_one(run.body, index, run.work_item)
    return run.b.finish([])


class _Vector(NamedTuple):
    """`code` runs `lanes` indices, from a first one that is a multiple of `period`."""

    code: Construct
    lanes: int
    period: int


class _Emitter:
    def __init__(self, planner: Planner, choice: Choice) -> None:
        self.planner, self.choice, self.plan = planner, choice, choice.offer.plan
        self.run = run = choice.candidates.run
        self.b, self.form, self.indices = run.b, choice.candidates.form(self.plan), run.body.params[0].range
        self.b.span = run.body.span
        # Each variable has the name of its operation.
        folds = zip(run.folds, run.body.results, strict=True)
        reach = ranges.union(run.start.range, run.stop.range)
        # The first index that the fast code has left.
        self.position = run.tile.high if run.tile else self.b.variable("position", run.start, reach)
        self.way_out, self._may_give_up = Construct("block"), False
        self.totals = [self.b.variable(x, neutral(x, parts_type(result.type, planner.target))) for x, result in folds]

    def block(self) -> Construct:
        run, plan = self.run, self.plan
        if plan.skips:
            assert run.thinned
            self._one_by_one(run.thinned.body, run.thinned.start, run.stop, run.thinned.step)
        elif plan.tail == Tail.PREDICATED:
            self._predicated()
        elif plan.narrower == 1:
            self._in_nests()
        elif plan.lanes > 1:
            self._in_vectors()
        elif plan.interior:
            self._in_scalars()
        else:
            self._one_by_one(run.body, run.start, run.stop)
        return self.b.finish([self.b.get(total) for total in self.totals])

    def _add(self, totals: Sequence[Variable], values: Sequence[Op]) -> None:
        for total, value in zip(totals, values, strict=True):
            self.b.set(
                total, self.b.binary(total.name, self.b.get(total), as_parts(self.b, total.name, value, total.type))
            )

    def _one_by_one(self, body: Construct, start: Op, stop: Op, step: Op | int = 1) -> None:
        b, reach = self.b, step if isinstance(step, int) else step.range[1]
        if (start.constant, stop.constant) == (0, 1):
            return self._add(self.totals, b.run_one(body, start, self.run.work_item))
        in_parts = [total for total in self.totals if total.type.is_vector]
        with b.when(b.lt(start, stop)) if in_parts else nullcontext():
            sums = {total: b.variable(total.name, neutral(total.name, total.type.lane)) for total in in_parts}
            with b.counting(start, stop, step, (self.indices[0], self.indices[1] + reach)) as index:
                self._add([sums.get(total, total) for total in self.totals], b.run_one(body, index, self.run.work_item))
            if self.run.is_loop and body is self.run.body:
                b.ops[-1].attr = None  # It may run for long, and must then look out for Ctrl-C.
            self._add(in_parts, [b.get(each) for each in sums.values()])

    # Where the fast code runs

    @property
    def _has_borders(self) -> bool:
        is_alone = self.run.is_row and (self.run.start.constant, self.run.stop.constant) == (0, 1)
        return not is_alone and any(interior.affine.borders for interior in self.form.interiors)

    def _may_run_fast(self) -> Op:
        """Ctrl-C cannot stop a fast loop. The launcher keeps the runs of work-items short, but not those of trips."""
        b, run = self.b, self.run
        most = int(_LONGEST_FAST_LOOP / self.choice.offer.price.cycles)
        has_limit = run.is_loop and not self.planner.target.is_microcontroller
        return b.and_(run.forms_hold, b.le(run.stop, most)) if has_limit else run.forms_hold

    @property
    def _reports_misses(self) -> bool:
        has_vectors = self.plan.lanes > 1 or self.plan.inner_loops
        # Whole groups lie outside a border, and that is no surprise.
        is_expected = self.run.is_row or (self.run.is_of_work_items and not self._has_borders)
        return self.planner.reports_misses and is_expected and self.plan.interior and has_vectors

    def _report_miss(self) -> None:
        """The bounds of an interior err on the safe side, and may leave none. Too short a row does not count."""
        if self._reports_misses:
            b, length = self.b, self.b.sub(self.run.stop, self.run.start)
            # A thread's piece of a long row may be short too, but borders are not what leaves it no interior.
            has_short_rows = self._has_borders and min(self.run.lengths) < 2 * self.plan.lanes
            is_short = b.lt(length, self.plan.lanes * (1 + has_short_rows))
            b.emit("miss", VOID, (b.select(is_short, 0, b.mul(length, self.plan.work_items)),))

    def _all_or_nothing(self, is_suited: Op, fast: Callable[[], object]) -> None:
        """Where only a fault or an odd launch can spoil a run, one test decides for all of it."""
        b, run = self.b, self.run
        tests = [covers(b, interior, run.start, run.stop) for interior in self.form.interiors]
        is_usual = reduce(b.and_, [self._may_run_fast(), *tests], is_suited)
        with b.block() as done:
            with b.block() as b.map[self.way_out]:
                with b.when(b.not_(is_usual), cold=True):
                    self._report_miss()
                    b.exit(b.map[self.way_out])
                fast()
                b.exit(done)
            self._one_by_one(run.body, b.get(self.position), run.stop)

    def _has_one_test(self, period: int) -> bool:
        """In flash, one test is worth more than a solution. It takes less code, and leaves no checks to make."""
        is_plain = not self._has_borders and period == self.plan.splits == 1 and not self.run.tile
        return self.planner.target.is_microcontroller and is_plain

    def _between_edges(self, period: int, least: int, fast: Callable[[Op, Op], Op]) -> None:
        """`fast` gets at least `least` indices of the interior, and returns the first that it leaves."""
        if self._has_one_test(period):
            return self._in_interior(partial(self._then_scalars, least, fast))
        low, high = self.run.start, self.run.stop
        for interior in self.form.interiors:
            low, high = solve(self.b, interior, low, high)
        self._around(low, high, period, least, fast)

    def _then_scalars(self, least: int, fast: Callable[[Op, Op], Op], low: Op, high: Op) -> None:
        b = self.b
        with b.block() as b.map[self.way_out], b.when(b.le(least, b.sub(high, low))):
            b.set(self.position, fast(low, high))
        self._one_by_one(self.form.body, b.get(self.position), high)

    def _around(self, low: Op, high: Op, period: int, least: int, fast: Callable[[Op, Op], Op]) -> None:
        """Run `fast` from `low` to `high`, and the body as it stands for the rest of the run."""
        b, run = self.b, self.run
        low = b.and_(b.add(low, period - 1), -period)
        is_worth_it = b.and_(self._may_run_fast(), b.le(least, b.sub(high, low)))
        if run.tile:
            b.exit_if(b.not_(is_worth_it), b.label)
            b.set(run.tile.low, low)
            b.map[self.way_out] = b.label
            b.set(self.position, fast(low, high))
            return self._borders_of_tile(run.tile) if self.plan.settles_borders else None
        with b.when(b.not_(is_worth_it), cold=True) if self._reports_misses else nullcontext():
            self._report_miss()
        if self._is_short_and_plain(period):
            with b.block() as b.map[self.way_out], b.when(b.and_(is_worth_it, b.eq(low, run.start))):
                b.set(self.position, fast(run.start, high))
            with b.when(b.lt(b.get(self.position), run.stop)):  # Most runs then skip what is hoisted out of this loop.
                self._one_by_one(run.body, b.get(self.position), run.stop)
            return
        position, limit = self.position, b.variable("limit", b.select(is_worth_it, low, run.stop), self.position.range)
        edges = self.choice.candidates.border_form if self.plan.settles_borders else None
        are_inside = edges and covers(b, edges.interiors[0], run.start, run.stop)
        with b.loop(bounded=True) as loop:
            if self.plan.border_lanes:
                self._border_in_vectors(b.get(limit))
            if edges and are_inside:
                with b.when(are_inside):
                    self._one_by_one(edges.body, b.get(position), b.get(limit))
                    b.set(position, b.get(limit))
            self._one_by_one(run.body, b.get(position), b.get(limit))
            b.exit_if(b.eq(b.get(limit), run.stop), loop)
            with b.block() as b.map[self.way_out]:
                b.set(position, fast(b.get(limit), high))
                b.set(limit, run.stop)
                b.continue_(loop)
            # A vector has given up. The next may do better, if there is room for it.
            following = b.add(b.get(position), max(self.plan.lanes, period))
            b.set(limit, b.select(b.le(least, b.sub(high, following)), following, run.stop))

    def _borders_of_tile(self, tile: Covered) -> None:
        """Run the indices on both sides of those that the tile has covered."""
        b, run, edges = self.b, self.run, self.choice.candidates.border_form
        b.exit_if(b.not_(covers(b, edges.interiors[0], run.start, run.stop)), b.label)
        with b.counting(ZERO, const(I64, 2), 1, (0, 2)) as side:
            is_left = b.eq(side, 0)
            start, stop = b.select(is_left, run.start, b.get(tile.high)), b.select(is_left, b.get(tile.low), run.stop)
            self._one_by_one(edges.body, start, stop)
        b.set(tile.low, run.start)
        b.set(tile.high, run.stop)

    def _is_short_and_plain(self, period: int) -> bool:
        """Return whether scalar code need only follow the fast code, with no loop around both.

        LLVM would hoist the scalar code's addresses out of that loop, and so make them for each run.
        """
        is_short = max(self.run.lengths) < LONG_RUN * self.plan.lanes
        return is_short and period == 1 and not (self._has_borders or self._may_give_up or self.plan.border_lanes)

    def _border_in_vectors(self, stop: Op) -> None:
        """Advance the position by whole vectors, which keep their clamps and checks, until one gives up."""
        b, run, lanes, form = self.b, self.run, self.plan.border_lanes, self.run.plain_form
        setting = Setting(self.planner.target, lanes, run.work_item, [], way_out=self.way_out, at_border=True)
        setting = setting._replace(may_repeat=may_repeat(run, form))
        code, period = widen(split_guards(with_lane_copies(form.body, lanes)), setting)
        first = b.get(self.position)
        with b.block() as b.map[self.way_out]:
            is_long = b.and_(b.le(lanes, b.sub(stop, first)), b.eq(b.and_(first, period - 1), 0))
            with b.when(b.and_(run.forms_hold, is_long)):
                b.set(self.position, self._as_far_as_whole(_Vector(code, lanes, period), first, stop))

    # Scalar code

    def _for_one_index(self, body: Construct) -> Construct:
        """Return a body whose loops have their own plans, or at least their checks taken out."""
        if self.choice.loops:
            blocks: dict[Op, Construct] = {
                inner.loop: emit_run(self.planner, self.planner.decide(choices)) for inner, choices in self.choice.loops
            }
            body = LoopReplacer(self.planner.target, blocks).run(body)
        return version_loops(body)

    def _in_scalars(self) -> None:
        self._in_interior(partial(self._one_by_one, self._for_one_index(self.form.body)))

    def _in_interior(self, loop: Callable[[Op, Op], object]) -> None:
        """`loop` can run any number of indices."""
        if not self._has_borders:
            return self._all_or_nothing(const(BOOL, 1), lambda: loop(self.run.start, self.run.stop))

        def fast(low: Op, high: Op) -> Op:
            loop(low, high)
            return high

        self._between_edges(1, 1, fast)

    # Vector code

    @cached_property
    def _may_repeat(self) -> bool:
        return may_repeat(self.run, self.form)

    def _run_vector(self, vector: _Vector, index: Op) -> list[Op]:
        self.b.set(self.position, index)
        return self.b.inline(vector.code, [index])

    def _widened(self, body: Construct, lanes: int) -> _Vector:
        vector = self._in_lanes(body, lanes)
        self._may_give_up |= any(op.attr is self.way_out for op in walk(vector.code.body))
        return vector

    def _in_lanes(self, body: Construct, lanes: int, may_give_up: bool = True) -> _Vector:
        plan, period = self.plan, 1
        setting = Setting(self.planner.target, lanes // plan.neighbours, self.run.work_item, self.planner.remarks)
        setting = setting._replace(is_whole=plan.tail != Tail.PREDICATED)
        if plan.splits > 1:
            return self._side_by_side(body, setting)
        if may_give_up and not self.totals:
            setting = setting._replace(way_out=self.way_out, may_repeat=self._may_repeat)
        if plan.inner_loops:
            spans = {inner.loop.span for inner, _ in self.choice.loops}
            nests = nests_around(body.body, {op for op in walk(body.body) if op.name == "loop" and op.span in spans})
            run_nest = partial(nest_in_lanes, block_of=self._block_of)
            code, period = widen(body, setting._replace(nests=list(nests), run_nest=run_nest))
            return _Vector(code, lanes, period)
        if plan.neighbours > 1:
            spreads = Spreads.of_body(body, 4)
            halves = (spreads.of(op) for op in walk(body.body) if op.name in ("and", "shr") and op in spreads.varying)
            period = plan.neighbours if any(spread and spread.period > 1 for spread in halves) else 1
            body, setting = coarsen(body, plan.neighbours, period > 1), setting._replace(step=plan.neighbours)
        code, own = widen(split_guards(body if self.run.is_loop else with_lane_copies(body, lanes)), setting)
        return _Vector(code, lanes, max(period, own))

    def _block_of(self, inner: InnerLoop, work_item: WorkItem) -> Construct:
        guesses = (
            choices[0].candidates.run.lengths for x, choices in self.choice.loops if x.loop.span == inner.loop.span
        )
        return emit_run(self.planner, self.planner.choose(run_of_trips(inner, work_item, next(guesses, ()))))

    def _side_by_side(self, body: Construct, setting: Setting) -> _Vector:
        """The body's index counts the elements of the work-items' own vectors."""
        splits, maker = self.plan.splits, Rewriter()

        def work_item(b: Builder, element: Op) -> Sequence[Op]:
            return setting.work_item(b, b.div(element, splits))

        of_elements, _ = widen(body, setting._replace(lanes=setting.lanes * splits, work_item=work_item))
        with maker.function(body.attr) as code:
            maker.inline(of_elements, [maker.mul(code.add_param(I64, self.indices), splits)])
        return _Vector(code, setting.lanes, 1)

    def _in_nests(self) -> None:
        """The indices that fill no vector go one at a time, and still have vectors along their loops."""
        vector, alone = self._widened(self.form.body, self.plan.lanes), self._for_one_index(self.run.nested_form.body)

        def fast(low: Op, high: Op) -> Op:
            self._one_by_one(alone, self._as_far_as_whole(vector, low, high), high)
            return high

        if self._has_one_test(vector.period):
            return self._in_interior(fast)
        self._between_edges(vector.period, 1, fast)

    def _in_vectors(self) -> None:
        b, run, plan = self.b, self.run, self.plan
        vectors = [self._widened(self.form.body, lanes) for lanes in (plan.lanes, plan.narrower) if lanes]
        is_one_vector = self.indices == (0, plan.lanes - 1)
        length = (
            plan.lanes if is_one_vector else run.start.constant == 0 and not self._has_borders and run.stop.constant
        )
        if length and not length % plan.lanes and plan.tail == Tail.SCALAR and not (plan.narrower or plan.border_lanes):
            is_full = b.eq(b.sub(run.stop, run.start), length)
            return self._all_or_nothing(is_full, lambda: self._whole_vectors(vectors[0], length))
        *wider, last = vectors
        has_sums = adds_up(run, self.form)
        period = max(vector.period for vector in vectors)

        def fast(low: Op, high: Op) -> Op:
            # The last vector may overlap those before it, but it must keep the period and its neighbours.
            overlaps = plan.tail in (Tail.OVERLAP, Tail.RESTORE)
            unit = max(period, plan.neighbours if has_sums else 1) if overlaps else last.lanes
            end = b.add(low, b.and_(b.sub(high, low), -unit))
            saved = self._save(b.sub(end, last.lanes), last.lanes) if plan.tail == Tail.RESTORE else []
            first = low
            for vector in wider:
                first = self._as_far_as_whole(vector, low, end)
            if plan.tail == Tail.MASKED:
                return self._masked(self._as_far_as_whole(last, first, end), high, period)
            if has_sums and overlaps:
                self._add_last(last, self._as_far_as_whole(last, first, end), end, saved)
                return end
            if wider and not overlaps:
                return self._as_far_as_whole(last, first, end)
            with b.when(b.lt(first, end)) if wider else nullcontext():
                self._vector_loop(last, first, b.sub(end, last.lanes), overlaps, saved, may_be_short=bool(wider))
            return end

        self._between_edges(period, 1 if plan.tail == Tail.MASKED else max(last.lanes, period), fast)

    def _predicated(self) -> None:
        code, lanes, _ = self._widened(self.form.body, self.plan.lanes)
        self._in_interior(partial(predicated_loop, self.b, code, lanes, partial(self._add, self.totals)))

    def _as_far_as_whole(self, vector: _Vector, low: Op, high: Op) -> Op:
        b = self.b
        end = b.add(low, b.and_(b.sub(high, low), -vector.lanes))
        with b.when(b.lt(low, end)):
            self._vector_loop(vector, low, b.sub(end, vector.lanes))
        return end

    def _masked(self, first: Op, high: Op, period: int) -> Op:
        b, body, maker = self.b, self.form.body, Rewriter()
        maker.span = body.span
        with maker.function(body.attr) as guarded:
            # The lanes that are off lie past the last index, and the tests of wide accesses must know that.
            index = guarded.add_param(I64, (self.indices[0], self.indices[1] + self.plan.lanes))
            maker.exit_if(maker.le(high, index), guarded)
            maker.inline(body, [index])
        vector = self._widened(simplify(guarded, restructure=False), self.plan.lanes)
        is_aligned = b.eq(b.and_(first, vector.period - 1), 0) if vector.period > period else const(BOOL, 1)
        with b.when(b.and_(is_aligned, b.lt(first, high))):
            self._run_vector(vector, first)
        return b.select(is_aligned, high, first)

    def _save(self, first: Op, lanes: int) -> list[tuple[Op, Op, Op]]:
        """Load what the vector from an index on will overwrite and read. Return the stores that put it back."""
        b, stores = self.b, []
        body = (self.run.scalar_form if self.plan.splits > 1 else self.form).body
        inside = set(walk(body.body))
        for store, stride in spans_in_place(body, self.run.is_loop) or ():
            offset = b.recompute(store.args[1], lambda op: op not in inside, {body.params[0]: first})
            stores.append(
                (store.args[0], offset, b.load(U8.vector(stride * lanes), store.args[0], offset, checked=False))
            )
        return stores

    def _whole_vectors(self, vector: _Vector, length: int) -> None:
        if length > vector.lanes:
            self._vector_loop(vector, ZERO, const(I64, length - vector.lanes))
        else:
            self._add(self.totals, self._run_vector(vector, ZERO))

    def _vector_loop(
        self,
        vector: _Vector,
        first: Op,
        last: Op,
        overlaps: bool = False,
        saved: Sequence[tuple[Op, Op, Op]] = (),
        may_be_short: bool = False,
    ) -> None:
        """Run the vectors that start from `first` to `last`. If it `may_be_short`, `first` may be past `last`.

        The test is at the end, so the body is sure to run and its fixed loads can be hoisted.
        """
        b, lanes, (low, high) = self.b, vector.lanes, self.indices
        if may_be_short:
            with b.when(b.lt(last, first)):
                self._restore(saved)
            first = b.min(first, last)
        position = b.variable("first", first, (low, max(high + 1 - lanes, low)))
        reached = b.variable("reached", first)  # Only the next index leaves the loop, which saves a copy in it.
        with b.loop(bounded=True) as twice:
            with b.loop(bounded=True) as loop:
                index = b.get(position)
                self._add(self.totals, self._run_vector(vector, index))
                b.set(reached, b.add(index, lanes))
                # From a test for equality, LLVM can make a counter that runs down, or do without one.
                is_exact = self.planner.target.is_microcontroller and not overlaps
                is_over = b.eq(b.get(reached), b.add(last, lanes)) if is_exact else b.lt(last, b.get(reached))
                with b.when(is_over, cold=True):
                    b.exit(loop)
                b.set(position, b.get(reached))
            b.exit_if(b.eq(b.sub(b.get(reached), last), lanes) if overlaps else const(BOOL, 1), twice)
            self._restore(saved)
            b.set(position, last)

    def _add_last(self, vector: _Vector, reached: Op, end: Op, saved: Sequence[tuple[Op, Op, Op]]) -> None:
        """Run the vector before `end`. It has its own copy of the code, which drops the lanes that are counted."""
        b, lanes = self.b, vector.lanes
        with b.when(b.lt(reached, end)):
            self._restore(saved)
            index = b.sub(end, lanes)
            if any(map(is_sum, walk(self.form.body.body))):
                rest = summing_from(self.form.body, b.mul(reached, self.plan.splits))
                vector = self._in_lanes(simplify(rest, restructure=False), lanes, may_give_up=False)
            overlap = b.convert(b.sub(reached, index), I32)
            for total, values in zip(self.totals, self._run_vector(vector, index), strict=True):
                offsets = const(values.type.with_lane(I32), range(0, lanes, lanes // values.type.lanes))
                is_repeated = b.lt(offsets, b.splat(overlap, values.type))
                self._add([total], [b.select(is_repeated, neutral(total.name, values.type), values)])

    def _restore(self, saved: Sequence[tuple[Op, Op, Op]]) -> None:
        for store in saved:
            self.b.store(*store, checked=False)
