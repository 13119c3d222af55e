"""Saturating narrows, sums and differences."""

from itertools import product

from ...analysis import ranges
from ...ir import Op, Range, Type, const
from ..numbering import Numbering
from ..patterns import RuleSet
from .cases import Case, signs
from .clamps import passed_through
from .operands import bits_at_hand, is_difference, other_operand, peel, recast, same, source, type_at_hand

rule = SATURATION = RuleSet()


def _fused(s: Numbering, a: Op, type: Type) -> Op | None:
    """Return `a`, clamped to a narrower type, if one saturating operation in that type gives it."""
    result = s.convert(a, type, saturate=True)
    return result if result.name != "convert" and ranges.saturates(result) else None


@rule("convert(min(max(a, L), H))", "convert(min(a, H))", "convert(max(a, L))")
def saturating_narrow(s: Numbering, op: Op, a: Op, L: int | None = None, H: int | None = None) -> Op | None:
    """Limits inside the new type are applied after narrowing, to fewer registers."""
    if not op.type.is_int or not 8 <= op.type.bits < a.type.bits:
        return None
    low, high = s.range_of(op.args[0])
    if op.attr.saturate:
        low, high = op.type.clamp(low), op.type.clamp(high)
    type = op.type if op.type.holds((low, high)) else op.type.as_int(not op.type.signed)
    if not type.holds((low, high)) or type.holds(s.range_of(a)):
        return None
    narrowed = s.convert(a, type, saturate=True)
    clamped = s.clamp(narrowed, low, high)
    packs_cheaply = a.type.signed and a.type.bits <= 32
    return s.convert(clamped, op.type) if clamped is narrowed or packs_cheaply or _fused(s, a, type) else None


@rule("min(max(a, L), H)", "min(a, H)", "max(a, L)")
def saturation_left_wide(s: Numbering, op: Op, a: Op, L: int | None = None, H: int | None = None) -> Op | None:
    (least, greatest), limits = s.range_of(a), op.range
    for bits, signed in product((8, 16, 32), (False, True)):
        type = op.type.as_int(signed, bits)
        if bits < op.type.bits and limits == (type.clamp(least), type.clamp(greatest)) != (least, greatest):
            fused = _fused(s, a, type)
            return fused and s.convert(fused, op.type)
    return None


@rule("convert(total := add(a, b))", "convert(total := sub(a, b))")
def saturating_sum(s: Numbering, op: Op, total: Op, a: Op, b: Op) -> Op | None:
    type, name = op.type, f"{total.name}_sat"
    if not (type.is_int and op.attr.saturate and 8 <= type.bits < total.type.bits and s.is_exact(total)):
        return None
    if name == "add_sat" and (b.constant or 0) < type.min:
        name, b = "sub_sat", s.neg(b)

    def narrowed(term: Op) -> Op | None:
        if type.holds(s.range_of(term)):
            return s.convert(term, type) if bits_at_hand(term) <= type.bits else None
        # Where nothing is negative, a sum that has saturated stays so.
        stays = name == "add_sat" and min(s.range_of(a)[0], s.range_of(b)[0]) >= 0
        return _fused(s, term, type) if stays and s.range_of(term)[1] <= 3 * type.max else None

    x = narrowed(a)
    y = x and narrowed(b)
    return s.binary(name, x, y) if x and y else None


@rule("convert(mul(a, 2))", "convert(shl(a, 1))")
def saturating_double(s: Numbering, op: Op, a: Op) -> Op | None:
    if not (op.type.is_int and op.attr.saturate and op.type.holds(s.range_of(a)) and s.is_exact(op.args[0])):
        return None
    return s.binary("add_sat", *[s.convert(a, op.type)] * 2) if bits_at_hand(a) <= op.type.bits else None


def _unsigned(s: Numbering, op: Op, name: str, a: Op, b: Op) -> Op | None:
    if min(s.range_of(a)[0], s.range_of(b)[0]) < 0:
        return None
    type = type_at_hand(s, op.type, a, b).as_int(signed=False)
    return s.convert(s.binary(name, recast(s, a, type), recast(s, b, type)), op.type)


@rule("sub(x, y)")
def difference_from_limit(s: Numbering, op: Op, x: Op, y: Op) -> Op | None:
    """`max(a, b) - b` and `a - min(a, b)`"""
    if (a := other_operand(s, x, "max", y)) is not None:
        return _unsigned(s, op, "sub_sat", recast(s, a, op.type), y)
    b = other_operand(s, y, "min", x)
    return b and _unsigned(s, op, "sub_sat", x, recast(s, b, op.type))


