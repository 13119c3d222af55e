"""Offers the planner a run in pieces, each of which ends where a quotient of the index changes.

Many kernels take one flat id apart, as in `y = i / width, x = i % width`. Within a piece, `y` is fixed and `x` moves in
step with the index, so the body is like that of a kernel with two ids. Masks and shifts are treated in the same way,
and so are the tests that divide a run into regions.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

from ...analysis import uses
from ...analysis.affine import BASE
from ...analysis.likely import keeps_low_bits
from ...analysis.linear import Linear, linear, ring_parts
from ...analysis.loops import defined_in
from ...ir import I64, PURE, U64, Builder, Construct, Op, Rewriter, Variable, const, walk
from ...ir.pointers import ZERO
from ...lazy import cached_property
from ...passes.simplify import simplify
from ..emit.spreads import TYPICAL_DIVISORS
from ..emit.ways import Way
from ..plan.search import Choice
from ..prepare.runs import Run
from ..prepare.trim import Extent
from .periods import LONGEST_PERIOD, divisor_of
from .regions import dividing_tests

_TYPICAL_POWERS = (4, 128, 1024)
_POWERS_IN_A_GROUP = (1, 4, 16, 64)  # The stages of a sort or a transform go through all of them.
_LAST_STRIDE = 3
_DIVISIONS = ("div", "rem")


class _Cut(NamedTuple):
    """An operation on a value that moves with the index, and one that is fixed. Its result moves by `slope`.

    That holds until `moving` reaches a multiple of the period: the divisor, or else the lowest one among some bits.
    """

    moving: Op
    fixed: Op
    slope: int


def _as_cut(op: Op, slopes: list[int | None]) -> _Cut | None:
    if op.name not in (*_DIVISIONS, "shr", "and", "or", "xor") or op.type.bits < 16:
        return None
    order = -1 if PURE[op.name].commutative and slopes[0] == 0 else 1
    if slopes[::order] != [1, 0]:
        return None
    moving, fixed = op.args[::order]
    if op.name != "and":
        return _Cut(moving, fixed, op.name not in ("div", "shr"))
    if fixed.constant is not None:
        return _Cut(moving, fixed, fixed.constant & 1)
    moves = keeps_low_bits(fixed)
    return None if moves is None else _Cut(moving, fixed, moves)


def _period(b: Builder, op: Op, cut: _Cut, fixed: Op) -> Op:
    """A period of zero never ends."""
    if op.name in _DIVISIONS:
        return fixed
    is_remainder = op.name == "and" and cut.slope
    bits = b.shl(const(op.type, 1), fixed) if op.name == "shr" else b.not_(fixed) if is_remainder else fixed
    return b.convert(b.and_(bits, b.neg(bits)), op.type.as_int(signed=False))


def _width(op: Op, fixed: Op) -> Op | int:
    """Return what a cut divides by, or takes the remainder of, or else zero. A constant is returned as a number."""
    if fixed.constant is None:
        return fixed if op.name in _DIVISIONS else 0
    return divisor_of(op) if 0 < divisor_of(op) <= I64.max else 0


class Cutter:
    """Finds the cuts of a run's body, and makes the run of one piece."""

    def __init__(self, run: Run) -> None:
        self.run, self.index, self.own = run, run.body.params[0], defined_in(run.body)
        self.slopes: dict[Op, int] = {self.index: 1}  # How far each value moves from one index to the next, if known.
        self.cuts: dict[Op, _Cut] = {}
        self.tests: list[Op] = []  # Comparisons, each of which ends a piece where its outcome changes.
        self.lengths = list(run.lengths)
        reach = self.index.range[0], self.index.range[1] + 1
        self.position, self.end = Variable("position", I64, reach), Variable("end", I64, reach)
        ops = list(walk(run.body.body))
        if not any(op.name == "collective" for op in ops):
            self._read(ops)
            self._divide(ops)

    @cached_property
    def _addressing(self) -> set[Op]:
        return uses.addressing(self.run.body.body)

    def _slope(self, op: Op) -> int | None:
        return self.slopes.get(op) if op in self.own or op is self.index else 0

    def _read(self, ops: list[Op]) -> None:
        for op in (op for op in ops if op.name in PURE):
            slopes = [self._slope(arg) for arg in op.args]
            if None in slopes:
                continue
            if not any(slopes):
                self.slopes[op] = 0
            elif not op.type.is_int or op.type.is_vector:
                continue
            elif parts := ring_parts(op):
                self.slopes[op] = sum(factor * (self._slope(part) or 0) for part, factor in parts)
            elif op.resizes and not op.attr.saturate and (slopes == [1] or not _widens(op)):
                self.slopes[op] = self.slopes[op.args[0]]
            elif (cut := _as_cut(op, slopes)) and (op.name in _DIVISIONS or op in self._addressing):
                self._consider(op, cut)

    def _consider(self, op: Op, cut: _Cut) -> None:
        known = _period(Builder(), op, cut, cut.fixed).constant if cut.fixed.constant is not None else None
        if known is None or known > LONGEST_PERIOD:
            self.cuts[op], self.slopes[op] = cut, cut.slope
            powers = _POWERS_IN_A_GROUP if self.run.origins else _TYPICAL_POWERS
            periods = [known] if known else TYPICAL_DIVISORS if op.name in _DIVISIONS else powers
            self.lengths = sorted({min(period, max(self.lengths)) for period in periods})
            # No launch tells a divisor that is in memory. Of several, such as a tensor's strides, the last is small.
            if len({each.fixed for each in self.cuts.values() if uses.is_from_memory(each.fixed)}) > 1:
                self.lengths = [_LAST_STRIDE]

    def _divide(self, ops: list[Op]) -> None:
        moving = {op for op, slope in self.slopes.items() if slope == 1}
        tests = dividing_tests(ops, moving, self._addressing)
        self.tests = [test for test in dict.fromkeys(tests) if {self._slope(arg) for arg in test.args} == {0, 1}]
        self.slopes.update(dict.fromkeys(self.tests, 0))
        if self.tests:
            # A test may change anywhere, so its pieces seldom fill whole vectors.
            parts = 2 * (len(self.tests) + 1)
            self.lengths = [max(length * share // parts - 1, 1) for length in self.lengths for share in (1, 3)]

    def saves(self, best: Choice) -> float:
        """Pieces gain nothing over vectors whose wide accesses seldom fail their tests."""
        plan, candidates = best.offer.plan, best.candidates
        if candidates.is_too_long:
            return -1
        if max(self.lengths) <= LONGEST_PERIOD:
            return 0
        if plan.lanes == 1 or plan.inner_loops or self.tests or any(op.name in _DIVISIONS for op in self.cuts):
            return 1
        return any(way != Way.WIDE for way in candidates.profile(candidates.form(plan).body, plan.lanes).ways.values())

    def piece(self) -> Run:
        """Return the run of one piece. It starts at `position`, and moves that on, at most to `end`."""
        run, b = self.run, Builder(self.run.body.span)
        start = b.get(self.position)
        copies = {self.index: start}

        def at_start(op: Op) -> Op:
            return b.recompute(op, lambda value: value not in self.own, copies)

        replaced = [op for op, slope in self.slopes.items() if op in self.cuts or self._cancels(op, slope)]
        length = reduce(b.min, self._limits(b, replaced, at_start), b.convert(b.sub(b.get(self.end), start), U64))
        b.set(self.position, b.add(start, b.convert(length, I64)))
        # The piece counts its indices as a row does, if the kernel works out such a column.
        column = next((op for op, cut in self.cuts.items() if op.name == "rem" and self._is_index(cut.moving)), None)
        first = b.get(b.variable("first", b.convert(at_start(column), I64), self.index.range)) if column else start
        stop = b.get(b.variable("stop", b.add(first, b.convert(length, I64)), self.position.range))
        bases = {op: _base(b, at_start(op), first) if self.slopes[op] else at_start(op) for op in replaced}
        bases[self.index] = shift = _base(b, start, first) if column else ZERO
        bases.update({column: ZERO} if column else {})
        body = simplify(_InPiece(bases, self.slopes).run(run.body), unroll=False)
        divisions = sum(op.name in _DIVISIONS for op in self.slopes)
        return Run(
            body,
            Extent(first, stop),
            lambda b, index: run.work_item(b, b.add(index, shift)),
            run.along,
            self.lengths,
            b.ops,
            is_row=run.is_row,
            origins=[*run.origins, *bases.values()] if run.origins else (),
            divisions=max(divisions, 1),
        )

    def _limits(self, b: Builder, replaced: list[Op], at_start: Callable[[Op], Op]) -> Iterator[Op]:
        """Yield numbers of indices that a piece may not exceed. None is zero."""
        for op, cut in self.cuts.items():
            yield _room(b, op, at_start(cut.moving), _period(b, op, cut, at_start(cut.fixed)))
        for test in self.tests:
            yield _until_it_changes(b, test, self._slope(test.args[0]) == 1, *map(at_start, test.args))
        for op in sorted(uses.sources(replaced), key=lambda op: op.serial):
            if self.slopes.get(op) == 1 and op.resizes and _widens(op):
                yield _until_it_wraps(b, at_start(op.args[0]))

    def _is_index(self, op: Op) -> bool:
        """A remainder of the index is in the range of the index, whatever the divisor."""
        return linear(op) == Linear({self.index: 1}) and op.type.holds(self.index.range) and self.index.range[0] == 0

    def _cancels(self, op: Op, slope: int) -> bool:
        """Return whether a value is fixed though its operands move, as `i - i % width` is."""
        return slope == 0 and any(map(self._slope, op.args))

    def all_pieces(self, piece: Construct) -> Construct:
        """Return the block of the whole run, given that of one piece."""
        b = self.run.b
        b.exit_if(b.le(self.run.stop, self.run.start), b.label)
        self.run_pieces(piece, self.run.start, self.run.stop)
        return b.finish([])

    def run_pieces(self, piece: Construct, start: Op, stop: Op) -> None:
        """There must be at least one index."""
        b = self.run.b
        b.set(self.position, start)
        b.set(self.end, stop)
        with b.loop(bounded=True) as loop:
            b.append(piece)
            b.exit_if(b.le(stop, b.get(self.position)), loop)

    def as_rows(self) -> tuple[Op, set[Op]] | None:
        """Return the width by which the body divides its index into rows, and the quotients and remainders."""
        by_width: dict[Op | int, set[Op]] = {}
        for op, cut in self.cuts.items():
            if self._is_index(cut.moving) and (width := _width(op, cut.fixed)):
                by_width.setdefault(width, set()).add(op)
        if self.tests or not by_width:
            return None
        width = max(by_width, key=lambda each: len(by_width[each]))
        return const(I64, width) if isinstance(width, int) else width, by_width[width]


def _room(b: Builder, op: Op, moving: Op, period: Op) -> Op:
    """Return how many indices a cut holds for. Any holds for one."""
    if op.name not in _DIVISIONS:
        moving = b.convert(moving, period.type)
        return _up_to(b, moving, b.or_(moving, b.sub(period, 1)))
    left = b.min(b.convert(b.sub(period, b.rem(moving, period)), U64), _until_it_wraps(b, moving))
    return b.select(b.and_(b.le(0, moving), b.lt(0, period)), left, 1)


def _base(b: Builder, value: Op, index: Op) -> Op:
    """Return what a value that moves would be at the index zero.

    That goes through a variable, or else its parts would be taken for sizes that the index runs up against.
    """
    least, most = value.range if value.name == "get" else value.type.range
    low, high = least - index.range[1], most - index.range[0]
    base = b.sub(b.convert(value, I64), index)
    return b.get(b.variable(BASE, base, (low, high) if I64.holds((low, high)) else None))


def _widens(conversion: Op) -> bool:
    return conversion.type.bits > conversion.args[0].type.bits


def _until_it_wraps(b: Builder, value: Op) -> Op:
    return _up_to(b, value, const(value.type, value.type.max))


def _up_to(b: Builder, first: Op, last: Op) -> Op:
    """Count the values from one to the other, or at least more than any run has."""
    left = b.convert(b.sub(last, first), first.type.as_int(signed=False))
    return b.add(b.min(b.convert(left, U64), I64.max), 1)


def _until_it_changes(b: Builder, test: Op, left_moves: bool, left: Op, right: Op) -> Op:
    moving, fixed = (left, right) if left_moves else (right, left)
    if (test.name == "le") == left_moves:
        is_ahead, last = b.le(moving, fixed), fixed
    else:
        is_ahead, last = b.lt(moving, fixed), b.sub(fixed, 1)
    return _up_to(b, moving, b.select(is_ahead, last, moving.type.max))


class _InPiece(Rewriter):
    """Replaces each value that has a base by that, with the index added if the value moves."""

    def __init__(self, bases: dict[Op, Op], slopes: dict[Op, int]) -> None:
        super().__init__()
        self.bases, self.slopes = bases, slopes

    def run(self, function: Construct) -> Construct:
        (index,), self.span = function.params, function.span
        with self.function(function.attr) as copy:
            self.map[function], self.index = copy, copy.add_param(I64, index.range)
            self.map[index] = self.add(self.bases[index], self.index)
            self.copy_region(function.body)
        return copy

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.bases:
            # An `or` of separate bits is a sum, which its new operands would no longer show.
            return self.add(*args) if op.name == "or" and ring_parts(op) else super().rewrite(op, args)
        return self.convert(self.add(self.bases[op], self.index), op.type) if self.slopes[op] else self.bases[op]
