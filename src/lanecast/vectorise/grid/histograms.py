"""Keeps a small buffer that is only ever updated, such as a histogram, in scratch memory for a whole slice.

An atomic costs tens of cycles, and far more when threads share its line. Here only the totals go through atomics.
"""

from collections import Counter

from ...analysis.steering import SMALL_HISTOGRAM
from ...analysis.uses import count_uses
from ...ir import ACCESSES, BOOL, Buffer, Construct, Op, Region, Rewriter, Type, const, walk
from ...ir.pointers import ZERO
from ..folds import FOLDS, is_update, neutral

# The room for a buffer whose length the launch has not promised, and the most for one whose length it has.
USUAL_BYTES, MOST_BYTES = 1 << 14, 1 << 22
_MOST_BUFFERS = 4


def tallies_in(region: Region, uses: Counter[Op]) -> dict[Buffer, tuple[str, Type]]:
    """Return the buffers that the code only updates, all in one way."""
    kinds: dict[Buffer, set[tuple[str, Type] | None]] = {}
    for op in walk(region):
        if op.name in ACCESSES:
            kinds.setdefault(op.args[0].attr, set()).add((FOLDS[op.attr[0]], op.type) if is_update(op, uses) else None)
    return {buffer: kind for buffer, (kind, *others) in kinds.items() if kind and not others}


def keep_histograms(function: Construct, scalar: Construct, items_per_unit: int) -> tuple[Construct, dict[Buffer, int]]:
    """The function runs a slice of the `scalar` one, and its checks are explicit.

    Also return the small histograms of the thread that get many updates, each with the bytes that those may reach.
    """
    if not (reaches := _reaches(scalar.body)):
        return function, {}
    repeated = _reaches([op for op in walk(scalar.body) if op.name == "loop"])
    small = {
        x: reaches[x] for x in repeated if x.space == "local" and reaches[x] <= min(x.size.range[0], SMALL_HISTOGRAM)
    }
    found = tallies_in(function.body, count_uses(walk(function.body)))
    tallies = {buffer: kind for buffer, kind in found.items() if buffer.space == "global" and buffer.apart}
    if not 0 < len(tallies) <= _MOST_BUFFERS:
        return function, small
    keeper = _Keeper(tallies, {x: reaches[x] for x in tallies if reaches[x] <= SMALL_HISTOGRAM})
    small |= {keeper.copies[buffer].attr: reach for buffer, reach in keeper.small.items()}
    return keeper.around(function, items_per_unit), small


def _reaches(region: Region) -> dict[Buffer, int]:
    """Return how far into each buffer the atomics may go without a fault."""
    found: dict[Buffer, int] = {}
    for op in walk(region):
        if op.name == "atomic":
            buffer, end = op.args[0].attr, op.args[1].range[1] + op.type.size
            found[buffer] = min(max(found.get(buffer, 0), end), buffer.size.range[1])
    return found


def _room_for(buffer: Buffer) -> int:
    return most if (most := buffer.size.range[1]) <= MOST_BYTES else USUAL_BYTES


class _Keeper(Rewriter):
    def __init__(self, tallies: dict[Buffer, tuple[str, Type]], small: dict[Buffer, int]) -> None:
        super().__init__()
        self.tallies, self.small = tallies, small
        self.copies = {x: Buffer(x.name, "local", small.get(x) or _room_for(x)).ref for x in tallies}
        self.lengths: dict[Buffer, Op] = {}  # The bytes that are kept: all, or none.

    def around(self, body: Construct, items_per_unit: int) -> Construct:
        self.span = body.span
        with self.function(body.attr) as function:
            begin, end = (function.add_param(param.type, param.range) for param in body.params)
            items = self.mul(self.sub(end, begin), items_per_unit)
            for buffer, (fold, type) in self.tallies.items():
                is_worth_it = self.le(buffer.size, self.min(self.mul(items, type.size), _room_for(buffer)))
                kept = self.select(is_worth_it, buffer.size, ZERO)
                self.lengths[buffer] = self.and_(
                    self.min(buffer.size, self.small[buffer]) if buffer in self.small else kept, -type.size
                )
                with self.counting(ZERO, self.lengths[buffer], type.size) as offset:
                    self.store(self.copies[buffer], offset, neutral(fold, type), checked=False)
            self.inline(body, [begin, end])
            for buffer, (fold, type) in self.tallies.items():
                with self.counting(ZERO, self.lengths[buffer], type.size) as offset:
                    total = self.load(type, self.copies[buffer], offset, checked=False)
                    with self.when(self.ne(total, neutral(fold, type))):
                        self.emit("atomic", type, (buffer.ref, offset, total), (fold, False))
        return function

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "atomic" or args[0].attr not in self.tallies:
            return super().rewrite(op, args)
        with self.block() as done:
            is_direct = const(BOOL, 0) if args[0].attr in self.small else self.eq(self.lengths[args[0].attr], 0)
            with self.when(is_direct, cold=True):
                super().rewrite(op, args)
                self.exit(done)
            super().rewrite(op, (self.copies[args[0].attr], *args[1:]))
        return op
