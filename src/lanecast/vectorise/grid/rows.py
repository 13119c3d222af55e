"""The slice function of a kernel that ignores groups. It walks the range in rows, along the axis that is chosen."""

from collections.abc import Sequence
from typing import NamedTuple

from ...diagnostics import limits
from ...ir import I64, Builder, Construct, Kernel, Op, Rewriter, Variable, const, item, walk
from ...passes.checks import emit_checked
from ...passes.inline import LONG_AXIS, Shape
from ...passes.simplify import simplify
from ..emit.loops import as_it_stands, emit_run
from ..plan.plan import AXES, BLOCK_ROWS, BLOCK_WIDTH
from ..plan.search import Choice, Planner, Rival
from ..plan.trips import LENGTHS_IN_FIRMWARE
from ..prepare.runs import Run
from ..prepare.trim import Extent
from .axes import crosses_columns, rivals
from .items import run_items
from .row_tiles import Tiled, Tiler, with_tile

_LONG_ROWS, _LONG_COLUMNS = (500, 1001, 1920), (150, 255, 1080)  # Typical lengths.


def id_limit(function: Construct) -> int:
    """Return a number that every global id is below."""
    queries = (arg.attr for op in walk(function.body) for arg in op.args if arg.name == "item")
    return min((query.limit for query in queries if not query.what.startswith("local")), default=limits.RANGE_ITEMS)


