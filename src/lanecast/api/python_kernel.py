"""Kernels written in Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple, overload

from ..diagnostics import ArgumentTypeError, ArgumentValueError, CheckError, CompileError, Diagnostic, Error, error
from ..frontend.python.functions import Function, span_of, without_numba
from ..frontend.python.interface import TOO_LARGE, Formal, NeedsLength, Translation
from ..ir.layouts import Layout
from ..lazy import lock
from ..pipeline import Recipe
from ..runtime.choice import find_target
from ..runtime.core.compiled import compiling
from ..runtime.core.definition import Definition, Parameter
from ..runtime.core.grid import make_grid
from ..runtime.core.runner import Launch
from ..runtime.core.sharing import as_array
from .calling import formals_for, in_order
from .kernel import Kernel, TargetName, check_settings
from .printing import new_log
from .variants import Variant

_LAYOUTS_CHAINED, _LONGEST_CONSTANT = 8, 64


class _Form(NamedTuple):
    """What a launch decides of a translation. Arrays without a layout are in C order, and `absent` ones are None."""

    formals: tuple[Formal, ...]
    layouts: tuple[tuple[int, Layout], ...] = ()
    absent: frozenset[int] = frozenset()


class PythonKernel(Kernel):
    """The function is translated at its first use, for each layout of its arrays, and again if a constant changes.

    Without a launch, listings and exports are for arrays in C order.
    """

    def __init__(self, function: Function, target: str, recipe: Recipe) -> None:
        self.name, self.target = function.name, target
        self._function, self._recipe = function, recipe
        self._launchers = {}
        self._size_exceeded = 0
        self._declared: tuple[Formal, ...] | None = None
        self._variants: dict[_Form, Variant] = {}
        self._refused: dict[tuple[Formal, ...], Variant] = {}
        self._needs: dict[_Form, NeedsLength] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PythonKernel, (self._function, self.target, self._recipe)

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(f'{x.name}: {x}' for x in self._formals)}) for {self.target}>"

    def _with(self, target: str, recipe: Recipe) -> PythonKernel:
        return PythonKernel(self._function, target, recipe)

    @property
    def warnings(self) -> list[Diagnostic]:
        """Check the kernel: raise `CompileError`, or return what is doubtful.

        If an array takes its type from the launch, only the types that have been launched can be checked.
        """
        is_generic = any(formal.is_generic for formal in self._formals)
        variants = list(self._variants.values()) if is_generic else [self._variant(_Form(self._formals))]
        with compiling():
            from ..analyser import analyse

            found = (
                x for variant in variants for x in variant.translation.warnings + analyse([variant.translation.kernel])
            )
            return list(dict.fromkeys(found))

    @property
    def _formals(self) -> tuple[Formal, ...]:
        """A notebook may have given the function new code, with other parameters."""
        function = self._function.latest()
        if self._declared is None or function is not self._function:
            with compiling():
                from ..frontend.python import entry

                self._declared, self._function = tuple(entry.formals_of(function)), function
        return self._declared

    @property
    def _parameters(self) -> list[Parameter]:
        """A generic array admits any dtype."""
        parameters = self._signature_only(self._formals).definition.signature.declared
        return [p._replace(dtype=None) if x.is_generic else p for p, x in zip(parameters, self._formals, strict=True)]

    @property
    def _definition(self) -> Definition:  # type: ignore[override]
        if formal := next((formal for formal in self._formals if formal.is_generic), None):
            message = f"parameter '{formal.name}' takes its type from a launch, so there is no code without one"
            hint = f"give the arguments, as in {self.name}.for_launch(n, x, out), or write lc.Array[lc.f32]"
            raise error("kernel-signature", span_of(self._function.source, self._function.node), message, hint)
        return self._variant(_Form(self._formals)).definition

    def _signature_only(self, formals: tuple[Formal, ...]) -> Variant:
        with compiling():
            from ..frontend.python import entry

            return Variant(entry.translate_signature(self._function, formals), formals, self.target, self._recipe)

    def _variant(self, form: _Form) -> Variant:
        variant = self._variants.get(form)
        if variant and not variant.is_current():
            # A constant has changed. All code that was made for it goes, since each variant holds its own tables.
            variant, self._variants, self._refused, self._needs, self._launchers = None, {}, {}, {}, {}
        if not variant:
            with compiling():
                from ..frontend.python import entry

                translation = entry.translate_kernel(self._function, form.formals, dict(form.layouts), form.absent)
                usual = self._variants.get(_Form(form.formals))
                if usual and not form.absent and _ranks(translation) == _ranks(usual.translation):
                    translation = translation._replace(unproved={})  # What holds in C order holds for any strides.
                variant = self._variants[form] = Variant(translation, form.formals, self.target, self._recipe)
        return variant

    def _usual(self, formals: tuple[Formal, ...]) -> Variant:
        """Return the variant for C order, or else one that does nothing: code may need the true shapes to compile."""
        if formals not in self._refused:
            try:
                return self._variant(_Form(formals))
            except CompileError:
                self._refused[formals] = self._signature_only(formals)
        return self._refused[formals]

    def _with_lengths(self, form: _Form, arguments: Sequence[Any]) -> Variant:
        """Code such as `sorted(a[y])` is compiled for each short length that it meets."""
        if form not in self._needs:
            try:
                return self._variant(form)
            except NeedsLength as problem:
                self._needs[form] = problem
        need, formals = self._needs[form], list(form.formals)
        formal, array = formals[need.index], as_array(arguments[need.index])
        if array is None or array.shape[need.axis] > _LONGEST_CONSTANT or need.axis in dict(formal.lengths):
            del self._needs[form]
            raise CompileError(need.diagnostics) from None
        formals[need.index] = formal._replace(lengths=(*formal.lengths, (need.axis, array.shape[need.axis])))
        return self._with_lengths(form._replace(formals=tuple(formals)), arguments)

    def _in_order(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        try:
            return in_order(self.name, self._formals, lambda: self._function.defaults, arguments, keywords)
        except ArgumentTypeError:
            _ = self.warnings  # A mistake in the kernel itself comes first.
            raise

    def for_launch(self, range_: int | tuple[int, ...], /, *arguments: Any, **keywords: Any) -> Kernel:
        ordered, options = self._in_order(arguments, keywords)
        return super().for_launch(range_, *ordered, **options)

    def _on_the_host(self, range_: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        return super()._on_the_host(range_, *self._in_order(arguments, keywords))

    def _variant_for(self, arguments: Sequence[Any]) -> Variant:
        if find_target(self.target).gpu:
            with lock:
                from ..runtime.core.device_arrays import StandIns

            arguments = StandIns(arguments).arguments
        formals = formals_for(self.name, self._formals, arguments)
        usual = self._usual(formals)
        try:
            layouts = usual.layouts_of(arguments)
        except Error:
            self._variant(_Form(formals))  # A mistake in the kernel itself comes first.
            raise
        assumed = {index: needs.layout for index, needs in usual.translation.arrays.items()}
        form, is_refused = _Form(formals, tuple(layouts.items())), formals in self._refused
        try:
            variant = usual if layouts == assumed and not is_refused else self._with_lengths(form, arguments)
            while more := {index for index in variant.translation.optional - form.absent if arguments[index] is None}:
                variant = self._with_lengths(form := form._replace(absent=form.absent | more), arguments)
            return variant
        except CompileError as problem:
            cause = problem.diagnostics[0]
            wrong = [index for index in layouts if layouts[index].rank != assumed[index].rank]
            if cause.code == "layout":
                raise ArgumentValueError(f"{self.name}: {cause.message} ({cause.span}): {cause.hint}") from None
            if is_refused or not wrong or cause.code == "unsupported":
                raise
            formal, rank, given = formals[wrong[0]], assumed[wrong[0]].rank, layouts[wrong[0]].rank
            remedy = "pass x.reshape(-1), which is a view only if x is contiguous" if rank == 1 else "reshape it"
            message = f"is used with {rank} {'axis' if rank == 1 else 'axes'}, but the array has {given}: {remedy}"
            why = f"With the axes that were given, {cause.message} ({cause.span})"
            raise ArgumentValueError(f"{self.name}: parameter '{formal.name}' ({formal}) {message}. {why}") from None

    def _form_for(self, arguments: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        variant = self._variant_for(arguments)
        form = next(form for form, known in self._variants.items() if known is variant)
        return form, variant.stored(arguments) + [new_log()] * bool(variant.translation.log)

    def _definition_of(self, form: Any) -> Definition:
        return self._variant(form).definition

    def _limited(self, form: Any, exceeded: int) -> tuple[Definition, int]:
        variant = self._variant(form).limited(exceeded)
        return variant.definition, variant.size_limit

    @property
    def _for_usual_sizes(self) -> Definition:
        """The kernel for sizes that fit 31 bits. It fails a check, before it does anything, for any others."""
        return self._variant(_Form(self._formals)).limited(1 << 30).definition

    def _general_definition(self, form: _Form) -> Definition:
        """Return the kernel for arrays in C order that have the types of a launch's, if there is such a kernel."""
        usual = self._usual(form.formals)
        return self._definition_of(form) if form.formals in self._refused else usual.definition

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
        self.count = -1  # Of the parameters, once a launch has found it.
        self.quick: Launch = self.general

    def launch(self, /, *arguments: Any, **keywords: Any) -> None:
        if keywords or len(arguments) != self.count:
            ordered, keywords = self.kernel._in_order(arguments, keywords)
            arguments, self.count = tuple(ordered), len(ordered)
        try:
            return self.quick(*arguments, **keywords) if keywords else self.quick(*arguments)  # Saves a dict.
        except CheckError as problem:
            if TOO_LARGE not in str(problem):
                raise
        self.chained = []
        self.general(*arguments, **keywords)

    def general(self, *arguments: Any, **keywords: Any) -> None:
        kernel = self.kernel._for_arrays(arguments) or self.kernel
        variant = kernel._run(self.range, *kernel._in_order(arguments, keywords))
        # Code that takes an array to be None must not be offered one.
        if variant not in self.chained and not any(argument is None for argument in arguments):
            self.chained = [*filter(Variant.is_current, self.chained), variant][-_LAYOUTS_CHAINED:]
            quick: Launch = self.general
            for link in self.chained:
                quick = link.shortcut(self.range, quick)
            self.quick = quick


def python_function(thing: object, decorator: str) -> Function:
    if not isinstance(thing := without_numba(thing), FunctionType):
        message = f"{decorator} takes a Python function, not {type(thing).__name__}"
        hint = "call it in a def or a lambda" if callable(thing) else "give options by name, as in target='neon'"
        raise ArgumentTypeError(f"{message}; {hint}")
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
