"""Makes a loop over streamed buffers work at several places in them at once.

The prefetcher of a core follows each place by itself, so it then has more lines on their way from memory. The loop's
range is cut into three equal parts, which take turns: 0, n, 2n, 1, n + 1, 2n + 1, and so on. The rest comes last.
"""

from collections.abc import Collection
from typing import NamedTuple

from ..analysis import loops
from ..ir import PURE, Builder, Construct, Op, Region, walk

_PARTS = 3
_MOST_INPUTS = 3  # More are enough places already.
_PAGE_BYTES = 4096


class _VectorLoop(NamedTuple):
    """It does its `work` for one index, adds `step` to that, and ends if the sum is past `last`."""

    loop: Construct
    work: Region
    step: int
    last: Op


def walk_in_parts(function: Construct, strides: Collection[int]) -> None:
    """Change a function whose loops are all over work-items. `strides` has an item's bytes in each streamed buffer."""
    for outer in [op for op in walk([function]) if isinstance(op, Construct)]:
        for region in outer.regions:
            for found in [*filter(None, map(_as_vector_loop, region))]:
                if _fills_one_stream(found.work):
                    at = region.index(found.loop)
                    region[at:at] = _take_turns(found, _stagger(found.step, strides))


def _as_vector_loop(loop: Op) -> _VectorLoop | None:
    if not isinstance(loop, Construct) or len(loop.params) != 1 or not (edge := loops.back_edge(loop)):
        return None
    if [op.name for op in loop.body[-4:-1]] != ["add", "lt", "if"]:
        return None
    *work, following, is_over, guard, _ = loop.body
    (index, step), (last, reached) = following.args, is_over.args
    if (index, reached, *guard.args, *edge.args) != (*loop.params, following, is_over, following):
        return None
    assert isinstance(guard, Construct)
    only_leaves = loops.is_guard(guard) and [jump.args for jump in guard.body] in ([()], [(following,)])
    if not only_leaves or last in (index, *work) or not step.constant or _PAGE_BYTES % step.constant:
        return None
    return _VectorLoop(loop, work, step.constant, last)


def _fills_one_stream(work: Region) -> bool:
    """Then any order of the trips will do. A core gathers non-temporal stores in too few buffers for more outputs."""
    if any(op.name not in PURE and op.name not in ("load", "store") for op in work):
        return False
    inputs, outputs = ({op.args[0].attr for op in work if op.name == name} for name in ("load", "store"))
    if [buffer.is_streamed for buffer in outputs] != [True] or not all(buffer.frozen for buffer in inputs):
        return False
    return 0 < sum(buffer.is_streamed for buffer in inputs) <= _MOST_INPUTS


def _stagger(step: int, strides: Collection[int]) -> int:
    """Return the length of a part, modulo a page, that keeps the parts farthest from the same place in their pages.

    On AMD's Zen 3, non-temporal stores that take turns at one place of several pages are six times as slow.
    """

    def least_distance(length: int) -> int:
        distances = (turns * length * stride % _PAGE_BYTES for stride in strides for turns in range(1, _PARTS))
        return min(min(distance, _PAGE_BYTES - distance) for distance in distances)

    return max(range(0, _PAGE_BYTES, step), key=least_distance)


def _take_turns(found: _VectorLoop, stagger: int) -> Region:
    """Give the work a new index, while the old one counts the trips. Return what must precede the loop."""
    loop, work, step, last = found
    (first,), (count,), edge, b = loop.args, loop.params, loop.body[-1], Builder(loop.span)
    longest = b.div(b.sub(last, first), _PARTS)
    part = b.max(b.add(b.and_(b.sub(longest, stagger), -_PAGE_BYTES), stagger), 0)
    all_parts = b.mul(part, _PARTS)
    end, way_back = b.add(first, all_parts), b.sub(all_parts, step)
    before, b.ops = b.ops, []
    index, (following,) = loop.add_param(count.type, count.range), edge.args
    for op in work:
        op.args = tuple([index if arg is count else arg for arg in op.args])
        if op.name == "load":
            op.args[0].attr.is_read_in_parts = True
    ahead = b.add(index, part)
    in_next_part = b.select(b.lt(ahead, end), ahead, b.sub(ahead, way_back))
    loop.args, edge.args = (first, first), (following, b.select(b.lt(following, end), in_next_part, following))
    loop.body[-1:-1] = b.ops
    return before
