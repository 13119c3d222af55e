"""Runs several trips of a short loop at once, where neighbouring trips can then share instructions.

Narrow products pair up into dots, and a row that each lane walks by itself is fetched a word at a time.
"""

from ..analysis import loops
from ..analysis.divergence import Divergence
from ..analysis.slopes import slope
from ..ir import I16, Construct, Op, Rewriter, walk
from ..passes.simplify import simplify
from ..targets import Target
from .addresses import Spreads
from .clusters import is_scattered
from .counted import straight_counter, sure_trips

_TRIPS = 4
_MOST_OPERATIONS = 40


def unroll_loops(body: Construct, target: Target, lanes: int) -> Construct:
    short = [
        op
        for op in walk(body.body)
        if isinstance(op, Construct) and op.name == "loop" and len(op.body) <= _MOST_OPERATIONS
    ]
    counted = {loop: counter for loop in short if (counter := straight_counter(loop))}
    if not counted:
        return body
    spreads, divergent = Spreads.of_body(body, lanes), Divergence(body, body.params).divergent
    chosen = {
        loop: counter
        for loop, counter in counted.items()
        if loop not in divergent
        and _TRIPS * counter.step <= counter.bound.type.max
        and any(_pairs_up(op, target) or _walks(op, loop, counter, spreads) for op in loop.body)
    }
    return simplify(_Unroller(chosen).run(body), restructure=False) if chosen else body


def _pairs_up(op: Op, target: Target) -> bool:
    is_wide_product = op.name == "mul" and op.type.is_int and op.type.bits == 32
    return target.splits_words and is_wide_product and all(arg.resizes and I16.holds(arg.range) for arg in op.args)


def _walks(op: Op, loop: Construct, counter: loops.Counter, spreads: Spreads) -> bool:
    if op.name != "load" or not is_scattered(op, spreads):
        return False
    return slope(op.args[1], lambda value: value is loop.params[counter.position]) * counter.step == op.type.size


class _Unroller(Rewriter):
    """The loop itself then runs the trips that are left."""

    def __init__(self, chosen: dict[Construct, loops.Counter]) -> None:
        super().__init__()
        self.chosen = chosen

    def copy_construct(self, op: Construct) -> None:
        if op not in self.chosen:
            return super().copy_construct(op)
        counter, starts = self.chosen[op], self.values(op.args)
        self.bind(op.params, starts)
        self.copy_region(op.body[: op.body.index(counter.guard)])
        start = starts[counter.position]
        distance = self.mul(self.and_(sure_trips(self, counter, start), -_TRIPS), counter.step)
        stop = self.add(start, self.convert(distance, start.type))
        loop = self.open("loop", starts, op.attr)
        with self.inside(loop):
            values = tuple([loop.add_param(param.type, param.range) for param in op.params])
            with self.when(self.le(stop, values[counter.position])):
                self.exit(loop, values)
            # This changes nothing, but shows that the later trips' counts do not wrap.
            first = self.min(values[counter.position], start.type.max - _TRIPS * counter.step)
            values = (*values[: counter.position], first, *values[counter.position + 1 :])
            for _ in range(_TRIPS):
                self.bind(op.params, values)
                self.copy_region([inner for inner in op.body[:-1] if inner is not counter.guard])
                values = self.values(op.body[-1].args)
            self.continue_(loop, values)
        self.close(loop)
        super().copy_construct(op)
        self.map[op].args = tuple([loop.add_result(param.type) for param in op.params])
