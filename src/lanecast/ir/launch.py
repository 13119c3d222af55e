"""What a launch covers, and how it can fail. The interpreter and the runtime share these."""

from __future__ import annotations

import math
from operator import mod
from typing import NamedTuple

from ..diagnostics import BoundsError, CheckError, Error, Span
from .nodes import Check, Tile

Triple = tuple[int, int, int]
MEMBER_BITS = 16
STRIP = 8  # The threads along x that share out their tiles' work-items, where they cannot each run their own.


class Grid(NamedTuple):
    global_size: Triple
    local_size: Triple
    global_offset: Triple = (0, 0, 0)
    work_dim: int = 1

    @property
    def num_groups(self) -> Triple:
        x, y, z = (size // local for size, local in zip(self.global_size, self.local_size, strict=True))
        return x, y, z

    @property
    def is_even(self) -> bool:
        """Whether all groups are full. Only such a grid is ever run."""
        return not any(map(mod, self.global_size, self.local_size))

    def count(self, unit: str) -> int:
        """Return how many `items` or `groups` there are."""
        return math.prod(self.num_groups if unit == "groups" else self.global_size)


def threads_for(grid: Grid, tile: Tile) -> Grid:
    """Return the range of the threads that run a range of work-items. Its groups are the strips, or the teams."""
    (width, height, depth), together = grid.global_size, max(tile.threads, STRIP)
    across = -(-width * tile.threads // (tile.width * together)) * together
    return Grid((across, -(-height // tile.height), depth), (together, 1, 1))


class Site(NamedTuple):
    """A check in the source, as plain data that is cached beside the machine code.

    The kind `pooled` is a bounds check on one of several arrays, which the lines of `members` name. The low
    `MEMBER_BITS` of a fault's extent say which.
    """

    kind: str
    text: str
    stride: int
    file: str
    line: int
    source: str
    axis: int | None
    members: str = ""

    @staticmethod
    def of(check: Check, span: Span) -> Site:
        text, stride = (check.buffer.name, check.buffer.stride) if check.buffer else (check.text, 1)
        place = span.source.name, span.line, "\n".join(span.excerpt())
        return Site(check.kind, text, stride, *place, check.axis, check.text if check.buffer else "")


class Fault(NamedTuple):
    site: Site
    detail: int
    extent: int
    work_item: tuple[int, ...]

    def error(self, work_dim: int) -> Error:
        kind, text, stride, file, line, source, axis, members = self.site
        if kind == "pooled":
            extent, member = divmod(self.extent, 1 << MEMBER_BITS)
            site = self.site._replace(kind="bounds", text=members.split("\n")[member] if members else text)
            return self._replace(site=site, extent=extent).error(work_dim)
        work_item = self.work_item[:work_dim]
        where = f"in work-item ({', '.join(map(str, work_item))})\n{source}".rstrip()
        if kind not in ("bounds", "index"):
            if kind != "assert":  # Its text is the user's own.
                text = text.replace("{0}", str(self.detail)).replace("{1}", str(self.extent))
            return CheckError(f"{file}:{line}: {text}, {where}", file, line, work_item)
        # An access that starts inside an array is reported at its first element outside.
        index = (self.detail if self.detail < 0 else max(self.detail, self.extent)) // stride
        count = self.extent // stride
        length = f"has {count} element{'s' * (count != 1)}" if self.extent else "is empty or null"
        if axis is not None and self.extent:
            length += f" along axis {axis}"
        elif self.extent % stride:
            length += f" of {stride} bytes, and {self.extent % stride} bytes over"
        message = f"{file}:{line}: index {index} is outside '{text}', which {length}, {where}"
        return BoundsError(message, file, line, work_item, text, index)
