"""Derive the math library's polynomials, and write them into its source.

    python tools/fit_polynomials.py [NAME ...]

In the library, a line that ends in `// fit: NAME` starts a Horner chain, which this rewrites. The line gives the type,
and the next one the variable. `polynomials.py` says what each name approximates.
"""

import re
import sys
from pathlib import Path

import mpmath as mp
import numpy as np
from numpy.polynomial import chebyshev
from polynomials import FITS, Fit

LIBRARY = Path(__file__).parents[1] / "src/lanecast/builtins/library"
CHAIN = re.compile(r"( +)(float|double) (\w+) = \S+; // fit: (\w+)\n(?:\1\3 = fma\(\3, (\w+), \S+\);\n)+")
DIGITS = {"float": 24, "double": 53}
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


def derive(fit: Fit, type: str) -> tuple[list[float], float]:
    """Return the coefficients and the worst weighted error. Each is rounded in turn, and the rest make up for it."""
    low, high, count = mp.mpf(fit.low), mp.mpf(fit.high), fit.terms[type]
    nodes = chebyshev.chebpts1(POINTS)
    xs = np.array([low + (high - low) * (mp.mpf(node) + 1) / 2 for node in nodes])
    values, weights = np.array([fit.function(x) for x in xs]), np.array([abs(fit.weight(x)) for x in xs])
    coefficients = np.zeros(count, object)

    def errors() -> np.ndarray:
        return ((values - np.polyval(coefficients[::-1], xs)) * weights).astype(float)

    for done in [0, *range(count)]:  # The first fit is made twice, since one has only a double's digits.
        basis = chebyshev.chebvander(nodes, count - done - 1) * (weights * xs**done).astype(float)[:, None]
        coefficients[done:] += monomials(minimax(basis, errors()), low, high)
        with mp.workprec(DIGITS[type]):
            coefficients[done] = +coefficients[done]
    return [float(c) for c in coefficients], np.abs(errors()).max()


def literal(value: float, type: str) -> str:
    return re.sub(r"\.?0*p\+?", "p", value.hex()) + "f" * (type == "float")


def rewrite(chain: re.Match[str]) -> str:
    indent, type, total, name, variable = chain.groups()
    if sys.argv[1:] and name not in sys.argv[1:]:
        return chain[0]
    coefficients, error = derive(FITS[name], type)
    print(f"{name} ({type}): {len(coefficients)} terms, error {error * 2 ** DIGITS[type]:.3f} x 2^-{DIGITS[type]}")
    first, *rest = (literal(c, type) for c in reversed(coefficients))
    steps = "".join(f"{indent}{total} = fma({total}, {variable}, {c});\n" for c in rest)
    return f"{indent}{type} {total} = {first}; // fit: {name}\n{steps}"


if __name__ == "__main__":
    with mp.workprec(256):
        for path in sorted(LIBRARY.rglob("*.cl")):
            path.write_text(CHAIN.sub(rewrite, path.read_text(encoding="utf-8")), encoding="utf-8")
