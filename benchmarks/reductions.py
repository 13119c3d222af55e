"""Time reductions, scans and launches on tensors beside NumPy, Numba and PyTorch, which must be installed.

Each figure is the best of many runs that take turns with their rivals'. Results are compared first.
Numba's threads spin for a while after a parallel call, and would take a core from the next, so they are timed apart.
"""

import argparse
import time
from functools import partial

import numba
import numpy as np
import torch
from python_api import best

import lanecast as lc

SIZES = 1000, 1 << 24


@lc.elementwise
def product(a, b):
    return a * b


@lc.elementwise
def same(x):
    return x


@lc.kernel
def multiply(a: lc.Array[lc.f32], b: lc.Array[lc.f32], out: lc.Array[lc.f32]):
    i = lc.global_id(0)
    out[i] = a[i] * b[i]


def numba_dot(zero, parallel):
    @numba.njit(fastmath=True, parallel=parallel)
    def dot(a, b):
        total = zero
        for i in numba.prange(len(a)):
            total += a[i] * b[i]
        return total

    return dot


def numpy_dot(a, b):
    return (a.astype(np.int32) * b).sum() if a.dtype.kind == "i" else (a * b).sum()


def operands(dtype, size):
    return (np.random.default_rng(0).random((2, size)) * 1000).astype(dtype)


def row(name, size, calls, seconds):
    """The first call is ours, the second NumPy's, and a fourth is parallel."""
    assert np.allclose(calls[0](), calls[1](), rtol=0.1 if "cumsum" in name else 1e-5), name
    time.sleep(0.3)
    ours, *theirs = best(calls[:3], seconds) + [best([call], seconds / 3)[0] for call in calls[3:]]
    cells = [f"{each:,.{2 * (each < 100)}f} ({each / ours:.2f} times)" for each in theirs] + [""] * (3 - len(theirs))
    print(f"| {name} | {size:,} | {ours:,.{2 * (ours < 100)}f} | {' | '.join(cells)} |", flush=True)


def reductions(seconds):
    best([partial(product.sum, *operands(np.float32, SIZES[-1]))], 1)  # New threads may start on one core.
    print("| Call | Elements | lanecast, µs | NumPy | Numba, `fastmath` | Numba, also `parallel` |\n|" + " --- |" * 6)
    for dtype in (np.float32, np.float64, np.int16):
        zero = np.int64(0) if dtype is np.int16 else dtype(0)
        functions = product.sum, numpy_dot, numba_dot(zero, False), numba_dot(zero, True)
        for size in SIZES:
            calls = [partial(function, *pair) for pair in [operands(dtype, size)] for function in functions]
            row(f"Sum of `{dtype.__name__}` products", size, calls, seconds)
    for name, dtype in [
        ("cumsum", "float32"),
        ("cumsum", "float64"),
        ("cumsum", "int32"),
        ("max", "float32"),
        ("argmax", "float32"),
    ]:
        for size in SIZES:
            x = operands(dtype, size)[0]
            row(f"`{name}` of `{dtype}`", size, [partial(getattr(same, name), x), getattr(x, name)], seconds)


def tensors(seconds):
    arrays = np.ones((3, 1000), np.float32)
    for name, call, count in ("A launch", multiply[1000], 3), ("An array function", product, 2):
        calls = [partial(call, *given) for given in (arrays[:count], map(torch.from_numpy, arrays[:count]))]
        on_arrays, on_tensors = best(calls, seconds)
        print(f"{name} takes {on_arrays:.2f} µs on arrays, and {on_tensors:.2f} µs on tensors.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to time each row")
    seconds = parser.parse_args().seconds
    reductions(seconds)
    tensors(seconds)
