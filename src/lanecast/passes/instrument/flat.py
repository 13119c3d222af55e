"""The form of a kernel in which the race check and the profile add their own code."""

from dataclasses import replace

from ...analysis import memory
from ...analysis.ranges import with_ranges
from ...ir import Construct, Kernel, Rewriter, walk
from ..cells import promote_or_spill
from ..inline import Assumptions, inline
from ..packed_pointers import follow_pointers
from ..resolve_buffers import resolve_buffers
from ..split_buffers import split_buffers


def flat(kernel: Kernel) -> Kernel:
    """Return it inlined and in SSA, with its watches, and with each access naming its own buffer.

    Nothing is optimised, so every operation of the source is still there. The result can be compiled as any kernel is.
    """
    kernel = inline(kernel, Assumptions(), keep_watches=True, builds_collectives=False)
    function = promote_or_spill(kernel.function)
    # A pointer in a struct can only be followed while it names its buffer, which is about to become a number.
    followed = (split := split_buffers(function)) and follow_pointers(with_ranges(split))
    kernel = replace(kernel, function=followed or function)
    return resolve_buffers(kernel, {x for x in memory.buffers(kernel.function.body) if x.space != "constant"})


def without_calls(kernel: Kernel) -> Kernel:
    """Move out of each block all that comes before its first way out. Most functions are then gone altogether."""
    return _Dissolver().run_kernel(kernel)


class _Dissolver(Rewriter):
    def copy_construct(self, op: Construct) -> None:
        if op.name != "block":
            return super().copy_construct(op)
        ways_out = (at for at, x in enumerate(op.body) if any(inner.attr is op for inner in walk([x])))
        first = next(ways_out, len(op.body) - 1)
        self.copy_region(op.body[:first])
        if op.body[first].attr is op:
            return self.bind(op.results, self.values(op.body[first].args))
        block = self.map[op] = self.open("block")
        self.bind(op.results, [block.add_result(result.type) for result in op.results])
        with self.inside(block):
            self.copy_region(op.body[first:])
        self.close(block)
