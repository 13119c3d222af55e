"""Runs a kernel for another CPU under qemu-user, in a process of its own for each launch, or under wasmtime."""

from collections.abc import Sequence

from ...ir import Fault, Grid
from ...lazy import cached_property
from ...pipeline import Recipe
from ...targets import Target
from ..core.arguments import Plain
from ..core.compiled import measures_distances
from ..core.definition import Definition
from ..core.extents import FARTHEST_KIN
from ..core.runner import Runner
from . import qemu, wasm

_FARTHEST_IN_FIRMWARE = 1 << 22  # Bytes.


class Emulated(Runner):
    """`execute` runs a linked program on an arena."""

    def __init__(self, definition: Definition, target: Target, recipe: Recipe) -> None:
        super().__init__(definition, target, recipe)
        self.programs: dict[bytes, bytes] = {}
        self.machine = wasm if target.is_webassembly else qemu
        self.execute = self.machine.run

    @cached_property
    def _for_any_address(self) -> Runner:
        return Emulated(self.definition, self.target, self.recipe._replace(alignment=1))

    @cached_property
    def _farthest_kin(self) -> int:
        """Arrays that only happen to be near must not fill a microcontroller's memory with the gaps between them."""
        farthest = _FARTHEST_IN_FIRMWARE if self.target.is_microcontroller else FARTHEST_KIN
        return farthest if measures_distances(self.definition) else 0

    def run(self, grid: Grid, arguments: Sequence[Plain]) -> None:
        _, compiled = (self if self.is_aligned(arguments) else self._for_any_address).specialise(grid, arguments)
        self.written.update(compiled.written)
        if compiled.image not in self.programs:
            self.programs[compiled.image] = self.machine.link([compiled.image], self.target)
        arena = qemu.Arena(grid, grid.count(compiled.unit), arguments, compiled.scratch_bytes, self._farthest_kin)
        if words := self.execute(self.programs[compiled.image], self.target, arena, compiled.written):
            site, detail, extent, *work_item = words
            raise Fault(compiled.sites[site], detail, extent, tuple(work_item)).error(grid.work_dim)
