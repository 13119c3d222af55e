"""Calls. A user's function is translated again at each call, so its parameters need no types."""

import ast
import inspect
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from enum import EnumType
from types import GenericAlias

from . import arrays, hints, methods, operators, primitives, python_builtins, types
from .conversions import cast, coerce
from .expressions import RESULT, Expressions
from .functions import PRIMITIVES, Function, local_names
from .joins import Join, Variables
from .sources import Definition
from .types import NumberType, find_element, find_type
from .values import Array, Builtin, Closure, Frame, Method, Partial, Value, describe

_Kind = inspect.Parameter


def parameters_of(node: Definition) -> list[tuple[ast.arg, inspect._ParameterKind]]:
    args = node.args
    groups: dict[inspect._ParameterKind, list[ast.arg]] = {
        _Kind.POSITIONAL_ONLY: args.posonlyargs,
        _Kind.POSITIONAL_OR_KEYWORD: args.args,
        _Kind.VAR_POSITIONAL: [args.vararg] if args.vararg else [],
        _Kind.KEYWORD_ONLY: args.kwonlyargs,
    }
    return [(name, kind) for kind, names in groups.items() for name in names]


class Calls(Expressions):
    def __init__(self, widened: frozenset[Hashable]) -> None:
        super().__init__(widened)
        self.callers: list[Frame] = []
        self.stack: list[Definition] = []
        self.returns: tuple[Join, Value] | None = None
        self.new_array_name = "array"

    @abstractmethod
    def run_body(self, body: Sequence[ast.stmt]) -> None: ...

    def call_(self, node: ast.Call) -> Value:
        callee = self.visit(node.func)
        arguments, keywords = self.values(node.args), {}
        for keyword in node.keywords:
            if keyword.arg is None:
                raise self.unsupported(keyword.value, "** in a call")
            keywords[keyword.arg] = self.visit(keyword.value)
        self.at(node)
        return self.call(ast.unparse(node.func), callee, arguments, keywords)

    def call(self, name: str, callee: Value, arguments: Sequence[Value], keywords: Variables) -> Value:
        b = self.b
        if isinstance(callee, Function | Closure):
            return self.call_function(name, callee, arguments, keywords)
        if isinstance(callee, Partial):
            return self.call(name, callee.callee, [*callee.arguments, *arguments], callee.keywords | keywords)
        if isinstance(callee, Method):
            callee, arguments = Builtin(methods.OF_ARRAYS[callee.name]), [callee.array, *arguments]
        if inspect.isfunction(callee) and callee in PRIMITIVES:
            bound = self._bind(name, inspect.signature(callee), arguments, keywords)
            if bound.pop("out", None) is not None:
                raise b.error("unsupported", "out= is for whole arrays; in a kernel, assign the result")
            with b.reporting():
                return primitives.call(self, PRIMITIVES[callee], list(bound.values()))
        if function := callee.handler if isinstance(callee, Builtin) else python_builtins.find(callee):
            self._bind(name, inspect.signature(function), [self, *arguments], keywords)
            with b.reporting():
                return function(self, *arguments, **keywords)
        if isinstance(callee, EnumType) and not keywords and operators.is_static(tuple(arguments)):
            return python_builtins.in_python(self, callee, *arguments)
        if (type := find_type(callee)) and not keywords and not isinstance(callee, str):
            if type.lanes and len(arguments) == 1 and isinstance(arguments[0], Array):
                arguments = self.items(arrays.with_length(b, arguments[0], type.lanes))
            return cast(b, type, arguments)
        raise b.error("unsupported", f"kernels cannot call '{name}'", hints.for_call(name))

    def _bind(
        self, name: str, signature: inspect.Signature, arguments: Sequence[Value], keywords: Variables
    ) -> Variables:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as problem:
            raise self.b.error("argument-count", f"{name}(): {problem}") from None
        bound.apply_defaults()
        return bound.arguments

    # Users' functions

    def call_function(
        self, name: str, callee: Function | Closure, arguments: Sequence[Value], keywords: Variables
    ) -> Value:
        b, node, span = self.b, callee.node, self.b.span
        if node in self.stack:
            raise b.error("recursion", f"recursion is not allowed: '{name}' calls itself", "write it as a loop")
        if node.args.kwarg:
            raise b.error("unsupported", f"kernels cannot call '{name}', which takes **{node.args.kwarg.arg}")
        if isinstance(callee, Closure):
            frame, defaults = Frame(callee.frame.function, local_names(node), callee.frame), callee.defaults
        else:
            frame = Frame(callee, local_names(node))
            defaults = self.constants.defaults(callee)
        parameters = parameters_of(node)
        signature = [_Kind(p.arg, kind, default=defaults.get(p.arg, _Kind.empty)) for p, kind in parameters]
        frame.variables = dict(self._bind(name, inspect.Signature(signature), arguments, keywords))
        for parameter, kind in parameters:
            if parameter.annotation and kind != _Kind.VAR_POSITIONAL:
                annotation = self._annotation(callee, parameter.arg, parameter.annotation)
                b.span = span
                frame.variables[parameter.arg] = self.as_annotated(frame.variables[parameter.arg], annotation)
        written = getattr(node, "returns", None)
        result = self.inline(frame, node, written and self._annotation(callee, "return", written))
        b.span = span
        return self.defined(f"the result of '{name}'", result)

    def _annotation(self, callee: Function | Closure, name: str, node: ast.expr) -> Value:
        if isinstance(callee, Function):
            return callee.annotation(name, node)
        outer, self.frame = self.frame, callee.frame
        try:
            return self.visit(node)
        finally:
            self.frame = outer

    def inline(self, frame: Frame, node: Definition, result_annotation: Value) -> Value:
        b, outer = self.b, (getattr(self, "frame", frame), self.returns)
        join = Join(b, b.open("block"), {})
        self.frame, self.returns = frame, (join, result_annotation)
        self.stack.append(node)
        self.callers.append(outer[0])
        try:
            with b.inside(join.construct):
                if isinstance(node, ast.Lambda):
                    join.leave({RESULT: self.visit(node.body)})
                else:
                    self.run_body(node.body)
                    join.leave({RESULT: None})
        finally:
            self.frame, self.returns = outer
            self.stack.pop()
            self.callers.pop()
        return join.close().get(RESULT)

    def as_annotated(self, value: Value, annotation: Value) -> Value:
        """A type of ours converts. Any other annotation says nothing, as in Python."""
        b = self.b
        if isinstance(annotation, GenericAlias) and annotation.__origin__ is tuple and isinstance(value, tuple):
            notes = annotation.__args__
            if len(notes) == len(value) and ... not in notes:
                return tuple(map(self.as_annotated, value, notes))
        if element := array_element(annotation):
            if value is not None and (
                not isinstance(arrays.expect_array(b, value), Array) or not _is_of(value, element)
            ):
                raise b.error("type", f"expected Array[{element}], not {describe(value)}")
            return value
        type = None if any(annotation is own for own in (int, float, bool)) else find_type(annotation)
        return coerce(b, value, type) if type else value


def _is_of(array: Array, element: NumberType) -> bool:
    """Whether its vectors have padding makes no difference."""
    return element == (array.element.plain if element.lanes else array.element)


def array_element(annotation: Value) -> NumberType | None:
    """Return the `T` of `Array[T]` or `Local[T]`."""
    is_array = isinstance(annotation, GenericAlias) and annotation.__origin__ in (types.Array, types.Local)
    return find_element(annotation.__args__[0]) if is_array else None
