"""Initialisers: braces, designators and strings, flattened to values at byte offsets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ... import ir
from ...diagnostics import Span, error, limits
from ...ir import const, numbers
from . import syntax as s
from . import types
from .calls import Calls
from .types import Arithmetic, ArrayType, CType, PointerType, StructType
from .values import Memory, Place, Value, known_bytes, of, stored_form

_PAST_THE_END = 1 << 60


class Piece(NamedTuple):
    """`code` computes the value, and is still to be placed. `position` counts the pieces in the source's order."""

    offset: int
    value: Value
    code: ir.Region
    position: int

    def names(self, buffer: ir.Op) -> bool:
        return buffer in self.value.ops or any(buffer in op.args for op in ir.walk(self.code))


Pieces = list[Piece]


@dataclass
class _Level:
    """An array or struct that is being filled, and the next of its parts.

    `given` has what each part was last given. `beneath` is a struct or a string that was given for the whole,
    before a designator reached into it.
    """

    type: ArrayType | StructType
    offset: int
    beneath: Pieces = field(default_factory=list)
    given: dict[int, Pieces | _Level] = field(default_factory=dict)
    index: int = 0

    @property
    def is_union(self) -> bool:
        return isinstance(self.type, StructType) and self.type.keyword == "union"

    def part(self) -> tuple[CType, int] | None:
        type = self.type
        if isinstance(type, ArrayType):
            is_inside = type.length is None or self.index < type.length
            return (type.element, self.offset + self.index * type.element.size) if is_inside else None
        if self.index >= len(type.fields):
            return None
        return type.fields[self.index].type, self.offset + type.fields[self.index].offset

    def advance(self) -> None:
        self.index = _PAST_THE_END if self.is_union else self.index + 1

    def give(self, content: Pieces | _Level) -> None:
        if self.is_union:
            self.given.clear()
        self.given[self.index] = content

    def enter(self, type: ArrayType | StructType, offset: int) -> _Level:
        """Return the next part as a level, which keeps what it has been given."""
        earlier = self.given.get(self.index, [])
        level = earlier if isinstance(earlier, _Level) else _Level(type, offset, earlier)
        level.index = 0
        self.give(level)
        return level

    def collect(self, pieces: Pieces) -> Pieces:
        pieces += self.beneath
        for _, content in sorted(self.given.items()):
            if isinstance(content, _Level):
                content.collect(pieces)
            else:
                pieces += content
        return pieces


def _takes_string(type: CType, node: s.Expression) -> bool:
    return isinstance(node, s.String) and isinstance(type, ArrayType) and types.is_character(type.element)


