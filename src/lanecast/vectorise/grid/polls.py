"""Lets Ctrl-C stop a long work-item: loops burn fuel, and when it runs out the code asks the host whether to go on.

Short work-items need none of this, since the launcher looks for signals between chunks of them.
"""

from typing import NamedTuple

from ...analysis import loops, uses
from ...ir import BOUNDED, COLD, I64, LEAVES, PURE, VOID, Builder, Construct, Op, Region, const, walk
from ...passes.promote import promote_variables

OPERATIONS_BETWEEN_POLLS = 1 << 24
_SHORT_WORK_ITEM = 1 << 15  # Operations.
_SHORT_LOOP = 256  # Trips.
_LONG_BODY = 1024  # Operations, beside which the fuel costs nothing.
_LARGEST_GUESS = 1 << 16  # Operations. If more were charged for a loop that may end at once, polls would be frequent.
_ENDLESS = 1 << 32


def with_polls(function: Construct, work_item: Construct) -> Construct:
    """Return the vectorised function, with polls if the scalar `work_item` may take long."""
    if _most_operations(work_item.body) <= _SHORT_WORK_ITEM and not any(map(_is_long_loop, walk(work_item.body))):
        return function
    meter = _Meter(function)
    start = meter.ops
    meter.unmetered(function.body)
    function.body[:0] = start
    return promote_variables(function)


class _Run(NamedTuple):
    param: Op
    start: Op
    bound: Op
    step: int


def _run_of(loop: Construct) -> _Run | None:
    """Describe a loop that the compiler made to count up, with its test at either end."""
    edge = loops.back_edge(loop) if loop.attr == BOUNDED else None
    tests = [op.args[0] for op in loop.body if loops.is_guard(op) and op.args[0].name in ("lt", "le")]
    for param, start, following in zip(loop.params, loop.args, edge.args, strict=True) if edge else ():
        step = following.args[1].constant if following.name == "add" and following.args[0] is param else None
        for bound, index in (test.args for test in tests):
            is_fixed = bound.name in LEAVES or bound.serial < loop.serial
            if step and step > 0 and index in (param, following) and is_fixed:
                return _Run(param, start, bound, step)
    return _run_of_a_cursor(loop) if loop.attr == BOUNDED else None


def _run_of_a_cursor(loop: Construct) -> _Run | None:
    """Data chooses the steps of a parser's loop, which is charged as if each were one."""
    guard = loops.first_impure(loop)
    if not loops.is_guard(guard) or any(op.name == "loop" for op in walk(loop.body)):
        return None
    for bound, index in (test.args for test, _ in loops.reasons(guard.args[0], True) if test.name in ("lt", "le")):
        params = uses.sources([index]).intersection(loop.params)
        if len(params) == 1 and bound.type.is_int and (bound.name in LEAVES or bound.serial < loop.serial):
            return _Run(param := params.pop(), loop.args[loop.params.index(param)], bound, 1)
    return None


def _most_trips(loop: Construct) -> int:
    spans = [(loop.params[counter.position].range, abs(counter.step)) for counter in loops.counters(loop)]
    if run := _run_of(loop):
        spans += [(run.param.range, run.step), ((run.start.range[0], run.bound.range[1]), run.step)]
    # The compiler's other loops go round twice, or over the rows, whose own loops pay.
    otherwise = 2 if loop.attr == BOUNDED else _ENDLESS
    return min((max(high - low, 0) // step for (low, high), step in spans), default=otherwise)


def _is_long_loop(op: Op) -> bool:
    return isinstance(op, Construct) and op.name == "loop" and op.attr != BOUNDED and _most_trips(op) > _SHORT_LOOP


def _after_the_test(loop: Construct) -> int:
    """Return where a trip's work begins. Few values are alive there, and LLVM can still move the test to the end."""
    position, first = next((position, op) for position, op in enumerate(loop.body) if op.name not in PURE)
    goes_round = any(op.name == "continue" and op.attr is loop for op in walk([first]))
    return position + 1 if loops.is_guard(first) and not goes_round else 0


def _most_operations(region: Region) -> int:
    total = len(region)
    for op in region:
        if isinstance(op, Construct):
            trips = _most_trips(op) if op.name == "loop" else 1
            total += trips * sum([_most_operations(inner) for inner in op.regions])
        elif op.name == "clear":
            total += op.args[0].attr.byte_count
    return min(total, _ENDLESS)


class _Meter(Builder):
    def __init__(self, function: Construct) -> None:
        super().__init__(function.span)
        self.fuel = self.variable("fuel", const(I64, OPERATIONS_BETWEEN_POLLS))

    def unmetered(self, region: Region) -> int:
        """Make a region's long loops pay for themselves. Return the operations that are left to pay for."""
        total, metered = len(region), []
        for op in region:
            if isinstance(op, Construct):
                inside = sum([self.unmetered(inner) for inner in op.regions])
                if op.name == "loop":
                    self.ops, self.span = [], op.span
                    inside = self._meter(op, inside)
                    metered += self.ops
                total += 0 if op.attr == COLD else inside
            metered.append(op)
        region[:] = metered
        return total

    def _meter(self, loop: Construct, body: int) -> int:
        """What this leaves in `ops` goes before the loop."""
        trips = _most_trips(loop)
        if _is_long_loop(loop) or (body >= _LONG_BODY and trips * body > _LARGEST_GUESS):
            self._burn(const(I64, body))
            place = _after_the_test(loop)
            loop.body[place:place], self.ops = self.ops, []
        elif trips * body <= _LARGEST_GUESS:
            return trips * body
        elif not (run := _run_of(loop)):
            return min(trips, _SHORT_LOOP) * body
        else:
            # The vector loops are too tight for a counter of their own, so they pay in advance.
            _, start, bound, step = run
            length = self.clamp(self.sub(self.convert(bound, I64), self.convert(start, I64)), 0, _ENDLESS)
            self._burn(self.shr(self.mul(length, body), step.bit_length() - 1))
        return body

    def _burn(self, amount: Op) -> None:
        self.set(self.fuel, self.sub(self.get(self.fuel), amount))
        with self.when(self.lt(self.get(self.fuel), 0), cold=True):
            self.emit("poll", VOID)
            self.set(self.fuel, const(I64, OPERATIONS_BETWEEN_POLLS))
