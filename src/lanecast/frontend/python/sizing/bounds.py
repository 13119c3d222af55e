"""The range of every integer in a function, through branches and loops."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ....analysis.ranges import union
from ....ir import BOOL, I32, I64, PURE, U8, U16, U64, Construct, Op, Range, Region, incoming, jumps_by_label, walk
from ..integers import ENDLESS, INT, contains, infer, is_bounded, overlap, with_open_ends
from ..values import Counter

Facts = dict[Op, Range]  # Ranges that hold at one place, and are tighter than those that hold everywhere.

_MOST_STEPS = 1 << 55  # A work-item would need a year to take more.
_TRIPS_FOLLOWED = 512
_BUDGET = 60_000  # Operations visited. After that, what a loop changes is taken to be unbounded.
_MILESTONES = U8.max, U16.max, I32.max, 1 << 47, I64.max, U64.max, ENDLESS


class _Arrival(NamedTuple):
    values: list[Range]
    facts: Facts


class _Drift(NamedTuple):
    """A value is a loop's parameter plus `moved`, in steps of at most `step`; or else it is in `restarted`."""

    moved: Range = 0, 0
    step: int = 0
    restarted: Range | None = None

    def plus(self, amount: Range, step: int) -> "_Drift":
        restarted = self.restarted and _sum(self.restarted, amount)
        return _Drift(_sum(self.moved, amount), max(self.step, step), restarted)

    def over(self, trips: int) -> Range:
        most = _MOST_STEPS * self.step
        return max(min(self.moved[0], 0) * trips, -most), min(max(self.moved[1], 0) * trips, most)


def _sum(one: Range, other: Range) -> Range:
    return one[0] + other[0], one[1] + other[1]


def _shared(all_facts: list[Facts]) -> Facts:
    first, *others = all_facts
    return {op: union(values, *(o[op] for o in others)) for op, values in first.items() if all(op in o for o in others)}


def _words(values: Range) -> int:
    return max(values[1], ~values[0]).bit_length() // 32


def _widened(old: Range, new: Range) -> Range:
    low = old[0] if new[0] >= old[0] else 0 if new[0] >= 0 else next(~m for m in _MILESTONES if ~m <= new[0])
    return low, old[1] if new[1] <= old[1] else next(m for m in _MILESTONES if m >= new[1])


