"""A kernel's parameters, and the translation of a whole kernel or of a function on whole arrays."""

import ast
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import GenericAlias, NoneType, UnionType
from typing import NamedTuple

from ... import ir
from ...diagnostics import NOWHERE, ArgumentTypeError, CompileError, Span, error
from ...ir.layouts import Layout
from ..buffers import companion_name
from . import arrays, hindsight, types
from .calls import array_element, parameters_of
from .conversions import from_stored, operand, require_fit
from .functions import Function, span_of
from .interface import ARRAY, LOCAL, VALUE, Formal, Needs, Translation
from .kinds import as_number, common_type, is_float, is_weak, never_wraps, range_of, type_of
from .mixed import each
from .sizing import Sizing
from .statements import Statements
from .types import F32, I64, U64, NumberType, find_type
from .values import Array, Emitter, Mixed, Number, Operand, Usage, Value, WrongGuess, python_int

Body = Callable[[Statements, list[Value]], None]


def formals_of(function: Function) -> list[Formal]:
    node = function.node
    for extra in (node.args.vararg, node.args.kwarg, *node.args.kwonlyargs, *node.args.defaults):
        if extra:
            message = "a kernel's parameters are positional, and have no defaults"
            raise error("kernel-signature", span_of(function.source, extra), message)
    return [_formal(function, parameter) for parameter, _ in parameters_of(node)]


def _formal(function: Function, parameter: ast.arg) -> Formal:
    name = parameter.arg
    annotation = parameter.annotation and function.annotation(name, parameter.annotation)
    if isinstance(annotation, UnionType):
        given = [choice for choice in annotation.__args__ if choice is not NoneType]
        annotation = given[0] if len(given) == 1 and array_element(given[0]) else annotation
    if element := array_element(annotation):
        assert isinstance(annotation, GenericAlias)
        return Formal(name, LOCAL if annotation.__origin__ is types.Local else ARRAY, element)
    if type := find_type(annotation):
        return Formal(
            name, VALUE, type, annotation is float, is_python=any(annotation is own for own in (int, float, bool))
        )
    span, hint = span_of(function.source, parameter), f"write '{name}: lc.Array[lc.f32]' or '{name}: lc.i32', say"
    problem = "has no type"
    if parameter.annotation:
        problem = f"has the annotation {annotation!r}, which is not a type of kernels"
    raise error("kernel-signature", span, f"parameter '{name}' {problem}", hint)


def _value(b: Emitter, formal: Formal) -> tuple[ir.Parameter, Number]:
    """`bool` travels as a byte, and a type that is from ml_dtypes as its bits."""
    type, carrier = formal.type, types.as_type(formal.type.dtype).lane
    op = ir.argument(type.register.with_lane(ir.U8 if carrier is ir.BOOL else carrier), formal.name)
    op.range = formal.values or op.range
    is_python = formal.is_python or formal.weak or formal.values
    kind = (bool if carrier is ir.BOOL else int if carrier.is_int else float) if is_python else None
    value = Number(from_stored(b, op, type).op, type, formal.weak, kind)
    parameter = ir.Parameter(formal.name, op, str(formal), f"{op.type.kind}{op.type.lane.size}", op.type.lanes)
    return parameter, value


def _array(b: Emitter, formal: Formal, layout: Layout, taken: set[str]) -> tuple[list[ir.Parameter], Array]:
    type, name = formal.type, formal.name
    buffer = ir.Buffer(name, "local" if formal.kind == LOCAL else "global", None, type.size)
    parameters = [ir.Parameter(name, buffer.ref, str(formal), type.dtype.str[1:], type.lanes or 1)]
    for suffix in layout.companions:
        parameters.append(_value(b, Formal(companion_name(name, suffix, taken), VALUE, I64))[0])
    return parameters, arrays.parameter(b, buffer, type, layout, [parameter.value for parameter in parameters[1:]])


