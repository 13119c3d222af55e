"""Lets the plans of a kernel that runs often take turns, and keeps the fastest. Results never depend on the plan.

Each launch that is timed is one that the user asked for, so nothing runs twice.
"""

import os
from statistics import median

from ...diagnostics import ArgumentValueError, CompileError
from ...pipeline import Recipe
from ...targets import Target
from ...vectorise.plan.challengers import worth_timing
from ...vectorise.plan.plan import Wishes
from ..core.compiled import Compiled, compile_kernel, plans_to_time
from ..core.definition import Definition
from .threads import get_threads

FOR_EVER = (1 << 63) - 1
CYCLES_PER_SECOND = 2e9  # This is low, since prices leave out the waits for memory.
_LEAST_CYCLES = 1  # Work-items that take less than this wait for memory, whatever their plan.
_LEAST_LAUNCHES, _LEAST_SECONDS = 8, 0.01  # Code that has run for less is not worth more compiling.
_SHORTEST_LAUNCH = 10e-6  # Seconds. A shorter one is mostly the cost of launching.
_WORST_DELAY = 0.01
_ROUNDS, _LAUNCHES_IN_A_TURN = 5, 5
_LEAST_GAIN, _HOPELESS = 1.03, 4

_winners: dict[object, Recipe] = {}


def _key(definition: Definition, target: Target, recipe: Recipe) -> object:
    return definition.key, definition.signature.name, target.fingerprint, recipe


def winner_of(definition: Definition, target: Target, recipe: Recipe) -> Recipe | None:
    """Return what has won the contest of some code in this process, if it has had one."""
    return _winners.get(_key(definition, target, recipe))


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

    def __init__(
        self, definition: Definition, target: Target, favourite: Recipe, compiled: Compiled, items: int, is_open: bool
    ) -> None:
        self.definition, self.target, self.favourite = definition, target, favourite
        self.is_open = is_open and compiled.cycles >= _LEAST_CYCLES and _is_allowed()
        self.expected_seconds = compiled.cycles * items / CYCLES_PER_SECOND / get_threads()
        self.entrants = {favourite: compiled}
        self._key = _key(definition, target, favourite)
        self._seen: list[float] = []
        self._times: dict[Recipe, list[float]] = {}

    @property
    def least_seconds(self) -> float:
        """What a launch is sure to take. One timing alone may be mostly page faults, or another process's turn."""
        return min(self._seen) - _WORST_DELAY * (len(self._seen) == 1)

    def next(self) -> tuple[Recipe, Compiled]:
        """Return the code for the next launch."""
        recipe = _winners.get(self._key) if self.is_open else self.favourite
        if not recipe and len(self._seen) >= 2:
            times = self._times = self._times or {each: [] for each in (self.favourite, *self._challengers())}
            recipe = min(times, key=lambda each: len(times[each]) // _LAUNCHES_IN_A_TURN)
        recipe = recipe or self.favourite
        return recipe, self._compiled(recipe)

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

    def _compiled(self, recipe: Recipe) -> Compiled:
        if recipe not in self.entrants:
            self.entrants[recipe] = compile_kernel(self.definition, self.target, recipe)
        return self.entrants[recipe]

    def _challengers(self) -> list[Recipe]:
        """A challenger that finds no interior is simply slow, and must not make the kernel be planned again."""
        assumptions, found = self.favourite.assumptions, []
        assumptions = assumptions._replace(shape=assumptions.shape._replace(counts_misses=False))
        surprise = self.least_seconds / self.expected_seconds
        for _, plans in worth_timing(plans_to_time(self.definition, self.target, self.favourite), surprise):
            recipe = self.favourite._replace(assumptions=assumptions, wishes=Wishes(plans))
            try:
                self._compiled(recipe)
            except CompileError:
                continue  # With more lanes, private arrays may pass their limit.
            found.append(recipe)
        return found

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
