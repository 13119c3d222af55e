"""Offers the planner a run along each axis of a range or of a group."""

from collections.abc import Callable
from functools import partial

from ...analysis import memory
from ...analysis.affine import Steps
from ...ir import Construct, Op, walk
from ..emit.ways import Way
from ..plan.search import Choice, Rival
from ..prepare.runs import Run

_NEAR = 4  # Elements. Accesses that are this close share their cache lines and their loads.
_FAR_ROWS = 1024  # Bytes. Rows so far apart may all compete for the same few places in a cache.


def rivals(code: Construct, ids: dict[int, Op], make: Callable[[int], Run]) -> list[Rival]:
    """`ids` has, for each other axis that is long enough for vectors, the code's id along it."""
    return [Rival(partial(make, axis), partial(_saved_along, code, index)) for axis, index in ids.items()]


def _saved_along(code: Construct, index: Op, best: Choice) -> float:
    """Guess the share of the best price that lanes along another axis could save."""
    plan, price = best.offer
    candidates = best.candidates
    if candidates.is_too_long:
        return 0
    if plan.lanes > 1:
        ways = candidates.profile(candidates.form(plan).body, plan.lanes).ways.values()
        if all(way == Way.WIDE for way in ways) and max(candidates.run.lengths) >= 4 * plan.lanes:
            return 0
    steps = Steps(index)
    accesses = [op for op in walk(code.body) if op.name in ("load", "store")]
    found = [(step, memory.accessed_type(op).size) for op in accesses if (step := steps.of(op.args[1])) != 0]
    near = sum(step is not None and abs(step) <= _NEAR * size for step, size in found)
    at_the_ends, is_short = 1 - price.work / price.total, max(candidates.run.lengths) < 2 * plan.lanes
    return max(near / len(found), at_the_ends * is_short) if found else at_the_ends


def crosses_columns(code: Construct, x: Op, y: Op) -> bool:
    """Return whether an access goes down a column as x grows, and along a row as y does, like that of a transpose."""
    along, down = Steps(x), Steps(y)
    accesses = (op for op in walk(code.body) if op.name in ("load", "store"))
    return any(
        0 < abs(down.of(op.args[1]) or 0) <= _NEAR * memory.accessed_type(op).size
        and abs(along.of(op.args[1]) or 0) >= _FAR_ROWS
        for op in accesses
    )
