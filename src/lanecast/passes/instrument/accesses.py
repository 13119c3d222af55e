"""Makes a kernel tell the race detector of each access to shared memory, and of each barrier.

It calls `tell(detector, event, item, a, b)`. An event from 0 up is the number of a `Place`. Then `a` is the offset, and
for a store `b` has the bits that it changed. For a barrier, `a` is its scope and `b` its fence flags.

Offsets and sizes count halves of bytes, since the two elements in a byte of a packed view may have different owners.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from ...analysis import uses
from ...analysis.waiting import polls
from ...builtins.spaces import GLOBAL_FENCE, LOCAL_FENCE
from ...diagnostics import Span, limits
from ...ir import I64, U32, Buffer, Kernel, Op, Parameter, Rewriter, Type, argument, const, int_type, item, walk
from ...ir.host_calls import HOST_CALL
from ...ir.pointers import ZERO
from ..dead_code import remove_dead_code
from .arithmetic import require

START, ARRIVE, LEAVE = -1, -2, -3
GROUP, SUB_GROUP = range(2)
READ, WRITE, ATOMIC_READ, ATOMIC_WRITE = KINDS = range(4)
RANK_BITS = (limits.GROUP_ITEMS - 1).bit_length()
_WORD = 8


class Place(NamedTuple):
    """An access in the source. It `acquires` if it is atomic and the work-item looks at what it found."""

    span: Span
    buffer: Buffer
    kind: int
    size: int
    acquires: bool


class Traced(NamedTuple):
    """An item's number is its group's and its rank in that, if the kernel `has_groups`. Else it is its linear id."""

    kernel: Kernel
    places: list[Place]
    has_groups: bool


def without_arithmetic_watches(kernel: Kernel) -> Kernel:
    """The kernel is flat. What only those watches used goes too, so that an unused atomic is seen to be so."""
    return replace(kernel, function=remove_dead_code(_Unwatcher().run(kernel.function)))


class _Unwatcher(Rewriter):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return op if op.name == "watch" and op.attr.what not in ("fences", "half") else super().rewrite(op, args)


def trace(kernel: Kernel, buffers: Collection[Buffer]) -> Traced:
    """The kernel gets two more parameters: the addresses of `tell` and of the detector."""
    tracer = _Tracer(kernel, buffers)
    parameters = [*kernel.parameters, *(Parameter(op.attr, op, "long", "i8") for op in tracer.hidden)]
    return Traced(replace(tracer.run_kernel(kernel), parameters=parameters), list(tracer.places), tracer.has_groups)


def _guesses(ops: list[Op]) -> Iterator[Op]:
    """Yield the loads that come just before a `cmpxchg` on their buffer, which will test what they found."""
    latest: dict[Op, Op] = {}
    for op in ops:
        if op.name in ("load", "store", "atomic"):
            earlier, latest[op.args[0]] = latest.get(op.args[0]), op
            if op.name == "atomic" and op.attr[0] == "cmpxchg" and earlier and earlier.name == "load":
                yield earlier


def _pieces(type: Type) -> Iterator[range]:
    """Cut a type's lanes into runs that each fill an integer."""
    start = 0
    while start < type.lanes:
        count = 1 << min(type.lanes - start, _WORD // type.lane.size).bit_length() - 1
        yield range(start, start := start + count)


class _Tracer(Rewriter):
    def __init__(self, kernel: Kernel, buffers: Collection[Buffer]) -> None:
        super().__init__()
        self.buffers, self.source = buffers, kernel.function
        ops = list(walk(kernel.function.body))
        self.has_groups = any(x.space == "local" for x in buffers) or any(map(_scope_of, ops))
        self.uses = uses.count_uses(ops)
        self.guesses, self.polls = set(_guesses(ops)), set(polls(kernel.function.body))
        self.hidden = argument(I64, "tell"), argument(I64, "detector")
        self.places: dict[Place, int] = {}
        self.watched: dict[str, Op] = {}  # What is known about the next barrier or access.
        self.before_clearing = ZERO

    def _linear(self, ids: list[Op], sizes: str) -> Op:
        return self.add(ids[0], self.mul(item(sizes, 0), self.add(ids[1], self.mul(item(sizes, 1), ids[2]))))

    def _item(self) -> Op:
        if not self.has_groups:
            ids = [self.sub(item("global_id", axis), item("global_offset", axis)) for axis in range(3)]
            return self._linear(ids, "global_size")
        group = self._linear([item("group_id", axis) for axis in range(3)], "num_groups")
        return self.add(self.shl(group, RANK_BITS), self._linear([item("local_id", x) for x in range(3)], "local_size"))

    def _tell(self, event: int, a: Op = ZERO, b: Op = ZERO) -> Op:
        return self.emit("intrinsic", I64, (*self.hidden, const(I64, event), self.item, a, b), HOST_CALL)

    def copy_region(self, region: list[Op]) -> None:
        if region is self.source.body:
            self.item = self._item()
            require(self, self.eq(self._tell(START), 0), "race", "a race has been found")
        super().copy_region(region)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "watch":
            self.watched[op.attr.what] = args[0]
            return op
        if scope := _scope_of(op):
            fences = self.watched.pop("fences", const(U32, LOCAL_FENCE | GLOBAL_FENCE))
            self._tell(ARRIVE, scope)
            super().rewrite(op, args)
            return self._tell(LEAVE, scope, self.convert(fences, I64))
        if op.name not in ("load", "store", "atomic"):
            return super().rewrite(op, args)
        shift = self.watched.pop("half", None)
        if args[0].attr not in self.buffers:
            return super().rewrite(op, args)
        if op.name == "store":
            return self._store(op, *args)
        result = super().rewrite(op, args)
        if shift:
            return self._half(op, args, result, shift)
        acquires = self.uses[op] > 0 and (op.name == "atomic" or op in self.polls)
        self._tell(self._number(args[0], self._kind(op), 2 * op.type.size, acquires), self.mul(args[1], 2))
        return result

    def _half(self, op: Op, args: tuple[Op, ...], result: Op, shift: Op) -> Op:
        """A half is stored by an `and` that clears it, and then an `or`. To the user that is one plain store."""
        at = self.add(self.mul(args[1], 2), self.convert(self.shr(shift, 2), I64))
        if op.name == "load":
            self._tell(self._number(args[0], READ, 1), at)
        elif op.attr[0] == "and":
            self.watched["half"], self.before_clearing = shift, result
        else:
            changed = self.shr(self.xor(self.before_clearing, args[2]), shift)
            self._tell(self._number(args[0], WRITE, 1), at, self.convert(changed, I64))
        return result

    def _kind(self, op: Op) -> int:
        if op.name == "load":
            return ATOMIC_READ if op in self.guesses or op in self.polls else READ
        return ATOMIC_READ if op.attr[0] in ("or", "add") and op.args[2].constant == 0 else ATOMIC_WRITE

    def _number(self, buffer: Op, kind: int, size: int, acquires: bool = False) -> int:
        return self.places.setdefault(Place(self.span, buffer.attr, kind, size, acquires), len(self.places))

    def _store(self, op: Op, buffer: Op, offset: Op, value: Op) -> Op:
        bits = value.type.as_int(signed=False)
        changed = self.xor(self.load(bits, buffer, offset), self.astype(value, bits))
        self.store(buffer, offset, value)
        for lanes in _pieces(bits):
            size = len(lanes) * bits.lane.size
            piece = self.shuffle([changed], lanes) if len(lanes) < bits.lanes else changed
            word = self.convert(self.astype(piece, int_type(8 * size, signed=False)), I64)
            start = self.add(offset, lanes.start * bits.lane.size)
            self._tell(self._number(buffer, WRITE, 2 * size), self.mul(start, 2), word)
        return op


def _scope_of(op: Op) -> Op | None:
    """Return the scope of a barrier in the source."""
    if op.name == "collective" and op.attr.what == "barrier":
        return const(I64, SUB_GROUP)
    return const(I64, GROUP) if op.name == "barrier" else None
