"""What conversions and fixed-point operations must give, in exact fractions. Nothing here comes from lanecast.

A float travels as its bits. A number is a `Fraction`, or a Python float for what no fraction is: -0, infinities, NaN.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

MODES = ("rte", "rtz", "rtp", "rtn", "rhu", "rna")


def choose(below, above, past_middle, is_negative, below_is_even):
    """Pick, for each of `MODES`, one of the two neighbours of a number that lies strictly between them."""
    inner, outer = (above, below) if is_negative else (below, above)
    if past_middle:
        nearest = above if past_middle > 0 else below
        return nearest, inner, above, below, nearest, nearest
    return below if below_is_even else above, inner, above, below, above, outer


def to_integers(x):
    """Return a fraction rounded in each of `MODES`."""
    below = math.floor(x)
    if x.denominator == 1:
        return (below,) * len(MODES)
    return choose(below, below + 1, 2 * x.numerator - (2 * below + 1) * x.denominator, below < 0, below % 2 == 0)


class Integer(NamedTuple):
    name: str
    bits: int
    signed: bool

    @property
    def dtype(self):
        return np.dtype(f"{'i' if self.signed else 'u'}{self.bits // 8}")

    @property
    def low(self):
        return int(np.iinfo(self.dtype).min)

    @property
    def high(self):
        return int(np.iinfo(self.dtype).max)

    def value(self, raw):
        return Fraction(raw)

    def fit(self, wholes, saturate):
        """Clamp or wrap an array of Python integers."""
        wholes = np.asarray(wholes)
        if saturate:
            if wholes.dtype != object:
                return np.clip(wholes, self.low, min(self.high, 2**63 - 1)).astype(self.dtype)
            return np.clip(wholes, self.low, self.high).astype(self.dtype)
        return (wholes % 2**64 if wholes.dtype == object else wholes).astype(np.uint64).astype(self.dtype)


class Float(NamedTuple):
    name: str
    bits: int
    digits: int

    @property
    def dtype(self):
        return np.dtype(f"u{self.bits // 8}")

    @property
    def sign(self):
        return 2 ** (self.bits - 1)

    @property
    def infinity(self):
        return self.sign - 2 ** (self.digits - 1)

    @property
    def least_exponent(self):
        """That of the last place of a denormal."""
        return 3 - 2 ** (self.bits - self.digits - 1) - self.digits

    def is_nan(self, raw):
        return raw % self.sign > self.infinity

    def value(self, raw):
        sign, size = (-1 if raw >= self.sign else 1), raw % self.sign
        if size == 0 or size >= self.infinity:
            return sign * (0.0 if size == 0 else math.inf if size == self.infinity else math.nan)
        binade = max(size >> self.digits - 1, 1) - 1
        return scaled(sign * (size - (binade << self.digits - 1)), self.least_exponent + binade)

    def rounded(self, x):
        """Return the bits of a number in each of `MODES`. Floats of one sign are in the order of their bits."""
        if isinstance(x, float) or not x:
            size = 0 if x == 0 else self.infinity + math.isnan(x)
            return (size + self.sign * (math.copysign(1, x) < 0),) * len(MODES)
        size = abs(x)
        binade = max(math.floor(scaled(size, -self.least_exponent)).bit_length() - self.digits, 0)
        steps = scaled(size, -self.least_exponent - binade)
        inner = (binade << self.digits - 1) + math.floor(steps)
        past_middle = 2 * (steps.numerator % steps.denominator) - steps.denominator
        if inner >= self.infinity:
            inner, past_middle = self.infinity - 1, 1
        elif steps.denominator == 1:
            return (inner + self.sign * (x < 0),) * len(MODES)
        if x > 0:
            return choose(inner, inner + 1, past_middle, False, inner % 2 == 0)
        return choose(self.sign + inner + 1, self.sign + inner, -past_middle, True, inner % 2 == 1)


def scaled(x, exponent):
    return Fraction(x.numerator << max(exponent, 0), x.denominator << max(-exponent, 0))


INTEGERS = [
    Integer("u" * (not signed) + name, bits, signed)
    for name, bits in (("char", 8), ("short", 16), ("int", 32), ("long", 64))
    for signed in (True, False)
]
CHAR, UCHAR, SHORT, USHORT, INT, UINT, LONG, ULONG = INTEGERS
FLOATS = HALF, FLOAT, DOUBLE = [Float("half", 16, 11), Float("float", 32, 24), Float("double", 64, 53)]
BFLOAT = Float("bfloat", 16, 8)


def by_mode(rows):
    """Turn one row of modes for each input into one array for each mode."""
    try:
        table = np.array(rows, np.int64)
    except OverflowError:
        table = np.array(rows, object)
    return dict(zip(MODES, table.T, strict=True))


def wholes(numbers):
    """Round numbers to integers. NaN gives 0, and an infinity is past every integer type."""
    special = {math.inf: 2**64, -math.inf: -(2**64)}
    return by_mode([to_integers(Fraction(special.get(x, 0)) if isinstance(x, float) else x) for x in numbers])


def floats(numbers, format):
    return dict(zip(MODES, np.array([format.rounded(x) for x in numbers], format.dtype).T, strict=True))


def add(x, y):
    """IEEE's sum before rounding."""
    if isinstance(x, float) and isinstance(y, float):
        return x + y
    if isinstance(x, float) or isinstance(y, float):
        special, usual = (x, y) if isinstance(x, float) else (y, x)
        return special or usual
    return x + y


def _only_sign(x):
    return x if isinstance(x, float) else math.copysign(1.0 if x else 0.0, -1 if x < 0 else 1)


def multiply(x, y):
    return _only_sign(x) * _only_sign(y) if isinstance(x, float) or isinstance(y, float) else x * y


def divide(x, y):
    if not isinstance(y, float):
        return multiply(x, 1 / y)
    return multiply(x, math.copysign(math.inf, y) if y == 0 else 1 / y)
