"""Clears a private array once, before all its uses, where a `goto` or an uneven barrier hides that this is so.

Then the copies of all the work-items of a vector or a group can be cleared together, which is far cheaper.
"""

from ..analysis import memory
from ..ir import ACCESSES, VOID, Buffer, Construct, Op, Region


def cleared_before_use(function: Construct) -> set[Buffer]:
    """Return the private arrays that a work-item never clears after it has used them."""
    verdicts: dict[Buffer, bool] = {}
    _judge(function.body, False, verdicts, set())
    return {buffer for buffer, verdict in verdicts.items() if verdict}


def _judge(region: Region, in_loop: bool, verdicts: dict[Buffer, bool], used: set[Buffer]) -> None:
    for op in region:
        for inner in op.regions if isinstance(op, Construct) else ():
            _judge(inner, in_loop or op.name == "loop", verdicts, used)
        if op.name == "clear" and (buffer := op.args[0].attr).space == "private":
            verdicts[buffer] = verdicts.get(buffer, True) and not in_loop and buffer not in used
        elif op.name in ACCESSES:
            used.add(op.args[0].attr)


def clear_early(function: Construct, movable: set[Buffer]) -> Construct:
    """Changes the function in place. `movable` is what `cleared_before_use` gave."""
    if movable and (late := movable & memory.outliving(function.body)):
        _drop_clears(function.body, late, done=set())
        late &= memory.outliving(function.body)
        early = [buffer for buffer in memory.buffers(function.body) if buffer in late]
        _drop_clears(function.body, late, done=late)
        function.body[:0] = [Op("clear", VOID, (buffer.ref,), span=function.span) for buffer in early]
    return function


def _drop_clears(region: Region, buffers: set[Buffer], done: set[Buffer]) -> None:
    """Keep only the first `clear` of each buffer, and none of those that are `done`."""
    kept = []
    for op in region:
        for inner in op.regions if isinstance(op, Construct) else ():
            _drop_clears(inner, buffers, done)
        if op.name == "clear" and op.args[0].attr in buffers:
            if op.args[0].attr in done:
                continue
            done.add(op.args[0].attr)
        kept.append(op)
    region[:] = kept
