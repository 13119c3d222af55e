"""Every `convert_*`, against exact fractions."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support import engines, exact, samples
from support.engines import ENGINES, Case
from support.exact import FLOATS, INTEGERS, MODES

import lanecast as lc

TYPES = [*INTEGERS, *FLOATS]


@cache
def conversions(source):
    numbers = [source.value(raw) for raw in samples.values(source).tolist()]
    cases, wholes = [], exact.wholes(numbers)
    for to in INTEGERS:
        if source in INTEGERS:
            # No mode matters here, but each may be written.
            mode = MODES[INTEGERS.index(to) % len(MODES)]
            cases.append(Case(f"convert_{to.name}#(a)", to, to.fit(wholes["rtz"], saturate=False)))
            cases.append(Case(f"convert_{to.name}#_sat_{mode}(a)", to, to.fit(wholes[mode], saturate=True)))
        else:
            results = {mode: to.fit(wholes[mode], saturate=True) for mode in MODES}
            cases += [Case(f"convert_{to.name}#_sat_{mode}(a)", to, results[mode]) for mode in MODES]
            cases.append(Case(f"convert_{to.name}#(a)", to, results["rtz"]))
    for to in FLOATS:
        results = exact.floats(numbers, to)
        cases += [Case(f"convert_{to.name}#_{mode}(a)", to, results[mode]) for mode in MODES]
        cases.append(Case(f"convert_{to.name}#(a)", to, results["rte"]))
    return cases


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("source", TYPES, ids=lambda type: type.name)
def test_scalars(source, engine):
    engines.check(engine, [source], [samples.values(source)], conversions(source))


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize("source", TYPES, ids=lambda type: type.name)
def test_vectors(source, engine):
    engines.check_lane_counts(engine, [source], [samples.values(source)], conversions(source), TYPES.index(source))


@pytest.mark.parametrize(
    ("expression", "instruction"),
    [
        ("add_sat((int)x[0], 1000)", "add nsw i32"),
        ("add_sat((uint)x[0], 1000u)", "add nuw i32"),
        ("shl_sat((int)x[0], 5)", "shl nsw i32"),
        ("mad_sat((uint)x[0], (uint)x[1], 7u)", "mul nuw i32"),
    ],
)
def test_llvm_learns_that_a_needless_saturation_cannot_wrap(expression, instruction):
    text = lc.Program(f"kernel void k(global uchar *x, global int *out) {{ *out = {expression}; }}").k.llvm()
    assert instruction in text
    assert ".sat." not in text


def test_the_manual_s_table_of_modes():
    lines = (Path(__file__).parents[2] / "docs" / "numerics.md").read_text(encoding="utf-8").splitlines()
    first = next(index for index, line in enumerate(lines) if line.startswith("| Mode |"))
    head, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines[first : first + 8])
    inputs = np.array(head[2:], np.float32)
    assert {row[0]: list(map(int, row[2:])) for row in rows} == {
        mode: lc.convert(inputs, np.int8, rounding=mode).tolist() for mode in MODES
    }
