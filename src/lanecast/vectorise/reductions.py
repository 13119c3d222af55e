"""Where each work-item walks its own row, as in a dot product, vectorises that loop and not the work-items."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..analysis import loops
from ..analysis.divergence import Divergence
from ..analysis.uses import count_uses
from ..ir import I64, Construct, Op, Rewriter, const, walk
from .addresses import Spreads
from .clusters import WIDEST_STRIDE
from .counted import MOST_TRIPS, may_meet_across_trips, straight_counter, sure_trips
from .folds import FOLDS, neutral
from .lanes import WorkItem
from .sweep import Sweeper


class _Reduction(NamedTuple):
    """A counted loop whose other parameters are folds of integers, such as sums, or move by a constant."""

    counter: loops.Counter
    folds: dict[int, str]
    steps: dict[int, int]


def vectorise_reductions(b: Sweeper, body: Construct, work_item: WorkItem, is_alone: bool) -> Construct | None:
    """Return the body with such loops vectorised, or None if it has none. A work-item that `is_alone` owns any row."""
    candidates = {op: found for op in walk(body.body) if isinstance(op, Construct) and (found := _recognise(op))}
    if not candidates:
        return None
    across = None if is_alone else Spreads.of_body(body, 2)
    chosen = {loop: found for loop, found in candidates.items() if _walks_own_row(loop, found, across)}
    if not chosen:
        return None
    rewriter = _Reducer(b, chosen, lambda inner: work_item(inner, inner.value(body.params[0])))
    reduced = rewriter.run(body)
    b.remarks += [(loop.span, "each work-item walks its own row, so this loop is vectorised") for loop in chosen]
    b.remarks += rewriter.remarks
    return reduced


def _recognise(loop: Construct) -> _Reduction | None:
    if not (counter := straight_counter(loop)):
        return None
    edge, uses = loop.body[-1], count_uses(op for op in loop.body if op is not counter.guard)
    found = _Reduction(counter, {}, {})
    for index, (param, following) in enumerate(zip(loop.params, edge.args, strict=True)):
        if (
            following.name == "add"
            and following.args[0] is param
            and following.args[1].constant is not None
            and param.type.is_int
        ):
            found.steps[index] = param.type.as_int(signed=True).wrap(following.args[1].constant)
        elif param.type.is_int and uses[param] == 1 and (fold := _fold_of(following, param, uses)):
            found.folds[index] = fold
        else:
            return None
    return None if any(param.type.is_vector for param in loop.params) else found


def _fold_of(total: Op, param: Op, uses: Counter[Op]) -> str | None:
    """Return the one operation by which other values join a parameter."""
    pending: list[tuple[Op, str | None]] = [(total, None)]
    while pending:
        op, fold = pending.pop()
        name = FOLDS.get(op.name)
        if op is param:
            return fold
        if uses[op] == 1 and name and fold in (None, name):
            pending += [(arg, name) for arg in op.args[: 1 if op.name == "sub" else 2]]
    return None


def _trips_are_independent(loop: Construct, counter: loops.Counter, along: Spreads) -> bool:
    stores = [op for op in loop.body if op.name == "store"]
    others = [op for op in loop.body if op.name in ("load", "store")]
    if any(a is not b and may_meet_across_trips(loop, counter, a, b) for a in stores for b in others):
        return False
    steps = [(along.of(op.args[1]), op.args[2].type.size) for op in stores]
    return all(op.args[0].attr.space == "global" for op in stores) and all(
        s and s.offsets[1] == size for s, size in steps
    )


def _walks_own_row(loop: Construct, found: _Reduction, across: Spreads | None) -> bool:
    moving = [loop.params[index] for index in found.steps]
    along = Spreads(moving, Divergence(loop, moving).varying, 2)
    for load in loop.body if _trips_are_independent(loop, found.counter, along) else ():
        if load.name == "load" and (step := along.of(load.args[1])) and step.offsets[1]:
            spread = across and across.of(load.args[1])
            if not spread or abs(spread.offsets[1]) > WIDEST_STRIDE * load.type.size:
                return True
    return False


class _Reducer(Sweeper):
    """Sweeps the whole trips. The loop itself then runs what is left, so that it ends just as it would have."""

    def __init__(
        self, outer: Sweeper, chosen: dict[Construct, _Reduction], ids: Callable[[Rewriter], Sequence[Op]]
    ) -> None:
        super().__init__(outer.target, outer.forced_lanes)
        self.chosen, self.ids = chosen, ids

    def copy_construct(self, op: Construct) -> None:
        if op not in self.chosen:
            return super().copy_construct(op)
        found, starts = self.chosen[op], list(self.values(op.args))
        self.bind(op.params, starts)
        self.copy_region(head := op.body[: op.body.index(found.counter.guard)])
        trips = sure_trips(self, found.counter, starts[found.counter.position])
        work_item = self.ids(self)
        body, folds = self._one_trip(op, found, starts), list(found.folds.values())
        totals = self.sweep(body, const(I64, 0), trips, lambda _b, _trip: work_item, folds=folds)
        for (index, fold), total in zip(found.folds.items(), totals, strict=True):
            starts[index] = self.binary(fold, starts[index], total)
        for index, step in found.steps.items():
            starts[index] = self.add(starts[index], self.mul(self.convert(trips, starts[index].type), step))
        self.bind(op.params, starts)
        self.copy_region(head)
        if self.value(found.counter.guard.args[0]).constant == 1:
            self.bind(op.results, self.values(found.counter.guard.body[0].args))
        else:
            super().copy_construct(op)
            self.map[op].args = tuple(starts)

    def _one_trip(self, loop: Construct, found: _Reduction, starts: list[Op]) -> Construct:
        maker = Rewriter()
        maker.map, maker.span = dict(self.map), loop.span
        with maker.function("trip") as body:
            trip = body.add_param(I64, (0, MOST_TRIPS - 1))
            for index, (param, start) in enumerate(zip(loop.params, starts, strict=True)):
                moved = maker.mul(maker.convert(trip, param.type), found.steps.get(index, 0))
                maker.map[param] = (
                    maker.add(start, moved) if index in found.steps else neutral(found.folds[index], param.type)
                )
            maker.copy_region([op for op in loop.body[:-1] if op is not found.counter.guard])
            maker.exit(body, [maker.value(loop.body[-1].args[index]) for index in found.folds])
        for index in found.folds:
            body.add_result(loop.params[index].type)
        return body
