"""Reads a small table with in-register look-ups, which are several times faster than a gather."""

from ...ir import Builder, Op, Type
from ...targets import Row, Target


def look_up_row(target: Target, entry: Type, entries: int, lanes: int) -> Row | None:
    """Return the instruction that reads such a table fastest, if any beats loading the lanes one by one."""

    def pays(row: Row) -> bool:
        most_rows = row.result.lanes if row.result.bits == 8 else row.result.lanes // 2
        most_entries = min(most_rows * row.attr, 1 << row.result.bits)  # An index must fit in a lane.
        return row.result.bits >= entry.bits and row.attr <= lanes and entries <= most_entries

    rows = (row for row in target.rows if row.op == "look_up" and target.allows(row) and pays(row))
    return min(rows, key=lambda row: (row.result.bits, -row.attr), default=None)


def read_table(b: Builder, row: Row, buffer: Op, start: Op, entry: Type, entries: int, indices: Op) -> Op:
    """Look every lane up in each run of entries, then choose among the runs by the index's high bits."""
    run, indices, found = row.attr, b.convert(indices, row.result), []
    for first in range(0, entries, run):
        count = min(run, entries - first)
        part = b.load(entry.with_lanes(count), buffer, b.add(start, first * entry.size), checked=False)
        table = b.shuffle([b.convert(part, row.result)], [lane % run % count for lane in range(indices.type.lanes)])
        found.append(b.binary("look_up", table, b.and_(indices, run - 1), run))
    for bit in range(run.bit_length() - 1, (entries - 1).bit_length()):
        is_set = b.lt(b.convert(b.shl(indices, indices.type.bits - 1 - bit), indices.type.as_int(signed=True)), 0)
        pairs = [found[first : first + 2] for first in range(0, len(found), 2)]
        found = [b.select(is_set, pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
    return b.convert(found[0], entry)
