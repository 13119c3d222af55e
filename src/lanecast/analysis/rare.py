"""Rare branches that only compute values, as the math library has. Passes may treat one as a single pure operation."""

from typing import Any

from ..ir import COLD, PURE, Construct, Op


def is_rare_calculation(op: Op) -> bool:
    return (
        isinstance(op, Construct)
        and op.attr == COLD
        and all(arm[-1].attr is op and all(inner.name in PURE for inner in arm[:-1]) for arm in op.regions)
    )


def inputs(branch: Construct) -> set[Op]:
    inside = {op for arm in branch.regions for op in arm}
    return {arg for op in (branch, *inside) for arg in op.args} - inside


def fingerprint(branch: Construct) -> tuple[Any, ...]:
    """Return a key that is equal for rare calculations that give the same results."""
    places = {op: place for place, op in enumerate(op for arm in branch.regions for op in arm)}
    return branch.args, *(
        (op.name, op.type, op.name != "exit" and op.attr, *(places.get(arg, arg) for arg in op.args)) for op in places
    )
