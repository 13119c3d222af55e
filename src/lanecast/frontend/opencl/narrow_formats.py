"""The narrow formats, which only store numbers: an expression reads one as a `float`, or as a `char` or `uchar`."""

from ... import ir
from ...diagnostics import Span
from .. import narrow_formats
from . import types
from .fixed_point import FixedPoint
from .fixed_types import Fixed
from .types import CType, Narrow, Number
from .values import Value, of


class NarrowFormats(FixedPoint):
    def widened(self, value: Value) -> Value:
        if not isinstance(value.type, Narrow):
            return value
        return of(narrow_formats.value_of(self.b, value.type.format, value.op))

    def _narrowed_to(self, value: Value, to: Narrow, mode: str | None, saturate: bool, span: Span) -> Value:
        if isinstance(value.type, Fixed):
            value = self.coerce(value, types.number(ir.F64), span)
        self.b.span, op = span, value.op
        if op.name == "decode" and op.attr == to.format.name and not saturate:
            return Value(to, (narrow_formats.code_of(self.b, to.format, op),))
        return Value(to, (narrow_formats.round_to(self.b, to.format, op, mode, saturate),))

    def coerce(self, value: Value, to: CType, span: Span) -> Value:
        if value.type == to:
            return value
        value = self.widened(value)
        if isinstance(to, Narrow) and isinstance(value.type, Number | Fixed) and not value.op.type.is_vector:
            return self._narrowed_to(value, to, None, narrow_formats.cast_clamps(to.format, value.op.type), span)
        return super().coerce(value, to, span)

    def convert(self, value: Value, to: CType, mode: str | None, saturate: bool, span: Span) -> Value:
        if isinstance(to, Narrow) and isinstance(value.type, Number) and not value.op.type.is_vector:
            return self._narrowed_to(value, to, mode, saturate, span)
        return super().convert(value, to, mode, saturate, span)

    def binary(self, operator: str, left: Value, right: Value, span: Span, contract: bool = False) -> Value:
        return super().binary(operator, self.widened(left), right, span, contract)
