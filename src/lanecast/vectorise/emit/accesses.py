"""Widens loads and stores: wide accesses and shuffles where a scalar test allows, else single lanes."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from ...analysis import memory
from ...ir import BOOL, COLD, I64, U32, VOID, Buffer, Op, const, walk
from ...lazy import cached_property
from ...passes.checks import emit_checked, is_inside
from .builder import LaneBuilder
from .clusters import Cluster
from .spreads import Scalar, Spread
from .ways import can_store_wide


class Whole(NamedTuple):
    """A vector of `length` elements, and for each load, the element that each lane gets."""

    length: int
    places: dict[Op, Sequence[int]]


class AccessWidener(LaneBuilder):
    def access_wide(self, cluster: Cluster) -> None:
        accesses = cluster.in_order
        first, spread = accesses[0], self.spreads.of(accesses[0].args[1])
        assert spread
        # For each access, the element of the wide one that each lane uses.
        size, low = memory.accessed_type(first).size, min(spread.offsets) + cluster.members[first]
        places = [[(cluster.members[op] + offset - low) // size for offset in spread.offsets] for op in accesses]
        count = cluster.stride * self.lanes // size or max(places[0]) + 1
        if first.name == "load":
            self._wide_load(accesses, spread, places, count, cluster.slack)
        else:
            self._wide_store(accesses, spread, places, count)

    def lane_by_lane(self, ops: Sequence[Op]) -> list[Op]:
        def run(at: Scalar, work_item: Sequence[Op]) -> list[Op]:
            made = []
            for op in ops:
                self.span = op.span
                made.append(emit_checked(self, op, tuple([at(arg) for arg in op.args]), work_item))
            return [value for value in made if value.type is not VOID]

        operands = [arg for op in ops for arg in op.args]
        return self.each_lane(operands, [op.type for op in ops if op.type is not VOID], run)

    def either(self, is_safe: Op, slow: Callable[[], Sequence[Op]], fast: Callable[[], Sequence[Op]]) -> Sequence[Op]:
        if is_safe.constant == 1:
            return fast()
        branch = self.open("if", [self.not_(is_safe)], COLD)
        with self.inside(branch, 0):
            self.exit(branch, slow())
        with self.inside(branch, 1):
            self.exit(branch, values := fast())
        return [branch.add_result(value.type) for value in values]

    def load_into(self, wholes: Sequence[Whole]) -> list[Op]:
        """Fill vectors lane by lane, as the wide loads would have."""
        loads = [load for whole in wholes for load in whole.places]
        values, made = dict(zip(loads, self.lane_by_lane(loads), strict=True)), []
        for count, places in wholes:
            sources = {
                place: i * self.lanes + lane for i, row in enumerate(places.values()) for lane, place in enumerate(row)
            }
            made.append(
                self.shuffle([values[load] for load in places], [sources.get(place, 0) for place in range(count)])
            )
        return made

    def take_apart(self, wholes: Sequence[Whole], vectors: Sequence[Op]) -> None:
        """This follows the branch, where later passes can see it."""
        for whole, vector in zip(wholes, vectors, strict=True):
            for load, indices in whole.places.items():
                self.map[load] = (
                    self._field(vector, indices) if load in self.widened else self.shuffle([vector], indices)
                )

    @cached_property
    def widened(self) -> set[Op]:
        """The values that the body converts."""
        return {op.args[0] for op in walk(self.body.body) if op.name == "convert"}

    def _field(self, vector: Op, indices: Sequence[int]) -> Op:
        """Narrow fields that lie far apart move as words, which their neighbours share, and then come out by shifts."""
        each, stride = max(U32.size // vector.type.lane.size, 1), vector.type.lanes // self.lanes
        is_regular = list(indices) == list(range(indices[0], vector.type.lanes, stride or 1))
        if not (self.setting.target.shifts_beat_shuffles and is_regular and 1 < each < stride and not stride % each):
            return self.shuffle([vector], indices)
        words = self.astype(vector, U32.vector(vector.type.lanes // each))
        words = self.shuffle([words], [index // each for index in indices])
        fields = self.astype(words, vector.type.vector(each * self.lanes))
        return self.shuffle([fields], range(indices[0] % each, each * self.lanes, each))

    def start(self, accesses: list[Op], spread: Spread, count: int, overshoots: bool) -> tuple[Op, Op]:
        """Return where the wide access starts, and whether it is right and safe to make it."""
        first, at = accesses[0], self.in_lane(const(I64, 0), is_tested=True)
        start, is_safe = self.add(at(first.args[1]), min(spread.offsets)), self.holds(spread, at)
        self.period = max(self.period, spread.period)
        if self.mask or overshoots or any(op.attr for op in accesses):
            size = count * memory.accessed_type(first).size
            fits = is_inside(self, first.args[0].attr.size, start, size)
            # Where the spread holds and every byte is wanted, only a fault can be outside.
            is_exact = not (self.mask or overshoots)
            if not (is_exact and self.gives_up_unless(self.or_(fits, self.not_(is_safe)), accesses)):
                is_safe = self.and_(is_safe, fits)
        return start, is_safe

    def holds(self, spread: Spread, at: Scalar) -> Op:
        return reduce(self.and_, [test(self, at) for test in spread.tests], const(BOOL, 1))

    def _load_at_an_end(self, whole: Whole, spread: Spread, start: Op) -> Sequence[Op]:
        """Load a vector whose lanes that are off may lie outside the array, as in `if (i >= k) x += sums[i - k]`.

        The nearest vector that is inside is loaded, and its lanes move to their places by way of memory.
        """
        load = next(iter(whole.places))
        buffer, type, size = load.args[0], load.type.vector(whole.length), load.type.size * whole.length
        last, stride = self.sub(buffer.attr.size, size), size // self.lanes
        nearest = self.max(self.min(start, last), 0)
        shift = self.sub(start, nearest)
        places = const(U32.vector(self.lanes), range(0, size, stride))
        is_outside = self.lt(size - stride, self.add(places, self.splat(self.convert(shift, U32), places.type)))
        tests = [
            self.le(0, last),
            self.le(-size, shift),
            self.le(shift, size),
            self.not_(self.any(self.active(is_outside))),
        ]

        def moved() -> list[Op]:
            room = Buffer("lanes", "private", 3 * size).ref
            self.store(room, const(I64, size), self.load(type, buffer, nearest, checked=False), checked=False)
            return [self.load(type, room, self.add(shift, size), checked=False)]

        is_safe = reduce(self.and_, tests, self.holds(spread, self.in_lane(const(I64, 0), is_tested=True)))
        return self.either(is_safe, lambda: self.load_into([whole]), moved)

    def _wide_load(
        self, loads: list[Op], spread: Spread, places: list[list[int]], count: int, slack: tuple[int, int]
    ) -> None:
        count = -(-count // self.lanes) * self.lanes if count > self.lanes else 1 << (count - 1).bit_length()
        # The load is longer than the lanes need. If the bytes before are known to be there, it starts earlier.
        size, spare = loads[0].type.size, count - max(places[-1]) - 1
        early = spare if slack[1] < spare * size <= slack[0] else 0
        spread = spread._replace(offsets=(min(spread.offsets) - early * size,))
        places = [[place + early for place in row] for row in places]
        start, is_safe = self.start(loads, spread, count, overshoots=(spare - early) * size > slack[1])
        whole = Whole(count, dict(zip(loads, places, strict=True)))

        def fast() -> list[Op]:
            return [self.load(loads[0].type.with_lanes(count), loads[0].args[0], start, checked=False)]

        # A local array is about as long as its group, so a large share of the vectors meet one of its ends.
        is_regular = all(row == list(range(row[0], count, max(count // self.lanes, 1))) for row in places)
        if self.mask and loads[0].args[0].attr.space == "local" and is_regular:
            self.take_apart([whole], self.either(is_safe, lambda: self._load_at_an_end(whole, spread, start), fast))
        elif is_safe.constant == 1 or len(set(places[0])) == self.lanes:
            self.take_apart([whole], self.either(is_safe, lambda: self.load_into([whole]), fast))
        else:
            # Lanes that share an element only do so where the tests hold.
            def picked() -> list[Op]:
                return [self.shuffle(fast(), indices) for indices in places]

            self.map.update(zip(loads, self.either(is_safe, lambda: self.lane_by_lane(loads), picked), strict=True))

    def _wide_store(self, stores: list[Op], spread: Spread, places: list[list[int]], count: int) -> None:
        """Bytes that the source leaves alone may be another thread's, so only private and local ones are rewritten."""
        buffer, type, target = stores[0].args[0], stores[0].args[2].type, self.setting.target
        sources = {place: i * self.lanes + lane for i, row in enumerate(places) for lane, place in enumerate(row)}
        has_gaps, can_blend = len(sources) < count, buffer.attr.exclusive
        start, is_safe = self.start(stores, spread, count, overshoots=count > max(sources) + 1 - min(sources))
        can_leave_lanes = can_store_wide(can_blend, type.bits, target)
        if self.mask and not can_leave_lanes:
            self.remark(
                f"no masked store of {type.bits}-bit lanes, so a vector with lanes off is stored lane by lane;"
                " a store in every arm of the branch avoids that"
            )
            is_safe = self.and_(is_safe, self.all(self.mask))

        def fast() -> list[Op]:
            values = [self.vector(store.args[2]) for store in stores]
            wide = self.shuffle(values, [sources.get(place, 0) for place in range(count)])
            if not (has_gaps or (self.mask and can_leave_lanes)):
                self.store(buffer, start, wide, checked=False)
                return []
            lanes = [sources[place] % self.lanes if place in sources else self.lanes for place in range(count)]
            mask = self.shuffle([self.active(), const(BOOL, 0)], lanes)
            with self.block() as done:
                # LLVM turns a blend into a masked store where it can, however slow that is.
                is_slow = type.bits in target.masked_store_bits and target.prices.masked_store > 4 * target.prices.store
                if is_slow and not has_gaps:
                    with self.when(self.all(self.active())):
                        self.store(buffer, start, wide, checked=False)
                        self.exit(done)
                if can_blend:
                    old = self.load(wide.type, buffer, start, checked=False)
                    self.store(buffer, start, self.select(mask, wide, old), checked=False)
                else:
                    self.emit("masked_store", VOID, (buffer, start, wide, mask))
            return []

        self.either(is_safe, lambda: self.lane_by_lane(stores), fast)
