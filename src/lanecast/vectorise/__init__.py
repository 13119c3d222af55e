"""Turns a kernel for one work-item into a function that runs a slice of the range, many work-items at a time."""

import math
from dataclasses import replace

from ..analysis import memory
from ..ir import Kernel, walk
from ..passes.promote import promote_variables
from ..passes.simplify import simplify
from ..targets import Target
from .clearing import clear_only_what_is_written
from .groups import over_groups
from .polls import with_polls
from .rows import over_rows
from .sweep import Sweeper
from .tallies import keep_tallies

_GROUP_QUERIES = ("local_id", "group_id")
_USUAL_GROUP = 256


def needs_groups(kernel: Kernel) -> bool:
    """Without barriers, local memory or group ids, the groups make no difference and are ignored."""
    body = kernel.function.body
    return any(buffer.space == "local" for buffer in memory.buffers(body)) or any(
        op.name == "barrier" or any(arg.name == "item" and arg.attr.what in _GROUP_QUERIES for arg in op.args)
        for op in walk(body)
    )


def vectorise(kernel: Kernel, target: Target, lanes: int | None = None, row_lanes: int = 0) -> Kernel:
    """`lanes`, a power of two, overrides the choice of how many work-items run together; `row_lanes` only limits it."""
    b = Sweeper(target, lanes, row_lanes)
    by_groups = needs_groups(kernel)
    function = (over_groups if by_groups else over_rows)(b, kernel)
    function = keep_tallies(function, math.prod(kernel.local_size or ()) if by_groups else 1)
    function = with_polls(simplify(promote_variables(function), restructure=False), kernel.function)
    function = clear_only_what_is_written(function, math.prod(kernel.local_size or [_USUAL_GROUP]) if by_groups else 1)
    unit = "groups" if by_groups else "items"
    return replace(kernel, function=function, unit=unit, lanes=b.most_lanes, remarks=[*kernel.remarks, *b.remarks])
