"""The one way in which the benchmarks time a launch. Times are in microseconds."""

import math
import os
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

import lanecast as lc

Launch = Callable[[], object]
Label = TypeVar("Label", bound=Hashable)
TURNS = 5


def use_threads(count: int) -> None:
    """Hold this process to `count` cores, and each compiler to as many threads. Call it before a peer is loaded."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])  # Intel's runtime counts these.
    os.environ.update(dict.fromkeys(("POCL_CPU_MAX_CU_COUNT", "HL_NUM_THREADS", "NUMBA_NUM_THREADS"), str(count)))
    lc.set_threads(count)


def best_time(launch: Launch, seconds: float, prepare: Launch = lambda: None) -> float:
    """Return the shortest of at least three launches, in about `seconds`. `prepare` runs before each, untimed.

    With one thread this is the process's CPU time, so that other work on the machine matters less.
    """
    clock = time.process_time if lc.get_threads() == 1 else time.perf_counter
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        prepare()
        start = clock()
        launch()
        times.append(clock() - start or math.inf)  # A virtual machine's clock may stand still for a moment.
    return min(times) * 1e6


def in_turns(
    launches: Mapping[Label, Launch], seconds: float, prepare: Launch = lambda: None, turns: int = TURNS
) -> dict[Label, float]:
    """Return each launch's best time in about `seconds`. They take turns, so that all see the quiet moments."""
    times = dict.fromkeys(launches, math.inf)
    for _ in range(turns):
        for label, launch in launches.items():
            time.sleep(0.01)  # The previous launch's threads may still be spinning.
            times[label] = min(times[label], best_time(launch, seconds / turns, prepare))
    return times
