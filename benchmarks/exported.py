"""Times exported objects, called from a C program, against launches of the same kernels on packed channels.

    python benchmarks/exported.py [KERNEL ...]

The objects are made with no launch's arguments. Each time is the least CPU time of one thread.
The results are compared too.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lanecast as lc

Bytes, Floats = lc.Array[lc.u8], lc.Array[lc.f32]
HEIGHT, WIDTH, ROUNDS, CALLS = 256, 1920, 5, 40


@lc.kernel
def gray(rgb: Bytes, out: Bytes):
    x, y = lc.global_id(0), lc.global_id(1)
    out[y, x] = (77 * rgb[y, x, 0] + 150 * rgb[y, x, 1] + 29 * rgb[y, x, 2] + 128) >> 8


@lc.kernel
def mix(a: Bytes, b: Bytes, out: Bytes, share: lc.i32):
    x, y = lc.global_id(0), lc.global_id(1)
    for c in range(out.shape[2]):
        out[y, x, c] = lc.convert((a[y, x, c] * share + b[y, x, c] * (255 - share)) >> 8, lc.u8)


@lc.kernel
def swap(image: Bytes, out: Bytes):
    x, y = lc.global_id(0), lc.global_id(1)
    for c in range(3):
        out[y, x, c] = image[y, x, 2 - c]


@lc.kernel
def to_planes(image: Bytes, mean: Floats, out: Floats):
    x, y = lc.global_id(0), lc.global_id(1)
    for c in range(len(mean)):
        out[c, y, x] = lc.f32(image[y, x, c]) - mean[c]


@lc.kernel
def mono(sound: lc.Array[lc.i16], out: lc.Array[lc.i16]):
    i = lc.global_id(0)
    out[i] = lc.hadd(sound[i, 0], sound[i, 1])


OPENCL = """
kernel void luma(global const uchar *in, global uchar *out, int width, int channels) {
    int i = get_global_id(1) * width + get_global_id(0);
    out[i] = (77 * in[i * channels] + 150 * in[i * channels + 1] + 29 * in[i * channels + 2] + 128) >> 8;
}
kernel void scale(global const uchar *in, global uchar *out, int step, int channels, int gain) {
    int at = mad24((int)get_global_id(1), step, (int)get_global_id(0) * channels);
    for (int c = 0; c < channels; c++) out[at + c] = convert_uchar_sat(in[at + c] * gain >> 6);
}
kernel void balance(global const short *in, global const short *gains, global short *out, int channels) {
    int i = get_global_id(0);
    out[i] = in[i] * gains[i % channels] >> 15;
}"""

PROGRAM = """#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "kernel.h"

static double now(void) {{
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}}

int main(void) {{
    size_t sizes[] = {{{sizes}}}, count = sizeof sizes / sizeof *sizes;
    void *arrays[sizeof sizes / sizeof *sizes], *scratch = malloc(LC_SCRATCH_{name} + 1);
    for (size_t i = 0; i < count; i++)
        if (!fread(arrays[i] = malloc(sizes[i]), sizes[i], 1, stdin)) return 1;
    lc_range range = {{{dimensions}, {{{range}}}}};
    double least = 1e9;
    for (int call = 0; call < {calls}; call++) {{
        double start = now();
        if (lc_run_{name}(&range, 0, lc_count_{name}(&range), scratch, LC_SCRATCH_{name} + 1, {arguments}).code)
            return 2;
        double seconds = now() - start;
        least = seconds < least ? seconds : least;
    }}
    printf("%g\\n", least);
    for (size_t i = 0; i < count; i++) fwrite(arrays[i], sizes[i], 1, stdout);
}}
"""


def cases():
    """Yield each kernel's name, with a range and arguments."""
    random, plane, pixels = np.random.default_rng(0), (HEIGHT, WIDTH), HEIGHT * WIDTH

    def array(*shape, dtype=np.uint8):
        return random.integers(0, 256, shape).astype(dtype)

    for n in 3, 4:
        yield "gray", plane[::-1], [array(*plane, n), array(*plane)]
        yield "mix", plane[::-1], [array(*plane, n), array(*plane, n), array(*plane, n), 77]
        yield "swap", plane[::-1], [array(*plane, n), array(*plane, 3)]
        yield "luma", plane[::-1], [array(*plane, n), array(*plane), WIDTH, n]
        yield "scale", plane[::-1], [array(*plane, n), array(*plane, n), WIDTH * n, n, 300]
    yield "to_planes", plane[::-1], [array(*plane, 3), array(3, dtype="f4"), array(3, *plane, dtype="f4")]
    yield "mono", (pixels,), [array(pixels, 2, dtype="i2"), array(pixels, dtype="i2")]
    yield "balance", (pixels,), [array(pixels, dtype="i2"), array(2, dtype="i2"), array(pixels, dtype="i2"), 2]


def build(folder, name, range_, arguments):
    """Export a kernel, and link it with a program that reads its arrays, times it, and writes them back."""
    is_python = name in globals()
    (folder / "kernels.cl").write_text(OPENCL)
    for output in "kernel.o", "kernel.h":
        source = __file__ if is_python else folder / "kernels.cl"
        subprocess.run(
            [sys.executable, "-m", "lanecast", "compile", source, "-k", name, "-o", folder / output], check=True
        )
    words, sizes = [], []
    for x in arguments:
        if isinstance(x, np.ndarray):
            words += [f"arrays[{len(sizes)}]", *(x.shape if is_python else [x.size])]
            sizes.append(x.nbytes)
        else:
            words.append(x)
    lists = {
        key: ", ".join(map(str, items)) for key, items in {"sizes": sizes, "range": range_, "arguments": words}.items()
    }
    (folder / "main.c").write_text(PROGRAM.format(name=name, dimensions=len(range_), calls=CALLS, **lists))
    subprocess.run(["cc", "-O2", "main.c", "kernel.o", "-o", "main"], cwd=folder, check=True)


def measure(folder, name, range_, arguments):
    """Return the seconds of the exported code and of the launch."""
    build(folder, name, range_, arguments)
    launch = (globals()[name].on("host") if name in globals() else lc.Program(OPENCL)[name])[range_]
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    inputs, exported, launched = b"".join(x.tobytes() for x in arrays), [], []
    for _ in range(ROUNDS):
        output = subprocess.run([folder / "main"], input=inputs, stdout=subprocess.PIPE, check=True).stdout
        seconds, _, results = output.partition(b"\n")
        exported.append(float(seconds))
        for _ in range(CALLS):
            start = time.thread_time()
            launch(*arguments)
            launched.append(time.thread_time() - start)
        if results != b"".join(x.tobytes() for x in arrays):
            sys.exit(f"{name}: the exported code gives other results")
    return min(exported), min(launched)


def main():
    lc.set_threads(1)
    print(f"{'kernel':10}{'first array':>18}{'exported µs':>13}{'launched µs':>13}{'ratio':>7}")
    ratios = []
    for name, range_, arguments in cases():
        if name in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                exported, launched = measure(Path(folder), name, range_, arguments)
            ratios.append(exported / launched)
            print(f"{name:10}{arguments[0].shape!s:>18}{1e6 * exported:13.0f}{1e6 * launched:13.0f}{ratios[-1]:7.2f}")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
