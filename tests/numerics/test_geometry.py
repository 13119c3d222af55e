"""The geometric builtins, against mpmath, within the bounds of the OpenCL 3.0 specification."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from support.math_table import TYPES, ulp

import lanecast as lc

CALLS = ["dot(x, y)", "length(x)", "distance(x, y)", "normalize(x)", "cross(x, y)"]
FAST_CALLS = ["fast_length(x)", "fast_distance(x, y)", "fast_normalize(x)"]


def run(calls, type, x, y):
    """Return an array of vectors for each call. A scalar result fills its vector."""
    n = x.shape[1] if x.shape[1] > 1 else ""
    load, store = (f"vload{n}(i, {{}})", f"vstore{n}({{}}, {{}}, out);") if n else ("{}[i]", "out[{1}] = {0};")
    stores = "".join(store.format(call, f"{k * len(x)} + i") for k, call in enumerate(calls))
    source = f"""kernel void k(global {type} *xs, global {type} *ys, global {type} *out) {{
        size_t i = get_global_id(0);
        {type}{n} x = {load.format("xs")}, y = {load.format("ys")};
        {stores}}}"""
    out = np.zeros((len(calls), *x.shape), x.dtype)
    lc.Program(source).k[len(x)](*map(lc.raw, (x, y, out)))
    return dict(zip(calls, out, strict=True))


def expectations(x, y, info):
    """Return each call's exact lanes, and the error that it may have in ULP or as a distance."""
    n, largest = len(x), max(map(abs, x + y)) ** 2
    floor = n * float(info.smallest_subnormal)
    found = {
        "length(x)": ([mp.norm(x)] * n, 0.75 + 0.5 * n, 0),
        "distance(x, y)": ([mp.norm(mp.matrix(x) - mp.matrix(y))] * n, 2.5 + 2 * n, 0),
        "normalize(x)": ([lane / (mp.norm(x) or 1) for lane in x], 2 + n, 0),
    }
    if n * largest < float(info.max) / 2:
        found["dot(x, y)"] = [mp.fdot(x, y)] * n, 0, largest * (2 * n - 1) * float(info.eps) + floor
        if n > 2:
            lanes = [x[i] * y[j] - x[j] * y[i] for i, j in ((1, 2), (2, 0), (0, 1))]
            found["cross(x, y)"] = [*lanes, 0][:n], 0, largest * 3 * float(info.eps) + floor
        if min(mp.norm(x), found["distance(x, y)"][0][0]) ** 2 > float(info.tiny) / float(info.eps):
            found |= {call: found[call.removeprefix("fast_")] for call in FAST_CALLS}
    return found


@pytest.mark.parametrize(("type", "lanes"), list(itertools.product(TYPES, [1, 2, 3, 4])))
def test_accuracy_from_denormals_to_the_largest_floats(type, lanes):
    info, rng = np.finfo(TYPES[type]), np.random.default_rng(lanes)
    sizes = rng.integers(info.minexp - info.nmant, info.maxexp, (120, 1))
    spreads = rng.integers(-info.maxexp, 1, (2, 120, lanes)) * (rng.random((2, 120, lanes)) < 0.2)
    x, y = np.ldexp(rng.uniform(-1, 1, (2, 120, lanes)), sizes + spreads).astype(TYPES[type])
    results = run(CALLS[: 4 + (lanes > 2)] + FAST_CALLS * (type == "float"), type, x, y)
    with mp.workprec(120):
        for i in range(len(x)):
            wanted = expectations(*([mp.mpf(lane) for lane in vector[i].tolist()] for vector in (x, y)), info)
            for call in results.keys() & wanted.keys():
                exact, ulps, distance = wanted[call]
                for lane, result in zip(exact, results[call][i].tolist(), strict=True):
                    is_near = abs(result - lane) <= ulps * ulp(lane, info) + distance
                    assert is_near or (result == np.inf and lane > float(info.max)), (call, x[i], y[i])


@pytest.mark.parametrize("type", TYPES)
def test_special_vectors(type):
    inf, nan = np.inf, np.nan
    cases = [
        ([0.0, -0.0, 0.0, -0.0], [0.0, -0.0, 0.0, -0.0], 0),
        ([-inf, 5, -5, 0.0], [-1, 0.0, -0.0, 0.0], inf),
        ([inf, inf, -inf, inf], [0.5, 0.5, -0.5, 0.5], inf),
        ([1, nan, 2, 3], [nan] * 4, nan),
        ([inf, nan, 0, 0], [nan] * 4, nan),
    ]
    x, units, lengths = (np.array(column, TYPES[type]) for column in zip(*cases, strict=True))
    results = run(["normalize(x)", "length(x)", "fast_normalize(x)"], type, x, x)
    np.testing.assert_array_equal(results["normalize(x)"], units)
    assert np.array_equal(np.signbit(results["normalize(x)"][:3]), np.signbit(units[:3]))
    np.testing.assert_array_equal(results["length(x)"][:, 0], lengths)
    assert results["fast_normalize(x)"][0].tobytes() == x[0].tobytes()
