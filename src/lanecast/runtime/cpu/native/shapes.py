"""Takes an array of any rank and strides, if its layout is the one that the code was made for. Native code.

This follows `layout_of` and `companions` in `runtime/core/layouts.py`, which handle whatever it turns down.
"""

from ....ir.layouts import LARGEST_STEP, MOST_CHANNELS, SMALLEST_STEP
from .c_api import PyBuffer
from .words import Record, peek, poke

ANY_STEP, ANY_CHANNELS = LARGEST_STEP + 1, -1


class Shape(Record):
    """A `Layout`, whose rank is at least 1. An element has `lanes` items on an axis of their own, or is one item."""

    rank: int
    dense: int
    step: int
    channels: int
    lanes: int
    row_multiple: int


def is_in_c_order(view: PyBuffer, rank: int, size: int) -> int:
    """Return whether elements of `size` bytes, along the first `rank` axes, fill the buffer in order."""
    for count in range(rank):
        axis = rank - 1 - count
        extent = peek(view.shape + 8 * axis)
        if extent > 1 and view.strides and peek(view.strides + 8 * axis) != size and view.len:
            return 0
        size *= extent
    if size != view.len:
        return 0
    return 1


def has_layout(view: PyBuffer, shape: Shape, size: int) -> int:
    last = 8 * (shape.rank - 1)
    dense = is_in_c_order(view, shape.rank, size)
    extent = peek(view.shape + last)
    stride = peek(view.strides + last)
    step = stride // size
    if extent == 1:
        step = 1
    elif stride % size or step < SMALLEST_STEP or step > LARGEST_STEP:
        step = ANY_STEP
    channels = 0
    if last and step == 1 and extent <= MOST_CHANNELS and (dense or peek(view.strides + last - 8) == extent * size):
        channels = extent
    if dense != shape.dense or step != shape.step or extent * size % shape.row_multiple:
        return 0
    if shape.channels in (channels, ANY_CHANNELS):
        return 1
    return 0


def take_shape(view: PyBuffer, shape: Shape, lanes_in_item: int, place: int) -> int:
    """Write the buffer's two words at `place`, and then its companions."""
    rank = shape.rank
    lanes = shape.lanes
    if lanes_in_item > 1:
        lanes = 0
    if not view.len or not view.strides or view.readonly_and_ndim >> 32 != rank + min(lanes, 1):
        return 0
    size = view.itemsize * max(lanes, 1)
    if lanes and (peek(view.shape + 8 * rank) != lanes or peek(view.strides + 8 * rank) != view.itemsize):
        return 0
    if not has_layout(view, shape, size):
        return 0
    if shape.dense and rank == 1:
        return 1
    below = 0
    above = 0
    for axis in range(rank):
        extent = peek(view.shape + 8 * axis)
        stride = peek(view.strides + 8 * axis)
        below -= min((extent - 1) * stride, 0)
        above += max((extent - 1) * stride, 0)
        poke(place + 8 * (2 + axis), extent)
        if not shape.dense:
            poke(place + 8 * (2 + rank + axis), stride)
    if not shape.dense:
        poke(place, view.buf - below)
        poke(place + 8, below + above + size)
        poke(place + 8 * (2 + 2 * rank), below)
    return 1
