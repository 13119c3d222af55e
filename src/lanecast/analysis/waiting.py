"""Finds loops that may wait for another work-item. Lanes that ran such a loop in step could wait for ever."""

from collections.abc import Iterator

from ..ir import PURE, Construct, Op, Region, walk
from ..ir.nodes import VOLATILE


def may_wait(region: Region) -> bool:
    ops = list(walk(region))
    if not any(op.name in ("atomic", "fence") for op in ops):
        return False
    return any(polls(region))


def polls(region: Region) -> Iterator[Op]:
    """Yield the atomics and volatile loads by which innermost loops ask memory the same question on each trip."""
    for op in walk(region):
        if isinstance(op, Construct) and op.name == "loop":
            yield from _polls_of(op)


def _polls_of(loop: Construct) -> list[Op]:
    """A loop that retries `cmpxchg` with what it last saw has none: each trip lets one lane through."""
    changing, is_volatile, found = set(loop.params), False, []
    for op in walk(loop.body):
        is_fixed = changing.isdisjoint(op.args)
        if op.name == "loop" or (op.name == "atomic" and op.attr[0] == "cmpxchg" and not is_fixed):
            return []
        if is_fixed and ((op.name == "load" and is_volatile) or _is_probe(op)):
            found.append(op)
        is_volatile |= op.name == "fence" and op.attr == VOLATILE
        if not (is_fixed and op.name in PURE):
            changing.update([op, *(op.results if isinstance(op, Construct) else ())])
    return found


def _is_probe(op: Op) -> bool:
    return op.name == "atomic" and (op.attr[0] in ("xchg", "cmpxchg", "or", "and") or op.args[2].constant == 0)
