"""What all ways of running a kernel share: checking the call, and choosing a specialisation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...diagnostics import ArgumentTypeError, limits
from ...ir import Grid
from ...lazy import cached_property
from ...llvm import abi
from ...lower.streams import ROW_CLASSES
from ...passes.inline import SMALL_RANGE, Assumptions, Promise, Shape
from ...pipeline import Recipe
from ...targets import Target
from ...targets.hosts import HOSTS
from ...vectorise.grid.clearing import quick_to_clear
from .arguments import Binder, Plain, overlaps
from .compiled import Compiled, Outline, compile_kernel, outline
from .definition import Definition
from .grid import make_grid
from .promises import Promises
from .tensors import writing

Launch = Callable[..., None]
_ITEMS_WORTH_A_VARIANT, _BYTES_WORTH_A_VARIANT = 4096, 1 << 16
_DEEPEST_NEST = 3  # A work-item counts double for each level of its loops, up to so many.

# The launches that looked small, by `Runner.launch_key`, but were timed in this process.
proved_long: set[object] = set()


class Runner(ABC):
    def __init__(self, definition: Definition, target: Target, recipe: Recipe) -> None:
        self.definition, self.target, self.recipe = definition, target, recipe
        self.binder = Binder(definition.signature)
        self.variants: dict[Assumptions, Compiled] = {}
        self.written: set[int] = set()
        self.lacking_interior: set[Assumptions] = set()  # Those of the variants whose rows were seen to have none.
        self.declared = [index for index, p in enumerate(definition.signature.parameters) if not p.is_companion]

    @abstractmethod
    def run(self, grid: Grid, arguments: Sequence[Plain]) -> None:
        """Run on a range that is not empty."""

    def shortcut(self, range_: Any, otherwise: Launch) -> Launch:
        """Return a launch that runs what it can take quickly, and passes any other call on."""
        return otherwise

    def shortcut_for_ranges_like(self, range_: tuple[int, ...], otherwise: Launch) -> Launch:
        """Like `shortcut`, but a range follows the arguments. Its sizes must have as many bits as this one's."""
        return otherwise

    def launch(self, range_: Any, /, *arguments: Any, **keywords: Any) -> None:
        grid, plain = self.check(range_, *arguments, **keywords)
        if all(grid.global_size):
            with writing(self.outputs_among(arguments)):
                self.run(grid, plain)

    def outputs_among(self, arguments: Sequence[Any]) -> Iterator[Any]:
        """Only compiling tells which they are, so the iterator must not be used before the launch."""
        parameters = self.definition.signature.parameters
        for index, argument in zip(self.declared, arguments, strict=True):
            if index in self.written and not parameters[index].by_value:
                yield argument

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
    def _outline(self) -> Outline:
        return outline(self.definition)

    @cached_property
    def _promises(self) -> Promises:
        return Promises(self.definition.signature.parameters, self._outline.steering)

    def is_large(self, grid: Grid, arguments: Sequence[Plain]) -> bool:
        """Only a large launch is worth code that is made for its shape and for the values of its arguments.

        A few work-items that are given a large array are taken to loop over it.
        """
        largest = max([x.nbytes for x in arguments if isinstance(x, np.ndarray)], default=0)
        work = grid.count("items") << min(self._outline.loop_depth, _DEEPEST_NEST)
        looks_large = work >= _ITEMS_WORTH_A_VARIANT or largest >= _BYTES_WORTH_A_VARIANT
        return looks_large or (bool(proved_long) and self.launch_key(grid) in proved_long)

    def launch_key(self, grid: Grid) -> object:
        return self.definition.key, self.definition.signature.name, self.target.fingerprint, grid

    def promises_for(self, grid: Grid, arguments: Sequence[Plain]) -> tuple[Promise, ...]:
        """A local argument of the usual size needs no code to track what is written to it, however small the launch."""
        most = quick_to_clear(math.prod(grid.local_size))
        sizes = ((index, size) for index, size in enumerate(arguments) if isinstance(size, int))
        promises = self._promises.kept_by(arguments) if self.is_large(grid, arguments) else ()
        ranges = {index: (low, high) for index, low, high in promises}
        for index, size in sizes:
            if size <= most:
                low, high = ranges.get(index, (0, most))
                ranges[index] = low, min(high, most)
        return tuple([(index, *each) for index, each in ranges.items()])

    def hints(self, grid: Grid, is_large: bool) -> tuple[int, Shape]:
        """Return `row_at_least` and `shape` of the `Assumptions`."""
        at_least = max([0, *(row for row in ROW_CLASSES if self.target.streams and row <= grid.global_size[0])])
        is_known = is_large and not self._outline.uses_groups
        shape = Shape.of(self.usual_sizes(grid)) if is_known else Shape(is_small=not is_large)
        # Only this machine's launcher listens, and only a plan that the prices chose can be chosen again.
        may_plan_again = is_large and not self.recipe.wishes.overrules and self.target.triple.partition("-")[0] in HOSTS
        return at_least, shape._replace(counts_misses=may_plan_again)

    def usual_sizes(self, grid: Grid) -> tuple[int, int, int]:
        """Return the range as one thread is likely to see it."""
        return grid.global_size

    def assume(self, grid: Grid, disjoint: bool, promises: tuple[Promise, ...], is_large: bool) -> Assumptions:
        """Return what the code for a launch may assume on this target."""
        ends = [size + offset for size, offset in zip(grid.global_size, grid.global_offset, strict=True)]
        if self.target.is_microcontroller:
            is_small = max(*ends, grid.count("items")) < limits.MICROCONTROLLER_ITEMS
        else:
            is_small = max(ends) < SMALL_RANGE
        assumptions = Assumptions(disjoint, is_small, grid.local_size if self._outline.uses_groups else None)
        if self.target.gpu:
            # Its arithmetic is as fast for any range, but a small count unrolls a loop, whose accesses can then merge.
            parameters = self.definition.signature.parameters
            counts = [
                (index, low, high) for index, low, high in promises if low == high and not parameters[index].space
            ]
            return assumptions._replace(promises=tuple(counts))
        row_at_least, shape = self.hints(grid, is_large)
        return assumptions._replace(row_at_least=row_at_least, shape=shape, promises=promises)

    def is_aligned(self, arguments: Sequence[Plain]) -> bool:
        """Return whether the arrays are aligned as the recipe promises to a CPU."""
        return not any(
            array.ctypes.data % abi.promised_alignment(parameter.size, self.recipe.alignment)
            for array, parameter in zip(arguments, self.definition.signature.parameters, strict=True)
            if isinstance(array, np.ndarray)
        )

    def specialise(self, grid: Grid, arguments: Sequence[Plain]) -> tuple[Assumptions, Compiled]:
        """Return the code for a launch, once the arguments are known to suit it."""
        assumptions = self.assume(grid, True, self.promises_for(grid, arguments), self.is_large(grid, arguments))
        if not self.variants:
            # Only compiling tells which buffers are written. A good guess saves compiling twice.
            suspects = [index for index, p in enumerate(self.definition.signature.parameters) if not p.read_only]
            self._variant(assumptions._replace(disjoint=not overlaps(arguments, suspects)))
        while True:
            written = set(self.written)
            assumptions = assumptions._replace(disjoint=not overlaps(arguments, written))
            if assumptions in self.lacking_interior:
                assumptions = assumptions._replace(shape=assumptions.shape._replace(lacks_interior=True))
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
