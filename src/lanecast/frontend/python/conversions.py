"""The rules for types: which type operands share, what converts by itself, and the explicit conversions."""

from collections.abc import Sequence
from functools import reduce

from ... import ir
from ...diagnostics import Diagnostic
from ...ir import Op, const, numbers
from ..lanes import reinterpret_bits
from . import fixed_point
from .interface import PROOF
from .types import BOOL, F32, F64, I32, I64, NumberType
from .values import Emitter, Number, Operand, Value, describe

_U64 = NumberType(ir.U64)


def operand(b: Emitter, value: Value) -> Operand:
    if not isinstance(value, Operand):
        raise b.error("type", f"expected a number, not {describe(value)}")
    return value


def is_weak(value: Operand) -> bool:
    return value.weak if isinstance(value, Number) else not isinstance(value, bool)


def is_float(value: Operand) -> bool:
    return value.type.lane.is_float if isinstance(value, Number) else isinstance(value, float)


def is_weak_float(type: NumberType, operands: Sequence[Operand]) -> bool:
    """A float that no typed float went into stays weak."""
    return type.scalar == F32 and all(is_weak(value) for value in operands if is_float(value))


def range_of(value: Operand) -> ir.Range:
    return value.op.range if isinstance(value, Number) else (int(value), int(value))


def type_of(b: Emitter, value: Operand) -> NumberType:
    """A literal that meets no other type is `f32`, or the first of `i32`, `i64` and `u64` that holds it."""
    if isinstance(value, Number):
        return value.type
    if isinstance(value, bool | float):
        return BOOL if isinstance(value, bool) else F32
    for type in (I32, I64, _U64):
        if type.lane.holds((value, value)):
            return type
    raise b.error("range", "this integer does not fit in 64 bits")


def number(b: Emitter, value: Value) -> Number:
    """Return a value with a type of its own."""
    type = type_of(b, operand(b, value))
    return Number(adopt(b, value, type), type)


def weak_float(b: Emitter, value: Operand) -> Number:
    lanes = type_of(b, value).lanes if isinstance(value, Number) else 0
    narrow, wide = (adopt(b, value, type.times(lanes)) for type in (F32, F64))
    return Number(narrow, F32.times(lanes), weak=True, wide=wide)


def _literal(value: float, lane: ir.Type, mode: str = "rte") -> Op:
    if lane.is_int:
        return const(lane, value)
    is_exact = isinstance(value, int)
    bits = numbers.from_ratio(lane, int(value), 1, mode) if is_exact else numbers.from_float(lane, value, mode)
    return ir.const_lanes(lane, (bits,))


def adopt(b: Emitter, value: Operand, type: NumberType) -> Op:
    """Bring an operand to a type that the rules have chosen for it."""
    if isinstance(value, Number):
        if type.format and value.type.is_integer:
            low, high = (limit << type.format.frac for limit in value.op.range)
            if low < type.range[0] or high > type.range[1]:
                hint = f"use lc.convert(x, lc.{type.scalar})"
                raise b.error("range", f"this integer may not fit {type.scalar}", hint)
        op = value.op if value.type.scalar == type.scalar else convert(b, value, type.scalar, saturate=value.weak).op
    elif type.format:
        try:
            op = const(type.lane, type.to_raw(value))
        except ValueError as problem:
            raise b.error("range", f"{type.scalar} {problem}", "to scale by a power of two, shift") from None
    else:
        op = _literal(value, type.lane)
    return b.splat(op, type.register)


# The common type


def _integer_holding(values: ir.Range, least_bits: int) -> NumberType | None:
    candidates = (ir.int_type(bits, True) for bits in (8, 16, 32, 64) if bits >= least_bits)
    return next((NumberType(lane) for lane in candidates if lane.holds(values)), None)


def _both(b: Emitter, x: NumberType, y: NumberType) -> NumberType:
    if x == y:
        return x
    if x.format or y.format:
        raise b.error("type", f"{x} and {y} do not mix", "bring one to the other's format with lc.convert")
    if x.lane.is_float and y.lane.is_float:
        return F32 if x.lane.bits == y.lane.bits else max(x, y, key=lambda type: type.lane.bits)
    if x.lane.is_float or y.lane.is_float:
        return x if x.lane.is_float else y
    if x.lane.holds(y.range) or y.lane.holds(x.range):
        return x if x.lane.holds(y.range) else y
    if type := _integer_holding((min(x.lane.min, y.lane.min), max(x.lane.max, y.lane.max)), 8):
        return type
    raise b.error("type", f"no type holds both {x} and {y}", "convert one with lc.i64(x) or lc.u64(x)")


