"""Finds how far the positions in a parser's loop can get, so that its accesses are tested once before it.

A *cursor* is a loop's parameter that moves forward by an amount that data may choose, such as 1 to 3 bytes. If one
cursor always moves, and the loop ends when that reaches a bound, this limits the trips, and with them every cursor.
"""

from functools import reduce
from typing import NamedTuple

from ...analysis import loops, memory
from ...analysis.linear import Linear
from ...analysis.loops import defined_in, fixed_in
from ...ir import BOOL, I64, PURE, Builder, Construct, Op, Range, Rewriter, const, receivers, walk

MOST_UNPOLLED_TRIPS = 1 << 24  # A loop that ends so soon need not look out for Ctrl-C.
_FARTHEST, _LONGEST_STEP = 1 << 40, 1 << 17
_DEPTH = 8


class _Ends(NamedTuple):
    """The least and the greatest that a value can be, if none of the `needs` is negative.

    Their terms are known before the loop. Unless the value `moves`, so is the value itself.
    """

    low: Linear
    high: Linear
    needs: tuple[Linear, ...]
    moves: bool = True


class Cursors:
    """Wherever `hold` is true, the loop ends within `MOST_UNPOLLED_TRIPS`, and each of the `decided` has that truth.

    A clamp is true if it changes its value.
    """

    def __init__(self, loop: Construct) -> None:
        self.decided: dict[Op, bool] = {}
        self._loop, self._own, self._sent = loop, defined_in(loop), _values_sent(loop)
        self._changing, self._ends = self._own - fixed_in(loop), dict[Op, _Ends | None]()
        self._needs: list[Linear] = []
        self._advances: dict[tuple[Op, Op], Range | None] = {}
        self._quotients: dict[Op, tuple[Linear, int]] = {}
        position, guard = next((position, op) for position, op in enumerate(loop.body) if op.name not in PURE)
        self._before_guard = set(loop.body[:position])  # These also run after the last trip.
        if loops.is_guard(guard) and not any(op.name == "continue" and op.attr is loop for op in walk([guard])):
            tests = (test for test, truth in loops.reasons(guard.args[0], True) if truth and test.name in ("lt", "le"))
            for op in walk(loop.body[position + 1 :]) if any(map(self._limit_trips, tests)) else ():
                self._decide(op)

    @property
    def settled_checks(self) -> int:
        return sum(op.name not in PURE for op in self.decided)

    def hold(self, b: Builder) -> Op:
        """Of the needs that differ only in their constants, the least decides."""
        copies: dict[Op, Op] = {}

        def value(term: Op) -> Op:
            if term in self._quotients:
                return b.div(self._quotients[term][0].build(b, I64, value), self._quotients[term][1])
            return b.recompute(term, lambda op: op not in self._own, copies)

        from_greatest = sorted(self._needs, key=lambda need: -need.constant)
        least = {need.key: need for need in from_greatest}
        return b.le(0, reduce(b.or_, [need.build(b, I64, value) for need in least.values()], const(I64, 0)))

    # Steps

    def _advance(self, value: Op, param: Op, depth: int = _DEPTH) -> Range | None:
        """Return how far a value can be ahead of a parameter, if nothing wraps."""
        if value is param or not depth:
            return (0, 0) if value is param else None
        if (value, param) not in self._advances:
            found = None
            if value.name == "add":
                for moving, step in (value.args, value.args[::-1]):
                    if not found and (ahead := self._advance(moving, param, depth - 1)):
                        found = ahead[0] + step.range[0], ahead[1] + step.range[1]
            elif choices := self._choices(value):
                found = _hull([self._advance(choice, param, depth - 1) for choice in choices])
            self._advances[value, param] = found if found and max(map(abs, found)) <= _LONGEST_STEP else None
        return self._advances[value, param]

    def _choices(self, value: Op) -> list[Op]:
        if value.name == "select":
            return [value.args[2]] if self.decided.get(value.args[0]) is False else list(value.args[1:])
        return [] if value.name == "param" else self._sent.get(value, [])

    def _step(self, param: Op) -> Range | None:
        if not param.type.is_int or param.type.is_vector or param.type.bits < 32:
            return None
        step = _hull([self._advance(value, param) for value in self._sent.get(param, [])])
        return step if step and step[0] >= 0 else None

    # Ends

    def _limit_trips(self, test: Op) -> bool:
        """Return whether a test that ends the loop compares a cursor that always moves with a bound."""
        bound, reached = test.args
        reached = reached.args[0] if reached.resizes and reached.type.bits > reached.args[0].type.bits else reached
        steps = {param: step for param in self._loop.params if (step := self._step(param))}
        for param, (least, most) in steps.items():
            ahead = self._advance(reached, param)
            if not (least and ahead and 0 <= ahead[0] == ahead[1]) or bound in self._changing:
                continue
            (first, _, needs, _), (limit, _, more, _) = self._start(param), self._fixed(bound)
            last = limit.shifted(-ahead[0] - (test.name == "le"))
            self._ends[param], distance = _Ends(first, last, ()), last.plus(first, -1)
            tested = _fitting(param, _Ends(first, first.shifted(ahead[0]), (first,)))
            passed = _fitting(param, _Ends(first, last.shifted(most + ahead[0]), ()))
            self._need(*needs, *more, *tested.needs, *passed.needs, distance.times(-1).shifted(MOST_UNPOLLED_TRIPS))
            if least > 1:
                self._quotients[quotient := Op("div", I64)] = distance, least
                distance = Linear({quotient: 1})
            for other in steps.keys() - {param}:
                start = self._start(other)
                ends = _Ends(start.low, start.low.plus(distance, steps[other][1]), start.needs)
                self._ends[other] = _fitting(other, ends)
            return True
        return False

    def _start(self, param: Op) -> _Ends:
        return self._fixed(self._loop.args[self._loop.params.index(param)])

    def _fixed(self, op: Op) -> _Ends:
        form = Linear({op: 1}) if op.constant is None else Linear({}, op.constant)
        needs = form.shifted(_FARTHEST), form.times(-1).shifted(_FARTHEST)
        # The needs are worked out with signs, which would make a huge unsigned value a small negative one.
        return _Ends(form, form, (*needs, form) if op.range[1] > I64.max else needs, moves=False)

    def _ends_of(self, op: Op, depth: int = _DEPTH) -> _Ends | None:
        if op not in self._ends:
            is_integer = op.type.is_int and op.type is not BOOL and not op.type.is_vector
            ends = self._derive(op, depth) if is_integer and depth else None
            self._ends[op] = ends if ends and _cannot_wrap(ends.low) and _cannot_wrap(ends.high) else None
        return self._ends[op]

    def _derive(self, op: Op, depth: int) -> _Ends | None:
        if op not in self._changing:
            return self._fixed(op)
        if limit := _far_limit(op):
            ends = self._ends_of(op.args[0], depth - 1)
            room = ends and (ends.high.times(-1).shifted(limit) if op.name == "min" else ends.low.shifted(-limit))
            return ends._replace(needs=(*ends.needs, room)) if ends and room and abs(limit) <= I64.max // 2 else None
        choices = self._choices(op)
        if not (choices or op.resizes or op.name in ("add", "sub", "mul")):
            return None
        parts = [part for arg in choices or op.args if (part := self._ends_of(arg, depth - 1))]
        if len(parts) < len(choices or op.args):
            return None
        (low, high, _, _), needs = parts[0], tuple([need for part in parts for need in part.needs])
        if choices:
            if any((part.low.terms, part.high.terms) != (low.terms, high.terms) for part in parts):
                return None
            low = Linear(low.terms, min(part.low.constant for part in parts))
            high = Linear(high.terms, max(part.high.constant for part in parts))
        elif op.name == "add" and op.args[1].constant is not None:
            step = op.type.as_int(signed=True).wrap(op.args[1].constant)
            low, high, needs = low.shifted(step), high.shifted(step), parts[0].needs
        elif op.name == "add":
            low, high = low.plus(parts[1].low), high.plus(parts[1].high)
        elif op.name == "sub":
            low, high = low.plus(parts[1].high, -1), high.plus(parts[1].low, -1)
        elif op.name == "mul":
            if (factor := op.args[1].constant or 0) <= 0:
                return None
            low, high = low.times(factor), high.times(factor)
        return _fitting(op, _Ends(low, high, needs, any(part.moves for part in parts)))

    # Decisions

    def _decide(self, op: Op) -> None:
        if op.name in ("load", "store") and op.attr and (offset := self._ends_of(op.args[1])) and offset.moves:
            size = self._fixed(op.args[0].attr.size).low.shifted(-memory.accessed_type(op).size)
            self._assume(op, True, *offset.needs, offset.low, size.plus(offset.high, -1))
        elif _far_limit(op) and (ends := self._ends_of(op)) and ends.moves:
            self._assume(op, False, *ends.needs)
        elif op.name == "require" and (test := op.args[0]).name in ("lt", "le"):
            left, right = map(self._ends_of, test.args)
            if left and right and left.moves != right.moves:
                room = right.low.plus(left.high, -1).shifted(-(test.name == "lt"))
                self._assume(op, True, *left.needs, *right.needs, room)
        elif op.name == "select" and (test := op.args[0]).name == "lt" and test.args[0] is op.args[2]:
            # Python's index, which would count from the end if it were negative.
            is_sign = test.args[1].constant == 0 and test not in self._before_guard
            if is_sign and (index := self._ends_of(op.args[2])) and index.moves:
                self._assume(test, False, *index.needs, index.low)

    def _assume(self, op: Op, truth: bool, *needs: Linear) -> None:
        self.decided[op] = truth
        self._need(*needs)

    def _need(self, *needs: Linear) -> None:
        self._needs += [need for need in needs if need.range[0] < 0 or any(t.range[1] > I64.max for t in need.terms)]


