"""The emulator that other tests execute AVX-512 code in, and hosts that have AVX-512."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import workloads
from support.common import need_target

import lanecast as lc
from emulators import bochs
from emulators.bochs import launch, machine
from lanecast import pipeline, targets
from lanecast.llvm import backend

SKYLAKE, ICE_LAKE, _ = (model for model, _ in bochs.CPUS.values())
AVX2, AVX512 = targets.BUILT_IN["avx2"], targets.BUILT_IN["avx512"]
ADD = "kernel void add(global const short *a, global short *out) { int i = get_global_id(0); out[i] += a[i]; }"


@pytest.fixture(autouse=True)
def need_bochs(emulated_x86):
    if reason := machine.obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def in_bochs(source, target, **settings):
    [kernel] = lc.Program(source, **settings).kernels.values()
    kernel._runner = bochs.UnderBochs(kernel._definition, target, kernel._recipe)
    return kernel


def run_assembly(text, model=SKYLAKE, items=1):
    """Rsi points to 100 bytes that may be read, and rdx to 100 that may be written."""
    text = f".intel_syntax noprefix; .globl kernel; kernel: mov rsi, [rdi]; mov rdx, [rdi + 16]; {text}; ret"
    given, out = np.arange(100, dtype=np.uint8), np.zeros(100, np.uint8)
    block = [given.ctypes.data, given.size, out.ctypes.data, out.size]
    launch.run(model, launch.Call(machine.assemble(text), (1,), block, {0: 0, 1: 2}, 0, 0, items))
    return out


@pytest.mark.parametrize("name", ["quantize", "mandelbrot", "nv12_to_rgb"])
def test_avx2_code_gives_the_bits_that_it_gives_here(name):
    need_target("avx2")
    source, size = workloads.source(name), (6, 70) if len(workloads.dimensions(name, "cache")) == 2 else (1001,)
    cases = workloads.make(name, size), workloads.make(name, size)
    for case, kernel in zip(cases, (in_bochs(source, AVX2), lc.Program(source, target="avx2")[name]), strict=True):
        kernel[case.global_size](*case.args, local_size=case.local_size)
    assert cases[0].out.any() and cases[0].out.tobytes() == cases[1].out.tobytes()


def test_a_changed_instruction_changes_the_result():
    add, values, out = in_bochs(ADD, AVX512), np.arange(1024, dtype=np.int16), np.zeros(1024, np.int16)
    add[1024](values, out)
    assert (out == values).all()
    [loaded] = add._runner.loaded.values()
    image = bytearray(loaded.compiled.image)
    for at in range(len(image) - 4):
        if (image[at], image[at + 3], image[at + 4]) == (0x62, 0x48, 0xFD):  # vpaddw of 512 bits
            image[at + 4] = 0xD5  # vpmullw
    loaded.compiled = loaded.compiled._replace(image=bytes(image))
    add[1024](values, out)
    assert (out == values * values).all()


def test_a_bounds_error_comes_back():
    with pytest.raises(lc.BoundsError) as caught:
        in_bochs(ADD, AVX512)[300](np.zeros(299, np.int16), np.zeros(300, np.int16))
    assert (caught.value.array, caught.value.index) == ("a", 299)


def test_a_load_past_an_array_without_checks_is_reported():
    add = in_bochs(ADD, AVX512, checks="none")
    with pytest.raises(launch.Misbehaved, match="of argument 0"):
        add[3000](np.zeros(10, np.int16), np.zeros(3000, np.int16))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mov byte ptr [rsi], 1", "byte 0 of argument 0"),
        ("mov al, [0]", "an access to 0x0"),
        ("vmovaps xmm0, [rsi + 1]", "misaligned"),
        ("vpdpbusd zmm16, zmm16, zmm16", "the CPU lacks"),
        ("xor ecx, ecx; div ecx", "division"),
        ("vmovups zmm0, [rsi]", "vzeroupper"),
        ("call kernel", "an access to"),
        ("jmp kernel", "too many instructions"),
    ],
)
def test_misbehaviour_is_reported(text, message, monkeypatch):
    monkeypatch.setattr(launch, "MOST_INSTRUCTIONS", 4_000_000)
    with pytest.raises(launch.Misbehaved, match=message):
        run_assembly(text)
    assert run_assembly("mov byte ptr [rdx + 99], 7")[99] == 7


@pytest.mark.parametrize("offset", [-1, 100])
def test_both_ends_of_an_array_are_guarded(offset):
    messages = set()
    for items in range(1, 9):
        with pytest.raises(launch.Misbehaved) as caught:
            run_assembly(f"mov byte ptr [rdx + {offset}], 1", items=items)
        messages.add(f"byte {offset} of argument 1" in str(caught.value) or str(caught.value))
    assert messages == {True, "a store just outside an array"}


def test_ice_lake_has_more_instructions():
    text = "vpxord zmm17, zmm17, zmm17; vmovups zmm16, [rsi]; vpdpbusd zmm17, zmm16, zmm16; vmovups [rdx], zmm17"
    sums = run_assembly(text, ICE_LAKE)[:64].view(np.int32)
    assert (sums == (np.arange(64) ** 2).reshape(16, 4).sum(axis=1)).all()


def test_bochs_ends_with_its_killed_parent():
    script = f"""
