"""Keeps a small buffer that is only ever updated, such as a histogram, in scratch memory for a whole slice.

An atomic costs tens of cycles, and far more when threads share its line. Here only the totals go through atomics.
"""

from ...analysis.uses import count_uses
from ...ir import ACCESSES, I64, Buffer, Construct, Op, Rewriter, Type, const, walk
from ...ir.pointers import ZERO
from ..folds import FOLDS, neutral

# The room for a buffer whose length the launch has not promised, and the most for one whose length it has.
USUAL_BYTES, MOST_BYTES = 1 << 14, 1 << 22
_MOST_BUFFERS = 4


def keep_histograms(function: Construct, items_per_unit: int) -> Construct:
    """The function runs a slice, and its checks are explicit."""
    ops = list(walk(function.body))
    if not any(op.name == "atomic" for op in ops):
        return function
    uses, kinds = count_uses(ops), dict[Buffer, set[tuple[str, Type] | None]]()
    for op in ops:
        if op.name in ACCESSES and op.args[0].attr.space == "global" and op.args[0].attr.apart:
            fold = FOLDS.get(op.attr[0]) if op.name == "atomic" and not uses[op] else None
            kinds.setdefault(op.args[0].attr, set()).add((fold, op.type) if fold else None)
    tallies = {buffer: kind for buffer, (kind, *others) in kinds.items() if kind and not others}
    if not 0 < len(tallies) <= _MOST_BUFFERS:
        return function
    return _Keeper(tallies).around(function, items_per_unit)


def _room_for(buffer: Buffer) -> int:
    return most if (most := buffer.size.range[1]) <= MOST_BYTES else USUAL_BYTES


class _Keeper(Rewriter):
    def __init__(self, tallies: dict[Buffer, tuple[str, Type]]) -> None:
        super().__init__()
        self.tallies = tallies
        self.copies = {buffer: Buffer(buffer.name, "local", _room_for(buffer)).ref for buffer in tallies}
        self.lengths: dict[Buffer, Op] = {}  # The bytes that are kept: all, or none.

    def around(self, body: Construct, items_per_unit: int) -> Construct:
        self.span = body.span
        with self.function(body.attr) as function:
            begin, end = (function.add_param(param.type, param.range) for param in body.params)
            items = self.mul(self.sub(end, begin), items_per_unit)
            for buffer, (fold, type) in self.tallies.items():
                is_worth_it = self.le(buffer.size, self.min(self.mul(items, type.size), _room_for(buffer)))
                self.lengths[buffer] = self.select(is_worth_it, self.and_(buffer.size, -type.size), const(I64, 0))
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
            with self.when(self.eq(self.lengths[args[0].attr], 0), cold=True):
                super().rewrite(op, args)
                self.exit(done)
            super().rewrite(op, (self.copies[args[0].attr], *args[1:]))
        return op
