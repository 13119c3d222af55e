"""Splits a guard such as `!(n < limit && z < 4)`, so that its uniform half is a plain branch and needs no mask."""

from ...analysis import loops
from ...analysis.divergence import Divergence
from ...ir import Construct, Op, Rewriter, walk


def split_guards(body: Construct) -> Construct:
    candidates = {op: found for op in walk(body.body) if isinstance(op, Construct) and (found := _halves(op))}
    varying = Divergence(body, body.params).varying if candidates else set()
    mixed = {op: found for op, found in candidates.items() if sum(half in varying for half in found[0]) == 1}
    return _Splitter(mixed, varying).run(body) if mixed else body


def _halves(guard: Construct) -> tuple[tuple[Op, ...], bool] | None:
    """Return two conditions, and the truth of either that takes the guard's jump."""
    if guard.name != "if" or len(guard.body) != 1 or not loops.is_guard(guard):
        return None
    condition = guard.args[0]
    if condition.name == "xor" and condition.args[1].constant == 1 and condition.args[0].name == "and":
        return condition.args[0].args, False
    return (condition.args, True) if condition.name == "or" else None


class _Splitter(Rewriter):
    def __init__(self, mixed: dict[Construct, tuple[tuple[Op, ...], bool]], varying: set[Op]) -> None:
        super().__init__()
        self.mixed, self.varying = mixed, varying

    def copy_construct(self, op: Construct) -> None:
        if op not in self.mixed:
            return super().copy_construct(op)
        halves, truth = self.mixed[op]
        for half in sorted(halves, key=self.varying.__contains__):
            with self.when(self.value(half) if truth else self.not_(self.value(half))):
                self.copy_region(op.body)
