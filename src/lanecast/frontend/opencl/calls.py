"""Calls of the program's functions, of builtins, and of the library."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ... import builtins, ir
from ...builtins import spaces
from ...diagnostics import CompileError, Span, error
from . import images, types
from . import syntax as s
from .context import Function
from .conversions import is_null
from .expressions import Expressions
from .printing import call_printf
from .types import Arithmetic, CType, Number, PointerType, StructType
from .values import NOTHING, Value, of

_IMPOSSIBLE = 1000


def _distance(value: Value, to: CType) -> int:
    """Return how far an argument is from a parameter's type. Overloads are chosen by the sum."""
    source = value.type
    if source == to:
        return 0
    if isinstance(source, Arithmetic) and isinstance(to, Arithmetic) and not source.ir.is_vector:
        if to.ir.is_vector:
            return 20 + _distance(value, to.lane)
        if not (isinstance(source, Number) and isinstance(to, Number)):
            return 7
        if to is types.promote(source) or (source.ir.is_float and to.ir.is_float and to.size > source.size):
            return 2 + (to.size > 2 * source.size and to.ir.is_float)
        return 6 if to is types.FLOAT else 7
    if isinstance(source, PointerType) and isinstance(to, PointerType) and to.admits(source):
        widening = 2 * (source.space != to.space)
        return widening + (1 if source.target == to.target else 7 if to.target is types.VOID else 50)
    if to is types.SAMPLER and types.is_integer(source):
        return 7
    return 7 if isinstance(to, PointerType) and is_null(value) else _IMPOSSIBLE


def _total_distance(arguments: list[Value], function: Function) -> int:
    return sum(map(_distance, arguments, function.type.parameters))


def _families(name: str) -> list[str]:
    """Return the builtins with a mode in their names that a misspelt name may have meant."""
    stems = ["mul_fix", "div_fix", *(f"convert_{word}" for word in name.split("_") if word in types.NAMED)]
    modes = [f"_{mode}" for mode in ir.MODES]
    suffixed = [stem + sat + mode for stem in stems for sat in ("", "_sat") for mode in ("", *modes)]
    return suffixed + [f"shr{mode}" for mode in modes]


def _spell(arguments: Sequence[Value]) -> str:
    return ", ".join(str(argument.type) for argument in arguments)


class Calls(Expressions):
    @abstractmethod
    def find_builtin(self, name: str) -> builtins.Builtin | None: ...

    def call(self, node: s.Call) -> Value:
        name, span = node.name, node.span
        symbol = self.lookup(name)
        if symbol is not None and not isinstance(symbol, list):
            raise error("not-function", span, f"'{name}' is not a function")
        arguments = [self.value(argument) for argument in node.arguments]
        self.b.span = span
        function = None
        if symbol:
            function = self._overload(symbol, arguments, span) if symbol[0].overloadable else symbol[0]
        # A mere prototype leaves a builtin in force, and so do overloads that need more than the builtin does.
        is_own = function is not None and name in self.defined
        needs_conversions = function is not None and function.overloadable and _total_distance(arguments, function) > 0
        if not is_own or needs_conversions:
            try:
                if (result := self._provided(node, arguments)) is not None:
                    return result
            except CompileError:
                if not is_own:
                    raise
        if function:
            return self._call(function, arguments, [argument.span for argument in node.arguments], span)
        if symbol:
            raise error("no-overload", span, f"no version of '{name}' takes ({_spell(arguments)})")
        provided = [*builtins.names(), "printf", *_families(name)]
        raise self.undeclared(name, span, f"call of undeclared function '{name}'", provided)

    def _provided(self, node: s.Call, arguments: list[Value]) -> Value | None:
        """Call the builtin of this name, if there is one."""
        if builtin := self.find_builtin(node.name):
            return self._builtin(builtin, arguments, node)
        if match := images.FUNCTIONS.fullmatch(node.name):
            call = builtins.Call(self.b, node.name, [], node.span, _spell(arguments))
            return images.call_image_function(call, match, arguments)
        if node.name in ("to_global", "to_local", "to_private") and self.options.is_modern:
            return self._narrowed(node, arguments)
        return call_printf(self, node, arguments) if node.name == "printf" else None

    def _narrowed(self, node: s.Call, arguments: list[Value]) -> Value:
        """Return a generic pointer as one into a named space, or NULL if it points elsewhere."""
        match arguments:
            case [Value(PointerType() as type, _) as given] if type.space != "constant":
                space = node.name.removeprefix("to_")
                fits = spaces.is_in(self.b, given.pointer, space)
                parts = map(partial(self.b.select, fits), given.pointer, ir.pointers.NULL_POINTER)
                return Value(replace(type, space=space), tuple(parts))
        raise error("no-overload", node.span, f"no version of '{node.name}' takes ({_spell(arguments)})")

    def _overload(self, overloads: list[Function], arguments: list[Value], span: Span) -> Function | None:
        ranked = sorted(
            (_total_distance(arguments, function), index)
            for index, function in enumerate(overloads)
            if len(function.type.parameters) == len(arguments)
        )
        if not ranked or ranked[0][0] >= _IMPOSSIBLE:
            return None
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            message = f"the call of '{overloads[0].name}' with ({_spell(arguments)}) fits several versions"
            raise error("ambiguous-call", span, message, "cast the arguments to one type")
        return overloads[ranked[0][1]]

    def _call(self, function: Function, arguments: list[Value], spans: list[Span], span: Span) -> Value:
        result, parameters = function.type.result, function.type.parameters
        if len(arguments) != len(parameters):
            message = f"'{function.name}' takes {len(parameters)} arguments, but was given {len(arguments)}"
            raise error("argument-count", span, message)
        if result is not types.VOID:
            self.require_complete(result, span, f"the result of '{function.name}'")
        ops = [op for triple in zip(arguments, parameters, spans, strict=True) for op in self.coerce(*triple).ops]
        if function.build:
            function.build()
        if self.function and not self.unevaluated:
            self.function.callees.setdefault(function, span)
        self.b.span = span
        if isinstance(result, StructType):
            returned = self.allocate(f"the result of {function.name}", result).pointer
            self.b.emit("clear", ir.VOID, (returned.buffer,))
            self.b.call(function.code, [*ops, *returned])
            return Value(result, returned)
        return Value(result, tuple(self.b.call(function.code, ops)))

    def _builtin(self, builtin: builtins.Builtin, arguments: list[Value], node: s.Call) -> Value:
        operands: list[builtins.Argument] = []
        for argument, written in zip(arguments, node.arguments, strict=True):
            if isinstance(type := argument.type, PointerType):
                target = type.target.ir if isinstance(type.target, Number) else None
                operands.append(builtins.TypedPointer(argument.pointer, target, type.space, type.const))
            elif isinstance(type, Number):
                number = self.coerce(argument, types.INT, written.span) if type is types.BOOL else argument
                operands.append(number.op)
            else:
                raise error("no-overload", written.span, f"'{node.name}' does not take a '{type}'")
        result = builtin(builtins.Call(self.b, node.name, operands, node.span, _spell(arguments), node.contract))
        if result is None:
            return NOTHING
        if result.type.lane is ir.BOOL:
            return self.verdict(result, max((a.op.type for a in arguments), key=lambda t: t.lanes, default=ir.I32))
        return of(result)
