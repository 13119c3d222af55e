"""OpenCL C's types, and their layout in memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ... import ir
from ...builtins import LANE_COUNTS
from ...builtins.images import KINDS
from ...ir.layouts import stored_lanes
from ...ir.narrow_formats import NARROW_FORMATS, NarrowFormat
from ...lazy import cached_property
from ..lanes import OPENCL_NAMES

ACCESSES = ("read_only", "write_only", "read_write")
LANE_NAMES = {ir.BOOL: "bool", ir.BF16: "__bf16"} | {lane: name for name, lane in OPENCL_NAMES.items()}


class CType:
    """`depth` counts the types nested in this one, and `member_count` the members of all the structs among them."""

    @property
    def depth(self) -> int:
        return 0

    @property
    def member_count(self) -> int:
        return 0

    @property
    def size(self) -> int:
        return 1

    @property
    def alignment(self) -> int:
        return self.size

    @property
    def is_complete(self) -> bool:
        return True


class Void(CType):
    def __str__(self) -> str:
        return "void"

    @property
    def is_complete(self) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class Arithmetic(CType):
    """A type that one IR value carries: a `Number`, a narrow format or a fixed-point type."""

    ir: ir.Type

    @property
    def stored_lanes(self) -> int:
        return stored_lanes(self.ir.lanes)

    @property
    def size(self) -> int:
        return self.ir.lane.size * self.stored_lanes

    @property
    def lane(self) -> Number:
        return number(self.ir.lane)


class Number(Arithmetic):
    """A scalar or a vector of integers or floats. Interned by `number`."""

    def __str__(self) -> str:
        name = LANE_NAMES[self.ir.lane]
        return f"{name}{'x' * name[-1].isdigit()}{self.ir.lanes}" if self.ir.is_vector else name


@dataclass(frozen=True)
class Narrow(Arithmetic):
    """A byte that holds a code of a narrow format."""

    format: NarrowFormat

    def __str__(self) -> str:
        return f"__{self.format}"


@cache
def number(type: ir.Type) -> Number:
    return Number(type)


class Qualified(NamedTuple):
    """A type as declared. A `space` of None was not written. An `alignment` other than 0 is a typedef's own."""

    type: CType
    space: str | None = None
    const: bool = False
    volatile: bool = False
    alignment: int = 0


class Opaque(CType):
    """An image or a sampler. It can be passed on, but never stands in memory."""

    @property
    def size(self) -> int:
        return 8

    @property
    def is_complete(self) -> bool:
        return False


class SamplerType(Opaque):
    def __str__(self) -> str:
        return "sampler_t"


@dataclass(frozen=True)
class ImageType(Opaque):
    kind: str
    access: str = "read_only"

    def __str__(self) -> str:
        return f"{self.access} {self.kind}"


@dataclass(frozen=True)
class PointerType(CType):
    target: CType
    space: str = "private"
    const: bool = False
    volatile: bool = False

    def __str__(self) -> str:
        space = "" if self.space == "private" else f"{self.space} "
        return f"{space}{'const ' * self.const}{'volatile ' * self.volatile}{self.target} *"

    def admits(self, other: PointerType) -> bool:
        """Return whether this pointer may point wherever the other does."""
        return self.space == other.space or (self.space == "generic" and other.space != "constant")

    @property
    def depth(self) -> int:
        return 1 if isinstance(self.target, StructType) else 1 + self.target.depth

    @property
    def size(self) -> int:
        return 8


@dataclass(frozen=True)
class ArrayType(CType):
    element: CType
    length: int | None

    def __str__(self) -> str:
        inner, bracket, rest = str(self.element).partition("[")
        return f"{inner}[{'' if self.length is None else self.length}]{bracket}{rest}"

    @property
    def depth(self) -> int:
        return 1 + self.element.depth

    @property
    def member_count(self) -> int:
        return self.element.member_count

    @property
    def size(self) -> int:
        return self.element.size * (self.length or 0)

    @property
    def alignment(self) -> int:
        return self.element.alignment

    @property
    def is_complete(self) -> bool:
        return self.length is not None


