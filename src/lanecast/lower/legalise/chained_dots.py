"""The register pass `chained_dots`, which adds each `dot` of a sum straight to the total so far.

LLVM then makes the instructions that accumulate, such as NEON's `sadalp`, and needs no separate additions.
"""

from functools import reduce

from ...analysis.uses import count_uses
from ...ir import Construct, Op, walk
from ...passes.dead_code import remove_dead_code
from ...passes.numbering import Numbering
from ...targets import Target


def chain_dots(function: Construct, _target: Target) -> Construct:
    ops = list(walk(function.body))
    return remove_dead_code(_Chainer(ops).run(function)) if any(map(_is_dot, ops)) else function


def _is_dot(op: Op) -> bool:
    return op.name == "native" and op.attr.op == "dot"


class _Chainer(Numbering):
    """`partial` has the sums that only go into another."""

    def __init__(self, ops: list[Op]) -> None:
        super().__init__()
        uses, sums = count_uses(ops), [op for op in ops if op.name == "add" and op.type.is_vector and op.type.is_int]
        self.partial = {arg for op in sums for arg in op.args if arg.name == "add" and uses[arg] == 1}
        self.whole = set(sums) - self.partial

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        terms = list(op.args) if op in self.whole else []
        for term in terms:
            terms += term.args if term in self.partial else ()
        terms = sorted((term for term in terms if term not in self.partial), key=_is_dot)
        if len(terms) > 2 and _is_dot(terms[-2]):
            return reduce(self.add, self.values(terms))
        return super().rewrite(op, args)
