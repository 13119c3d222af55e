"""Identities that are always worth applying. Constants stand last in commutative operations, and last in a sum."""

from ..ir import BOOL, LEAVES, PURE, Op, const
from ..ir.narrow_formats import FLOAT_FORMATS
from .numbering import Numbering
from .patterns import RuleSet
from .shuffles import SHUFFLES

rule = ALGEBRA = RuleSet(SHUFFLES)
_MOST_TERMS = 128


@rule("add(a, 0)", "mul(a, 1)", "div(a, 1)", "or_(a, 0)", "xor(a, 0)", "shl(a, 0)", "shr(a, 0)", "shr_round(a, 0)")
@rule("and_(a, -1)", "and_(a, a)", "or_(a, a)", "min(a, a)", "max(a, a)", "neg(neg(a))")
def identity(_s: Numbering, _op: Op, a: Op) -> Op:
    return a


@rule("sub(a, a)", "xor(a, a)", "and_(a, xor(a, -1))")
def cancel(_s: Numbering, op: Op, a: Op) -> Op | None:
    return const(op.type, 0) if a.type.is_int else None


@rule("or_(a, -1)", "or_(a, xor(a, -1))")
def all_ones(_s: Numbering, op: Op, a: Op) -> Op:
    return const(a.type, -1)


@rule("sub(add(a, b), b)", "add(sub(a, b), b)")
def undo_sum(_s: Numbering, _op: Op, a: Op, b: Op) -> Op | None:
    return a if a.type.is_int else None


@rule("sub(a, K)")
def subtract_constant(s: Numbering, _op: Op, a: Op, K: int) -> Op:
    return s.add(a, -K)


@rule("add(add(a, J), K)", "mul(mul(a, J), K)", "and_(and_(a, J), K)", "or_(or_(a, J), K)", "xor(xor(a, J), K)")
@rule("min(min(a, J), K)", "max(max(a, J), K)")
def merge_constants(s: Numbering, op: Op, a: Op, J: int, K: int) -> Op:
    return s.binary(op.name, a, s.binary(op.name, const(op.type, J), K))


@rule("add(add(a, K), b)", "sub(add(a, K), b)")
def constant_last(s: Numbering, op: Op, a: Op, K: int, b: Op) -> Op | None:
    return None if b.name == "const" else s.add(s.binary(op.name, a, b), K)


@rule("sub(a, add(b, K))")
def subtract_sum(s: Numbering, _op: Op, a: Op, b: Op, K: int) -> Op:
    return s.sub(s.add(a, -K), b)


@rule("mul(add(a, J), K)")
def scale_address(s: Numbering, op: Op, a: Op, J: int, K: int) -> Op | None:
    return s.add(s.mul(a, K), J * K) if op.type.bits == 64 else None


@rule("and_(a, K)")
def needless_mask(s: Numbering, _op: Op, a: Op, K: int) -> Op | None:
    low, high = s.range_of(a)
    return a if low >= 0 and not ((1 << high.bit_length()) - 1) & ~K else None


@rule("shl(a, K)", "shr(a, K)")
def reduce_count(s: Numbering, op: Op, a: Op, K: int) -> Op | None:
    return None if 0 <= K < op.type.bits else s.binary(op.name, a, K % op.type.bits)


@rule("shr(shr(a, J), K)")
def merge_shifts(s: Numbering, op: Op, a: Op, J: int, K: int) -> Op | None:
    return s.shr(a, J + K) if op.type.bits > J + K else None


@rule("div(a, K)", "rem(a, K)")
def divide_by_power_of_two(s: Numbering, op: Op, a: Op, K: int) -> Op | None:
    if K <= 0 or K & K - 1 or s.range_of(a)[0] < 0:
        return None
    return s.shr(a, K.bit_length() - 1) if op.name == "div" else s.and_(a, K - 1)


@rule("min(a, b)", "max(a, b)")
def ordered_operands(s: Numbering, op: Op, a: Op, b: Op) -> Op | None:
    (a_low, a_high), (b_low, b_high) = s.range_of(a), s.range_of(b)
    smaller, larger = (a, b) if a_high <= b_low else (b, a) if b_high <= a_low else (None, None)
    return smaller if op.name == "min" else larger


