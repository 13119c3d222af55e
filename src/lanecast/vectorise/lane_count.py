"""How many work-items to run together."""

from collections.abc import Container

from ..analysis import memory
from ..analysis.linear import ring_parts
from ..analysis.uses import count_uses
from ..analysis.waiting import may_wait
from ..ir import PURE, VOID, Construct, Op, Region, Type, walk
from ..targets import Target
from .addresses import Spreads
from .folds import is_shared_update

_ALREADY_WIDE = 8  # Lanes.
_MOST_REGISTER_OPERATIONS = 4000
_UNROLLED, _MOST_UNROLLED = 4, 60  # Lanes that will be scalars, and the operations that are worth it.
_ADDRESS_BITS = 40
_TINY, _SHORT = 12, 256  # Operations in a loop's body.
_LONG_FORMULA, _MANY_WEIGHTS = range(64, 400), range(16, 65)  # Past these, the longer compile is not worth it.
_MOST_OPERATIONS = 20_000
_WORK_FOR_A_SCATTER = 3  # Operations that cost as much as taking a lane out of its vector.
_MOST_GATHERS = 300
_MOST_PRIVATE_BYTES = 1 << 18


def choose_lanes(body: Construct, target: Target, forced: int | None) -> tuple[int, str]:
    """Return the count and the reason for it."""
    ops, bits = list(walk(body.body)), target.register_bits
    types = {memory.accessed_type(op) for op in ops if op.name in ("load", "store") or op.type.lanes >= _ALREADY_WIDE}
    if any(op.name == "intrinsic" for op in ops):
        return 1, "the kernel calls an intrinsic"
    if may_wait(body.body):
        return 1, "a work-item may wait for a lock that another holds"
    if forced:
        return forced, "as asked"
    if not any(type.is_vector for type in target.legal):
        return 1, "the target has no vectors"
    if any(type.lanes >= _ALREADY_WIDE or (type.is_vector and 8 * type.size >= bits) for type in types):
        return 1, "the kernel works on wide vectors already"
    if sum(x.byte_count or 0 for x in memory.buffers(body.body) if x.space == "private") > _MOST_PRIVATE_BYTES:
        return 1, "a copy of the private arrays for each lane would not stay in the cache"
    if _widened_length(body.body) > _MOST_OPERATIONS:
        return 1, "the kernel is very long"
    spreads = Spreads.of_body(body, 2)
    varying = spreads.varying
    if sum(op.name in ("load", "store") and not spreads.of(op.args[1]) for op in ops) > _MOST_GATHERS:
        return 1, "the kernel has very many gathers and scatters"
    if _is_mostly_lane_by_lane(ops, spreads):
        return 1, "there is little to do besides atomics or scatters"
    in_vectors = {type.lane for type in target.legal if type.is_vector}
    if alien := next((op for op in ops if op in varying and _needs_scalars(op, in_vectors, spreads)), None):
        is_straight = len(ops) <= _MOST_UNROLLED and not any(op.name == "loop" for op in ops)
        return _UNROLLED if is_straight else 1, f"the target has no vectors of {alien.type.lane}"
    narrowest = min(
        (_bits_moved(op, spreads, target) for op in ops if op.name in ("load", "store") and op in varying), default=32
    )
    lanes, reason = bits // narrowest, f"the narrowest data has {narrowest} bits"
    work = sum(op.type.lanes for op in ops if op.name in PURE and op in varying)
    has_floats, has_loops = any(op.type.is_float and op in varying for op in ops), any(op.name == "loop" for op in ops)
    if has_loops and any(op.name == "load" and not spreads.of(op.args[1]) for op in ops):
        reason += ", and each lane that gathers in a loop needs cache lines of its own"
    elif (narrowest >= 32 and (has_floats or work < 64)) or (narrowest >= 16 and has_loops):
        lanes, reason = 2 * lanes, f"{reason}, and two registers in flight hide latency"
    elif not target.splits_words and not has_loops and (work <= _TINY or (work <= _SHORT and lanes <= 64)):
        lanes, reason = 2 * lanes, f"{reason}, and several registers share the cost of the loop"
    if target.splits_words and not has_loops and (gain := _gain_from_doubling(body.body, varying, narrowest)):
        lanes, reason = 2 * lanes, f"{reason}, and twice as many {gain}"
    if not target.splits_words and not has_loops and work <= _TINY and lanes <= 16:
        lanes *= 2
    while lanes > bits // 32 and work * lanes * 32 // bits > _MOST_REGISTER_OPERATIONS:
        lanes, reason = lanes // 2, "more would make the code too long"
    return lanes, reason


def _gain_from_doubling(straight: Region, varying: Container[Op], narrowest: int) -> str:
    steps = [op.type for op in straight if op.name in PURE and op in varying]
    if narrowest >= 32 and any(type.is_float for type in steps) and len(steps) in _LONG_FORMULA:
        return "keep a long formula from waiting on itself"
    weights = sum(op.name == "load" and op not in varying for op in straight)
    return "share each load of a weight" * (narrowest == 16 and weights in _MANY_WEIGHTS)


def _is_mostly_lane_by_lane(ops: Region, spreads: Spreads) -> bool:
    """Under a branch they may be rare, and then vectors skip them fastest."""
    varying, uses = spreads.varying, count_uses(ops)
    singles = sum(
        not is_shared_update(op, varying, uses) if op.name == "atomic" else _has_no_pattern(op, spreads)
        for op in ops
        if op.name in ("atomic", "store")
    )
    if not singles or any(op.name == "if" and op.args[0] in varying for op in ops):
        return False
    work = sum(op.type.lanes for op in ops if op.name in PURE and op in varying and not (op.resizes or ring_parts(op)))
    return work <= _WORK_FOR_A_SCATTER * singles


def _has_no_pattern(store: Op, spreads: Spreads) -> bool:
    return store.args[0].attr.space != "private" and not spreads.of(store.args[1])


def _needs_scalars(op: Op, in_vectors: set[Type], spreads: Spreads) -> bool:
    """Wide integers that are no more than addresses, or that will be narrowed, do not count."""
    if op.type.lane in in_vectors or not (op.type.is_float or op.type.bits == 64) or op.type is VOID:
        return False
    return op.type.is_float or (max(-op.range[0], op.range[1]) >> _ADDRESS_BITS > 0 and not spreads.of(op))


def _widened_length(region: Region, depth: int = 0) -> int:
    """Guess from above. Masks are carried through every level, and an access under one has a cold loop beside it."""
    total, is_masked = len(region), depth > 0
    for op in region:
        if isinstance(op, Construct):
            total += 16 + depth + sum([_widened_length(inner, depth + 1) for inner in op.regions])
            is_masked = True
        elif is_masked and op.name not in PURE and op.name not in ("exit", "continue"):
            total += 32
    return total


def _bits_moved(access: Op, spreads: Spreads, target: Target) -> int:
    """Neighbours that fill a word, such as a pixel's four bytes, count as that word."""
    bits, spread = memory.accessed_type(access).bits, spreads.of(access.args[1])
    stride = abs(spread.offsets[1]) if spread and target.splits_words else 0
    return max(bits, min(8 * (stride & -stride), 32))
