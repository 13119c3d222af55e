"""Widens the loads whose lanes are scattered. Neighbouring fields are fetched together, as words."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..analysis.linear import Linear, linear
from ..ir import BOOL, I32, I64, U64, Op, Range, Type, const, int_type
from ..passes.checks import is_inside
from . import tables
from .accesses import AccessWidener, Whole
from .addresses import Spread
from .clusters import Cluster, sole_index

_NEAR = 1 << 60


class _Word(NamedTuple):
    """A part of each lane's record, and which of its fields each load is."""

    start: int
    type: Type
    fields: dict[Op, int]

    @property
    def field(self) -> Type:
        return next(iter(self.fields)).type


class _Places(NamedTuple):
    """Each lane's record is at `base + indices * scale`, and `values` is the range of the indices.

    Where fields have indices of their own, `followers` has how far each must be from the first; None if it cannot be.
    """

    base: Op
    indices: Op
    scale: int
    values: Range
    followers: list[tuple[Op, int]] | None


def _words(cluster: Cluster, widest: int) -> Iterator[_Word]:
    """Cover the fields with words, none of which reaches past the last."""
    loads = cluster.in_order
    field, origin = loads[0].type, cluster.members[loads[0]]
    while loads:
        places = {load: (cluster.members[load] - cluster.members[loads[0]]) // field.size for load in loads}
        room = min(max(places.values()) + 1, max(widest // field.size, 1))
        fields = {load: place for load, place in places.items() if place < 1 << room.bit_length() - 1}
        count = 1 << max(fields.values()).bit_length()
        yield _Word(cluster.members[loads[0]] - origin, int_type(count * field.bits, signed=False), fields)
        loads = loads[len(fields) :]


class GatherWidener(AccessWidener):
    def widen_cluster(self, cluster: Cluster) -> None:
        loads = cluster.in_order
        if not cluster.scattered or loads[0].name != "load":
            return super().widen_cluster(cluster)
        has_long_lanes = any(type.is_vector and type.lane is U64 for type in self.setting.target.legal)
        words, spread = list(_words(cluster, 8 if has_long_lanes else 4)), self.spreads.of(loads[0].args[1])
        if spread and not self.mask:
            self.remark("gather: the lanes' addresses are evenly spaced, but far apart")
            vectors = self._far_apart(loads, words, spread)
        elif not (vectors := self._from_table(loads, words, places := self._places(cluster))):
            self.remark("gather: the lanes' addresses are not close and evenly spaced")
            vectors = self._gather(loads, words, places)
        self._take_apart(self._wholes(words), vectors)

    def _wholes(self, words: list[_Word]) -> list[Whole]:
        counts = [word.type.size // word.field.size for word in words]
        return [
            Whole(n * self.lanes, {load: range(place, n * self.lanes, n) for load, place in word.fields.items()})
            for word, n in zip(words, counts, strict=True)
        ]

    def _as_fields(self, word: _Word, fetched: Op) -> Op:
        return self.astype(fetched, word.field.vector(fetched.type.size // word.field.size))

    def _fetch(self, is_safe: Op, words: list[_Word], fetch: Callable[[_Word], Op]) -> Sequence[Op]:
        return self._either(
            is_safe,
            lambda: self._load_into(self._wholes(words)),
            lambda: [self._as_fields(word, fetch(word)) for word in words],
        )

    def _far_apart(self, loads: list[Op], words: list[_Word], spread: Spread) -> Sequence[Op]:
        places, size = [offset - min(spread.offsets) for offset in spread.offsets], loads[0].type.size
        reach = max(places) + words[-1].start + words[-1].type.size
        start, is_safe = self._start(loads, spread, -(-reach // size), overshoots=reach % size > 0)

        def fetch(word: _Word) -> Op:
            offsets = (self.add(start, at + word.start) for at in places)
            return self.concat([self.load(word.type, loads[0].args[0], offset, checked=False) for offset in offsets])

        return self._fetch(is_safe, words, fetch)

    def _places(self, cluster: Cluster) -> _Places:
        form = linear(cluster.in_order[0].args[1])
        moving = Linear({term: factor for term, factor in form.terms.items() if term in self.varying})
        base, index = form.plus(moving, -1).build(self, value=self.scalar), sole_index(form, self.varying)
        followers = self._followers(cluster, form, index)
        if index:
            return _Places(base, self.vector(index), form.terms[index], index.range, followers)
        type = (I32 if I32.holds(moving.range) else I64).vector(self.lanes)
        values = moving.range if type.holds(moving.range) else type.range
        return _Places(base, moving.build(self, type, self.vector), 1, values, followers)

    def _followers(self, cluster: Cluster, form: Linear, index: Op | None) -> list[tuple[Op, int]] | None:
        found, origin = [], min(cluster.members.values())
        for load, place in cluster.members.items():
            gap = linear(load.args[1]).plus(form, -1).shifted(origin - place)
            if not gap.terms and not gap.constant:
                continue
            own = sole_index(linear(load.args[1]), self.varying)
            if not (index and own and own.type is index.type):
                return None
            step, rest = divmod(-gap.constant, scale := form.terms[index])
            if rest or gap.terms != {own: scale, index: -scale}:
                return None
            found.append((self.vector(own), step))
        return found

    def _from_table(self, loads: list[Op], words: list[_Word], places: _Places) -> Sequence[Op]:
        """Return nothing unless the indices are few enough."""
        (low, high), entry, buffer = places.values, words[0].type, loads[0].args[0]
        row = tables.look_up_row(self.setting.target, entry, entries := high - low + 1, self.lanes)
        if not row or len(words) > 1 or places.scale != entry.size or places.followers != []:
            return []
        self.remark("a small table, looked up in registers if it has an entry for every possible index")
        start = self.add(places.base, low * entry.size)

        def look_up() -> list[Op]:
            indices = self.sub(self.convert(places.indices, row.result), low)
            return [self._as_fields(words[0], tables.read_table(self, row, buffer, start, entry, entries, indices))]

        has_all = is_inside(self, buffer.attr.size, start, entries * entry.size)
        return self._either(has_all, lambda: self._gather(loads, words, places), look_up)

    def _gather(self, loads: list[Op], words: list[_Word], places: _Places) -> Sequence[Op]:
        (base, indices, scale, _, followers), buffer = places, loads[0].args[0]
        is_safe, steps = const(BOOL, followers is not None), [0, *(step for _, step in followers or ())]
        for own, step in followers or ():
            is_safe = self.and_(is_safe, self.not_(self.any(self.active(self.ne(own, self.add(indices, step))))))
        if self.mask or followers or any(load.attr for load in loads):
            allowed = indices.type.min - min(steps), indices.type.max - max(steps)
            last = self.sub(buffer.attr.size, words[-1].start + words[-1].type.size)
            indices, are_inside = self._checked_indices(places, allowed, last)
            is_safe = self.and_(is_safe, are_inside)

        def fetch(word: _Word) -> Op:
            return self.emit(
                "gather", word.type.vector(self.lanes), (buffer, self.add(base, word.start), indices), scale
            )

        return self._fetch(is_safe, words, fetch)

    def _checked_indices(self, places: _Places, allowed: Range, last: Op) -> tuple[Op, Op]:
        """Give the lanes that are off a valid index, and test all against the range of valid ones."""
        base, indices, scale, values, _ = places
        type, near = indices.type, self.clamp(base, -_NEAR, _NEAR)
        bias = _NEAR * 2 // scale  # Keeps the dividends positive, so that the quotients round down.
        low = self.sub(self.div(self.sub(bias * scale + scale - 1, near), scale), bias)
        high = self.sub(self.div(self.add(self.sub(last, near), bias * scale), scale), bias)
        low, high = self.max(low, allowed[0]), self.min(high, allowed[1])
        is_possible = self.and_(self.eq(near, base), self.le(low, high))
        first, final = (self.splat(self.convert(end, type), self.mask_type) for end in (low, high))
        indices = self.select(self.mask, indices, first) if self.mask else indices
        is_safe = self.variable("safe", is_possible)
        with self.when(self.or_(self.lt(values[0], low), self.lt(high, values[1]))):
            unsigned = type.as_int(signed=False)
            beyond = self.lt(*(self.convert(self.sub(end, first), unsigned) for end in (final, indices)))
            self.set(is_safe, self.and_(is_possible, self.not_(self.any(beyond))))
        return indices, self.get(is_safe)
