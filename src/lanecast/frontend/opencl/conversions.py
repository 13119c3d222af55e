"""Implicit conversions, casts, `convert_*` and `as_*`."""

from ... import ir
from ...diagnostics import Span, error
from ...ir import Op, const, pointers
from ..lanes import reinterpret_bits
from . import types
from .context import Context
from .types import Arithmetic, CType, Number, PointerType
from .values import NOTHING, Value, of


def is_null(value: Value) -> bool:
    if isinstance(value.type, PointerType):
        return value.type.target is types.VOID and value.pointer == pointers.NULL_POINTER
    return types.is_integer(value.type) and value.op.constant == 0


class Conversions(Context):
    def truth(self, value: Value, span: Span) -> Op:
        """Return whether a scalar is not zero."""
        if isinstance(value.type, PointerType):
            return self.b.not_(self.same_pointer(value.pointer, pointers.NULL_POINTER))
        if not isinstance(value.type, Number) or types.is_vector(value.type):
            hint = "reduce it with any() or all()" if types.is_vector(value.type) else None
            raise error("not-scalar", span, f"a condition must be a scalar, not '{value.type}'", hint)
        return value.op if value.type is types.BOOL else self.b.ne(value.op, 0)

    def same_pointer(self, p: ir.Pointer, q: ir.Pointer) -> Op:
        b = self.b
        if ir.NULL.ref not in (p.buffer, q.buffer):
            return b.eq(self.offset_from(p, q.buffer), q.offset)
        return b.and_(b.eq(self._identity(p.buffer), self._identity(q.buffer)), b.eq(p.offset, q.offset))

    def _identity(self, buffer: Op) -> Op:
        # A parameter that was given None compares equal to NULL.
        return const(ir.U32, 0) if buffer is ir.NULL.ref else self.b.emit("identity", ir.U32, (buffer,))

    def offset_from(self, pointer: ir.Pointer, buffer: Op) -> Op:
        """Return how far a pointer is from the start of a buffer, which may be another view of the same array."""
        b = self.b
        if pointer.buffer is buffer:
            return pointer.offset
        distance = b.sub(self._start(pointer.buffer), self._start(buffer))
        # Once both are known to be one buffer, this leaves nothing that keeps a private array in memory.
        return b.add(pointer.offset, b.select(b.eq(pointer.buffer, buffer), 0, distance))

    def _start(self, buffer: Op, is_cast: bool = False) -> Op:
        return pointers.ZERO if buffer is ir.NULL.ref else self.b.emit("start", ir.I64, (buffer,), is_cast)

    def _address_of(self, pointer: ir.Pointer) -> Op:
        offset = pointer.offset if pointer.buffer is ir.NULL.ref else pointers.near(self.b, pointer.offset)
        return self.b.convert(self.b.add(self._start(pointer.buffer, is_cast=True), offset), ir.U64)

    def _pointer_to(self, address: Op, space: str) -> ir.Pointer:
        address = self.b.convert(address, ir.U64)
        may_be_given = space in ("global", "constant", "generic") and address.name != "const"
        packed = self.b.emit("pack_address", ir.U64, (address,)) if may_be_given else address
        return pointers.from_integer(self.b, packed)

    def coerce(self, value: Value, to: CType, span: Span) -> Value:
        """Convert as assignment does."""
        source = value.type
        if source == to:
            return value
        if isinstance(source, Number) and isinstance(to, Number) and not source.ir.is_vector:
            return self._from_scalar(value, to, span)
        if to is types.SAMPLER and types.is_integer(source):
            if value.op.constant is None:
                raise error("not-constant", span, "a sampler must be made from a constant")
            return Value(to, (const(ir.U32, value.op.constant),))
        if isinstance(source, PointerType) and to is types.BOOL:
            return of(self.truth(value, span))
        if isinstance(to, PointerType) and is_null(value):
            return Value(to, pointers.NULL_POINTER)
        if isinstance(source, PointerType) and isinstance(to, PointerType):
            self._check_space(source, to, span)
            if source.target != to.target and types.VOID not in (source.target, to.target):
                self.warn("incompatible-pointer", span, f"'{source}' is used as '{to}'", "add a cast")
            elif source.const and not to.const and to.space != "constant":
                self.warn("discards-const", span, f"using '{source}' as '{to}' drops 'const'")
            elif source.volatile and not to.volatile:
                self.warn("discards-volatile", span, f"using '{source}' as '{to}' drops 'volatile'")
            return Value(to, value.ops)
        hint = None
        if isinstance(source, Number) and isinstance(to, Number) and source.ir.lanes == to.ir.lanes:
            hint = f"vectors never convert by themselves: use convert_{to}, or as_{to} to keep the bits"
        raise error("type-mismatch", span, f"cannot convert '{source}' to '{to}'", hint)

    def _from_scalar(self, value: Value, to: Number, span: Span, what: str = "assign") -> Value:
        b = self.b
        b.span = span
        if to is types.BOOL:
            return of(self.truth(value, span))
        lane = b.written_conversion(what, value.op, to.ir.lane)
        if value.type is types.BOOL and to.ir.is_vector and to.ir.is_int:
            lane = b.neg(lane)
        return of(b.splat(lane, to.ir))

    def _check_space(self, source: PointerType, to: PointerType, span: Span) -> None:
        if not to.admits(source):
            message = f"cannot convert '{source}' to '{to}': the address spaces differ"
            hint = f"add '{source.space}' to the pointer's type" if to.space in ("private", "generic") else None
            hint = "add a cast" if source.admits(to) else hint
            raise error("address-space", span, message, hint)

    def cast(self, value: Value, to: CType, span: Span) -> Value:
        source = value.type
        self.b.span = span
        if to is types.VOID:
            return NOTHING
        if isinstance(to, PointerType) and not is_null(value):
            if isinstance(source, PointerType):
                if not source.admits(to):
                    self._check_space(source, to, span)
                return Value(to, value.ops)
            if types.is_integer(source):
                return Value(to, self._pointer_to(value.op, to.space))
        if isinstance(source, PointerType) and types.is_integer(to) and to is not types.BOOL:
            value = of(self._address_of(value.pointer))
        if isinstance(value.type, Number) and isinstance(to, Number) and not value.type.ir.is_vector:
            return self._from_scalar(value, to, span, "cast")
        return self.coerce(value, to, span)

    def convert(self, value: Value, to: CType, mode: str | None, saturate: bool, span: Span) -> Value:
        source = value.type
        if not isinstance(source, Number) or not isinstance(to, Number) or to is types.BOOL:
            are_scalars = all(isinstance(type, Arithmetic) and not type.ir.is_vector for type in (source, to))
            hint = "use a cast" if are_scalars else None
            raise error("convert-type", span, f"cannot convert '{source}' to '{to}'", hint)
        if source.ir.lanes != to.ir.lanes:
            wanted = f"{to.ir.lanes} lanes" if to.ir.is_vector else "1 lane"
            message = f"convert_{to} needs {wanted}, but '{source}' has {source.ir.lanes}"
            hint = f"did you mean convert_{types.number(source.ir.with_lane(to.ir))}?"
            raise error("convert-lanes", span, message, hint)
        if saturate and to.ir.is_float:
            raise error("convert-sat-float", span, f"a conversion to '{to}' cannot saturate", "drop '_sat'")
        self.b.span = span
        return of(self.b.written_conversion("convert_sat" if saturate else "convert", value.op, to.ir, mode))

    def reinterpret(self, value: Value, to: CType, span: Span) -> Value:
        source, b = value.type, self.b
        if not isinstance(source, Arithmetic) or not isinstance(to, Arithmetic) or types.BOOL in (source, to):
            raise error("astype-type", span, f"cannot reinterpret '{source}' as '{to}'")
        if source.size != to.size:
            name, converter = (f"as_{to}", f"convert_{to}") if isinstance(to, Number) else (f"'{to}'", "a cast")
            message = f"{name} needs an operand of {to.size} bytes, but '{source}' has {source.size}"
            hint = f"to convert the values, use {converter}" if source.ir.lanes == to.ir.lanes else None
            raise error("astype-size", span, message, hint)
        if source.ir.lanes == 3 and to.ir.lanes != 3:
            self.warn("astype-padding", span, f"as_{to} reads the padding of '{source}', as zero")
        b.span = span
        return Value(to, (reinterpret_bits(b, value.op, to.ir),))
