"""Regroups the integer sums, minima and maxima of a tile, so that its rows share the work on each row of the input.

Four rows of a 5 by 5 blur then apply the horizontal weights to 8 rows, and not to 20.
"""

import math
from collections import Counter
from functools import reduce
from typing import NamedTuple

from ...analysis.linear import linear, ring_parts
from ...ir import Construct, Op, Rewriter, const, walk
from ...passes.simplify import simplify

_MOST_TERMS = 256
_Terms = dict[Op, int]


class _Part(NamedTuple):
    """The terms that come from one row of the input. Their weights have no common factor."""

    name: str
    terms: tuple[tuple[Op, int], ...]


def share_terms(body: Construct) -> Construct:
    ops = [op for op in walk(body.body) if op.type.is_int and not op.type.is_vector]
    inner = {arg for op in ops if _name(op) for arg in op.args if _name(arg) == _name(op)}
    roots = {op: _by_rows(_name(op), terms) for op in ops if _name(op) and op not in inner and (terms := _terms(op))}
    users = Counter(part for parts in roots.values() for part in parts if len(part.terms) > 1)
    sharing = {op: parts for op, parts in roots.items() if any(users[part] > 1 for part in parts)}
    return simplify(_Regrouper(sharing).run(body), restructure=False) if sharing else body


def _name(op: Op) -> str:
    return "add" if ring_parts(op) else op.name if op.name in ("min", "max", "and", "or") else ""


def _terms(root: Op) -> _Terms:
    """A weight counts only in a sum. There are no terms if there would be too many."""
    found, pending, name = Counter[Op](), [(root, 1)], _name(root)
    for op, weight in pending:
        if len(pending) > 4 * _MOST_TERMS:
            return {}
        if _name(op) == name:
            pending += [(arg, weight * factor) for arg, factor in ring_parts(op) or [(arg, 1) for arg in op.args]]
        else:
            found[op] = found[op] + weight if name == "add" else 1
    return {op: weight for op, weight in found.items() if weight}


def _by_rows(name: str, terms: _Terms) -> dict[_Part, int]:
    """Return the parts, each with its own weight."""
    rows: dict[object, list[tuple[Op, int]]] = {}
    for term in sorted(terms, key=lambda term: term.serial):
        load = term.args[0] if term.resizes else term
        row = (load.args[0], linear(load.args[1]).key) if load.name == "load" else term
        rows.setdefault(row, []).append((term, terms[term]))
    scales = [math.gcd(*(weight for _, weight in row)) * (1 if row[0][1] > 0 else -1) for row in rows.values()]
    return {
        _Part(name, tuple([(term, weight // scale) for term, weight in row])): scale
        for row, scale in zip(rows.values(), scales, strict=True)
    }


class _Regrouper(Rewriter):
    def __init__(self, roots: dict[Op, dict[_Part, int]]) -> None:
        super().__init__()
        self.roots = roots

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.roots:
            return super().rewrite(op, args)
        name, parts = _name(op), self.roots[op].items()
        rows = [(self._joined(name, [(self.value(x), k) for x, k in part.terms]), scale) for part, scale in parts]
        return self._joined(name, rows)

    def _joined(self, name: str, terms: list[tuple[Op, int]]) -> Op:
        weighted = (term if weight == 1 else self.mul(term, const(term.type, weight)) for term, weight in terms)
        return reduce(lambda total, term: self.binary(name, total, term), weighted)
