"""Makes the tallies that are the same at every index, such as the count of a line, once before the run.

What is left of the body can then be trimmed, or shared out, as it would be without a profile.
"""

from itertools import takewhile

from ...analysis import loops
from ...ir import Builder, Construct, Op
from ...passes.dead_code import without
from ...passes.simplify import simplify
from ..folds import is_tally
from .counted_loops import defined_in, fixed_in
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
    return simplify(without(body, set(tallies)), unroll=False)


def _fixed_tallies(body: Construct) -> list[Op]:
    changing = defined_in(body) - fixed_in(body)
    always_run = takewhile(lambda op: not (isinstance(op, Construct) and loops.leaks(op)), body.body)
    return [op for op in always_run if is_tally(op) and changing.isdisjoint(op.args)]