def _far_limit(op: Op) -> int:
    """Return the limit of a clamp that the compiler wrote, to keep a scaled index from wrapping, or else zero."""
    limit = (op.name in ("min", "max") and op.args[1].constant) or 0
    return limit if abs(limit) > _FARTHEST else 0


def _fitting(op: Op, ends: _Ends) -> _Ends:
    """An operation has these ends only if they fit its type. Those of 64 bits are never near the greatest."""
    above = [ends.low.shifted(-op.type.min)] * (op.type is not I64)
    below = [ends.high.times(-1).shifted(op.type.max)] * (op.type.bits < 64)
    return ends._replace(needs=(*ends.needs, *above, *below))


def _cannot_wrap(form: Linear) -> bool:
    """Each term has a need that keeps it within `_FARTHEST`. The sum of two such forms must fit too."""
    return abs(form.constant) + _FARTHEST * sum(map(abs, form.terms.values())) < I64.max // 4


def _values_sent(loop: Construct) -> dict[Op, list[Op]]:
    """Return what jumps give to the loop's parameters, and to the results of the branches in it."""
    sent: dict[Op, list[Op]] = {}
    for op in walk(loop.body):
        if op.name in ("exit", "continue"):
            for receiver, value in zip(receivers(op), op.args, strict=True):
                sent.setdefault(receiver, []).append(value)
    return sent


def _hull(ranges: list[Range | None]) -> Range | None:
    known = [each for each in ranges if each]
    return (min(low for low, _ in known), max(high for _, high in known)) if known and known == ranges else None


class WithinReach(Rewriter):
    """Copies the loop as it is where the needs of its cursors hold."""

    def __init__(self, cursors: Cursors) -> None:
        super().__init__()
        self.decided = cursors.decided

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.decided:
            return super().rewrite(op, args)
        if op.name in ("load", "store"):
            return self.emit(op.name, op.type, args, False)
        return args[0] if _far_limit(op) else const(BOOL, self.decided[op])
