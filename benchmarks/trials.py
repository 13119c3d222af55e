"""A trial is a kernel with the arguments of one launch. It can be launched, checked and timed.

    for trial in trials.in_folder(trials.WIDE):  # or trials.at_size("cache")
        kernel = lc.Program(trial.source)[trial.name]
        times, wrong = trial.race({"default": trial.bind(kernel), "unchecked": trial.lanecast(checks="none")}, 0.3)

A folder has the form of `wide/`: each `kernels/NAME.cl` holds a kernel NAME, and `cases.py` has a function NAME that
takes a random generator and returns its `Case`.
"""

import runpy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import timing
import workloads
from timing import Label, Launch
from wide.cases import Case

import lanecast as lc

WIDE = Path(__file__).parent / "wide"


def aligned(array: np.ndarray, past: int = 0) -> np.ndarray:
    """Return a copy that starts `past` bytes after a multiple of 128. OpenCL needs 0 to use an array in place."""
    room = np.empty(array.nbytes + 128, np.uint8)
    copy = room[(past - room.ctypes.data) % 128 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def agree(found: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    """Compare integers exactly, and floats within a share of the largest expected value."""
    if found.dtype.names:
        return all(agree(found[field], expected[field], tolerance) for field in found.dtype.names)
    if found.dtype.kind == "f":
        return bool(np.abs(found - expected).max() <= tolerance * np.abs(expected).max())
    return np.array_equal(found, expected)


class Trial(ABC):
    """What both kinds of trial can do. They differ in how they know the right result."""

    def __init__(self, name: str, source: str, case: Case) -> None:
        self.name, self.source, self.case = name, source, case

    @abstractmethod
    def reset(self) -> None:
        """Undo what a launch has written."""

    @abstractmethod
    def is_right(self, launch: Launch) -> bool:
        """Run a launch on fresh arrays, and return whether it gave the right result."""

    def arguments(self) -> list[Any]:
        """Return the arguments as lanecast takes them."""
        return [
            lc.image(arg) if index in self.case.images else lc.local(len(arg)) if isinstance(arg, bytearray) else arg
            for index, arg in enumerate(self.case.args)
        ]

    def bind(self, kernel: lc.Kernel) -> Launch:
        """Return a launch of a lanecast kernel as a user writes it, with every argument passed each time."""
        grid, args, local = self.case.grid, self.arguments(), self.case.local
        if local:
            return lambda: kernel[grid](*args, local_size=local)
        return lambda: kernel[grid](*args)

    def lanecast(self, **settings: str) -> Launch:
        """Return a launch of the source, in a new `lc.Program` with these settings."""
        return self.bind(lc.Program(self.source, **settings)[self.name])

    def prepare(self) -> None:
        """Give a kernel that works in place its input again, since its time may depend on the data."""
        if self.case.in_place:
            self.reset()

    def race(self, launches: Mapping[Label, Launch], seconds: float) -> tuple[dict[Label, float], list[Label]]:
        """Return each launch's best time in about `seconds`, and the labels of those that gave a wrong result."""
        right_at_first = {label: self.is_right(launch) for label, launch in launches.items()}
        times = timing.in_turns(launches, seconds, self.prepare)
        # A launch that has been repeated may take another path than the first, so it is checked again.
        return times, [label for label in launches if not (right_at_first[label] and self.is_right(launches[label]))]


class WorkloadTrial(Trial):
    """One of `workloads`, which NumPy gives the result of."""

    def __init__(self, name: str, source: str, workload: workloads.Case) -> None:
        super().__init__(name, source, Case(workload.global_size, list(workload.args), workload.local_size))
        self.workload = workload

    def reset(self) -> None:
        self.workload.out[...] = 77

    def is_right(self, launch: Launch) -> bool:
        self.reset()
        launch()
        return not self.workload.mismatches()


class FolderTrial(Trial):
    """A kernel from a folder, whose result comes from a reference launch.

    `expect` sets that launch, and a peer's is best. Without one it is lanecast's with `checks="all"`, which is
    compiled apart from the code that is timed.
    """

    def __init__(self, name: str, source: str, case: Case) -> None:
        args = [aligned(arg) if isinstance(arg, np.ndarray) else arg for arg in case.args]
        super().__init__(name, source, replace(case, args=args))
        self._arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        self._saved = [(array, array.copy()) for array in self._arrays]
        self._written = self._saved
        self._expected: list[np.ndarray] = []

    def expect(self, reference: Launch) -> None:
        """Take what this launch gives as the right result."""
        _restore(self._saved)
        reference()
        self._expected = [array.copy() for array in self._arrays]
        self._written = [(array, saved) for array, saved in self._saved if array.tobytes() != saved.tobytes()]
        if not self._written:
            raise SystemExit(f"{self.name}: the reference launch changed no array, so there is nothing to check")

    def reset(self) -> None:
        _restore(self._written)

    def is_right(self, launch: Launch) -> bool:
        if not self._expected:
            self.expect(self.lanecast(checks="all"))
        _restore(self._saved)
        launch()
        return all(agree(*pair, self.case.tolerance) for pair in zip(self._arrays, self._expected, strict=True))


def _restore(pairs: list[tuple[np.ndarray, np.ndarray]]) -> None:
    for array, saved in pairs:
        array.view(np.uint8)[...] = saved.view(np.uint8)  # NumPy would copy structs a field at a time.


def names_in(folder: Path) -> list[str]:
    """Return the names of a folder's kernels."""
    return sorted(path.stem for path in folder.glob("kernels/*.cl"))


def in_folder(folder: Path, only: Collection[str] = ()) -> Iterator[FolderTrial]:
    """Yield a trial for each kernel of a folder, or for those that `only` names."""
    cases = runpy.run_path(str(folder / "cases.py"))
    for name in names_in(folder):
        if name in only or not only:
            source = (folder / "kernels" / f"{name}.cl").read_text(encoding="utf-8")
            yield FolderTrial(name, source, cases[name](np.random.default_rng(1)))


def at_size(size: str, only: Collection[str] = ()) -> Iterator[WorkloadTrial]:
    """Yield a trial for each workload at one of `workloads.SIZES`, or for those that `only` names."""
    for name in workloads.NAMES + workloads.MORE_NAMES:
        if name in only or not only:
            yield WorkloadTrial(name, workloads.source(name), workloads.make(name, size))
