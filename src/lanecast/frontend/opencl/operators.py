"""Unary and binary operators on values."""

from ... import ir
from ...builtins import rank
from ...diagnostics import CompileError, Span, error
from ...ir import Op, const, pointers
from . import syntax as s
from . import types
from .conversions import Conversions, is_null
from .types import CType, Number, PointerType
from .values import Value, of

_INTEGER_ONLY = frozenset({"%", "&", "|", "^", "<<", ">>"})


def invalid_operands(operator: str, span: Span, *operands: CType, hint: str | None = None) -> CompileError:
    spelt = " and ".join(f"'{operand}'" for operand in operands)
    return error("invalid-operands", span, f"'{operator}' does not apply to {spelt}", hint)


class Operators(Conversions):
    def common_type(self, left: Number, right: Number, operator: str, span: Span) -> Number:
        """The usual arithmetic conversions."""
        if not (left.ir.is_vector or right.ir.is_vector):
            return max(types.promote(left), types.promote(right), key=lambda type: rank(type.ir))
        vector, other = (left, right) if left.ir.is_vector else (right, left)
        if other.ir.is_vector and other is not vector:
            raise invalid_operands(operator, span, left, right, hint=f"use convert_{vector} on one of them")
        if rank(other.ir) > rank(vector.ir):
            hint = f"a scalar may not outrank the vector's lanes: cast it to {vector.lane}"
            raise invalid_operands(operator, span, left, right, hint=hint)
        return vector

    def operand(self, value: Value, type: Number, span: Span) -> Op:
        """Convert an operand to the common type. Unlike in a cast, `true` is 1 in every lane."""
        return self.b.splat(self.coerce(value, type if types.is_vector(value.type) else type.lane, span).op, type.ir)

    def verdict(self, mask: Op, operands: ir.Type = ir.I32) -> Value:
        """A comparison gives 1 for scalars, and -1 in lanes as wide as the operands'."""
        if not mask.type.is_vector:
            return of(self.b.convert(mask, ir.I32))
        lanes = operands.as_int(signed=True)
        return of(self.b.select(mask, const(lanes, -1), 0))

    def unary(self, operator: str, value: Value, span: Span) -> Value:
        b, type = self.b, value.type
        b.span = span
        if operator == "!" and types.is_vector(type):
            return self.verdict(b.eq(value.op, 0), value.op.type)
        if operator == "!":
            return self.verdict(b.not_(self.truth(value, span)))
        if not isinstance(type, Number) or (operator == "~" and type.ir.is_float):
            raise invalid_operands(operator, span, type)
        op = self.coerce(value, types.promote(type), span).op
        if operator == "-":
            return of(b.written("sub", 0, op) if op.type.is_int else b.neg(op))
        return of(b.not_(op) if operator == "~" else op)

    def binary(self, operator: str, left: Value, right: Value, span: Span, contract: bool = False) -> Value:
        b = self.b
        b.span = span
        if not isinstance(left.type, Number) or not isinstance(right.type, Number):
            return self._pointer_binary(operator, left, right, span)
        if operator in _INTEGER_ONLY and (left.type.ir.is_float or right.type.ir.is_float):
            raise invalid_operands(operator, span, left.type, right.type, hint="use fmod" if operator == "%" else None)
        if operator in ("<<", ">>"):
            if right.type.ir.lanes not in (1, left.type.ir.lanes):
                raise invalid_operands(operator, span, left.type, right.type)
            x = self.coerce(left, types.promote(left.type), span).op
            return of(b.written(s.ARITHMETIC[operator], x, b.splat(b.convert(right.op, x.type), x.type)))
        type = self.common_type(left.type, right.type, operator, span)
        x, y = self.operand(left, type, span), self.operand(right, type, span)
        if operator in s.COMPARISONS:
            return self.verdict(b.compare(s.COMPARISONS[operator], x, y), type.ir)
        if operator in ("&&", "||"):
            return self.verdict(b.binary("and" if operator == "&&" else "or", b.ne(x, 0), b.ne(y, 0)), type.ir)
        if contract and type.ir.is_float and operator in ("+", "-") and "mul" in (x.name, y.name):
            return of(self._fuse(x, y, subtract=operator == "-"))
        return of(b.written(s.ARITHMETIC[operator], x, y))

    def _fuse(self, x: Op, y: Op, subtract: bool) -> Op:
        # A variable is read with `get`, so an operand that is a `mul` was written in this expression.
        b = self.b
        if x.name == "mul":
            return b.emit("fma", x.type, (*x.args, b.neg(y) if subtract else y))
        return b.emit("fma", x.type, (b.neg(y.args[0]) if subtract else y.args[0], y.args[1], x))

    def _comparable(self, value: Value, other: CType, span: Span) -> Value:
        if not isinstance(other, PointerType) or not (is_null(value) or types.is_integer(value.type)):
            return value
        if not is_null(value):
            self.warn("pointer-integer-compare", span, f"a '{other}' is compared with a '{value.type}'")
        return self.cast(value, other, span)

    def _pointer_binary(self, operator: str, left: Value, right: Value, span: Span) -> Value:
        b = self.b
        if operator == "+" and isinstance(right.type, PointerType):
            left, right = right, left
        if operator in s.COMPARISONS:
            left, right = self._comparable(left, right.type, span), self._comparable(right, left.type, span)
        if not isinstance(left.type, PointerType):
            raise invalid_operands(operator, span, left.type, right.type)
        target = left.type.target
        if operator in ("+", "-") and not target.is_complete and target is not types.VOID:
            raise error("incomplete-type", span, f"arithmetic on a pointer to the incomplete type '{target}'")
        if operator in ("+", "-") and types.is_integer(right.type):
            index = right.op if operator == "+" else b.neg(b.convert(right.op, ir.I64))
            return Value(left.type, pointers.advance(b, left.pointer, index, target.size))
        if isinstance(right.type, PointerType):
            p, q = left.pointer, right.pointer
            if operator == "-":
                return of(b.div(b.sub(self.offset_from(p, q.buffer), q.offset), target.size))
            if operator in ("==", "!="):
                same = self.same_pointer(p, q)
                return self.verdict(same if operator == "==" else b.not_(same))
            if operator in s.COMPARISONS:
                return self.verdict(b.compare(s.COMPARISONS[operator], self.offset_from(p, q.buffer), q.offset))
        raise invalid_operands(operator, span, left.type, right.type)
