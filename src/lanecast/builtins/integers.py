"""The integer builtins."""

from functools import partial, reduce

from ..ir import I32, U32, Builder, Op, Rounding
from .table import Call, generic, operands, special


def _operation(name: str, how: Rounding | None, b: Builder, *operands: Op) -> Op:
    return b.emit(name, operands[0].type, operands, how)


for _name, _signature, _op, _how in [
    ("add_sat", "T T", "add_sat", None),
    ("sub_sat", "T T", "sub_sat", None),
    ("mad_sat", "T T T", "mad_sat", None),
    ("hadd", "T T", "average", Rounding("rtn")),
    ("rhadd", "T T", "average", Rounding("rhu")),
    ("clz", "T", "clz", None),
    ("popcount", "T", "popcount", None),
]:
    generic(_name, _signature, "integers")(partial(_operation, _op, _how))


@generic("ctz", "T", "integers")
def trailing_zeros(b: Builder, x: Op) -> Op:
    return b.unary("popcount", b.and_(b.not_(x), b.sub(x, 1)))


@generic("abs", "T", "integers")
def absolute(b: Builder, x: Op) -> Op:
    return b.convert(b.unary("abs", x), x.type.as_int(signed=False)) if x.type.signed else x


@generic("abs_diff", "T T", "integers")
def abs_diff(b: Builder, x: Op, y: Op) -> Op:
    return b.emit("abs_diff", x.type.as_int(signed=False), (x, y))


@generic("mul_hi", "T T", "integers")
def mul_hi(b: Builder, x: Op, y: Op) -> Op:
    return b.binary("mul_fix", x, y, Rounding("rtn", frac=x.type.bits))


@generic("mad_hi", "T T T", "integers")
def mad_hi(b: Builder, x: Op, y: Op, z: Op) -> Op:
    return b.add(mul_hi(b, x, y), z)


@special("mul24", "mad24")
def product_of_24_bits(call: Call) -> Op:
    """These exist only for `int` and `uint`, so narrower operands do not make the product wrap."""
    letters = ["T"] * (2 if call.name == "mul24" else 3)
    call.expect_count(len(letters))
    given = [call.number(index).type for index in range(len(letters))]
    shape = max(given, key=lambda type: (type.is_vector, type is U32))
    x, y, *addend = operands(call, letters, "integers", shape.with_lane(U32 if shape.lane is U32 else I32))
    return reduce(call.b.add, addend, call.b.mul(x, y))


@generic("rotate", "T T", "integers")
def rotate(b: Builder, x: Op, count: Op) -> Op:
    unsigned = x.type.as_int(signed=False)
    bits, count = b.convert(x, unsigned), b.convert(count, unsigned)
    return b.convert(b.or_(b.shl(bits, count), b.shr(bits, b.neg(count))), x.type)


@special("upsample")
def upsample(call: Call) -> Op:
    call.expect_count(2)
    b, high, low = call.b, call.number(0), call.number(1)
    unsigned = high.type.as_int(signed=False)
    if high.type.is_float or high.type.bits == 64 or (low.type.is_vector and low.type is not unsigned):
        raise call.mismatch("it joins an integer of up to 32 bits with an unsigned one of the same size")
    wide = high.type.with_bits(2 * high.type.bits)
    return b.or_(b.shl(b.convert(high, wide), high.type.bits), b.splat(b.convert(b.convert(low, unsigned), wide), wide))
