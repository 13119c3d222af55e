"""How much of each integer its users need. A sum that is only stored in 32 bits needs no more than those."""

from ....ir import COMPARISONS, I64, MODULAR, PURE, Construct, Op, Range, incoming, walk
from ....ir.notes import NOTES
from ..integers import INT, contains
from .bounds import Bounds

# A demand is a number of low bits, up to 64, or one of these.
CLAMPED = 65  # The value, but only as far as the ends of `i64`.
EXACT = 66

_PASS_VALUES_ON = frozenset({"min", "max", "select", "result", "param"})
_INSIDE_64_BITS = I64.min + 1, I64.max - 1


def verdict(op: Op, bounds: Bounds) -> int | None:
    """Return the value of a test on integers, if their ranges decide it."""
    low, high = bounds[op]
    return low if op.name in COMPARISONS and low == high and op.args[0].type.is_int else None


def demands(function: Construct, bounds: Bounds, with_watches: bool) -> dict[Op, int]:
    """A value that nothing needs is left out."""
    found: dict[Op, int] = {}
    pending: list[Op] = []

    def need(op: Op, demand: int) -> None:
        if op.type is not INT or (demand == CLAMPED and not _can_be_clamped(op, bounds[op])):
            demand = EXACT
        if (earlier := found.get(op, demand)) != demand:
            demand = EXACT if CLAMPED in (earlier, demand) else max(earlier, demand)
        if found.get(op) != demand:
            found[op] = demand
            pending.append(op)

    for op in walk(function.body):
        is_value = op.name in PURE or op.type is INT or op.name == "ratio"
        if op.name == "watch" and op.attr.what in NOTES:
            for arg in op.args:
                need(arg, 64)
        elif not is_value and op.name not in ("exit", "continue", "loop"):
            for arg in op.args if with_watches or op.name != "watch" or op.args[0].type is not INT else ():
                need(arg, EXACT)
    while pending:
        op = pending.pop()
        if op.name in ("result", "param") and op.attr.name != "call":
            for value in incoming(op, bounds.jumps):
                need(value, found[op])
        elif verdict(op, bounds) is None:
            for arg, demand in zip(op.args, _of_operands(op, found[op], bounds), strict=False):
                need(arg, demand)
    return found


def _can_be_clamped(op: Op, values: Range) -> bool:
    is_from_float = op.name == "convert" and op.args[0].type.is_float
    return (is_from_float or op.name in _PASS_VALUES_ON) and not I64.holds(values)


def low_bits_for_shift(op: Op, demand: int, bounds: Bounds) -> int:
    """Return how many bits of its operand a right shift needs."""
    bits = demand + bounds[op.args[1]][1]
    return bits if bits <= 64 else EXACT


def _of_operands(op: Op, demand: int, bounds: Bounds) -> list[int]:
    name, operands = op.name, [bounds[arg] for arg in op.args]
    if name == "convert" and op.type.is_int:
        if op.type is INT or (op.attr.saturate and not I64.holds(op.type.range)):
            return [EXACT]
        return [CLAMPED if op.attr.saturate else op.type.bits]
    if name in COMPARISONS:
        return [CLAMPED if contains(_INSIDE_64_BITS, other) else EXACT for other in operands[::-1]]
    if name in ("min", "max") and (demand == CLAMPED or contains(_INSIDE_64_BITS, bounds[op])):
        return [CLAMPED, CLAMPED]
    if name == "and" and op.type is INT:
        needs = [demand, demand]
        if masks := [(high.bit_length(), index) for index, (low, high) in enumerate(operands) if low >= 0]:
            bits, mask = min(masks)
            needs[1 - mask] = min(demand, max(bits, 1)) if bits <= 64 else demand
        return needs
    if name in ("shl", "shr") and op.type is INT:
        return [demand if name == "shl" else low_bits_for_shift(op, demand, bounds), EXACT]
    return [demand if name in MODULAR or name == "select" else EXACT] * len(operands)
