"""How an address is spread over the lanes: one scalar, constant offsets from it, and the tests that make it so."""

from collections.abc import Callable
from statistics import harmonic_mean
from typing import NamedTuple

from ...analysis import uses
from ...analysis.divergence import Divergence
from ...analysis.likely import keeps_low_bits
from ...analysis.linear import linear, residue, ring_parts
from ...ir import BOOL, I64, Builder, Construct, Op, const

Offsets = tuple[int, ...]
Scalar = Callable[[Op], Op]
Test = Callable[[Builder, Scalar], Op]

_DEPTH, _STRIDE_DEPTH = 48, 10
_FARTHEST = 1 << 24
_LONG_PERIOD, _TYPICAL_RING = 512, 8192
TYPICAL_DIVISORS = (83, 700)  # A large launch would have told a smaller one.
_MOST_EVEN_LANES = 128  # So many strides, each no longer than a buffer, cannot overflow.


class Spread(NamedTuple):
    """If every test holds, lane i of a value is lane 0 plus `offsets[i]`, modulo `2**bits`.

    A test is built from the values of lane 0. The first index must be a multiple of `period`.
    """

    offsets: Offsets
    tests: tuple[Test, ...] = ()
    period: int = 1
    misses: float = 0  # A guess at the share of vectors that fail the tests.


