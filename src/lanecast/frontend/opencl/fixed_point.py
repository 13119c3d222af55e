"""Conversions and operators on Embedded C's fixed-point types, as operations on their integers.

As in Clang, each takes the exact result and rounds it down, then clamps it for a `_Sat` type, and else wraps.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ... import ir
from ...diagnostics import Span
from ...ir import Builder, Op, Range, Rounding, const
from . import syntax as s
from . import types
from .fixed_types import Fixed, result_type
from .operators import Operators, invalid_operands
from .types import Arithmetic, CType, Number
from .values import Value, of

_WIDTHS = (8, 16, 32, 64, 128)


class _Scaled(NamedTuple):
    """An integer that counts steps of `2**-frac`."""

    op: Op
    frac: int

    @staticmethod
    def of(value: Value) -> "_Scaled":
        return _Scaled(value.op, value.type.frac if isinstance(value.type, Fixed) else 0)

    def range_at(self, frac: int) -> Range:
        return self.op.range[0] << frac - self.frac, self.op.range[1] << frac - self.frac

    def at(self, b: Builder, frac: int, type: ir.Type) -> Op:
        count = frac - self.frac
        return b.shl(b.convert(self.op, type), count) if count < type.bits else const(type, 0)


def _holding(*ranges: Range) -> ir.Type:
    values = min(low for low, _ in ranges), max(high for _, high in ranges)
    return next(type for bits in _WIDTHS if (type := ir.int_type(bits, values[0] < 0)).holds(values))


def _rescale(b: Builder, x: _Scaled, to: Fixed, saturate: bool) -> Op:
    if x.frac >= to.frac:
        return b.convert(b.shr(x.op, x.frac - to.frac), to.ir, saturate=saturate)
    wide = _holding(x.range_at(to.frac)) if saturate else to.ir
    return b.convert(x.at(b, to.frac, wide), to.ir, saturate=saturate)


def _sum(b: Builder, name: str, x: _Scaled, y: _Scaled, to: Fixed, saturate: bool) -> Op:
    frac = max(x.frac, y.frac, to.frac)
    limits = to.ir.min << frac - to.frac, to.ir.max << frac - to.frac
    wide = _holding(limits, x.range_at(frac), y.range_at(frac)) if saturate else _holding(limits)
    total = b.binary(f"{name}_sat" if saturate else name, x.at(b, frac, wide), y.at(b, frac, wide))
    return _rescale(b, _Scaled(total, frac), to, saturate)


def _product(b: Builder, name: str, x: _Scaled, y: _Scaled, to: Fixed, saturate: bool) -> Op:
    """Or a quotient."""
    frac = x.frac + y.frac - to.frac if name == "mul_fix" else y.frac + to.frac - x.frac
    if frac < 0:  # The dividend has more fraction bits than the divisor and the quotient together.
        wide = _holding(x.op.range, (-x.op.range[1], -x.op.range[0]), y.op.range)
        whole = b.binary(name, b.convert(x.op, wide), b.convert(y.op, wide), Rounding("rtn"))
        return _rescale(b, _Scaled(whole, to.frac - frac), to, saturate)
    how, wide = Rounding("rtn", saturate, frac), _holding(x.op.range, y.op.range, to.ir.range)
    if frac > wide.bits:
        wide = wide.with_bits(2 * wide.bits)
    if wide.bits <= 64:
        return b.convert(b.binary(name, b.convert(x.op, wide), b.convert(y.op, wide), how), to.ir, saturate=saturate)
    # An unsigned and a signed operand of 64 bits: work on their sizes.
    sizes = tuple([b.convert(b.unary("abs", b.convert(v.op, wide)), ir.U64) for v in (x, y)])
    down, up = (b.convert(b.emit(name, ir.U64, sizes, how._replace(mode=mode)), wide) for mode in ("rtn", "rtp"))
    is_negative = b.xor(b.lt(x.op, 0), b.lt(y.op, 0))
    return b.convert(b.select(is_negative, b.neg(up), down), to.ir, saturate=saturate)


def _shift_left(b: Builder, x: Op, count: Op, saturate: bool) -> Op:
    return b.binary("shl_sat" if saturate else "shl", x, count)


def _is_scalar(type: CType) -> bool:
    return isinstance(type, Arithmetic) and not type.ir.is_vector


class FixedPoint(Operators):
    def _settled(self, type: Fixed, compute: Callable[[bool], Op]) -> Value:
        return Value(type, (self.b.written_fixed(compute, type.saturates, str(type)),))

    def truth(self, value: Value, span: Span) -> Op:
        return self.b.ne(value.op, 0) if isinstance(value.type, Fixed) else super().truth(value, span)

    def coerce(self, value: Value, to: CType, span: Span) -> Value:
        source, b = value.type, self.b
        if isinstance(to, Fixed) and _is_scalar(source) and source != to:
            b.span = span
            if value.op.type.is_int:
                return self._settled(to, partial(_rescale, b, _Scaled.of(value), to))
            steps = b.mul(b.convert(value.op, ir.F32) if value.op.type.bits == 16 else value.op, 2.0**to.frac)
            return Value(to, (b.written_conversion("convert_sat" if to.saturates else "convert", steps, to.ir),))
        if isinstance(source, Fixed) and isinstance(to, Number):
            b.span = span
            if to is types.BOOL:
                return of(self.truth(value, span))
            if to.ir.is_float:
                value = of(b.mul(b.convert(value.op, ir.F64 if to.ir.bits == 64 else ir.F32), 2.0**-source.frac))
            elif source.frac < source.ir.bits:
                value = of(b.binary("shr_round", value.op, source.frac, Rounding("rtz")))
            else:
                value = of(const(source.ir, 0))
            return self.cast(value, to, span)
        return super().coerce(value, to, span)

    def common_fixed_type(self, left: CType, right: CType) -> CType | None:
        """Return the type of an operator's result, if an operand is fixed-point and the other a scalar."""
        if not (isinstance(left, Arithmetic) and isinstance(right, Arithmetic)):
            return None
        if not (isinstance(left, Fixed) or isinstance(right, Fixed)) or left.ir.is_vector or right.ir.is_vector:
            return None
        return left if left.ir.is_float else right if right.ir.is_float else result_type(left, right)

    def unary(self, operator: str, value: Value, span: Span) -> Value:
        if not isinstance(value.type, Fixed) or operator in ("!", "~"):
            return super().unary(operator, value, span)
        zero = Value(value.type, (const(value.op.type, 0),))
        return value if operator == "+" else self.binary("-", zero, value, span)

    def binary(self, operator: str, left: Value, right: Value, span: Span, contract: bool = False) -> Value:
        b, type = self.b, self.common_fixed_type(left.type, right.type)
        if type is None:
            return super().binary(operator, left, right, span, contract)
        b.span = span
        is_shift = operator in ("<<", ">>")
        if operator in ("%", "&", "|", "^") or (is_shift and not types.is_integer(right.type)):
            hint = "as_int and its kin give the bits of a fixed-point value"
            raise invalid_operands(operator, span, left.type, right.type, hint=hint)
        if not isinstance(type, Fixed):
            return super().binary(operator, self.coerce(left, type, span), self.coerce(right, type, span), span)
        x, y = _Scaled.of(left), _Scaled.of(right)
        if is_shift:
            count = b.convert(y.op, type.ir)
            if operator == ">>":
                return Value(type, (b.written("shr", x.op, count),))
            return self._settled(type, partial(_shift_left, b, x.op, count))
        if operator in s.COMPARISONS:
            frac = max(x.frac, y.frac)
            wide = _holding(x.range_at(frac), y.range_at(frac))
            return self.verdict(b.compare(s.COMPARISONS[operator], x.at(b, frac, wide), y.at(b, frac, wide)))
        if operator in ("+", "-"):
            return self._settled(type, partial(_sum, b, s.ARITHMETIC[operator], x, y, type))
        if operator == "/":
            divisor = b.convert(y.op, ir.U64)
            b.watch("div", const(ir.U64, 0), divisor)
        return self._settled(type, partial(_product, b, f"{s.ARITHMETIC[operator]}_fix", x, y, type))
