"""Undoes vectorising by hand: a body that does the same to each lane of a `uchar16` becomes one for a single element.

Neighbouring work-items then fill a register of any width together, with no shuffles.
"""

from typing import NamedTuple

from ...analysis.divergence import Divergence
from ...analysis.linear import Linear, linear
from ...ir import I64, LANE_WISE, PURE, Construct, Op, Rewriter, Type, walk
from ...ir.tallies import is_sum, tally
from ...passes.simplify import simplify
from .scalarise import scalarise


class Elements(NamedTuple):
    """Index `i` of the old body is the `lanes` indices of this one from `i * lanes` on."""

    body: Construct
    lanes: int


class _NotAlike(Exception):
    pass


def outputs(body: Construct) -> list[Type]:
    """Return the types that a body stores, and then those that it tallies, from the last."""
    ops = list(walk(body.body))
    return [op.args[2].type for op in ops if op.name == "store"] + [
        op.args[0].type for op in reversed(ops) if op.name == "tally" and op.args[0].type.is_vector
    ]


def by_elements(body: Construct) -> Elements | None:
    """All the accesses that differ between indices must be unchecked, since a fault could not name its work-item.

    The new body is right only as vector code, in which the elements of one work-item still run in step.
    """
    count = next((type.lanes for type in outputs(body)), 1)
    if count == 1 or count.bit_count() > 1 or body.results:
        return None
    try:
        return Elements(simplify(scalarise(_Splitter(body, count).run(body)), unroll=False), count)
    except _NotAlike:
        return None


class _Splitter(Rewriter):
    def __init__(self, body: Construct, count: int) -> None:
        super().__init__()
        divergence = Divergence(body, body.params)
        if divergence.divergent:
            raise _NotAlike
        self.index, self.count, self.varying = body.params[0], count, divergence.varying
        self.slices: dict[Op, list[Op]] = {}

    def run(self, function: Construct) -> Construct:
        self.span = function.span
        with self.function(function.attr) as copy:
            low, high = self.index.range
            self.element = copy.add_param(I64, (low * self.count, (high + 1) * self.count - 1))
            self.map[function] = copy
            self.copy_region(function.body)
        return copy

    def _lane(self, old: Op) -> Op:
        """Return one element's part of a vector."""
        if old in self.varying and old in self.map and old.type.lanes == self.count:
            return self.map[old]
        is_alike = old.name == "splat" or (old.name in ("const", "shuffle") and len(set(old.attr)) == 1)
        if old in self.varying or not is_alike:
            raise _NotAlike
        return self.extract(self.value(old), 0)

    def _like(self, target: Op, old: Op) -> Op:
        return self._lane(old) if target in self.varying else self.value(old)

    def _type(self, old: Op) -> Type:
        if old in self.varying and old.type.lanes != self.count:
            raise _NotAlike
        return old.type.lane if old in self.varying else old.type

    def _offset(self, access: Op, lane: Type, first: int = 0) -> Op:
        form = linear(access.args[1])
        is_dense = form.terms.get(self.index) == self.count * lane.size
        if access.attr or not is_dense or self.varying.intersection(form.terms) != {self.index}:
            raise _NotAlike
        fixed = form.plus(Linear({self.index: -self.count * lane.size})).shifted(first * lane.size)
        start = Linear(fixed.terms).build(self, value=self.value)
        return self.add(self.add(start, self.mul(self.element, lane.size)), fixed.constant)

    def copy_jump(self, op: Op) -> None:
        targets = op.attr.results if op.name == "exit" else op.attr.params
        self.jump(op.name, self.value(op.attr), [self._like(*pair) for pair in zip(targets, op.args, strict=True)])

    def copy_construct(self, op: Construct) -> None:
        entering = [self._like(*pair) for pair in zip(op.params, op.args, strict=False)] or self.values(op.args)
        copy = self.map[op] = self.open(op.name, entering, op.attr)
        self.bind(op.params, [copy.add_param(self._type(param), param.range) for param in op.params])
        self.bind(op.results, [copy.add_result(self._type(result)) for result in op.results])
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                self.copy_region(region)
        self.close(copy)

    def copy(self, op: Op) -> None:
        if op.name == "tally" and (op in self.varying or is_sum(op)):
            self._tally(op)
        elif op not in self.varying:
            if op.name in ("store", "atomic", "clear"):
                raise _NotAlike
            super().copy(op)
        elif op.name == "store":
            value = self._lane(op.args[2])
            if op.args[2].type.lanes != self.count:
                raise _NotAlike
            self.store(op.args[0], self._offset(op, value.type), value, checked=False)
        elif op.name == "load" and op.type.lanes >= self.count:
            # Each run of its lanes is a load of its own. Those that nothing uses are dropped.
            lane = op.type.lane
            self.slices[op] = [
                self.load(lane, op.args[0], self._offset(op, lane, first), checked=False)
                for first in range(op.type.lanes - self.count + 1)
            ]
            self.map[op] = self.slices[op][0]
        elif op.name == "shuffle" and op.args[0] in self.slices and self._is_slice(op):
            self.map[op] = self.slices[op.args[0]][op.attr[0]]
        elif op.name in LANE_WISE and op.type.lanes == self.count:
            self.map[op] = self.emit(op.name, op.type.lane, tuple(map(self._lane, op.args)), op.attr)
        elif op.name not in PURE:
            raise _NotAlike

    def _tally(self, op: Op) -> None:
        """The extremes of a longer load are those of its slices."""
        value, when = op.args
        if value.type.lanes == self.count:
            tally(self, op.attr, self._lane(value), self._lane(when))
        elif value in self.slices and not is_sum(op):
            for each in (*self.slices[value][:: self.count], self.slices[value][-1]):
                tally(self, op.attr, each, self._lane(when))
        else:
            raise _NotAlike

    def _is_slice(self, shuffle: Op) -> bool:
        first = shuffle.attr[0]
        return len(shuffle.args) == 1 and shuffle.attr == tuple(range(first, first + self.count))
