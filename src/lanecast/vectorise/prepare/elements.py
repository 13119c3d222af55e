"""Undoes vectorising by hand: a body that does the same to each lane of a `uchar16` becomes one for a single element.

Neighbouring work-items then fill a register of any width together. The source's swizzles become the addresses of the
element's loads, so `v.odd` is a load with a stride. An element may be several lanes, such as the four bytes of a pixel.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from ...analysis.divergence import Divergence
from ...analysis.linear import Linear, linear
from ...ir import BOOL, I64, LANE_WISE, PURE, U32, Construct, Op, Rewriter, Type, const, walk
from ...ir.tallies import is_sum, tally
from ...passes.simplify import simplify
from .scalarise import scalarise

_LANES_IN_AN_ELEMENT = 1, 2, 4
_Lanes = tuple[int, ...]  # The lane of a vector that each element of a work-item takes.
_Origins = tuple[tuple[Op, int], ...]  # The same, where each lane may be of another vector.


class Elements(NamedTuple):
    """Index `i` of the old body is the `lanes` indices of this one from `i * lanes` on."""

    body: Construct
    lanes: int


class _NotAlike(Exception):
    pass


def outputs(body: Construct) -> list[Type]:
    """Return the types that a body stores, and then those that it tallies, from the last."""
    ops = list(walk(body.body))
    tallied = [op.args[0].type for op in reversed(ops) if op.name == "tally" and op.args[0].type.is_vector]
    return [op.args[2].type for op in ops if op.name == "store"] + tallied


def by_elements(body: Construct) -> Elements | None:
    """All the accesses that differ between indices must be unchecked, since a fault could not name its work-item.

    The new body is right only as vector code, in which the elements of one work-item still run in step.
    """
    lanes = next((type.lanes for type in outputs(body)), 1)
    if lanes.bit_count() > 1 or body.results or (divergence := Divergence(body, body.params)).divergent:
        return None
    for count in (lanes // each for each in _LANES_IN_AN_ELEMENT if each < lanes):
        with suppress(_NotAlike):
            split = _Splitter(body, divergence.varying, count).run(body)
            return Elements(simplify(scalarise(split), unroll=False), count)
    return None


def _origin(vector: Op, lane: int) -> tuple[Op, int]:
    """Follow a lane back through shuffles."""
    while vector.name == "shuffle":
        lane = vector.attr[lane]
        for vector in vector.args:  # noqa: B020
            if lane < vector.type.lanes:
                break
            lane -= vector.type.lanes
    return vector, lane


def _origins(vector: Op, lanes: _Lanes) -> _Origins:
    return tuple([_origin(vector, lane) for lane in lanes])


class _Splitter(Rewriter):
    """`parts` has an element's value for some lanes of old vectors. No store has followed the `current` values."""

    def __init__(self, body: Construct, varying: set[Op], count: int) -> None:
        super().__init__()
        self.index, self.count, self.varying = body.params[0], count, varying
        self.parts: dict[_Origins, Op | None] = {}
        self.current: set[Op] = set()

    def run(self, function: Construct) -> Construct:
        self.span = function.span
        with self.function(function.attr) as copy:
            low, high = self.index.range
            self.element = copy.add_param(I64, (low * self.count, (high + 1) * self.count - 1))
            self.map[function] = copy
            self.copy_region(function.body)
        return copy

    def _phases(self, vector: Op) -> list[_Lanes]:
        """The elements share a vector out in runs. Return the first lane of each run, then the second, and so on."""
        run, rest = divmod(vector.type.lanes, self.count)
        if rest:
            raise _NotAlike
        return [tuple(range(first, vector.type.lanes, run)) for first in range(run)]

    # Values

    def _part(self, vector: Op, lanes: _Lanes) -> Op:
        return self._from(_origins(vector, lanes))

    def _from(self, origins: _Origins) -> Op:
        if origins not in self.parts:
            self.parts[origins] = None
            self.parts[origins] = self._made(origins)
        if not (part := self.parts[origins]):
            raise _NotAlike
        return part

    def _made(self, origins: _Origins) -> Op:
        sources = list(dict.fromkeys(source for source, _ in origins))
        first, picked = sources[0], tuple([lane for _, lane in origins])
        if self.varying.isdisjoint(sources) and len({_identity(*origin) for origin in origins}) == 1:
            return self.extract(self.value(first), picked[0])
        if all(each.name == "load" and each in self.varying for each in sources) and (load := self._loaded(origins)):
            return load
        if len(sources) == 2 and first.type is sources[1].type:
            with suppress(_NotAlike):
                return self._blended([x is first for x, _ in origins], *(self._part(x, picked) for x in sources))
        # The lanes may come from several vectors that were made alike, as where a window spans two loads.
        kinds = {(x.name, x.attr, x.type.lane, x.args[-1].type.lane) if x.name in LANE_WISE else None for x in sources}
        if len(kinds) > 1 or None in kinds or not self.varying.issuperset(sources):
            raise _NotAlike
        if not any(x.type.is_vector for x in sources):
            raise _NotAlike
        operands = [tuple([_origin(x.args[place], lane) for x, lane in origins]) for place in range(len(first.args))]
        return self.emit(first.name, first.type.lane, tuple(map(self._from, operands)), first.attr)

    def _blended(self, takes_first: list[bool], first: Op, second: Op) -> Op:
        bits = const(U32, sum(takes << element for element, takes in enumerate(takes_first)))
        place = self.convert(self.and_(self.element, self.count - 1), U32)
        return self.select(self.convert(self.and_(self.shr(bits, place), 1), BOOL), first, second)

    def _loaded(self, origins: _Origins) -> Op | None:
        """Return one load, if the lanes lie evenly in one array."""
        first = origins[0][0]
        is_alike = all(load.args[0] is first.args[0] and not load.attr for load, _ in origins)
        is_unchanged = first.args[0].attr.frozen or self.current.issuperset(load for load, _ in origins)
        offset = is_alike and is_unchanged and self._offset(origins, first.type.lane.size)
        return self.load(first.type.lane, first.args[0], offset, checked=False) if offset else None

    def _offset(self, lanes: Sequence[tuple[Op, int]], size: int) -> Op | None:
        """Return where an element's lane of some accesses is, if the next work-item's go on at the same pace."""
        forms = [linear(access.args[1]).shifted(lane * size) for access, lane in lanes]
        form, step = forms[0], forms[1].constant - forms[0].constant
        is_even = all(one.key == other.key and other.constant - one.constant == step for one, other in pairwise(forms))
        is_dense = form.terms.get(self.index) == self.count * step
        if not (is_even and is_dense) or self.varying.intersection(form.terms) != {self.index}:
            return None
        start = Linear(form.plus(Linear({self.index: -self.count * step})).terms).build(self, value=self.value)
        return self.add(self.add(start, self.mul(self.element, step)), form.constant)

    # Control flow, in which a vector that varies is carried as its phases

    def _carried(self, targets: Sequence[Op], values: Sequence[Op]) -> Iterator[Op]:
        for target, value in zip(targets, values, strict=True):
            if target in self.varying:
                yield from (self._part(value, lanes) for lanes in self._phases(target))
            else:
                yield self.value(value)

    def _receive(self, targets: Sequence[Op], copy: Construct, are_params: bool) -> None:
        for target in targets:
            type = target.type.lane if target in self.varying else target.type
            for lanes in self._phases(target) if target in self.varying else [()]:
                new = copy.add_param(type, target.range) if are_params else copy.add_result(type)
                self.parts[_origins(target, lanes)] = self.map[target] = new

    def copy_jump(self, op: Op) -> None:
        targets = op.attr.results if op.name == "exit" else op.attr.params
        self.jump(op.name, self.value(op.attr), list(self._carried(targets, op.args)))

    def copy_construct(self, op: Construct) -> None:
        entering = list(self._carried(op.params, op.args)) if op.params else self.values(op.args)
        copy = self.map[op] = self.open(op.name, entering, op.attr)
        self._receive(op.params, copy, are_params=True)
        self._receive(op.results, copy, are_params=False)
        if any(inner.name == "store" for inner in walk([op])):
            self.current.clear()
        for index, region in enumerate(op.regions):
            outside, self.parts = self.parts, dict(self.parts)
            with self.inside(copy, index):
                self.copy_region(region)
            self.parts = outside
        self.close(copy)

    def copy(self, op: Op) -> None:
        if op.name == "tally" and (op in self.varying or is_sum(op)):
            self._tally(op)
        elif op not in self.varying:
            if op.name in ("store", "atomic", "clear"):
                raise _NotAlike
            super().copy(op)
        elif op.name == "store":
            self._store(op)
        elif op.name in PURE or (op.name == "load" and not op.attr):
            self.current.add(op)
            # The usual parts are made where the source has them. Any others are made where they are needed.
            with suppress(_NotAlike):
                for lanes in self._phases(op):
                    self._part(op, lanes)
        else:
            raise _NotAlike

    def _tally(self, op: Op) -> None:
        """Any split of the lanes will do. That into slices suits a load that overlaps the next work-item's."""
        phases = self._phases(op.args[0])
        try:
            parts = [[self._part(arg, lanes) for arg in op.args] for lanes in phases]
        except _NotAlike:
            slices = [tuple(range(first * self.count, (first + 1) * self.count)) for first in range(len(phases))]
            parts = [[self._part(arg, lanes) for arg in op.args] for lanes in slices]
        for value, when in parts:
            tally(self, op.attr, value, when)

    def _store(self, store: Op) -> None:
        buffer, _, vector = store.args
        parts = {lanes: self._part(vector, lanes) for lanes in self._phases(vector)}
        for lanes, part in parts.items():
            if store.attr or not (offset := self._offset([(store, lane) for lane in lanes], part.type.size)):
                raise _NotAlike
            self.store(buffer, offset, part, checked=False)
        self.current.clear()


def _identity(vector: Op, lane: int) -> object:
    """Return what is equal for two lanes only if they have the same value."""
    return vector.attr[lane] if vector.name == "const" else (vector, lane * (vector.name != "splat"))
