"""Sums of floats in the order that the manual gives, and terms that show any other order."""

import math

import numpy as np


def documented_sum(terms):
    """The manual's order, with pairs of a double and its rounding errors."""

    def add(total, term):
        new = total[0] + term[0]
        error = math.fsum([total[0], term[0], -new]) if terms.dtype == np.float64 else 0.0
        return new, total[1] + (term[1] + error)

    def in_turn(items):
        total = 0.0, 0.0
        for item in items:
            total = add(total, item)
        return total

    def interleaved(items):
        return in_turn([in_turn(items[lane::16]) for lane in range(16)])

    pairs = [(term, 0.0) for term in terms.ravel().tolist()]
    return terms.dtype.type(sum(interleaved([interleaved(pairs[at : at + 4096]) for at in range(0, len(pairs), 4096)])))


def documented_cumsum(terms):
    sums, offset = terms.astype(np.float64).ravel(), -0.0
    for at in range(0, len(sums), 4096):
        block = sums[at : at + 4096]
        block[:] = offset + block.cumsum()
        offset = block[-1]
    return sums.astype(terms.dtype)


def awkward(shape, dtype=np.float32, seed=0):
    """Huge terms cancel, so what is left shows the order in which they were added."""
    rng, count = np.random.default_rng(seed), math.prod(np.atleast_1d(shape))
    huge = rng.normal(size=count // 3) * 2.0 ** rng.integers(0, 110 if dtype is np.float64 else 60, count // 3)
    return rng.permutation([*huge, *-huge, *rng.normal(size=count - 2 * len(huge))]).astype(dtype).reshape(shape)
