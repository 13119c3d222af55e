"""Pointers, as the front ends see them: a buffer and a byte offset, each an ordinary value."""

from typing import NamedTuple

from .builder import Builder
from .nodes import NULL, Buffer, Op, const
from .types import I64, U32, U64

OFFSET_BITS = 48
FIRST_TABLE = 1 << 15  # The number of the first table that another points to.
FAR = 1 << 60


class Pointer(NamedTuple):
    buffer: Op
    offset: Op


ZERO = const(I64, 0)
NULL_POINTER = Pointer(NULL.ref, ZERO)


def advance(b: Builder, pointer: Pointer, index: Op | int, stride: int = 1) -> Pointer:
    """Move a pointer by `index` elements. A huge index stops far outside, so that scaling cannot wrap it back."""
    if isinstance(index, int):
        return Pointer(pointer.buffer, b.add(pointer.offset, index * stride)) if index else pointer
    is_wide = index.type.bits > 32
    index = b.convert(index, I64)
    if stride > 1 and is_wide:
        index = b.clamp(index, -(FAR // stride), FAR // stride)
    offset = index if stride == 1 else b.mul(index, stride)
    return Pointer(pointer.buffer, offset if pointer.offset.constant == 0 else b.add(pointer.offset, offset))


def is_null(b: Builder, buffer: Buffer) -> Op:
    """Return whether the launch gave a parameter a null pointer. An empty view of an array has an address."""
    is_empty = b.eq(buffer.size, 0)
    return is_empty if buffer.space == "local" else b.and_(is_empty, b.eq(buffer.address, 0))


def to_integer(b: Builder, pointer: Pointer) -> Op:
    """Pack a pointer into 64 bits: the buffer's number above a signed offset. Null is 0."""
    if pointer.buffer is NULL.ref:
        return b.convert(pointer.offset, U64)
    return b.add(b.shl(b.convert(pointer.buffer, U64), OFFSET_BITS), b.convert(near(b, pointer.offset), U64))


def near(b: Builder, offset: Op) -> Op:
    """Keep an offset from reaching into the bits of the buffer's number."""
    reach = 1 << OFFSET_BITS - 1
    return b.clamp(offset, -reach, reach - 1)


def from_integer(b: Builder, bits: Op) -> Pointer:
    bits = b.convert(bits, I64)
    offset = b.shr(b.shl(bits, 64 - OFFSET_BITS), 64 - OFFSET_BITS)
    number = b.convert(b.shr(b.convert(b.sub(bits, offset), U64), OFFSET_BITS), U32)
    return Pointer(NULL.ref if number.constant == 0 else number, offset)
