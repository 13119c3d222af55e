"""Compiles one specialisation of a kernel to an object, or finds it in the cache."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from ... import pipeline
from ...analysis import loops, memory, shared_lines
from ...analysis.steering import steering_parameters
from ...diagnostics import deep_recursion
from ...ir import Kernel, Site, walk
from ...ir.nodes import lasting_code, temporary_code
from ...llvm import backend, helpers
from ...passes.cells import promote_or_spill
from ...passes.inline import Assumptions, inline
from ...pipeline import Recipe
from ...targets import Target, runs_natively
from ...vectorise import Planned, needs_groups
from ...vectorise.plan.challengers import Challenger, challengers
from ...vectorise.plan.plan import Decision, Plan, Wishes
from ...vectorise.threads.survey import Survey, survey
from . import cache
from .definition import Definition
from .float_mode import exact_floats

T = TypeVar("T")


class Compiled(NamedTuple):
    """`written` holds the indices of parameters. `cycles` estimates one work-item. Slices run along `axis` first.

    `tile` is the plain form of the kernel's own, on a GPU. The `plans` that were chosen are in their plain form too.
    """

    image: bytes
    sites: list[Site]
    scratch_bytes: int
    unit: str
    lanes: int
    written: tuple[int, ...]
    cycles: float = 1
    axis: int = 0
    shortest_run: int = 1
    rows: int = 1
    tile: tuple[int, int, int] | None = None
    plans: tuple[tuple[Any, ...], ...] = ()


@contextmanager
def compiling() -> Iterator[None]:
    """The front ends share the library's IR, so one thread compiles at a time."""
    with backend.lock, deep_recursion(), exact_floats(), lasting_code():
        # Passes make many objects that all live until the end, so looking for garbage meanwhile is wasted.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_collecting:
                gc.enable()


def written_parameters(kernel: Kernel) -> tuple[int, ...]:
    written = memory.written(kernel.function.body)
    return tuple(index for index, parameter in enumerate(kernel.parameters) if parameter.buffer in written)


def _worked_out(definition: Definition, find: Callable[[Kernel], T]) -> T:
    """The result must hold no IR."""
    with compiling():
        kernel = definition.build()
        with temporary_code():
            return find(kernel)


def _remembered(question: object, definition: Definition, find: Callable[[Kernel], object]) -> Any:
    """Return the answer to a question about a kernel, from the cache if it is there."""
    key = question, definition.key, definition.signature.name
    if (answer := cache.read(key)) is None:
        cache.write(key, answer := _worked_out(definition, find))
    return answer


class Outline(NamedTuple):
    """The code of a kernel that `uses_groups` is specialised on the local size.

    `steering` has the parameters that a launch may make promises about, with their roles.
    """

    uses_groups: bool
    loop_depth: int
    steering: dict[int, str]


def outline(definition: Definition) -> Outline:
    def find(kernel: Kernel) -> tuple[bool, int, dict[int, str]]:
        inlined = inline(kernel, Assumptions())
        roles = steering_parameters(replace(inlined, function=promote_or_spill(inlined.function)))
        return needs_groups(inlined), loops.depth(inlined.function.body), roles

    return Outline(*_remembered("outline", definition, find))


def measures_distances(definition: Definition) -> bool:
    """If so, the kernel can tell how far apart its arguments are, and copies of them must keep that."""

    def find(kernel: Kernel) -> bool:
        ops = walk(inline(kernel, Assumptions()).function.body)
        return any(arg.name == "address" for op in ops for arg in op.args)

    return bool(_remembered("measures distances", definition, find))


def least_share(definition: Definition, target: Target) -> int:
    """Return the fewest work-items that are worth a thread."""

    def find(kernel: Kernel) -> int:
        return shared_lines.least_share(pipeline.run(kernel, target, Recipe(), "optimise").function)

    return int(_remembered("least share", definition, find))


def chosen_and_offered(kernel: Kernel, target: Target, recipe: Recipe) -> list[Decision]:
    code = pipeline.run(kernel, target, recipe, until="vectorise")
    return code.decisions if isinstance(code, Planned) else []


def plans_to_time(definition: Definition, target: Target, recipe: Recipe, compiled: Compiled) -> list[Challenger]:
    """Return the ways to force plans that may prove faster than those which the recipe was compiled with."""

    def find(kernel: Kernel) -> object:
        chosen = tuple(map(Plan.from_plain, compiled.plans))
        decisions = chosen_and_offered(kernel, target, recipe._replace(wishes=Wishes(chosen, lists_all=True)))
        return [(ratio, [plan.plain() for plan in plans]) for ratio, plans in challengers(decisions)]

    found = _remembered(("plans to time", target.fingerprint, recipe), definition, find)
    return [Challenger(ratio, tuple(map(Plan.from_plain, plans))) for ratio, plans in found]


def surveyed(definition: Definition, target: Target, recipe: Recipe) -> tuple[Survey, tuple[int, ...]]:
    """Return what a launch on a GPU can decide beforehand, and the parameters that the kernel writes."""
    recipe = Recipe(recipe.checks, recipe.assumptions)

    def find(kernel: Kernel) -> object:
        kernel = pipeline.run(kernel, target, recipe, until="optimise")
        return survey(kernel).plain(), written_parameters(kernel)

    answer = _remembered(("survey", target.fingerprint, recipe), definition, find)
    return Survey.from_plain(answer[0]), answer[1]


def _object(text: str, target: Target) -> bytes:
    """Code for another CPU gets its helpers when it is linked. Here, the C library has a faster `memset`."""
    if runs_natively(target, backend.this_cpu()):
        return helpers.compile_whole(text, backend.loadable(target), left_out=[helpers.MEMSET])
    return backend.compile_text(text, target, assembly=bool(target.gpu and target.gpu.image == "assembly"))


def code_key(definition: Definition, target: Target, recipe: Recipe) -> object:
    """Return a key that differs between any two compiles that may give different code."""
    return definition.key, definition.signature.name, target.fingerprint, recipe


def compile_kernel(definition: Definition, target: Target, recipe: Recipe) -> Compiled:
    key = code_key(definition, target, recipe)
    if found := cache.read(key):
        return Compiled._make(found)._replace(sites=[Site._make(site) for site in found[1]])
    compiled = _worked_out(definition, lambda kernel: _compile(kernel, target, recipe))
    cache.write(key, tuple(compiled._replace(sites=list(map(tuple, compiled.sites)))))  # type: ignore[arg-type]
    return compiled


def _compile(kernel: Kernel, target: Target, recipe: Recipe) -> Compiled:
    stages = pipeline.stages(kernel, target, recipe)
    written = written_parameters(next(code for name, code in stages if name == "optimise"))
    _, legal = next(stages)
    for _, lowered in stages:
        legal.function.replaced_by(lowered.function)
        legal = lowered
    module = pipeline.write_module(legal, target, recipe)
    legal.function.discard()
    image, tile = _object(module.text, target), legal.tile and legal.tile[:]
    compiled = Compiled(image, module.sites, module.scratch_bytes, legal.unit, legal.lanes, written, tile=tile)
    if not isinstance(legal, Planned):
        return compiled
    plans = tuple([decision.chosen.plan.plain() for decision in legal.decisions])
    return compiled._replace(
        cycles=legal.cycles, axis=legal.axis, shortest_run=legal.shortest_run, rows=legal.rows, plans=plans
    )
