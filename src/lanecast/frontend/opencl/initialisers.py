"""Initialisers: braces, designators and strings, flattened to values at byte offsets."""

from collections.abc import Iterator
from dataclasses import dataclass

from ... import ir
from ...diagnostics import Span, error, limits
from ...ir import const, numbers
from . import syntax as s
from . import types
from .calls import Calls
from .types import Arithmetic, ArrayType, CType, PointerType, StructType
from .values import Memory, Place, Value, known_bytes, of, stored_form

Pieces = list[tuple[int, Value]]


@dataclass
class _Level:
    """An array or struct that is being filled, and the next of its parts."""

    type: ArrayType | StructType
    offset: int
    index: int = 0

    def part(self) -> tuple[CType, int] | None:
        type = self.type
        if isinstance(type, ArrayType):
            is_inside = type.length is None or self.index < type.length
            return (type.element, self.offset + self.index * type.element.size) if is_inside else None
        if self.index >= len(type.fields):
            return None
        return type.fields[self.index].type, self.offset + type.fields[self.index].offset

    def advance(self) -> None:
        is_union = isinstance(self.type, StructType) and self.type.keyword == "union"
        self.index = 1 << 60 if is_union else self.index + 1


def _takes_string(type: CType, node: s.Expression) -> bool:
    return isinstance(node, s.String) and isinstance(type, ArrayType) and str(type.element) in ("char", "uchar")


class Initialisers(Calls):
    def flatten(self, type: CType, node: s.Expression) -> tuple[CType, Pieces]:
        """Evaluate an initialiser. Returns the type too, as an array may take its length from it."""
        pieces: Pieces = []
        count = self._fill(type, 0, node, pieces)
        return ArrayType(type.element, count) if isinstance(type, ArrayType) and type.length is None else type, pieces

    def _fill(self, type: CType, offset: int, node: s.Expression, pieces: Pieces) -> int:
        if isinstance(node, s.Braces) and len(node.items) == 1 and _takes_string(type, node.items[0][1]):
            node = node.items[0][1]
        if isinstance(node, s.String) and isinstance(type, ArrayType) and _takes_string(type, node):
            data = (node.data + b"\0")[: type.length]
            pieces += [(offset + index, of(const(ir.U8, byte))) for index, byte in enumerate(data)]
            return len(data)
        if not isinstance(node, s.Braces):
            pieces.append((offset, self.coerce(self.value(node), type, node.span)))
        elif isinstance(type, ArrayType | StructType):
            return self._fill_parts(_Level(type, offset), node, pieces)
        elif any(designators for designators, _ in node.items):
            raise error("initialiser", node.span, f"'{type}' has no parts to designate")
        elif types.is_vector(type) and len(node.items) > 1:
            pieces.append((offset, self.vector_of(type, [item for _, item in node.items], node.span)))
        elif node.items:
            self._warn_of_excess(node.items[1:])
            self._fill(type, offset, node.items[0][1], pieces)
        return 1

    def _warn_of_excess(self, items: list[tuple[list[str | s.Expression], s.Expression]]) -> None:
        if items:
            self.warn("excess-initialisers", items[0][1].span, "there are more initialisers than elements")

    def _fill_parts(self, top: _Level, braces: s.Braces, pieces: Pieces) -> int:
        levels, count, is_revisited = [top], 0, False
        for position, (designators, item) in enumerate(braces.items):
            if designators:
                levels = list(self._designate(top, designators, item.span))
                is_revisited = top.index < count
            # Without braces of their own, the items run on through the inner arrays and structs.
            while True:
                part = levels[-1].part()
                if part is None and len(levels) > 1:
                    levels.pop()
                    levels[-1].advance()
                elif part and isinstance(part[0], ArrayType | StructType) and not self._fills_whole(part[0], item):
                    if not part[0].size:
                        raise error("initialiser", item.span, f"'{part[0]}' has no room for a value")
                    levels.append(_Level(part[0], part[1]))
                else:
                    break
            if part is None:
                self._warn_of_excess(braces.items[position:])
                break
            if is_revisited and isinstance(item, s.Braces):
                pieces[:] = [piece for piece in pieces if not 0 <= piece[0] - part[1] < part[0].size]
            self._fill(*part, item, pieces)
            count = max(count, top.index + 1)
            levels[-1].advance()
        return count

    def _fills_whole(self, type: CType, item: s.Expression) -> bool:
        if isinstance(item, s.Braces) or _takes_string(type, item):
            return True
        return isinstance(type, StructType) and self.type_of(item) is type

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
                    level = _Level(part[0], part[1])
                level.index = index
                if not 0 <= index < 1 << 32 or (part := level.part()) is None:
                    raise error("initialiser", span, f"the designator names no part of '{type}'")
                yield level

    def as_bytes(self, type: CType, pieces: Pieces) -> bytes | None:
        """Return an object's bytes, if all of its initialiser is constant."""
        if self.constant_bytes + type.size > limits.CONSTANT_BYTES:
            raise error("limit", self.b.span, f"the program's constants take over {limits.CONSTANT_BYTES >> 20} MiB")
        data = bytearray(type.size)
        for offset, value in pieces:
            if (part := self._bytes_of(value)) is None:
                return None
            data[offset : offset + len(part)] = part
        self.constant_bytes += type.size
        return bytes(data)

    def _bytes_of(self, value: Value) -> bytes | None:
        if isinstance(value.type, StructType):
            return known_bytes(value.pointer, value.type.size)
        if isinstance(value.type, PointerType) and value.type.space == "constant":
            value = Value(value.type, self.b.tagged(value.pointer))
        op = stored_form(self.b, value)
        return numbers.to_bytes(op.type, op.attr) if op.name == "const" else None

    def initialise(self, place: Memory, pieces: Pieces) -> None:
        self.b.emit("clear", ir.VOID, (place.pointer.buffer,))
        for offset, value in pieces:
            if not (isinstance(value.type, Arithmetic) and value.op.constant == 0 and len(pieces) == 1):
                place.part(self.b, value.type, offset).write(self.b, value)

    def compound_literal(self, node: s.CompoundLiteral) -> Value | Place:
        declared = self.named_type(node.type)
        type, pieces = self.flatten(declared.type, node.braces)
        self.require_complete(type, node.span, "a compound literal")
        if isinstance(type, Arithmetic):
            return pieces[0][1] if pieces else Value(type, (const(type.ir, 0),))
        if not self.function and (data := self.as_bytes(type, pieces)) is not None:
            return self.table("a compound literal", type, data)
        self.b.span = node.span
        place = self.allocate("a compound literal", type, const=declared.const)
        self.initialise(place, pieces)
        return place
