"""Turns a loop whose trips can run side by side into a body of its own, with the trip as its index.

That suits a work-item that walks its own row, as in a dot product.
"""

from typing import NamedTuple

from ...ir import I64, PURE, Construct, Op, Region, Rewriter, walk
from ..folds import neutral
from .counted_loops import Counted
from .interior import Interior
from .nests import Nest, as_nest

_IN_A_TRIP = frozenset({"load", "store", "require", "if", "block", "exit"})


class InnerLoop(NamedTuple):
    """`body` does one trip. Its results are that trip's share of the parameters in `folds`."""

    loop: Construct
    counted: Counted
    folds: dict[Op, str]
    body: Construct


def as_inner_loop(loop: Op, has_loops: bool = False) -> InnerLoop | None:
    """The loop may carry only integer totals, such as sums, since the order of those makes no difference."""
    if not isinstance(loop, Construct) or loop.name != "loop":
        return None
    is_suited = all(op.name in PURE or op.name in _IN_A_TRIP or op.name == "tally" for op in walk(loop.body[:-1]))
    is_suited |= has_loops and is_plain(loop.body[:-1], loops=True)
    if not is_suited or not (nest := as_nest(loop)):
        return None
    counted, folds = nest.counted, {param: total.fold for param, total in nest.totals.items()}
    following = dict(zip(loop.params, loop.body[-1].args, strict=True))
    maker = Rewriter()
    maker.span = loop.span
    with maker.function("trip") as body:
        maker.map[counted.counter] = body.add_param(I64, (0, max(counted.trips.range[1] - 1, 1)))
        maker.map.update({param: neutral(fold, param.type) for param, fold in folds.items()})
        maker.copy_region(counted.region)
        maker.exit(body, [maker.value(following[param]) for param in folds])
    for param in folds:
        body.add_result(param.type)
    return InnerLoop(loop, counted, folds, body)


def is_plain(region: Region, loops: bool) -> bool:
    """Return whether code only computes, branches and makes ordinary accesses."""
    allowed = _IN_A_TRIP | {"loop", "continue"} if loops else _IN_A_TRIP
    return all(op.name in PURE or op.name in allowed for op in walk(region))


def interior_for_all(nest: Nest) -> Interior | None:
    """Return the interior in which several work-items can run a nest together, if there is one.

    No check may be left in it, since a fault must name one work-item. Nor may it store, since nothing would show that
    the trips of different work-items do not meet.
    """
    ops = list(walk(nest.counted.region))
    if any(op.name == "store" for op in ops):
        return None
    interior = Interior(nest.loop, nest.counted.counter, branches=False, region=nest.counted.region)
    is_settled = interior.settles_loads() and all(op in interior.decided for op in ops if op.name == "require")
    # One test covers all the trips, so it would fail wherever some are at a border, such as a last, shorter block.
    has_border = any(nest.counted.counter in border.terms for border in interior.affine.borders)
    return interior if is_settled and not has_border else None
