"""All that the translation of a piece of code can learn from its variables, as a key."""

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field

from ...ir import Op
from .functions import stored_names
from .types import NumberType
from .values import Array, Closure, Complex, Frame, Method, Mixed, Number, Partial, Range, Shape, Unbound, Value


@dataclass(frozen=True)
class _ByIdentity:
    """Users' objects may have no hash. Holding one keeps its address from being used again."""

    address: int
    value: Value = field(compare=False)


def outline_inputs(node: ast.AST, frame: Frame) -> Hashable:
    """Outline the variables that the code names, and those that the inner functions among them name."""
    pending, outlines, tuples = [(node, frame)], [], dict[int, int]()

    def outline(value: Value) -> Hashable:
        if isinstance(value, Op):
            return value if value.name == "const" else (value.type, value.range)
        if isinstance(value, int | float | str | range | None):
            return repr(value)
        if isinstance(value, NumberType | Unbound | frozenset):
            return value
        if isinstance(value, Mixed):
            return tuple([(outline(case.value), len(case.copies)) for case in value.cases])
        if isinstance(value, tuple) and id(value) in tuples:
            return tuples[id(value)]
        if isinstance(value, tuple):
            tuples[id(value)] = len(tuples)
            return type(value), *map(outline, value)
        if isinstance(value, Number | Complex | Array | Shape | Range | Method | Partial):
            return type(value).__name__, *map(outline, vars(value).values())
        if isinstance(value, Closure):
            if (value.node, value.frame) not in pending:
                pending.append((value.node, value.frame))
            return value.node, *map(outline, value.defaults.values())
        return _ByIdentity(id(value), value)

    for code, scope in pending:
        names = stored_names(code) | {part.id for part in ast.walk(code) if isinstance(part, ast.Name)}
        outlines += [outline(scope.holder(name).variables.get(name)) for name in sorted(names)]
    return node, *outlines
