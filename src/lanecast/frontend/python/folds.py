"""The arithmetic of reductions and scans: what is carried from term to term, and how two such states are merged.

`orders.py` decides which terms meet in which order. Only a sum of floats can tell.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from ... import ir
from ...ir import Builder, Op, const
from . import results
from .conversions import operand
from .interface import BLOCK, SUM_OVERFLOW
from .kinds import is_weak
from .types import F32, I64, U64, NumberType, complex_of, fixed_point
from .values import Emitter, Number, Value

State = tuple[Op, ...]
ANY_COUNT = 1 << 47  # Of terms. More would take days.
_OVERFLOW = ir.Check("overflow", SUM_OVERFLOW)
_LOW_HALF = (1 << 32) - 1


class Term(NamedTuple):
    """What is known of the values that are reduced: their type, for integers their range, and whether it is weak."""

    type: NumberType
    values: ir.Range
    is_weak: bool

    @staticmethod
    def of(b: Emitter, value: Value) -> "Term":
        type = results.type_to_hold(b, value)
        is_tracked = isinstance(value, Number) and not type.lanes and type.is_integer
        low, high = value.op.range if is_tracked else type.range
        return Term(
            type, (type.lane.clamp(low), type.lane.clamp(high)), not type.is_complex and is_weak(operand(b, value))
        )


def _one_nan(b: Builder, x: Op) -> Op:
    """Chips differ in the bits of the NaNs that they make."""
    return b.select(b.eq(x, x), x, math.nan)


def _total_type(type: NumberType) -> NumberType:
    """As in NumPy, integers are summed in 64 bits. A fixed-point sum keeps its point."""
    if type.lane.is_float:
        return F32 if type.narrow else type
    if type.format:
        return fixed_point(type.format._replace(bits=64), type.lane.signed)
    return I64 if type.lane.signed or type.lane is ir.BOOL else U64


class Fold(ABC):
    """Reduces scalars to one of `type`. Unless it `is_ordered`, the result does not depend on the order."""

    type: NumberType
    start: State
    is_ordered = False

    @abstractmethod
    def add(self, b: Builder, state: State, term: Op, position: Op) -> State: ...

    @abstractmethod
    def merge(self, b: Builder, state: State, later: State) -> State: ...

    @abstractmethod
    def finish(self, b: Emitter, state: State) -> Op: ...


class WidenedSum(Fold):
    """Floats of up to 32 bits are added as doubles."""

    is_ordered = True

    def __init__(self, type: NumberType) -> None:
        self.type, self.start = _total_type(type), (const(ir.F64, 0),)

    def add(self, b: Builder, state: State, term: Op, position: Op) -> State:
        return (b.add(state[0], b.convert(term, ir.F64)),)

    def merge(self, b: Builder, state: State, later: State) -> State:
        return (b.add(state[0], later[0]),)

    def finish(self, b: Emitter, state: State) -> Op:
        return _one_nan(b, b.convert(state[0], self.type.lane))


class CompensatedSum(Fold):
    """Beside a sum of doubles goes the sum of its rounding errors, each found exactly by Knuth's TwoSum.

    That is seven additions for each term. `with_fma`, three are left to the multipliers, with the same results.
    Those three are the last uses of an operand, which x86 can then overwrite.
    """

    is_ordered = True

    def __init__(self, type: NumberType, with_fma: bool) -> None:
        self.type, self.start, self.with_fma = type, (const(ir.F64, 0),) * 2, with_fma

    def _difference(self, b: Builder, x: Op, y: Op) -> Op:
        return b.emit("fma", x.type, (y, const(x.type, -1), x)) if self.with_fma else b.sub(x, y)

    def add(self, b: Builder, state: State, term: Op, position: Op) -> State:
        old, errors = state
        total = b.add(old, term)
        taken = b.sub(total, old)
        lost, gained = self._difference(b, old, b.sub(total, taken)), self._difference(b, taken, term)
        return total, b.add(errors, self._difference(b, lost, gained))

    def merge(self, b: Builder, state: State, later: State) -> State:
        """In a chain of merges, each waits for only one addition of the last."""
        total, errors = self.add(b, (state[0], later[1]), later[0], later[0])
        return total, b.add(state[1], errors)

    def finish(self, b: Emitter, state: State) -> Op:
        total, errors = state
        return _one_nan(b, b.select(b.lt(b.unary("abs", errors), math.inf), b.add(total, errors), total))


class IntegerSum(Fold):
    """The state is `wrapped`, `tops`, `low` and `high`. Merged states have the sum in `low + high * 2**32`.

    Terms go into `wrapped`, which has 32 bits if they do. If a block of them may overflow it, the sum of their upper
    halves goes into `tops`. That tells how often it did, and is cheaper than wider lanes.
    """

    def __init__(self, term: Term, most_terms: int) -> None:
        self.type, (low, high) = _total_type(term.type), term.values
        self.values = min(low, 0) * most_terms, max(high, 0) * most_terms
        lane = ir.I32 if ir.I32.holds(term.values) or ir.U32.holds(term.values) else ir.I64
        self.is_split = max(-low, high + 1) * min(most_terms, BLOCK) > min(-lane.min, 1 << 61)
        self.start = const(lane, 0), const(lane, 0), const(ir.I64, 0), const(ir.I64, 0)
        self.never_wraps = lane.holds(self.values) and not self.is_split
        self.term_lane = lane.as_int(signed=low < 0)

    def add(self, b: Builder, state: State, term: Op, position: Op) -> State:
        (wrapped, tops, *settled), term = state, b.convert(term, self.term_lane)
        if self.is_split:
            tops = b.add(tops, b.convert(b.shr(term, term.type.bits // 2), tops.type))
        return b.add(wrapped, b.convert(term, wrapped.type)), tops, *settled

    def _settled(self, b: Builder, state: State) -> tuple[Op, Op]:
        wrapped, tops, low, high = state
        if not self.is_split:
            return b.add(low, b.convert(wrapped, ir.I64)), high
        low = b.add(low, b.convert(b.sub(wrapped, b.shl(tops, tops.type.bits // 2)), ir.I64))
        return (
            (low, b.add(high, tops)) if tops.type is ir.I64 else (b.add(low, b.shl(b.convert(tops, ir.I64), 16)), high)
        )

    def merge(self, b: Builder, state: State, later: State) -> State:
        if self.never_wraps:
            return b.add(state[0], later[0]), *self.start[1:]
        (low, high), (more_low, more_high) = self._settled(b, state), self._settled(b, later)
        low = b.add(low, more_low)
        return *self.start[:2], b.and_(low, _LOW_HALF), b.binary("add_sat", high, b.add(more_high, b.shr(low, 32)))

    def finish(self, b: Emitter, state: State) -> Op:
        lane, (low, high) = self.type.lane, self._settled(b, state)
        total = b.convert(b.add(b.shl(high, 32), low), lane)
        if lane.holds(self.values):
            return b.clamp(total, *self.values)  # It only tells the range.
        top = b.binary("add_sat", high, b.shr(low, 32))
        b.require(b.eq(top, b.convert(b.shr(total, 32), ir.I64)), _OVERFLOW)
        return total


class Extreme(Fold):
    """Floats are compared as integers that sort as they do. A NaN beats every number, and -0 is below 0."""

    def __init__(self, type: NumberType, name: str) -> None:
        self.type, self.name, self.lane = type, name, type.lane
        if type.lane.is_float:
            self.compared = ir.F64 if type.lane is ir.F64 else ir.F32
            self.key_type = self.compared.as_int(signed=True)
        else:
            self.key_type = ir.U8 if type.lane is ir.BOOL else type.lane
        self.worst, self.best = self.key_type.range[:: 1 if name == "max" else -1]
        self.start: State = (const(self.key_type, self.worst),)

    def _flipped(self, b: Builder, bits: Op) -> Op:
        return b.xor(bits, b.and_(b.shr(bits, bits.type.bits - 1), bits.type.max))

    def key(self, b: Builder, term: Op) -> Op:
        if not self.lane.is_float:
            return b.convert(term, self.key_type)
        x = b.convert(term, self.compared)
        return b.select(b.eq(x, x), self._flipped(b, b.astype(x, self.key_type)), self.best)

    def add(self, b: Builder, state: State, term: Op, position: Op) -> State:
        return self.merge(b, state, (self.key(b, term),))

    def merge(self, b: Builder, state: State, later: State) -> State:
        return (b.binary(self.name, state[0], later[0]),)

    def finish(self, b: Emitter, state: State) -> Op:
        if not self.lane.is_float:
            return b.ne(state[0], 0) if self.lane is ir.BOOL else state[0]
        return _one_nan(b, b.convert(b.astype(self._flipped(b, state[0]), self.compared), self.lane))


class PlaceOfExtreme(Extreme):
    """Of equal terms the first wins, and here the two zeros are equal."""

    def __init__(self, type: NumberType, name: str) -> None:
        super().__init__(type, name)
        self.type, self.start = I64, (*self.start, const(ir.I64, 0))

    def key(self, b: Builder, term: Op) -> Op:
        return super().key(b, b.select(b.eq(term, 0), 0, term) if self.lane.is_float else term)

    def _beats(self, b: Builder, key: Op, other: Op) -> Op:
        return b.lt(other, key) if self.name == "max" else b.lt(key, other)

    def add(self, b: Builder, state: State, term: Op, position: Op) -> State:
        key = self.key(b, term)
        return b.binary(self.name, state[0], key), b.select(self._beats(b, key, state[0]), position, state[1])

    def merge(self, b: Builder, state: State, later: State) -> State:
        wins = b.or_(self._beats(b, later[0], state[0]), b.and_(b.eq(later[0], state[0]), b.lt(later[1], state[1])))
        return b.binary(self.name, state[0], later[0]), b.select(wins, later[1], state[1])

    def finish(self, b: Emitter, state: State) -> Op:
        return b.max(state[1], 0)


class RunningSum(Fold):
    """For scans. Floats are added as doubles, from -0, which changes no term. Integers wrap until `check`."""

    def __init__(self, term: Term, most_terms: int) -> None:
        self.type = _total_type(term.type)
        lane, (low, high) = self.type.lane, term.values
        self.start = (const(ir.F64, -0.0) if lane.is_float else const(lane, 0),)
        self.may_overflow = lane.is_int and not lane.holds((low * most_terms, high * most_terms))
        self.reach = min(low, 0) * BLOCK, max(high, 0) * BLOCK  # Of a block's sums.

    def add(self, b: Builder, state: State, term: Op, position: Op) -> State:
        return (b.add(state[0], b.convert(term, state[0].type)),)

    def merge(self, b: Builder, state: State, later: State) -> State:
        return (b.add(state[0], later[0]),)

    def finish(self, b: Emitter, state: State) -> Op:
        return _one_nan(b, b.convert(state[0], self.type.lane)) if self.type.lane.is_float else state[0]

    def check(self, b: Emitter, offset: Op, before: Op, after: Op) -> None:
        """Narrow terms cannot overflow in a block that starts at an `offset` far from the limits."""
        if not self.may_overflow:
            return
        least, most = offset.type.min - self.reach[0], offset.type.max - self.reach[1]
        is_near = b.ne(offset, b.clamp(offset, least, most)) if least < most else const(ir.BOOL, True)
        with b.when(is_near, cold=least < most):
            rises = b.le(0, b.sub(after, before))
            b.require(b.eq(b.le(before, after), rises), _OVERFLOW)


def _fold_for(name: str, term: Term, most_terms: int, with_fma: bool) -> Fold:
    type = term.type.plain.scalar
    if name == "cumsum":
        return RunningSum(term._replace(type=type), most_terms)
    if name != "sum":
        return PlaceOfExtreme(type, name[3:]) if name.startswith("arg") else Extreme(type, name)
    if type.lane.is_float:
        return CompensatedSum(type, with_fma) if type.lane is ir.F64 else WidenedSum(type)
    return IntegerSum(term._replace(type=type), most_terms)


class Folds:
    """One reduction of several results, lanes or complex parts at once. Their states lie end to end in its own."""

    def __init__(
        self, b: Emitter, name: str, terms: Sequence[Term], most_terms: int = ANY_COUNT, with_fma: bool = False
    ) -> None:
        if name not in ("sum", "cumsum") and any(term.type.is_complex for term in terms):
            raise b.error("type", f"complex numbers have no order, and so no {name}", "take abs(z) or z.real")
        self.name, self.terms, self.parts, self.types = name, terms, list[Fold](), list[NumberType]()
        for term in terms:
            fold = _fold_for(name, term, most_terms, with_fma)
            self.parts += [fold] * (2 if term.type.is_complex else term.type.lanes or 1)
            self.types.append(complex_of(fold.type) if term.type.is_complex else fold.type.times(term.type.lanes))
        self.start = tuple([op for part in self.parts for op in part.start])
        self.is_ordered = any(part.is_ordered for part in self.parts)

    def _apart(self, state: State) -> list[State]:
        words = iter(state)
        return [tuple(islice(words, len(part.start))) for part in self.parts]

    def scalars(self, b: Emitter, values: Sequence[Value]) -> list[Op]:
        """Return one term for each of the `parts`."""
        pairs = zip(values, self.terms, strict=True)
        return [number.op for value, term in pairs for number in results.split(b, value, term.type)]

    def add(self, b: Builder, state: State, terms: Sequence[Op], position: Op) -> State:
        triples = zip(self.parts, self._apart(state), terms, strict=True)
        return tuple([op for part, own, term in triples for op in part.add(b, own, term, position)])

    def merge(self, b: Builder, state: State, later: State) -> State:
        triples = zip(self.parts, self._apart(state), self._apart(later), strict=True)
        return tuple([op for part, own, other in triples for op in part.merge(b, own, other)])

    def finish(self, b: Emitter, state: State) -> list[Value]:
        pairs = zip(self.parts, self._apart(state), strict=True)
        numbers = iter([Number(part.finish(b, own), part.type) for part, own in pairs])
        return [results.joined(b, numbers, term.type) for term in self.terms]

    def check_step(self, b: Emitter, offset: State, before: State, after: State) -> None:
        """Check one step of a scan."""
        for part, first, old, new in zip(self.parts, offset, before, after, strict=True):
            assert isinstance(part, RunningSum)
            part.check(b, first, old, new)