@rule("add(max(a, L), K)")
def difference_from_constant(s: Numbering, op: Op, a: Op, L: int, K: int) -> Op | None:
    return _unsigned(s, op, "sub_sat", a, const(op.type, L)) if op.type.wrap(-L) == K else None


@rule("select(lt(x, y), a, b)", "select(le(x, y), a, b)")
def guarded_difference(s: Numbering, op: Op, x: Op, y: Op, a: Op, b: Op) -> Op | None:
    """`x > y ? x - y : 0`"""
    if not (op.type.is_int and x.type.is_int):
        return None
    for difference, zero, larger, smaller in (a, b, y, x), (b, a, x, y):
        if zero.constant == 0 and is_difference(s, difference, larger, smaller):
            return _unsigned(s, op, "sub_sat", larger, smaller)
    return None


def _is_room_above(s: Numbering, room: Op, term: Op, top: int) -> bool:
    """Return whether `room` is `top - term`."""
    inner = source(s, room)
    if inner.name == "xor" and inner.args[1].constant == top:
        return same(s, inner.args[0], term)
    if term.constant is not None:
        return room.constant == top - term.constant
    return inner.name == "sub" and inner.args[0].constant == top and same(s, inner.args[1], term)


def _addends(s: Numbering, total: Op, type: Type) -> list[tuple[Op, Op]]:
    """Return, in both orders, two values of an unsigned type that `total` is the sum of wherever that fits it."""
    inner = peel(total, type.range)
    if not inner or inner.name != "add" or not type.holds(ranges.union(*map(s.range_of, inner.args))):
        return []
    a, b = inner.args
    return [(a, b), (b, a)]


@rule("select(lt(x, y), K, total)", "select(le(y, x), total, K)")
def guarded_unsigned_sum(s: Numbering, op: Op, x: Op, y: Op, K: int, total: Op) -> Op | None:
    """`a > MAX - b ? MAX : a + b`, and `sum < a ? MAX : sum` where the sum has wrapped."""
    bits = K.bit_length()
    if not x.type.is_int or bits not in (8, 16, 32, 64) or K & K + 1:
        return None
    type = op.type.as_int(False, bits)
    has_wrapped = source(s, x) is source(s, total) and source(s, x).type is type
    for a, b in _addends(s, total, type):
        if same(s, y, a) and (has_wrapped or _is_room_above(s, x, b, K)):
            return s.convert(s.binary("add_sat", recast(s, a, type), recast(s, b, type)), op.type)
    return None


@rule("add(a, min(b, room))")
def sum_within_room(s: Numbering, op: Op, a: Op, b: Op, room: Op) -> Op | None:
    """`a + min(b, MAX - a)`"""
    type = type_at_hand(s, op.type, a, b)
    return _unsigned(s, op, "add_sat", a, b) if not type.signed and _is_room_above(s, room, a, type.max) else None


def _overlap(a: Range, b: Range, shift: int) -> bool:
    return a[0] + shift <= b[1] and b[0] <= a[1] + shift


def _mends_overflow(s: Numbering, op: Op, total: Op) -> bool:
    """Try every sign of the operands and of their wrapped sum."""
    (a, b), type = total.args, total.type
    for sign_a, sign_b in product(signs(s, a), signs(s, b)):
        exact = ranges.exact(total, [sign_a, sign_b])
        assert exact
        for sign, carry in product(signs(s, total), (-1, 1, 0)):
            if _overlap(exact, sign, carry << type.bits):
                case = Case(s, {a: sign_a, b: sign_b, total: sign})
                if not (case.value(op) == type.range[carry < 0] if carry else case.is_just(op, total)):
                    return False
    return True


@rule("select(c, a, b)")
def guarded_signed_sum(s: Numbering, op: Op, c: Op, a: Op, b: Op) -> Op | None:
    """A wrapping sum whose overflow is found from the signs, as in the basic operators of speech codecs."""
    for total in dict.fromkeys(passed_through(a, depth=1) + passed_through(b, depth=1)):
        is_candidate = total.name in ("add", "sub") and total.type is op.type and op.type.signed
        if is_candidate and not s.is_exact(total) and _mends_overflow(s, op, total):
            return s.binary(f"{total.name}_sat", *total.args)
    return None
