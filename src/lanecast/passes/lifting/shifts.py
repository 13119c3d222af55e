"""Rounding shifts."""

from ...ir import BOOL, Op, Rounding
from ..numbering import Numbering
from ..patterns import RuleSet
from .cases import Case, signs
from .operands import bits_at_hand, recast, same, source

rule = SHIFTS = RuleSet()


def _shift(s: Numbering, a: Op, count: Op | int, mode: str) -> Op:
    return s.binary("shr_round", a, count, Rounding(mode))


def _is_power(s: Numbering, op: Op, count: Op, less: int = 0) -> bool:
    """Return whether `op` is `1 << count - less`."""
    op, count = source(s, op), source(s, count)
    if op.name != "shl" or op.args[0].constant != 1:
        return False
    given = source(s, op.args[1])
    if less:
        return given.name == "add" and given.args[1].constant == -less and same(s, given.args[0], count)
    return given is count


def _is_half(s: Numbering, bias: Op, count: Op) -> bool:
    (low, high), bias = s.range_of(count), source(s, bias)
    if low == high:
        return 0 < low < count.type.bits and bias.constant == 1 << low - 1
    if low < 0 or high >= min(count.type.bits, bias.type.bits) - 1:
        return False
    if bias.name == "shr" and bias.args[1].constant == 1:
        return _is_power(s, bias.args[0], count)
    return low > 0 and _is_power(s, bias, count, less=1)


@rule("shr(convert(a), K)")
def shift_before_changing_sign(s: Numbering, op: Op, a: Op, K: int) -> Op | None:
    keeps_value = a.type.is_int and a.type.bits == op.type.bits and op.type.holds(s.range_of(a))
    return s.convert(s.shr(a, K), op.type) if keeps_value else None


@rule("shr(min(a, L), K)", "shr(max(a, L), K)")
def shift_before_clamping(s: Numbering, op: Op, a: Op, L: int, K: int) -> Op | None:
    """Where the limit then becomes that of a narrower type."""
    limit = L >> K % op.type.bits
    is_usual = any(limit in op.type.as_int(signed, bits).range for signed in (True, False) for bits in (8, 16, 32))
    return s.binary(op.args[0].name, s.shr(a, K), limit) if is_usual and bits_at_hand(a) >= 32 else None


@rule("shr(total := add(a, half), n)")
def add_half_to_narrow_value(s: Numbering, op: Op, total: Op, a: Op, half: Op, n: Op) -> Op | None:
    """It was widened only to make room for the half."""
    is_narrow = bits_at_hand(a) < op.type.bits
    return _shift(s, a, n, "rhu") if is_narrow and _is_half(s, half, n) and s.is_exact(total) else None


@rule("convert(shifted := shr(total := add(a, half), n))")
def add_half_then_narrow(s: Numbering, op: Op, shifted: Op, total: Op, a: Op, half: Op, n: Op) -> Op | None:
    """Only where the half alone calls for wider lanes. If the result wraps, the plain sum can be narrowed as it is."""
    if not op.type.is_int or op.type.bits >= a.type.bits or not (_is_half(s, half, n) and s.is_exact(total)):
        return None
    values = s.range_of(a)
    fitting = (type for bits in (8, 16, 32, 64) if (type := a.type.as_int(values[0] < 0, bits)).holds(values))
    if next(fitting, a.type).holds(s.range_of(total)) or not (op.attr.saturate or op.type.holds(s.range_of(shifted))):
        return None
    return s.convert(_shift(s, a, n, "rhu"), op.type, saturate=op.attr.saturate)


@rule("add(shr(a, N), and_(shr(a, K), 1))")
def add_last_bit_out(s: Numbering, op: Op, a: Op, N: int, K: int) -> Op | None:
    return _shift(s, a, N, "rhu") if 0 <= K == N - 1 < op.type.bits - 1 else None


@rule("shr(total := add(shr(a, K), 1), 1)", "shr_round(shr(a, K), 1)")
def round_last_step(s: Numbering, op: Op, a: Op, K: int, total: Op | None = None) -> Op | None:
    rounds_up = s.is_exact(total) if total else op.attr.mode == "rhu"
    return _shift(s, a, K + 1, "rhu") if rounds_up and 0 <= K < op.type.bits - 1 else None


# A bias that depends on the sign


def _sign_tested(s: Numbering, op: Op, depth: int = 3) -> Op | None:
    """Return a value whose sign is looked at just before `op`."""
    if op.name in ("lt", "le") and op.args[0].type.signed:
        return next((source(s, x) for x, y in (op.args, op.args[::-1]) if y.constant in (-1, 0)), None)
    if op.name == "shr" and op.type.signed and op.args[1].constant == op.type.bits - 1:
        return source(s, op.args[0])
    inner = op.args if depth and op.name in ("add", "sub", "select", "convert", "and") else ()
    return next(filter(None, (_sign_tested(s, arg, depth - 1) for arg in inner)), None)


