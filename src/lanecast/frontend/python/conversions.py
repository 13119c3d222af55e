"""Conversions: those that operators and stores make by themselves, and the explicit ones."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from functools import partial

from ... import ir
from ...diagnostics import Diagnostic
from ...ir import Op, const, numbers
from ...ir.narrow_formats import FloatFormat
from .. import narrow_formats
from ..lanes import reinterpret_bits
from . import fixed_point, hints, noting
from .integers import DOUBLE_WHOLES, INT, contains
from .interface import ITS_RANGE, PROOF
from .kinds import (
    as_number,
    common_type,
    is_float,
    is_weak,
    kind_of,
    never_wraps,
    range_if_steps_fit,
    range_of,
    result_of,
    type_of,
)
from .mixed import each
from .types import BOOL, F32, F64, I32, I64, NumberType
from .values import Array, Emitter, Mixed, Number, Operand, Value, describe, python_float, python_int


def refuse_as_number(b: Emitter, value: Value) -> Exception:
    is_array = isinstance(value, Array) and bool(value.shape)
    hint = hints.FOR_ARRAYS if is_array else "use its .value" if isinstance(value, Enum) else None
    return b.error("type", f"expected a number, not {describe(value)}", hint)


def operand(b: Emitter, value: Value) -> Operand:
    """Return a number that has one type, whichever way the code took."""
    if isinstance(value, Mixed):
        choices = [operand(b, case.value) for case in value.cases]
        type = common_type(b, choices)
        if type.is_integer and all(kind_of(x) in (int, bool) for x in choices):
            return Number(each(b, lambda x: Number(whole(b, x), type), value).op, type, runs_as=int)
        return result_of(each(b, lambda x: Number(adopt(b, x, type), type), value).op, type, choices)
    if not isinstance(value, Operand):
        raise refuse_as_number(b, value)
    return value


def whole(b: Emitter, value: Operand) -> Op:
    """Return an integer or a bool in the type that never wraps."""
    return b.convert(as_number(b, value).op, INT)


def as_double(b: Emitter, value: Value) -> Number:
    """Python's `float`."""
    result: Number = each(b, lambda x: python_float(convert(b, operand(b, x), F64).op), value)
    return result


def require_fit(b: Emitter, value: Operand, type: NumberType) -> None:
    """Check that a Python integer fits the type that it is about to take."""
    if not type.lane.holds(range_of(value)):
        op, text = (
            whole(b, value),
            f"overflow: this integer does not fit {type.scalar}: convert it, or the other operand",
        )
        b.require(b.and_(b.le(type.lane.min, op), b.le(op, type.lane.max)), ir.Check("overflow", text))


def number(b: Emitter, value: Value, weak_float: NumberType = F32) -> Number:
    """Return a value in just the bits of its type."""
    value = operand(b, value)
    type = weak_float.times(type_of(value).lanes) if is_weak(value) and is_float(value) else type_of(value)
    if isinstance(value, int) and not type.lane.holds((value, value)):
        raise b.error("range", "this integer does not fit in 64 bits")
    if never_wraps(value):
        require_fit(b, value, type)
    return Number(adopt(b, value, type), type)


def _literal(value: float, lane: ir.Type, mode: str = "rte") -> Op:
    if lane.is_int:
        return const(lane, value)
    is_exact = isinstance(value, int)
    bits = numbers.from_ratio(lane, int(value), 1, mode) if is_exact else numbers.from_float(lane, value, mode)
    return ir.const_lanes(lane, (bits,))


def adopt(b: Emitter, value: Operand, type: NumberType) -> Op:
    """Bring an operand to a type that the rules have chosen for it. Nothing is rounded to a narrow format."""
    type = type.widened
    if type.lane.is_float and kind_of(value) is int and not contains(DOUBLE_WHOLES, range_of(value)):
        value = as_double(b, value)  # So NumPy does it.
    if isinstance(value, Number):
        if type.format and value.type.is_integer:
            least, greatest = (fixed_point.real_value(type, raw) for raw in type.range)
            if value.op.range[0] < least or value.op.range[1] > greatest:
                hint = f"use lc.convert(x, lc.{type.scalar})"
                raise b.error("range", f"this integer may not fit {type.scalar}", hint)
        is_ready = value.type.scalar.widened == type.scalar and value.op.type.lane is type.lane
        op = value.op if is_ready else convert(b, value, type.scalar, saturate=bool(type.format)).op
    elif type.format:
        try:
            op = const(type.lane, type.to_raw(value))
        except ValueError as problem:
            raise b.error("range", f"{type.scalar} {problem}", "to scale by a power of two, shift") from None
    else:
        op = _literal(value, type.lane)
    return b.splat(op, type.register)


def unify(b: Emitter, values: Sequence[Value], widen: bool = True) -> tuple[NumberType, list[Op]]:
    """Bring the operands of one of lanecast's functions to one type."""
    operands = [operand(b, value) for value in values]
    type = common_type(b, operands, widen=widen)
    if type.is_integer and not any(kind_of(value) == type for value in operands):
        for value in filter(never_wraps, operands):
            require_fit(b, value, type)
    return type, [adopt(b, value, type) for value in operands]


