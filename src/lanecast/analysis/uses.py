"""Which values are data, and which make addresses."""

from ..ir import ACCESSES, Construct, Op, Region, jumps_by_label, walk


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
            kind, values = ("exit", op.attr.results) if op.name == "result" else ("continue", op.attr.params)
            index, sources = values.index(op), [jump for jump in jumps.get(op.attr, ()) if jump.name == kind]
            pending += [jump.args[index] for jump in sources + [op.attr] * (kind == "continue")]
    return found
