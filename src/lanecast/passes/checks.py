"""Makes checks explicit: a `require` that knows its work-item, then an unchecked access."""

from collections.abc import Sequence

from ..analysis import memory
from ..ir import I64, U64, VOID, Builder, Check, Op, Rewriter, const
from ..ir.pointers import FAR


def require_inside(b: Builder, buffer: Op, offset: Op, size: int, work_item: Sequence[Op] = ()) -> None:
    extent = buffer.attr.size
    b.emit(
        "require",
        VOID,
        (is_inside(b, extent, offset, size), offset, extent, *work_item),
        Check("bounds", buffer=buffer.attr),
    )


def is_inside(b: Builder, extent: Op, offset: Op, size: int) -> Op:
    """One unsigned comparison covers both ends. Its limit does not depend on the offset, so loops hoist it."""
    starts = b.max(b.sub(extent, size - 1), const(I64, 0))
    if scale := _scale_of(offset):
        # When the index itself is tested, the access can scale it for nothing.
        room = extent if scale == size else b.add(starts, scale - 1)
        offset, starts = _unclamped(offset.args[0], scale), b.shr(room, scale.bit_length() - 1)
    return b.lt(b.convert(offset, U64), b.convert(starts, U64))


def _scale_of(offset: Op) -> int | None:
    """Return the power of two by which an offset is made from an index, if that cannot wrap."""
    scale = offset.args[1].constant if offset.name == "mul" else None
    if not scale or scale < 0 or scale.bit_count() > 1:
        return None
    index = offset.args[0]
    low, high = index.args[0].type.range if index.resizes and index.args[0].type.bits < 64 else index.range
    return scale if I64.holds((low * scale, high * scale)) or _unclamped(index, scale) is not index else None


def _unclamped(index: Op, scale: int) -> Op:
    """The clamp that keeps a scaled index from wrapping changes none that is inside a buffer, and lets none in."""
    is_clamp = index.name == "min" and index.args[0].name == "max"
    limits = is_clamp and (index.args[0].args[1].constant, index.args[1].constant)
    return index.args[0].args[0] if limits == (-(FAR // scale), FAR // scale) else index


def emit_checked(b: Builder, op: Op, args: tuple[Op, ...], work_item: Sequence[Op]) -> Op:
    """Emit a copy of any plain operation."""
    if op.name == "require" and len(args) == 3:
        args = (*args, *work_item)
    if op.name not in ("load", "store", "atomic") or not memory.is_checked(op):
        return b.emit(op.name, op.type, args, op.attr)
    require_inside(b, args[0], args[1], memory.accessed_type(op).size, work_item)
    if (scale := _scale_of(args[1])) and (index := _unclamped(args[1].args[0], scale)) is not args[1].args[0]:
        args = (args[0], b.mul(index, scale), *args[2:])
    return b.emit(op.name, op.type, args, memory.without_check(op))


class ExplicitChecks(Rewriter):
    def __init__(self, work_item: Sequence[Op]) -> None:
        super().__init__()
        self.work_item = work_item

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return emit_checked(self, op, args, self.work_item)
