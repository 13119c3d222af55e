"""How much slower each workload gets when it is written or launched a little differently. Results are checked."""

import argparse
import math
import re
import sys
from dataclasses import replace
from statistics import geometric_mean

import numpy as np
import timing
import workloads
from trials import WorkloadTrial, aligned
from workloads import Case

from lanecast.runtime.choice import obstacle

Form = tuple[timing.Launch, WorkloadTrial]
_TURNS = 25  # Many short turns, since the differences are small.
_ID = re.compile(r"(\w+) = get_global_id\((\d)\)")


def form(name: str, source: str, case: Case, **settings: str) -> Form:
    trial = WorkloadTrial(name, source, case)
    return trial.lanecast(**settings), trial


def with_guard(name: str, source: str, case: Case) -> Form:
    ids = list(_ID.finditer(source))
    test = " || ".join(f"{match[1]} >= limit{match[2]}" for match in ids)
    end = source.index(";", ids[-1].end()) + 1
    source = f"{source[:end]}\n    if ({test}) return;{source[end:]}"
    limits = "".join(f", int limit{axis}" for axis in range(len(case.global_size)))
    source = re.sub(rf"(void {name}\([^)]*)\)", rf"\1{limits})", source)
    case = replace(case, args=(*case.args, *case.global_size))
    return form(name, source, case)


def with_other_index(name: str, source: str, case: Case) -> Form:
    """Swap `int` and `size_t`. A clamp needs its signed operand, as its author would have seen."""
    swap = {"int": "size_t", "size_t": "int"}
    source = re.sub(r"\b(int|size_t)(?= \w+ = get_global_id)", lambda match: swap[match[1]], source)
    return form(name, re.sub(r"clamp\(([xy]) \+", r"clamp((int)\1 +", source), case)


def with_width(name: str, source: str, width: int) -> Form:
    dimensions = workloads.dimensions(name, "cache")
    rows = math.prod(dimensions) // 3840 * 2
    case = workloads.make(name, (rows, width) if len(dimensions) == 2 else (rows * width,))
    return form(name, source, case)


def with_groups(name: str, source: str, case: Case) -> Form:
    case = replace(case, local_size=case.local_size or ((64,), (16, 16))[len(case.global_size) - 1])
    return form(name, source, case)


def with_plain_arrays(name: str, source: str, case: Case) -> Form:
    """`np.empty` aligns to 16 bytes. These lie just that far off a cache line."""
    args, out = [], case.out
    for arg in case.args:
        args.append(arg)
        if np.ndim(arg):
            args[-1] = aligned(arg, past=16)
            out = args[-1][..., : case.out.shape[-1]] if np.shares_memory(arg, case.out) else out
    case = replace(case, args=tuple(args), out=out)
    return form(name, source, case)


def check(*forms: Form) -> None:
    for launch, trial in forms:
        if not trial.is_right(launch):
            sys.exit(f"a result of {trial.name} is wrong")


def ratio(changed: Form, plain: Form, seconds: float) -> float:
    check(changed, plain)
    times = timing.in_turns({"changed": changed[0], "plain": plain[0]}, seconds / 2, turns=_TURNS)
    check(changed, plain)  # A repeated launch takes another path than the first.
    return times["changed"] / times["plain"]


def measure(name: str, seconds: float) -> dict[str, float]:
    case, source = workloads.make(name, "cache"), workloads.source(name)

    def plain(**settings: str) -> Form:
        return form(name, source, case, **settings)

    pairs = {
        "guard": (with_guard(name, source, case), plain()),
        "other index type": (with_other_index(name, source, case), plain()),
        "local size": (with_groups(name, source, case), plain()),
        "16-byte alignment": (with_plain_arrays(name, source, case), plain()),
        "bounds checks": (plain(), plain(checks="none")),
    }
    if name != "sgemm_tiled":  # Its size must be a multiple of its tile; dot_i8's of 4.
        pairs["width 1918"] = (
            with_width(name, source, 1916 if name == "dot_i8" else 1918),
            with_width(name, source, 1920),
        )
    if not obstacle("avx512"):
        pairs["avx2 to avx512"] = plain(target="avx2"), plain(target="avx512")
    return {label: ratio(*pair, seconds) for label, pair in pairs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads (default: all)")
    parser.add_argument("--seconds", type=float, default=1, help="time spent on each ratio")
    options = parser.parse_args()
    columns: dict[str, dict[str, float]] = {}
    for name in options.names or workloads.NAMES:
        found = measure(name, options.seconds)
        print(f"{name:13}", ", ".join(f"{label} {value:.2f}" for label, value in found.items()), flush=True)
        for label, value in found.items():
            columns.setdefault(label, {})[name] = value
    print("\n| Change | Mean | Worst |\n| --- | --- | --- |")
    for label, column in columns.items():
        worst = max(column, key=column.__getitem__)
        print(f"| {label} | {geometric_mean(column.values()):.2f} | {column[worst]:.2f} ({worst}) |")


if __name__ == "__main__":
    main()
