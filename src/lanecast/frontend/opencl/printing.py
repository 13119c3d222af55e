"""Calls of `printf`: which arguments are strings, and whether they suit the format."""

from collections.abc import Iterator

from ... import ir
from ...builtins.printf import Field
from ...builtins.printf_format import FLOAT_LETTERS, expected
from ...diagnostics import error
from . import syntax as s
from . import types
from .conversions import Conversions
from .types import Number, PointerType
from .values import Value, known_bytes, of


def call_printf(checker: Conversions, node: s.Call, arguments: list[Value]) -> Value:
    if not arguments or not _is_string(arguments[0]):
        raise error("no-overload", node.span, "the first argument of 'printf' must be a string")
    format = _string(arguments[0].pointer)
    wanted = list(expected(format)) if isinstance(format, bytes) else None
    if wanted is not None and len(wanted) != len(arguments) - 1:
        checker.warn("format", node.span, f"the format takes {len(wanted)} arguments, but {len(arguments) - 1} follow")
    return of(checker.log.emit(checker.b, [format, *_fields(checker, node, arguments, wanted)]))


def _fields(
    checker: Conversions, node: s.Call, arguments: list[Value], wanted: list[tuple[str, int]] | None
) -> Iterator[Field]:
    for index, (value, written) in enumerate(zip(arguments[1:], node.arguments[1:], strict=True)):
        type = value.type
        if not isinstance(type, Number | PointerType):
            raise error("no-overload", written.span, f"'printf' cannot print a '{type}'")
        letter, lanes = wanted[index] if wanted and index < len(wanted) else (None, 1)
        if letter and not _suits(value, letter, lanes):
            checker.warn("format", written.span, f"'%{f'v{lanes}' * (lanes > 1)}{letter}' does not suit a '{type}'")
        if isinstance(type, Number):
            yield checker.cast(value, types.INT, written.span).op if type is types.BOOL else value.op
        elif _is_string(value) and (letter == "s" or (wanted is None and type.space == "constant")):
            yield _string(value.pointer)
        else:
            yield checker.cast(value, types.ULONG, written.span).op


def _suits(value: Value, letter: str, lanes: int) -> bool:
    if not isinstance(value.type, Number):
        return letter == "p" or (letter == "s" and _is_string(value))
    type = value.type.ir
    return letter not in "sp" and type.lanes == lanes and type.is_float == (letter in FLOAT_LETTERS)


def _is_string(value: Value) -> bool:
    return isinstance(value.type, PointerType) and types.is_character(value.type.target)


def _string(pointer: ir.Pointer) -> bytes | ir.Pointer:
    """Return a string's text if it is known now."""
    if known_bytes(pointer, 1):
        data: bytes = pointer.buffer.attr.data
        text, end, _ = data[pointer.offset.constant :].partition(b"\0")
        if end:
            return text
    return pointer
