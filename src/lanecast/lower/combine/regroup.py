"""The pass `regroup`, which rewrites two patterns while the lanes are still wide enough to show them.

First, work on packed data such as RGBA pixels stays packed (`stay_packed`). Then integer sums of products become `dot`
operations (`sums_of_products`), or two shorter filters (`separable_filters`).
"""

from ...analysis.uses import count_uses, demanded_bits
from ...ir import Construct, Op, walk
from ...passes.algebra import ALGEBRA
from ...passes.dead_code import remove_dead_code
from ...passes.vector_rewriter import VectorRewriter
from ...targets import Target
from ..across.delay_lines import pack_delay_lines
from ..across.runs import join_runs
from ..across.scalar_totals import keep_totals_scalar
from ..across.shift_registers import use_shift_registers
from ..across.stored_state import carry_stored_state
from ..across.totals import add_to_totals
from .separable_filters import split_filter
from .stay_packed import keep_packed
from .sums_of_products import Regrouper, Term, terms_of

_MOST_TERMS = 512


def regroup(function: Construct, target: Target) -> Construct:
    if target.rows_across:
        function = pack_delay_lines(use_shift_registers(carry_stored_state(function), target), target)
        function = keep_totals_scalar(add_to_totals(join_runs(function, target), target))
    if not target.interleaves and any(_is_interleaving(op) for op in walk(function.body)):
        function = remove_dead_code(_Packing(ALGEBRA).run(function))
    ops = list(walk(function.body))
    uses = count_uses(ops)
    sums = {op for op in ops if op.name in ("add", "sub") and op.type.is_vector and op.type.is_int and op.type.bits > 8}
    sums -= {arg for op in sums for arg in op.args if uses[arg] == 1}
    found = {op: parts for op in sums if _is_promising((parts := terms_of(op, uses))[0])}
    return remove_dead_code(_Products(target, found, demanded_bits(function)).run(function)) if found else function


def _is_interleaving(op: Op) -> bool:
    """Return whether an operation stores a vector whose lanes come from several others."""
    return op.name == "store" and op.args[2].name == "shuffle" and len(op.args[2].args) > 1


def _is_promising(terms: list[Term]) -> bool:
    """Only a sum with some term of 8 or 16 bits can use a `dot` instruction."""
    return len(terms) <= _MOST_TERMS and any(term.lane.bits <= 16 for term in terms)


class _Packing(VectorRewriter):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "store" and _is_interleaving(Op(op.name, op.type, args)):
            args = (*args[:2], keep_packed(self, args[2]) or args[2])
        return super().rewrite(op, args)


class _Products(VectorRewriter):
    def __init__(self, target: Target, sums: dict[Op, tuple[list[Term], int]], demanded: dict[Op, int]) -> None:
        super().__init__(ALGEBRA)
        self.target, self.sums, self.demanded = target, sums, demanded

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op in self.sums:
            terms, constant = self.sums[op]
            terms = [Term(weight, self.value(value), other and self.value(other)) for weight, value, other in terms]
            split = split_filter(self, self.target, terms, op.type) if self.target.has_cheap_windows else terms
            regrouper = Regrouper(self, self.target, op, self.demanded.get(op, 0))
            if total := regrouper.total(split, constant, is_new=split is not terms):
                return total
        return super().rewrite(op, args)