def _translate(
    name: str,
    span: Span,
    formals: Sequence[Formal],
    layouts: Mapping[int, Layout],
    settled: set[int],
    given: Collection[int],
    body: Body,
    widened: frozenset[Hashable] = frozenset(),
) -> Translation:
    translator = Statements(widened)
    b, taken = translator.b, {formal.name for formal in formals}
    parameters: list[ir.Parameter] = []
    values: list[Value] = []
    usages: list[Usage] = []
    b.span = span
    with b.function(name) as function:
        for index, formal in enumerate(formals):
            if formal.kind == VALUE:
                parameter, value = _value(b, formal)
                parameters.append(parameter)
                values.append(value)
                continue
            layout = layouts.get(index, Layout(1))
            usages.append(Usage(index, formal.name, layout.rank, index in settled or formal.kind == LOCAL))
            more, array = _array(b, formal, layout, taken)
            parameters += more
            if index not in given and layout.channels:
                message = f"the last axis of '{formal.name}' must have {layout.channels} elements"
                b.require(b.eq(more[-1].value, layout.channels), ir.Check("assert", message))
            elif index not in given and layout.rank > 1:
                translator.last_axes[array.shape[-1]] = usages[-1]
            values.append(replace(array, usages=frozenset(usages[-1:])))
        body(translator, values)
    if overlooked := hindsight.to_widen(b, function):
        with suppress(CompileError):  # Another use of the value needs the narrow choice.
            return _translate(name, span, formals, layouts, settled, given, body, widened | overlooked)
    needs = {usage.index: Needs(layouts.get(usage.index, Layout(1)), usage.row_multiple) for usage in usages}
    needs = {index: found for index, found in needs.items() if formals[index].kind == ARRAY}
    watches, warnings = list(translator.constants.watches.values()), list(dict.fromkeys(b.warnings))
    optional = frozenset(usage.index for usage in usages if usage.is_optional)
    sizing = Sizing(ir.Kernel(name, parameters, function), b.counters, b.conditions)
    return Translation(sizing.for_any_launch(), sizing.for_launch, needs, watches, warnings, b.unproved, optional)


def translate_kernel(
    function: Function, formals: Sequence[Formal], layouts: Mapping[int, Layout], absent: Collection[int] = ()
) -> Translation:
    """An array without a layout is in C order, and the code shows its rank. One that is `absent` is None."""
    span = span_of(function.source, function.node)

    def body(translator: Statements, values: list[Value]) -> None:
        arguments = [None if index in absent else value for index, value in enumerate(values)]
        if translator.call_function(function.name, translator.constants.current(function), arguments, {}) is not None:
            raise error("kernel-signature", span, "a kernel cannot return a value", "store it in an array")

    guesses, settled = dict(layouts), set(layouts)
    while True:
        try:
            return _translate(function.name, span, formals, guesses, settled, layouts, body)
        except WrongGuess as wrong:
            guesses[wrong.usage.index] = wrong.layout
            if wrong.settled:
                settled.add(wrong.usage.index)


def declared_types(function: Function) -> list[tuple[str, NumberType | None]]:
    """Return the name of each positional parameter, and its type if it has one."""
    parameters = [*function.node.args.posonlyargs, *function.node.args.args]
    return [(p.arg, find_type(p.annotation and function.annotation(p.arg, p.annotation))) for p in parameters]


def _type_to_hold(b: Emitter, value: Value) -> NumberType:
    """A Python integer that may exceed its type gets 64 bits."""
    if isinstance(value, Mixed):
        choices = [as_number(b, operand(b, case.value)) for case in value.cases]
        return common_type(b, [replace(x, type=_type_to_hold(b, x), weak=x.weak and _fits(x)) for x in choices])
    if never_wraps(value) and not _fits(value):
        return U64 if range_of(value)[1] > ir.I64.max and ir.U64.holds(range_of(value)) else I64
    return type_of(value)


def _fits(value: Number) -> bool:
    return not never_wraps(value) or value.type.lane.holds(range_of(value))


def _check_result(b: Emitter, type: NumberType, value: Value) -> bool:
    """Unlike an array in a kernel, a result never keeps only the low bits."""
    if never_wraps(value) and type.is_integer:
        require_fit(b, value, type)
    return True


