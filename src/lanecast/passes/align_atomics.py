"""Makes a misaligned atomic raise. Other accesses work at any address, but chips cannot do that atomically."""

from ..analysis import memory
from ..analysis.linear import known_factor
from ..ir import VOID, Check, Kernel, Op, Rewriter, const, walk


def align_atomics(kernel: Kernel) -> Kernel:
    """The buffers must be resolved."""
    has_atomics = any(op.name == "atomic" for op in walk(kernel.function.body))
    return _Aligner().run_kernel(kernel) if has_atomics else kernel


class _Aligner(Rewriter):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "atomic" and memory.is_checked(op):
            buffer, offset, size = args[0].attr, args[1], op.type.size
            # The array and the offset are held to it apart, so that a copy of the array on a device is right too.
            for place in [buffer.address] * (buffer.space == "global") + [offset] * (known_factor(offset) < size):
                is_aligned = self.eq(self.and_(place, size - 1), 0)
                self.emit("require", VOID, (is_aligned, offset, const(offset.type, size)), Check.alignment(buffer))
        return super().rewrite(op, args)
