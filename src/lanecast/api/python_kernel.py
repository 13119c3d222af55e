"""Kernels written in Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, overload

from ..diagnostics import ArgumentTypeError, ArgumentValueError, CheckError, CompileError, Diagnostic
from ..frontend.python.functions import Function
from ..frontend.python.interface import TOO_LARGE, Formal, Translation
from ..ir.layouts import Layout
from ..lazy import cached_property, lock
from ..pipeline import Recipe
from ..runtime.choice import find_target
from ..runtime.core.compiled import compiling
from ..runtime.core.definition import Definition
from ..runtime.core.grid import make_grid
from ..runtime.core.runner import Launch
from .kernel import FollowingArrays, Kernel, TargetName, check_settings
from .variants import Variant

_LAYOUTS_CHAINED = 4


class PythonKernel(Kernel):
    """The function is translated at its first use, for each layout of its arrays, and again if a constant changes.

    Without a launch, listings and exports are for arrays in C order.
    """

    def __init__(self, function: Function, target: str, recipe: Recipe) -> None:
        self.name, self.target = function.name, target
        self._function, self._recipe = function, recipe
        self._launchers = {}
        self._size_exceeded = 0
        self._variants: dict[tuple[Any, ...], Variant] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PythonKernel, (self._function, self.target, self._recipe)

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(f'{x.name}: {x}' for x in self._formals)}) for {self.target}>"

    def _with(self, target: str, recipe: Recipe) -> PythonKernel:
        return PythonKernel(self._function, target, recipe)

    @property
    def warnings(self) -> list[Diagnostic]:
        """Check the kernel: raise `CompileError`, or return what is doubtful."""
        translation = self._variant({}).translation
        with compiling():
            from ..analyser import analyse

            return translation.warnings + analyse([translation.kernel])

    @cached_property
    def _formals(self) -> list[Formal]:
        with compiling():
            from ..frontend.python import entry

            return entry.formals_of(self._function)

    @property
    def _definition(self) -> Definition:  # type: ignore[override]
        return self._variant({}).definition

    def _variant(self, layouts: dict[int, Layout], absent: frozenset[int] = frozenset()) -> Variant:
        key = absent, *layouts.items()
        variant = self._variants.get(key)
        if variant and not variant.is_current():
            # A constant has changed. All code that was made for it goes, since each variant holds its own tables.
            variant, self._variants, self._launchers = None, {}, {}
        if not variant:
            with compiling():
                from ..frontend.python import entry

                if (function := self._function.latest()) is not self._function:
                    self._function, self._formals = function, entry.formals_of(function)
                translation = entry.translate_kernel(self._function, self._formals, layouts, absent)
                if layouts and not absent and _ranks(translation) == _ranks(self._variant({}).translation):
                    translation = translation._replace(unproved={})  # What holds in C order holds for any strides.
                variant = self._variants[key] = Variant(translation, self._formals, self.target, self._recipe)
        return variant

    def _variant_for(self, arguments: Sequence[Any]) -> Variant:
        usual = self._variant({})
        if find_target(self.target).gpu:
            with lock:
                from ..runtime.core.device_arrays import StandIns

            arguments = StandIns(arguments).arguments
        layouts = usual.binder.layouts(arguments)
        assumed = {index: needs.layout for index, needs in usual.translation.arrays.items()}
        try:
            variant, absent = usual if layouts == assumed else self._variant(layouts), frozenset[int]()
            while more := {index for index in variant.translation.optional - absent if arguments[index] is None}:
                variant = self._variant(layouts, absent := absent | more)
            return variant
        except CompileError as problem:
            cause = problem.diagnostics[0]
            wrong = [index for index in layouts if layouts[index].rank != assumed[index].rank]
            if cause.code == "layout":
                raise ArgumentValueError(f"{self.name}: {cause.message} ({cause.span}): {cause.hint}") from None
            if not wrong:
                raise
            formal, rank, given = self._formals[wrong[0]], assumed[wrong[0]].rank, layouts[wrong[0]].rank
            remedy = "pass x.reshape(-1), which is a view only if x is contiguous" if rank == 1 else "reshape it"
            message = f"is used with {rank} {'axis' if rank == 1 else 'axes'}, but the array has {given}: {remedy}"
            raise ArgumentValueError(f"{self.name}: parameter '{formal.name}' ({formal}) {message}") from None

    def _form_for(self, arguments: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        variant = self._variant_for(arguments)
        absent, *layouts = next(key for key, known in self._variants.items() if known is variant)
        return (dict(layouts), absent), variant.stored(arguments)

    def _definition_of(self, form: Any) -> Definition:
        return self._variant(*form).definition

    def _run(self, range_: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Variant:
        """Return the variant that ran. Code for small sizes comes first, until a launch is too large for it."""
        for_any_size = self._variant_for(arguments)
        while True:
            variant = for_any_size.limited(self._size_exceeded)
            try:
                variant.launch(range_, arguments, keywords)
                return variant
            except CheckError as problem:
                if not variant.size_limit or TOO_LARGE not in str(problem):
                    raise
            self._size_exceeded = max(self._size_exceeded, variant.size_limit)

    def _launcher(self, range_: Any) -> Launch:
        make_grid(range_, None, None, None)
        return _Launches(self, range_).launch


def _ranks(translation: Translation) -> list[int]:
    return [needs.layout.rank for needs in translation.arrays.values()]


class _Launches:
    """A kernel on one range. `quick` tries each layout that has been seen, the newest first, and then `general`."""

    def __init__(self, kernel: PythonKernel, range_: Any) -> None:
        self.kernel, self.range = kernel, range_
        self.chained: list[Variant] = []
        self.quick = self.general = FollowingArrays(kernel, range_, self._general).launch

    def launch(self, *arguments: Any, **keywords: Any) -> None:
        try:
            return self.quick(*arguments, **keywords)
        except CheckError as problem:
            if TOO_LARGE not in str(problem):
                raise
        self.chained = []
        self.general(*arguments, **keywords)

    def _general(self, *arguments: Any, **keywords: Any) -> None:
        variant = self.kernel._run(self.range, arguments, keywords)
        # Code that takes an array to be None must not be offered one.
        if variant not in self.chained and not any(argument is None for argument in arguments):
            self.chained = [*filter(Variant.is_current, self.chained), variant][-_LAYOUTS_CHAINED:]
            quick: Launch = self.general
            for link in self.chained:
                quick = link.shortcut(self.range, quick)
            self.quick = quick


def python_function(thing: object, decorator: str) -> Function:
    if not isinstance(thing, FunctionType):
        message = f"{decorator} takes a Python function, not {type(thing).__name__}"
        raise ArgumentTypeError(f"{message}; give options by name, as in target='neon'")
    return Function(thing)


@overload
def kernel(function: Callable[..., None], /, *, target: TargetName = ..., checks: str = ...) -> PythonKernel: ...
@overload
def kernel(*, target: TargetName = ..., checks: str = ...) -> Callable[[Callable[..., None]], PythonKernel]: ...
def kernel(
    function: Callable[..., None] | None = None, /, *, target: TargetName = "host", checks: str = "bounds"
) -> Any:
    """Make a kernel of a Python function whose parameters have types. Launch it with `kernel[range](arguments...)`."""
    name = check_settings(target, checks)
    if function is None:
        return partial(kernel, target=name, checks=checks)
    made = PythonKernel(python_function(function, "lc.kernel"), name, Recipe(checks))
    made.__doc__ = function.__doc__
    return made