import os
import re
from emulators.bochs import machine
pc = machine.Machine({SKYLAKE!r})
print(pc.process.pid, flush=True)
os.kill(os.getpid(), 9)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], stdout=subprocess.PIPE)
    waiting = [
        "timeout",
        "30",
        "sh",
        "-c",
        f"while grep -qs bochs /proc/{int(done.stdout)}/cmdline; do sleep 0.1; done",
    ]
    assert subprocess.run(waiting).returncode == 0


def test_users_get_no_emulator():
    if targets.runs_natively(AVX512, bochs.REAL_CPU):
        pytest.skip("this CPU has AVX-512")
    script = f"import lanecast as lc; lc.Program({ADD!r}, target='avx512').add[1]"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "TargetError: cannot run target 'avx512': this CPU" in done.stderr


@pytest.mark.parametrize("address", ["rsi + 21", "rsi + rcx - 9", "r12 + 21"])
def test_a_displacement_of_vpinsrb_counts_bytes(address):
    text = f"mov ecx, 30; mov r12, rsi; vpinsrb xmm17, xmm30, byte ptr [{address}], 5; vmovups [rdx], xmm17"
    assert run_assembly(text)[5] == 21


@pytest.mark.parametrize(("result", "index", "offset"), [(1, 17, 0), (13, 28, 8), (29, 28, 3), (20, 16, 4)])
def test_a_gather_may_have_its_indices_in_any_register(result, index, offset):
    text = f"""vpmovzxbd zmm{index}, [rsi]; kxnorw k3, k0, k0
        vpgatherdd zmm{result}{{k3}}, [rsi + 2 * zmm{index} + {offset}]
        vpmovdb [rdx], zmm{result}; vpmovdb [rdx + 16], zmm{index}; vzeroupper"""
    assert run_assembly(text)[:32].tolist() == [*range(offset, offset + 32, 2), *range(16)]


def test_a_mask_may_be_shifted_by_15():
    text = "kxnorw k1, k0, k0; kshiftlw k2, k1, 15; kshiftrw k7, k1, 15; kmovw [rdx], k2; kmovw [rdx + 2], k7"
    assert run_assembly(text)[:4].view(np.uint16).tolist() == [0x8000, 1]


def test_vmovddup_reads_only_eight_bytes():
    for items in range(1, 9):
        out = run_assembly("lea rax, [rsi + 84]; vmovddup xmm16, [rax + 8]; vmovups [rdx], xmm16", items=items)
        assert out[:16].tolist() == [*range(92, 100)] * 2


def host_named(name):
    return targets.for_cpu(bochs.cpu_named(name))


@pytest.mark.parametrize("name", ["tone_curve", "dot_i8", "rgb_to_gray"])
@pytest.mark.parametrize("cpu", ["icelake-client", "sapphirerapids"])
def test_workloads_on_newer_hosts(cpu, name):
    case = workloads.make(name, (17, 332))
    in_bochs(workloads.source(name), host_named(cpu))[case.global_size](*case.args, local_size=case.local_size)
    assert case.mismatches() == 0


def test_a_host_with_half_arithmetic_rounds_each_step():
    source = "kernel void k(global half *x) { half a = x[get_global_id(0)]; x[get_global_id(0)] = a * a + a / 3; }"
    values = np.arange(0x5800, dtype=np.uint16).view(np.float16)
    expected, kernel = values * values + values / np.float16(3), in_bochs(source, host_named("sapphirerapids"))
    kernel[len(values)](values)
    assert values.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("name", "features", "register"),
    [
        ("znver4", "+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl", "zmm"),
        ("skylake-avx512", "+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl", "zmm"),
        ("skylake-avx512", "-avx512f,-avx512bw,-avx512cd,-avx512dq,-avx512vl", "ymm"),  # A virtual machine hides them.
        ("knl", "+avx512f,-avx512bw,+avx512cd,-avx512dq,-avx512vl", "ymm"),
    ],
)
def test_a_hosts_features_decide_its_registers(name, features, register):
    older = "".join(f"+{feature}," for feature in AVX2.cpu_features)
    host = targets.for_cpu(targets.Cpu(bochs.REAL_CPU.triple, name, older + features))
    recipe, definition = pipeline.Recipe(), lc.Program(ADD).add._definition
    text = pipeline.write_module(pipeline.run(definition.build(), host, recipe, until="legalise"), host, recipe).text
    assert max(re.findall("[xyz]mm", backend.compile_text(text, host, assembly=True).decode())) == register
