"""Pointers into one array through two arguments, and pointers that may name any of many arrays."""

import numpy as np
import pytest
from emulators import simulated_gpu
from support.common import GPU, GPU_IF_ASKED, need_target

import lanecast as lc

TARGETS = ["interp", "host", "neon", "hvx", *GPU_IF_ASKED]
COMPARE = """
long gap(global const int *p, global const int *q) { return q - p; }
kernel void k(global const int *a, global int *b, global long *out) {
    size_t i = get_global_id(0);
    global const int *p = a + i, *either = i & 1 ? a : b;
    struct { global const int *p; } kept[2] = {a, b};
    long found[] = {p == b, p != b, p < b, p >= b, gap(p, b), (long)b - (long)p, (size_t)p == (size_t)b,
                    either - a, kept[i & 1].p - a};
    for (int k = 0; k < 9; k++) out[9 * i + k] = found[k];
}"""


@pytest.mark.parametrize("target", TARGETS)
def test_two_views_of_one_array(target):
    need_target(target)
    kernel, memory, out = lc.Program(COMPARE, target=target).k, np.zeros(4000, np.int32), np.zeros((40, 9), np.int64)
    for a, b in (0, 0), (0, 2), (7, 3), (0, 3000), (2001, 5):
        kernel[40](memory[a : a + 40], memory[b : b + 40], out)
        expected = [
            [p == b, p != b, p < b, p >= b, b - p, 4 * (b - p), p == b, (b - a) * (1 - i % 2), (b - a) * (i % 2)]
            for i, p in enumerate(range(a, a + 40))
        ]
        assert out.tolist() == expected


@pytest.mark.parametrize("target", ["interp", "host"])
def test_a_kernel_can_tell_that_it_runs_in_place(target):
    source = """kernel void k(global const int *src, global int *dst) {
        size_t i = get_global_id(0);
        if (src != dst) dst[i] = 0;
        dst[i] += src[i];
    }"""
    kernel, a, b = lc.Program(source, target=target).k, np.int32([1, 2, 3]), np.int32([9, 9, 9])
    kernel[3](a, b), kernel[3](a, a)
    assert (a.tolist(), b.tolist()) == ([2, 4, 6], [1, 2, 3])


@pytest.mark.parametrize("target", ["interp", "host"])
def test_missing_arguments_are_equal_and_null(target):
    source = "kernel void k(global int *a, global int *b, global long *o) { o[0] = a == b; o[1] = !(size_t)b; }"
    kernel, x, out = lc.Program(source, target=target).k, np.zeros(1, np.int32), np.zeros(2, np.int64)
    for a, b, expected in (None, None, [1, 1]), (x, None, [0, 1]), (None, x, [0, 0]):
        kernel[1](a, b, out)
        assert out.tolist() == expected


@pytest.mark.parametrize("target", [*TARGETS[:3], GPU])
def test_an_empty_view_points_to_its_place(target):
    source = """kernel void k(global const int *begin, global const int *end, global long *o) {
        o[0] = !end, o[1] = begin == end, o[2] = end ? end - begin : 0, o[3] = end && begin < end;
    }"""
    x, out = np.zeros(9, np.int32), np.zeros(4, np.int64)
    end = np.ndarray(0, x.dtype, x, x.nbytes)  # NumPy would put `x[9:]` at the start.
    cases = [(x, end, [0, 0, 9, 1]), (x[3:], x[3:][:0], [0, 1, 0, 0]), (x[3:], x[:0], [0, 0, -3, 0])]
    with simulated_gpu.standing_in(target):
        need_target(target)
        kernel = lc.Program(source, target=target).k
        for begin, stop, expected in [*cases, (x, np.empty(0, np.int32), [1, 0, 0, 0]), (x, None, [1, 0, 0, 0])]:
            kernel[1](begin, stop, out)
            assert out.tolist() == expected


