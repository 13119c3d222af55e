"""Widens a body for one index into one for a run of indices. Divergent control flow becomes masks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...analysis import memory
from ...analysis.uses import count_uses
from ...ir import (
    COLD,
    COMPARISONS,
    I8,
    I16,
    I32,
    I64,
    PURE,
    VOID,
    Construct,
    Op,
    Region,
    Variable,
    const,
    receivers,
    walk,
)
from ...lazy import cached_property
from ...passes.checks import emit_checked, is_inside
from ..folds import FOLDS, fold_lanes, is_update, neutral
from ..prepare.nests import Nest
from .builder import Setting
from .clusters import find_clusters
from .collectives import across_lanes
from .gathers import GatherWidener
from .index_tests import gap_to_index, narrowest_access
from .requirements import assuring_tests
from .spreads import Scalar
from .tallies import tally_lanes
from .updates import Update, find_updates, operations_of, store_update
from .ways import has_blocks

_CHEAPER_THAN_A_TEST = 10
_NEIGHBOURHOOD, _FAR = 16, 1 << 60


@dataclass
class _Meeting:
    """Where lanes wait at a divergent label, with the values that they brought.

    Some values of a loop's exit are `shared` with its next trip, in which the lanes that have left keep what they had.
    """

    arrived: Variable
    values: list[Variable]
    is_empty: bool
    shared: set[Variable] = field(default_factory=set)


def widen(body: Construct, setting: Setting) -> tuple[Construct, int]:
    """Return a function of the first index, with vectors for results, and what that index must be a multiple of."""
    widener = _Widener(body, setting)
    return widener.run(), widener.period


def _is_cheap(region: Region) -> bool:
    for count, op in enumerate(walk(region)):
        if count > _CHEAPER_THAN_A_TEST or (op.name not in PURE and op.name not in ("exit", "if", "block")):
            return False
    return True


class _Widener(GatherWidener):
    def __init__(self, body: Construct, setting: Setting) -> None:
        super().__init__(body, setting)
        self.meetings: dict[tuple[str, Op], _Meeting] = {}
        self.nests: dict[Op, Nest] = {nest.loop: nest for nest in setting.nests}
        self.skips: list[Op] = []  # Where to go when no lane is left in a divergent region.

    def run(self) -> Construct:
        body = self.body
        with self.function(body.attr) as function:
            self.first = function.add_param(I64, body.params[0].range)
            if self.first.range == (0, self.lanes - 1) and self.setting.step == 1 and self.setting.is_whole:
                self.first = const(I64, 0)  # The run is just one vector.
            lane = const(I64.vector(self.lanes), range(self.lanes))
            self.map.update(
                zip(
                    body.params,
                    (self.add(self.splat(self.first, lane.type), self.mul(lane, self.setting.step)), lane),
                    strict=False,
                )
            )
            self.varying.update(body.results)
            self._construct_of(body, "block")
            self.exit(function, [self.map[result] for result in body.results])
        for result in body.results:
            function.add_result(self.type_of(result))
        return function

    def _region(self, region: Region) -> None:
        updates = find_updates(region, self.spreads, self.setting.target)
        clusters = find_clusters(region, self.spreads, updates)
        for position, op in enumerate(region):
            if not self.reachable:
                return
            self.span = op.span
            if op in self.nests and not self.mask:
                self._nest(self.nests[op])
            elif op in updates:
                self._update(updates[op], op)
            elif isinstance(op, Construct):
                self._construct_of(op, op.name)
                is_narrower = op in self.divergence.divergent and op in self.divergence.leaky
                if is_narrower and not _is_cheap(region[position + 1 : position + _CHEAPER_THAN_A_TEST + 3]):
                    self.exit_if(self.not_(self.any(self.active())), self.skips[-1])
            elif op.name in ("exit", "continue"):
                self._jump(op)
            elif op not in clusters:
                self._operation(op)
            elif clusters[op].anchor is op:
                for early in clusters[op].early:
                    self._operation(early)
                self.widen_cluster(clusters[op])

    def _update(self, update: Update, member: Op) -> None:
        if member is update.members[-1]:
            self._region(operations_of(update))
            store_update(self, update)

    def _nest(self, nest: Nest) -> None:
        assert self.setting.run_nest
        (loop, counted, totals), joined = nest, self.setting.run_nest(self, nest)
        starts = dict(zip(loop.params, loop.args, strict=True))
        for (param, (fold, _)), vector in zip(totals.items(), joined, strict=True):
            total = self.binary(fold, self.vector(starts[param]), vector)
            self.map[param] = total if param in self.varying else self.extract(total, 0)
        self.map[counted.counter] = self.scalar(counted.trips)
        *last, way_out = counted.guard.body
        self._region(last)
        self.map.update(zip(loop.results, map(self.like, loop.results, way_out.args), strict=True))

    def _operation(self, op: Op) -> None:
        if op.name == "collective":
            self.map[op] = across_lanes(self, op)
        elif op.name == "tally":
            tally_lanes(self, op)
        elif op not in self.varying:
            args = tuple([self.scalar(arg) for arg in op.args])
            self.map[op] = (
                self.emit(op.name, op.type, args, op.attr) if op.name in PURE else self._uniform_effect(op, args)
            )
        elif found := self.spreads.pattern(op):
            self.map[op], self.period = found[0], max(self.period, found[1])
        elif op.name in COMPARISONS and (mask := self._test_of_index(op)):
            self.map[op] = mask
        elif op.name in PURE:
            self.map[op] = self.emit(op.name, self.type_of(op), tuple([self.vector(arg) for arg in op.args]), op.attr)
        elif op.name == "require":
            self._require(op)
        elif is_update(op, self._uses) and op.args[1] not in self.varying:
            self._update_once(op)
        elif is_update(op, self._uses) and op.args[0].attr.exclusive and has_blocks(self.setting.target):
            self.update_each(op)
        else:
            self.remark(f"lane by lane: this {op.name} has no vector form")
            results = self.lane_by_lane([op])
            if op.type is not VOID:
                self.map[op] = results[0]

    @cached_property
    def _narrowest_bits(self) -> int:
        return narrowest_access(walk(self.body.body), self.varying)

    def _test_of_index(self, comparison: Op) -> Op | None:
        """Compare the lane's number with a scalar, in lanes as narrow as the data that the mask will choose from."""
        index = self.body.params[0]
        if not (gap := gap_to_index(comparison, index, self.varying, self._narrowest_bits)):
            return None
        span = self.lanes * self.setting.step + _NEIGHBOURHOOD
        lane = next(lane for lane in (I8, I16, I32) if lane.bits >= min(self._narrowest_bits, 32) and lane.max >= span)
        # The taps of a filter differ by small constants, and share the rest.
        near = (gap.constant + _NEIGHBOURHOOD) % (2 * _NEIGHBOURHOOD) - _NEIGHBOURHOOD
        rest = gap.shifted(-near).build(self, value=lambda term: self.first if term is index else self.scalar(term))
        shared = self.splat(self.convert(self.clamp(rest, -span, span), lane), self.mask_type)
        offsets = [-gap.terms[index] * self.setting.step * number - near for number in range(self.lanes)]
        return self.compare(comparison.name, const(shared.type, offsets), shared)

    @cached_property
    def _uses(self) -> Counter[Op]:
        return count_uses(walk(self.body.body))

    def _update_once(self, atomic: Op) -> None:
        self.remark("the lanes all update one place, so they are folded first")
        fold, values = FOLDS[atomic.attr[0]], self.vector(atomic.args[2])
        values = self.select(self.active(), values, neutral(fold, values.type))
        self._uniform_effect(atomic, (*map(self.scalar, atomic.args[:2]), fold_lanes(self, fold, values)))

    def _require(self, op: Op) -> None:
        if not (spread := assuring_tests(self.spreads, op.args[0])):
            fails = self.any(self.active(self.not_(self.vector(op.args[0]))))
            if not self.gives_up_unless(self.not_(fails), [op]):
                with self.when(fails, cold=True):
                    self.lane_by_lane([op])
            return

        def check(at: Scalar, work_item: Sequence[Op]) -> list[Op]:
            emit_checked(self, op, tuple([at(arg) for arg in op.args]), work_item)
            return []

        self.period, first = max(self.period, spread.period), self.in_lane(const(I64, 0))
        holds = self.holds(spread, first)
        if self.mask or spread.tests[1:] or not self.gives_up_unless(holds, [op]):
            with self.when(self.not_(holds), cold=True):
                self.each_lane(op.args[1:], [], check)

    def _uniform_effect(self, op: Op, args: tuple[Op, ...]) -> Op:
        """Do it once for all lanes. Under a mask, a failed check is repeated lane by lane to name a work-item."""
        is_checked = op.name == "require" or (op.name in ("load", "store", "atomic") and memory.is_checked(op))
        if not (self.mask and is_checked):
            return emit_checked(self, op, args, self.setting.work_item(self, self.first))
        if op.name == "require":
            holds = args[0]
        else:
            holds = is_inside(self, args[0].attr.size, args[1], memory.accessed_type(op).size)
        if not self.gives_up_unless(holds, [op]):
            with self.when(self.not_(holds), cold=True):
                self.lane_by_lane([op])
        return op if op.name == "require" else self.emit(op.name, op.type, args, memory.without_check(op))

    def _construct_of(self, op: Construct, name: str) -> None:
        if op not in self.divergence.divergent:
            self._uniform(op, name)
            return
        entry = self.mask
        done = self._meet("exit", op, op.results, is_empty=not any(inner.name == "loop" for inner in walk([op])))
        if name == "loop":
            self._divergent_loop(op)
        elif name == "block":
            self._masked(op.body, entry, test=False)
        else:
            condition = self.vector(op.args[0])
            masks = self.active(condition), self.active(self.not_(condition))
            if op.attr == COLD:
                # The usual arm goes first, so that only the rare one pays for blending the results.
                self._masked(op.regions[1], masks[1], test=not _is_cheap(op.regions[1]))
                with self.when(self.any(masks[0]), cold=True):
                    self._masked(op.regions[0], masks[0], test=False)
            else:
                for region, mask in zip(op.regions, masks, strict=True):
                    self._masked(region, mask, test=not _is_cheap(region))
        self.mask = self.get(done.arrived) if op in self.divergence.leaky else entry
        self.map.update(zip(op.results, map(self.get, done.values), strict=True))

    def _uniform(self, op: Construct, name: str) -> None:
        starts = [self.like(param, arg) for param, arg in zip(op.params, op.args, strict=False)]
        copy = self.open(name, [self.scalar(op.args[0])], op.attr) if name == "if" else self.open(name, starts)
        self.map[op] = copy
        self.map.update({param: copy.add_param(self.type_of(param)) for param in op.params if name == "loop"})
        self.map.update({result: copy.add_result(self.type_of(result)) for result in op.results})
        entry = self.mask
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                self._region(region)
            self.mask = entry
        self.close(copy)

    def _meet(self, kind: str, label: Op, values: list[Op], is_empty: bool) -> _Meeting:
        # The lanes that are off may hold anything, so only a value that all lanes share keeps its range.
        ranges = [None if value in self.varying else value.range for value in values]
        variables = [self.variable("value", const(self.type_of(x), 0), y) for x, y in zip(values, ranges, strict=True)]
        self.meetings[kind, label] = _Meeting(self.variable("arrived", const(self.mask_type, 0)), variables, is_empty)
        return self.meetings[kind, label]

    def _masked(self, region: Region, mask: Op | None, test: bool) -> None:
        with self.block() as skip:
            self.mask = mask
            if test:
                self.exit_if(self.not_(self.any(self.active())), skip)
            self.skips.append(skip)
            self._region(region)
            self.skips.pop()

    def _divergent_loop(self, op: Construct) -> None:
        edges = self.divergence.back_edges.get(op, [])
        again = self._meet("continue", op, op.params, is_empty=edges == op.body[-1:])
        self.set(again.arrived, self.active())
        for variable, param, start in zip(again.values, op.params, op.args, strict=True):
            self.set(variable, self.like(param, start))
        if edges == op.body[-1:]:
            self._share_results(op)
        with self.loop() as loop:
            mask = self.get(again.arrived)
            self.set(again.arrived, const(self.mask_type, 0))
            self.map.update(zip(op.params, map(self.get, again.values), strict=True))
            if edges == op.body[-1:]:
                # Every way to the back edge has just tested that a lane is left.
                self.mask = mask
                self.skips.append(loop)
                self._region(op.body)
                self.skips.pop()
            else:
                self._masked(op.body, mask, test=False)
                self.exit_if(self.not_(self.any(self.get(again.arrived))), loop)

    def _share_results(self, loop: Construct) -> None:
        """A result that is always one of the loop's parameters needs no register of its own."""
        done, again = self.meetings["exit", loop], self.meetings["continue", loop]
        exits = [op for op in walk(loop.body) if op.name == "exit" and op.attr is loop]
        for place, (value, *others) in enumerate(map(set, zip(*(op.args for op in exits), strict=True))):
            if not others and value in self.varying and value in loop.params:
                done.values[place] = again.values[loop.params.index(value)]
                done.shared.add(done.values[place])
        again.shared = done.shared

    def _jump(self, op: Op) -> None:
        label = op.attr
        targets = receivers(op)
        values = [self.like(target, arg) for target, arg in zip(targets, op.args, strict=True)]
        if label not in self.divergence.divergent:
            self.jump(op.name, self.map[label], values)
            return
        meeting = self.meetings[op.name, label]
        for variable, value in zip(meeting.values, values, strict=True):
            if variable not in meeting.shared or op.name == "continue":
                is_alone = meeting.is_empty and variable not in meeting.shared
                self.set(variable, value if is_alone else self.select(self.active(), value, self.get(variable)))
        self.set(meeting.arrived, self.or_(self.get(meeting.arrived), self.active()))
        meeting.is_empty = False
        if self.divergence.back_edges.get(label) == [op] == label.body[-1:]:
            self.continue_(self.skips[-1])
        else:
            self.exit(self.skips[-1])
