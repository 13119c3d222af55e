"""Lifts plain integer code to fixed-point operations, before narrowing would destroy the patterns.

Rules see operands that are lifted already. Each fires only where the result is no dearer on a chip that lacks the
instruction and has to expand it again.
"""

from ...analysis import uses
from ...ir import Construct, Op, walk
from ..dead_code import remove_dead_code
from ..needless_saturation import NEEDLESS_SATURATION
from ..patterns import RuleSet
from ..simplify import Simplifier
from .averages import AVERAGES
from .clamps import CLAMPS
from .division import DIVISION
from .products import PRODUCTS
from .saturation import SATURATION
from .shifts import SHIFTS

__all__ = ["CLAMPS", "LIFTING", "lift"]

LIFTING = RuleSet(CLAMPS, AVERAGES, PRODUCTS, SATURATION, SHIFTS, DIVISION, NEEDLESS_SATURATION)


def lift(function: Construct) -> Construct:
    return remove_dead_code(_Lifter(function).run(function))


class _Lifter(Simplifier):
    """Only data is lifted. The vectoriser needs to read addresses, and tests on ids, as sums and clamps."""

    def __init__(self, function: Construct) -> None:
        super().__init__(CLAMPS)
        self.old = set(walk(function.body))
        self.liftable = uses.data(function.body) - uses.addressing(function.body)

    def copy(self, op: Op) -> None:
        outer = self.rules
        if op in self.old:
            is_data = not self.liftable.isdisjoint(op.results if isinstance(op, Construct) else [op])
            self.rules = LIFTING if is_data else CLAMPS
        super().copy(op)
        self.rules = outer
