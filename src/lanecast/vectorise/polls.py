"""Lets Ctrl-C stop a long loop: every so many trips, the code asks the host whether to go on."""

from ..analysis import loops
from ..ir import BOUNDED, I32, VOID, Builder, Construct, const, walk

TRIPS_BETWEEN_POLLS = 1 << 16
_SHORT = 256


def add_polls(function: Construct) -> None:
    """Changes the function in place, with a variable that is still to be promoted."""
    long_loops = [
        op for op in walk(function.body) if isinstance(op, Construct) and op.name == "loop" and not _is_short(op)
    ]
    if not long_loops:
        return
    b = Builder(function.span)
    fuel = b.variable("fuel", const(I32, TRIPS_BETWEEN_POLLS))
    function.body[:0] = b.ops
    for loop in long_loops:
        b.ops, b.span = [], loop.span
        b.set(fuel, b.sub(b.get(fuel), 1))
        with b.when(b.eq(b.get(fuel), 0), cold=True):
            b.emit("poll", VOID)
            b.set(fuel, const(I32, TRIPS_BETWEEN_POLLS))
        loop.body[:0] = b.ops  # Here the fewest values are alive across the call.


def _is_short(loop: Construct) -> bool:
    spans = (loop.params[counter.position].range for counter in loops.counters(loop))
    return loop.attr == BOUNDED or any(high - low <= _SHORT for low, high in spans)
