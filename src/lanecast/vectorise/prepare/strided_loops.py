"""Finds loops in which work-items take turns, as in `for (i = id; i < n; i += count)`.

If such a loop carries nothing but its counter, it does not matter which work-item runs which trip. Its body then runs
over the values of `i` in order, as the body of a plain kernel runs over the ids.
"""

from typing import NamedTuple

from ...analysis import loops
from ...analysis.divergence import Divergence
from ...analysis.linear import Linear, linear
from ...analysis.loops import changing_in, defined_in
from ...ir import PURE, Construct, Op, Region, walk
from .counted_loops import steps_of
from .fixed_loads import is_unchanged

_WIDEST_ITEM = 64  # The elements that a work-item takes in one trip.


class Strided(NamedTuple):
    """The counter starts at `factor` times the index plus a shared value. It goes up by `step` until `bound`."""

    counter: Op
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
        if isinstance(op, Construct) and (strided := _for_anyone(op, body.params[0], divergence.varying)):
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


def as_strided(loop: Construct, index: Op, varying: set[Op]) -> Strided | None:
    """The loop's only way out must be a first test of its counter."""
    changing, guard = changing_in(loop), loops.first_impure(loop)
    if not isinstance(guard, Construct) or not loops.is_guard(guard) or guard.body[-1].attr is not loop:
        return None
    test, region = guard.args[0], [op for op in loop.body[:-1] if op is not guard]
    if test.name not in ("lt", "le") or any(isinstance(op, Construct) and loops.leaks(op) for op in region):
        return None
    for counter, (name, step) in steps_of(loop, changing).items():
        start, bound = linear(loop.args[loop.params.index(counter)]), test.args[0]
        factor = start.terms.get(index, 0)
        shared = [step, bound, *start.plus(Linear({index: -factor})).terms]
        is_shared_out = 0 < factor <= _WIDEST_ITEM and varying.isdisjoint(shared) and bound not in changing
        if name == "add" and is_shared_out and _is_counter(test.args[1], counter):
            return Strided(counter, step, bound, test.name == "lt", region, factor)
    return None


def _for_anyone(loop: Construct, index: Op, varying: set[Op]) -> Strided | None:
    """Any work-item could run any trip of such a loop."""
    if loop.name != "loop" or len(loop.params) != 1 or loop.results or not (how := as_strided(loop, index, varying)):
        return None
    outer = {arg for op in walk(how.region) for arg in op.args} - defined_in(loop)
    has_private = any(arg.name == "buffer" and arg.attr.space == "private" for arg in outer)
    ends_plainly = all(len(op.body) == 1 for op in loop.body if isinstance(op, Construct) and op not in how.region)
    return how if ends_plainly and not has_private and varying.isdisjoint(outer) else None


def _is_counter(value: Op, counter: Op) -> bool:
    """An `int` counter may be widened to meet a `size_t` bound."""
    is_widened = value.resizes and value.args[0] is counter and value.type.bits >= counter.type.bits
    return value is counter or (is_widened and not value.attr.saturate)
