"""The parts of a profile that take more runs of the kernel."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..lazy import cached_property
from ..passes.profile.notes import Line
from ..runtime.cpu.profiler import Array, Output, Recording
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
    def powers(self) -> dict[str, Array]:
        """Of each output's signal, and of its noise."""
        noisy = {name: powers_of(output) for name, output in self.recording.outputs().items()}
        return {name: np.zeros(2) for name in self.recording.exact_outputs} | noisy

    @cached_property
    def noises(self) -> dict[tuple[Line, str], float]:
        """The power of what one line adds to one output."""
        lines, found = self.recording.noisy_lines, {}
        if len(lines) < 2:
            return {(line, name): noise for line in lines for name, (_, noise) in self.powers.items()}
        whole = self.recording.outputs()
        for line in lines:
            for name, (values, errors) in self.recording.outputs(only=line).items():
                found[line, name] = powers_of(Output(values, whole[name].errors - errors))[1]
        return found

    @cached_property
    def histograms(self) -> dict[Line, Counter[int]]:
        return self.recording.histograms()

    @cached_property
    def traces(self) -> dict[str, Trace]:
        return {name: Trace.of(output) for name, output in self.recording.outputs().items() if len(output.errors)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("powers", "noises", "histograms", "traces")}

    def __add__(self, other: Details) -> Details:
        """The sum keeps no recording, so its memory does not grow with the number of inputs."""
        total = object.__new__(Details)
        vars(total).update({name: added(own, getattr(other, name)) for name, own in self.__getstate__().items()})
        return total


def added(one: dict[Any, Any], other: dict[Any, Any]) -> dict[Any, Any]:
    return one | other | {key: one[key] + other[key] for key in one.keys() & other.keys()}
