"""Launches on an NVIDIA GPU. Without one, on a stand-in for its driver."""

import math
import mmap
import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import workloads
from emulators import simulated_gpu
from support import common as support
from support.cases import CASES, argument

import lanecast as lc
from lanecast import ir
from lanecast.api.kernel import Kernel
from lanecast.ir import numbers
from lanecast.pipeline import Recipe
from lanecast.runtime.choice import find_target
from lanecast.runtime.core import device_arrays
from lanecast.runtime.core.definition import Definition, Signature
from lanecast.targets.probe import probe

IS_REAL = simulated_gpu.is_real()
GPU = support.GPU
needs_gpu = pytest.mark.skipif(not IS_REAL, reason="this needs a real GPU")
SCALE = """kernel void k(global const int *x, global int *y, int factor) {
    size_t i = get_global_id(0);
    y[i] = x[i] * factor;
}"""


@pytest.fixture(autouse=True)
def driver():
    with simulated_gpu.standing_in(GPU):
        yield
        lc.synchronize()


def kernel(source, **settings):
    return lc.Program(source, target=GPU, **settings).k


@pytest.fixture(params=["numpy", "cupy", "torch"] if IS_REAL else ["numpy", "simulated"])
def library(request):
    """Return functions to and from a library's arrays."""
    if request.param == "simulated":
        return lambda x: simulated_gpu.Array(simulated_gpu.copied(x)), lambda x: x.get()
    module = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda x: module.from_numpy(x).cuda(), lambda x: x.cpu().numpy()
    return module.array, getattr(module, "asnumpy", np.array)


def test_views_of_one_array_keep_their_distance(library):
    there, back = library
    memory = there(np.arange(5000, dtype=np.int32))
    kernel("kernel void k(global const int *a, global int *b) { *b += b - a + *a; }")[1](memory[7:9], memory[4000:4001])
    assert back(memory)[3999:4002].tolist() == [3999, 8000, 4001]


def test_an_empty_view_keeps_its_distance_at_every_launch(library):
    there, back = library
    memory, out = there(np.zeros(64, np.int32)), there(np.zeros(1, np.int64))
    distance = kernel("kernel void k(global const int *a, global const int *b, global long *o) { *o = b - a; }")
    for place in 8, 12, 0:
        distance[1](memory[4:], memory[place:][:0], out)
        assert back(out)[0] == place - 4
    distance[1](memory[4:], memory[9:][:0], on_the_host := np.zeros(1, np.int64))
    assert on_the_host[0] == 5


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    arguments = [argument(given) for given in case["args"]]
    kernel(case["source"])[tuple(case["global"])](*arguments, local_size=case["local"])
    assert {index: arguments[int(index)].tolist() for index in case["expect"]} == case["expect"]


@pytest.mark.parametrize("name", workloads.NAMES + workloads.MORE_NAMES if IS_REAL else ["dot_i8", "sobel"])
def test_workload(name):
    case = workloads.make(name, "cache")
    lc.Program(workloads.source(name), target=GPU)[name][case.global_size](*case.args, local_size=case.local_size)
    assert case.mismatches() == 0


def test_arrays_are_used_in_place_and_may_be_mixed_with_numpy(library):
    put, get = library
    x, y = np.arange(1000, dtype=np.int32), put(np.zeros(1003, np.int32))
    kernel(SCALE)[1000](x, y[1:1001], 3)
    assert get(y).tolist() == [0, *range(0, 3000, 3), 0, 0]


def test_one_array_as_input_and_output(library):
    put, get = library
    source = "kernel void k(global int *a, global int *b) { int i = get_global_id(0); b[i] = a[i] + 1; b[i] += a[i]; }"
    x = put(np.arange(500, dtype=np.int32))
    kernel(source)[500](x, x)
    assert get(x).tolist() == list(range(2, 1002, 2))


@pytest.mark.parametrize("shift", [1, 2, 4, 8])
def test_any_alignment(library, shift):
    put, get = library
    source = """kernel void k(global const float4 *x, global char *y, int at) {
        ((global float4 *)(y + at))[get_global_id(0)] = x[get_global_id(0)] * 2;
    }"""
    values = np.arange(256, dtype=np.float32)
    x, y = put(np.concatenate([np.zeros(shift, np.uint8), values.view(np.uint8)])), put(np.zeros(1040, np.int8))
    kernel(source)[64](lc.raw(x[shift:]), y, shift)
    assert get(y).tobytes() == bytes(shift) + (2 * values).tobytes() + bytes(16 - shift)