@pytest.mark.parametrize("target", TARGETS[:3])
def test_an_empty_view_of_a_tensor_points_to_its_place(target):
    torch = pytest.importorskip("torch")
    need_target(target)
    source = "kernel void k(global const float *a, global const float *b, global long *o) { *o = b ? b - a : -1; }"
    kernel, out = lc.Program(source, target=target).k, np.zeros(1, np.int64)
    for x in torch.zeros(9), torch.zeros(9, requires_grad=True):
        for end, expected in (x[4:4], 4), (x[9:], 9), (x[:0], 0), (torch.empty(0), -1):
            kernel[1](x, end, out)
            assert out[0] == expected


@pytest.mark.parametrize("target", TARGETS[:3])
def test_integers_become_pointers_again(target):
    need_target(target)
    source = """kernel void k(global const int *a, global int *b, global ulong *kept, int n) {
        *(global int *)((size_t)b + 4 * n) = *(global const int *)((size_t)a + 4);
        ((global int *)((size_t)b - 4))[1] = *(global const int *)(n ? (size_t)a : (size_t)b);
        kept[0] = (size_t)a + 8, kept[n] = (size_t)b + 8;
        *(global int *)kept[1] = *(global const int *)kept[n - 1];
    }"""
    kernel, memory = lc.Program(source, target=target).k, np.arange(1, 9, dtype=np.int32)
    for a, b in (memory[:4], memory[4:]), (memory[:4].copy(), np.zeros(4, np.int32)):
        kernel[1](a, b, np.zeros(9, np.uint64), 1)
        assert b[:3].tolist() == [1, 2, 3]
    with pytest.raises(lc.BoundsError, match="index -1 is outside 'b'"):
        kernel[1](memory[:4], memory[4:], np.zeros(9, np.uint64), -1)


def test_pointers_into_one_buffer_need_no_address():
    source = """kernel void k(global int *x, int n) {
        int t[4] = {n, 1, 2, 3}, sum = 0;
        for (int *p = t; p != t + 4; p++) sum += *p * (p - t);
        for (global int *p = x, *end = x + n; p < end; p++) *p = sum + (size_t)p % 16;
    }"""
    code = lc.Program(source).k.ir()
    beside_the_test_for_null = code.replace("eq address(@x), i64(0)", "")
    assert "address(" not in beside_the_test_for_null and "private" not in code


def many_arrays(count, reads, space):
    """Array `j` has `2 + j % 3` elements, which start from `j`."""
    values = [", ".join(str(j + k) for k in range(2 + j % 3)) for j in range(count)]
    arrays = "".join(f"{space} short t{j}[] = {{{values[j]}}};" for j in range(count))
    arrays += f"{space} short *{space} all[] = {{{', '.join(f't{j}' for j in range(count))}}};"
    steps = "".join(f"sum += p[x[i + {j}] / 1000]; p = all[x[i + {j + 1}] % 1000];" for j in range(reads))
    outside, inside = (arrays, "") if space == "constant" else ("", arrays)
    return f"""{outside}
    kernel void k(global const int *x, global int *out) {{
        size_t i = get_global_id(0); {inside} {space} short *p = all[x[i] % 1000]; int sum = 0; {steps} out[i] = sum;
    }}"""


@pytest.mark.parametrize("space", ["constant", "private"])
@pytest.mark.parametrize("checks", ["bounds", "all"])
def test_a_pointer_to_any_of_many_arrays(space, checks):
    kernel, out = lc.Program(many_arrays(30, 2, space), checks=checks).k, np.zeros(70, np.int32)
    which, where = np.arange(72) * 7 % 30, np.arange(72) % 2
    x = (which + 1000 * where).astype(np.int32)
    kernel[70](x, out)
    assert np.array_equal(out, (which + where)[:70] + (which + where)[1:71])
    x[50] = 3016
    with pytest.raises(lc.BoundsError, match="index 3 is outside 't16', which has 3 elements") as caught:
        kernel[70](x, out)
    assert (caught.value.array, caught.value.index, caught.value.line) == ("t16", 3, 3)


@pytest.mark.parametrize("space", ["constant", "private"])
def test_code_for_a_table_of_pointers_grows_with_the_source(space):
    small, large = (len(lc.Program(many_arrays(n, n // 4, space)).k.ir()) for n in (32, 128))
    assert large < 5 * small
