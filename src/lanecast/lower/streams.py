"""Marks the buffers that a launch passes through once and that are too large for the cache.

The back end prefetches such a buffer if it is read, and uses non-temporal stores if it is written.
"""

from ..analysis import memory
from ..analysis.affine import Steps
from ..analysis.own_rows import is_x
from ..ir import ACCESSES, Buffer, Kernel, walk
from ..targets import Target
from .stream_parts import walk_in_parts

# A launch is compiled knowing the largest of these lengths that its rows reach.
ROW_CLASSES = (1 << 19, 1 << 22, 1 << 23, 1 << 24, 1 << 25)
_WIDEST_ELEMENT = 256


def mark_streams(scalar: Kernel, legal: Kernel, row_at_least: int, target: Target) -> None:
    """An output is marked only if all of it is written and none is read, so that whole cache lines go to memory."""
    strides: dict[Buffer, int] = {}
    filled: dict[Buffer, int] = {}
    along_x = next((Steps(arg) for op in scalar.function.body for arg in op.args if is_x(arg)), None)
    for op in scalar.function.body:
        if along_x and op.name in ("load", "store") and 0 < (stride := along_x.of(op.args[1]) or 0) <= _WIDEST_ELEMENT:
            buffer = op.args[0].attr
            strides[buffer] = stride
            filled[buffer] = filled.get(buffer, 0) + memory.accessed_type(op).size * (op.name == "store")
    if sum(strides.values()) * row_at_least < target.cache_bytes or legal.unit != "items":
        return
    read = {op.args[0].attr for op in walk(legal.function.body) if op.name in ACCESSES and op.name != "store"}
    for buffer, stride in strides.items():
        buffer.is_streamed = buffer.frozen or (buffer.apart and filled[buffer] == stride and buffer not in read)
    has_loops = any(op.name == "loop" for op in walk(scalar.function.body))  # Their trips must keep their order.
    if target.streams_in_parts and not has_loops:
        walk_in_parts(legal.function, {stride for buffer, stride in strides.items() if buffer.is_streamed})


def mark_inputs(legal: Kernel) -> None:
    """Mark every array that is only read."""
    for op in walk(legal.function.body):
        if op.name == "load" and (buffer := op.args[0].attr).frozen and buffer.byte_count is None:
            buffer.is_streamed = True
