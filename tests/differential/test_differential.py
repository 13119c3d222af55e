"""Generated kernels give the interpreter's bits, and the generator finds bugs that are planted for it."""

import itertools

import numpy as np
import pytest
from support.common import need_target
from support.input_readers import READERS

import lanecast as lc
from differential import campaign, planted
from differential.generator import generate
from differential.judge import Trial, examine
from lanecast import interp, pipeline
from lanecast.frontend.opencl.conversions import Conversions
from lanecast.passes.inline import Assumptions
from lanecast.runtime.choice import find_target
from lanecast.runtime.core.grid import make_grid
from lanecast.vectorise.plan.plan import Wishes


@pytest.mark.parametrize(
    ("target", "seeds"),
    [
        ("host", range(16)),
        ("sse4", range(30, 36)),
        ("neon", range(36, 39)),
        ("hvx", [101, 104]),
        ("rvv", [77, 119]),
        ("wasm", [40, 282]),
    ],
)
def test_targets_agree_with_the_interpreter(target, seeds):
    need_target(target)
    assert [campaign.report(case, *found) for case, found in campaign.run(seeds, [target]) if found] == []


@pytest.mark.parametrize("feature", ["python", "half", "images", "embedded", "mazes", "long rows", "claims"])
def test_each_part_of_the_language_agrees(feature):
    found = campaign.run(range(50, 52), ["host"], features=[feature])
    assert [campaign.report(case, *finding) for case, finding in found if finding] == []


def test_every_pass_keeps_the_meaning(emulated_x86):
    found = campaign.run(range(43, 47), ["avx512"], stages=True, features=["plain"])
    assert [campaign.report(case, *finding) for case, finding in found if finding] == []


def test_a_far_offset_keeps_its_meaning_in_32_bit_words():
    source = """kernel void k(global short *out, int w, int h, int p) {
        int x = get_global_id(0) - 1073741815L, y = get_global_id(1), r = get_global_id(2) * h + y;
        if (x >= w) return;
        out[r * p + x] = 1;
    }"""
    kernel, out = lc.Program(source, target="hvx").k, np.zeros((3, 26), np.int16)
    recipe = pipeline.Recipe(assumptions=Assumptions(disjoint=True), wishes=Wishes(lanes=16))
    legal = pipeline.run(kernel._definition.build(), find_target("hvx"), recipe)
    grid = make_grid((31, 3), None, (1073741815, 0), None)
    assert interp.run(legal, grid, [memoryview(out).cast("B"), *(np.int32(n).tobytes() for n in (25, 3, 26))]) is None
    assert out.tolist() == [[1] * 25 + [0]] * 3


def test_a_seed_decides_everything():
    assert generate(7).source == generate(7).source != generate(8).source


@pytest.mark.parametrize(
    ("plant", "features"),
    [
        (planted.the_interior_is_too_long, ["plain", "addresses", "faults"]),
        (planted.masks_are_dropped, ["plain", "branches"]),
        (planted.the_last_vector_always_overlaps, ["in place"]),
        (planted.accesses_never_meet, ["in place"]),
        (planted.faults_name_the_next_work_item, ["faults"]),
    ],
)
def test_planted_bugs_are_found(plant, features, monkeypatch):
    cases = (generate(seed, features=features, without=["loops", "groups", "mazes"]) for seed in range(400))
    short = (case for case in cases if case.words < 50)
    with monkeypatch.context() as patch, campaign.Worker() as worker:
        plant(patch.setattr)
        case = next(case for case in itertools.islice(short, 100) if worker.examine(case, [Trial(lanes=4)]))
    with campaign.Worker() as worker:
        assert worker.examine(case, [Trial(lanes=4)]) is None


def test_a_store_of_what_was_there_is_found(monkeypatch):
    cases = (generate(seed, features=["plain"], without=["loops", "groups", "mazes"]) for seed in range(400))
    trials = [Trial(lanes=4, stages=True)]
    with monkeypatch.context() as patch:
        planted.gaps_are_written_back(patch.setattr)
        case, (_, finding) = next((case, found) for case in cases if (found := examine(case, trials)))
    assert finding[:2] == ("vectorise", "invented store")
    assert examine(case, trials) is None


def test_a_mistake_that_the_interpreter_shares_is_found(monkeypatch):
    cases = (generate(seed, features=["claims"], without=["python", "mazes"]) for seed in range(100))
    trials = [Trial("interp")]
    with monkeypatch.context() as patch:
        patch.setattr(Conversions, "offset_from", lambda _self, pointer, _buffer: pointer.offset)
        case, (_, finding) = next((case, found) for case in cases if (found := examine(case, trials)))
    assert finding[:2] == ("front end", "false claim")
    assert examine(case, trials) is None


def test_the_reducer_keeps_only_what_matters():
    cases = (generate(seed, features=["builtins"]) for seed in itertools.count())
    case = next(case for case in cases if "popcount" in case.source and case.words > 100)
    reduced = campaign.reduce(case, lambda candidate: "popcount" in candidate.source)
    assert "popcount" in reduced.source
    assert len(reduced.source) < len(case.source) / 2
    assert examine(reduced, [Trial("interp")]) is None


@pytest.mark.parametrize("kind", READERS)
def test_damaged_text_ends_in_success_or_a_diagnostic(kind):
    reader = READERS[kind]
    texts = [text.encode() for text in reader.seeds()[-4:]]
    assert texts
    for text in texts:
        for cut in range(0, len(text), len(text) // 12):
            reader.read(text[:cut])
            reader.read(text[:cut] + text[cut + 3 :])
