"""A Python function as the front end needs it: its syntax tree, its annotations and the names around it."""

from __future__ import annotations

import ast
import builtins
import importlib
import inspect
import sys
from collections.abc import Callable, Collection
from functools import partial
from types import CellType, CodeType, FrameType, FunctionType, GenericAlias, ModuleType, SimpleNamespace
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from ...diagnostics import Source, Span, error
from ...lazy import cached_property
from . import types
from .sources import Definition, FlatTree, find_definition, is_beyond_doubt, source_of, with_inner_code

MISSING = object()
# Their attributes do not change, and they are the same on every machine.
LIBRARIES = frozenset({"lanecast", "numpy", "math", "cmath", "builtins", "ml_dtypes"})

# The functions that the front end knows by name, such as `lc.convert`.
PRIMITIVES: dict[Any, str] = {f: f.__name__ for f in (types.vec, types.fixed, types.vec_step)}
_Callable = TypeVar("_Callable", bound=Callable[..., Any])


def primitive(function: _Callable) -> _Callable:
    PRIMITIVES[function] = function.__name__
    return function


class Compilable:
    """An object that kernels can call, because it wraps a `Function`."""

    function: Function


def is_library(thing: Any) -> bool:
    module = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return isinstance(thing, ModuleType | FunctionType) and str(module).partition(".")[0] in LIBRARIES


def without_numba(thing: Any) -> Any:
    """Return the Python function, the `range` or the type that one of Numba's objects stands for. Leave any other."""
    if not str(getattr(thing if isinstance(thing, type) else type(thing), "__module__", "")).startswith("numba."):
        return thing
    if isinstance(thing, type):
        return range if thing.__name__ == "prange" else thing
    function = getattr(thing, "py_func", None) or getattr(thing, "__wrapped__", None)
    if isinstance(function, FunctionType):
        return function
    name = getattr(thing, "name", None)
    return np.dtype(name).type if isinstance(name, str) and name in np.sctypeDict else thing


def _characters(line: str, byte_count: int) -> int:
    return byte_count if line.isascii() else len(line.encode(errors="replace")[:byte_count].decode(errors="replace"))


