"""Ranges, lane counts and thread counts make no difference to results, and wrong arguments are refused."""

import array
import ctypes
import os

import numpy as np
import pytest
import workloads
from support.common import X86, need_target, with_lanes

import lanecast as lc
from lanecast.runtime.core.compiled import least_share
from lanecast.runtime.cpu.cpus import usable_cpus

AXPY = """
kernel void axpy(global const int *x, global int *y, int a) { size_t i = get_global_id(0); y[i] += a * x[i]; }
kernel void ids(global long *out) {
    size_t i = get_global_id(0) - get_global_offset(0), j = get_global_id(1) - get_global_offset(1);
    size_t k = get_global_id(2) - get_global_offset(2), at = (k * get_global_size(1) + j) * get_global_size(0) + i;
    vstore4((long4)(get_global_id(0), get_global_id(1), get_global_id(2), get_work_dim()), at, out);
}
kernel void sizes(global int *out) { *out = get_local_size(0); }
kernel void values(global float *out, uchar a, ulong b, float c, short3 d) {
    out[0] = a; out[1] = b; out[2] = c; out[3] = d.x + d.y + d.z;
}
kernel void points(global float3 *p, local int *tile) { p[get_global_id(0)] *= 2; }
kernel void far(global uchar *out, ulong first) { out[get_global_id(0) - first] = get_global_id(0) >> 32; }
"""


@pytest.fixture(scope="module")
def program():
    return lc.Program(AXPY)


@pytest.fixture
def threads():
    before = lc.get_threads()
    yield lc.set_threads
    lc.set_threads(before)


def run(kernel, case):
    case.out[...] = 77
    kernel[case.global_size](*case.args, local_size=case.local_size)
    assert case.mismatches() == 0


@pytest.mark.parametrize("size", workloads.SIZES)
@pytest.mark.parametrize("name", workloads.NAMES)
def test_workload_on_host(name, size):
    kernel = lc.Program(workloads.source(name))[name]
    # The escape counts' reference is slow, so it gets a strip of the large picture's width.
    run(kernel, workloads.make(name, (64, 1920) if (name, size) == ("mandelbrot", "large") else size))
    assert " x " in kernel.llvm()


@pytest.mark.parametrize("target", X86)
@pytest.mark.parametrize("name", [*workloads.NAMES, *workloads.MORE_NAMES])
def test_workload_on_each_level(name, target):
    kernel = lc.Program(workloads.source(name), target=target)[name]
    assert {"sse4": "xmm", "avx2": "ymm", "avx512": "zmm"}[target] in kernel.asm()
    need_target(target)
    run(kernel, workloads.make(name, (48, 200) if len(workloads.dimensions(name, "cache")) == 2 else (256,)))


@pytest.mark.parametrize("lanes", [1, 2, 8, 64, None])
@pytest.mark.parametrize("name", ["sobel", "rgb_to_gray", "mandelbrot"])
def test_any_width_at_any_lane_count(name, lanes):
    kernel = with_lanes(lc.Program(workloads.source(name))[name], lanes)
    for width in (1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 34, 35, 63, 64, 65, 66, 67, 131):
        run(kernel, workloads.make(name, (3, width)))


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_any_range_on_any_number_of_threads(program, threads, count):
    threads(count)
    for n in (0, 1, 15, 16, 17, 97, 65_537, 1_000_003):
        x, y = np.arange(n + 1, dtype=np.int32), np.ones(n + 1, np.int32)
        program.axpy[n](x, y, 3)
        assert np.array_equal(y[:n], 3 * x[:n] + 1) and y[n] == 1


def version_1(folder, quota):
    return {f"cpu/{folder}/cpu.cfs_quota_us": quota, f"cpu/{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/job:1", {"pod/job:1/cpu.max": "max 100000", "pod/cpu.max": "150000 50000"}, 3),
        ("4:memory:/a\n3:cpu,cpuacct:/docker/id\n0::/", version_1("", "400000"), 4),
        ("1:cpu:/job", version_1("", "-1") | version_1("job", "500000"), 5),
        ("2:cpuset:/job\n1:cpu:/", version_1("", "-1") | version_1("job", "500000"), 64),
        (None, {}, 64),
    ],
)
def test_threads_keep_to_a_containers_quota(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64, raising=False)
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cpus(tmp_path) == expected


@pytest.mark.parametrize("target", ["host", "interp"])
def test_three_axes_with_offsets(program, target):
    out = np.zeros((2, 3, 37, 4), np.int64)
    for _ in range(2):
        program.ids.on(target)[37, 3, 2](out, global_offset=(5, 6, 7))
        z, y, x = np.indices((2, 3, 37))
        assert np.array_equal(out, np.stack([x + 5, y + 6, z + 7, 0 * x + 3], -1))


def test_ids_past_32_bits(program):
    out = np.zeros(100, np.uint8)
    program.far[100](out, 2**32 - 40, global_offset=2**32 - 40)
    assert out.tolist() == [0] * 40 + [1] * 60


def test_default_local_size_is_the_largest_divisor(program):
    out = np.zeros(1, np.int32)
    for n, expected in ((1024, 256), (1000, 250), (257, 1), (7, 7)):
        program.sizes[n](out)
        assert out[0] == expected
    for size in (8, 4, 8, 4):
        program.sizes[8](out, local_size=size)
        assert out[0] == size


def test_in_place_and_overlapping_buffers(program):
    x = np.arange(1000, dtype=np.int32)
    program.axpy[1000](x, np.zeros_like(x), 2)
    program.axpy[1000](x, x, 2)
    assert np.array_equal(x, 3 * np.arange(1000))
    source = "kernel void k(global int *a, global const int *b) { int i = get_global_id(0); a[i] = 5; a[i] += b[i]; }"
    lc.Program(source).k[1000](x, x)
    assert (x == 10).all()


