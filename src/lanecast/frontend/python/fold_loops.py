"""Writes out as statements the loop that `sum` and its like need for a sequence whose length is not a constant."""

import ast

from ...diagnostics import Span

ITEMS = "__items"  # Only the function that is written here has such a variable.
_FOLD = """
def fold(__items, __state, __step, __is_done):
    for __item in __items:
        __state = __step(__state, __item)
        if __is_done(__state):
            return __state
    return __state
"""


def written_out(generator: ast.GeneratorExp | ast.ListComp | None, span: Span) -> ast.FunctionDef:
    """A generator's own `for` and `if` take the place of the loop. All that the user did not write is at `span`."""
    function = ast.parse(_FOLD).body[0]
    assert isinstance(function, ast.FunctionDef)
    column = len(span.source.lines[span.line - 1][: span.column - 1].encode(errors="replace"))
    place = ast.Pass(lineno=span.line, col_offset=column, end_lineno=span.line, end_col_offset=column + span.length)
    for node in ast.walk(function):
        ast.copy_location(node, place)
    loop = function.body[0]
    if generator and isinstance(loop, ast.For):
        body = loop.body
        next(node for node in ast.walk(body[0]) if isinstance(node, ast.Call)).args[1] = generator.elt
        for written in reversed(generator.generators):
            for test in reversed(written.ifs):
                body = [ast.copy_location(ast.If(test, body, []), test)]
            sequence = loop.iter if written is generator.generators[0] else written.iter
            body = [ast.copy_location(ast.For(written.target, sequence, body, []), written.target)]
        function.body[:1] = body
    return function
