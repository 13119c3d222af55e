"""Recognises an index that the user has clamped to its axis, as in `a[min(max(i, 0), len(a) - 1)]`.

Ranges alone cannot tell that it is inside, because they know nothing of how two values compare.
"""

from typing import NamedTuple

from ...ir import Op
from .integers import INT

_DEPTH = 6


class Reach(NamedTuple):
    """Unless its axis is empty, an index is at least `least`, and at most the axis's length plus `past_end`."""

    least: int
    past_end: int


def _unconverted(op: Op) -> Op:
    while op.name == "convert" and op.args[0].type.is_int and op.type.holds(op.args[0].range):
        op = op.args[0]
    return op


def reach(index: Op, extent: Op, depth: int = _DEPTH) -> Reach:
    op, (low, high) = _unconverted(index), index.range
    if op is _unconverted(extent):
        return Reach(1, 0)
    found = Reach(low, high - 1)
    if depth and op.name in ("min", "max"):
        found = Reach(*map(min if op.name == "min" else max, *(reach(arg, extent, depth - 1) for arg in op.args)))
    elif depth and op.name in ("add", "sub") and op.type is INT and (step := op.args[1].constant) is not None:
        found = Reach(*(x + (step if op.name == "add" else -step) for x in reach(op.args[0], extent, depth - 1)))
    return Reach(max(found.least, low), min(found.past_end, high - 1))
