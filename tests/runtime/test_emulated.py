"""Launches under qemu, and LLVM in a child process."""

import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import workloads
from support.common import need_target

import lanecast as lc
from lanecast import targets
from lanecast.llvm import backend, child
from lanecast.runtime.choice import find_target
from lanecast.runtime.cpu.native import translate
from lanecast.runtime.cpu.threads import NATIVE_ENTRIES, NATIVE_MODULES
from lanecast.targets.hosts import HOSTS

each_target = pytest.mark.parametrize("target", ["neon", "hvx"])
ADD = """kernel void add(global const int *a, global int *out, int shift) {
    int i = get_global_id(0);
    out[i] = a[i + shift] + 1;
}"""


def kernel(source, target, **settings):
    need_target(target)
    return next(iter(lc.Program(source, target=target, **settings).kernels.values()))


def small_case(name):
    """Rows are long enough for a few vectors of 128 lanes, and end in part of one."""
    maker, sizes, _ = workloads._MAKERS[name]
    sizes = {"sgemm_tiled": (32,), "group_energy": (2048,)}.get(name, (1100,) if len(sizes) == 1 else (16, 528))
    return maker(np.random.default_rng(0), *sizes)


@pytest.mark.parametrize(
    ("name", "target"),
    [*product(workloads.NAMES, ["neon", "hvx"]), *product(["quantize", "alpha_blend", "sobel"], ["rvv", "wasm"])],
)
def test_workloads_give_the_hosts_bits(name, target):
    ours, hosts = small_case(name), small_case(name)
    for case, where in ((ours, target), (hosts, "host")):
        kernel(workloads.source(name), where)[case.global_size](*case.args, local_size=case.local_size)
    assert not ours.mismatches()
    assert ours.out.tobytes() == hosts.out.tobytes()


@pytest.mark.parametrize(
    ("name", "target", "instruction"),
    [
        ("q15_mix", "neon", "sqrdmulh"),
        ("q15_mix", "hvx", ":<<1:rnd:sat"),
        ("rgb_to_gray", "neon", "ld3"),
        ("quantize", "neon", "fcvtn"),
        ("nv12_to_rgb", "neon", "st3"),
        ("dot_i8", "hvx", "+= vrmpy"),
        ("dot_i8", "neon", "sadalp"),
        ("tone_curve", "hvx", "vlut32"),
        ("q15_mix", "rvv", "vsmul.vx"),
        ("q15_mix", "wasm", "q15mulr_sat_s"),
    ],
)
def test_workloads_use_the_instruction_made_for_them(name, target, instruction):
    assert instruction in lc.Program(workloads.source(name), target=target)[name].asm()


def test_neon_code_leaves_the_platform_register_alone():
    """This kernel needs every register that it can get."""
    assert not re.findall(r"\b[xw]18\b", kernel(workloads.source("sobel"), "neon").asm())


@pytest.mark.parametrize("target", ["neon", "hvx", "armv7", "cortex-m4", "cortex-m55", "rvv", "wasm"])
def test_a_bounds_error_is_the_hosts(target):
    errors = []
    for where in (target, "host"):
        memory = np.full(1003, 7, np.int32)
        with pytest.raises(lc.BoundsError) as caught:
            kernel(ADD, where)[1000](np.zeros(1000, np.int32), memory[:1000], 1)
        errors.append((str(caught.value), caught.value.index, caught.value.work_item))
        assert memory[998:].tolist() == [1, 7, 7, 7, 7]
    assert errors[0] == errors[1] == (errors[0][0], 1000, (999,))


@pytest.mark.parametrize("target", ["neon", "hvx", "rvv", "wasm"])
def test_overlapping_misaligned_and_null_arrays(target):
    add, values = kernel(ADD, target), np.arange(600, dtype=np.int32)
    add[600](values, values, 0)
    assert values.tolist() == list(range(1, 601))
    add[300](values[100:], values[:300], 200)
    assert values.tolist() == [*range(302, 602), *range(301, 601)]
    odd = np.zeros(2405, np.uint8)[1:-4].view(np.int32)
    add[600](values, odd, 0)
    assert (odd == values + 1).all()
    with pytest.raises(lc.BoundsError, match="empty or null"):
        add[1](None, odd, 0)