@rule("min(a, total := add(x, y))", "max(a, total := add(x, y))")
def growing_sum(s: Numbering, op: Op, a: Op, total: Op, x: Op, y: Op) -> Op | None:
    """A sum of terms that are not negative is at least any of its earlier values."""
    earlier = total
    for _ in range(_MOST_TERMS):
        if not (earlier.name == "add" and earlier.type.is_int and s.is_exact(earlier)):
            return None
        earlier, term = earlier.args[::-1] if earlier.args[1] is a else earlier.args
        if s.range_of(term)[0] < 0:
            return None
        if earlier is a:
            return a if op.name == "min" else total
    return None


@rule("max(min(a, H), L)")
def clamp_low_first(s: Numbering, _op: Op, a: Op, H: int, L: int) -> Op:
    return s.clamp(a, L, H)


@rule("abs(a)")
def needless_abs(s: Numbering, op: Op, a: Op) -> Op | None:
    return a if op.type.is_int and s.range_of(a)[0] >= 0 else None


# Comparisons and selects


@rule("xor(c := lt(a, b), 1)", "xor(c := le(a, b), 1)", "xor(c := eq(a, b), 1)", "xor(c := ne(a, b), 1)")
def invert_comparison(s: Numbering, op: Op, c: Op, a: Op, b: Op) -> Op | None:
    if op.type.lane is not BOOL or (a.type.is_float and c.name in ("lt", "le")):
        return None
    return s.compare({"lt": "ge", "le": "gt", "eq": "ne", "ne": "eq"}[c.name], a, b)


@rule("ne(convert(c), 0)", "eq(convert(c), 0)", "ne(c, 0)", "eq(c, 0)")
def truth_of_bool(s: Numbering, op: Op, c: Op) -> Op | None:
    if c.type is not op.type or c.type.lane is not BOOL:
        return None
    return c if op.name == "ne" else s.not_(c)


@rule("ne(select(c, J, K), N)", "eq(select(c, J, K), N)", "lt(select(c, J, K), N)")
def compare_choice(s: Numbering, op: Op, c: Op, J: int, K: int, N: int) -> Op | None:
    type = op.args[0].type
    outcomes = [s.compare(op.name, const(type, value), N) for value in (J, K)]
    return s.select(c, *outcomes) if op.type.lane is BOOL else None


@rule(*(f"{name}({sides})" for name in ("lt", "le") for sides in ("div(sub(a, b), K), N", "N, div(sub(a, b), K)")))
def compare_distance(s: Numbering, op: Op, a: Op, b: Op, K: int, N: int) -> Op | None:
    """Compare two pointers' distance in bytes, and not in elements, so that a loop can count it."""
    is_below = op.args[0].name == "div"
    quotient = N + ((op.name == "le") == is_below)
    least = quotient * K if quotient > 0 else (quotient - 1) * K + 1  # The least distance with that quotient.
    if K <= 0 or not a.type.is_int or not a.type.holds((least, least)):
        return None
    return s.lt(s.sub(a, b), least) if is_below else s.le(least, s.sub(a, b))


@rule("and_(convert(a), convert(b))", "or_(convert(a), convert(b))", "xor(convert(a), convert(b))")
def logic_on_bools(s: Numbering, op: Op, a: Op, b: Op) -> Op | None:
    return s.convert(s.binary(op.name, a, b), op.type) if a.type.lane is b.type.lane is BOOL else None


@rule("select(c, a, b)")
def plain_select(s: Numbering, op: Op, c: Op, a: Op, b: Op) -> Op | None:
    if a is b or c.constant in (0, c.type.wrap(-1)):
        return b if c.constant == 0 else a
    if op.type.lane is not BOOL:
        return None
    if a.constant is not None:
        return s.or_(c, b) if a.constant else s.and_(s.not_(c), b)
    if b.constant is not None:
        return s.or_(s.not_(c), a) if b.constant else s.and_(c, a)
    return None


@rule("select(xor(c, -1), a, b)")
def swap_arms(s: Numbering, _op: Op, c: Op, a: Op, b: Op) -> Op:
    return s.select(c, b, a)


