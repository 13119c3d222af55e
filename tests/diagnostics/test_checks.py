"""Run-time checks that `code/checks_all.cl` cannot express."""

import numpy as np
import pytest
import workloads
from support.common import GPU_IF_ASKED

import lanecast as lc

TARGETS = ["interp", "host", *GPU_IF_ASKED]
ATOMICS = """
kernel void at_byte(global uchar *bytes, global const int *places) {
    atomic_inc((global int *)(bytes + places[get_global_id(0)]));
}
kernel void count(global long *total) { atom_inc(total); }
"""


@pytest.mark.parametrize("target", TARGETS)
def test_an_atomic_at_a_misaligned_offset_raises(target):
    kernel, places = lc.Program(ATOMICS, target=target).at_byte, np.full(70, 4, np.int32)
    kernel[70](data := np.zeros(16, np.uint8), places)
    assert data.view(np.int32).tolist() == [0, 70, 0, 0]
    places[41] = 10
    with pytest.raises(
        lc.CheckError, match="misaligned atomic: byte 10 of 'bytes' is not on a boundary of 4"
    ) as caught:
        kernel[70](data, places)
    assert (caught.value.line, caught.value.work_item) == (3, (41,))
    assert not data[8:].any()


@pytest.mark.parametrize("target", TARGETS)
def test_an_atomic_in_a_misaligned_array_raises(target):
    kernel, data = lc.Program(ATOMICS, target=target).count, np.zeros(3, np.int64).view(np.uint8)
    kernel[50](data[8:16].view(np.int64))
    with pytest.raises(lc.CheckError, match="misaligned atomic: byte 0 of 'total' is not on a boundary of 8"):
        kernel[50](data[4:12].view(np.int64))
    assert data.view(np.int64).tolist() == [0, 50, 0]


@pytest.mark.parametrize("target", TARGETS)
def test_python_kernels_get_all_checks(target):
    @lc.kernel(target=target, checks="all")
    def k(a: lc.Array[lc.i32], b: lc.Array[lc.i32]):
        i = lc.global_id(0)
        a[i] = a[i] * 2 // b[i]

    k[2](a := np.array([-3, 2**30 - 1], np.int32), np.array([4, 1], np.int32))
    assert a.tolist() == [-2, 2**31 - 2]
    with pytest.raises(lc.CheckError, match=r"signed overflow.*work-item \(1\)"):
        k[2](a, np.ones(2, np.int32))
    with pytest.raises(lc.CheckError, match="division by zero"):
        k[1](a, np.zeros(1, np.int32))


@pytest.mark.parametrize("name", ["alpha_blend", "requantize", "group_energy"])
def test_workloads_pass_all_checks(name):
    case = workloads.make(name, "cache")
    lc.Program(workloads.source(name), checks="all")[name][case.global_size](*case.args, local_size=case.local_size)
    assert case.mismatches() == 0


CHOICE = """
kernel void k(global const int *a, global int *out, global int *other) {
    int i = get_global_id(0), x = a[i];
    if (x == 0) { other[i] = 1; out[i] = 7; }
    else if (x == 1) { other[i] = 2; out[i] = 8; }
    else { other[i] = 3; out[i] = x; }
}
"""


@pytest.mark.parametrize("target", TARGETS)
def test_stores_that_are_joined_keep_their_lines(target):
    kernel, a = lc.Program(CHOICE, target=target).k, np.arange(100, dtype=np.int32) % 3
    assert kernel.ir().count("store") == 2
    kernel[100](a, out := np.zeros(100, np.int32), other := np.zeros(100, np.int32))
    assert (out.tolist(), other.tolist()) == (([7, 8, 2] * 34)[:100], (a + 1).tolist())
    for size in 60, 61, 62:
        with pytest.raises(lc.BoundsError) as caught:
            kernel[size + 1](a, out[:size], other)
        assert (caught.value.line, caught.value.array, caught.value.index) == (4 + size % 3, "out", size)
