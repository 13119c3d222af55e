"""How both languages convert to and from the narrow formats."""

from collections.abc import Callable

from .. import ir
from ..ir import Builder, Op, Rounding
from ..ir.narrow_formats import FloatFormat, NarrowFormat

_FLOAT_WHOLES = 1 << 24  # A `float` holds every integer up to this size.


def value_of(b: Builder, format: NarrowFormat, code: Op) -> Op:
    """Return the value of a byte's code, in the format's lane."""
    if isinstance(format, FloatFormat):
        return b.emit("decode", code.type.with_lane(ir.F32), (code,), format.name)
    if not format.signed:
        return b.and_(code, format.range[1])
    sign = -format.range[0]
    return b.sub(b.convert(b.xor(b.and_(code, 2 * sign - 1), sign), format.lane), sign)


def code_of(b: Builder, format: NarrowFormat, value: Op) -> Op:
    """Return the code of a value that the format holds."""
    if isinstance(format, FloatFormat):
        return b.emit("code_of", value.type.with_lane(ir.U8), (value,), format.name)
    return b.and_(b.convert(value, ir.U8), (1 << format.bits) - 1)


def round_to(b: Builder, format: NarrowFormat, x: Op, mode: str | None, saturate: bool) -> Op:
    """Return the code for an integer or a float, rounded once. Without `saturate`, it is that of ml_dtypes."""
    if isinstance(format, FloatFormat):
        if x.type.is_int:
            x = _as_float(b, x)
        how = Rounding(mode or format.rounding, saturate)
        return b.emit("encode", x.type.with_lane(ir.U8), (x,), (format.name, how))
    if x.type.is_int and not saturate:
        return code_of(b, format, x)
    whole = b.convert(x, ir.I8, mode, saturate=x.type.lane is not ir.BOOL)
    clamped = b.clamp(whole, *format.range)
    return code_of(b, format, clamped if saturate else b.select(b.eq(whole, clamped), whole, 0))


def cast_clamps(format: NarrowFormat, source: ir.Type) -> bool:
    """A cast does not saturate, except from a float to an integer, as for the wider integers."""
    return source.is_float and format.lane.is_int


def _as_float(b: Builder, whole: Op) -> Op:
    if max(-whole.range[0], whole.range[1]) <= _FLOAT_WHOLES:
        return b.convert(whole, ir.F32)
    return rounded_to_odd(b, lambda mode: b.convert(whole, ir.F32, mode))


def rounded_to_odd(b: Builder, rounded: Callable[[str], Op]) -> Op:
    """Return a float that any narrow format rounds as it would the exact number. `rounded` gives that in a mode."""
    down, up = rounded("rtn"), rounded("rtp")
    return b.select(b.ne(b.and_(b.astype(down, down.type.as_int(signed=False)), 1), 0), down, up)
