"""Shows, from their addresses alone, that a kernel's stores to a buffer write no byte twice.

Offsets are taken modulo 2**32, so that it does not matter where their arithmetic wraps.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

from ...ir import Kernel, Op, walk

_BITS = 32
Polynomial = dict[tuple[int, ...], int]  # The factor of each product of symbols, which are by their numbers.
_IDS, _SIZES, _FIRST_PARAMETER = range(3), range(3, 6), 6


class Footprint(NamedTuple):
    """A work-item writes within `width` bytes, which move by one of the `steps` for each step of an id."""

    width: int
    steps: list[Polynomial]

    @staticmethod
    def of(kernel: Kernel, index: int) -> "Footprint | None":
        """For the buffer of one parameter."""
        ops, reader = list(walk(kernel.function.body)), _Reader(kernel)
        stores = [op for op in ops if op.name == "store" and op.args[0] is kernel.parameters[index].value]
        repeated = {op for loop in ops if loop.name == "loop" for op in walk([loop])}
        offsets = [offset for op in stores if op not in repeated and (offset := reader.read(op.args[1])) is not None]
        if not stores or len(offsets) < len(stores):
            return None
        parts = sorted((offset.pop((), 0), op.args[2].type.size) for op, offset in zip(stores, offsets, strict=True))
        if any(offset != offsets[0] for offset in offsets) or any(sum(x) > y[0] for x, y in pairwise(parts)):
            return None
        if any(symbol in _IDS for term in offsets[0] for symbol in term[1:]):
            return None
        steps = [{term[1:]: factor for term, factor in offsets[0].items() if term[0] == axis} for axis in _IDS]
        return Footprint(sum(parts[-1]) - parts[0][0], steps)

    def has_no_overlap(self, sizes: Sequence[int], arguments: Sequence[object]) -> bool:
        """Each step must clear all that the shorter ones cover. Values among the `arguments` are their bytes."""
        values = [0, 0, 0, *sizes, *[int.from_bytes(x, "little") if isinstance(x, bytes) else 0 for x in arguments]]
        axes, covered = [], self.width
        for step, size in zip(self.steps, sizes, strict=True):
            length = sum([factor * math.prod([values[x] for x in term]) for term, factor in step.items()])
            axes += [(abs(_signed(length)), size)] * (size > 1)
        for length, size in sorted(axes):
            if length < covered:
                return False
            covered += length * (size - 1)
        return covered <= 1 << _BITS


def _signed(value: int) -> int:
    return (value + (1 << _BITS - 1)) % (1 << _BITS) - (1 << _BITS - 1)


class _Reader:
    """Reads integers as polynomials in the ids, the sizes of the range and the parameters."""

    _MOST_TERMS = 16

    def __init__(self, kernel: Kernel) -> None:
        self.symbols = {p.value: index for index, p in enumerate(kernel.parameters, _FIRST_PARAMETER)}
        self.known: dict[Op, Polynomial | None] = {}

    def read(self, op: Op) -> Polynomial | None:
        if op not in self.known:
            self.known[op] = self._polynomial(op) if op.type.is_int and not op.type.is_vector else None
        return None if (found := self.known[op]) is None else {x: k for x, k in found.items() if k}

    def _polynomial(self, op: Op) -> Polynomial | None:
        if op.constant is not None:
            return {(): op.constant}
        if op.type.bits < _BITS:
            return None
        if op.name == "item":
            symbols = {"global_id": _IDS, "global_size": _SIZES}.get(op.attr.what)
            return {(symbols[op.attr.axis],): 1} if symbols else None
        if op in self.symbols:
            return {(self.symbols[op],): 1}
        if op.resizes and not op.attr.saturate:
            return self.read(op.args[0])
        if op.name not in ("add", "sub", "mul"):
            return None
        x, y = map(self.read, op.args)
        if x is None or y is None or len(x) + len(y) > self._MOST_TERMS:
            return None
        if op.name == "mul":
            terms = [(tuple(sorted(p + q)), j * k) for (p, j), (q, k) in product(x.items(), y.items())]
        else:
            terms = [*x.items(), *((q, k if op.name == "add" else -k) for q, k in y.items())]
        total = defaultdict[tuple[int, ...], int](int)
        for term, factor in terms:
            total[term] += factor
        return total
