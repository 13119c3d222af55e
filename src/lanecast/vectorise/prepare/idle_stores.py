"""Drops each store that puts back what was loaded, as copying a struct in and out does for the fields it leaves alone.

Only scalar code gains. Vector code stores a record faster if it has no gaps.
"""

from ...analysis import memory
from ...ir import PURE, Construct, Op, Region, walk
from ...passes.dead_code import without

_LEAVE_MEMORY = frozenset({*PURE, "load", "require", "exit", "continue"})


def drop_idle_stores(body: Construct) -> Construct:
    if not any(map(_stores_what_it_loaded, walk(body.body))):
        return body
    idle: set[Op] = set()
    _find(body.body, set(), idle)
    return without(body, idle)


def _stores_what_it_loaded(op: Op) -> bool:
    return op.name == "store" and not op.attr and op.args[2].name == "load" and op.args[2].args == op.args[:2]


def _find(region: Region, fresh: set[Op], idle: set[Op]) -> None:
    """`fresh` has the loads whose values are still in memory."""
    for op in region:
        if op.name == "load":
            fresh.add(op)
        elif _stores_what_it_loaded(op) and op.args[2] in fresh:
            idle.add(op)
        elif op.name == "store":
            fresh -= {load for load in fresh if memory.may_meet(load, op)}
        elif isinstance(op, Construct):
            if op.name == "loop":
                fresh.clear()  # A later store of one trip comes before an earlier one of the next.
            for inner in op.regions:
                _find(inner, fresh, idle)
        elif op.name not in _LEAVE_MEMORY:
            fresh.clear()