def integer(b: Emitter, value: Value, what: str) -> Number:
    if isinstance(value, Mixed):
        op = value.whole
        value = python_int(op, I32 if ir.I32.holds(op.range) else I64) if op else operand(b, value)
    if not isinstance(value, Operand) or not (type := type_of(value)).is_integer or type.lanes:
        hint = "divide with //, or convert with int(x)" if isinstance(value, Operand) and is_float(value) else None
        raise b.error("type", f"{what} must be an integer, not {describe(value)}", hint)
    return as_number(b, value)


def as_index(b: Emitter, value: Value, what: str = "an index", saturate: bool = False) -> Op:
    """Return an integer as `i64`. A huge `u64` stays huge, and so does a huge float that became an integer."""
    found = integer(b, value, what)
    op = found.op
    if op.type is INT and found.type.lane.bits <= 32 and ir.I32.holds(op.range):
        op = b.convert(op, ir.I32)
    return b.convert(op, ir.I64, saturate=op.type is ir.U64 or (op.type is INT and (saturate or op.name == "convert")))


def truth(b: Emitter, value: Value) -> Op | bool:
    """Return a Python `bool` if the answer is known while compiling."""
    if isinstance(value, Mixed):
        verdict: Op = each(b, lambda x: Number(as_op(truth(b, x)), BOOL), value).op
        return verdict
    if isinstance(value, Number):
        if value.type.lanes:
            raise b.error("type", "a vector is neither true nor false", "use any(v), all(v) or lc.where(v, a, b)")
        return value.op if value.op.type is ir.BOOL else b.ne(value.op, 0)
    if value is None or isinstance(value, int | float | str | tuple | Enum):
        return bool(value)
    raise b.error("type", f"{describe(value)} is neither true nor false")


def as_op(verdict: Op | bool) -> Op:
    return const(ir.BOOL, verdict) if isinstance(verdict, bool) else verdict


def coerce(b: Emitter, value: Value, type: NumberType) -> Number:
    """Convert for a store or an annotation."""
    if isinstance(value, Mixed):
        result: Number = each(b, partial(coerce, b, type=type), value)
        return result
    if isinstance(value, tuple) and len(value) == type.lanes > 0:
        return Number(b.concat([coerce(b, lane, type.scalar).op for lane in value]), type)
    source = type_of(operand(b, value))
    if source.lanes not in (0, type.lanes):
        raise b.error("type", f"cannot make {type} from {source}")
    is_same = source.scalar == type.scalar
    if type.is_integer and source.is_integer:
        if not (type.narrow and is_same):
            _check_integer(b, value, type)
    elif not is_same and not (is_weak(value) and not type.is_integer):
        _check_sort(b, value, type)
    if type.narrow and type.lane.is_float and not is_same:
        return convert(b, value, type, saturate=False)
    return Number(adopt(b, value, type), type)


def _check_sort(b: Emitter, value: Operand, type: NumberType) -> None:
    name, source = f"lc.{type.scalar}", type_of(value)
    if source.format or type.format:
        raise b.error("type", f"{describe(value)} does not become {type} by itself", f"use lc.convert(x, {name})")
    if source.lane.is_float and type.is_integer:
        hint = f"{name}(x) cuts off the fraction, and lc.convert(x, {name}, rounding='rte') rounds; both saturate"
        raise b.error("narrowing", f"{describe(value)} does not become {type} by itself", hint)
    is_no_narrower = bool(type.narrow) or source.lane.bits >= type.lane.bits
    if source.lane.is_float and (not type.holds_every(source) if source.narrow else is_no_narrower):
        hint = f"round it with {name}(x), or lc.convert(x, {name}, rounding=...)"
        raise b.error("narrowing", f"{source} may lose digits as {type}", hint)


def _check_integer(b: Emitter, value: Operand, type: NumberType) -> None:
    """An integer's own type must fit, or else its range."""
    if contains(type.range, range_of(value)):
        return
    name, lane, (least, most) = f"lc.{type.scalar}", type.lane, type.range
    remedies = "compare it, as in x != 0" if lane is ir.BOOL else f"{name}(x) wraps, lc.convert(x, {name}) saturates"
    if not isinstance(value, Number):
        raise b.error("narrowing", f"{value} does not fit {type}: {remedies}")
    op, (low, high) = value.op, range_if_steps_fit(b, value)
    if op.type is INT:
        b.watch("assign", op, subject=(lane, None))
        low, high = (0, 0) if lane is ir.I64 else (low, high)
    tests = [b.le(least, op) for _ in range(low < least)] + [b.le(op, most) for _ in range(high > most)]
    # Loops are not yet unrolled and branches have told nothing, so the optimiser has the last word.
    is_detail = not op.type.is_vector and ir.I64.holds((low, high))
    values = ITS_RANGE if is_detail else f"{low} to {high}"
    message = f"this {value.type} may not fit {type}, as its range is {values}: {remedies}"
    check = ir.Check(PROOF, f"{b.span}: this {value.type} may not fit {type}")
    for test in tests:
        b.unproved[check] = Diagnostic("error", "narrowing", b.span, message)
        b.require(b.all(test), check, b.clamp(b.convert(op, ir.I64, saturate=True), low, high) if is_detail else None)


