"""Runs many cases in child processes, so that a crash or a hang is a finding like any other."""

import faulthandler
import gc
import multiprocessing
import os
import random
import signal
import tempfile

import lanecast as lc
from lanecast.lower.streams import ROW_CLASSES
from lanecast.passes.inline import Shape

from .generator import generate
from .judge import Finding, Judge, Trial, examine
from .peer import PEER
from .reducer import reduce

_CPU_SECONDS = 60
_CASES_PER_PROCESS = 2000


def trials(case, targets, stages=False):
    """Return one trial for each target. A vector loop that never runs shows nothing, so most lanes fit the row."""
    chooser, made = random.Random(f"trials {case.seed}"), []
    fitting = [lanes for lanes in (2, 4, 4, 8, 8, 16, 32, 64, 128) if lanes <= max(*case.size, 2)]
    shape = Shape.of((case.size[0], 1 << 10, 1 << 10))
    for target in targets:
        seed = chooser.choice([None, *[chooser.randrange(1 << 30)] * 2])
        lanes = chooser.choice([None, None, 1, *chooser.choices(fitting, k=9)] if seed else [None] * 5 + fitting[-1:])
        if seed and target.startswith(("sm_", "gfx")):
            lanes = _widest_tile(case) if lanes != 1 else lanes
        checks = chooser.choice(["bounds"] * 13 + ["none", "all"])
        hints = chooser.choice([0] * 11 + [ROW_CLASSES[-1]]), chooser.choice([shape] * 9 + [Shape()])
        size = chooser.random()
        made.append(Trial(target, lanes, checks, stages, hints, size < 0.3, size < 0.03, seed))
    return made


def _widest_tile(case):
    """A GPU's tiles run only in strips of eight that are whole, or that end with the row at the end of a tile."""
    width, (offset, *_) = case.size[0], case.keywords.get("global_offset") or [0]
    return max(lanes for lanes in (1, 2, 4, 8, 16) if not offset % lanes and (not width % lanes or width > 8 * lanes))


def _serve(connection, cache):
    os.environ["LANECAST_CACHE_DIR"] = cache
    faulthandler.disable()
    gc.disable()
    while True:
        function, arguments = connection.recv()
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        connection.send(function(*arguments))
        gc.collect(0)


class Worker:
    """A child process, which is replaced when it dies. Its cache starts empty, so no earlier compiler has a say."""

    def __init__(self):
        self.process, self.calls, self.cache = None, 0, tempfile.TemporaryDirectory(prefix="lanecast-")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()
        self.cache.cleanup()

    def _stop(self):
        if self.process:
            self.process.kill()
            self.process.join()
        self.process = None

    def call(self, function, *arguments):
        """Return the function's result, or raise `ChildProcessError`."""
        self.calls += 1
        if not self.calls % _CASES_PER_PROCESS:
            self._stop()
        if not self.process:
            self.connection, theirs = multiprocessing.Pipe()
            fork = multiprocessing.get_context("fork")
            self.process = fork.Process(target=_serve, args=[theirs, self.cache.name], daemon=True)
            self.process.start()
            theirs.close()
        self.connection.send((function, arguments))
        try:
            return self.connection.recv()
        except EOFError:
            self.process.join()
            status, self.process = self.process.exitcode, None
            raise ChildProcessError("hang" if status == -signal.SIGPROF else f"crash with status {status}") from None

    def examine(self, case, trials):
        try:
            return self.call(examine, case, trials)
        except ChildProcessError as error:
            if len(trials) == 1:
                return trials[0], Finding(trials[0].target, str(error))
            return next(filter(None, (self.examine(case, [trial]) for trial in trials)), None)

    def reduce(self, case, trial, finding):
        """A cut that changes whether the reference faults has made another case."""

        def still_fails(candidate):
            found = self.examine(candidate, [trial])
            return bool(found) and found[1][:2] == finding[:2] and self.call(_faults, candidate) == faults

        faults = self.call(_faults, case)
        smaller = reduce(case, still_fails)
        return smaller, (self.examine(smaller, [trial]) or (trial, finding))[1]


def _faults(case):
    try:
        return bool(Judge(case).reference().faults)
    except lc.Error:
        return None


def run(seeds, targets, stages=False, features=(), **options):
    """Yield each seed's case, with its trial and finding or None. On NVIDIA, a quarter have `corners`."""
    is_nvidia = any(target.startswith("sm_") for target in targets)
    with Worker() as worker:
        for seed in seeds:
            wanted = [*features, *["corners"] * (is_nvidia and seed % 8 < 2)]
            case = generate(seed, portable=PEER in targets, features=wanted, **options)
            yield case, worker.examine(case, trials(case, targets, stages))


def _describe(argument):
    if not argument.space:
        return f"{argument.name}={argument.value}" * (argument.value is not None)
    layout = [argument.alias and f"is {argument.alias}", argument.steps, argument.is_transposed and "T", argument.image]
    return " ".join([f"{argument.name}{argument.shape or [argument.count]}", *map(str, filter(None, layout))])


def report(case, trial, finding):
    arguments = ", ".join(filter(None, map(_describe, case.arguments))) + " (misaligned)" * case.is_misaligned
    return f"seed {case.seed}, {trial}\n{finding}\nrange {case.size} {case.keywords or ''} {arguments}\n{case.source}"
