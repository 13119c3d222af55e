"""One work-item of firmware whose loop over its outputs has a plan of its own. `LANECAST_SEEDS=200` tries more."""

import os
import random

import numpy as np
import pytest

import lanecast as lc
from lanecast import interp, pipeline
from lanecast.passes.inline import Assumptions, Shape
from lanecast.runtime.core.grid import make_grid
from lanecast.targets import BUILT_IN
from lanecast.vectorise.plan.plan import Wishes

SOURCE = """kernel void k(global short *x, global const short *taps, global short *out, int n, int count) {
    for (int i = 0; i < n; i++) {
        long sum = i;
        for (int k = 0; k < count; k++) sum += x[%s] * taps[k];
        %s[%s] = convert_short_sat(sum >> 3);
    }
}"""


def stages(source, target, wishes):
    recipe = pipeline.Recipe(assumptions=Assumptions(True, True, shape=Shape.of((1, 1, 1))), wishes=wishes)
    return dict(pipeline.stages(lc.Program(source).k._definition.build(), BUILT_IN[target], recipe))


def test_a_filter_makes_four_outputs_at_a_time():
    decisions = stages(SOURCE % ("i + k", "out", "i"), "cortex-m55", Wishes())["vectorise"].decisions
    assert [each.chosen.plan.lanes for each in decisions if each.chosen.plan.inner_loops] == [1, 4]


@pytest.mark.parametrize("seed", range(int(os.environ.get("LANECAST_SEEDS", 4))))
def test_any_plan_gives_the_values(seed):
    rng = random.Random(seed)
    read = rng.choice(["i + k", "i + count - k", "i * 2 + k", "i * count + k"])
    name, place = rng.choice([("out", "i"), ("out", "i"), ("out", "20 - i"), ("out", "i >> 1"), ("x", "i + 2")])
    source, n, count = SOURCE % (read, name, place), rng.choice([3, 8, 11]), rng.choice([0, 5, 9])
    kernel = stages(source, rng.choice(["cortex-m4", "cortex-m55"]), Wishes(seed=seed))["legalise"]
    x, taps, out = np.random.default_rng(seed).integers(-300, 300, (3, 120), np.int16)
    wanted = {"x": x.copy(), "out": out.copy()}
    for i in range(n):
        terms = (int(wanted["x"][eval(read, {"i": i, "k": k, "count": count})]) * int(taps[k]) for k in range(count))
        wanted[name][eval(place, {"i": i})] = min(max(i + sum(terms) >> 3, -32768), 32767)
    arguments = [*(memoryview(each).cast("B") for each in (x, taps, out)), *(np.int32(v).tobytes() for v in (n, count))]
    assert interp.run(kernel, make_grid(1, None, None, None), arguments) is None
    assert (x.tolist(), out.tolist()) == (wanted["x"].tolist(), wanted["out"].tolist()), source
