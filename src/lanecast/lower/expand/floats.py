"""Expansions of the float operations that a target lacks: 16-bit arithmetic, rounding to integers, and `fma`."""

from ...ir import BF16, COMPARISONS, F16, F32, F64, Op, Rounding, const, numbers
from .expander import Expander, expands
from .float_bits import as_bits, correct_rounding, exact_sum, exponent_bias, is_finite, power_of_two, with_sign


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


@expands("fma")
def fma_in_wider_floats(b: Expander, op: Op, *operands: Op) -> Op | None:
    """Use a format in which the product is exact. The sum is rounded to odd, so rounding it again is exact too."""
    lane = op.type.lane
    if lane is F64 or (lane is F32 and ("fma", F32) not in b.target.lacks):
        return None
    x, y, z = (b.convert(operand, F32 if lane is F16 else F64) for operand in operands)
    return b.convert(correct_rounding(b, *exact_sum(b, b.mul(x, y), z), "odd"), lane)


@expands("fma")
def fma_in_pieces(b: Expander, op: Op, x: Op, y: Op, z: Op) -> Op | None:
    """Compute a `double` fma by Boldo and Melquiond's method, scaled so that no step overflows or underflows."""
    if op.type.lane is not F64 or ("fma", F64) not in b.target.lacks:
        return None
    (x_digits, x_exponent), (y_digits, y_exponent), (z_digits, z_exponent) = (_normalise(b, v) for v in (x, y, z))
    exponent = b.add(x_exponent, y_exponent)
    gap = b.sub(z_exponent, exponent)
    # A z far below the product can only break a tie, so its exact size does not matter. One far above is the result.
    addend = b.mul(z_digits, power_of_two(b, b.clamp(gap, -120, 60), op.type))
    product, product_lost = _exact_product(b, x_digits, y_digits)
    total, total_lost = exact_sum(b, product, addend)
    tail = correct_rounding(b, *exact_sum(b, total_lost, product_lost), "odd")
    fused = _scale_once(b, *exact_sum(b, total, tail), b.clamp(exponent, -1200, 1200))
    plain = b.mul(x, y)
    fused = b.select(b.eq(z, 0), plain, b.select(b.and_(is_finite(b, z), b.lt(gap, 60)), fused, z))
    x_is_usual, y_is_usual = (b.and_(is_finite(b, v), b.ne(v, 0)) for v in (x, y))
    return b.select(b.and_(x_is_usual, y_is_usual), fused, b.add(plain, z))


def _normalise(b: Expander, x: Op) -> tuple[Op, Op]:
    """Split a double into a significand from 1 to 2, which keeps the sign, and an exponent."""
    field, bias = numbers.infinity(F64), exponent_bias(F64)
    is_denormal = b.lt(b.unary("abs", x), 2.0 ** (1 - bias))
    bits = as_bits(b, b.select(is_denormal, b.mul(x, 2.0**64), x))
    exponent = b.sub(b.shr(b.and_(bits, field), 52), b.select(is_denormal, const(bits.type, bias + 64), bias))
    return b.astype(b.or_(b.and_(bits, ~field), numbers.from_float(F64, 1)), x.type), exponent


def _exact_product(b: Expander, x: Op, y: Op) -> tuple[Op, Op]:
    """Return the rounded product and what the rounding lost, by Dekker's method."""

    def halves(v: Op) -> tuple[Op, Op]:
        spread = b.mul(v, 2.0**27 + 1)
        high = b.sub(spread, b.sub(spread, v))
        return high, b.sub(v, high)

    (x_high, x_low), (y_high, y_low), product = halves(x), halves(y), b.mul(x, y)
    lost = b.sub(b.mul(x_high, y_high), product)
    for left, right in ((x_high, y_low), (x_low, y_high), (x_low, y_low)):
        lost = b.add(lost, b.mul(left, right))
    return product, lost


def _scale_once(b: Expander, x: Op, lost: Op, exponent: Op) -> Op:
    """Return `(x + lost) * 2**exponent`. A denormal result rounds `x` again, and `lost` then decides a tie."""
    first = b.shr(exponent, 1)
    steps = first, b.sub(exponent, first)
    scaled = x
    for step in steps:
        scaled = b.mul(scaled, power_of_two(b, step, x.type))
    back = scaled
    for step in steps:
        back = b.mul(back, power_of_two(b, b.neg(step), x.type))
    dropped = b.sub(x, back)
    is_tie = b.eq(b.unary("abs", dropped), power_of_two(b, b.max(b.sub(-1075, exponent), -500), x.type))
    other = b.add(scaled, with_sign(b, const(x.type, 2.0**-1074), dropped))
    return b.select(b.and_(is_tie, b.lt(0, b.mul(dropped, lost))), other, scaled)
