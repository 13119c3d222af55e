"""Counts the instructions and bytes of plain kernels on Cortex-M, beside CMSIS-DSP, CMSIS-NN and Clang.

    python benchmarks/against_cmsis.py FOLDER [--target cortex-m55] [KERNEL ...]

FOLDER holds checkouts of CMSIS-DSP, CMSIS-NN 4 and CMSIS-Core, at any depth. Clang needs a C library's headers:
`apt-get install libnewlib-dev`.

lanecast's kernels are exported and called from C through their headers, with bounds checks on. Clang compiles the same
text as C. Filters are called on blocks of 32 samples. Every result is compared with the interpreter's. Counts include
the calls and are exact, but they are not cycles.
"""

import argparse
import math
import re
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from click.testing import CliRunner
from instructions import ENTRY, executed

import lanecast as lc
from lanecast.cli import lanecast
from lanecast.ir import Grid
from lanecast.runtime.choice import find_target
from lanecast.runtime.emulated import qemu

KERNELS = Path(__file__).parent / "firmware"
TARGETS = ("cortex-m4", "cortex-m55")
SAMPLES, BLOCK, TAPS, STAGES = 1024, 32, 32, 2
INPUTS, OUTPUTS, SIDE, CHANNELS = 256, 64, 10, 32
C_TYPES = {"int8": "int8_t", "int16": "int16_t", "int32": "int32_t", "int64": "int64_t"}
# CMSIS copies with these. They are counted as one word at a time, which is what a good C library does.
LIBRARY = """#include <stddef.h>
typedef unsigned __attribute__((aligned(1), may_alias)) word;
void __aeabi_memcpy(char *to, const char *from, size_t n) {
    for (; n >= 4; n -= 4, to += 4, from += 4) *(word *)to = *(const word *)from;
    while (n--) *to++ = *from++;
}
void __aeabi_memset(char *to, size_t n, int byte) { while (n--) *to++ = byte; }
"""


class Case(NamedTuple):
    """`cmsis` is C that does the same as the kernel, within `tolerance`. The arrays in `streams` come in blocks."""

    range: tuple[int, ...]
    arguments: dict
    result: str
    cmsis: str
    tolerance: int = 0
    streams: tuple[str, ...] = ()


def noise(dtype, count, share=1.0):
    most = int(np.iinfo(dtype).max * share)
    return np.random.default_rng(count).integers(-most, most, count, dtype)


def fir(bits, dtype):
    arguments = {
        "state": np.zeros(TAPS + 4 * BLOCK, dtype),
        "taps": noise(dtype, TAPS, 1 / TAPS),
        "in": noise(dtype, SAMPLES),
        "out": np.zeros(SAMPLES, dtype),
        "n": BLOCK,
    }
    call = f"arm_fir_q{bits}(&(arm_fir_instance_q{bits}){{{TAPS}, state, taps}}, in, out, n);"
    return Case((1,), arguments, "out", call, 1, ("in", "out"))


def biquad():
    c = np.int16([1100, 2200, 1100, 18700, -6800] * STAGES)
    padded = ", ".join(map(str, np.insert(c.reshape(-1, 5), 1, 0, axis=1).ravel()))
    call = f"""static const q15_t padded[] = {{{padded}}};
    arm_biquad_cascade_df1_q15(&(arm_biquad_casd_df1_inst_q15){{stages, state, padded, 1}}, samples, samples, n);"""
    state, samples = np.zeros(4 * STAGES, np.int16), noise(np.int16, SAMPLES, 0.5)
    arguments = {"state": state, "c": c, "samples": samples, "stages": STAGES, "n": BLOCK}
    return Case((1,), arguments, "samples", call, 8, ("samples",))


def dot_product():
    a, b = noise(np.int16, 2 * SAMPLES).reshape(2, -1)
    arguments = {"a": a, "b": b, "out": np.zeros(1, np.int64), "n": SAMPLES}
    return Case((1,), arguments, "out", "arm_dot_prod_q15(a, b, n, out);")


def multiply():
    a, b = noise(np.int16, 2 * SAMPLES).reshape(2, -1)
    return Case((SAMPLES,), {"a": a, "b": b, "out": np.zeros_like(a)}, "out", f"arm_mult_q15(a, b, out, {SAMPLES});")


def magnitude():
    arguments = {"in": noise(np.int16, 2 * SAMPLES), "out": np.zeros(SAMPLES, np.int16)}
    return Case((SAMPLES,), arguments, "out", f"arm_cmplx_mag_q15(in, out, {SAMPLES});", 1)


def dims(*sizes):
    return f"&(cmsis_nn_dims){{{', '.join(map(str, sizes))}}}"


