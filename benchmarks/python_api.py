"""Time the array functions beside NumPy and APyTypes, and Python kernels beside their OpenCL C forms, on one thread.

Each figure is the best of many runs that take turns with their rival's. Results are compared first.
"""

import argparse
import itertools
import sys
import timeit
from functools import partial

import numpy as np
import python_kernels
import workloads
from apytypes import APyFixedArray, OverflowMode, QuantizationMode

import lanecast as lc

THREADS = lc.get_threads()


def best(calls, seconds):
    """Return the shortest time of each call, in µs."""
    counts = [max(1, int(2e-4 / min(timeit.repeat(call, number=1, repeat=3)))) for call in calls]
    times, end = [float("inf")] * len(calls), timeit.default_timer() + seconds
    while timeit.default_timer() < end:
        for index, (call, count) in enumerate(zip(calls, counts, strict=True)):
            times[index] = min(times[index], min(timeit.repeat(call, number=count, repeat=3)) / count * 1e6)
    return times


def on_threads(count, call):
    lc.set_threads(count)
    call()


def check(name, ours, theirs):
    if ours.dtype != theirs.dtype or ours.tobytes() != theirs.tobytes():
        sys.exit(f"{name}: the results differ")


def array_functions(seconds):
    rng, count = np.random.default_rng(0), 1_000_000
    x, (a, b) = rng.normal(128, 80, count).astype(np.float32), rng.integers(-32768, 32768, (2, count), np.int16)
    p, q = (APyFixedArray.from_float(raw / 32768, bits=16, frac_bits=15) for raw in (a, b))

    def convert():
        return lc.convert(x, np.uint8, rounding="rte")

    def numpy_convert():
        return np.clip(np.rint(x), 0, 255).astype(np.uint8)

    def multiply():
        return lc.mul_fix(a, b, 15, rounding="rhu", saturate=True)

    def numpy_multiply():
        return np.clip((a.astype(np.int32) * b + 0x4000) >> 15, -32768, 32767).astype(np.int16)

    def apy_multiply():
        return (p * q).cast(bits=16, frac_bits=15, quantization=QuantizationMode.TIES_POS, overflow=OverflowMode.SAT)

    check("convert", convert(), numpy_convert())
    check("multiply", multiply(), numpy_multiply())
    check("multiply", multiply(), (apy_multiply().to_numpy() * 32768).astype(np.int16))
    print(f"| A million elements | Rival | µs | lanecast, 1 thread | {THREADS} threads |\n|" + " --- |" * 5)
    for name, ours, rival, theirs in [
        ("`float32` to `uint8`", convert, "NumPy", numpy_convert),
        ("Q15 multiply", multiply, "NumPy", numpy_multiply),
        ("Q15 multiply", multiply, "APyTypes", apy_multiply),
    ]:
        other, *mine = best([theirs, partial(on_threads, 1, ours), partial(on_threads, THREADS, ours)], seconds)
        cells = " | ".join(f"{time:,.0f} ({other / time:.1f} times)" for time in mine)
        print(f"| {name} | {rival} | {other:,.0f} | {cells} |", flush=True)
    lc.set_threads(1)


def small_calls(seconds):
    a, b, out = np.arange(48, dtype=np.int16).reshape(3, 16)
    x, mix = np.arange(16, dtype=np.float32), python_kernels.q15_mix
    grid, row, long = a.reshape(4, 4), b[:4], np.zeros(2000, np.int16)
    new_shapes = itertools.cycle([long[:length] for length in range(16, 2000)])  # More than are remembered.
    calls = {
        "np.add(a, b)": lambda: np.add(a, b),
        "lc.add_sat(a, b)": lambda: lc.add_sat(a, b),
        "lc.add_sat(a, 100, out=out)": lambda: lc.add_sat(a, 100, out=out),
        'lc.convert(x, np.uint8, rounding="rte")': lambda: lc.convert(x, np.uint8, rounding="rte"),
        'lc.mul_fix(a, b, 15, "rhu", True)': lambda: lc.mul_fix(a, b, 15, "rhu", True),
        "lc.add_sat(grid, row)": lambda: lc.add_sat(grid, row),
        "lc.add_sat(next(new_shapes), 100)": lambda: lc.add_sat(next(new_shapes), 100),
        "q15_mix[16](a, b, out, 0.5, 0.25)": lambda: mix[16](a, b, out, 0.5, 0.25),
    }
    times = best(list(calls.values()), seconds)
    print("\n| 16 elements | µs | Times `np.add`'s |\n|" + " --- |" * 3)
    for name, time in zip(calls, times, strict=True):
        print(f"| `{name}` | {time:.2f} | {time / times[0]:.1f} |", flush=True)


def kernels(seconds):
    print("\n| Kernel | OpenCL C, µs | Python, µs | Ratio |\n|" + " --- |" * 4)
    for name in python_kernels.KERNELS:
        case = workloads.make(name, "cache")
        launch = lc.Program(workloads.source(name))[name][case.global_size]
        keywords = {"local_size": case.local_size} if case.local_size else {}
        calls = [partial(launch, *case.args, **keywords), python_kernels.launch(name, case)]
        calls[0]()
        expected, case.out[...] = case.out.copy(), 0
        calls[1]()
        check(name, case.out, expected)
        c, python = best(calls, seconds)
        print(f"| {name} | {c:,.1f} | {python:,.1f} | {python / c:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to time each row")
    seconds = parser.parse_args().seconds
    for table in (array_functions, small_calls, kernels):
        table(seconds)
