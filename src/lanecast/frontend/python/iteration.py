"""Sequences and iterators. As in Python, an item is read or computed only when its turn comes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ... import ir
from ...analysis import uses
from ...diagnostics import CompileError
from . import arrays, comparisons, operators, orders, subscripts, vectors
from .conversions import as_index, integer, whole
from .interface import NeedsLength
from .mixed import each
from .values import Array, Emitter, Lazy, Number, Positions, Range, Shape, Value, describe, python_int

LONGEST_UNROLLED = 1 << 16
_UNEQUAL = ir.Check("assert", "the sequences have different lengths")


def lazy(
    b: Emitter,
    items: Callable[[], Iterator[Value]],
    positions: Callable[[], Positions] | None = None,
    sources: Sequence[Value] = (),
) -> Lazy:
    return Lazy(items, b.ops, len(b.kept), positions, tuple(sources))


def spend(b: Emitter, iterator: Lazy) -> bool:
    """Return whether it is at its end already. How far an earlier use got may be known only at run time."""
    if b.spent.get(iterator):
        return True
    if iterator in b.spent or iterator.loop_depth < len(b.kept):
        raise b.error("unsupported", "this iterator may have been used already", "to use it again, make it a list")
    b.spent[iterator] = False
    return False


def _constant_range(value: Value) -> range | None:
    if isinstance(value, Range) and all(isinstance(part, int) for part in vars(value).values()):
        return range(*vars(value).values())
    return value if isinstance(value, range) else None


def _unknown_length(b: Emitter, value: Value, lengths: Sequence[ir.Op]) -> CompileError:
    hint = "use a for statement" if isinstance(value, Array | Range) else None
    problem = b.error("type", f"{describe(value)} is not a sequence whose length is a constant", hint)
    if axes := sorted(b.axes[op] for op in uses.sources(lengths) if op in b.axes):
        problem = NeedsLength(problem.diagnostics)
        problem.index, problem.axis = axes[0]
    return problem


def iterate(b: Emitter, value: Value) -> Iterator[Value]:
    """The length must be known while compiling. Each step may emit code."""
    if isinstance(value, Lazy):
        return iter(()) if spend(b, value) else value.items()
    if isinstance(value, tuple | str):
        return iter(value)
    if isinstance(value, Shape):
        return (arrays.extent(value.array, axis) for axis in range(len(value.array.shape)))
    if isinstance(value, Number) and value.type.lanes:
        return iter(vectors.lanes_of(b, value))
    if isinstance(arrays.expect_array(b, value), Array):
        if not value.shape and value.element.fields:
            return (subscripts.get(b, value, name) for name in value.element.fields)
        if value.shape:
            if (count := arrays.usual_length(b, value.shape[0])) is None:
                raise _unknown_length(b, value, [value.shape[0]])
            return map(partial(arrays.load, b, arrays.with_length(b, value, count)), iterate(b, range(count)))
    if (numbers := _constant_range(value)) is None:
        raise _unknown_length(b, value, [])
    if numbers[LONGEST_UNROLLED:]:
        raise b.error("limit", f"this sequence has more than {LONGEST_UNROLLED:,} items", "use a for loop")
    return iter(numbers)


def items(b: Emitter, value: Value) -> tuple[Value, ...]:
    if isinstance(value, tuple):
        return value
    found = (*iterate(b, value),)
    if isinstance(value, Lazy) and value.region is b.ops:
        b.spent[value] = True
    return found


def has_constant_length(value: Value) -> bool:
    if isinstance(value, Lazy):
        return all(map(has_constant_length, value.sources))
    if isinstance(value, Array):
        return isinstance(arrays.extent(value, 0), int) if value.shape else bool(value.element.fields)
    return not isinstance(value, Range) or _constant_range(value) is not None


def is_unrolled(value: Value) -> bool:
    """A range is left to the optimiser, which unrolls it if it is short."""
    is_reversed_range = isinstance(value, Lazy) and value.positions and not value.sources
    return has_constant_length(value) and not is_reversed_range and not isinstance(value, Range | range)


def _apply(b: Emitter, symbol: str, x: Value, y: Value) -> Value:
    return operators.binary(b, operators.BY_SYMBOL[symbol], x, y)


def positions(b: Emitter, value: Value) -> Positions:
    """Return a sequence in the form that a loop at run time needs."""
    if isinstance(value, Range | range):
        return Positions(Range(value.start, value.stop, value.step), lambda number: number)
    if isinstance(value, Lazy) and value.positions:
        return Positions(Range(0, 0, 1), lambda number: number) if spend(b, value) else value.positions()
    if isinstance(value, Array):
        return Positions(Range(0, length(b, value), 1), partial(arrays.load, b, value))
    if isinstance(value, Lazy):
        raise b.error("unsupported", "a generator cannot go with a sequence of unknown length", "make it a list")
    found = items(b, value)
    return Positions(Range(0, len(found), 1), partial(vectors.item_at, b, "sequence", found))


def length(b: Emitter, value: Value) -> Value:
    if isinstance(arrays.expect_array(b, value), Array) and (value.shape or not value.element.fields):
        arrays.settle_rank(b, value, 1, exactly=False)
        return arrays.extent(value, 0)
    if isinstance(value, Lazy):
        raise b.error("type", "an iterator has no length", "make it a list")
    if isinstance(value, Range | range):
        count = operators.unary(b, "-", _apply(b, "//", _apply(b, "-", value.start, value.stop), value.step))
        return comparisons.extreme(b, "max", count, 0) if isinstance(count, Number) else max(count, 0)
    return len(items(b, value))


def new_range(b: Emitter, parts: Sequence[Value]) -> Range:
    if isinstance(parts[2], int) and not parts[2]:
        raise b.error("range", "the step of a range cannot be 0")
    ops = [each(b, lambda x: python_int(whole(b, integer(b, x, "a range"))), part).op for part in parts]
    return Range(*(python_int(op) if op.constant in (None, *[0] * (op is ops[2])) else op.constant for op in ops))


def _from_zero(b: Emitter, value: Value) -> Positions:
    numbers, item = positions(b, value)
    if numbers.start == 0 and numbers.step == 1:
        return Positions(numbers, item)

    def item_at(count: Value) -> Value:
        return item(_apply(b, "+", numbers.start, _apply(b, "*", count, numbers.step)))

    return Positions(Range(0, length(b, numbers), 1), item_at)


def flat(b: Emitter, array: Array) -> Lazy:
    """The elements in C order."""

    def unrolled(part: Value) -> Iterator[Value]:
        if not isinstance(part, Array) or not part.shape:
            yield part
            return
        for row in iterate(b, part):
            yield from unrolled(row)

    def item(number: Value) -> Value:
        return arrays.element_at(b, array, orders.unravel(b, as_index(b, number), array.shape))

    def counted() -> Positions:
        return Positions(Range(0, arrays.element_count(b, array), 1), item)

    rows = [replace(array, shape=(extent,)) for extent in array.shape]  # They tell whether its length is a constant.
    return lazy(b, partial(unrolled, array), counted, rows)


def reverse(b: Emitter, value: Value) -> Lazy:
    if isinstance(value, Lazy):
        raise b.error("type", "an iterator cannot be reversed", "make it a list")

    def backwards() -> Positions:
        (start, stop, step), item = vars((forwards := positions(b, value)).range).values(), forwards.item
        back, end = (
            operators.unary(b, "-", step),
            _apply(b, "+", stop, _apply(b, "%", _apply(b, "-", start, stop), step)),
        )
        return Positions(new_range(b, [_apply(b, "+", end, back), _apply(b, "+", start, back), back]), item)

    def unrolled() -> Iterator[Value]:
        if isinstance(value, Array | Range | range):
            numbers, item = backwards()
            return map(item, iterate(b, numbers))
        return reversed(items(b, value))

    return lazy(b, unrolled, backwards, () if isinstance(value, Range | range) else [value])


def count_off(b: Emitter, value: Value, start: Value) -> Lazy:
    """Python's `enumerate`."""
    start = python_int(whole(b, integer(b, start, "the start"))) if not isinstance(start, int) else start

    def counted() -> Positions:
        numbers, item = _from_zero(b, value)
        return Positions(numbers, lambda count: (_apply(b, "+", start, count), item(count)))

    return lazy(b, lambda: ((_apply(b, "+", start, k), x) for k, x in enumerate(iterate(b, value))), counted, [value])


def side_by_side(b: Emitter, sequences: Sequence[Value], is_strict: bool) -> Lazy:
    """Python's `zip`."""

    def unrolled() -> Iterator[Value]:
        try:
            yield from zip(*(iterate(b, sequence) for sequence in sequences), strict=is_strict)
        except ValueError as problem:
            raise b.error("type", "the sequences have different lengths") from problem

    def together() -> Positions:
        parts = [_from_zero(b, sequence) for sequence in sequences]
        count = parts[0].range.stop
        for part in parts[1:]:
            if is_strict:
                b.require(comparisons.compare(b, "eq", count, part.range.stop).op, _UNEQUAL)
            count = comparisons.extreme(b, "min", count, part.range.stop)
        return Positions(Range(0, count, 1), lambda position: tuple([part.item(position) for part in parts]))

    return lazy(b, unrolled, together if sequences else None, sequences)
