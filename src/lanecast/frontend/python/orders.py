"""The loops of reductions and scans, and so the order in which floats are added.

The terms are numbered in C order and cut into blocks. Within a block, term `k` goes to running sum `k % LANES`, and
those sums are then merged from first to last. The totals of the blocks are added up in the same way, as the terms of
one long block. One work-item can do all that by itself, or each running sum can have a work-item of its own.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import product
from typing import NamedTuple

from ... import ir
from ...ir import Op, const
from ...ir.pointers import ZERO
from .folds import Folds, State
from .interface import BLOCK, LANES
from .values import Emitter

MOST_UNROLLED = 64
_MOST_TERMS = 1 << 60
Step = Callable[[State, Sequence[Op], Op], State]  # Takes a term in, given its indices and its number.


class Terms(NamedTuple):
    """`wide_step` takes `LANES` terms of a row at once, into a state whose parts are vectors."""

    shape: Sequence[Op]
    step: Step
    wide_step: Step | None = None


def count_of(b: Emitter, shape: Sequence[Op]) -> Op:
    return b.clamp(reduce(b.mul, shape), 0, _MOST_TERMS) if shape[1:] else shape[0]  # The clamp only tells the range.


def count_of_blocks(b: Emitter, count: Op) -> Op:
    return b.shr(b.add(count, BLOCK - 1), BLOCK.bit_length() - 1)


def block_of(b: Emitter, number: Op, count: Op) -> tuple[Op, Op]:
    """Return the number of a block's first term, and how many it has."""
    first = b.mul(number, BLOCK)
    return first, b.clamp(b.sub(count, first), 0, BLOCK)


def unravel(b: Emitter, number: Op, shape: Sequence[Op]) -> list[Op]:
    """Return the indices of the element that has this number in C order."""
    if not shape[1:]:
        return [number][: len(shape)]
    return [*unravel(b, b.div(number, shape[-1]), shape[:-1]), b.rem(number, shape[-1])]


class Running:
    """A state in variables, so that loops and branches can change it."""

    def __init__(self, b: Emitter, state: State) -> None:
        self.b, self.variables = b, [b.variable("total", op) for op in state]

    def get(self) -> State:
        return tuple(map(self.b.get, self.variables))

    def set(self, state: State) -> None:
        for variable, op in zip(self.variables, state, strict=True):
            self.b.set(variable, op)


class _Slots:
    """The states of all the running sums, in memory."""

    def __init__(self, b: Emitter, folds: Folds, make: Callable[[str, int], ir.Buffer]) -> None:
        self.b, self.folds = b, folds
        self.buffers = [(make("running sums", LANES * op.type.size).ref, op.type) for op in folds.start]

    def take(self, lane: Op, lanes: int = 1) -> State:
        b = self.b
        return tuple([b.load(x.with_lanes(lanes), at, b.mul(lane, x.size), checked=False) for at, x in self.buffers])

    def put(self, lane: Op, state: State) -> None:
        for (buffer, type), op in zip(self.buffers, state, strict=True):
            self.b.store(buffer, self.b.mul(lane, type.size), op, checked=False)

    def merged(self, used: Op) -> State:
        total = Running(self.b, self.folds.start)
        with self.b.counting(ZERO, used, range=(0, LANES)) as lane:
            total.set(self.folds.merge(self.b, total.get(), self.take(lane)))
        return total.get()


class _Piece(NamedTuple):
    """Some consecutive terms of one row. The first has the number `first`, and is at `column`."""

    outer: list[Op]
    column: Op
    first: Op
    length: Op

    def step(self, b: Emitter, step: Step, state: State, offset: Op) -> State:
        return step(state, [*self.outer, b.add(self.column, offset)], b.add(self.first, offset))

    def before_lane_0(self, b: Emitter) -> Op:
        """Return how many of the terms come before the first that goes to the first running sum."""
        return b.min(b.and_(b.neg(self.first), LANES - 1), self.length) if self.outer else ZERO


