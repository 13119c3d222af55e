"""Makes the time to zero a large private or local array follow what was written to it, and not its size.

The array is cut into cards, each with a byte that a store to it sets. Clearing zeroes the cards that are marked.
"""

from contextlib import AbstractContextManager, nullcontext

from ...analysis.linear import known_factor
from ...ir import I64, U8, U64, VOID, WRITES, Buffer, Construct, Op, Region, Rewriter, const, walk
from ...ir.pointers import ZERO
from ...passes.promote import promote_variables
from ...passes.simplify import simplify
from .private_memory import QUICK_TO_CLEAR

_QUICK_FOR_A_GROUP, _QUICK_FOR_EACH_ITEM = 4096, 128
_STEP = 128  # Bytes that are zeroed, or marks that are tested, at once.
_LEAST_SHIFT, _MOST_CARDS = 8, 4096


def quick_to_clear(group_items: int) -> int:
    """Return the most bytes of a local array that are simply zeroed whole for each group."""
    return max(_QUICK_FOR_A_GROUP, _QUICK_FOR_EACH_ITEM * group_items)


def clear_only_what_is_written(function: Construct, group_items: int) -> Construct:
    writes: dict[Buffer, list[Op]] = {}
    for op in walk(function.body):
        if op.name in WRITES:
            writes.setdefault(op.args[0].attr, []).append(op)
    decks = {}
    for buffer, ops in writes.items():
        quick = QUICK_TO_CLEAR if buffer.space == "private" else quick_to_clear(group_items)
        stores = [op for op in ops if op.name != "clear"]
        if len(stores) < len(ops) and buffer.size.range[1] > quick:
            decks[buffer] = _Cards(buffer, stores, quick)
    if not decks:
        return function
    return simplify(promote_variables(_Marker(decks, function.body).run(function)), restructure=False)


class _Cards:
    """Stores that are sure to stay in the first `head` bytes set no mark: those bytes are always zeroed.

    A store marks only the card that it starts in, so `overhang` bytes are zeroed after each.
    """

    def __init__(self, buffer: Buffer, stores: list[Op], quick: int) -> None:
        self.quick = quick
        ends = {op: op.args[1].range[1] + op.args[2].type.size for op in stores}
        self.marking = {op for op, end in ends.items() if end > quick}
        self.head = max((end for end in ends.values() if end <= quick), default=0)
        self.overhang = max(map(_overhang, self.marking), default=0)
        count = min(buffer.size.range[1] >> _LEAST_SHIFT, _MOST_CARDS - 1) // _STEP * _STEP + _STEP
        self.marks = Buffer("marks", "local", count)


def _overhang(store: Op) -> int:
    size = store.args[2].type.size
    return 0 if size <= min(known_factor(store.args[1]), 1 << _LEAST_SHIFT) else size


class _Marker(Rewriter):
    """Scratch memory arrives with any bytes in it, so an array's first clearing is whole."""

    def __init__(self, decks: dict[Buffer, _Cards], entry: Region) -> None:
        super().__init__()
        self.decks, self.entry = decks, entry

    def copy_region(self, region: Region) -> None:
        if region is self.entry:
            self.is_new = {buffer: self.variable("is_new", const(U8, 1)) for buffer in self.decks}
            self.shifts = {buffer: self._shift(buffer) for buffer in self.decks}
        super().copy_region(region)

    def _shift(self, buffer: Buffer) -> Op:
        """Return how many bits of an offset count within a card."""
        bits = self.sub(64, self.unary("clz", self.sub(buffer.size, 1)))
        return self.max(self.sub(bits, _MOST_CARDS.bit_length() - 1), _LEAST_SHIFT)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name not in WRITES or not (cards := self.decks.get(buffer := args[0].attr)):
            return super().rewrite(op, args)
        if op.name == "clear":
            self._clear(buffer, cards)
            return op
        result = super().rewrite(op, args)
        if op in cards.marking:
            # The lanes that a mask leaves out may lie outside the array.
            offset = self.clamp(args[1], 0, self.sub(buffer.size, 1)) if op.name == "masked_store" else args[1]
            with self._if_large(buffer):
                self.store(cards.marks.ref, self.shr(offset, self.shifts[buffer]), const(U8, 1), checked=False)
        return result

    def _if_large(self, buffer: Buffer) -> AbstractContextManager[object]:
        """Only the launch knows the size of a local argument."""
        is_large = self.lt(self.decks[buffer].quick, buffer.size)
        return nullcontext() if is_large.constant else self.when(is_large)

    def _clear(self, buffer: Buffer, cards: _Cards) -> None:
        is_small = self.le(buffer.size, cards.quick)
        with self.block() as done:
            with self.when(self.or_(is_small, self.ne(self.get(self.is_new[buffer]), 0))):
                self.emit("clear", VOID, (buffer.ref,))
                self.set(self.is_new[buffer], const(U8, 0))
                if cards.marking:
                    with self._if_large(buffer):
                        self.emit("clear", VOID, (cards.marks.ref,))
                self.exit(done)
            if cards.head:
                self._zero(buffer, ZERO, const(I64, cards.head))
            if cards.marking:
                self._zero_marked(buffer, cards)

    def _zero_marked(self, buffer: Buffer, cards: _Cards) -> None:
        marks, shift, row = cards.marks.ref, self.shifts[buffer], U8.vector(_STEP)
        with (
            self.counting(ZERO, cards.marks.size, _STEP) as first,
            self.when(self.any(self.ne(self.load(row, marks, first, checked=False), 0))),
        ):
            with self.counting(first, self.add(first, _STEP), U64.size) as word:
                left = self.variable("left", self.load(U64, marks, word, checked=False))
                with self.loop(bounded=True) as loop:
                    self.exit_if(self.eq(self.get(left), 0), loop)
                    bit = self.sub(63, self.unary("clz", self.get(left)))
                    self.set(left, self.xor(self.get(left), self.shl(const(U64, 1), bit)))
                    start = self.shl(self.add(word, self.convert(self.shr(bit, 3), I64)), shift)
                    self._zero(buffer, start, self.add(self.shl(const(I64, 1), shift), cards.overhang))
            self.store(marks, first, const(row, 0), checked=False)

    def _zero(self, buffer: Buffer, start: Op, length: Op) -> None:
        """Zero at least these bytes, as far as the array has them."""
        with self.counting(start, self.add(start, length), _STEP) as offset:
            place = self.min(offset, self.sub(buffer.size, _STEP))
            self.store(buffer.ref, place, const(U8.vector(_STEP), 0), checked=False)
