"""Which plans keep a body's meaning, and stay within the compiler's limits. Nothing here asks about speed."""

from typing import NamedTuple

from ...analysis import memory
from ...analysis.divergence import Divergence
from ...analysis.linear import linear
from ...analysis.loops import changing_in
from ...analysis.waiting import may_wait
from ...ir import PURE, Construct, Op, Region, walk
from ...ir.tallies import is_sum
from ...targets import Target
from ..emit.spreads import Spreads
from ..prepare.inner_loops import is_plain
from ..prepare.nests import Nest
from ..prepare.runs import Form, Run
from ..prepare.trip_order import meeting_accesses
from .cost import Profile
from .plan import Tail

# Past these, vector code would take too long to compile or too much scratch memory.
_MOST_OPERATIONS = 20_000
_MOST_PRIVATE_BYTES = 1 << 18
_WIDEST_SAVED = 64  # Bytes for each index.


def is_too_long(run: Run) -> bool:
    """Return whether the body can only run as it stands."""
    ops = list(walk(run.body.body))
    if len(ops) > _MOST_OPERATIONS:
        return True
    has_branches = len(ops) > _MOST_OPERATIONS // 64 and any(isinstance(op, Construct) for op in ops)
    divergent = Divergence(run.body, run.body.params).divergent if has_branches else set()
    return _widened_length(run.body.body, divergent) > _MOST_OPERATIONS


def objection_to_vectors(run: Run, target: Target) -> str | None:
    body = run.body.body
    if not any(type.is_vector for type in target.legal):
        return "the target has no vectors"
    if any(op.name == "intrinsic" for op in walk(body)):
        return "an intrinsic has no wider form; write the operation plainly to get vectors across work-items"
    if may_wait(body):
        return "a work-item may wait for a lock that another lane would hold"
    if run.is_loop:
        remedy = "unless it needs that value, give the results an array of their own"
        is_ordered = keeps_order(run, run.with_planes_apart(run.looping_form))
        return None if is_ordered else f"one trip may store to what another uses; {remedy}"
    if sum(x.byte_count or 0 for x in memory.buffers(body) if x.space == "private") > _MOST_PRIVATE_BYTES:
        return f"each lane would need its own copy of over {_MOST_PRIVATE_BYTES >> 10} KiB of private arrays"
    return None


def keeps_order(run: Run, form: Form) -> bool:
    """Work-items may run in any order, but the trips of a loop only if none stores to what another uses."""
    return not (run.is_loop and not form.keeps_planes_apart and meeting_accesses(form.body))


def _widened_length(region: Region, divergent: set[Op], depth: int = 0) -> int:
    """Guess from above. Masks are carried through every level, and an access under one has a cold loop beside it."""
    total, is_masked = len(region), depth > 0
    for op in region:
        if isinstance(op, Construct):
            is_masked |= op in divergent
            total += 16 + depth + sum([_widened_length(inner, divergent, depth + is_masked) for inner in op.regions])
        elif is_masked and op.name not in PURE and op.name not in ("exit", "continue"):
            total += 32
    return total


def tails(run: Run, form: Form) -> list[Tail]:
    found = [Tail.SCALAR, *[Tail.MASKED] * (not run.folds)]
    if (spans := spans_in_place(form.body, run.is_loop)) is not None:
        found.append(Tail.RESTORE if spans else Tail.OVERLAP)
    return found


def may_repeat(run: Run, form: Form) -> bool:
    """Return whether running an index twice does no harm."""
    return spans_in_place(form.body, run.is_loop) == [] and not any(map(is_sum, walk(form.body.body)))


def adds_up(run: Run, form: Form) -> bool:
    """Return whether a vector that overlaps another needs code of its own, which leaves some lanes out of its sums."""
    return bool(run.folds) or any(map(is_sum, walk(form.body.body)))


def suits_a_tile(run: Run, form: Form) -> bool:
    """A tile stops where a check fails, and the rows then run those indices again, one by one."""
    ops = walk(form.body.body)
    return may_repeat(run, form) or not any(
        x.name == "require" or (x.name in ("load", "store") and x.attr) for x in ops
    )


def may_run_together(nest: Nest, profile: Profile) -> bool:
    """Return whether all the lanes reach a nest, and take the same way through its loops."""
    stretch, inside = profile.stretches.get(nest.loop), profile.divergent.intersection(walk([nest.loop]))
    if not stretch or stretch.is_masked or not is_plain([nest.loop], loops=True):
        return False
    return not any(op.name == "loop" or op in profile.leaky for op in inside)


class InPlace(NamedTuple):
    """Each index writes all the `stride` bytes that start at the address of this `store`."""

    store: Op
    stride: int


def spans_in_place(body: Construct, shares_private: bool) -> list[InPlace] | None:
    """Return what must be as it was for an index to run again, or None if that cannot be arranged."""
    ops = list(walk(body.body))
    if any(op.name == "atomic" for op in ops):
        return None
    read = {op.args[0].attr for op in ops if op.name == "load"}
    read -= {buffer for buffer in read if buffer.space == "private" and not shares_private}
    stores = [op for op in ops if op.name == "store" and any(memory.may_overlap(op.args[0].attr, x) for x in read)]
    if not stores:
        return []
    index, changing = body.params[0], changing_in(body)
    always = body.body[: next((at for at, op in enumerate(body.body) if _may_leave(op, body)), None)]
    families: dict[object, list[tuple[int, Op]]] = {}
    for store in stores:
        form = linear(store.args[1])
        if store.attr or store not in always or changing.intersection(form.terms) != {index}:
            return None
        families.setdefault((store.args[0], form.key), []).append((form.constant, store))
    spans = []
    for family in families.values():
        start, first = min(family, key=lambda entry: entry[0])
        stride = linear(first.args[1]).terms[index]
        written = {at - start + byte for at, store in family for byte in range(store.args[2].type.size)}
        if not 0 < stride <= _WIDEST_SAVED or written != set(range(stride)):
            return None
        spans.append(InPlace(first, stride))
    return spans


def _may_leave(op: Op, body: Construct) -> bool:
    return isinstance(op, Construct) and any(inner.attr is body and inner.name == "exit" for inner in walk([op]))


def may_share_lanes(run: Run, form: Form, spreads: Spreads) -> bool:
    """Return whether neighbouring indices can be put in one lane, where a fault could not tell them apart."""
    ops = list(walk(form.body.body))
    accesses = [op for op in ops if op.name in ("load", "store")]
    may_fault = any(op.name == "require" for op in ops) or any(op.attr for op in accesses)
    return (
        all(fold == "add" for fold in run.folds)
        and (run.is_loop or not may_fault)
        and not any(op.name in ("loop", "atomic", "tally") for op in ops)
        and all(op.args[0].attr.space != "private" and spreads.of(op.args[1]) for op in accesses)
    )
