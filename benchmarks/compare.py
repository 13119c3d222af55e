"""Time lanecast beside its peers on the workloads, in one run, and check every result."""

import argparse
import math
import sys
from statistics import geometric_mean

import peers
import workloads

OPENCL = tuple(peers.PLATFORMS)
GROUPS = {
    "ten integer kernels": workloads.INTEGER_NAMES,
    "all 14": workloads.NAMES,
    "six in other styles": workloads.MORE_NAMES,
}
Times = dict[str, dict[str, float]]


def ratios(times: Times, names: tuple[str, ...], rivals: tuple[str, ...]) -> dict[str, float]:
    """Return how many times as fast as the fastest rival lanecast is, for each kernel that has one."""
    best = {name: min(times.get(name, {}).get(rival, math.inf) for rival in rivals) for name in names}
    return {name: time / times[name]["lanecast"] for name, time in best.items() if time < math.inf}


def measure(names: list[str], size: str, chosen: list[str], seconds: float) -> tuple[Times, list[str]]:
    times: Times = {}
    wrong = []
    print(f"\n| `{size}`, µs | {' | '.join(chosen)} | ratio to OpenCL |\n|{' --- |' * (len(chosen) + 2)}")
    for name in names:
        case, source = workloads.make(name, size), workloads.source(name)
        launches = {peer: found for peer in chosen if (found := peers.variants(peer, name, source, case))}
        rows = list(peers.compare(launches, case, seconds))
        wrong += [f"{row['peer']} on {name}" for row in rows if row["wrong"]]
        times[name] = {row["peer"]: row["best"] for row in rows}
        cells = [f"{times[name][peer]:,.0f}" if peer in times[name] else "" for peer in chosen]
        ratio = "".join(f"{ratio:.1f}" for ratio in ratios(times, (name,), OPENCL).values())
        print(f"| {name} | {' | '.join(cells)} | {ratio} |", flush=True)
    print()
    for title, group in GROUPS.items():
        for rivals in (OPENCL, ("halide",), ("numba",)):
            if len(found := ratios(times, group, rivals).values()) == len(group):
                print(
                    f"{title}, against {' and '.join(rivals)}: mean {geometric_mean(found):.2f}, least {min(found):.2f}"
                )
    return times, wrong


def draw(times: Times, path: str) -> None:
    import matplotlib.pyplot as plt

    ours = ratios(times, tuple(times), OPENCL)
    halide = [ratio * times[name]["lanecast"] / times[name].get("halide", math.nan) for name, ratio in ours.items()]
    figure, axes = plt.subplots(figsize=(7.5, 6), layout="constrained")
    axes.barh(list(ours), [ratio - 1 for ratio in ours.values()], left=1, color="#3a6ea5", label="lanecast")
    axes.plot(halide, list(ours), "o", color="#d9822b", label="Halide, scheduled by hand")
    axes.set(xscale="log", xlabel="times as fast as the faster of Intel's OpenCL runtime and PoCL")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads (default: all)")
    parser.add_argument("--peers", default="intel,pocl,halide,numba", help="default: %(default)s")
    parser.add_argument("--size", choices=workloads.SIZES, help="default: both")
    parser.add_argument("--seconds", type=float, default=0.3, help="time spent on each result")
    parser.add_argument("--chart", metavar="PNG", help="draw the ratios at the first size")
    options = parser.parse_args()
    names, chosen = (
        options.names or [*workloads.NAMES, *workloads.MORE_NAMES],
        ["lanecast", *filter(None, options.peers.split(","))],
    )
    results = [
        measure(names, size, chosen, options.seconds) for size in ([options.size] if options.size else workloads.SIZES)
    ]
    if options.chart:
        draw(results[0][0], options.chart)
    if wrong := [entry for _, entries in results for entry in entries]:
        sys.exit(f"wrong results: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
