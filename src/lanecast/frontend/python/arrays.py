"""Arrays: parameters, private and local arrays, tables of constants, views, and every access to them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ... import ir
from ...diagnostics import did_you_mean, limits
from ...ir import Op, Pointer, const, pointers
from ...ir.layouts import Layout
from ..buffers import new_buffer
from . import clamped_indices, half_bytes, noting
from .conversions import as_index, coerce, from_stored, number, stored_form
from .integers import DOUBLE_WHOLES, contains
from .mixed import one_of
from .types import I32, NumberType, find_element
from .values import (
    Array,
    Case,
    Complex,
    Emitter,
    Mixed,
    Number,
    Table,
    Value,
    WrongGuess,
    describe,
    python_float,
    python_int,
)

_LONGEST_AXIS = 1 << 56
_HIGHEST_RANK = 64  # NumPy's.


def _dense_strides(b: Emitter, shape: Sequence[Op], element: NumberType) -> tuple[Op, ...]:
    strides = [const(ir.I64, element.size)]
    for extent in shape[:0:-1]:
        strides.insert(0, b.mul(extent, strides[0]))
    return tuple(strides[: len(shape)])


def dense_array(b: Emitter, buffer: ir.Buffer, element: NumberType, shape: Sequence[Op]) -> Array:
    strides = _dense_strides(b, shape, element)
    return Array(buffer.name, element, buffer.ref, pointers.ZERO, tuple(shape), strides, whole=len(shape) == 1)


def parameter(b: Emitter, buffer: ir.Buffer, element: NumberType, layout: Layout, companions: list[Op]) -> Array:
    """`companions` are the arguments that the layout names."""
    rank, shape = layout.rank, companions[: layout.rank]
    for extent in shape:
        extent.range = (0, _LONGEST_AXIS)
    if layout.channels:
        shape[-1] = const(ir.I64, layout.channels)
    if layout.dense:
        return dense_array(b, buffer, element, [b.div(buffer.size, element.size)] if rank == 1 else shape)
    strides = companions[rank:-1]
    if layout.step is not None:
        strides[-1] = const(ir.I64, layout.step * element.size)
    if layout.channels:
        strides[-2] = const(ir.I64, layout.channels * element.size)
    return Array(buffer.name, element, buffer.ref, companions[-1], tuple(shape), tuple(strides))


def allocate(b: Emitter, name: str, space: str, shape: Sequence[int], element: NumberType) -> Array:
    buffer = new_buffer(name, space, math.prod(shape) * element.size, element.size, b.span)
    return dense_array(b, buffer, element, [const(ir.I64, extent) for extent in shape])


def private_array(b: Emitter, name: str, shape: Sequence[int], element: NumberType) -> Array:
    """An array that an earlier trip of a loop made here may still be in use, so there are spares to choose from."""
    kept = [b.emit("identity", ir.U32, (buffer,)) for buffers in b.kept for buffer in buffers]
    array = allocate(b, name, "private", shape, element)
    chosen, spares = array.buffer, [array.buffer.attr.copy().ref for _ in kept]
    for spare in spares:
        number = b.emit("identity", ir.U32, (chosen,))
        chosen = b.select(reduce(b.or_, [b.eq(number, other) for other in kept]), spare, chosen)
    b.emit("clear", ir.VOID, (chosen,))
    return replace(array, buffer=chosen, loop_depth=len(b.kept))


def from_items(b: Emitter, name: str, items: Sequence[Value], type: NumberType) -> Array:
    array = private_array(b, name, [len(items)], type)
    for count, item in enumerate(items):
        store(b, array, count, item)
    return array


def table(b: Emitter, name: str, values: np.ndarray[Any, Any], kind: type | None = None) -> Array:
    """`kind` is for a table of Python's own numbers."""
    values = values.astype(values.dtype.newbyteorder("="))
    if not (element := find_element(values.dtype)):
        raise b.error("type", f"kernels cannot use an array of {values.dtype}")
    if values.nbytes > limits.SOURCE_BYTES:
        message = f"'{name}' takes {values.nbytes:,} bytes; the limit for a constant is {limits.SOURCE_BYTES:,}"
        raise b.error("limit", message, "pass it as an argument")
    bounds = (
        (int(values.min()), int(values.max())) if element.is_integer and not element.fields and values.size else None
    )
    buffer = ir.Buffer(name, "constant", values.nbytes, element.size, values.tobytes())
    array = dense_array(b, buffer, element, [const(ir.I64, extent) for extent in values.shape])
    return replace(array, table=Table(bounds, kind))


