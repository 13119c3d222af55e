"""IR types: integers of any width, floats, and vectors of any lane count."""

from __future__ import annotations

import re
from functools import cache

Range = tuple[int, int]


class Type:
    """A lane kind (`i`, `u`, `f`, `bf`), a lane width and a lane count. Interned: compare with `is`."""

    __slots__ = (
        "bits",
        "is_float",
        "is_int",
        "is_vector",
        "kind",
        "lane",
        "lanes",
        "max",
        "min",
        "range",
        "signed",
        "size",
    )

    def __init__(self, kind: str, bits: int, lanes: int) -> None:
        self.kind = kind
        self.bits = bits
        self.is_vector = lanes > 0
        self.lanes = lanes or 1
        self.lane: Type = get_type(kind, bits, 0) if lanes else self
        self.is_int = kind in ("i", "u")
        self.is_float = kind in ("f", "bf")
        self.signed = kind == "i"
        self.size = (bits + 7) // 8 * self.lanes  # The bytes that an access of this type touches.
        # A float is held as its bit pattern, so its range is that of an unsigned integer.
        self.min = -(1 << bits - 1) if kind == "i" else 0
        self.max = self.min + (1 << bits) - 1
        self.range: Range = (self.min, self.max)

    def __repr__(self) -> str:
        lane = "bool" if self.bits == 1 else f"{self.kind}{self.bits}"
        return f"{lane}x{self.lanes}" if self.is_vector else lane

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return parse_type, (str(self),)

    @property
    def description(self) -> str:
        """A lane in words that suit either language."""
        kind = {"i": "a signed integer", "u": "an unsigned integer"}.get(self.kind, "a float")
        return f"{kind} of {self.bits} bits"

    def vector(self, lanes: int) -> Type:
        """Return the vector of `lanes` such lanes."""
        return get_type(self.kind, self.bits, lanes)

    def with_lanes(self, lanes: int) -> Type:
        """Like `vector`, but one lane gives the scalar."""
        return self.lane if lanes == 1 else self.vector(lanes)

    def with_lane(self, lane: Type) -> Type:
        """Return the type of this shape with other lanes."""
        return get_type(lane.kind, lane.bits, self.lanes) if self.is_vector else lane.lane

    def with_bits(self, bits: int) -> Type:
        return self.with_lane(get_type(self.kind, bits, 0))

    def as_int(self, signed: bool, bits: int = 0) -> Type:
        """Return the integer type of this shape, and by default of this width."""
        return self.with_lane(int_type(bits or self.bits, signed))

    def wrap(self, value: int) -> int:
        return (value - self.min & (1 << self.bits) - 1) + self.min

    def clamp(self, value: int) -> int:
        return min(max(value, self.min), self.max)

    def holds(self, values: Range) -> bool:
        return self.min <= values[0] and values[1] <= self.max


_interned: dict[tuple[str, int, int], Type] = {}


def get_type(kind: str, bits: int, lanes: int) -> Type:
    """Return a type; 0 lanes means a scalar."""
    key = kind, bits, lanes
    return _interned.get(key) or _interned.setdefault(key, Type(*key))


def int_type(bits: int, signed: bool) -> Type:
    return get_type("i" if signed else "u", bits, 0)


@cache
def parse_type(text: str) -> Type:
    """Read a type as the IR prints it, such as `u8x16`. Raises `ValueError`."""
    if text == "void":
        return VOID
    match = re.fullmatch(r"(bool|[iu][1-9][0-9]{0,3}|f16|f32|f64|bf16)(?:x([1-9][0-9]{0,4}))?", text)
    if not match:
        raise ValueError(f"'{text}' is not a type")
    lane = "u1" if match[1] == "bool" else match[1]
    kind = lane.rstrip("0123456789")
    return get_type(kind, int(lane[len(kind) :]), int(match[2] or 0))


class _Void(Type):
    def __repr__(self) -> str:
        return "void"


VOID: Type = _Void("void", 0, 0)
BOOL = int_type(1, False)
I8, I16, I32, I64 = (int_type(bits, True) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (int_type(bits, False) for bits in (8, 16, 32, 64))
F16, F32, F64 = (get_type("f", bits, 0) for bits in (16, 32, 64))
BF16 = get_type("bf", 16, 0)
