"""Expansions of the fixed-point operations: widen, operate, round, shift, then clamp or truncate."""

from ..ir import Op, Rounding, const
from .expansion import Expander, expands


def _doubled(b: Expander, a: Op) -> Op:
    return b.convert(a, a.type.with_bits(2 * a.type.bits))


@expands("shr_round")
def shift_and_round(b: Expander, op: Op, a: Op, count: Op) -> Op:
    """Add one to the floor where the bits shifted out call for it. Nothing here can overflow."""
    floor, mode, unsigned = b.shr(a, count), op.attr.mode, a.type.as_int(signed=False)
    if mode == "rtn":
        return floor
    mask = b.sub(b.shl(const(unsigned, 1), b.convert(count, unsigned)), 1)
    rest, below_half = b.and_(b.convert(a, unsigned), mask), b.shr(mask, 1)
    if mode in ("rtp", "rtz"):
        goes_up = b.ne(rest, 0) if mode == "rtp" else b.and_(b.ne(rest, 0), b.lt(a, 0))
    else:
        tie_goes_down = {"rhu": const(a.type, 0), "rna": b.convert(b.lt(a, 0), a.type), "rte": b.and_(b.not_(floor), 1)}
        goes_up = b.lt(b.add(below_half, b.convert(tie_goes_down[mode], unsigned)), rest)
    return b.add(floor, b.convert(goes_up, a.type))


@expands("mul_fix")
def multiply_then_mend(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """With all but the sign bit as fraction, only MIN * MIN overflows, and it alone wraps to MIN."""
    type, wrapping = op.type, op.attr._replace(saturate=False)
    if not (
        op.attr.saturate and type.signed and op.attr.frac == type.bits - 1 and b.has("mul_fix", type, op.args, wrapping)
    ):
        return None
    product = b.binary("mul_fix", x, y, wrapping)
    if max(x.range[0], y.range[0]) > type.min:
        return product
    return b.xor(product, b.select(b.eq(product, type.min), const(type, -1), 0))


@expands("mul_fix")
def multiply_wide(b: Expander, op: Op, x: Op, y: Op) -> Op:
    (mode, saturate, frac), product = op.attr, b.mul(_doubled(b, x), _doubled(b, y))
    if mode == "rhu":
        rounded = b.shr(b.add(product, 1 << frac >> 1), frac)
    else:
        rounded = b.binary("shr_round", product, frac, Rounding(mode))
    return b.convert(rounded, op.type, saturate=saturate)


@expands("mad_sat")
def multiply_add_wide(b: Expander, op: Op, x: Op, y: Op, z: Op) -> Op:
    return b.convert(b.add(b.mul(_doubled(b, x), _doubled(b, y)), _doubled(b, z)), op.type, saturate=True)


@expands("shl_sat")
def shift_and_check(b: Expander, op: Op, a: Op, count: Op) -> Op:
    shifted, limit = b.shl(a, count), b.select(b.lt(a, 0), const(op.type, op.type.min), op.type.max)
    return b.select(b.eq(b.shr(shifted, count), a), shifted, limit)


@expands("average")
def average_by_bits(b: Expander, op: Op, x: Op, y: Op) -> Op:
    half_difference = b.shr(b.xor(x, y), 1)
    return b.add(b.and_(x, y), half_difference) if op.attr.mode == "rtn" else b.sub(b.or_(x, y), half_difference)


@expands("abs_diff")
def larger_less_smaller(b: Expander, op: Op, x: Op, y: Op) -> Op:
    return b.convert(b.sub(b.max(x, y), b.min(x, y)), op.type)


@expands("dot")
def sum_of_runs(b: Expander, op: Op, x: Op, y: Op) -> Op:
    products, run = b.mul(b.convert(x, op.type), b.convert(y, op.type)), x.type.lanes // op.type.lanes
    total = const(op.type, 0)
    for first in range(run):
        total = b.add(total, b.shuffle([products], range(first, x.type.lanes, run), op.type))
    return total
