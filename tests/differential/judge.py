"""Holds each target, and the interpreter after each pass, against the interpreter before any."""

import traceback
from typing import NamedTuple

import numpy as np

import lanecast as lc
from lanecast import interp, pipeline
from lanecast.api.kernel import Kernel
from lanecast.ir.verifier import verify
from lanecast.passes.inline import Assumptions, inline
from lanecast.runtime.arguments import Binder
from lanecast.runtime.choice import find_target, obstacle
from lanecast.runtime.compiled import compiling
from lanecast.runtime.grid import make_grid
from lanecast.runtime.interpreted import memories

from .arguments import Arguments
from .peer import PEER, run_on_peer


class Trial(NamedTuple):
    """How to compile a case. With `stages`, or where the target cannot run, the IR of each pass is run too."""

    target: str = "host"
    lanes: int | None = None
    checks: str = "bounds"
    stages: bool = False


class Finding(NamedTuple):
    """`where` is a pass or a target. Two findings of the same `kind` and place are probably one bug."""

    where: str
    kind: str
    detail: str = ""

    def __str__(self):
        return f"{self.where}: {self.kind}\n{self.detail}".rstrip()


class Outcome(NamedTuple):
    results: dict
    fault: Exception | None
    has_strayed: bool


def difference(expected, actual):
    for name, wanted in expected.items():
        if len(places := np.flatnonzero(wanted != actual[name])):
            first = places[0]
            return f"{name}[{first}] is {actual[name][first]:#x}, not {wanted[first]:#x}; {len(places)} lanes differ"
    return None


class Judge:
    def __init__(self, case):
        self.case = case
        self.definition = lc.Program(case.source).k._definition
        self.grid = make_grid(case.size, case.keywords.get("local_size"), case.keywords.get("global_offset"), None)
        with compiling():
            self.first = inline(self.definition.build(), Assumptions())
        self.expected = self.interpret(self.first)

    def interpret(self, kernel, tail=None):
        arguments = Arguments(self.case, tail)
        fault = interp.run(kernel, self.grid, memories(Binder(self.definition.signature).bind(arguments.values)))
        return Outcome(arguments.results(), fault and fault.error(self.grid.work_dim), arguments.has_strayed())

    def launch(self, trial):
        kernel = Kernel(self.definition, trial.target, pipeline.Recipe(trial.checks, lanes=trial.lanes))
        arguments, fault = Arguments(self.case), None
        try:
            kernel[self.case.size](*arguments.values, **self.case.keywords)
        except lc.BoundsError as error:
            fault = error
        return Outcome(arguments.results(), fault, arguments.has_strayed())

    def compare(self, where, actual):
        expected = [self.expected]
        if actual.has_strayed:
            return Finding(where, "wrote outside a buffer")
        if actual.fault:
            return None if self.expected.fault else Finding(where, "false fault", str(actual.fault))
        if self.expected.fault:
            # A load need not fault if its value makes no difference.
            expected = [self.interpret(self.first, tail) for tail in (0x00, 0xC7)]
            if any(outcome.fault or outcome.has_strayed for outcome in expected):
                return Finding(where, "missed fault", str(self.expected.fault))
        for outcome in expected:
            if detail := difference(outcome.results, actual.results):
                return Finding(where, "missed fault" if self.expected.fault else "wrong result", detail)
        return None

    def check_stages(self, trial):
        is_disjoint = not any(argument.alias for argument in self.case.arguments)
        assumptions = Assumptions(
            is_disjoint, True, self.grid.local_size if "local_size" in self.case.keywords else None
        )
        recipe, target = pipeline.Recipe(trial.checks, assumptions, trial.lanes), find_target(trial.target)
        with compiling():
            stages = list(pipeline.stages(self.definition.build(), target, recipe))
            for _, kernel in stages:
                verify(kernel)
        # The first two stages tell nothing new unless a later one is wrong.
        findings = (self.compare(name, self.interpret(kernel)) for name, kernel in stages[2 if trial.stages else -1 :])
        if not any(findings):
            return None
        return next(filter(None, (self.compare(name, self.interpret(kernel)) for name, kernel in stages)))

    def check(self, trial):
        if trial.target == PEER:
            return self.compare(PEER, Outcome(run_on_peer(self.case), None, False))
        if self.expected.fault:
            trial = trial._replace(checks="bounds")
        if obstacle(trial.target):
            return self.check_stages(trial)
        if trial.stages and (finding := self.check_stages(trial)):
            return finding
        finding = self.compare(trial.target, self.launch(trial))
        return finding and (self.check_stages(trial._replace(stages=True)) or finding)


def examine(case, trials):
    """Return the first trial that goes wrong and what was found, or None."""
    trial = trials[0]
    try:
        judge = Judge(case)
        for trial in trials:
            if finding := judge.check(trial):
                return trial, finding
    except lc.CompileError as error:
        return trial, Finding("front end", error.diagnostics[0].message, str(error))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return trial, Finding(frame.name, type(error).__name__, "".join(traceback.format_exception(error, limit=-5)))
    return None
