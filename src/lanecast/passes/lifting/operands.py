"""Questions that the rules ask about operands."""

from ...analysis import ranges
from ...ir import Op, Range, Type
from ..numbering import Numbering

_KEEP_THEIR_WIDTH = frozenset({"min", "max", "and", "or", "xor", "shr", "splat", "shuffle", "select"})


def source(s: Numbering, op: Op) -> Op:
    """Look through splats, and through conversions that keep the value."""
    while op.name == "splat" or (op.resizes and op.type.holds(s.range_of(op.args[0]))):
        op = op.args[0]
    return op


def same(s: Numbering, a: Op, b: Op) -> bool:
    return source(s, a) is source(s, b) or (a.constant is not None and a.constant == b.constant)


def other_operand(s: Numbering, op: Op, name: str, known: Op) -> Op | None:
    """Return `x` where `op` is a commutative operation on `known` and `x`, in any type that keeps its value."""
    op = source(s, op)
    pairs = (op.args, op.args[::-1]) if op.name == name else ()
    return next((other for one, other in pairs if same(s, one, known)), None)


def recast(s: Numbering, op: Op, type: Type) -> Op:
    return s.splat(s.convert(op, type), type)


def bits_at_hand(op: Op, depth: int = 3) -> int:
    """Return how wide a value's lanes will be once C's promotions are undone. Fewer bits would cost a pack."""
    if op.name == "const":
        return 8
    if op.resizes:
        return min(op.type.bits, max(op.args[0].type.bits, 8))
    if depth and op.name in _KEEP_THEIR_WIDTH:
        return max(bits_at_hand(arg, depth - 1) for arg in op.args[op.name == "select" :])
    return op.type.bits


def type_at_hand(s: Numbering, shape: Type, *operands: Op) -> Type:
    """Return the narrowest type that holds all the operands and is free to convert to, or else the first's."""
    values, bits = ranges.union(*map(s.range_of, operands)), max(map(bits_at_hand, operands))
    while bits < operands[0].type.bits and not shape.as_int(values[0] < 0, bits).holds(values):
        bits *= 2
    return shape.as_int(values[0] < 0, bits) if bits < operands[0].type.bits else shape.with_lane(operands[0].type)


def peel(op: Op, values: Range) -> Op | None:
    """Look through wrapping conversions, to an operation that gives `op` wherever its exact result is in `values`."""
    bits = op.type.bits
    while op.type.bits >= bits or op.type.holds(values):
        if not op.resizes or op.attr.saturate:
            return op
        op = op.args[0]
    return None


def is_difference(s: Numbering, op: Op, a: Op, b: Op) -> bool:
    """Return whether `op` is `a - b`, wrapped to its type, wherever `a >= b`."""
    inner = peel(op, (0, s.range_of(a)[1] - s.range_of(b)[0]))
    if inner is None or inner.name not in ("add", "sub"):
        return False
    x, y = inner.args
    if inner.name == "add":
        return b.constant is not None and y.constant == y.type.wrap(-b.constant) and same(s, x, a)
    if x.constant == 0 and y.name == "sub":
        y, x = y.args
    return same(s, x, a) and same(s, y, b)
