"""Offers the planner a tile: a run whose body does the same place in several rows.

The rows share their loads and their loops, and a column of them can be read or written as one block. A tile is only
fast code. The ordinary run of one row does the borders, the rows that are left over, and whatever would fault.
"""

from collections.abc import Callable, Sequence
from functools import reduce

from ...analysis import memory, uses
from ...analysis.affine import Steps
from ...analysis.divergence import Divergence
from ...analysis.linear import linear
from ...ir import BOOL, COMPARISONS, I64, PURE, Builder, Construct, Op, Region, Variable, const, walk
from ...lazy import cached_property
from ...passes.simplify import simplify
from ..emit.ways import Way
from ..plan.gains import gain_from_columns
from ..plan.search import Choice
from ..prepare.inner_loops import is_plain
from ..prepare.jam import Jammer
from ..prepare.runs import Covered, Run
from ..prepare.trim import Extent
from ..transposes import BLOCK_BYTES

_ROWS_THAT_SHARE = 4
_MOST_OPERATIONS = 1400
_WEIGHT_OF_A_LOAD, _WEIGHT_OF_A_LOOP = 3, 16
Tiled = tuple[Covered, Construct]  # A tile, and the block that runs it.


def with_tile(b: Builder, tile: Tiled, has_room: Op, start: Op, stop: Op, rest: Callable[[Op, Op, Op], None]) -> Op:
    """Run a tile if it has room, and return the rows that are done: its own, or else one.

    `rest` runs what the tile leaves. It gets the number of a row, counted from the first, and the ends of a stretch.
    """
    (rows, low, high), block = tile
    count = b.select(has_room, const(I64, rows), 1)
    b.set(low, stop)
    b.set(high, stop)
    with b.when(has_room):
        b.append(block)
    is_done = b.and_(b.le(b.get(low), start), b.le(stop, b.get(high)))
    with b.counting(const(I64, 0), b.select(is_done, 0, b.mul(count, 2)), 1, (0, 2 * rows)) as side:
        is_left = b.eq(b.and_(side, 1), 0)
        since, until = b.select(is_left, start, b.get(high)), b.select(is_left, b.get(low), stop)
        with b.when(b.lt(since, until)):
            rest(b.shr(side, 1), since, until)
    return count


class _RowJammer(Jammer):
    """Counts the rows in the type that the kernel uses, so that `y + 1` of one row is seen to be `y` of the next."""

    def __init__(self, divergence: Divergence, row: Op, rows: int) -> None:
        super().__init__(divergence, [{} for _ in range(rows)])
        self.row = row

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.resizes and op.args[0] is self.row and not op.attr.saturate:
            return self.add(self.convert(self.row, op.type), self.convert(args[0].args[1], op.type))
        return super().rewrite(op, args)


