"""Gives a body a second copy for the vectors whose computed coordinates all lie inside a picture.

A warp or a resampler clamps, mirrors or tests each tap by itself, and no run of indices is known to be free of that.
But nearly every vector is. One test for each coordinate shows it, and then the taps are fixed distances apart, and
need no bounds checks.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from math import gcd

from ...analysis import loops, uses
from ...analysis.affine import NotAffine
from ...analysis.linear import Linear, linear
from ...builtins.collectives import Collective
from ...ir import BOOL, F32, I32, I64, PURE, U32, Builder, Construct, Op, Range, Region, Rewriter, Rounding, const, walk
from ...ir.pointers import ZERO
from ...passes.simplify import simplify
from ...targets import Target
from ..emit.spreads import Spreads
from .interior import Interior, Specialiser
from .solver import covers

_FARTHEST = 1 << 24  # A coordinate beyond this counts as outside.
_NEAR_ZERO = 16  # A constant up to this is taken for where a picture starts, and any other limit for where it ends.
_Limit = tuple[Op, int]  # A value that is the same in all lanes, plus a constant.


@dataclass
class _Coordinate:
    """Between its limits, each operation in `simpler` gives the value that it is mapped to."""

    lows: list[_Limit] = field(default_factory=list)
    highs: list[_Limit] = field(default_factory=list)
    simpler: dict[Op, Op] = field(default_factory=dict)


def with_usual_case(body: Construct, spreads: Spreads, target: Target) -> Construct | None:
    """The result is only for vector code, since all its lanes take the same copy."""
    loads = [op for op in walk(body.body) if op.name == "load" and op.args[1] in spreads.varying]
    taps = {load for load in loads if not spreads.is_even(load.args[1])}
    if not taps or any(op.name == "collective" for op in walk(body.body)):
        return None
    if not (found := _in_two_copies(body, taps, spreads.varying, target)):
        searcher = _InLoops(taps, spreads.varying, target)
        copy = searcher.run(body) if any(op.name == "loop" for op in walk(body.body)) else body
        found = copy if searcher.has_changed else None
    return found and simplify(found, restructure=False)


def _in_two_copies(body: Construct, taps: Iterable[Op], varying: set[Op], target: Target) -> Construct | None:
    places, addresses = _places(body), uses.sources(load.args[1] for load in taps)
    found = _coordinates(body, varying, addresses.intersection(places), places)
    split = max([places.get(op, 0) for value, each in found.items() for op in (value, *_ends(each))], default=0)
    if not found or any(op.name == "loop" for op in walk(body.body[split:])):
        return None
    return _Splitter(body, varying, found, split, target).run(body)


class _InLoops(Rewriter):
    """Makes a function of what follows the last way out of a loop's trip, and gives that its two copies."""

    def __init__(self, taps: set[Op], varying: set[Op], target: Target) -> None:
        super().__init__()
        self.taps, self.varying, self.target, self.has_changed = taps, varying, target, False

    def copy_region(self, region: Region) -> None:
        leaks = (place + 1 for place, op in enumerate(region) if isinstance(op, Construct) and loops.leaks(op))
        trip, edge = region[(start := max(leaks, default=0)) : -1], region[-1]
        if edge.name != "continue" or self.taps.isdisjoint(walk(trip)):
            return super().copy_region(region)
        super().copy_region(region[:start])
        own, maker = {*walk(trip), *_values_of(walk(trip))}, Rewriter()
        used = dict.fromkeys(arg for op in (*walk(trip), edge) for arg in op.args)
        given = [value for value in used if value in self.varying and value not in own]
        # The counter stays outside, where it is seen to be one.
        made = [value for value in edge.args if any(op.name not in PURE for op in own & uses.sources([value]))]
        maker.map, maker.span = dict(self.map), edge.span
        with maker.function("trip") as function:
            maker.bind(given, [function.add_param(value.type, value.range) for value in given])
            maker.copy_region(trip)
            maker.exit(function, maker.values(made))
        for value in made:
            function.add_result(value.type)
        taps, varying = maker.values(list(self.taps & own)), set(maker.values(list(self.varying)))
        if not (copies := _in_two_copies(function, taps, varying, self.target)):
            return super().copy_region(region[start:])
        self.has_changed = True
        self.bind(made, self.inline(copies, self.values(given)))
        following = [self.recompute(value, lambda op: op not in own, self.map) for value in edge.args]
        self.continue_(self.value(edge.attr), following)


