"""Keeps each vector in a plain word, on a chip whose packed instructions work on its ordinary registers.

LLVM has no such vectors there. It would hold each lane in a register of its own, and pack them for each instruction.
"""

from functools import reduce
from itertools import groupby

from ...ir import BOOL, Construct, Op, Type, const_lanes, int_type, numbers
from ...passes.dead_code import remove_dead_code
from ...passes.numbering import Numbering
from ...passes.shuffles import Pick, picks
from ...targets import Target
from .schedule import schedule


def keep_in_words(function: Construct, target: Target) -> Construct:
    return remove_dead_code(_Packer().run(schedule(function, target.live_vectors)))


def _is_packed(type: Type) -> bool:
    return type.is_vector and type.is_int and type.lane is not BOOL and type.bits * type.lanes in (16, 32)


class _Packer(Numbering):
    """`map` has the word of each packed value. An operation that needs the vector gets it back just before."""

    def carried_as(self, type: Type) -> Type:
        return int_type(8 * type.size, signed=False) if _is_packed(type) else type

    def value(self, old: Op) -> Op:
        if old.name == "const" and _is_packed(old.type):
            word = self.carried_as(old.type)
            return const_lanes(word, numbers.from_bytes(word, numbers.to_bytes(old.type, old.attr)))
        return self.astype(old, self.carried_as(old.type)) if old.name == "argument" else super().value(old)

    def copy_construct(self, op: Construct) -> None:
        for param in op.params:
            if _is_packed(param.type):
                param.range = self.carried_as(param.type).range  # That of a lane says nothing about the word.
        super().copy_construct(op)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        word = self.carried_as(op.type)
        if op.name in ("load", "store"):
            return self.emit(op.name, word, args, op.attr)
        if op.name == "astype":
            return self.astype(args[0], word)
        is_simple = all(_is_packed(value.type) or not value.type.is_vector for value in (op, *op.args))
        if op.name in ("shuffle", "splat") and op.type.is_int and is_simple:
            return self._joined(picks(op), word) if op.type.is_vector else self._lane(*picks(op)[0])
        vectors = tuple([self.astype(arg, old.type) for arg, old in zip(args, op.args, strict=True)])
        return self.astype(self.emit(op.name, op.type, vectors, op.attr), word)

    def _lane(self, source: Op, lane: int) -> Op:
        value, type = self.value(source), source.type.lane
        if source.type.is_vector:
            value = self.convert(value, value.type.as_int(type.signed))
        return self.convert(self.shr(value, lane * type.bits) if lane else value, type)

    def _joined(self, chosen: list[Pick], word: Type) -> Op:
        """Lanes that are neighbours in their source move together."""
        bits, fields = word.bits // len(chosen), []
        moves = [(source, place - lane, place) for place, (source, lane) in enumerate(chosen)]
        for (source, distance), run in groupby(moves, lambda move: move[:2]):
            value = self.convert(self.value(source), word)
            value = self.binary("shl" if distance > 0 else "shr", value, abs(distance) * bits) if distance else value
            fields.append(self.and_(value, sum((1 << bits) - 1 << bits * place for *_, place in run)))
        return reduce(self.or_, fields)
