"""Lets the loops that hold a barrier carry less for each work-item, since that would have to be kept in memory.

An index that starts at a work-item's own place, and moves as all others do, becomes that place plus a shared distance.
"""

from ...analysis import loops
from ...analysis.barriers import barrier_holders
from ...analysis.divergence import differing_ids
from ...ir import Construct, Op, Rewriter, walk
from ...passes.simplify import simplify
from ..prepare.distances import split_distances


def with_shared_inductions(function: Construct, local_size: tuple[int, int, int] | None) -> Construct:
    holders = barrier_holders(function)
    found = [op for op in holders if isinstance(op, Construct) and op.name == "loop" and loops.back_edge(op)]
    if any(_is_position(param) for loop in found for param in loop.params):
        # The second pass finds the coordinates that never change.
        function = simplify(simplify(_Splitter(found).run(function), restructure=False), restructure=False)
    if not found:
        return function
    holders = barrier_holders(function)
    others = (op for op in walk(function.body) if isinstance(op, Construct) and op not in holders)
    split = split_distances(function, differing_ids(function, local_size), (x for op in others for x in op.params))
    return function if split is function else simplify(split, restructure=False)


def _is_position(param: Op) -> bool:
    return param.type.is_int and param.type.lanes in (2, 3) and param.type.bits >= 32


class _Splitter(Rewriter):
    """Carries the coordinates of a position apart."""

    def __init__(self, chosen: list[Construct]) -> None:
        super().__init__()
        self.chosen = chosen

    def _apart(self, loop: Construct, values: tuple[Op, ...]) -> list[Op]:
        pairs = zip(loop.params, self.values(values), strict=True)
        return [part for x, value in pairs for part in self._parts(x, value)]

    def _parts(self, param: Op, value: Op) -> list[Op]:
        return [self.extract(value, lane) for lane in range(value.type.lanes)] if _is_position(param) else [value]

    def copy_construct(self, op: Construct) -> None:
        if op not in self.chosen:
            return super().copy_construct(op)
        loop = self.map[op] = self.open("loop", self._apart(op, op.args), op.attr)
        self.bind(op.results, [loop.add_result(result.type) for result in op.results])
        with self.inside(loop):
            for param in op.params:
                types = [param.type.lane] * param.type.lanes if _is_position(param) else [param.type]
                self.map[param] = self.concat([loop.add_param(type, param.range) for type in types])
            self.copy_region(op.body[:-1])
            self.continue_(loop, self._apart(op, op.body[-1].args))
        self.close(loop)
