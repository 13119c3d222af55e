"""`print`. The kernel logs its numbers as `printf` does. After the launch, Python itself formats them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ... import ir
from ...builtins import printf
from ...builtins.printf_format import Value as Logged
from ...ir import Op
from . import iteration
from .integers import INT, is_bounded
from .types import BOOL, type_object
from .values import Array, Complex, Emitter, List, Mixed, Number, Shape, Text, Value, describe

Reader = Callable[[Iterator[Any]], Any]  # Makes a value again from the lanes of each operation that was logged.
_CONVERSIONS = {"r": repr, "s": str, "a": ascii}


class PrintLog(printf.Log):
    def __init__(self) -> None:
        super().__init__()
        self.readers: list[Reader] = []

    def text_of(self, site: int, fields: Sequence[Logged]) -> bytes:
        return str(self.readers[site](field[1] for field in fields)).encode(errors="backslashreplace")


def _integer_reader(b: Emitter, op: Op, logged: list[Op]) -> Reader:
    """One of Python's integers may need several words."""
    low, high = op.range
    words = max(high, ~low).bit_length() // 64 + 1 if is_bounded(op.range) else 2
    logged += [b.convert(b.shr(op, 64 * word) if word else op, ir.U64) for word in range(words - 1)]
    logged.append(b.convert(b.shr(op, 64 * (words - 1)), ir.I64))
    return lambda values: sum(next(values)[0] << 64 * word for word in range(words))


def _number_reader(b: Emitter, number: Number, logged: list[Op]) -> Reader:
    type, kind = number.type, number.kind
    if number.op.type is INT:
        return _integer_reader(b, number.op, logged)
    logged.append(b.convert(number.op, ir.U8) if type.lane is ir.BOOL else number.op)

    def read(values: Iterator[Any]) -> Any:
        lanes = next(values)
        if type.format:
            lanes = np.ldexp(np.array(lanes, float), -type.format.frac)
        elif not callable(kind) or type.lanes:
            lanes = np.array(lanes, type_object(type.scalar).dtype)
        return lanes if type.lanes else kind(lanes[0]) if callable(kind) and not type.format else lanes[0]

    return read


def _reader(b: Emitter, value: Value, logged: list[Op]) -> Reader:
    if isinstance(value, Number):
        return _number_reader(b, value, logged)
    if isinstance(value, Mixed):
        flags = [Number(case.when, BOOL) for case in value.cases]
        cases = _reader(b, tuple(zip(flags, [case.value for case in value.cases], strict=True)), logged)
        return lambda values: next((x for holds, x in cases(values) if holds), None)
    if isinstance(value, Complex):
        parts = _reader(b, (value.real, value.imag), logged)
        return lambda values: _as_complex(*parts(values))
    if isinstance(value, Text):
        pieces = _reader(b, value.pieces, logged)
        return lambda values: "".join(_formatted(*piece) for piece in pieces(values))
    if isinstance(value, tuple | Shape | Array):
        readers = [_reader(b, item, logged) for item in iteration.items(b, value)]
        make: Any = list if isinstance(value, List) else np.array if isinstance(value, Array) and value.shape else tuple
        return lambda values: make([read(values) for read in readers])
    if type(value).__module__ == Number.__module__:
        raise b.error("type", f"print cannot show this {describe(value)}")
    return lambda _: value


def _as_complex(real: Any, imag: Any) -> Any:
    return np.complex64(real, imag) if isinstance(real, np.float32) else complex(real, imag)


def _formatted(value: Any, conversion: str, specification: str) -> str:
    return format(_CONVERSIONS[conversion](value) if conversion else value, specification)


def emit_print(b: Emitter, values: Sequence[Value], separator: Value, end: Value) -> None:
    if not all(isinstance(text, str | None) for text in (separator, end)):
        raise b.error("type", "sep and end must be constant strings")
    logged: list[Op] = []
    items = _reader(b, tuple(values), logged)

    def read(lanes: Iterator[Any]) -> str:
        return (" " if separator is None else separator).join(map(str, items(lanes))) + ("\n" if end is None else end)

    try:
        read([1] * op.type.lanes for op in logged)
    except (TypeError, ValueError) as problem:
        raise b.error("value", f"this cannot be printed: {problem}") from None
    b.log = log = b.log if isinstance(b.log, PrintLog) else PrintLog()
    log.readers.append(read)
    log.emit(b, logged)
