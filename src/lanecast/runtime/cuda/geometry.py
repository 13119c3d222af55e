"""How the threads of a launch are grouped into blocks, and a range that is too long into several launches."""

from collections.abc import Iterator, Sequence
from itertools import product

from ...ir import Grid
from ...ir.launch import Triple, threads_for
from ...ir.nodes import Tile
from ...llvm import abi
from ...llvm.gpu_kernel import USUAL_THREADS, WARP

_WIDEST_SLICE = 1 << 30
_SQUARE = 16


def block_for(grid: Grid, tile: Tile | None) -> Triple:
    """Choose the threads of a block for a kernel that cannot tell. They may reach past the range only along x.

    Tiles of several rows may do so along y too. Blocks of tiles are squarish, so that the rows that a stencil's tiles
    share stay in the first cache, and few warps meet a border.
    """
    width, height, _ = (threads_for(grid, tile) if tile else grid).global_size
    x = min(USUAL_THREADS, width if width < WARP else -(-width // WARP) * WARP)
    narrowest = min(x, max(_SQUARE, tile.threads)) if tile else x
    may_reach_past = tile and tile.height > 1
    y = next(y for y in range(min(USUAL_THREADS // narrowest, height), 0, -1) if may_reach_past or not height % y)
    return min(x, max(USUAL_THREADS // y // WARP * WARP, narrowest)), y, 1


def slices(
    grid: Grid, tile: Tile | None, block: Sequence[int], most_groups: Sequence[int]
) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the groups and the `GEOMETRY` of each launch that it takes to cover a range."""
    threads = threads_for(grid, tile) if tile else grid
    counts = [-(-size // each) for size, each in zip(threads.global_size, block, strict=True)]
    steps = [min(most, _WIDEST_SLICE // each) for most, each in zip(most_groups, block, strict=True)]
    for firsts in product(*(range(0, count, step) for count, step in zip(counts, steps, strict=True))):
        groups = [min(step, count - first) for first, count, step in zip(firsts, counts, steps, strict=True)]
        ids = [start + first * n for start, first, n in zip(threads.global_offset, firsts, block, strict=True)]
        width = min(groups[0] * block[0], threads.global_size[0] - firsts[0] * block[0])
        yield groups, [*abi.header(grid), *block, *ids, *firsts, width]
