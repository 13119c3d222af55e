"""Python's integers, which never wrap.

The front end computes them in `INT`, a type so wide that nothing reaches its ends. `sizing` then gives each the
narrowest machine type that gives the same answer. Besides the IR's own operations, `INT` has three that mean what
Python's operators do: `floor_div`, `mod`, and `ratio`, which is `/` and gives an `f64`.
"""

from collections.abc import Sequence

from ... import ir
from ...analysis import ranges
from ...ir import Builder, Op, Range

INT = ir.int_type(2048, signed=True)
MOST_BITS = 512  # An integer that may be longer counts as unbounded.
LONGEST_SHIFT = 255
ENDLESS = 1 << 1200  # The end of a range that has none.
DOUBLE_WHOLES = -(1 << 53), 1 << 53  # An `f64` holds each of these exactly.
_MOST = 1 << MOST_BITS


def is_bounded(values: Range) -> bool:
    return values[0] >= -_MOST and values[1] <= _MOST


def contains(outer: Range, inner: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def overlap(one: Range, other: Range) -> Range | None:
    low, high = max(one[0], other[0]), min(one[1], other[1])
    return (low, high) if low <= high else None


def with_open_ends(values: Range) -> Range:
    low, high = values
    return -ENDLESS if low < -_MOST else min(low, _MOST), ENDLESS if high > _MOST else max(high, -_MOST)


def infer(op: Op, operands: Sequence[Range]) -> Range:
    """Return the range of any pure integer operation."""
    if op.type is not INT:
        return ranges.infer(op, operands)
    if op.name in ("floor_div", "mod"):
        return with_open_ends(_after_division(op.name, *operands))
    if op.name == "shl":
        operands = operands[0], (min(operands[1][0], LONGEST_SHIFT), min(operands[1][1], LONGEST_SHIFT + 1))
    found = ranges.exact(op, operands) or INT.range
    if op.name == "or" and min(operands)[0] >= 0:
        found = max(operands)[0], found[1]
    return with_open_ends(found)


def _after_division(name: str, x: Range, y: Range) -> Range:
    found = [(0, 0)] * (y[0] <= 0 <= y[1])
    for low, high in filter(None, (overlap(y, (INT.min, -1)), overlap(y, (1, INT.max)))):
        quotients = [p // q for p in x for q in (low, high)]
        if name == "floor_div":
            found.append((min(quotients), max(quotients)))
        elif low == high and len(set(quotients)) == 1:
            found.append((x[0] % low, x[1] % low))
        else:
            found.append((low + 1, 0) if low < 0 else (0, high - 1 if x[0] < 0 else min(high - 1, x[1])))
    return ranges.union(*found)


def divide(b: Builder, x: Op, y: Op, dividends: Range, divisors: Range) -> tuple[Op, Op]:
    """Return `x // y` and `x % y` in a machine type. Both are 0 where `y` is."""
    if (k := y.constant) and k > 0 and not k & k - 1:
        return b.shr(x, k.bit_length() - 1), b.and_(x, k - 1)
    quotient, rest = b.div(x, y), b.rem(x, y)
    if min(dividends[0], divisors[0]) >= 0:
        return quotient, rest
    went_up = b.lt(rest, 0) if divisors[0] >= 0 else b.and_(b.ne(rest, 0), b.lt(b.xor(rest, y), 0))
    rest = b.select(went_up, b.add(rest, y), rest)
    if divisors[0] >= 0:
        rest = b.clamp(rest, 0, max(divisors[1] - 1, 0))  # It changes no value, but tells the ranges.
    return b.select(went_up, b.sub(quotient, 1), quotient), rest
