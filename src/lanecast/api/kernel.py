"""A kernel, whichever language it was written in."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from sys import modules
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

from .. import ir, pipeline
from ..diagnostics import ArgumentTypeError, ArgumentValueError
from ..ir.printer import print_kernel
from ..lazy import cached_property, lock
from ..llvm import backend
from ..passes import uneven_groups
from ..passes.inline import Assumptions
from ..pipeline import Recipe
from ..runtime.choice import find_target, is_file, make_runner, target_for_arrays
from ..runtime.core import cache
from ..runtime.core.arguments import Binder
from ..runtime.core.compiled import chosen_and_offered, compiling, surveyed
from ..runtime.core.definition import Definition, Parameter, Signature
from ..runtime.core.grid import make_grid
from ..runtime.core.runner import Launch, Runner
from ..runtime.core.samples import Sample, describe, take_sample
from ..runtime.cpu.contests import winner_of
from ..vectorise.plan.plan import Decision, Plan, Wishes
from ..vectorise.threads.survey import Findings
from .host_launches import HostLaunch, Precedent, looks_of
from .tracing import torch_graphs

if TYPE_CHECKING:
    from ..runtime.cpu.profiler import Profiler
    from ..runtime.cpu.races import RaceFinder
    from .explanation import Explanation
    from .profile import Profile

TargetName = str | os.PathLike[str]
CHECKS = ("bounds", "all", "none")
_RANGES_KEPT, _FINDERS_KEPT = 256, 16
_NOT_PICKLED = ("_runner", "_for_a_part", "_race_finders", "_profiler", "_precedent", "_on_gpus")


def check_settings(target: TargetName, checks: str) -> str:
    """Return the target's name."""
    if checks not in CHECKS:
        raise ArgumentValueError(f"checks must be one of {', '.join(map(repr, CHECKS))}, not {checks!r}")
    if not isinstance(target, str | os.PathLike):
        raise ArgumentTypeError(f"target must be a name or a path, not {target!r}")
    name = os.fspath(target)
    find_target(name)
    return os.path.abspath(name) if is_file(name) else name


