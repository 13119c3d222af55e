"""Gives loops one form, in which a counter goes from zero to the number of trips.

Loops that count down, that step by more than one or that carry a pointer (`p += step`) then all look alike: whatever
moves by a fixed step becomes its start plus the counter times the step.
"""

from functools import partial
from typing import NamedTuple

from ...analysis import loops, ranges, uses
from ...analysis.divergence import Divergence
from ...analysis.linear import linear
from ...analysis.loops import changing_in, defined_in, fixed_in
from ...ir import BOOL, I64, PURE, U64, Builder, Construct, Op, Rewriter, const, walk
from ...passes.loop_tests import mixed_test, with_own_types
from ...passes.simplify import simplify
from .branch_totals import with_plain_totals
from .total_types import with_unconverted_totals

MOST_TRIPS = 1 << 56  # A loop that is longer would never be seen to end.


class Counted(NamedTuple):
    """A loop of this form, whose `guard` is its only way out. What it does in each trip is `region`."""

    counter: Op
    trips: Op
    guard: Construct
    region: list[Op]


def as_counted(loop: Op) -> Counted | None:
    if not isinstance(loop, Construct) or loop.name != "loop" or len(found := loops.counters(loop)) != 1:
        return None
    position, step, bound, inclusive, guard = found[0]
    counter, start = loop.params[position], loop.args[position]
    if (step, inclusive, counter.type, start.constant) != (1, False, I64, 0) or loop.body[1:2] != [guard]:
        return None
    region = loop.body[2:-1]
    inside = set(walk(region))
    leaves = any(op.name in ("exit", "continue") and op.attr not in inside for op in inside)
    is_plain = guard.body[-1].attr is loop and all(op.name in PURE or op.name == "tally" for op in guard.body[:-1])
    return Counted(counter, bound, guard, region) if is_plain and not leaves and bound not in loop.params else None


def difference_in(trips: Op) -> tuple[Op, Op | None]:
    """Return what a number of trips is wherever there are any, and the condition on which they never end instead."""
    is_doubtful = trips.name == "select" and trips.args[1].constant == MOST_TRIPS
    never_stops, trips = trips.args[::2] if is_doubtful else (None, trips)
    return trips.args[0] if trips.name == "max" and trips.args[1].constant == 0 else trips, never_stops


def count_loops(outer: Builder, body: Construct) -> tuple[Construct, Op]:
    """Return the body with its loops in this form, and the condition, made by `outer`, on which it means the same."""
    if not any(op.name == "loop" for op in walk(body.body)):
        return body, const(BOOL, 1)
    if any(op.name == "loop" and _fixed_loads_in_test(op) for op in walk(body.body)):
        body = simplify(_LoadHoister().run(body), restructure=False)
    if any(op.name == "loop" and _test_at_end(op) for op in walk(body.body)):
        body = simplify(_TestMover().run(body), restructure=False)
    for rewrite in (with_unconverted_totals, with_plain_totals):
        if plain := rewrite(body):
            body = simplify(plain, restructure=False)
    body, bounds_fit = _with_narrow_bounds(outer, body)
    counter = _LoopCounter(outer, body)
    counted = counter.run(body)
    return simplify(counted, restructure=False) if counter.has_changed else body, outer.and_(counter.holds, bounds_fit)


def _with_narrow_bounds(outer: Builder, body: Construct) -> tuple[Construct, Op]:
    """Take a bound that is known before the run to fit the type of its counter, and return the test of that."""
    tests, fit = {op: test for op in walk(body.body) if (test := mixed_test(op))}, const(BOOL, 1)
    own = defined_in(body) if tests else set()
    if not (tests := {op: test for op, test in tests.items() if test.bound not in own or test.bound in fixed_in(body)}):
        return body, fit
    for test in tests.values():
        bound = outer.recompute(test.bound, lambda op: op not in own, {})
        fit = outer.and_(fit, outer.eq(outer.convert(outer.convert(bound, test.type), bound.type), bound))
    return simplify(with_own_types(body, tests), restructure=False), fit


