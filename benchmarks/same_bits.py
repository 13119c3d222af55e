"""Checks that every benchmark kernel, the wide set included, gives the host's bits on emulated targets.

python benchmarks/same_bits.py cortex-m4,cortex-m55,armv7 [KERNEL ...]
"""

import sys

import numpy as np
import trials
import workloads

import lanecast as lc


def bits(name, target):
    (trial,) = *trials.in_folder(trials.WIDE, [name]), *trials.at_size("cache", [name])
    trial.lanecast(target=target)()
    return [array.tobytes() for array in trial.case.args if isinstance(array, np.ndarray)]


def main(targets, *names):
    failures = 0
    for name in names or [*trials.names_in(trials.WIDE), *workloads.NAMES, *workloads.MORE_NAMES]:
        wanted = bits(name, "host")
        for target in targets.split(","):
            try:
                verdict = "the same" if bits(name, target) == wanted else "DIFFERENT"
            except lc.Error as problem:
                verdict = str(problem)
            failures += verdict != "the same"
            print(f"{name} on {target}: {verdict}", flush=True)
    sys.exit(f"{failures} failed" if failures else 0)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
