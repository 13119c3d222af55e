"""Tells the code for a microcontroller how small its launches are, so that 32 bits serve for ids and bounds."""

from dataclasses import replace

from ..diagnostics import limits
from ..ir import BOOL, COLD, I64, VOID, WRITES, Check, Construct, Kernel, Op, Rewriter, const, item, walk
from ..ir.nodes import IN_FLASH, ROLLED, Query
from ..passes.inline import SMALL_RANGE
from ..passes.simplify import simplify

DECLINE = Check("declined")  # It fails where code leaves a whole slice to other code.


def in_small_memory(kernel: Kernel, is_last_resort: bool) -> Kernel:
    """The kernel has just been inlined, so its buffers and its loops are its own."""
    for parameter in kernel.parameters:
        if (buffer := parameter.buffer) and buffer.size.name == "size":
            low, high = buffer.size.range
            buffer.size.range = min(low, limits.MICROCONTROLLER_BYTES), min(high, limits.MICROCONTROLLER_BYTES)
    for op in walk(kernel.function.body):
        if op.name == "loop" and op.attr is None:
            op.attr = ROLLED if is_last_resort else IN_FLASH
    rewriter = Rewriter()
    for what, axis, limit in queries(kernel):
        if limit == SMALL_RANGE:
            rewriter.map[item(what, axis, limit)] = item(what, axis, limits.MICROCONTROLLER_ITEMS)
    return rewriter.run_kernel(kernel)


def queries(kernel: Kernel) -> set[Query]:
    """Return what a kernel asks about its range."""
    return {arg.attr for op in walk(kernel.function.body) for arg in op.args if arg.name == "item"}


def declining(kernel: Kernel) -> Kernel:
    """Where one test sends a whole slice to code with all its checks, leave that code out, and decline the slice."""
    for op in walk(kernel.function.body):
        if op.name in WRITES or op.name == "loop":
            break
        if isinstance(op, Construct) and op.attr == COLD and op.body[-1].attr is not op:
            failure = Op("require", VOID, (const(BOOL, 0), const(I64, 0), const(I64, 0)), DECLINE, op.span)
            op.body[:] = failure, Op("exit", VOID, (), kernel.function, op.span)
            return replace(kernel, function=simplify(kernel.function, restructure=False))
    return kernel
