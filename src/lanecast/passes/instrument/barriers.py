"""Checks that the whole group reaches each barrier."""

from functools import reduce

from ...ir import I64, U32, VOID, Buffer, Kernel, Op, Rewriter, const, item, walk
from .arithmetic import require

MISSED_BARRIER = "work-items reached this barrier"


def check_barriers(kernel: Kernel) -> Kernel:
    has_barriers = any(op.name == "barrier" for op in walk(kernel.function.body))
    return _Counter(kernel.local_size).run_kernel(kernel) if has_barriers else kernel


class _Counter(Rewriter):
    """Each barrier counts its arrivals in local memory, and the work-items take themselves off again."""

    def __init__(self, local_size: tuple[int, int, int] | None) -> None:
        super().__init__()
        self.sizes = [const(I64, local_size[axis]) if local_size else item("local_size", axis) for axis in range(3)]

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "barrier" or op.attr:
            return super().rewrite(op, args)
        counter = Buffer("arrivals", "local", U32.size).ref, const(I64, 0)
        self.emit("atomic", U32, (*counter, const(U32, 1)), ("add", False))
        self.emit("barrier", VOID, args, op.attr)
        arrived, everyone = self.convert(self.load(U32, *counter, checked=False), I64), reduce(self.mul, self.sizes)
        text = f"only {{0}} of the group's {{1}} {MISSED_BARRIER}"
        require(self, self.eq(arrived, everyone), "barrier", text, arrived, everyone)
        self.emit("barrier", VOID, args, op.attr)
        self.emit("atomic", U32, (*counter, const(U32, 1)), ("sub", False))
        return op
