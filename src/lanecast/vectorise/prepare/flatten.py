"""Runs all the branches of a short body at once: loads become unconditional, and stores to one place become one.

That is right only where the loads are in bounds, so the result is used only if its interior shows that they are.
"""

from contextlib import nullcontext
from typing import NamedTuple

from ...analysis import memory
from ...ir import BOOL, COLD, PURE, Construct, Op, Region, const, walk
from ...ir.tallies import narrowed
from ...passes.algebra import ALGEBRA
from ...passes.numbering import Numbering
from .border_arms import comparisons_in

_MOST_OPERATIONS = 400
_ALLOWED = frozenset({"load", "store", "if", "block", "exit", "tally"})


class _CannotFlatten(Exception):
    pass


class _Path(NamedTuple):
    """When a point is reached, and the places that are sure to have been stored to by then."""

    condition: Op
    stored: frozenset[object]
    values: tuple[Op, ...] = ()


def flatten(body: Construct) -> Construct | None:
    ops = list(walk(body.body))
    branches = [op for op in ops if isinstance(op, Construct)]
    if len(ops) > _MOST_OPERATIONS or body.results or not branches or not _branches_on_data(ops):
        return None
    if any(op.attr == COLD or (op.name not in PURE and op.name not in _ALLOWED) for op in ops):
        return None
    try:
        return _Flattener().flattened(body)
    except _CannotFlatten:
        return None


def _branches_on_data(ops: Region) -> bool:
    """A test of an argument or of the index may well be what keeps an access in bounds."""
    data: set[Op] = set()
    for op in ops:
        if isinstance(op, Construct):
            data.update(op.results)
        elif op.name == "load" or (op.name == "and" and op.type is not BOOL) or not data.isdisjoint(op.args):
            data.add(op)
    return all(test in data for op in ops if op.name == "if" for test in comparisons_in(op.args[0]))


class _Flattener(Numbering):
    def __init__(self) -> None:
        super().__init__(ALGEBRA)
        self.arrivals: dict[Op, list[_Path]] = {}
        self.pending: dict[object, tuple[Op, Op]] = {}  # For each place, a store and when it happens.

    def flattened(self, body: Construct) -> Construct:
        self.span = body.span
        with self.function(body.attr) as flat:
            self.bind(body.params, [flat.add_param(param.type, param.range) for param in body.params])
            self._region(body.body, _Path(const(BOOL, 1), frozenset()))
            stored = self._meet(body).stored
            by_condition: dict[Op | None, list[Op]] = {}
            for place, (store, condition) in self.pending.items():
                by_condition.setdefault(None if place in stored else condition, []).append(store)
            for shared, stores in by_condition.items():
                with self.when(shared) if shared else nullcontext():
                    for store in stores:
                        self.span = store.span
                        self.emit(store.name, store.type, store.args, True)
        return flat

    def _region(self, region: Region, path: _Path) -> None:
        for op in region:
            self.span = op.span
            if op.name == "exit":
                self.arrivals.setdefault(op.attr, []).append(path._replace(values=self.values(op.args)))
            elif isinstance(op, Construct):
                tests = [self.value(op.args[0]), self.not_(self.value(op.args[0]))] if op.args else [path.condition]
                for inner, test in zip(op.regions, tests, strict=True):
                    self._region(inner, path._replace(condition=self.and_(path.condition, test)))
                if op not in self.arrivals:
                    return
                path = self._meet(op)
                self.bind(op.results, path.values)
            elif op.name == "store":
                path = self._store(Op(op.name, op.type, self.values(op.args), True, op.span), path)
            elif op.name == "tally":
                narrowed(self, op, self.values(op.args), path.condition)
            elif op.name == "load":
                load = Op(op.name, op.type, self.values(op.args))
                if any(memory.may_meet(load, store) for store, _ in self.pending.values()):
                    raise _CannotFlatten
                self.map[op] = self.emit(load.name, load.type, load.args, True)
            else:
                self.copy(op)

    def _store(self, store: Op, path: _Path) -> _Path:
        (buffer, offset, value), condition = store.args, path.condition
        place = buffer, offset, value.type
        if any(key != place and memory.may_meet(store, other) for key, (other, _) in self.pending.items()):
            raise _CannotFlatten
        if place in self.pending:
            earlier, happened = self.pending[place]
            store.args = buffer, offset, self.select(condition, value, earlier.args[2])
            condition = self.or_(happened, condition)
        self.pending[place] = store, condition
        return path._replace(stored=path.stored | {place})

    def _meet(self, label: Op) -> _Path:
        met, *others = self.arrivals[label]
        for condition, stored, values in others:
            chosen = tuple([self.select(condition, new, old) for new, old in zip(values, met.values, strict=True)])
            met = _Path(self.or_(met.condition, condition), met.stored & stored, chosen)
        return met