def _as_floor(case: Case, op: Op, x: Op, sign: int = 1) -> tuple[int, int] | None:
    """Return the bias and the count with which `sign * op` is `(x + bias) >> count` in this case."""
    op = case.resolve(op)
    if op.name == "sub" and op.args[0].constant == 0 and sign > 0 and case.range(op.args[1])[0] > op.type.min:
        return _as_floor(case, op.args[1], x, -1) if op.type.signed else None
    count = op.args[1].constant if op.name in ("shr", "shr_round", "div") else None
    if not count or count < 0 or (count & count - 1 if op.name == "div" else count >= op.type.bits):
        return None
    line = case.line(op.args[0], x)
    if not line or line.slope != sign:
        return None
    bias, (low, high) = line.offset, line.over(case.range(x))
    if op.name == "div":
        if low < 0 < high:
            return None
        bias, count = bias + (count - 1) * (low < 0), count.bit_length() - 1
    elif op.name == "shr_round":
        if op.attr.mode != "rhu":
            return None
        bias += 1 << count - 1
    return bias if sign > 0 else (1 << count) - 1 - bias, count


@rule("shr(a, K)", "div(a, K)", "select(a, p, q)")
def bias_by_sign(s: Numbering, op: Op, a: Op, **_others: object) -> Op | None:
    """`(x + (x < 0 ? -8 : 8)) / 16`, `x < 0 ? -((8 - x) >> 4) : (x + 8) >> 4`, and gemmlowp's nudge."""
    x = _sign_tested(s, a) if op.type.signed else None
    if not x or len(parts := signs(s, x)) < 3:
        return None
    negative, zero, positive = (Case(s, {x: part}) for part in parts)
    below = _as_floor(negative, op, x)
    above = below and _as_floor(positive, op, x)
    if not (below and above) or zero.value(op) != 0:
        return None
    (bias, count), type = above, op.type.with_bits(max(op.type.bits, x.type.bits))
    mode = {(bias, count): "rhu", (bias - 1, count): "rna"}.get(below)
    if not mode or not 0 < count < type.bits or bias != 1 << count - 1:
        return None
    return s.convert(_shift(s, recast(s, x, type), count, mode), op.type)


# Comparing the remainder, as in gemmlowp's RoundingDivideByPOT


@rule("select(c, add(a, 1), a)", "select(c, add(a, -1), a)")
def conditional_step(s: Numbering, op: Op, c: Op, a: Op) -> Op:
    """`if (c) a++` is `a + c`, which is no dearer, and is the form that the other rules know."""
    return s.add(a, s.select(c, op.args[1].args[1], 0))


def _is_mask(s: Numbering, mask: Op, count: Op) -> bool:
    """Return whether `mask` is `(1 << count) - 1`, with the count taken modulo its own type's bits."""
    bits, inner = count.type.bits, source(s, mask)
    if count.constant is not None:
        return mask.constant == (1 << count.constant % bits) - 1
    low, high = s.range_of(count)
    if inner.name != "add" or inner.args[1].constant != inner.type.wrap(-1):
        return False
    widths = {inner.type.bits, source(s, inner.args[0]).type.bits}
    return _is_power(s, inner.args[0], count) and (widths == {bits} or 0 <= low <= high < min(bits, *widths) - 1)


def _flag(op: Op, depth: int = 3) -> Op | None:
    """Return the comparison that a value is made from, if constants are all else that goes into it."""
    inputs = [arg for arg in op.args if arg.name != "const"]
    if op.type.lane is BOOL:
        return op if op.name in ("lt", "le") and op.args[0].type.is_int else None
    return _flag(inputs[0], depth - 1) if depth and len(inputs) == 1 else None


def _above_half_mask(s: Numbering, threshold: Op, mask: Op, case: Case) -> int | None:
    """Return `threshold - (mask >> 1)` in a case."""

    def is_half_mask(op: Op) -> bool:
        op = source(s, op)
        return op.name == "shr" and op.args[1].constant == 1 and same(s, op.args[0], mask)

    if mask.constant is not None:
        value = case.value(threshold)
        return None if value is None else value - (mask.constant >> 1)
    if threshold.name in ("add", "sub"):
        for half, extra in (threshold.args, threshold.args[::-1])[: 1 + (threshold.name == "add")]:
            if is_half_mask(half) and (value := case.value(extra)) in (-1, 0, 1):
                return value if threshold.name == "add" else -value
    return 0 if is_half_mask(threshold) else None


@rule("add(shr(a, n), extra)", "sub(shr(a, n), extra)")
def compare_remainder(s: Numbering, op: Op, a: Op, n: Op, extra: Op) -> Op | None:
    flag = _flag(extra)
    if not flag or flag.args[1].name != "and":
        return None
    steps = [Case(s, {flag: (truth, truth)}).value(extra) for truth in (0, 1)]
    threshold, remainder = flag.args
    mask = next((m for x, m in (remainder.args, remainder.args[::-1]) if x is a and _is_mask(s, m, n)), None)
    if not mask or steps != [0, op.type.wrap(1 if op.name == "add" else -1)]:
        return None
    x, at_tie = source(s, a), int(flag.name == "le")
    excess = [(part[0] < 0, _above_half_mask(s, threshold, mask, Case(s, {x: part}))) for part in signs(s, x)]
    if all(found == at_tie for _, found in excess):
        return _shift(s, a, n, "rhu")
    return _shift(s, a, n, "rna") if all(found == at_tie + is_negative for is_negative, found in excess) else None