@pytest.mark.parametrize("target", ["neon", "hvx", "wasm"])
def test_local_memory_starts_as_zeros(target):
    source = """kernel void turn(global const short *in, global short *out, local short *a, local short *b) {
        size_t i = get_local_id(0), n = get_local_size(0);
        a[i] += in[get_global_id(0)];
        b[i] += get_group_id(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = a[n - 1 - i] + b[i];
    }"""
    values, out = np.arange(3 * 70, dtype=np.int16), np.zeros(3 * 70, np.int16)
    kernel(source, target)[210](values, out, lc.local(140), lc.local(141), local_size=70)
    assert (out.reshape(3, 70) == values.reshape(3, 70)[:, ::-1] + [[0], [1], [2]]).all()


def test_a_filter_is_summed_down_its_columns_first():
    """Its rows are multiples of one pattern, but for the last tap."""
    source = """kernel void separable(global const uchar *in, global short *out)
    {
        const int across[5] = {-1, 2, 7, 2, -1}, down[4] = {1, -3, 3, 2};
        int x = get_global_id(0), sum = in[x + 450];
        for (int row = 0; row < 4; row++)
            for (int tap = 0; tap < 5; tap++)
                sum += down[row] * across[tap] * in[x + 100 * row + tap];
        out[x] = sum;
    }"""
    image, out, separable = (
        np.random.default_rng(0).integers(0, 256, 520, np.uint8),
        np.zeros(70, np.int16),
        kernel(source, "neon"),
    )
    separable[70](image, out)
    weights = np.outer([1, -3, 3, 2], [-1, 2, 7, 2, -1])
    assert (out == image[450:] + sum(w * image[100 * y + x :][:70] for (y, x), w in np.ndenumerate(weights))).all()
    assert "ext\t" in separable.asm()


@each_target
def test_products_that_llvm_would_get_wrong_on_hvx(target):
    source = """kernel void k(global const short *a, global const int *b, global short *q15, global int *q31) {
        int i = get_global_id(0), n = get_global_size(0);
        q15[i] = (a[i] * a[n + i] + 0x4000) >> 15;
        q15[n + i] = clamp(a[i] * a[n + i] >> 15, -32768, 32767);
        q31[i] = ((long)b[i] * b[n + i] + (1 << 30)) >> 31;
        q31[n + i] = (long)b[i] * b[n + i] >> 31;
    }"""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(np.iinfo(t).min, np.iinfo(t).max, (2, 256), t) for t in (np.int16, np.int32))
    a[:, ::3], b[:, ::3] = -(2**15), -(2**31)
    q15, q31, short, long = np.zeros_like(a), np.zeros_like(b), a.prod(axis=0, dtype=int), b.prod(axis=0, dtype=int)
    kernel(source, target)[256](a, b, q15, q31)
    assert (q15 == np.array([short + 2**14 >> 15, (short >> 15).clip(max=2**15 - 1)]).astype(np.int16)).all()
    assert (q31 == np.array([long + 2**30 >> 31, long >> 31]).astype(np.int32)).all()


def test_threads_may_share_an_output():
    add, values, out = kernel(ADD, "hvx"), np.arange(400, dtype=np.int32), np.zeros(400, np.int32)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda first: add[100](values, out, 0, global_offset=first), range(0, 400, 100)))
    assert (out == values + 1).all()


