"""The buffers that both languages declare, and the hidden parameters that describe one."""

from .. import ir
from ..diagnostics import Span, error, limits


def new_buffer(name: str, space: str, size: int, stride: int, span: Span) -> ir.Buffer:
    """`space` is `private` or `local`."""
    limit = limits.LOCAL_BYTES if space == "local" else limits.PRIVATE_BYTES
    if size > limit:
        raise error("limit", span, f"'{name}' takes {size:,} bytes; the limit is {limit:,}")
    return ir.Buffer(name, space, size, stride)


def companion_name(owner: str, suffix: str, taken: set[str]) -> str:
    """Return a name such as `image_width` that no other parameter has, and add it to those `taken`."""
    name = f"{owner}_{suffix}"
    while name in taken:
        name += "_"
    taken.add(name)
    return name
