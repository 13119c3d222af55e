"""Widens loads and stores: wide accesses and shuffles where a scalar test allows, else gathers or single lanes."""

from .addresses import Scalar
from collections.abc import Callable, Sequence

from ..analysis import memory
from ..analysis.linear import Linear, known_factor, linear
from ..ir import BOOL, COLD, I64, U8, VOID, Op, const, walk
from ..lazy import cached_property
from ..passes.checks import emit_checked, is_inside
from . import tables
from .addresses import Spread
from .clusters import WIDEST_STRIDE, Cluster
from .lanes import LaneBuilder

_NEAR = 1 << 60
_SMALL_TABLE = 1 << 16


class AccessWidener(LaneBuilder):
    def widen_cluster(self, cluster: Cluster) -> None:
        accesses = sorted(cluster.members, key=cluster.members.__getitem__)
        first, spread = accesses[0], self.spreads.of(accesses[0].args[1])
        size = memory.accessed_type(first).size
        if spread and not any(offset % size for offset in spread.offsets):
            # For each access, the element of the wide one that each lane uses.
            low = min(spread.offsets) + cluster.members[first]
            places = [[(cluster.members[op] + offset - low) // size for offset in spread.offsets] for op in accesses]
            count = cluster.stride * self.lanes // size or max(places[0]) + 1
            if count <= WIDEST_STRIDE * self.lanes and first.name == "load":
                return self._wide_load(accesses, spread, places, count, cluster.slack)
            if count <= WIDEST_STRIDE * self.lanes:
                return self._wide_store(accesses, spread, places, count)
        if first.name == "load" and spread and not self.mask:
            self._far_load(first, spread)
        elif first.name == "load":
            self._gather(first)
        else:
            self.remark("scatter: the lanes' addresses are not close and evenly spaced")
            self.lane_by_lane(accesses)

    def lane_by_lane(self, ops: Sequence[Op]) -> list[Op]:
        def run(at: Scalar, work_item: Sequence[Op]) -> list[Op]:
            made = []
            for op in ops:
                self.span = op.span
                made.append(emit_checked(self, op, tuple([at(arg) for arg in op.args]), work_item))
            return [value for value in made if value.type is not VOID]

        operands = [arg for op in ops for arg in op.args]
        return self.each_lane(operands, [op.type for op in ops if op.type is not VOID], run)

    def _either(self, is_safe: Op, accesses: Sequence[Op], fast: Callable[[], Sequence[Op]]) -> None:
        loads = [op for op in accesses if op.name == "load"]
        if is_safe.constant == 1:
            self.map.update(zip(loads, fast(), strict=True))
            return
        branch = self.open("if", [self.not_(is_safe)], COLD)
        with self.inside(branch, 0):
            self.exit(branch, self.lane_by_lane(accesses))
        with self.inside(branch, 1):
            self.exit(branch, fast())
        self.map.update({op: branch.add_result(self.type_of(op)) for op in loads})

    def _start(self, accesses: list[Op], spread: Spread, count: int, overshoots: bool) -> tuple[Op, Op]:
        """Return where the wide access starts, and whether it is right and safe to make it."""
        first, at = accesses[0], self.in_lane(const(I64, 0))
        start, is_safe = self.add(at(first.args[1]), min(spread.offsets)), const(BOOL, 1)
        self.period = max(self.period, spread.period)
        for test in spread.tests:
            is_safe = self.and_(is_safe, test(self, at))
        if self.mask or overshoots or any(op.attr for op in accesses):
            size = count * memory.accessed_type(first).size
            is_safe = self.and_(is_safe, is_inside(self, first.args[0].attr.size, start, size))
        return start, is_safe

    def _wide_load(
        self, loads: list[Op], spread: Spread, places: list[list[int]], count: int, slack: tuple[int, int]
    ) -> None:
        count = -(-count // self.lanes) * self.lanes if count > self.lanes else 1 << (count - 1).bit_length()
        # The load is longer than the lanes need. If the bytes before are known to be there, it starts earlier.
        size, spare = loads[0].type.size, count - max(places[-1]) - 1
        early = spare if slack[1] < spare * size <= slack[0] else 0
        spread = spread._replace(offsets=(min(spread.offsets) - early * size,))
        places = [[place + early for place in row] for row in places]
        start, is_safe = self._start(loads, spread, count, overshoots=(spare - early) * size > slack[1])

        def fast() -> list[Op]:
            wide = self.load(loads[0].type.with_lanes(count), loads[0].args[0], start, checked=False)
            return [self.shuffle([wide], indices) for indices in places]

        self._either(is_safe, loads, fast)

    def _far_load(self, load: Op, spread: Spread) -> None:
        self.remark("gather: the lanes' addresses are evenly spaced, but far apart")
        places = [offset - min(spread.offsets) for offset in spread.offsets]
        start, is_safe = self._start(
            [load], spread, 1 + -(-max(places) // load.type.size), max(places) % load.type.size > 0
        )

        def fast() -> list[Op]:
            return [
                self.concat([self.load(load.type, load.args[0], self.add(start, at), checked=False) for at in places])
            ]

        self._either(is_safe, [load], fast)

    def _wide_store(self, stores: list[Op], spread: Spread, places: list[list[int]], count: int) -> None:
        buffer, type = stores[0].args[0], stores[0].args[2].type
        sources = {place: i * self.lanes + lane for i, row in enumerate(places) for lane, place in enumerate(row)}
        has_gaps = len(sources) < count
        can_blend = buffer.attr.exclusive or (has_gaps and not self.mask and self._owns_gaps(stores, count))
        can_mask = type.bits in self.setting.target.masked_store_bits
        if len(sources) < len(stores) * self.lanes or (has_gaps and not (can_blend or can_mask)):
            self.remark("scatter: other work-items may own the bytes between the lanes")
            self.lane_by_lane(stores)
            return
        start, is_safe = self._start(stores, spread, count, overshoots=count > max(sources) + 1)
        if self.mask and not (can_blend or can_mask):
            self.remark(f"no masked store of {type.bits}-bit lanes: a vector with lanes off is stored lane by lane")
            is_safe = self.and_(is_safe, self.all(self.mask))

        def fast() -> list[Op]:
            values, total = [self.vector(store.args[2]) for store in stores], len(stores) * self.lanes
            old = [self.load(type.vector(count), buffer, start, checked=False)] if can_blend else []
            indices = [sources.get(place, total + place if can_blend else 0) for place in range(count)]
            wide = self.shuffle([*values, *old], indices)
            if self.mask or (has_gaps and not can_blend):
                lanes = [sources[place] % self.lanes if place in sources else self.lanes for place in range(count)]
                mask = self.shuffle([self.active(), const(BOOL, 0)], lanes)
                if can_blend:
                    wide = self.select(mask, wide, old[0])
                elif can_mask:
                    self.emit("masked_store", VOID, (buffer, start, wide, mask))
                    return []
            self.store(buffer, start, wide, checked=False)
            return []

        self._either(is_safe, stores, fast)

    @cached_property
    def _writes(self) -> list[Op]:
        return [op for op in walk(self.body.body) if op.name in ("store", "atomic")]

    def _owns_gaps(self, stores: list[Op], count: int) -> bool:
        """Return whether no work-item writes the gaps, such as a 3-vector's padding, so they can be written back."""
        buffer, stride = stores[0].args[0], count * stores[0].args[2].type.size // self.lanes
        is_regular = not any(
            factor * known_factor(term) % stride for term, factor in linear(stores[0].args[1]).terms.items()
        )
        is_only_writer = all(op in stores for op in self._writes if op.args[0] is buffer)
        return self.setting.is_whole_kernel and buffer.attr.apart and is_regular and is_only_writer

    def _gather(self, load: Op) -> None:
        offset, form = load.args[1], linear(load.args[1])
        moving = [term for term in form.terms if term in self.varying]
        if len(moving) == 1 and 0 < form.terms[moving[0]] < _SMALL_TABLE and 8 <= moving[0].type.bits < 64:
            index, scale = moving[0], form.terms[moving[0]]
            base = Linear({self.scalar(t): f for t, f in form.terms.items() if t is not index}, form.constant).build(
                self
            )
        else:
            index, scale, base = offset, 1, const(I64, 0)
        low, high = index.range
        has_look_up = any(row.op == "look_up" for row in self.setting.target.rows)
        if not (
            has_look_up
            and load.type.size == scale == 1
            and high - low < tables.MOST_ENTRIES
            and self.lanes >= tables.ROW
        ):
            self.remark("gather: the lanes' addresses are not close and evenly spaced")
            self._gather_from(load, index, scale, base)
            return
        self.remark("a table of bytes, looked up in registers if it has an entry for every possible index")
        buffer, start, entries = load.args[0], self.add(base, low), high - low + 1
        branch = self.open("if", [self.not_(is_inside(self, buffer.attr.size, start, entries))], COLD)
        with self.inside(branch, 0):
            self._gather_from(load, index, scale, base)
            self.exit(branch, [self.map[load]])
        with self.inside(branch, 1):
            found = tables.read_table(self, buffer, start, entries, self.convert(self.sub(self.vector(index), low), U8))
            self.exit(branch, [self.astype(found, self.type_of(load))])
        self.map[load] = branch.add_result(self.type_of(load))

    def _gather_from(self, load: Op, index: Op, scale: int, base: Op) -> None:
        buffer, indices, is_safe = load.args[0], self.vector(index), const(BOOL, 1)
        if load.attr or self.mask:
            indices, is_safe = self._checked_indices(index, base, scale, self.sub(buffer.attr.size, load.type.size))
        self._either(is_safe, [load], lambda: [self.emit("gather", self.type_of(load), (buffer, base, indices), scale)])

    def _checked_indices(self, index: Op, base: Op, scale: int, last: Op) -> tuple[Op, Op]:
        """Give the lanes that are off a valid index, and test all against the range of valid ones."""
        type, near = index.type, self.clamp(base, -_NEAR, _NEAR)
        bias = _NEAR * 2 // scale  # Keeps the dividends positive, so that the quotients round down.
        low = self.sub(self.div(self.sub(bias * scale + scale - 1, near), scale), bias)
        high = self.sub(self.div(self.add(self.sub(last, near), bias * scale), scale), bias)
        low, high = self.max(low, type.min), self.min(high, type.max)
        is_possible = self.and_(self.eq(near, base), self.le(low, high))
        first, final = (self.splat(self.convert(end, type), self.mask_type) for end in (low, high))
        indices = self.select(self.mask, self.vector(index), first) if self.mask else self.vector(index)
        is_safe = self.variable("safe", is_possible)
        with self.when(self.or_(self.lt(index.range[0], low), self.lt(high, index.range[1]))):
            unsigned = type.as_int(signed=False)
            beyond = self.lt(*(self.convert(self.sub(end, first), unsigned) for end in (final, indices)))
            self.set(is_safe, self.and_(is_possible, self.not_(self.any(beyond))))
        return indices, self.get(is_safe)
