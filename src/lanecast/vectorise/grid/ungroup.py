"""Finds the kernels that use their groups only in ways that a CPU can do without, so that they run in whole rows."""

from dataclasses import replace

from ...analysis import memory
from ...analysis.linear import Linear, linear
from ...ir import Construct, Kernel, Op, Rewriter, item, walk
from ...passes.simplify import simplify
from .rows import id_limit
from .tiles import read_tiles_from_source

_GROUP_QUERIES = ("local_id", "group_id")


def needs_groups(kernel: Kernel) -> bool:
    """Without barriers, local memory or group ids, the groups make no difference and are ignored."""
    return _cooperates(kernel.function) or any(
        arg.name == "item" and arg.attr.what in _GROUP_QUERIES for op in walk(kernel.function.body) for arg in op.args
    )


def _cooperates(function: Construct) -> bool:
    return any(buffer.space == "local" for buffer in memory.buffers(function.body)) or any(
        op.name in ("barrier", "collective") for op in walk(function.body)
    )


def without_groups(kernel: Kernel) -> Kernel:
    """Return the kernel itself if it has no groups to lose, or cannot lose them."""
    if kernel.keeps_groups or not kernel.local_size or not needs_groups(kernel):
        return kernel
    function = read_tiles_from_source(kernel) if _cooperates(kernel.function) else kernel.function
    if not function:
        return kernel
    plain = replace(kernel, function=simplify(_GlobalIds(kernel).run(function), unroll=False))
    return kernel if needs_groups(plain) else plain


class _GlobalIds(Rewriter):
    """Turns `get_group_id(0) * get_local_size(0) + get_local_id(0)` into the global id, less the offset."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        assert kernel.local_size
        self.sizes, self.limit = kernel.local_size, id_limit(kernel.function)
        self.forms: dict[Op, Linear] = {}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        form = whole = linear(op, self.forms) if op.type.is_int and not op.type.is_vector else Linear({})
        for axis, size in enumerate(self.sizes):
            group, whole_id, offset = (
                item(what, axis, self.limit) for what in ("group_id", "global_id", "global_offset")
            )
            local = item("local_id", axis, size) if size > 1 else group
            if (factor := form.terms.get(local, 0)) and form.terms.get(group) == factor * size:
                form = form.plus(Linear({local: -1, group: -size, whole_id: 1, offset: -1}), factor)
        return super().rewrite(op, args) if form is whole else form.build(self, op.type, self.value)
