"""Accesses to a packed view, which has two elements of 4 bits in each byte, the low half first.

The origin and the strides of such an array count halves of bytes, so that indexing it is like indexing any other.
"""

from ... import ir
from ...ir import Op, Pointer, const
from .values import Emitter


def _halved(b: Emitter, halves: Op) -> tuple[Op, Op]:
    """Return `whole` and `rest`, where the offset is `2 * whole + rest`. What is plainly even goes in the first."""
    zero = const(ir.I64, 0)
    if halves.constant is not None:
        return const(ir.I64, halves.constant >> 1), const(ir.I64, halves.constant & 1)
    if halves.name == "add":
        (first, first_rest), (second, second_rest) = (_halved(b, term) for term in halves.args)
        rests = [rest for rest in (first_rest, second_rest) if rest.constant != 0] or [zero]
        return b.add(first, second), b.add(*rests) if len(rests) > 1 else rests[0]
    if halves.name == "mul":
        whole, rest = _halved(b, halves.args[1])
        if rest.constant == 0:
            return b.mul(halves.args[0], whole), zero
    return zero, halves


def _place(b: Emitter, pointer: Pointer, lane: int) -> tuple[Pointer, Op]:
    """Return the byte that holds a lane, and how far up in it the lane is."""
    whole, rest = _halved(b, pointer.offset)
    rest = b.add(rest, lane)
    shift = b.shl(b.convert(b.and_(rest, 1), ir.U8), 2)
    b.watch("half", shift)
    return Pointer(pointer.buffer, b.add(whole, b.unary("halve", rest))), shift


def load(b: Emitter, pointer: Pointer, type: ir.Type) -> Op:
    """Return the codes, each in a byte of `type`."""
    places = (_place(b, pointer, lane) for lane in range(type.lanes))
    return b.concat([b.and_(b.shr(b.load(ir.U8, *byte), shift), 15) for byte, shift in places])


def store(b: Emitter, pointer: Pointer, codes: Op) -> None:
    """Another work-item may own the other half of a byte, so that is left alone, by atomic operations.

    `passes/half_bytes.py` makes a plain store of them where one work-item writes both halves.
    """
    is_private = pointer.buffer.name == "buffer" and pointer.buffer.attr.space == "private"
    for lane in range(codes.type.lanes):
        byte, shift = _place(b, pointer, lane)
        others, own = b.shr(0xF0, shift), b.shl(b.extract(codes, lane), shift)
        if is_private:
            b.store(*byte, b.or_(b.and_(b.load(ir.U8, *byte), others), own))
        else:
            b.emit("atomic", ir.U8, (*byte, others), ("and", True))
            b.emit("atomic", ir.U8, (*byte, own), ("or", True))