@contextmanager
def _pieces(b: Emitter, shape: Sequence[Op], first: Op, count: Op) -> Iterator[_Piece]:
    """A loop over the rows that some consecutive terms lie in."""
    if not shape[1:]:
        yield _Piece([], first, first, count)
        return
    width, end = b.max(shape[-1], 1), b.add(first, count)
    with b.counting(b.div(first, width), b.div(b.add(end, b.sub(width, 1)), width)) as row:
        start = b.max(row_start := b.mul(row, width), first)
        length = b.clamp(b.sub(b.min(b.add(row_start, width), end), start), 0, min(count.range[1], width.range[1]))
        yield _Piece(unravel(b, row, shape[:-1]), b.sub(start, row_start), start, length)


def in_turn(b: Emitter, start: State, terms: Terms, first: Op, count: Op) -> State:
    """Take some consecutive terms into one state."""
    total = Running(b, start)
    with _pieces(b, terms.shape, first, count) as piece, b.counting(ZERO, piece.length) as offset:
        total.set(piece.step(b, terms.step, total.get(), offset))
    return total.get()


def block_alone(b: Emitter, folds: Folds, terms: Terms, first: Op, count: Op) -> State:
    """Reduce a block in one work-item."""
    if not folds.is_ordered or count.range[1] <= LANES:
        return in_turn(b, folds.start, terms, first, count)
    slots = _Slots(b, folds, lambda name, size: ir.Buffer(name, "private", size))
    slots.put(ZERO, tuple([b.splat(op, op.type.vector(LANES)) for op in folds.start]))
    with _pieces(b, terms.shape, first, count) as piece:

        def one_by_one(start: Op, stop: Op) -> None:
            with b.counting(start, stop) as offset:
                lane = b.and_(b.add(piece.first, offset), LANES - 1)
                slots.put(lane, piece.step(b, terms.step, slots.take(lane), offset))

        done = ZERO
        if terms.wide_step:
            one_by_one(ZERO, head := piece.before_lane_0(b))
            sums, done = Running(b, slots.take(ZERO, LANES)), b.add(head, b.and_(b.sub(piece.length, head), -LANES))
            with b.counting(head, done, LANES) as offset:
                sums.set(piece.step(b, terms.wide_step, sums.get(), offset))
            slots.put(ZERO, sums.get())
        one_by_one(done, piece.length)
    return slots.merged(b.min(count, LANES))


@contextmanager
def _block_in_a_group(b: Emitter, folds: Folds, terms: Terms, first: Op, count: Op) -> Iterator[State]:
    """The code under this runs in the group's first work-item, with the block's total."""
    lane, total = ir.item("local_id", 0, LANES), Running(b, folds.start)
    with _pieces(b, terms.shape, first, count) as piece:

        def take(offset: Op) -> None:
            total.set(piece.step(b, terms.step, total.get(), b.add(offset, lane)))

        def take_some(offset: Op, low: Op, high: Op) -> None:
            own, low, high = (b.convert(x, ir.I32) for x in (lane, low, high))  # More of these fit in a register.
            with b.when(b.and_(b.le(low, own), b.lt(own, high))):
                take(offset)

        head = piece.before_lane_0(b)
        if piece.outer:
            skipped = b.and_(piece.first, LANES - 1)
            take_some(b.neg(skipped), skipped, b.add(skipped, head))
        rest = b.sub(piece.length, head)
        with b.counting(ZERO, b.shr(rest, LANES.bit_length() - 1)) as step:
            take(b.add(head, b.mul(step, LANES)))
        done, left = b.add(head, b.and_(rest, -LANES)), b.and_(rest, LANES - 1)
        if piece.outer:
            take_some(done, ZERO, left)
    slots = _Slots(b, folds, ir.Buffer.for_exchange)
    slots.put(lane, total.get())
    b.emit("barrier", ir.VOID)
    with b.when(b.eq(lane, 0)):
        if not piece.outer:  # A vector would reach past the end of the array, so it is quicker to take these singly.
            with b.counting(ZERO, left, range=(0, LANES)) as other:
                slots.put(other, piece.step(b, terms.step, slots.take(other), b.add(done, other)))
        yield slots.merged(const(ir.I64, LANES))


