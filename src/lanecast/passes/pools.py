"""Lays many arrays end to end, so that a pointer that may name any of them needs a look-up and no test for each."""

from collections.abc import Sequence
from itertools import accumulate

from ..analysis import memory
from ..ir import I64, U8, VOID, Buffer, Builder, Check, Op, const, int_type, numbers, pointers
from ..ir.launch import MEMBER_BITS
from .checks import is_inside

_ALIGNMENT = 16


class Pool:
    """The members have one space and one stride. `directory` has the start and size of each, by its number."""

    def __init__(self, members: Sequence[Buffer], buffer_numbers: dict[Buffer, int]) -> None:
        first = members[0]
        rooms = [-(-(member.byte_count or 0) // _ALIGNMENT) * _ALIGNMENT for member in members]
        self.starts = dict(zip(members, accumulate(rooms, initial=0), strict=False))
        padded = ((member.data or b"").ljust(room, b"\0") for member, room in zip(members, rooms, strict=True))
        data = b"".join(padded) if first.space == "constant" else None
        self.buffer = Buffer(f"one of {len(members)} arrays", first.space, sum(rooms), first.stride, data)
        self.buffer.declared_space = first.declared_space
        by_number = {buffer_numbers[member]: member for member in members}
        self.lowest, self.count = min(by_number), max(by_number) - min(by_number) + 1
        rows = [by_number.get(self.lowest + row) for row in range(self.count)]
        # The numbers in between belong to other buffers, and have the size -1.
        words = [word for x in rows for word in ((self.starts[x], x.byte_count or 0) if x else (0, -1))]
        self.word = int_type(32 if sum(rooms) < 1 << 31 else 64, signed=True)
        entries = numbers.to_bytes(self.word.vector(len(words)), tuple(words))
        self.directory = Buffer("directory", "constant", len(entries), self.word.size, entries)
        self.check = Check("pooled", "\n".join(x.name if x else "" for x in rows), self.buffer)

    def find(self, b: Builder, number: Op) -> tuple[Op, Op, Op, Op]:
        """Return whether a number is a member's, and if so its row, its start and its size."""
        wanted = b.sub(number, self.lowest)
        row = b.convert(b.min(wanted, self.count - 1), I64)
        places = (b.mul(b.add(b.mul(row, 2), column), self.word.size) for column in range(2))
        start, size = (b.convert(b.load(self.word, self.directory.ref, at, checked=False), I64) for at in places)
        return b.and_(b.lt(wanted, self.count), b.le(0, size)), row, start, size

    def access(self, b: Builder, op: Op, args: tuple[Op, ...], row: Op, start: Op, size: Op) -> Op:
        if op.name == "clear":
            with b.counting(pointers.ZERO, size, _ALIGNMENT) as offset:
                b.store(self.buffer.ref, b.add(start, offset), const(U8.vector(_ALIGNMENT), 0), checked=False)
            return op
        if memory.is_checked(op):
            is_allowed = is_inside(b, size, args[1], memory.accessed_type(op).size)
            b.emit("require", VOID, (is_allowed, args[1], b.add(b.shl(size, MEMBER_BITS), row)), self.check)
        attr = op.attr if op.name == "atomic" else False  # An atomic is still to be checked for its alignment.
        return b.emit(op.name, op.type, (self.buffer.ref, b.add(start, args[1]), *args[2:]), attr)
