"""The measurements behind a profile. Most take more runs of the kernel."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..lazy import cached_property
from ..passes.profile.notes import Line
from ..runtime.cpu.profiler import Array, Output, Power, Recording, Tally
from .powers import powers_of

_POINTS_PLOTTED = 600


@dataclass(frozen=True)
class Trace:
    """The least and the greatest error in each run of an output's elements, as two rows."""

    ends: Array
    elements: int
    is_of_floats: bool

    @staticmethod
    def of(output: Output) -> Trace:
        ends = _resampled(
            np.broadcast_to(-output.errors, (2, count := len(output.errors))), min(count, _POINTS_PLOTTED)
        )
        return Trace(ends, count, output.values.dtype.kind == "f")

    def __add__(self, other: Trace) -> Trace:
        """Each keeps its share of the width."""
        total = self.elements + other.elements
        parts = [_resampled(each.ends, -(-4 * _POINTS_PLOTTED * each.elements // total)) for each in (self, other)]
        return Trace(_resampled(np.hstack(parts), _POINTS_PLOTTED), total, self.is_of_floats)


def _resampled(ends: Array, count: int) -> Array:
    starts = np.arange(count) * ends.shape[1] // count
    return np.array([np.fmin.reduceat(ends[0], starts), np.fmax.reduceat(ends[1], starts)])


class Details:
    """Each part is measured when it is first asked for."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    @cached_property
    def tallies(self) -> dict[Line, Tally]:
        return self.recording.tallies()

    @cached_property
    def _at_once(self) -> dict[str, Power] | None:
        return self.recording.powers()

    @cached_property
    def _outputs(self) -> dict[str, Output]:
        return self.recording.outputs()

    @cached_property
    def powers(self) -> dict[str, Array]:
        """Of the signal and of the noise of each output that any launch could put noise in."""
        if self._at_once is None:
            return {name: powers_of(output) for name, output in self._outputs.items()}
        return {name: np.array(power[:2]) for name, power in self._at_once.items()}

    @cached_property
    def ratios(self) -> dict[str, float]:
        _, noisy, exact = self.recording.noise
        return dict.fromkeys(exact, math.inf) | {x: _decibels(*self.powers[x]) for x in noisy if x in self.powers}

    @cached_property
    def noises(self) -> dict[tuple[Line, str], float]:
        """The power of what one line adds to one output."""
        if not self.recording.noise.noisy_outputs:
            return {}
        if self._at_once is not None:
            return {(line, name): x for name, power in self._at_once.items() for line, x in power.by_line.items()}
        tallies, found = self.tallies, {}
        lines = [line for line in self.recording.noise.lines if line in tallies and tallies[line].count]
        if len(lines) < 2:
            return {(line, name): noise for line in lines for name, (_, noise) in self.powers.items()}
        for line in lines:
            for name, (values, errors) in self.recording.outputs(only=line).items():
                with np.errstate(invalid="ignore", over="ignore"):
                    found[line, name] = powers_of(Output(values, self._outputs[name].errors - errors))[1]
        return found

    @cached_property
    def histograms(self) -> dict[Line, Counter[int]]:
        return self.recording.histograms()

    @cached_property
    def traces(self) -> dict[str, Trace]:
        return {name: Trace.of(output) for name, output in self._outputs.items() if len(output.errors)}

    def __getstate__(self) -> dict[str, Any]:
        names = "tallies", "powers", "ratios", "noises", "histograms", "traces"
        return {name: getattr(self, name) for name in names}

    def __add__(self, other: Details) -> Details:
        """The sum keeps no recording, so its memory does not grow with the number of inputs."""
        total = object.__new__(Details)
        vars(total).update({name: _added(own, getattr(other, name)) for name, own in self.__getstate__().items()})
        # An output has no ratio in a launch in which noise reached it only through operations on bits.
        names = [name for name in self.ratios if name in other.ratios]
        vars(total)["ratios"] = {x: _decibels(*total.powers[x]) if x in total.powers else math.inf for x in names}
        return total


def _decibels(signal: float, noise: float) -> float:
    if not noise:
        return math.inf
    return 10 * (math.log10(signal) - math.log10(noise)) if signal else -math.inf


def _added(one: dict[Any, Any], other: dict[Any, Any]) -> dict[Any, Any]:
    return one | other | {key: one[key] + other[key] for key in one.keys() & other.keys()}
