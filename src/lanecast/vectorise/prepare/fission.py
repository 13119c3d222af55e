"""Splits a loop that stores a result in each trip and also carries a value in order, such as a sum of floats.

The first loop only stores, so its trips can be the lanes of a vector. The second reads the results back.
"""

from itertools import combinations

from ...analysis import memory
from ...analysis.divergence import Divergence
from ...analysis.linear import linear
from ...analysis.loops import changing_in, defined_in
from ...ir import PURE, Construct, Op, Rewriter, walk
from ...passes.simplify import simplify
from .counted_loops import as_counted
from .inner_loops import is_plain
from .nests import as_nest


def split_off_stores(body: Construct) -> Construct:
    found = {op: stores for op in walk(body.body) if isinstance(op, Construct) and (stores := _early_stores(op))}
    return simplify(_Splitter(found).run(body), restructure=False) if found else body


def _early_stores(loop: Construct) -> list[Op]:
    """Return a loop's stores, if all its trips may make them before any carries a value on."""
    if not (counted := as_counted(loop)) or not is_plain(counted.region, loops=False) or as_nest(loop):
        return []
    if not (stores := [op for op in walk(counted.region) if op.name == "store"]):
        return []
    changing = changing_in(loop)
    for store in stores:
        terms = linear(store.args[1]).terms
        has_own_place = changing.intersection(terms) == {counted.counter}
        if store not in counted.region or not has_own_place or abs(terms[counted.counter]) < store.args[2].type.size:
            return []
    if any(memory.may_overlap(first.args[0].attr, second.args[0].attr) for first, second in combinations(stores, 2)):
        return []
    in_order = Divergence(loop, [param for param in loop.params if param is not counted.counter])
    if in_order.divergent or any(op.name not in PURE for op in in_order.varying.intersection(walk(loop.body))):
        return []
    # Whatever else the second loop reads must be as it was before the first.
    stored, pending = {store.args[2] for store in stores}, list(loop.body[-1].args)
    for op in pending:
        if op in changing and op not in stored and op not in loop.params:
            if op.name not in PURE and not (op.name == "load" and op.args[0].attr.frozen):
                return []
            pending += [arg for arg in op.args if arg not in pending]
    return stores


class _Splitter(Rewriter):
    def __init__(self, stores: dict[Construct, list[Op]]) -> None:
        super().__init__()
        self.stores = stores

    def copy_construct(self, op: Construct) -> None:
        super().copy_construct(op)
        if op in self.stores:
            second = _Rereader(self.stores[op], defined_in(op))
            second.ops, second.map = self.ops, {old: new for old, new in self.map.items() if old not in second.own}
            # Plans know a loop by its place in the source, so this one takes that of what it carries.
            second.span = op.body[-1].args[-1].span
            second.copy_construct(op)
            self.bind(op.results, second.values(op.results))


class _Rereader(Rewriter):
    """Copies a loop without its stores, and loads what they stored. What computed that is then dead."""

    def __init__(self, stores: list[Op], own: set[Op]) -> None:
        super().__init__()
        self.stores, self.own = {store.args[2]: store for store in stores}, own

    def copy(self, op: Op) -> None:
        if op.name not in ("store", "require"):
            super().copy(op)
        for value in [op, *op.results] if isinstance(op, Construct) else [op]:
            if store := self.stores.get(value):
                offset = linear(store.args[1]).build(self, value=self._at_hand)
                self.map[value] = self.load(value.type, store.args[0], offset, checked=False)

    def _at_hand(self, term: Op) -> Op:
        return self.recompute(term, lambda op: op not in self.own, dict(self.map))
