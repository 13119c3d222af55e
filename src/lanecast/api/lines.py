"""The shape of a reduction. A *line* is all the terms of one result."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..diagnostics import ArgumentTypeError, ArgumentValueError
from ..frontend.python.interface import BLOCK
from ..runtime.core.layouts import AnyArray


def reduced_axes(title: str, name: str, axis: Any, rank: int) -> list[int]:
    """As in NumPy, only `sum`, `min` and `max` take several."""
    if axis is None:
        return list(range(rank))
    takes_several = name in ("sum", "min", "max")
    try:
        given = list(map(operator.index, axis if isinstance(axis, tuple) and takes_several else [axis]))
    except TypeError:
        wanted = "an integer, a tuple of them" if takes_several else "an integer"
        raise ArgumentTypeError(f"{title}: axis must be {wanted} or None, not {axis!r}") from None
    if not all(-rank <= axis < rank for axis in given):
        raise ArgumentValueError(f"{title}: axis {axis} is out of bounds for operands with {rank} axes")
    if len(axes := sorted({axis % rank for axis in given})) < len(given):
        raise ArgumentValueError(f"{title}: axis {axis} names an axis twice")
    return axes


class Lines(NamedTuple):
    """The operands are broadcast to `shape`, their axes put in an `order`, and neighbouring ones `merged`.

    The first `kept` of those axes tell the lines apart. There are `number` lines, each with `count` terms.
    """

    shape: tuple[int, ...]
    order: list[int]
    merged: tuple[int, ...]
    kept: int
    number: int
    count: int  # type: ignore[assignment]

    @property
    def blocks(self) -> int:
        return max(-(-self.count // BLOCK), 1)

    def view(self, array: AnyArray) -> AnyArray:
        if array.shape == self.merged == self.shape and self.order == sorted(self.order):
            return array
        if array.shape != self.shape:
            array = np.broadcast_to(array, self.shape)
        return array.transpose(self.order).reshape(self.merged)


def _merged(axes: Sequence[int], shape: tuple[int, ...], strides: Sequence[tuple[int, ...]]) -> list[int]:
    """Return the lengths that are left once each axis is joined to the one before it, where all the strides allow."""
    merged: list[int] = []
    axes = [axis for axis in axes if shape[axis] != 1]
    for before, axis in zip([None, *axes], axes, strict=False):
        if before is not None and all(x[before] == x[axis] * shape[axis] for x in strides):
            merged[-1] *= shape[axis]
        else:
            merged.append(shape[axis])
    return merged


def lines_of(arrays: Sequence[AnyArray], shape: tuple[int, ...], axes: list[int], in_any_order: bool) -> Lines:
    """If the terms may be taken `in_any_order`, they are taken as they lie in memory."""
    strides = [(array if array.shape == shape else np.broadcast_to(array, shape)).strides for array in arrays]
    kept_axes = [axis for axis in range(len(shape)) if axis not in axes]
    walked = sorted(axes, key=lambda axis: -sum(abs(x[axis]) for x in strides)) if in_any_order else axes
    kept, reduced = _merged(kept_axes, shape, strides), _merged(walked, shape, strides) or [1]
    return Lines(shape, kept_axes + walked, (*kept, *reduced), len(kept), math.prod(kept), math.prod(reduced))