def _fixed_loads_in_test(loop: Op) -> list[Op]:
    """Return the operations that start a loop, and load the same in every trip, as in `j < starts[row + 1]`."""
    assert isinstance(loop, Construct)
    changing, found = set(loop.params), list[Op]()
    for op in loop.body:
        is_fixed = changing.isdisjoint(op.args)
        if op.name not in PURE and not (is_fixed and op.name == "load" and op.args[0].attr.frozen):
            break
        (found.append if is_fixed else changing.add)(op)
    return found if any(op.name == "load" for op in found) else []


class _LoadHoister(Rewriter):
    """Makes such loads before the loop too. The simplifier then uses those in place of the ones inside."""

    def copy_construct(self, op: Construct) -> None:
        self.copy_region(_fixed_loads_in_test(op) if op.name == "loop" else [])
        super().copy_construct(op)


def _test_at_end(loop: Op) -> tuple[Construct, Op] | None:
    """Return the guard that ends a `do` loop, and the parameter whose next value it compares with a fixed one."""
    assert isinstance(loop, Construct)
    guard = loop.body[-2] if len(loop.body) > 1 else loop
    if not (isinstance(guard, Construct) and loops.is_guard(guard) and len(guard.body) == 1 and loops.back_edge(loop)):
        return None
    test, changing = guard.args[0], changing_in(loop)
    following = dict(zip(loop.body[-1].args, loop.params, strict=True))
    moving = changing.intersection(test.args)
    if test.name not in ("lt", "le", "eq") or len(moving) != 1 or guard.body[0].attr is not loop:
        return None
    param = following.get(moving.pop())
    name, step = steps_of(loop, changing).get(param or loop, ("", loop))
    return (guard, param) if param and name == "add" and step.constant else None


class _TestMover(Rewriter):
    """Runs the first trip of a `do` loop by itself, after which the test can stand at the top."""

    def copy_construct(self, op: Construct) -> None:
        if op.name != "loop" or not (found := _test_at_end(op)) or any(x.name == "loop" for x in walk(op.body)):
            return super().copy_construct(op)
        (guard, param), edge = found, op.body[-1]
        with self.block() as done:
            self.map[op] = done
            results = [done.add_result(result.type) for result in op.results]
            self.bind(op.params, self.values(op.args))
            self.copy_region(op.body[:-2])
            fixed = dict(self.map)
            loop = self.open("loop", self.values([*edge.args, *guard.body[0].args]), op.attr)
            carried = [loop.add_param(value.type) for value in loop.args]
            self.bind(op.params, carried[: len(op.params)])
            with self.inside(loop):
                counter = edge.args[op.params.index(param)]
                sides = (self.map[param] if side is counter else fixed.get(side, side) for side in guard.args[0].args)
                with self.when(self.compare(guard.args[0].name, *sides)):
                    self.exit(loop, carried[len(op.params) :])
                self.copy_region(op.body[:-2])
                self.continue_(loop, self.values([*edge.args, *guard.body[0].args]))
            self.close(loop)
            self.exit(done, [loop.add_result(result.type) for result in op.results])
        self.bind(op.results, results)


class _Exit(NamedTuple):
    """The loop is left at `guard` once `param`, which moves by `step`, has reached or passed `bound`."""

    guard: Construct
    param: Op
    step: int
    bound: Op
    inclusive: bool = False
    must_meet: bool = False  # The test is `!=`, so a counter that starts past the bound goes round to it.


def steps_of(loop: Construct, changing: set[Op]) -> dict[Op, tuple[str, Op]]:
    """Return the integers that each trip adds a fixed value to or takes one from, with that operation and value."""
    edge, found = loops.back_edge(loop), {}
    for param, following in zip(loop.params, edge.args, strict=True) if edge else ():
        if following.name in ("add", "sub") and param.type.is_int and not param.type.is_vector:
            first, second = following.args
            step = second if first is param else first if second is param and following.name == "add" else param
            if step not in changing:
                found[param] = following.name, step
    return found