class Kernel:
    """Launch it with `kernel[range](arguments..., local_size=None, global_offset=None)`."""

    _profiler: Profiler | None = None  # For the form that was last profiled.
    _precedent: Precedent | None = None

    def __init__(self, definition: Definition, target: str, recipe: Recipe) -> None:
        self.name = definition.signature.name
        self.target = target
        self._definition, self._recipe = definition, recipe
        self._launchers: dict[Any, Launch] = {}

    def __repr__(self) -> str:
        parameters = ", ".join(f"{p.spelling} {p.name}".replace("* ", "*") for p in self._parameters)
        return f"<kernel {self.name}({parameters}) for {self.target}>"

    @property
    def _parameters(self) -> list[Parameter]:
        """The parameters that a launch has arguments for."""
        return self._definition.signature.declared

    @cached_property
    def _runner(self) -> Runner:
        return make_runner(self._definition, self.target, self._recipe)

    def __getitem__(self, range_: int | tuple[int, ...]) -> Launch:
        if "torch" in modules and (graphs := torch_graphs()):
            return graphs.launcher(self, range_)  # type: ignore[no-any-return]
        try:
            launch = self._launchers[range_]
            # 4.0 equals 4, but is not a range.
            if type(range_) is int or (type(range_) is tuple and type(sum(range_)) is int):
                return launch
        except (KeyError, TypeError):
            pass
        launch = self._launcher(range_)
        if self._finds_races:
            launch = partial(self._launch_unless_it_races, launch, range_)
        if len(self._launchers) > _RANGES_KEPT:
            self._launchers = {}
        if isinstance(range_, int | tuple):
            self._launchers[range_] = launch
        return launch

    def _in_order(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """Return one argument for each parameter, and the keywords that are for the launch itself."""
        return arguments, keywords

    def _written_places(self) -> list[int]:
        """Return the places of the arguments that a launch may write."""
        definition = self._definition
        written = surveyed(definition, find_target(self.target), Recipe())[1]
        names = {definition.signature.parameters[index].name for index in written}
        return [place for place, parameter in enumerate(self._parameters) if parameter.name in names]

    @property
    def _finds_races(self) -> bool:
        return self._recipe.checks == "all"

    @cached_property
    def _race_finders(self) -> dict[str, RaceFinder]:
        return {}

    def _launch_unless_it_races(self, launch: Launch, range_: Any, /, *arguments: Any, **keywords: Any) -> None:
        if on_gpu := self._for_arrays(arguments):
            return on_gpu[range_](*arguments, **keywords)
        with lock:
            from ..runtime.cpu.races import RaceFinder

        _, definition, grid, plain = self._on_the_host(range_, arguments, keywords)
        if definition.key not in self._race_finders:
            if len(self._race_finders) > _FINDERS_KEPT:
                self._race_finders.clear()
            self._race_finders[definition.key] = RaceFinder(definition, find_target(self.target))
        self._race_finders[definition.key].check(grid, plain)
        launch(*arguments, **keywords)

    def _on_the_host(self, range_: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> HostLaunch:
        """Check a launch, and return its form, and what it takes to run code that is derived from the kernel's."""
        looks, last = looks_of(range_, arguments, keywords), self._precedent
        if last and last.looks == looks and self._definition_of(last.launch.form) is last.launch.definition:
            return last.with_arrays(arguments)
        form, given = self._form_for(arguments)
        definition = self._definition_of(form)
        grid, binder = definition.signature.grid(range_, keywords), Binder(definition.signature)
        if not find_target(self.target).gpu:
            launch = HostLaunch(form, definition, grid, binder.bind(given))
            self._precedent = Precedent.of(looks, launch, arguments)
            return launch
        with lock:
            from ..runtime.cuda.fetching import fetched

        return HostLaunch(form, definition, grid, fetched(binder, given))

    def _launcher(self, range_: Any) -> Launch:
        if self._definition.signature.allows_uneven_groups:
            self._definition.signature.grid(range_, {})
            general = partial(self._launch_whole_or_in_parts, range_)
        else:
            make_grid(range_, None, None, None)
            general = partial(self._runner.launch, range_)
        return self._runner.shortcut(range_, _FollowingArrays(self, range_, general).launch)

    @cached_property
    def _on_gpus(self) -> dict[str, Kernel]:
        return {}

    def _for_arrays(self, arguments: Sequence[Any]) -> Self | None:
        """Return the same kernel for the GPU that some arrays are on, unless it has been given a target of its own."""
        if not (target := target_for_arrays(self.target, arguments)):
            return None
        known = self._on_gpus.get(target) or self._on_gpus.setdefault(target, self._with(target, self._recipe))
        return cast(Self, known)

    def _launch_whole_or_in_parts(self, range_: Any, /, *arguments: Any, **keywords: Any) -> None:
        signature = self._definition.signature
        grid = signature.grid(range_, keywords)
        if grid.is_even or not all(grid.global_size):
            return self._runner.launch(range_, *arguments, **keywords)
        if len(arguments) != len(signature.parameters):
            return self._runner.launch(0, *arguments, **keywords)  # Its error names no hidden parameters.
        for part, hidden in uneven_groups.parts(grid):
            place = {"local_size": part.local_size, "global_offset": part.global_offset}
            self._for_a_part[part.global_size[: grid.work_dim]](*arguments, *hidden, **keywords | place)

    @cached_property
    def _for_a_part(self) -> Kernel:
        (name, parameters, *_), key, build = self._definition
        hidden = map(Parameter.of, uneven_groups.hidden_parameters())
        signature = Signature(name, (*parameters, *hidden), None)
        definition = Definition(signature, cache.digest(key, "part"), lambda: uneven_groups.for_a_part(build()))
        return _PartOfALaunch(definition, self.target, self._recipe)

    def __getstate__(self) -> dict[str, Any]:
        """Machine code stays behind, since the other process may have another CPU."""
        return {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED} | {"_launchers": {}}

    def __call__(self, *_arguments: Any, **_keywords: Any) -> None:
        raise ArgumentTypeError(
            f"a launch needs its range: write {self.name}[n](...) or {self.name}[width, height](...)"
        )

    def __iter__(self) -> NoReturn:
        """Without this, Python would try `self[0]`, `self[1]` and so on for ever."""
        raise ArgumentTypeError(f"'{self.name}' is a kernel, and not a sequence")

    def on(self, target: TargetName, checks: str | None = None) -> Self:
        """Return the same kernel for another target, or with other checks."""
        recipe = self._recipe._replace(checks=checks or self._recipe.checks)
        return self._with(check_settings(target, recipe.checks), recipe)

    def _with(self, target: str, recipe: Recipe) -> Self:
        return type(self)(self._definition, target, recipe)

    def profile(self, range_: int | tuple[int, ...], /, *arguments: Any, **keywords: Any) -> Profile:
        """Launch the kernel, and return each line's range, saturations and overflows, and each output's noise."""
        if on_gpu := self._for_arrays(arguments):
            return on_gpu.profile(range_, *arguments, **keywords)
        return self._take_profile(self, range_, arguments, keywords)

    @cached_property
    def _take_profile(self) -> Callable[..., Profile]:
        with lock:
            from .profile import take_profile

        return take_profile

    def for_launch(self, range_: int | tuple[int, ...], /, *arguments: Any, **keywords: Any) -> Kernel:
        """Return a kernel whose listings are those of `self[range_](*arguments, **keywords)`. Nothing is run."""
        if on_gpu := self._for_arrays(arguments):
            return on_gpu.for_launch(range_, *arguments, **keywords)
        form, plain = self._form_for(arguments)
        definition, target = self._definition_of(form), find_target(self.target)
        sample = take_sample(definition, target, self._recipe, range_, plain, keywords)
        return KernelForLaunch(self._with(self.target, self._recipe), form, sample)

    def _form_for(self, arguments: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        """Some kernels have other IR for each layout or image format, which is their form for these arguments.

        Return that as plain data, and the arguments that the IR takes.
        """
        return None, arguments

    def _definition_of(self, form: Any) -> Definition:
        return self._definition

    def _limited(self, form: Any, exceeded: int) -> tuple[Definition, int]:
        """Return quicker code that takes sizes to be under a limit above the one `exceeded`, and that limit or 0."""
        return self._definition_of(form), 0

    @property
    def _listed_recipe(self) -> Recipe:
        """Listings show the usual launch: buffers that do not overlap, ids below 2**30, and on a GPU no fault."""
        return self._recipe._replace(assumptions=Assumptions(disjoint=True, small=True), findings=Findings(None))

    def _stage(self, name: str) -> ir.Kernel:
        return pipeline.run(self._definition.build(), find_target(self.target), self._listed_recipe, until=name)

    def ir(self, stage: str = "optimise") -> str:
        """Return the IR after a pass; by default, the optimised code of one work-item."""
        if stage not in pipeline.STAGES:
            raise ArgumentValueError(f"stage must be one of {', '.join(map(repr, pipeline.STAGES))}, not {stage!r}")
        with compiling():
            return print_kernel(self._stage(stage))

    def llvm(self) -> str:
        with compiling():
            return pipeline.write_module(self._stage("legalise"), find_target(self.target), self._listed_recipe).text

    def asm(self) -> str:
        return backend.compile_text(self.llvm(), find_target(self.target), assembly=True).decode()

    def plans(self) -> list[Decision]:
        """Return the choice for each body of the kernel, with all of its legal plans and their prices."""
        return self._decisions(self._wishes_to_list_all())

    def _wishes_to_list_all(self) -> Wishes:
        """A compile leaves out plans that are unlikely to win. Pricing them too must not change what is chosen."""
        return Wishes(
            tuple([decision.chosen.plan for decision in self._decisions(self._listed_recipe.wishes)]), lists_all=True
        )

    def _decisions(self, wishes: Wishes) -> list[Decision]:
        recipe = self._listed_recipe._replace(wishes=wishes)
        with compiling():
            return chosen_and_offered(self._definition.build(), find_target(self.target), recipe)

    def with_plans(self, *plans: Plan | None) -> Self:
        """Return the same kernel with its choices made, in the order of `plans()`. None leaves one to the prices.

        So does a plan that is not legal for a launch. Results are the same in any case.
        """
        if not all(plan is None or isinstance(plan, Plan) for plan in plans):
            raise ArgumentTypeError("with_plans takes plans, such as kernel.plans()[0].offers[1].plan, or None")
        return self._with(self.target, self._recipe._replace(wishes=Wishes(plans)))

    def explain(self) -> str:
        """Return what each source line became: lanes, types, instructions, and each fallback with its cause."""
        return str(self._explanation())

    def _explanation(self) -> Explanation:
        with compiling():
            from .explanation import explain

            recipe = self._listed_recipe._replace(wishes=self._wishes_to_list_all())
            return explain(self._definition.build(), find_target(self.target), recipe)


class _FollowingArrays:
    """A kernel on one range, which goes to a GPU if its arrays are there, and else to `general`.

    The launcher for CPUs comes first and takes no array of a GPU, so this costs an ordinary launch nothing. Once a
    launch has gone to a GPU, the launcher for that is put ahead of it.
    """

    def __init__(self, kernel: Kernel, range_: Any, general: Launch) -> None:
        self.kernel, self.range, self.general = kernel, range_, general
        self.launch = self._launch if kernel.target == "host" else general
        self.followed: set[str] = set()

    def _launch(self, *arguments: Any, **keywords: Any) -> None:
        if not (on_gpu := self.kernel._for_arrays(arguments)):
            return self.general(*arguments, **keywords)
        on_gpu[self.range](*arguments, **keywords)
        if on_gpu.target not in self.followed and isinstance(self.range, int | tuple):
            self.followed.add(on_gpu.target)
            self.kernel._launchers[self.range] = on_gpu._runner.shortcut(self.range, self.kernel[self.range])


class _PartOfALaunch(Kernel):
    """Races are looked for in the whole launch, which also shows those between its parts."""

    _finds_races = False


class KernelForLaunch(Kernel):
    """Lists the code of one launch. It launches with any arguments, as a kernel that has not run before."""

    def __init__(self, general: Kernel, form: Any, sample: Sample) -> None:
        self.name, self.target, self._recipe = general.name, general.target, general._recipe
        self._general, self._form, self._sample = general, form, sample

    def __repr__(self) -> str:
        grid = self._sample.grid
        return f"{repr(self._general)[:-1]}, launched on {grid.global_size[: grid.work_dim]}>"

    def __getitem__(self, range_: int | tuple[int, ...]) -> Launch:
        return self._general[range_]

    def _with(self, target: str, recipe: Recipe) -> KernelForLaunch:
        return KernelForLaunch(self._general._with(target, recipe), self._form, self._sample)

    def for_launch(self, range_: int | tuple[int, ...], /, *arguments: Any, **keywords: Any) -> Kernel:
        return self._general.for_launch(range_, *arguments, **keywords)

    def profile(self, range_: int | tuple[int, ...], /, *arguments: Any, **keywords: Any) -> Profile:
        return self._general.profile(range_, *arguments, **keywords)

    @property
    def _definition(self) -> Definition:  # type: ignore[override]
        return self._general._definition_of(self._form)

    @property
    def _listed_recipe(self) -> Recipe:
        definition, target = self._definition, find_target(self.target)
        recipe = self._sample.recipe(definition, target, self._recipe)
        return winner_of(definition, target, recipe) or recipe

    def _explanation(self) -> Explanation:
        explanation = super()._explanation()
        assumed = describe(self._listed_recipe.assumptions, self._definition.signature)
        explanation.summary.insert(0, f"for a launch where {'; '.join(assumed)}")
        if self._listed_recipe.wishes != self._recipe.wishes:
            explanation.summary.insert(1, "these plans were timed, and ran faster than those with the lowest prices")
        return explanation
