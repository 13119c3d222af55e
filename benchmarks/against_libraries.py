"""Times plain kernels beside libraries that are written in intrinsics, and checks every result.

It needs `opencv-python-headless`, `threadpoolctl` and `torch`. Each ratio is the library's time over lanecast's.
"""

import argparse
from functools import partial
from statistics import geometric_mean

import numpy as np
import threadpoolctl
from libraries.matches import GROUPS
from timing import in_turns, use_threads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help="the start of a group's name, such as OpenCV")
    parser.add_argument("--small", action="store_true", help="use small inputs of awkward sizes")
    parser.add_argument("--seconds", type=float, default=0.3, help="the time given to each launch")
    options = parser.parse_args()
    use_threads(1)
    threadpoolctl.threadpool_limits(1)

    for group, (matches, large, small) in GROUPS.items():
        if options.groups and not group.startswith(tuple(options.groups)):
            continue
        print(f"| Beside {group}, µs | lanecast | Library | Ratio |\n| --- | ---: | ---: | ---: |")
        ratios = []
        for match in matches(*(small if options.small else large)):
            launch = partial(match.kernel[match.range], *match.arguments)
            launch()
            expected = np.asarray((match.expected or match.peer)(), np.float64).reshape(match.out.shape)
            if not (difference := abs(match.out - expected).max()) <= match.tolerance:
                raise SystemExit(f"{match.name} is off by {difference}, where {match.tolerance} is allowed")
            ours, theirs = in_turns({"ours": launch, "theirs": match.peer}, options.seconds).values()
            ratios.append(theirs / ours)
            print(f"| {match.name} | {ours:,.0f} | {theirs:,.0f} | {ratios[-1]:.2f} |", flush=True)
        print(f"\nGeometric mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}\n")


if __name__ == "__main__":
    main()
