"""Sums and extremes over a whole launch, in one table with eight bytes for each.

The vectoriser knows such a table, and makes its updates cheap (`vectorise/grid/tallies.py`).
"""

import struct
from functools import reduce
from typing import Any, NamedTuple

from ...ir import I64, Buffer, Builder, Construct, Op, Rewriter, Type, Variable, const
from ...lazy import cached_property

_TOTAL_BYTES = 8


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
    """Adds to the code that a builder is making. `around` then completes that code."""

    def __init__(self, b: Builder) -> None:
        self.b, self.table, self.buffer = b, Table(), Buffer("totals", "global", None, _TOTAL_BYTES)
        self.buffer.has_tallies = True
        self._gathered: dict[tuple[int, Type], Variable] = {}

    def reserve(self, fold: str, type: Type) -> int:
        self.table.append(Total(fold, type))
        return len(self.table) - 1

    def join(self, index: int, value: Op) -> None:
        """Only integers are gathered in variables, as a loop that carries a float has no lanes along its trips."""
        if value.type.is_float:
            return self._update(self.b, index, value)
        variable = self._gathered.setdefault((index, value.type), Variable("tally", value.type))
        self.b.set(variable, self.b.binary(self.table[index].fold, self.b.get(variable), value))

    def _update(self, b: Builder, index: int, value: Op) -> None:
        fold, type = self.table[index]
        total = reduce(lambda x, y: b.binary(fold, x, y), [b.extract(value, lane) for lane in range(value.type.lanes)])
        b.emit("atomic", type, (self.buffer.ref, const(I64, _TOTAL_BYTES * index), total), (fold, False))

    def around(self, body: Construct) -> Construct:
        """Start the variables before a kernel's body, and update the table from them after it."""
        b = Rewriter()
        b.span = body.span
        with b.function(body.attr) as function:
            for (index, type), variable in self._gathered.items():
                b.set(variable, const(type, self.table[index].start))
            b.inline(body, [])
            for (index, _), variable in self._gathered.items():
                self._update(b, index, b.get(variable))
        return function