class ArrayCall(NamedTuple):
    """A function of scalars as a kernel, with one work-item for each element. `constants` follow the operands."""

    name: str
    callee: Value
    constants: Sequence[Value]
    formals: Sequence[Formal]

    @property
    def _is_on_short_integers(self) -> bool:
        """Then a named function, such as `lc.sqrt`, gives `f32`."""
        sizes = {formal.type.lane.bits for formal in self.formals if not formal.weak}
        return not isinstance(self.callee, Function) and bool(sizes) and sizes <= {8, 16}

    def _results(self, translator: Statements, values: list[Value], indices: list[Value]) -> tuple[Value, ...]:
        b, constants = translator.b, [translator.constants.value(x, "constant") for x in self.constants]
        pairs = zip(values[: len(self.formals)], indices, strict=False)
        operands = [arrays.load(b, x, at) if isinstance(x, Array) else x for x, at in pairs]
        span, b.span = b.span, NOWHERE  # A mistake in the call itself is the caller's, and has no place in the source.
        callee = translator.constants.current(self.callee) if isinstance(self.callee, Function) else self.callee
        result = translator.call(self.name, callee, [*operands, *constants], {})
        b.span = span
        results = result if isinstance(result, tuple) and result else (result,)
        if not all(isinstance(value, Operand | Mixed) for value in results):
            raise b.error("type", f"'{self.name}' must return a number, or a tuple of them")
        return results

    def _translate(self, formals: Sequence[Formal], layouts: Mapping[int, Layout], body: Body) -> Translation:
        span = span_of(self.callee.source, self.callee.node) if isinstance(self.callee, Function) else NOWHERE
        return _translate(self.name, span, formals, layouts, set(range(len(formals))), range(len(formals)), body)

    def result_formals(self, wanted: Sequence[NumberType]) -> list[Formal]:
        """`wanted` has the types of the arrays that `out` gave. One that stores the result's own type becomes that.

        A result is `weak` if it is a float that may be rounded to a narrower one.
        """
        found: list[NumberType] = []
        are_weak: list[bool] = []

        def body(translator: Statements, values: list[Value]) -> None:
            b, results = translator.b, self._results(translator, values, [0] * len(values))
            numbers = [operand(b, value) for value in results]
            are_weak[:] = [is_weak(number) and is_float(number) for number in numbers]
            found[:] = [_type_to_hold(b, value) for value in results]
            for index, type in enumerate(found):
                found[index] = F32.times(type.lanes) if are_weak[index] and self._is_on_short_integers else type

        self._translate(self.formals, {}, body)
        if wanted and len(wanted) != len(found):
            raise ArgumentTypeError(f"{self.name} has {len(found)} results, but out has {len(wanted)} arrays")
        for index, (own, given) in enumerate(zip(found, wanted, strict=False)):
            found[index] = own if given == types.as_type(own.dtype) else given.times(own.lanes)
        return [Formal(f"out{index or ''}", ARRAY, type, are_weak[index]) for index, type in enumerate(found)]

    def translate(self, results: Sequence[Formal], layouts: Mapping[int, Layout], row: int) -> Translation:
        """With a `row`, each work-item does that many elements, along the last axis of the arrays that have channels
        and along the last but one of the others.
        """

        def body(translator: Statements, values: list[Value]) -> None:
            axes = reversed(range(len(values[-1].shape) - bool(row)))
            *outer, x = (python_int(ir.item("global_id", axis)) for axis in axes)

            def indices(column: int) -> list[Value]:
                if not row:
                    return [(*outer, x)] * len(values)
                has_channels = (index in layouts and layouts[index].channels for index in range(len(values)))
                return [(*outer, x, column) if is_last else (*outer, column, x) for is_last in has_channels]

            places = list(map(indices, range(row or 1)))
            found = [self._results(translator, values, place) for place in places]
            for count in range(len(results)):
                for place, row_results in zip(places, found, strict=True):
                    index = len(self.formals) + count
                    arrays.store(translator.b, values[index], place[index], row_results[count])
                    each(translator.b, partial(_check_result, translator.b, values[index].element), row_results[count])

        return self._translate([*self.formals, *results], layouts, body)
