"""From a translated Python function to something that launches: one `Variant` for each layout of its arrays."""

from __future__ import annotations

import hashlib
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import ir
from ..diagnostics import ArgumentTypeError, ArgumentValueError, CompileError, Diagnostic, limits
from ..frontend.python.interface import ITS_RANGE, PROOF, VALUE, Formal, Translation
from ..frontend.python.types import NumberType, Typed, as_type, element_dtype
from ..ir.layouts import Layout
from ..lazy import cached_property
from ..passes.inline import Assumptions, inline
from ..passes.optimise import clean_up
from ..pipeline import Recipe
from ..runtime.choice import make_runner
from ..runtime.core import cache
from ..runtime.core.arguments import Binder, Raw
from ..runtime.core.compiled import compiling
from ..runtime.core.definition import Definition, Signature
from ..runtime.core.dtypes import ambiguous_integer, bits_for, is_number
from ..runtime.core.float_mode import exact_floats
from ..runtime.core.runner import Runner
from ..runtime.cpu import threads
from .printing import printing

Shortcut = Callable[..., Any]


def turned_down(*_arguments: Any) -> Any:
    """Stands at the end of a chain of shortcuts. A launch that is made gives None."""
    return True


def _described(kernel: ir.Kernel) -> Iterator[object]:
    """Yield all that decides a kernel's code and its messages. A hash of it cannot miss a changed constant."""
    numbers: dict[object, int] = {}

    def plain(thing: Any) -> object:
        if isinstance(thing, ir.Op | ir.Buffer | ir.Variable):
            if thing in numbers:
                return numbers[thing]
            numbers[thing] = len(numbers)
        if isinstance(thing, ir.Op):
            return thing.name, thing.type, thing.range, plain(thing.attr), [plain(arg) for arg in thing.args]
        if isinstance(thing, ir.Buffer):
            return (
                thing.name,
                thing.space,
                thing.byte_count,
                thing.stride,
                thing.data and hashlib.sha256(thing.data).digest(),
            )
        return [plain(part) for part in thing] if isinstance(thing, tuple) else repr(thing)

    yield [plain(parameter.value) for parameter in kernel.parameters]
    for op in ir.walk(kernel.function.body):
        span = op.span
        yield plain(op), span.source.name, span[1:4], span.source.lines[span.line - 1][:1000]
        if isinstance(op, ir.Construct):
            yield [plain(value) for value in (*op.params, *op.results)], list(map(len, op.regions))


def _with_range(problem: Diagnostic, value: ir.Op) -> Diagnostic:
    return replace(problem, message=problem.message.replace(ITS_RANGE, "{} to {}".format(*value.range)))


def _prove(translation: Translation, key: str) -> None:
    """Refuse each narrowing store that the optimiser's ranges cannot show to be safe."""
    if translation.unproved and not cache.read(("proved", key)):
        cleaned = clean_up(inline(translation.kernel, Assumptions()))
        left = {op.attr: op for op in ir.walk(cleaned.function.body) if op.name == "require" and op.attr.kind == PROOF}
        if diagnostics := [_with_range(translation.unproved[check], op.args[1]) for check, op in left.items()]:
            raise CompileError(diagnostics[: limits.ERRORS])
        cache.write(("proved", key), True)


def _signature(translation: Translation, formals: Sequence[Formal], is_elementwise: bool) -> Signature:
    signature = Signature.of(translation.kernel)
    given, parameters = iter(signature.parameters), []
    for index, formal in enumerate(formals):
        parameter = next(given)._replace(other_dtype=formal.type.other_dtype * (formal.kind != VALUE))
        if needs := translation.arrays.get(index):
            is_flat = is_elementwise and needs.layout.dense and needs.layout.rank == 1
            parameter = parameter._replace(coincides=True) if is_flat else parameter._replace(layout=needs.layout)
            parameter = parameter._replace(row_multiple=needs.row_multiple, is_vector=bool(formal.type.lanes))
            if not formal.type.lanes and (
                formal.type.item is not None or (formal.is_generic and parameter.other_dtype)
            ):
                parameter = parameter._replace(
                    dtype=element_dtype(formal.type), other_dtype=""
                )  # Its bits will not do.
            if is_elementwise:
                parameter = parameter._replace(is_opaque=True, dtype=None, other_dtype="", lanes=1, is_vector=False)
        parameters.append(parameter)
        parameters += [next(given)._replace(is_companion=True) for _ in (needs.layout.companions if needs else ())]
    return signature._replace(parameters=(*parameters, *given))


