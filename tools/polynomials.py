"""What each polynomial of the math library approximates."""

from collections.abc import Callable
from typing import NamedTuple

from mpmath import exp, log1p, mpf


class Fit(NamedTuple):
    """The fit makes the worst of `weight * (polynomial - function)` least. `terms` is its length for each type."""

    function: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]
    low: float
    high: float
    terms: dict[str, int]


def terms(float: int, double: int) -> dict[str, int]:
    return {"float": float, "double": double}


FITS = {
    "exp": Fit(lambda r: (exp(r) - 1) / r, lambda r: r / exp(r), -0.3467, 0.3467, terms(6, 11)),
    "log": Fit(lambda f: (log1p(f) - f) / f**2, lambda f: f**2 / log1p(f), -0.2929, 0.4143, terms(8, 20)),
}
