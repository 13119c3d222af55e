"""`printf`. A call appends a record to a hidden buffer, and the host formats the records after the launch.

The buffer starts with the count of bytes that were asked for. A record has its site's number and its size (4 bytes
each), the work-item's place in the range, each value padded to 8 bytes, and then the strings that were not known
at compile time, whose lengths stand among the values.
"""

import struct
from collections.abc import Iterator, Sequence

from ..ir import I32, I64, U8, U32, U64, Buffer, Builder, Op, Pointer, Type, const, item, numbers, pointers
from .printf_format import Value, render

_START = 8
_HEADER = struct.Struct("<IIq")

# What a call is given: a string that is known, a string to copy, or a number. A site keeps a copied string as None.
Field = bytes | Pointer | Op
Site = list[bytes | Type | None]


def _padded(size: int) -> int:
    return -(-size // 8) * 8


class Log:
    """The `printf` calls of one program."""

    def __init__(self) -> None:
        self.buffer = Buffer("printf", "global", None)
        self.sites: list[Site] = []

    def emit(self, b: Builder, fields: Sequence[Field]) -> Op:
        """Returns 0, or -1 if the buffer is full."""
        self.sites.append([x if isinstance(x, bytes) else x.type if isinstance(x, Op) else None for x in fields])
        copied = [field for field in fields if not isinstance(field, bytes)]
        values = [field if isinstance(field, Op) else _length(b, field) for field in copied]
        strings = [(field, length) for field, length in zip(copied, values, strict=True) if isinstance(field, Pointer)]
        size = const(I64, _HEADER.size + sum(_padded(value.type.size) for value in values))
        for _, length in strings:
            size = b.add(size, b.and_(b.add(length, 7), -8))
        start = b.add(b.emit("atomic", I64, (self.buffer.ref, pointers.ZERO, size), ("add", True)), _START)
        fits = b.le(b.add(start, size), self.buffer.size)
        with b.when(fits):
            number = b.or_(b.shl(b.convert(b.convert(size, U32), U64), 32), len(self.sites))
            place = Pointer(self.buffer.ref, start)
            for value in (number, _work_item(b), *values):
                b.store(*place, value)
                place = pointers.advance(b, place, _padded(value.type.size))
            for string, length in strings:
                with b.counting(pointers.ZERO, length) as index:
                    b.store(*pointers.advance(b, place, index), b.load(U8, *pointers.advance(b, string, index)))
                place = pointers.advance(b, place, length)
        return b.select(fits, const(I32, 0), -1)

    def records(self, data: memoryview) -> Iterator[tuple[int, bytes]]:
        """Yield the work-item and the text of each call, in the order that they were made."""
        start = _START
        while start + _HEADER.size <= len(data):
            number, size, work_item = _HEADER.unpack_from(data, start)
            if not 0 < number <= len(self.sites) or not _HEADER.size <= size <= len(data) - start:
                return
            fields = _unpack(self.sites[number - 1], data[start + _HEADER.size : start + size])
            yield work_item, self.text_of(number - 1, list(fields))
            start += size

    def text_of(self, site: int, fields: Sequence[Value]) -> bytes:
        """For `printf`, the first field is the format."""
        assert isinstance(fields[0], bytes)
        return render(fields[0], fields[1:])


def bytes_needed(data: memoryview) -> int:
    return _START + int.from_bytes(data[:_START], "little")


def _length(b: Builder, string: Pointer) -> Op:
    length = b.variable("length", pointers.ZERO)
    with b.loop() as loop:
        b.exit_if(b.eq(b.load(U8, *pointers.advance(b, string, b.get(length))), 0), loop)
        b.set(length, b.add(b.get(length), 1))
    return b.get(length)


def _work_item(b: Builder) -> Op:
    x, y, z = (b.sub(item("global_id", axis), item("global_offset", axis)) for axis in range(3))
    return b.add(x, b.mul(item("global_size", 0), b.add(y, b.mul(item("global_size", 1), z))))


def _unpack(site: Site, data: memoryview) -> Iterator[Value]:
    start, tail = 0, sum(_padded((x or I64).size) for x in site if not isinstance(x, bytes))
    for field in site:
        if isinstance(field, bytes):
            yield field
            continue
        type = field or I64
        lanes = numbers.from_bytes(type, data[start : start + type.size])
        start += _padded(type.size)
        if field:
            yield type, [numbers.to_float(type.lane, lane) if type.is_float else lane for lane in lanes]
        else:
            yield bytes(data[tail : tail + lanes[0]])
            tail += lanes[0]
