"""The code of a plan in which each thread runs a tile: some neighbouring work-items of one row, or of a few rows.

Eight tiles side by side are a strip, and a strip is either all fast or all slow. Where the fast code does not hold, as
at the end of a range that does not fill a tile, the eight threads share out the strip one work-item at a time. So
even then, neighbouring threads access neighbouring bytes.
"""

from contextlib import nullcontext
from functools import reduce

from ...analysis.affine import NotAffine
from ...ir import I64, LEAVES, Builder, Construct, Op, Rewriter, const, walk
from ...ir.launch import STRIP
from ...lazy import cached_property
from ...passes.simplify import simplify
from ...passes.wide_accesses import merge_accesses
from ..prepare.flatten import flatten
from ..prepare.interior import Interior, Specialiser
from ..prepare.runs import Form
from ..prepare.solver import covers
from .bodies import Body
from .own_columns import without_idle_clamps


class _OfStrips(Interior):
    """An address that needs no check is left as it is, clamps and all, so that strips at a border are fast too."""

    def _assume_address(self, access: Op, always_runs: bool) -> None:
        if not access.attr:
            raise NotAffine
        super()._assume_address(access, always_runs)

    def _assume_clamps(self, op: Op, depth: int = 0) -> None:
        pass


def fast_form(body: Construct) -> Form:
    """Return the body without the tests of x, and without the branches on data, that a usual strip can do without."""
    interior = _OfStrips(body, body.params[0], branches=True)
    if interior.decided or interior.offsets:
        body = simplify(Specialiser(interior).run(body), unroll=False)
    if (flat := flatten(body)) and (inner := Interior(flat, flat.params[0], branches=False)).settles_loads():
        return Form(simplify(Specialiser(inner).run(flat), unroll=False), (interior, inner))
    return Form(body, (interior,))


class Tiles:
    """`code` runs one whole tile, given the ids of its first work-item."""

    def __init__(self, body: Body, form: Form, lanes: int, rows: int, alignment: int) -> None:
        self.body, self.form, self.lanes, self.rows = body, form, lanes, rows
        b = Builder(form.body.span)
        with b.function(form.body.attr) as tile:
            x, y, z = (body.as_id(b, tile.add_param(body.type), factor) for factor in (lanes, rows, 1))
            for row in range(rows):
                body.run(b, form.body, [b.add(x, lane) for lane in range(lanes)], b.add(y, row), z, aligned=True)
        tile, self.limits, self.first = without_idle_clamps(tile, x, lanes)
        self.code = merge_accesses(tile, alignment)

    @property
    def x(self) -> Op:
        """The first column, as `code` uses it."""
        param = self.code.params[0]
        return next((op for op in self.code.body if op.args[:1] == (param,)), param)

    @cached_property
    def _covers(self) -> Construct:
        """A function of a run of x, which says whether the form holds on it."""
        b = Builder(self.form.body.span)
        with b.function("covers") as test:
            start, stop = (test.add_param(I64, (0, self.body.limit)) for _ in range(2))
            b.exit(test, [holds := reduce(b.and_, [covers(b, each, start, stop) for each in self.form.interiors])])
        test.add_result(holds.type)
        return test

    def function(self) -> Construct:
        body, lanes, rows, b = self.body, self.lanes, self.rows, Rewriter()
        b.span = body.function.span
        with b.function(body.function.attr) as function:
            (left, right), (top, bottom), thread = body.ends(b, 0), body.ends(b, 1), body.query(b, "global_id", 0)
            x, y, z = body.id_of(b, 0, lanes), body.id_of(b, 1, rows), body.id_of(b, 2)
            start = b.add(left, b.mul(b.and_(thread, -STRIP), lanes))
            stop = b.min(b.add(start, STRIP * lanes), right)
            is_whole = b.and_(b.eq(b.and_(b.or_(left, stop), lanes - 1), 0), b.eq(b.and_(top, rows - 1), 0))
            end = (
                b.min(b.add(y, rows), bottom) if rows > 1 else b.add(y, 1)
            )  # No thread is past the last row otherwise.
            tests = [is_whole, b.eq(b.add(y, rows), end), body.is_aligned(b), *self._tests(b, start, stop, y, z)]
            with b.when(b.not_(reduce(b.and_, tests)), cold=True):
                with (
                    b.counting(y, end) if rows > 1 else nullcontext(y) as row,
                    b.counting(b.add(start, b.and_(thread, STRIP - 1)), stop, STRIP) as column,
                ):
                    column, row, layer = (body.as_id(b, each) for each in (column, row, z))
                    body.run(b, body.function, [column], row, layer, aligned=False)
                b.exit(function)
            b.exit_if(b.le(stop, x), function)
            b.inline(self.code, [x, y, z])
        return function

    def _tests(self, b: Rewriter, start: Op, stop: Op, y: Op, z: Op) -> list[Op]:
        """Return the conditions on which the fast code is right for all of a strip that is made of whole tiles."""
        body, tests, copies = self.body, [], {self.first: b.sub(stop, self.lanes)}
        for value, bound, is_strict in self.limits:
            sides = (b.recompute(side, lambda op: op.name in LEAVES, copies) for side in (value, bound))
            tests.append(b.compare("lt" if is_strict else "le", *sides))
        asks_for_y = any(arg in body.ids[1] for op in walk(self._covers.body) for arg in op.args)
        for row in range(self.rows if asks_for_y else 1):
            b.map = body.at(*(b.convert(body.as_id(b, each), I64) for each in (b.add(y, row), z)))
            ends = body.as_id(b, start), b.max(stop, const(stop.type, 0))
            tests += b.inline(self._covers, [b.convert(end, I64) for end in ends])
        b.map = {}
        return tests
