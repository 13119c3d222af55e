"""Makes private and local memory start as zero where each work-item is a thread, as far as the kernel could tell."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ..analysis.early_reads import MOST_BYTES, early_reads
from ..ir import ACCESSES, BOOL, I64, U8, U32, VOID, Buffer, Kernel, Op, Region, Rewriter, const, item, walk
from .promote import promote_variables

_CHUNK = U32.vector(4)
_MOST_UNROLLED = 16
_OWN = ("private", "local")


def zero_memory(kernel: Kernel) -> Kernel:
    """Front ends `clear` every private array, and leave local ones as they find them. The result has only stores."""
    accesses = [op for op in walk(kernel.function.body) if op.name in ACCESSES and op.args[0].attr.space in _OWN]
    if not accesses:
        return kernel
    return replace(kernel, function=promote_variables(_Zeroer(kernel, accesses).run(kernel.function)))


class _Zeroer(Rewriter):
    def __init__(self, kernel: Kernel, accesses: list[Op]) -> None:
        super().__init__()
        self.kernel, self.needed = kernel, early_reads(kernel, "private")
        clears = Counter(op.args[0] for op in accesses if op.name == "clear")
        firsts = {op.args[0]: op for op in reversed(accesses)}
        # Any other `clear` may undo a store that comes before it.
        self.opening = {op for ref, op in firsts.items() if clears[ref] == 1 and ref.attr.size.range[1] <= MOST_BYTES}

    def copy_region(self, region: Region) -> None:
        if region is self.kernel.function.body:
            self._zero_local_memory()
        super().copy_region(region)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "clear":
            return super().rewrite(op, args)
        if bytes_ := self.needed.get(args[0].attr) if op in self.opening else -1:
            self._zero(args[0].attr, bytes_, const(I64, 0), const(I64, 1))
        return op

    def _zero_local_memory(self) -> None:
        rank, count, has_work, sizes = const(I64, 0), const(I64, 1), const(BOOL, 0), self.kernel.local_size
        for axis in range(3):
            size = const(I64, sizes[axis]) if sizes else item("local_size", axis)
            if size.constant != 1:
                rank = self.add(rank, self.mul(item("local_id", axis, size.range[1]), count))
                count = self.mul(count, size)
        for buffer, bytes_ in early_reads(self.kernel, "local").items():
            # A local argument often ends just where the stores do.
            with self.when(is_needed := self.lt(_lowest(bytes_), buffer.size)):
                self._zero(buffer, bytes_, rank, count)
            has_work = self.or_(has_work, is_needed)
        with self.when(has_work):
            self.emit("barrier", VOID)

    def _zero(self, buffer: Buffer, bytes_: int, rank: Op, count: Op) -> None:
        """Zero a stretch that holds the bytes, where -1 is all of them. `count` work-items share the work."""
        end = self.min(buffer.size, bytes_.bit_length()) if bytes_ > 0 else buffer.size
        chunks = self.div(self.min(buffer.size, self.add(end, _CHUNK.size - 1)), _CHUNK.size)
        for index in self._each(self.add(rank, _lowest(bytes_) // _CHUNK.size), chunks, count):
            self.store(buffer.ref, self.mul(index, _CHUNK.size), const(_CHUNK, 0), checked=False)
        for offset in self._each(self.add(rank, self.mul(chunks, _CHUNK.size)), end, count):
            self.store(buffer.ref, offset, const(U8, 0), checked=False)

    def _each(self, start: Op, stop: Op, step: Op) -> Iterator[Op]:
        """Yield a few constants in turn, or else the counter of a loop."""
        (first, last), limit = start.range, stop.range[1]
        if first == last and stop.constant is not None and step.constant and limit - first <= _MOST_UNROLLED:
            yield from (const(I64, index) for index in range(first, limit, step.constant))
        elif first < limit:
            with self.counting(start, stop, step) as index:
                yield index


def _lowest(bytes_: int) -> int:
    return (bytes_ & -bytes_).bit_length() - 1
