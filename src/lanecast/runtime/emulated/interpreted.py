"""Runs a kernel in the reference interpreter, as the front end made it."""

from collections.abc import Sequence

from ... import interp, pipeline
from ...diagnostics import error
from ...ir import Grid, Kernel, walk
from ...lazy import cached_property
from ..core.arguments import Plain
from ..core.compiled import compiling, written_parameters
from ..core.float_mode import exact_floats
from ..core.runner import Runner


def memories(arguments: Sequence[Plain]) -> list[memoryview]:
    return [memoryview(bytes(x) if isinstance(x, int | bytes) else x.data) for x in arguments]


class Interpreted(Runner):
    @cached_property
    def _stages(self) -> tuple[Kernel, tuple[int, ...]]:
        with compiling():
            kernel = self.definition.build()
            inlined = pipeline.run(kernel, self.target, self.recipe, until="inline")
            if call := next((op for op in walk(inlined.function.body) if op.name == "intrinsic"), None):
                raise error("intrinsic", call.span, f"the interpreter cannot run '{call.attr.name}'", "name its target")
            written = written_parameters(pipeline.run(kernel, self.target, self.recipe, until="optimise"))
            return inlined, written

    @exact_floats()
    def run(self, grid: Grid, arguments: Sequence[Plain]) -> None:
        kernel, written = self._stages
        self.written.update(written)
        self.binder.check_writable(arguments, written)
        if fault := interp.run(kernel, grid, memories(arguments)):
            raise fault.error(grid.work_dim)
