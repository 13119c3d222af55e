"""Averages and absolute differences."""

from ...ir import Op, Rounding
from ..numbering import Numbering
from ..patterns import RuleSet
from .operands import is_difference, other_operand, recast, same, source, type_at_hand

rule = AVERAGES = RuleSet()


def _average(s: Numbering, op: Op, a: Op, b: Op, mode: str) -> Op:
    type = type_at_hand(s, op.type, a, b)
    return s.convert(s.binary("average", recast(s, a, type), recast(s, b, type), Rounding(mode)), op.type)


@rule("shr(add(total := add(a, b), 1), 1)", "shr(total := add(a, b), 1)")
def halved_sum(s: Numbering, op: Op, total: Op, a: Op, b: Op) -> Op | None:
    """Worth it where the sum needs wider lanes than its terms."""
    rounds_up = total is not op.args[0]
    if b.name == "const" or not (s.is_exact(total) and s.is_exact(op.args[0])):
        return None
    type = type_at_hand(s, op.type, a, b)
    return None if type.holds(s.range_of(op.args[0])) else _average(s, op, a, b, "rhu" if rounds_up else "rtn")


@rule("add(and_(a, b), shr(xor(a, b), 1))", "add(add(shr(a, 1), shr(b, 1)), and_(and_(a, b), 1))")
def average_down_by_bits(s: Numbering, op: Op, a: Op, b: Op) -> Op:
    return _average(s, op, a, b, "rtn")


@rule("sub(or_(a, b), shr(xor(a, b), 1))", "add(add(shr(a, 1), shr(b, 1)), and_(or_(a, b), 1))")
def average_up_by_bits(s: Numbering, op: Op, a: Op, b: Op) -> Op:
    return _average(s, op, a, b, "rhu")


@rule("add(a, shr(gap := sub(b, a), 1))", "add(a, shr(add(gap := sub(b, a), 1), 1))")
def halfway(s: Numbering, op: Op, a: Op, b: Op, gap: Op) -> Op | None:
    halved = op.args[op.args[0] is a].args[0]
    if not (s.is_exact(gap) and s.is_exact(halved)) or type_at_hand(s, op.type, a, b).bits == op.type.bits:
        return None
    return _average(s, op, a, b, "rtn" if halved is gap else "rhu")


def _abs_diff(s: Numbering, op: Op, a: Op, b: Op) -> Op:
    type = type_at_hand(s, op.type, a, b)
    return s.convert(s.emit("abs_diff", type.as_int(signed=False), (recast(s, a, type), recast(s, b, type))), op.type)


@rule("abs(x)")
def size_of_difference(s: Numbering, op: Op, x: Op) -> Op | None:
    """Worth it where the difference needs wider lanes than its terms."""
    gap = source(s, x)
    if gap.name not in ("add", "sub") or not (op.type.signed and gap.type.signed and s.is_exact(gap)):
        return None
    a, b = gap.args
    if gap.name == "add":
        if not gap.type.min < (b.constant or 0) < 0:
            return None
        b = s.neg(b)
    return None if type_at_hand(s, op.type, a, b).as_int(True).holds(s.range_of(gap)) else _abs_diff(s, op, a, b)


@rule("sub(x, y)")
def larger_less_smaller(s: Numbering, op: Op, x: Op, y: Op) -> Op | None:
    larger = source(s, x)
    other = other_operand(s, y, "min", larger.args[0]) if larger.name == "max" else None
    return _abs_diff(s, op, *larger.args) if other and same(s, other, larger.args[1]) else None


@rule("max(one := sub(a, b), other := sub(b, a))")
def larger_difference(s: Numbering, op: Op, one: Op, other: Op, a: Op, b: Op) -> Op | None:
    return _abs_diff(s, op, a, b) if s.is_exact(one) and s.is_exact(other) else None


@rule("or_(x, y)", "add(x, y)")
def both_saturated_differences(s: Numbering, op: Op, x: Op, y: Op) -> Op | None:
    x, y = source(s, x), source(s, y)
    is_pair = x.name == y.name == "sub_sat" and x.args == y.args[::-1] and not x.type.signed
    return _abs_diff(s, op, *x.args) if is_pair else None


@rule("select(lt(x, y), a, b)", "select(le(x, y), a, b)")
def guarded_differences(s: Numbering, op: Op, x: Op, y: Op, a: Op, b: Op) -> Op | None:
    if op.type.is_int and x.type.is_int and is_difference(s, a, y, x) and is_difference(s, b, x, y):
        return _abs_diff(s, op, x, y)
    return None


@rule("average(a, b)", "abs_diff(a, b)")
def promoted_operands(s: Numbering, op: Op, a: Op, b: Op) -> Op | None:
    if type_at_hand(s, op.type, a, b).bits == op.type.bits:
        return None
    return _average(s, op, a, b, op.attr.mode) if op.name == "average" else _abs_diff(s, op, a, b)
