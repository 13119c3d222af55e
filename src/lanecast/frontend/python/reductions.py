"""`sum`, `min`, `max`, `argmin`, `argmax` and `cumsum` inside a kernel: of a slice, or across a group."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

from ... import ir
from ...builtins.collectives import Collective
from ...diagnostics import limits
from ...ir import Op, const
from ...ir.pointers import ZERO
from . import arrays, orders, results, subscripts
from .folds import ANY_COUNT, Extreme, Fold, Folds, IntegerSum, PlaceOfExtreme, State, Term
from .integers import INT
from .interface import LANES
from .joins import choose
from .overlaps import Overlap
from .types import F64, I32, NumberType
from .values import FALSE, Array, Complex, Emitter, Mixed, Operand, Scan, Value, describe, python_float, python_int

if TYPE_CHECKING:
    from .calls import Calls

_LONGEST_KEPT = 1024  # Running sums that a private array may take.
Values = Callable[[Sequence[Op]], tuple[Value, ...]]  # The results for the element at some indices.


def _folds_for(b: Emitter, name: str, samples: Sequence[Value], most_terms: int) -> Folds:
    for value in samples:
        if not isinstance(value, Operand | Mixed | Complex):
            raise b.error("type", f"{name} needs numbers, not {describe(value)}")
    return Folds(b, name, [Term.of(b, value) for value in samples], min(most_terms, ANY_COUNT))


def _type_in_kernels(folds: Folds, index: int) -> NumberType:
    """As for a sum that is written out, one of short integers may be stored as `i32`. So may a place."""
    type, term = folds.types[index], folds.terms[index].type
    is_short = folds.name.startswith("arg") or (folds.name.endswith("sum") and term.lane.bits < 32)
    return I32 if is_short and type.is_integer and not type.lanes else type


def _finish(b: Emitter, folds: Folds, state: State) -> Value:
    """Sums of integers, and places, are Python's own integers. Python's floats stay so."""
    found = folds.finish(b, state)
    for index, type in enumerate(folds.types):
        if folds.name not in ("min", "max") and type.is_integer and not type.lanes:
            found[index] = python_int(b.convert(found[index].op, INT), _type_in_kernels(folds, index))
        elif type == F64 and folds.terms[index].is_weak:
            found[index] = python_float(found[index].op)
    return found[0] if len(found) == 1 else tuple(found)


def _prepare(b: Emitter, name: str, shape: Sequence[Op], values: Values) -> tuple[Folds, orders.Terms]:
    with b.before([]):
        folds = _folds_for(b, name, values([ZERO] * len(shape)), math.prod(extent.range[1] for extent in shape))

    def step(state: State, indices: Sequence[Op], number: Op) -> State:
        return folds.add(b, state, folds.scalars(b, values(indices)), number)

    return folds, orders.Terms(shape, step)


def _reduced(b: Emitter, folds: Folds, terms: orders.Terms) -> Value:
    """A short slice gets straight code, unless an end of the array cuts it."""
    if folds.name != "sum":
        is_filled = reduce(b.and_, [b.lt(0, extent) for extent in terms.shape])
        b.require(is_filled, ir.Check("assert", f"{folds.name} of an empty array"))
    usual = [arrays.usual_length(b, extent) or 0 for extent in terms.shape]
    if not 0 < math.prod(usual) <= orders.MOST_UNROLLED:
        return _finish(b, folds, orders.all_alone(b, folds, terms))
    total = orders.Running(b, folds.start)
    is_cut = reduce(b.or_, [b.lt(extent, length) for extent, length in zip(terms.shape, usual, strict=True)])
    with b.block() as done:
        if is_cut.constant != 0:
            with b.when(is_cut, cold=True):
                total.set(orders.all_alone(b, folds, terms))
                b.exit(done)
        total.set(orders.unrolled(b, folds, terms.step, usual))
    return _finish(b, folds, total.get())


def _scan(b: Emitter, folds: Folds, terms: orders.Terms, sources: Sequence[Array], out: Value) -> Value:
    if len(terms.shape) > 1 or len(folds.terms) > 1:
        raise b.error("unsupported", "cumsum in a kernel takes one axis and one result")

    def write_to(target: Array) -> None:
        arrays.settle_rank(b, target, 1)
        arrays.require_length(b, target, target.shape[0], terms.shape[0])
        for source in sources:
            Overlap(b, target, source).require_order_suits()
        orders.scan_alone(
            b,
            folds,
            terms,
            lambda at, state: subscripts.fill(b, arrays.part_at(b, target, at), _finish(b, folds, state)),
        )

    if out is None and (most := terms.shape[0].range[1]) <= _LONGEST_KEPT:
        kept = arrays.private_array(b, "cumsum", [max(most, 1)], _type_in_kernels(folds, 0))
        write_to(kept := replace(kept, shape=tuple(terms.shape), whole=False))
        return kept
    if out is None:
        return Scan(write_to)
    if not isinstance(arrays.expect_array(b, out), Array):
        raise b.error("type", f"out must be an array, not {describe(out)}")
    write_to(out)
    return out


def _check_options(b: Emitter, name: str, rank: int, axis: Value, out: Value) -> None:
    if axis is not None and not (rank == 1 and isinstance(axis, int) and axis in (0, -1)):
        raise b.error("unsupported", f"in a kernel, {name} covers all of its array", f"slice it: x[:, k].{name}()")
    if out is not None and name != "cumsum":
        raise b.error("unsupported", "out= is for whole arrays; in a kernel, assign the result")


def _with_an_axis(array: Array) -> Array:
    return array if array.shape else replace(array, shape=(const(ir.I64, 1),), strides=(ZERO,))


def of_array(name: str, t: Calls, array: Value, /, axis: Value = None, *, out: Value = None) -> Value:
    """The items of a tuple, and the lanes of a vector, count as an array."""
    b = t.b
    if not isinstance(arrays.expect_array(b, array), Array):
        items = t.items(array)
        if not items:
            raise b.error("type", f"{name} of an empty sequence")
        type = results.type_to_hold(b, choose(b, [FALSE] * (len(items) - 1), items))
        array = arrays.from_items(b, name, items, type)
    array = _with_an_axis(array)
    _check_options(b, name, len(array.shape), axis, out)
    folds, terms = _prepare(b, name, array.shape, lambda indices: (arrays.element_at(b, array, indices),))
    if name == "cumsum":
        return _scan(b, folds, terms, [array], out)
    if len(folds.parts) == 1 and folds.is_ordered and arrays.has_plain_rows(array):

        def wide_step(state: State, indices: Sequence[Op], number: Op) -> State:
            return folds.add(b, state, [arrays.vector_at(b, array, indices, LANES)], number)

        terms = terms._replace(wide_step=wide_step)
    return _reduced(b, folds, terms)


def of_calls(name: str, function: Value, t: Calls, /, *operands: Value, axis: Value = None, out: Value = None) -> Value:
    """`product.sum(x[row], weights)`. The arrays have one shape, but for first axes that some may lack."""
    b, given = t.b, [x for x in operands if isinstance(x, Array) and x.shape]
    if not given:
        arrays.expect_array(b, operands[0] if operands else None)
        raise b.error("type", f"{name} needs an array among its operands")
    shape = max((array.shape for array in given), key=len)
    _check_options(b, name, len(shape), axis, out)
    views = {array: subscripts.stretched(b, array, shape) for array in given}

    def values(indices: Sequence[Op]) -> tuple[Value, ...]:
        arguments = [arrays.element_at(b, views[x], indices) if x in given else x for x in operands]
        result = t.call(name, function, arguments, {})
        return result if isinstance(result, tuple) else (result,)

    folds, terms = _prepare(b, name, shape, values)
    return _scan(b, folds, terms, list(views.values()), out) if name == "cumsum" else _reduced(b, folds, terms)


# Groups


def _together(b: Emitter, what: str, operation: str, op: Op) -> Op:
    return b.emit("collective", op.type, (op,), Collective(what, True, operation))


def _across_group(b: Emitter, name: str, fold: Fold, term: Op) -> State:
    """The target's own collective functions do the work, so floats are added in their order."""
    x, y, z = (ir.item("local_id", axis) for axis in range(3))
    rank = b.add(x, b.mul(ir.item("local_size", 0), b.add(y, b.mul(ir.item("local_size", 1), z))))
    own = fold.add(b, fold.start, term, rank)
    if isinstance(fold, Extreme):
        best = _together(b, "reduce", fold.name, own[0])
        if not isinstance(fold, PlaceOfExtreme):
            return (best,)
        place = b.select(b.eq(own[0], best), b.convert(rank, ir.I32), limits.GROUP_ITEMS - 1)
        return best, b.clamp(b.convert(_together(b, "reduce", "min", place), ir.I64), 0, limits.GROUP_ITEMS - 1)
    words = [0, 1] if isinstance(fold, IntegerSum) and fold.is_split else [0]
    what = "inclusive" if name == "cumsum" else "reduce"
    return tuple([_together(b, what, "add", op) if word in words else fold.start[word] for word, op in enumerate(own)])


def of_group(name: str, b: Emitter, value: Value) -> Value:
    folds = _folds_for(b, "sum" if name == "cumsum" else name, [value], limits.GROUP_ITEMS)
    pairs = zip(folds.parts, folds.scalars(b, [value]), strict=True)
    return _finish(b, folds, tuple([op for fold, term in pairs for op in _across_group(b, name, fold, term)]))
