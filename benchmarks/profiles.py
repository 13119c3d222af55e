"""How many times as long as a plain launch a profile takes, on one thread: python benchmarks/profiles.py"""

from collections.abc import Iterator

import numpy as np
import timing
import trials

import lanecast as lc

WORKLOADS = ("q15_mix", "q15_fir", "requantize", "rgb_to_gray", "gaussian5", "dot_i8")
BIQUAD = """
kernel void biquad(global const short *x, global short *out, int n) {
    short x1 = 0, x2 = 0, y1 = 0, y2 = 0;
    for (int t = get_global_id(0) * n, end = t + n; t < end; t++) {
        long sum = 370L * x[t] + 741L * x1 + 370L * x2 + 28836L * y1 - 13933L * y2;
        x2 = x1, x1 = x[t], y2 = y1;
        out[t] = y1 = convert_short_sat((sum + 8192) >> 14);
    }
}"""


def cases() -> Iterator[tuple[str, trials.Trial]]:
    x = np.random.default_rng(1).integers(-(2**15), 2**15, 2 << 19, np.int16)
    yield "stereo", trials.FolderTrial("biquad", BIQUAD, trials.Case((2,), [x, np.empty_like(x), len(x) // 2]))
    for size in ("cache", "large"):
        yield from ((size, trial) for trial in trials.at_size(size, WORKLOADS))


def measure(size: str, trial: trials.Trial) -> None:
    kernel, grid, arguments = lc.Program(trial.source)[trial.name], trial.case.grid, trial.arguments()
    launches = {
        "profile": lambda: kernel.profile(grid, *arguments),
        "with snr": lambda: kernel.profile(grid, *arguments).snr,
        "printed": lambda: str(kernel.profile(grid, *arguments)),
    }
    for launch in launches.values():
        launch()
    plain = timing.in_turns({"plain": trial.bind(kernel)}, 0.1, lambda: None)["plain"]
    ratios = ", ".join(
        f"{what} {time / plain:.1f}" for what, time in timing.in_turns(launches, 0.5, lambda: None).items()
    )
    print(f"{trial.name}, {size}: {plain:,.0f} us; {ratios}", flush=True)


if __name__ == "__main__":
    lc.set_threads(1)
    for case in cases():
        measure(*case)
