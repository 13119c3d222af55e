"""Reads a local tile that only copies global memory from its source, which the CPU's cache holds just as well.

Local ids decide which work-item fills each cell and which reads it, so `visits.py` can pair them up. The value that
the one stores is then written as a formula of the other's ids. That succeeds if its numbers are sums of those ids.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from ...analysis import loops, memory, uses
from ...analysis.affine import Steps
from ...diagnostics import NOWHERE, Span
from ...ir import (
    BOOL,
    LEAVES,
    PURE,
    WRAP,
    Buffer,
    Construct,
    Kernel,
    Op,
    Region,
    Rewriter,
    Type,
    const,
    item,
    walk,
)
from ...passes.checks import require_inside
from .rows import id_limit
from .visits import Access, Table, Visits, accesses, wrapped

_MOST_OPERATIONS, _MOST_TERMS = 8000, 32
_NEAR = 4  # Elements from one lane to the next.
_FREE_ON_DATA = frozenset({"select", "either", "astype"})
# The factor of each product of values. In a table it depends on the visit.
Polynomial = dict[tuple[Op, ...], Any]


class _Refused(Exception):
    pass


def read_tiles_from_source(kernel: Kernel) -> Construct | None:
    """Return the function with no local memory and no barrier, if all that they do is to copy."""
    body = kernel.function.body
    barriers = [op for op in walk(body) if op.name == "barrier"]
    if not kernel.local_size or len(barriers) != 1 or barriers[0] not in body:
        return None
    before = body[: body.index(barriers[0])]
    if not all(map(_only_copies, walk(before))):
        return None
    found = list(accesses(body, Access(kernel.function, Visits.of_group(kernel.local_size), ())))
    early = set(walk(before))
    if not found or any(each.op.name != ("store" if each.op in early else "load") for each in found):
        return None
    try:
        formulas, tiles = _Formulas(kernel), dict[Buffer, _Tile]()
        for buffer in dict.fromkeys(each.op.args[0].attr for each in found):
            tiles[buffer] = _Tile([each for each in found if each.op in early and each.op.args[0].attr is buffer])
        values = {x.op: tiles[x.op.args[0].attr].value(x, formulas) for x in found if x.op not in early}
    except _Refused:
        return None
    return _Forwarder(tiles, values).run(kernel.function)


def _only_copies(op: Op) -> bool:
    if op.name in ("load", "store"):
        return bool(op.args[0].attr.frozen if op.name == "load" else op.args[0].attr.space == "local")
    return op.name in PURE or op.name in ("exit", "continue") or isinstance(op, Construct)


def _cells(access: Access, size: int) -> Table:
    offsets = access.visits.table(access.op.args[1])
    if offsets is None or memory.accessed_type(access.op).size != size or (offsets % size | offsets >> 24).any():
        raise _Refused
    return offsets // size


class _Tile:
    """For each cell, `writers` has the number of the store that fills it, and `places` which of its visits does."""

    def __init__(self, stores: list[Access]) -> None:
        self.stores = stores = [store for store in stores if len(store.visits.ranks)]
        if not stores or any(store.conditions is None for store in stores):
            raise _Refused
        self.size = stores[0].op.args[2].type.size
        cells = [_cells(store, self.size) for store in stores]
        self.last_store = max(zip(map(np.max, cells), range(len(stores)), strict=True))
        self.writers, self.places = np.full((2, self.last_store[0] + 1), -1)
        for number, own in enumerate(cells):
            self.writers[own], self.places[own] = number, np.arange(len(own))
        # Several work-items may fill a cell, but only with one value, or else they race.
        ranks = np.concatenate([store.visits.ranks for store in stores]) * all(not x.conditions for x in stores)
        if len(np.unique(ranks << 32 | np.concatenate(cells))) < len(ranks):
            raise _Refused

    def value(self, load: Access, formulas: "_Formulas") -> Op:
        """The store that serves the most visits gives the formula, and the others must agree with it."""
        cells = _cells(load, self.size)
        if not len(cells):
            return const(load.op.type, 0)
        if cells.max() >= len(self.writers) or (writers := self.writers[cells]).min() < 0:
            raise _Refused
        main, *others = [
            _Copy(formulas, store, store.visits.only(self.places[cells[served]]), load.visits.only(served))
            for served, store in sorted(
                ((writers == number, self.stores[number]) for number in np.unique(writers)), key=lambda x: -x[0].sum()
            )
        ]
        if any(main.formula(other.constants) is not other.formula(other.constants) for other in others):
            raise _Refused
        constants = {op: int(table[0]) for op, table in load.visits.variables.items() if not np.ptp(table)}
        if main.constants != constants or not formulas.is_cheap(formula := main.formula(constants)):
            raise _Refused
        return formula


class _Formulas:
    """Operations that stand in no region. Equal ones are one object. An `either` is a select that runs only one arm."""

    def __init__(self, kernel: Kernel) -> None:
        assert kernel.local_size
        self.sizes, self.limit = kernel.local_size, id_limit(kernel.function)
        self.known: dict[object, Op] = {}
        self.steps = Steps(item("global_id", 0, self.limit))

    def make(self, name: str, type: Type, args: Sequence[Op], attr: object = None, span: Span = NOWHERE) -> Op:
        key = name, type, tuple(args), attr
        if key not in self.known:
            self.known[key] = Op(name, type, tuple(args), attr, span)
            if len(self.known) > _MOST_OPERATIONS:
                raise _Refused
        return self.known[key]

    def is_cheap(self, formula: Op) -> bool:
        """Each reader repeats the work, so it may be little more than a load that the lanes can make together."""
        on_data: set[Op] = set()
        for op in sorted(uses.sources([formula]), key=lambda op: op.serial):
            if op.name == "load" and ((step := self.steps.of(op.args[1])) is None or abs(step) > _NEAR * op.type.size):
                return False
            on_data.update([op] * (op.name == "load" or not on_data.isdisjoint(op.args)))
        return sum(op.name not in _FREE_ON_DATA and not op.resizes for op in on_data) <= 2

    def origin(self, axis: int) -> Polynomial:
        return {(item("global_offset", axis, self.limit),): 1, (item("group_id", axis, self.limit),): self.sizes[axis]}

    def variable(self, op: Op) -> Polynomial:
        """A local id is written with the global one, in the hope that the group's id will cancel."""
        if op.name != "item":
            return {(op,): 1}
        return _sum({(item("global_id", op.attr.axis, self.limit),): 1}, self.origin(op.attr.axis), -1)

    def total(self, polynomial: Polynomial, type: Type) -> Op:
        terms = [(factors, type.wrap(k)) for factors, k in polynomial.items() if type.wrap(k)]
        terms.sort(key=lambda term: (not term[0], [op.serial for op in term[0]]))
        parts = []
        for factors, k in terms:
            resized = [op if op.type is type else self.make("convert", type, [op], WRAP) for op in factors]
            parts.append(self._joined("mul", resized + [const(type, k)] * (k != 1 or not factors)))
        return self._joined("add", parts or [const(type, 0)])

    def _joined(self, name: str, values: list[Op]) -> Op:
        return reduce(lambda a, b: self.make(name, a.type, [a, b]), values)


