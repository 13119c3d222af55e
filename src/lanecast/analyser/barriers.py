"""Barriers that only part of a group may reach."""

from collections.abc import Iterator

from ..analysis.divergence import Divergence
from ..diagnostics import Diagnostic
from ..ir import Construct, Kernel, Op, Region, walk
from .wording import warning

Divided = dict[tuple[str, Op], Op]  # The places that only some work-items have jumped to, each with the test to blame.


def check_barriers(kernel: Kernel) -> Iterator[tuple[Op, Diagnostic]]:
    """The kernel is in SSA. Groups are often one row, so a global id counts only along x, or where they are not."""
    ops, sizes = list(walk(kernel.function.body)), kernel.local_size or (2, 1, 1)
    if not any(op.name == "barrier" for op in ops):
        return
    queries = {arg: arg.attr for op in ops for arg in op.args if arg.name == "item"}
    ids = [
        x for x, (what, axis, _) in queries.items() if what == "local_id" or (what == "global_id" and sizes[axis] > 1)
    ]
    blamed: dict[Op, Op] = {}
    _visit(kernel.function.body, None, {}, Divergence(kernel.function, ids, lambda op: op.name == "atomic"), blamed)
    for barrier, test in blamed.items():
        message = f"only part of a group may reach this barrier: the test on line {test.span.line} can differ within it"
        hint = "every work-item must reach each barrier; put the condition around the work, and not around the barrier"
        yield barrier, warning("divergent-barrier", barrier, message, hint)


def _is_for_the_group(op: Op) -> bool:
    return op.name == "barrier" and not op.attr


def _visit(region: Region, test: Op | None, divided: Divided, divergence: Divergence, blamed: dict[Op, Op]) -> None:
    """`test` is the innermost `if` around the region whose condition varies."""
    for op in region:
        if _is_for_the_group(op) and (cause := test or next(iter(divided.values()), None)):
            blamed.setdefault(op, cause)
        elif op.name in ("exit", "continue") and (cause := test or next(iter(divided.values()), None)):
            divided.setdefault((op.name, op.attr), cause)
        elif isinstance(op, Construct):
            inner_test = op if op.name == "if" and op.args[0] in divergence.varying else test
            arms = [dict(divided) for _ in op.regions]
            for inner, own in zip(op.regions, arms, strict=True):
                _visit(inner, inner_test, own, divergence, blamed)
                divided |= own
            divided.pop(("continue", op), None)
            if op.name == "loop" and divided:  # Whoever has left misses the barriers of the next trip.
                for barrier in filter(_is_for_the_group, walk(op.body)):
                    blamed.setdefault(barrier, next(iter(divided.values())))
            divided.pop(("exit", op), None)