def span_of(source: Source, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> Span:
    """The tree counts columns in bytes, and a span in characters."""
    line = source.lines[node.lineno - 1]
    column = _characters(line, node.col_offset)
    stop = _characters(line, node.end_col_offset or 0) if node.end_lineno == node.lineno else len(line)
    return Span(source, node.lineno, column + 1, max(stop - column, 1))


def _read_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _types_around(code: CodeType) -> dict[str, Any]:
    """Return the locals that a postponed annotation may need. Python keeps no cell for them."""
    frame: FrameType | None = sys._getframe()
    while frame and not any(constant is code for constant in frame.f_code.co_consts):
        frame = frame.f_back
    if not frame or frame.f_locals is frame.f_globals:
        return {}
    kinds = type | GenericAlias | ModuleType | np.dtype | str | int
    return {name: value for name, value in frame.f_locals.items() if isinstance(value, kinds)}


class Function:
    """The text is taken at once, since its file may change. All else waits for the first use."""

    def __init__(self, function: FunctionType) -> None:
        code = function.__code__
        self.name, self.code = code.co_name.strip("<>"), code
        self.source, self.is_trusted = source_of(function), is_beyond_doubt(function)
        self.globals = function.__globals__
        self.cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self.types_around = _types_around(code)
        self.annotations = dict(function.__annotations__)
        self.original: FunctionType | None = function
        _known[id(function)] = self
        # The frame that made a helper beside this function may be gone by the first use.
        around = [without_numba(_read_cell(cell)) for cell in self.cells.values()]
        self.helpers = [Function.of(x) for x in around if isinstance(x, FunctionType) and not is_library(x)]

    @staticmethod
    def of(function: FunctionType) -> Function:
        known = _known.get(id(function))
        return known if known and known.code is function.__code__ else Function(function)

    def latest(self) -> Function:
        """A notebook that reloads a module gives its functions new code."""
        return Function.of(self.original) if self.original and self.original.__code__ is not self.code else self

    @property
    def defaults(self) -> dict[str, Any]:
        if not (function := self.original):
            return dict(self.__dict__["defaults"])
        positional = self.code.co_varnames[: self.code.co_argcount]
        given = zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False)
        return dict(given) | (function.__kwdefaults__ or {})

    @cached_property
    def node(self) -> Definition:
        if found := find_definition(self.code, self.source.text, self.is_trusted):
            return found
        span = Span(self.source, self.code.co_firstlineno, 1)
        if self.code.co_flags & inspect.CO_COROUTINE:
            raise error("unsupported", span, "kernels do not support async functions")
        hint = "if the file has changed, import it again" if self.source.text else "define it in a file or a notebook"
        raise error("no-source", span, f"cannot find the source of '{self.name}'", hint)

    def reader(self, name: str) -> Callable[[], Any]:
        """Return a function that gives what a name around the function means now, or `MISSING`."""
        if name in self.cells:
            return partial(_read_cell, self.cells[name])
        if name in self.types_around and not any(name in code.co_names for code in with_inner_code(self.code)):
            return partial(self.types_around.get, name)
        builtin = getattr(builtins, name, MISSING)
        if name in self.globals or getattr(builtin, "__module__", None) == "builtins":
            return partial(self.globals.get, name, builtin)
        return lambda: self.globals.get(name, getattr(builtins, name, MISSING))

    def annotation(self, name: str, node: ast.expr) -> Any:
        """Return the value of a parameter's annotation, or of the one for `return`."""
        text = self.annotations[name] if name in self.annotations else ast.unparse(node)
        if not isinstance(text, str) or not self.original:
            return text
        if isinstance(node, ast.Constant):  # Where annotations are postponed, a string has its quotes.
            text = text.strip("'\"")
            if types.find_type(text):
                return text
        cells = {name: value for name, cell in self.cells.items() if (value := _read_cell(cell)) is not MISSING}
        try:
            return eval(text, self.globals, self.types_around | cells)
        except Exception as problem:
            raise error("annotation", span_of(self.source, node), f"cannot evaluate this: {problem}") from None

    # A pickle has the function's own lines and the present value of all that it names, so it loads anywhere.

    def __getstate__(self) -> dict[str, Any]:
        node = self.node
        lines = self.source.lines[node.lineno - 1 : node.end_lineno]
        signature = {a.arg: a.annotation for a in ast.walk(node.args) if isinstance(a, ast.arg)}
        signature["return"] = getattr(node, "returns", None)
        return {
            "name": self.name,
            "node": FlatTree(node),
            "source": Source(self.source.name, "\n" * (node.lineno - 1) + "\n".join(lines)),
            "annotations": {name: self.annotation(name, note) for name, note in signature.items() if note},
            "defaults": {name: _portable(value) for name, value in self.defaults.items()},
            "globals": self._named_values(),
            "original": None,
            "cells": {},
            "types_around": {},
        }

    def _named_values(self) -> dict[str, Any]:
        node, values = self.node, dict[str, Any]()
        body = ast.Module(node.body, []) if isinstance(node, ast.FunctionDef) else node.body
        attributes = {part.attr for part in ast.walk(body) if isinstance(part, ast.Attribute)}
        for name in sorted({part.id for part in ast.walk(body) if isinstance(part, ast.Name)} - local_names(node)):
            if (value := self.reader(name)()) is not MISSING:
                values[name] = _portable(value, attributes)
        return values


_known: WeakValueDictionary[int, Function] = WeakValueDictionary()


def stored_names(*nodes: ast.AST) -> set[str]:
    """Return the names that code binds in its own scope."""
    names, pending = set(), list(nodes)
    for node in pending:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            pending += ast.iter_child_nodes(node)
    return names


def local_names(node: Definition) -> set[str]:
    body = node.body if isinstance(node, ast.FunctionDef) else [node.body]
    return {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)} | stored_names(*body)


class _Import:
    def __init__(self, module: ModuleType) -> None:
        self.name = module.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)


def _portable(value: Any, attributes: Collection[str] = (), around: tuple[ModuleType, ...] = ()) -> Any:
    """A user's module travels as those of its attributes that the function mentions."""
    if isinstance(value, ModuleType):
        if is_library(value) or value in around:
            return _Import(value)
        members = {name: member for name, member in vars(value).items() if name in attributes}
        return SimpleNamespace(**{name: _portable(x, attributes, (*around, value)) for name, x in members.items()})
    if type(value) in (tuple, list):
        return type(value)([_portable(part, attributes) for part in value])
    if type(value) is dict:
        return {key: _portable(part, attributes) for key, part in value.items()}
    value = without_numba(value)
    return Function.of(value) if isinstance(value, FunctionType) and not is_library(value) else value
