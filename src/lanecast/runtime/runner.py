"""What all ways of running a kernel share: checking the call, and choosing a specialisation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..diagnostics import ArgumentTypeError
from ..ir import Grid
from ..lazy import cached_property
from ..passes.inline import SMALL_RANGE, Assumptions, Promise
from ..pipeline import Recipe
from ..targets import Target
from .arguments import Binder, Plain, overlaps
from .compiled import Compiled, compile_kernel, uses_groups
from .definition import Definition
from .grid import make_grid

Launch = Callable[..., None]


class Runner(ABC):
    def __init__(self, definition: Definition, target: Target, recipe: Recipe) -> None:
        self.definition, self.target, self.recipe = definition, target, recipe
        self.binder = Binder(definition.signature)
        self.variants: dict[Assumptions, Compiled] = {}
        self.written: set[int] = set()

    @abstractmethod
    def run(self, grid: Grid, arguments: Sequence[Plain]) -> None:
        """Run on a range that is not empty."""

    def launcher(self, range_: Any) -> Launch:
        """Return what `kernel[range_]` is."""
        make_grid(range_, None, None, None)
        return partial(self.launch, range_)

    def shortcut(self, range_: Any, otherwise: Launch) -> Launch:
        """Return a launch that runs what it can take quickly, and passes any other call on."""
        return otherwise

    def launch(self, range_: Any, /, *arguments: Any, **keywords: Any) -> None:
        grid, plain = self.check(range_, *arguments, **keywords)
        if all(grid.global_size):
            self.run(grid, plain)

    def check(
        self, range_: Any, /, *arguments: Any, local_size: Any = None, global_offset: Any = None, **others: Any
    ) -> tuple[Grid, list[Plain]]:
        if others:
            message = "kernel arguments are positional; the keywords are local_size and global_offset"
            raise ArgumentTypeError(
                f"{self.definition.signature.name}: unexpected keyword '{next(iter(others))}': {message}"
            )
        grid = make_grid(range_, local_size, global_offset, self.definition.signature.local_size)
        return grid, self.binder.bind(arguments)

    @cached_property
    def _uses_groups(self) -> bool:
        return uses_groups(self.definition)

    def row_hints(self, grid: Grid) -> tuple[int, int]:
        """Return `row_at_least` and `row_lanes` of the `Assumptions`."""
        return 0, 0

    def specialise(
        self, grid: Grid, arguments: Sequence[Plain], promises: tuple[Promise, ...] = ()
    ) -> tuple[Assumptions, Compiled]:
        """Return the code for a launch, once the arguments are known to suit it."""
        is_small = all(
            size + offset < SMALL_RANGE for size, offset in zip(grid.global_size, grid.global_offset, strict=True)
        )
        local_size = grid.local_size if self._uses_groups else None
        assumptions = Assumptions(True, is_small, local_size, *self.row_hints(grid), promises)
        if not self.variants:
            # Only compiling tells which buffers are written. A good guess saves compiling twice.
            suspects = [index for index, p in enumerate(self.definition.signature.parameters) if not p.read_only]
            self._variant(assumptions._replace(disjoint=not overlaps(arguments, suspects)))
        while True:
            written = set(self.written)
            assumptions = assumptions._replace(disjoint=not overlaps(arguments, written))
            compiled = self._variant(assumptions)
            if written == self.written:
                self.binder.check_writable(arguments, written)
                return assumptions, compiled

    def _variant(self, assumptions: Assumptions) -> Compiled:
        if assumptions not in self.variants:
            compiled = compile_kernel(self.definition, self.target, self.recipe._replace(assumptions=assumptions))
            self.written.update(compiled.written)
            self.variants.setdefault(assumptions, compiled)
        return self.variants[assumptions]
