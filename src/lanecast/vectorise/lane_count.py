"""How many work-items to run together."""

from ..analysis import memory
from ..ir import PURE, Construct, Op, walk
from ..targets import Target
from .addresses import Spreads

_ALREADY_WIDE = 8  # Lanes.
_MOST_REGISTER_OPERATIONS = 4000
_MOST_OPERATIONS = 20_000
_MOST_PRIVATE_BYTES = 1 << 18


def choose_lanes(body: Construct, target: Target, forced: int | None) -> tuple[int, str]:
    """Return the count and the reason for it."""
    ops, bits = list(walk(body.body)), target.register_bits
    types = {memory.accessed_type(op) for op in ops}
    if any(op.name == "intrinsic" for op in ops):
        return 1, "the kernel calls an intrinsic"
    if forced:
        return forced, "as asked"
    if not any(type.is_vector for type in target.legal):
        return 1, "the target has no vectors"
    if any(type.lanes >= _ALREADY_WIDE or (type.is_vector and 8 * type.size >= bits) for type in types):
        return 1, "the kernel works on wide vectors already"
    if sum(x.byte_count or 0 for x in memory.buffers(body.body) if x.space == "private") > _MOST_PRIVATE_BYTES:
        return 1, "a copy of the private arrays for each lane would not stay in the cache"
    if len(ops) > _MOST_OPERATIONS:
        return 1, "the kernel is very long"
    spreads = Spreads.of_body(body, 2)
    varying = spreads.varying
    narrowest = min(
        (_bits_moved(op, spreads) for op in ops if op.name in ("load", "store") and op in varying), default=32
    )
    lanes, reason = bits // narrowest, f"the narrowest data has {narrowest} bits"
    work = sum(op.type.lanes for op in ops if op.name in PURE and op in varying)
    has_floats, has_loops = any(op.type.is_float and op in varying for op in ops), any(op.name == "loop" for op in ops)
    if narrowest >= 32 and (has_loops or has_floats or work < 64):
        lanes, reason = 2 * lanes, f"{reason}, and two registers in flight hide latency"
    while lanes > bits // 32 and work * lanes * 32 // bits > _MOST_REGISTER_OPERATIONS:
        lanes, reason = lanes // 2, "more would make the code too long"
    return lanes, reason


def _bits_moved(access: Op, spreads: Spreads) -> int:
    """Neighbours that fill a word, such as a pixel's four bytes, count as that word."""
    bits, spread = memory.accessed_type(access).bits, spreads.of(access.args[1])
    stride = abs(spread.offsets[1]) if spread else 0
    return max(bits, min(8 * (stride & -stride), 32))
