"""Works out, while compiling, which work-items of a group come to each access, and what their local ids make there."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...analysis import loops
from ...ir import ACCESSES, Construct, Op, Region, Type, item, walk

Table = NDArray[np.int64]  # A number for each visit.
_MOST_VISITS, _MOST_TRIPS = 1 << 17, 64
_ON_ANY_NUMBERS: dict[str, Callable[..., Table]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "eq": np.equal,
    "ne": np.not_equal,
    "select": np.where,
}
_ORDERED: dict[str, Callable[..., Table]] = {"min": np.minimum, "max": np.maximum, "lt": np.less, "le": np.less_equal}
_BY_A_CONSTANT: dict[str, Callable[..., Table]] = {
    "div": np.floor_divide,
    "rem": np.remainder,
    "shl": np.left_shift,
    "shr": np.right_shift,
}


def wrapped(table: Table, type: Type) -> Table:
    """The top half of the values of a `u64` stay negative."""
    return table if type.bits == 64 else (table - type.min & (1 << type.bits) - 1) + type.min


class Visits:
    """Each visit is one work-item in one trip of the loops around. `variables` has its ids and the loops' values."""

    def __init__(self, ranks: Table, variables: dict[Op, Table]) -> None:
        self.ranks, self.variables = ranks, variables
        self._tables: dict[Op, Table | None] = dict(variables)

    @staticmethod
    def of_group(sizes: tuple[int, int, int]) -> Visits:
        ranks = np.arange(math.prod(sizes))
        ids = np.unravel_index(ranks, sizes, order="F")
        return Visits(ranks, {item("local_id", axis, size): ids[axis] for axis, size in enumerate(sizes) if size > 1})

    def only(self, chosen: NDArray[np.int64 | np.bool_], more: dict[Op, Table] | None = None) -> Visits:
        return Visits(self.ranks[chosen], {op: table[chosen] for op, table in self.variables.items()} | (more or {}))

    def table(self, op: Op) -> Table | None:
        """Return None unless the variables alone decide an integer."""
        if op not in self._tables:
            found = self._computed(op) if op.type.is_int and not op.type.is_vector and op.type.bits <= 64 else None
            self._tables[op] = None if found is None else wrapped(found.astype(np.int64), op.type)
        return self._tables[op]

    def _computed(self, op: Op) -> Table | None:
        if op.constant is not None:
            return np.full(len(self.ranks), op.type.as_int(signed=True).wrap(op.constant))
        function = _ON_ANY_NUMBERS.get(op.name) or _ORDERED.get(op.name) or _BY_A_CONSTANT.get(op.name)
        if op.resizes and not op.attr.saturate:
            return self.table(op.args[0])
        args = [table for arg in op.args if function and (table := self.table(arg)) is not None]
        if not function or len(args) < len(op.args):
            return None
        if op.name in _BY_A_CONSTANT:
            is_plain = 0 < (op.args[1].constant or 0) < (op.type.bits if op.name[0] == "s" else 1 << 62)
            return function(*args) if is_plain and args[0].min(initial=0) >= 0 else None
        is_plain = op.name in _ON_ANY_NUMBERS or op.args[0].type.signed or int(np.min(args, initial=0)) >= 0
        return function(*args) if is_plain else None

    def trips(self, loop: Construct, guard: Construct) -> Visits | None:
        """Return a visit for each trip that gets past the loop's only way out."""
        places, found, now = np.arange(len(self.ranks)), list[tuple[Table, dict[Op, Table]]](), self
        values = dict(zip(loop.params, loop.args, strict=True))
        following = dict(zip(loop.params, loop.body[-1].args, strict=True))
        for _ in range(_MOST_TRIPS):
            state = {param: table for param, value in values.items() if (table := now.table(value)) is not None}
            if (leaves := self.only(places, state).table(guard.args[0])) is None or (
                found and len(state) < len(values)
            ):
                return None
            places, state = places[leaves == 0], {param: table[leaves == 0] for param, table in state.items()}
            found.append((places, state))
            if not len(places):
                params = {param: np.concatenate([each[param] for _, each in found]) for param in state}
                return self.only(np.concatenate([each for each, _ in found]), params)
            if sum(len(each) for each, _ in found) > _MOST_VISITS:
                break
            now = self.only(places, state)
            values = {param: following[param] for param in state if now.table(following[param]) is not None}
            for _, each in found:
                for param in each.keys() - values.keys():
                    del each[param]
        return None


class Access(NamedTuple):
    """It is made at those of the `visits` where each of the `conditions` has its truth. If those are None, at some."""

    op: Op
    visits: Visits
    conditions: tuple[tuple[Op, bool], ...] | None

    def where(self, condition: Op, truth: bool) -> Access:
        if (table := self.visits.table(condition)) is not None:
            return self._replace(visits=self.visits.only(table == truth))
        return self._replace(conditions=None if self.conditions is None else (*self.conditions, (condition, truth)))


def accesses(region: Region, here: Access) -> Iterator[Access]:
    """Yield the accesses to local memory. `here` tells who comes to the start of the region."""
    for op in region:
        if op.name in ACCESSES and op.args[0].attr.space == "local":
            yield here._replace(op=op)
        if not isinstance(op, Construct):
            continue
        if op.name == "loop":
            yield from _in_loop(op, here)
        for arm, inner in enumerate(op.regions if op.name != "loop" else ()):
            yield from accesses(inner, here.where(op.args[0], not arm) if op.args else here)
        if loops.is_guard(op):
            here = here.where(op.args[0], False)
        elif loops.leaks(op):
            here = here._replace(conditions=None)


def _in_loop(loop: Construct, here: Access) -> Iterator[Access]:
    if not any(op.name in ACCESSES and op.args[0].attr.space == "local" for op in walk(loop.body)):
        return
    ways_out = [op for op in loop.body if isinstance(op, Construct) and loops.leaks(op)]
    is_plain = len(ways_out) == 1 and loops.is_guard(ways_out[0]) and loops.back_edge(loop)
    trips = here.visits.trips(loop, ways_out[0]) if is_plain else None
    after = loop.body.index(ways_out[0]) + 1 if trips else len(loop.body)
    yield from accesses(loop.body[:after], here._replace(conditions=None))
    if trips:
        yield from accesses(loop.body[after:], here._replace(visits=trips))
