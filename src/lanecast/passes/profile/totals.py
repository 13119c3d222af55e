"""Sums and extremes over a whole launch, in one table with eight bytes for each.

The vectoriser knows such a table, and makes its updates cheap (`vectorise/grid/tallies.py`).
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple

from ...analysis import loops
from ...ir import I64, VOID, Buffer, Builder, Construct, Op, Rewriter, Type, Variable, const, walk
from ...lazy import cached_property
from .notes import following_ids

_TOTAL_BYTES, _FEWEST_IN_TURNS = 8, 16


class Total(NamedTuple):
    """Values of a `type` are joined by the operation `fold`."""

    fold: str
    type: Type

    @property
    def start(self) -> int:
        return {"min": self.type.max, "max": self.type.min}.get(self.fold, 0)


class Table(list[Total]):
    """Packs and unpacks the table that a kernel takes."""

    @cached_property
    def _packing(self) -> struct.Struct:
        codes = []
        for _, type in self:
            code = "d" if type.is_float else {1: "b", 2: "h", 4: "i", 8: "q"}[type.size]
            codes.append(f"{code.upper() if type.kind == 'u' else code}{_TOTAL_BYTES - type.size}x")
        return struct.Struct("<" + "".join(codes))

    @cached_property
    def starts(self) -> bytes:
        return self._packing.pack(*[total.start for total in self])

    def read(self, filled: Any) -> tuple[Any, ...]:
        return self._packing.unpack(filled)


class Totals:
    """Adds to the code that a builder is making. `gathered` then completes that code."""

    def __init__(self, b: Builder) -> None:
        self.b, self.table, self.buffer = b, Table(), Buffer("totals", "global", None, _TOTAL_BYTES)
        self.buffer.has_tallies = True

    def reserve(self, fold: str, type: Type) -> int:
        self.table.append(Total(fold, type))
        return len(self.table) - 1

    def join(self, index: int, value: Op) -> None:
        self.b.emit("join", VOID, (value,), index)

    def gathered(self, function: Construct) -> Construct:
        return _Gatherer(self.table, self.buffer).run(function)


class _Gatherer(Rewriter):
    """Gathers integers in variables for as long as it can, and then updates the table from those.

    Floats go straight to the table, as a loop that carries one has no lanes along its trips.
    """

    def __init__(self, table: Table, buffer: Buffer) -> None:
        super().__init__()
        self.table, self.buffer = table, buffer
        self.variables: dict[tuple[int, Type], Variable] = {}

    def run(self, function: Construct) -> Construct:
        self.span, self.by_id = function.span, following_ids(list(walk(function.body)))
        with self.function(function.attr) as copy, self._gathering(function):
            self.inline(function, [])
        return copy

    def copy_construct(self, op: Construct) -> None:
        if self.variables or op.name == "if" or loops.leaks(op):
            return super().copy_construct(op)
        with self._gathering(op):
            super().copy_construct(op)

    @contextmanager
    def _gathering(self, construct: Construct) -> Iterator[None]:
        """Variables would be kept for each work-item at a barrier, and would tie a loop's trips to their work-items."""
        ops = list(walk([construct]))
        if not any(op.name == "barrier" or self._is_shared_out(op) for op in ops):
            keys = [(op.attr, op.args[0].type) for op in ops if op.name == "join" and op.args[0].type.is_int]
            starts = {(index, type): const(type, self.table[index].start) for index, type in keys}
            self.variables = {key: self.variable("tally", start) for key, start in starts.items()}
        yield
        for (index, _), variable in self.variables.items() if self.reachable else ():
            self._update(index, self.get(variable))
        self.variables = {}

    def _is_shared_out(self, op: Op) -> bool:
        """Return whether work-items seem to take turns in a loop, as in `for (i = id; i < n; i += count)`."""
        if not (isinstance(op, Construct) and op.name == "loop" and len(op.params) == 1 and op.args[0] in self.by_id):
            return False
        steps = [x.args[1].constant for x in walk(op.body) if x.name == "add" and x.args[0] is op.params[0]]
        return any(step is None or step >= _FEWEST_IN_TURNS for step in steps)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "join":
            return super().rewrite(op, args)
        if variable := self.variables.get((op.attr, args[0].type)):
            self.set(variable, self.binary(self.table[op.attr].fold, self.get(variable), args[0]))
        else:
            self._update(op.attr, args[0])
        return op

    def _update(self, index: int, value: Op) -> None:
        fold, type = self.table[index]
        while value.type.lanes % 2 == 0:
            half = value.type.lanes // 2
            value = self.binary(fold, *(self.shuffle([value], range(at, at + half)) for at in (0, half)))
        total = reduce(partial(self.binary, fold), [self.extract(value, lane) for lane in range(value.type.lanes)])
        self.emit("atomic", type, (self.buffer.ref, const(I64, _TOTAL_BYTES * index), total), (fold, False))
