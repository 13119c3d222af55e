"""Finds loops that may wait for another work-item. Lanes that ran such a loop in step could wait for ever."""

from ..ir import PURE, Construct, Op, Region, walk
from ..ir.nodes import VOLATILE


def may_wait(region: Region) -> bool:
    ops = list(walk(region))
    if not any(op.name in ("atomic", "fence") for op in ops):
        return False
    return any(_polls(op) for op in ops if isinstance(op, Construct) and op.name == "loop")


def _polls(loop: Construct) -> bool:
    """Return whether an innermost loop asks memory the same question on each trip.

    A loop that retries `cmpxchg` with what it last saw does not: each trip lets one lane through.
    """
    changing, is_volatile, polls = set(loop.params), False, False
    for op in walk(loop.body):
        is_fixed = changing.isdisjoint(op.args)
        if op.name == "loop" or (op.name == "atomic" and op.attr[0] == "cmpxchg" and not is_fixed):
            return False
        polls |= is_fixed and ((op.name == "load" and is_volatile) or _is_probe(op))
        is_volatile |= op.name == "fence" and op.attr == VOLATILE
        if not (is_fixed and op.name in PURE):
            changing.update([op, *(op.results if isinstance(op, Construct) else ())])
    return polls


def _is_probe(op: Op) -> bool:
    return op.name == "atomic" and (op.attr[0] in ("xchg", "cmpxchg", "or", "and") or op.args[2].constant == 0)
