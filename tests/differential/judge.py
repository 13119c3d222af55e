"""Holds each target, and the interpreter after each pass, against the interpreter before any."""

import traceback
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple
from unittest import mock

import numpy as np
from emulators import simulated_gpu
from support.python_sources import module

import lanecast as lc
from lanecast import interp, pipeline
from lanecast.api.adapted import AdaptedKernel
from lanecast.api.kernel import Kernel
from lanecast.interp.machine import Faulted, Machine
from lanecast.ir import nodes
from lanecast.ir.verifier import verify
from lanecast.passes.inline import SMALL_RANGE, Assumptions, Shape
from lanecast.runtime.choice import find_target, obstacle
from lanecast.runtime.core.arguments import Binder
from lanecast.runtime.core.compiled import compiling
from lanecast.runtime.core.grid import make_grid
from lanecast.runtime.cpu import in_process
from lanecast.runtime.emulated.interpreted import memories
from lanecast.vectorise.plan.plan import Wishes

from .arguments import Arguments
from .peer import PEER, run_on_peer

_AS_IF_LARGE = {"_CYCLES_BETWEEN_SIGNALS": 100, "_CYCLES_PER_THREAD": 1}
_THREADS = 3


class Trial(NamedTuple):
    """How to compile a case. With `stages`, or where the target cannot run, the IR of each pass is run too.

    Large launches are too slow to interpret, so a small one is treated like them: the `hints` go into the
    `Assumptions`, and with `is_large` the code is made for the values of the arguments and is run in short chunks on
    several threads. With `is_second`, a launch with other values comes first. With a `seed`, each plan is drawn at
    random from the legal ones.
    """

    target: str = "host"
    lanes: int | None = None
    checks: str = "bounds"
    stages: bool = False
    hints: tuple[int, Shape] = (0, Shape())
    is_large: bool = False
    is_second: bool = False
    seed: int | None = None

    @property
    def wishes(self):
        return Wishes(lanes=self.lanes, seed=self.seed)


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
    has_strayed: bool = False
    stored: frozenset = frozenset()


class Reference(NamedTuple):
    """`faults` has the first line of every error that would be true. Those of loads alone need not be raised."""

    results: dict
    faults: dict[str, None]
    must_fault: bool
    stored: frozenset


def _headline(error):
    return str(error).partition("\n")[0]


def _enduring(fill, faults):
    """Return a machine that notes each fault and goes on. Bytes outside a buffer read as `fill`."""

    class Enduring(Machine):
        def _bytes(self, op, number, offset, type):
            with suppress(Faulted):
                return super()._bytes(op, number, offset, type)
            # A pass may narrow the access to any of its bytes.
            memory, data = self._memory(self._buffer(number)), bytearray([fill]) * type.size
            for at in range(offset, offset + type.size):
                if 0 <= at < len(memory):
                    data[at - offset] = memory[at]
                    continue
                try:
                    super()._bytes(op, number, at, type)
                except Faulted as faulted:
                    faults.append((op.name, faulted.fault))
            return memoryview(data)

        def _require(self, op, *operands):
            try:
                super()._require(op, *operands)
            except Faulted as faulted:
                faults.append((op.name, faulted.fault))

    return Enduring


@contextmanager
def _as_if_large():
    threads = lc.get_threads()
    lc.set_threads(_THREADS)
    try:
        with mock.patch.multiple(in_process, **_AS_IF_LARGE):
            yield
    finally:
        lc.set_threads(threads)


def _watching(machine, stored):
    """Return a machine that notes the bytes of arrays that it stores to."""

    class Watching(machine):
        def _bytes(self, op, number, offset, type):
            if "store" in op.name and (buffer := self._buffer(number)).space == "global":
                stored.update((buffer.name, at) for at in range(offset, offset + type.size))
            return super()._bytes(op, number, offset, type)

    return Watching


def difference(expected, actual):
    for name, wanted in expected.items():
        if len(places := np.flatnonzero(wanted != actual[name])):
            first = places[0]
            return f"{name}[{first}] is {actual[name][first]:#x}, not {wanted[first]:#x}; {len(places)} lanes differ"
    return None


