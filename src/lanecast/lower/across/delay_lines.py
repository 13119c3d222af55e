"""Keeps two 16-bit values of a delay line, as a recursive filter has, in the halves of one word.

One instruction then moves the line on, and one multiplies both values by their coefficients and adds them to a total.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...analysis import loops
from ...analysis.uses import count_uses
from ...ir import I16, I32, I64, U16, Construct, Op, Rewriter, const, receivers, walk
from ...ir.nodes import ROLLED
from ...passes.dead_code import remove_dead_code
from ...passes.lifting import lift
from ...passes.simplify import Simplifier
from ...targets import Target
from ..combine.sums_of_products import Term, terms_of
from .totals import as_product, sum_of

Pair = tuple[Op, Op]  # Parameters of a loop. Each trip gives the second the value that the first had.


def pack_delay_lines(function: Construct, target: Target) -> Construct:
    packer = _Packer(function, target)
    return remove_dead_code(packer.run(function)) if packer.sums else function


def _lines(loop: Construct) -> list[list[Op]]:
    """Return runs of parameters, the newest first, of which each trip gives each the value of the one before."""
    edge = loops.back_edge(loop) if loop.name == "loop" and loop.attr != ROLLED else None
    following = dict(zip(loop.params, edge.args, strict=True)) if edge else {}
    older = {value: param for param, value in following.items()}
    lines = [[param] for param, value in following.items() if value not in following and param in older]
    for line in lines:
        while line[-1] in older:
            line.append(older[line[-1]])
    return lines


def delay_lines(loop: Construct) -> list[list[Op]]:
    return [line for line in _lines(loop) if line[0].type is I16]


def sums_in(loop: Construct, uses: Counter[Op]) -> list[Op]:
    adds = [op for op in loop.body if op.name in ("add", "sub") and op.type in (I32, I64)]
    parts = {arg for op in adds for arg in op.args if uses[arg] == 1}
    return [op for op in adds if op not in parts]


def _pairs(loop: Construct) -> list[Pair]:
    return [pair for line in delay_lines(loop) for pair in zip(line[::2], line[1::2], strict=False)]


def shorten_delay_lines(function: Construct) -> Construct:
    """Carry in 16 bits each line that is written with wider variables, but only ever holds such values."""
    short = {param for op in walk(function.body) if isinstance(op, Construct) for param in _needlessly_wide(op)}
    return lift(_Shortener(short).run(function)) if short else function


def _needlessly_wide(loop: Construct) -> Iterator[Op]:
    for line in _lines(loop):
        places, type = list(map(loop.params.index, line)), line[0].type
        given = [loop.body[-1].args[places[0]], *(loop.args[place] for place in places)]
        if type.is_int and not type.is_vector and type.bits > 16 and all(I16.holds(x.range) for x in given):
            yield from line


class _Shortener(Rewriter):
    def __init__(self, short: set[Op]) -> None:
        super().__init__()
        self.short = short

    def _carried(self, values: Sequence[Op], params: Sequence[Op]) -> list[Op]:
        pairs = zip(self.values(values), params, strict=True)
        return [self.convert(value, I16) if param in self.short else value for value, param in pairs]

    def copy_jump(self, op: Op) -> None:
        self.jump(op.name, self.value(op.attr), self._carried(op.args, receivers(op)))

    def copy_construct(self, op: Construct) -> None:
        if self.short.isdisjoint(op.params):
            return super().copy_construct(op)
        loop = self.map[op] = self.open("loop", self._carried(op.args, op.params), op.attr)
        self.bind(op.results, [loop.add_result(result.type) for result in op.results])
        with self.inside(loop):
            for old in op.params:
                new = loop.add_param(I16) if old in self.short else loop.add_param(old.type, old.range)
                self.map[old] = self.convert(new, old.type)
            self.copy_region(op.body)
        self.close(loop)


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
            for root in (op for op in sums_in(loop, self.uses) if ("+dot_halves", op.type) in self.rows):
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
