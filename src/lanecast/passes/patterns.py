"""Rewrite rules, declared by patterns.

A pattern is an expression of operation names. A lower-case name stands for any value, an upper-case one for an
integer constant, and a number for itself; `name := ...` names an inner operation. Operands of commutative
operations match in either order. A rule gets the builder, the operation and the names, and returns a replacement,
or None where its conditions do not hold.
"""

import ast
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

from ..ir import PURE, Builder, Op

Action = Callable[..., Op | None]


class _Node(NamedTuple):
    """`kind` is an operation's name, `const`, or empty for any value."""

    kind: str
    name: str = ""
    number: int | None = None
    operands: tuple["_Node", ...] = ()


class Rule(NamedTuple):
    pattern: str
    action: Action

    @property
    def name(self) -> str:
        return self.action.__name__


def _variants(tree: ast.expr) -> Iterator[_Node]:
    """Yield the pattern with the operands of its commutative operations in each order."""
    match tree:
        case ast.Name(name):
            yield _Node("const" if name.isupper() else "", name)
        case ast.NamedExpr(ast.Name(name), inner):
            yield from (node._replace(name=name) for node in _variants(inner))
        case ast.Call(ast.Name(name), arguments):
            kind = name.rstrip("_")
            for operands in product(*map(_variants, arguments)):
                yield _Node(kind, operands=operands)
                if PURE[kind].commutative and operands[-1].kind != "const" and len(operands) == 2:
                    yield _Node(kind, operands=operands[::-1])
        case _:
            yield _Node("const", number=ast.literal_eval(tree))


def _match(node: _Node, op: Op, bound: dict[str, Any]) -> bool:
    value: object = op
    if node.kind:
        if op.name != node.kind:
            return False
        if node.kind == "const":
            value = op.constant
            if value is None or op.type.is_float or (node.number is not None and value != op.type.wrap(node.number)):
                return False
        for operand, arg in zip(node.operands, op.args, strict=False):
            if not _match(operand, arg, bound):
                return False
    return not node.name or bool(bound.setdefault(node.name, value) == value)


class RuleSet:
    def __init__(self, *included: "RuleSet") -> None:
        self.rules: list[Rule] = [rule for rules in included for rule in rules.rules]
        self.hits: Counter[Rule] = Counter()
        self._by_root: dict[str, list[tuple[_Node, Rule]]] = {}
        self._by_shape: dict[tuple[str, ...], list[tuple[_Node, Rule]]] = {}

    def __call__(self, *patterns: str) -> Callable[[Action], Action]:
        def register(action: Action) -> Action:
            self.rules += [Rule(pattern, action) for pattern in patterns]
            return action

        return register

    def _candidates(self, shape: tuple[str, ...]) -> list[tuple[_Node, Rule]]:
        root = shape[0]
        if root not in self._by_root:
            self._by_root[root] = [
                (node, rule)
                for rule in self.rules
                if rule.pattern.partition("(")[0].rstrip("_") == root
                for node in _variants(ast.parse(rule.pattern, mode="eval").body)
            ]
        return [
            (node, rule)
            for node, rule in self._by_root[root]
            if all(operand.kind in ("", name) for operand, name in zip(node.operands, shape[1:], strict=False))
        ]

    def apply(self, b: Builder, op: Op) -> Op | None:
        shape = (op.name, *[arg.name for arg in op.args[:3]])
        candidates = self._by_shape.get(shape)
        if candidates is None:
            candidates = self._by_shape[shape] = self._candidates(shape)
        for node, rule in candidates:
            bound: dict[str, Any] = {}
            if _match(node, op, bound) and (replacement := rule.action(b, op, **bound)):
                self.hits[rule] += 1
                return replacement
        return None
