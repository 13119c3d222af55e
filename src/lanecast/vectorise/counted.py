"""Loops of straight code that run as often as a counter says."""

from ..analysis import loops, memory
from ..analysis.divergence import Divergence
from ..analysis.linear import Linear, linear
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
    return None if counter.bound in _moving(loop) else counter


def _moving(loop: Construct) -> set[Op]:
    return Divergence(loop, loop.params, lambda op: op.name not in PURE).varying


def sure_trips(b: Rewriter, counter: loops.Counter, start: Op) -> Op:
    """Return how many trips are sure to run without the counter wrapping."""
    bound, unsigned = b.value(counter.bound), start.type.as_int(signed=False)
    distance = b.convert(b.min(b.convert(b.sub(bound, start), unsigned), unsigned.clamp(MOST_TRIPS)), I64)
    return b.select(b.lt(start, bound), b.div(distance, counter.step), 0)


def may_meet_across_trips(loop: Construct, counter: loops.Counter, a: Op, b: Op) -> bool:
    """Return whether one access in some trip may touch a byte that the other does in another."""
    if a.args[0] is not b.args[0]:
        return memory.may_overlap(a.args[0].attr, b.args[0].attr)
    index, moving = loop.params[counter.position], _moving(loop)
    (first, modulus), (second, other_modulus) = _wrapping_form(a.args[1]), _wrapping_form(b.args[1])
    gap, pace = second.plus(first, -1), abs(first.terms.get(index, 0))
    size = max(memory.accessed_type(access).size for access in (a, b))
    if gap.terms or pace < size or moving.intersection(first.terms) != {index}:
        return True
    swept = pace * (counter.bound.range[1] + counter.inclusive - loop.args[counter.position].range[0])
    return 0 < abs(gap.constant) < swept or abs(gap.constant) + swept > min(modulus, other_modulus)


def _wrapping_form(offset: Op) -> tuple[Linear, int]:
    """Look through an index that may wrap. The form equals the offset modulo the number."""
    outer = linear(offset)
    form, modulus = Linear({}, outer.constant), 1 << 64
    for term, factor in outer.terms.items():
        inner = linear(term)
        form = form.plus(inner, factor)
        if term not in inner.terms:
            modulus = min(modulus, (factor & -factor) << term.type.bits)
    return form, modulus
