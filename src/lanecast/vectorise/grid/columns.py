"""Transposes a local tile, in registers, before a segment whose work-items each read along a row of it.

In `tile[get_local_id(0)][k]` the lanes are far apart. In the transposed copy they are neighbours.
"""

from typing import NamedTuple

from ...analysis import memory
from ...analysis.linear import Linear, linear, residue
from ...ir import I64, Buffer, Builder, Op, Region, const, int_type, item, walk
from ...ir.pointers import ZERO
from ...targets import Target
from ..emit.ways import has_blocks
from ..transposes import BLOCK_BYTES, transpose

_LARGEST = 1 << 15  # Bytes.


class Columns(NamedTuple):
    """Row x of the `tile` starts at byte `x * pitch`. The `copy` has each row's bytes from `first` to `end`."""

    tile: Buffer
    copy: Buffer
    size: int
    pitch: int
    first: int
    end: int
    rows: int

    def fill(self, b: Builder, target: Target) -> None:
        side, size = BLOCK_BYTES // self.size, self.size
        block = int_type(8 * size, signed=False).vector(side)
        blocks = min(target.register_bits // 8 // BLOCK_BYTES, (self.rows & -self.rows) // side)
        with b.counting(const(I64, self.first), self.end, BLOCK_BYTES) as place:
            place = b.min(place, self.end - BLOCK_BYTES)
            with b.counting(ZERO, self.rows, blocks * side) as top:
                corner = b.add(b.mul(top, self.pitch), place)
                starts = [b.add(corner, row * self.pitch) for row in range(blocks * side)]
                parts = [b.load(block, self.tile.ref, start, checked=False) for start in starts]
                for column, lanes in enumerate(transpose(b, [b.concat(parts[row::side]) for row in range(side)])):
                    b.store(self.copy.ref, self._place(b, top, b.add(place, column * size)), lanes, checked=False)

    def load(self, b: Builder, op: Op, x: Op, in_row: Op) -> Op:
        return b.load(op.type, self.copy.ref, self._place(b, x, in_row), checked=False)

    def _place(self, b: Builder, row: Op, in_row: Op) -> Op:
        return b.add(b.mul(b.sub(in_row, self.first), self.rows), b.mul(row, self.size))


def column_reads(ops: Region, sizes: tuple[int, int, int], target: Target) -> dict[Op, tuple[Columns, Linear]]:
    """Return the loads that should use a copy, each with that copy and its offset in the row."""
    x, written = item("local_id", 0, sizes[0]), memory.written(ops)
    families: dict[tuple[Buffer, int, int], dict[Op, Linear]] = {}
    for op in walk(ops) if has_blocks(target) else ():
        if op.name == "load" and (tile := op.args[0].attr).space == "local" and tile not in written:
            form, size = linear(op.args[1]), op.type.size
            if (
                (pitch := form.terms.get(x, 0)) >= 2 * BLOCK_BYTES
                and size in (1, 2, 4, 8)
                and residue(op.args[1], size) == 0
            ):
                families.setdefault((tile, size, pitch), {})[op] = form.plus(Linear({x: -pitch}))
    found = {}
    for (tile, size, pitch), loads in families.items():
        first, end = min(form.range[0] for form in loads.values()), max(form.range[1] for form in loads.values()) + size
        is_inside = first >= 0 and pitch * (sizes[0] - 1) + end <= tile.size.range[0]
        fills_blocks = BLOCK_BYTES <= end - first <= _LARGEST // sizes[0] and not sizes[0] * size % BLOCK_BYTES
        is_mostly_read = 2 * len(loads) * sizes[1] * size >= end - first or any(op.name == "loop" for op in walk(ops))
        if is_inside and fills_blocks and is_mostly_read:
            copy = Buffer(tile.name, "local", (end - first) * sizes[0])
            columns = Columns(tile, copy, size, pitch, first, end, sizes[0])
            found.update({op: (columns, form) for op, form in loads.items()})
    return found
