"""A kernel's parameters, and the translation of a whole kernel."""

import ast
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from types import GenericAlias, NoneType, UnionType

from ... import ir
from ...diagnostics import CompileError, Span, error
from ...ir.layouts import Layout
from ..buffers import companion_name
from ..opencl import LOG_SPELLING
from . import arrays, hindsight, types, vectors
from .calls import array_element, parameters_of
from .conversions import from_stored
from .functions import Function, span_of
from .interface import ARRAY, LOCAL, VALUE, Formal, Needs, Translation
from .sizing import Sizing
from .statements import Statements
from .types import I64, NumberType, find_element
from .values import Array, Complex, Emitter, Number, Usage, Value, WrongGuess

Body = Callable[[Statements, list[Value]], None]


def formals_of(function: Function) -> list[Formal]:
    node = function.node
    if extra := node.args.vararg or node.args.kwarg:
        message = "each of a kernel's parameters needs a name, so it cannot have * or **"
        raise error("kernel-signature", span_of(function.source, extra), message)
    return [_formal(function, parameter) for parameter, _ in parameters_of(node)]


def _formal(function: Function, parameter: ast.arg) -> Formal:
    name = parameter.arg
    annotation = parameter.annotation and function.annotation(name, parameter.annotation)
    if isinstance(annotation, UnionType):
        given = [choice for choice in annotation.__args__ if choice is not NoneType]
        annotation = (
            given[0] if len(given) == 1 and (given[0] is types.Array or array_element(given[0])) else annotation
        )
    if annotation is types.Array:
        return Formal(name, ARRAY, NumberType(ir.U8), is_generic=True)
    if element := array_element(annotation):
        assert isinstance(annotation, GenericAlias)
        return Formal(name, LOCAL if annotation.__origin__ is types.Local else ARRAY, element)
    if (type := find_element(annotation)) and not type.fields:
        is_python = any(annotation is own for own in (int, float, bool, complex))
        return Formal(name, VALUE, type, is_python and type.lane.is_float, is_python=is_python)
    span = span_of(function.source, parameter)
    hint = f"write '{name}: lc.Array' for an array, or a type such as int, float or lc.i32 for a number"
    problem = "has no type"
    if parameter.annotation:
        problem = f"has the annotation {annotation!r}, which is not a type of kernels"
    raise error("kernel-signature", span, f"parameter '{name}' {problem}", hint)


def _value(b: Emitter, formal: Formal) -> tuple[ir.Parameter, Value]:
    """`bool` travels as a byte, a type that is from ml_dtypes as its bits, and a complex number as a vector."""
    if formal.type.is_complex:
        parameter, pair = _value(b, formal._replace(type=formal.type.plain.times(2)))
        return replace(parameter, spelling=str(formal)), Complex(*vectors.lanes_of(b, pair))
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


def translate_body(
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
            b.axes |= {extent: (index, axis) for axis, extent in enumerate(array.shape) if extent.constant is None}
            shape = list(array.shape)
            for axis, length in formal.lengths:
                shape[axis] = ir.const(ir.I64, length)
                arrays.require_length(b, array, array.shape[axis], shape[axis])
            values.append(replace(array, shape=tuple(shape), usages=frozenset(usages[-1:])))
        body(translator, values)
    if overlooked := hindsight.to_widen(b, function):
        with suppress(CompileError):  # Another use of the value needs the narrow choice.
            return translate_body(name, span, formals, layouts, settled, given, body, widened | overlooked)
    needs = {usage.index: Needs(layouts.get(usage.index, Layout(1)), usage.row_multiple) for usage in usages}
    needs = {index: found for index, found in needs.items() if formals[index].kind == ARRAY}
    watches, warnings = list(translator.constants.watches.values()), list(dict.fromkeys(b.warnings))
    optional = frozenset(usage.index for usage in usages if usage.is_optional)
    if b.log:
        parameters.append(ir.Parameter("print", b.log.buffer.ref, LOG_SPELLING))
    sizing = Sizing(ir.Kernel(name, parameters, function), b.counters, b.conditions)
    return Translation(
        sizing.for_any_launch(), sizing.for_launch, needs, watches, warnings, b.unproved, optional, b.log
    )


def translate_kernel(
    function: Function, formals: Sequence[Formal], layouts: Mapping[int, Layout], absent: Collection[int] = ()
) -> Translation:
    """An array without a layout is in C order, and the code shows its rank. One that is `absent` is None."""
    span = span_of(function.source, function.node)

    def body(translator: Statements, values: list[Value]) -> None:
        arguments = [None if index in absent else value for index, value in enumerate(values)]
        count = len(formals) - len(function.node.args.kwonlyargs)
        keywords = {formal.name: value for formal, value in zip(formals[count:], arguments[count:], strict=True)}
        callee = translator.constants.current(function)
        if translator.call_function(function.name, callee, arguments[:count], keywords) is not None:
            raise error("kernel-signature", span, "a kernel cannot return a value", "store it in an array")

    guesses, settled = dict(layouts), set(layouts)
    while True:
        try:
            return translate_body(function.name, span, formals, guesses, settled, layouts, body)
        except WrongGuess as wrong:
            guesses[wrong.usage.index] = wrong.layout
            if wrong.settled:
                settled.add(wrong.usage.index)


def translate_signature(function: Function, formals: Sequence[Formal]) -> Translation:
    """Return a kernel that has the parameters and does nothing. Its arrays have one axis."""
    return translate_body(
        function.name, span_of(function.source, function.node), formals, {}, set(), (), lambda *_: None
    )
