"""Compile and launch many times, and see whether memory holds steady. Also launches on buffers past 4 GiB."""

import argparse
import gc
import os
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

import lanecast as lc

SOURCE = "kernel void k(global uchar *y, int a) {{ y[get_global_id(0)] += a + {}; }}"


def resident_mib() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def repeat(label: str, count: int, step) -> None:
    readings = []
    with click.progressbar(range(count), label=label, file=sys.stderr, update_min_steps=max(count // 200, 1)) as steps:
        for index in steps:
            step(index)
            if (index + 1) % (count // 10) == 0:
                readings.append(f"{resident_mib():.1f}")
    print(f"{count:,} {label}: {', '.join(readings)} MiB resident after each tenth", flush=True)


def compile_one(index: int) -> lc.Kernel:
    """Every fourth kernel is in Python."""
    if index % 4:
        return lc.Program(SOURCE.format(index)).k

    @lc.kernel
    def k(y: lc.Array[lc.u8], a: lc.i32):
        y[lc.global_id(0)] = lc.u8(a + index)

    return k


def past_four_gibibytes() -> None:
    data = np.zeros(2**32 + 1000, np.uint8)
    kernel = lc.Program(SOURCE.format(0)).k
    kernel[data.size](data, 3)
    assert data.min() == data.max() == 3
    try:
        kernel[data.size + 1](data, 0)
    except lc.BoundsError as fault:
        assert fault.index == data.size
        print(f"a range and a buffer of {data.size:,}: right, and the first index outside is caught")
    else:
        sys.exit("an access past the end went unnoticed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiles", type=int, default=10_000)
    parser.add_argument("--launches", type=int, default=1_000_000)
    options = parser.parse_args()
    y, kernel = np.zeros(5000, np.uint8), lc.Program(SOURCE.format(1)).k
    repeat("launches", options.launches, lambda index: kernel[1 + index % 5000 * (index % 97 == 0)](y, 1))
    repeat("compiles", options.compiles, lambda index: compile_one(index)[8](y, 1))
    past_four_gibibytes()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LANECAST_CACHE_DIR"] = folder
        main()
