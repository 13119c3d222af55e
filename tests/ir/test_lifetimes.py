"""A compile frees its own code, which the garbage collector would be slow to do, and no one else's."""

import gc

import numpy as np
import pytest

import lanecast as lc
from lanecast.ir import VOID, Op

SOURCE = """kernel void k(global const float *in, global float *out, int n) {
    int i = get_global_id(0);
    float sum = 0;
    for (int j = 0; j < n; j++)
        sum += in[clamp(i + j, 0, 4095)];
    out[i] = exp(sum);
}"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LANECAST_CACHE_DIR", str(tmp_path))


def test_little_code_is_left_for_the_collector():
    kernel, data = lc.Program(SOURCE).k, np.zeros(4096, np.float32)
    gc.disable()
    try:
        first = Op("mark", VOID).serial
        kernel[4096](data, data.copy(), 100)
        made = Op("mark", VOID).serial - first
        left = sum(type(each) is Op and each.serial > first for each in gc.get_objects())
    finally:
        gc.enable()
    assert left < made / 5


def test_a_library_function_outlasts_the_compile_that_first_needs_it():
    kernel, data = lc.Program(SOURCE).k, np.zeros(4096, np.float32)
    for items, taps in ((4096, 100), (8, 3)):
        out = np.zeros(items, np.float32)
        kernel[items](data, out, taps)
        assert (out == 1).all()
