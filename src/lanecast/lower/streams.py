"""Finds the buffers of a launch that is too large for any cache, which are read ahead or written past the cache."""

from ..analysis import memory
from ..analysis.slopes import is_x, slope
from ..ir import ACCESSES, Buffer, Kernel, walk

ROW_CLASSES = (1 << 22, 1 << 24)  # Launches are specialised on the longest of these that their rows reach.
_WIDEST_ELEMENT = 64


def mark_streams(scalar: Kernel, legal: Kernel, row_at_least: int, cache_bytes: int) -> None:
    """An output is streamed only if all of it is written and none is read, as lines then go to memory whole."""
    strides: dict[Buffer, int] = {}
    filled: dict[Buffer, int] = {}
    for op in scalar.function.body:
        if op.name in ("load", "store") and 0 < (stride := slope(op.args[1], is_x)) <= _WIDEST_ELEMENT:
            buffer = op.args[0].attr
            strides[buffer] = stride
            filled[buffer] = filled.get(buffer, 0) + memory.accessed_type(op).size * (op.name == "store")
    if sum(strides.values()) * row_at_least < cache_bytes or legal.unit != "items":
        return
    read = {op.args[0].attr for op in walk(legal.function.body) if op.name in ACCESSES and op.name != "store"}
    for buffer, stride in strides.items():
        buffer.is_streamed = buffer.frozen or (buffer.apart and filled[buffer] == stride and buffer not in read)
