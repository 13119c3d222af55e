"""Speeds up the loops that update a small histogram in the thread's own memory.

A short loop does several trips at once. Its updates take turns among copies of the histogram, so that a run of equal
values does not wait for one store after another. The copies are folded into the first when the loops around them end.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import NamedTuple

from ...analysis import loops
from ...analysis.uses import count_uses
from ...ir import Buffer, Construct, Op, Region, Rewriter, Type, walk
from ...ir.pointers import ZERO
from ...passes.promote import promote_variables
from ...passes.simplify import simplify
from ..folds import neutral
from .histograms import tallies_in

_COPIES = 4
_SHORT_TRIP = 40  # Operations.
_STEP = 32  # Bytes that are folded at once.
_SKEW = 64  # Bytes. A CPU may take addresses that are whole pages apart to be the same.


def with_spare_bins(function: Construct, lengths: dict[Buffer, int]) -> Construct:
    """`lengths` has the histograms that get many updates, each with the bytes that those may reach."""
    if not lengths:
        return function
    spread = _Spreader(count_uses(walk(function.body)), lengths).run(function)
    return simplify(promote_variables(spread), restructure=False)  # Later passes need the ranges that this finds.


class _Spares(NamedTuple):
    copies: list[Op]
    turns: Iterator[Op]
    fold: str
    type: Type


class _Spreader(Rewriter):
    def __init__(self, uses: Counter[Op], lengths: dict[Buffer, int]) -> None:
        super().__init__()
        self.uses, self.lengths = uses, lengths
        self.spares: dict[Buffer, _Spares] = {}

    def copy_construct(self, op: Construct) -> None:
        if op.name != "loop":
            return super().copy_construct(op)
        tallies = {x: kind for x, kind in tallies_in(op.body, self.uses).items() if x in self.lengths}
        new = [x for x in tallies if x not in self.spares and not self.lengths[x] % _STEP and not loops.leaks(op)]
        for buffer in new:
            self._start(buffer, *tallies[buffer])
        names = [inner.name for inner in walk(op.body)]
        if tallies and len(names) <= _SHORT_TRIP and "loop" not in names and loops.back_edge(op):
            self._unroll(op)
        else:
            super().copy_construct(op)
        for buffer in new:
            self._fold(buffer, self.spares.pop(buffer))

    def _start(self, buffer: Buffer, fold: str, type: Type) -> None:
        copies = [Buffer(buffer.name, "local", self.lengths[buffer] + _SKEW).ref for _ in range(_COPIES - 1)]
        self.spares[buffer] = spares = _Spares(
            copies, cycle([buffer.ref, *copies]), fold, type.vector(_STEP // type.size)
        )
        with self.counting(ZERO, self.lengths[buffer], _STEP) as offset:
            for copy in copies:
                self.store(copy, offset, neutral(fold, spares.type), checked=False)

    def _fold(self, buffer: Buffer, spares: _Spares) -> None:
        with self.counting(ZERO, self.lengths[buffer], _STEP) as offset:
            total = self.load(spares.type, buffer.ref, offset, checked=False)
            for copy in spares.copies:
                total = self.binary(spares.fold, total, self.load(spares.type, copy, offset, checked=False))
            self.store(buffer.ref, offset, total, checked=False)

    def _unroll(self, op: Construct) -> None:
        """If the trips are counted, one test does for several, and a plain loop takes those that are left."""
        counter = next(filter(partial(_counts_by_one, op), loops.counters(op)), None)
        starts = self._in_turns(op, counter) if counter else self.values(op.args)
        loop = self.map[op] = self.open("loop", starts, op.attr)
        self.bind(op.results, [loop.add_result(result.type) for result in op.results])
        with self.inside(loop):
            values = tuple([loop.add_param(param.type, param.range) for param in op.params])
            self.continue_(loop, self._trips(op, op.body[:-1], values, 1 if counter else _COPIES))
        self.close(loop)

    def _in_turns(self, op: Construct, counter: loops.Counter) -> list[Op]:
        loop = self.open("loop", self.values(op.args), op.attr)
        with self.inside(loop):
            values = tuple([loop.add_param(param.type, param.range) for param in op.params])
            with self.when(self.lt(self.sub(self.value(counter.bound), _COPIES), values[counter.position])):
                self.exit(loop, values)
            self.continue_(loop, self._trips(op, op.body[2:-1], values, _COPIES))
        self.close(loop)
        return [loop.add_result(param.type) for param in op.params]

    def _trips(self, op: Construct, region: Region, values: tuple[Op, ...], count: int) -> tuple[Op, ...]:
        for _ in range(count):
            self.bind(op.params, values)
            self.copy_region(region)
            values = self.values(op.body[-1].args)
        return values

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        spares = self.spares.get(args[0].attr) if op.name == "atomic" else None
        return super().rewrite(op, (next(spares.turns), *args[1:]) if spares else args)


def _counts_by_one(loop: Construct, counter: loops.Counter) -> bool:
    """Return whether the loop starts with the test of this counter, and has no other way out."""
    region, test = loop.body[2:-1], loop.body[0]
    is_plain = not any(isinstance(op, Construct) or test in op.args for op in (*region, loop.body[-1]))
    is_first = loop.body[1] is counter.guard and counter.bound not in (test, *loop.params)
    has_room = counter.bound.range[0] - _COPIES >= counter.bound.type.min
    return is_plain and is_first and (counter.step, counter.inclusive) == (1, False) and has_room
