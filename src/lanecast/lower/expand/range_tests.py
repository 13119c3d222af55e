"""One comparison for a scalar's test against both ends of a range, as in `c >= '0' && c <= '9'`.

This comes late, as the vectoriser's analyses want the two ends apart.
"""

from ...ir import BOOL, Op, Range
from .expander import Expander, expands


def _passing(test: Op, truth: bool) -> tuple[Op, Range] | None:
    """If a test compares an integer with a constant, return the integer and its values that give this truth."""
    if test.name not in ("lt", "le") or not test.args[0].type.is_int:
        return None
    (low, high), gap = test.args[:: 1 if truth else -1], (test.name == "lt") == truth
    if high.constant is not None:
        return low, (low.type.min, high.constant - gap)
    return None if low.constant is None else (high, (low.constant + gap, high.type.max))


@expands("and", "or")
def within_range(b: Expander, op: Op, first: Op, second: Op) -> Op | None:
    is_inside = op.name == "and"
    if op.type is not BOOL or not (one := _passing(first, is_inside)) or not (other := _passing(second, is_inside)):
        return None
    value, low, high = one[0], max(one[1][0], other[1][0]), min(one[1][1], other[1][1])
    if value is not other[0] or value.type is BOOL or low > high:
        return None
    distance = b.convert(b.sub(value, low), value.type.as_int(signed=False))
    return b.le(distance, high - low) if is_inside else b.lt(high - low, distance)
