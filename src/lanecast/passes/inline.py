"""The first pass: inline every call, and fix what this compilation may assume about its launches."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..analysis import memory
from ..diagnostics import NOWHERE, error, limits
from ..ir import I64, NULL, Buffer, Construct, Kernel, Op, Parameter, Region, Rewriter, argument, const, item, walk
from .addresses import NEEDS_ADDRESSES, give_addresses
from .collectives import Collectives

SMALL_RANGE = 1 << 30
UNASSUMED = 1 << 61  # The limit of a query that tests an assumption, and so must not be told it.
_WIDTH_CLASSES = (*range(1, 10), 12, 16, 24, 32, 48, 64, 96, 128, 384)
LONG_AXIS = 128
_HEIGHT_CLASSES = (0, 16, 32, 64, LONG_AXIS)
# A parameter's index, and the least and greatest that its value, or a buffer's length, may be.
Promise = tuple[int, int, int]


class Shape(NamedTuple):
    """What is known about the range of a launch. It only steers choices.

    The widths are zero if the rows are long. `heights` has the lengths along y and z, rounded down to a power of two
    no greater than `LONG_AXIS`, or to zero if they are too short for vectors.

    Only `is_one_row` is a promise: the caller walks the rows, and a slice's ends are ids along x. The offsets along y
    and z are then the row's ids. If its width is 1 too, each slice has one work-item, whose id does not matter.
    """

    least_width: int = 0
    most_width: int = 0
    heights: tuple[int, int] = (LONG_AXIS, LONG_AXIS)
    is_one_row: bool = False
    is_small: bool = False  # Such a launch takes far less time than a second form of its code would to compile.
    counts_misses: bool = False  # The launcher is to hear of the rows that turn out to have no interior.
    lacks_interior: bool = False  # A launch found none in most of its rows, so plans must do without.

    @staticmethod
    def of(sizes: tuple[int, int, int]) -> "Shape":
        """Each shape is compiled for separately, so widths fall into a few classes."""
        width, least = sizes[0], max(edge for edge in _WIDTH_CLASSES if edge <= sizes[0])
        most = next((edge - 1 for edge in _WIDTH_CLASSES if edge > width), 0)
        height, depth = (max(edge for edge in _HEIGHT_CLASSES if edge <= size) for size in sizes[1:])
        return Shape(least * bool(most), most, (height, depth))


class Assumptions(NamedTuple):
    """What holds for every launch of one specialisation. The defaults assume nothing.

    `disjoint`: no buffer that is written overlaps another, unless both are parameters that `may_meet`.
    `small`: every id is below `SMALL_RANGE`.
    Two only steer choices: a length that the rows reach, and the shape of the range.
    """

    disjoint: bool = False
    small: bool = False
    local_size: tuple[int, int, int] | None = None
    row_at_least: int = 0
    shape: Shape = Shape()
    promises: tuple[Promise, ...] = ()
    may_meet: tuple[int, ...] = ()


def inline(
    kernel: Kernel,
    assumptions: Assumptions,
    checks: str = "bounds",
    keep_watches: bool = False,
    largest_group: int = limits.GROUP_ITEMS,
    keeps_sub_groups: bool = False,
    builds_collectives: bool = True,
) -> Kernel:
    """Return a copy with buffers of its own, which later passes may change.

    If it `keeps_sub_groups`, and whole ones fill the rows of a group, their functions stay `collective` operations.
    Unless it `builds_collectives`, all stay as they are, and the result must be inlined again.
    """
    if _inlined_size(kernel.function, {}) > limits.INLINED_OPERATIONS:
        message = f"'{kernel.name}' has more than {limits.INLINED_OPERATIONS:,} operations once calls are inlined"
        raise error("limit", kernel.function.span, message)
    assumptions = assumptions._replace(local_size=assumptions.local_size or kernel.local_size)
    collectives = partial(Collectives, width=kernel.sub_group_size, largest_group=largest_group, keeps=keeps_sub_groups)
    inliner = _Inliner(assumptions, collectives if builds_collectives else None, checks != "none", keep_watches)
    parameters = [replace(parameter, value=inliner.value(parameter.value)) for parameter in kernel.parameters]
    for index, low, high in assumptions.promises:
        inliner.promise(kernel.parameters[index].value, parameters[index], low, high)
    function = inliner.run(kernel.function)
    local_size = inliner.assumptions.local_size
    kernel = replace(kernel, parameters=parameters, function=function, local_size=local_size, remarks=[])
    return give_addresses(kernel) if inliner.needs_addresses else kernel


def _inlined_size(function: Construct, sizes: dict[Construct, int]) -> int:
    if function not in sizes:
        total = 0
        for op in walk(function.body):
            total += _inlined_size(op.attr, sizes) + 1 if op.name == "call" else op.name != "watch"
        sizes[function] = total
    return sizes[function]


class _Inliner(Rewriter):
    def __init__(
        self,
        assumptions: Assumptions,
        collectives: Callable[..., Collectives] | None,
        checked: bool,
        keep_watches: bool,
    ) -> None:
        super().__init__()
        self.assumptions = assumptions
        self.checked = checked
        self.keep_watches = keep_watches
        self.needs_addresses = False
        self.make_collectives = collectives
        self.collectives: Collectives | None = None
        self.shared: dict[Buffer, Buffer] = {NULL: NULL}
        self.private: dict[Buffer, Buffer] = {}

    def value(self, old: Op) -> Op:
        if old.name == "address":
            copy: Buffer = self.value(old.attr.ref).attr
            return copy.address
        if old.name in ("buffer", "size"):
            copies = self.private if old.attr.space == "private" else self.shared
            if old.attr not in copies:
                copies[old.attr] = old.attr.copy()
            return copies[old.attr].ref if old.name == "buffer" else copies[old.attr].size
        return self._query(old) if old.name == "item" else self.map.get(old, old)

    def promise(self, old: Op, parameter: Parameter, low: int, high: int) -> None:
        if parameter.buffer and low == high:
            parameter.buffer.size = const(I64, low)
        elif parameter.buffer:
            parameter.buffer.size.range = low, high
        elif low == high:
            self.map[old] = const(old.type, low)
        else:
            parameter.value = self.map[old] = argument(old.type, old.attr)
            parameter.value.range = max(low, old.range[0]), min(high, old.range[1])

    def _query(self, old: Op) -> Op:
        (what, axis, limit), sizes = old.attr, self.assumptions.local_size
        if limit == UNASSUMED:
            return old
        if sizes and what == "local_size":
            return const(I64, sizes[axis])
        if sizes and what == "local_id":
            return item(what, axis, sizes[axis]) if sizes[axis] > 1 else const(I64, 0)
        return item(what, axis, SMALL_RANGE) if self.assumptions.small else old

    def copy_region(self, region: Region) -> None:
        for op in region:
            if self.reachable and (op.name != "watch" or (self.keep_watches and op.span is not NOWHERE)):
                self.span = self.span if op.span is NOWHERE else op.span
                self.copy(op)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        self.needs_addresses |= op.name in NEEDS_ADDRESSES
        if op.name == "overlapping":
            return const(op.type, not self.assumptions.disjoint)
        if op.name == "collective" and self.make_collectives:
            self.collectives = self.collectives or self.make_collectives(self, self._query)
            return self.collectives.build(op.attr, args)
        if not self.checked and op.name == "require" and op.attr.kind == "index":
            return op
        unchecked = not self.checked and op.name in ("load", "store", "atomic")
        return self.emit(op.name, op.type, args, memory.without_check(op) if unchecked else op.attr)

    def copy_construct(self, op: Construct) -> None:
        if op.name != "call":
            return super().copy_construct(op)
        args, outer, self.private = self.values(op.args), self.private, {}
        self.bind(op.results, self.inline(op.attr, args))
        self.private = outer
