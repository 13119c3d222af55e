"""Ahead-of-time output for a GPU: one module with all of a file's kernels, as its driver loads it."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations

from .. import pipeline
from ..diagnostics import TargetError
from ..ir import BOOL, Kernel, Op, Region, Rewriter, const, item
from ..llvm import backend, gpu_kernel, linker
from ..llvm.text import joined
from ..passes.inline import SMALL_RANGE, UNASSUMED
from ..passes.instrument.arithmetic import require
from ..runtime.core.compiled import compiling, written_parameters
from ..targets import Target
from ..vectorise import needs_groups
from ..vectorise.plan.plan import Plan, Wishes
from ..vectorise.threads import over_threads
from .variants import UNLIKE_THE_LAUNCH, Case


def export_for_gpu(modules: Sequence[str], target: Target, form: str) -> bytes:
    """`modules` are the kernels in LLVM's text. `form` is `llvm`, `asm`, `obj` or `header`."""
    assert target.gpu
    text, loads_objects = joined(modules), target.gpu.image == "object"
    if form == "llvm":
        return text.encode()
    if form == "asm":
        return backend.compile_text(text, target, assembly=True)
    if form == "obj" and loads_objects:
        return linker.link([backend.compile_text(text, target)], "-shared", "--no-undefined")
    loaded = "obj" if loads_objects else "asm"
    raise TargetError(f"there is no --emit {form} for '{target.name}': its driver loads what --emit {loaded} gives")


def checked_module(launch: Case, target: Target) -> str:
    """Return the LLVM text of a kernel: an entry with a thread for each work-item, and one for a better plan, if any.

    Nothing tests a launch beforehand, so each entry keeps its checks, and first tests what its code assumes.
    """
    recipe = launch.recipe._replace(assumptions=launch.recipe.assumptions._replace(promises=()))
    findings = recipe.findings._replace(settled=())
    with compiling():
        kernel = pipeline.run(launch.definition.build(), target, recipe, until="optimise")

        def entry(planned: Kernel, symbol: str = "") -> str:
            checked = _Checker(planned, launch, written_parameters(kernel)).run_kernel(planned)
            legal = dict(pipeline.stages_of_a_thread(checked, target))["legalise"]
            return gpu_kernel.write_module(legal, target, needs_groups(kernel), recipe.alignment, symbol).text

        best = over_threads(kernel, target, findings, recipe.wishes, recipe.alignment)
        if not best.tile:
            return entry(best)
        plain = over_threads(kernel, target, findings._replace(items=0), Wishes((Plan(),)), recipe.alignment)
        symbol, shape = gpu_kernel.tiled_names(kernel.name)
        numbers = ", ".join(f"i32 {number}" for number in best.tile)
        return joined([entry(plain), f"{entry(best, symbol)}@{shape} = addrspace(1) constant [3 x i32] [{numbers}]\n"])


class _Checker(Rewriter):
    def __init__(self, kernel: Kernel, launch: Case, written: Sequence[int]) -> None:
        super().__init__()
        self.kernel, self.launch, self.outputs = kernel, launch, written

    def copy_region(self, region: Region) -> None:
        if region is self.kernel.function.body:
            for index, value, _ in self.launch.given:
                parameter = self.kernel.parameters[index]
                self._expect(parameter.buffer.size if parameter.buffer else parameter.value, value)
            # The local size itself becomes a constant, so it is tested through the number of groups.
            for axis, size in enumerate(self.launch.recipe.assumptions.local_size or ()):
                self._expect(self.sub(self.mul(item("num_groups", axis), size), item("global_size", axis)), 0)
            if self.launch.recipe.assumptions.small:
                self._expect_small_ids()
            if self.launch.recipe.assumptions.disjoint:
                self._expect_no_overlap()
        super().copy_region(region)

    def _expect_small_ids(self) -> None:
        ends = (
            self.add(item("global_offset", axis, UNASSUMED), item("global_size", axis, UNASSUMED)) for axis in range(3)
        )
        require(self, self.lt(reduce(self.or_, ends), SMALL_RANGE), "assert", "the range has ids of 2^30 or more")

    def _expect_no_overlap(self) -> None:
        buffers = {
            index: p.buffer for index, p in enumerate(self.kernel.parameters) if p.buffer and p.buffer.space != "local"
        }
        are_apart = const(BOOL, 1)
        for (index, one), (other_index, other) in combinations(buffers.items(), 2):
            if index in self.outputs or other_index in self.outputs:
                end = self.min(self.add(one.address, one.size), self.add(other.address, other.size))
                are_apart = self.and_(are_apart, self.le(end, self.max(one.address, other.address)))
        require(self, are_apart, "assert", "an array that is written overlaps another")

    def _expect(self, value: Op, expected: int) -> None:
        require(self, self.eq(value, expected), "assert", UNLIKE_THE_LAUNCH)
