"""Keeps the 64-bit totals of several work-items in scalars until they are stored, where no vector has such lanes."""

from ...ir import LANE_WISE, VOID, Construct, Op
from ...passes.dead_code import remove_dead_code
from ...passes.shuffles import picks
from ...passes.simplify import Simplifier


def keep_totals_scalar(function: Construct) -> Construct:
    return remove_dead_code(_Keeper(restructure=False).run(function))


def _is_of_scalars(op: Op) -> bool:
    return op.name == "shuffle" and op.type.is_vector and not any(source.type.is_vector for source, _ in picks(op))


class _Keeper(Simplifier):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "store" and not op.attr and _is_of_scalars(args[2]):
            for lane, (value, _) in enumerate(picks(args[2])):
                self.emit("store", VOID, (args[0], self.add(args[1], lane * value.type.size), value), False)
            return op
        is_long = op.name in LANE_WISE and any(x.type.bits == 64 and _is_of_scalars(x) for x in args)
        if is_long and all(x.name in ("const", "splat") or _is_of_scalars(x) for x in args):
            lanes = (tuple([self.extract(arg, lane) for arg in args]) for lane in range(op.type.lanes))
            return self.concat([self.emit(op.name, op.type.lane, operands, op.attr) for operands in lanes])
        return super().rewrite(op, args)
