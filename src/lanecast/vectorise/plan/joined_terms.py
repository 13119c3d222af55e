"""Guesses which terms of a sum a target takes together, with an instruction that adds across its lanes."""

from collections import defaultdict

from ...analysis.linear import linear
from ...ir import I16, Construct, Op, Region
from ...targets import Target

_FEWEST = 4
_WIDEST = 32  # If no row takes such lanes, a scalar instruction still multiplies two and adds to a total.


def summed_across(body: Construct, ops: Region, target: Target) -> dict[Op, int]:
    """Return the operations of a trip that such instructions do, for its totals, each with the bits of its inputs."""
    terms = set(body.body[-1].args)
    for op in reversed(ops):
        if op in terms and (op.name in ("add", "sub") or (op.resizes and not op.attr.saturate)):
            terms.update(op.args)
    found: dict[Op, int] = {}
    for op in ops:
        if target.adds_zero_points and op.name in ("add", "sub") and I16.holds(op.range) and op not in terms:
            widened = [arg for arg in op.args if arg.resizes and arg.args[0].type.bits == 8]
            found |= dict.fromkeys([op, *widened] * (len(widened) == 1), 8)
        if op not in terms:
            continue
        inputs = [arg.args[0] if arg.resizes else arg for arg in op.args]
        bits = max((found.get(x, x.type.bits) for x in inputs if x.name != "const"), default=op.type.bits)
        if (op.name in ("add", "sub", "mul") or (op.resizes and not op.attr.saturate)) and bits <= _WIDEST:
            found |= dict.fromkeys([op, *(arg for arg in op.args if arg.resizes and not arg.attr.saturate)], bits)
    return found


def shares_of_terms(ops: Region, target: Target) -> dict[Op, float]:
    """Return the loads, products and additions of scalar code that would be joined,
    each with the part of its cost that remains."""
    families, users = defaultdict[object, dict[int, Op]](dict), defaultdict[Op, list[Op]](list)
    for op in ops:
        for arg in op.args:
            users[arg].append(op)
        if op.name == "load" and op.type.is_int and not op.type.is_vector:
            form = linear(op.args[1])
            families[op.args[0], op.type, form.key][form.constant] = op
    shares: dict[Op, float] = {}
    for loads in families.values():
        size = next(iter(loads.values())).type.size
        run = [load for place, load in loads.items() if place + size in loads or place - size in loads]
        for op in run if len(run) >= _FEWEST else ():
            chain = [op]
            while len(users[op]) == 1 and op.name != "add" and users[op][0].name in ("convert", "mul", "add"):
                chain.append(op := users[op][0])
            if op.name == "add":
                shares |= dict.fromkeys(chain, min(8 * size / target.register_bits, 1)) | {op: 0.0}
    return shares
