"""Emits the code that works out, at run time, which indices of a run are in an interior."""

from collections.abc import Container, Iterable
from functools import reduce
from math import gcd

from ...analysis.affine import LARGEST
from ...analysis.linear import Linear
from ...ir import BOOL, I64, LEAVES, U64, Builder, Op, const, walk
from .interior import Interior

_LARGEST_FACTOR = 1 << 31  # Two such can be multiplied in 64 bits.
_CHANGING = ("get", "param", "load")
Ends = tuple[Op, Op]


def solve(b: Builder, interior: Interior, start: Op, stop: Op) -> tuple[Op, Op]:
    """Return the first index of the interior and the one past its last. Indices are never negative."""
    if not interior.origins:
        return _solve(b, interior, start, stop)
    # The run of a group is short, and seldom meets a border.
    ends = b.variable("low", start), b.variable("high", stop)
    with b.when(b.not_(covers(b, interior, start, stop)), cold=True):
        for end, value in zip(ends, _solve(b, interior, start, stop), strict=True):
            b.set(end, value)
    return b.get(ends[0]), b.get(ends[1])


def _solve(b: Builder, interior: Interior, start: Op, stop: Op) -> Ends:
    solver, affine = _Solver(b, interior), interior.affine
    whole: list[Linear] = []
    rests: dict[int, list[Linear]] = {}
    for bound in essential_bounds(interior):
        slope = bound.terms.get(affine.index, 0)
        followers = [term for term in bound.terms if term is not affine.index and affine.follows_index(term)]
        if any(term in affine.products or not slope for term in followers):
            whole.append(bound)
        else:
            rests.setdefault(slope, []).append(bound.plus(Linear({affine.index: -slope}, max(-slope, 0))))
    for slope, forms in rests.items():
        rest = solver.least_of(forms)
        if not slope:
            stop = b.select(b.le(0, rest), stop, 0)
        elif slope > 0:
            start = b.max(start, b.div(b.add(b.max(b.neg(rest), 0), slope - 1), slope))
        else:
            stop = b.min(stop, b.div(b.max(rest, 0), -slope))
    return start, b.select(solver.all_hold(whole, start, stop), stop, const(I64, 0))


def covers(b: Builder, interior: Interior, start: Op, stop: Op, in_lanes: Container[Op] | None = None) -> Op:
    """Return whether a run that is not empty lies wholly in the interior.

    If the test will be made for several work-items at once, the values `in_lanes` differ between them.
    """
    return _Solver(b, interior, in_lanes).all_hold(essential_bounds(interior), start, stop)