class Initialisers(Calls):
    pieces_made = 0

    def flatten(self, type: CType, node: s.Expression) -> tuple[CType, Pieces]:
        """Return the type, as an array may take its length from here, and the pieces in the members' order."""
        content = self._fill(type, 0, node)
        if isinstance(type, ArrayType) and type.length is None:
            length = max(content.given, default=-1) + 1 if isinstance(content, _Level) else len(content)
            type = ArrayType(type.element, length)
        return type, content.collect([]) if isinstance(content, _Level) else content

    def _piece(self, offset: int, value: Value, code: ir.Region) -> Piece:
        self.pieces_made += 1
        return Piece(offset, value, code, self.pieces_made)

    def _literal_type(self, node: s.Expression) -> CType | None:
        """Return the struct that a compound literal makes. As in Clang, one that initialises is built in place."""
        if not isinstance(node, s.CompoundLiteral) or getattr(node.type.specifiers.other, "members", None):
            return None
        type = self.named_type(node.type).type
        return type if isinstance(type, StructType) else None

    def _fill(self, type: CType, offset: int, node: s.Expression) -> Pieces | _Level:
        if isinstance(node, s.CompoundLiteral) and self._literal_type(node) is type:
            node = node.braces
        if isinstance(node, s.Braces) and len(node.items) == 1 and _takes_string(type, node.items[0][1]):
            node = node.items[0][1]
        if isinstance(node, s.String) and isinstance(type, ArrayType) and _takes_string(type, node):
            data = (node.data + b"\0")[: type.length]
            return [self._piece(offset + index, of(const(ir.U8, byte)), []) for index, byte in enumerate(data)]
        if not isinstance(node, s.Braces):
            with self.detached() as code:
                return [self._piece(offset, self.coerce(self.value(node), type, node.span), code)]
        if isinstance(type, ArrayType | StructType):
            return self._fill_parts(_Level(type, offset), node)
        if any(designators for designators, _ in node.items):
            raise error("initialiser", node.span, f"'{type}' has no parts to designate")
        if types.is_vector(type) and len(node.items) > 1:
            with self.detached() as code:
                return [self._piece(offset, self.vector_of(type, [item for _, item in node.items], node.span), code)]
        self._warn_of_excess(node.items[1:])
        return self._fill(type, offset, node.items[0][1]) if node.items else []

    def _warn_of_excess(self, items: list[tuple[list[str | s.Expression], s.Expression]]) -> None:
        if items:
            self.warn("excess-initialisers", items[0][1].span, "there are more initialisers than elements")

    def _fill_parts(self, top: _Level, braces: s.Braces) -> _Level:
        levels = [top]
        for position, (designators, item) in enumerate(braces.items):
            if designators:
                levels = list(self._designate(top, designators, item.span))
            while (part := levels[-1].part()) is None and len(levels) > 1:
                levels.pop()
                levels[-1].advance()
            if part is None:
                self._warn_of_excess(braces.items[position:])
                break
            self._fill_next(levels, *part, item)
        return top

    def _fill_next(self, levels: list[_Level], type: CType, offset: int, item: s.Expression) -> None:
        """Without braces of their own, the items run on through the inner arrays and structs."""
        with self.detached() as code:
            literal = self._literal_type(item)
            value = None if literal or isinstance(item, s.Braces | s.String) else self.value(item)
        while isinstance(type, ArrayType | StructType):
            if isinstance(item, s.Braces) or _takes_string(type, item) or type is (value.type if value else literal):
                break
            levels.append(levels[-1].enter(type, offset))
            if (part := levels[-1].part()) is None:
                raise error("initialiser", item.span, f"'{type}' has no room for a value")
            type, offset = part
        if value:
            with self.detached() as conversion:
                value = self.coerce(value, type, item.span)
        levels[-1].give([self._piece(offset, value, code + conversion)] if value else self._fill(type, offset, item))
        levels[-1].advance()

    def _designate(self, level: _Level, designators: list[str | s.Expression], span: Span) -> Iterator[_Level]:
        part: tuple[CType, int] | None = None
        for designator in designators:
            type = part[0] if part else level.type
            if isinstance(designator, str):
                path = type.path_to(designator) if isinstance(type, StructType) else []
            else:
                path = [self.integer_constant(designator, "a designator")] if isinstance(type, ArrayType) else []
            for index in path or [-1]:
                if part and isinstance(part[0], ArrayType | StructType):
                    level = level.enter(part[0], part[1])
                level.index = index
                if not 0 <= index < 1 << 32 or (part := level.part()) is None:
                    raise error("initialiser", span, f"the designator names no part of '{type}'")
                yield level

    def as_bytes(self, type: CType, pieces: Pieces) -> bytes | None:
        """Return an object's bytes, if all of its initialiser is constant."""
        if self.constant_bytes + type.size > limits.CONSTANT_BYTES:
            raise error("limit", self.b.span, f"the program's constants take over {limits.CONSTANT_BYTES >> 20} MiB")
        data = bytearray(type.size)
        for offset, value, _, _ in pieces:
            if (part := self._bytes_of(value)) is None:
                return None
            data[offset : offset + len(part)] = part
        self.constant_bytes += type.size
        return bytes(data)

    def _bytes_of(self, value: Value) -> bytes | None:
        if isinstance(value.type, StructType):
            return known_bytes(value.pointer, value.type.size)
        if isinstance(value.type, PointerType) and (value.type.space == "constant" or self._is_lasting(value.op)):
            value = Value(value.type, self.b.tagged(value.pointer))
        op = stored_form(self.b, value)
        return numbers.to_bytes(op.type, op.attr) if op.name == "const" else None

    def _is_lasting(self, buffer: ir.Op) -> bool:
        return buffer.name == "buffer" and buffer.attr.declared_space == "global"

    def run_pieces(self, pieces: Pieces) -> None:
        for piece in sorted(pieces, key=lambda piece: piece.position):
            self.place(piece.code)

    def write_pieces(self, place: Place, pieces: Pieces) -> None:
        """Compute and store each in turn, in the source's order.

        From the first that names the object itself they go in the members' order, as in Clang, so that each can
        read the members before it.
        """
        own = (x.position for x in pieces if isinstance(place, Memory) and x.names(place.pointer.buffer))
        first_own, span = min(own, default=_PAST_THE_END), self.b.span
        for offset, value, code, _ in sorted(pieces, key=lambda piece: min(piece.position, first_own)):
            self.place(code)
            self.b.span = span
            (place.part(self.b, value.type, offset) if isinstance(place, Memory) else place).write(self.b, value)

    def compound_literal(self, node: s.CompoundLiteral) -> Value | Place:
        declared = self.named_type(node.type)
        type, pieces = self.flatten(declared.type, node.braces)
        self.require_complete(type, node.span, "a compound literal")
        self.b.span = node.span
        # In a loop, the values may come from what this very literal was before, so they are all found first.
        pieces = [self._computed(piece) for piece in sorted(pieces, key=lambda piece: piece.position)]
        if isinstance(type, Arithmetic) and not node.is_addressed:
            return pieces[0].value if pieces else Value(type, (const(type.ir, 0),))
        if not self.function and (data := self.as_bytes(type, pieces)) is not None:
            return self.table("a compound literal", type, data)
        place = self.allocate("a compound literal", type, const=declared.const)
        self.b.emit("clear", ir.VOID, (place.pointer.buffer,))
        self.write_pieces(place, pieces)
        return place

    def _computed(self, piece: Piece) -> Piece:
        """Run a piece's code now, and copy a struct that it reads through a pointer."""
        self.place(piece.code)
        value = piece.value
        if isinstance(value.type, StructType) and value.pointer.buffer.name != "buffer":
            copy = self.allocate("a copy", value.type)
            copy.write(self.b, value)
            value = Value(value.type, copy.pointer)
        return piece._replace(value=value, code=[])
