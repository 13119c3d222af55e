"""The slice function of a kernel that ignores groups: it sweeps each row of the range along x."""

from ..diagnostics import limits
from ..ir import I64, Construct, Kernel, Op, Rewriter, const, item, walk
from .items import sweep_items
from .sweep import Sweeper


def id_limit(function: Construct) -> int:
    """Return a number that every global id is below."""
    queries = (arg.attr for op in walk(function.body) for arg in op.args if arg.name == "item")
    return min((query.limit for query in queries if not query.what.startswith("local")), default=limits.RANGE_ITEMS)


class _WithIds(Rewriter):
    def __init__(self, ids: list[Op]) -> None:
        super().__init__()
        self.ids = ids

    def value(self, old: Op) -> Op:
        is_id = old.name == "item" and old.attr.what == "global_id"
        return self.ids[old.attr.axis] if is_id else super().value(old)


def over_rows(b: Sweeper, kernel: Kernel) -> Construct:
    limit = id_limit(kernel.function)
    width, height = (item("global_size", axis, limit) for axis in range(2))
    left, top, front = (item("global_offset", axis, limit) for axis in range(3))
    b.span, ids = kernel.function.span, (0, limit - 1)
    with b.function(kernel.name) as function:
        begin, end = (function.add_param(I64, (0, limits.RANGE_ITEMS)) for _ in range(2))
        row = b.div(begin, width)
        remaining, column = b.variable("remaining", b.sub(end, begin)), b.variable("column", b.rem(begin, width))
        y, z = (
            b.variable("y", b.add(top, b.rem(row, height)), ids),
            b.variable("z", b.add(front, b.div(row, height)), ids),
        )
        with b.loop(bounded=True):
            y_and_z = [b.get(y), b.get(z)]
            count = b.min(b.sub(width, b.get(column)), b.get(remaining))
            start = b.add(left, b.get(column))
            _sweep_row(b, kernel, limit, y_and_z, start, b.add(start, count))
            b.exit_if(b.eq(b.get(remaining), count), function)
            b.set(remaining, b.sub(b.get(remaining), count))
            b.set(column, const(I64, 0))
            is_last = b.eq(b.add(y_and_z[0], 1), b.add(top, height))
            b.set(y, b.select(is_last, top, b.add(y_and_z[0], 1)))
            b.set(z, b.add(y_and_z[1], b.convert(is_last, I64)))
    return function


def _sweep_row(b: Sweeper, kernel: Kernel, limit: int, y_and_z: list[Op], start: Op, stop: Op) -> None:
    maker = _WithIds([])
    maker.span = kernel.function.span
    with maker.function(kernel.name) as body:
        maker.ids = [body.add_param(I64, (0, limit - 1)), *y_and_z]
        maker.map[kernel.function] = body
        maker.copy_region(kernel.function.body)
    sweep_items(b, body, start, stop, lambda _, x: (x, *y_and_z), is_whole_kernel=True)
