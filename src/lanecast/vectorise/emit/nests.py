"""Emits nests of loops whose innermost ones have plans of their own.

A total stays a vector of parts through the whole nest. Where several work-items run the nest together, the parts of
all their totals are folded at once, and give one vector.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ...analysis.divergence import Divergence
from ...analysis.loops import defined_in
from ...ir import I64, LEAVES, Builder, Construct, Op, Rewriter, const, walk
from ...passes.algebra import ALGEBRA
from ...passes.checks import emit_checked
from ...passes.numbering import Numbering
from ...passes.simplify import simplify
from ...targets import Target
from ..folds import FOLDS, as_parts, fold_each, fold_lanes, neutral, parts_type
from ..prepare.inner_loops import InnerLoop, as_inner_loop, interior_for_all
from ..prepare.interior import Interior, Specialiser
from ..prepare.jam import Jammer
from ..prepare.nests import Nest, as_nest
from ..prepare.runs import WorkItem
from ..prepare.solver import covers
from .builder import LaneBuilder
from .spreads import Scalar


class LoopReplacer(Rewriter):
    """Puts in place of each innermost loop the block that runs its trips, and gives its totals as parts."""

    def __init__(self, target: Target, blocks: Mapping[Op, Construct]) -> None:
        super().__init__()
        self.target, self.blocks = target, blocks
        self.in_parts: set[Op] = set()

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op in self.in_parts:
            return self._joined(op.name, *args)
        return super().rewrite(op, args)

    def _joined(self, name: str, *values: Op) -> Op:
        type = parts_type(values[0].type.lane, self.target)
        return self.binary(name, *(as_parts(self, FOLDS[name], value, type) for value in values))

    def copy_construct(self, op: Construct) -> None:
        has_parts = not self.in_parts.isdisjoint(op.results) or any(inner in self.blocks for inner in walk([op]))
        if not has_parts or not (nest := as_nest(op)):
            return super().copy_construct(op)
        starts, way_out = dict(zip(op.params, self.values(op.args), strict=True)), nest.counted.guard.body
        results = dict(zip(way_out[-1].args, op.results, strict=True))
        for (param, (fold, _)), parts in zip(nest.totals.items(), self.parts(nest), strict=True):
            if results.get(param) in self.in_parts:
                self.map[param] = self._joined(fold, starts[param], parts)
            else:
                self.map[param] = self.binary(fold, starts[param], fold_lanes(self, fold, parts))
        self.map[nest.counted.counter] = self.value(nest.counted.trips)
        self.copy_region(way_out[:-1])
        self.bind(op.results, self.values(way_out[-1].args))

    def parts(self, nest: Nest) -> Sequence[Op]:
        """Run a nest, and return what it joins to each of its totals."""
        loop, counted, totals = nest
        if block := self.blocks.get(loop):
            Rewriter.copy_construct(self, block)
            return self.values(block.results)
        starts = [neutral(fold, parts_type(param.type, self.target)) for param, (fold, _) in totals.items()]
        copy = self.open("loop", [const(I64, 0), *starts], loop.attr)
        counter = self.map[counted.counter] = copy.add_param(I64, counted.counter.range)
        self.bind(list(totals), carried := [copy.add_param(start.type) for start in starts])
        self.in_parts.update(*(path for _, path in totals.values()))
        following = dict(zip(loop.params, loop.body[-1].args, strict=True))
        with self.inside(copy):
            with self.when(self.le(self.value(counted.trips), counter)):
                self.exit(copy, carried)
            self.copy_region(counted.region)
            self.continue_(copy, [self.add(counter, 1), *(self.value(following[param]) for param in totals)])
        self.close(copy)
        return [copy.add_result(start.type) for start in starts]


BlockOf = Callable[[InnerLoop, WorkItem], Construct]


def nest_in_lanes(b: LaneBuilder, nest: Nest, block_of: BlockOf) -> list[Op]:
    """Run a nest for each lane's work-item, and return what it joins to each of the totals, in all the lanes."""
    interior = interior_for_all(nest)
    if interior and interior.settled_checks:
        is_tested = b.setting.may_repeat and b.gives_up_unless(_all_inside(b, nest, interior), [nest.loop])
        interior = interior if is_tested else None
    alone = _from_nothing(nest, Specialiser(interior) if interior and interior.settled_checks else Rewriter())
    own, used = defined_in(alone), (arg for op in walk(alone.body) for arg in op.args)
    operands = [value for value in dict.fromkeys(used) if value not in own and value.name not in LEAVES]
    folds = [fold for fold, _ in nest.totals.values()]
    run = partial(_run_together, b, alone, folds, operands, block_of)
    if interior:
        lanes = [partial(_in_lane, b, lane) for lane in range(b.lanes)]
        return [fold_each(b, fold, parts) for fold, parts in zip(folds, run(lanes, ()), strict=True)]

    def in_turn(at: Scalar, work_item: Sequence[Op]) -> list[Op]:
        return [fold_lanes(b, fold, parts) for fold, (parts,) in zip(folds, run([at], work_item), strict=True)]

    return b.each_lane(operands, [param.type for param in nest.totals], in_turn)


