"""The code of a plan in which several threads of a warp are a team, and run one work-item together.

That suits a work-item that sums a long row of integers. Alone, each thread would read its own row, far from its
neighbours'. A team reads one row side by side, and adds up its parts at the end. All its threads compute whatever
else there is, and the first makes the stores.
"""

from collections.abc import Iterable

from ...analysis import memory, uses
from ...analysis.affine import Steps
from ...builtins.collectives import Collective
from ...ir import I32, I64, PURE, Builder, Construct, Op, Rewriter, const, item, walk
from ...passes.promote import promote_variables
from ...passes.simplify import simplify
from ...passes.wide_accesses import WIDEST_ACCESS, merge_accesses
from ..folds import neutral
from ..prepare.counted_loops import count_loops
from ..prepare.inner_loops import InnerLoop, as_inner_loop
from .bodies import Body
from .side_by_side import side_by_side


class Teams:
    """`loops` are those of the named ones that a team can share. `setup` computes whether counting them `holds`."""

    def __init__(self, body: Body, names: Iterable[str]) -> None:
        self.body, self.setup, names = body, Builder(body.function.span), set(names)
        self.counted, self.holds = count_loops(self.setup, body.function)
        found = (as_inner_loop(op) for op in walk(self.counted.body) if str(op.span) in names)
        self.loops = [inner for inner in found if inner and self._can_share(inner)] if self._agree() else []

    def _agree(self) -> bool:
        """Return whether the threads are sure to take one path, though only the first of them writes."""
        ops = list(walk(self.counted.body))
        steering = [op.args[:2] if op.name in ("store", "atomic") else op.args for op in ops if op.name not in PURE]
        used = uses.sources(arg for args in steering for arg in args)
        counts = uses.count_uses(ops)
        return not any((op.name == "atomic" and counts[op]) or (op in used and _may_change(op)) for op in ops)

    def _can_share(self, inner: InnerLoop) -> bool:
        """A thread that faults leaves its team, whose totals then mean nothing, and so must not decide an address."""
        ops = list(walk(inner.body.body))
        may_fault = any(op.name == "require" or (op.name == "load" and op.attr) for op in ops)
        steers = not uses.addressing(self.counted.body).isdisjoint(inner.folds)
        return (
            bool(inner.folds)
            and not memory.written(ops)
            and not any(map(_may_change, ops))
            and not (may_fault and steers)
        )

    def trips_at_once(self, inner: InnerLoop) -> int:
        """Return how many trips make the widest access. Checks would stand between them."""
        steps, ops = Steps(inner.body.params[0]), list(walk(inner.body.body))
        if any(op.name == "require" or (op.name == "load" and op.attr) for op in ops):
            return 1
        paces = (abs(steps.of(op.args[1]) or WIDEST_ACCESS) for op in ops if op.name == "load")
        pace = min(paces, default=WIDEST_ACCESS)
        return WIDEST_ACCESS // min(pace & -pace, WIDEST_ACCESS)

    def function(self, size: int, alignment: int) -> Construct:
        body, b = self.body, Rewriter()
        b.span = body.function.span
        with b.function(body.function.attr) as function:
            thread, (left, right) = item("global_id", 0), body.ends(b, 0)  # There may be more of these than work-items.
            member, x = b.convert(b.and_(thread, size - 1), I32), b.add(left, b.convert(b.div(thread, size), body.type))
            b.exit_if(b.le(right, x), function)
            x, y, z = (b.convert(body.as_id(b, each), I64) for each in (x, body.id_of(b, 1), body.id_of(b, 2)))
            b.map = body.at(y, z)
            b.copy_region(self.setup.ops)
            with b.when(b.not_(b.and_(b.value(self.holds), body.is_aligned(b))), cold=True):
                with b.when(b.eq(member, 0)):
                    body.run(b, body.function, [x], y, z, aligned=False)
                b.exit(function)
            blocks = {inner.loop: (inner, self._shared(inner, member, size)) for inner in self.loops}
            body.run(b, _Sharer(blocks, member).run(self.counted), [x], y, z, aligned=True)
        return merge_accesses(simplify(promote_variables(function), restructure=False), alignment)

    def _shared(self, inner: InnerLoop, member: Op, size: int) -> Construct:
        """Return a block that runs a loop's trips, and gives its totals."""
        b, count, folds = Builder(inner.loop.span), self.trips_at_once(inner), list(inner.folds.values())
        with b.block() as block:
            totals = [b.variable(fold, neutral(fold, param.type)) for param, fold in inner.folds.items()]
            type = I32 if inner.counted.trips.range[1] < I32.max - size else I64
            trips, first = b.convert(inner.counted.trips, type), b.convert(member, type)
            passes = [(count, first, b.div(trips, count)), (1, b.add(b.and_(trips, -count), first), trips)]
            for each, start, stop in passes[: 1 + (count > 1)]:
                with b.counting(start, stop, size, (0, stop.range[1] + size)) as index:
                    indices = [b.add(b.mul(b.convert(index, I64), each), const(I64, n)) for n in range(each)]
                    parts = side_by_side(b, inner.body, indices, {}, folds=folds)
                    for total, part in zip(totals, parts, strict=True):
                        b.set(total, b.binary(total.name, b.get(total), part))
            ways = [Collective("reduce", operation=fold, width=size) for fold in folds]
            b.exit(block, [b.emit("collective", x.type, (b.get(x),), how) for x, how in zip(totals, ways, strict=True)])
        for total in totals:
            block.add_result(total.type)
        return block


def _may_change(op: Op) -> bool:
    return op.name == "load" and not op.args[0].attr.frozen


class _Sharer(Rewriter):
    """Puts in place of each loop the block that shares its trips, and leaves the stores to the first thread."""

    def __init__(self, blocks: dict[Construct, tuple[InnerLoop, Construct]], member: Op) -> None:
        super().__init__()
        self.blocks, self.member = blocks, member

    def copy_construct(self, op: Construct) -> None:
        if op not in self.blocks:
            return super().copy_construct(op)
        inner, block = self.blocks[op]
        self.bind(op.params, self.values(op.args))
        super().copy_construct(block)
        for (param, fold), total in zip(inner.folds.items(), self.values(block.results), strict=True):
            self.map[param] = self.binary(fold, self.map[param], total)
        self.map[inner.counted.counter] = self.value(inner.counted.trips)
        *last, way_out = inner.counted.guard.body
        self.copy_region(last)
        self.bind(op.results, self.values(way_out.args))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name not in ("store", "atomic"):
            return super().rewrite(op, args)
        with self.when(self.eq(self.member, 0)):
            return super().rewrite(op, args)
