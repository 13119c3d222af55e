"""Sends each cluster of accesses its cheapest way, and widens the loads whose addresses are computed from data."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...analysis import memory
from ...analysis.linear import Linear, linear
from ...ir import BOOL, I32, I64, Op, Range, const
from ...passes.checks import is_inside
from ..folds import FOLDS, neutral
from . import tables
from .clusters import Cluster, sole_index
from .records import Word, record_length
from .ways import Way, choose_way
from .windows import WindowWidener

_NEAR = 1 << 60
_UNEVEN = "the lanes' addresses are not evenly spaced; one that is a sum of the ids times fixed strides would be"


class _Places(NamedTuple):
    """Each lane's record is at `base + indices * scale`, and `values` is the range of the indices.

    Where fields have indices of their own, `followers` has how far each must be from the first; None if it cannot be.
    """

    base: Op
    indices: Op
    scale: int
    values: Range
    followers: list[tuple[Op, int]] | None


class GatherWidener(WindowWidener):
    def widen_cluster(self, cluster: Cluster) -> None:
        way, _ = choose_way(cluster, self.spreads, self.setting.target, is_masked=bool(self.mask))
        accesses = cluster.in_order
        if way == Way.WIDE:
            self.access_wide(cluster)
        elif way == Way.RECORDS:
            (self.load_records if accesses[0].name == "load" else self.store_records)(cluster)
        elif way == Way.LANE_BY_LANE:
            self.remark("scatter: the target is slow to take a lane out of a vector, so a loop stores them")
            self.lane_by_lane(accesses)
        elif way == Way.SCATTER:
            self.remark(f"scatter: {_UNEVEN}")
            self._scatter(accesses, self.words(cluster), self._scattered(cluster))
        elif way in (Way.WINDOWS, Way.NEAR):
            self.remark(f"gather: {_UNEVEN}" if way == Way.WINDOWS else "one load for four lanes, where they are close")
            apart = partial(self._apart, cluster)
            values = self.from_windows(cluster, True, apart) if way == Way.NEAR else apart()
            self.map.update(zip(accesses, map(self.from_word, values, accesses), strict=True))
        else:
            words, places = self.words(cluster, may_overhang=True), self._scattered(cluster)
            if not (way == Way.TABLE and (vectors := self._from_table(accesses, words, places))):
                self.remark(f"gather: {_UNEVEN}")
                vectors = self._gather(accesses, words, places)
            self.take_apart(self.wholes(words), vectors)

    def _apart(self, cluster: Cluster) -> Sequence[Op]:
        """Return words that start with the values of some loads, for lanes that may be far from one another."""
        loads = cluster.in_order
        if cluster.is_loose:
            return self.from_windows(cluster, False, lambda: list(map(self.as_word, self.lane_by_lane(loads))))
        words = self.words(cluster)
        self.take_apart(self.wholes(words), self._gather(loads, words, self._scattered(cluster)))
        return [self.as_word(self.map[load]) for load in loads]

    def _scattered(self, cluster: Cluster) -> _Places:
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

    def _from_table(self, loads: list[Op], words: list[Word], places: _Places) -> Sequence[Op]:
        """Return nothing unless the indices are few enough."""
        (low, high), entry, buffer, target = places.values, words[0].type, loads[0].args[0], self.setting.target
        row = tables.look_up_row(target, entry, entries := high - low + 1, self.lanes)
        is_plain = len(words) == 1 and places.scale == entry.size
        in_pieces = target.gathers_through_memory and 0 < places.scale <= tables.WIDEST_ENTRY
        if not row or not (is_plain or in_pieces) or places.followers != []:
            return []
        self.remark("a small table, looked up in registers if it has an entry for every possible index")
        start = self.add(places.base, low * places.scale)

        def look_up() -> list[Op]:
            indices = self.sub(self.convert(places.indices, row.result), low)
            step, starts = places.scale * (not is_plain), [self.add(start, word.start) for word in words]
            return [
                self.as_fields(word, tables.read_table(self, row, buffer, at, word.type, entries, indices, step))
                for word, at in zip(words, starts, strict=True)
            ]

        has_all = is_inside(self, buffer.attr.size, start, (entries - 1) * places.scale + record_length(words))
        return self.either(has_all, lambda: self._gather(loads, words, places), look_up)

    def _tested(self, accesses: list[Op], words: list[Word], places: _Places) -> tuple[Op, Op]:
        """Return indices that are valid in the lanes that are off too, and whether it is right and safe to use them."""
        indices, followers = places.indices, places.followers
        is_safe, steps = const(BOOL, followers is not None), [0, *(step for _, step in followers or ())]
        for own, step in followers or ():
            is_safe = self.and_(is_safe, self.not_(self.any(self.active(self.ne(own, self.add(indices, step))))))
        overhangs = record_length(words) > max(x.start + (max(x.fields.values()) + 1) * x.field.size for x in words)
        if self.mask or followers or overhangs or any(map(memory.is_checked, accesses)):
            allowed = indices.type.min - min(steps), indices.type.max - max(steps)
            last = self.sub(accesses[0].args[0].attr.size, record_length(words))
            indices, are_inside = self._checked_indices(places, allowed, last)
            if followers != [] or not self.gives_up_unless(are_inside, accesses):
                is_safe = self.and_(is_safe, are_inside)
        return indices, is_safe

    def _scatter(self, stores: list[Op], words: list[Word], places: _Places) -> None:
        indices, is_safe = self._tested(stores, words, places)

        def fast() -> list[Op]:
            self.store_lanes_on(stores[0].args[0], places.base, indices, places.scale, self.pieces(words))
            return []

        self.either(is_safe, lambda: self.lane_by_lane(stores), fast)

    def update_each(self, atomic: Op) -> None:
        """Update this thread's own memory for every lane, with no branch. A lane that is off changes nothing."""
        self.remark("each lane updates its own place in turn")
        word, operation = Word(0, atomic.type, {atomic: 0}), atomic.attr[0]
        places = self._scattered(Cluster(0, {atomic: linear(atomic.args[1]).constant}, [], scattered=True))
        indices, is_safe = self._tested([atomic], [word], places)

        def fast() -> list[Op]:
            parked = None
            if self.mask or atomic.args[2] in self.varying:
                values = self.vector(atomic.args[2])
                parked = self.park(self.select(self.active(), values, neutral(FOLDS[operation], values.type)))
            for lane, offset in enumerate(self._lane_offsets(places.base, indices, places.scale)):
                value = self.lane_of(parked, atomic.type, const(I64, lane)) if parked else self.scalar(atomic.args[2])
                self.emit("atomic", atomic.type, (atomic.args[0], offset, value), (operation, False))
            return []

        self.either(is_safe, lambda: self.lane_by_lane([atomic])[:0], fast)

    def _gather(self, loads: list[Op], words: list[Word], places: _Places) -> Sequence[Op]:
        (indices, is_safe), buffer = self._tested(loads, words, places), loads[0].args[0]
        base, scale = places.base, places.scale

        def fetch() -> list[Op]:
            blocks: dict[int, list[Op]] = {}
            offsets = self._lane_offsets(base, indices, scale) if any(x.block is not None for x in words) else []
            return [
                self.load_word(buffer, word, offsets.__getitem__, blocks)
                if offsets
                else self.emit(
                    "gather", word.type.vector(self.lanes), (buffer, self.add(base, word.start), indices), scale
                )
                for word in words
            ]

        return self.fetch(is_safe, words, fetch)

    def _lane_offsets(self, base: Op, indices: Op, scale: int) -> list[Op]:
        parked = self.park(indices)
        lanes = (self.lane_of(parked, indices.type.lane, const(I64, lane)) for lane in range(self.lanes))
        return [self.add(base, self.mul(self.convert(index, I64), scale)) for index in lanes]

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