@exact_floats()
def _raw_lane(type: NumberType, value: Any) -> Any:
    """A NumPy integer of the type's own storage is raw already, and any number but a NumPy integer is the value."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if not is_number(value):
        raise TypeError(f"needs a number, not {value.__class__.__name__}")
    if type.other_dtype:
        return bits_for(type.other_dtype, value)
    if isinstance(value, np.integer):
        if value.dtype != type.dtype:
            raise ambiguous_integer(value, type.dtype)
        if not type.range[0] <= int(value) <= type.range[1]:
            raise ValueError(f"holds the raw values {type.range[0]} to {type.range[1]}, not {value}")
        return value
    return type.dtype.type(type.to_raw(value if isinstance(value, numbers.Rational) else float(value)))


def _needs_scaling(formal: Formal) -> bool:
    return formal.kind == VALUE and bool(formal.type.format or formal.type.other_dtype)


def stored_value(name: str, formal: Formal, value: Any) -> Any:
    """Return a value argument as the integers that store it, if its type is one that NumPy lacks."""
    type = formal.type
    try:
        if isinstance(value, Typed):
            if as_type(value.__class__) != type:
                raise TypeError(f"cannot take {value!r}")
            lanes = value.operands * (type.lanes or 1) if len(value.operands) == 1 else value.operands
            value = lanes if type.lanes else lanes[0]
        if type.is_complex and isinstance(value, numbers.Real):
            return complex(value)
        if type.lanes == 1 and hasattr(value, "__len__") and len(value) == 1:
            value = value[0]
        if not _needs_scaling(formal) or isinstance(value, Raw):
            return value
        is_sequence = type.lanes > 1 and hasattr(value, "__len__")
        return [_raw_lane(type, lane) for lane in value] if is_sequence else _raw_lane(type, value)
    except (TypeError, ValueError, OverflowError) as problem:
        kind = ArgumentTypeError if isinstance(problem, TypeError) else ArgumentValueError
        raise kind(f"{name}: parameter '{formal.name}' ({type}) {problem}") from None


class Variant:
    """Call it under `compiling()`. In an elementwise one, a flat array may have any shape."""

    def __init__(
        self,
        translation: Translation,
        formals: Sequence[Formal],
        target: str,
        recipe: Recipe,
        is_elementwise: bool = False,
    ) -> None:
        self.translation, self.formals, self.target, self.recipe = translation, formals, target, recipe
        signature = _signature(translation, formals, is_elementwise)
        key = cache.digest(signature, list(_described(translation.kernel)))
        _prove(translation, key)
        self.definition = Definition(signature, key, lambda: translation.kernel)
        self.size_limit = 0  # If there is one, a launch with a larger size fails before it has done anything.
        self._limited: tuple[int, Variant | None] | None = None
        self._by_size: dict[tuple[int, ...], Shortcut] = {}

    def limited(self, exceeded: int) -> Variant:
        """Return the variant to launch, given a limit on sizes that launches are known to exceed."""
        if not self._limited or self._limited[0] != exceeded:
            with compiling():
                variant = None
                if found := self.translation.for_launch(exceeded, self.recipe.checks == "all"):
                    translation = self.translation._replace(kernel=found[0], unproved={})
                    variant = Variant(translation, self.formals, self.target, self.recipe)
                    variant.size_limit = found[1]
            self._limited = exceeded, variant
        return self._limited[1] or self

    @cached_property
    def runner(self) -> Runner:
        return make_runner(self.definition, self.target, self.recipe)

    @cached_property
    def _binder(self) -> Binder:
        return Binder(self.definition.signature)

    def layouts_of(self, arguments: Sequence[Any]) -> dict[int, Layout]:
        return self._binder.layouts([*arguments, None] if self.translation.log else arguments)

    def is_current(self) -> bool:
        return all(read() is value for read, value in self.translation.watches)

    @property
    def scales_values(self) -> bool:
        return any(map(_needs_scaling, self.formals))

    def stored(self, arguments: Sequence[Any]) -> list[Any]:
        name, pairs = self.definition.signature.name, zip(self.formals, arguments, strict=True)
        return [stored_value(name, formal, x) if formal.kind == VALUE else x for formal, x in pairs]

    def launch(self, range_: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> None:
        if not self.translation.log:
            return self.runner.launch(range_, *self.stored(arguments), **keywords)
        signature = self.definition.signature
        with printing(signature.name, self.translation.log, signature.grid(range_, keywords), self._has_barrier) as log:
            self.runner.launch(range_, *self.stored(arguments), log, **keywords)

    def _has_barrier(self) -> bool:
        return any(op.name == "barrier" for op in ir.walk(self.translation.kernel.function.body))

    def run(self, range_: tuple[int, ...], arguments: Sequence[Any]) -> None:
        """Launch on a range that is not empty. That is quick even for a new one, if one of about its size has run."""
        if self.shortcut_for(range_)(*arguments, range_):
            self.launch(range_, arguments, {})
            native = self.runner.shortcut_for_ranges_like(range_, turned_down)
            self._by_size[tuple(map(int.bit_length, range_))] = self._guarded(native, turned_down, len(arguments) + 1)

    def shortcut_for(self, range_: tuple[int, ...]) -> Shortcut:
        """Return the quick launch that `run` uses, whose last argument is the range."""
        return self._by_size.get(tuple(map(int.bit_length, range_)), turned_down)

    def shortcut(self, range_: Any, otherwise: Shortcut) -> Shortcut:
        """Return a quick launch of this variant, which hands anything that it cannot take to `otherwise`."""
        quick = self._guarded(self.runner.shortcut(range_, otherwise), otherwise, len(self.formals))
        lengths = [(index, axis, (n,)) for index, formal in enumerate(self.formals) for axis, n in formal.lengths]

        def launch(*arguments: Any, **keywords: Any) -> Any:
            suits = all(getattr(arguments[index], "shape", ())[axis : axis + 1] == n for index, axis, n in lengths)
            return (quick if suits else otherwise)(*arguments, **keywords)

        return launch if lengths else quick

    def _guarded(self, native: Shortcut, otherwise: Shortcut, count: int) -> Shortcut:
        """Check the constants, and bring fixed-point values to their stored form, before each call of the launcher."""
        name, watches = self.definition.signature.name, self.translation.watches
        scaled = [(index, _Scaler(name, formal)) for index, formal in enumerate(self.formals) if _needs_scaling(formal)]
        if self.translation.log:
            return otherwise
        if native is otherwise:
            return native

        def with_scaled_values(*arguments: Any, **keywords: Any) -> Any:
            if len(arguments) != count:
                return native(*arguments, **keywords)
            stored = list(arguments)
            for index, scaler in scaled:
                given, raw = scaler.latest
                stored[index] = raw if stored[index] is given else scaler.scale(stored[index])
            return native(*stored, **keywords)

        launch = with_scaled_values if scaled else native
        return threads.builtin((tuple(watches), launch, otherwise), "call_if_unchanged") if watches else launch


class _Scaler:
    """Remembers the latest argument of a parameter, since exact rounding costs more than a small launch."""

    def __init__(self, name: str, formal: Formal) -> None:
        self.name, self.formal = name, formal
        self.latest: tuple[Any, Any] = self, None

    def scale(self, value: Any) -> Any:
        raw = stored_value(self.name, self.formal, value)
        if isinstance(value, float | int | np.number):
            self.latest = value, raw
        return raw
