"""Time lanecast beside its peers, in one run, and check every result.

By default this runs the wide set, whose kernels are written in other projects' styles, and then the workloads at both
sizes. The peer `unchecked` is lanecast with checks="none", which shows what bounds checks cost.
"""

import argparse
import math
import os
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import peers
import timing
import trials
import workloads

OPENCL = tuple(peers.PLATFORMS)
PEERS = (*OPENCL, *peers.REWRITTEN, "unchecked")
WORKLOAD_GROUPS = {
    "the ten integer kernels": workloads.INTEGER_NAMES,
    "the first 14 kernels": workloads.NAMES,
    "the last six kernels": workloads.MORE_NAMES,
}
Results = dict[str, peers.Result]


@dataclass
class Suite:
    """The trials that share a table."""

    title: str
    trials: Iterable[trials.Trial]
    compilers: list[str]
    groups: dict[str, tuple[str, ...]]  # The parts that get a mean of their own.
    is_cold: bool = True  # False if an earlier suite compiled the same sources, so that a cache has them.


def speeds(results: Results, rivals: Sequence[str]) -> dict[str, float]:
    """Return how many times as fast as the fastest rival lanecast is, for each kernel that has one."""
    best = {name: min(result.times.get(rival, math.inf) for rival in rivals) for name, result in results.items()}
    return {name: time / results[name].times["lanecast"] for name, time in best.items() if time < math.inf}


def print_row(cells: Iterable[str]) -> None:
    first, *others = cells
    print(f"| {first:18} |" + "".join(f" {cell:>9} |" for cell in others), flush=True)


def measure(suite: Suite, seconds: float) -> Results:
    """Print a table of times, a row at a time."""
    # PoCL has a disk cache of its own, so its compiles may not be cold.
    cold = [compiler for compiler in ("lanecast", "intel") if suite.is_cold and compiler in suite.compilers]
    titles = [f"`{suite.title}`, µs", *suite.compilers, "to OpenCL", *(f"{name}'s compile, ms" for name in cold)]
    results = {}
    for trial in suite.trials:
        if not results:  # A suite with none of the chosen kernels gets no table.
            print()
            print_row(titles)
            print_row(["---", *["---:"] * len(titles[1:])])
        result = results[trial.name] = peers.compare(trial, suite.compilers, seconds)
        times = [f"{result.times[name]:,.0f}" if name in result.times else "" for name in suite.compilers]
        speed = "".join(f"{ratio:.2f}" for ratio in speeds({trial.name: result}, OPENCL).values())
        print_row([trial.name, *times, speed, *(f"{result.compiles[name]:,.0f}" for name in cold)])
    return results


def summarise(suite: Suite, results: Results) -> None:
    """Print the geometric mean and the worst case of each comparison."""
    parts = {f"all {len(results)} kernels": results}
    for title, names in suite.groups.items():
        if set(names) < set(results):
            parts[title] = {name: results[name] for name in names}
    print()
    for title, part in parts.items():
        for rivals in (OPENCL, *((peer,) for peer in peers.REWRITTEN)):
            if len(found := speeds(part, rivals)) == len(part):
                against = " and ".join(rival for rival in rivals if rival in suite.compilers)
                worst, slower = min(found, key=found.__getitem__), sum(speed < 1 for speed in found.values())
                print(
                    f"Speed over {against}, on {title}: geometric mean {geometric_mean(found.values()):.2f},"
                    f" worst {found[worst]:.2f} ({worst}), {slower} below 1"
                )
    if costs := {name: 1 / speed for name, speed in speeds(results, ["unchecked"]).items()}:
        print_costs("Time with bounds checks over time without", costs)
    if suite.is_cold and "intel" in suite.compilers:
        costs = {name: result.compiles["lanecast"] / result.compiles["intel"] for name, result in results.items()}
        print_costs("Time to compile over intel's", costs)


