"""Counts the instructions (packets on HVX) that the integer workloads execute, beside Clang and Halide.

    python benchmarks/instructions.py [--target neon] [--peers clang,halide] [WORKLOAD ...]

All three are linked and launched alike, and every result is checked. The count of a program that does nothing is
taken off. Halide gets the best of several schedules and widths. Counts are exact, but they are not cycles.
They come from qemu's log, or for WebAssembly from wasmtime's fuel, which counts constants and moves of locals too.
"""

import argparse
import statistics
import subprocess
import tempfile
from contextlib import suppress
from functools import partial, reduce
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import workloads

import lanecast as lc
from lanecast.llvm import abi
from lanecast.runtime.choice import find_target
from lanecast.runtime.core.arguments import Binder
from lanecast.runtime.core.grid import make_grid
from lanecast.runtime.emulated import qemu, wasm
from lanecast.targets.architectures import architecture_of

HERE = Path(__file__).parent
# Rows are as long as at the "cache" size. There are fewer, as qemu logs every instruction.
ROWS, ITEMS = 16, 16384
CLANG_FLAGS = {
    "neon": [],
    "hvx": ["-mv66", "-mhvx", "-mhvx-length=128b", "-G0", "-fvectorize"],
    "armv7": ["-mcpu=cortex-a7", "-mfpu=neon-vfpv4"],
    "rvv": ["-march=rv64gcv", "-fno-math-errno"],
    "wasm": ["-msimd128"],
}
HALIDE_TARGETS = {"neon": "arm-64-linux", "hvx": "hexagon-32-noos-hvx_128-hvx_v66"}
HALIDE_LANES = {"neon": (16, 32, 64), "hvx": (64, 128, 256)}
ENTRY = f"int {abi.ENTRY}(unsigned long long *block, long long begin, long long end, void *scratch, void *status)"


def make_case(name):
    maker, dimensions, _ = workloads._MAKERS[name]
    rows = 4 * ROWS if name == "dot_i8" else ROWS
    return maker(np.random.default_rng(0), *((ITEMS,) if len(dimensions) == 1 else (rows, dimensions[1])))


def clang(source, target):
    flags = [f"--target={find_target(target).triple}", *CLANG_FLAGS[target], "-O3", "-ffp-contract=off"]
    command = ["clang-22", *flags, "-nostdlibinc", "-w", "-c", "-xc", "-", "-o-"]
    return subprocess.run(command, input=source.encode(), stdout=subprocess.PIPE, check=True).stdout


def executed(run, target):
    """Call `run` with a function that executes a program and counts its instructions, and return the count."""
    if find_target(target).is_webassembly:
        run(partial(wasm.run, count=(counts := []).append))
        return sum(counts)
    usage = subprocess.run([architecture_of(find_target(target)).emulator, "-h"], capture_output=True).stdout
    one_by_one = "-one-insn-per-tb" if b"-one-insn-per-tb" in usage else "-singlestep"
    with tempfile.NamedTemporaryFile() as log:
        run(partial(qemu.run, options=[one_by_one, "-d", "exec,nochain", "-D", log.name]))
        return sum(line.startswith(b"Trace") for line in log)


def count_objects(objects, kernel, case):
    target, grid = find_target(kernel.target), make_grid(case.global_size, None, None, None)
    arguments = Binder(kernel._definition.signature).bind(case.args)
    program, arena = kernel._runner.machine.link(objects, target), qemu.Arena(grid, 0, arguments, 0)
    return executed(lambda execute: execute(program, target, arena, range(len(arguments))), kernel.target)


def words(case):
    """Yield each argument with its word of the block."""
    word = abi.HEADER_WORDS
    for argument in case.args:
        yield argument, f"block[{word}]"
        word += 2 if isinstance(argument, np.ndarray) else 1


def count_lanecast(kernel, case):
    def run(execute):
        kernel._runner.execute = execute
        kernel[case.global_size](*case.args)

    return [executed(run, kernel.target)]


def count_clang(kernel, case):
    c_types = {"float32": "float", "int32": "int", "int16": "short"}
    values = [
        f"(void *)(long){word}" if isinstance(argument, np.ndarray) else f"*({c_types[argument.dtype.name]} *)&{word}"
        for argument, word in words(case)
    ]
    sizes = [f"block[{axis}]" for axis in range(len(case.global_size))]
    entry = f"{ENTRY} {{ {kernel.name}({', '.join(values + sizes)}); return 0; }}"
    return [count_objects([clang((HERE / "peers_c.c").read_text() + entry, kernel.target)], kernel, case)]


