"""The functions that a sub-group or a work-group computes together.

A helper function may serve kernels with different sizes of sub-groups. So each call only leaves a `collective`
operation, which `passes.collectives` builds or completes when the kernel is inlined.
"""

import math
import re
from functools import partial, reduce
from typing import NamedTuple

from ..ir import I32, I64, U32, U64, VOID, Builder, Op, Type, const, item
from . import floats
from .table import Call, family, generic, special

_BITWISE = "and|or|xor"


class Collective(NamedTuple):
    """The `attr` of a `collective` operation.

    | `what` | Operands | Gives |
    | `width`, `id`, `lane` | None | The size of a full sub-group; which this one is; the place in it |
    | `enqueued_local_size` | An axis | The size of a full work-group |
    | `any` | A bool | Whether it holds in any lane of a vector. Only the vectoriser asks this. |
    | `barrier` | None | Nothing |
    | `shuffle` | A value and a number | Another lane's value: that number's, or this lane's `operation` with it |
    | `reduce`, `inclusive`, `exclusive` | A value | The `operation` over all lanes, or over those up to this one |

    A `cluster` limits a reduction to runs of that many lanes. `width` is the size of a sub-group, once that is known.
    """

    what: str
    is_whole_group: bool = False
    operation: str = ""
    cluster: int = 0
    width: int = 0

    @property
    def differs_by_lane(self) -> bool:
        """Whether the lanes of one sub-group may get different results, though their numbers are alike."""
        if self.what == "shuffle":
            return bool(self.operation)
        return self.what in ("inclusive", "exclusive") or 0 < self.cluster < self.width

    def combine(self, b: Builder, x: Op, y: Op) -> Op:
        if x.type.is_float and self.operation in ("min", "max"):
            return (floats.fmin if self.operation == "min" else floats.fmax)(b, x, y)
        return b.binary(self.operation, x, y)

    def identity(self, type: Type) -> Op:
        low, high = (-math.inf, math.inf) if type.is_float else type.range
        return const(type, {"mul": 1, "and": -1, "min": high, "max": low}.get(self.operation, 0))

    def absent(self, type: Type) -> Op:
        """Return what stands for the value of a lane that is not there."""
        return const(type, 0) if self.what == "shuffle" else self.identity(type)

    def source_lane(self, b: Builder, lane: Op, number: Op) -> Op:
        """Return the lane that a shuffle reads."""
        return b.and_(b.binary(self.operation, lane, number) if self.operation else number, self.width - 1)

    def accumulated(self, b: Builder, values: Op) -> Op:
        """Reduce or scan the lanes of a vector. This fixes the order in which floats are added on every target."""
        lanes, identity = range(self.width), self.identity(values.type)
        distances = [1 << level for level in range(min(self.cluster or self.width, self.width).bit_length() - 1)]
        if self.cluster:
            for distance in reversed(distances):
                low, high = (b.shuffle([values], [lane & ~distance | bit for lane in lanes]) for bit in (0, distance))
                values = self.combine(b, low, high)
        elif self.what == "reduce":
            for half in reversed(distances):
                values = self.combine(b, b.shuffle([values], lanes[:half]), b.shuffle([values], lanes[half : 2 * half]))
            values = b.splat(values, identity.type)
        else:
            for distance in distances:
                values = self.combine(b, moved_up(b, values, distance, identity), values)
        return moved_up(b, values, 1, identity) if self.what == "exclusive" else values


def moved_up(b: Builder, values: Op, by: int, filler: Op) -> Op:
    """Move each lane up. The last lanes of `filler` come in at the bottom."""
    return b.shuffle([filler, values], range(values.type.lanes - by, 2 * values.type.lanes - by))


def _ask(b: Builder, what: str) -> Op:
    return b.emit("collective", U32, (), Collective(what))


def _together(b: Builder, value: Op, what: str, operation: str, is_whole_group: bool = False, cluster: int = 0) -> Op:
    return b.emit("collective", value.type, (value,), Collective(what, is_whole_group, operation, cluster))


def _shuffle(b: Builder, value: Op, number: Op, operation: str = "", is_whole_group: bool = False) -> Op:
    how = Collective("shuffle", is_whole_group, operation)
    return b.emit("collective", value.type, (value, b.convert(number, U32)), how)


