"""The target-independent middle of the compiler."""

from dataclasses import replace

from ..ir import Kernel, walk
from .accumulators import keep_accumulators
from .align_atomics import align_atomics
from .cells import promote_or_spill
from .converge import converge_barriers
from .early_clears import clear_early, cleared_before_use
from .half_bytes import pair_half_bytes
from .join_stores import join_stores
from .lifting import CLAMPS, lift
from .loop_exits import merge_exits
from .loop_tests import match_counters
from .loop_windows import count_windows
from .meld_arms import meld_arms
from .nest_conditions import nest_conditions
from .packed_pointers import follow_pointers
from .resolve_buffers import freeze_buffers, resolve_buffers
from .simplify import simplify
from .split_buffers import split_buffers
from .switched_indices import select_indices
from .thread_jumps import thread_jumps

_ROUNDS = 4


def clean_up(kernel: Kernel) -> Kernel:
    """Bring freshly inlined code to SSA, with short loops unrolled and private arrays split where they can be."""
    function = simplify(promote_or_spill(kernel.function), CLAMPS, unroll=False)
    if nest_conditions(function):
        function = simplify(function, CLAMPS, unroll=False)
    for _ in range(_ROUNDS):  # The test of one flag may set the next.
        if not (threaded := thread_jumps(function)):
            break
        function = simplify(threaded, CLAMPS, unroll=False)
    for rewrite in (match_counters, count_windows, select_indices):
        if rewritten := rewrite(function):
            function = simplify(rewritten, CLAMPS, unroll=False)
    for _ in range(_ROUNDS):
        # A loop's shape is plain only after one simplification, and an array's indices only after unrolling.
        if any(op.name == "loop" for op in walk(function.body)):
            function = simplify(function, CLAMPS)
        # A pointer that is followed may show another array's indices.
        split = split_buffers(function)
        if not (changed := follow_pointers(split or function) or split):
            break
        function = simplify(changed, CLAMPS)
    if merged := merge_exits(function):  # Not earlier, as it would hide the constant trips of a loop to unroll.
        function = simplify(merged, CLAMPS, unroll=False)
    return replace(kernel, function=simplify(function, CLAMPS) if join_stores(function) else function)


def optimise(kernel: Kernel, disjoint: bool, may_meet: tuple[int, ...] = ()) -> Kernel:
    kernel = align_atomics(resolve_buffers(kernel))
    freeze_buffers(kernel, disjoint, may_meet)
    kernel = replace(kernel, function=pair_half_bytes(kernel.function))
    movable = cleared_before_use(kernel.function)
    function = converge_barriers(kernel.function)
    for rewrite in (keep_accumulators, meld_arms):
        function = rewrite(function) or function
    function = lift(function)
    if counted := count_windows(function):  # Two loads of a window's centre are only now known to be the same.
        function = simplify(counted, unroll=False)
    return replace(kernel, function=clear_early(function, movable))