def _sum(a: Polynomial, b: Polynomial, sign: int = 1) -> Polynomial:
    return a | {factors: a.get(factors, 0) + sign * k for factors, k in b.items()}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for (left, j), (right, k) in product(a.items(), b.items()):
        total = _sum(total, {tuple(sorted(left + right, key=lambda op: op.serial)): j * k})
    if len(total) > _MOST_TERMS:
        raise _Refused
    return total


class _Copy:
    """What a store gives to some visits of a load. The n-th visit of the `writers` serves the n-th of the `readers`."""

    def __init__(self, formulas: _Formulas, store: Access, writers: Visits, readers: Visits) -> None:
        self.formulas, self.store, self.writers = formulas, store, writers
        self.constants = {op: int(table[0]) for op, table in readers.variables.items() if not np.ptp(table)}
        self.variables = [op for op in readers.variables if op not in self.constants]
        self.points = np.stack([np.ones_like(readers.ranks), *map(readers.variables.__getitem__, self.variables)], 1)
        self.inverse = np.linalg.pinv(self.points.T @ self.points) @ self.points.T
        self.given: dict[Op, int] = {}
        self.values: dict[Op, Op] = {}
        self.polynomials: dict[Op, Polynomial] = {}

    def formula(self, given: dict[Op, int]) -> Op:
        """Return the value where some of the reader's variables are `given`. Local memory starts as zero."""
        self.given, self.values, self.polynomials = given, {}, {}
        value = self._value(self.store.op.args[2])
        for condition, truth in reversed(self.store.conditions or ()):
            arms = [value, const(value.type, 0)][:: 1 if truth else -1]
            value = self.formulas.make("either", value.type, [self._value(condition), *arms])
        return value

    def _fitted(self, factor: Table | int) -> Polynomial:
        if isinstance(factor, int):
            return {(): factor}
        weights = np.rint(self.inverse @ (factor - factor[0])).astype(np.int64)
        if (self.points @ weights != factor - factor[0]).any():
            raise _Refused
        total: Polynomial = {(): int(weights[0]) + int(factor[0])}
        for op, weight in zip(self.variables, weights[1:].tolist(), strict=True):
            total = _sum(total, {(): self.given[op]} if op in self.given else self.formulas.variable(op), weight)
        return total

    def _value(self, op: Op) -> Op:
        if op not in self.values:
            if not op.type.is_int or op.type.is_vector or op.type is BOOL or op.name == "buffer":
                self.values[op] = self._opaque(op)
            else:
                total: Polynomial = {}
                for factors, k in self._polynomial(op).items():
                    total = _sum(total, _product({factors: 1}, self._fitted(k)))
                self.values[op] = self.formulas.total(total, op.type)
        return self.values[op]

    def _polynomial(self, op: Op) -> Polynomial:
        """It equals the value modulo `2**bits`."""
        if op not in self.polynomials:
            self.polynomials[op] = self._expanded(op)
        return self.polynomials[op]

    def _expanded(self, op: Op) -> Polynomial:
        if (table := self.writers.table(op)) is not None:
            return {(): wrapped(table, op.type.as_int(signed=True))}
        if op.name == "item" and op.attr.what == "global_id":
            local = item("local_id", op.attr.axis, self.formulas.sizes[op.attr.axis])
            return self.formulas.origin(op.attr.axis) | {(): self.writers.variables.get(local, 0)}
        if op.name in ("add", "sub"):
            return _sum(self._polynomial(op.args[0]), self._polynomial(op.args[1]), 1 if op.name == "add" else -1)
        if op.name == "mul":
            return _product(*map(self._polynomial, op.args))
        if op.name == "shl" and op.args[1].constant is not None:
            return _product(
                self._polynomial(op.args[0]),
                {(): op.type.as_int(signed=True).wrap(1 << op.args[1].constant % op.type.bits)},
            )
        if op.resizes and not op.attr.saturate and op.type.bits <= op.args[0].type.bits:
            return self._polynomial(op.args[0])
        return {(self._opaque(op),): 1}

    def _opaque(self, op: Op) -> Op:
        if op.name in LEAVES:
            return op
        if op.name == "result" and op.attr.name != "loop":
            position = op.attr.results.index(op)
            arms = [self._outcome(region, op, position) for region in op.attr.regions]
            return self.formulas.make("either", op.type, [self._value(op.attr.args[0]), *arms]) if arms[1:] else arms[0]
        if op.name not in PURE and op.name != "load":
            raise _Refused
        return self.formulas.make(op.name, op.type, [self._value(arg) for arg in op.args], op.attr, op.span)

    def _outcome(self, region: Region, result: Op, position: int) -> Op:
        """Return what a region gives to a result."""
        for at, op in enumerate(region):
            if op.name == "exit" and op.attr is result.attr:
                return self._value(op.args[position])
            if isinstance(op, Construct) and loops.is_guard(op):
                arms = [self._outcome(inner, result, position) for inner in (op.body, region[at + 1 :])]
                return self.formulas.make("either", result.type, [self._value(op.args[0]), *arms])
            if isinstance(op, Construct) and any(inner.attr is result.attr for inner in walk([op])):
                break
        raise _Refused