def _exit_of(loop: Construct, steps: dict[Op, tuple[str, Op]], changing: set[Op]) -> _Exit | None:
    guard = next(op for op in loop.body if op.name not in PURE and op.name != "tally")
    if not isinstance(guard, Construct) or not loops.is_guard(guard):
        return None
    found = [
        _Exit(guard, loop.params[each.position], each.step, each.bound, each.inclusive)
        for each in loops.counters(loop)
        if each.guard is guard
    ]
    for param, bound in (guard.args[0].args, guard.args[0].args[::-1]) if guard.args[0].name == "eq" else ():
        if param in steps and steps[param][0] == "add" and (step := steps[param][1].constant):
            found += [_Exit(guard, param, param.type.as_int(signed=True).wrap(step), bound, must_meet=True)]
    stays = any(op.name == "continue" and op.attr is loop for op in walk(guard.body))
    return found[0] if found and found[0].bound not in changing and found[0].param in steps and not stays else None


def _are_near(start: Op, bound: Op) -> bool:
    """Return whether two values are sure to be less than `MOST_TRIPS` apart, as `p` and `p + length` are."""
    low, high = ranges.union(ranges.afresh(start), ranges.afresh(bound))
    if not (I64.holds((low, high)) and high - low <= I64.max):
        return False
    return high - low < MOST_TRIPS or max(map(abs, linear(bound).plus(linear(start), -1).range)) < MOST_TRIPS


