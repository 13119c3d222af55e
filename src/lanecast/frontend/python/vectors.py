"""The lanes of vectors, and the items of tuples."""

from collections.abc import Sequence

from ... import ir
from ...ir import Op, const
from . import arrays
from .conversions import adopt, as_index, coerce, number
from .joins import choose
from .mixed import merged_like
from .types import MOST_LANES, NumberType
from .values import Emitter, Mixed, Number, Value

_MOST_CHOICES = 8


def _check_lanes(b: Emitter, type: NumberType, lanes: Sequence[int]) -> None:
    if not 1 <= len(lanes) <= MOST_LANES:
        raise b.error("type", f"a vector has 1 to {MOST_LANES} lanes, not {len(lanes)}")
    for lane in lanes:
        if not 0 <= lane < type.lanes:
            raise b.error("range", f"{type} has no lane {lane}")


def pick(b: Emitter, vector: Number, lanes: Sequence[int], is_scalar: bool) -> Number:
    _check_lanes(b, vector.type, lanes)
    type = vector.type.times(0 if is_scalar else len(lanes))
    return Number(b.shuffle([vector.op], lanes), type, vector.weak, float if vector.kind is float else None)


def lanes_of(b: Emitter, vector: Number) -> tuple[Number, ...]:
    return tuple([pick(b, vector, [lane], is_scalar=True) for lane in range(vector.type.lanes)])


def new_lanes(b: Emitter, type: NumberType, lanes: Sequence[int], value: Value) -> Op:
    _check_lanes(b, type, lanes)
    if len(set(lanes)) < len(lanes):
        raise b.error("type", "an assignment cannot name a lane twice")
    is_scalar = len(lanes) == 1 and not (isinstance(value, Number) and value.type.lanes)
    return coerce(b, value, type.times(0 if is_scalar else len(lanes))).op


def checked_position(b: Emitter, name: str, index: Value, count: int) -> Op:
    given, extent = as_index(b, index), const(ir.I64, count)
    op = arrays.from_the_end(b, given, extent)
    b.require(b.and_(b.le(0, op), b.lt(op, count)), ir.Check("index", name), given, extent)
    return op


def replace_lane_at(b: Emitter, name: str, vector: Number, index: Value, value: Value) -> Number:
    type = vector.type
    position = b.convert(checked_position(b, name, index, type.lanes), ir.I32)
    numbers = const(type.register.with_lane(ir.I32), range(type.lanes))
    is_chosen = b.eq(b.splat(position, type.register), numbers)
    return Number(b.select(is_chosen, b.splat(coerce(b, value, type.scalar).op, type.register), vector.op), type)


def _type_for_array(items: Sequence[Value]) -> NumberType | None:
    """Return a type that holds the items, if they are numbers of one kind."""
    if not all(isinstance(item, Number) and item.kind == items[0].kind for item in items):
        return None
    type = merged_like(items)[0]
    if items[0].kind is not int:
        return type if all(item.op.type is type.register for item in items) else None
    return type if all(type.lane.holds(item.op.range) for item in items) else None


def item_at(b: Emitter, name: str, items: tuple[Value, ...], index: Value) -> Value:
    """Index a tuple with a value that is known only at run time."""
    if table := arrays.table_of_literals(b, name, items):
        return arrays.load(b, table, index)
    if not items:
        raise b.error("range", f"'{name}' is empty")
    if len(items) > _MOST_CHOICES and (type := _type_for_array(items)):
        array = arrays.from_items(b, name, [Number(adopt(b, item, type), type) for item in items], type)
        return Number(arrays.load(b, array, index).op, *merged_like(items), items[0].kind)
    position = checked_position(b, name, index, len(items))
    return choose(b, [b.eq(position, count) for count in range(len(items) - 1)], items)


def shuffle(b: Emitter, sources: Sequence[Value], indices: Value) -> Number:
    """Constant indices must be in range. Those in a vector are taken modulo the number of lanes, as in OpenCL C."""
    sources = [number(b, source) if isinstance(source, Number | Mixed) else source for source in sources]
    if not all(isinstance(source, Number) for source in sources) or len({x.type.scalar for x in sources}) != 1:
        raise b.error("type", "shuffle needs vectors with the same type of lane")
    op = b.concat([source.op for source in sources])
    joined = Number(op, sources[0].type.times(op.type.lanes))
    if isinstance(indices, tuple) and all(isinstance(index, int) for index in indices):
        return pick(b, joined, indices, is_scalar=False)
    if not isinstance(indices, Number) or not indices.type.is_integer or not indices.type.lanes:
        raise b.error("type", "the indices must be a tuple of constants, or a vector of integers")
    array = arrays.private_array(b, "shuffled lanes", [op.type.lanes], joined.type.scalar)
    arrays.vstore(b, array, 0, joined)
    positions = (b.rem(b.convert(lane.op, ir.U64), op.type.lanes) for lane in lanes_of(b, indices))
    picked = [arrays.load(b, array, Number(position, NumberType(ir.U64))).op for position in positions]
    return Number(b.concat(picked), joined.type.times(len(picked)))
