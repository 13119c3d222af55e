"""Reasoning by cases: what an expression comes to while some of its operands stay in given ranges.

This is how one rule covers every spelling of a clamp or of a rounding bias.
"""

from typing import NamedTuple

from ...analysis import ranges
from ...ir import PURE, Op, Range, evaluate
from ..numbering import Numbering

_DEPTH = 10


class Line(NamedTuple):
    slope: int
    offset: int

    def over(self, values: Range) -> Range:
        low, high = sorted(self.slope * value + self.offset for value in values)
        return low, high


class Case:
    def __init__(self, s: Numbering, given: dict[Op, Range]) -> None:
        self.s = s
        self.known = dict(given)
        self.oldest = min(op.serial for op in given)

    def range(self, op: Op, depth: int = _DEPTH) -> Range:
        if op not in self.known:
            is_open = depth and op.serial > self.oldest and op.name in PURE and op.type.is_int
            self.known[op] = self._derive(op, depth - 1) if is_open else self.s.range_of(op)
        return self.known[op]

    def _derive(self, op: Op, depth: int) -> Range:
        if op.name == "select" and (arm := self._arm(op, depth)):
            return self.range(arm, depth)
        operands = [self.range(arg, depth) for arg in op.args]
        if PURE[op.name].whole or any(low != high for low, high in operands):
            return ranges.infer(op, operands)
        (value,) = evaluate(op.name, op.type, op.args[0].type, op.attr, [(low,) for low, _ in operands])
        return value, value

    def _arm(self, select: Op, depth: int = _DEPTH) -> Op | None:
        return {(1, 1): select.args[1], (0, 0): select.args[2]}.get(self.range(select.args[0], depth))

    def value(self, op: Op) -> int | None:
        low, high = self.range(op)
        return low if low == high else None

    def resolve(self, op: Op) -> Op:
        """Look through the selects that this case decides, and the conversions that keep the value in it."""
        while True:
            if op.name == "select" and (arm := self._arm(op)):
                op = arm
            elif op.name in ("convert", "splat") and op.args[0].type.is_int and op.type.holds(self.range(op.args[0])):
                op = op.args[0]
            else:
                return op

    def line(self, op: Op, x: Op, depth: int = _DEPTH) -> Line | None:
        """Return `op` as a function of `x`, where that is a straight line."""
        if op is x:
            return Line(1, 0)
        if (value := self.value(op)) is not None:
            return Line(0, value)
        if not depth or op.serial < x.serial or not op.args or not op.args[-1].type.is_int:
            return None
        found = self._line(op, x, depth - 1)
        return found if found and op.type.holds(found.over(self.range(x))) else None

    def is_just(self, op: Op, x: Op) -> bool:
        line = self.line(op, x)
        return line is not None and all(line.slope * end + line.offset == end for end in self.range(x))

    def _line(self, op: Op, x: Op, depth: int) -> Line | None:
        if op.name == "select":
            arm = self._arm(op)
            return self.line(arm, x, depth) if arm else None
        if op.name in ("convert", "splat"):
            return self.line(op.args[0], x, depth)
        if op.name not in ("add", "sub", "min", "max", "abs"):
            return None
        a, b = self.line(op.args[0], x, depth), Line(0, 0) if op.name == "abs" else self.line(op.args[1], x, depth)
        if not (a and b):
            return None
        difference = Line(a.slope - b.slope, a.offset - b.offset)
        if op.name in ("add", "sub"):
            return difference if op.name == "sub" else Line(a.slope + b.slope, a.offset + b.offset)
        low, high = difference.over(self.range(x))
        if low < 0 < high:
            return None
        if op.name == "abs":
            return a if low >= 0 else Line(-a.slope, -a.offset)
        return a if (low >= 0) == (op.name == "max") else b


def signs(s: Numbering, op: Op) -> list[Range]:
    """Cut a value's range into its negative part, zero and its positive part. Empty ones are left out."""
    low, high = s.range_of(op)
    parts = (low, min(high, -1)), (max(low, 0), min(high, 0)), (max(low, 1), high)
    return [part for part in parts if part[0] <= part[1]]
