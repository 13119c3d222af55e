"""The table that holds the totals of a kernel's tallies (`ir/tallies.py`)."""

import math
import struct
from typing import Any

import numpy as np

from ...ir import F64, Buffer, Builder, Kernel, Op, Type
from ...ir.tallies import SLOT_BYTES, Total, tally
from ...lazy import cached_property


class Table:
    """A total is known by its first slot. The table will follow the kernel's own parameters."""

    def __init__(self, kernel: Kernel) -> None:
        self.parameter, self.buffer = len(kernel.parameters), Buffer("totals", "global", None, SLOT_BYTES)
        self.totals: dict[int, Total] = {}
        self.slots: list[tuple[Type, float]] = []  # Each has the value that it starts with.

    def reserve(self, fold: str, type: Type) -> int:
        slot, type = len(self.slots), F64 if type.is_float else type
        self.totals[slot] = Total(self.parameter, slot, fold, type)
        ends = (math.inf, -math.inf) if type.is_float else (type.max, type.min)
        self.slots += [(type, start) for start in (ends if fold == "ends" else (0,))]
        return slot

    def tally(self, b: Builder, slot: int, value: Op, when: Op | None = None, unit: float = 1) -> None:
        tally(b, self.totals[slot]._replace(unit=unit), value, when)

    @cached_property
    def _packing(self) -> struct.Struct:
        codes = []
        for type, _ in self.slots:
            code = "d" if type.is_float else {1: "b", 2: "h", 4: "i", 8: "q"}[type.size]
            codes.append(f"{code.upper() if type.kind == 'u' else code}{SLOT_BYTES - type.size}x")
        return struct.Struct("<" + "".join(codes))

    @cached_property
    def starts(self) -> np.ndarray[Any, Any]:
        return np.frombuffer(self._packing.pack(*[start for _, start in self.slots]), np.uint8)

    def read(self, filled: Any) -> tuple[Any, ...]:
        return self._packing.unpack(filled)
