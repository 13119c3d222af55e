"""Quick ways to call an array function again: on arrays just like earlier ones, or on new shapes of their dtypes."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..runtime.core.layouts import AnyArray
from .arrangement import short_row
from .recycling import is_recycled
from .variants import Shortcut, Variant


class Launched(NamedTuple):
    """One launch that did all the work of a call, with the views that it took in place of the call's arrays."""

    variant: Variant
    range: tuple[int, ...]
    views: list[Any]


class Repeat(NamedTuple):
    """For operands of known dtypes, shapes and strides. `launch` gives a true value if they do not suit it after all.

    The other fields describe the result, which has `strides` only if it is not in C order.
    """

    launch: Shortcut
    range: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...] | None


def _launch_on_views(launch: Shortcut, changes: list[tuple[int, Any, Any]], *arguments: Any) -> Any:
    viewed = list(arguments)
    for index, shape, strides in changes:
        viewed[index] = ndarray(shape, arguments[index].dtype, arguments[index], 0, strides)
    return launch(*viewed)


def repeat_of(launched: Launched, arguments: Sequence[Any], has_out: bool) -> Repeat | None:
    """The last argument is the result. Return None unless the views are easy to make again."""
    if not has_out and is_recycled(arguments[-1]):
        return None  # A quick call would not use the kept memory, which saves far more.
    variant, range_, views = launched
    launch, result, changes = variant.shortcut_for(range_), arguments[-1], []
    is_flat = len(range_) == 1 and range_[0] == result.size
    for index, array in enumerate(arguments):
        if type(array) is ndarray:
            shape, strides = views[index].shape, views[index].strides
            is_flat = is_flat and array.flags.c_contiguous and array.shape == result.shape
            if array.shape != shape or array.strides != strides:
                if not array.flags.forc or min(strides) < 0:
                    return None
                changes.append((index, shape, strides))
    # Only the launcher of flat arrays looks for overlaps, and it takes them in any shape.
    if not is_flat and (has_out or views[-1].dtype != result.dtype):
        return None
    launch = partial(_launch_on_views, launch, changes) if changes and not is_flat else launch
    return Repeat(launch, range_, result.shape, result.dtype, None if result.flags.c_contiguous else result.strides)


class AnyShapes:
    """The code that last served operands of some dtypes and ranks. Its launcher knows whether it suits new ones."""

    def __init__(self, launched: Launched) -> None:
        self.variant, views = launched.variant, launched.views
        self.places = [index for index, view in enumerate(views) if type(view) is ndarray]
        self.modes: Any = [["readonly"]] * (len(self.places) - 1) + [["writeonly", "allocate"]]
        self.dtypes = [views[index].dtype for index in self.places]

    def attempt(self, operands: Sequence[Any]) -> tuple[AnyArray, Launched] | None:
        views = [*operands, None]
        try:
            iterator = np.nditer([views[index] for index in self.places], (), self.modes, self.dtypes)
        except ValueError:
            return None
        for index, view in zip(self.places, iterator.itviews, strict=True):
            views[index] = view
        range_ = view.shape[::-1]
        if short_row(view.shape) or is_recycled(view) or self.variant.shortcut_for(range_)(*views, range_):
            return None
        return iterator.operands[-1], Launched(self.variant, range_, views)
