"""Arithmetic on fixed-point formats, as integer operations that carry the scale, the rounding and the saturation."""

from ... import ir
from ...ir import Builder, Op, Rounding, const, numbers
from .types import Format, NumberType


def _format(type: NumberType) -> Format:
    return type.format or Format(type.lane.bits, 0, "rtz")


def fit(b: Builder, raw: Op, type: NumberType, saturate: bool) -> Op:
    """Bring a result that was clamped or wrapped to its storage on to the format's own bits."""
    spare = type.lane.bits - _format(type).bits
    if not spare:
        return raw
    return b.clamp(raw, *type.range) if saturate else b.shr(b.shl(raw, spare), spare)


def arithmetic(b: Builder, name: str, type: NumberType, x: Op, y: Op) -> Op:
    """`name` is `add`, `sub`, `mul` or `div`."""
    _, frac, mode, saturate = _format(type)
    if name in ("add", "sub"):
        result = b.binary(f"{name}_sat" if saturate else name, x, y)
    else:
        result = b.binary(f"{name}_fix", x, y, Rounding(mode, saturate, frac))
    return fit(b, result, type, saturate)


def _counts(b: Builder, raw: Op, count: Op, most: int) -> Op:
    count = b.convert(count, count.type.as_int(signed=False, bits=max(count.type.bits, 8)))
    return b.splat(b.convert(b.min(count, most), raw.type.lane), raw.type)


def shift_left(b: Builder, raw: Op, count: Op, saturate: bool) -> Op:
    """Exact for any count, whereas the IR takes counts modulo the lane's bits."""
    name, bits = "shl_sat" if saturate else "shl", raw.type.bits
    if count.range[0] >= 0 and count.range[1] < bits:
        return b.binary(name, raw, b.splat(b.convert(count, raw.type.lane), raw.type))
    whole = _counts(b, raw, count, bits)
    first = b.min(whole, bits - 1)
    return b.binary(name, b.binary(name, raw, first), b.sub(whole, first))


def shift_right(b: Builder, raw: Op, count: Op, mode: str = "rtn") -> Op:
    """Exact for any count."""

    def shifted(value: Op, by: Op) -> Op:
        return b.shr(value, by) if mode == "rtn" else b.binary("shr_round", value, by, Rounding(mode))

    bits = raw.type.bits
    if count.range[0] >= 0 and count.range[1] < bits:
        return shifted(raw, b.splat(b.convert(count, raw.type.lane), raw.type))
    if mode == "rtn" and raw.type.signed:
        return shifted(raw, _counts(b, raw, count, bits - 1))
    whole = _counts(b, raw, count, bits + 1)
    if mode == "rtn":
        return b.select(b.lt(whole, bits), shifted(raw, whole), 0)
    # Two bits go first. Whether they were zero stays in the lowest bit, which is all that rounding needs of them.
    is_far = b.le(bits, whole)
    quarter = b.or_(b.shr(raw, 2), b.convert(b.ne(b.and_(raw, 3), 0), raw.type))
    return shifted(b.select(is_far, quarter, raw), b.select(is_far, b.sub(whole, 2), whole))


def _to_float(b: Builder, raw: Op, frac: int, lane: ir.Type, mode: str | None) -> Op:
    if lane.bits > 16:
        return b.mul(b.convert(raw, lane, mode), 2.0**-frac)
    # Scale in a float that holds every digit. For 64 bits that matter too little to fit, one odd bit stands in.
    exact = ir.F32 if raw.type.bits <= 16 else ir.F64
    if raw.type.bits == 64:
        reach, low_bits = 1 << numbers.FRACTION_BITS[exact], (1 << 11) - 1
        odd = b.and_(b.or_(raw, b.add(b.and_(raw, low_bits), low_bits)), ~low_bits)
        raw = b.select(b.eq(raw, b.clamp(raw, raw.type.clamp(-reach), reach)), raw, odd)
    return b.convert(b.mul(b.convert(raw, exact), 2.0**-frac), lane, mode)


def convert(b: Builder, op: Op, source: NumberType, to: NumberType, mode: str | None, saturate: bool) -> Op:
    """One of the types, at least, is a fixed-point one."""
    if to.lane.is_float:
        return _to_float(b, op, _format(source).frac, to.lane, mode)
    mode, frac = mode or _format(to).rounding, _format(to).frac
    if source.lane.is_float:
        scaled = b.mul(b.convert(op, ir.F32) if source.lane.bits == 16 else op, 2.0**frac)
        return fit(b, b.convert(scaled, to.lane, mode), to, saturate=True)
    op = b.convert(op, ir.U8) if source.lane is ir.BOOL else op
    gain = frac - _format(source).frac
    if gain < 0:
        op = shift_right(b, op, const(ir.I32, -gain), mode)
    op = b.convert(op, to.lane, saturate=saturate)
    if gain > 0:
        op = shift_left(b, op, const(ir.I32, gain), saturate)
    return fit(b, op, to, saturate)
