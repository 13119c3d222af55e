"""Expansions of the float operations that a target lacks: 16-bit arithmetic, and rounding to integers."""

from ...ir import BF16, COMPARISONS, F16, F32, Op, Rounding, const, numbers
from .expander import Expander, expands
from .float_bits import as_bits, with_sign


@expands("add", "sub", "mul", "div", "sqrt", "round", *COMPARISONS)
def through_float(b: Expander, op: Op, *operands: Op) -> Op | None:
    """Compute 16-bit floats as `float`. It has over twice their precision, so rounding a second time is exact."""
    if operands[0].type.lane not in (F16, BF16):
        return None
    wide = tuple([b.convert(operand, F32) for operand in operands])
    if op.name in COMPARISONS:
        return b.emit(op.name, op.type, wide)
    return b.convert(b.emit(op.name, wide[0].type, wide, op.attr), op.type)


@expands("abs", "neg")
def on_the_sign_bit(b: Expander, op: Op, x: Op) -> Op | None:
    if x.type.lane not in (F16, BF16):
        return None
    bits = as_bits(b, x)
    return b.astype(b.and_(bits, bits.type.max) if op.name == "abs" else b.xor(bits, bits.type.min), op.type)


@expands("select")
def select_as_integers(b: Expander, op: Op, mask: Op, x: Op, y: Op) -> Op | None:
    if ("select", op.type.lane) not in b.target.lacks:
        return None
    return b.astype(b.select(mask, as_bits(b, x), as_bits(b, y)), op.type)


@expands("round")
def round_ties_up_or_away(b: Expander, op: Op, x: Op) -> Op | None:
    if op.attr.mode == "rhu":
        even = b.unary("round", x, Rounding("rte"))
        return b.select(b.eq(b.sub(x, even), 0.5), b.add(even, 1), even)
    if op.attr.mode != "rna":
        return None
    # Adding the float just below a half takes every tie to the next integer, but no value that is nearer to zero.
    nudge = const(x.type, 0.5 - 2.0 ** -(numbers.FRACTION_BITS[x.type.lane] + 2))
    return b.unary("round", b.add(x, with_sign(b, nudge, x)), Rounding("rtz"))


@expands("round")
def round_by_adding(b: Expander, op: Op, x: Op) -> Op | None:
    """Add and subtract the power of two above which every float is an integer. That rounds to nearest."""
    if ("round", x.type.lane) not in b.target.lacks:
        return None
    size, all_whole, mode = b.unary("abs", x), 2.0 ** numbers.FRACTION_BITS[x.type.lane], op.attr.mode
    nearest = with_sign(b, b.select(b.lt(size, all_whole), b.sub(b.add(size, all_whole), all_whole), size), x)
    if mode == "rte":
        return nearest
    if mode == "rtz":
        moved = b.select(
            b.lt(size, b.unary("abs", nearest)), b.sub(nearest, with_sign(b, const(x.type, 1), x)), nearest
        )
    elif mode == "rtp":
        moved = b.select(b.lt(nearest, x), b.add(nearest, 1), nearest)
    else:
        moved = b.select(b.lt(x, nearest), b.sub(nearest, 1), nearest)
    return with_sign(b, moved, x)