def _predicate(call: Call) -> Op:
    call.expect_count(1)
    return call.b.convert(call.b.ne(call.scalar(0, I32), 0), I32)


# Where a work-item stands


def _items(b: Builder, enqueued: bool = False) -> Op:
    sizes = (_enqueued_size(b, axis) if enqueued else item("local_size", axis) for axis in range(3))
    return b.convert(reduce(b.mul, sizes), U32)


def _sub_groups(b: Builder, items: Op) -> Op:
    width = _ask(b, "width")
    return b.div(b.add(items, b.sub(width, 1)), width)


def _enqueued_size(b: Builder, axis: int) -> Op:
    return b.emit("collective", I64, (const(I32, axis),), Collective("enqueued_local_size"))


generic("get_max_sub_group_size", "", "integers")(partial(_ask, what="width"))
generic("get_sub_group_id", "", "integers")(partial(_ask, what="id"))
generic("get_sub_group_local_id", "", "integers")(partial(_ask, what="lane"))


@generic("get_sub_group_size", "", "integers")
def sub_group_size(b: Builder) -> Op:
    """Only a group's last sub-group may be short."""
    width, items = _ask(b, "width"), _items(b)
    return b.select(b.eq(b.rem(items, width), 0), width, b.min(width, b.sub(items, b.mul(_ask(b, "id"), width))))


@generic("get_num_sub_groups", "", "integers")
def sub_group_count(b: Builder) -> Op:
    return _sub_groups(b, _items(b))


@generic("get_enqueued_num_sub_groups", "", "integers")
def enqueued_sub_group_count(b: Builder) -> Op:
    return _sub_groups(b, _items(b, enqueued=True))


@generic("get_enqueued_local_size", "u32", "integers")
def enqueued_local_size(b: Builder, wanted: Op) -> Op:
    answer = const(I64, 1)
    for axis in range(3):
        answer = b.select(b.eq(wanted, axis), _enqueued_size(b, axis), answer)
    return b.convert(answer, U64)


@special("sub_group_barrier", "work_group_barrier")
def barrier(call: Call) -> None:
    """Either orders all memory, whatever the flags and the scope. The search for races heeds the flags."""
    call.expect_count(2 if len(call.arguments) > 1 else 1)
    flags, *_ = [call.scalar(index, U32) for index in range(len(call.arguments))]
    call.b.watch("fences", flags)
    if call.name == "work_group_barrier":
        call.b.emit("barrier", VOID)
    else:
        call.b.emit("collective", VOID, (), Collective("barrier"))


# Votes, reductions and scans


@family("(work_group|sub_group|sub_group_non_uniform)_(all|any)")
def vote(call: Call, name: re.Match[str]) -> Op:
    return _together(call.b, _predicate(call), "reduce", "min" if name[2] == "all" else "max", name[1] == "work_group")


@family(
    "(work_group|sub_group|sub_group_non_uniform|sub_group_clustered(?=_reduce))_(reduce|scan_inclusive|scan_exclusive)"
    f"_(add|mul|min|max|{_BITWISE}|logical_(?:{_BITWISE}))"
)
def accumulate(call: Call, name: re.Match[str]) -> Op:
    b, is_clustered, operation = call.b, name[1].endswith("clustered"), name[3].removeprefix("logical_")
    call.expect_count(1 + is_clustered)
    value = call.scalar(0, call.number(0).type.lane)
    cluster = call.scalar(1, U32).constant if is_clustered else 0
    if cluster is None or (is_clustered and cluster.bit_count() != 1):
        raise call.mismatch("the size of a cluster must be a constant power of two")
    if value.type.is_float and operation in _BITWISE.split("|"):
        raise call.mismatch("it is defined on integers")
    if is_logical := operation != name[3]:
        value = b.convert(b.ne(value, 0), I32)
    result = _together(b, value, name[2].removeprefix("scan_"), operation, name[1] == "work_group", cluster)
    return b.and_(result, 1) if is_logical else result


def _first_lane(b: Builder) -> Op:
    """Return the lowest of the lanes that are here."""
    return _together(b, _ask(b, "lane"), "reduce", "min")


@generic("sub_group_elect", "", "integers")
def elect(b: Builder) -> Op:
    return b.eq(_ask(b, "lane"), _first_lane(b))


@generic("sub_group_broadcast_first", "T", "numbers")
def broadcast_first(b: Builder, value: Op) -> Op:
    return _shuffle(b, value, _first_lane(b))


