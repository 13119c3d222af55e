"""Updates a loop's total in its own type, where C has converted it and back.

That happens to any total that is narrower than `int`, and in `sum += abs(x)`, since `abs` gives an unsigned number.
"""

from typing import NamedTuple

from ...analysis import uses
from ...ir import Construct, Op, Rewriter, walk
from ..folds import FOLDS

_LONGEST_CHAIN = 8


class _Chain(NamedTuple):
    """Each of the `steps` is an operation and the place of its other operand."""

    total: Op
    steps: list[tuple[Op, int]]


def with_unconverted_totals(body: Construct) -> Construct | None:
    """Return the body with such updates changed, if it has any."""
    addressing, totals, chains = uses.addressing(body.body), set[Op](), dict[Op, _Chain]()
    for op in walk(body.body):
        if isinstance(op, Construct):
            totals.update(param for param in op.params if param not in addressing)
            totals.update(op.results if totals else ())
        elif _only_resizes(op) and (chain := _chain(op.args[0], op, totals, _LONGEST_CHAIN)) and chain.steps:
            chains[op] = chain
            totals.add(op)
        elif op.name == "select" and not totals.isdisjoint(op.args[1:]):
            totals.add(op)
    carried = uses.sources(arg for op in walk(body.body) if op.name in ("exit", "continue") for arg in op.args)
    chains = {op: chain for op, chain in chains.items() if op in carried}
    return _Retyper(chains).run(body) if chains else None


def _only_resizes(op: Op) -> bool:
    return op.resizes and not op.attr.saturate and op.type.bits > 1 and not op.type.is_vector


def _chain(value: Op, end: Op, totals: set[Op], depth: int) -> _Chain | None:
    """Follow a value back to a total of the type that it is converted to at the `end`."""
    if _only_resizes(value) and (total := value.args[0]) in totals and total.type is end.type:
        return _Chain(total, []) if value.type.bits >= total.type.bits else None
    if value.name not in FOLDS or not depth:
        return None
    if value.name in ("min", "max") and not all(end.type.holds(arg.range) for arg in value.args):
        return None  # The conversion could change their order.
    for place in (0,) if value.name == "sub" else (0, 1):
        if chain := _chain(value.args[place], end, totals, depth - 1):
            return chain._replace(steps=[*chain.steps, (value, 1 - place)])
    return None


class _Retyper(Rewriter):
    def __init__(self, chains: dict[Op, _Chain]) -> None:
        super().__init__()
        self.chains = chains

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.chains:
            return super().rewrite(op, args)
        total = self.value(self.chains[op].total)
        for step, place in self.chains[op].steps:
            total = self.binary(step.name, total, self.convert(self.value(step.args[place]), op.type))
        return total
