"""Loops of straight code that run as often as a counter says."""

from ..analysis import loops
from ..analysis.divergence import Divergence
from ..ir import I64, PURE, Construct, Op, Rewriter

MOST_TRIPS = 1 << 40


def straight_counter(loop: Construct) -> loops.Counter | None:
    """Return the counter, if it rises to a bound that the loop does not change, and nothing else ends the loop."""
    counters = loops.counters(loop) if loop.name == "loop" else []
    if len(counters) != 1 or counters[0].step < 0 or loop.params[counters[0].position].type.is_vector:
        return None
    counter, position = counters[0], loop.body.index(counters[0].guard)
    before, after, leaving = loop.body[:position], loop.body[position + 1 : -1], counter.guard.body
    if len(leaving) != 1 or leaving[0].attr is not loop or leaving[0].name != "exit":
        return None
    if any(op.name not in PURE for op in before):
        return None
    if any(op.name not in PURE and op.name not in ("load", "store", "require") for op in after):
        return None
    return None if counter.bound in Divergence(loop, loop.params, lambda op: op.name not in PURE).varying else counter


def sure_trips(b: Rewriter, counter: loops.Counter, start: Op) -> Op:
    """Return how many trips are sure to run without the counter wrapping."""
    bound, unsigned = b.value(counter.bound), start.type.as_int(signed=False)
    distance = b.convert(b.min(b.convert(b.sub(bound, start), unsigned), unsigned.clamp(MOST_TRIPS)), I64)
    return b.select(b.lt(start, bound), b.div(distance, counter.step), 0)
