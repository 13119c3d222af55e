"""How values are used: how often, as data, or to make addresses."""

from collections import Counter
from collections.abc import Iterable

from ..ir import ACCESSES, Construct, Op, Region, incoming, jumps_by_label, walk


def count_uses(ops: Iterable[Op]) -> Counter[Op]:
    return Counter(arg for op in ops for arg in op.args)


def data(region: Region) -> set[Op]:
    """Return the values that may depend on memory."""
    found: set[Op] = set()
    for op in walk(region):
        if isinstance(op, Construct):
            found.update(op.params, op.results)
        elif op.name in ACCESSES or op.name == "intrinsic" or not found.isdisjoint(op.args):
            found.add(op)
    return found


def addressing(region: Region) -> set[Op]:
    """Return the values that offsets are computed from, back to the nearest loads."""
    jumps, found = jumps_by_label(region), set()
    pending = [arg for op in walk(region) if op.name in ACCESSES for arg in op.args[1:2]]
    while pending:
        op = pending.pop()
        if op in found or op.name in ACCESSES:
            continue
        found.add(op)
        pending += op.args
        if op.name in ("result", "param"):
            pending += incoming(op, jumps)
    return found
