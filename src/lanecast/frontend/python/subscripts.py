"""Reading and assigning `a[...]`, where the index may have slices, `...` or the name of a field."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import reduce
from itertools import product

from ... import ir
from ...ir import Op, const
from ...ir.pointers import ZERO
from . import arrays, vectors
from .conversions import as_index, integer, whole
from .integers import INT
from .overlaps import Overlap
from .values import Array, Emitter, Number, Value, describe, python_int

_COPIED_AT_ONCE, _WIDEST_WINDOW = 16, 1 << 16


def _parts(b: Emitter, array: Array, index: Value) -> list[Value]:
    """Return an integer or a slice for each of the first axes."""
    parts = list(index) if type(index) is tuple else [index]
    dots = [at for at, part in enumerate(parts) if part is ...]
    if dots[1:] or any(part is None for part in parts):
        raise b.error("unsupported", "an index in a kernel cannot have None, or ... twice")
    arrays.settle_rank(b, array, len(parts) - len(dots), exactly=False)
    for at in dots:
        parts[at : at + 1] = [slice(None)] * (len(array.shape) - len(parts) + 1)
    return parts


def _is_sliced(index: Value) -> bool:
    return any(part is ... or isinstance(part, slice | None) for part in (index if type(index) is tuple else [index]))


def _as_sum(op: Op, depth: int = 4) -> Counter[tuple[Op, ...]]:
    """Multiply out one of Python's integers. Each key is a product of values, and the constant's is empty."""
    if op.constant is not None:
        return Counter({(): op.constant})
    if op.name == "convert" and op.type is INT and op.args[0].type.is_int:
        return Counter({op.args: 1})
    if not depth or op.type is not INT or op.name not in ("add", "sub", "mul"):
        return Counter({(op,): 1})
    total, other = (_as_sum(arg, depth - 1) for arg in op.args)
    if op.name != "mul":
        (total.update if op.name == "add" else total.subtract)(other)
        return total
    products = Counter[tuple[Op, ...]]()
    for (first, factor), (second, weight) in product(total.items(), other.items()):
        products[tuple(sorted(first + second, key=lambda value: value.serial))] += factor * weight
    return products


def _constant_difference(stop: Op, start: Op) -> int | None:
    difference = _as_sum(stop)
    difference.subtract(_as_sum(start))
    return None if any(difference[term] for term in difference if term) else difference[()]


def _unguarded(end: Op, guard: str) -> list[tuple[Op, Op | None]]:
    """Return an end as it is, and each value that it may be a `min` or `max` of, with the other operand."""
    return [(end, None), *([end.args, end.args[::-1]] if end.name == guard else [])]  # type: ignore[list-item]


def _as_window(b: Emitter, part: slice, extent: Op) -> tuple[Op, int, Op] | None:
    """A window is a slice such as `i - 1 : i + 2` or `max(i - 1, 0) : i + 2`, which only the array's ends cut short.

    Return its usual start, the distance to its usual stop, and whether it is whole.
    """
    start = whole(b, integer(b, part.start or 0, "the start of a slice"))
    if part.stop is None:
        distance = -(start.constant or 0)
        return (b.sub(extent, distance), distance, b.le(distance, extent)) if 0 < distance <= _WIDEST_WINDOW else None
    stop = whole(b, integer(b, part.stop, "the end of a slice"))

    def index(op: Op) -> Op:
        return as_index(b, python_int(op), saturate=True)

    # A stop that counts from the end could make a guarded slice longer than usual.
    starts, stops = (_unguarded(*pair)[: None if stop.range[0] >= 0 else 1] for pair in ((start, "max"), (stop, "min")))
    for (low, floor), (high, ceiling) in product(starts, stops):
        if 0 < (distance := _constant_difference(high, low) or 0) <= _WIDEST_WINDOW:
            first, end = index(low), index(high)
            if high.range[1] < 0:
                first, end = b.add(first, extent), b.add(end, extent)
            tests = [b.le(0, first), b.le(end, extent)]
            tests += [b.le(index(floor), first)] if floor else []
            tests += [b.le(end, index(ceiling))] if ceiling else []
            return first, distance, reduce(b.and_, tests)
    return None


def _cut(b: Emitter, part: slice, extent: Op) -> tuple[Op, Op, Op]:
    """Return the first index, the length and the step. As in Python, a slice stops at the ends of the array."""
    step = as_index(b, 1 if part.step is None else part.step, "a step", saturate=True)
    if is_backwards := step.range[1] < 0:
        low, high = const(ir.I64, -1), b.sub(extent, 1)
    else:
        b.require(b.lt(0, step), ir.Check("range", "the step of a slice must be positive, unless it is a constant"))
        low, high = ZERO, extent

    def place(given: Value, default: Op) -> Op:
        if given is None:
            return default
        index = arrays.from_the_end(b, as_index(b, given, "the end of a slice", saturate=True), extent)
        return b.min(index if index.range[0] >= 0 else b.max(index, low), high)

    first, end = place(part.start, high if is_backwards else low), place(part.stop, low if is_backwards else high)
    length = end if first is ZERO and not is_backwards else b.max(b.sub(*(first, end)[:: 1 if is_backwards else -1]), 0)
    if step.constant not in (1, -1):
        length = b.select(b.eq(length, 0), 0, b.add(b.div(b.sub(length, 1), b.unary("abs", step)), 1))
        length = b.clamp(length, 0, extent.range[1])  # It only tells the range.
    if length.constant is None and (step.constant or 0) > 0 and (window := _as_window(b, part, extent)):
        # The selects change no value. They show the vectoriser what is usual.
        usual_first, distance, is_whole = window
        usual = len(range(0, distance, step.constant or 1))
        first, length = b.select(is_whole, usual_first, first), b.select(is_whole, usual, b.min(length, usual))
        b.usual_lengths[length] = usual
    return first, length, step


def _sliced(b: Emitter, array: Array, parts: Sequence[Value]) -> Array:
    origin, shape, strides = array.origin, [], []
    for axis, (extent, stride) in enumerate(zip(array.shape, array.strides, strict=True)):
        part = parts[axis] if axis < len(parts) else slice(None)
        if not isinstance(part, slice):
            first = arrays.checked_index(b, array, axis, as_index(b, part))
        else:
            first, length, step = _cut(b, part, extent)
            shape.append(length)
            strides.append(stride if step.constant == 1 else b.mul(stride, step))
        origin = origin if first is ZERO else b.add(origin, b.mul(first, stride))
    return replace(array, origin=origin, shape=tuple(shape), strides=tuple(strides), whole=False)


def get(b: Emitter, array: Array, index: Value) -> Value:
    if isinstance(index, str):
        found = arrays.field(b, array, index)
        return found if found.shape else arrays.element_at(b, found, [])
    return _sliced(b, array, _parts(b, array, index)) if _is_sliced(index) else arrays.load(b, array, index)


def put(b: Emitter, array: Array, index: Value, value: Value) -> None:
    if isinstance(index, str):
        return fill(b, arrays.field(b, array, index), value)
    if isinstance(value, Array) and not _is_sliced(index):
        arrays.settle_rank(b, array, len(index if type(index) is tuple else [index]) + len(value.shape), exactly=False)
    if names_an_element(array, index):
        return arrays.store(b, array, index, value)
    fill(b, view_of(b, array, index), value)


def view_of(b: Emitter, array: Array, index: Value) -> Array:
    return _sliced(b, array, _parts(b, array, index))


def names_an_element(array: Array, index: Value) -> bool:
    """Return whether the index leads to one number, and not to a row, a slice or a record."""
    count = len(index) if type(index) is tuple else 1
    is_whole = count >= len(array.shape) or not count
    return is_whole and not isinstance(index, str) and not _is_sliced(index) and not array.element.fields


def fill(b: Emitter, target: Array, value: Value) -> None:
    """Assign to all of a view: one value for every element, an item for each, or an array of the same shape."""
    arrays.check_writable(b, target)
    if isinstance(value, Array) and value.shape:
        return _copy(b, target, value)
    if not target.shape:
        return _assign_one(b, target, value)
    is_for_each = not (target.element.lanes or target.element.fields)
    if is_for_each and isinstance(value, Number) and value.type.lanes:
        value = vectors.lanes_of(b, value)
    if isinstance(value, tuple) and (is_for_each or not value or isinstance(value[0], tuple)):
        if len(target.shape) > 1 and not any(isinstance(item, tuple) for item in value):
            with b.counting(ZERO, target.shape[0]) as row:
                return fill(b, arrays.part_at(b, target, [row]), value)
        target = arrays.with_length(b, target, len(value))
        for count, item in enumerate(value):
            fill(b, arrays.part_at(b, target, [const(ir.I64, count)]), item)
        return None
    with _each_index(b, target.shape) as indices:
        _assign_one(b, arrays.part_at(b, target, indices), value)


def _assign_one(b: Emitter, target: Array, value: Value) -> None:
    if not (names := target.element.fields):
        return arrays.store(b, target, (), value)
    if isinstance(value, Array) and len(value.element.fields) == len(names):
        value = tuple([get(b, value, name) for name in value.element.fields])
    if not isinstance(value, tuple) or len(value) != len(names):
        raise b.error("type", f"a record of {len(names)} fields takes another, or a tuple, and not {describe(value)}")
    for name, item in zip(names, value, strict=True):
        put(b, target, name, item)


@contextmanager
def _each_index(b: Emitter, shape: Sequence[Op]) -> Iterator[list[Op]]:
    with ExitStack() as loops:
        yield [loops.enter_context(b.counting(ZERO, extent)) for extent in shape]


def stretched(b: Emitter, array: Array, shape: Sequence[Op]) -> Array:
    """Return an array as one of a shape that ends in its own. It is repeated along the axes that it lacks."""
    if (added := len(shape) - len(array.shape)) < 0:
        raise b.error("rank", f"'{array.name}' has {len(array.shape)} axes here, where at most {len(shape)} will do")
    for own, wanted in zip(array.shape, shape[added:], strict=True):
        arrays.require_length(b, array, own, wanted)
    return replace(array, shape=tuple(shape), strides=(ZERO,) * added + array.strides, whole=False)


def _copy(b: Emitter, target: Array, source: Array) -> None:
    """As in NumPy, the result is as if all were read before any is written."""
    source, lengths = stretched(b, source, target.shape), [extent.constant for extent in target.shape]
    if (
        all(lengths)
        and reduce(b.mul, target.shape).constant in range(_COPIED_AT_ONCE + 1)
        and not source.element.fields
    ):
        places = [[const(ir.I64, at) for at in index] for index in product(*(range(n or 0) for n in lengths))]
        for place, value in [(place, arrays.element_at(b, source, place)) for place in places]:
            _assign_one(b, arrays.part_at(b, target, place), value)
        return
    (overlap := Overlap(b, target, source)).require_order_suits(may_be_shifted=True)
    with _each_index(b, target.shape) as counts:
        indices = overlap.in_safe_order(counts)
        _assign_one(b, arrays.part_at(b, target, indices), arrays.element_at(b, source, indices))
