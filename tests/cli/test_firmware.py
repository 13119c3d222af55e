"""Objects and headers for Cortex-M, linked into C programs with no library."""

import mmap
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.common import need_target, need_tool
from support.exports import export, failing_line_under_qemu

import lanecast as lc
from lanecast.vectorise.plan.plan import Plan

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"


def output(*command):
    return subprocess.run([need_tool(command[0]), *command[1:]], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_an_object_fits_firmware(target, tmp_path):
    need_target(target)
    export(FIXTURES / "firmware.cl", target, tmp_path)
    assert failing_line_under_qemu(FIXTURES / "firmware.c", target, tmp_path, f"-mcpu={target}") == 0
    described = output("readelf", "-A", "-S", "-W", tmp_path / "kernels.o")
    assert "Tag_ABI_VFP_args: VFP registers" in described and not re.search(r" \.(data|bss)", described)
    in_sections = set(re.findall(r" \.text\.lc_[a-z]+_[0-9a-f]{8}_(\w+)", described))
    assert in_sections == {"add_on", "count", "window", "pairs", "scale", "layer", "tally", "deep"}
    # With no optimiser, every division in the header would show as a call.
    chip = ["--target=arm-none-eabihf", f"-mcpu={target}", "-ffreestanding", f"-I{tmp_path}"]
    assert "divmod" not in output("clang-22", *chip, "-S", "-o-", FIXTURES / "firmware.c")


def test_the_example_on_a_bare_cortex_m55(tmp_path):
    need_target("cortex-m55")
    need_tool("clang-22")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = ROOT / "examples/cortex_m55/run.sh"
    done = subprocess.run([script], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    table = re.search(r"taps\[TAPS\] = {(.*?)}", script.with_name("main.c").read_text(), re.S)[1]
    signal = np.repeat([12000, -12000], 96) + np.tile([-9000, 9000], 96)
    blocks = (np.convolve(signal, np.array(table.split(",")[:-1], int))[:192] + 2**14 >> 15).reshape(6, 32)
    assert re.findall(r"from (\S+) to (\S+)", done.stderr) == [(str(x.min()), str(x.max())) for x in blocks]
    assert "low_pass.cl:7: index 32 is outside in" in done.stderr


@pytest.mark.parametrize(
    ("name", "target", "instructions"),
    [
        ("multiply", "cortex-m55", ["vqdmulh.s16"]),
        ("dot_product", "cortex-m55", ["dlstp.16", "vmlalva.s16", "letp"]),
        ("fully_connected", "cortex-m55", ["vmlava.s8", "vaddva.s8"]),
        ("fully_connected", "cortex-m4", ["sxtb16", "smlad"]),
        ("biquad", "cortex-m55", ["vshlc", "vmlalv.s16", "sqrshrl"]),
        ("biquad", "cortex-m4", ["smlald", "ssat"]),
    ],
)
def test_plain_kernels_get_the_instructions_made_for_them(name, target, instructions):
    assembly = lc.load(ROOT / f"benchmarks/firmware/{name}.cl", target=target)[name].asm()
    assert [each for each in instructions if each not in assembly] == []


@pytest.mark.parametrize("target", ["cortex-m55", "armv7"])
def test_denormals_are_kept(target):
    need_target(target)
    source = """kernel void k(global const float *x, global float *y, global int *above) {
        int i = get_global_id(0);
        y[i] = x[i] * 0.5f + x[i];
        above[i] = (x[i] > 0) + 2 * convert_int_rtp(x[i]) + 4 * (int)x[i];
    }"""
    x, y, above = np.arange(2, 130, 2, dtype=np.uint32).view(np.float32), np.zeros(64, "f"), np.zeros(64, np.int32)
    lc.Program(source, target=target).k[64](x, y, above)
    assert y.view(np.uint32).tolist() == list(range(3, 195, 3)) and (above == 3).all()


def test_halves_that_a_loop_carries_in_one_word():
    need_target("cortex-m4")
    source = """kernel void k(global const ushort *x, global ushort *sums, int n) {
        ushort sum = 1;
        for (int k = 0; k < n; k++) sum += x[8 * k + get_global_id(0)] * x[k + 1];
        sums[get_global_id(0)] = sum >> 2;
    }"""
    x, sums = np.arange(40, dtype=np.uint16).reshape(5, 8) * 999, np.zeros(8, np.uint16)
    kernel = lc.Program(source, target="cortex-m4").k
    kernel.with_plans(Plan(lanes=2, interior=True))[8](x, sums, 5)
    assert (sums == (x[0, 1:6] @ x + 1) >> 2).all()


def test_one_of_heliums_masks_as_a_part_of_another():
    need_target("cortex-m55")
    source = """kernel void k(global const int *x, global char *y) {
        int i = get_global_id(0);
        if (x[i] > 2) y[15 - i] = 1;
    }"""
    x, y = np.arange(16, dtype=np.int32) % 5, np.zeros(16, np.int8)
    lc.Program(source, target="cortex-m55").k.with_plans(Plan(lanes=4))[16](x, y)
    assert (y[::-1] == (x > 2)).all()


def test_a_core_that_cannot_count_leading_zeros(tmp_path):
    (path := tmp_path / "m0.toml").write_text(
        'version = 1\ntriple = "arm-none-eabi"\ncpu = "cortex-m0"\nlegal = ["i32"]'
    )
    need_target(str(path))
    x = np.uint32([0, *(5 << shift >> 2 for shift in range(32))])
    wanted = [32 - value.bit_length() for value in x.tolist()]
    lc.Program("kernel void k(global uint *x) { x[get_global_id(0)] = clz(x[get_global_id(0)]); }", target=path).k[33](
        x
    )
    assert x.tolist() == wanted


def test_pointers_into_buffers_that_are_far_apart_on_the_host():
    need_target("cortex-m4")
    memory = mmap.mmap(-1, 200 << 20)
    low, high = (np.frombuffer(memory, np.int32, 1, offset) for offset in (0, 199 << 20))
    lc.Program("kernel void k(global int *a, global int *b) { *a = 1 + (a == b); }", target="cortex-m4").k[1](low, high)
    assert low[0] == 1


def test_bytes_from_four_of_heliums_registers_that_are_then_interleaved():
    need_target("cortex-m55")
    source = """kernel void k(global const short *x, global char *y, char first) {
        size_t i = get_global_id(0);
        y[2 * i] = first, y[2 * i + 1] = convert_char_sat(1 - x[2 * i]);
    }"""
    x, y = np.arange(-160, 160, 10, dtype=np.int16), np.zeros(32, np.int8)
    lc.Program(source, target="cortex-m55").k.with_plans(Plan(lanes=8, interior=True))[16](x, y, 5)
    assert (y[::2] == 5).all() and (y[1::2] == np.clip(1 - x[::2], -128, 127)).all()


def test_a_crash_on_the_board_is_an_error():
    need_target("cortex-m55")
    kernel = lc.Program("kernel void k(global int *x) { x[x[0]] = 1; }", target="cortex-m55", checks="none").k
    with pytest.raises(lc.TargetError, match=r"died under qemu-system-arm \(a fault exception\)"):
        kernel[1](np.int32([0x2400_0000]))
