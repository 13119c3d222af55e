"""The functions of a sub-group, as operations on the lanes of the one vector that runs it."""

from ...ir import I32, U32, Op, const
from ...ir.pointers import ZERO
from . import tables
from .builder import LaneBuilder


def across_lanes(b: LaneBuilder, op: Op) -> Op:
    """Return a `collective` as a vector, or as a scalar if it does not vary. A barrier needs no code."""
    how = op.attr
    if how.what == "barrier":
        return op
    values = b.vector(op.args[0])
    if how.what == "any":
        return b.any(b.active(values))
    if b.mask:
        values = b.select(b.mask, values, how.absent(values.type))
    if how.what != "shuffle":
        totals = how.accumulated(b, values)
        return totals if op in b.varying else b.extract(totals, 0)
    lanes = const(U32.vector(b.lanes), range(b.lanes)) if op in b.varying else const(U32, 0)
    return _permuted(b, values, how.source_lane(b, lanes, b.like(op, op.args[1])))


def _permuted(b: LaneBuilder, values: Op, indices: Op) -> Op:
    if indices.name == "const":
        return b.shuffle([values], indices.attr)
    parked, word = b.park(values), values.type.lane.as_int(signed=False)
    if not indices.type.is_vector:
        return b.lane_of(parked, values.type.lane, b.convert(indices, ZERO.type))
    if row := tables.look_up_row(b.setting.target, word, b.lanes, b.lanes):
        return b.astype(tables.read_table(b, row, parked, ZERO, word, b.lanes, indices), values.type)
    return b.emit("gather", values.type, (parked, ZERO, b.convert(indices, I32)), word.size)
