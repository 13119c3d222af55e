"""Compile times and the cost of a small launch, beside Intel's OpenCL runtime."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import peers
import workloads
from trials import WorkloadTrial

SMALL = {1: (64,), 2: (16, 16)}


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e3


def first_result(peer: str, name: str, source: str) -> None:
    """From source text to the end of one small launch, since some work waits for that."""
    case = workloads.make(name, SMALL[len(workloads.dimensions(name, "cache"))])
    peers.variants(peer, WorkloadTrial(name, source, case))[0]()


def main() -> None:
    times: dict[str, list[float]] = {"cold": [], "cached": [], "intel": []}
    for peer in ("lanecast", "intel"):
        first_result(peer, "tone_curve", workloads.source("tone_curve"))  # Libraries load once in a process.
    for name in workloads.NAMES:
        sources = [f"{workloads.source(name)}\nconstant int unique = {time.time_ns() % 10**9};" for _ in range(3)]
        for label in times:
            peer = "intel" if label == "intel" else "lanecast"
            times[label].append(min(milliseconds(partial(first_result, peer, name, source)) for source in sources))
        print(f"{name:13}", ", ".join(f"{label} {values[-1]:.1f} ms" for label, values in times.items()), flush=True)
    print("median:      ", ", ".join(f"{label} {median(values):.1f} ms" for label, values in times.items()))
    trial = WorkloadTrial("q15_mix", workloads.source("q15_mix"), workloads.make("q15_mix", (64,)))
    for peer, best in peers.compare(trial, ("lanecast", "intel"), 0.3).times.items():
        print(f"a launch of 64 work-items, {peer}: {best:.1f} µs")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(LANECAST_CACHE_DIR=folder)
        main()
