"""Small kernels, each of a kind that another compiler got wrong."""

import pytest
from support.cases import CASES, argument
from support.common import X86, need_target

import lanecast as lc


@pytest.mark.parametrize("target", ["interp", "host", *X86, "neon", "hvx"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, target):
    need_target(target)
    arguments = [argument(given) for given in case["args"]]
    lc.Program(case["source"], target=target).k[tuple(case["global"])](*arguments, local_size=case["local"])
    assert {index: arguments[int(index)].tolist() for index in case["expect"]} == case["expect"]