def _promoted(type: NumberType) -> NumberType:
    return I32 if type.is_integer and type.lane.bits < 32 else type


def lane_count(b: Emitter, values: Sequence[Operand]) -> int:
    counts = {value.type.lanes for value in values if isinstance(value, Number)} - {0}
    if len(counts) > 1:
        raise b.error("type", f"vectors of {' and '.join(map(str, sorted(counts)))} lanes do not mix")
    return max(counts, default=0)


def common_type(b: Emitter, values: Sequence[Operand], promote: bool = False, widen: bool = True) -> NumberType:
    """Return the type that operands share. Without `widen`, an integer literal must fit the other operands' type."""
    lanes = lane_count(b, values)
    weak = [value for value in values if is_weak(value)]
    typed = [type_of(b, value).scalar for value in values if not is_weak(value)]
    if any(map(is_float, weak)) and all(type.is_integer for type in typed):
        return F32.times(lanes)
    typed = typed or [type_of(b, value).scalar for value in weak]
    # A narrow unsigned integer needs no sign to meet `u64`.
    types = [_promoted(type) for type in typed] if promote and not lanes and _U64 not in typed else typed
    type = reduce(lambda x, y: _both(b, x, y), types)
    for value in weak if type.is_integer else ():
        low, high = range_of(value)
        if not type.lane.holds((low, high)) or type.lane is ir.BOOL:
            wider = _integer_holding((min(low, type.lane.min), max(high, type.lane.max)), 32)
            is_literal = not isinstance(value, Number)
            if not wider or (type != BOOL and ((lanes and is_literal) or not widen)):
                what = f"{value} does not" if is_literal else "this integer may not"
                raise b.error("range", f"{what} fit {type}", "convert an operand to a type that holds both")
            type = wider
    return type.times(lanes)


def unify(b: Emitter, values: Sequence[Value], widen: bool = True) -> tuple[NumberType, list[Op]]:
    type = common_type(b, [operand(b, value) for value in values], widen=widen)
    return type, [adopt(b, value, type) for value in values]


def integer(b: Emitter, value: Value, what: str) -> Number:
    if not isinstance(value, Operand) or not (type := type_of(b, value)).is_integer or type.lanes:
        hint = "divide with //, or convert with lc.i64(x)" if isinstance(value, Operand) and is_float(value) else None
        raise b.error("type", f"{what} must be an integer, not {describe(value)}", hint)
    return number(b, value)


def as_index(b: Emitter, value: Value, what: str = "an index") -> Op:
    """Return an integer as `i64`. A huge `u64` stays huge."""
    op = integer(b, value, what).op
    return b.convert(op, ir.I64, saturate=op.type is ir.U64)


def truth(b: Emitter, value: Value) -> Op | bool:
    """Return a Python `bool` if the answer is known while compiling."""
    if isinstance(value, Number):
        if value.type.lanes:
            raise b.error("type", "a vector is neither true nor false", "use any(v), all(v) or lc.where(v, a, b)")
        return value.op if value.type == BOOL else b.ne(value.op, 0)
    if value is None or isinstance(value, int | float | str | tuple):
        return bool(value)
    raise b.error("type", f"{describe(value)} is neither true nor false")


# Conversions


def coerce(b: Emitter, value: Value, type: NumberType) -> Number:
    """Convert for a store or an assignment, which never loses part of an integer."""
    if isinstance(value, tuple) and len(value) == type.lanes:
        return Number(b.concat([coerce(b, lane, type.scalar).op for lane in value]), type)
    source = type_of(b, value) if isinstance(operand(b, value), Number) or not type.lane.is_float else type.scalar
    if source.lanes not in (0, type.lanes):
        raise b.error("type", f"cannot make {type} from {source}")
    if source.scalar != type.scalar and not (is_weak(value) and not type.is_integer):
        _check_fit(b, value, source, type)
    return Number(adopt(b, value, type), type)


