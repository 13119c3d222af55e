"""The spelling of types, constants and instructions in LLVM's text."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from ..ir import F16, F32, F64, I32, VOID, Type, numbers
from ..targets import Target

UNCHECKED = "; an intrinsic that the user named"  # Marks text that the back end may refuse.
# A bfloat travels as an integer: its operations are all expanded, and LLVM would call a library just to move one.
_FLOATS = {F16: "half", F32: "float", F64: "double"}


@cache
def spell(type: Type) -> str:
    if type is VOID:
        return "void"
    lane = _FLOATS.get(type.lane) or f"i{type.bits}"
    return f"<{type.lanes} x {lane}>" if type.is_vector else lane


def scalable(type: Type) -> str:
    """Return the scalable type that holds a vector. It counts in units of 64 bits, and a register has at least two."""
    return f"<vscale x {type.lanes // 2} x {spell(type.lane)}>"


def suffix(type: Type) -> str:
    """Return a type as it stands in the name of an overloaded intrinsic."""
    return f"v{type.lanes}" * type.is_vector + f"{'f' if type.lane in _FLOATS else 'i'}{type.bits}"


class Value(NamedTuple):
    type: Type
    name: str

    def __str__(self) -> str:
        return f"{spell(self.type)} {self.name}"


def _lane(lane: Type, bits: int) -> str:
    if lane not in _FLOATS:
        return str(lane.as_int(signed=lane.bits > 1).wrap(bits))
    if lane is F16:
        return f"0xH{bits:04X}"
    if lane is F32:
        # It is written as a double. A NaN is widened by hand, to keep its payload.
        is_special = bits & numbers.infinity(F32) == numbers.infinity(F32)
        by_hand = bits >> 31 << 63 | numbers.infinity(F64) | (bits & 0x7FFFFF) << 29
        bits = by_hand if is_special else numbers.from_float(F64, numbers.to_float(F32, bits))
    return f"0x{bits:016X}"


@lru_cache(maxsize=1024)
def constant(type: Type, lanes: tuple[int, ...] | int) -> Value:
    """The lanes are raw: a float is its bits."""
    lanes, lane = (lanes,) if isinstance(lanes, int) else lanes, type.lane
    if not type.is_vector:
        return Value(type, _lane(lane, lanes[0]))
    if min(lanes) == max(lanes):
        return Value(type, f"splat ({spell(lane)} {_lane(lane, lanes[0])})")
    return Value(type, f"<{', '.join([f'{spell(lane)} {_lane(lane, bits)}' for bits in lanes])}>")


@lru_cache(maxsize=256)
def _mask(indices: tuple[int, ...]) -> str:
    lanes = ", ".join([f"i32 {index}" if index >= 0 else "i32 poison" for index in indices])
    return f"{spell(I32.vector(len(indices)))} <{lanes}>"


_ESCAPES = [chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in range(256)]


def quoted(data: bytes) -> str:
    """Return any bytes as an LLVM string."""
    return '"' + data.decode("latin-1").translate(_ESCAPES) + '"'


def own_section(kind: str, symbol: str, target: Target) -> str:
    """Firmware gets a section for each symbol, so that its linker can drop the unused ones and place the others."""
    return f' section ".{kind}.{symbol}"' * target.is_microcontroller


class Writer:
    """Writes the instructions of one function."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.count = 0

    def fresh(self, stem: str) -> str:
        self.count += 1
        return f"{stem}{self.count}"

    def line(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def named(self, text: str) -> str:
        self.count += 1
        name = f"%v{self.count}"
        self.lines.append(f"  {name} = {text}")
        return name

    def make(self, type: Type, text: str) -> Value:
        return Value(type, self.named(text))

    def binary(self, instruction: str, a: Value, b: Value | int) -> Value:
        return self.make(a.type, f"{instruction} {a}, {(constant(a.type, b) if isinstance(b, int) else b).name}")

    def call(self, type: Type, name: str, *args: Value | str) -> Value:
        text = f"call {spell(type)} @{name}({', '.join(map(str, args))})"
        if type is VOID:
            self.line(text)
            return Value(type, "")
        return self.make(type, text)

    def overloaded(self, name: str, first: Value, *others: Value | str) -> Value:
        return self.call(first.type, f"llvm.{name}.{suffix(first.type)}", first, *others)

    def cast(self, instruction: str, a: Value, type: Type) -> Value:
        is_same = spell(a.type) == spell(type)
        return Value(type, a.name) if is_same else self.make(type, f"{instruction} {a} to {spell(type)}")

    def shuffle(self, a: Value, b: Value | None, indices: Sequence[int]) -> Value:
        """A negative index gives a lane that is never used."""
        second = b or Value(a.type, "poison")
        return self.make(a.type.vector(len(indices)), f"shufflevector {a}, {second}, {_mask(tuple(indices))}")


def joined(texts: Sequence[str]) -> str:
    """Return one module with the kernels of several. They have the same first line, and the same named metadata."""
    lines = [line for text in texts for line in text.split("\n")]
    shared = dict.fromkeys(line for line in lines if line.startswith(("target ", "!")))
    return "\n".join([*shared, *(line for line in lines if line not in shared)])
