"""Rectangles and boxes of bytes, as strided arrays whose axes are slices, rows and bytes."""

from typing import Annotated, NamedTuple

import numpy as np

from ...ir.launch import Triple
from ...runtime.core.arguments import Bytes
from . import client
from .objects import require


def _triple(address: int) -> Triple:
    require(address)
    x, y, z = client.read_words(address, 3)
    return x, y, z


Coordinates = Annotated[Triple, _triple]
ORIGIN = 0, 0, 0


class Box(NamedTuple):
    """`size` has the bytes in a row, the rows and the slices."""

    size: Triple
    row_pitch: int
    slice_pitch: int

    @classmethod
    def of(cls, size: Triple, row_pitch: int = 0, slice_pitch: int = 0) -> "Box":
        """A pitch of 0 leaves no gap."""
        row_pitch = row_pitch or size[0]
        slice_pitch = slice_pitch or row_pitch * size[1]
        require(all(size) and row_pitch >= size[0] and slice_pitch >= row_pitch * size[1])
        return cls(size, row_pitch, slice_pitch)

    def offset(self, origin: Triple) -> int:
        return origin[0] + origin[1] * self.row_pitch + origin[2] * self.slice_pitch

    @property
    def span(self) -> int:
        """The distance from its first byte to just past its last."""
        width, height, depth = self.size
        return self.offset((width, height - 1, depth - 1))

    def within(self, data: Bytes, origin: Triple = ORIGIN) -> Bytes:
        require(self.offset(origin) + self.span <= len(data))
        # An axis of one element may have any pitch, even one that NumPy cannot hold.
        strides = min(self.slice_pitch, len(data)), min(self.row_pitch, len(data)), 1
        return np.ndarray(self.size[::-1], np.uint8, data, self.offset(origin), strides)

    def at(self, address: int, origin: Triple = ORIGIN) -> Bytes:
        """Return the box in the client's memory."""
        require(address)
        return self.within(client.array(address, self.offset(origin) + self.span), origin)
