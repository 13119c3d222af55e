"""Runs a body for several neighbouring indices, all in one thread's scalar code."""

from collections.abc import Sequence
from functools import partial, reduce

from ...analysis.divergence import Divergence
from ...ir import Builder, Construct, Op, Region
from ...passes.checks import emit_checked
from ..prepare.jam import Jammer
from ..prepare.runs import WorkItem


def side_by_side(
    b: Builder,
    body: Construct,
    indices: Sequence[Op],
    shared: dict[Op, Op],
    work_item: WorkItem | None = None,
    folds: Sequence[str] = (),
) -> list[Op]:
    """Emit a body with the `shared` values in place of others, and return its results, each folded over the indices.

    A branch or a loop that all indices take alike is made once. Any other is run for each in turn, since a thread has
    no masks. With a `work_item`, the checks are made explicit.
    """
    divergence = Divergence(body, [*body.params, *body.results], lambda op: op.name == "atomic")
    if body in divergence.divergent and len(indices) > 1:
        results = [side_by_side(b, body, [index], shared, work_item, folds) for index in indices]
    else:
        jammer = _InStep(divergence, [shared | {body.params[0]: index} for index in indices], body.params[0], work_item)
        jammer.ops, jammer.span = b.ops, body.span
        with jammer.block() as block:
            for own in jammer.maps:
                own[body] = block
            jammer.jam(body.body)
        totals = [[block.add_result(result.type) for _ in indices] for result in body.results]
        results = [list(each) for each in zip(*totals, strict=True)]
    return [reduce(partial(b.binary, fold), (each[at] for each in results)) for at, fold in enumerate(folds)]


class _InStep(Jammer):
    def __init__(
        self, divergence: Divergence, maps: Sequence[dict[Op, Op]], index: Op, work_item: WorkItem | None
    ) -> None:
        super().__init__(divergence, maps)
        self.index, self.work_item = index, work_item

    def copy_for_each(self, ops: Region) -> None:
        """Each operation is done for all the indices before the next, so that neighbouring accesses stand together."""
        for op in ops:
            super().copy_for_each([op])

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not self.work_item or op.name not in ("load", "store", "atomic", "require"):
            return super().rewrite(op, args)
        return emit_checked(self, op, args, self.work_item(self, self.map[self.index]))
