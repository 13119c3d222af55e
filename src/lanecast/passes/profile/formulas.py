"""What a step computes before it is clamped or wrapped: its range, its exact value, and its value in real numbers."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import product

from ...ir import F32, F64, I32, I64, U32, U64, Builder, Op, Range, Rounding, Type, const, numbers
from ...ir.notes import Step

_FARTHEST_SHIFT = 1000  # A double has every power of two up to this one.
_FEWEST_GUARD_BITS = 4
_INTEGERS = I32, U32, I64, U64


def as_double(b: Builder, op: Op) -> Op:
    return b.convert(b.convert(op, I32) if op.type.is_int and op.type.bits < 32 else op, F64)


def _times(values: Sequence[Fraction | int], factors: Sequence[Fraction | int]) -> list[Fraction | int]:
    return [value * factor for value, factor in product(values, factors)]


def _whole(values: Sequence[Fraction | int]) -> Range:
    return math.floor(min(values)), math.ceil(max(values))


class Formula:
    """For the watch of one step, whose operands know their ranges. All values count steps of the result's last bit."""

    def __init__(self, watch: Op) -> None:
        self.span, self.step = watch.span, Step._make(watch.attr.subject)
        self.result, self.when, *self.operands = watch.args
        what, result, scales = self.step[:3]
        self.data = self.operands[: 1 if what in ("shl", "shr") else None]  # All but the count of a shift.
        self.limits = self.step.limits or result.range
        self.is_from_floats = any(scale.is_float for scale in scales)
        self.ranges = [_within(op.range, scale.range) for op, scale in zip(self.operands, scales, strict=True)]
        # The power of two by which each term of a sum is multiplied; or else one, for the whole.
        self.gains = [result.frac - scale.frac for scale in scales[: 2 if what in ("add", "sub") else 1]]
        self.gains[0] += {"mul": -1, "div": 1}.get(what, 0) * scales[-1].frac

    @property
    def range(self) -> Range:
        """For integer operands."""
        what, (x, *others) = self.step.what, self.ranges
        first = _times(x, [Fraction(2) ** self.gains[0]])
        if what in ("add", "sub"):
            second = _times(others[0], [Fraction(2) ** self.gains[1] * (1 if what == "add" else -1)])
            return _whole([p + q for p, q in product(first, second)])
        if what in ("mul", "mad"):
            addends = others[1] if what == "mad" else [0]
            return _whole([p + q for p, q in product(_times(first, others[0]), addends)])
        if what == "div":
            low, high = others[0]
            divisors = [d for d in (low, high, -1, 1) if d and low <= d <= high]
            return _whole([0, *_times(first, [Fraction(1, d) for d in divisors])])
        if what in ("shl", "shr"):
            counts = [min(max(n, 0), _FARTHEST_SHIFT) * (1 if what == "shl" else -1) for n in others[0]]
            return _whole(_times(first, [Fraction(2) ** n for n in counts]))
        return _whole([0, *(max(x, -x) for x in first)] if what == "abs" else first)

    @property
    def may_clip(self) -> bool:
        """Whether it may saturate or wrap."""
        return bool(self.limits and (self.is_from_floats or _within(self.range, self.limits) != self.range))

    @property
    def mark_of_a_clip(self) -> int | None:
        """The result, if only one value does not fit. So it is with a product of fractions, when both are -1."""
        if self.step.what not in ("mul", "convert") or self.is_from_floats or not self.limits:
            return None
        (low, high), (least, greatest) = self.limits, self.range
        return (high if self.step.saturates else low) if low < least and greatest == high + 1 else None

    @property
    def has_guard_bits(self) -> bool:
        """Whether it is a saturating sum that only many terms could fill, and whose type holds it unclamped too."""
        if self.step.what not in ("add", "sub") or not self.step.saturates or self.is_from_floats or any(self.gains):
            return False
        term = min(max(map(abs, values)) for values in self.ranges)
        return bool(self.limits and term << _FEWEST_GUARD_BITS <= self.limits[1] and self.result.type.holds(self.range))

    @property
    def has_a_narrow_excess(self) -> bool:
        """Whether it saturates at the limits of its type, and that type also holds what the clamp takes off."""
        what, type = self.step.what, self.result.type
        if not self.step.saturates or self.is_from_floats or self.limits != type.range:
            return False
        takes_own_type = all(map(type.holds, self.ranges))
        if what in ("add", "sub"):
            return takes_own_type and not any(self.gains)
        is_plain = takes_own_type and -type.bits <= self.gains[0] <= 0 if what == "mul" else not self.gains[0]
        return is_plain and self.mark_of_a_clip is not None

    @property
    def wraps_once(self) -> bool:
        """Whether it is a sum or a difference that wraps at the limits of its operands' own type."""
        type, is_plain = self.result.type, not (self.step.saturates or self.is_from_floats or any(self.gains))
        return (
            self.step.what in ("add", "sub")
            and is_plain
            and self.limits == type.range
            and all(map(type.holds, self.ranges))
        )

    def has_wrapped(self, b: Builder, total: Op, operands: Sequence[Op]) -> Op:
        """Return the lanes in which a plain sum or difference has wrapped on its way to the `total`."""
        x, y = (b.convert(op, total.type.lane) for op in operands)
        if not total.type.signed:
            return b.lt(total, x) if self.step.what == "add" else b.lt(x, y)
        return b.lt(b.and_(b.xor(total, x), b.xor(total if self.step.what == "add" else x, y)), 0)

    def wrapped(self, b: Builder, operands: Sequence[Op]) -> Op:
        """For a step with guard bits, a narrow excess or one wrap, return its result as it would be with no clamp."""
        lane = self.result.type.lane
        return self._in_type(b, [b.convert(op, lane) for op in operands], lane, saturate=False)

    @property
    def may_round(self) -> bool:
        """The rounding of floats is not looked at."""
        drops_bits = self.is_from_floats or self.step.what in ("div", "shr") or min(self.gains) < 0
        return drops_bits and not self.step.result.is_float

    def real(self, b: Builder, operands: Sequence[Op], offset: int = 0) -> Op:
        """The operands are doubles, but for the count of a shift. `offset` is first taken from the first of them."""
        what, (x, *others) = self.step.what, operands
        if what == "mul":
            # The second factor is more often the one that a loop keeps.
            return b.mul(x, _scaled(b, others[0], self.gains[0]))
        x = _scaled(b, b.sub(x, offset) if offset else x, self.gains[0])
        if what in ("add", "sub"):
            return b.binary(what, x, _scaled(b, others[0], self.gains[1]))
        if what in ("shl", "shr") and 0 <= (known := self.ranges[1][0]) == self.ranges[1][1] <= _FARTHEST_SHIFT:
            return _scaled(b, x, known if what == "shl" else -known)
        if what in ("shl", "shr"):
            count = b.convert(b.clamp(b.convert(others[0], I32, saturate=True), 0, _FARTHEST_SHIFT), I64)
            exponent = b.add(1023, count) if what == "shl" else b.sub(1023, count)
            return b.mul(x, b.astype(b.shl(exponent, numbers.FRACTION_BITS[F64]), x.type))
        if what == "div":
            quotient = b.div(x, others[0])
            return (
                quotient
                if self.step.result.is_float or self.operands[1].constant
                else b.select(b.eq(others[0], 0), 0, quotient)
            )
        if what == "mad":
            return b.add(b.mul(x, others[0]), others[1])
        return b.unary("abs", x) if what == "abs" else x

    def is_linear_in(self, positions: Sequence[int]) -> bool:
        """Return whether changes to these operands change the real result by the sum of what each does alone."""
        what = self.step.what
        if what in ("mul", "mad"):
            return not {0, 1}.issubset(positions)
        return not positions if what == "abs" else what != "div" or 1 not in positions

    def change(self, b: Builder, operands: Sequence[Op], position: int, by: Op) -> Op:
        """Return how the real result changes with an operand that it is linear in."""
        what = self.step.what
        if what in ("add", "sub"):
            return _scaled(b, b.mul(by, -1.0) if (what, position) == ("sub", 1) else by, self.gains[position])
        if what == "mad":
            return by if position == 2 else _scaled(b, b.mul(by, operands[1 - position]), self.gains[0])
        return self.real(b, [by if index == position else op for index, op in enumerate(operands)])

    def as_doubles(self, b: Builder, operands: Sequence[Op]) -> list[Op]:
        return [as_double(b, op) if index < len(self.data) else op for index, op in enumerate(operands)]

    def tested(self, b: Builder, result: Op, operands: Sequence[Op]) -> tuple[Op, Op]:
        """For a step that may clip, return its rounded result, and which lanes of that are outside the limits.

        This is for every execution, so it uses the narrowest type that it can. A result beyond that has no meaning.
        """
        assert self.limits
        if self.is_from_floats:
            value = self._rounded_float(b, operands[0])
            low, high = (
                const(value.type, [numbers.from_ratio(value.type.lane, x, 1, "rtz")] * value.type.lanes)
                for x in self.limits
            )
            return value, b.not_(b.and_(b.le(low, value), b.le(value, high)))
        if self.wraps_once:
            return (total := self.wrapped(b, operands)), self.has_wrapped(b, total, operands)
        needed = [self.limits, *self._inner_ranges()]
        lane = next((type for type in _INTEGERS if all(map(type.holds, needed))), self.exact_type)
        if lane.is_float:
            # Signed and unsigned words meet here, and no integer holds both.
            exact = self.exact(b, operands)
            return result, b.or_(b.lt(exact, self.limits[0]), b.le(self.limits[1] + 1, exact))
        if self.step.what == "add" and not any(self.gains) and lane.signed and lane.range == self.limits:
            # This is the usual accumulator.
            total = b.add(*(b.convert(op, lane) for op in operands))
            return total, self.has_wrapped(b, total, operands)
        value = self._in_type(b, operands, lane, self._may_exceed(lane))
        clipped = b.ne(value, b.clamp(value, *map(lane.clamp, self.limits)))
        if not lane.holds(self.range) and (lane.min == self.limits[0] or lane.max == self.limits[1]):
            clipped = b.or_(clipped, b.ne(value, self._in_type(b, operands, lane, saturate=False)))
        return value, clipped

    @property
    def exact_type(self) -> Type:
        """It is a double if the result may need more than 64 bits."""
        if self.is_from_floats:
            return F32 if self.operands[0].type.bits <= 32 and 0 <= self.gains[0] <= 64 else F64
        return next((x for x in _INTEGERS if all(map(x.holds, [self.range, *self._inner_ranges()]))), F64)

    def exact(self, b: Builder, operands: Sequence[Op]) -> Op:
        """Return the rounded result."""
        if self.is_from_floats:
            return self._rounded_float(b, operands[0])
        if self.exact_type.is_int:
            return self._in_type(b, operands, self.exact_type, self._may_exceed(self.exact_type))
        return b.unary("round", self.real(b, self.as_doubles(b, operands)), Rounding(self.step.mode))

    def _may_exceed(self, lane: Type) -> bool:
        """A quotient may be scaled down only after it is made."""
        return self.step.what == "div" or not lane.holds(self.range)

    def _rounded_float(self, b: Builder, x: Op) -> Op:
        return b.unary("round", _scaled(b, b.convert(x, self.exact_type), self.gains[0]), Rounding(self.step.mode))

    def _inner_ranges(self) -> list[Range]:
        """Return the ranges of the values that `_in_type` must hold whole on its way."""
        if self.step.what not in ("add", "sub"):
            return self.ranges[:1] if self.step.what in ("shl", "shr") else self.ranges
        least = min(*self.gains, 0)
        terms = [
            _whole(_times(values, [1 << gain - least])) for values, gain in zip(self.ranges, self.gains, strict=True)
        ]
        return [*terms, *[_whole(_times(self.range, [1 << -least]))] * (least < 0)]

    def _in_type(self, b: Builder, operands: Sequence[Op], lane: Type, saturate: bool) -> Op:
        what, mode, gain = self.step.what, self.step.mode, self.gains[0]
        x, *others = (b.convert(op, lane, saturate=not lane.holds(op.range)) for op in operands)

        def shifted(value: Op, gain: int) -> Op:
            count = min(abs(gain), lane.bits - 1)
            if gain < 0:
                return b.binary("shr_round", value, count, Rounding(mode))
            return b.binary("shl_sat" if saturate else "shl", value, count) if gain else value

        if what in ("add", "sub"):
            least = min(*self.gains, 0)
            terms = shifted(x, gain - least), shifted(others[0], self.gains[1] - least)
            return shifted(b.binary(f"{what}_sat" if saturate else what, *terms), least)
        if what in ("mul", "div"):
            sign = -1 if what == "mul" else 1
            frac = min(max(sign * gain, 0), lane.bits)
            return shifted(b.binary(f"{what}_fix", x, others[0], Rounding(mode, saturate, frac)), gain - sign * frac)
        if what == "mad":
            return b.emit("mad_sat", x.type, (x, *others)) if saturate else b.add(b.mul(x, others[0]), others[1])
        if what == "abs":
            return b.max(x, b.binary("sub_sat" if saturate else "sub", 0, x))
        if what in ("shl", "shr"):
            count = b.clamp(others[0], 0, lane.bits - 1)
            return (
                b.binary("shl_sat" if saturate else "shl", x, count)
                if what == "shl"
                else b.binary("shr_round", x, count, Rounding(mode))
            )
        return shifted(x, gain)


def _within(values: Range, limits: Range | None) -> Range:
    low, high = limits or values
    return min(max(values[0], low), high), max(min(values[1], high), low)


def _scaled(b: Builder, x: Op, gain: int) -> Op:
    return b.mul(x, 2.0**gain) if gain else x
