"""Finds the rounding that the source spells out. The ideal kernel does not round, so it must leave that out too."""

from ...ir import PURE, Construct, Op, incoming, jumps_by_label
from .formulas import Formula
from .notes import Notes

ALWAYS, UNLESS_ZERO = "always", "unless zero"
_DEEPEST = 8


class RoundingByHand:
    def __init__(self, function: Construct, notes: Notes) -> None:
        self.notes, self.jumps = notes, jumps_by_label(function.body)

    def offset(self, formula: Formula) -> int:
        """In `(x + 128) >> 8` the 128 is part of the rounding. So it is if it started the sum."""
        if not _cuts_off(formula) or not (divisor := formula.operands[1].constant):
            return 0
        half = (1 << divisor if formula.step.what == "shr" else divisor) // 2
        return half * any(term.constant == half for term in self._terms(formula.operands[0]))

    def half_added(self, formula: Formula) -> str | None:
        """Say whether half a step is added for a divisor or a count that is no constant: `ALWAYS`, or `UNLESS_ZERO`."""
        if not _cuts_off(formula) or formula.operands[1].constant is not None:
            return None
        for term in self._terms(formula.operands[0]):
            halved = self._first_of(term, "shr", 1) or self._first_of(term, "div", 2)
            power = self.notes.maker(halved or term)
            if formula.step.what == "div" and are_alike(halved, formula.operands[1]):
                return UNLESS_ZERO  # (x + n / 2) / n
            if formula.step.what == "shr" and power and power.step.what == "shl" and power.operands[0].constant == 1:
                count = _unmasked(power.operands[1])
                if are_alike(count if halved else self._first_of(count, "sub", 1), _unmasked(formula.operands[1])):
                    return ALWAYS if halved else UNLESS_ZERO  # (x + (1 << n) / 2) >> n, or (x + (1 << n - 1)) >> n
        return None

    def before_increment(self, formula: Formula) -> Op | None:
        """Return the `x >> n` or `x / n` to which a step adds 0 or 1, depending on some bits of `x` or a remainder."""
        for quotient, bit in (formula.operands, formula.operands[::-1]) if formula.step.what == "add" else ():
            maker = self.notes.maker(quotient)
            if maker and _cuts_off(maker) and self._is_a_bit(bit):
                parts = (op for op in _sources(bit) if op.name in ("and", "rem"))
                if any(are_alike(op, maker.operands[0]) for part in parts for op in _sources(part)):
                    return quotient
        return None

    def _first_of(self, value: Op, what: str, second: int) -> Op | None:
        maker = self.notes.maker(value)
        return maker.operands[0] if maker and maker.step.what == what and maker.operands[1].constant == second else None

    def _terms(self, total: Op) -> list[Op]:
        """Return all that may have been added up to make a value."""
        found = {total: None}
        for op in (pending := [total]):
            maker = self.notes.makers.get(op)
            if maker and maker.step.what in ("add", "sub", "mad"):
                terms = {"add": maker.operands, "sub": maker.operands[:1], "mad": maker.operands[2:]}[maker.step.what]
            else:
                terms = incoming(op, self.jumps) if op.name in ("param", "result") else [_bare(op)]
            pending += [term for term in terms if term not in found]
            found |= dict.fromkeys(terms)
        return pending

    def _is_a_bit(self, value: Op) -> bool:
        value = _bare(value)
        cases = incoming(value, self.jumps) if value.name == "result" else [value]
        return all(case.type.bits == 1 or (case.range[0] >= 0 and case.range[1] <= 1) for case in cases)


def _sources(value: Op) -> set[Op]:
    """Return the values from which one is computed or chosen in a few steps."""
    found = {value}
    for _ in range(_DEEPEST):
        found |= {x for op in found for x in (op.attr.args if op.name == "result" else op.args * (op.name in PURE))}
    return found


def _cuts_off(formula: Formula) -> bool:
    what, result, _, mode, *_ = formula.step
    is_plain = not (formula.is_from_floats or result.is_fixed or result.is_float)
    return what in ("shr", "div") and is_plain and mode in ("rtn", "rtz")


def _bare(op: Op) -> Op:
    return _bare(op.args[0]) if op.resizes or op.name == "splat" else op


def _unmasked(count: Op) -> Op:
    count = _bare(count)
    return _unmasked(count.args[0]) if count.name == "and" and count.args[1].name == "const" else count


def are_alike(one: Op | None, other: Op, depth: int = _DEEPEST) -> bool:
    """In a flat kernel, an expression that is written twice is two values."""
    if not one or (one := _bare(one)) is (other := _bare(other)):
        return bool(one)
    is_repeatable = depth > 0 and one.name in (*PURE, "load", "const")
    if not is_repeatable or (one.name, one.attr, len(one.args)) != (other.name, other.attr, len(other.args)):
        return False
    return all(are_alike(x, y, depth - 1) for x, y in zip(one.args, other.args, strict=True))