@rule("select(lt(x, y), a, b)", "select(le(x, y), a, b)")
def select_to_min_max(s: Numbering, op: Op, x: Op, y: Op, a: Op, b: Op) -> Op | None:
    if not op.type.is_int or {a, b} != {x, y}:
        return None
    return s.min(x, y) if a is x else s.max(x, y)


@rule("select(lt(a, 0), sub(0, a), a)", "select(le(a, 0), sub(0, a), a)")
@rule("select(lt(0, a), a, sub(0, a))", "select(le(0, a), a, sub(0, a))", "max(a, sub(0, a))")
def select_to_abs(s: Numbering, op: Op, a: Op) -> Op | None:
    return s.unary("abs", a) if op.type.signed else None


@rule("any(splat(c))")
def any_of_splat(_s: Numbering, op: Op, c: Op) -> Op | None:
    return c if c.type is op.type else None


# Conversions


@rule("convert(a)")
def needless_saturation(s: Numbering, op: Op, a: Op) -> Op | None:
    if op.type is a.type:
        return a
    return s.convert(a, op.type) if a.type.is_int and op.attr.saturate and op.type.holds(s.range_of(a)) else None


@rule("convert(inner := convert(a))")
def merge_conversions(s: Numbering, op: Op, inner: Op, a: Op) -> Op | None:
    if not (a.type.is_int and inner.type.is_int):
        return None
    if op.type.is_float:
        return None  # Targets convert from 32 bits best, whatever the source.
    if inner.type.holds(s.range_of(a)):
        return s.convert(a, op.type, saturate=op.attr.saturate)
    truncates = not op.attr.saturate and not inner.attr.saturate and op.type.bits <= inner.type.bits
    return s.convert(a, op.type) if truncates else None


@rule("convert(add(wide := convert(a), b))")
def step_in_own_type(s: Numbering, op: Op, wide: Op, a: Op, b: Op) -> Op | None:
    """`i += get_global_size(0)` on an `int` stays a counter."""
    is_round_trip = a.type is op.type and op.type.is_int and b.type.is_int and op.type.bits == 32 < b.type.bits
    is_plain = is_round_trip and not (op.attr.saturate or wide.attr.saturate)
    return s.add(a, s.convert(b, op.type)) if is_plain and _is_of_leaves(b) else None


def _is_of_leaves(value: Op, depth: int = 4) -> bool:
    """Return whether it is like `get_local_size(0) * get_num_groups(0)`, which no trip of a loop can change."""
    if depth and value.name in ("convert", "mul", "shl"):
        return all(_is_of_leaves(arg, depth - 1) for arg in value.args)
    return value.name in LEAVES


@rule("astype(a)")
def plain_astype(s: Numbering, op: Op, a: Op) -> Op | None:
    if a.name == "astype":
        return s.astype(a.args[0], op.type)
    return s.convert(a, op.type) if op.type.is_int and a.type.is_int and a.type.with_lane(op.type) is op.type else None


@rule("code_of(value := decode(code))")
def same_code(s: Numbering, op: Op, value: Op, code: Op) -> Op | None:
    is_same = value.attr == op.attr and op.type is code.type
    return s.and_(code, (1 << FLOAT_FORMATS[op.attr].bits) - 1) if is_same else None


@rule("add_sat(a, b)", "sub_sat(a, b)")
def cannot_saturate(s: Numbering, op: Op, a: Op, b: Op) -> Op | None:
    return s.binary(op.name[:3], a, b) if s.is_exact(op) else None


def _on_splats(s: Numbering, op: Op, **_operands: Op) -> Op | None:
    if not op.type.is_vector or not all(arg.name == "splat" or arg.constant is not None for arg in op.args):
        return None
    scalars = tuple([s.extract(arg, 0) for arg in op.args])
    return s.splat(s.emit(op.name, op.type.lane, scalars, op.attr), op.type)


for _name, _definition in PURE.items():
    if not _definition.whole and _definition.shape not in ("compare", "decode_pair"):
        rule(
            f"{_name}_(splat(a))",
            *[f"{_name}_(K, splat(a))"] * (_definition.arity == 2 and not _definition.commutative),
        )(_on_splats)
