"""The long form of the math tests.

By default, print the table of worst errors that docs/math.md holds. NumPy's wider type screens the samples, and mpmath
measures the worst of them. With --targets or --lanes, compare the bits with those of scalars on the host instead.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import math_table as table
from support.math_table import ROWS, TYPES

BATCH = 200_000
UNSCREENED = 1500  # Of each batch, where NumPy has no wider oracle.


def screened(row: table.Row, inputs: dict, results: np.ndarray) -> np.ndarray:
    """Return the indices of the results that look worst."""
    rough = table.rough_results(row, inputs)
    if rough.itemsize <= results.itemsize:
        return np.arange(UNSCREENED)
    with np.errstate(all="ignore"):
        rounded = rough.astype(results.dtype)
        size = np.maximum(abs(rounded), row.smallest_ulp_of).clip(None, np.finfo(results.dtype).max * 0.75)
        error = np.nan_to_num(abs(results - rough) / np.spacing(size), nan=np.inf, posinf=np.inf)
    is_settled = ~np.isfinite(rounded) & ((results == rounded) | (np.isnan(results) & np.isnan(rounded)))
    return np.argsort(np.where(is_settled, 0, error).astype(np.float32))[-30:]


def worst_error(name: str, type: str, batches: int) -> float:
    row, dtype, rng, worst = ROWS[name], TYPES[type], np.random.default_rng(0), 0.0
    special = table.special_inputs(row, dtype)
    for _ in range(batches if row.bound and type != "half" else 1):
        inputs = table.random_inputs(row, dtype, BATCH, rng)
        if type == "half":
            halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
            inputs["x"][: 1 << 16] = np.where(np.isnan(halves), np.nan, halves)  # C leaves signalling NaNs open.
        inputs = table.joined(special, inputs)
        (results,) = table.run([row], type, inputs)
        if row.exact:
            chosen = screened(row, inputs, results)
            inputs, results = table.taken(inputs, chosen), results[chosen]
        errors = table.errors(row, inputs, results)
        if errors.max() > table.bound(row, type):
            print(f"{type}: {table.describe(row, inputs, results, errors.argmax())}", file=sys.stderr)
        worst = max(worst, errors.max())
    return worst


def measure(names: list[str], types: list[str], batches: int) -> bool:
    print(f"| Function | Bound | {' | '.join(types)} |\n| --- | --: |{' --: |' * len(types)}")
    holds = True
    for name in names:
        worst = {type: worst_error(name, type, batches) for type in types}
        holds &= all(error <= table.bound(ROWS[name], type) for type, error in worst.items())
        print(f"| {name} | {ROWS[name].bound} | {' | '.join(f'{e:.2f}' for e in worst.values())} |", flush=True)
    return holds


def compare(names: list[str], types: list[str], targets: list[str], lane_counts: list[int]) -> bool:
    compared = wrong = 0
    for name in names:
        for type in types:
            row, dtype, rng = ROWS[name], TYPES[type], np.random.default_rng(0)
            inputs = table.joined(table.special_inputs(row, dtype), table.random_inputs(row, dtype, 4000, rng))
            inputs = table.taken(inputs, np.resize(rng.permutation(len(inputs["x"])), 48 * 110))
            (expected,) = table.run([row], type, inputs)
            for target in targets:
                some = table.taken(inputs, slice(48 if target == "interp" else None))
                for lanes in lane_counts:
                    (results,) = table.run([row], type, some, lanes, target=target)
                    differing = table.differences(results, expected[: len(results)])
                    compared, wrong = compared + len(results), wrong + len(differing)
                    for index in differing[:1]:
                        print(f"{target}, {lanes} x {type}: {table.describe(row, some, results, index)}", flush=True)
    print(f"{wrong} of {compared} results differ")
    return not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ROWS), help="rows of the tests' math_table.py (default: all)")
    parser.add_argument("--types", default=",".join(TYPES))
    parser.add_argument("--batches", type=int, default=10, help=f"of {BATCH:,} samples, for each inexact function")
    parser.add_argument("--targets", help="such as interp,sse4,neon")
    parser.add_argument("--lanes", help="such as 2,3,4,8,16")
    options = parser.parse_args()
    types = options.types.split(",")
    if not (options.targets or options.lanes):
        return not measure(options.names, types, options.batches)
    lane_counts = [int(count) for count in (options.lanes or "1").split(",")]
    return not compare(options.names, types, (options.targets or "host").split(","), lane_counts)


if __name__ == "__main__":
    sys.exit(main())
