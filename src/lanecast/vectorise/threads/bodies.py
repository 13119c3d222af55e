"""What the plans for a GPU start from: the kernel as a function of x, and the way from threads back to work-items."""

from collections.abc import Sequence
from functools import reduce

from ...ir import BOOL, I32, I64, Builder, Construct, Op, Rewriter, const, item, walk
from ...passes.inline import SMALL_RANGE
from ..grid.rows import id_limit
from .side_by_side import side_by_side
from .survey import Findings, leaf_name, strides


class Body:
    """`function` does the work-item at a given x. It still asks for its other ids, which `at` replaces.

    The code that is made from it is run by threads, and there `global_id` numbers the threads, from zero. The other
    queries still describe the range of work-items. Ids are computed in `type`.
    """

    def __init__(self, kernel: Construct, findings: Findings) -> None:
        self.limit, maker = id_limit(kernel), Rewriter()
        self.type = I32 if self.limit <= SMALL_RANGE else I64
        leaves = {arg for op in walk(kernel.body) for arg in op.args if arg.name == "item"}
        self.ids = [[x for x in leaves if x.attr[:2] == ("global_id", axis)] for axis in range(3)]
        maker.span = kernel.span
        with maker.function(kernel.attr) as self.function:
            maker.map = dict.fromkeys(self.ids[0], self.function.add_param(I64, (0, self.limit - 1)))
            maker.map[kernel] = self.function
            maker.copy_region(kernel.body)
        known = dict(findings.factors)
        factors = {leaf: known.get(leaf_name(leaf), most) for leaf, most in strides(kernel).items()}
        self.factors = {leaf: factor for leaf, factor in factors.items() if factor > 1}

    def query(self, b: Builder, what: str, axis: int) -> Op:
        return b.convert(item(what, axis, self.limit), self.type)

    def ends(self, b: Builder, axis: int) -> tuple[Op, Op]:
        start = self.query(b, "global_offset", axis)
        return start, b.add(start, self.query(b, "global_size", axis))

    def id_of(self, b: Builder, axis: int, distance: Op | int = 1) -> Op:
        """Return the first id of this thread's work-items, if threads are `distance` apart."""
        return b.add(self.query(b, "global_offset", axis), b.mul(self.query(b, "global_id", axis), distance))

    def as_id(self, b: Builder, value: Op, factor: int = 1) -> Op:
        """This changes no id that is a multiple of `factor`, but shows that, and its range."""
        return b.and_(value, self.limit - factor)

    def at(self, y: Op, z: Op) -> dict[Op, Op]:
        return {leaf: value for leaves, value in zip(self.ids[1:], (y, z), strict=True) for leaf in leaves}

    def aligned(self, b: Builder) -> dict[Op, Op]:
        """Return the strides in a form that shows their factors. That is right where `is_aligned`."""
        return {leaf: b.and_(leaf, -factor) for leaf, factor in self.factors.items()}

    def is_aligned(self, b: Builder) -> Op:
        tests = (b.eq(b.and_(b.convert(leaf, I32), factor - 1), 0) for leaf, factor in self.factors.items())
        return reduce(b.and_, tests, const(BOOL, 1))

    def run(self, b: Builder, function: Construct, columns: Sequence[Op], y: Op, z: Op, aligned: bool) -> None:
        """Emit a form of the body for some work-items of one row, with its checks made explicit."""
        y, z = (b.convert(each, I64) for each in (y, z))
        shared = self.at(y, z) | (self.aligned(b) if aligned else {})
        side_by_side(b, function, [b.convert(x, I64) for x in columns], shared, lambda _, x: (x, y, z))
