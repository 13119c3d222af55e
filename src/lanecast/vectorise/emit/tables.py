"""Reads a small table with in-register look-ups, which are several times faster than a gather."""

from ...ir import Builder, Op, Type
from ...targets import Row, Target
from ..transposes import BLOCK_BYTES

WIDEST_ENTRY = 8  # Bytes.


def looks_up_blocks(target: Target) -> bool:
    """Return whether one instruction picks any bytes from each block of a register."""
    return any(row.op == "look_up" and row.result.bits == 8 and row.attr == BLOCK_BYTES for row in target.rows)


def look_up_row(target: Target, entry: Type, entries: int, lanes: int) -> Row | None:
    """Return the instruction that reads such a table fastest, if any beats loading the lanes one by one."""

    def pays(row: Row) -> bool:
        most_rows = row.result.lanes if row.result.bits == 8 else row.result.lanes // 2
        most_entries = min(most_rows * row.attr, 1 << row.result.bits)  # An index must fit in a lane.
        if target.gathers_through_memory:
            return entries <= most_entries
        return row.result.bits >= entry.bits and row.attr <= lanes and entries <= most_entries

    rows = (row for row in target.rows if row.op == "look_up" and target.allows(row) and pays(row))
    return min(rows, key=lambda row: (row.result.bits, -row.attr), default=None)


def read_table(
    b: Builder, row: Row, buffer: Op, start: Op, entry: Type, entries: int, indices: Op, step: int = 0
) -> Op:
    """An entry that is wider than the instruction's lanes is looked up in pieces, each of which has a table.

    Such entries may be a `step` of bytes apart that is not their size, as where each is a field of a struct.
    """
    run, lanes, count = row.attr, indices.type.lanes, max(entry.bits // row.result.bits, 1)
    indices = b.shuffle([b.convert(indices, row.result)], [lane % lanes for lane in range(max(lanes, run))])
    piece, step = row.result.lane if count > 1 or step else entry, step or entry.size
    each = step // piece.size
    tables: list[list[Op]] = [[] for _ in range(count)]
    for first in range(0, entries, run):
        length = min(run, entries - first)
        part = b.load(piece.with_lanes(each * (length - 1) + count), buffer, b.add(start, first * step), checked=False)
        for phase, runs in enumerate(tables):
            order = [lane % run % length * each + phase for lane in range(indices.type.lanes)]
            runs.append(b.shuffle([b.convert(part, row.result)], order))
    pieces = [_look_up(b, runs, run, indices) for runs in tables]
    joined = b.shuffle(pieces, [phase * indices.type.lanes + lane for lane in range(lanes) for phase in range(count)])
    return b.astype(joined, entry.vector(lanes)) if count > 1 else b.convert(joined, entry)


def _look_up(b: Builder, runs: list[Op], run: int, indices: Op) -> Op:
    """Look every lane up in each run of entries, then choose among the runs by the index's high bits."""
    found = [b.binary("look_up", table, b.and_(indices, run - 1), run) for table in runs]
    for bit in range(run.bit_length() - 1, (len(runs) * run - 1).bit_length()):
        is_set = b.lt(b.convert(b.shl(indices, indices.type.bits - 1 - bit), indices.type.as_int(signed=True)), 0)
        pairs = [found[first : first + 2] for first in range(0, len(found), 2)]
        found = [b.select(is_set, pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
    return found[0]
