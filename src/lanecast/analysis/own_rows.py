"""Finds the loops that the simplifier must not unroll, because the vectoriser may want its lanes to run along them."""

from ..ir import Construct, Op, walk
from .affine import Steps
from .loops import counters
from .uses import sources

LONG_ROW = 16  # Elements.


def is_x(op: Op) -> bool:
    return op.name == "item" and op.attr.what == "global_id" and not op.attr.axis


def walks_own_row(loop: Construct) -> bool:
    """Return whether each work-item reads a long run of integers that its neighbours do not share."""
    found = counters(loop)
    if len(found) != 1 or any(not param.type.is_int or param.type.is_vector for param in loop.params):
        return False
    (position, step, bound, inclusive, _), start = found[0], loop.args[found[0].position]
    first, last = start.constant, bound.constant
    if first is not None and last is not None and last + inclusive - first < LONG_ROW * step:
        return False
    accesses = [op for op in walk(loop.body) if op.name in ("load", "store")]
    if any(op.args[0].name == "buffer" and op.args[0].attr.space == "private" for op in accesses):
        return False  # Only unrolling can turn a private array into variables.
    along = Steps(loop.params[position])
    for load in (op for op in accesses if op.name == "load" and op.type.is_int):
        if 0 < step * (along.of(load.args[1]) or 0) <= 2 * load.type.size:
            inputs = sources([load.args[1]])
            inputs |= sources(arg for value in inputs if value.name == "param" for arg in value.attr.args)
            across = [Steps(x).of(load.args[1]) for x in inputs if is_x(x)]
            if any(stride is None or abs(stride) >= LONG_ROW * load.type.size for stride in across):
                return True
    return False
