"""Arrays of any rank and strides: the layout of one, and the buffer and companions that carry it to a kernel."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...ir.layouts import LARGEST_STEP, MOST_CHANNELS, SMALLEST_STEP, Layout

AnyArray = np.ndarray[Any, Any]


def as_elements(array: AnyArray, stored: int, rank: int) -> AnyArray:
    """Return a view with one item for each vector of `stored` lanes, with `rank` axes if the shape allows.

    The lanes may be a last axis of their own, or follow one another along the last axis.
    """
    if not stored:
        return array
    if not array.ndim or array.shape[-1] % stored:
        message = f"has elements that lie {stored} lanes apart, but the array's shape is {array.shape}"
        raise ValueError(f"{message}: give the lanes an axis of their own")
    if array.size and array.shape[-1] > 1 and array.strides[-1] != array.itemsize:
        raise ValueError(
            "needs each vector's lanes side by side: pass np.ascontiguousarray(x), and copy an output back"
        )
    vectors = array.view(f"V{stored * array.itemsize}")
    return vectors[..., 0] if array.ndim != rank and vectors.shape[-1] == 1 else vectors


def layout_of(array: AnyArray) -> Layout:
    size, dense = array.itemsize, array.flags.c_contiguous
    if not array.ndim:
        return Layout(0)
    extent, (step, rest) = array.shape[-1], (1, 0) if dense or array.shape[-1] == 1 else divmod(array.strides[-1], size)
    if rest or not SMALLEST_STEP <= step <= LARGEST_STEP:
        return Layout(array.ndim, dense, None)
    is_packed = array.ndim > 1 and step == 1 and (dense or array.strides[-2] == extent * size)
    return Layout(array.ndim, dense, step, extent if is_packed and extent <= MOST_CHANNELS else 0)


def carried(array: AnyArray, layout: Layout) -> tuple[AnyArray, list[int]]:
    """Return the bytes from the array's lowest address to its highest, and the values of the layout's companions."""
    if layout.dense:
        return array.reshape(-1).view(np.uint8), list(array.shape[: len(layout.companions)])
    (low, high), (address, is_read_only) = byte_bounds(array), array.__array_interface__["data"]
    interface = {"version": 3, "shape": (high - low,), "typestr": "|u1", "data": (low, is_read_only)}
    memory = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return memory, [*array.shape, *array.strides, address - low]


def element_at(offset: int, size: int, layout: Layout, companions: Sequence[Any]) -> int:
    """Return the position, in C order, of the element that holds a byte of what `carried` gave.

    The companions are in their plain form, and an element has `size` bytes.
    """
    if layout.dense:
        return offset // size
    values = [int.from_bytes(word, "little", signed=True) for word in companions[: 2 * layout.rank]]
    shape, strides, indices = values[: layout.rank], values[layout.rank :], [0] * layout.rank
    for axis in sorted(range(layout.rank), key=lambda axis: -abs(strides[axis])):
        steps = min(offset // abs(strides[axis]), shape[axis] - 1) if strides[axis] else 0
        offset -= steps * abs(strides[axis])
        indices[axis] = shape[axis] - 1 - steps if strides[axis] < 0 else steps
    return int(np.ravel_multi_index(indices, shape))