def fully_connected():
    arguments = {
        "in": noise(np.int8, INPUTS),
        "weights": noise(np.int8, INPUTS * OUTPUTS),
        "bias": noise(np.int32, OUTPUTS, 2**-16),
        "out": np.zeros(OUTPUTS, np.int8),
        **{"inputs": INPUTS, "in_offset": 5, "multiplier": 1_500_000_000, "shift": 10, "zero_point": -3},
    }
    call = f"""arm_fully_connected_s8(0, &(cmsis_nn_fc_params){{in_offset, 0, zero_point, {{-128, 127}}}},
        &(cmsis_nn_per_tensor_quant_params){{multiplier, -shift}}, {dims(1, 1, 1, INPUTS)}, in,
        {dims(INPUTS, 1, 1, OUTPUTS)}, weights, 0, bias, {dims(1, 1, 1, OUTPUTS)}, out);"""
    return Case((OUTPUTS,), arguments, "out", call)


def depthwise():
    inner = SIDE - 2
    arguments = {
        "in": noise(np.int8, SIDE * SIDE * CHANNELS),
        "weights": noise(np.int8, 9 * CHANNELS),
        "bias": noise(np.int32, CHANNELS, 2**-18),
        "multipliers": abs(noise(np.int32, CHANNELS, 0.5)) + 2**30,
        "shifts": -7 - np.arange(CHANNELS, dtype=np.int32) % 3,
        "out": np.zeros(inner * inner * CHANNELS, np.int8),
        **{"channels": CHANNELS, "width": SIDE, "in_offset": 5, "zero_point": -3},
    }
    call = f"""int32_t room[2048];
    arm_depthwise_conv_wrapper_s8(&(cmsis_nn_context){{room, sizeof room}},
        &(cmsis_nn_dw_conv_params){{in_offset, zero_point, 1, {{1, 1}}, {{0, 0}}, {{1, 1}}, {{-128, 127}}}},
        &(cmsis_nn_per_channel_quant_params){{multipliers, shifts}}, {dims(1, SIDE, SIDE, CHANNELS)}, in,
        {dims(1, 3, 3, CHANNELS)}, weights, 0, bias, {dims(1, inner, inner, CHANNELS)}, out);"""
    return Case((CHANNELS, inner, inner), arguments, "out", call)


CASES = {
    "fir_q15": lambda: fir(15, np.int16),
    "fir_q31": lambda: fir(31, np.int32),
    **{make.__name__: make for make in (biquad, dot_product, multiply, magnitude, fully_connected, depthwise)},
}


def arrays_of(case):
    return {name: value for name, value in case.arguments.items() if isinstance(value, np.ndarray)}


def expected(name, case):
    kernel = lc.load(KERNELS / f"{name}.cl", target="interp")[name]
    for start in range(0, SAMPLES, BLOCK) if case.streams else [0]:
        kernel[case.range](*(x[start:][:BLOCK] if key in case.streams else x for key, x in case.arguments.items()))
    return case.arguments[case.result]


def clang(source, target, *flags):
    chip = [f"--target={find_target(target).triple}", f"-mcpu={target}", "-fsigned-char", "-fno-math-errno"]
    command = ["clang-22", *chip, "-O3", "-isystem", "/usr/include/newlib", *flags, "-w", "-c", "-xc", "-", "-o-"]
    return subprocess.run(command, input=source.encode(), stdout=subprocess.PIPE, check=True).stdout


def caller(case, opening, call):
    """Return a program that names the arguments as the kernel does, and makes the call once or for each block."""
    arrays = arrays_of(case)
    words = {name: 13 + 2 * index for index, name in enumerate(arrays)}
    lines = [
        f"{C_TYPES[array.dtype.name]} *{name} = (void *)(uintptr_t)block[{words[name]}];"
        for name, array in arrays.items()
    ]
    lines += [f"const int {name} = {value};" for name, value in case.arguments.items() if name not in arrays]
    if case.streams:
        steps = ", ".join(f"{name} += {BLOCK}" for name in case.streams)
        call = f'_Pragma("nounroll") for (int done = 0; done < {SAMPLES}; done += {BLOCK}, {steps}) {{ {call} }}'
    return f"#include <stdint.h>\n{opening}\n{ENTRY} {{ {' '.join(lines)} {call} return 0; }}"


def with_lanecast(name, case, target):
    with tempfile.TemporaryDirectory() as folder:
        for ending in "oh":
            words = ["compile", str(KERNELS / f"{name}.cl"), "--target", target, "-o", f"{folder}/kernel.{ending}"]
            assert not CliRunner().invoke(lanecast, words, catch_exceptions=False).exit_code
        image, header = Path(folder, "kernel.o").read_bytes(), Path(folder, "kernel.h").read_text()
    lengths = {key: BLOCK if key in case.streams else array.size for key, array in arrays_of(case).items()}
    values = ", ".join(f"{key}, {lengths[key]}" if key in lengths else key for key in case.arguments)
    call = f"""const lc_range range = {{{len(case.range)}, {{{", ".join(map(str, case.range))}}}}};
    char room[LC_SCRATCH_{name} + 1];
    if (lc_run_{name}(&range, 0, {math.prod(case.range)}, room, sizeof room, {values}).code) __builtin_trap();"""
    return [image, clang(caller(case, header, call), target)]