class _LoopCounter(Rewriter):
    def __init__(self, outer: Builder, body: Construct) -> None:
        super().__init__()
        self.outer, self.holds, self.has_changed = outer, const(BOOL, 1), False
        self.own, self.addressing = defined_in(body), uses.addressing(body.body)
        self.unknown_outside = self.own - fixed_in(body)
        self.varying = Divergence(body, body.params).varying

    def copy_construct(self, op: Construct) -> None:
        if op.name != "loop":
            return super().copy_construct(op)
        fixed = fixed_in(op)
        changing = defined_in(op) - fixed
        steps = steps_of(op, changing)
        way_out = None if self.addressing.isdisjoint(steps) else _exit_of(op, steps, changing)
        if not way_out:
            return super().copy_construct(op)
        first = op.args[op.params.index(way_out.param)]
        stops = self._is_sure_to_stop(way_out, first)
        # A loop that counts down has its length at the start.
        length = first if way_out.step < 0 and way_out.bound not in self.varying else way_out.bound
        if not (stops or (length in self.varying and abs(way_out.step).bit_count() == 1)):
            return super().copy_construct(op)
        before = partial(self.recompute, is_at_hand=lambda value: value not in fixed, copies=dict(self.map))
        starts = dict(zip(op.params, self.values(op.args), strict=True))
        moved = {
            param: before(step) if name == "add" else self.neg(before(step))
            for param, (name, step) in steps.items()
            if param in self.addressing or param is way_out.param or self._is_read_as_it_goes(op, param, step)
        }
        start, bound = starts[way_out.param], before(way_out.bound)
        trips = self._trips(way_out, start, bound, _are_near(first, way_out.bound))
        self._copy_counted(
            op, way_out, trips if stops else self.select(self._misses(way_out, start, bound), MOST_TRIPS, trips), moved
        )

    def _is_read_as_it_goes(self, loop: Construct, param: Op, step: Op) -> bool:
        """A value such as an oscillator's phase would keep the trips from running side by side. A total would not."""
        readers = (op for op in walk(loop.body) if param in op.args and op.name != "exit")
        return step not in self.varying and len(list(readers)) > 1

    def _misses(self, way_out: _Exit, start: Op, bound: Op) -> Op:
        """Return whether a counter wraps without stopping. Its step is a power of two, so it then never stops."""
        low_bits, type = abs(way_out.step) - 1, start.type
        if way_out.must_meet:
            return self.ne(self.and_(self.sub(bound, start), low_bits), 0)
        end = const(type, type.max if way_out.step > 0 else type.min)
        farthest = self.add(self.and_(start, low_bits), self.and_(end, ~low_bits))
        return self.compare("le" if way_out.inclusive else "lt", *(farthest, bound)[:: 1 if way_out.step > 0 else -1])

    def _is_sure_to_stop(self, way_out: _Exit, start: Op) -> bool:
        """Return whether the counter stops before it wraps. If only a test outside the body can tell, emit that."""
        _, param, step, bound, inclusive, must_meet = way_out
        if abs(step) > 1 and not self.varying.isdisjoint((start, bound)):
            return False  # Each lane would need a division, and a mask all the same.
        overshoot, type = abs(step) - 1 + inclusive, param.type
        if overshoot > type.max // 2:
            return False
        limit = type.max - overshoot if step > 0 else type.min + overshoot
        if not overshoot or (not must_meet and (bound.range[1] <= limit if step > 0 else bound.range[0] >= limit)):
            return True
        if bound in self.unknown_outside or (
            must_meet and (start in self.unknown_outside or abs(step).bit_count() > 1)
        ):
            return False
        b, copies = self.outer, dict[Op, Op]()
        end = b.recompute(bound, lambda op: op not in self.own, copies)
        if must_meet:
            distance = b.sub(end, b.recompute(start, lambda op: op not in self.own, copies))
            self.holds = b.and_(self.holds, b.eq(b.and_(distance, abs(step) - 1), 0))
        else:
            self.holds = b.and_(self.holds, b.le(end, limit) if step > 0 else b.le(limit, end))
        return True

    def _trips(self, way_out: _Exit, start: Op, bound: Op, are_near: bool) -> Op:
        low, high = (start, bound) if way_out.step > 0 else (bound, start)
        unsigned, step = start.type.as_int(signed=False), abs(way_out.step)
        if way_out.must_meet:
            distance = self.convert(self.convert(self.sub(high, low), unsigned), U64)
        elif are_near:
            span = self.add(self.sub(self.convert(high, I64), self.convert(low, I64)), int(way_out.inclusive))
            return self.max(span, 0) if step == 1 else self.div(self.add(self.max(span, 0), step - 1), step)
        else:
            high = self.add(high, int(way_out.inclusive)) if way_out.step > 0 else high
            low = self.sub(low, int(way_out.inclusive)) if way_out.step < 0 else low
            distance = self.convert(self.sub(self.max(high, low), low), U64)
        trips = self.add(self.div(distance, step), self.convert(self.ne(self.rem(distance, step), 0), U64))
        return self.convert(self.min(trips, MOST_TRIPS), I64)

    def _copy_counted(self, op: Construct, way_out: _Exit, trips: Op, moved: dict[Op, Op]) -> None:
        self.has_changed = True
        starts, kept = dict(zip(op.params, self.values(op.args), strict=True)), [p for p in op.params if p not in moved]
        loop = self.map[op] = self.open("loop", [const(I64, 0), *map(starts.get, kept)], op.attr)  # type: ignore[list-item]
        counter = loop.add_param(I64, (0, MOST_TRIPS))
        self.bind(kept, [loop.add_param(param.type, param.range) for param in kept])
        self.bind(op.results, [loop.add_result(result.type) for result in op.results])
        position = op.body.index(way_out.guard)

        def begin_trip(trip: Op) -> None:
            for param, step in moved.items():
                self.map[param] = self.add(starts[param], self.mul(self.convert(trip, param.type), step))
            self.copy_region(op.body[:position])

        with self.inside(loop):
            with self.when(self.le(trips, counter)):
                begin_trip(trips)
                self.copy_region(way_out.guard.body)
            begin_trip(counter)
            self.copy_region(op.body[position + 1 : -1])
            following = dict(zip(op.params, op.body[-1].args, strict=True))
            self.continue_(loop, [self.add(counter, 1), *(self.value(following[param]) for param in kept)])
        self.close(loop)
