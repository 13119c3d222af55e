"""Tells the code for a microcontroller how small its launches are, so that 32 bits serve for ids and bounds."""

from dataclasses import replace

from ..diagnostics import limits
from ..ir import BOOL, COLD, I64, VOID, WRITES, Check, Construct, Kernel, Op, Rewriter, const, item, walk
from ..ir.nodes import Query
from ..passes.inline import SMALL_RANGE
from ..passes.simplify import simplify

DECLINE = Check("declined")  # It fails where code leaves a whole slice to other code.


def in_small_memory(kernel: Kernel) -> Kernel:
    """The kernel has just been inlined, so its buffers are its own."""
    for parameter in kernel.parameters:
        if (buffer := parameter.buffer) and buffer.size.name == "size":
            low, high = buffer.size.range
            buffer.size.range = min(low, limits.MICROCONTROLLER_BYTES), min(high, limits.MICROCONTROLLER_BYTES)
    small = {
        op: item(*op.attr[:2], limits.MICROCONTROLLER_ITEMS) for op in _items(kernel) if op.attr.limit == SMALL_RANGE
    }
    rewriter = Rewriter()
    rewriter.map.update(small)
    return rewriter.run_kernel(kernel)


def _items(kernel: Kernel) -> set[Op]:
    return {arg for op in walk(kernel.function.body) for arg in op.args if arg.name == "item"}


def queries(kernel: Kernel) -> set[Query]:
    """Return what a kernel asks about its range."""
    return {op.attr for op in _items(kernel)}


def with_short_slices(kernel: Kernel, in_one_row: bool, is_alone: bool) -> Kernel:
    """The kernel is vectorised, and its slice has no more work-items than the limit.

    If the slice is `in_one_row`, its ends are ids along x. A work-item that `is_alone` has no use even for that.
    """
    b, old = Rewriter(), kernel.function
    for op in _items(kernel) if in_one_row else ():
        if op.attr.what in ("global_size", "global_offset"):
            length = 1 if op.attr.axis else 2 * limits.MICROCONTROLLER_ITEMS
            b.map[op] = const(I64, length * (op.attr.what == "global_size"))
    b.span = old.span
    with b.function(old.attr) as function:
        ends = [function.add_param(I64, (0, limits.MICROCONTROLLER_ITEMS)) for _ in old.params]
        b.inline(old, [const(I64, 0), const(I64, 1)] if is_alone else ends)
    return replace(kernel, function=simplify(function, restructure=False))


def declining(kernel: Kernel) -> Kernel:
    """Where one test sends a whole slice to code with all its checks, leave that code out, and decline the slice."""
    for op in walk(kernel.function.body):
        if op.name in WRITES or op.name == "loop":
            break
        if isinstance(op, Construct) and op.attr == COLD and any(inner.name == "require" for inner in walk(op.body)):
            failure = Op("require", VOID, (const(BOOL, 0), const(I64, 0), const(I64, 0)), DECLINE, op.span)
            op.body[:] = failure, Op("exit", VOID, (), kernel.function, op.span)
            return replace(kernel, function=simplify(kernel.function, restructure=False))
    return kernel