@contextmanager
def in_a_group(b: Emitter, folds: Folds, terms: Terms, first: Op, count: Op, has_blocks: bool) -> Iterator[State]:
    """Reduce in a group of `LANES` work-items. The code under this runs in one of them, with the result.

    The terms are one block, or if it `has_blocks` at most `LANES` blocks, whose totals are thus added in turn.
    """
    if not has_blocks:
        with _block_in_a_group(b, folds, terms, first, count) as state:
            yield state
        return
    totals = _Slots(b, folds, ir.Buffer.for_exchange)
    with b.counting(ZERO, blocks := b.min(count_of_blocks(b, count), LANES)) as block:
        with _block_in_a_group(b, folds, terms, *block_of(b, block, count)) as state:
            totals.put(block, state)
        b.emit("barrier", ir.VOID)
    with b.when(b.eq(ir.item("local_id", 0, LANES), 0)):
        yield totals.merged(blocks)


def unrolled(b: Emitter, folds: Folds, step: Step, shape: Sequence[int]) -> State:
    """Reduce a few terms with no loop."""
    sums = [folds.start] * (LANES if folds.is_ordered and math.prod(shape) > LANES else 1)
    for number, index in enumerate(product(*map(range, shape))):
        lane = number % len(sums)
        sums[lane] = step(sums[lane], [const(ir.I64, at) for at in index], const(ir.I64, number))
    return reduce(lambda total, later: folds.merge(b, total, later), sums)


def _row_by_row(b: Emitter, folds: Folds, terms: Terms) -> State:
    total, inner = Running(b, folds.start), terms.shape[1:]
    with b.counting(ZERO, terms.shape[0]) as row:

        def step(state: State, indices: Sequence[Op], number: Op) -> State:
            return terms.step(state, [row, *indices], b.add(b.mul(row, count_of(b, inner)), number))

        total.set(folds.merge(b, total.get(), all_alone(b, folds, Terms(inner, step))))
    return total.get()


def all_alone(b: Emitter, folds: Folds, terms: Terms) -> State:
    """Reduce any number of terms in one work-item."""
    if terms.shape[1:] and not folds.is_ordered:
        return _row_by_row(b, folds, terms)
    count = count_of(b, terms.shape)
    if count.range[1] <= BLOCK or folds.name != "sum":
        return block_alone(b, folds, terms, ZERO, count)

    def take_block(state: State, _indices: Sequence[Op], number: Op) -> State:
        return folds.merge(b, state, block_alone(b, folds, terms, *block_of(b, number, count)))

    blocks = count_of_blocks(b, count)
    return block_alone(b, folds, Terms([blocks], take_block), ZERO, blocks)


def scan_block(
    b: Emitter, folds: Folds, terms: Terms, block: Op, offset: State, put: Callable[[Sequence[Op], State], None]
) -> State:
    """Give `put` each running sum of a block, with the `offset` from earlier blocks. Return that for the next."""

    def step(state: State, indices: Sequence[Op], number: Op) -> State:
        following = terms.step(state, indices, number)
        folds.check_step(b, offset, folds.merge(b, offset, state), result := folds.merge(b, offset, following))
        put(indices, result)
        return following

    total = in_turn(b, folds.start, Terms(terms.shape, step), *block_of(b, block, count_of(b, terms.shape)))
    return folds.merge(b, offset, total)


def scan_alone(b: Emitter, folds: Folds, terms: Terms, put: Callable[[Sequence[Op], State], None]) -> None:
    offset = Running(b, folds.start)
    with b.counting(ZERO, count_of_blocks(b, count_of(b, terms.shape))) as block:
        offset.set(scan_block(b, folds, terms, block, offset.get(), put))
