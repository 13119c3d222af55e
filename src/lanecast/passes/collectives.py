"""Builds the functions of sub-groups and work-groups from local memory and barriers, which every target has.

Where sub-groups can be the lanes of a vector, their functions are kept as they are, for the vectoriser.

Otherwise each work-item puts its value in its own slot. For a shuffle it then reads another's. For a reduction or a
scan, one work-item of the sub-group, its leader, takes all the slots as the lanes of one vector.

A barrier that is marked `SUB_GROUP` waits only for those that take the same path: see `lock_step.py`. One that is
marked `MEETING` keeps a work-item from filling its slot while others are still in an earlier branch. Only the
interpreter needs that, since it lets each run ahead.
"""

import math
from collections.abc import Callable
from functools import reduce

from ..builtins.collectives import Collective, moved_up
from ..ir import I64, U32, VOID, Buffer, Builder, Op, Type, const, item
from ..ir.pointers import ZERO

LEADERS = "leaders of sub-groups", "leader of the group"
SUB_GROUP, MEETING = "sub-group", "meeting"


class Collectives:
    """`query` gives what stands for a work-item query in the code that `b` is building."""

    def __init__(self, b: Builder, query: Callable[[Op], Op], width: int, largest_group: int, keeps: bool) -> None:
        self.b, self.width = b, width
        self.ids, self.sizes = ([query(item(what, axis)) for axis in range(3)] for what in ("local_id", "local_size"))
        self.most_items = min(math.prod(size.range[1] for size in self.sizes), largest_group)
        self.sub_groups = -(-self.most_items // width)
        self.buffers: dict[tuple[str, int], Op] = {}
        self.keeps = keeps and (self.sizes[0].constant or 1) % width == 0

    def build(self, how: Collective, args: tuple[Op, ...]) -> Op:
        how = how._replace(width=self.width)
        match how.what:
            case "width":
                return const(U32, self.width)
            case "id" | "lane":
                return self.b.convert(self._place(how)[how.what == "lane"], U32)
            case "enqueued_local_size":
                return self.sizes[args[0].constant or 0]
            case _ if self.keeps and not how.is_whole_group:
                return self._kept(how, args)
            case "barrier":
                return self._wait(how)
            case "shuffle":
                return self._shuffle(how, *args)
        return self._accumulate(how, *args)

    def _kept(self, how: Collective, args: tuple[Op, ...]) -> Op:
        b = self.b
        if not args:
            return b.emit("collective", VOID, (), how)
        parts = [b.extract(args[0], lane) for lane in range(args[0].type.lanes)]
        return b.concat([b.emit("collective", part.type, (part, *args[1:]), how) for part in parts])

    def _row(self) -> Op:
        return self.b.add(self.ids[1], self.b.mul(self.ids[2], self.sizes[1]))

    def _rank(self) -> Op:
        rank = self.b.add(self.ids[0], self.b.mul(self._row(), self.sizes[0]))
        return rank if self.sizes[0].constant else self.b.min(rank, self.most_items - 1)  # That gives it a range.

    def _place(self, how: Collective) -> tuple[Op, Op]:
        """Return the number of the work-item's team, which is its sub-group or the whole group, and its lane in it."""
        b, row_length, shift = self.b, self.sizes[0].constant, self.width.bit_length() - 1
        if how.is_whole_group or self.sub_groups == 1:
            return ZERO, self._rank()
        if not row_length or row_length % self.width:
            return b.shr(self._rank(), shift), b.and_(self._rank(), self.width - 1)
        # In this form the vectoriser sees that only the lane changes along a row.
        team = b.add(b.shr(self.ids[0], shift), b.mul(self._row(), row_length >> shift))
        return team, b.and_(self.ids[0], self.width - 1)

    def _wait(self, how: Collective) -> Op:
        return self.b.emit("barrier", VOID, (), None if how.is_whole_group else SUB_GROUP)

    def _slots(self, name: str, type: Type, sub_groups: int) -> Op:
        if (key := (name, type.size)) not in self.buffers:
            self.buffers[key] = Buffer.for_exchange(name, sub_groups * self.width * type.size).ref
        return self.buffers[key]

    def _put(self, slots: Op, index: Op, value: Op) -> None:
        self.b.store(slots, self.b.mul(index, value.type.size), value, checked=False)

    def _offer(self, slots: Op, index: Op, value: Op) -> None:
        self.b.emit("barrier", VOID, (), MEETING)
        self._put(slots, index, value)

    def _take(self, slots: Op, index: Op, type: Type) -> Op:
        return self.b.load(type, slots, self.b.mul(index, type.size), checked=False)

    def _items(self) -> Op:
        return self.b.min(reduce(self.b.mul, self.sizes), self.most_items)

    def _shuffle(self, how: Collective, value: Op, number: Op) -> Op:
        """The slots have a margin of one sub-group on each side. Between uses they are zero."""
        b, type, number = self.b, value.type, self.b.convert(number, I64)
        slots, own = self._slots("shuffled", type, self.sub_groups + 2), b.add(self._rank(), self.width)
        self._offer(slots, own, value)
        self._wait(how)
        if how.is_whole_group:
            result = self._take(slots, b.add(b.min(number, b.sub(self._items(), 1)), self.width), type)
        else:
            result = self._from_lane(how, slots, own, b.and_(number, self.width - 1), type)
        self._wait(how)
        self._put(slots, own, how.absent(type))
        return result

    def _from_lane(self, how: Collective, slots: Op, own: Op, number: Op, type: Type) -> Op:
        """Most shuffles move each lane by one of two distances. That takes two vector loads, and no gather."""
        b, (team, lane) = self.b, self._place(how)

        def either(goes_down: Op, down: Op, up: Op) -> Op:
            return b.select(
                goes_down, self._take(slots, b.sub(own, down), type), self._take(slots, b.add(own, up), type)
            )

        def exactly(lane: Op) -> Op:
            return self._take(slots, b.add(b.mul(b.add(team, 1), self.width), lane), type)

        if not how.operation:
            return exactly(number)
        narrow_lane, narrow_number = b.convert(lane, U32), b.convert(number, U32)
        if how.operation == "add":
            return either(b.le(self.width, b.add(narrow_lane, narrow_number)), b.sub(self.width, number), number)
        result = b.variable("shuffled", either(b.ne(b.and_(narrow_lane, narrow_number), 0), number, number))
        with b.when(b.ne(b.and_(number, b.sub(number, 1)), 0), cold=True):
            b.set(result, exactly(b.xor(lane, number)))
        return b.get(result)

    def _accumulate(self, how: Collective, value: Op) -> Op:
        """Between uses the slots are zero, which stands for the identity. So a lane that is not here adds nothing."""
        b, type, (team, lane) = self.b, value.type, self._place(how)
        terms, results = (self._slots(name, type, self.sub_groups) for name in ("terms", "results"))
        self._offer(terms, self._rank(), self._toggled(how, value))
        # Whoever stores last leads. `whole_sub_groups.py` takes this out where lane 0 is sure to be here.
        leaders = Buffer.for_exchange(LEADERS[how.is_whole_group], self.sub_groups * U32.size).ref
        self._put(leaders, team, b.convert(lane, U32))
        self._wait(how)
        with b.when(b.eq(lane, b.convert(self._take(leaders, team, U32), I64))):
            if how.is_whole_group:
                self._lead_group(how, terms, results, type)
            else:
                self._put(results, team, how.accumulated(b, self._collect(how, terms, team, type)))
        self._wait(how)
        is_alike = how.what == "reduce" and not how.cluster and team is ZERO
        return self._take(results, ZERO if is_alike else self._rank(), type)

    def _toggled(self, how: Collective, value: Op) -> Op:
        """Turn the identity into zero bits, and back."""
        b, bits = self.b, value.type.as_int(signed=False)
        return b.astype(b.xor(b.astype(value, bits), b.astype(how.identity(value.type), bits)), value.type)

    def _collect(self, how: Collective, terms: Op, index: Op, lane: Type) -> Op:
        values = self._take(terms, index, lane.vector(self.width))
        self._put(terms, index, const(values.type, 0))
        return self._toggled(how, values)

    def _lead_group(self, how: Collective, terms: Op, results: Op, type: Type) -> None:
        """Take the sub-groups in turn. A reduction totals each lane, and a scan carries its last lane along."""
        b, identity = self.b, how.identity(type.vector(self.width))
        total, count = b.variable("total", identity), b.div(b.add(self._items(), self.width - 1), self.width)
        with b.counting(ZERO, count, range=(0, self.sub_groups)) as team:
            before, values = b.get(total), self._collect(how, terms, team, type)
            if how.what == "reduce":
                b.set(total, how.combine(b, before, values))
            else:
                running = how.combine(b, before, how._replace(what="inclusive").accumulated(b, values))
                self._put(results, team, running if how.what == "inclusive" else moved_up(b, running, 1, before))
                b.set(total, b.shuffle([running], [self.width - 1] * self.width))
        if how.what == "reduce":
            self._put(results, ZERO, how.accumulated(b, b.get(total)))
