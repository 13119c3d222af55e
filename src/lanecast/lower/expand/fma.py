"""Expansions of `fma`, for targets that have no fused multiply-add.

Rounding twice gives the same as rounding once, unless the first rounding lands on a tie of the second. So the usual
code rounds twice and tests for that, and only a vector in which some lane fails takes the long way.
"""

from collections.abc import Callable
from functools import partial

from ...ir import COLD, F16, F32, F64, I32, U32, Op, const, numbers
from .expander import Expander, expands
from .float_bits import as_bits, correct_rounding, exact_sum, exponent_bias, is_finite, power_of_two, with_sign

_EXTRA_DIGITS = numbers.FRACTION_BITS[F64] - numbers.FRACTION_BITS[F32]
# From this size of the addend or the product on, no digit that matters is lost to underflow.
_SAFE_FLOAT, _SAFE_DOUBLE = 2.0**-120, 2.0**-850


@expands("fma")
def fma(b: Expander, op: Op, x: Op, y: Op, z: Op) -> Op | None:
    lane = op.type.lane
    if lane.bits == 16:
        return _in_wider_floats(b, x, y, z)
    if ("fma", lane) not in b.target.lacks:
        return None
    x, y = (y, x) if x.name == "const" else (x, y)  # The second factor takes more work to split.
    if lane is F32:
        return _unless(b, *_quick_float(b, x, y, z), partial(_in_wider_floats, b, x, y, z))
    return _unless(b, *_quick_double(b, x, y, z), partial(_in_scaled_pieces, b, x, y, z))


def _unless(b: Expander, usual: Op, is_doubtful: Op, exact: Callable[[], Op]) -> Op:
    branch = b.open("if", [b.any(is_doubtful)], COLD)
    for arm in (0, 1):
        with b.inside(branch, arm):
            b.exit(branch, [usual if arm else exact()])
    return branch.add_result(usual.type)


def _is_surely_above(x: Op, size: float) -> bool:
    return x.name == "const" and all(abs(numbers.to_float(x.type.lane, lane)) >= size for lane in x.attr)


def _quick_float(b: Expander, x: Op, y: Op, z: Op) -> tuple[Op, Op]:
    """Return the result by way of doubles, in which the product is exact, and the lanes where it may be wrong."""
    total = b.add(b.mul(b.convert(x, F64), b.convert(y, F64)), b.convert(z, F64))
    dropped = b.shl(b.convert(as_bits(b, total), I32), 32 - _EXTRA_DIGITS)
    is_doubtful = b.eq(dropped, I32.min)
    if not _is_surely_above(z, _SAFE_FLOAT):
        # A denormal result has its ties elsewhere, but the first rounding can reach one only if the addend is tiny.
        size = b.convert(b.sub(as_bits(b, b.unary("abs", z)), 1), U32)
        is_doubtful = b.or_(is_doubtful, b.lt(size, numbers.from_float(F32, _SAFE_FLOAT)))
    return b.convert(total, F32), is_doubtful


def _quick_double(b: Expander, x: Op, y: Op, z: Op) -> tuple[Op, Op]:
    """Return the rounded sum plus all that was lost on the way to it, and the lanes where that may be wrong.

    What was lost is at most one and a half of the sum's last place, so it can make a tie only if it has three digits
    or fewer. Any overflow makes it infinite or NaN, which fails every test here.
    """
    product, product_lost = _exact_product(b, x, y)
    total, total_lost = exact_sum(b, product, z)
    tail = b.add(total_lost, product_lost)
    size = b.unary("abs", tail)
    is_long = b.lt(b.astype(b.and_(as_bits(b, size), -1 << 50), size.type), size)
    is_exact = b.and_(b.eq(b.sub(tail, total_lost), product_lost), b.eq(b.sub(tail, product_lost), total_lost))
    is_sure = b.or_(is_long, is_exact)
    if not _is_surely_above(z, _SAFE_DOUBLE):
        is_sure = b.and_(is_sure, b.le(_SAFE_DOUBLE, b.add(b.unary("abs", product), b.unary("abs", z))))
    return b.add(total, tail), b.not_(is_sure)


def _in_wider_floats(b: Expander, *operands: Op) -> Op:
    """Use a format in which the product is exact. The sum is rounded to odd, so rounding it again is exact too."""
    lane = operands[0].type.lane
    x, y, z = (b.convert(operand, F32 if lane is F16 else F64) for operand in operands)
    return b.convert(correct_rounding(b, *exact_sum(b, b.mul(x, y), z), "odd"), lane)


def _in_scaled_pieces(b: Expander, x: Op, y: Op, z: Op) -> Op:
    """Compute a `double` fma by Boldo and Melquiond's method, scaled so that no step overflows or underflows."""
    (x_digits, x_exponent), (y_digits, y_exponent), (z_digits, z_exponent) = (_normalise(b, v) for v in (x, y, z))
    exponent = b.add(x_exponent, y_exponent)
    gap = b.sub(z_exponent, exponent)
    # A z far below the product can only break a tie, so its exact size does not matter. One far above is the result.
    addend = b.mul(z_digits, power_of_two(b, b.clamp(gap, -120, 60), z.type))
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
    """Return the rounded product and what the rounding lost, by Dekker's method.

    The parts of `x` have 26 and 27 digits, and those of `y` 26 each, so every product of two parts is exact.
    """
    x_high = b.astype(b.and_(as_bits(b, x), -1 << 27), x.type)
    y_high = b.astype(b.and_(b.add(as_bits(b, y), 1 << 26), -1 << 27), y.type)
    x_low, y_low, product = b.sub(x, x_high), b.sub(y, y_high), b.mul(x, y)
    lost = b.sub(b.mul(x_high, y_high), product)
    for left, right in ((x_low, y_high), (x_high, y_low), (x_low, y_low)):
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
