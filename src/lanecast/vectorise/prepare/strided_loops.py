"""Finds loops in which work-items take turns, as in `for (i = id; i < n; i += count)`.

If such a loop carries nothing but its counter, it does not matter which work-item runs which trip. Its body then runs
over the values of `i` in order, as the body of a plain kernel runs over the ids.
"""

from typing import NamedTuple

from ...analysis import loops
from ...analysis.divergence import Divergence
from ...analysis.linear import Linear, linear
from ...ir import PURE, Construct, Op, Region, walk
from .counted_loops import defined_in, fixed_in, steps_of
from .fixed_loads import is_unchanged

_WIDEST_ITEM = 64  # The elements that a work-item takes in one trip.


class Strided(NamedTuple):
    """The counter starts at `factor` times the index plus a shared value. It goes up by `step` until `bound`."""

    step: Op
    bound: Op
    inclusive: bool
    region: Region
    factor: int


def strided_loops(body: Construct) -> dict[Op, Strided]:
    """Return nothing unless all that differs between the work-items happens in such loops."""
    if body.results or not any(op.name == "loop" for op in walk(body.body)):
        return {}
    divergence, found = Divergence(body, body.params), dict[Op, Strided]()
    pending = list(body.body)
    for op in pending:
        if isinstance(op, Construct) and (strided := _recognise(op, body.params[0], divergence.varying)):
            found[op] = strided
        elif isinstance(op, Construct):
            if op in divergence.divergent or not divergence.varying.isdisjoint([*op.params, *op.results]):
                return {}
            pending += [inner for region in op.regions for inner in region]
        elif op.name == "require" or (op.name == "load" and is_unchanged(op, body)):
            if op in divergence.varying:
                return {}
        elif op.name not in PURE and op.name not in ("exit", "continue"):
            return {}
    return found


def _recognise(loop: Construct, index: Op, varying: set[Op]) -> Strided | None:
    if loop.name != "loop" or len(loop.params) != 1 or loop.results:
        return None
    own, (counter,) = defined_in(loop), loop.params
    changing = own - fixed_in(loop)
    name, step = steps_of(loop, changing).get(counter, ("", counter))
    guard = next(op for op in loop.body if op.name not in PURE)
    if name != "add" or not isinstance(guard, Construct) or not loops.is_guard(guard) or len(guard.body) != 1:
        return None
    test, start = guard.args[0], linear(loop.args[0])
    if test.name not in ("lt", "le") or guard.body[0].attr is not loop or not _is_counter(test.args[1], counter):
        return None
    bound, region = test.args[0], [op for op in loop.body[:-1] if op is not guard]
    if not varying.isdisjoint((step, bound)) or bound in changing:
        return None
    if not 0 < (factor := start.terms.get(index, 0)) <= _WIDEST_ITEM:
        return None
    base = start.plus(Linear({index: -factor}))
    inside = set(walk(region))
    outer = {arg for op in inside for arg in op.args} - own
    is_closed = all(op.attr in inside for op in inside if op.name in ("exit", "continue"))
    has_private = any(arg.name == "buffer" and arg.attr.space == "private" for arg in outer)
    if not is_closed or has_private or not varying.isdisjoint([*base.terms, *outer]):
        return None
    return Strided(step, bound, test.name == "lt", region, factor)


def _is_counter(value: Op, counter: Op) -> bool:
    """An `int` counter may be widened to meet a `size_t` bound."""
    is_widened = value.resizes and value.args[0] is counter and value.type.bits >= counter.type.bits
    return value is counter or (is_widened and not value.attr.saturate)
