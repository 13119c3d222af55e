"""The register pass `chained_dots`, which adds each `dot` of a sum straight to the total so far.

An instruction that starts from zero, such as x86's `vpdpbusd`, then starts from that total. LLVM makes the others that
accumulate, such as NEON's `sadalp`. Neither needs a separate addition.
"""

from functools import reduce

from ...analysis.uses import count_uses
from ...ir import Construct, Op, walk
from ...passes.dead_code import remove_dead_code
from ...passes.numbering import Numbering
from ...targets import Target


def chain_dots(function: Construct, target: Target) -> Construct:
    ops = list(walk(function.body))
    return remove_dead_code(_Chainer(ops, target).run(function)) if any(map(_is_dot, ops)) else function


def _is_dot(op: Op) -> bool:
    """A plain instruction, such as x86's `pmaddwd`, cannot add to a total. A chain would only make it wait."""
    return op.name == "native" and op.attr.op == "dot" and bool(op.attr.packing)


class _Chainer(Numbering):
    """`partial` has the sums of dots that only go into another. A total that would make its loop wait comes `last`."""

    def __init__(self, ops: list[Op], target: Target) -> None:
        super().__init__()
        totals = ([x for x in op.params if x.type.is_vector] for op in ops if isinstance(op, Construct))
        self.last = {total for each in totals if len(each) < target.prices.waiting_totals for total in each}
        uses, sums = count_uses(ops), [op for op in ops if op.name == "add" and op.type.is_vector and op.type.is_int]
        self.partial, self.whole = set[Op](), set[Op]()
        for op in sums:
            self.partial.update(inner := [arg for arg in op.args if arg in self.whole and uses[arg] == 1])
            self.whole.difference_update(inner)
            self.whole.update([op] * bool(inner or any(map(_is_dot, op.args))))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        terms = list(op.args) if op in self.whole else []
        for term in terms:
            terms += term.args if term in self.partial else ()
        terms = sorted((term for term in terms if term not in self.partial), key=_is_dot)
        if terms:
            first, *others = sorted(terms, key=self.last.__contains__)
            return reduce(self._plus, others, self.value(first))
        return super().rewrite(op, args)

    def _plus(self, total: Op, term: Op) -> Op:
        if not (_is_dot(term) and term.attr.packing == "z a b"):
            return self.add(total, self.value(term))
        adding = term.attr._replace(op="+dot", packing="a b c")
        return self.emit("native", term.type, (total, *self.values(term.args)), adding)
