"""Launches that are too large for the cache, whose loops prefetch, write past the cache, and work in parts."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support.common import need_target

import lanecast as lc
from lanecast.runtime import choice
from lanecast.targets import BUILT_IN, TUNING

COUNT = (1 << 23) + 12_345
SOURCE = """
kernel void add(global const int *a, global const short *b, global int *out) {
    size_t i = get_global_id(0);
    out[i] = a[i] + b[i] + (int)i;
}
kernel void in_place(global int *a, global const short *b, global int *out) {
    size_t i = get_global_id(0);
    out[i] = a[i] += b[i];
}"""
LOOP_OF_TWO_INDICES = r"loop \S+\(%\d+: i64, %\d+: i64\) (%\d+), \1 "


@pytest.fixture(autouse=True)
def tuned_as_zen_3(monkeypatch):
    for name in ("sse4", "avx2"):
        monkeypatch.setitem(BUILT_IN, name, replace(BUILT_IN[name], **TUNING["znver3"]))
    choice._built_in.cache_clear()
    yield
    choice._built_in.cache_clear()


@pytest.fixture(scope="module")
def arrays():
    a = np.arange(COUNT, dtype=np.int32)
    return a, (a >> 5).astype(np.int16), np.zeros(COUNT + 8, np.int32)


@pytest.mark.parametrize(("target", "start"), [("sse4", 4), ("avx2", 4), ("avx2", 1)])
def test_each_element_is_written_and_no_other(arrays, target, start):
    """Only an output that starts at a multiple of 16 bytes can be written past the cache."""
    need_target(target)
    (a, b, room), kernel = arrays, lc.Program(SOURCE, target=target).add
    room[:] = -1
    out = room[start : start + COUNT]
    kernel = kernel.for_launch(COUNT, a, b, out)
    assert "prefetch" in kernel.asm() and "movnt" in kernel.asm()
    assert re.search(LOOP_OF_TWO_INDICES, kernel.ir("legalise"))
    kernel[COUNT](a, b, out)
    assert np.array_equal(out, a + a + b)
    assert {*room[:start], *room[start + COUNT :]} == {-1}


def test_a_fault_is_found_after_the_parts(arrays):
    need_target("avx2")
    a, b, out = arrays
    with pytest.raises(lc.BoundsError, match=str(COUNT - 1)):
        lc.Program(SOURCE, target="avx2").add[COUNT](a, b[:-1], out)


def test_a_loop_that_changes_its_input_keeps_its_order(arrays):
    kernel = lc.Program(SOURCE, target="avx2").in_place.for_launch(COUNT, *arrays)
    assert "movnt" in kernel.asm() and not re.search(LOOP_OF_TWO_INDICES, kernel.ir("legalise"))
