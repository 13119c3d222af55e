"""Keeps each of a profile's tallies in scratch memory for a whole slice, with a part for each lane.

An update is then a load, one operation and a store. The lanes are folded, and the real table updated, only at the end.
"""

from ...ir import Buffer, Construct, Op, Rewriter, Type, walk
from ...ir.pointers import ZERO
from ...passes.float_atomics import add_atomically
from ..folds import fold_lanes, is_tally, neutral

_Key = tuple[tuple[Op, ...], str, Type]  # The table and the offset, the operation, and the type of the parts.


def keep_tallies(function: Construct) -> Construct:
    """The function runs a slice."""
    parts = {_key(op): Buffer("tally", "local", op.type.size).ref for op in walk(function.body) if is_tally(op)}
    return _Keeper(parts).around(function) if parts else function


def _key(update: Op) -> _Key:
    return update.args[:2], update.attr[0], update.type


class _Keeper(Rewriter):
    def __init__(self, parts: dict[_Key, Op]) -> None:
        super().__init__()
        self.parts = parts

    def around(self, body: Construct) -> Construct:
        self.span = body.span
        with self.function(body.attr) as function:
            ends = [function.add_param(param.type, param.range) for param in body.params]
            for (_, fold, type), kept in self.parts.items():
                self.store(kept, ZERO, neutral(fold, type), checked=False)
            self.inline(body, ends)
            for ((table, offset), fold, type), kept in self.parts.items():
                total = fold_lanes(self, fold, self.load(type, kept, ZERO, checked=False))
                if type.is_float:
                    add_atomically(self, table, offset, total)
                else:
                    self.emit("atomic", total.type, (table, offset, total), (fold, False))
        return function

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not is_tally(op):
            return super().rewrite(op, args)
        kept = self.parts[_key(op)]
        total = self.binary(op.attr[0], self.load(op.type, kept, ZERO, checked=False), args[2])
        self.store(kept, ZERO, total, checked=False)
        return op
