"""Computes the four bytes or two halves of a stored word all at once, where they go through the same operations.

This is for GPUs. A thread that runs neighbouring work-items loads and stores whole words, so `a[i] ^ b[i]` need never
take them apart. Which operations are cheap on a packed word is for the target's rules to say.
"""

from ...ir import MODULAR, U32, Construct, Op, Type, const, walk
from ...passes.dead_code import remove_dead_code
from ...passes.shuffles import picks
from ...targets import Target
from ..expand import Expander
from .byte_dots import origin

_WORD_BITS, _DEPTH = 32, 12
_ON_WORDS = ("and", "or", "xor", "add", "sub", "mul", "min", "max", "add_sat", "sub_sat", "average")
Lanes = tuple[Op, ...]


def pack_words(function: Construct, target: Target) -> Construct:
    has_words = any(_joins_narrow_lanes(op) for op in walk(function.body))
    return remove_dead_code(_Packer(target).run(function)) if has_words else function


def _joins_narrow_lanes(op: Op) -> bool:
    is_narrow = op.name == "shuffle" and op.type.is_int and op.type.bits in (8, 16)
    return is_narrow and not op.type.size % U32.size and not any(arg.type.is_vector for arg in op.args)


class _Packer(Expander):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not _joins_narrow_lanes(op):
            return super().rewrite(op, args)
        lanes, count = [lane for lane, _ in picks(op)], _WORD_BITS // op.type.bits
        type, words = op.type.vector(count), [tuple(lanes[at : at + count]) for at in range(0, len(lanes), count)]
        return self.concat([self._packed(word, type, _DEPTH) or self.concat(self.values(word)) for word in words])

    def _packed(self, lanes: Lanes, type: Type, depth: int) -> Op | None:
        """Return the low bits of some values as one word, if no lane of it need be made by itself."""
        first, sources = lanes[0], [origin(lane, 0) for lane in lanes]
        if len(set(lanes)) == 1 and first.type.is_int:
            return self.splat(self.convert(self.value(first), type.lane), type)
        if all(lane.name == "const" for lane in lanes):
            return const(type, [lane.attr[0] for lane in lanes])
        if all(x.type.is_vector and x.type.bits == type.bits and x is sources[0][0] for x, _ in sources):
            return self.convert(self.shuffle([self.value(sources[0][0])], [lane for _, lane in sources]), type)
        if not depth or any(
            (lane.name, lane.attr, lane.type) != (first.name, first.attr, first.type) for lane in lanes
        ):
            return None
        if first.resizes and not first.attr.saturate and all(lane.args[0].type.bits >= type.bits for lane in lanes):
            return self._packed(tuple([lane.args[0] for lane in lanes]), type, depth - 1)
        if first.name not in _ON_WORDS or not first.type.is_int:
            return None
        own = type if first.name in MODULAR else first.type.vector(type.lanes)
        rule = self.target.op_rules.get((first.name, own))
        if own.bits != type.bits or (rule and rule.action == "scalarize" and not _is_plain_average(first)):
            return None
        columns = zip(*(lane.args for lane in lanes), strict=True)
        if len(words := [word for column in columns if (word := self._packed(column, own, depth - 1))]) < 2:
            return None
        result = (
            self._average(first, *words) if first.name == "average" else self.binary(first.name, words[0], words[1])
        )
        return self.convert(result, type)

    def _average(self, model: Op, *words: Op) -> Op:
        """Half of the bits that differ is added to those in common, or taken from those in either."""
        x, y = (self.astype(word, U32) for word in words)
        tops = self.astype(const(words[0].type, 1 << model.type.bits - 1), U32)
        half = self.and_(self.shr(self.xor(x, y), 1), self.not_(tops))
        total = self.sub(self.or_(x, y), half) if model.attr.mode == "rhu" else self.add(self.and_(x, y), half)
        return self.astype(total, words[0].type)


def _is_plain_average(op: Op) -> bool:
    return op.name == "average" and not op.type.signed and op.attr.mode in ("rhu", "rtn")