def _places(body: Construct) -> dict[Op, int]:
    """Return, for each value that could be made directly in the body, how many of its operations must come first."""
    places = dict.fromkeys(body.params, 0)
    for position, op in enumerate(body.body):
        if op.name not in PURE:
            places.update(dict.fromkeys(op.results if isinstance(op, Construct) else [op], position + 1))
    own = {value for op in walk(body.body) if isinstance(op, Construct) for value in (*op.params, *op.results)}
    for op in walk(body.body):
        if op.name in PURE and all(arg in places or arg not in own for arg in op.args):
            places[op] = max([places.get(arg, 0) for arg in op.args], default=0)
        own.add(op)
    return places


def _ends(coordinate: _Coordinate) -> Iterator[Op]:
    return (end for end, _ in (*coordinate.lows, *coordinate.highs))


def _coordinates(
    body: Construct, varying: set[Op], in_addresses: set[Op], places: dict[Op, int]
) -> dict[Op, _Coordinate]:
    """Find the values in addresses that the body holds against limits on both sides."""
    found: dict[Op, _Coordinate] = {}
    forms: dict[Op, Linear] = {}  # Here, a clamp is its operand.
    for op in walk(body.body):
        if op.name not in ("min", "max", "lt", "le") or op not in places or not op.args[0].type.is_int:
            continue
        if sum(arg in varying for arg in op.args) != 1 or op.args[0].type.bits < 32:
            continue
        is_first = op.args[0] in varying
        moving, end = op.args if is_first else op.args[::-1]
        form = linear(moving, forms)
        value = next(iter(form.terms), moving)
        is_shifted = form.terms == {value: 1} and abs(form.constant) < _FARTHEST
        if not is_shifted or value not in in_addresses or value.type.bits > 32:
            continue
        coordinate = found.setdefault(value, _Coordinate())
        is_low = op.name == "max" or (op.name != "min" and end.constant is not None and end.constant <= _NEAR_ZERO)
        if op.type is BOOL:
            holds = is_first != is_low
            coordinate.simpler[op], room = const(BOOL, holds), int((op.name == "lt") == holds)
        else:
            coordinate.simpler[op], forms[op], room = moving, form, 0
        if is_low:
            coordinate.lows.append((end, room - form.constant))
        else:
            coordinate.highs.append((end, -room - form.constant))
        if not (moving.type.signed and value.type.signed):
            coordinate.lows.append((ZERO, max(-form.constant, 0)))
    return {value: each for value, each in found.items() if each.lows and each.highs}


class _Splitter(Rewriter):
    """Tests the coordinates after the first `split` operations of a body, and copies the others twice."""

    def __init__(
        self, body: Construct, varying: set[Op], coordinates: dict[Op, _Coordinate], split: int, target: Target
    ) -> None:
        super().__init__()
        self.body, self.varying, self.coordinates = body, varying, coordinates
        self.has_quick_conversion = any(row.op == "convert_or_min" for row in target.rows)
        effects = [op for op in body.body[:split] if op.name not in PURE]
        needed = uses.sources(walk(effects))
        self.first: Region = [op for op in body.body[:split] if op in needed]
        self.rest: Region = [op for op in body.body[:split] if op not in needed] + body.body[split:]

    def copy_region(self, region: Region) -> None:
        if region is not self.body.body:
            return super().copy_region(region)
        super().copy_region(self.first)
        absent = set(walk(self.body.body)).difference(self.first)  # Those inside a branch are not at hand after it.
        copies = {old: new for old, new in self.map.items() if old not in absent}

        def now(value: Op) -> Op:
            return self.recompute(value, lambda op: op not in absent, copies)

        values, ends, is_inside = [], [], const(BOOL, 1)
        for value, coordinate in self.coordinates.items():
            low = reduce(self.max, [_as_end(self, now(end), step) for end, step in coordinate.lows])
            high = reduce(self.min, [_as_end(self, now(end), step) for end, step in coordinate.highs])
            least, most = _reach(value)
            ends.append((low := self.max(low, least), high := self.min(high, most)))
            if self.has_quick_conversion and value.name == "convert" and value.args[0].type is F32:
                # What does not fit needs no saturation here, as the least integer is outside too.
                whole, mode = now(value.args[0]), value.attr.mode
                whole = whole if mode == "rtz" else self.unary("round", whole, Rounding(mode))
                values.append(self.emit("convert_or_min", I32, (whole,), Rounding("rtz", True)))
            else:
                values.append(self.convert(now(value), I32))
            past_low = self.sub(self.convert(values[-1], U32), self.convert(low, U32))
            is_inside = self.and_(is_inside, self.le(past_low, self.convert(self.sub(high, low), U32)))
        given = [*self.body.params, *(value for value in _values_of(self.first) if value in self.varying)]
        usual, is_possible = self._usual(given, ends)
        is_outside = self.emit("collective", BOOL, (self.not_(is_inside),), Collective("any"))
        arguments, function, before = [*self.values(given), *values], self.map[self.body], dict(self.map)
        with self.when(self.or_(is_outside, self.not_(is_possible)), cold=True):
            with self.block() as general:  # Lanes that leave early must not seem to part the two copies.
                self.map[self.body], results = general, [general.add_result(x.type) for x in self.body.results]
                super().copy_region(self.rest)
            self.exit(function, results)
        self.map = before
        self.exit(function, self.inline(usual, arguments))

    def _usual(self, given: Sequence[Op], ends: Sequence[tuple[Op, Op]]) -> tuple[Construct, Op]:
        """Return the rest as a function of some values and the coordinates, and whether their limits make it safe."""
        maker = _Inside(self.coordinates)
        maker.map, maker.span = dict(self.map), self.body.span
        with maker.function(self.body.attr) as function:
            maker.map[self.body] = function
            maker.bind(given, [function.add_param(value.type, value.range) for value in given])
            for value in self.coordinates:
                inside = function.add_param(I32, _reach(value))
                maker.map[value] = maker.simpler[value] = maker.convert(inside, value.type)
            for result in self.body.results:
                function.add_result(result.type)
            maker.copy_region([op for op in self.first if op.name in PURE and op in self.varying] + self.rest)
        function = simplify(function, restructure=False)
        interior = _Taps(function, dict(zip(function.params[len(given) :], ends, strict=True)))
        is_possible = reduce(self.and_, [self.le(*pair) for pair in ends], covers(self, interior, ZERO, ZERO))
        return _TapSpecialiser(interior).run(function), is_possible


