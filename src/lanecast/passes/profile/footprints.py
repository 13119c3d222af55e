"""Shows, from their addresses alone, that a kernel's stores to a buffer write no byte twice.

Offsets are taken modulo 2**32, so that it does not matter where their arithmetic wraps.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from ...analysis import loops
from ...ir import Construct, Kernel, Op, walk
from ..simplify import simplify

_BITS = 32
Polynomial = dict[tuple[int, ...], int]  # The factor of each product of symbols, which are by their numbers.
_IDS, _SIZES, _FIRST_PARAMETER = range(3), range(3, 6), 6  # The trips of loops have negative numbers.


class Axis(NamedTuple):
    """An id or a loop's trip, which takes `length` values. Each moves the stores by `step` bytes."""

    step: Polynomial
    length: Polynomial


class Footprint(NamedTuple):
    """At each place on the `axes`, the stores are within `width` bytes."""

    width: int
    axes: list[Axis]

    def has_no_overlap(self, sizes: Sequence[int], arguments: Sequence[object]) -> bool:
        """Each step must clear all that the shorter ones cover. Values among the `arguments` are their bytes."""
        values = [0, 0, 0, *sizes, *[int.from_bytes(x, "little") if isinstance(x, bytes) else 0 for x in arguments]]
        axes = [(abs(_signed(_value(step, values))), _value(length, values)) for step, length in self.axes]
        covered = self.width
        for step, length in sorted(axes):
            if length < 1 or (length > 1 and step < covered):
                return False
            covered += step * (length - 1)
        return covered <= 1 << _BITS


def footprints(kernel: Kernel, indices: Iterable[int]) -> dict[int, Footprint]:
    """Return those that can be found for the buffers of some parameters."""
    reader = _Reader(kernel)
    return {index: found for index in indices if (found := reader.footprint(kernel.parameters[index].value))}


def _value(polynomial: Polynomial, symbols: Sequence[int]) -> int:
    return sum([factor * math.prod([symbols[x] for x in term]) for term, factor in polynomial.items()])


def _moves(term: tuple[int, ...]) -> bool:
    return any(symbol < _SIZES[0] for symbol in term)


def _sum(terms: Iterable[tuple[tuple[int, ...], int]]) -> Polynomial:
    total = defaultdict[tuple[int, ...], int](int)
    for term, factor in terms:
        total[term] += factor
    return {term: factor for term, factor in total.items() if factor}


def _difference(x: Polynomial, y: Polynomial) -> Polynomial:
    return _sum([*x.items(), *((term, -factor) for term, factor in y.items())])


def _signed(value: int) -> int:
    return (value + (1 << _BITS - 1)) % (1 << _BITS) - (1 << _BITS - 1)


class _Reader:
    """Reads integers as polynomials in the ids, the trips of loops, the sizes of the range and the parameters."""

    _MOST_TERMS = 16

    def __init__(self, kernel: Kernel) -> None:
        self.symbols = {p.value: index for index, p in enumerate(kernel.parameters, _FIRST_PARAMETER)}
        self.known: dict[Op, Polynomial | None] = {}
        self.ops = list(walk(simplify(kernel.function, restructure=False).body))
        self.stores_in_the_source = Counter(op.args[0] for op in walk(kernel.function.body) if op.name == "store")

    def footprint(self, buffer: Op) -> Footprint | None:
        stores = [op for op in self.ops if op.name == "store" and op.args[0] is buffer]
        counts: dict[int, Polynomial] = {axis: {(size,): 1} for axis, size in zip(_IDS, _SIZES, strict=True)}
        for number, op in enumerate(self.ops, 1):
            if isinstance(op, Construct) and op.name == "loop" and not set(walk(op.body)).isdisjoint(stores):
                if not (trips := self._trips(op, -number, stores)):
                    return None
                counts[-number] = trips
        offsets = [dict(offset) for op in stores if (offset := self.read(op.args[1])) is not None]
        if not offsets or not len(offsets) == len(stores) == self.stores_in_the_source[buffer]:
            return None
        parts = sorted((offset.pop((), 0), op.args[2].type.size) for op, offset in zip(stores, offsets, strict=True))
        if any(offset != offsets[0] for offset in offsets) or any(sum(x) > y[0] for x, y in pairwise(parts)):
            return None
        if any(_moves(term[1:]) for term in offsets[0]):
            return None
        steps = [{term[1:]: factor for term, factor in offsets[0].items() if term[0] == axis} for axis in counts]
        return Footprint(sum(parts[-1]) - parts[0][0], list(map(Axis, steps, counts.values())))

    def _trips(self, loop: Construct, symbol: int, stores: list[Op]) -> Polynomial | None:
        """Return the most trips of a loop that counts up by one, and which all the stores are in, past its test."""
        for position, step, bound, inclusive, guard in loops.counters(loop):
            start, stop = self.read(loop.args[position]), self.read(bound)
            is_around = set(walk(loop.body[loop.body.index(guard) + 1 :])).issuperset(stores)
            if step == 1 and is_around and start is not None and stop is not None:
                self.known[loop.params[position]] = start | {(symbol,): 1}
                trips = _sum([*_difference(stop, start).items(), ((), int(inclusive))])
                return None if any(map(_moves, trips)) else trips
        return None

    def read(self, op: Op) -> Polynomial | None:
        if op not in self.known:
            self.known[op] = self._polynomial(op) if op.type.is_int and not op.type.is_vector else None
        return self.known[op]

    def _polynomial(self, op: Op) -> Polynomial | None:
        if op.constant is not None:
            return _sum([((), op.constant)])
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
            return _sum((tuple(sorted(p + q)), j * k) for (p, j), (q, k) in product(x.items(), y.items()))
        return _sum([*x.items(), *y.items()]) if op.name == "add" else _difference(x, y)
