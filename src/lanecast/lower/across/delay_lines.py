"""Keeps two 16-bit values of a delay line, as a recursive filter has, in the halves of one word.

One instruction then moves the line on, and one multiplies both values by their coefficients and adds them to a total.
"""

from ...analysis import loops
from ...analysis.uses import count_uses
from ...ir import I16, I32, U16, Construct, Op, const, walk
from ...passes.dead_code import remove_dead_code
from ...passes.simplify import Simplifier
from ...targets import Target
from ..combine.sums_of_products import Term, terms_of
from .totals import as_product, sum_of

Pair = tuple[Op, Op]  # Parameters of a loop. Each trip gives the second the value that the first had.


def pack_delay_lines(function: Construct, target: Target) -> Construct:
    packer = _Packer(function, target)
    return remove_dead_code(packer.run(function)) if packer.sums else function


def _pairs(loop: Construct) -> list[Pair]:
    found: list[Pair] = []
    edge = loops.back_edge(loop) if loop.name == "loop" else None
    for older, newer in zip(loop.params, edge.args, strict=True) if edge else ():
        is_free = not any(older in pair or newer in pair for pair in found)
        if older.type is I16 and newer in loop.params and newer is not older and is_free:
            found.append((newer, older))
    return found


def _coefficient(term: Term, value: Op) -> Op | None:
    weight, first, second = as_product(term)
    if not second:
        return const(I16, weight) if first is value and I16.holds((weight, weight)) else None
    other = second if first is value else first if second is value else None
    return other if other and weight == 1 and I16.holds(other.range) and other is not value else None


class _Packer(Simplifier):
    """`sums` has, for each total, the terms that use each pair. `halves` says where each old parameter is now."""

    def __init__(self, function: Construct, target: Target) -> None:
        super().__init__(restructure=False)
        ops, self.rows = list(walk(function.body)), target.fused_rows_by_result
        self.uses, self.halves = count_uses(ops), dict[Op, tuple[Op, int]]()
        self.sums: dict[Op, dict[Pair, list[Term]]] = {}
        for loop in (op for op in ops if isinstance(op, Construct) and _pairs(op)):
            adds = [op for op in loop.body if op.name == "add" and ("+dot_halves", op.type) in self.rows]
            for root in set(adds).difference(arg for op in adds for arg in op.args if self.uses[arg] == 1):
                left = terms_of(root, self.uses)[0]
                for pair in _pairs(loop):
                    terms = [next((term for term in left if _coefficient(term, value)), None) for value in pair]
                    if len(both := list(dict.fromkeys(filter(None, terms)))) == 2:
                        self.sums.setdefault(root, {})[pair] = both
                        left = [term for term in left if term not in both]

    def value(self, old: Op) -> Op:
        if old not in self.halves:
            return super().value(old)
        word, shift = self.halves[old]
        return self.convert(self.shr(word, shift), I16)

    def _word(self, low: Op, high: Op) -> Op:
        return self.or_(self.convert(self.convert(low, U16), I32), self.shl(self.convert(high, I32), 16))

    def copy_construct(self, op: Construct) -> None:
        if not (pairs := [pair for pair in _pairs(op) if any(pair in each for each in self.sums.values())]):
            return super().copy_construct(op)
        starts, following = (dict(zip(op.params, x, strict=True)) for x in (self.values(op.args), op.body[-1].args))
        kept = [param for param in op.params if not any(param in pair for pair in pairs)]
        words = [self._word(starts[newer], starts[older]) for newer, older in pairs]
        loop = self.map[op] = self.open("loop", [*(starts[param] for param in kept), *words], op.attr)
        self.bind(kept, [loop.add_param(param.type, param.range) for param in kept])
        for newer, older in pairs:
            word = loop.add_param(I32)
            self.halves |= {newer: (word, 0), older: (word, 16)}
        with self.inside(loop):
            self.copy_region(op.body[:-1])
            words = [self._word(self.value(following[newer]), self.halves[newer][0]) for newer, _ in pairs]
            self.continue_(loop, [*(self.value(following[param]) for param in kept), *words])
        self._finish(op, loop)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.sums or any(newer not in self.halves for newer, _ in self.sums[op]):
            return super().rewrite(op, args)
        (terms, constant), row = terms_of(op, self.uses), self.rows["+dot_halves", op.type][0]
        for term in (term for both in self.sums[op].values() for term in both):
            terms.remove(term)
        total = self.add(sum_of(self, terms, op.type), constant)
        for pair, both in self.sums[op].items():
            factors = self.values(list(filter(None, map(_coefficient, both, pair))))
            total = self.emit(
                "native", op.type, (total, self.halves[pair[0]][0], self._word(*factors)), row.instruction
            )
        return total
