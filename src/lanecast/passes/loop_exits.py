"""Gives one counter and one test to a loop that is left when any of several counts is reached, or a computed one is.

Examples are `for (i = 0; i < n; i++) { if (first + i >= total) break; ... }`, `n - i >= 4` and `while (--left)`.
"""

from collections.abc import Container, Sequence
from functools import reduce
from typing import NamedTuple

from ..analysis import loops
from ..analysis.linear import ring_parts
from ..ir import I64, PURE, U64, Construct, Op, Rewriter, const, walk

_NEVER = 1 << 56  # Trips. A loop that is longer would not be seen to end.
_DEPTH = 6


class _Count(NamedTuple):
    """The loop is left once `value`, which changes by `step` in each trip, is `eq`, `le` or `lt` beyond the `limit`."""

    test: Op
    value: Op
    step: int
    limit: Op
    relation: str


class _Exits(NamedTuple):
    """The first `length` operations of a loop are pure, or guards that test nothing but the `counts`."""

    counts: list[_Count]
    length: int


def merge_exits(function: Construct) -> Construct | None:
    found = {op: exits for op in walk(function.body) if isinstance(op, Construct) and (exits := _exits_of(op))}
    return _Merger(found).run(function) if found else None


def _exits_of(loop: Construct) -> _Exits | None:
    if loop.name != "loop" or not (edge := loops.back_edge(loop)):
        return None
    if any(op.name in ("barrier", "collective") for op in walk(loop.body)):
        return None  # One count would hide that those who leave early only return, and that the others stay in step.
    steps = {
        param: following.args[1].constant
        for param, following in zip(loop.params, edge.args, strict=True)
        if following.name == "add" and following.args[0] is param
    }
    changing, counts, length = set(loop.params), list[_Count](), 0
    for position, op in enumerate(loop.body):
        if op.name in PURE:
            changing.update(() if changing.isdisjoint(op.args) else [op])
            continue
        reasons = loops.reasons(op.args[0], True) if loops.is_guard(op) else []
        found = [count for reason in reasons if (count := _as_count(*reason, steps, changing))]
        if not found or len(found) < len(reasons) or (len(counts + found) > 1 and not _have_unit_steps(counts + found)):
            break
        counts, length = counts + found, position + 1
    is_plain = len(counts) == 1 and counts[0].value in loop.params
    return _Exits(counts, length) if counts and not is_plain else None


def _have_unit_steps(counts: list[_Count]) -> bool:
    """Only those cannot jump over their limit and wrap round."""
    return all(abs(count.step) == 1 for count in counts)


def _as_count(test: Op, truth: bool, steps: dict[Op, int | None], changing: set[Op]) -> _Count | None:
    if test.name not in ("lt", "le", "eq" if truth else "ne") or len(changing.intersection(test.args)) != 1:
        return None
    value, limit = sorted(test.args, key=lambda side: side not in changing)
    if not value.type.is_int or value.type.bits == 1 or not (step := _step(value, steps, changing)):
        return None
    step = value.type.as_int(signed=True).wrap(step)
    if test.name in ("eq", "ne"):
        return _Count(test, value, step, limit, "eq") if step else None
    is_approaching = step and (step > 0) == ((value is test.args[1]) == truth)
    return _Count(test, value, step, limit, "lt" if (test.name == "lt") == truth else "le") if is_approaching else None


def _step(value: Op, steps: dict[Op, int | None], changing: Container[Op], depth: int = _DEPTH) -> int | None:
    """Return what a value gains in each trip, modulo the size of its type."""
    if value not in changing or value.name == "param":
        return steps.get(value) if value in changing else 0
    keeps_width = value.resizes and value.type.bits == value.args[0].type.bits and not value.attr.saturate
    parts = [(value.args[0], 1)] if keeps_width else ring_parts(value)
    if not parts or not depth:
        return None
    total = 0
    for part, factor in parts:
        if (step := _step(part, steps, changing, depth - 1)) is None:
            return None
        total += step * factor
    return total


class CounterAdder(Rewriter):
    """Copies loops with one more parameter, which they then test."""

    def _open(self, old: Construct, first: Op) -> tuple[Construct, Op]:
        """Start such a copy, and return it with its new parameter."""
        loop = self.open("loop", [*self.values(old.args), first], old.attr)
        self.bind(old.params, [loop.add_param(param.type, param.range) for param in old.params])
        return loop, loop.add_param(first.type)

    def with_counter(self, old: Construct, first: Op, step: int, test: Op, sides: Sequence[Op | None]) -> None:
        """The `test` gets these `sides`, in which None stands for the new counter."""
        loop, counter = self._open(old, first)
        self.map[old] = loop
        self.bind(old.results, [loop.add_result(result.type) for result in old.results])
        position = old.body.index(test)
        with self.inside(loop):
            self.copy_region(old.body[:position])
            self.map[test] = self.compare(test.name, *(self.value(side) if side else counter for side in sides))
            self.copy_region(old.body[position + 1 : -1])
            self.continue_(loop, [*self.values(old.body[-1].args), self.add(counter, counter.type.wrap(step))])
        self.close(loop)


class _Merger(CounterAdder):
    def __init__(self, exits: dict[Construct, _Exits]) -> None:
        super().__init__()
        self.exits_of = exits

    def copy_construct(self, op: Construct) -> None:
        if not (exits := self.exits_of.get(op)):
            return super().copy_construct(op)
        head = op.body[: exits.length]
        self.bind(op.params, self.values(op.args))
        self.copy_region([each for each in head if each.name in PURE])
        if len(exits.counts) == 1:
            test, value, step, *_ = exits.counts[0]
            self.with_counter(op, self.value(value), step, test, [None if x is value else x for x in test.args])
        else:
            self._with_trips(op, head, reduce(self.min, map(self._trips, exits.counts)))

    def _trips(self, count: _Count) -> Op:
        """Return the trips that go by before one count is reached."""
        value, limit, type = self.value(count.value), self.value(count.limit), count.value.type
        low, high = (value, limit) if count.step > 0 else (limit, value)
        reached = high if count.relation == "eq" else self.max(high, low)
        distance = self.convert(self.convert(self.sub(reached, low), type.as_int(signed=False)), U64)
        trips = self.convert(self.min(distance, _NEVER), I64)
        if count.relation != "lt":
            return trips
        is_last = self.eq(limit, type.max if count.step > 0 else type.min)
        return self.select(is_last, _NEVER, self.add(trips, self.convert(self.le(low, high), I64)))

    def _with_trips(self, old: Construct, head: list[Op], trips: Op) -> None:
        """The guards come after the loop, where they only choose the way to go on."""
        with self.block() as done:
            self.map[old] = done
            results = [done.add_result(result.type) for result in old.results]
            loop, counter = self._open(old, const(I64, 0))
            with self.inside(loop):
                with self.when(self.le(trips, counter)):
                    self.exit(loop, self.values(old.params))
                self.copy_region([op for op in head if op.name in PURE] + old.body[len(head) : -1])
                self.continue_(loop, [*self.values(old.body[-1].args), self.add(counter, 1)])
            self.close(loop)
            self.bind(old.params, [loop.add_result(param.type) for param in old.params])
            last = head[-1]
            assert isinstance(last, Construct)
            self.copy_region(head[:-1] + last.body)
        self.bind(old.results, results)
