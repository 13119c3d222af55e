"""What OpenCL C 2 and 3 add, besides sub-groups."""

import pickle

import numpy as np
import pytest
from emulators import simulated_gpu
from support.common import need_target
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


COUNTERS = """
    extern global int later;
    int get_later(void) { return later; }
    int table[] = {1, 2, 3}, later = 40;
    global atomic_int total = ATOMIC_VAR_INIT(100);
    int ticket(void) { static int next; return next++; }
    kernel void k(int i) { atomic_fetch_add(&total, table[i]); }
    kernel void read(global int4 *out) {
        later++;
        *out = (int4)(atomic_load(&total), get_later(), ticket(), table[1]++);
    }
"""


def read(kernel):
    out = np.zeros(4, np.int32)
    kernel[1](out)
    return out.tolist()


def test_variables_last_as_long_as_their_program():
    program = lc.Program(COUNTERS, "-cl-std=CL2.0")
    program.k[50](1)
    assert read(program.read) == [200, 41, 0, 2]
    program.k.on("interp")[10](1)
    copy = pickle.loads(pickle.dumps(program))
    assert read(program.read) == read(copy.read) == [230, 42, 1, 3]
    assert read(lc.Program(COUNTERS, "-cl-std=CL2.0").read) == [100, 41, 0, 2]
    with pytest.raises(lc.BoundsError, match="index 3 is outside 'table', which has 3 elements"):
        program.k[1](3)


@pytest.mark.parametrize("engine", ENGINES)
def test_variables_point_to_one_another(engine):
    source = """
        int a[2] = {1, 2}, b = 30;
        struct { global int *to; int *other; } link = {a + 1};
        kernel void aim(global int *unused) { link.other = &b; *link.to += 5; }
        kernel void k(global int4 *out) {
            int *const both[] = {&b, a};
            *out = (int4)(*link.to, link.other ? *link.other : -1, link.to - a, *both[link.other == &b]);
        }"""
    with simulated_gpu.standing_in(engine):
        need_target(engine)
        program = lc.Program(source, "-cl-std=CL3.0", engine)
        assert read(program.k) == [2, -1, 1, 30]
        program.aim[1](None)
        assert read(program.k) == [7, 30, 1, 1]


@pytest.mark.parametrize("engine", ["interp", "host"])
def test_const_variables_are_global_too(engine):
    source = """
        const int size = 2, primes[size] = {2, 3};
        const int *const last = primes + 1, *chosen;
        kernel void aim(void) { chosen = primes; }
        kernel void k(global int4 *out) {
            const int own[] = {5, 7};
            global const int *p = primes;
            const int *q = get_global_id(0) ? p : own;
            *out = (int4)(*last, *chosen, !!to_global(chosen) + 2 * !!to_private(chosen), !to_global(q) * *q);
        }"""
    program = lc.Program(source, "-cl-std=CL2.0", engine)
    program.aim[1]()
    assert read(program.k) == [3, 2, 1, 5]


UNEVEN = """kernel void k(global int16 *out) {
    #define BOTH(query) query(0), query(1)
    out[get_global_linear_id()] = (int16)(
        BOTH(get_global_id), BOTH(get_local_id), BOTH(get_group_id), BOTH(get_local_size), BOTH(get_num_groups),
        BOTH(get_enqueued_local_size), BOTH(get_global_offset), get_work_dim(), work_group_reduce_add(1));
}"""


@pytest.mark.parametrize("engine", ENGINES)
def test_uneven_groups(engine):
    out = np.zeros((5, 19, 16), np.int32)
    run(engine, UNEVEN, (19, 5), out, local_size=(8, 3), global_offset=(100, 7))
    for y, x in np.ndindex(5, 19):
        width, height = min(8, 19 - x // 8 * 8), min(3, 5 - y // 3 * 3)
        ids = [100 + x, 7 + y, x % 8, y % 3, x // 8, y // 3]
        assert out[y, x].tolist() == [*ids, width, height, 3, 2, 8, 3, 100, 7, 2, width * height]


def test_uneven_groups_of_a_required_size(capsys):
    source = """__attribute__((reqd_work_group_size(4, 1, 1))) kernel void k(global int *out) {
        out[get_global_id(0)] += get_local_size(0);
    }
    kernel void show(void) { printf("%d", (int)get_group_id(0)); }"""
    program, out = lc.Program(source, "-cl-std=CL2.0"), np.zeros(6, np.int32)
    for count in (6, 6, 4, 3):
        program.k[count](out)
    program.show[5](local_size=2)
    assert (out.tolist(), capsys.readouterr().out) == ([15, 15, 15, 12, 4, 4], "00112")
    with pytest.raises(TypeError, match=r"k\(out\) takes 1"):
        program.k[6]()
    for options in ("", "-cl-std=CL2.0 -cl-uniform-work-group-size"):
        with pytest.raises(ValueError, match="not a multiple"):
            lc.Program(source, options).k[6](out)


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
        ("constant int c = 1; constant int *p = &c;", "must be const"),
        ("int a = 1, b = a;", "must be constant"),
        ("extern int n; kernel void k() { n++; }", "never defined"),
        ("extern constant int n; int n;", "declared constant, and now global"),
        ("const global int n = 1; kernel void k() { n = 2; }", "const"),
        ("kernel void k() { global int n; }", "cannot be 'global'"),
        ("kernel void k(short4 x) { dot(x, x); }", "char4 and uchar4"),
    ],
)
def test_refusals(source, words):
    with pytest.raises(lc.CompileError, match=words):
        lc.Program(source, "-cl-std=CL2.0")