def with_clang(name, case, target):
    before, parameters, body = re.split(r"kernel void \w+\((.*?)\)", (KERNELS / f"{name}.cl").read_text(), flags=re.S)
    axes = range(len(case.range))
    head = f"void {name}({parameters}, {', '.join(f'int size{axis}' for axis in axes)})"
    loops = "".join(f"for (int id{axis} = 0; id{axis} < size{axis}; id{axis}++)" for axis in reversed(axes))
    if case.range == (1,):
        loops = ""
    opening = f'#include "{KERNELS}/as_c.h"\n'
    image = clang(f"{opening}{before}{head} {{ {loops} {body} }}", target, f"-I{KERNELS}")
    call = f"{name}({', '.join([*case.arguments, *map(str, case.range)])});"
    opening += f"{head};\n#undef long"
    return [image, clang(caller(case, opening, call), target, "-Wno-incompatible-pointer-types")]


class Cmsis:
    def __init__(self, folder):
        self.sources = {path.stem: path for path in Path(folder).rglob("arm_*.c")}
        wanted = ("arm_math.h", "arm_vec_filtering.h", "arm_nnfunctions.h", "cmsis_compiler.h")
        found = {name: next(Path(folder).rglob(name), None) for name in wanted}
        if missing := [name for name, path in found.items() if not path]:
            raise SystemExit(f"{folder} has no {', '.join(missing)}")
        self.flags = ["-DARM_MATH_LOOPUNROLL", "-ffast-math", *(f"-I{path.parent}" for path in found.values())]

    def objects(self, _name, case, target):
        """Compile the caller, and each file that is named after a function which an earlier object calls."""
        opening = '#include "arm_nnfunctions.h"' if "cmsis_nn" in case.cmsis else '#include "arm_math.h"'
        images, done = [clang(caller(case, opening, case.cmsis), target, *self.flags)], set()
        for image in images:
            for symbol in map(bytes.decode, re.findall(rb"(?:arm_|sqrt)\w+(?=\0)", image)):
                stem = "arm_common_tables" if symbol.startswith("sqrt") else symbol
                if stem in self.sources and stem not in done:
                    done.add(stem)
                    images.append(clang(f'#include "{self.sources[stem]}"', target, *self.flags))
        return [*images, clang(LIBRARY, target, "-ffreestanding")]


def count(objects, arrays, target):
    chip, memory = find_target(target), [array.view(np.uint8) for array in arrays]
    program, arena = qemu.link(objects, chip), qemu.Arena(Grid((1, 1, 1), (1, 1, 1)), 0, memory, 0)
    return executed(lambda execute: execute(program, chip, arena, range(len(memory))), target)


def code_bytes(image):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(image)
        sections = subprocess.run(["size", "-A", file.name], stdout=subprocess.PIPE, text=True, check=True).stdout
    return sum(map(int, re.findall(r"(?m)^\.(?:text|rodata)\S*\s+(\d+)", sections)))


def measure(name, target, build, wanted):
    """Return the instructions, and the bytes of the first object."""
    case = CASES[name]()
    objects, arrays = build(name, case, target), list(arrays_of(case).values())
    idle = count([clang(f"{ENTRY} {{ return 0; }}", target)], arrays, target)
    instructions = count(objects, arrays, target) - idle
    error = abs(case.arguments[case.result].astype(object) - wanted).max()
    if error > (0 if build in (with_lanecast, with_clang) else case.tolerance):
        raise SystemExit(f"{name} is off by {error} on {target}, {build.__name__.replace('_', ' ')}")
    return instructions, code_bytes(objects[0])


def report(target, wanted, cmsis):
    print(f"\n| `{target}` | lanecast | CMSIS | Ratio | Clang | Bytes | Clang's | Ratio |\n| --- {'| ---: ' * 7}|")
    speeds, sizes = [], []
    for name, values in wanted.items():
        builds = with_lanecast, cmsis.objects, with_clang
        (ours, size), (theirs, _), (plain, least) = (measure(name, target, build, values) for build in builds)
        speeds.append(ours / theirs)
        sizes.append(size / least)
        counts = f"{ours:,} | {theirs:,} | {speeds[-1]:.2f} | {plain:,}"
        print(f"| {name} | {counts} | {size:,} | {least:,} | {sizes[-1]:.2f} |")
    speed, size = map(statistics.geometric_mean, (speeds, sizes))
    print(f"| **Geometric mean** | | | **{speed:.2f}** | | | | **{size:.2f}** |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", metavar="KERNEL", default=list(CASES))
    parser.add_argument("--target", choices=TARGETS)
    options = parser.parse_intermixed_args()
    cmsis, wanted = Cmsis(options.folder), {name: expected(name, CASES[name]()) for name in options.names}
    for target in [options.target] if options.target else TARGETS:
        report(target, wanted, cmsis)


if __name__ == "__main__":
    main()
