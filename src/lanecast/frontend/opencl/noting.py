"""Translates a program again, with the notes that a profile needs."""

import re
from collections.abc import Callable
from functools import partial

from ... import builtins, ir
from ...diagnostics import Span
from ...ir.notes import Scale
from ..noting import Scaled, note_function, note_operations, note_result, note_statement, note_step, shift_count
from . import syntax as s
from .fixed_types import Fixed
from .initialisers import Pieces
from .linking import Linked
from .types import Arithmetic, CType, Number
from .unit import Unit
from .values import Place, Value

_STEPS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "<<": "shl", ">>": "shr"}
_OF_PLAIN_ARITHMETIC = re.compile(r"mul24|mad24|mad_hi|shr_rtn|dot\w*")


def _scaled(value: Value) -> Scaled | None:
    if isinstance(type := value.type, Fixed):
        return Scaled(value.op, Scale(type.ir.bits, type.frac, type.ir.signed, is_fixed=True))
    return Scaled(value.op, Scale.of(type.ir)) if isinstance(type, Number) else None


class NotingUnit(Unit):
    """An operator is one step, though it may convert its operands by calling the other methods here."""

    _is_in_a_step = False

    def _step(self, make: Callable[[], Value], what: str, operands: list[Value], mode: str, saturates: bool) -> Value:
        was_in_a_step, self._is_in_a_step = self._is_in_a_step, True
        try:
            value = make()
        finally:
            self._is_in_a_step = was_in_a_step
        result, scaled = _scaled(value), [x for operand in operands if (x := _scaled(operand))]
        if was_in_a_step or not what or not result or len(scaled) < len(operands):
            return value
        if what in ("shl", "shr"):
            scaled[1] = shift_count(self.b, scaled[1].op, result.op.type.bits)
        if isinstance(value.type, Fixed):
            mode, saturates = "rtz" if scaled[0].scale.is_float else "rtn", value.type.saturates
        if what != "convert" or result != scaled[0]:
            note_step(self.b, what, result, scaled, mode, saturates or scaled[0].scale.is_float)
        return value

    def binary(self, operator: str, left: Value, right: Value, span: Span, contract: bool = False) -> Value:
        make = partial(super().binary, operator, left, right, span, contract)
        return self._step(make, _STEPS.get(operator, ""), [left, right], "rtz" if operator == "/" else "rtn", False)

    def unary(self, operator: str, value: Value, span: Span) -> Value:
        make = partial(super().unary, operator, value, span)
        if operator != "-" or not isinstance(value.type, Arithmetic):
            return make()
        return self._step(make, "sub", [Value(value.type, (ir.const(value.op.type, 0),)), value], "rtn", False)

    def coerce(self, value: Value, to: CType, span: Span) -> Value:
        return self._step(partial(super().coerce, value, to, span), "convert", [value], "rtz", False)

    def cast(self, value: Value, to: CType, span: Span) -> Value:
        return self._step(partial(super().cast, value, to, span), "convert", [value], "rtz", False)

    def convert(self, value: Value, to: CType, mode: str | None, saturate: bool, span: Span) -> Value:
        make = partial(super().convert, value, to, mode, saturate, span)
        return self._step(make, "convert", [value], mode or "rtz", saturate)

    def _builtin(self, builtin: builtins.Builtin, arguments: list[Value], node: s.Call) -> Value:
        b, first, call = self.b, len(self.b.ops), partial(super()._builtin, builtin, node=node)
        value = call(arguments)
        if not all(isinstance(each.type, Number) for each in (value, *arguments)):
            return value
        if value.op.type.is_int:
            note_operations(b, b.ops[first:], bool(_OF_PLAIN_ARITHMETIC.fullmatch(node.name)))

        def again(ops: list[ir.Op]) -> ir.Op:
            return call([Value(argument.type, (op,)) for argument, op in zip(arguments, ops, strict=True)]).op

        note_function(b, value.op, [argument.op for argument in arguments], again)
        return value

    def statement(self, node: s.Statement) -> None:
        if not isinstance(node, s.Compound):
            self.b.span = node.span
            note_statement(self.b)
        super().statement(node)

    def _note_result(self, value: Value) -> None:
        if scaled := _scaled(value):
            note_result(self.b, scaled)

    def _write(self, place: Place, value: Value, span: Span) -> Value:
        self._note_result(written := super()._write(place, value, span))
        return written

    def write_pieces(self, place: Place, pieces: Pieces) -> None:
        super().write_pieces(place, pieces)
        for piece in pieces if isinstance(place.type, Arithmetic) else ():
            self._note_result(piece.value)

    def leave(self, value: Value) -> None:
        self._note_result(value)
        super().leave(value)


class NotingLinked(Linked, NotingUnit):
    """The same for a program of several parts."""