class Tiler:
    """`body` does one work-item, in the row that has the number `row`."""

    def __init__(self, body: Construct, row: Op) -> None:
        self.body, self.row, self.ops = body, row, list(walk(body.body))
        self.rows = 2

    @cached_property
    def _tests_of_the_row(self) -> list[Op]:
        """The comparisons that steer branches, and whose outcome changes at only a few rows, such as `y < height`."""
        changing = Divergence(self.body, self.body.params, lambda op: op.name not in PURE).varying
        by_row = Divergence(self.body, [self.row]).varying
        steering = uses.sources(op.args[0] for op in self.ops if op.name == "if")
        return [
            op
            for op in self.ops
            if op.name in COMPARISONS and op in steering and op in by_row and op.args[0].type.is_int
            if not any(value in changing or value.name in ("param", "result") for value in uses.sources([op]))
            if all(by_row.intersection(linear(side).terms) <= {self.row} for side in op.args)
        ]

    @cached_property
    def _divergence(self) -> Divergence:
        def may_change(op: Op) -> bool:
            return op.name == "load" and not op.args[0].attr.frozen

        return Divergence(self.body, [self.row], may_change, alike=set(self._tests_of_the_row))

    def saves(self, best: Choice) -> float:
        """Choose the number of rows, and guess the share of the best price so far that they would save."""
        plan, candidates = best.offer.plan, best.candidates
        if not self._is_possible():
            return -1
        if plan.lanes == 1 or plan.inner_loops or plan.joins:
            return 0
        profile = candidates.profile(candidates.form(plan).body, plan.lanes * plan.splits)
        if gain_from_columns(profile).share:
            return 0
        rows = self._rows_in_a_block() if Way.RECORDS in profile.ways.values() else 0
        if 0 < rows * len(self.ops) <= _MOST_OPERATIONS:
            self.rows = rows
            return 1
        pair, alone = self._jammed(2), _work(self.body)
        if len(self.ops) + (_ROWS_THAT_SHARE - 1) * (len(list(walk(pair.body))) - len(self.ops)) <= _MOST_OPERATIONS:
            self.rows = _ROWS_THAT_SHARE
        shared, price = max(2 - _work(pair) / alone, 0) if alone else 0, best.offer.price
        # Rows that share work also share the cost of starting a row.
        return (1 - 1 / self.rows) * (shared + bool(shared) * price.setup / price.total)

    def _is_possible(self) -> bool:
        if len(self.ops) > _MOST_OPERATIONS or not is_plain(self.body.body, loops=True):
            return False
        has_private = any(buffer.space == "private" for buffer in memory.buffers(self.body.body))
        return not has_private and self._divergence.divergent.isdisjoint(self._divergence.leaky)

    def _rows_in_a_block(self) -> int:
        """Return the most rows that fill a block, of the accesses whose elements lie one below the other."""
        steps, accesses = Steps(self.row), (op for op in self.ops if op.name in ("load", "store"))
        sizes = ((memory.accessed_type(op).size, steps.of(op.args[1])) for op in accesses)
        return max(
            (BLOCK_BYTES // size for size, step in sizes if step in (size, -size) and size < BLOCK_BYTES), default=0
        )

    def _jammed(self, rows: int) -> Construct:
        jammer = _RowJammer(self._divergence, self.row, rows)
        jammer.span, index = self.body.span, self.body.params[0]
        with jammer.function(self.body.attr) as jammed:
            jammer.map[self.body], place = jammed, jammed.add_param(index.type, index.range)
            for number, own in enumerate(jammer.maps):
                own.update({index: place, self.row: jammer.add(self.row, number)})
            jammer.jam(self.body.body)
        return simplify(jammed, restructure=False)

    def run(self, setup: Builder, start: Op, stop: Op, along: str, lengths: Sequence[int], divisions: int = 0) -> Run:
        """Return the run of the tile. It is empty unless all its rows pass the same tests of the row's number."""
        reach = 0, self.body.params[0].range[1] + 1
        extent = Extent(start, setup.select(self._all_agree(setup), stop, start))
        if extent.stop.constant is None:
            extent.stop.range = reach
        covered = Covered(self.rows, *(Variable(name, I64, reach) for name in ("low", "high")))
        body = self._jammed(self.rows)
        return Run(
            body, extent, lambda _b, _at: (), along, lengths, setup.ops, is_row=True, tile=covered, divisions=divisions
        )

    def _all_agree(self, b: Builder) -> Op:
        own, tests = set(self.ops), self._tests_of_the_row
        outcomes = []
        for number in range(self.rows if tests else 1):
            copies = {self.row: b.add(self.row, number)}
            outcomes.append([b.recompute(test, lambda op: op not in own, copies) for test in tests])
        agreements = (b.eq(first, other) for first, *others in zip(*outcomes, strict=True) for other in others)
        return reduce(b.and_, agreements, const(BOOL, 1))


def _work(body: Construct) -> float:
    """Count the operations on data and on floats. The others are on addresses, and mostly leave the loop."""
    data = Divergence(body, (), lambda op: op.name == "load" or op.type.is_float).varying

    def within(region: Region) -> float:
        total = 0.0
        for op in region:
            if isinstance(op, Construct):
                total += sum(map(within, op.regions)) * (_WEIGHT_OF_A_LOOP if op.name == "loop" else 1)
            elif op in data and not op.resizes:
                total += _WEIGHT_OF_A_LOAD if op.name == "load" else 1
        return total

    return within(body.body)
