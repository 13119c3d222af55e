"""Brings every spelling of a clamp to `min(max(x, low), high)`. That suits addresses as well as data."""

from ...ir import Op, Range
from ..algebra import ALGEBRA
from ..numbering import Numbering
from ..patterns import RuleSet
from .cases import Case
from .operands import recast, same, source

rule = CLAMPS = RuleSet(ALGEBRA)


@rule("select(lt(x, y), a, b)", "select(le(x, y), a, b)")
def compared_in_another_type(s: Numbering, op: Op, x: Op, y: Op, a: Op, b: Op) -> Op | None:
    if not (op.type.is_int and x.type.is_int):
        return None
    if same(s, a, x) and same(s, b, y):
        return s.min(a, b)
    return s.max(a, b) if same(s, a, y) and same(s, b, x) else None


def passed_through(op: Op, depth: int = 5) -> list[Op]:
    """Return the integers that a choice may give unchanged, outermost first."""
    if op.name == "const" or not op.type.is_int or op.type.bits == 1:
        return []
    inner = op.args[op.name == "select" :] if depth and op.name in ("select", "convert", "min", "max") else ()
    return [op, *(value for arg in inner for value in passed_through(arg, depth - 1))]


def _tested(condition: Op, depth: int = 4) -> set[Op]:
    """Return the values that a condition compares with constants, and those that they come from one by one."""
    inputs = [arg for arg in condition.args if arg.name != "const"]
    if not depth or (len(inputs) > 1 and condition.args[0].type.bits > 1):
        return {condition}
    return {condition}.union(*(_tested(arg, depth - 1) for arg in inputs))


def _limits(s: Numbering, op: Op, x: Op, tested: Op, shift: int) -> Range | None:
    """What a choice gives for the least and the greatest `x` are its only possible limits. Check each case.

    `x` is `tested >> shift`.
    """
    (least, greatest), (start, stop) = s.range_of(x), s.range_of(tested)

    def case(first: int, last: int) -> Case:
        return Case(s, {tested: (max(first << shift, start), min((last + 1 << shift) - 1, stop)), x: (first, last)})

    if (least, greatest) != (start >> shift, stop >> shift):
        return None
    low, high = (case(end, end).value(op) for end in (least, greatest))
    if low is None or high is None or not least <= low < high <= greatest:
        return None
    # Each limit is a case of its own, since it may go either way, as in `x <= 0` and `x < 0`.
    for first, last, limit in (least, low - 1, low), (low, low, low), (high, high, high), (high + 1, greatest, high):
        if first <= last and case(first, last).value(op) != limit:
            return None
    for first, last in (low + 1, min(high - 1, -1)), (max(low + 1, 0), high - 1):
        if first <= last and not case(first, last).is_just(op, x):
            return None
    return low, high


@rule("select(c, a, b)")
def clamp_by_cases(s: Numbering, op: Op, c: Op, a: Op, b: Op) -> Op | None:
    """Nested `?:`, early returns, bit tricks such as `x & ~255 ? ~x >> 31 : x`, and `x > 65535 ? 255 : x >> 8`."""
    values = passed_through(a) + passed_through(b)
    tested = _tested(c) if values else ()
    for x in dict.fromkeys(source(s, value) for value in values):
        shift = x.args[1].constant if x.name == "shr" else None
        if x in tested:
            limits = _limits(s, op, x, x, 0)
        else:
            limits = _limits(s, op, x, x.args[0], shift % x.type.bits) if shift and x.args[0] in tested else None
        if limits:
            return recast(s, s.clamp(x, *limits), op.type)
    return None


@rule("sub(xor(a, sign := shr(a, K)), sign)", "xor(add(a, sign := shr(a, K)), sign)")
def abs_by_bits(s: Numbering, op: Op, a: Op, sign: Op, K: int) -> Op | None:
    return s.unary("abs", a) if op.type.signed and op.type.bits - 1 == K else None


@rule("and_(a, xor(shr(a, K), -1))")
def floor_by_bits(s: Numbering, op: Op, a: Op, K: int) -> Op | None:
    return s.max(a, 0) if op.type.signed and op.type.bits - 1 == K else None
