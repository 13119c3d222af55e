"""Barriers that only part of a group may reach."""

from collections.abc import Iterator

from ..analysis.divergence import Divergence, differing_ids
from ..diagnostics import Diagnostic
from ..ir import Construct, Kernel, Op, Region, walk
from .wording import warning

Divided = dict[tuple[str, Op], Op]  # The places that only some work-items have jumped to, each with the test to blame.


def check_barriers(kernel: Kernel) -> Iterator[tuple[Op, Diagnostic]]:
    """The kernel is in SSA. Groups are taken to be one row, unless it says otherwise or asks for other local ids."""
    ops = list(walk(kernel.function.body))
    if not any(op.name == "barrier" for op in ops):
        return
    ids = differing_ids(kernel.function, kernel.local_size)
    axes = {0, *(x.attr.axis for x in ids if kernel.local_size or x.attr.what == "local_id")}
    ids, alike = {x for x in ids if x.attr.axis in axes}, set(filter(_names_the_group, ops))
    blamed: dict[Op, Op] = {}
    _visit(
        kernel.function.body, None, {}, Divergence(kernel.function, ids, lambda op: op.name == "atomic", alike), blamed
    )
    for barrier, test in blamed.items():
        message = f"only part of a group may reach this barrier: the test on line {test.span.line} can differ within it"
        hint = "every work-item must reach each barrier; put the condition around the work, and not around the barrier"
        yield barrier, warning("divergent-barrier", barrier, message, hint)


def _names_the_group(op: Op) -> bool:
    """Return whether it is a global id less the local one, or divided by the size of a group."""
    if op.name not in ("sub", "div"):
        return False
    first, second = (_query(arg) for arg in op.args)
    return first[0] == "global_id" and second == ("local_id" if op.name == "sub" else "local_size", *first[1:])


def _query(op: Op) -> tuple[object, ...]:
    return _query(op.args[0]) if op.resizes else op.attr[:2] if op.name == "item" else (None,)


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
