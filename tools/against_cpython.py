"""Run generated Python kernels, and compare their results with those of CPython running the same text."""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from differential import cpython

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many kernels to try")
    parser.add_argument("--target", default="host")
    options, verdicts = parser.parse_args(), Counter()
    for seed in range(options.first, options.first + options.count):
        case = cpython.Writer(seed).case()
        try:
            verdict = cpython.verdict(case, options.target)
        except Exception as problem:
            problem.add_note(f"seed {seed}:\n{case.text()}")
            raise
        if verdict.startswith("WRONG"):
            case = cpython.reduced(case, options.target)
            print(f"seed {seed}: {cpython.verdict(case, options.target)}", flush=True)
            case = case._replace(body=[line for line in case.body if line != "pass"])
            print(case.text().removeprefix(cpython.HELPERS), end="\n\n", flush=True)
        verdicts["WRONG" if verdict.startswith("WRONG") else verdict] += 1
    for verdict, count in verdicts.most_common():
        print(f"{count:6} {verdict}")
    sys.exit(verdicts["WRONG"] > 0)
