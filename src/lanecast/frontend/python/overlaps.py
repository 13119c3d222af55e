"""Two views of one shape, of which a loop reads one and writes the other. They may lie in the same memory."""

from functools import reduce
from typing import NamedTuple

from ... import ir
from ...ir import Op
from ...ir.pointers import ZERO
from .values import FALSE, TRUE, Array, Emitter

_NEEDS_A_COPY = "the two sides of this assignment overlap in a way that needs a copy: go through lc.private_array"


class _Place(NamedTuple):
    """A view in halves of bytes, since it may be packed."""

    origin: Op
    strides: list[Op]
    size: int


class Overlap:
    """If `may_meet`, the `source` and the `target` are measured from one address."""

    def __init__(self, b: Emitter, target: Array, source: Array) -> None:
        self.b, self.shape, self.may_meet, gap = b, target.shape, TRUE, ZERO
        buffers = target.buffer, source.buffer
        if source.table:
            self.may_meet = FALSE
        elif buffers[0] is not buffers[1]:
            if all(buffer.name == "buffer" for buffer in buffers):
                are_given = all(buffer.attr.byte_count is None for buffer in buffers)
                self.may_meet = b.emit("overlapping", ir.BOOL) if are_given else FALSE
            if self.may_meet is not FALSE:
                gap = b.sub(*(b.emit("start", ir.I64, (buffer,), False) for buffer in buffers[::-1]))
        self.target, self.source = self._place(target, ZERO), self._place(source, gap)

    def _place(self, array: Array, start: Op) -> _Place:
        b, scale = self.b, 1 if array.packed else 2
        origin = b.add(b.mul(start, 2), b.mul(array.origin, scale))
        return _Place(origin, [b.mul(stride, scale) for stride in array.strides], array.element.size * scale)

    def _ends(self, place: _Place) -> tuple[Op, Op]:
        b = self.b
        reaches = [b.mul(b.sub(extent, 1), stride) for extent, stride in zip(self.shape, place.strides, strict=True)]
        low, high = (reduce(b.add, [b.binary(way, x, 0) for x in reaches], place.origin) for way in ("min", "max"))
        return low, b.add(high, place.size)

    def _interleave(self) -> Op:
        """Return whether views with equal strides miss each other as two columns of a table do."""
        b, target, source = self.b, self.target, self.source
        step, gap = b.unary("abs", target.strides[0]), b.sub(source.origin, target.origin)
        rest = b.rem(b.add(b.rem(gap, step), step), step)
        return b.and_(b.le(target.size, rest), b.le(b.add(rest, source.size), step))

    def require_order_suits(self, may_be_shifted: bool = False) -> None:
        """Check that going through the views in step never reads what it has written."""
        b, target, source = self.b, self.target, self.source
        if self.may_meet is FALSE:
            return
        is_safe = b.eq(target.origin, source.origin)
        if may_be_shifted:  # Then the axes must nest as in C order, so that the walk goes one way through memory.
            steps = [b.unary("abs", stride) for stride in target.strides]
            is_safe = b.or_(is_safe, reduce(b.and_, map(b.le, steps[1:], steps), TRUE))
        elif len(self.shape) == 1:
            is_safe = b.or_(is_safe, self._interleave())
        is_safe = reduce(b.and_, map(b.eq, target.strides, source.strides), is_safe)
        (low, high), (other_low, other_high) = self._ends(target), self._ends(source)
        others = [
            b.not_(self.may_meet),
            b.le(high, other_low),
            b.le(other_high, low),
            *(b.eq(x, 0) for x in self.shape),
        ]
        b.require(reduce(b.or_, others, is_safe), ir.Check("assert", _NEEDS_A_COPY))

    def in_safe_order(self, indices: list[Op]) -> list[Op]:
        """A copy that goes up in memory must start from the top."""
        b = self.b
        if self.may_meet is FALSE:
            return indices
        goes_up = b.lt(self.source.origin, self.target.origin)
        return [
            b.select(b.and_(self.may_meet, b.xor(goes_up, b.lt(stride, 0))), b.sub(b.sub(extent, 1), index), index)
            for index, extent, stride in zip(indices, self.shape, self.target.strides, strict=True)
        ]