def test_a_fault_is_located_and_touches_nothing_outside(library):
    put, get = library
    x, y, k = put(np.ones(1001, np.int32)), put(np.zeros(1100, np.int32)), kernel(SCALE)
    with pytest.raises(lc.BoundsError, match="<source>:3") as caught:
        k[1001](x, y[:1000], 5)
    assert (caught.value.array, caught.value.index, caught.value.work_item) == ("y", 1000, (1000,))
    assert not get(y)[1000:].any()
    k[1000](x, y, 7)
    assert get(y)[:1000].tolist() == [7] * 1000


def test_when_all_fault_the_report_is_one_work_items():
    source = "kernel void k(global int *y) { y[1 + get_global_id(0) + 4096 * get_global_id(1)] = 1; }"
    with pytest.raises(lc.BoundsError) as caught:
        kernel(source)[4096, 512](np.zeros(1, np.int32))
    x, y = caught.value.work_item
    assert caught.value.index == 1 + x + 4096 * y


def test_wrong_arrays_are_refused(library):
    put, _ = library
    x, k = put(np.zeros(64, np.int32)), kernel(SCALE)
    with pytest.raises(TypeError, match=r"'y'.*int32 elements, not float32"):
        k[8](x, put(np.zeros(8, np.float32)), 1)
    with pytest.raises(ValueError, match=r"'x'.*contiguous"):
        k[8](x[::2], x, 1)
    with pytest.raises(TypeError, match="'factor'"):
        k[8](x, x, x)
    with pytest.raises(lc.BoundsError, match="empty or null"):
        k[8](x[:0], x, 1)


@needs_gpu
def test_a_tensor_with_a_gradient_is_refused():
    torch = pytest.importorskip("torch")
    x = torch.zeros(4, device="cuda", requires_grad=True)
    with pytest.raises(lc.Error, match="detach"):
        kernel("kernel void k(global float *x) { x[0] = 1; }")[1](x)


@needs_gpu
def test_work_on_the_librarys_current_stream_comes_first():
    cupy = pytest.importorskip("cupy")
    k, x, y = kernel(SCALE), cupy.zeros(1 << 26, np.int32), np.zeros(4, np.int32)
    k[4](x, y, 1)
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(200):
            x += 1
        k[4](x, y, 1)
    assert y.tolist() == [200] * 4


def test_work_items_that_return_leave_the_barriers():
    source = """kernel void k(global int *y, local int *shared) {
        int me = get_local_id(0), count = get_local_size(0);
        shared[me] = me;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int round = 0; round < 5; round++) {
            if (me % 7 == round || me / 32 == round) return;
            int next = shared[(me + 37) % count];
            barrier(CLK_LOCAL_MEM_FENCE);
            y[get_global_id(0)] = shared[me] += next;
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }"""
    found, expected = np.zeros((2, 2048), np.int32)
    group = 1024 if IS_REAL else 96
    kernel(source)[2 * group](found, lc.local(4096), local_size=group)
    kernel(source).on("interp")[2 * group](expected, lc.local(4096), local_size=group)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "waiting",
    [
        "local int end; if (!me) end = 0; barrier(0); while (!end) { barrier(0); if (!me) end = y[9]; barrier(0); }",
        "if (!me) atomic_xchg(y, y[9]); else if (me == 64) while (!atomic_or(y, 0));",
    ],
)
def test_those_who_wait_for_a_work_item_that_faulted_leave_too(waiting):
    k = kernel(f"kernel void k(global int *y) {{ int me = get_local_id(0); {waiting} }}")
    with pytest.raises(lc.BoundsError, match="index 9"):
        k[128](np.zeros(4, np.int32), local_size=128)


@pytest.mark.parametrize("with_groups", [False, True])
@pytest.mark.parametrize(
    "size, local_size",
    [((1,), None), ((1009,), None), ((5, 70001), None), ((2, 3, 65538), (2, 1, 1)), ((36, 10, 6), (12, 5, 2))],
)
def test_every_work_item_runs_once_and_knows_its_place(size, local_size, with_groups):
    queries = ["global_id", "global_size", "global_offset", "local_size", "num_groups"]
    queries += ["local_id", "group_id"] * with_groups
    terms = " ".join(f"h = h * 1000003 + get_{query}({axis});" for query in queries for axis in range(3))
    source = f"""kernel void k(global ulong *y) {{
        ulong h = get_work_dim(); {terms}
        atom_add(y, h * h >> 20); atom_inc(y + 1);
    }}"""
    for offset in ((7, 0, 2), (1 << 40, 1, 1)):
        found, expected = np.zeros((2, 2), np.uint64)
        for k, y in ((kernel(source), found), (kernel(source).on("host"), expected)):
            k[size](y, local_size=local_size, global_offset=offset[: len(size)])
        assert found.tolist() == [int(expected[0]), np.prod(size)]


