"""Check reductions and scans of random views, along random axes, against exact arithmetic and the manual's order.

python tools/sweep_reductions.py [COUNT [TARGET [FIRST_SEED]]]
"""

import sys
from pathlib import Path

import numpy as np

import lanecast as lc

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.summing import awkward, documented_cumsum, documented_sum

NAMES = "sum", "sum", "sum", "cumsum", "min", "max", "argmin", "argmax"
DTYPES = "f4", "f4", "f8", "f2", "u1", "i2", "i4", "u4", "i8"


@lc.elementwise
def either(a, b, takes_first):
    return a if takes_first else b


def random_view(rng, values):
    """Return the same values with their axes in any order in memory, and with any steps."""
    order, steps = rng.permutation(values.ndim), rng.choice([1, 1, 1, -1, 2], values.ndim)
    room = np.zeros([values.shape[axis] * abs(steps[axis]) for axis in order], values.dtype)
    view = room.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    view[...] = values
    return values if rng.random() < 0.4 else view


def expected_for(name, terms, axis):
    if name not in ("sum", "cumsum") or terms.dtype.kind != "f":
        return getattr(terms, name)(axis=axis)
    documented = documented_sum if name == "sum" else documented_cumsum
    if axis is None:
        return documented(terms)
    if name == "cumsum":
        return np.apply_along_axis(documented, axis, terms)
    axes = sorted(np.atleast_1d(axis))
    lines = np.moveaxis(terms, axes, range(-len(axes), 0))
    return np.apply_along_axis(documented, -1, lines.reshape(*lines.shape[: -len(axes)], -1))


def check(function, seed):
    rng = np.random.default_rng(seed)
    name, dtype = rng.choice(NAMES), np.dtype(rng.choice(DTYPES))
    shape = list(rng.choice([1, 2, 3, 5, 9], rng.integers(0, 3)))
    shape.insert(
        rng.integers(len(shape) + 1), rng.choice([1, 4, 16, 23, 300, 4096, 5000, 140_000 // np.prod(shape, dtype=int)])
    )
    if dtype.kind != "f":
        terms = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True) >> 20 * (dtype == "i8")
    else:
        terms = rng.normal(size=shape).astype(dtype) if dtype == "f2" else awkward(shape, dtype.type, seed)
    axes = [None, *range(len(shape)), *[(0, len(shape) - 1)] * (len(shape) > 1 and name in ("sum", "min", "max"))]
    axis, other = axes[rng.integers(len(axes))], terms[(0,) * rng.integers(len(shape))]
    lc.set_threads(int(rng.integers(1, 4)))
    found = getattr(function, name)(random_view(rng, terms), random_view(rng, other), True, axis=axis)
    expected = expected_for(name, terms, axis)
    is_same = (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
    if not is_same:
        print(f"seed {seed}: {name} of {dtype} {terms.shape} along {axis} is wrong", flush=True)
    return is_same


if __name__ == "__main__":
    count, target, first = [*sys.argv[1:], *["200", "host", "0"][len(sys.argv) - 1 :]]
    function = either.on(target)
    failures = sum(not check(function, seed) for seed in range(int(first), int(first) + int(count)))
    print(f"{failures} of {count} cases are wrong")
    sys.exit(bool(failures))
