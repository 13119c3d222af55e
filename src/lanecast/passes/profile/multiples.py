"""Finds doubles that are small whole multiples of a constant. Integers compute those exactly, in more lanes at once."""

import math
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from ...analysis import ranges
from ...ir import F64, I16, I32, Builder, Op, Range, Type, const, numbers

_DEEPEST, _LARGEST = 12, 1 << 128


class Multiple(NamedTuple):
    """A value is the `unit` times an integer in the `range`."""

    unit: Fraction
    range: Range


def _greatest_divisor(x: Fraction, y: Fraction) -> Fraction:
    return Fraction(math.gcd(x.numerator * y.denominator, y.numerator * x.denominator), x.denominator * y.denominator)


def _constant(op: Op) -> Fraction | None:
    if op.name == "splat":
        return _constant(op.args[0])
    if op.name == "convert" and op.args[0].type.is_int:
        low, high = ranges.afresh(op.args[0])
        return Fraction(low) if low == high else None
    if op.name != "const" or len(set(op.attr)) > 1:
        return None
    return Fraction(value) if math.isfinite(value := numbers.to_float(F64, op.attr[0])) else None


class Multiples:
    """`bounds` has what some doubles are known to lie between, however large their operands are."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.bounds: dict[Op, tuple[Fraction, Fraction] | None] = {}
        self._found: dict[Op, Multiple | None] = {}

    def is_small(self, op: Op) -> bool:
        return bool((found := self._multiple(op)) and I32.holds(found.range))

    def factored(self, op: Op) -> tuple[Op, float]:
        """Return a value that is cheaper to compute if there is one, and what to multiply it by."""
        if not (found := self._multiple(op)) or not I32.holds(found.range):
            return op, 1
        return self._count(op, I16 if I16.holds(found.range) else I32, {}), float(found.unit)

    def _multiple(self, op: Op, depth: int = _DEEPEST) -> Multiple | None:
        if op not in self._found and depth:
            found = self._from_operands(op, depth - 1)
            if found and (bounds := self.bounds.get(op)):
                found = found._replace(range=(math.ceil(bounds[0] / found.unit), math.floor(bounds[1] / found.unit)))
            self._found[op] = found
        return self._found.get(op)

    def _from_operands(self, op: Op, depth: int) -> Multiple | None:
        if (value := _constant(op)) is not None:
            return Multiple(abs(value) or Fraction(1), ((value > 0) - (value < 0),) * 2)
        if op.name == "convert" and op.args[0].type.is_int:
            return Multiple(Fraction(1), ranges.afresh(op.args[0]))
        is_plain = op.name in ("add", "sub", "mul") or (op.name == "div" and _constant(op.args[1]))
        if not is_plain or not (x := self._multiple(op.args[0], depth)) or not (y := self._multiple(op.args[1], depth)):
            return None
        if op.name in ("mul", "div"):
            unit = x.unit * y.unit if op.name == "mul" else x.unit / y.unit
            ends = [p * q for p, q in product(x.range, y.range)]
        else:
            unit, sign = _greatest_divisor(x.unit, y.unit), 1 if op.name == "add" else -1
            ends = [int((p * x.unit + sign * q * y.unit) / unit) for p, q in product(x.range, y.range)]
        return Multiple(unit, (min(ends), max(ends))) if max(map(abs, ends)) < _LARGEST else None

    def _count(self, op: Op, lane: Type, made: dict[Op, Op]) -> Op:
        """Return the integer, wrapped to a type."""
        if op not in made:
            b, found = self.b, self._found[op]
            assert found
            if found.range[0] == found.range[1]:
                made[op] = const(op.type.with_lane(lane), found.range[0])
            elif op.name == "convert":
                made[op] = b.convert(op.args[0], lane)
            elif op.name in ("mul", "div"):
                made[op] = b.mul(*(self._count(arg, lane, made) for arg in op.args))
            else:
                factors = (int(each.unit / found.unit) for arg in op.args if (each := self._found[arg]))
                made[op] = b.binary(op.name, *map(b.mul, (self._count(arg, lane, made) for arg in op.args), factors))
        return made[op]
