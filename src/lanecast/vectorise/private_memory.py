"""Gives each of several work-items its own copy of the private buffers."""

from ..analysis import memory
from ..analysis.linear import known_factor
from ..ir import U8, VOID, Buffer, Builder, Op, Region, const, int_type, pointers, walk
from ..passes.checks import require_inside

QUICK_TO_CLEAR = 1024  # Bytes for each work-item.


class Copies:
    """`count` copies of a buffer. If all accesses have one size, the copies interleave, so neighbours are adjacent."""

    def __init__(self, buffer: Buffer, region: Region, count: int) -> None:
        accesses = [op for op in walk(region) if op.name in ("load", "store", "atomic") and op.args[0] is buffer.ref]
        self.size, self.count = buffer.byte_count or 0, count
        unit = memory.accessed_type(accesses[0]).size if accesses else 1
        is_regular = all(memory.accessed_type(op).size == unit <= known_factor(op.args[1]) for op in accesses)
        self.unit = unit if is_regular and unit in (1, 2, 4, 8) and not self.size % unit else 0
        self.buffer = Buffer(buffer.name, "local", self.size * count)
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
