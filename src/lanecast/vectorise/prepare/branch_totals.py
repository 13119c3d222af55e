"""Takes a loop's integer total out of the branches that update it, as in `if (i < n) sum += a[i]`.

Each trip then works out its own share, and joins that to the total at its end. Later passes know totals in that form.
"""

from typing import NamedTuple

from ...analysis import loops, uses
from ...ir import Construct, Op, Rewriter, receivers, walk
from ..folds import FOLDS, neutral


class _Total(NamedTuple):
    """Values are joined to it by `fold`. The `carriers` hold it as it goes through a trip."""

    fold: str
    carriers: set[Op]


def with_plain_totals(body: Construct) -> Construct | None:
    found = [op for op in walk(body.body) if isinstance(op, Construct) and op.name == "loop" and loops.back_edge(op)]
    addressing = uses.addressing(body.body)
    totals = {
        param: total
        for loop in found
        for param in loop.params
        if param.type.is_int and param.type.bits > 1 and param not in addressing and (total := _in_branches(param))
    }
    return _Joiner(totals).run(body) if totals else None


def _trip(loop: Construct) -> int:
    """Return where a trip begins: after the first guard, which may leave with the totals."""
    return next((position + 1 for position, op in enumerate(loop.body) if loops.is_guard(op)), 0)


def _in_branches(param: Op) -> _Total | None:
    """Describe a parameter that some branch carries, if nothing is done with it but to join values to it."""
    loop: Construct = param.attr
    start, sent = _trip(loop), dict[Op, list[Op]]()
    if any(param in op.args for op in loop.body[:start]):
        return None
    carriers, folds = {param}, set[str]()
    for op in walk(loop.body[start:]):
        is_jump = op.name in ("exit", "continue")
        takers = op.params if isinstance(op, Construct) else receivers(op) if is_jump else []
        for taker, value in zip(takers, op.args, strict=False):
            sent.setdefault(taker, []).append(value)
            carriers.update([taker] * (value in carriers))
        if takers or not (carried := [arg in carriers for arg in op.args]).count(True):
            continue
        if op.name in FOLDS and (carried == [True, False] or (carried == [False, True] and op.name != "sub")):
            folds.add(FOLDS[op.name])
        elif (op.name, carried) != ("select", [False, True, True]):
            return None
        carriers.add(op)
    inside = {op for each in walk(loop.body) if isinstance(each, Construct) for op in (*each.params, *each.results)}
    joins = carriers.intersection(sent)
    is_closed = joins <= {param, *inside} and all(carriers.issuperset(sent[each]) for each in joins)
    has_branch = any(x.name == "select" or (x.name == "result" and x.attr.name != "loop") for x in carriers)
    return _Total(folds.pop(), carriers) if is_closed and has_branch and len(folds) == 1 else None


class _Joiner(Rewriter):
    def __init__(self, totals: dict[Op, _Total]) -> None:
        super().__init__()
        self.totals = {param: total.fold for param, total in totals.items()}
        self.shares = {op for param, total in totals.items() for op in total.carriers if op is not param}

    def copy_construct(self, op: Construct) -> None:
        super().copy_construct(op)
        copy = self.map[op]
        assert isinstance(copy, Construct)
        for old, new in zip(op.params, copy.params, strict=True):
            if old in self.shares:
                new.range = new.type.range  # What was known of the total does not hold for a share.

    def copy_region(self, region: list[Op]) -> None:
        loop = region[-1].attr if region and region[-1].name == "continue" else None
        if not loop or region is not loop.body or self.totals.keys().isdisjoint(loop.params):
            return super().copy_region(region)
        super().copy_region(region[: _trip(loop)])
        before = {param: self.value(param) for param in loop.params if param in self.totals}
        self.map.update({param: neutral(self.totals[param], param.type) for param in before})
        super().copy_region(region[_trip(loop) : -1])
        following = [
            self.binary(self.totals[param], before[param], value) if param in before else value
            for param, value in zip(loop.params, self.values(region[-1].args), strict=True)
        ]
        self.continue_(self.value(loop), following)
