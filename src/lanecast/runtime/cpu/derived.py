"""Runs, in this process, a kernel that was made from the user's in order to study it."""

from collections.abc import Sequence
from functools import partial

from ... import ir, targets
from ...ir import Grid
from ...lazy import cached_property
from ...llvm import backend
from ...passes import uneven_groups
from ...pipeline import Recipe
from ..core import cache
from ..core.arguments import Plain
from ..core.definition import Definition, Parameter, Signature
from .in_process import InProcess


class Derived:
    """`kernel` has the parameters of the `original`, and then its own. `how` must change whenever its code would."""

    def __init__(
        self,
        original: Definition,
        kernel: ir.Kernel,
        how: object,
        recipe: Recipe,
        runner: type[InProcess] = InProcess,
    ) -> None:
        self.original, self.kernel, self.how = original, kernel, how
        self.make_runner = partial(runner, target=targets.for_cpu(backend.this_cpu()), recipe=recipe)

    def _runner(self, kernel: ir.Kernel) -> InProcess:
        given = self.original.signature.parameters
        parameters = *given, *map(Parameter.of, kernel.parameters[len(given) :])
        key = cache.digest(self.original.key, self.how, len(parameters))
        signature = Signature(kernel.name, parameters, kernel.local_size)
        runner = self.make_runner(Definition(signature, key, lambda: kernel))
        runner.times_plans = False
        return runner

    @cached_property
    def _whole(self) -> InProcess:
        return self._runner(self.kernel)

    @cached_property
    def _in_parts(self) -> InProcess:
        return self._runner(uneven_groups.for_a_part(self.kernel))

    def run(self, grid: Grid, arguments: Sequence[Plain]) -> None:
        if setup := self._whole.setups.get(grid) or (grid.is_even and self._whole.setup(grid)):
            return setup.run(*arguments)
        for part, facts in uneven_groups.parts(grid):
            self._in_parts.run(part, [*arguments, *map(word, facts)])


def word(value: int) -> bytes:
    return value.to_bytes(8, "little", signed=True)
