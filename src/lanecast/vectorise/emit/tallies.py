"""Widens a profile's tallies."""

from ...ir import Construct, Op, Rewriter, const
from ...ir.tallies import is_sum, narrowed, narrowest, tally
from .builder import LaneBuilder


def tally_lanes(b: LaneBuilder, op: Op) -> None:
    value, when = op.args
    if op not in b.varying and not is_sum(op):
        tally(b, op.attr, b.scalar(value), b.scalar(when))
    elif op not in b.varying and op.attr.fold == "count" and not b.mask:
        tally(b, op.attr, b.mul(b.scalar(value), b.lanes), b.scalar(when))
    else:
        values = const(value.type.vector(b.lanes), value.constant) if value.constant == 1 else b.vector(value)
        tally(b, op.attr, b.convert(values, narrowest(op)), b.active(b.vector(when)))


def summing_from(body: Construct, first: Op) -> Construct:
    """Return a body whose sums leave out the indices before the `first`."""
    return _Skipper(body.params[0], first).run(body)


class _Skipper(Rewriter):
    def __init__(self, index: Op, first: Op) -> None:
        super().__init__()
        self.index, self.first = index, first

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not is_sum(op):
            return super().rewrite(op, args)
        narrowed(self, op, args, self.le(self.first, self.value(self.index)))
        return op