def halide_objects(schedule, kernel, case, lanes):
    """Compile a pipeline for the target, and not for this machine, and a caller for it."""
    import halide as hl
    import peers_halide

    def compile_for_target(pipeline, out, *features):
        for axis in range(out.ndim):
            pipeline.out.output_buffer().dim(axis).set_min(0)
        target = hl.Target(f"{HALIDE_TARGETS[kernel.target]}-no_runtime-no_asserts-no_bounds_query")
        target = reduce(hl.Target.with_feature, features, target)
        with tempfile.NamedTemporaryFile(suffix=".o") as file:
            pipeline.out.compile_to_object(file.name, pipeline.params, "pipeline", target)
            return Path(file.name).read_bytes(), [*pipeline.values, hl.Buffer(out)]

    def to_i32(value):
        """Halide has no 64-bit lanes on HVX, and finds the Q31 product of `requantize` only if that saturates."""
        return (
            hl.i32_sat(value)
            if isinstance(value, hl.Expr) and value.type().bits() == 64
            else hl.cast(hl.Int(32), value)
        )

    with (
        mock.patch.object(peers_halide.Pipeline, "compile", compile_for_target),
        mock.patch.object(peers_halide, "LANES", lanes),
        mock.patch.object(hl, "i32", to_i32),
    ):
        image, values = schedule(*case.args)

    def spelt(value):
        if not isinstance(value, hl.Buffer):
            return f"&({'float' if isinstance(value, float) else 'int'}){{{value}}}"
        word = next(word for array, word in words(case) if np.shares_memory(array, np.asarray(value)))
        axes = ", ".join(f"{{0, {d.extent()}, {d.stride()}}}" for d in map(value.dim, range(value.dimensions())))
        return f"&(Buffer){{.host = (void *)(long){word}, .dimension = (Dimension[]){{{axes}}}}}"

    arguments = ", ".join(map(spelt, values))
    entry = f"int pipeline_argv(void **); {ENTRY} {{ return pipeline_argv((void *[]){{{arguments}}}); }}"
    return [image, clang((HERE / "halide_runtime.c").read_text() + entry, kernel.target)]


def count_halide(kernel, case):
    import halide as hl
    import peers_halide
    import peers_halide_mobile

    # Halide refuses vectors of floats where the target has none, and some schedules at some widths.
    has_vectors = kernel.target == "neon" or case.args[0].dtype.kind != "f"
    schedules = filter(None, (module.KERNELS.get(kernel.name) for module in (peers_halide, peers_halide_mobile)))
    for schedule, lanes in product(schedules, HALIDE_LANES[kernel.target] if has_vectors else [1]):
        with suppress(hl.HalideError):
            yield count_objects(halide_objects(schedule, kernel, case, lanes), kernel, case)


COUNTERS = {"lanecast": count_lanecast, "clang": count_clang, "halide": count_halide}


def measure(name, target, compiler):
    """Return the lowest count among the runs that gave the right result, or None."""
    case, kernel = make_case(name), lc.Program(workloads.source(name), target=target)[name]
    idle, counts = count_objects([clang(f"{ENTRY} {{ return 0; }}", target)], kernel, case), []
    for count in COUNTERS[compiler](kernel, case):
        counts += [] if case.mismatches() else [count - idle]
        case.out[...] = 0
    return min(counts, default=None)


def report(target, names, peers):
    print(f"\n| `{target}` | lanecast | {' | '.join(f'{peer} | ratio' for peer in peers)} |")
    print("| --- " + "| ---: " * (1 + 2 * len(peers)) + "|")
    ratios = {peer: [] for peer in peers}
    for name in names:
        ours = measure(name, target, "lanecast")
        if ours is None:
            raise SystemExit(f"{name} is wrong on {target}")
        cells = [name, f"{ours:,}"]
        for peer in peers:
            theirs = measure(name, target, peer)
            ratios[peer] += [ours / theirs] if theirs else []
            cells += [f"{theirs:,}", f"{ours / theirs:.2f}"] if theirs else ["failed", ""]
        print(f"| {' | '.join(cells)} |", flush=True)
    print("| geometric mean | |" + "".join(f" | {statistics.geometric_mean(ratios[peer]):.2f} |" for peer in peers))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", default=workloads.INTEGER_NAMES)
    parser.add_argument("--target", choices=list(CLANG_FLAGS))
    parser.add_argument("--peers", default="clang,halide", help="Halide needs `pip install halide`.")
    options = parser.parse_args()
    peers = list(filter(None, options.peers.split(",")))
    for target in [options.target] if options.target else CLANG_FLAGS:
        report(target, options.names, [peer for peer in peers if peer != "halide" or target in HALIDE_TARGETS])


if __name__ == "__main__":
    main()
