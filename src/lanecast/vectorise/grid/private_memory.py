"""Gives each of several work-items its own copy of the private buffers."""

from ...analysis import memory
from ...analysis.linear import known_factor
from ...ir import (
    ACCESSES,
    I64,
    U8,
    VOID,
    Buffer,
    Builder,
    Construct,
    Op,
    Region,
    Rewriter,
    const,
    int_type,
    pointers,
    walk,
)
from ...passes.checks import require_inside
from ...passes.promote import promote_variables
from ...passes.simplify import simplify

QUICK_TO_CLEAR = 1024  # Bytes for each work-item.


class Copies:
    """`count` copies of a buffer. If all accesses have one size, the copies interleave, so neighbours are adjacent."""

    def __init__(self, buffer: Buffer, region: Region, count: int | Op) -> None:
        accesses = [op for op in walk(region) if op.name in ("load", "store", "atomic") and op.args[0] is buffer.ref]
        self.size, self.count = buffer.byte_count or 0, count
        unit = memory.accessed_type(accesses[0]).size if accesses else 1
        is_regular = all(memory.accessed_type(op).size == unit <= known_factor(op.args[1]) for op in accesses)
        self.unit = unit if is_regular and unit in (1, 2, 4, 8) and not self.size % unit else 0
        self.buffer = Buffer.for_each_item(buffer.name, self.size, count if isinstance(count, int) else count.constant)
        # `clearing` makes it cheap to clear a large array, but only as a whole.
        self.clears_together = self.size > QUICK_TO_CLEAR and buffer not in memory.outliving(region)

    def clear_all(self, b: Builder) -> Op:
        return b.emit("clear", VOID, (self.buffer.ref,))

    def access(self, b: Builder, op: Op, args: tuple[Op, ...], owner: Op) -> Op:
        if op.name == "clear":
            word = int_type(8 * self.unit, signed=False) if self.unit else U8
            with b.counting(pointers.ZERO, self.size, word.size) as offset:
                b.store(self.buffer.ref, self._place(b, offset, owner), const(word, 0), checked=False)
            return op
        if memory.is_checked(op):
            require_inside(b, args[0], args[1], memory.accessed_type(op).size)
        return b.emit(
            op.name, op.type, (self.buffer.ref, self._place(b, args[1], owner), *args[2:]), memory.without_check(op)
        )

    def _place(self, b: Builder, offset: Op, owner: Op) -> Op:
        if self.unit:
            return b.add(b.mul(offset, self.count), b.mul(owner, self.unit))
        return b.add(offset, b.mul(owner, self.size))


class _LaneCopier(Rewriter):
    def __init__(self, copies: dict[Buffer, Copies]) -> None:
        super().__init__()
        self.copies = copies

    def copied(self, body: Construct, lanes: int) -> Construct:
        self.span = body.span
        with self.function(body.attr) as copy:
            index, self.lane = copy.add_param(I64, body.params[0].range), copy.add_param(I64, (0, lanes - 1))
            self.inline(body, [index])
        return copy

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name in ACCESSES and args[0].attr in self.copies:
            copies = self.copies[args[0].attr]
            if op.name == "clear" and copies.clears_together:
                return copies.clear_all(self)
            return copies.access(self, op, args, self.lane)
        return super().rewrite(op, args)


def with_lane_copies(body: Construct, lanes: int) -> Construct:
    """If the body has private arrays, give it a second parameter: the number of the lane, which picks its copies."""
    copies = {x: Copies(x, body.body, lanes) for x in memory.buffers(body.body) if x.space == "private"}
    return simplify(promote_variables(_LaneCopier(copies).copied(body, lanes)), restructure=False) if copies else body
