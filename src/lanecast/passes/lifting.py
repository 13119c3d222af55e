"""Lifts plain integer code to fixed-point operations, before narrowing would destroy the patterns."""

from ..analysis import ranges
from ..ir import Op, Rounding, Type
from .algebra import ALGEBRA
from .numbering import Numbering
from .patterns import RuleSet

rule = LIFTING = RuleSet(ALGEBRA)


def _is_extension(op: Op) -> bool:
    return op.name == "convert" and op.args[0].type.is_int and op.type.holds(op.args[0].range)


def _narrow_type(s: Numbering, wide: Type, *operands: Op) -> Type | None:
    """Return the type, of at most half the width, that some operand was extended from and that holds them all."""
    sources = [op.args[0] if op.name == "splat" else op for op in operands]
    if not all(_is_extension(op) or op.name == "const" for op in sources):
        return None
    values = ranges.union(*map(s.range_of, operands))
    found = [op.args[0].type for op in sources if op.name != "const"]
    fitting = [type for type in found if 8 <= type.bits <= wide.bits // 2 and type.holds(values)]
    return wide.with_lane(fitting[0]) if fitting else None


@rule("convert(min(max(a, L), H))", "convert(min(a, H))", "convert(max(a, L))")
def saturating_narrow(s: Numbering, op: Op, a: Op, L: int | None = None, H: int | None = None) -> Op | None:
    low, high = s.range_of(a)
    type = op.type
    if not type.is_int or type.bits >= a.type.bits:
        return None
    clamps_low = type.min == L if L is not None else low >= type.min
    clamps_high = type.max == H if H is not None else high <= type.max
    return s.convert(a, type, saturate=True) if clamps_low and clamps_high else None


@rule("convert(total := add(a, b))", "convert(total := sub(a, b))")
def saturating_sum(s: Numbering, op: Op, total: Op, a: Op, b: Op) -> Op | None:
    type = op.type
    if not (type.is_int and op.attr.saturate and ranges.cannot_wrap(total)) or type.bits >= total.type.bits:
        return None
    name = f"{total.name}_sat"
    if name == "add_sat" and (b.constant or 0) < type.min:
        name, b = "sub_sat", s.neg(b)
    if not type.holds(ranges.union(s.range_of(a), s.range_of(b))):
        return None
    return s.binary(name, s.convert(a, type), s.convert(b, type))


@rule("convert(shr(total := add(mul(a, b), R), N))", "convert(shr(total := mul(a, b), N))")
def fixed_point_multiply(s: Numbering, op: Op, total: Op, a: Op, b: Op, N: int, R: int = 0) -> Op | None:
    type = _narrow_type(s, total.type, a, b)
    product = total.args[0] if R else total
    if not type or type.bits != op.type.bits or not op.type.is_int or (op.attr.saturate and type is not op.type):
        return None
    if R not in (0, 1 << N >> 1) or not type.bits - 1 <= N <= type.bits or type.bits < 16:
        return None
    if not (ranges.cannot_wrap(total) and ranges.cannot_wrap(product)):
        return None
    how = Rounding("rhu" if R else "rtn", op.attr.saturate, N)
    return s.convert(s.binary("mul_fix", s.convert(a, type), s.convert(b, type), how), op.type)


@rule("shr(add(add(a, b), 1), 1)", "shr(add(a, b), 1)")
def average(s: Numbering, op: Op, a: Op, b: Op) -> Op | None:
    type = _narrow_type(s, op.type, a, b)
    if not type or type.bits > 16 or b.name == "const" or not ranges.cannot_wrap(op.args[0]):
        return None
    mode = "rhu" if op.args[0].args[1].name == "const" else "rtn"
    return s.convert(s.binary("average", s.convert(a, type), s.convert(b, type), Rounding(mode)), op.type)


@rule("abs(sub(a, b))")
def absolute_difference(s: Numbering, op: Op, a: Op, b: Op) -> Op | None:
    type = _narrow_type(s, op.type, a, b) if op.type.signed else None
    if not type:
        return None
    return s.convert(s.emit("abs_diff", type.as_int(signed=False), (s.convert(a, type), s.convert(b, type))), op.type)
