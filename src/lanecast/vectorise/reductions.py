"""Where each work-item sums along its own row, as in a dot product, vectorises that loop and not the work-items."""

from collections import Counter
from typing import NamedTuple

from ..analysis import loops
from ..analysis.divergence import Divergence
from ..ir import I64, PURE, Construct, Op, Rewriter, const, walk
from .addresses import Spreads
from .clusters import WIDEST_STRIDE
from .sweep import Sweeper

_MOST_TRIPS = 1 << 40


class _Reduction(NamedTuple):
    """A counted loop whose other parameters are integer sums, or move by a constant."""

    counter: loops.Counter
    sums: list[int]
    steps: dict[int, int]


def vectorise_reductions(b: Sweeper, body: Construct, ids: list[Op]) -> Construct | None:
    """Return the body with such loops vectorised, or None if it has none."""
    candidates = {op: found for op in walk(body.body) if isinstance(op, Construct) and (found := _recognise(op))}
    if not candidates:
        return None
    across = Spreads.of_body(body, 2)
    chosen = {loop: found for loop, found in candidates.items() if _walks_own_row(loop, found, across)}
    if not chosen:
        return None
    rewriter = _Reducer(b, chosen, ids)
    reduced = rewriter.run(body)
    b.remarks += [(loop.span, "each work-item walks its own row, so this loop is vectorised") for loop in chosen]
    b.remarks += rewriter.remarks
    return reduced


def _recognise(loop: Construct) -> _Reduction | None:
    counters = loops.counters(loop) if loop.name == "loop" else []
    if len(counters) != 1 or counters[0].step < 0 or loop.params[counters[0].position].type.is_vector:
        return None
    counter, edge = counters[0], loop.body[-1]
    position = loop.body.index(counter.guard)
    before, after = loop.body[:position], loop.body[position + 1 : -1]
    leaving = counter.guard.body
    if len(leaving) != 1 or leaving[0].attr is not loop or leaving[0].name != "exit":
        return None
    if any(op.name not in PURE for op in before) or any(
        op.name not in PURE and op.name not in ("load", "require") for op in after
    ):
        return None
    if counter.bound in Divergence(loop, loop.params, lambda op: op.name not in PURE).varying:
        return None
    uses = Counter(arg for op in [*before, *after, edge] for arg in op.args)
    found = _Reduction(counter, [], {})
    for index, (param, following) in enumerate(zip(loop.params, edge.args, strict=True)):
        if (
            following.name == "add"
            and following.args[0] is param
            and following.args[1].constant is not None
            and param.type.is_int
        ):
            found.steps[index] = param.type.as_int(signed=True).wrap(following.args[1].constant)
        elif param.type.is_int and uses[param] == 1 and _only_adds(following, param, uses):
            found.sums.append(index)
        else:
            return None
    return found if found.sums and not any(param.type.is_vector for param in loop.params) else None


def _only_adds(total: Op, param: Op, uses: Counter[Op]) -> bool:
    pending = [total]
    while pending:
        op = pending.pop()
        if op is param:
            return True
        if op.name in ("add", "sub") and uses[op] == 1:
            pending += op.args[: 2 if op.name == "add" else 1]
    return False


def _walks_own_row(loop: Construct, found: _Reduction, across: Spreads) -> bool:
    moving = [loop.params[index] for index in found.steps]
    along = Spreads(moving, Divergence(loop, moving, lambda _: False).varying, 2)
    for load in loop.body:
        if load.name == "load" and (step := along.of(load.args[1])) and step.offsets[1]:
            spread = across.of(load.args[1])
            if not spread or abs(spread.offsets[1]) > WIDEST_STRIDE * load.type.size:
                return True
    return False


class _Reducer(Sweeper):
    """Sweeps the whole trips. The loop itself then runs what is left, so that it ends just as it would have."""

    def __init__(self, outer: Sweeper, chosen: dict[Construct, _Reduction], ids: list[Op]) -> None:
        super().__init__(outer.target, outer.forced_lanes)
        self.chosen, self.ids = chosen, ids

    def copy_construct(self, op: Construct) -> None:
        if op not in self.chosen:
            return super().copy_construct(op)
        found, starts = self.chosen[op], list(self.values(op.args))
        self.bind(op.params, starts)
        self.copy_region(op.body[: op.body.index(found.counter.guard)])
        trips = self._trips(found.counter, starts[found.counter.position])
        work_item = self.values(self.ids)
        sums = self.sweep(self._one_trip(op, found, starts), const(I64, 0), trips, lambda _b, _trip: work_item)
        for index, total in zip(found.sums, sums, strict=True):
            starts[index] = self.add(starts[index], total)
        for index, step in found.steps.items():
            starts[index] = self.add(starts[index], self.mul(self.convert(trips, starts[index].type), step))
        super().copy_construct(op)
        self.map[op].args = tuple(starts)

    def _trips(self, counter: loops.Counter, start: Op) -> Op:
        """Return how many trips are sure to run without the counter wrapping."""
        bound, unsigned = self.value(counter.bound), start.type.as_int(signed=False)
        distance = self.convert(
            self.min(self.convert(self.sub(bound, start), unsigned), unsigned.clamp(_MOST_TRIPS)), I64
        )
        return self.select(self.lt(start, bound), self.div(distance, counter.step), 0)

    def _one_trip(self, loop: Construct, found: _Reduction, starts: list[Op]) -> Construct:
        maker = Rewriter()
        maker.map, maker.span = dict(self.map), loop.span
        with maker.function("trip") as body:
            trip = body.add_param(I64, (0, _MOST_TRIPS - 1))
            for index, (param, start) in enumerate(zip(loop.params, starts, strict=True)):
                moved = maker.mul(maker.convert(trip, param.type), found.steps.get(index, 0))
                maker.map[param] = maker.add(start, moved) if index in found.steps else const(param.type, 0)
            maker.copy_region([op for op in loop.body[:-1] if op is not found.counter.guard])
            maker.exit(body, [maker.value(loop.body[-1].args[index]) for index in found.sums])
        for index in found.sums:
            body.add_result(loop.params[index].type)
        return body