@generic("sub_group_non_uniform_all_equal", "T", "numbers")
def all_equal(b: Builder, value: Op) -> Op:
    return _together(b, b.convert(b.all(b.eq(value, broadcast_first(b, value))), I32), "reduce", "min")


# Shuffles

_RELATIVE = {"shuffle_xor": "xor", "shuffle_up": "add", "shuffle_down": "add", "rotate": "add"}


@family(f"sub_group_(broadcast|non_uniform_broadcast|shuffle|{'|'.join(_RELATIVE)})")
def shuffle(call: Call, name: re.Match[str]) -> Op:
    call.expect_count(2)
    b, number = call.b, call.scalar(1, U32)
    return _shuffle(b, call.number(0), b.neg(number) if name[1] == "shuffle_up" else number, _RELATIVE.get(name[1], ""))


@special("sub_group_clustered_rotate")
def clustered_rotate(call: Call) -> Op:
    call.expect_count(3)
    b, lane = call.b, _ask(call.b, "lane")
    inside = b.sub(call.scalar(2, U32), 1)
    source = b.or_(b.and_(lane, b.not_(inside)), b.and_(b.add(lane, call.scalar(1, U32)), inside))
    return _shuffle(b, call.number(0), source)


@special("work_group_broadcast")
def broadcast(call: Call) -> Op:
    call.expect_count(min(max(len(call.arguments), 2), 4))
    b, rank = call.b, const(I64, 0)
    for axis in reversed(range(len(call.arguments) - 1)):
        rank = b.add(b.mul(rank, item("local_size", axis)), call.scalar(1 + axis, I64))
    return _shuffle(b, call.number(0), rank, is_whole_group=True)


# Ballots. One is a `uint4` with a bit for each lane, of which no sub-group needs more than 64.


def _as_ballot(b: Builder, bits: Op) -> Op:
    return b.concat([b.convert(bits, U32), b.convert(b.shr(bits, 32), U32), const(U32, 0), const(U32, 0)])


def _own_bit(b: Builder) -> Op:
    return b.shl(1, b.convert(_ask(b, "lane"), U64))


def _lanes_that_are(b: Builder, relation: str) -> Op:
    """Return a bit for each lane of a full sub-group whose number compares so with this one's."""
    own, present = _own_bit(b), b.shr(-1, b.sub(64, b.convert(_ask(b, "width"), U64)))
    below = b.sub(own, 1)
    up_to = b.or_(own, below)
    masks = {"eq": own, "lt": below, "le": up_to, "ge": b.not_(below), "gt": b.not_(up_to)}
    return b.and_(masks[relation], present) if relation else present


@family("get_sub_group_(eq|ge|gt|le|lt)_mask")
def lane_mask(call: Call, name: re.Match[str]) -> Op:
    call.expect_count(0)
    return _as_ballot(call.b, _lanes_that_are(call.b, name[1]))


@special("sub_group_ballot")
def ballot(call: Call) -> Op:
    b = call.b
    return _as_ballot(b, _together(b, b.select(b.ne(_predicate(call), 0), _own_bit(b), 0), "reduce", "or"))


@family("sub_group_(inverse_ballot|ballot_(?:bit_extract|bit_count|(?:in|ex)clusive_scan|find_[lm]sb))")
def read_ballot(call: Call, name: re.Match[str]) -> Op:
    b, what = call.b, name[1].removeprefix("ballot_")
    call.expect_count(1 + (what == "bit_extract"))
    if call.number(0).type is not U32.vector(4):
        raise call.mismatch("a ballot is a uint4")
    bits = b.astype(b.shuffle([call.number(0)], [0, 1]), U64)
    if what == "bit_extract":
        return b.ne(b.and_(b.shr(bits, call.scalar(1, U64)), 1), 0)
    relation = {"inverse_ballot": "eq", "inclusive_scan": "le", "exclusive_scan": "lt"}.get(what, "")
    bits = b.and_(bits, _lanes_that_are(b, relation))
    if what == "inverse_ballot":
        return b.ne(bits, 0)
    if what.startswith("find"):
        lowest = b.and_(bits, b.neg(bits))
        return b.convert(b.sub(63, b.unary("clz", lowest if what == "find_lsb" else bits)), U32)
    return b.convert(b.unary("popcount", bits), U32)
