"""The way of a kernel from the front end's IR to LLVM text."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from . import lower
from .analysis import memory
from .diagnostics import error, limits
from .ir import Kernel, walk
from .llvm import cpu_kernel, gpu_kernel
from .lower import small_launches
from .lower.across import prepare_sums
from .lower.per_thread import per_thread
from .lower.proofs import prove_accesses
from .lower.select.scalar_fusions import fuse_scalars
from .lower.streams import mark_inputs, mark_streams
from .passes.inline import Assumptions, inline
from .passes.instrument import instrument
from .passes.optimise import clean_up, optimise
from .passes.split_sums import split_sums
from .passes.whole_sub_groups import splits_sub_groups, streamline_collectives
from .targets import Target
from .vectorise import needs_groups, vectorise
from .vectorise.grid.sub_groups import hinders_lanes
from .vectorise.plan.plan import Wishes
from .vectorise.threads import over_threads
from .vectorise.threads.survey import Findings

STAGES = ("inline", "clean up", "optimise", "vectorise", "regroup", "narrow", "select", "legalise")
_SHADOWED_ON_A_GPU = 4096  # Bytes. Shadows come out of the same small local memory.


class Recipe(NamedTuple):
    """All that decides the code, besides the kernel and the target. `wishes` override the vectoriser's choice.

    On a GPU, the address of every buffer is a multiple of `alignment`. On a CPU, see `abi.promised_alignment`.
    Code that `may_decline` is for a microcontroller, and leaves a slice that could fault to other code.
    Code that `reads_ahead` is known to pass once through its inputs, which may be too large for the cache.
    """

    checks: str = "bounds"
    assumptions: Assumptions = Assumptions()
    wishes: Wishes = Wishes()
    alignment: int = gpu_kernel.WIDEST_ACCESS
    findings: Findings = Findings()  # For a GPU.
    may_decline: bool = False
    reads_ahead: bool = False


def stages(kernel: Kernel, target: Target, recipe: Recipe) -> Iterator[tuple[str, Kernel]]:
    """Yield the kernel after each pass, by the pass's name. The interpreter can run every one."""
    checks_all = recipe.checks == "all"
    largest_group = gpu_kernel.MOST_THREADS if target.gpu else limits.GROUP_ITEMS
    inlined = partial(_inlined, kernel, target, recipe, largest_group)
    kernel = inlined(keeps_sub_groups=not checks_all and _has_lanes_for(kernel.sub_group_size, target))
    if checks_all:
        kernel = instrument(kernel, _SHADOWED_ON_A_GPU) if target.gpu else instrument(kernel)
    yield "inline", kernel
    if hinders_lanes((kernel := clean_up(kernel)).function) or (target.gpu and splits_sub_groups(kernel)):
        kernel = clean_up(inlined())
    yield "clean up", (kernel := _with_declared_intrinsics(kernel, target))
    kernel = optimise(streamline_collectives(kernel), recipe.assumptions.disjoint, recipe.assumptions.may_meet)
    yield "optimise", kernel
    if target.gpu:
        yield "vectorise", (kernel := over_threads(kernel, target, recipe.findings, recipe.wishes, recipe.alignment))
        yield from stages_of_a_thread(kernel, target)
        return
    scalar = kernel
    yield "vectorise", (kernel := _vectorised(kernel, target, recipe))
    yield "regroup", (kernel := replace(kernel, function=lower.regroup(kernel.function, target)))
    yield "narrow", (kernel := replace(kernel, function=lower.narrow(kernel.function)))
    yield "select", (kernel := replace(kernel, function=lower.select(kernel.function, target)))
    kernel = replace(kernel, function=lower.legalise(kernel.function, target))
    if recipe.assumptions.row_at_least:
        mark_streams(scalar, kernel, recipe.assumptions.row_at_least, target)
    if recipe.reads_ahead and target.streams:
        mark_inputs(kernel)
    yield "legalise", kernel


def stages_of_a_thread(kernel: Kernel, target: Target) -> Iterator[tuple[str, Kernel]]:
    """The passes after `vectorise`, on a GPU. There is nothing to narrow, as its arithmetic has 32 bits."""
    kernel = per_thread(kernel, target)
    yield from (("regroup", kernel), ("narrow", kernel))
    yield "select", (kernel := replace(kernel, function=fuse_scalars(lower.select(kernel.function, target))))
    yield "legalise", replace(kernel, function=lower.legalise(kernel.function, target))


def _has_lanes_for(sub_group_size: int, target: Target) -> bool:
    if target.gpu:
        return bool(target.gpu.warps) and sub_group_size <= gpu_kernel.WARP
    return any(type.is_vector for type in target.legal)


def _inlined(
    kernel: Kernel, target: Target, recipe: Recipe, largest_group: int, keeps_sub_groups: bool = False
) -> Kernel:
    kernel = inline(kernel, recipe.assumptions, recipe.checks, recipe.checks == "all", largest_group, keeps_sub_groups)
    if target.is_microcontroller:
        return small_launches.in_small_memory(kernel, recipe.alignment == 1)
    # On a GPU, an array that is not in registers is in slow memory, so it is always worth splitting.
    for buffer in () if target.gpu else memory.buffers(kernel.function.body):
        if buffer.space == "private" and buffer.byte_count:
            buffer.share_of_registers = buffer.byte_count / buffer.stride / target.prices.registers
    return kernel


def _vectorised(kernel: Kernel, target: Target, recipe: Recipe) -> Kernel:
    proof = None
    if recipe.may_decline and not needs_groups(kernel):
        kernel, proof = prove_accesses(kernel, recipe.assumptions.shape.is_one_row)
    function = prepare_sums(kernel.function, target) if target.rows_across else split_sums(kernel.function)
    kernel = vectorise(replace(kernel, function=function), target, recipe.assumptions.shape, recipe.wishes)
    kernel.function.body[:0] = proof(kernel.function) if proof else []
    return small_launches.declining(kernel) if recipe.may_decline else kernel


def _with_declared_intrinsics(kernel: Kernel, target: Target) -> Kernel:
    if not any(op.name == "intrinsic" for op in walk(kernel.function.body)):
        return kernel
    from .llvm import intrinsics

    return intrinsics.resolve(kernel, target)


def run(kernel: Kernel, target: Target, recipe: Recipe, until: str = "legalise") -> Kernel:
    return next(result for name, result in stages(kernel, target, recipe) if name == until)


def write_module(legal: Kernel, target: Target, recipe: Recipe) -> cpu_kernel.Module:
    if target.gpu:
        return gpu_kernel.write_module(legal, target, not legal.tile and needs_groups(legal), recipe.alignment)
    module = cpu_kernel.write_module(legal, target, recipe.alignment)
    if (least := module.scratch_for(1)) > limits.SCRATCH_BYTES:
        message = f"'{legal.name}' needs {least:,} bytes of private and local memory"
        hint = "each call has its own private arrays, and so has each work-item if they are kept across a barrier"
        raise error("limit", legal.function.span, f"{message}; the limit is {limits.SCRATCH_BYTES:,}", hint)
    return module