def table_of_literals(b: Emitter, name: str, items: tuple[Value, ...]) -> Array | None:
    """Return None unless the tuple is a rectangular block of literals. All uses of a tuple share one table."""
    if id(items) not in b.literal_tables:
        b.literal_tables[id(items)] = items, _new_table_of_literals(b, name, items)
    return b.literal_tables[id(items)][1]


def _new_table_of_literals(b: Emitter, name: str, items: tuple[Value, ...]) -> Array | None:
    level = list(items)
    while level and all(isinstance(item, tuple) and len(item) == len(level[0]) for item in level):
        level = [inner for item in level for inner in item]
    if not level or not all(isinstance(item, int | float) for item in level):
        return None
    if all(isinstance(item, bool) for item in level):
        return table(b, name, np.array(items), bool)
    if any(are_floats := [isinstance(item, float) for item in level]):
        if not all(contains(DOUBLE_WHOLES, (item, item)) for item in level if isinstance(item, int)):
            return None
        floats, marks = table(b, name, np.array(items, np.float64), float), table(b, name, ~np.array(are_floats))
        return floats if all(are_floats) else replace(floats, table=Table(None, float, marks.buffer))
    fitting = (t for t in (ir.U8, ir.I8, ir.U16, ir.I16, ir.I32, ir.I64, ir.U64) if t.holds((min(level), max(level))))
    lane = next(fitting, None)
    return table(b, name, np.array(items, NumberType(lane).dtype), int) if lane else None


# Ranks and indices


def settle_rank(b: Emitter, array: Array, rank: int, exactly: bool = True) -> None:
    """Note that the code takes an array to have this many axes, or at least as many."""
    known = len(array.shape)
    if known == rank or (known > rank and not exactly):
        for usage in array.usages:
            usage.settled |= exactly
        return
    _guess_again(array, rank - known, exactly)
    raise b.error("rank", f"'{array.name}' has {known} {'axis' if known == 1 else 'axes'}, but here it needs {rank}")


def _guess_again(array: Array, more_axes: int, exactly: bool) -> None:
    for usage in sorted(array.usages, key=lambda usage: usage.index):
        if not usage.settled and 0 <= usage.rank + more_axes <= _HIGHEST_RANK:
            raise WrongGuess(usage, usage.rank + more_axes, exactly)


def expect_array(b: Emitter, value: Value) -> Value:
    """Return the value, unless it was taken for an element of a parameter and may as well be a row."""
    if isinstance(value, Number) and not value.type.lanes and value.op in b.elements:
        _guess_again(b.elements[value.op], 1, exactly=False)
    return value


def _indices(b: Emitter, index: Value) -> list[Op]:
    parts = index if isinstance(index, tuple) else (index,)
    return [as_index(b, part) for part in parts]


def _narrow_source(index: Op) -> Op | None:
    """An index that came from narrow data is worked on in 32 bits, so more fit a register."""
    return index.args[0] if index.name == "convert" and ir.I32.holds(index.args[0].type.range) else None


def _is_below(b: Emitter, index: Op, limit: Op) -> Op:
    """Test `0 <= index < limit`."""
    if not (source := _narrow_source(index)):
        return b.and_(b.le(0, index), b.lt(index, limit))
    narrow, last = b.convert(source, ir.I32), b.convert(b.sub(limit, 1), ir.I32, saturate=True)
    return b.and_(b.le(0, narrow), b.le(narrow, last))


def from_the_end(b: Emitter, index: Op, extent: Op, is_reported: bool = False) -> Op:
    """As in Python, a negative index counts back from the end.

    One that `is_reported` as it comes out of here stays as it was if it reaches too far back.
    """
    if clamped_indices.reach(index, extent).least >= 0:
        return index
    if source := _narrow_source(index):
        index, extent = b.convert(source, ir.I32), b.convert(b.select(b.le(extent, ir.I32.max), extent, 0), ir.I32)
    wrapped = b.add(index, extent)
    wrapped = b.select(b.lt(wrapped, 0), index, wrapped) if is_reported else wrapped
    return b.convert(wrapped if index.range[1] < 0 else b.select(b.lt(index, 0), wrapped, index), ir.I64)


