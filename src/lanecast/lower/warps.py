"""Builds the reductions and scans of a sub-group from shuffles of 32-bit words, which a GPU's warp has.

All the lanes of the sub-group must be there. Floats are combined in the order of `Collective.accumulated`.
"""

from ..builtins.collectives import Collective
from ..ir import U32, Construct, Op, Rewriter, const, item, walk
from ..passes.shuffles import regroup


def in_warps(function: Construct) -> Construct:
    return _Shuffler().run(function) if any(op.name == "collective" for op in walk(function.body)) else function


class _Shuffler(Rewriter):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "collective" or op.attr.what == "barrier":
            return super().rewrite(op, args)
        how, value = op.attr, args[0]
        if how.what == "shuffle":
            return self._shuffled(how.width, value, how.operation, self.convert(args[1], U32))
        distances = [1 << level for level in range(min(how.cluster or how.width, how.width).bit_length() - 1)]
        if how.what == "reduce":
            for distance in reversed(distances):
                pair = [value, self._shuffled(how.width, value, "xor", const(U32, distance))]
                if value.type.is_float:  # The lower lane comes first, which decides between zeros and between NaNs.
                    is_low = self.eq(self.and_(self._lane(how), distance), 0)
                    pair = [self.select(is_low, *pair), self.select(is_low, *pair[::-1])]
                value = how.combine(self, *pair)
            return value
        for distance in distances:
            value = how.combine(self, self._moved_up(how, value, distance), value)
        return self._moved_up(how, value, 1) if how.what == "exclusive" else value

    def _lane(self, how: Collective) -> Op:
        return self.and_(self.convert(item("local_id", 0), U32), how.width - 1)

    def _moved_up(self, how: Collective, value: Op, distance: int) -> Op:
        earlier = self._shuffled(how.width, value, "add", const(U32, -distance))
        return self.select(self.lt(self._lane(how), distance), how.identity(value.type), earlier)

    def _shuffled(self, width: int, value: Op, operation: str, number: Op) -> Op:
        how, bits = Collective("shuffle", operation=operation, width=width), value.type.as_int(signed=False)
        is_short = bits.bits < U32.bits
        words = [self.convert(self.astype(value, bits), U32)] if is_short else regroup(self, [value], U32)
        words = [self.emit("collective", U32, (word, number), how) for word in words]
        return (
            self.astype(self.convert(words[0], bits), value.type) if is_short else regroup(self, words, value.type)[0]
        )
