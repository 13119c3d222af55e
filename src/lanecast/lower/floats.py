"""Expansions of float arithmetic that a target lacks."""

from ..ir import F32, F64, I64, Op, Rounding, const
from .expansion import Expander, expands


@expands("round")
def round_ties_up_or_away(b: Expander, op: Op, x: Op) -> Op | None:
    if op.attr.mode not in ("rhu", "rna"):
        return None
    whole, bits = b.unary("round", x, Rounding("rtz")), x.type.as_int(signed=True)
    fraction = b.sub(x, whole)
    goes_out = b.le(0.5, b.unary("abs", fraction))
    if op.attr.mode == "rhu":
        goes_out = b.and_(goes_out, b.ne(fraction, -0.5))
    one = b.astype(b.or_(b.and_(b.astype(x, bits), bits.min), b.astype(const(x.type, 1), bits)), x.type)
    return b.select(goes_out, b.add(whole, one), whole)


@expands("fma")
def fma_through_double(b: Expander, op: Op, *operands: Op) -> Op | None:
    """The product is exact in a double. The sum is rounded to odd, so that rounding it again is exact too."""
    if op.type.lane is not F32 or ("fma", F32) not in b.target.lacks:
        return None
    x, y, z = (b.convert(operand, F64) for operand in operands)
    product = b.mul(x, y)
    total = b.add(product, z)
    z_part = b.sub(total, product)
    lost = b.add(b.sub(product, b.sub(total, z_part)), b.sub(z, z_part))
    bits = b.astype(total, total.type.with_lane(I64))
    toward_zero = b.add(bits, b.shr(b.xor(bits, b.astype(lost, bits.type)), 63))
    odd = b.select(b.lt(0, b.unary("abs", lost)), b.or_(toward_zero, 1), bits)
    return b.convert(b.astype(odd, total.type), F32)
