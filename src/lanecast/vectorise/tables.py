"""Reads a small table of bytes with in-register look-ups, which are several times faster than a gather."""

from ..ir import I8, U8, Builder, Op

ROW = 16
MOST_ENTRIES = 256


def read_table(b: Builder, buffer: Op, start: Op, entries: int, indices: Op) -> Op:
    """Look every lane up in each row of 16 entries, then choose among the rows by the index's high bits."""
    lanes, rows = indices.type.lanes, []
    for first in range(0, entries, ROW):
        count = min(ROW, entries - first)
        row = b.load(U8.with_lanes(count), buffer, b.add(start, first), checked=False)
        table = b.shuffle([row], [lane % ROW % count for lane in range(lanes)])
        rows.append(b.binary("look_up", table, b.and_(indices, ROW - 1)))
    for bit in range(4, 8):
        is_set = b.lt(b.convert(b.shl(indices, 7 - bit), I8), 0)
        pairs = [rows[first : first + 2] for first in range(0, len(rows), 2)]
        rows = [b.select(is_set, pair[-1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
    return rows[0]
