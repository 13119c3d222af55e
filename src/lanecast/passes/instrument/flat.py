"""The form of a kernel in which the race check and the profile add their own code."""

from dataclasses import replace

from ...analysis import memory
from ...ir import Kernel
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