def checked_index(b: Emitter, array: Array, axis: int, given: Op, more: int = 0) -> Op:
    """Return an index that counts from the start. So many `more` elements after it must be in the array too."""
    extent = array.shape[axis]
    index, (least, past_end) = from_the_end(b, given, extent), clamped_indices.reach(given, extent)
    if least >= 0 and past_end + more < 0:
        inside = b.lt(0, extent)
    else:
        inside = _is_below(b, index, b.sub(extent, more) if more else extent)
    first_outside = b.select(b.lt(index, 0), given, b.max(index, extent)) if more else given
    b.require(inside, ir.Check("index", array.name, axis=axis if array.shape[1:] else None), first_outside, extent)
    return index


def _offset(b: Emitter, array: Array, indices: Iterable[Op]) -> Op:
    offset = array.origin
    for index, stride in zip(indices, array.strides, strict=False):
        offset = b.mul(index, stride) if offset is pointers.ZERO else b.add(offset, b.mul(index, stride))
    return offset


def _locate(b: Emitter, array: Array, indices: Sequence[Op], size: int) -> Pointer:
    """Check each axis. The access covers `size` bytes from the start of the element."""
    element, last = array.element.size, len(array.shape) - 1
    if array.whole and indices:
        index = from_the_end(b, indices[0], array.shape[0], is_reported=True)
        return pointers.advance(b, Pointer(array.buffer, array.origin), index, element)
    more = max(size - 1, 0) // element
    checked = (checked_index(b, array, axis, given, more * (axis == last)) for axis, given in enumerate(indices))
    return Pointer(array.buffer, _offset(b, array, checked))


def _part(array: Array, origin: Op, used: int) -> Array:
    return replace(array, origin=origin, shape=array.shape[used:], strides=array.strides[used:], whole=False)


def part_at(b: Emitter, array: Array, indices: Sequence[Op]) -> Array:
    """Return a view of what lies at indices that are known to be inside the array."""
    return _part(array, _offset(b, array, indices), len(indices))


def field(b: Emitter, array: Array, name: str) -> Array:
    """Return a view of one field of records, or of one part of complex numbers."""
    element = array.element
    if element.is_complex and name in ("real", "imag"):
        dtype, offset = element.dtype, element.lane.size * (name == "imag")
    elif element.item is not None and element.item.fields and name in element.fields:
        dtype, offset, *_ = element.item.fields[name]
    else:
        raise b.error("undeclared", f"'{array.name}' has no field {name!r}", did_you_mean(name, element.fields))
    if not (inner := find_element(dtype.base)):
        raise b.error("type", f"kernels cannot use the field {name!r}, which holds {dtype.base}")
    axes = [const(ir.I64, extent) for extent in dtype.shape]
    shape, strides = (*array.shape, *axes), (*array.strides, *_dense_strides(b, axes, inner))
    origin, table = b.add(array.origin, offset), array.table and Table()
    return replace(array, element=inner, origin=origin, shape=shape, strides=strides, whole=False, table=table)


def element_pointer(b: Emitter, array: Array, index: Value, size: int = 0) -> Pointer:
    indices = _indices(b, index)
    settle_rank(b, array, len(indices))
    return _locate(b, array, indices, size)


def _read(b: Emitter, array: Array, pointer: Pointer, type: ir.Type, checked: bool = True) -> Op:
    return half_bytes.load(b, pointer, type) if array.packed else b.load(type, *pointer, checked)


def _write(b: Emitter, array: Array, pointer: Pointer, op: Op) -> None:
    return half_bytes.store(b, pointer, op) if array.packed else b.store(*pointer, op)


def check_writable(b: Emitter, array: Array) -> None:
    if array.table:
        raise b.error("read-only", f"'{array.name}' is a constant", "to write to it, pass it as an argument")


def load(b: Emitter, array: Array, index: Value) -> Value:
    """Too few indices give part of an array."""
    indices = _indices(b, index)
    settle_rank(b, array, len(indices), exactly=not indices)
    if array.element.fields:  # Not all of a record is read, so the check of an access would not do.
        array = replace(array, whole=False)
    value = _value_of(b, _part(array, _locate(b, array, indices, 0).offset, len(indices)), True)
    if isinstance(value, Number):
        b.elements[value.op] = array
    return value


def element_at(b: Emitter, array: Array, indices: Sequence[Op]) -> Value:
    """Like `load`, for indices that are known to be inside the array."""
    return _value_of(b, part_at(b, array, indices), False)


def has_plain_rows(array: Array) -> bool:
    """Return whether `vector_at` can read it."""
    return _is_contiguous(array) and not (array.table and array.table.kind) and not array.packed


