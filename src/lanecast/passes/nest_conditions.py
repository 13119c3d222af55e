"""Turns `if (a && b)` into nested branches, where `b` cannot be worked out in advance because it loads.

Each test then stands by itself, as the `i < n` that the vectoriser looks for must.
"""

from ..analysis.uses import count_uses
from ..ir import Construct, Op, Region, walk


def nest_conditions(function: Construct) -> bool:
    """Work in place, and return whether anything changed. The result needs simplifying."""
    ops = list(walk(function.body))
    uses, has_changed = count_uses(ops), False
    for construct in reversed([function, *(op for op in ops if isinstance(op, Construct))]):
        for region in construct.regions:
            kept: Region = []
            for op in region:
                if isinstance(op, Construct) and op.name == "if" and (count := _nest(op, kept[-2:], uses)):
                    del kept[-count:]
                    has_changed = True
                kept.append(op)
            region[:] = kept
    return has_changed


def _nest(branch: Construct, before: Region, uses: dict[Op, int]) -> int:
    """Move the construct that makes a branch's condition into the branch. Return how many operations that takes."""
    condition, arms, count = branch.args[0], branch.regions, 1
    if before[-1:] == [condition] and condition.name == "xor" and condition.args[1].constant and uses[condition] == 1:
        condition, arms, count = condition.args[0], arms[::-1], 2
    maker = before[-count] if len(before) >= count else None
    if not isinstance(maker, Construct) or maker.name == "loop" or maker.results != [condition] or uses[condition] > 1:
        return 0
    regions = [region for op in walk([maker]) if isinstance(op, Construct) for region in op.regions]
    ends = [region for region in regions if region[-1].name == "exit" and region[-1].attr is maker]
    # An arm may be copied to several ends only if it is just a jump.
    takers = [[end for end in ends if end[-1].args[0].constant != truth] for truth in (0, 1)]
    if any(len(reached) > 1 and len(arm) > 1 for reached, arm in zip(takers, arms, strict=True)):
        return 0
    if any(isinstance(arm[0], Construct) and len(arm) == 1 for arm in arms):
        return 0
    for end in ends:
        (value,) = end.pop().args
        copies = [arm if len(arm) > 1 else [Op(x.name, x.type, x.args, x.attr, x.span) for x in arm] for arm in arms]
        if value.constant is None:
            end.append(inner := Construct("if", (value,), branch.attr if count == 1 else None, branch.span))
            inner.regions = copies
        else:
            end += copies[1 - value.constant]
    maker.results = []
    branch.name, branch.args, branch.attr, branch.regions = "block", (), None, [[maker]]
    return count
