"""Picks the instructions that add the products, or the distances, of two vectors to a scalar total."""

from collections import Counter
from collections.abc import Iterator
from functools import reduce

from ...analysis import ranges
from ...analysis.uses import count_uses
from ...ir import Construct, Op, Range, Rewriter, Type, const, walk
from ...passes.dead_code import remove_dead_code
from ...passes.simplify import Simplifier
from ...targets import Row, Target
from ...targets.legality import register_type
from ..combine.sums_of_products import Term, terms_of, unextended


def add_to_totals(function: Construct, target: Target) -> Construct:
    return remove_dead_code(_Totals(function, target).run(function))


def as_product(term: Term) -> Term:
    """Look inside a product that was made exactly in narrower lanes than the sum's."""
    value = term.value
    if term.other or value.name != "mul" or not ranges.cannot_wrap(value):
        return term
    first, second = map(unextended, value.args)
    if second.constant is None:
        return Term(term.weight, first, second)
    return Term(term.weight * second.constant, first)


def sum_of(b: Rewriter, terms: list[Term], type: Type) -> Op:
    """Add up scalar terms of the old function in the new one."""
    total = const(type, 0)
    for weight, *factors in terms:
        values = [b.convert(b.value(factor), type) for factor in factors if factor]
        total = b.add(total, b.mul(reduce(b.mul, values), weight))
    return total


def rows_that_hold(target: Target, name: str, total: Type, *factors: Range) -> list[Row]:
    """Return the rows with the narrowest lanes that can take the factors, the longest first.

    A factor may wrap if its lanes are as wide as the total.
    """
    rows = [
        row
        for row in target.rows_across
        if row.op == name
        and row.result.bits == total.bits
        and (row.operands[1].bits == total.bits or all(map(row.operands[1].holds, factors)))
    ]
    lane = min((row.operands[1].lane for row in rows), key=lambda lane: lane.bits, default=None)
    return sorted((row for row in rows if row.operands[1].lane is lane), key=lambda row: -row.operands[1].lanes)


def _is_across(op: Op) -> bool:
    return op.name in ("sum", "dot") and not op.type.is_vector


