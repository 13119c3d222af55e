"""How many times as long as a plain launch a profile takes, by default on one thread.

python benchmarks/profiles.py [THREADS]
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import timing
import trials

import lanecast as lc

WORKLOADS = ("q15_mix", "q15_fir", "requantize", "rgb_to_gray", "gaussian5", "dot_i8")
SAMPLES = {"cache": 1 << 17, "large": 1 << 22}
SOURCE = """
kernel void biquad(global const short *x, global short *out, int n) {
    short x1 = 0, x2 = 0, y1 = 0, y2 = 0;
    for (int t = get_global_id(0) * n, end = t + n; t < end; t++) {
        long sum = 370L * x[t] + 741L * x1 + 370L * x2 + 28836L * y1 - 13933L * y2;
        x2 = x1, x1 = x[t], y2 = y1;
        out[t] = y1 = convert_short_sat((sum + 8192) >> 14);
    }
}

kernel void fade_in_place(global _Sat _Fract *x, global const _Sat _Fract *gain) {
    int i = get_global_id(0);
    x[i] = x[i] * gain[i];
}"""
Coefficient = lc.fixed(16, 14)
B0, B1, A1, A2 = map(Coefficient, (0.0226, 0.0452, -1.76, 0.8504))


@lc.kernel
def python_biquad(x: lc.Array[lc.q15], out: lc.Array[lc.q15]):
    channel = lc.global_id(0)
    x1 = x2 = y1 = y2 = lc.q15(0)
    for t in range(x.shape[1]):
        x0 = x[channel, t]
        ahead = lc.widening_mul(B0, x0) + lc.widening_mul(B1, x1) + lc.widening_mul(B0, x2)
        back = lc.widening_mul(A1, y1) + lc.widening_mul(A2, y2)
        y0 = lc.q15(ahead - back)
        x1, x2, y1, y2 = x0, x1, y0, y1
        out[channel, t] = y0


@lc.kernel
def python_fir(x: lc.Array[lc.q15], taps: lc.Array[lc.q15], out: lc.Array[lc.q15]):
    i = lc.global_id(0)
    total = lc.q15(0)
    for k in range(len(taps)):
        total += x[i + k] * taps[k]
    out[i] = total


@lc.kernel
def python_mixer(a: lc.Array[lc.q15], b: lc.Array[lc.q15], out: lc.Array[lc.q15]):
    channel = lc.global_id(0)
    for t in range(out.shape[1]):
        left = a[channel, t] * 0.75
        right = b[channel, t] * 0.6
        out[channel, t] = left + right


@lc.kernel
def python_layer(x: lc.Array[lc.i8], weights: lc.Array[lc.i8], bias: lc.Array[lc.i32], out: lc.Array[lc.i8]):
    column, row = lc.global_id(0), lc.global_id(1)
    total = bias[column]
    for k in range(x.shape[1]):
        total += lc.i32(x[row, k]) * lc.i32(weights[k, column])
    out[row, column] = min(max((total + 512) >> 10, -128), 127)


def cases(size: str) -> Iterator[tuple[str, lc.Kernel, Any, list[Any]]]:
    program, generator, n = lc.Program(SOURCE), np.random.default_rng(1), SAMPLES[size]
    (x, y), out = generator.integers(-(2**15), 2**15, (2, n), np.int16), np.empty(n, np.int16)
    stereo, taps = [each.reshape(2, -1) for each in (x, y, out)], y[:16] >> 3
    yield "biquad", program.biquad, 2, [x, out, n // 2]
    yield "python_biquad", python_biquad, 2, stereo[::2]
    yield "python_fir", python_fir, n - 15, [x, taps, out]
    yield "python_mixer", python_mixer, 2, stereo
    yield "fade_in_place", program.fade_in_place, n, [x.copy(), y]
    rows, weights = x.view(np.int8)[: n // 4].reshape(-1, 128), y.view(np.int8)[: 128 * 128].reshape(128, 128)
    yield "python_layer", python_layer, rows.shape[::-1], [rows, weights, np.int32(y[:128]), np.empty_like(rows)]
    for trial in trials.at_size(size, WORKLOADS):
        yield trial.name, lc.Program(trial.source)[trial.name], trial.case.grid, trial.arguments()


def measure(kernel: lc.Kernel, grid: Any, arguments: list[Any], **keywords: Any) -> str:
    launches = {
        "profile": lambda: kernel.profile(grid, *arguments, **keywords),
        "printed": lambda: str(kernel.profile(grid, *arguments, **keywords)),
    }
    launches["printed"]()
    plain = timing.in_turns({"plain": lambda: kernel[grid](*arguments, **keywords)}, 0.1, lambda: None)["plain"]
    times = timing.in_turns(launches, 0.3, turns=2)
    return f"{plain:,.0f} us; " + ", ".join(f"{what} {time / plain:.1f}" for what, time in times.items())


if __name__ == "__main__":
    lc.set_threads(int(sys.argv[1]) if sys.argv[1:] else 1)
    for size in SAMPLES:
        for name, *launch in cases(size):
            print(f"{name}, {size}: {measure(*launch)}", flush=True)
    for trial in trials.in_folder(trials.WIDE):
        kernel, case = lc.Program(trial.source)[trial.name], trial.case
        print(f"{trial.name}, wide: {measure(kernel, case.grid, trial.arguments(), local_size=case.local)}", flush=True)