def test_a_range_past_32_bits():
    y = np.zeros(2, np.uint64)
    source = "kernel void k(global ulong *y) { ulong i = get_global_id(0); if (i % 1000003 == 5) atom_add(y, i); }"
    kernel(source)[(1 << 33) + 77](y)
    assert y[0] == sum(range(5, (1 << 33) + 77, 1000003))


def test_values_structs_tables_and_private_arrays():
    source = """typedef struct { char c; double d; } Pair;
    constant short table[4] = {5, -6, 7, -8};
    kernel void k(global double *y, char a, float3 b, Pair p, ushort16 c, uchar3 d) {
        int i = get_global_id(0), own[300] = {1};
        own[i * 7 + 1] = table[i & 3];
        y[i] = a + b.z + p.c * p.d + c.sf + d.z + own[i * 7 + 1] + own[i * 14];
    }"""
    program, y = lc.Program(source, target=GPU), np.zeros(4)
    program.k[4](y, -3, (0, 0, 0.5), np.array((2, 1.25), program.dtype("Pair")), range(16), (1, 2, 200))
    assert y.tolist() == [221, 209, 222, 207]


def test_limits_of_the_gpu():
    source = "kernel void k(global int *y, local int *t) { t[20000] = 4; barrier(0); y[0] = t[20000]; }"
    k, y = kernel(source), np.zeros(1, np.int32)
    with pytest.raises(ValueError, match="1024 work-items"):
        k[2048](y, lc.local(4), local_size=2048)
    with pytest.raises(ValueError, match="bytes of local memory"):
        k[1](y, lc.local(1 << 20))
    with pytest.raises(lc.BoundsError):
        k[1](y, lc.local(80000))
    k[1](y, lc.local(80004))
    assert y[0] == 4


def test_threads_get_their_own_results_and_faults():
    k, outcomes = kernel(SCALE), {}

    def work(factor):
        y = np.zeros(100, np.int32)
        for _ in range(20):
            try:
                k[100 + factor % 2](np.ones(100, np.int32), y, factor)
                outcomes.setdefault(factor, set()).add(int(y.sum()))
            except lc.BoundsError:
                outcomes.setdefault(factor, set()).add("fault")

    threads = [threading.Thread(target=work, args=(factor,)) for factor in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert outcomes == {0: {0}, 1: {"fault"}, 2: {200}, 3: {"fault"}}


def test_a_misaligned_atomic_raises_and_the_gpu_lives_on():
    k, y = kernel("kernel void k(global char *y, int at) { atomic_inc((global int *)(y + at)); }"), np.zeros(8, np.int8)
    with pytest.raises(lc.CheckError, match=r"<source>:1: .*misaligned"):
        k[3](y, 1)
    with pytest.raises(lc.CheckError, match="misaligned"):
        k[3](y[2:], 0)
    k[3](y, 4)
    assert y.tolist() == [0, 0, 0, 0, 3, 0, 0, 0]


def test_printf_and_volatile(capsys):
    source = r"""kernel void k(volatile global int *y) {
        if (!get_global_id(0)) y[0] = 7;
        if (get_global_id(0) == 32) { while (!y[0]); printf("got %d\n", y[0]); }
    }"""
    kernel(source)[64](np.zeros(1, np.int32))
    assert capsys.readouterr().out == "got 7\n"


@lc.kernel
def transpose(source: lc.Array[lc.i16], result: lc.Array[lc.i16]):
    x, y = lc.global_id(0), lc.global_id(1)
    result[x, y] = source[y, x]


def test_a_python_kernel_on_strided_arrays(library):
    put, get = library
    image = np.arange(40 * 66, dtype=np.int16).reshape(40, 66)
    result = put(np.zeros((33, 50), np.int16))
    transpose.on(GPU)[33, 40](put(image)[:, 1::2], result[:, 10:])
    assert (get(result) == np.pad(image[:, 1::2].T, ((0, 0), (10, 0)))).all()


def lane_for(row, type, rng):
    if type.is_int:
        return rng.choice([type.min, type.max, *(type.wrap(rng.getrandbits(rng.randint(1, 64))) for _ in range(4))])
    if row.op == "convert_in_range":
        return numbers.from_float(type.lane, rng.getrandbits(rng.randint(1, 32)) / 4)
    ordinary = rng.choice([math.nan, math.inf, -math.inf, *(rng.randint(-(2**n), 2**n) / 4 for n in range(3, 40, 3))])
    return rng.choice([rng.getrandbits(type.bits), numbers.from_float(type.lane, ordinary)])


ROWS = find_target(support.GPU).rows


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.asm)
def test_a_rows_values(row):
    code, rng = probe(row.op, row.result, row.operands, row.attr), random.Random(row.asm)
    k = Kernel(Definition(Signature.of(code), row.asm, lambda: code), GPU, Recipe())
    assert row.asm in k.asm()
    for _ in range(100 if IS_REAL else 16):
        operands = [tuple(lane_for(row, type, rng) for _ in range(type.lanes)) for type in row.operands]
        out = bytearray(row.result.size)
        k[1](*map(numbers.to_bytes, row.operands, operands), out)
        results = (
            numbers.from_bytes(row.result, out),
            ir.evaluate(row.op, row.result, row.operands[0], row.attr, operands),
        )
        found, expected = (repr(numbers.to_float(row.result, x)) if row.result.is_float else x for (x,) in results)
        assert found == expected, operands


