"""The value of the expression after `#if`, in 64-bit integers."""

from ...diagnostics import error
from ...ir import I64, U64, Builder, Op, const
from . import literals, syntax
from .lexer import Token
from .parser import Parser


def holds(directive: Token, tokens: list[Token]) -> bool:
    """Evaluate a fully expanded line. Names that remain count as 0."""
    tokens = [
        Token("number", str(int(token.text == "true")), token.span) if token.kind == "name" else token
        for token in tokens
    ]
    parser = Parser([*tokens, Token("end", "", (tokens or [directive])[-1].span)])
    expression = parser.expression()
    if parser.token.kind != "end":
        raise error("directive", parser.token.span, f"unexpected '{parser.token.text}' in the condition")
    return _evaluate(expression).constant != 0


def _evaluate(node: syntax.Expression) -> Op:
    b = Builder()
    match node:
        case syntax.Literal(token) if token.kind in ("number", "char"):
            value = literals.number(token) if token.kind == "number" else literals.character(token)
            if value.type.is_int:
                return b.convert(value, U64 if value.type is U64 or token.text[-1] in "uU" else I64)
        case syntax.Unary(operator, operand) if operator in ("+", "-", "~", "!"):
            a = _evaluate(operand)
            return {"+": a, "-": b.neg(a), "~": b.not_(a), "!": const(I64, a.constant == 0)}[operator]
        case syntax.Conditional(condition, then, otherwise) if then:
            x, y = _evaluate(then), _evaluate(otherwise)
            return b.convert(x if _evaluate(condition).constant else y, U64 if U64 in (x.type, y.type) else I64)
        case syntax.Chain(first, links):
            a = _evaluate(first)
            for link in links:
                a = _apply(b, link.operator, a, _evaluate(link.operand))
            return a
    raise error("directive", node.span, "a preprocessor condition takes only integers and their operators")


def _apply(b: Builder, operator: str, x: Op, y: Op) -> Op:
    if operator in ("&&", "||"):
        return const(I64, (all if operator == "&&" else any)([x.constant, y.constant]))
    if operator == ",":
        return y
    type = x.type if operator in ("<<", ">>") or x.type is U64 else y.type
    x, y = b.convert(x, type), b.convert(y, type)
    if operator in syntax.COMPARISONS:
        return b.convert(b.compare(syntax.COMPARISONS[operator], x, y), I64)
    return b.binary(syntax.ARITHMETIC[operator], x, y)
