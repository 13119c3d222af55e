"""Kernels that take images or samplers, print, or use their program's variables.

Each launch becomes one of an ordinary kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..diagnostics import ArgumentTypeError, ArgumentValueError
from ..frontend import opencl
from ..lazy import cached_property
from ..pipeline import Recipe
from ..runtime.core import cache
from ..runtime.core.compiled import compiling
from ..runtime.core.definition import Definition, Parameter, Signature
from ..runtime.core.grid import make_grid
from ..runtime.core.runner import Launch
from .images import Image, Sampler, image
from .kernel import Kernel
from .printing import new_log, printing

_HIDDEN = opencl.VARIABLE_SPELLING, opencl.LOG_SPELLING
Variables = dict[int, np.ndarray]  # The bytes of those of a program's variables that have been used, by their numbers.


def needs_adapting(signature: Signature) -> bool:
    return any(opencl.extent_names(p.spelling) or p.spelling in ("sampler_t", *_HIDDEN) for p in signature.parameters)


def _declared(parameters: Sequence[Parameter]) -> list[Parameter]:
    """Leave out the hidden parameters: images' extents, the program's variables, and the buffer of `printf`."""
    declared, index = [], 0
    while index < len(parameters) and parameters[index].spelling not in _HIDDEN:
        declared.append(parameters[index])
        index += 1 + len(opencl.extent_names(parameters[index].spelling))
    return declared


class AdaptedKernel(Kernel):
    """Without a launch, its listings are for RGBA float images, and for samplers with no addressing mode."""

    _finds_races = False  # The ordinary kernel does.

    def __init__(
        self, definition: Definition, target: str, recipe: Recipe, unit: Callable[[], opencl.Unit], variables: Variables
    ) -> None:
        super().__init__(definition, target, recipe)
        self._unit, self._variables = unit, variables
        self._declared = _declared(definition.signature.parameters)
        self._variants: dict[tuple[Any, ...], Kernel] = {}

    @property
    def _parameters(self) -> list[Parameter]:
        return self._declared

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_variants": {}}

    def _with(self, target: str, recipe: Recipe) -> AdaptedKernel:
        return AdaptedKernel(self._definition, target, recipe, self._unit, self._variables)

    def _launcher(self, range_: int | tuple[int, ...]) -> Launch:
        make_grid(range_, None, None, None)
        return partial(self._launch, range_)

    def _launch(self, range_: int | tuple[int, ...], /, *arguments: Any, **keywords: Any) -> None:
        settings, plain = self._expand(arguments)
        launch, signature = self._variant(settings)[range_], self._definition.signature
        if signature.parameters[-1].spelling != opencl.LOG_SPELLING:
            return launch(*plain, **keywords)
        with compiling():
            unit = self._unit()
        with printing(self.name, unit.log, signature.grid(range_, keywords), partial(self._has_barrier, unit)) as log:
            launch(*plain, log, **keywords)

    def _has_barrier(self, unit: opencl.Unit) -> bool:
        with compiling():
            return unit.has_barrier(self.name)

    def _form_for(self, arguments: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        settings, plain = self._expand(arguments)
        prints = self._definition.signature.parameters[-1].spelling == opencl.LOG_SPELLING
        return settings, [*plain, new_log()] if prints else plain

    def _definition_of(self, form: Any) -> Definition:
        return self._variant(form)._definition

    def _expand(self, arguments: Sequence[Any]) -> tuple[opencl.Settings, list[Any]]:
        if len(arguments) != len(self._parameters):
            names = ", ".join(parameter.name for parameter in self._parameters)
            message = f"{self.name}({names}) takes {len(self._parameters)} arguments, not {len(arguments)}"
            raise ArgumentTypeError(message)
        settings: opencl.Settings = {}
        plain = []
        for (name, spelling, *_), argument in zip(self._parameters, arguments, strict=True):
            try:
                if axes := opencl.extent_names(spelling):
                    picture = argument if isinstance(argument, Image) else image(argument)
                    settings[name], extents = picture.layout(axes)
                    plain += [picture.array if picture.source is None else picture.source, *extents]
                elif spelling != "sampler_t":
                    plain.append(argument)
                elif isinstance(argument, Sampler):
                    settings[name] = argument.bits
                    plain.append(argument.bits)
                else:
                    raise TypeError(f"needs lc.sampler(...), not {type(argument).__name__}")
            except (TypeError, ValueError) as problem:
                kind = ArgumentTypeError if isinstance(problem, TypeError) else ArgumentValueError
                raise kind(f"{self.name}: parameter '{name}' ({spelling}): {problem}") from None
        return settings, [*plain, *self._used_variables]

    @cached_property
    def _used_variables(self) -> list[np.ndarray]:
        if all(parameter.spelling != opencl.VARIABLE_SPELLING for parameter in self._definition.signature.parameters):
            return []
        with compiling():
            unit = self._unit()
            used = unit.variables_of(unit.kernels[self.name]).values()
            return [self._variables.setdefault(x.number, np.frombuffer(x.start, np.uint8).copy()) for x in used]

    def _variant(self, settings: opencl.Settings) -> Kernel:
        key = tuple(settings.values())
        if key not in self._variants:
            definition = self._definition._replace(
                key=cache.digest(self._definition.key, key), build=lambda: self._unit().kernel(self.name, settings)
            )
            self._variants[key] = Kernel(definition, self.target, self._recipe)
        return self._variants[key]