class _WithIds(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.ids: list[Op] = []
        self.names_work_item = False

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return emit_checked(self, op, args, self.ids) if self.names_work_item else super().rewrite(op, args)

    def value(self, old: Op) -> Op:
        is_id = old.name == "item" and old.attr.what == "global_id"
        return self.ids[old.attr.axis] if is_id else super().value(old)


def over_rows(planner: Planner, kernel: Kernel, shape: Shape) -> tuple[Construct, int]:
    """Return the function, and the axis along which its slices count fastest."""
    return _Rows(planner, kernel, shape).function()


class _Row(NamedTuple):
    """The variables that say which row a run is to do: its ends, and the ids along each axis."""

    start: Variable
    stop: Variable
    ids: list[Variable]


class _Rows:
    def __init__(self, planner: Planner, kernel: Kernel, shape: Shape) -> None:
        self.planner, self.kernel, self.shape, self.limit = planner, kernel, shape, id_limit(kernel.function)
        ids = [Variable(name, I64, (0, self.limit - 1)) for name in AXES]
        self.row = _Row(Variable("start", I64, ids[0].range), Variable("stop", I64, (0, self.limit)), ids)
        # On a microcontroller, the limit of the ids is also that of the whole range.
        self.most_items = self.limit if self.limit == limits.MICROCONTROLLER_ITEMS else limits.RANGE_ITEMS
        self.sizes = [item("global_size", axis, self.limit) for axis in range(3)]
        self.offsets = [item("global_offset", axis, self.limit) for axis in range(3)]

    def function(self) -> tuple[Construct, int]:
        run, (x, y) = self._run(0), (item("global_id", axis, self.limit) for axis in range(2))
        run.crosses_columns = self.planner.lists_all and crosses_columns(self.kernel.function, x, y)
        run, block = run_items(self.planner, run, self._rivals())
        axis, b = 0 if run.joins else AXES.index(run.along), Builder(self.kernel.function.span)
        order = [axis, *(other for other in range(3) if other != axis)]
        with b.function(self.kernel.name) as function:
            begin, end = (function.add_param(I64, (0, self.most_items)) for _ in range(2))
            if self.shape.is_one_row:
                used = {arg for op in walk(self.kernel.function.body) for arg in op.args}
                ids = [x if item("global_id", *x.attr[1:]) in used else const(I64, 0) for x in self.offsets]
                for variable, value in zip((*self.row[:2], *self.row.ids), (begin, end, *ids), strict=True):
                    b.set(variable, value)
                b.append(block)
            elif run.joins:
                self._joined(b, block, run.joins, begin, end)
            elif run.tile:
                rest = self.planner.beside_tile(lambda x: x.offer.plan.along == run.along and not x.offer.plan.cuts)
                self._walk(b, emit_run(self.planner, rest), order, begin, end, (run.tile, block))
            else:
                self._walk(b, block, order, begin, end)
        return function, axis

    def _rivals(self) -> list[Rival]:
        code, shape = self.kernel.function, self.shape
        used = {arg for op in walk(code.body) for arg in op.args if arg.name == "item"}
        ids = {axis: item("global_id", axis, self.limit) for axis in (1, 2) if shape.heights[axis - 1]}
        found = rivals(code, {axis: value for axis, value in ids.items() if value in used}, self._run)
        if shape.least_width == shape.most_width > 1 and shape.heights[0]:
            found.append(Rival(lambda: self._run(1, joins=shape.most_width), lambda _: 1))
        if ids.get(1) in used and self.planner.allows_tiles:
            found.append(Rival(lambda: self._tile(*self.tiling), self._saved_by_tile))
        return found

    def _saved_by_tile(self, best: Choice) -> float:
        """Its rows run along the axis of the best plan so far, and lie side by side along the other of x and y."""
        axis = int(best.offer.plan.along == AXES[1] and not best.offer.plan.joins)
        setup, ids, body = self._body(axis)
        tiler = Tiler(body, ids[1 - axis])
        self.tiling = tiler, setup, axis
        return tiler.saves(best)

    def _body(self, axis: int, joins: int = 0) -> tuple[Builder, list[Op], Construct]:
        """Return the code that gets the row's ids, those ids, and the kernel as a function of the index along an axis.

        With `joins`, each index does a whole row of that length.
        """
        function, setup, maker = self.kernel.function, Builder(self.kernel.function.span), _WithIds()
        ids, maker.span = [setup.get(variable) for variable in self.row.ids], function.span
        with maker.function(self.kernel.name) as body:
            index = body.add_param(I64, (0, self.limit - 1))
            maker.ids = [index if other == axis else value for other, value in enumerate(ids)]
            if joins:
                # A fault must name the place in the row, which the index no longer tells.
                maker.map[self.sizes[0]], maker.names_work_item = const(I64, joins), True
                for x in range(joins):
                    maker.ids[0] = const(I64, x)
                    maker.inline(function, [])
            else:
                maker.map[function] = body
                maker.copy_region(function.body)
        return setup, ids, simplify(body, unroll=False) if joins else body

    def _run(self, axis: int, joins: int = 0) -> Run:
        setup, ids, body = self._body(axis, joins)
        extent = Extent(setup.get(self.row.start), setup.get(self.row.stop))
        if self.shape.is_one_row and self.shape.most_width == 1:
            extent = Extent(const(I64, 0), const(I64, 1))

        def work_item(_b: Builder, at: Op) -> Sequence[Op]:
            return [at if other == axis else value for other, value in enumerate(ids)]

        return Run(body, extent, work_item, AXES[axis], self._lengths(axis), setup.ops, is_row=True, joins=joins)

    def _tile(self, tiler: Tiler, setup: Builder, axis: int) -> Run:
        return tiler.run(setup, setup.get(self.row.start), setup.get(self.row.stop), AXES[axis], self._lengths(axis))

    def _lengths(self, axis: int) -> Sequence[int]:
        least, most, *_ = self.shape
        usual = LENGTHS_IN_FIRMWARE if self.planner.target.is_microcontroller else _LONG_ROWS
        if axis:
            height = self.shape.heights[axis - 1]
            return _examples(height, 2 * height - 1) if 0 < height < LONG_AXIS else _LONG_COLUMNS
        return _examples(least, most) if most else usual

    def _joined(self, b: Builder, block: Construct, width: int, begin: Op, end: Op) -> None:
        """The shape only steers choices, so a slice that is not made of such rows must still be run."""
        is_whole = b.eq(b.or_(b.or_(b.rem(begin, width), b.rem(end, width)), self.offsets[0]), 0)
        with b.block() as done:
            with b.when(b.not_(b.and_(is_whole, b.eq(self.sizes[0], width))), cold=True):
                self._walk(b, as_it_stands(self._run(0)), [0, 1, 2], begin, end)
                b.exit(done)
            self._walk(b, block, [1, 2, 0], b.div(begin, width), b.div(end, width))

    def _walk(
        self, b: Builder, block: Construct, order: list[int], begin: Op, end: Op, tile: Tiled | None = None
    ) -> None:
        """Run a block for each row of a slice. The axes are in `order` from the fastest."""
        (width, height, _), (left, top, front) = ([each[axis] for axis in order] for each in (self.sizes, self.offsets))
        x, y, z = (self.row.ids[axis] for axis in order)
        row = b.div(begin, width)
        remaining = b.variable("remaining", b.sub(end, begin), (0, self.most_items))
        column = b.variable("column", b.rem(begin, width), (0, self.limit))
        b.set(x, left)
        b.set(y, b.add(top, b.rem(row, height)))
        b.set(z, b.add(front, b.div(row, height)))
        with b.loop(bounded=True) as loop:
            count = b.min(b.sub(width, b.get(column)), b.get(remaining))
            b.set(self.row.start, start := b.add(left, b.get(column)))
            b.set(self.row.stop, b.add(start, count))
            if rows := tile[0].rows if tile else BLOCK_ROWS * bool(self._block_width):
                is_whole = b.and_(b.eq(count, width), b.le(b.mul(width, rows), b.get(remaining)))
                has_room = b.and_(is_whole, b.le(b.add(b.get(y), rows), b.add(top, height)))
                count = b.mul(count, self._several_rows(b, block, tile, y, has_room))
            else:
                b.append(block)
            b.exit_if(b.eq(b.get(remaining), count), loop)
            b.set(remaining, b.sub(b.get(remaining), count))
            b.set(column, const(I64, 0))
            following = b.add(b.get(y), 1)
            is_last = b.eq(following, b.add(top, height))
            b.set(y, b.select(is_last, top, following))
            b.set(z, b.add(b.get(z), b.convert(is_last, I64)))

    @property
    def _block_width(self) -> int:
        plans = (decision.chosen.plan for decision in self.planner.decisions)
        return next((max(plan.lanes, BLOCK_WIDTH) for plan in plans if plan.blocks), 0)

    def _several_rows(self, b: Builder, one_row: Construct, tile: Tiled | None, y: Variable, has_room: Op) -> Op:
        """Run a tile or some blocks if there is room, and else one row. Return the rows, and stay at the last."""
        first, start, stop = b.get(y), b.get(self.row.start), b.get(self.row.stop)

        def stretch(row: Op, since: Op, until: Op) -> None:
            b.set(y, b.add(first, row))
            b.set(self.row.start, since)
            b.set(self.row.stop, until)
            b.append(one_row)

        if tile:
            count = with_tile(b, tile, has_room, start, stop, stretch)
        else:
            count, width = b.select(has_room, const(I64, BLOCK_ROWS), 1), self._block_width
            with (
                b.counting(start, stop, width, (0, self.limit + width)) as left,
                b.counting(const(I64, 0), count, 1, (0, BLOCK_ROWS)) as row,
            ):
                stretch(row, left, b.min(b.add(left, width), stop))
        b.set(y, b.add(first, b.sub(count, 1)))
        return count


def _examples(least: int, most: int) -> list[int]:
    return sorted({least, min(least + 1, most), (least + most + 1) // 2, most})