class Bounds:
    """`given` narrows the ranges of some parameters and ids."""

    def __init__(self, function: Construct, counters: Mapping[Op, Counter], given: Mapping[Op, Range]) -> None:
        self.counters, self.jumps = counters, jumps_by_label(function.body)
        self.indices = {counter.index: counter for counter in counters.values()}
        self.found: Facts = dict(given)
        self.facts: Facts = {}
        self.arrivals: dict[Op, _Arrival] = {}
        self.implied: dict[tuple[Op, bool], Facts] = {}  # By a construct's result, and its truth.
        self.drifts: dict[Op, _Drift | None] = {}
        self.budget = _BUDGET
        self._region(function.body)
        self.facts = {}

    def __getitem__(self, op: Op) -> Range:
        return self.facts.get(op) or self.found.get(op, op.range)

    def _everywhere(self, op: Op) -> Range:
        return self.found.get(op, op.range)

    def _region(self, region: Region) -> None:
        self.budget -= len(region)
        for op in region:
            if op.name in ("exit", "continue"):
                self.arrivals[op] = _Arrival([self[arg] for arg in op.args], self.facts)
            elif op.name == "require" and op.attr.kind != "index":  # `checks="none"` leaves those out.
                self.facts = dict(self.facts)
                self._assume(op.args[0], True)
            elif op.name in ("block", "if", "loop") and isinstance(op, Construct):
                self._construct(op)
            elif counter := self.indices.get(op):
                self.found[op] = counter.values(self.__getitem__)
            elif op.type is INT or (op.name in PURE and op.type.is_int):
                values = infer(op, [self[arg] for arg in op.args])
                self.found[op] = overlap(values, op.range) or values

    def _construct(self, construct: Construct) -> None:
        before = self.facts
        if construct.name == "loop":
            self._loop(construct)
        for arm, region in enumerate(construct.regions if construct.name != "loop" else []):
            self.facts = dict(before)
            if construct.name == "if":
                self._assume(construct.args[0], not arm)
            self._region(region)
        exits = self._jumps_to(construct, "exit")
        for index, result in enumerate(construct.results if exits else []):
            self.found[result] = union(*(self.arrivals[exit].values[index] for exit in exits))
            for truth in (False, True) if result.type is BOOL else ():
                ways = [exit for exit in exits if truth in self.arrivals[exit].values[index]]
                outcomes = [self._given(self.arrivals[way].facts, way.args[index], truth) for way in ways]
                self.implied[result, truth] = _shared(outcomes) if outcomes else {}
        self.facts = _shared([self.arrivals[exit].facts for exit in exits]) if exits else before

    def _jumps_to(self, label: Op, name: str) -> list[Op]:
        return [jump for jump in self.jumps.get(label, ()) if jump.name == name]

    # What a condition tells

    def _given(self, facts: Facts, condition: Op, truth: bool) -> Facts:
        self.facts = dict(facts)
        self._assume(condition, truth)
        return self.facts

    def _assume(self, condition: Op, truth: bool, depth: int = 16) -> None:
        name, args = condition.name, condition.args
        for op, values in self.implied.get((condition, truth), {}).items():
            self._tighten(op, values)
        if depth and (name == ("and" if truth else "or") or (name == "xor" and args[1].constant == 1)):
            for arg in args:
                self._assume(arg, truth != (name == "xor"), depth - 1)
        elif name in ("lt", "le") and args[0].type.is_int:
            (low, high), gap = args if truth else args[::-1], (name == "lt") == truth
            self._tighten(low, with_open_ends((INT.min, self[high][1] - gap)))
            self._tighten(high, with_open_ends((self[low][0] + gap, INT.max)))
        elif name == ("eq" if truth else "ne") and args[0].type.is_int:
            self._tighten(args[0], self[args[1]])
            self._tighten(args[1], self[args[0]])

    def _tighten(self, op: Op, values: Range) -> None:
        if (tighter := overlap(self[op], values)) and tighter != self[op]:
            self.facts[op] = tighter
            if op.resizes and op.type.holds(self[op.args[0]]):
                self._tighten(op.args[0], tighter)

    # Loops

    def _trips(self, loop: Op) -> int:
        counter = self.counters.get(loop)
        return counter.most_trips(self._everywhere) if counter else _MOST_STEPS

    def _loop(self, loop: Construct) -> None:
        """The ranges of its parameters grow until no trip leaves them. A later visit starts from those."""
        before, trips = self.facts, self._trips(loop)
        starts = {param: self[arg] for param, arg in zip(loop.params, loop.args, strict=True) if param.type is INT}
        for param, start in starts.items():
            values = union(self._after_drift(param, start, trips) or start, self.found.get(param, start))
            self.found[param] = values if self.budget > 0 else with_open_ends(INT.range)
        visits = 0
        while not self._holds(reached := self._trip(loop, before, starts, trips)):
            for param, values in reached.items():
                if not contains(old := self.found[param], values):
                    values = union(old, self._after_drift(param, starts[param], trips) or values)
                    is_early = visits < 1 + 2 * bool(self.drifts[param])
                    self.found[param] = values if is_early else with_open_ends(_widened(old, values))
            visits += 1
        if self.budget <= 0:
            return
        if trips <= _TRIPS_FOLLOWED and not all(map(is_bounded, reached.values())):
            reached = self._follow(loop, before, starts, trips) or reached
            self.found.update(reached)
        elif any(_words(values) < _words(self.found[param]) or visits for param, values in reached.items()):
            self.found.update(reached)
        else:
            return
        self._trip(loop, before, starts, trips)

    def _holds(self, reached: Facts) -> bool:
        return all(contains(self.found[param], values) for param, values in reached.items())

    def _trip(self, loop: Construct, before: Facts, starts: Facts, trips: int) -> Facts:
        """Visit the body, and return all that the parameters may be, if they are now as `found` says."""
        self.facts = dict(before)
        self._region(loop.body)
        edges, reached = self._jumps_to(loop, "continue"), {}
        for index, param in enumerate(loop.params):
            if start := starts.get(param):
                self.drifts[param] = self._either([edge.args[index] for edge in edges], param, {})
                values = union(start, *(self.arrivals[edge].values[index] for edge in edges))
                reached[param] = overlap(values, self._after_drift(param, start, trips) or values) or values
        return reached

    def _follow(self, loop: Construct, before: Facts, starts: Facts, trips: int) -> Facts | None:
        """Go trip by trip, as for a product of a few factors. Return None if that takes too long."""
        inner = [op for op in walk(loop.body) if op.name == "loop" and isinstance(op, Construct)]
        reached = starts
        for _ in range(trips):
            if not all(map(is_bounded, reached.values())):
                return None
            for param in (param for other in inner for param in other.params):
                self.found.pop(param, None)
            self.found.update(reached)
            reached = self._trip(loop, before, starts, trips)
            if self.budget <= 0:
                return None
            if self._holds(reached):
                break
        return reached

    def _after_drift(self, param: Op, start: Range, trips: int) -> Range | None:
        if not (drift := self.drifts.get(param)):
            return None
        return with_open_ends(_sum(union(start, drift.restarted or start), drift.over(trips)))

    def _either(self, ways: Iterable[Op], param: Op, known: dict[Op, _Drift | None]) -> _Drift | None:
        drifts = {way: self._drift(way, param, known) for way in ways}
        if not (moving := list(filter(None, drifts.values()))):
            return None
        restarts = [drift.restarted if drift else self._everywhere(way) for way, drift in drifts.items()]
        restarted = union(*filter(None, restarts)) if any(restarts) else None
        return _Drift(union(*(drift.moved for drift in moving)), max(drift.step for drift in moving), restarted)

    def _drift(self, op: Op, param: Op, known: dict[Op, _Drift | None]) -> _Drift | None:
        """Return None unless the value comes from the parameter by sums, on some way."""
        if op is param:
            return _Drift()
        if op not in known:
            known[op] = None
            if op.serial > param.serial and op.type is INT:
                known[op] = self._new_drift(op, param, known)
        return known[op]

    def _new_drift(self, op: Op, param: Op, known: dict[Op, _Drift | None]) -> _Drift | None:
        if op.name in ("result", "select"):
            return self._either(op.args[1:] or incoming(op, self.jumps), param, known)
        if op.name == "param" and op.attr is not param.attr and (own := self.drifts.get(op)):
            drift = self._drift(incoming(op, self.jumps)[-1], param, known)
            if drift and own.restarted:
                drift = drift._replace(restarted=union(own.restarted, drift.restarted or own.restarted))
            return drift and drift.plus(own.over(self._trips(op.attr)), own.step)
        for moving, amount in {"add": [op.args, op.args[::-1]], "sub": [op.args]}.get(op.name, ()):
            if drift := self._drift(moving, param, known):
                low, high = self._everywhere(amount)
                return drift.plus((low, high) if op.name == "add" else (-high, -low), max(-low, high))
        return None
