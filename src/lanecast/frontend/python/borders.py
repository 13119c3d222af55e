"""`a.at(y, x, border=...)`, which gives a meaning to indices outside the array."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

from ... import ir
from ...ir import Op
from . import arrays
from .conversions import as_index, integer, whole
from .integers import INT
from .values import TRUE, Array, Emitter, Value

if TYPE_CHECKING:
    from .calls import Calls


def _clamp(b: Emitter, index: Value, extent: Op) -> Op:
    """In Python's integers, so that `sizing` can choose how many bits it takes."""
    last = b.convert(b.sub(extent, 1), INT)
    return b.convert(b.max(b.min(whole(b, integer(b, index, "an index")), last), 0), ir.I64)


def _wrap(b: Emitter, index: Op, extent: Op) -> Op:
    rest = b.rem(index, b.max(extent, 1))
    return b.select(b.lt(rest, 0), b.add(rest, extent), rest)


def _reflect(b: Emitter, index: Op, extent: Op) -> Op:
    """As in `np.pad`, the element at the edge is not repeated."""
    period = b.mul(b.sub(extent, 1), 2)
    place = _wrap(b, index, period)
    return b.min(place, b.sub(period, place))


_MODES = {"reflect": _reflect, "wrap": _wrap}


def _moved_inside(b: Emitter, mode: str, pairs: Sequence[tuple[Op, Op]], is_inside: Op) -> list[Op]:
    """A division is slow, so it is in a branch. The selects then show the vectoriser the usual indices."""
    moved = [b.variable("index", ir.pointers.ZERO) for _ in pairs]
    with b.when(b.not_(is_inside), cold=True):
        for variable, pair in zip(moved, pairs, strict=True):
            b.set(variable, _MODES[mode](b, *pair))
    return [b.select(is_inside, index, b.get(variable)) for variable, (index, _) in zip(moved, pairs, strict=True)]


def at(t: Calls, array: Array, /, *given: Value, border: Value = "clamp") -> Value:
    b = t.b
    indices = [as_index(b, index, saturate=True) for index in given]
    arrays.settle_rank(b, array, len(indices), exactly=False)
    pairs = list(zip(indices, array.shape, strict=False))
    is_inside = reduce(b.both, [b.and_(b.le(0, index), b.lt(index, extent)) for index, extent in pairs], TRUE)
    if not isinstance(border, str):
        if len(indices) < len(array.shape) or array.element.fields:
            raise b.error("type", "a constant border is for numbers, and not for rows or records", "give every index")
        outside = arrays.as_element(b, array, border)
        return t.branch(is_inside, lambda: arrays.element_at(b, array, indices), lambda: outside)
    if border != "clamp" and border not in _MODES:
        raise b.error("value", f"border must be 'clamp', 'reflect', 'wrap' or a number, not {border!r}")
    for _, extent in pairs:
        b.require(b.lt(0, extent), ir.Check("index", array.name))
    if border == "clamp":
        return arrays.element_at(b, array, [_clamp(b, *pair) for pair in zip(given, array.shape, strict=False)])
    return arrays.element_at(b, array, _moved_inside(b, border, pairs, is_inside))
