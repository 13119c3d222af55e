"""A guess at how fast an address moves with an index. It ignores wrapping and clamps, so it only steers choices."""

from collections.abc import Callable

from ..ir import Construct, Op, walk
from .linear import ring_parts
from .loops import counters

LONG_ROW = 16  # Elements.
_STEEP = 1 << 20


def slope(op: Op, is_index: Callable[[Op], bool], depth: int = 12) -> int:
    """A product with a value that is not constant counts as steep."""
    if is_index(op):
        return 1
    if not depth or op.name not in ("add", "sub", "mul", "shl", "convert", "min", "max"):
        return 0
    if parts := ring_parts(op):
        return sum(factor * slope(part, is_index, depth - 1) for part, factor in parts)
    steepest = max((slope(arg, is_index, depth - 1) for arg in op.args), key=abs)
    return steepest * _STEEP if op.name in ("mul", "shl") else steepest


def is_x(op: Op) -> bool:
    return op.name == "item" and op.attr.what == "global_id" and not op.attr.axis


def walks_own_row(loop: Construct) -> bool:
    """Return whether each work-item reads a long run of integers of its own, which is best vectorised along the run."""
    found = counters(loop)
    if len(found) != 1 or any(not param.type.is_int or param.type.is_vector for param in loop.params):
        return False
    (position, step, bound, _, _), start = found[0], loop.args[found[0].position]
    is_long = bound.constant is None or start.constant is None or bound.constant - start.constant >= LONG_ROW * step
    return is_long and any(
        0 < step * slope(load.args[1], lambda op: op is loop.params[position]) <= 2 * load.type.size
        and abs(slope(load.args[1], is_x)) >= LONG_ROW * load.type.size
        for load in walk(loop.body)
        if load.name == "load"
    )
