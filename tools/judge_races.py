"""Holds the search for data races against Oclgrind, and against kernels that are known to have none.

    apt-get install oclgrind
    python tools/judge_races.py benchmarks [NAME ...]
    python tools/judge_races.py shipped [PATTERN]       # See shipped_kernels.py for what to install.
    python tools/judge_races.py generated --count 5000

Times are CPU time on one thread, without compiling.
"""

import math
import os
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))

import peers
import trials
from differential import campaign
from differential.generator import generate
from differential.judge import Judge

import lanecast as lc
from lanecast.runtime.choice import find_target
from lanecast.runtime.cpu.races import RaceFinder

OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
SECONDS_ON_OCLGRIND = 0.25
# Each takes out one barrier, or makes one atomic a plain update.
MUTATIONS = {r"\bbarrier\([^;]*\)": "", r"\batomic_inc\(&([^;]*)\)": r"\1++"}


@cache
def oclgrind_log():
    """Make Oclgrind the only platform, and return the file in which it reports."""
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "oclgrind.icd").write_text(OCLGRIND)
    log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
    settings = {"DATA_RACES": "1", "NUM_THREADS": "1", "MAX_ERRORS": str(1 << 30), "LOG": log.name}
    os.environ.update({f"OCLGRIND_{name}": value for name, value in settings.items()}, OCL_ICD_VENDORS=folder.name)
    peers.PLATFORMS["oclgrind"] = "Oclgrind"
    peers.open_queue("oclgrind")
    return log


def oclgrind_finds_a_race(launch):
    oclgrind_log().read()
    launch()
    return "data race" in oclgrind_log().read()


def race_in(kernel, range_, arguments, **keywords):
    """Only the search runs, and not the launch that would follow it."""
    _, definition, grid, plain = kernel._on_the_host(range_, arguments, keywords)
    try:
        RaceFinder(definition, find_target("host")).check(grid, plain)
    except lc.CheckError as error:
        return str(error).partition("\n")[0]
    return None


def cut_down(trial, source, groups):
    """Return the trial with other source, on about that many groups, or sets of 64 work-items."""
    case, grid = trial.case, []
    for size, local in zip(case.grid, case.local or (64, 1, 1), strict=False):
        grid.append(min(size, local * max(groups, 2)))
        groups //= -(-grid[-1] // local)
    return trials.FolderTrial(trial.name, source, replace(case, grid=tuple(grid)))


def verdicts(trial):
    oclgrind_log()
    ours = race_in(
        lc.Program(trial.source)[trial.name], trial.case.grid, trial.arguments(), local_size=trial.case.local
    )
    return ours, oclgrind_finds_a_race(peers.opencl("oclgrind", trial)[0])


def seconds(launch):
    start = time.process_time()
    launch()
    return time.process_time() - start


def slowness_of_oclgrind(trial):
    """Return how many times as long it takes as a launch with all checks, on as much as it can do in a moment."""
    groups = 2
    while True:
        part = cut_down(trial, trial.source, groups)
        theirs = seconds(peers.opencl("oclgrind", part)[0])
        if theirs > SECONDS_ON_OCLGRIND or part.case.grid == trial.case.grid:
            break
        groups *= min(math.ceil(1.3 * SECONDS_ON_OCLGRIND / theirs), 64)
    launch = part.lanecast(checks="all")
    return theirs / min(seconds(launch) for _ in range(3))


@click.group(help=__doc__)
def main():
    lc.set_threads(1)


@main.result_callback()
def finish(counts):
    print(", ".join(f"{what}: {count}" for what, count in counts.items()))
    sys.exit(bool(counts["failures"]))


@main.command()
@click.argument("names", nargs=-1)
def benchmarks(names):
    """Each kernel must have no race, and Oclgrind must agree on each copy that lacks a barrier or an atomic."""
    counts, ratios = Counter(failures=0), []
    for trial in [*trials.at_size("cache", names), *trials.in_folder(trials.WIDE, names)]:
        kernel = lc.Program(trial.source)[trial.name]
        report = race_in(kernel, trial.case.grid, trial.arguments(), local_size=trial.case.local)
        is_wrong = bool(report) or any(verdicts(cut_down(trial, trial.source, 4)))
        counts["failures" if is_wrong else "kernels without a race"] += 1
        try:
            ratios.append(slowness_of_oclgrind(trial))
            print(f"{trial.name}: {report or 'no race'}; Oclgrind takes {ratios[-1]:.0f} times as long", flush=True)
        except lc.CheckError as error:
            print(f"{trial.name}: {report or 'no race'}; not timed: {str(error).splitlines()[0]}")
        for pattern, replacement in MUTATIONS.items():
            for found in re.finditer(pattern, trial.source):
                before, after = trial.source[: found.start()], trial.source[found.end() :]
                ours, theirs = verdicts(cut_down(trial, before + found.expand(replacement) + after, 2))
                counts["failures" if bool(ours) != theirs else f"copies {'with' if ours else 'without'} a race"] += 1
                print(f"  without {found[0]}: {ours or 'no race'}; Oclgrind finds {'one' if theirs else 'none'}")
    least, mean = min(ratios), statistics.geometric_mean(ratios)
    print(f"Oclgrind takes {least:.0f} times as long or more, and {mean:.0f} times by geometric mean")
    return counts


@main.command()
@click.argument("pattern", default="")
def shipped(pattern):
    """A race in a kernel that a package ships counts as a failure unless Oclgrind finds one too."""
    oclgrind_log()
    import shipped_runs

    counts, (_, queue) = Counter(failures=0), peers.open_queue("oclgrind")
    for source, run in shipped_runs.runs():
        if run.file and re.search(pattern, f"{source.name} {run.kernel}"):
            kernel = lc.Program(source.text, source.options)[run.kernel]
            report = race_in(kernel, run.range, run.arguments, local_size=run.local_size)
            dtypes = [parameter.dtype for parameter in kernel._parameters]
            is_true = report and oclgrind_finds_a_race(partial(shipped_runs.on_pocl, queue, source, run, dtypes))
            counts[
                "races that Oclgrind finds too" if is_true else "failures" if report else "kernels without a race"
            ] += 1
            print(f"{source.name} {run.kernel}: {report or 'no race'}", flush=True)
    return counts


def race_in_generated(seed):
    judge = Judge(generate(seed))
    return race_in(judge.kernel, judge.case.size, judge.arguments.afresh(), **judge.case.keywords)


@main.command()
@click.option("--first", default=0, help="The first seed.")
@click.option("--count", default=200, help="How many kernels.")
def generated(first, count):
    """The generator's kernels have no race."""
    counts = Counter(failures=0)
    with campaign.Worker() as worker:
        for seed in range(first, first + count):
            if report := worker.call(race_in_generated, seed):
                print(f"seed {seed}: {report}", flush=True)
            counts["failures" if report else "kernels without a race"] += 1
    return counts


if __name__ == "__main__":
    main()