class _Forwarder(Rewriter):
    def __init__(self, tiles: dict[Buffer, _Tile], values: dict[Op, Op]) -> None:
        super().__init__()
        self.tiles, self.formulas = tiles, values

    def copy_construct(self, op: Construct) -> None:
        """`visits.py` has seen that a loop which fills a tile ends."""
        if op.name != "loop" or op.results or self.tiles.keys().isdisjoint(memory.written([op])):
            super().copy_construct(op)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op in self.formulas:
            return self.astype(self._built(self.formulas[op], {}), op.type)
        if op.name == "barrier":
            for buffer, tile in self.tiles.items():
                self.span = tile.stores[tile.last_store[1]].op.span
                require_inside(
                    self, buffer.ref, const(buffer.size.type, int(tile.last_store[0]) * tile.size), tile.size
                )
            return op
        return op if op.name == "store" and args[0].attr in self.tiles else super().rewrite(op, args)

    def _built(self, op: Op, known: dict[Op, Op]) -> Op:
        if op in known or not op.args:
            return known.get(op) or self.value(op)
        if op.name == "either":
            branch = self.open("if", [self._built(op.args[0], known)])
            for arm, value in enumerate(op.args[1:]):
                with self.inside(branch, arm):
                    self.exit(branch, [self._built(value, dict(known))])
            known[op] = branch.add_result(op.type)
        else:
            args = tuple([self._built(arg, known) for arg in op.args])
            self.span = op.span if op.span.line else self.span
            known[op] = self.emit(op.name, op.type, args, op.attr)
        return known[op]