def vector_at(b: Emitter, array: Array, indices: Sequence[Op], lanes: int) -> Op:
    type = array.element.times(lanes)
    return from_stored(b, b.load(type.stored, array.buffer, _offset(b, array, indices), checked=False), type).op


def _value_of(b: Emitter, array: Array, checked: bool) -> Value:
    """A view of one number gives that number. A record stays a view, as it does in NumPy."""
    if array.shape or array.element.fields:
        return array
    if array.element.is_complex:
        return Complex(*(_value_of(b, field(b, array, name), checked) for name in ("real", "imag")))
    pointer, type = Pointer(array.buffer, array.origin), array.element.plain
    op = from_stored(b, _read(b, array, pointer, type.stored, checked), type).op
    if not array.table:
        return Number(op, type)
    values, kind, marks = array.table
    op.range = values or op.range
    if kind is int:
        type = I32 if type.lane.bits < 32 else type
        return python_int(b.convert(op, type.lane), type, weak=True)
    if not marks:
        return Number(op, type, kind is float, kind)
    is_int = b.ne(b.load(ir.U8, marks, b.shr(pointer.offset, 3)), 0)
    as_int = python_int(b.clamp(b.convert(op, ir.I64), *DOUBLE_WHOLES), I32, weak=True)
    return one_of(b, [Case(is_int, as_int, frozenset([op])), Case(b.not_(is_int), python_float(op))])


def store(b: Emitter, array: Array, index: Value, value: Value) -> None:
    check_writable(b, array)
    element = as_element(b, array, value)
    noting.result(b, element)
    op = b.concat([element.real.op, element.imag.op]) if isinstance(element, Complex) else stored_form(b, element)
    _write(b, array, element_pointer(b, array, index), op)


def as_element(b: Emitter, array: Array, value: Value) -> Number | Complex:
    if not array.element.is_complex:
        return for_element(b, array, value)
    parts = (value.real, value.imag) if isinstance(value, Complex) else (value, 0.0)
    return Complex(*(for_element(b, array, part) for part in parts))


def for_element(b: Emitter, array: Array, value: Value) -> Number:
    if isinstance(value, Array) and array.element.lanes and len(value.shape) == 1:
        row = with_length(b, value, array.element.lanes)
        value = tuple([load(b, row, lane) for lane in range(array.element.lanes)])
    stored = coerce(b, value, array.element.plain)
    if stored.type.lane.bits == 64 or stored.type.lane.is_float:
        b.wide_stores.append(stored.op)
    return stored


def store_lane(b: Emitter, array: Array, index: Value, lane: Op, value: Op) -> None:
    """Write one lane of an element, and leave the others to other work-items."""
    check_writable(b, array)
    pointer = pointers.advance(b, element_pointer(b, array, index), lane, array.element.scalar.size)
    _write(b, array, pointer, stored_form(b, Number(value, array.element.scalar)))


def extent(array: Array, axis: int) -> Value:
    op = array.shape[axis]
    is_fixed = not array.usages and op.constant is not None
    return op.constant if is_fixed else python_int(op)


def usual_length(b: Emitter, extent: Op) -> int | None:
    return b.usual_lengths.get(extent, extent.constant)


def require_length(b: Emitter, array: Array, extent: Op, wanted: Op) -> None:
    if None not in (extent.constant, wanted.constant) and extent is not wanted and not array.usages:
        raise b.error("type", f"'{array.name}' has {extent.constant} elements here, where {wanted.constant} are needed")
    if extent is not wanted:
        check = ir.Check("length", f"this part of '{array.name}' has {{0}} elements, where {{1}} are needed")
        b.require(b.eq(extent, wanted), check, extent, wanted)


def with_length(b: Emitter, array: Array, length: int) -> Array:
    """Check the length of the first axis, and return a view that has it as a constant."""
    settle_rank(b, array, 1, exactly=False)
    require_length(b, array, array.shape[0], const(ir.I64, length))
    return replace(array, shape=(const(ir.I64, length), *array.shape[1:]), whole=False)


def element_count(b: Emitter, array: Array) -> Value:
    count = reduce(b.mul, array.shape, const(ir.I64, 1))
    count = b.clamp(count, 0, _LONGEST_AXIS << 6) if len(array.shape) > 1 else count  # It only tells the range.
    return count.constant if not array.usages and count.constant is not None else python_int(count)


# Other types in the same memory


