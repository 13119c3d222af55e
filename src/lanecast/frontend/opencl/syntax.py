"""The syntax tree. It has no types yet: those come with the checker."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ...diagnostics import Span
from .lexer import Token

ARITHMETIC = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "%": "rem",
    "&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "shr",
}  # fmt: skip
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


@dataclass(eq=False)
class Node:
    span: Span = field(kw_only=True)


class Expression(Node):
    pass


class Statement(Node):
    pass


# Types and declarations


class Attribute(NamedTuple):
    name: str
    arguments: list[Expression]
    span: Span
    spelling: str


@dataclass(eq=False)
class StructSpecifier(Node):
    """`packing` is the largest alignment that `#pragma pack` allows, or 0."""

    keyword: str
    tag: str | None
    members: list[Declaration] | None
    attributes: list[Attribute]
    packing: int


@dataclass(eq=False)
class EnumSpecifier(Node):
    tag: str | None
    members: list[tuple[Token, Expression | None]] | None
    attributes: list[Attribute]


@dataclass(eq=False)
class Specifiers(Node):
    """`words` are the type keywords, or one typedef name. `flags` are qualifiers and storage classes."""

    words: list[str] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    other: StructSpecifier | EnumSpecifier | Expression | TypeName | None = None
    attributes: list[Attribute] = field(default_factory=list)


class PointerTo(NamedTuple):
    flags: set[str]


class ArrayOf(NamedTuple):
    length: Expression | None


class FunctionOf(NamedTuple):
    parameters: list[TypeName]


@dataclass(eq=False)
class Declarator(Node):
    """`steps` lead from the specifiers' type to the name's."""

    name: str | None
    steps: list[PointerTo | ArrayOf | FunctionOf]
    attributes: list[Attribute]
    initialiser: Expression | None = None


@dataclass(eq=False)
class TypeName(Node):
    specifiers: Specifiers
    declarator: Declarator


@dataclass(eq=False)
class Declaration(Statement):
    specifiers: Specifiers
    declarators: list[Declarator]


@dataclass(eq=False)
class FunctionDefinition(Statement):
    """`addressed` holds the names that stand under a unary `&`: those variables need memory."""

    specifiers: Specifiers
    declarator: Declarator
    body: Compound
    addressed: set[str]
    closing_brace: Span


# Expressions


@dataclass(eq=False)
class Literal(Expression):
    token: Token


@dataclass(eq=False)
class String(Expression):
    data: bytes


@dataclass(eq=False)
class Name(Expression):
    name: str


@dataclass(eq=False)
class Unary(Expression):
    operator: str
    operand: Expression


@dataclass(eq=False)
class Increment(Expression):
    operator: str
    operand: Expression
    postfix: bool


class Link(NamedTuple):
    operator: str
    operand: Expression
    span: Span
    contract: bool


@dataclass(eq=False)
class Chain(Expression):
    """Binary operators that apply from left to right. A long sum is one flat node."""

    first: Expression
    links: list[Link]


@dataclass(eq=False)
class Assign(Expression):
    """The link's operator is empty for plain `=`."""

    target: Expression
    link: Link
    is_bracketed: bool = False


@dataclass(eq=False)
class Conditional(Expression):
    """In `a ?: b` there is no `then`: the condition's value stands for it."""

    condition: Expression
    then: Expression | None
    otherwise: Expression


@dataclass(eq=False)
class Subscript(Expression):
    base: Expression
    index: Expression


@dataclass(eq=False)
class Member(Expression):
    base: Expression
    name: str


@dataclass(eq=False)
class Call(Expression):
    name: str
    arguments: list[Expression]
    contract: bool


@dataclass(eq=False)
class Cast(Expression):
    type: TypeName
    operand: Expression


@dataclass(eq=False)
class VectorLiteral(Expression):
    type: TypeName
    parts: list[Expression]


@dataclass(eq=False)
class Convert(Expression):
    type: TypeName
    operand: Expression
    mode: str | None
    saturate: bool


@dataclass(eq=False)
class GenericConvert(Expression):
    """`__builtin_convert`, whose mode and saturation are constant expressions."""

    type: TypeName
    operand: Expression
    mode: Expression
    saturate: Expression


@dataclass(eq=False)
class AsType(Expression):
    type: TypeName
    operand: Expression


@dataclass(eq=False)
class Intrinsic(Expression):
    name: str
    type: TypeName
    operands: list[Expression]


@dataclass(eq=False)
class Measure(Expression):
    """`sizeof`, `__alignof__` or `vec_step`. The operand is not evaluated."""

    what: str
    operand: Expression | TypeName


@dataclass(eq=False)
class Braces(Expression):
    """An initialiser list. Each item has its designators: member names and index expressions."""

    items: list[tuple[list[str | Expression], Expression]]


@dataclass(eq=False)
class CompoundLiteral(Expression):
    type: TypeName
    braces: Braces
    is_addressed: bool = False


@dataclass(eq=False)
class Block(Expression):
    """`({ statements; result; })`"""

    statements: list[Statement]
    result: Expression | None


# Statements


@dataclass(eq=False)
class StaticAssertion(Statement):
    condition: Expression
    message: str


@dataclass(eq=False)
class Compound(Statement):
    statements: list[Statement]


@dataclass(eq=False)
class Evaluate(Statement):
    expression: Expression


@dataclass(eq=False)
class If(Statement):
    """A whole chain of `else if`, flat."""

    branches: list[tuple[Expression, Statement]]
    otherwise: Statement | None


@dataclass(eq=False)
class Loop(Statement):
    condition: Expression | None
    body: Statement
    step: Expression | None = None
    tests_first: bool = True


@dataclass(eq=False)
class Switch(Statement):
    """`entries` run before a case is chosen: they let a `goto` from outside reach a label in the body."""

    selector: Expression
    body: Compound
    entries: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Case(Statement):
    """The label alone; `default` has no value. `last` ends a range of values."""

    value: Expression | None
    last: Expression | None = None


@dataclass(eq=False)
class Label(Statement):
    name: str
    is_loop: bool = False


@dataclass(eq=False)
class Jump(Statement):
    """`break`, `continue`, or `goto` with a label. `before` is evaluated first."""

    keyword: str
    label: str | None = None
    before: Expression | None = None


@dataclass(eq=False)
class Return(Statement):
    value: Expression | None
