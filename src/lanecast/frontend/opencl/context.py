"""The checker's state. It checks types and builds IR in one walk of the syntax tree.

Its parts are classes that each build on the one before: `Context`, `Conversions`, `Operators`, `FixedPoint`,
`NarrowFormats`, `TypeResolver`, `Expressions`, `Calls`, `Initialisers`, `Declarations`, `Statements` and `Unit`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ... import ir
from ...builtins.printf import Log
from ...diagnostics import CompileError, Diagnostic, Span, did_you_mean, error, limits
from ..buffers import new_buffer
from . import syntax as s
from . import types
from .options import Options
from .types import CType, FunctionType, Qualified
from .unsupported import refuse_if_unsupported
from .values import Emitter, Memory, Place, Value


@dataclass
class Object:
    """A variable. `known` is the value of a `const` one whose initialiser is constant.

    `is_awaited`: it is declared `extern`, and not yet defined. `first_use` is where it was used meanwhile.
    """

    place: Place
    known: Value | None = None
    is_awaited: bool = False
    first_use: Span | None = None


@dataclass(eq=False)
class Function:
    """`build` fills in `code`, where that is still to be done."""

    name: str
    type: FunctionType
    code: ir.Construct
    overloadable: bool
    definition: s.FunctionDefinition | None = None
    is_kernel: bool = False
    build: Callable[[], None] | None = None
    local_size: tuple[int, int, int] | None = None
    sub_group_size: int = ir.nodes.USUAL_SUB_GROUP
    callees: dict[Function, Span] = field(default_factory=dict)


class LastingVariable(NamedTuple):
    """A variable in global memory that lasts as long as its program. The host keeps it, by its `number`."""

    number: int
    start: bytes
    holds_pointers: bool


class Broken:
    """A name whose declaration had an error. Its uses are passed over in silence."""


Symbol = Object | Value | Qualified | list[Function] | Broken


class Context(ABC):
    def __init__(self, options: Options, diagnostics: list[Diagnostic]) -> None:
        self.options = options
        self.diagnostics = diagnostics
        self.errors = 0
        self.constant_bytes = 0
        self.enums: list[set[str]] = []  # The names of each one's values.
        self.b = Emitter()
        self.b.widen_vec3 = options.widen_vec3
        self.scopes: list[dict[str, Symbol]] = [{name: Qualified(type) for name, type in types.NAMED.items()}, {}]
        self.function: Function | None = None
        self.unevaluated = False
        self.log = Log()
        self.lasting: list[ir.Buffer] = []  # All that is declared in global memory: tables, and the `variables`.
        self.variables: dict[ir.Buffer, LastingVariable] = {}
        self.defined: set[str | None] = set()  # The functions that have a body somewhere in the program.

    @abstractmethod
    def evaluate(self, node: s.Expression) -> Value | Place: ...

    def value(self, node: s.Expression) -> Value:
        return self.read(self.evaluate(node), node.span)

    def read(self, result: Value | Place, span: Span) -> Value:
        if isinstance(result, Value):
            return result
        if not result.type.is_complete and not isinstance(result.type, types.ArrayType):
            raise error("incomplete-type", span, f"cannot read a value of the incomplete type '{result.type}'")
        self.b.span = span
        return result.read(self.b)

    def integer_constant(self, node: s.Expression, what: str) -> int:
        with self.detached():
            value = self.value(node)
        if not types.is_integer(value.type) or value.op.constant is None:
            raise error("not-constant", node.span, f"{what} must be an integer constant")
        return value.op.constant

    def allocate(self, name: str, type: CType, space: str = "private", const: bool = False) -> Memory:
        buffer = new_buffer(name, space, type.size, types.innermost(type).size or 1, self.b.span)
        return Memory(type, const, ir.Pointer(buffer.ref, ir.pointers.ZERO), space)

    @contextmanager
    def detached(self) -> Iterator[ir.Region]:
        """Build code into a list of its own, to place later or never."""
        outer, self.b.ops = self.b.ops, []
        try:
            yield self.b.ops
        finally:
            self.b.ops = outer

    def place(self, code: ir.Region) -> None:
        for op in code:
            self.b.append(op)

    # Names

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.scopes.append({})
        try:
            yield
        finally:
            self.scopes.pop()

    def lookup(self, name: str) -> Symbol | None:
        for scope in reversed(self.scopes):
            if name in scope:
                if isinstance(scope[name], Broken):
                    raise CompileError([])
                return scope[name]
        return None

    def declare(self, name: str, symbol: Symbol, span: Span) -> None:
        earlier = self.scopes[-1].get(name, Broken())
        if not isinstance(earlier, Broken) and not (isinstance(symbol, Qualified) and earlier == symbol):
            raise error("redefinition", span, f"'{name}' is already declared in this scope")
        self.scopes[-1][name] = symbol

    def undeclared(self, name: str, span: Span, message: str, more: Iterable[str] = ()) -> CompileError:
        refuse_if_unsupported(name, span)
        declared = [known for scope in self.scopes for known in scope if " " not in known]  # Tags are not names.
        return error("undeclared", span, message, did_you_mean(name, [*declared, *more]))

    # Diagnostics

    def warn(self, code: str, span: Span, message: str, hint: str | None = None) -> None:
        self.diagnostics.append(Diagnostic("warning", code, span, message, hint))

    @contextmanager
    def recovering(self) -> Iterator[None]:
        """Note an error and go on with what follows, so that one run reports several."""
        try:
            yield
        except CompileError as problem:
            if self.errors < limits.ERRORS:
                self.errors += len(problem.diagnostics)
                self.diagnostics += problem.diagnostics
            if self.errors >= limits.ERRORS:
                raise
