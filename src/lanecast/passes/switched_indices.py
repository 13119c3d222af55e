"""Makes selects of the indices that a branch on an argument chooses, even if one of its arms may return early.

A step of a sorting network is often written so. The vectoriser can follow a select of addresses, but not a branch.
"""

from ..analysis import loops, uses
from ..ir import PURE, Construct, Op, Region, Rewriter, walk

_MOST_OPERATIONS = 32


def select_indices(function: Construct) -> Construct | None:
    """Return the function with such branches replaced, if it has any."""
    found = {op for op in walk(function.body) if isinstance(op, Construct) and _is_plain_switch(op)}
    addressing = uses.addressing(function.body) if found else set()
    found = {op for op in found if not addressing.isdisjoint(op.results)}
    return _Selector(found).run(function) if found else None


def _is_plain_switch(op: Construct) -> bool:
    if op.name != "if" or not op.results or op.attr or sum(map(len, op.regions)) > _MOST_OPERATIONS:
        return False
    is_fixed = all(x.name in PURE or x.name in ("argument", "const") for x in uses.sources(op.args))
    is_plain = all(x.name in PURE or _only_leaves(x) for arm in op.regions for x in arm[:-1])
    return is_fixed and is_plain and all(arm[-1].attr is op for arm in op.regions)


def _only_leaves(op: Op) -> bool:
    return isinstance(op, Construct) and loops.is_guard(op) and op.body[0].name == "exit" and not op.body[0].args


class _Selector(Rewriter):
    def __init__(self, switches: set[Construct]) -> None:
        super().__init__()
        self.switches = switches

    def copy_construct(self, op: Construct) -> None:
        if op not in self.switches:
            return super().copy_construct(op)
        condition = self.value(op.args[0])
        then, otherwise = map(self._arm, op.regions, (condition, self.not_(condition)))
        self.bind(op.results, [self.select(condition, x, y) for x, y in zip(then, otherwise, strict=True)])

    def _arm(self, region: Region, is_taken: Op) -> tuple[Op, ...]:
        for op in region[:-1]:
            self.span = op.span
            if isinstance(op, Construct):
                self.exit_if(self.and_(is_taken, self.value(op.args[0])), self.value(op.body[0].attr))
            else:
                self.copy(op)
        return self.values(region[-1].args)
