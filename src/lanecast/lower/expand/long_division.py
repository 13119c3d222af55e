"""Divides integer vectors one bit at a time, for a target that has no vectors of floats to divide with."""

from ...ir import Op, const
from ...targets.legality import register_type
from .expander import Expander, expands


@expands("div", "rem")
def divide_by_bits(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    type = op.type
    if (
        not (type.is_int and b.target.divides_by_bits and register_type(b.target, type).is_vector)
        or y.constant is not None
    ):
        return None
    unsigned, (low, high) = type.as_int(signed=False), b.range_of(x)
    rest, divisor = (b.convert(b.unary("abs", value), unsigned) for value in (x, y))
    whole = const(unsigned, 0)
    for bit in reversed(range(max(-low, high).bit_length())):
        is_short = b.lt(b.shr(rest, bit), divisor)
        rest = b.select(is_short, rest, b.sub(rest, b.shl(divisor, bit)))
        whole = b.select(is_short, whole, b.or_(whole, 1 << bit))
    size, signs = (whole, b.xor(x, y)) if op.name == "div" else (rest, x)
    size = b.convert(size, type)
    return b.select(b.eq(y, 0), 0, b.select(b.lt(signs, 0), b.neg(size), size))
