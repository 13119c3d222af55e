"""How compiled code is called.

    int32 entry(const uint64 *block, int64 begin, int64 end, void *scratch, Status *status)

runs the work-items or groups from `begin` to `end`. The block starts with the words of `HEADER`. Then each buffer
takes two words, its address and its length in bytes; for local memory the address is an offset from the end of
the kernel's own scratch bytes. Each value takes its bytes, padded to whole words. `scratch` is aligned to
`SCRATCH_ALIGNMENT`, and belongs to the calling thread.
"""

from collections.abc import Iterable
from itertools import accumulate

from ..ir import Grid

ENTRY = "kernel"
HEADER = {"global_size": 0, "local_size": 3, "global_offset": 6, "num_groups": 9, "work_dim": 12}
HEADER_WORDS = 13
SCRATCH_ALIGNMENT = 128

# The words of a status: a fault's site, detail, extent and three ids, then `int64 poll(Status *)`, or null.
# On a microcontroller they must start as zero, since its code stores only the bytes that may not be.
FAULT_WORDS = 6
POLL_WORD = 6
MISSED_WORD = 1  # Code that does not fault may add to it. See the operation `miss`.
# Code that declines has done nothing, and other code must take the slice.
DONE, FAULTED, STOPPED, DECLINED = range(4)


def header(grid: Grid) -> list[int]:
    return [*grid.global_size, *grid.local_size, *grid.global_offset, *grid.num_groups, grid.work_dim]


def words(size: int) -> int:
    return -(-size // 8)


def first_words(sizes: Iterable[int | None]) -> list[int]:
    """Return where each argument starts in the block, and then the block's length. A buffer's size is None."""
    return list(accumulate((2 if size is None else words(size) for size in sizes), initial=HEADER_WORDS))


def aligned(size: int) -> int:
    return -(-size // SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT


def promised_alignment(element_bytes: int, most: int) -> int:
    """Return what a buffer's address is a multiple of, in code that was compiled for an alignment of `most`."""
    return min(element_bytes & -element_bytes or 1, most, 4)
