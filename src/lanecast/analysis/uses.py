"""How values are used: how often, as data, or to make addresses."""

from collections import Counter
from collections.abc import Iterable

from ..ir import ACCESSES, MODULAR, Construct, Op, Region, incoming, jumps_by_label, walk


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


def demanded_bits(function: Construct) -> dict[Op, int]:
    """Return how many low bits of each vector its users look at."""
    demanded: dict[Op, int] = {}
    for op in reversed([op for op in walk(function.body) if op.has_vectors]):
        bits, constant = demanded.get(op, 0), op.args[-1].constant if op.args else None
        needs = [arg.type.bits for arg in op.args]
        if op.type.is_int and op.type.is_vector:
            if op.name == "and" and constant is not None and constant >= 0:
                needs[0] = min(bits, constant.bit_length())
            elif op.name == "shr" and constant is not None:
                needs[0] = bits + constant
            elif op.name == "shl" or (op.name == "convert" and not op.attr.saturate):
                needs[0] = bits
            elif op.name in MODULAR or op.name == "select":
                needs[-2:] = bits, bits
        for arg, need in zip(op.args, needs, strict=True):
            demanded[arg] = max(demanded.get(arg, 0), min(need, arg.type.bits))
    return demanded


def sources(values: Iterable[Op]) -> set[Op]:
    """Return the values, and all that they are computed from. It looks through loads, but not through jumps."""
    found, pending = set(), list(values)
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += op.args
    return found


def is_from_memory(value: Op) -> bool:
    return any(source.name == "load" for source in sources([value]))
