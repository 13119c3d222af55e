"""Rolls up a sum that was unrolled by hand, or written with the source's own vectors.

A trip that adds 16 like terms from neighbouring addresses becomes 16 trips of one term. Plans can then give it any
number of lanes.
"""

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from ...analysis.linear import Linear, linear
from ...analysis.loops import changing_in
from ...ir import I64, PURE, Construct, Op, Rewriter, const, walk
from ...passes.simplify import simplify
from .counted_loops import MOST_TRIPS
from .nests import Nest, as_nest, result_of

_MOST_OPERATIONS = 2000
_Terms = list[tuple[Op, int]]


class _Rolled(NamedTuple):
    """Each trip becomes `factor` trips. Each entry has totals that act as one, and their terms in the first trip."""

    nest: Nest
    factor: int
    totals: list[tuple[list[Op], _Terms]]


def roll_up(body: Construct) -> Construct:
    users: dict[Op, list[Op]] = {}
    for op in walk(body.body):
        for arg in op.args:
            users.setdefault(arg, []).append(op)
    found = {op: rolled for op in walk(body.body) if (nest := as_nest(op)) and (rolled := _rolled(nest, users))}
    return simplify(_Roller(found).run(body), restructure=False) if found else body


def _parts(op: Op) -> _Terms:
    """Return the operands of a sum with their signs. A change of sign in the type makes no difference to it."""
    if op.name in ("add", "sub"):
        return [(op.args[0], 1), (op.args[1], 1 if op.name == "add" else -1)]
    return [(op.args[0], 1)] if op.resizes and not op.attr.saturate and op.args[0].type.bits == op.type.bits else []


def _final_sum(result: Op, users: dict[Op, list[Op]]) -> Op:
    """Return the largest sum that a value is only added to."""
    while len(found := users.get(result, [])) == 1 and (result, 1) in _parts(found[0]):
        result = found[0]
    return result


def _rolled(nest: Nest, users: dict[Op, list[Op]]) -> _Rolled | None:
    loop, counted, totals = nest
    only_reads = all(op.name in PURE or (op.name == "load" and not op.attr) for op in counted.region)
    if not only_reads or len(counted.region) > _MOST_OPERATIONS or {x.fold for x in totals.values()} != {"add"}:
        return None
    alike: dict[tuple[Op, object], list[Op]] = {}
    for param in totals:
        result = result_of(nest, param)
        alike.setdefault((_final_sum(result, users) if result else param, param.type), []).append(param)
    following, shapes = dict(zip(loop.params, loop.body[-1].args, strict=True)), _Shapes(nest)
    found, factors = [], set[int]()
    for params in alike.values():
        terms = [(following[param], 1) for param in params]
        for term, sign in terms:
            if len(terms) > _MOST_OPERATIONS:
                return None
            terms += [(arg, sign * factor) for arg, factor in _parts(term) if term in shapes.changing]
        leaves = [(op, sign) for op, sign in terms if op not in params and not (_parts(op) and op in shapes.changing)]
        families = list(shapes.families(leaves))
        found.append((params, [first for first, _ in families]))
        factors.update(factor for _, factor in families)
    return _Rolled(nest, factors.pop(), found) if len(factors) == 1 and min(factors) > 1 else None


class _Shapes:
    def __init__(self, nest: Nest) -> None:
        self.counter, self.changing = nest.counted.counter, changing_in(nest.loop)

    def families(self, terms: _Terms) -> Iterator[tuple[tuple[Op, int], int]]:
        """Yield the first of each run of like terms that fills a trip, and their number. For any other term it is 0."""
        found: dict[tuple[object, object, int], list[tuple[int, Op, int]]] = {}
        for term, sign in terms:
            numbers: dict[Op, int] = {}
            shape = [self._shape(op, numbers) for op in self._in_order(term, numbers)]
            loads = [(linear(op.args[1]), op.type.size) for op in numbers if op.name == "load"]
            paces = {divmod(form.terms.get(self.counter, 0), size) for form, size in loads}
            is_plain = all(self.changing.intersection(form.terms) == {self.counter} for form, _ in loads)
            if not is_plain or len(paces) != 1 or any(op.name == "param" for op in numbers) or min(paces)[1]:
                yield (term, sign), 0
                continue
            place = loads[0][0].constant // loads[0][1]
            starts = tuple([form.constant - place * size for form, size in loads])
            found.setdefault((tuple(shape), starts, sign), []).append((place, term, min(paces)[0]))
        for (_, _, sign), members in found.items():
            first, term, pace = min(members, key=lambda member: member[0])
            is_whole = Counter(place for place, _, _ in members) == Counter(range(first, first + pace))
            yield (term, sign), pace * is_whole

    def _in_order(self, op: Op, numbers: dict[Op, int]) -> Iterator[Op]:
        if op in self.changing and op not in numbers:
            numbers[op] = len(numbers)
            yield op
            for arg in () if op.name == "load" else op.args:
                yield from self._in_order(arg, numbers)

    def _shape(self, op: Op, numbers: dict[Op, int]) -> object:
        if op.name == "load":
            return op.type, op.args[0], linear(op.args[1]).key
        return op.name, op.type, op.attr, tuple([numbers.get(x, -1) if x in self.changing else x for x in op.args])


class _Roller(Rewriter):
    def __init__(self, loops: dict[Op, _Rolled]) -> None:
        super().__init__()
        self.loops = loops

    def copy_construct(self, op: Construct) -> None:
        if op not in self.loops:
            return super().copy_construct(op)
        (_, counted, _), factor, totals = self.loops[op]
        starts, trips = dict(zip(op.params, self.values(op.args), strict=True)), self.value(counted.trips)
        length = self.mul(self.min(trips, MOST_TRIPS // factor), factor)
        sums = [reduce(self.add, (starts[param] for param in params)) for params, _ in totals]
        loop = self.open("loop", [const(I64, 0), *sums], op.attr)
        counter = self.map[counted.counter] = loop.add_param(I64, (0, MOST_TRIPS))
        carried = [loop.add_param(value.type) for value in sums]
        with self.inside(loop):
            with self.when(self.le(length, counter)):
                self.exit(loop, carried)
            self.bind(list(self.loops[op].nest.totals), [const(param.type, 0) for param in self.loops[op].nest.totals])
            for inner in counted.region:
                self._copy_for_one_element(inner, counted.counter, factor)
            following = [
                reduce(self._with_term, terms, total) for total, (_, terms) in zip(carried, totals, strict=True)
            ]
            self.continue_(loop, [self.add(counter, 1), *following])
        self.close(loop)
        for params, _ in totals:
            self.bind(params, [loop.add_result(params[0].type), *(const(param.type, 0) for param in params[1:])])
        self.map[counted.counter] = trips
        self.copy_region(counted.guard.body[:-1])
        self.bind(op.results, self.values(counted.guard.body[-1].args))

    def _copy_for_one_element(self, op: Op, counter: Op, factor: int) -> None:
        if op.name != "load" or counter not in (form := linear(op.args[1])).terms:
            return self.copy_region([op])
        offset = Linear(form.terms | {counter: form.terms[counter] // factor}, form.constant)
        self.map[op] = self.load(op.type, op.args[0], offset.build(self, value=self.value), checked=False)

    def _with_term(self, total: Op, term: tuple[Op, int]) -> Op:
        return self.binary("add" if term[1] > 0 else "sub", total, self.convert(self.value(term[0]), total.type))
