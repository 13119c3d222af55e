"""Makes the tallies that are the same at every index, such as the count of a line, once before the run.

What is left of the body can then be trimmed, or shared out, as it would be without a profile.
"""

from ...analysis import loops
from ...ir import PURE, Builder, Construct, Op, Rewriter
from ...passes.simplify import simplify
from ..folds import is_tally
from .counted_loops import defined_in
from .trim import Extent


def hoist_tallies(b: Builder, body: Construct, extent: Extent) -> Construct:
    if not any(map(is_tally, body.body)) or not (tallies := _fixed_tallies(body)):
        return body
    own, copies = defined_in(body), dict[Op, Op]()
    with b.when(b.lt(extent.start, extent.stop)):
        for tally in tallies:
            table, offset, value = (b.recompute(arg, lambda op: op not in own, copies) for arg in tally.args)
            if tally.attr[0] == "add":
                value = b.mul(value, b.convert(b.sub(extent.stop, extent.start), value.type))
            b.emit("atomic", tally.type, (table, offset, value), tally.attr)
    return simplify(_Without(tallies).run(body), unroll=False)


def _fixed_tallies(body: Construct) -> list[Op]:
    changing, found = set(body.params), []
    for op in body.body:
        if isinstance(op, Construct):
            if loops.leaks(op):
                break
            changing.update(op.results)
        elif is_tally(op) and changing.isdisjoint(op.args):
            found.append(op)
        elif op.name not in PURE or not changing.isdisjoint(op.args):
            changing.add(op)
    return found


class _Without(Rewriter):
    def __init__(self, ops: list[Op]) -> None:
        super().__init__()
        self.left_out = set(ops)

    def copy(self, op: Op) -> None:
        if op not in self.left_out:
            super().copy(op)
