"""The one test of bounds in exported firmware, on random addresses. `LANECAST_SEEDS=2000` tries more."""

import os
import random
from itertools import product

import numpy as np
import pytest

import lanecast as lc
from lanecast import interp, pipeline
from lanecast.passes.inline import Assumptions
from lanecast.runtime.core.grid import make_grid
from lanecast.targets import BUILT_IN

SIZES, OFFSETS, TRIPS = (3, 2), (1, 2), 3


def address(rng, depth):
    if not depth:
        return rng.choice(["x", "y", "k", "a", "b", "(a - 1)", "(b * a)", "1", "2"])
    first, second = address(rng, depth - 1), address(rng, rng.randrange(depth))
    return rng.choice([f"({first} + {second})", f"({first} + {second})", f"({first} * {second})"])


def as_int(value):
    return (value + 2**31) % 2**32 - 2**31


@pytest.mark.parametrize("seed", range(int(os.environ.get("LANECAST_SEEDS", 6))))
def test_fast_code_declines_or_is_right(seed):
    rng = random.Random(seed)
    inner, other, after = (address(rng, rng.randrange(1, 4)) for _ in range(3))
    source = f"""kernel void f(global const short *in, global int *out, int a, int b, int n) {{
        int x = get_global_id(0), y = get_global_id(1), k, sum = 0;
        for (k = 0; k < n; k++) sum += in[{inner}] - 3 * in[{other}];
        out[y * 4 + x] = sum ^ in[{after}];
    }}"""
    recipe = pipeline.Recipe(assumptions=Assumptions(disjoint=True, small=True), may_decline=True)
    kernel = pipeline.run(lc.Program(source).f._definition.build(), BUILT_IN["cortex-m4"], recipe, until="vectorise")
    for a, b in [(2, 3), (1, 0), (-1, 2), (2**16, 2**16), (2**30, 0), (0, -(2**31))]:
        places = {
            (y, x): [
                as_int(eval(text, {"x": x, "y": y, "k": k, "a": a, "b": b}))
                for text, k in [*product((inner, other), range(TRIPS)), (after, TRIPS)]
            ]
            for x, y in product(*(range(first, first + size) for first, size in zip(OFFSETS, SIZES, strict=True)))
        }
        least, most = min(map(min, places.values())), max(map(max, places.values()))
        for length in {min(max(most + spare, 0), 5000) for spare in (0, 1)}:
            data, out = np.arange(length, dtype=np.int16), np.zeros((4, 4), np.int32)
            arguments = [memoryview(data.view(np.uint8)), memoryview(out).cast("B")]
            arguments += [np.int32(value).tobytes() for value in (a, b, TRIPS)]
            fault = interp.run(kernel, make_grid(SIZES, None, OFFSETS, None), arguments)
            if not 0 <= least <= most < length:
                assert fault, source
            elif fault:
                assert fault.site.kind == "declined" and (a, b) != (2, 3) and not out.any(), source
            else:
                for item, at in places.items():
                    assert out[item] == sum(at[:TRIPS]) - 3 * sum(at[TRIPS:-1]) ^ at[-1], source
