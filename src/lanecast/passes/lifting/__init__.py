"""Lifts plain integer code to fixed-point operations, before narrowing would destroy the patterns.

Rules see operands that are lifted already. Each fires only where the result is no dearer on a chip that lacks the
instruction and has to expand it again.
"""

from ...ir import ACCESSES, Construct, Op, jumps_by_label, walk
from ..dead_code import remove_dead_code
from ..patterns import RuleSet
from ..simplify import Simplifier
from .averages import AVERAGES
from .clamps import CLAMPS
from .division import DIVISION
from .products import PRODUCTS
from .saturation import SATURATION
from .shifts import SHIFTS

__all__ = ["CLAMPS", "LIFTING", "lift"]

LIFTING = RuleSet(CLAMPS, AVERAGES, PRODUCTS, SATURATION, SHIFTS, DIVISION)


def lift(function: Construct) -> Construct:
    return remove_dead_code(_Lifter(function).run(function))


class _Lifter(Simplifier):
    """Only data is lifted. The vectoriser needs to read addresses, and tests on ids, as sums and clamps."""

    def __init__(self, function: Construct) -> None:
        super().__init__(CLAMPS)
        ops = list(walk(function.body))
        self.old, self.liftable = set(ops), _data(ops) - _addressing(function, ops)

    def copy(self, op: Op) -> None:
        outer = self.rules
        if op in self.old:
            is_data = not self.liftable.isdisjoint(op.results if isinstance(op, Construct) else [op])
            self.rules = LIFTING if is_data else CLAMPS
        super().copy(op)
        self.rules = outer


def _data(ops: list[Op]) -> set[Op]:
    """Return the values that may depend on memory."""
    found: set[Op] = set()
    for op in ops:
        if isinstance(op, Construct):
            found.update(op.params, op.results)
        elif op.name in ACCESSES or op.name == "intrinsic" or not found.isdisjoint(op.args):
            found.add(op)
    return found


def _addressing(function: Construct, ops: list[Op]) -> set[Op]:
    """Return the values that offsets are computed from, back to the nearest loads."""
    jumps, found = jumps_by_label(function.body), set()
    pending = [arg for op in ops if op.name in ACCESSES for arg in op.args[1:2]]
    while pending:
        op = pending.pop()
        if op in found or op.name in ACCESSES:
            continue
        found.add(op)
        pending += op.args
        if op.name in ("result", "param"):
            kind, values = ("exit", op.attr.results) if op.name == "result" else ("continue", op.attr.params)
            sources = [jump for jump in jumps.get(op.attr, ()) if jump.name == kind]
            pending += [jump.args[values.index(op)] for jump in sources + [op.attr] * (kind == "continue")]
    return found
