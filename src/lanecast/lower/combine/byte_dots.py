"""Finds four products of bytes in one work-item's sum, and makes them one `dot` of two words.

This is for GPUs, where a work-item is a thread, and instructions such as `dp4a` treat a 32-bit register as four bytes.
"""

from functools import reduce
from itertools import product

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


def _origin(op: Op, lane: int) -> Pick:
    """Follow a lane back through shuffles, and through conversions that keep its value."""
    while True:
        if op.name in ("shuffle", "splat"):
            op, lane = picks(op)[lane]
        elif op.resizes and op.type.holds(op.args[0].range):
            op = op.args[0]
        else:
            return op, lane


def _factors(term: Op) -> tuple[Pick, Pick] | None:
    """Return a product's factors, if one is a lane of a vector of bytes and the other is too, or is a constant."""
    made, lane = _origin(term, 0)
    if made.name != "mul" or made.type.bits != term.type.bits:
        return None
    first, second = sorted((_origin(arg, lane) for arg in made.args), key=lambda x: (x[0].name == "const", x[0].serial))
    is_packed = [source.type.is_vector and source.type.bits == 8 for source, _ in (first, second)]
    return (first, second) if is_packed[0] and (is_packed[1] or second[0].name == "const") else None


class _Packer(Expander):
    def __init__(self, function: Construct, target: Target) -> None:
        super().__init__(target)
        ops = list(walk(function.body))
        uses = count_uses(ops)
        self.partial = {
            arg for op in ops if op.name == "add" for arg in op.args if arg.name == "add" and uses[arg] == 1
        }

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "add" or op in self.partial or op.type.as_int(signed=True) is not I32 or op.type.is_float:
            return super().rewrite(op, args)
        terms, pending = [], list(op.args)
        while pending:
            term = pending.pop()
            if term in self.partial:
                pending += term.args
            else:
                terms.append(term)
        groups: dict[object, list[tuple[int, Pick, Pick]]] = {}
        for index, term in enumerate(terms):
            if found := _factors(term):
                (a, _), (b, _) = found
                groups.setdefault((a, b.name == "const" or b), []).append((index, *found))
        dots, taken = [], set[int]()
        for group in groups.values():
            group.sort(key=lambda member: member[1][1])
            for first in range(0, len(group) - _RUN + 1, _RUN):
                indices, left, right = zip(*group[first : first + _RUN], strict=True)
                if dot := self._dot(left, right):
                    dots.append(self.convert(dot, op.type))
                    taken.update(indices)
        others = [self.value(term) for index, term in enumerate(terms) if index not in taken]
        return reduce(self.add, others + dots) if dots else super().rewrite(op, args)

    def _dot(self, left: tuple[Pick, ...], right: tuple[Pick, ...]) -> Op | None:
        pairs = product(self._words(left), self._words(right))
        return next((self.emit("dot", I32, pair) for pair in pairs if self.has("dot", I32, pair)), None)

    def _words(self, lanes: tuple[Pick, ...]) -> list[Op]:
        """Return the ways to give four lanes as one vector of bytes. Constants may fit either sign, or neither."""
        if lanes[0][0].name != "const":
            return [self.shuffle([self.value(lanes[0][0])], [lane for _, lane in lanes])]
        values = [source.attr[lane] for source, lane in lanes]
        return [const(byte.vector(_RUN), values) for byte in (I8, U8) if byte.holds((min(values), max(values)))]
