"""What each polynomial and constant of the math library stands for. Pairs are for float, then double."""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
from mpmath import asin, atan, atanh, cbrt, cos, erf, erfc, exp, expm1, log, log1p, loggamma, rgamma, sin, sqrt

Function = Callable[[mp.mpf], mp.mpf]

DIGITS = 24, 53
WORD_BITS = 32, 64
HUGE_ANGLE = 17, 40  # From 2 to this power on, three floats are too few digits of pi/2.
ERF_IS_ONE = 4, 6


class Fit(NamedTuple):
    """The fit makes the worst of `weight * (polynomial - function)` least. The weight gives the result's error."""

    terms: int
    low: float
    high: float
    function: Function
    weight: Function


def odd_series(terms: int, reach: float, function: Function) -> Fit:
    """The polynomial P of `x + x**3 * P(x**2)`."""
    return Fit(
        terms, 0, reach**2, lambda z: (function(sqrt(z)) / sqrt(z) - 1) / z, lambda z: z**1.5 / function(sqrt(z))
    )


def from_one(terms: int, reach: float, function: Function) -> Fit:
    """The polynomial P of `1 + x * P(x)`."""
    return Fit(terms, -reach, reach, lambda x: (function(x) - 1) / x, lambda x: x / function(x))


def relative(terms: int, low: float, high: float, function: Function) -> Fit:
    return Fit(terms, low, high, function, lambda x: 1 / function(x))


def log_tail(z: mp.mpf) -> mp.mpf:
    return (2 * atanh(sqrt(z) / 2) / sqrt(z) - 1 - z / 12) / z**2


def third_power(k: mp.mpf) -> mp.mpf:
    """The line that makes `1 + k * line` equal to `2**(k/3)` at -1, 0 and 1."""
    return (cbrt(2) * (k + 1) + cbrt(0.5) * (k - 1)) / 2 - k


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    a = 3 * (1 + t) / (1 - t)
    return erfc(a) * exp(a * a) * (a + 3)


def stirling(z: mp.mpf) -> mp.mpf:
    x = 1 / sqrt(z)
    return (loggamma(x) - (x - 0.5) * log(x) + x - log(2 * mp.pi) / 2) * x


def fits(wide: bool) -> dict[str, Fit]:
    def n(*terms: int) -> int:
        return terms[wide]

    f_range, quadrant = (-0.2929, 0.4143), (0.795, 0.786)[wide]
    return {
        "exp": from_one(n(6, 11), (0.3475, 0.3466)[wide], exp),
        "exp2": from_one(n(6, 11), 0.5, lambda r: 2**r),
        "exp10": from_one(n(6, 11), 0.1506, lambda r: 10**r),
        "expm1": Fit(n(5, 10), -0.3466, 0.3466, lambda r: (expm1(r) - r) / r**2, lambda r: r**2 / expm1(r)),
        "log": Fit(7, 0, 0.02945, lambda z: (2 * atanh(sqrt(z)) / sqrt(z) - 2) / z, lambda z: z / 2)
        if wide
        else Fit(8, *f_range, lambda f: (log1p(f) - f) / f**2, lambda f: f**2 / log1p(f)),
        # Its error is multiplied by the largest exponent.
        "log_tail": Fit(n(3, 7), 0, 0.1178, log_tail, lambda z: z**2 * n(104, 745)),
        # These two are a first guess, whose error is then squared.
        "cbrt": relative(n(5, 10), *f_range, lambda f: cbrt(1 + f)),
        "third_power": Fit(2, -1, 1, third_power, lambda k: 1),
        "sin": odd_series(n(3, 6), quadrant, sin),
        "cos": Fit(n(4, 7), 0, quadrant**2, lambda z: (cos(sqrt(z)) - 1) / z, lambda z: z / cos(sqrt(z))),
        "asin": odd_series(n(5, 12), 0.5, asin),
        "atan": odd_series(n(8, 20), 1, atan),
        "erf": Fit(n(7, 12), 0, 1, lambda z: erf(sqrt(z)) / sqrt(z) - 1, lambda z: sqrt(z) / erf(sqrt(z))),
        "log2_erfc": Fit(
            n(7, 20), 0, ERF_IS_ONE[wide] - 1, lambda t: log(erfc(t + 1), 2), lambda t: erfc(t + 1) + 1e-6 ** n(1, 2)
        ),
        "erfc": relative(n(9, 21), -0.7143, (0.55, 0.807)[wide], scaled_erfc),
        "inverse_gamma": from_one(n(8, 15), 0.5, lambda f: rgamma(1 + f)),
        "lgamma": relative(n(9, 18), -0.5, 0.5, lambda f: loggamma(2 + f) / f),
        "stirling": Fit(n(2, 6), 0, 1 / 7.5**2, stirling, lambda z: z),
    }


def constants(wide: bool) -> dict[str, mp.mpf | int]:
    digits = DIGITS[wide]
    found = {
        "HUGE_ANGLE": HUGE_ANGLE[wide],
        "ERF_IS_ONE": mp.mpf(ERF_IS_ONE[wide]),
        "LOG2_10": log(10, 2),
        "STIRLING_CONSTANT": (log(2 * mp.pi) - 1) / 2,
    }
    # A high part with digits to spare has an exact product with any exponent. Cut short, it leaves a positive rest.
    short = digits - (8, 11)[wide]
    for name, value, kept, rounding in [
        ("LN2", log(2), short, "d"),
        ("LOG10_2", log(2, 10), short, "d"),
        ("LOG2_E", 1 / log(2), digits, "n"),
        ("LOG10_E", 1 / log(10), digits, "n"),
        ("PI", +mp.pi, digits, "n"),
        ("INVERSE_PI", 1 / mp.pi, digits, "n"),
        ("TWELFTH", 1 / mp.mpf(12), digits, "n"),
    ]:
        high = found[f"{name}_HIGH"] = mp.fadd(value, 0, prec=kept, rounding=rounding)
        found[f"{name}_LOW"] = value - high
    rest = mp.pi / 2
    for part in (1, 2, 3):
        found[f"QUARTER_TURN_{part}"] = mp.fadd(rest, 0, prec=digits, rounding="d")
        rest -= found[f"QUARTER_TURN_{part}"]
    return found


def two_over_pi(wide: bool) -> list[int]:
    """Return the words of 2/pi, from the bit that is worth two quadrants to the smallest huge angle's last digit."""
    bits, count = WORD_BITS[wide], (7, 19)[wide]
    with mp.workprec(2000):
        whole = int(mp.ldexp(2 / mp.pi, HUGE_ANGLE[wide] - DIGITS[wide] - 1 + bits * count))
    return [whole >> bits * index & (1 << bits) - 1 for index in reversed(range(count))]
