"""Cuts and turns broadcast views of arrays into what one launch can cover."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ..ir.layouts import Layout
from ..runtime.core.layouts import AnyArray, layout_of

_AXES = 3
_SHORT_ROW = 16
FLAT = Layout(1)


def blocks(views: Sequence[AnyArray]) -> Iterator[Sequence[AnyArray]]:
    """A launch covers three axes: the innermost and the two longest. Any others are walked here."""
    shape = views[0].shape
    if len(shape) <= _AXES:
        yield views if shape else [view.reshape(1) for view in views]
        return
    walked = sorted(range(len(shape) - 1), key=shape.__getitem__)[: len(shape) - _AXES]
    choices: list[Sequence[Any]] = [
        range(extent) if axis in walked else [slice(None)] for axis, extent in enumerate(shape)
    ]
    for index in itertools.product(*choices):
        yield [view[index] for view in views]


def short_row(shape: tuple[int, ...]) -> int:
    """Return the length of the rows if they are too short for vectors, and else 0."""
    return shape[-1] if len(shape) > 1 and shape[-1] <= _SHORT_ROW < shape[-2] else 0


def arrange(views: Sequence[AnyArray]) -> tuple[tuple[int, ...], int, list[tuple[AnyArray, Layout]]]:
    """Return the range, the short row that each work-item does, and each view with its layout."""
    shape = views[0].shape
    row = short_row(shape)
    arranged = []
    for view in views:
        layout = layout_of(view)
        if row and not layout.channels:
            layout = layout_of(view := view.swapaxes(-1, -2))._replace(channels=0)
        elif layout.channels and not row:
            layout = layout._replace(channels=0)
        arranged.append((view, layout))
    return shape[::-1][bool(row) :], row, arranged
