"""Finds the bytes of one word in a thread's sum, and adds them or their products with one `dot`.

This is for GPUs, where instructions such as `dp4a` treat a 32-bit register as four bytes. The taps of a stencil need
no shuffles: a word that holds some of them gets a zero weight for its other bytes.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ...analysis.linear import ring_parts
from ...analysis.uses import count_uses
from ...ir import I8, I32, U8, Construct, Op, const, walk
from ...passes.dead_code import remove_dead_code
from ...passes.shuffles import Pick, picks
from ...targets import Target
from ..expand import Expander

_RUN = 4


def pack_dots(function: Construct, target: Target) -> Construct:
    has_dots = any(row.op == "dot" for row in target.rows)
    if not has_dots or not any(op.type.is_vector and op.type.bits == 8 for op in walk(function.body)):
        return function
    return remove_dead_code(_Packer(function, target).run(function))


def _byte(op: Op, lane: int = 0) -> Pick | None:
    """Return the lane of a vector of bytes that a value is, looking through shuffles and exact conversions."""
    source, lane = origin(op, lane)
    return (source, lane) if not source.type.lanes % _RUN and source.type.bits == 8 and source.name != "const" else None


def origin(op: Op, lane: int) -> Pick:
    while True:
        if op.name in ("shuffle", "splat"):
            op, lane = picks(op)[lane]
        elif op.resizes and op.type.holds(op.args[0].range):
            op = op.args[0]
        else:
            return op, lane


class _Term(NamedTuple):
    """`weight` times `value`. That may be a `byte`, a constant `scale` times one, or one's product with an `other`."""

    weight: int
    value: Op
    byte: Pick | None = None
    other: Pick | None = None
    scale: int = 1


def _term(weight: int, value: Op) -> _Term:
    made, lane = origin(value, 0)
    if made.name != "mul" or made.type.bits != value.type.bits:
        return _Term(weight, value, _byte(value))
    first, second = sorted(
        made.args, key=lambda arg: (origin(arg, lane)[0].name == "const", origin(arg, lane)[0].serial)
    )
    factor, place = origin(second, lane)
    if factor.name == "const":
        return _Term(weight, value, _byte(first, lane), scale=factor.attr[place])
    pair = _byte(first, lane), _byte(second, lane)
    return _Term(weight, value, *pair) if all(pair) else _Term(weight, value)


def _is_sum(op: Op) -> bool:
    return op.type.is_int and op.type.as_int(signed=True) is I32 and bool(ring_parts(op))


class _Packer(Expander):
    def __init__(self, function: Construct, target: Target) -> None:
        super().__init__(target)
        ops = list(walk(function.body))
        self.uses = count_uses(ops)
        self.partial = {arg for op in ops if _is_sum(op) for arg in op.args if self.uses[arg] == 1 and _is_sum(arg)}

    def _terms(self, total: Op) -> Iterator[_Term]:
        """A partial sum that has other uses stays one term."""
        weights, pending = Counter[Op](), [(total, 1)]
        while pending:
            op, weight = pending.pop()
            if op is total or op in self.partial or (_is_sum(op) and op.name in ("mul", "shl") and _byte(op.args[0])):
                pending += [(part, I32.wrap(weight * factor)) for part, factor in reversed(ring_parts(op) or ())]
            else:
                weights[op] += weight
        return (_term(weight, value) for value, weight in weights.items())

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not _is_sum(op) or op in self.partial:
            return super().rewrite(op, args)
        groups: dict[object, list[_Term]] = {}
        for term in self._terms(op):
            words = [(source, lane // _RUN) for source, lane in filter(None, (term.byte, term.other))]
            groups.setdefault((*words, bool(term.other) and term.weight), []).append(term)
        if not any(len(group) > 1 and group[0].byte for group in groups.values()):
            return super().rewrite(op, args)
        total, dots = const(op.type, 0), []
        for group in groups.values():
            if dot := self._products(group) if group[0].other else self._weighted(group) if group[0].byte else None:
                dots.append(self.convert(dot, op.type))
                continue
            for term in group:
                total = self.add(total, self.mul(self.value(term.value), term.weight))
        for dot in dots:
            total = self.add(total, dot)
        return total if dots else super().rewrite(op, args)

    def _word(self, lanes: list[Pick]) -> Op:
        return self.shuffle([self.value(lanes[0][0])], [lane for _, lane in lanes])

    def _products(self, terms: list[_Term]) -> Op | None:
        if len(terms) != _RUN:
            return None
        pairs = sorted(((term.byte, term.other) for term in terms if term.byte and term.other), key=lambda x: x[0][1])
        dot = self._dot([self._word([a for a, _ in pairs])], [self._word([b for _, b in pairs])])
        return dot and self.mul(dot, terms[0].weight)

    def _weighted(self, terms: list[_Term]) -> Op | None:
        """Constants may fit either sign, or neither."""
        places, weights = [term.byte for term in terms if term.byte], [0] * _RUN
        for term, (_, lane) in zip(terms, places, strict=True):
            weights[lane % _RUN] += term.weight * term.scale
        source, first = places[0][0], places[0][1] & -_RUN
        word = self._word([(source, first + lane) for lane in range(_RUN)])
        fitting = [byte for byte in (U8, I8) if byte.holds((min(weights), max(weights)))]
        return self._dot([word], [const(byte.vector(_RUN), weights) for byte in fitting])

    def _dot(self, left: list[Op], right: list[Op]) -> Op | None:
        return next((self.emit("dot", I32, pair) for pair in product(left, right) if self.has("dot", I32, pair)), None)
