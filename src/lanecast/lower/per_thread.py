"""Prepares the code of one thread for a GPU. Narrow values are packed into words, where a CPU would narrow vectors."""

from dataclasses import replace

from ..analysis import memory
from ..analysis.divergence import Divergence
from ..ir import VOID, Construct, Kernel, Op, walk
from ..passes.merge_checks import merge_checks
from ..passes.simplify import simplify
from ..targets import Target
from .combine.byte_dots import pack_dots
from .combine.packed_words import pack_words
from .warps import in_warps


def per_thread(kernel: Kernel, target: Target) -> Kernel:
    function = simplify(merge_checks(in_warps(kernel.function)), restructure=False)
    function = pack_dots(pack_words(function, target), target)
    _watch_for_faults(function)
    return replace(kernel, function=function)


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
