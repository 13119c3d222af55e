"""Takes out what compiled code does not need of `collectives.py`: the meetings, and most elections.

Lane 0 leads each reduction or scan that the whole of its sub-group or group is sure to reach.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..analysis.divergence import Divergence, differing_ids
from ..ir import ACCESSES, Buffer, Kernel, Op, Rewriter, const, walk
from .collectives import LEADERS, MEETING
from .simplify import simplify


def streamline_collectives(kernel: Kernel) -> Kernel:
    ops = list(walk(kernel.function.body))
    if not any(map(_is_meeting, ops)):
        return kernel
    needless = {buffer for name in LEADERS for buffer in _needless_elections(kernel, ops, name)}
    return replace(kernel, function=simplify(_Streamliner(needless).run(kernel.function), unroll=False))


def _is_meeting(op: Op) -> bool:
    return op.name == "barrier" and op.attr == MEETING


def _needless_elections(kernel: Kernel, ops: list[Op], name: str) -> set[Buffer]:
    if not (elections := _elections(ops, name)):
        return elections
    fills_rows = name == LEADERS[0] and kernel.local_size and kernel.local_size[0] % kernel.sub_group_size == 0
    return elections - _elections(_for_some_lanes(kernel, ops, bool(fills_rows)), name)


def splits_sub_groups(kernel: Kernel) -> bool:
    """Return whether only some lanes of a sub-group may come to one of its `collective` operations."""
    ops = list(walk(kernel.function.body))
    has_any = any(op.name == "collective" for op in ops)
    return has_any and any(op.name == "collective" for op in _for_some_lanes(kernel, ops, fills_rows=True))


def _for_some_lanes(kernel: Kernel, ops: list[Op], fills_rows: bool) -> Iterator[Op]:
    divergence, has_split = _within_teams(kernel, ops, fills_rows), False
    returns = {path[1] for path in divergence.paths.values() if _is_partial_return(path, kernel, divergence)}
    for op in kernel.function.body:
        yield from walk([op] if has_split else [inner for inner in walk([op]) if inner in divergence.divergent])
        has_split |= op in returns


def _is_partial_return(path: list[Op], kernel: Kernel, divergence: Divergence) -> bool:
    return path[0] is kernel.function and not divergence.divergent.isdisjoint(path[1:])


def _elections(ops: Iterable[Op], name: str) -> set[Buffer]:
    buffers = (op.args[0].attr for op in ops if op.name == "store" and op.args[0].name == "buffer")
    return {buffer for buffer in buffers if buffer.is_exchange and buffer.name == name}


def _within_teams(kernel: Kernel, ops: list[Op], fills_rows: bool) -> Divergence:
    """Find what may differ within a group; or, if whole sub-groups fill its rows, within one of those."""
    width = kernel.sub_group_size
    ids = {x for x in differing_ids(kernel.function) if x.attr.axis == 0 or not fills_rows}

    def differs(op: Op) -> bool:
        may_be_private = op.name == "load" and (op.args[0].name != "buffer" or op.args[0].attr.space == "private")
        return may_be_private or op.name in ("atomic", "intrinsic", "collective")

    def numbers_sub_group(op: Op) -> bool:
        if op.name != "shr" or not fills_rows or 1 << (op.args[1].constant or 0) % op.type.bits < width:
            return False
        source = op.args[0].args[0] if op.args[0].resizes else op.args[0]
        return source.name == "item" and source.attr.what == "local_id"

    return Divergence(kernel.function, ids, differs, alike=set(filter(numbers_sub_group, ops)))


class _Streamliner(Rewriter):
    def __init__(self, elections: set[Buffer]) -> None:
        super().__init__()
        self.elections = {buffer.ref for buffer in elections}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if _is_meeting(op):
            return op
        if op.name not in ACCESSES or args[0] not in self.elections:
            return super().rewrite(op, args)
        return const(op.type, 0) if op.name == "load" else op
