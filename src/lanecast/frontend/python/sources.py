"""The text of a function. It must be the text that Python compiled, though the file may have changed since."""

import __future__

import ast
import linecache
import os
import time
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any

from ...diagnostics import Source

Definition = ast.FunctionDef | ast.Lambda
_STARTED = time.time()


def source_of(function: FunctionType) -> Source:
    """A file is read again, since one that is replaced may keep its size and its date."""
    file = function.__code__.co_filename
    read = linecache.updatecache if os.path.isfile(file) else linecache.getlines
    return Source(file, "".join(read(file, function.__globals__)))


def is_beyond_doubt(function: FunctionType) -> bool:
    """Return whether the text can be trusted even if it compiles to other code.

    That is so for a notebook's cell, and for a file that nothing has touched since an import hook rewrote its code.
    """
    file = function.__code__.co_filename
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return bool(file != function.__globals__.get("__file__"))  # Else it is in an archive, or has been deleted.
    loader = function.__globals__.get("__loader__")
    is_rewritten = loader is not None and type(loader) is not SourceFileLoader
    return is_rewritten and max(status.st_mtime, status.st_ctime) < _STARTED


def with_inner_code(code: CodeType) -> list[CodeType]:
    found = [code]
    for outer in found:
        found += [constant for constant in outer.co_consts if isinstance(constant, CodeType)]
    return found


@lru_cache(maxsize=8)
def _parsed(text: str, flags: int) -> tuple[list[Definition], list[CodeType]]:
    try:
        tree = ast.parse(text)
        code = compile(text, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:
        return [], []
    return [node for node in ast.walk(tree) if isinstance(node, Definition)], with_inner_code(code)


def _is_source_of(code: CodeType, node: Definition) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min(part.lineno for part in [node, *node.decorator_list])  # type: ignore[attr-defined]
        return (first, node.name) == (code.co_firstlineno, code.co_name)
    # Several lambdas may share a line, so look at where the instructions come from.
    body = node.body
    places = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    inside = all((body.lineno, body.col_offset) <= place < (body.end_lineno, body.end_col_offset) for place in places)
    return (node.lineno, "<lambda>") == (code.co_firstlineno, code.co_name) and inside


def find_definition(code: CodeType, text: str, is_trusted: bool) -> Definition | None:
    definitions, codes = _parsed(text, code.co_flags & __future__.annotations.compiler_flag)
    found = [node for node in definitions if _is_source_of(code, node)]
    return found[-1] if found and (is_trusted or code in codes) else None


class FlatTree:
    """Pickles a syntax tree without recursion, since a long sum is a deep tree."""

    def __init__(self, root: ast.AST) -> None:
        self.root = root

    def __reduce__(self) -> tuple[Any, ...]:
        nodes = list(dict.fromkeys(ast.walk(self.root)))
        numbers = {node: number for number, node in enumerate(nodes)}

        def flat(value: Any) -> Any:
            return (
                list(map(flat, value))
                if type(value) is list
                else (numbers[value],)
                if isinstance(value, ast.AST)
                else value
            )

        return _tree, ([(type(node), {name: flat(value) for name, value in vars(node).items()}) for node in nodes],)


def _tree(rows: list[tuple[type[ast.AST], dict[str, Any]]]) -> ast.AST:
    nodes = [kind.__new__(kind) for kind, _ in rows]

    def linked(value: Any) -> Any:
        return list(map(linked, value)) if type(value) is list else nodes[value[0]] if type(value) is tuple else value

    for node, (_, fields) in zip(nodes, rows, strict=True):
        vars(node).update({name: linked(value) for name, value in fields.items()})
    return nodes[0]