class Judge:
    def __init__(self, case):
        self.case, self.arguments, self.references = case, Arguments(case), {}
        self.grid = make_grid(case.size, case.keywords.get("local_size"), case.keywords.get("global_offset"), None)
        self.kernel = lc.kernel(module(case.source)["k"]) if case.is_python else lc.Program(case.source).k
        if case.is_python:
            self.definition = self.kernel._variant_for(self.arguments.afresh()).definition
        elif isinstance(self.kernel, AdaptedKernel):
            self.definition = self.kernel._variant(self.kernel._expand(self.arguments.afresh())[0])._definition
        else:
            self.definition = self.kernel._definition

    def values(self):
        values = self.arguments.afresh()
        return self.kernel._expand(values)[1] if isinstance(self.kernel, AdaptedKernel) else values

    def outcome(self, fault):
        return Outcome(self.arguments.results(), fault, self.arguments.has_strayed())

    def interpret(self, kernel, machine=Machine):
        with mock.patch.object(interp.launch, "Machine", _watching(machine, stored := set())):
            fault = interp.run(kernel, self.grid, memories(Binder(self.definition.signature).bind(self.values())))
        return self.outcome(fault and fault.error(self.grid.work_dim))._replace(stored=frozenset(stored))

    def reference(self, checks="bounds", fill=0):
        if (checks, fill) not in self.references:
            with compiling():
                first = pipeline.run(self.definition.build(), find_target("host"), pipeline.Recipe(checks), "inline")
            outcome = self.interpret(first, _enduring(fill, faults := []))
            lines = dict.fromkeys(_headline(fault.error(self.grid.work_dim)) for _, fault in dict.fromkeys(faults))
            must_fault = any(name != "load" for name, _ in faults)
            self.references[checks, fill] = Reference(outcome.results, lines, must_fault, outcome.stored)
        return self.references[checks, fill]

    def launch(self, trial):
        kernel = Kernel(self.definition, trial.target, pipeline.Recipe(trial.checks, wishes=trial.wishes))
        kernel._runner.hints, kernel._runner.is_large = lambda *_: trial.hints, lambda *_: trial.is_large
        with _as_if_large() if trial.is_large else nullcontext():
            if trial.is_second and trial.checks != "none":
                self.outcome_of(kernel, [type(x)(1) if isinstance(x, int | np.integer) else x for x in self.values()])
            return self.outcome_of(kernel, self.values())

    def outcome_of(self, kernel, values):
        try:
            kernel[self.case.size](*values, **self.case.keywords)
        except (lc.BoundsError, lc.CheckError) as error:
            return self.outcome(error)
        return self.outcome(None)

    def compare(self, where, actual, checks):
        checks = "all" if checks == "all" else "bounds"
        expected = self.reference(checks)
        first = next(iter(expected.faults), "")
        if claims := self.arguments.false_claims(expected.results):
            return Finding("front end", "false claim", claims[0])
        if actual.has_strayed:
            return Finding(where, "wrote outside a buffer")
        if actual.fault:
            if _headline(actual.fault) in expected.faults:
                return None
            return Finding(where, "wrong report" if first else "false fault", f"{actual.fault}\n{first}")
        if expected.must_fault:
            return Finding(where, "missed fault", first)
        if invented := actual.stored - expected.stored:
            # Even the value that was there is a wrong one, if another thread stores meanwhile.
            return Finding(where, "invented store", "{}, byte {}".format(*min(invented)))
        # The checks must not change the results. A load need not fault if its value makes no difference.
        for fill in (0, 0xC7) if first else (0,):
            if detail := difference(self.reference("bounds", fill).results, actual.results):
                return Finding(where, "missed fault" if first else "wrong result", f"{detail}\n{first}")
        return None

    def check_stages(self, trial):
        is_disjoint = not any(argument.alias for argument in self.case.arguments)
        is_small = self.grid.global_offset[0] + self.grid.global_size[0] < SMALL_RANGE
        local_size = self.grid.local_size if "local_size" in self.case.keywords else None
        assumptions = Assumptions(is_disjoint, is_small, local_size, *trial.hints)
        recipe, target = pipeline.Recipe(trial.checks, assumptions, trial.wishes), find_target(trial.target)
        with compiling():
            stages = list(pipeline.stages(self.definition.build(), target, recipe))
            for _, kernel in stages:
                verify(kernel)

        def findings(some):
            return filter(None, (self.compare(name, self.interpret(kernel), trial.checks) for name, kernel in some))

        # The first two stages tell nothing new unless a later one is wrong.
        return next(findings(stages)) if any(findings(stages[2 if trial.stages else -1 :])) else None

    def check(self, trial):
        if trial.target == PEER:
            run_on_peer(self.case, self.arguments.afresh())
            return self.compare(PEER, self.outcome(None), "bounds")
        if trial.checks == "none" and self.reference().faults:
            trial = trial._replace(checks="bounds")
        if obstacle(trial.target):
            return self.check_stages(trial)
        if trial.stages and (finding := self.check_stages(trial)):
            return finding
        finding = self.compare(trial.target, self.launch(trial), trial.checks)
        return finding and (self.check_stages(trial._replace(stages=True)) or finding)


def _spoilt_constant():
    """All kernels share the constants, so a pass that gives one another range misleads every later compile."""
    for op in list(nodes._constants.values()):
        if op.range != (true := (min(op.attr), max(op.attr))):
            detail, op.range = f"{op.type}{op.attr} has the range {op.range}", true
            return Finding("a pass", "changed a constant", detail)
    return None


def examine(case, trials):
    """Return the first trial that goes wrong and what was found, or None."""
    trial = trials[0]
    try:
        judge = Judge(case)
        for trial in trials:
            with simulated_gpu.standing_in(trial.target):
                finding = judge.check(trial)
            if finding := finding or _spoilt_constant():
                return trial, finding
    except lc.CompileError as error:
        return trial, Finding("front end", error.diagnostics[0].message, str(error))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return trial, Finding(frame.name, type(error).__name__, "".join(traceback.format_exception(error, limit=-5)))
    return None
