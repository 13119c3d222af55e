"""Arithmetic on fixed-point formats, as integer operations that carry the scale, the rounding and the saturation."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial

from ... import ir
from ...ir import Builder, Op, Rounding, const, numbers
from .integers import INT
from .types import Format, NumberType


def _format(type: NumberType) -> Format:
    return type.format or Format(type.lane.bits, 0, "rtz")


def real_value(type: NumberType, raw: int) -> Fraction:
    return raw / Fraction(2) ** _format(type).frac


def fit(b: Builder, raw: Op, type: NumberType, saturate: bool) -> Op:
    """Bring a result that was clamped or wrapped to its storage on to the format's own bits."""
    spare = type.lane.bits - _format(type).bits
    if not spare:
        return raw
    return b.clamp(raw, *type.range) if saturate else b.shr(b.shl(raw, spare), spare)


def arithmetic(b: Builder, name: str, type: NumberType, x: Op, y: Op) -> Op:
    """`name` is `add`, `sub`, `mul` or `div`."""
    return b.written_fixed(partial(_arithmetic, b, name, type, x, y), _format(type).saturate, str(type.scalar))


def _arithmetic(b: Builder, name: str, type: NumberType, x: Op, y: Op, saturate: bool) -> Op:
    _, frac, mode, _ = _format(type)
    if name in ("add", "sub"):
        result = b.binary(f"{name}_sat" if saturate else name, x, y)
    elif 0 <= frac <= type.lane.bits:
        result = b.binary(f"{name}_fix", x, y, Rounding(mode, saturate, frac))
    else:
        result = _lane_by_lane(b, lambda p, q: _with_distant_point(b, name, p, q, Rounding(mode, saturate, frac)), x, y)
    return fit(b, result, type, saturate)


def _lane_by_lane(b: Builder, function: Callable[..., Op], *operands: Op) -> Op:
    return b.concat([function(*(b.extract(op, lane) for op in operands)) for lane in range(operands[0].type.lanes)])


def _with_distant_point(b: Builder, name: str, x: Op, y: Op, how: Rounding) -> Op:
    """The IR's products and quotients need the point inside the word, so this works on unbounded integers."""
    p, q, gain = b.convert(x, INT), b.convert(y, INT), how.frac if name == "div" else -how.frac
    top, bottom = (p, q) if name == "div" else (b.mul(p, q), const(INT, 1))
    top, bottom = b.shl(top, max(gain, 0)), b.shl(bottom, max(-gain, 0))
    if name == "div":
        top, bottom = b.select(b.lt(q, 0), b.neg(top), top), b.unary("abs", bottom)
    result = _rounded_quotient(b, top, bottom, how.mode)
    return b.convert(b.select(b.eq(bottom, 0), 0, result), x.type, saturate=how.saturate)


def _rounded_quotient(b: Builder, top: Op, bottom: Op, mode: str) -> Op:
    """`bottom` is positive."""
    if k := bottom.constant:
        floor, rest = b.shr(top, k.bit_length() - 1), b.and_(top, k - 1)
    else:
        floor, rest = b.binary("floor_div", top, bottom), b.binary("mod", top, bottom)
    if mode in ("rtn", "rtp", "rtz"):
        rounds_up = {"rtn": const(ir.BOOL, 0), "rtp": const(ir.BOOL, 1), "rtz": b.lt(top, 0)}[mode]
        return b.add(floor, b.convert(b.and_(rounds_up, b.ne(rest, 0)), INT))
    tie_goes_up = {"rhu": const(INT, 1), "rte": b.and_(floor, 1), "rna": b.convert(b.le(0, top), INT)}[mode]
    return b.add(floor, b.convert(b.lt(b.sub(bottom, rest), b.add(rest, tie_goes_up)), INT))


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


def scaled_up(b: Builder, raw: Op, count: Op, type: NumberType) -> Op:
    """`<<` on a fixed-point number."""

    def compute(saturate: bool) -> Op:
        return fit(b, shift_left(b, raw, count, saturate), type, saturate)

    return b.written_fixed(compute, _format(type).saturate, str(type.scalar))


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
    is_near = abs(frac) <= 64  # Then `f32` has room for the scale.
    if lane is ir.F64 or (lane is ir.F32 and 0 <= frac <= 64):
        return b.mul(b.convert(raw, lane, mode), 2.0**-frac)
    # Scale in a float that holds every digit. For 64 bits that matter too little to fit, one odd bit stands in.
    exact = ir.F32 if raw.type.bits <= 16 and is_near else ir.F64
    if raw.type.bits == 64:
        reach, low_bits = 1 << numbers.FRACTION_BITS[exact], (1 << 11) - 1
        odd = b.and_(b.or_(raw, b.add(b.and_(raw, low_bits), low_bits)), ~low_bits)
        raw = b.select(b.eq(raw, b.clamp(raw, raw.type.clamp(-reach), reach)), raw, odd)
    return b.convert(b.mul(b.convert(raw, exact), 2.0**-frac), lane, mode)


def _scaled(b: Builder, x: Op, frac: int) -> Op:
    """Return `x * 2**frac`, or something that rounds to the same integer."""
    if 0 <= frac <= 64:
        return b.mul(b.convert(x, ir.F32) if x.type.bits == 16 else x, 2.0**frac)
    x = b.convert(x, ir.F64)
    return b.select(b.eq(scaled := b.mul(x, 2.0**frac), 0), x, scaled)  # What underflows must not become 0.


def convert(b: Builder, op: Op, source: NumberType, to: NumberType, mode: str | None, saturate: bool) -> Op:
    """One of the types, at least, is a fixed-point one."""
    if to.lane.is_float:
        return _to_float(b, op, _format(source).frac, to.lane, mode)
    mode, frac = mode or _format(to).rounding, _format(to).frac
    if source.lane.is_float:
        return fit(b, b.convert(_scaled(b, op, frac), to.lane, mode), to, saturate=True)
    op = b.convert(op, ir.U8) if op.type.lane is ir.BOOL else op
    rescale = partial(_rescale, b, op, frac - _format(source).frac, to, mode)
    return b.written_fixed(rescale, saturate, str(to.scalar)) if to.format else rescale(saturate)


def _rescale(b: Builder, op: Op, gain: int, to: NumberType, mode: str, saturate: bool) -> Op:
    if op.type is INT:
        exact = _rounded_quotient(b, op, const(INT, 1 << -gain), mode) if gain < 0 else b.shl(op, gain)
        return fit(b, b.convert(exact, to.lane, saturate=saturate), to, saturate)
    if gain < 0:
        op = shift_right(b, op, const(ir.I32, -gain), mode)
    op = b.convert(op, to.lane, saturate=saturate)
    if gain > 0:
        op = shift_left(b, op, const(ir.I32, gain), saturate)
    return fit(b, op, to, saturate)