def _whole(op: Op | None) -> Op | None:
    """Return the longer vector of which this is every `n`th lane."""
    if not op or op.name != "shuffle" or len(op.args) > 1:
        return None
    lanes = op.args[0].type.lanes
    run = max(lanes // op.type.lanes, 1)
    return op.args[0] if op.attr == tuple(range(op.attr[0] % run, lanes, run)) else None


def _rejoined(terms: list[Term]) -> Iterator[Term]:
    """Terms that between them take all the lanes of two vectors, as `a.x * b.x + a.y * b.y` does, are one term."""
    groups: dict[Term, list[Term]] = {}
    for term in terms:
        value, other = _whole(term.value), _whole(term.other)
        is_phase = value and (not term.other or (other and term.other.attr == term.value.attr))
        groups.setdefault(Term(term.weight, value, other) if value and is_phase else term, []).append(term)
    for whole, parts in groups.items():
        is_complete = len(set(parts)) == len(parts) == whole.value.type.lanes // parts[0].value.type.lanes
        yield from [whole] if is_complete else parts


class _Totals(Simplifier):
    def __init__(self, function: Construct, target: Target) -> None:
        super().__init__(restructure=False)
        self.target = target
        self.uses: Counter[Op] = count_uses(list(walk(function.body)))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        """A sum is made both by itself and as part of the addition that uses it. One of the two is dead code."""
        for total, part in (op.args, op.args[::-1]) if op.name == "add" else ():
            if _is_across(part) and self.uses[part] == 1:
                return self._added(self.value(total), part)
        return self._added(const(op.type, 0), op) if _is_across(op) else super().rewrite(op, args)

    def _added(self, total: Op, op: Op) -> Op:
        if op.name == "dot":
            terms, constant = [Term(1, *op.args)], 0
        else:
            terms, constant = terms_of(op.args[0], self.uses)
        for term in _rejoined(list(map(as_product, terms))):
            if term.weight == 1:
                total = self._with_term(total, term)
            else:
                total = self.add(total, self.mul(self._with_term(const(op.type, 0), term), term.weight))
        return self.add(total, constant * op.args[0].type.lanes)

    def _with_term(self, total: Op, term: Term) -> Op:
        """Add the sum of a term's lanes, without its weight."""
        factors = term.value, term.other or const(term.value.type, 1)
        ways = [("+dot", factors)]
        if term.value.name == "abs_diff" and not term.other:
            ways.insert(0, ("+distance", (unextended(term.value.args[0]), unextended(term.value.args[1]))))
        for name, (first, second) in ways:
            rows = rows_that_hold(self.target, name, total.type, first.range, second.range)
            is_exact = name == "+dot" or all(row.operands[1].bits < total.type.bits for row in rows)
            if rows and is_exact and not first.type.lanes % rows[-1].operands[1].lanes:
                return self._with_rows(total, rows, self.value(first), self.value(second))
        products = self.mul(*(self.convert(self.value(factor), total.type) for factor in factors))
        if register_type(self.target, products.type).is_vector:
            return self.add(total, self.emit("sum", total.type, (products,)))
        # Each product then has an instruction that adds it to the total.
        return reduce(self.add, (self.extract(products, lane) for lane in range(products.type.lanes)), total)

    def _with_rows(self, total: Op, rows: list[Row], *factors: Op) -> Op:
        done, lanes = 0, factors[0].type.lanes
        for row in rows:
            wanted = row.operands[1]
            while (left := lanes - done) >= wanted.lanes:
                is_split = left >= 2 * wanted.lanes and all(self._can_split(factor, wanted) for factor in factors)
                count = wanted.lanes * (1 + is_split)
                chosen = range(done, done + count)
                columns = [
                    self._halves(x, chosen, wanted) if is_split else [self.convert(self.shuffle([x], chosen), wanted)]
                    for x in factors
                ]
                for operands in zip(*columns, strict=True):
                    args = self.convert(total, row.result), *operands
                    total = self.convert(self.emit("native", row.result, args, row.instruction), total.type)
                done += count
        return total

    def _without_offset(self, factor: Op) -> tuple[Op, Op | None]:
        """Return the bytes of a factor such as `x + zero_point`, and the scalar that is added to them."""
        is_sum = factor.name in ("add", "sub") and factor.type.bits > 8
        for value, other in (factor.args, factor.args[::-1]) if is_sum else ():
            is_uniform = other.name == "splat" or other.constant is not None
            is_added = factor.name == "add" or value is factor.args[0]
            if is_uniform and is_added and unextended(value).type.bits == 8 and self.target.adds_zero_points:
                offset = self.extract(other, 0)
                return unextended(value), offset if factor.name == "add" else self.neg(offset)
        return factor, None

    def _extensions(self, factor: Op, wanted: Type) -> list[Row]:
        narrow, offset = self._without_offset(factor)
        key = "+" * bool(offset) + "extend_half", wanted.lane.as_int(narrow.type.signed)
        rows = self.target.fused_rows_by_result.get(key, [])
        return sorted(rows, key=lambda row: row.attr) if 2 * narrow.type.bits == wanted.bits else []

    def _can_split(self, factor: Op, wanted: Type) -> bool:
        return factor.name == "const" or len(self._extensions(factor, wanted)) == 2

    def _halves(self, factor: Op, lanes: range, wanted: Type) -> list[Op]:
        """The order of a sum's terms makes no difference, so the even lanes are widened apart from the odd ones."""
        narrow, offset = self._without_offset(factor)
        if (piece := self.shuffle([narrow], lanes)).name == "const":
            return [const(wanted, piece.attr[phase::2]) for phase in range(2)]
        halves = []
        for row in self._extensions(factor, wanted):
            start = [self.splat(self.convert(offset, row.result.lane), row.result)] if offset else []
            halves.append(self.emit("native", row.result, (*start, self.astype(piece, row.result)), row.instruction))
        return [self.convert(half, wanted) for half in halves]
