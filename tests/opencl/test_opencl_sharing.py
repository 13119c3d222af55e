"""Work-items that share memory: atomics across lanes and threads, locks, and copies by a whole group."""

import numpy as np
import pytest
from support.common import GPU_IF_ASKED

import lanecast as lc

TARGETS = ["interp", "host", *GPU_IF_ASKED]
DTYPES = {"int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64}
OPERATIONS = {
    "add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip

# Neighbouring work-items hit the same three cells. Each group gathers in local memory too, then adds that on.
ATOMICS = """
#define ALL(cell, prefix) \\
    prefix##_add(cell, x), prefix##_sub(cell + 3, x), prefix##_min(cell + 6, x), prefix##_max(cell + 9, x), \\
    prefix##_and(cell + 12, x | 0x7fff7fff), prefix##_or(cell + 15, x & 0x10101), prefix##_xor(cell + 18, x), \\
    prefix##_dec(cell + 21)
#define EXPANDED(cell, prefix) ALL(cell, prefix)
kernel void k(global const T *in, global T *cells, global T *groups, global T *tickets, global T *swapped) {
    size_t i = get_global_id(0), lane = get_local_id(0);
    T x = in[i];
    local T near[24];
    if (lane < 24) near[lane] = 5;
    barrier(CLK_LOCAL_MEM_FENCE);
    EXPANDED(cells + i % 3, PREFIX);
    ALL(near + i % 3, atom);
    tickets[i] = atom_inc(cells + 24);
    swapped[i] = atom_xchg(cells + 25, x);
    for (T seen = 0, old = 1; seen != old;) old = seen, seen = atom_cmpxchg(cells + 26, old, old + x);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < 24) groups[24 * get_group_id(0) + lane] = near[lane];
}
"""


@pytest.fixture
def threads():
    before = lc.get_threads()
    lc.set_threads(4)
    yield
    lc.set_threads(before)


def reduced(x):
    """Return the first 24 cells after all of `x`, whose length is a multiple of 3."""
    columns, five = x.reshape(-1, 3), np.full((1, 3), 5, x.dtype)
    operands = {"and": columns | 0x7FFF7FFF, "or": columns & 0x10101}
    rows = [f.reduce(np.vstack([five, operands.get(name, columns)]), dtype=x.dtype) for name, f in OPERATIONS.items()]
    return np.concatenate([*rows, five[0] - x.dtype.type(len(columns))])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", DTYPES)
def test_atomics(name, target, threads):
    dtype, size, count = DTYPES[name], *((24, 2) if target == "interp" else (96, 200))
    x = np.random.default_rng(3).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size * count, dtype)
    cells, groups, tickets, swapped = np.full(27, 5, dtype), np.zeros((count, 24), dtype), x * 0, x * 0
    program = lc.Program(ATOMICS, f"-DT={name} -DPREFIX={'atom' if 'long' in name else 'atomic'}", target)
    program.k[x.size](x, cells, groups, tickets, swapped, local_size=size)
    assert np.array_equal(cells[:24], reduced(x))
    assert np.array_equal(groups, [reduced(part) for part in x.reshape(count, size)])
    assert np.array_equal(np.sort(tickets), 5 + np.arange(x.size))
    assert sorted([*swapped.tolist(), int(cells[25])]) == sorted([*x.tolist(), 5])
    assert cells[26] == cells[:3].sum(dtype=dtype) - np.array([10], dtype)


@pytest.mark.parametrize("target", TARGETS)
def test_atomics_with_the_same_operands_in_every_lane(target):
    source = "kernel void k(global int *n, global float *f) { atomic_add(n, 2); n[1] = 7; atomic_xchg(f, 1.5f); }"
    n, f = np.zeros(2, np.int32), np.zeros(1, np.float32)
    lc.Program(source, target=target).k[101](n, f)
    assert (n.tolist(), f[0]) == ([202, 7], 1.5)


@pytest.mark.parametrize("take", ["atomic_cmpxchg(lock, 0, 1)", "atomic_xchg(lock, 1)"])
def test_a_spin_lock_makes_progress(take, threads):
    source = f"""kernel void k(volatile global int *locks, volatile global int *totals) {{
        volatile global int *lock = locks + get_global_id(0) % 2;
        while ({take}) {{}}
        totals[get_global_id(0) % 2] += 3;
        atomic_xchg(lock, 0);
    }}"""
    kernel, totals = lc.Program(source).k, np.zeros(2, np.int32)
    assert "wait for a lock" in kernel.explain()  # Lanes that ran in step would wait for each other for ever.
    kernel[20000](np.zeros(2, np.int32), totals)
    assert totals.tolist() == [30000, 30000]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("type", "lanes"), [("short", 1), ("short3", 4)])
def test_group_copies(type, lanes, target):
    source = """kernel void k(global const T *in, global T *out, local T *tile, int n) {
        size_t group = get_group_id(0);
        prefetch(in, n);
        event_t events[] = {async_work_group_copy(tile, in + 4 * n * group, n, 0), 0};
        events[1] = async_work_group_strided_copy(tile + n, in + 4 * n * group + n, n, 3, events[0]);
        wait_group_events(2, events);
        event_t back = async_work_group_strided_copy(out + 4 * n * group, tile, 2 * n, 2, 0);
        wait_group_events(1, &back);
    }"""
    n = 29
    data = np.arange(3 * 4 * n * lanes, dtype=np.int16).reshape(3, 4 * n, lanes)
    out, expected = np.zeros_like(data), np.zeros_like(data)
    lc.Program(source, f"-DT={type}", target).k[24, 2](data, out, lc.local(4 * n * lanes), n, local_size=(8, 2))
    expected[:, ::2] = np.concatenate([data[:, :n], data[:, n::3]], axis=1)
    assert np.array_equal(out, expected)
