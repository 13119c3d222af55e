"""Prepares a kernel for a GPU, in place of the vectoriser. Each work-item stays scalar code, and is one thread."""

from dataclasses import replace

from ..analysis import memory
from ..analysis.divergence import Divergence
from ..ir import VOID, Construct, Kernel, Op, walk
from ..passes.merge_checks import merge_checks
from ..passes.simplify import simplify
from ..passes.zero_memory import zero_memory
from ..targets import Target
from .combine.byte_dots import pack_dots


def per_thread(kernel: Kernel, target: Target) -> Kernel:
    kernel = zero_memory(kernel)
    function = pack_dots(simplify(merge_checks(kernel.function), restructure=False), target)
    _watch_for_faults(function)
    remark = function.span, "1 at a time: each work-item is a thread"
    return replace(kernel, function=function, remarks=[*kernel.remarks, remark])


def _watch_for_faults(function: Construct) -> None:
    """Make each loop that may wait for another thread test whether some thread has faulted.

    A thread that faults stops at once, so it will never write what the loop is waiting for.
    """
    ops = list(walk(function.body))
    names = {op.name for op in ops}
    if "require" not in names or names.isdisjoint(("barrier", "atomic", "fence")):
        return
    written = memory.written(function.body)

    def depends_on_others(op: Op) -> bool:
        return op.name in ("load", "atomic") and any(memory.may_overlap(op.args[0].attr, x) for x in written)

    waiting = Divergence(function, (), depends_on_others).divergent
    for op in ops:
        if isinstance(op, Construct) and op.name == "loop" and op in waiting:
            op.body.insert(0, Op("poll", VOID, span=op.span))
