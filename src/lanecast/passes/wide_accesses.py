"""Merges neighbouring loads, and neighbouring stores, into aligned accesses of up to 16 bytes.

This is for GPUs, where a thread's access may be that wide if it is aligned. A merged load stays between the lowest and
the highest byte that the source reads, and a merged store writes only what the source writes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..analysis import memory
from ..analysis.linear import Linear, known_factor, linear
from ..ir import I64, PURE, Buffer, Construct, Op, Region, Type, const, walk
from ..ir.nodes import VOLATILE
from .dead_code import remove_dead_code
from .simplify import Simplifier

WIDEST_ACCESS = 16
_LARGEST_FACTOR = 256


def merge_accesses(function: Construct, alignment: int) -> Construct:
    """The address of every buffer that a launch gives is a multiple of `alignment`."""
    ops = list(walk(function.body))
    if any(op.name == "fence" and op.attr == VOLATILE for op in ops):
        return function
    regions = [function.body, *(region for op in ops if isinstance(op, Construct) for region in op.regions)]
    groups = [group for region in regions for group in _groups(region, alignment) if len(group.members) > 1]
    return remove_dead_code(_Merger(groups).run(function)) if groups else function


def alignment_of(buffer: Buffer, given: int) -> int:
    return given if buffer.byte_count is None and buffer.space != "local" else WIDEST_ACCESS


class _Part(NamedTuple):
    """One term of an offset: a sum that wraps in its own `type`, and then counts `scale` bytes."""

    terms: frozenset[tuple[Op, int]]
    constant: int
    type: Type
    scale: int

    @property
    def factor(self) -> int:
        return (self.scale & -self.scale) * _factor(self.terms)


def _factor(terms: frozenset[tuple[Op, int]]) -> int:
    return min([_LARGEST_FACTOR, *((scale & -scale) * known_factor(term) for term, scale in terms)])


def _split(offset: Op, forms: dict[Op, Linear]) -> tuple[frozenset[_Part], int]:
    """Return an offset as parts that its neighbours share, and a constant.

    An `int` such as `row + 5` may wrap. But if `row` is a multiple of 16, adding up to 15 cannot make it do so.
    """
    form, parts = linear(offset, forms), dict[_Part, int]()
    constant = form.constant
    for term, scale in form.terms.items():
        inner = linear(term, forms)
        rest = inner.constant % _factor(inner.key)
        part, constant = _Part(inner.key, inner.constant - rest, term.type, 0), constant + scale * rest
        parts[part] = parts.get(part, 0) + scale
    return frozenset(part._replace(scale=scale) for part, scale in parts.items() if scale), constant


@dataclass(eq=False)
class _Group:
    """Accesses to lanes of one type, each with its distance in bytes from the sum of the `parts`."""

    buffer: Buffer
    parts: frozenset[_Part]
    lane: Type
    alignment: int
    members: dict[Op, int] = field(default_factory=dict)
    places: set[int] = field(default_factory=set)  # Those of all the members' lanes.
    overwritten: set[int] = field(default_factory=set)  # For loads: what may be stored to after the first.

    def pieces(self, may_have_gaps: bool) -> Iterator[range]:
        """Yield the places of the lanes of each aligned access."""
        size, low, high = self.lane.size, min(self.places), max(self.places)
        starts = sorted({place & -self.alignment for place in self.places}, reverse=True)
        pending = [range(start, start + self.alignment, size) for start in starts]
        while pending:
            piece = pending.pop()
            halves = piece[len(piece) // 2 :], piece[: len(piece) // 2]
            used = [half for half in halves if not self.places.isdisjoint(half)]
            is_inside = low <= piece[0] and piece[-1] <= high and len(used) == 2
            if self.places.issuperset(piece) or (may_have_gaps and is_inside):
                yield piece
            else:
                pending += used


def _places(access: Op, first: int) -> range:
    type = memory.accessed_type(access)
    return range(first, first + type.size, type.lane.size)


def _groups(region: Region, alignment: int) -> Iterator[_Group]:
    """Loads will move up to the first of their group, and stores down to the last, so nothing between may object."""
    loads: dict[object, _Group] = {}
    stores: dict[object, _Group] = {}
    forms: dict[Op, Linear] = {}
    for op in region:
        if op.name not in ("load", "store") or op.attr:
            if op.name not in PURE:
                loads, stores = {}, {}
            continue
        buffer, lane, (parts, first) = op.args[0].attr, memory.accessed_type(op).lane, _split(op.args[1], forms)
        aligned = min([alignment_of(buffer, alignment), *(part.factor for part in parts)])
        is_mergeable = aligned >= lane.size and lane.bits in (8, 16, 32, 64) and not first % lane.size
        key, places = is_mergeable and buffer.space != "private" and (buffer, parts, lane), _places(op, first)
        for groups in (stores, loads)[: 1 + (op.name == "store")]:
            for other in [other for other, group in groups.items() if memory.may_overlap(buffer, group.buffer)]:
                if other != key or (groups is stores and not groups[other].places.isdisjoint(places)):
                    del groups[other]
        if key:
            if op.name == "store" and key in loads:
                loads[key].overwritten.update(places)
            own = loads if op.name == "load" else stores
            if key not in own or not own[key].overwritten.isdisjoint(places):
                unsettled = set(stores[key].places) if own is loads and key in stores else set()  # They may move down.
                own[key] = _Group(buffer, parts, lane, aligned, overwritten=unsettled)
            own[key].members[op] = first
            own[key].places.update(places)
            if len(own[key].members) == 2:
                yield own[key]


class _Merger(Simplifier):
    def __init__(self, groups: list[_Group]) -> None:
        super().__init__(restructure=False)
        self.groups = {member: group for group in groups for member in group.members}
        self.lanes: dict[tuple[_Group, int], Op] = {}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not (group := self.groups.get(op)):
            return super().rewrite(op, args)
        places = _places(op, group.members[op])
        if op.name == "store":
            self._note(group, places, args[2])
            for piece in group.pieces(may_have_gaps=False) if op is next(reversed(group.members)) else ():
                self.store(args[0], self._offset(group, piece), self._joined(group, piece), checked=False)
            return op
        for piece in group.pieces(may_have_gaps=True) if op is next(iter(group.members)) else ():
            type = group.lane.with_lanes(len(piece))
            self._note(group, piece, self.load(type, args[0], self._offset(group, piece), checked=False))
        return self._joined(group, places)

    def _note(self, group: _Group, places: range, value: Op) -> None:
        self.lanes.update({(group, place): self.extract(value, lane) for lane, place in enumerate(places)})

    def _joined(self, group: _Group, places: range) -> Op:
        return self.concat([self.lanes[group, place] for place in places])

    def _offset(self, group: _Group, piece: range) -> Op:
        total = const(I64, 0)
        for part in sorted(group.parts, key=lambda part: sorted(term.serial for term, _ in part.terms)):
            value = Linear(dict(part.terms), part.constant).build(self, part.type, self.value)
            total = self.add(total, self.mul(self.convert(value, I64), part.scale))
        return self.add(total, piece.start)
