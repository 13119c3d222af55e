"""What OpenCL C 2 and 3 add, besides sub-groups."""

import numpy as np
import pytest
from test_opencl_sub_groups import ENGINES, run

import lanecast as lc


@pytest.mark.parametrize(
    ("options", "expected"), [("", [120, 0]), ("-cl-std=CL2.0", [200, 1]), ("-cl-std=CL3.0", [300, 1])]
)
def test_macros_tell_the_version(options, expected):
    source = """kernel void k(global int *out) {
        out[0] = __OPENCL_C_VERSION__;
        #if defined __opencl_c_generic_address_space && defined __opencl_c_subgroups && !defined __opencl_c_pipes
        out[1] = 1;
        #endif
    }"""
    out = np.zeros(2, np.int32)
    lc.Program(source, options, "interp").k[1](out)
    assert out.tolist() == expected


def test_opencl_c_1_keeps_the_new_names_free():
    source = """typedef float atomic_int;
        int ctz(int x) { return 7; }
        kernel void k(global atomic_int *out) {
            int generic = 1, memory_order = 2;
            *out = generic + memory_order + ctz(1);
        }"""
    out = np.zeros(1, np.float32)
    lc.Program(source, target="interp").k[1](out)
    assert out[0] == 10


@pytest.mark.parametrize("engine", ENGINES)
def test_generic_pointers(engine):
    source = """
        void add(int *p, generic const int *q) { *p += *q; }
        int where(const void *p) { return !!to_global(p) + 2 * !!to_local(p) + 4 * !!to_private(p) + 8 * get_fence(p); }
        __attribute__((overloadable)) int kind(int *p) { return 1; }
        __attribute__((overloadable)) int kind(local int *p) { return 2; }
        kernel void k(global int *x, global int4 *out) {
            local int shared[8];
            int i = get_local_id(0), own = 100 + i, step = 1000;
            shared[i] = 10 + i;
            int *kept[3] = {x + i, shared + i, &own}, *p = i % 3 ? kept[i % 3] : x + i;
            add(p, &step);
            local int *back = to_local(p);
            out[i] = (int4)(*p, where(p), back ? *back : -1, kind(x) + 10 * kind(shared) + *(global int *)kept[0]);
        }"""
    x, out = np.arange(8, dtype=np.int32), np.zeros((8, 4), np.int32)
    run(engine, source, 8, x, out)
    rows = [
        [(1000 + i, 17, -1, 1021 + i), (1010 + i, 10, 1010 + i, 21 + i), (1100 + i, 20, -1, 21 + i)] for i in range(8)
    ]
    assert out.tolist() == [list(row[i % 3]) for i, row in enumerate(rows)]


@pytest.mark.parametrize("engine", ENGINES)
def test_c11_atomics(engine):
    source = """
    kernel void k(global atomic_int *n, global atomic_float *sum, global atomic_ulong *wide, global int *seen) {
        local atomic_uint count;
        int i = get_global_id(0);
        if (get_local_id(0) == 0) atomic_init(&count, 5);
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_sub_explicit(&count, -1, memory_order_relaxed, memory_scope_work_group);
        atomic_fetch_add(n, i);
        atomic_fetch_min_explicit(n + 1, -i, memory_order_acq_rel);
        atomic_fetch_or(wide, 1ul << i);
        if (!atomic_flag_test_and_set((global atomic_flag *)(n + 2))) atomic_fetch_add(n + 3, 1);
        float old = atomic_load_explicit(sum, memory_order_relaxed);
        while (!atomic_compare_exchange_weak(sum, &old, old + 0.5f));
        atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_release, memory_scope_device);
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_store((global atomic_int *)seen + i, atomic_load(&count));
        int wrong = 0;
        seen[i] += atomic_compare_exchange_strong_explicit(
            (global atomic_int *)seen + i, &wrong, 9, memory_order_relaxed, memory_order_relaxed) ? 0 : 100 * wrong;
    }"""
    n, total, wide, seen = np.zeros(4, "i4"), np.zeros(1, "f4"), np.zeros(1, "u8"), np.zeros(64, "i4")
    run(engine, source, 64, n, total, wide, seen, local_size=16)
    assert (n.tolist(), total[0], wide[0], set(seen)) == ([2016, -63, 1, 1], 32, 2**64 - 1, {2121})


@pytest.mark.parametrize("engine", ENGINES)
def test_integer_dot_products(engine):
    source = """kernel void k(global const uint *xs, global const uint *ys, global const int *zs, global long8 *out) {
        size_t i = get_global_id(0);
        uint x = xs[i], y = ys[i];
        out[i] = (long8)(dot(as_uchar4(x), as_uchar4(y)), dot(as_char4(x), as_uchar4(y)), dot_4x8packed_ss_int(x, y),
            dot_4x8packed_us_int(x, y), dot_acc_sat(as_char4(x), as_char4(y), zs[i]),
            dot_acc_sat_4x8packed_su_int(x, y, zs[i]), dot_acc_sat_4x8packed_uu_uint(x, y, 2 * zs[i]), ctz(x << i));
    }"""
    random = np.random.default_rng(1)
    x, y = random.integers(0, 2**32, (2, 64), np.uint32)
    z, out = random.choice(np.int32([5, 2**31 - 9, -(2**31) + 9]), 64), np.zeros((64, 8), np.int64)
    run(engine, source, 64, x, y, z, out)

    def dot(signs):
        return (x.view(f"{signs[0]}1").astype(int) * y.view(f"{signs[1]}1")).reshape(-1, 4).sum(1)

    saturated = [np.clip(dot(signs) + z, -(2**31), 2**31 - 1) for signs in ("ii", "iu")]
    unsigned = np.minimum(dot("uu") + (2 * z).view("u4"), 2**32 - 1)
    zeros = [f"{int(value) << i % 32 | 1 << 32:b}"[::-1].index("1") for i, value in enumerate(x)]
    assert out.T.tolist() == np.array([*map(dot, ("uu", "iu", "ii", "ui")), *saturated, unsigned, zeros]).tolist()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("kernel void k(read_only pipe int p) {}", "no pipes"),
        ("kernel void k() { enqueue_kernel(0, 0, 0, 0); }", "cannot enqueue"),
        ("kernel void k() { void (^f)(void) = ^{}; }", "blocks"),
        ("kernel void k(int *p) {}", "must point to global"),
        ("kernel void k(constant int *p) { const int *q = p; }", "address spaces differ"),
        ("kernel void k(global int *p) { int *q = p; p = q; }", "add a cast"),
        ("kernel void k(global int *p) { local int *q = (local int *)p; }", "address spaces differ"),
        ("kernel void k() { generic int x; }", "'generic'"),
        ("__attribute__((intel_reqd_sub_group_size(12))) kernel void k() {}", "one of 4, 8, 16, 32, 64"),
        ("kernel void k(int n) { sub_group_clustered_reduce_add(1, n); }", "constant power of two"),
        ("kernel void k(float4 x) { sub_group_reduce_add(x); }", "must be a scalar"),
        ("kernel void k(global atomic_float *p) { atomic_fetch_add(p, 1.0f); }", "only move floats"),
        ("kernel void k(short4 x) { dot(x, x); }", "char4 and uchar4"),
    ],
)
def test_refusals(source, words):
    with pytest.raises(lc.CompileError, match=words):
        lc.Program(source, "-cl-std=CL2.0")
