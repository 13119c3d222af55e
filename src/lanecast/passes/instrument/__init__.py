"""`checks="all"`: turns what the front end watched into `require`s, which every target and the interpreter run."""

from functools import reduce

from ...analysis import memory
from ...diagnostics import limits
from ...ir import VOID, Builder, Kernel, item
from .arithmetic import ArithmeticChecks
from .barriers import check_barriers
from .unwritten import check_unwritten


def instrument(kernel: Kernel, shadowed_bytes: int = limits.SHADOWED_LOCAL_BYTES) -> Kernel:
    """The kernel is freshly inlined, with its watches. Only `shadowed_bytes` of a local argument are followed."""
    own = memory.buffers(kernel.function.body)
    kernel = check_barriers(ArithmeticChecks().run_kernel(check_unwritten(kernel, shadowed_bytes)))
    if added := [x for x in memory.buffers(kernel.function.body) if x.space == "local" and x not in own]:
        # Local memory does not start as zero on every target.
        b = Builder(kernel.function.span)
        with b.when(b.eq(reduce(b.or_, [item("local_id", axis) for axis in range(3)]), 0)):
            for buffer in added:
                b.emit("clear", VOID, (buffer.ref,))
        b.emit("barrier", VOID)
        kernel.function.body[:0] = b.ops
    return kernel
