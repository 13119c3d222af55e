"""Offers the planner a tile for a kernel that takes one flat id apart, as in `y = i / width, x = i % width`.

The tile does the same columns of several of those rows. Whatever it leaves runs in pieces.
"""

from ...ir import I64, Builder, Construct, Op, Rewriter, Variable, const
from ...passes.simplify import simplify
from ..plan.search import Choice
from ..prepare.runs import Run
from .cuts import Cutter
from .row_tiles import Tiler, with_tile


class FlatTiler:
    """`parts` are the quotients and remainders of the index by one `width`."""

    def __init__(self, cutter: Cutter, width: Op, parts: set[Op]) -> None:
        self.cutter, self.run, self.divisor, self.parts = cutter, cutter.run, width, parts
        self.most = cutter.index.range[1]
        self.row = Variable("row", I64, (0, self.most))

    def _width(self, b: Builder) -> Op:
        return b.recompute(self.divisor, lambda op: op not in self.cutter.own, {})

    def saves(self, best: Choice) -> float:
        self.setup = Builder(self.run.body.span)
        row = self.setup.get(self.row)
        self.tiler = Tiler(simplify(_InRow(self, row, self._width(self.setup)).run(self.run.body), unroll=False), row)
        return self.tiler.saves(best)

    def tile(self) -> Run:
        b = self.setup
        width = b.clamp(b.convert(self._width(b), I64, saturate=True), 0, self.most + 1)
        self.tiled = self.tiler.run(b, const(I64, 0), width, self.run.along, self.cutter.lengths, divisions=1)
        return self.tiled

    def all_rows(self, tile: Construct, piece: Construct) -> Construct:
        """Return the block of the whole run, given those of one tile and of one piece."""
        run, b, covered = self.run, self.run.b, self.tiled.tile
        assert covered
        b.exit_if(b.le(run.stop, run.start), b.label)
        # A width that is not positive is taken for one endless row, which has no room for a tile.
        given = b.convert(self._width(b), I64, saturate=True)
        width = b.select(b.lt(0, given), b.clamp(given, 1, self.most + 1), self.most + 1)
        b.set(self.row, b.div(run.start, width))
        with b.loop(bounded=True) as loop:
            origin = b.mul(b.get(self.row), width)
            start, left = b.max(b.sub(run.start, origin), 0), b.sub(run.stop, origin)
            has_room = b.and_(b.eq(start, 0), b.le(b.mul(width, covered.rows), left))

            def in_pieces(row: Op, since: Op, until: Op) -> None:
                first = b.add(origin, b.mul(row, width))
                self.cutter.run_pieces(piece, b.add(first, since), b.add(first, until))

            count = with_tile(b, (covered, tile), has_room, start, b.min(width, left), in_pieces)
            b.exit_if(b.le(left, b.mul(count, width)), loop)
            b.set(self.row, b.add(b.get(self.row), count))
        return b.finish([])


class _InRow(Rewriter):
    """Copies the body as a function of the column."""

    def __init__(self, tiler: FlatTiler, row: Op, width: Op) -> None:
        super().__init__()
        self.index, self.parts, self.row, self.width = tiler.cutter.index, tiler.parts, row, width

    def run(self, function: Construct) -> Construct:
        self.span = function.span
        with self.function(function.attr) as copy:
            self.map[function], self.column = copy, copy.add_param(I64, self.index.range)
            self.map[self.index] = self._index_as(self.index)
            self.copy_region(function.body)
        return copy

    def _index_as(self, op: Op) -> Op:
        """The index is put together in the kernel's own type, so that it is seen to equal `y * width + x`."""
        row, width, column = (self.convert(each, op.type) for each in (self.row, self.width, self.column))
        return self.add(self.mul(row, width), column)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op in self.parts:
            return self.convert(self.column if op.name in ("rem", "and") else self.row, op.type)
        if op.resizes and op.args[0] is self.index and not op.attr.saturate:
            return self._index_as(op)
        return super().rewrite(op, args)
