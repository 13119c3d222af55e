"""What an expression gives: a value, or a place that holds one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ... import ir
from ...ir import Builder, Op, Pointer, const, numbers, pointers
from ...ir.nodes import VOLATILE
from ..lanes import padded, replace_lanes
from . import types
from .types import Arithmetic, ArrayType, CType, Number, PointerType, StructType

COPIED_BY_FIELD = 256


class Value(NamedTuple):
    type: CType
    ops: tuple[Op, ...]

    @property
    def op(self) -> Op:
        return self.ops[0]

    @property
    def pointer(self) -> Pointer:
        return Pointer(*self.ops)


def of(op: Op) -> Value:
    return Value(types.number(op.type), (op,))


NOTHING = Value(types.VOID, ())


class Emitter(Builder):
    """A builder that knows how 3-vectors are stored, and pointers in tables.

    Most buffers get their numbers late. Those in `tags` get them here, because the bytes of other tables name them.
    `tables` is its inverse, and `read_pointers` holds the loads that may give such a number.
    """

    def __init__(self) -> None:
        super().__init__()
        self.widen_vec3 = False
        self.tags: dict[Op, int] = {}
        self.tables: dict[int, Op] = {}
        self.read_pointers: set[Op] = set()

    def tagged(self, pointer: Pointer) -> Pointer:
        number = pointers.FIRST_TABLE + len(self.tags)
        if pointer.buffer.name != "buffer" or pointer.buffer is ir.NULL.ref or number >> 64 - pointers.OFFSET_BITS:
            return pointer
        number = self.tags.setdefault(pointer.buffer, number)
        self.tables[number] = pointer.buffer
        return Pointer(const(ir.U32, number), pointer.offset)

    def fold(self, name: str, type: ir.Type, args: tuple[Op, ...], attr: Any) -> Op | None:
        folded = super().fold(name, type, args, attr)
        if folded and name.endswith(("_sat", "_fix")):
            self.watch(name, *args, subject=attr)  # The analyser would not see it otherwise.
        return folded


@dataclass
class Place(ABC):
    type: CType
    const: bool

    @abstractmethod
    def read(self, b: Emitter) -> Value: ...

    @abstractmethod
    def write(self, b: Emitter, value: Value) -> None: ...


@dataclass
class Register(Place):
    """A variable whose address is never taken."""

    variables: list[ir.Variable]

    def read(self, b: Emitter) -> Value:
        return Value(self.type, tuple([b.get(variable) for variable in self.variables]))

    def write(self, b: Emitter, value: Value) -> None:
        for variable, op in zip(self.variables, value.ops, strict=True):
            b.set(variable, op)


def known_bytes(pointer: Pointer, size: int) -> bytes | None:
    """Return the bytes that a pointer leads to, if they are a known part of a table."""
    data, start = pointer.buffer.name == "buffer" and pointer.buffer.attr.data, pointer.offset.constant
    return data[start : start + size] if data and start is not None and 0 <= start <= len(data) - size else None


@dataclass
class Memory(Place):
    pointer: Pointer
    space: str
    volatile: bool = False

    def part(self, b: Builder, type: CType, offset: int) -> Memory:
        return replace(self, type=type, pointer=pointers.advance(b, self.pointer, offset))

    def keep_in_order(self, b: Builder) -> None:
        """Only other work-items could tell a volatile access from a plain one."""
        if self.volatile and self.space in ("global", "local", "generic"):
            b.emit("fence", ir.VOID, (), VOLATILE)

    def _load(self, b: Builder, type: ir.Type) -> Op:
        data = known_bytes(self.pointer, type.size)
        return ir.const_lanes(type, numbers.from_bytes(type, data)) if data else b.load(type, *self.pointer)

    def read(self, b: Emitter) -> Value:
        type = self.type
        if isinstance(type, ArrayType):
            return Value(PointerType(type.element, self.space, self.const, self.volatile), self.pointer)
        self.keep_in_order(b)
        if isinstance(type, PointerType):
            bits = self._load(b, ir.U64)
            buffer, offset = pointers.from_integer(b, bits)
            if type.space == "constant" and bits.name != "const":
                b.read_pointers.add(bits)
            return Value(type, (b.tables.get(buffer.constant or 0, buffer), offset))
        if not isinstance(type, Arithmetic):
            return Value(type, self.pointer)
        if type is types.BOOL:
            return of(b.ne(self._load(b, ir.U8), 0))
        if type.ir.lanes == 3 and b.widen_vec3:
            return of(b.shuffle([self._load(b, type.ir.vector(4))], range(3)))
        return Value(type, (self._load(b, type.ir),))

    def write(self, b: Emitter, value: Value) -> None:
        self.keep_in_order(b)
        if isinstance(self.type, StructType):
            _copy(b, self.type, value.pointer, self.pointer)
        else:
            b.store(*self.pointer, stored_form(b, value))


def stored_form(b: Emitter, value: Value) -> Op:
    """Return the bits that stand in memory for a number or a pointer."""
    if isinstance(value.type, PointerType):
        return pointers.to_integer(b, value.pointer)
    if value.op.type.lanes == 3 and b.widen_vec3:
        return padded(b, value.op)
    return b.convert(value.op, ir.U8) if value.type is types.BOOL else value.op


def _copy(b: Emitter, type: StructType, source: Pointer, target: Pointer) -> None:
    if type.size <= COPIED_BY_FIELD:
        loaded = [(at, _copied(b, kind, pointers.advance(b, source, at))) for at, kind in _leaves(type, 0)]
        for at, op in loaded:
            b.store(*pointers.advance(b, target, at), op)
        return
    word = ir.int_type(8 * min(type.size & -type.size, 8), signed=False)
    with b.counting(pointers.ZERO, type.size, word.size) as index:
        b.store(*pointers.advance(b, target, index), _copied(b, word, pointers.advance(b, source, index)))


def _copied(b: Emitter, type: ir.Type, source: Pointer) -> Op:
    bits = b.load(type.vector(4) if type.lanes == 3 and b.widen_vec3 else type, *source)
    b.watch("copied", bits)
    return bits


def _leaves(type: CType, offset: int) -> Iterator[tuple[int, ir.Type]]:
    if isinstance(type, ArrayType):
        for index in range(type.size // (type.element.size or 1)):
            yield from _leaves(type.element, offset + index * type.element.size)
    elif isinstance(type, StructType) and type.keyword == "struct":
        for field in type.fields:
            yield from _leaves(field.type, offset + field.offset)
    elif isinstance(type, Arithmetic) and type is not types.BOOL:
        yield offset, type.ir
    elif type.size:
        word = ir.int_type(8 * min(type.size & -type.size, type.alignment, 8), signed=False)
        for at in range(0, type.size, word.size):
            yield offset + at, word


def pick_lanes(b: Builder, vector: Op, indices: list[int]) -> Op:
    """Swizzle. The fourth lane of a 3-vector, which `.hi` and `.odd` reach, reads as zero."""
    padding = [const(vector.type.lane, 0)] if max(indices) >= vector.type.lanes else []
    return b.shuffle([vector, *padding], indices)


@dataclass
class Lanes(Place):
    """Some lanes of a vector. In memory the others are not touched, as other work-items may own them."""

    vector: Place
    indices: list[int]

    def read(self, b: Emitter) -> Value:
        return of(pick_lanes(b, self.vector.read(b).op, self.indices))

    def write(self, b: Emitter, value: Value) -> None:
        assert isinstance(self.vector.type, Number)
        whole = self.vector.type.ir
        if not isinstance(self.vector, Memory):
            self.vector.write(b, of(replace_lanes(b, self.vector.read(b).op, self.indices, value.op)))
            return
        self.vector.keep_in_order(b)
        for source, lane in enumerate(self.indices):
            if lane < whole.lanes:
                b.store(*pointers.advance(b, self.vector.pointer, lane, whole.lane.size), b.extract(value.op, source))


@dataclass
class ChosenLane(Place):
    """`v[i]`, with `i` known only at run time and already checked."""

    vector: Place
    index: Op

    def read(self, b: Emitter) -> Value:
        vector = self.vector.read(b).op
        result = b.extract(vector, 0)
        for lane in range(1, vector.type.lanes):
            result = b.select(b.eq(self.index, lane), b.extract(vector, lane), result)
        return of(result)

    def write(self, b: Emitter, value: Value) -> None:
        vector = self.vector.read(b).op
        lanes = [b.select(b.eq(self.index, i), value.op, b.extract(vector, i)) for i in range(vector.type.lanes)]
        self.vector.write(b, of(b.concat(lanes)))
