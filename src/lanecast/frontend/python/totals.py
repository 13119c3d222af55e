"""Totals of 32-bit numbers that start from a literal, such as `total = 0` followed by `total += x[k]`.

NumPy would make such a total 32 bits wide, and warn when it wraps. A kernel cannot warn, so a total that is on its way
to a wider array has 64 bits, as the result of `np.sum` does.
"""

import ast
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache

from ... import ir
from ...ir import Op
from .conversions import whole
from .mixed import each
from .sources import Definition
from .types import I64, NumberType
from .values import Emitter, Number, Value


def term_of(node: ast.AST) -> tuple[str, type, ast.expr] | None:
    """For `t += x`, `t = t - x` or `t = x * t`, return `t`, whether it is a sum or a product, and `x`."""
    match node:
        case ast.AugAssign(ast.Name(name), how, term):
            pass
        case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(left), how, term)) if left == name:
            pass
        case ast.Assign([ast.Name(name)], ast.BinOp(term, ast.Add() | ast.Mult() as how, ast.Name(right))) if (
            right == name
        ):
            pass
        case _:
            return None
    is_apart = not any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(term))
    sort = ast.Add if isinstance(how, ast.Sub) else type(how)
    return (name, sort, term) if is_apart and sort in (ast.Add, ast.Mult) else None


def _literal_targets(target: ast.expr, value: ast.expr) -> list[ast.expr]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return [name for pair in zip(target.elts, value.elts, strict=False) for name in _literal_targets(*pair)]
    return [target] if isinstance(value.operand if isinstance(value, ast.UnaryOp) else value, ast.Constant) else []


@lru_cache(maxsize=64)
def totals_in(function: Definition) -> frozenset[str]:
    """Return the variables that are only ever given a literal, or else only added to or only multiplied."""
    sorts: dict[str, set[type]] = {}
    fitting: set[ast.expr] = set()
    for node in ast.walk(function):
        if found := term_of(node):
            sorts.setdefault(found[0], set()).add(found[1])
            fitting.update(getattr(node, "targets", None) or [node.target])  # type: ignore[attr-defined]
        elif isinstance(node, ast.Assign):
            fitting.update(name for target in node.targets for name in _literal_targets(target, node.value))
    stores = (node for node in ast.walk(function) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    others = {node.id for node in stores if node not in fitting}
    others |= {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    return frozenset(name for name, found in sorts.items() if len(found) == 1) - others


def term(b: Emitter, key: Hashable, value: Value) -> Value:
    """Return what is to be added to a total, or multiplied into it. The key names the total."""

    def widened(x: Value) -> Value:
        kind = isinstance(x, Number) and x.kind
        if not isinstance(kind, NumberType) or not kind.is_integer or kind.lanes or kind.lane.bits != 32:
            return x
        if key in b.widened:
            return replace(x, op=whole(b, x), runs_as=I64)
        marked = b.append(Op("convert", x.op.type, (x.op,), ir.WRAP, b.span))
        b.terms[marked] = key
        return replace(x, op=marked)

    return each(b, widened, value)