def _in_lane(b: LaneBuilder, lane: int, value: Op) -> Op:
    return b.in_lane(const(I64, lane))(value) if b.spreads.is_even(value) else b.extract(b.vector(value), lane)


def _all_inside(b: LaneBuilder, nest: Nest, interior: Interior) -> Op:
    """Test, for all the lanes at once, that no trip of a nest can fault."""
    scalars = Numbering(ALGEBRA)
    holds = covers(scalars, interior, const(I64, 0), nest.counted.trips, b.varying)
    for op in scalars.ops:
        b.varying.update([op] * (not b.varying.isdisjoint(op.args)))
        b.map[op] = b.emit(op.name, b.type_of(op), tuple([b.like(op, arg) for arg in op.args]), op.attr)
    return b.all(b.like(holds, holds))


def _run_together(
    b: LaneBuilder,
    alone: Construct,
    folds: Sequence[str],
    operands: Sequence[Op],
    block_of: BlockOf,
    lanes: Sequence[Scalar],
    work_item: Sequence[Op],
) -> list[list[Op]]:
    """Run a nest for some lanes. Return, for each total, the parts that each lane has found."""
    args, maps = list[Op](), [dict[Op, Op]() for _ in lanes]
    jammer = Jammer(Divergence(alone, b.varying.intersection(operands).union(alone.results)), maps)
    with jammer.function("nest") as together:
        jammer.map[alone] = together
        for operand in operands:
            for at, own in zip(lanes, maps, strict=True):
                if own is maps[0] or operand in b.varying:
                    args.append(at(operand))
                    together.add_param(operand.type, operand.range)
                own[operand] = together.params[-1]
        jammer.jam(alone.body)
    for result in alone.results:
        for _ in lanes:
            together.add_result(result.type)
    together = simplify(together, restructure=False)
    inner_loops = filter(None, map(as_inner_loop, walk(together.body)))
    blocks: dict[Op, Construct] = {inner.loop: block_of(inner, lambda _b, _trip: work_item) for inner in inner_loops}
    replacer = _PartsReturner(b.setting.target, blocks, work_item)
    replacer.bind(together.params, args)
    parts = replacer.returned(b, together, [fold for fold in folds for _ in lanes])
    return [parts[at : at + len(lanes)] for at in range(0, len(parts), len(lanes))]


def _from_nothing(nest: Nest, maker: Rewriter) -> Construct:
    """Return a function that runs a nest with its totals starting from nothing, and returns them."""
    loop, counted, totals = nest
    maker.span = loop.span
    with maker.function("nest") as function:
        maker.copy_construct(loop)
        copy = maker.map[loop]
        assert isinstance(copy, Construct)
        copy.args = tuple([neutral(totals[p].fold, p.type) if p in totals else const(I64, 0) for p in loop.params])
        guard = maker.map[counted.guard]
        assert isinstance(guard, Construct)
        guard.body[-1].args, copy.results = maker.values(list(totals)), []
        maker.exit(function, [copy.add_result(param.type) for param in totals])
    for param in totals:
        function.add_result(param.type)
    return function


class _PartsReturner(LoopReplacer):
    def __init__(self, target: Target, blocks: Mapping[Op, Construct], work_item: Sequence[Op]) -> None:
        super().__init__(target, blocks)
        self.work_item = work_item

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return super().rewrite(op, args) if op in self.in_parts else emit_checked(self, op, args, self.work_item)

    def returned(self, b: Builder, function: Construct, folds: Sequence[str]) -> list[Op]:
        """Copy a function that is one nest into another builder's code, and return its results as parts."""
        self.ops, self.span, results = b.ops, b.span, function.body[-1].args
        self.in_parts.update(results)
        self.copy_region(function.body[:-1])
        types = (parts_type(result.type, self.target) for result in results)
        return [as_parts(self, *each) for each in zip(folds, self.values(results), types, strict=True)]
