"""Runs many cases in child processes, so that a crash or a hang is a finding like any other."""

import faulthandler
import gc
import multiprocessing
import os
import random
import signal

import lanecast as lc

from .generator import generate
from .judge import Finding, Judge, Trial, examine
from .peer import PEER
from .reducer import reduce

_CPU_SECONDS = 60
_CASES_PER_PROCESS = 500


def trials(seed, targets, stages):
    """Return one trial for each target. Half use the vectoriser's own choice of lanes."""
    choose = random.Random(f"trials {seed}").choice
    lanes, checks = [None] * 7 + [1, 2, 4, 4, 8, 16, 32], ["bounds"] * 7 + ["none"]
    return [Trial(target, choose(lanes), choose(checks), stages) for target in targets]


def _serve(connection):
    os.environ["LANECAST_CACHE_DIR"] = os.devnull
    faulthandler.disable()
    gc.set_threshold(200_000)
    while True:
        function, arguments = connection.recv()
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        connection.send(function(*arguments))


class Worker:
    """A child process, which is replaced when it dies."""

    def __init__(self):
        self.process, self.calls = None, 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.join()
        self.process = None

    def call(self, function, *arguments):
        """Return the function's result, or raise `ChildProcessError`."""
        self.calls += 1
        if not self.calls % _CASES_PER_PROCESS:
            self.__exit__()
        if not self.process:
            self.connection, theirs = multiprocessing.Pipe()
            self.process = multiprocessing.get_context("fork").Process(target=_serve, args=[theirs], daemon=True)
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
        return bool(Judge(case).expected.fault)
    except lc.Error:
        return None


def run(seeds, targets, stages=False, **options):
    """Yield each seed's case, with its trial and finding or None."""
    with Worker() as worker:
        for seed in seeds:
            case = generate(seed, portable=PEER in targets, **options)
            yield case, worker.examine(case, trials(seed, targets, stages))


def report(case, trial, finding):
    buffers = [f"{a.name}[{a.count - a.cut}]" + f" is {a.alias}" * bool(a.alias) for a in case.arguments if a.space]
    values = [f"{a.name}={a.value}" for a in case.arguments if a.value is not None]
    launch = f"range {case.size} {case.keywords or ''} {' '.join(buffers + values)}"
    return f"seed {case.seed}, {trial}\n{finding}\n{launch}\n{case.source}"
