"""Lets the plans of a kernel that runs often take turns, and keeps the fastest. Results never depend on the plan.

Each launch that is timed is one that the user asked for, so nothing runs twice.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from typing import TYPE_CHECKING

from ...diagnostics import ArgumentValueError, CompileError, TargetError
from ...pipeline import Recipe
from ...targets import Target
from ...vectorise.plan.challengers import worth_timing
from ...vectorise.plan.plan import Wishes
from ..core.compiled import Compiled, code_key, compile_kernel, plans_to_time
from ..core.definition import Definition
from .threads import get_threads

if TYPE_CHECKING:
    from .in_process import InProcess

FOR_EVER = (1 << 63) - 1
CYCLES_PER_SECOND = 2e9  # This is low, since prices leave out the waits for memory.
_LEAST_CYCLES = 1 / 4  # Work-items that take less than this wait for memory, whatever their plan.
_LEAST_LAUNCHES, _LEAST_SECONDS = 8, 0.01  # Code that has run for less is not worth more compiling.
_SHORTEST_LAUNCH = 10e-6  # Seconds. A shorter one is mostly the cost of launching.
_WORST_DELAY = 0.01
_ROUNDS, _LAUNCHES_IN_A_TURN = 5, 5
_LEAST_GAIN, _HOPELESS = 1.03, 4

_winners: dict[object, Recipe] = {}


def winner_of(definition: Definition, target: Target, recipe: Recipe) -> Recipe | None:
    """Return what has won the contest of some code in this process, if it has had one."""
    return _winners.get(code_key(definition, target, recipe))


def _is_allowed() -> bool:
    text = os.environ.get("LANECAST_TIME_PLANS", "").strip()
    if text not in ("", "0", "1"):
        raise ArgumentValueError(f"LANECAST_TIME_PLANS must be 0 or 1, not {text!r}")
    return text != "0"


class Contest:
    """Says which code each launch on one range is to run. At the start that is the `favourite`, which prices chose.

    Launches may differ in their work, so a challenger must be faster in every round. One round is forgiven,
    since new code starts cold and the machine may be busy.
    """

    def __init__(self, runner: InProcess, favourite: Recipe, compiled: Compiled, items: int) -> None:
        self.runner, self.favourite, self.entrants = runner, favourite, {favourite: compiled}
        is_free = runner.times_plans and not favourite.wishes.overrules
        self.is_open = is_free and compiled.cycles >= _LEAST_CYCLES and _is_allowed()
        self._expected_seconds = compiled.cycles * items / CYCLES_PER_SECOND / get_threads()
        self._key = code_key(runner.definition, runner.target, favourite)
        self._seen: list[float] = []
        self._times: dict[Recipe, list[float]] = {}

    @property
    def least_seconds(self) -> float:
        """What a launch is sure to take. One timing alone may be mostly page faults, or another process's turn."""
        return min(self._seen) - _WORST_DELAY * (len(self._seen) == 1)

    @property
    def is_due(self) -> bool:
        """Whether the code has run for long enough to be worth more compiling."""
        return self.is_open and len(self._seen) == 2 and not sys.is_finalizing()

    def next(self) -> tuple[Recipe, Compiled]:
        """Return the code for the next launch."""
        if self.is_open and not sys.is_finalizing():
            # A challenger's private arrays may pass their limit, and a process that is ending can compile nothing.
            with suppress(CompileError, TargetError):
                recipe = _winners.get(self._key) or self._whose_turn()
                return recipe, self._loaded(recipe)
        self.is_open = False
        return self.favourite, self.entrants[self.favourite]

    def record(self, recipe: Recipe, seconds: float) -> int:
        """Take note of a launch, and return how many more may run that code before `next` is asked again."""
        self._seen = [*self._seen, seconds][:2]
        if not self.is_open:
            return FOR_EVER
        if winner := _winners.get(self._key):
            return FOR_EVER if winner == recipe else 0
        if not self._times:
            return self._launches_to_wait(seconds)
        self._times.get(recipe, []).append(seconds)
        self._judge()
        return 0

    def _launches_to_wait(self, seconds: float) -> int:
        """The first launch is slower than the rest, so a later one tells how long the wait is."""
        if len(self._seen) == 1:
            return _LEAST_LAUNCHES - 2
        if seconds < _SHORTEST_LAUNCH:
            self.is_open = False
            return FOR_EVER
        return max(int(_LEAST_SECONDS / seconds) - _LEAST_LAUNCHES, 0)

    def _whose_turn(self) -> Recipe:
        if len(self._seen) < 2:
            return self.favourite
        times = self._times = self._times or {each: [] for each in (self.favourite, *self._challengers())}
        return min(times, key=lambda each: len(times[each]) // _LAUNCHES_IN_A_TURN)

    def _loaded(self, recipe: Recipe) -> Compiled:
        if recipe not in self.entrants:
            compiled = compile_kernel(self.runner.definition, self.runner.target, recipe)
            self.runner.load(recipe, compiled)
            self.entrants[recipe] = compiled
        return self.entrants[recipe]

    def _challengers(self) -> Iterator[Recipe]:
        """A challenger that finds no interior is simply slow, and must not make the kernel be planned again."""
        runner, favourite, assumptions = self.runner, self.favourite, self.favourite.assumptions
        assumptions = assumptions._replace(shape=assumptions.shape._replace(counts_misses=False))
        found = plans_to_time(runner.definition, runner.target, favourite, self.entrants[favourite])
        for _, plans in worth_timing(found, self.least_seconds / self._expected_seconds):
            self._loaded(recipe := favourite._replace(assumptions=assumptions, wishes=Wishes(plans)))
            yield recipe

    def _judge(self) -> None:
        times = self._times
        rounds = min(map(len, times.values())) // _LAUNCHES_IN_A_TURN
        turns = [slice(n * _LAUNCHES_IN_A_TURN, (n + 1) * _LAUNCHES_IN_A_TURN) for n in range(rounds)]
        usual = times[self.favourite]
        ahead = {
            recipe: own
            for recipe, own in times.items()
            if own is not usual and sum(_LEAST_GAIN * median(own[turn]) > median(usual[turn]) for turn in turns) <= 1
            if len(own) < 2 or min(own) < _HOPELESS * median(usual)
        }
        self._times = {self.favourite: usual} | ahead
        if not ahead or rounds >= _ROUNDS:
            _winners.setdefault(self._key, min(ahead, key=lambda each: median(ahead[each]), default=self.favourite))
