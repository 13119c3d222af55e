"""Runs several trips of a counted loop at once, so that neighbouring trips can share instructions.

Narrow products then pair up into dots, and a row that each lane walks by itself is fetched a block at a time.
"""

from collections.abc import Container

from ...ir import Construct, Op, Rewriter
from ...passes.simplify import simplify
from .counted_loops import MOST_TRIPS, Counted, as_counted


def unroll_loops(body: Construct, chosen: Container[Op], trips: int) -> Construct:
    return simplify(_Unroller(chosen, trips).run(body), restructure=False)


class _Unroller(Rewriter):
    def __init__(self, chosen: Container[Op], trips: int) -> None:
        super().__init__()
        self.chosen, self.trips = chosen, trips

    def copy_construct(self, op: Construct) -> None:
        if op not in self.chosen or not (counted := as_counted(op)):
            return super().copy_construct(op)
        whole = self.and_(self.value(counted.trips), -self.trips)
        reached = self._several_at_once(op, counted, whole)
        if whole.constant is not None and whole is self.value(counted.trips):
            self.bind(op.params, reached)
            self.copy_region(counted.guard.body[:-1])
            self.bind(op.results, self.values(counted.guard.body[-1].args))
        else:
            super().copy_construct(op)  # The loop itself runs the trips that are left.
            self.map[op].args = tuple(reached)

    def _several_at_once(self, op: Construct, counted: Counted, stop: Op) -> list[Op]:
        position = op.params.index(counted.counter)
        loop = self.open("loop", self.values(op.args), op.attr)
        with self.inside(loop):
            values = [loop.add_param(param.type, param.range) for param in op.params]
            values[position].range = 0, MOST_TRIPS
            with self.when(self.le(stop, values[position])):
                self.exit(loop, [stop if value is values[position] else value for value in values])
            for _ in range(self.trips):
                self.bind(op.params, values)
                self.copy_region(counted.region)
                values = list(self.values(op.body[-1].args))
            self.continue_(loop, values)
        self.close(loop)
        return [loop.add_result(param.type) for param in op.params]
