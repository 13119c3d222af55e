"""Rewrite rules, declared by patterns.

A pattern is an expression of operation names. A lower-case name stands for any value, an upper-case one for an
integer constant, and a number for itself; `name := ...` names an inner operation. Operands of commutative
operations match in either order. A rule gets the builder, the operation and the names, and returns a replacement,
or None where its conditions do not hold.

Each pattern is translated into a line of Python when it is first needed, as that is several times faster to match.
"""

import ast
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

from ..ir import PURE, Builder, Op
from ..lazy import cached_property

Action = Callable[..., Op | None]
_Matcher = Callable[[Builder, Op], Op | None]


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


@cache
def _orders(pattern: str) -> list[_Node]:
    return list(_variants(ast.parse(pattern, mode="eval").body))


def _tests(node: _Node, op: str, bound: dict[str, str]) -> Iterator[str]:
    """Yield what must be true of the expression `op`. `bound` gets an expression for each name in the pattern."""
    value = f"{op}.constant" if node.kind == "const" else op
    if node.kind == "const":
        number = node.number and f"{op}.type.wrap({node.number})"
        yield f"{value} is not None" if number is None else f"{value} == {number}"
        yield f"not {op}.type.is_float"
    elif node.kind:
        yield f"{op}.name == {node.kind!r}"
    for index, operand in enumerate(node.operands):
        yield from _tests(operand, f"{op}.args[{index}]", bound)
    if node.name and bound.setdefault(node.name, value) != value:
        yield f"{value} == {bound[node.name]}"


@cache
def _matcher(node: _Node, action: Action) -> _Matcher:
    bound: dict[str, str] = {}
    condition = " and ".join(_tests(node, "op", bound))
    names = ", ".join(f"{name}={value}" for name, value in bound.items())
    matcher: _Matcher = eval(f"lambda b, op: action(b, op, {names}) if {condition} else None", {"action": action})
    return matcher


class RuleSet:
    def __init__(self, *included: "RuleSet") -> None:
        self.rules: list[Rule] = [rule for rules in included for rule in rules.rules]
        self.hits: Counter[Rule] = Counter()
        self._by_shape: dict[tuple[str, str, str], list[tuple[_Matcher, Rule]]] = {}

    def __call__(self, *patterns: str) -> Callable[[Action], Action]:
        def register(action: Action) -> Action:
            self.rules += [Rule(pattern, action) for pattern in patterns]
            return action

        return register

    @cached_property
    def _by_root(self) -> dict[str, list[Rule]]:
        found: dict[str, list[Rule]] = {}
        for rule in self.rules:
            found.setdefault(rule.pattern.partition("(")[0].rstrip("_"), []).append(rule)
        return found

    def _candidates(self, root: str, *operands: str) -> list[tuple[_Matcher, Rule]]:
        return [
            (_matcher(node, rule.action), rule)
            for rule in self._by_root.get(root, ())
            for node in _orders(rule.pattern)
            if all(operand.kind in ("", name) for operand, name in zip(node.operands, operands, strict=False))
        ]

    def apply(self, b: Builder, op: Op) -> Op | None:
        args = op.args
        shape = op.name, args[0].name, args[1].name if len(args) > 1 else ""
        if (candidates := self._by_shape.get(shape)) is None:
            candidates = self._by_shape[shape] = self._candidates(*shape)
        for matcher, rule in candidates:
            if replacement := matcher(b, op):
                self.hits[rule] += 1
                return replacement
        return None
