"""Generated kernels give the interpreter's bits, and the generator finds bugs that are planted for it."""

import itertools

import pytest
from differential import campaign
from differential.generator import generate
from differential.judge import Trial, examine
from input_readers import READERS
from support import need_target

from lanecast.vectorise import addresses, interior, widen


@pytest.mark.parametrize(
    ("target", "seeds"), [("host", range(22)), ("sse4", range(30, 36)), ("neon", range(36, 39)), ("hvx", [101, 104])]
)
def test_targets_agree_with_the_interpreter(target, seeds):
    need_target(target)
    assert [campaign.report(case, *found) for case, found in campaign.run(seeds, [target]) if found] == []


def test_every_pass_keeps_the_meaning():
    found = campaign.run(range(40, 46), ["avx512"], stages=True, features=["plain"])
    assert [campaign.report(case, *finding) for case, finding in found if finding] == []


def test_a_seed_decides_everything():
    assert generate(7).source == generate(7).source != generate(8).source


def _the_interior_is_too_long(patch):
    solve = interior.Interior.solve
    patch.setattr(interior.Interior, "solve", lambda self, b, start, stop: (solve(self, b, start, stop)[0], stop))


def _addresses_never_wrap(patch):
    patch.setattr(addresses, "_with", lambda spread, _test: spread)


def _masks_are_dropped(patch):
    masked = widen._Widener._masked
    patch.setattr(widen._Widener, "_masked", lambda self, region, _mask, test: masked(self, region, self.mask, test))


@pytest.mark.parametrize(
    ("plant", "features"),
    [
        (_the_interior_is_too_long, ["plain", "addresses", "faults"]),
        (_addresses_never_wrap, ["plain", "addresses"]),
        (_masks_are_dropped, ["plain", "branches"]),
    ],
)
def test_planted_bugs_are_found(plant, features, monkeypatch):
    cases = (generate(seed, features=features) for seed in range(400))
    short = (case for case in cases if len(case.source) < 900)
    with monkeypatch.context() as patch, campaign.Worker() as worker:
        plant(patch)
        case = next(case for case in itertools.islice(short, 100) if worker.examine(case, [Trial(lanes=4)]))
    with campaign.Worker() as worker:
        assert worker.examine(case, [Trial(lanes=4)]) is None


def test_the_reducer_keeps_only_what_matters():
    case = next(
        case for case in map(generate, itertools.count()) if "popcount" in case.source and len(case.source) > 1500
    )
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
