"""Speeds up the loops that update a small histogram in the thread's own memory.

A short loop does several trips at once. Its updates take turns among copies of the histogram, so that a run of equal
values does not wait for one store after another. The copies are folded into the first when the loops around them end.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

from ...analysis import loops
from ...analysis.uses import count_uses
from ...ir import Buffer, Construct, Op, Rewriter, Type, walk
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
        loop = self.map[op] = self.open("loop", self.values(op.args), op.attr)
        self.bind(op.results, [loop.add_result(result.type) for result in op.results])
        with self.inside(loop):
            values = tuple([loop.add_param(param.type, param.range) for param in op.params])
            for _ in range(_COPIES):
                self.bind(op.params, values)
                self.copy_region(op.body[:-1])
                values = self.values(op.body[-1].args)
            self.continue_(loop, values)
        self.close(loop)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        spares = self.spares.get(args[0].attr) if op.name == "atomic" else None
        return super().rewrite(op, (next(spares.turns), *args[1:]) if spares else args)