def convert(b: Emitter, value: Value, to: NumberType, mode: str | None = None, saturate: bool = True) -> Number:
    """Round once, then clamp or wrap. A scalar type converts each lane, and a vector type repeats a scalar."""
    if isinstance(value, Mixed):
        result: Number = each(b, partial(convert, b, to=to, mode=mode, saturate=saturate), value)
        return result
    if not isinstance(operand(b, value), Number) and to.lane.is_float and not to.narrow:
        return Number(b.splat(_literal(value, to.lane, mode or "rte"), to.register), to)
    value = as_number(b, value)
    if value.type.lanes and to.lanes not in (0, value.type.lanes):
        raise b.error("type", f"cannot convert {value.type} to {to}", "to keep the bits, use lc.astype")
    source, op = value.type, value.op
    if to.lane is ir.BOOL:
        op = op if op.type.lane is ir.BOOL else b.ne(op, 0)
    elif to.narrow:
        op = narrow_formats.value_of(b, to.narrow, _narrow_code(b, value, to, mode, saturate))
    elif source.format or to.format:
        op = fixed_point.convert(b, op, source, to, mode, saturate)
    elif source.lane.is_float and to.is_integer and not saturate:
        op = b.written_conversion("cast", op, to.lane, mode)
    else:
        op = b.convert(op, to.lane, mode, saturate and op.type.lane is not ir.BOOL)
    made, is_from_float = Number(b.splat(op, to.register), to.times(to.lanes or source.lanes)), source.lane.is_float
    mode = mode or (None if to.format else "rtz")
    return made if made.op is value.op else noting.step(b, "convert", made, [value], mode, saturate or is_from_float)


def _narrow_code(b: Emitter, value: Number, to: NumberType, mode: str | None, saturate: bool) -> Op:
    assert to.narrow
    op = value.op
    if value.type.format and isinstance(to.narrow, FloatFormat):
        op = narrow_formats.rounded_to_odd(b, partial(fixed_point.convert, b, op, value.type, F64, saturate=True))
    elif value.type.format:
        op = fixed_point.convert(b, op, value.type, to.widened, mode, saturate)
    return narrow_formats.round_to(b, to.narrow, op, mode, saturate)


def cast(b: Emitter, to: NumberType, values: Sequence[Value]) -> Number:
    """Call a type. Integers wrap, a format does as it says, and several operands make a vector."""
    if len(values) == 1 and isinstance(values[0], tuple):
        values = values[0]

    def converted(value: Value, type: NumberType) -> Number:
        is_clamped = type.narrow and narrow_formats.cast_clamps(type.narrow, type_of(operand(b, value)).lane)
        return convert(b, value, type, saturate=bool(is_clamped or (type.format and type.format.saturate)))

    if len(values) == 1:
        return converted(values[0], to)
    parts = [converted(value, to.scalar).op for value in values]
    count = sum(part.type.lanes for part in parts)
    if not parts or count != to.lanes:
        wanted = f"1 or {to.lanes} lanes" if to.lanes else "1 value"
        raise b.error("argument-count", f"{to} takes {wanted}, not {count}")
    return Number(b.concat(parts), to)


def as_numpy(b: Emitter, value: Operand) -> Number:
    """Return the scalar that NumPy makes of one of Python's numbers."""
    value = as_number(b, value)
    if value.kind is int:
        return replace(value, runs_as=I64, op=whole(b, value))
    return replace(value, runs_as=None) if isinstance(value.kind, type) else value


def reinterpret(b: Emitter, value: Number, to: NumberType) -> Number:
    source = value.type
    if source.size != to.size or ir.BOOL in (source.lane, to.lane):
        message = f"{to} has {to.size} bytes, but {source} has {source.size}"
        message = "bool has no bits to reinterpret" if source.size == to.size else message
        raise b.error("astype-size", message, "to convert the values, use lc.convert")
    if source.lanes == 3 and to.lanes != 3:
        b.warn("astype-padding", f"the fourth lane of {source} is padding, and reads as zero")
    return from_stored(b, reinterpret_bits(b, stored_form(b, value), to.stored), to)


def stored_form(b: Emitter, value: Number) -> Op:
    """Return a number as memory holds it."""
    if not value.type.narrow:
        return b.convert(value.op, ir.U8) if value.type.lane is ir.BOOL else value.op
    return narrow_formats.code_of(b, value.type.narrow, value.op)


def from_stored(b: Emitter, op: Op, type: NumberType) -> Number:
    if type.narrow:
        return Number(narrow_formats.value_of(b, type.narrow, op), type)
    return Number(b.ne(op, 0) if type.lane is ir.BOOL else b.astype(op, type.register), type)
