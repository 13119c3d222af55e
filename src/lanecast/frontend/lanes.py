"""What both languages say of vectors: the names of their lanes, and their bits as another type."""

import re

from .. import ir
from ..ir.layouts import stored_lanes

OPENCL_NAMES = {
    "char": ir.I8, "uchar": ir.U8, "short": ir.I16, "ushort": ir.U16, "int": ir.I32, "uint": ir.U32, "long": ir.I64,
    "ulong": ir.U64, "half": ir.F16, "float": ir.F32, "double": ir.F64,
}  # fmt: skip
HALVES = ("lo", "hi", "even", "odd")


def swizzle(name: str, count: int) -> list[int] | None:
    """Return the lanes that `xyz`, `rgb`, `s01` or one of the `HALVES` names. They may be out of range."""
    if name in HALVES:
        half, lanes = (count + 1) // 2, list(range(count))
        return {"lo": lanes[:half], "hi": lanes[half:], "even": lanes[::2], "odd": lanes[1::2]}[name]
    for letters in ("xyzw", "rgba"):
        if set(name) <= set(letters):
            return [letters.index(letter) for letter in name]
    return [int(digit, 16) for digit in name[1:]] if re.fullmatch("[sS][0-9a-fA-F]+", name) else None


def replace_lanes(b: ir.Builder, vector: ir.Op, lanes: list[int], values: ir.Op) -> ir.Op:
    count = vector.type.lanes
    return b.shuffle([vector, values], [count + lanes.index(lane) if lane in lanes else lane for lane in range(count)])


def padded(b: ir.Builder, value: ir.Op) -> ir.Op:
    """Give a 3-vector its fourth lane, as zero."""
    return b.concat([value, ir.const(value.type.lane, 0)]) if value.type.lanes == 3 else value


def reinterpret_bits(b: ir.Builder, value: ir.Op, to: ir.Type) -> ir.Op:
    """The two types take the same room in memory."""
    if value.type.size == to.size:
        return b.astype(value, to)
    stored = b.astype(padded(b, value), to.with_lanes(stored_lanes(to.lanes)))
    return b.shuffle([stored], range(3)) if to.lanes == 3 else stored
