"""Expansions of conversions, down to those that LLVM gets right and fast."""

from ..ir import BOOL, F32, F64, I32, Op, Rounding, const, numbers
from .expansion import Expander, expands


@expands("convert")
def from_mask(b: Expander, op: Op, mask: Op) -> Op | None:
    return b.select(mask, const(op.type, 1), 0) if mask.type.lane is BOOL and mask.type.is_vector else None


@expands("convert")
def float_to_integer(b: Expander, op: Op, x: Op) -> Op | None:
    type = op.type
    if not (x.type.is_float and type.is_int):
        return None
    if x.type.bits < 32:
        return b.convert(b.convert(x, F32), type, op.attr.mode)
    # The largest float that fits. Above it the result is mended, as MAX itself may not be a float.
    top = numbers.to_float(x.type.lane, numbers.from_ratio(x.type.lane, type.max, 1, "rtz"))
    clamped = b.select(b.lt(type.min, x), x, type.min)
    if type.signed:
        clamped = b.select(b.eq(x, x), clamped, 0)
    clamped = b.select(b.lt(clamped, top), clamped, top)
    carrier = type.with_lane(I32) if type.bits < 32 else type
    result = b.convert(b.emit("convert_in_range", carrier, (clamped,), op.attr), type, saturate=True)
    return result if top == type.max else b.select(b.lt(top, x), type.max, result)


@expands("convert_in_range")
def round_first(b: Expander, op: Op, x: Op) -> Op | None:
    if op.attr.mode == "rtz":
        return None
    return b.emit(op.name, op.type, (b.unary("round", x, Rounding(op.attr.mode)),), Rounding("rtz", True))


@expands("convert")
def integer_to_float_directed(b: Expander, op: Op, a: Op) -> Op | None:
    """Round in integers to as many digits as the float has. What is left converts exactly."""
    if not (a.type.is_int and op.type.lane in (F32, F64)) or op.attr.mode == "rte":
        return None
    digits = numbers.FRACTION_BITS[op.type.lane] + 1
    if max(-a.range[0], a.range[1]) <= 1 << digits:
        return b.convert(a, op.type)
    size = b.convert(b.unary("abs", a) if a.type.signed else a, a.type.as_int(signed=False))
    excess = b.sub(a.type.bits - digits, b.min(b.unary("clz", size), a.type.bits - digits))
    kept = b.binary("shr_round", a, b.convert(excess, a.type), Rounding(op.attr.mode))
    exponent = b.add(b.convert(excess, op.type.as_int(signed=False)), (1 << op.type.bits - digits - 1) - 1)
    return b.mul(
        b.convert(b.convert(kept, op.type.as_int(signed=True)), op.type), b.astype(b.shl(exponent, digits - 1), op.type)
    )
