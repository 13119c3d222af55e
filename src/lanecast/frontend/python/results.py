"""The types in which the results of an elementwise function are kept, and their scalar parts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ... import ir
from . import vectors
from .conversions import coerce, operand, require_fit
from .kinds import as_number, common_type, never_wraps, range_of, type_of
from .mixed import each
from .types import I64, U64, NumberType, complex_of
from .values import Complex, Emitter, Mixed, Number, Value


def type_to_hold(b: Emitter, value: Value) -> NumberType:
    """A Python integer that may exceed its type gets 64 bits."""
    if isinstance(value, Complex):
        return complex_of(type_to_hold(b, value.real))
    if isinstance(value, Mixed):
        choices = [as_number(b, operand(b, case.value)) for case in value.cases]
        return common_type(b, [replace(x, type=type_to_hold(b, x), weak=x.weak and _fits(x)) for x in choices])
    if never_wraps(value) and not _fits(value):
        return U64 if range_of(value)[1] > ir.I64.max and ir.U64.holds(range_of(value)) else I64
    return type_of(value)


def _fits(value: Number) -> bool:
    return not never_wraps(value) or value.type.lane.holds(range_of(value))


def _check(b: Emitter, type: NumberType, value: Value) -> bool:
    if never_wraps(value) and type.is_integer:
        require_fit(b, value, type)
    return True


def require_held(b: Emitter, value: Value, type: NumberType) -> None:
    """Unlike an array in a kernel, a result never keeps only the low bits."""
    each(b, partial(_check, b, type), value)


def split(b: Emitter, value: Value, type: NumberType) -> Sequence[Number]:
    """Return a number itself, or the lanes of a vector, or the two parts of a complex number."""
    if isinstance(value, Complex):
        return [coerce(b, part, type.plain) for part in (value.real, value.imag)]
    require_held(b, value, type)
    number = coerce(b, value, type.plain)
    if number.type.lane.bits == 64:
        b.wide_stores.append(number.op)
    return vectors.lanes_of(b, number) if type.lanes else [number]


def joined(b: Emitter, parts: Iterator[Number], like: NumberType) -> Value:
    """Undo `split`. The parts may have another type by now."""
    if like.is_complex:
        return Complex(next(parts), next(parts))
    if not like.lanes:
        return next(parts)
    lanes = [coerce(b, part, part.type) for part in (next(parts) for _ in range(like.lanes))]
    return Number(b.concat([lane.op for lane in lanes]), lanes[0].type.times(like.lanes))
