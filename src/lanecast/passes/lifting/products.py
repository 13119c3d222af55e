"""Fixed-point products that keep the high half: Q15, Q31, and `mul_hi`."""

from typing import NamedTuple

from ...analysis import ranges
from ...ir import Op, Rounding, Type, const
from ..numbering import Numbering
from ..patterns import RuleSet
from .operands import recast, same, source

rule = PRODUCTS = RuleSet()


class _Product(NamedTuple):
    """`a * b / 2**frac`, rounded by `mode`."""

    a: Op
    b: Op
    frac: int
    mode: str


def _undouble(s: Numbering, op: Op, may_wrap: bool = False) -> tuple[Op, int]:
    """Return `x` and 1 where `op` is twice `x`; else `op` and 0."""
    factor = op.args[1].constant if op.name in ("mul", "shl") else None
    is_double = (op.name, factor) in (("mul", 2), ("shl", 1)) or (op.name == "add" and op.args[0] is op.args[1])
    return (op.args[0], 1) if is_double and (may_wrap or s.is_exact(op)) else (op, 0)


def _product(s: Numbering, shifted: Op, bits_used: int | None = None) -> _Product | None:
    """Read a shift as a product. Where only `bits_used` of the result matter, the product may wrap above them."""
    count = shifted.args[1].constant if shifted.name in ("shr", "shr_round") else None
    if not count or not 0 < count < shifted.type.bits:
        return None
    value, mode = shifted.args[0], shifted.attr.mode if shifted.attr else "rtn"
    may_wrap = bits_used is not None and count + bits_used <= shifted.type.bits and mode in ("rtn", "rhu")
    if mode == "rtn" and value.name == "add" and value.args[1].constant == 1 << count - 1:
        if not (may_wrap or s.is_exact(value)):
            return None
        value, mode = value.args[0], "rhu"
    value, doublings = _undouble(s, value, may_wrap)
    product = source(s, value)
    if product.name != "mul" or not ((may_wrap and product is value) or s.is_exact(product)):
        return None
    (a, twice_a), (b, twice_b) = (_undouble(s, source(s, factor)) for factor in product.args)
    return _Product(a, b, count - doublings - twice_a - twice_b, mode)


def _high_half(s: Numbering, product: _Product, type: Type, saturate: bool) -> Op | None:
    """Return the product in a type that holds its factors, if it is one that chips have an instruction for."""
    a, b, frac, mode = product
    usual = type.bits - (mode != "rtn")
    if b.constant is not None and 0 < frac < usual and type.holds((b.constant << usual - frac,) * 2):
        b, frac = const(type, b.constant << usual - frac), usual
    if not type.holds(ranges.union(s.range_of(a), s.range_of(b))) or frac < type.bits - type.signed:
        return None
    if frac > type.bits and mode != "rtn":
        return None
    how = Rounding(mode, saturate, min(frac, type.bits))
    high = s.binary("mul_fix", recast(s, a, type), recast(s, b, type), how)
    return high if frac <= type.bits else s.shr(high, min(frac - type.bits, type.bits - 1))


def _needs_wide_lanes(s: Numbering, product: _Product, bits: int) -> bool:
    corners = [x * y for x in s.range_of(product.a) for y in s.range_of(product.b)]
    return max(corners) - min(corners) >= 1 << bits and product.frac < 2 * bits


@rule("convert(shifted := shr(p, N))", "convert(shifted := shr_round(p, N))")
def narrowed_product(s: Numbering, op: Op, shifted: Op, p: Op, N: int) -> Op | None:
    if not op.type.is_int:
        return None
    saturate, bits = op.attr.saturate, max(op.type.bits, 16)
    product = _product(s, shifted, None if saturate else op.type.bits) if 2 * bits <= p.type.bits else None
    if not product or not _needs_wide_lanes(s, product, bits):
        return None
    for type in (op.type.as_int(signed, bits) for signed in (True, False)):
        if (not saturate or type.holds(op.type.range)) and (high := _high_half(s, product, type, saturate)):
            return s.convert(high, op.type, saturate=saturate)
    return None


@rule("shr(p, N)", "shr_round(p, N)")
def product_left_wide(s: Numbering, op: Op, p: Op, N: int) -> Op | None:
    """Only the two forms on 16 bits that pay for being extended again."""
    product = _product(s, op) if op.type.bits > 16 else None
    if not product or product.mode not in ("rtn", "rhu") or not _needs_wide_lanes(s, product, 16):
        return None
    for type in (op.type.as_int(signed, 16) for signed in (True, False)):
        high = _high_half(s, product, type, saturate=False) if type.holds(op.range) else None
        how = high and (high.attr or high.args[0].attr)
        if high and how in (Rounding("rtn", frac=16), Rounding("rhu", frac=15)):
            return s.convert(high, op.type)
    return None


def _tests_overflow(s: Numbering, tests: list[Op], product: Op) -> bool:
    """Only MIN * MIN overflows, and only it gives MIN. The tests are equalities that must say just that."""
    a, b = product.args
    lowest = const(product.type, product.type.min)
    values = [a, b, lowest] if len(tests) == 2 else [product, lowest]
    links = set()
    for test in tests:
        ends = [next((i for i, value in enumerate(values) if same(s, arg, value)), None) for arg in test.args]
        if None in ends or ends[0] == ends[1]:
            return False
        links.add(frozenset(ends))
    return len(links) == len(tests)


@rule("select(and_(p := eq(w, x), q := eq(y, z)), K, result)", "select(p := eq(w, x), K, result)")
@rule("select(or_(p := ne(w, x), q := ne(y, z)), result, K)", "select(p := ne(w, x), result, K)")
def mended_product(s: Numbering, op: Op, K: int, result: Op, p: Op, q: Op | None = None, **_sides: Op) -> Op | None:
    product = source(s, result)
    type = product.type
    if product.name != "mul_fix" or not type.signed or (product.attr.frac, K) != (type.bits - 1, type.max):
        return None
    if not _tests_overflow(s, [p, q] if q else [p], product):
        return None
    return recast(s, s.emit("mul_fix", type, product.args, product.attr._replace(saturate=True)), op.type)
