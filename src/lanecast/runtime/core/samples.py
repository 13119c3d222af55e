"""A launch that is described and not run, so that its code can be listed or exported for any target."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ... import pipeline
from ...ir import Grid
from ...lazy import lock
from ...llvm import backend
from ...llvm.gpu_kernel import WIDEST_ACCESS
from ...passes.inline import Assumptions, Promise
from ...pipeline import Recipe
from ...targets import Target, runs_natively
from ...vectorise.threads.survey import Findings
from .arguments import Plain, overlaps
from .compiled import compiling, surveyed, written_parameters
from .definition import Definition, Signature
from .runner import Runner
from .settling import Settler, Value, values_of


class _Rehearsal(Runner):
    """Makes a launch's decisions as any runner does, also for a target that cannot run here."""

    def run(self, grid: Grid, arguments: Sequence[Plain]) -> NoReturn:
        raise AssertionError("a rehearsal runs nothing")


class Sample(NamedTuple):
    """All that a launch tells the compiler. It keeps none of the arrays, and is the same for every target."""

    grid: Grid
    disjoint: bool
    promises: tuple[Promise, ...]
    is_large: bool
    empty_arrays: tuple[int, ...]
    is_aligned: bool
    alignment_on_a_gpu: int
    values: tuple[Value, ...]

    def recipe(self, definition: Definition, target: Target, general: Recipe) -> Recipe:
        """Return what this launch would be compiled with, if it were the kernel's first."""
        assumptions = _Rehearsal(definition, target, general).assume(
            self.grid, self.disjoint, self.promises, self.is_large
        )
        if target.gpu:
            recipe = general._replace(assumptions=assumptions, alignment=self.alignment_on_a_gpu)
            settler = Settler(surveyed(definition, target, recipe)[0])
            findings = all(self.grid.global_size) and settler.findings(self.grid, self.values, recipe.wishes)
            return recipe._replace(findings=findings) if isinstance(findings, Findings) else recipe
        takes_any_address = not self.is_aligned and not runs_natively(target, backend.this_cpu())
        return general._replace(assumptions=assumptions, alignment=1 if takes_any_address else general.alignment)

    def built_in(self, signature: Signature) -> Iterator[Promise]:
        """Yield what a Python kernel's IR for arrays in C order may take for granted: channels, and `None`."""
        for index, parameter in enumerate(signature.parameters):
            if parameter.layout and parameter.layout.channels:
                yield index + parameter.layout.rank, parameter.layout.channels, parameter.layout.channels
            if parameter.layout and index in self.empty_arrays:
                yield index, 0, 0


def take_sample(
    definition: Definition, target: Target, recipe: Recipe, range_: Any, arguments: Sequence[Any], keywords: Any
) -> Sample:
    """Check a launch as the target would, and describe it."""
    with lock:
        from .device_arrays import StandIns, merged, moved, packed

    runner, stand_ins = _Rehearsal(definition, target, recipe), StandIns(arguments if target.gpu else ())
    grid, plain = runner.check(range_, *(stand_ins.arguments or arguments), **keywords)
    promises, disjoint = runner.promises_for(grid, plain), not overlaps(plain, range(len(plain)))
    is_large = runner.is_large(grid, plain)
    if not disjoint:
        with compiling():
            settings = recipe._replace(assumptions=runner.assume(grid, False, promises, is_large))
            written = written_parameters(pipeline.run(definition.build(), target, settings, until="optimise"))
        disjoint = not overlaps(plain, written)
    arrays = [x for x in plain if isinstance(x, np.ndarray) and x.size]
    runs = merged((x.ctypes.data, x.ctypes.data + x.nbytes) for x in arrays if not stand_ins.address(x))
    addresses = [stand_ins.address(x) or moved(x.ctypes.data, runs, packed(runs)[0]) or 0 for x in arrays]
    empty = tuple([index for index, x in enumerate(plain) if isinstance(x, np.ndarray) and not x.size])
    alignments = runner.is_aligned(plain), math.gcd(WIDEST_ACCESS, *addresses)
    return Sample(grid, disjoint, promises, is_large, empty, *alignments, tuple(values_of(plain)))


def describe(assumptions: Assumptions, signature: Signature) -> Iterator[str]:
    """Say what the code for a launch relies on."""
    yield "no written buffer overlaps another" if assumptions.disjoint else "buffers may overlap"
    if assumptions.local_size:
        yield f"the local size is {assumptions.local_size}"
    for parameter in signature.parameters:
        if parameter.layout and parameter.layout.channels:
            yield f"the last axis of '{parameter.name}' has {parameter.layout.channels} elements"
        elif parameter.layout and not parameter.layout.dense:
            yield f"'{parameter.name}' is not in C order"
    for index, low, high in assumptions.promises:
        parameter, values = signature.parameters[index], str(low) if low == high else f"from {low} to {high}"
        yield f"'{parameter.name}' has {values} bytes" if parameter.space else f"'{parameter.name}' is {values}"
