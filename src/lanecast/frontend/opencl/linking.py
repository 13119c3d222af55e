"""One program of several sources, as `clLinkProgram` makes. Each is checked in a file scope of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...diagnostics import NOWHERE, Source, error
from . import syntax as s
from . import types
from .context import Function, Object, Symbol
from .options import Options
from .preprocessor import Files
from .reflection import Reflecting
from .values import Memory

Scope = dict[str, Symbol]


class Part(NamedTuple):
    source: Source
    options: Options
    files: Files


class Linked(Reflecting):
    """Unless it `is_whole`, it may use what it does not define, and has no kernels."""

    def __init__(self, parts: Sequence[Part], is_whole: bool) -> None:
        self.parts, self.is_whole = parts, is_whole
        self.file_scopes: list[Scope] = []
        self.statics: set[tuple[int, str | None]] = set()  # Each is the index of a part, and a name.
        super().__init__(*parts[0])

    def _translate(self, source: Source, files: Files) -> None:
        for part in self.parts:
            self.options, self.b.widen_vec3, self.scopes[1] = part.options, part.options.widen_vec3, {}
            super()._translate(part.source, part.files)
            self.file_scopes.append(self.scopes[1])
        self._link()
        if not self.is_whole:
            self._entries.clear()

    def _external(self, item: s.Statement) -> None:
        if isinstance(item, s.Declaration | s.FunctionDefinition) and "static" in item.specifiers.flags:
            declarators = item.declarators if isinstance(item, s.Declaration) else [item.declarator]
            self.statics.update((len(self.file_scopes), declarator.name) for declarator in declarators)
        super()._external(item)

    def _check_calls(self) -> None:
        if self.is_whole:
            super()._check_calls()

    def _check_externs(self) -> None:
        for scope in self.file_scopes if self.is_whole else ():
            self.scopes[1] = scope
            super()._check_externs()

    def _shared(self) -> Iterator[tuple[Scope, tuple[str, ...], Function | Object]]:
        """Yield what other parts can see, with a key that is the same in all. An overload's has its parameters."""
        for index, scope in enumerate(self.file_scopes):
            for name, symbol in list(scope.items()):
                if (index, name) in self.statics:
                    continue
                if isinstance(symbol, Object):
                    yield scope, (name,), symbol
                for function in symbol if isinstance(symbol, list) else ():
                    yield scope, (name, *map(str, function.type.parameters * function.overloadable)), function

    def _link(self) -> None:
        definitions: dict[tuple[str, ...], Function | Object] = {}
        for _, key, symbol in self._shared():
            if _is_defined(symbol):
                earlier = definitions.setdefault(key, symbol)
                if _is_inline(earlier):
                    definitions[key] = symbol
                elif earlier is not symbol and not _is_inline(symbol):
                    span = symbol.code.span if isinstance(symbol, Function) else NOWHERE
                    with self.recovering():
                        raise error("redefinition", span, f"'{key[0]}' is defined in two programs", "make it static")
        for scope, key, symbol in self._shared():
            if not _is_defined(symbol) and key in definitions:
                with self.recovering():
                    self._resolve(scope, key[0], symbol, definitions[key])

    def _resolve(self, scope: Scope, name: str, declared: Function | Object, defined: Function | Object) -> None:
        span = declared.code.span if isinstance(declared, Function) else declared.first_use or NOWHERE
        if (ours := _spelling(declared)) != (theirs := _spelling(defined)):
            raise error("redefinition", span, f"'{name}' is declared as '{ours}', but defined as '{theirs}'")
        if isinstance(declared, Function) and isinstance(defined, Function):
            with self.b.inside(declared.code):
                self.b.exit(declared.code, self.b.call(defined.code, declared.code.params))
            declared.definition, declared.is_kernel, declared.callees[defined] = defined.definition, False, span
            self.functions.append(declared)
        elif isinstance(declared, Object) and isinstance(defined, Object) and isinstance(defined.place, Memory):
            self.scopes[1] = scope
            self._define(name, replace(defined, place=replace(defined.place, type=declared.place.type)), span)


def _is_defined(symbol: Function | Object) -> bool:
    return bool(symbol.definition) if isinstance(symbol, Function) else not symbol.is_awaited


def _is_inline(symbol: Function | Object) -> bool:
    """Such a function may stand in a header that every part includes."""
    return isinstance(symbol, Function) and bool(symbol.definition and "inline" in symbol.definition.specifiers.flags)


def _spelling(symbol: Function | Object) -> str:
    """Each part has its own structs, so types are compared by their names."""
    return str(symbol.type if isinstance(symbol, Function) else types.innermost(symbol.place.type))