def _values_of(region: Iterable[Op]) -> Iterator[Op]:
    for op in region:
        yield from (*op.params, *op.results) if isinstance(op, Construct) else [op] * (op.name in ("load", "atomic"))


def _reach(coordinate: Op) -> Range:
    return max(coordinate.range[0], -_FARTHEST), min(coordinate.range[1], _FARTHEST)


def _as_end(b: Builder, end: Op, step: int) -> Op:
    return b.add(b.clamp(b.convert(end, I64, saturate=True), -2 * _FARTHEST, 2 * _FARTHEST), step)


class _Inside(Rewriter):
    def __init__(self, coordinates: dict[Op, _Coordinate]) -> None:
        super().__init__()
        self.simpler = {op: value for each in coordinates.values() for op, value in each.simpler.items()}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return self.value(self.simpler[op]) if op in self.simpler else super().rewrite(op, args)


class _Taps(Interior):
    """Settles the loads whose addresses are sums of the coordinates, each of which lies between two `ends`."""

    def __init__(self, function: Construct, ends: dict[Op, tuple[Op, Op]]) -> None:
        self.ends = ends
        super().__init__(function, function.params[0], branches=False)

    def _scan(self, region: Region, always_runs: bool) -> bool:
        self.affine.counters = {value: (linear(low), linear(high)) for value, (low, high) in self.ends.items()}
        for load in (op for op in walk(region) if op.name == "load"):
            self.affine.attempt(self._assume_tap, load)
        return True

    def moving_part(self, form: Linear) -> tuple[Linear, int]:
        """Return the terms that differ between lanes, without their common factor, and that factor."""
        terms = {term: factor for term, factor in form.terms.items() if self.affine.moves(term)}
        scale = gcd(*terms.values()) or 1
        return Linear({term: factor // scale for term, factor in terms.items()}), scale

    def _assume_tap(self, load: Op) -> None:
        if self.affine.index in (inputs := uses.sources([load.args[1]])) or inputs.isdisjoint(self.ends):
            raise NotAffine
        moving, _ = self.moving_part(self.affine.exact(load.args[1]))
        if self.affine.floors:
            raise NotAffine
        self.affine.at_least_zero(moving.shifted(-I32.min))
        self.affine.at_least_zero(moving.times(-1).shifted(I32.max))
        self._assume_address(load, always_runs=True)


class _TapSpecialiser(Specialiser):
    interior: _Taps

    def _build(self, form: Linear) -> Op:
        """The lanes' part of an address has 32 bits, and is the same for all the taps."""
        moving, scale = self.interior.moving_part(form)
        index = const(I32, 0)
        for term, factor in moving.terms.items():
            factors = [self.convert(self.value(x), I32) for x in self.affine.products.get(term, [term])]
            index = self.add(index, self.mul(reduce(self.mul, factors), factor))
        return self.add(super()._build(form.plus(moving, -scale)), self.mul(self.convert(index, I64), scale))
