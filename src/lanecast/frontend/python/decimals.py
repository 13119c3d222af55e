"""`round(x, digits)`. Python rounds the exact value of its own floats, whereas NumPy scales, rounds and scales back."""

from ... import ir
from ...ir import Op, Rounding
from . import arithmetic, operators
from .conversions import adopt, whole
from .kinds import is_float
from .types import F64
from .values import Emitter, Number, Value

MOST_DIGITS = 22  # Up to this power of ten, an `f64` is exact.


def round_to(b: Emitter, x: Number, digits: int) -> Value:
    if not is_float(x):
        return operators.unary(b, "+", x) if digits >= 0 else _round_integer(b, x, 10**-digits)
    scale, scale_back = ("mul", "div") if digits >= 0 else ("div", "mul")
    power = adopt(b, 10.0 ** abs(digits), x.type)
    scaled = b.binary(scale, x.op, power)
    nearest = _rounded(b, scaled, "rte")
    if x.kind is not float:
        return arithmetic.of_kind(b.binary(scale_back, nearest, power), x.kind, [x])
    # Where the scaled value seems to be a tie, the error of scaling tells which side it is really on.
    factors, other = ((x.op, power), b.neg(scaled)) if digits >= 0 else ((b.neg(scaled), power), x.op)
    error = b.emit("fma", x.op.type, (*factors, other))
    is_false_tie = b.and_(b.eq(b.unary("abs", b.sub(scaled, nearest)), 0.5), b.ne(error, 0))
    side = b.select(b.lt(error, 0), _rounded(b, scaled, "rtn"), _rounded(b, scaled, "rtp"))
    result = b.binary(scale_back, b.select(is_false_tie, side, nearest), power)
    return Number(b.select(b.lt(b.unary("abs", scaled), 2.0**53), result, x.op), F64.times(x.type.lanes), True, float)


def _rounded(b: Emitter, x: Op, mode: str) -> Op:
    return b.unary("round", x, Rounding(mode))


def _round_integer(b: Emitter, x: Number, unit: int) -> Number:
    op = whole(b, x)
    units, twice_rest = b.binary("floor_div", op, unit), b.mul(b.binary("mod", op, unit), 2)
    goes_up = b.lt(unit, b.add(twice_rest, b.and_(units, 1)))
    result = b.mul(b.add(units, b.convert(goes_up, op.type)), unit)
    if x.kind is int or x.op.type is op.type or x.op.type is ir.BOOL:
        return arithmetic.of_kind(result, int if x.op.type is ir.BOOL else x.kind, [x])
    return Number(b.convert(result, x.op.type), x.type)