def test_any_buffer_is_used_in_place(program):
    y = (ctypes.c_int * 3)(1, 1, 1)
    for _ in range(2):
        program.axpy[3](array.array("i", [1, 2, 3]), y, 1)
    assert list(y) == [3, 5, 7]
    data = bytearray(12)
    program.axpy[3](np.int32([1, 2, 3]), lc.raw(data), 1)
    assert np.frombuffer(data, np.int32).tolist() == [1, 2, 3]


def test_misaligned_arrays(program):
    x, y = (np.zeros(4 * 300 + 3, np.uint8)[skip:][:1200].view(np.int32) for skip in (1, 3))
    x[:] = range(300)
    for _ in range(2):
        program.axpy[300](x, y, 1)
    assert np.array_equal(y, 2 * x)


def test_values(program):
    out = np.zeros(4, np.float32)
    program.values[1](out, np.uint8(255), 2**63, 3, (1, 2, -7))
    assert out.tolist() == [255, 2**63, 3, -4]


def read_only(values):
    values.flags.writeable = False
    return values


INTS = np.zeros(8, np.int32)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((INTS, None), TypeError, "takes 3 arguments"),
        ((np.zeros(8), ..., 1), TypeError, "'x'.*int32.*float64.*astype"),
        ((np.zeros(8, np.uint32), ..., 1), TypeError, "'x'.*uint32"),
        ((np.zeros(16, np.int32)[::2], ..., 1), ValueError, "'x'.*ascontiguousarray"),
        ((np.zeros(8, ">i4"), ..., 1), ValueError, "'x'.*byte order"),
        (([1] * 8, ..., 1), TypeError, "'x'.*needs an array"),
        ((np.int32(1), ..., 1), TypeError, "'x'.*needs an array"),
        ((INTS, read_only(INTS.copy()), 1), ValueError, "'y'.*read-only"),
        ((INTS, ..., 1.0), TypeError, "'a'.*integer"),
        ((INTS, ..., 2**31), ValueError, "'a'.*2147483647"),
        ((INTS, ..., "1"), TypeError, "'a'.*number"),
        ((INTS, ..., INTS), TypeError, "'a'.*number"),
    ],
)
@pytest.mark.parametrize("is_warm", [False, True])
def test_wrong_arguments_are_refused_before_anything_runs(program, arguments, error, words, is_warm):
    kernel, y = program.axpy.on("host"), np.full(8, 9, np.int32)
    if is_warm:
        kernel[8](INTS, INTS.copy(), 1)
    with pytest.raises(error, match=words) as raised:
        kernel[8](*(y if argument is ... else argument for argument in arguments))
    assert isinstance(raised.value, lc.Error) and (y == 9).all()


def test_three_vectors_need_their_padding(program):
    program.points[4](np.zeros((4, 4), np.float32), lc.local(4))
    with pytest.raises(ValueError, match="4 lanes apart"):
        program.points[4](np.zeros((4, 3), np.float32), lc.local(4))
    with pytest.raises(TypeError, match=r"lc\.local"):
        program.points[4](np.zeros((4, 4), np.float32), 4)


@pytest.mark.parametrize(
    ("range_", "keywords", "error"),
    [
        (-1, {}, ValueError),
        (8.0, {}, TypeError),
        ((1, 1, 1, 1), {}, ValueError),
        (2**60, {}, ValueError),
        (8, {"local_size": 3}, ValueError),
        (8192, {"local_size": 8192}, ValueError),
        (8, {"global_offset": -1}, ValueError),
        (8, {"a": 1}, TypeError),
    ],
)
def test_wrong_ranges(program, range_, keywords, error):
    program.axpy[8](INTS, INTS.copy(), 1)
    with pytest.raises(error) as raised:
        program.axpy[range_](INTS, INTS.copy(), 1, **keywords)
    assert isinstance(raised.value, lc.Error)


@pytest.mark.parametrize("skip", [0, 2, 16])
def test_huge_rows_are_streamed_at_any_alignment(skip):
    n = (1 << 24) + 37
    x, room = np.arange(n, dtype=np.int16), np.full(2 * n + 256, 9, np.uint8)
    start = -room.ctypes.data % 64 + 64 + skip
    out = room[start : start + 2 * n].view(np.int16)
    source = "kernel void k(global const short *x, global short *y) { y[get_global_id(0)] = ~x[get_global_id(0)]; }"
    lc.Program(source).k[n](x, out)
    assert np.array_equal(out, ~x) and (room[:start] == 9).all() and (room[start + 2 * n :] == 9).all()


@pytest.mark.parametrize("width", [6, 28, 85])
def test_many_short_rows(width):
    run(lc.Program(workloads.source("gaussian5")).gaussian5, workloads.make("gaussian5", (700, width)))


@pytest.mark.parametrize(("place", "least"), [("t * 4 + c", 16), ("c * n + t", 1)])
def test_interleaved_channels_stay_on_one_thread(place, least):
    source = f"""kernel void k(global short *x, int n) {{
        int c = get_global_id(0), sum = 0;
        for (int t = 0; t < n; t++) x[{place}] = sum += x[{place}];
    }}"""
    kernel, x = lc.Program(source).k, np.ones(4 * 20000, np.int16)
    kernel[4](x, 20000)
    assert x.reshape((-1, 4) if least > 1 else (4, -1)).max(int(least == 1)).tolist() == [20000] * 4
    assert least_share(kernel._definition, kernel._runner.target) == least
