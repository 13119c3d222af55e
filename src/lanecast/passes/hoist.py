"""Moves, in place, what a loop does not change to just before the loop."""

from ..analysis import rare
from ..ir import COLD, PURE, Construct, Op, Region


def hoist_invariants(function: Construct) -> Construct:
    _visit(function.body)
    return function


def _visit(region: Region) -> None:
    placed: Region = []
    for op in region:
        if isinstance(op, Construct):
            for inner in op.regions:
                _visit(inner)
            if op.name == "loop":
                _extract(op.body, set(op.params), placed, always_runs=True)
        placed.append(op)
    region[:] = placed


def _extract(region: Region, changing: set[Op], hoisted: Region, always_runs: bool) -> None:
    """Pure operations cannot fail, so they may move out of branches too. A load moves only if it was sure to run."""
    kept = []
    for op in region:
        is_movable = op.name in PURE or (always_runs and op.name == "load" and not op.attr and op.args[0].attr.frozen)
        if is_movable and changing.isdisjoint(op.args):
            hoisted.append(op)
            continue
        if isinstance(op, Construct) and rare.is_rare_calculation(op) and changing.isdisjoint(rare.inputs(op)):
            hoisted.append(op)
            continue
        kept.append(op)
        changing.add(op)
        if isinstance(op, Construct):
            changing.update(op.results)
            if op.name != "loop":
                for inner in op.regions[op.attr == COLD :]:
                    _extract(inner, changing, hoisted, always_runs=False)
        always_runs &= not isinstance(op, Construct) and op.name != "require"
    region[:] = kept
