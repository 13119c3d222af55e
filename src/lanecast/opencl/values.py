"""C values as the bytes that a query returns. Sizes, handles and bit fields all take 64 bits."""

import struct


def uint(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}I", *[number & 0xFFFFFFFF for number in numbers])


def ulong(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}Q", *numbers)


def text(string: str) -> bytes:
    return string.encode(errors="surrogateescape") + b"\0"
