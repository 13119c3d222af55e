"""An access outside its array raises, and touches nothing."""

import mmap
import re

import numpy as np
import pytest
from support.common import GPU_IF_ASKED

import lanecast as lc

N, GUARD = 200, 512
TARGETS = ["host", "interp", *GPU_IF_ASKED]


def kernel(statement, target, checks="bounds"):
    source = f"""kernel void k(global const int *in, global int *out, int n) {{
    int i = get_global_id(0);
    {statement}
}}"""
    return lc.Program(source, target=target, checks=checks).k


def guarded(values):
    room = np.full(len(values) + 2 * GUARD, -77, np.int32)
    room[GUARD:-GUARD] = values
    return room, room[GUARD:-GUARD]


# The statement, the array, and the index that work-item i uses.
FAULTS = [
    ("out[i] = in[i + 1];", "in", lambda i: i + 1),
    ("out[i - 1] = in[i];", "out", lambda i: i - 1),
    ("out[i] = in[3 * i];", "in", lambda i: 3 * i),
    ("out[2 * i] = 1; out[2 * i + 1] = 2;", "out", None),
    ("out[i] = in[n - i];", "in", lambda i: N - i),
    ("out[i] = in[in[i] * 2];", "in", lambda i: 2 * i),
    ("out[in[i] - 3] = 1;", "out", lambda i: i - 3),
    ("if (in[i] > 150) out[i + 1] = 1;", "out", lambda i: i + 1),
    ("out[i] = ((global const long *)in)[i];", "in", lambda i: 2 * i),
    ("((global int4 *)(out + 1))[i / 4] = 1;", "out", lambda i: N),
    ("out[i] = *(global const int *)((global const char *)in + 4 * i + 1);", "in", lambda i: N),
    ("int p[8]; p[in[i] & 7] = 1; out[i] = p[i / 24];", "p", lambda i: 8),
    ("local int t[64]; t[i] = 1; barrier(CLK_LOCAL_MEM_FENCE); out[i] = t[0];", "t", lambda i: i),
    ("const int c[3] = {1, 2, 3}; out[i] = c[in[i]];", "c", lambda i: i),
    ("const int c[2] = {7, 7}; out[i] = c[in[i]] + 1;", "c", lambda i: i),
    ("const int c[3] = {1, 2, 3}; out[i] = c[in[i]] < 4;", "c", lambda i: i),
    ("global int *p = 0; p[i] = 1;", "NULL", None),
    ("out[i + 0x7fffff9c] = 1;", "out", lambda i: (i + 0x7FFFFF9C + 2**31) % 2**32 - 2**31),
    ("out[(uint)i - 5u] = 1;", "out", lambda i: (i - 5) % 2**32),
    ("out[1L << 62] = 1;", "out", None),
    ("out[((long)n << 59) + i] = 1;", "out", None),
    ("for (int j = 0; j < n; j++) out[i] += in[i * n + j];", "in", None),
    ("int s = 0; for (int j = 0; j < n; j++) s += in[i * n + j]; out[i] = s;", "in", lambda i: i * N),
    ("atomic_inc(&out[i + 1]);", "out", lambda i: i + 1),
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("statement", "array", "index"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_fault(statement, array, index, target):
    (_, source), (room, out) = guarded(range(N)), guarded([0] * N)
    with pytest.raises(lc.BoundsError) as raised:
        kernel(statement, target)[N](source, out, N)
    fault = raised.value
    assert (fault.line, fault.array) == (3, array)
    assert re.match(rf"<source>:3: index {fault.index} is outside '{array}'", str(fault))
    assert 0 <= fault.work_item[0] < N and (index is None or fault.index == index(fault.work_item[0]))
    assert (room[:GUARD] == -77).all() and (room[-GUARD:] == -77).all() and -77 not in out


@pytest.mark.parametrize("target", TARGETS)
def test_none_is_a_null_pointer(target):
    out = np.zeros(N, np.int32)
    kernel("out[i] = in ? in[i] : 7;", target)[N](None, out, N)
    assert (out == 7).all()
    with pytest.raises(lc.BoundsError, match="empty or null"):
        kernel("out[i] = in[i];", target)[N](None, out, N)


@pytest.fixture
def at_end_of_memory():
    """Ten ints, and then a page that cannot be read."""
    import ctypes

    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    values = np.frombuffer(pages, np.int32)[mmap.PAGESIZE // 4 - 10 :][:10]
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(values.ctypes.data + 40), mmap.PAGESIZE, 0) == 0
    values[:] = range(10)
    return values


@pytest.mark.parametrize("checks", ["bounds", "none"])
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("if (out[i] < 10) out[i] = in[i] + 1;", lambda i: i + (i < 10)),
        ("if (out[i] < 5) out[i] = in[2 * i + 1];", lambda i: np.where(i < 5, 2 * i + 1, i)),
        ("out[i] = out[i] < 10 ? in[9 - out[i]] : 0;", lambda i: np.maximum(9 - i, 0)),
        (
            "int s = 0; for (int j = out[i]; j < 10; j++) s += in[j]; out[i] = s;",
            lambda i: (45 - i * (i - 1) // 2).clip(0),
        ),
        ("out[i] = in[min(i, 9)];", lambda i: np.minimum(i, 9)),
    ],
)
def test_lanes_that_are_off_never_fault(statement, expected, checks, at_end_of_memory):
    out = np.arange(N, dtype=np.int32)
    kernel(statement, "host", checks)[N](at_end_of_memory, out, N)
    assert np.array_equal(out, expected(np.arange(N)))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("type", "dtype"), [("char", np.int8), ("int", np.int32), ("long", np.int64)])
def test_division_never_traps(type, dtype, target):
    source = f"""kernel void k(global const {type}2 *p, global {type} *out) {{
        size_t i = get_global_id(0);
        vstore2(({type}2)((p[i].xx / p[i].yy).x, (p[i].xx % p[i].yy).x), i, out);
    }}"""
    least = np.iinfo(dtype).min
    pairs, out = np.array([[5, 0], [least, -1], [least, 0], [-7, 2], [7, -1]] * 15, dtype), np.ones((75, 2), dtype)
    lc.Program(source, target=target).k[75](pairs, out)
    assert out.tolist() == [[0, 0], [least, 0], [0, 0], [-3, -1], [-7, 0]] * 15
