"""Transposes in registers, by the interleaving of blocks that every vector unit has an instruction for."""

from collections.abc import Sequence

from ..ir import Builder, Op

BLOCK_BYTES = 16
LANES_IN_A_BLOCK = 4  # Of 32 bits.


def transpose(b: Builder, rows: Sequence[Op]) -> list[Op]:
    """Transpose the square that each block of these vectors makes. There are as many as a block has lanes."""
    type = rows[0].type
    if len(rows) == 2:
        return _interleaved(b, *rows)
    # Two rows that are interleaved make one row of elements twice as wide, in two halves.
    wide = type.as_int(signed=False, bits=2 * type.bits).vector(type.lanes // 2)
    pairs = [_interleaved(b, *rows[at : at + 2]) for at in range(0, len(rows), 2)]
    halves = [transpose(b, [b.astype(part, wide) for part in half]) for half in zip(*pairs, strict=True)]
    return [b.astype(row, type) for half in halves for row in half]


def _interleaved(b: Builder, first: Op, second: Op) -> list[Op]:
    """Interleave the lower halves of each block, and then the upper halves."""
    lanes, each = first.type.lanes, BLOCK_BYTES // first.type.lane.size
    lower = [lane - lane % each + lane % each // 2 + lanes * (lane % 2) for lane in range(lanes)]
    return [b.shuffle([first, second], [index + half for index in lower]) for half in (0, each // 2)]