def _check_fit(b: Emitter, value: Operand, source: NumberType, type: NumberType) -> None:
    name = f"lc.{type.scalar}"
    if source.format or type.format:
        raise b.error("type", f"{source} does not become {type} by itself", f"use lc.convert(x, {name})")
    if source.lane.is_float and type.is_integer:
        hint = f"{name}(x) cuts off the fraction, and lc.convert(x, {name}, rounding='rte') rounds; both saturate"
        raise b.error("narrowing", f"{source} does not become {type} by itself", hint)
    if source.lane.is_float and source.lane.bits >= type.lane.bits:
        hint = f"round it with {name}(x), or lc.convert(x, {name}, rounding=...)"
        raise b.error("narrowing", f"{source} may lose digits as {type}", hint)
    if type.lane.is_float or type.lane.holds(range_of(value)):
        return
    remedies = (
        "compare it, as in x != 0" if type.lane is ir.BOOL else f"{name}(x) wraps, lc.convert(x, {name}) saturates"
    )
    if not isinstance(value, Number):
        raise b.error("narrowing", f"{value} does not fit {type}: {remedies}")
    # Loops are not yet unrolled and branches have told nothing, so the optimiser has the last word.
    message = f"this {source} may not fit {type}: {remedies}"
    check, op = ir.Check(PROOF, f"{b.span}: {message}"), value.op
    b.unproved[check] = Diagnostic("error", "narrowing", b.span, message)
    low, high = (op.type.clamp(limit) for limit in type.range)
    b.require(b.all(b.and_(b.le(low, op), b.le(op, high))), check)


def convert(b: Emitter, value: Operand, to: NumberType, mode: str | None = None, saturate: bool = True) -> Number:
    """Round once, then clamp or wrap. A scalar type converts each lane, and a vector type repeats a scalar."""
    if not isinstance(value, Number):
        if to.lane.is_float:
            return Number(b.splat(_literal(value, to.lane, mode or "rte"), to.register), to)
        value = Number(const(ir.F64, value), F64) if isinstance(value, float) else number(b, value)
    if value.type.lanes and to.lanes not in (0, value.type.lanes):
        raise b.error("type", f"cannot convert {value.type} to {to}", "to keep the bits, use lc.astype")
    source, op = value.type, value.op
    if value.wide and ((to.lane.is_float and to.lane is not ir.F32) or to.format):
        source, op = F64.times(source.lanes), value.wide
    if to.lane is ir.BOOL:
        op = b.ne(op, 0)
    elif source.format or to.format:
        op = fixed_point.convert(b, op, source, to, mode, saturate)
    elif source.lane.is_float and to.is_integer and not saturate:
        op = b.written_conversion("cast", op, to.lane, mode)
    else:
        op = b.convert(op, to.lane, mode, saturate and source.lane is not ir.BOOL)
    return Number(b.splat(op, to.register), to.times(to.lanes or source.lanes))


def cast(b: Emitter, to: NumberType, values: Sequence[Value]) -> Number:
    """Call a type. Integers wrap, a format does as it says, and several operands make a vector."""
    if len(values) == 1 and isinstance(values[0], tuple):
        values = values[0]
    saturate = bool(to.format and to.format.saturate)
    if len(values) == 1:
        return convert(b, operand(b, values[0]), to, saturate=saturate)
    parts = [convert(b, operand(b, value), to.scalar, saturate=saturate).op for value in values]
    count = sum(part.type.lanes for part in parts)
    if not parts or count != to.lanes:
        wanted = f"1 or {to.lanes} lanes" if to.lanes else "1 value"
        raise b.error("argument-count", f"{to} takes {wanted}, not {count}")
    return Number(b.concat(parts), to)


def reinterpret(b: Emitter, value: Number, to: NumberType) -> Number:
    source = value.type
    if source.size != to.size or ir.BOOL in (source.lane, to.lane):
        message = f"{to} has {to.size} bytes, but {source} has {source.size}"
        message = "bool has no bits to reinterpret" if source.size == to.size else message
        raise b.error("astype-size", message, "to convert the values, use lc.convert")
    if source.lanes == 3 and to.lanes != 3:
        message = f"the fourth lane of {source} is padding, and reads as zero"
        b.warnings.append(Diagnostic("warning", "astype-padding", b.span, message))
    return Number(reinterpret_bits(b, value.op, to.register), to)
