"""Seeded inputs for tests of arithmetic: every value of a small type, or else edges and random values."""

import random
from fractions import Fraction
from functools import cache

import numpy as np

from support.exact import BFLOAT, FLOAT, FLOATS, HALF, Integer, scaled


def integer_edges(format):
    powers = [sign * 2**n + step for n in range(format.bits + 1) for sign in (1, -1) for step in (-1, 0, 1)]
    return sorted({value for value in powers if format.low <= value <= format.high})


def random_integer(rng, format):
    """Any size is as likely as another, and many end in a run of zeros, as ties do."""
    size = rng.getrandbits(rng.randint(1, format.bits))
    if rng.random() < 0.4:
        size &= -1 << rng.randint(0, size.bit_length())
    return (size * rng.choice((1, -1)) - format.low) % 2**format.bits + format.low


def _near_ties(rng, exponents, digits):
    """Yield numbers of so many digits, and those halfway to the next."""
    for exponent in exponents:
        for kept in (2 ** (digits - 1), 2**digits - 1, 2 ** (digits - 1) + rng.getrandbits(digits - 1)):
            for half in (0, 1):
                yield scaled(Fraction(2 * kept + half), exponent - digits)


def _hard_floats(rng, format):
    numbers = [Fraction(2**n + step) + Fraction(half, 2) for n in range(65) for step in (-1, 0) for half in (0, 1)]
    numbers += [Fraction(rng.getrandbits(rng.randint(1, 24)) * 2 + 1, 2) for _ in range(60)]
    for narrow in (HALF, BFLOAT, FLOAT):
        top, least = 2 ** (narrow.bits - narrow.digits - 1), narrow.least_exponent
        numbers += _near_ties(rng, (least + narrow.digits - 1, -1, 0, 9, top - 1, top), narrow.digits)
        numbers += [scaled(Fraction(n), least - 1) for n in (1, 2, 3, 5, 2**narrow.digits - 1)]
    sizes = [format.rounded(number)[0] for number in numbers]
    sizes += [1, 2 ** (format.digits - 1), format.infinity, format.infinity + 2 ** (format.digits - 2), format.sign - 2]
    return [
        size + step + sign for size in sizes for step in (-1, 0, 1) for sign in (0, format.sign) if size + step >= 0
    ]


@cache
def values(format):
    """Return the raw inputs for conversions from a type."""
    rng = random.Random(format.name)
    if format.bits <= 16:
        return np.arange(2**format.bits).astype(format.dtype)
    if not isinstance(format, Integer):
        raw = _hard_floats(rng, format) + [rng.getrandbits(format.bits) for _ in range(500)]
        raw += [
            format.rounded(scaled(Fraction(rng.getrandbits(64) - 2**63), -rng.randint(0, 90)))[0] for _ in range(500)
        ]
        return np.array(raw, format.dtype)
    raw = integer_edges(format) + [random_integer(rng, format) for _ in range(500)]
    for digits in (each.digits for each in (*FLOATS, BFLOAT)):
        ties = map(int, _near_ties(rng, range(digits, format.bits), digits))
        raw += [rng.choice((1, -1)) * tie + step for tie in ties for step in (-1, 0, 1)]
    return np.array([value for value in raw if format.low <= value <= format.high], format.dtype)


@cache
def pairs(format):
    """Return two columns of integers."""
    if format.bits == 8:
        return [column.ravel() for column in np.meshgrid(values(format), values(format))]
    rng, middle = random.Random(format.name), 2 ** (format.bits // 2)
    edges = [format.low, format.low + 1, -middle, -3, -2, -1, 0, 1, 2, 3, middle - 1, middle, middle + 1]
    edges += [format.high // 2, format.high // 2 + 1, format.high - 1, format.high]
    rows = [(x, y) for x in edges for y in edges if min(x, y) >= format.low]
    rows += [(random_integer(rng, format), random_integer(rng, format)) for _ in range(1200)]
    rows += [(rng.randint(format.low, format.high), rng.randint(format.low, format.high)) for _ in range(400)]
    return list(np.array(rows, format.dtype).T)
