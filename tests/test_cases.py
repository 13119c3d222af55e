"""Small kernels, each of a kind that another compiler got wrong."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import X86, need_target

import lanecast as lc

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


def argument(given):
    if "local_bytes" in given:
        return lc.local(given["local_bytes"])
    return given["scalar"] if "scalar" in given else np.array(given["values"], given["dtype"])


@pytest.mark.parametrize("target", ["interp", "host", *X86, "neon", "hvx"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, target):
    need_target(target)
    arguments = [argument(given) for given in case["args"]]
    lc.Program(case["source"], target=target).k[tuple(case["global"])](*arguments, local_size=case["local"])
    assert {index: arguments[int(index)].tolist() for index in case["expect"]} == case["expect"]