def print_costs(title: str, costs: dict[str, float]) -> None:
    worst, values = max(costs, key=costs.__getitem__), costs.values()
    print(
        f"{title}: geometric mean {geometric_mean(values):.2f}, median {median(values):.2f},"
        f" worst {costs[worst]:.2f} ({worst})"
    )


def draw(tables: dict[str, Results], path: str) -> None:
    """Draw a panel for each suite."""
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(
        ncols=len(tables), figsize=(5.5 * len(tables), 6.5), layout="constrained", sharex=True, squeeze=False
    )
    for axes, (title, results) in zip(panels.flat, tables.items(), strict=True):
        ours = speeds(results, OPENCL)
        axes.barh(list(ours), [speed - 1 for speed in ours.values()], left=1, color="#3a6ea5", label="lanecast")
        if halide := {name: ours[name] / speed for name, speed in speeds(results, ["halide"]).items()}:
            axes.plot(list(halide.values()), list(halide), "o", color="#d9822b", label="Halide, scheduled by hand")
            axes.legend(loc="lower right")
        axes.set(title=title, xscale="log")
        axes.xaxis.set_major_locator(plt.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.invert_yaxis()
    figure.supxlabel("times as fast as the faster of Intel's OpenCL runtime and PoCL")
    figure.savefig(path, dpi=100)


def load_compilers(compilers: list[str]) -> None:
    """Compile a small kernel with each, so that loading a compiler is not counted in its first compile."""
    source = "kernel void warm_up(global float *x) { x[get_global_id(0)] += 1; }"
    trial = trials.FolderTrial("warm_up", source, trials.Case((4096,), [np.zeros(4096, np.float32)]))
    peers.compare(trial, compilers, 0)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="kernels (default: all)")
    add("--folder", type=Path, action="append", default=[], help="run a folder that has the form of benchmarks/wide")
    add("--size", choices=workloads.SIZES, action="append", default=[], help="run the workloads at this size")
    add("--peers", default=",".join(PEERS), help="default: %(default)s")
    add("--threads", type=int, help="cores for every compiler (default: all); one is timed by CPU time")
    add("--seconds", type=float, default=0.3, help="time spent on each result")
    add("--chart", metavar="PNG", help="draw the speeds")
    options = parser.parse_intermixed_args()

    if not options.folder and not options.size:
        options.folder, options.size = [trials.WIDE], workloads.SIZES
    options.peers = list(filter(None, options.peers.split(",")))
    known = set(workloads.NAMES + workloads.MORE_NAMES if options.size else ())
    for folder in options.folder:
        if not (folder / "cases.py").is_file() or not trials.names_in(folder):
            parser.error(f"{folder} must hold cases.py and kernels/*.cl")
        known.update(trials.names_in(folder))
    if unknown := sorted(set(options.names) - known):
        parser.error(f"no such kernel: {', '.join(unknown)}")
    if unknown := sorted(set(options.peers) - set(PEERS)):
        parser.error(f"no such peer: {', '.join(unknown)}")
    if options.threads is not None and options.threads < 1:
        parser.error("--threads must be at least 1")
    return options


def main() -> None:
    options = read_options()
    if options.threads:
        timing.use_threads(options.threads)
    everyone = ["lanecast", *options.peers]
    same_source = [compiler for compiler in everyone if compiler not in peers.REWRITTEN]
    suites = [Suite(path.name, trials.in_folder(path, options.names), same_source, {}) for path in options.folder]
    for index, size in enumerate(options.size):
        suites.append(Suite(size, trials.at_size(size, options.names), everyone, WORKLOAD_GROUPS, is_cold=index == 0))

    load_compilers(same_source)
    tables, wrong = {}, []
    for suite in suites:
        if results := measure(suite, options.seconds):
            summarise(suite, results)
            tables[suite.title] = results
            wrong += [f"{compiler} on {name}" for name, result in results.items() for compiler in result.wrong]
    if options.chart:
        draw(tables, options.chart)
    if wrong:
        sys.exit(f"wrong results: {', '.join(wrong)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["LANECAST_CACHE_DIR"] = empty  # Compiles must be cold.
        main()