class Spreads:
    """A clamp is expected to change no lane, unless the code is `at_border`."""

    def __init__(self, sources: list[Op], varying: set[Op], lanes: int, step: int = 1, at_border: bool = False) -> None:
        self.varying, self.lanes, self.step, self.index = varying, lanes, step, sources[0]
        self.sources, self.at_border = sources, at_border
        self.depends_on_lanes = False  # Whether another number of lanes may give other kinds of spreads.
        self.known: dict[Op, Spread | None] = dict.fromkeys(sources, Spread(tuple(range(0, step * lanes, step))))
        self.idle_clamps: dict[Op, Op] = {}  # Each is its operand, where the tests of its spread hold.

    @staticmethod
    def of_body(body: Construct, lanes: int) -> "Spreads":
        return Spreads(body.params, Divergence(body, body.params).varying, lanes)

    def of(self, op: Op, depth: int = _DEPTH) -> Spread | None:
        if op not in self.varying:
            return Spread((0,) * self.lanes)
        if op not in self.known:
            is_integer = op.type.is_int and op.args and op.args[-1].type.is_int and op.args[-1].type is not BOOL
            spread = self._derive(op, depth - 1) if depth and is_integer else None
            reach = min(_FARTHEST, op.type.max // 2)
            is_usual = spread and max(map(abs, spread.offsets)) < reach and spread.misses < 1
            self.known[op] = spread if is_usual else None
        return self.known[op]

    def is_even(self, op: Op) -> bool:
        """Return whether scalar code can step through a value's lanes: by constants, or by a stride that they share."""
        return bool(self.of(op)) or (self.lanes <= _MOST_EVEN_LANES and self._has_stride(op, _STRIDE_DEPTH))

    def _has_stride(self, op: Op, depth: int) -> bool:
        if op not in self.varying or op in self.sources:
            return True
        is_linear = ring_parts(op) or (op.name == "mul" and not self.varying.issuperset(op.args))
        return bool(op.type is I64 and depth and is_linear) and all(self._has_stride(x, depth - 1) for x in op.args)

    def pattern(self, op: Op) -> tuple[Op, int] | None:
        """Return the constant that low bits of the index are, as in `x & 7`, and the period that makes them so."""
        period = (op.args[1].constant or 0) + 1 if op.name == "and" else 0
        if not 1 < period <= self.lanes or period.bit_count() > 1:
            return None
        form = linear(op.args[0])
        rest = residue(op.args[0], period, self.index)
        if rest is None or self.varying.intersection(form.terms) != {self.index}:
            return None
        lanes = [(rest + form.terms[self.index] * self.step * lane) % period for lane in range(self.lanes)]
        return const(op.type.vector(self.lanes), lanes), period

    def _derive(self, op: Op, depth: int) -> Spread | None:
        if parts := ring_parts(op):
            total = Spread((0,) * self.lanes)
            for part, factor in parts:
                if not (spread := self.of(part, depth)):
                    return None
                factor = op.type.as_int(signed=True).wrap(factor)
                offsets = tuple([a + factor * b for a, b in zip(total.offsets, spread.offsets, strict=True)])
                total = _both(offsets, total, spread)
            return total if len(total.tests) <= 2 * _DEPTH else None
        if self.at_border and op.name in ("min", "max", "select"):
            return None
        if (
            op.name == "min"
            and op.args[0].name == "max"
            and None not in (ends := (op.args[0].args[1].constant, op.args[1].constant))
        ):
            # One range test does for both ends of a clamp.
            low, high, value = ends[0] or 0, ends[1] or 0, op.args[0].args[0]
            if not (inner := self.of(value, depth)) or low + 2 * max(map(abs, inner.offsets)) > high:
                return None
            self.idle_clamps[op] = value
            return _within(value, inner, low, high)
        if op.name == "select":
            return self._unless_negative(op, depth)
        value, *others = (
            sorted(op.args, key=lambda arg: arg not in self.varying) if op.name in ("min", "max", "and") else op.args
        )
        operands = [self.of(arg, depth) for arg in op.args] if op.name in ("mul", "div", "rem", "min", "max") else []
        if (same := [spread for spread in operands if spread and not any(spread.offsets)]) and same == operands:
            # Where the tests hold, all lanes are alike, as the row `i / width` is.
            return _both(same[0].offsets, *same)
        spread = self.of(value, depth) if op.name in _DERIVED and self.varying.isdisjoint(others) else None
        if not spread:
            return None
        if op.name == "convert":
            if op.attr.saturate:
                return None
            return _unwrapped(value, spread) if op.type.bits > value.type.bits else spread
        if op.name in ("min", "max"):
            return _unclamped(op.name, value, others[0], spread)
        return self._divided(op, value, others[0], spread)

    def _unless_negative(self, select: Op, depth: int) -> Spread | None:
        """A negative index is the rare case, as where a remainder is moved up so that division floors."""
        condition, _, usual = select.args
        if condition.name != "lt" or condition.args[1].constant != 0 or not condition.args[0].type.signed:
            return None
        value = condition.args[0]
        tested, spread = self.of(value, depth), self.of(usual, depth)
        if not tested or not spread:
            return None
        is_natural = _with(_unwrapped(value, tested), lambda b, at: b.le(-min(tested.offsets), at(value)))
        return _both(spread.offsets, spread, is_natural)

    def _ring(self, position: Op) -> int:
        """Guess the length of the ring that a filter's tap is in, as with `x[(i + k) % n]`. Else it is 0."""
        is_tap = any(term.name == "param" and term not in self.varying for term in linear(position).terms)
        return _TYPICAL_RING * is_tap

    def _divided(self, op: Op, value: Op, other: Op, spread: Spread) -> Spread | None:
        """A quotient, a remainder, or the value rounded down to a multiple."""
        k, part = other.constant, "quotient" if op.name in ("div", "shr") else "remainder"
        if op.name == "shr":
            k = None if k is None else 1 << k % op.type.bits
        elif op.name == "and" and k is not None:
            k = op.type.as_int(signed=True).wrap(k)
            k, part = (k + 1, part) if k >= 0 else (-k, "multiple")
        elif op.name == "and":
            # A mask that a loop changes is often shorter than a vector, as in the stages of a sort or a scan.
            is_by_stage = any(each.name == "param" for each in uses.sources([other]))
            return None if is_by_stage else _masked(value, other, spread, self._ring(value) or _LONG_PERIOD)
        is_power = k is not None and k > 0 and not k & k - 1
        if op.name in ("shr", "and") and not is_power:
            return None
        if k is None and uses.is_from_memory(other):
            return None  # No launch tells a divisor that is in memory, so it may well be small.
        spread = _unwrapped(value, spread)
        low, high = min(spread.offsets), max(spread.offsets)
        self.depends_on_lanes |= k is None or 2 < k < _LONG_PERIOD
        if op.name in ("div", "rem"):
            spread = _with(spread, lambda b, at: b.le(value.type.clamp(-low), at(value)))
        if k and is_power and k <= self.lanes and (rest := residue(value, k, self.index)) is not None:
            lanes = [divmod(rest + offset, k) for offset in spread.offsets]
            offsets = [q if part == "quotient" else q * k if part == "multiple" else r - rest for q, r in lanes]
            return spread._replace(offsets=tuple(offsets), period=max(spread.period, k))
        if k is not None and not 2 * (high - low) < k <= value.type.max:
            return None

        def within_one_period(b: Builder, at: Scalar) -> Op:
            divisor = at(other) if k is None else const(value.type, k)
            rest = b.and_(at(value), k - 1) if k and is_power else b.rem(at(value), divisor)
            return b.and_(b.and_(b.le(-low, rest), b.lt(high, divisor)), b.lt(rest, b.sub(divisor, high)))

        # Vectors mostly start at multiples of their length, and then never straddle a longer power of two.
        misses = 0 if is_power else (high - low) / (k or self._ring(value) or harmonic_mean(TYPICAL_DIVISORS))
        spread = _with(spread, within_one_period)._replace(misses=max(spread.misses, misses))
        return spread if part == "remainder" else spread._replace(offsets=(0,) * self.lanes)


_DERIVED = frozenset({"convert", "min", "max", "div", "rem", "shr", "and"})


def _both(offsets: Offsets, first: Spread, second: Spread) -> Spread:
    tests = tuple(dict.fromkeys((*first.tests, *second.tests)))
    return Spread(offsets, tests, max(first.period, second.period), max(first.misses, second.misses))


def _with(spread: Spread, test: Test) -> Spread:
    return spread._replace(tests=(*spread.tests, test))


def _unwrapped(value: Op, spread: Spread) -> Spread:
    return _within(value, spread, *value.type.range)


def _within(value: Op, spread: Spread, least: int, most: int) -> Spread:
    low, high = least - min(spread.offsets), most - max(spread.offsets)
    if value.range[0] < low <= high < value.range[1]:
        unsigned = value.type.as_int(signed=False)
        return _with(spread, lambda b, at: b.le(b.convert(b.sub(at(value), low), unsigned), high - low))
    return _with(spread, lambda b, at: b.and_(b.le(low, at(value)), b.le(at(value), high)))


def _masked(value: Op, mask: Op, spread: Spread, typical_block: int) -> Spread:
    """A mask that is unknown is likely to give the place in a long ring or block, or else the start of that block."""
    low, high, moves = min(spread.offsets), max(spread.offsets), keeps_low_bits(mask) is not False

    def in_one_block(b: Builder, at: Scalar) -> Op:
        place = at(mask) if moves else b.not_(at(mask))
        low_ones = b.and_(place, b.not_(b.add(place, 1)))
        differing = b.binary("xor", b.add(at(value), low), b.add(at(value), high))
        return b.eq(b.and_(differing, b.not_(low_ones)), 0)

    offsets, misses = spread.offsets if moves else (0,) * len(spread.offsets), (high - low) / typical_block
    return _with(spread, in_one_block)._replace(offsets=offsets, misses=max(spread.misses, misses))


def _unclamped(name: str, value: Op, limit: Op, spread: Spread) -> Spread | None:
    type, offsets = value.type, spread.offsets
    if limit.constant is not None:
        low, high = (type.min, limit.constant) if name == "min" else (limit.constant, type.max)
        return _within(value, spread, low, high) if low - min(offsets) <= high - max(offsets) else None
    if name == "min":
        return _with(_unwrapped(value, spread), lambda b, at: b.le(b.add(at(value), max(offsets)), at(limit)))
    return _with(_unwrapped(value, spread), lambda b, at: b.le(at(limit), b.add(at(value), min(offsets))))