def essential_bounds(interior: Interior) -> list[Linear]:
    """Return the bounds that do not follow from the others."""
    tightest: dict[object, Linear] = {}
    for bound in interior.affine.bounds:
        divisor = gcd(*bound.terms.values()) or 1
        bound = Linear({term: factor // divisor for term, factor in bound.terms.items()}, bound.constant // divisor)
        if bound.constant <= tightest.get(bound.key, bound).constant:
            tightest[bound.key] = bound
    bounds = list(tightest.values())
    for term in dict.fromkeys(term for bound in bounds for term in bound.terms):
        # The rows of a stencil differ only in the factor of the stride, and the outermost two speak for the rest.
        alike: dict[object, list[Linear]] = {}
        for bound in bounds:
            alike.setdefault(bound.key - {(term, bound.terms.get(term))}, []).append(bound)
        bounds = [bound for family in alike.values() for bound in _lower_hull(family, term)]
    return bounds


def _lower_hull(family: list[Linear], term: Op) -> list[Linear]:
    """Drop each bound that is no less than a weighted mean of its neighbours."""
    hull: list[tuple[int, Linear]] = []
    for factor, bound in sorted(((bound.terms.get(term, 0), bound) for bound in family), key=lambda entry: entry[0]):
        while len(hull) > 1:
            (first, low), (second, middle) = hull[-2:]
            if (middle.constant - low.constant) * (factor - first) < (bound.constant - low.constant) * (second - first):
                break
            hull.pop()
        hull.append((factor, bound))
    return [bound for _, bound in hull]


class _Solver:
    """Bounds sums from the ends of their terms. `is_sound` says that nothing has overflowed on the way."""

    def __init__(self, b: Builder, interior: Interior, in_lanes: Container[Op] | None = None) -> None:
        self.b, self.affine, self.in_lanes = b, interior.affine, in_lanes
        self.inside = set(walk(interior.body.body))
        self.copies: dict[Op, Op] = {}
        self.ends: dict[Op, Ends] = {}
        self.limits: dict[Op, int] = {}
        self.is_sound = const(BOOL, 1)

    def all_hold(self, bounds: Iterable[Linear], start: Op, stop: Op) -> Op:
        b, holds = self.b, const(BOOL, 1)
        self.ends[self.affine.index] = start, b.sub(stop, 1)
        rooms: dict[object, tuple[Linear, Op]] = {}
        for bound in bounds:
            # Arrays that are indexed alike need one test, against the shortest.
            moving, room = self._in_steps(bound)
            rooms[moving.key] = moving, b.min(rooms[moving.key][1], room) if moving.key in rooms else room
        for moving, room in rooms.values():
            holds = b.and_(holds, self._fits(moving, room))
        return b.and_(self.is_sound, holds)

    def _fits(self, moving: Linear, room: Op) -> Op:
        """Return whether a form plus some room is at least zero. Narrow lanes are compared in their own width."""
        b, least = self.b, self.extreme(moving, greatest=False)
        for term, factor in moving.terms.items() if len(moving.terms) == 1 else ():
            if abs(factor) == 1 and term in (self.in_lanes or ()) and 1 < term.type.bits < 64:
                value, exact = b.convert(self.ends[term][factor < 0], term.type), b.mul(room, -factor)
                limit = b.convert(exact, term.type, saturate=True)
                return b.and_(b.le(*(limit, value)[::factor]), b.le(*(exact, b.convert(limit, I64))[::factor]))
        return b.le(0, b.add(room, least))

    def _in_steps(self, bound: Linear) -> tuple[Linear, Op]:
        """Split a bound into the terms that may move and the value of the rest, without their common power of two."""
        fixed = {term: factor for term, factor in bound.terms.items() if self._outlasts_run(term)}
        moving = {term: factor for term, factor in bound.terms.items() if term not in fixed}
        step = gcd(*moving.values(), _LARGEST_FACTOR) if moving else 1
        room = self.b.shr(self.extreme(Linear(fixed, bound.constant), greatest=False), step.bit_length() - 1)
        return Linear({term: factor // step for term, factor in moving.items()}), room

    def _outlasts_run(self, term: Op) -> bool:
        """Return whether a term is likely to be the same for the next run, so that a loop can hoist its tests."""
        if self.in_lanes is not None:
            return not any(factor in self.in_lanes for factor in self.affine.products.get(term, [term]))
        is_outer = term not in self.inside and term.name not in _CHANGING and not self.affine.moves(term)
        return term.name in LEAVES or (is_outer and term not in self.affine.products)

    def least_of(self, forms: list[Linear]) -> Op:
        """Forms that differ only in their leaves, or only in the rest, are compared before they are summed."""
        b, rooms = self.b, dict[object, tuple[Linear, list[Linear]]]()
        for form in forms:
            moving = Linear({term: factor for term, factor in form.terms.items() if term.name not in LEAVES})
            rooms.setdefault(moving.key, (moving, []))[1].append(form.plus(moving, -1))
        alike: dict[object, tuple[list[Linear], list[Linear]]] = {}
        for moving, fixed in rooms.values():
            alike.setdefault(frozenset((each.key, each.constant) for each in fixed), (fixed, []))[1].append(moving)
        return reduce(b.min, [b.add(*map(self._least, parts)) for parts in alike.values()])

    def _least(self, forms: list[Linear]) -> Op:
        """The rows of a stencil are compared as they are, which may take only 32 bits, and are negated afterwards."""
        b = self.b
        if all(list(form.terms.values()) == [-1] and not form.constant for form in forms):
            return b.neg(reduce(b.max, [self.extreme(form.times(-1), greatest=True) for form in forms]))
        return reduce(b.min, [self.extreme(form, greatest=False) for form in forms])

    def extreme(self, form: Linear, greatest: bool) -> Op:
        """The oldest terms are summed first, so that a loop around this code can hoist the early sums."""
        b, total = self.b, const(I64, 0)
        for term in sorted(form.terms, key=lambda term: (self.affine.follows_index(term), term.serial)):
            factor = form.terms[term]
            end = self._ends(term, LARGEST // abs(factor))[(factor > 0) == greatest]
            total = b.add(total, b.mul(end, factor))
        return b.add(total, form.constant)

    def _ends(self, term: Op, limit: int) -> Ends:
        """Return the least and greatest value of a term, and test that neither is beyond a limit."""
        if term not in self.ends:
            self.ends[term] = self._derive(term)
        if limit < self.limits.get(term, max(-term.range[0], term.range[1])):
            self.limits[term] = limit
            for end in dict.fromkeys(self.ends[term]):
                self._keep_within(end, -limit if term.range[0] < 0 else 0, limit)
        return self.ends[term]

    def _keep_within(self, value: Op, low: int, high: int) -> None:
        b = self.b
        self.is_sound = b.and_(self.is_sound, b.le(b.convert(b.sub(value, low), U64), high - low))

    def _derive(self, term: Op) -> Ends:
        b, affine = self.b, self.affine
        if term in affine.counters:
            (first, last), (least, most) = affine.counters[term], term.range
            start = b.clamp(self.extreme(first, greatest=False), least, I64.clamp(most))
            return start, b.clamp(self.extreme(last, greatest=True), start, I64.clamp(most))
        if term not in affine.products:
            value = b.convert(b.recompute(term, lambda op: op not in self.inside, self.copies), I64)
            return value, value
        factor, *others = affine.products[term]
        low, high = self._ends(factor, _LARGEST_FACTOR)
        for count, factor in enumerate(others):
            for end in dict.fromkeys((low, high)) if count else ():
                self._keep_within(end, -_LARGEST_FACTOR, _LARGEST_FACTOR)
            ends = dict.fromkeys(self._ends(factor, _LARGEST_FACTOR))
            low, *corners = (b.mul(mine, theirs) for mine in dict.fromkeys((low, high)) for theirs in ends)
            high = low
            for corner in corners:
                low, high = b.min(low, corner), b.max(high, corner)
        return low, high