def test_races_are_found_from_what_the_arrays_hold(library):
    there, back = library
    k = kernel("kernel void k(global const int *to, global int *y) { y[to[get_global_id(0)]]++; }", checks="all")
    k[3](there(np.int32([2, 0, 1])), y := there(np.zeros(3, np.int32)))
    with pytest.raises(lc.RaceError, match="index 2 of 'y'"):
        k[3](there(np.int32([2, 0, 2])), y)
    assert back(y).tolist() == [1, 1, 1]


def test_all_checks_with_local_memory():
    source = """kernel void k(global int *y, local int *t, int count) {
        int me = get_local_id(0);
        if (me < count) t[me] = me;
        barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] = t[3 - me];
    }"""
    k, y = kernel(source, checks="all"), np.zeros(8, np.int32)
    k[8](y, lc.local(16), 4, local_size=4)
    assert y.tolist() == [3, 2, 1, 0] * 2
    with pytest.raises(lc.CheckError, match="unwritten"):
        k[8](y, lc.local(16), 3, local_size=4)


# Memory that starts as zero. In each kernel, 64 work-items run the statements, and then read element `x[me]`.

FILLS = {
    "local int t[64]; t[me] = me + 1;": (True, lambda i: i + 1),
    "local int t[200]; for (int i = me; i < 200; i += get_local_size(0)) t[i] = i + 1;": (True, lambda i: i + 1),
    "local int t[8]; if (me < 8) t[me] = me + 1;": (True, lambda i: i + 1),
    "local int t[1]; if (me == 5) t[0] = me;": (True, lambda i: 5),
    "local int t[128]; t[2 * me] = 1; t[127 - 2 * me] = 2;": (True, lambda i: 1 + i % 2),
    "int t[100]; for (int i = 0; i < 100; i++) t[i] = n + i;": (True, lambda i: 40 + i),
    "local int t[65]; t[me] = 1;": (False, lambda i: i < 64),
    "local int t[128]; t[2 * me] = 1;": (False, lambda i: i % 2 == 0),
    "local int t[64]; if (me < n) t[me] = 1;": (False, lambda i: i < 40),
    "local int t[64]; if (me <= 62) t[me] = 1;": (False, lambda i: i < 63),
    "local int t[1]; if (me == 64 + (n & 1)) t[0] = 1;": (False, lambda i: 0),
    "local char t[67]; if (n < 0) t[me] = 1;": (False, lambda i: 0),
    "local int t[200]; for (int i = me; i < 200; i += 65) t[i] = 1;": (False, lambda i: i % 65 < 64),
    "local int t[64]; for (int i = 0; i < me; i++) t[me] += 2;": (False, lambda i: 2 * i),
    "local int t[64]; atomic_inc(t + me / 2); barrier(0); t[me] *= 3;": (False, lambda i: 6 * (i < 32)),
    "int t[100]; for (int i = 0; i < 99; i++) t[i] = n;": (False, lambda i: 40 * (i < 99)),
    "int t[100]; for (int i = 0; i < 100; i++) { if (i == n) break; t[i] = 1; }": (False, lambda i: i < 40),
    "int t[100]; for (int i = 0; i < 100; i++) { if (i == n) continue; t[i] = 1; }": (False, lambda i: i != 40),
    "int t[100]; for (int i = 0; i < 100; i++) t[i] = t[99 - i] + 1;": (False, lambda i: 1 + (i >= 50)),
}


