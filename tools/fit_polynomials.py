"""Derive the math library's polynomials and constants, which `polynomials.py` describes, and write `derived.json`."""

import json
from pathlib import Path

import mpmath as mp
import numpy as np
from numpy.polynomial import chebyshev
from polynomials import DIGITS, Fit, constants, fits, two_over_pi

OUTPUT = Path(__file__).parents[1] / "src/lanecast/builtins/library/derived.json"
POINTS = 400


def minimax(basis: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Lawson's method: least squares, with the weight moved again and again to where the error is worst."""
    emphasis = np.ones(len(wanted))
    for _ in range(60):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], wanted * root)[0]
        emphasis *= np.abs(basis @ solution - wanted) + 1e-300
        emphasis /= emphasis.max()
    return solution


def monomials(series: np.ndarray, low: mp.mpf, high: mp.mpf) -> np.ndarray:
    """Return the coefficients of a Chebyshev series over an interval, lowest first."""
    total = np.zeros(len(series), object)
    unit = np.array([(low + high) / (low - high), 2 / (high - low)])
    for coefficient in chebyshev.cheb2poly(np.array([mp.mpf(c) for c in series]))[::-1]:
        total = np.convolve(total, unit)[:-1]
        total[0] += coefficient
    return total


def derive(fit: Fit, digits: int) -> tuple[list[float], float]:
    """Return the coefficients and the worst weighted error. Each is rounded in turn, and the rest make up for it."""
    low, high, count = mp.mpf(fit.low), mp.mpf(fit.high), fit.terms
    nodes = chebyshev.chebpts1(POINTS)
    xs = np.array([low + (high - low) * (mp.mpf(node) + 1) / 2 for node in nodes])
    values, weights = np.array([fit.function(x) for x in xs]), np.array([abs(fit.weight(x)) for x in xs])
    coefficients = np.zeros(count, object)

    def errors() -> np.ndarray:
        return ((values - np.polyval(coefficients[::-1], xs)) * weights).astype(float)

    for done in [0, *range(count)]:  # The first fit is made twice, since one has only a double's digits.
        basis = chebyshev.chebvander(nodes, count - done - 1) * (weights * xs**done).astype(float)[:, None]
        coefficients[done:] += monomials(minimax(basis, errors()), low, high)
        with mp.workprec(digits):
            coefficients[done] = +coefficients[done]
    return [float(c) for c in coefficients], np.abs(errors()).max()


def derived(wide: bool) -> dict:
    digits, polynomials = DIGITS[wide], {}
    for name, fit in fits(wide).items():
        polynomials[name], error = derive(fit, digits)
        print(f"{name:14} {fit.terms:2} terms, error {error * 2**digits:.3g} x 2^-{digits}")
    literals = {name: str(x) if isinstance(x, int) else float(x).hex() for name, x in constants(wide).items()}
    return {"constants": literals, "two_over_pi": two_over_pi(wide), "polynomials": polynomials}


if __name__ == "__main__":
    with mp.workprec(256):
        OUTPUT.write_text(json.dumps({"32": derived(False), "64": derived(True)}, indent=1) + "\n", encoding="utf-8")
