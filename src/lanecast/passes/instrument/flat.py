"""The form of a kernel in which the race check and the profile add their own code."""

from dataclasses import replace

from ...analysis import memory
from ...ir import Construct, Kernel, Rewriter, jumps_by_label
from ..cells import promote_or_spill
from ..inline import Assumptions, inline
from ..resolve_buffers import resolve_buffers


def flat(kernel: Kernel) -> Kernel:
    """Return it inlined and in SSA, with its watches, and with each access naming its own buffer.

    Nothing is optimised, so every operation of the source is still there. The result can be compiled as any kernel is.
    """
    kernel = inline(kernel, Assumptions(), keep_watches=True, builds_collectives=False)
    kernel = replace(kernel, function=promote_or_spill(kernel.function))
    return resolve_buffers(kernel, {x for x in memory.buffers(kernel.function.body) if x.space != "constant"})


def without_calls(kernel: Kernel) -> Kernel:
    """Drop each block that is only left at its end, as most functions are. Their values are then plain to see."""
    return _Dissolver(kernel.function).run_kernel(kernel)


class _Dissolver(Rewriter):
    def __init__(self, function: Construct) -> None:
        super().__init__()
        self.jumps = jumps_by_label(function.body)

    def copy_construct(self, op: Construct) -> None:
        if op.name != "block" or self.jumps.get(op) != op.body[-1:]:
            return super().copy_construct(op)
        self.copy_region(op.body[:-1])
        self.bind(op.results, self.values(op.body[-1].args))