def stores_zeros(k):
    return any(op.name == "store" and op.args[2].constant == 0 for op in ir.walk(k._stage("vectorise").function.body))


@pytest.mark.parametrize("fill", FILLS)
def test_memory_is_zeroed_unless_stores_plainly_come_first(fill):
    source = f"""__attribute__((reqd_work_group_size(64, 1, 1))) kernel void k(global int *x, int n) {{
        int me = get_local_id(0); {fill} barrier(0); x[get_global_id(0)] = t[x[get_global_id(0)]];
    }}"""
    (is_plain, element), k = FILLS[fill], kernel(source)
    x = np.arange(256, dtype=np.int32) % int(fill.partition("[")[2].partition("]")[0])
    expected = [int(element(i)) for i in x.tolist()]
    k[256](x, 40)
    assert x.tolist() == expected
    assert "t[1]" in fill or stores_zeros(k) != is_plain


@pytest.mark.parametrize("name", ["sgemm_tiled", "group_energy"])
def test_tiles_and_trees_need_no_zeroing(name):
    size = ", ".join(map(str, (*workloads.make(name, "cache").local_size, 1, 1)[:3]))
    source = workloads.source(name).replace(" void ", f" __attribute__((reqd_work_group_size({size}))) void ")
    assert not stores_zeros(lc.Program(source, target=GPU)[name])


@pytest.mark.parametrize("size", [60, 61, 64, 103, 4000])
def test_a_local_argument_is_zero_past_what_was_stored(size):
    source = """kernel void k(global uchar *y, local uchar *t, int size) {
        int me = get_local_id(1) * get_local_size(0) + get_local_id(0);
        t[me] = 1; barrier(0);
        for (int i = me; i < size; i += 60) y[i] = t[i];
    }"""
    kernel(source)[12, 5](y := np.full(size, 9, np.uint8), lc.local(size), size, local_size=(12, 5))
    assert y.tolist() == [1] * 60 + [0] * (size - 60)


def test_a_work_item_that_returned_stores_nothing():
    source = """kernel void k(global int *y, int n) {
        local int t[64]; int me = get_local_id(0);
        if (me >= n) return;
        t[me] = 1; barrier(0); y[me] = t[63 - me];
    }"""
    kernel(source)[64](y := np.full(40, 9, np.int32), 40, local_size=64)
    assert y.tolist() == [0] * 24 + [1] * 16


def test_a_private_array_is_zero_again_in_each_trip():
    source = """kernel void k(global int *y, int n) {
        for (int i = 0; i < n; i++) { int t[90]; t[i] = 5; y[i] = t[y[i]]; }
    }"""
    kernel(source)[1](y := np.int32([0, 0, 1, 3]), 4)
    assert y.tolist() == [5, 0, 0, 5]


# What an array's interface may say


def described(array, **more):
    """Return the array on the GPU with more in its interface, and a function that fetches it."""
    there = pytest.importorskip("cupy").array(array) if IS_REAL else simulated_gpu.Array(simulated_gpu.copied(array))
    interface = there.__cuda_array_interface__ | more
    return SimpleNamespace(__cuda_array_interface__=interface, owner=there), there.get


def test_a_mask_is_refused():
    (mask, _), y = described(np.array([True, False])), np.zeros(2, np.int32)
    with pytest.raises(ValueError, match="has a mask"):
        kernel(SCALE)[2](described(np.int32([1, 2]), mask=mask)[0], y, 3)
    kernel(SCALE)[2](described(np.int32([1, 2]), mask=None)[0], y, 3)
    assert y.tolist() == [3, 6]


def test_bfloat16_tensors():
    @lc.kernel(target=GPU)
    def double(x: lc.Array[lc.bf16], y: lc.Array[lc.bf16]):
        y[lc.global_id(0)] = x[lc.global_id(0)] + x[lc.global_id(0)]

    (x, _), (y, get) = (described(np.uint16([0x3FC0, 0xC020]), typestr="<V2", descr=[("", "<V2")]) for _ in range(2))
    double[2](x, y)
    assert get().tolist() == [0x4040, 0xC0A0]


def test_a_launch_needs_nothing_of_unixs_mmap(library, monkeypatch):
    put, get = library
    for name in ("MAP_PRIVATE", "PROT_READ"):
        monkeypatch.delattr(mmap, name, raising=False)
    device_arrays._blank_pages.cache_clear()
    kernel(SCALE)[2](np.int32([1, 2]), y := put(np.zeros(2, np.int32)), 3)
    assert get(y).tolist() == [3, 6]