@pytest.mark.parametrize("target", ["rvv", "wasm"])
def test_floats_that_are_only_moved_keep_their_bits(target):
    """RISC-V's arithmetic would give one NaN for all of these."""
    source = """kernel void k(global const float *a, global float *out) {
        int i = get_global_id(0);
        out[i] = i & 1 ? -a[i] : a[i] < 0 ? a[i] * 0.5f : copysign(a[i], 1.0f);
    }"""
    bits = np.tile(np.uint32([0x7FA00001, 0x7FA00002, 0xFFC12345, 3, 0x80000006, 0x80000000]), 20)
    out = np.zeros(bits.size, np.float32)
    kernel(source, target)[bits.size](bits.view(np.float32), out)
    assert out.view(np.uint32).tolist() == [0x7FA00001, 0xFFA00002, 0x7FC12345, 0x80000003, 0x80000003, 0] * 20


def test_ctrl_c_stops_webassembly():
    spin = kernel("kernel void spin(volatile global int *a) { a[1] = 1; while (*a) {} }", "wasm")
    flags = np.int32([0, 0])
    spin[1](flags)
    flags[:] = 1, 0
    threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        spin[1](flags)
    assert flags.tolist() == [1, 0]


def test_missing_wasmtime_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "wasmtime", None)
    with pytest.raises(lc.TargetError, match="pip install wasmtime"):
        lc.Program(ADD, target="wasm").add[1]


@pytest.mark.parametrize(("target", "machine"), [("hvx", "qemu-hexagon"), ("wasm", "wasmtime")])
def test_a_crash_without_checks_is_an_error(target, machine):
    out = np.zeros(4, np.int32)
    with pytest.raises(lc.TargetError, match=f"died under {machine}.*unchanged"):
        kernel(ADD, target, checks="none")[4](out.copy(), out, 1 << 28)
    assert not out.any()


@pytest.mark.parametrize(
    ("target", "present", "remedy"),
    [("hvx", (), "qemu-user"), ("hvx", ("qemu-hexagon",), "lld"), ("cortex-m55", ("qemu-arm",), "qemu-system-arm")],
)
def test_a_missing_tool_is_named(target, present, remedy, tmp_path, monkeypatch):
    for name in present:
        (tmp_path / name).touch(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(lc.TargetError, match=f"apt-get install {remedy}" if sys.platform == "linux" else "Linux"):
        lc.Program(ADD, target=target).add[1]


def test_llvm_may_abort_or_be_killed():
    call = "call <4 x i32> @llvm.aarch64.neon.sdot(<4 x i32> %a, <16 x i8> %b, <16 x i8> %b)"
    text = f"define <4 x i32> @f(<4 x i32> %a, <16 x i8> %b) {{\n  %c = {call}\n  ret <4 x i32> %c\n}}"
    plain = replace(targets.BUILT_IN["neon"], triple="aarch64-unknown-linux-musl")
    with pytest.raises(lc.TargetError, match="Cannot select"):
        backend.compile_text(text, plain)
    for _ in range(2):
        assert b"sdot" in backend.compile_text(text, replace(plain, features="+dotprod"), assembly=True)
        os.kill(child._running[0].process.pid, signal.SIGKILL)
        child._running[0].process.wait()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_process_compiles_with_a_child_of_its_own():
    script = f"""
import os, lanecast as lc
def compiles():
    return "vmem" in lc.Program({ADD!r}, target="hvx").add.asm()
assert compiles()
if not (pid := os.fork()):
    raise SystemExit(not compiles())
assert compiles() and os.waitpid(pid, 0)[1] == 0 and compiles()
"""
    done = subprocess.run(
        [sys.executable, "-W", "error::ResourceWarning", "-c", script], capture_output=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin23.0.0"])
def test_the_host_may_be_an_arm_machine(triple):
    host = targets.for_cpu(targets.Cpu(triple, "generic", "+neon,+dotprod"))
    native = translate.translate(NATIVE_MODULES, HOSTS[targets.architecture(triple)].primitives, NATIVE_ENTRIES)
    assembly = backend.compile_text(native, host, assembly=True).decode()
    assert "launch:" in assembly and "isb" in assembly
    assert host.rows == find_target("neon").rows