class Field(NamedTuple):
    """An anonymous struct or union is a field with no name."""

    name: str
    type: CType
    offset: int
    const: bool = False
    volatile: bool = False


@dataclass(eq=False)
class StructType(CType):
    keyword: str
    name: str | None
    fields: list[Field] = field(default_factory=list)
    layout: tuple[int, int] | None = None

    def __str__(self) -> str:
        return f"{self.keyword} {self.name or '(unnamed)'}"

    @cached_property
    def depth(self) -> int:
        return 1 + max((member.type.depth for member in self.fields), default=0)

    @cached_property
    def member_count(self) -> int:
        return sum(1 + member.type.member_count for member in self.fields)

    @property
    def size(self) -> int:
        return self.layout[0] if self.layout else 0

    @property
    def alignment(self) -> int:
        return self.layout[1] if self.layout else 1

    @property
    def is_complete(self) -> bool:
        return self.layout is not None

    def path_to(self, name: str) -> list[int]:
        """Return the indices of the fields that lead to a member, or nothing."""
        return self._paths.get(name, []) if self.is_complete else []

    @cached_property
    def _paths(self) -> dict[str, list[int]]:
        paths: dict[str, list[int]] = {}
        for index, member in reversed(list(enumerate(self.fields))):
            if member.name:
                paths[member.name] = [index]
            elif isinstance(member.type, StructType):
                paths |= {name: [index, *rest] for name, rest in member.type._paths.items()}
        return paths


@dataclass(frozen=True)
class FunctionType(CType):
    result: CType
    parameters: tuple[CType, ...]

    def __str__(self) -> str:
        return f"{self.result} ({', '.join(map(str, self.parameters))})"

    @property
    def is_complete(self) -> bool:
        return False


VOID, SAMPLER = Void(), SamplerType()
BOOL, CHAR, INT, UINT, LONG, ULONG, FLOAT = map(number, (ir.BOOL, ir.I8, ir.I32, ir.U32, ir.I64, ir.U64, ir.F32))

_VECTORS = [number(lane.vector(lanes)) for lane in LANE_NAMES if lane is not ir.BOOL for lanes in LANE_COUNTS]
NAMED: dict[str, CType] = {
    **{name: number(lane) for lane, name in LANE_NAMES.items()},
    **{str(type): type for type in _VECTORS},
    **{f"__{format}": Narrow(ir.U8, format) for format in NARROW_FORMATS.values()},
    "void": VOID,
    "size_t": ULONG,
    "uintptr_t": ULONG,
    "ptrdiff_t": LONG,
    "intptr_t": LONG,
    "cl_mem_fence_flags": UINT,
    "event_t": ULONG,
    "sampler_t": SAMPLER,
    **{kind: ImageType(kind) for kind in KINDS},
}


def is_integer(type: CType) -> bool:
    return isinstance(type, Number) and type.ir.is_int and not type.ir.is_vector


def is_character(type: CType) -> bool:
    return isinstance(type, Number) and type.ir in (ir.I8, ir.U8)


def is_vector(type: CType) -> bool:
    return isinstance(type, Number) and type.ir.is_vector


def innermost(type: CType) -> CType:
    while isinstance(type, ArrayType):
        type = type.element
    return type


def pointers_in(type: CType) -> list[PointerType]:
    type = innermost(type)
    if isinstance(type, StructType):
        return [pointer for member in type.fields for pointer in pointers_in(member.type)]
    return [type] if isinstance(type, PointerType) else []


def promote(type: Number) -> Number:
    return INT if type.ir.is_int and type.ir.bits < 32 and not type.ir.is_vector else type


def registers(type: CType) -> list[ir.Type]:
    """Return the IR values that carry a C value. A struct is carried as a pointer to its bytes."""
    if isinstance(type, Arithmetic):
        return [type.ir]
    if isinstance(type, Opaque):
        return [ir.U32]
    return [] if type is VOID else [ir.U32, ir.I64]