def _is_contiguous(array: Array) -> bool:
    return bool(array.strides) and array.strides[-1].constant == array.element.size


def _need_contiguous(b: Emitter, array: Array, what: str) -> None:
    if array.table and array.table.kind:
        raise b.error("type", f"{what} needs an array with a dtype, not a tuple")
    if not _is_contiguous(array):
        message = f"{what} needs the last axis of '{array.name}' to be contiguous"
        raise b.error("layout", message, "pass np.ascontiguousarray(x)")


def _has_4_bits(type: NumberType) -> bool:
    return type.narrow is not None and type.narrow.bits == 4


def _need_half_bytes(b: Emitter, array: Array, type: NumberType) -> None:
    if array.packed and not _has_4_bits(type):
        message = f"this view of '{array.name}' is packed, so it takes only types of 4 bits, not {type}"
        raise b.error("type", message, "use the array that the view was made from")


def _in_halves(b: Emitter, array: Array, element: NumberType) -> Array:
    """Return the packed view of an array of bytes."""
    _need_contiguous(b, array, f"a view as {element}")
    shape = (*array.shape[:-1], b.mul(array.shape[-1], 2))
    strides = (*(b.mul(stride, 2) for stride in array.strides[:-1]), array.strides[-1])
    origin = b.mul(array.origin, 2)
    return replace(array, element=element, origin=origin, shape=shape, strides=strides, whole=False, packed=True)


def view(b: Emitter, array: Array, element: NumberType) -> Array:
    """A view as a type of 4 bits is packed, unless the array has such a type already."""
    if array.packed:
        _need_half_bytes(b, array, element)
    elif _has_4_bits(element) and not _has_4_bits(array.element):
        array = _in_halves(b, view(b, array, NumberType(ir.U8)), element.scalar)
    old, new = array.element.size, element.size
    table = array.table and Table()
    if old == new and not (array.table and array.table.kind):
        return replace(array, element=element, table=table)
    _need_contiguous(b, array, f"a view as {element}")
    row = b.mul(array.shape[-1], old)
    if not array.usages and (row.constant or 0) % new:
        raise b.error("view", f"the last axis of '{array.name}' has {row.constant} bytes, and {element} takes {new}")
    for usage in array.usages:
        usage.row_multiple = math.lcm(usage.row_multiple, new // math.gcd(new, 2) if array.packed else new)
    shape, strides = (*array.shape[:-1], b.div(row, new)), (*array.strides[:-1], const(ir.I64, new))
    return replace(array, element=element, shape=shape, strides=strides, whole=False, table=table)


def _pieces(b: Emitter, array: Array, index: Value, size: int, what: str) -> tuple[list[Pointer], int]:
    """Return where the bytes of a vector are, and how many are at each place."""
    pointer, piece = element_pointer(b, array, index, size), array.element.size
    if _is_contiguous(array) or size % piece or not array.strides:
        _need_contiguous(b, array, what)
        return [pointer], size
    steps = (b.mul(array.strides[-1], count) for count in range(size // piece))
    return [Pointer(pointer.buffer, b.add(pointer.offset, step)) for step in steps], piece


def vload(b: Emitter, array: Array, index: Value, type: NumberType) -> Number:
    _need_half_bytes(b, array, type)
    places, size = _pieces(b, array, index, type.stored.size, f"a load of {type}")
    if len(places) == 1:
        return from_stored(b, _read(b, array, places[0], type.stored), type)
    return from_stored(b, b.astype(b.concat([_read(b, array, at, _bits(size)) for at in places]), type.stored), type)


def vstore(b: Emitter, array: Array, index: Value, value: Value) -> None:
    check_writable(b, array)
    if not isinstance(value, Number | Mixed):
        raise b.error("type", f"vstore needs a value with a type, not {describe(value)}", "cast it, as in lc.u32(x)")
    op = stored_form(b, value := number(b, value))
    _need_half_bytes(b, array, value.type)
    places, size = _pieces(b, array, index, op.type.size, f"a store of {value.type}")
    if len(places) == 1:
        return _write(b, array, places[0], op)
    piece = _bits(size)
    op = b.astype(op, piece.vector(piece.lanes * len(places)))
    for count, place in enumerate(places):
        _write(b, array, place, b.shuffle([op], range(count * piece.lanes, (count + 1) * piece.lanes)))


def _bits(size: int) -> ir.Type:
    lane = math.gcd(size, 8)
    return ir.int_type(8 * lane, signed=False).with_lanes(size // lane)
