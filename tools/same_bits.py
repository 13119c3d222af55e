"""Run every benchmark kernel, the wide ones too, on the host and on other targets, and compare their bits.

python tools/same_bits.py rvv,wasm [KERNEL ...]
"""

import copy
import sys
from pathlib import Path

import click
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))

import trials


def results(trial, target):
    own = copy.copy(trial)
    own.case = copy.deepcopy(trial.case)
    own.lanecast(target=target)()
    return [array.tobytes() for array in own.case.args if isinstance(array, np.ndarray)]


@click.command(help=__doc__)
@click.argument("targets")
@click.argument("names", nargs=-1)
def main(targets, names):
    count = differing = 0
    for found in (trials.at_size("cache"), trials.in_folder(trials.WIDE)):
        for trial in (trial for trial in found if trial.name in names or not names):
            hosts = results(trial, "host")
            wrong = [target for target in targets.split(",") if results(trial, target) != hosts]
            print(f"{trial.name}: {'differs on ' + ', '.join(wrong) if wrong else 'the same bits'}", flush=True)
            count, differing = count + 1, differing + bool(wrong)
    print(f"{count} kernels on {targets}: {differing} differ")
    sys.exit(bool(differing or not count))


if __name__ == "__main__":
    main()
