"""The grammar of expressions."""

import re
from abc import ABC, abstractmethod

from ...diagnostics import Span, error
from ...ir import MODES
from . import literals
from . import syntax as s
from .cursor import KEYWORDS, Cursor
from .lexer import Token
from .types import NAMED
from .unsupported import refuse_if_unsupported

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, group in enumerate(_LEVELS, 1) for operator in group.split()}
_ASSIGNMENTS = frozenset({"=", *(f"{operator}=" for operator in s.ARITHMETIC)})
_MEASURES = {
    "sizeof": "sizeof",
    "__alignof__": "__alignof__",
    "__alignof": "__alignof__",
    "_Alignof": "__alignof__",
    "vec_step": "vec_step",
    "__builtin_vec_step": "vec_step",
}
_NOT_CALLS = ("asm", "__asm", "__asm__", "_Generic", "__builtin_convertvector", "__builtin_types_compatible_p")
_CONVERT = re.compile(rf"convert_(\w+?)(_sat)?(?:_({'|'.join(MODES)}))?")


class ExpressionParser(Cursor, ABC):
    def __init__(self, tokens: list[Token], contract: bool = False) -> None:
        super().__init__(tokens, contract)
        self.addressed: set[str] = set()

    @abstractmethod
    def type_name(self) -> s.TypeName: ...

    @abstractmethod
    def compound(self) -> s.Compound: ...

    def expression(self) -> s.Expression:
        first, links = self.assignment(), []
        while comma := self.accept(","):
            links.append(s.Link(",", self.assignment(), comma.span, False))
        return s.Chain(first, links, span=first.span) if links else first

    def assignment(self) -> s.Expression:
        self.descend()
        node = self.conditional()
        if self.token.text in _ASSIGNMENTS:
            operator = self.take()
            link = s.Link(operator.text[:-1], self.assignment(), operator.span, self.contract)
            node = s.Assign(node, link, span=operator.span)
        self.depth -= 1
        return node

    def conditional(self) -> s.Expression:
        node = self.binary(1)
        if mark := self.accept("?"):
            then = None if self.token.text == ":" else self.expression()
            self.expect(":", "in this conditional expression")
            self.descend()
            node = s.Conditional(node, then, self.conditional(), span=mark.span)
            self.depth -= 1
        return node

    def binary(self, lowest: int) -> s.Expression:
        first, links = self.unary(), []
        while (level := _PRECEDENCE.get(self.token.text, 0)) >= lowest:
            operator = self.take()
            links.append(s.Link(operator.text, self.binary(level + 1), operator.span, self.contract))
        return s.Chain(first, links, span=first.span) if links else first

    def unary(self) -> s.Expression:
        token = self.token
        if token.text == "(" and self.starts_type(self.peek()):
            return self._cast()
        if token.text in _MEASURES:
            return self._measure()
        if token.text not in ("+", "-", "!", "~", "*", "&", "++", "--"):
            return self._postfix(self._primary())
        self.take()
        operand = self._nested_unary()
        if token.text in ("++", "--"):
            return s.Increment(token.text[0], operand, False, span=token.span)
        if token.text == "&" and isinstance(operand, s.Name):
            self.addressed.add(operand.name)  # Structs and arrays are in memory anyway, and lanes have no address.
        elif token.text == "&" and isinstance(operand, s.CompoundLiteral):
            operand.is_addressed = True
        return s.Unary(token.text, operand, span=token.span)

    def _nested_unary(self) -> s.Expression:
        self.descend()
        operand = self.unary()
        self.depth -= 1
        return operand

    def _measure(self) -> s.Expression:
        keyword = self.take()
        if self.token.text == "(" and self.starts_type(self.peek()):
            type = self._bracketed_type()
            literal = self.token.text == "{" and self._postfix(s.CompoundLiteral(type, self.braces(), span=type.span))
            return s.Measure(_MEASURES[keyword.text], literal or type, span=keyword.span)
        return s.Measure(_MEASURES[keyword.text], self._nested_unary(), span=keyword.span)

    def _bracketed_type(self) -> s.TypeName:
        self.expect("(")
        type = self.type_name()
        self.expect(")", "after the type")
        return type

    def _cast(self) -> s.Expression:
        span = self.token.span
        type = self._bracketed_type()
        if self.token.text == "{":
            return self._postfix(s.CompoundLiteral(type, self.braces(), span=span))
        if self.token.text == "(" and self.names_vector(type) and not self.starts_type(self.peek()):
            return self._postfix(s.VectorLiteral(type, self.arguments(), span=span))
        return s.Cast(type, self._nested_unary(), span=span)

    def names_vector(self, type: s.TypeName) -> bool:
        is_vector = self.meaning("".join(type.specifiers.words)) == "vector type"
        attributes = type.specifiers.attributes + type.declarator.attributes
        return (is_vector or any(a.name == "ext_vector_type" for a in attributes)) and not type.declarator.steps

    def braces(self) -> s.Braces:
        span, items = self.expect("{").span, []
        self.descend()
        while not self.accept("}"):
            designators: list[str | s.Expression] = []
            while self.token.text in (".", "["):
                if self.take().text == ".":
                    designators.append(self.identifier("a member's name").text)
                else:
                    designators.append(self.conditional())
                    if self.token.text == "...":
                        raise error("unsupported", self.token.span, "a range of elements cannot be designated")
                    self.expect("]")
            if designators:
                self.expect("=", "after the designator")
            items.append((designators, self.initialiser()))
            if self.token.text != "}":
                self.expect(",", "or '}'")
        self.depth -= 1
        return s.Braces(items, span=span)

    def initialiser(self) -> s.Expression:
        return self.braces() if self.token.text == "{" else self.assignment()

    def arguments(self) -> list[s.Expression]:
        self.expect("(")
        arguments = [] if self.token.text == ")" else [self.assignment()]
        while self.accept(","):
            arguments.append(self.assignment())
        self.expect(")", "or ','")
        return arguments

    def _postfix(self, node: s.Expression) -> s.Expression:
        depth = self.depth
        while self.token.text in ("[", ".", "->", "++", "--"):
            self.descend()
            token = self.take()
            if token.text == "[":
                node = s.Subscript(node, self.expression(), span=node.span)
                self.expect("]")
            elif token.text in ("++", "--"):
                node = s.Increment(token.text[0], node, True, span=token.span)
            else:
                name = self.identifier("a member's name")
                base = s.Unary("*", node, span=token.span) if token.text == "->" else node
                node = s.Member(base, name.text, span=name.span)
        self.depth = depth
        return node

    def _primary(self) -> s.Expression:
        token = self.token
        if token.kind in ("number", "char"):
            return s.Literal(self.take(), span=token.span)
        if token.kind == "string":
            pieces = []
            while self.token.kind == "string":
                pieces.append(literals.string(self.take()))
            return s.String(b"".join(pieces), span=token.span)
        if self.accept("("):
            node = self._block() if self.token.text == "{" else self.expression()
            self.expect(")")
            if isinstance(node, s.Assign):
                node.is_bracketed = True
            if isinstance(node, s.Name) and self.token.text == "(":
                return self._call(node.name, node.span)
            return node
        if token.kind != "name" or token.text in KEYWORDS or self.is_type_name(token.text):
            raise self.unexpected("an expression")
        self.take()
        return self._call(token.text, token.span) if self.token.text == "(" else s.Name(token.text, span=token.span)

    def _block(self) -> s.Block:
        body = self.compound()
        if body.statements and isinstance(last := body.statements[-1], s.Evaluate):
            return s.Block(body.statements[:-1], last.expression, span=body.span)
        return s.Block(body.statements, None, span=body.span)

    def _intrinsic(self, span: Span) -> s.Intrinsic:
        self.expect("(")
        name, operands = self.assignment(), []
        if not isinstance(name, s.String):
            raise error("intrinsic", name.span, "the name of an intrinsic must be a string")
        self.expect(",", "and then the type of the result")
        type = self.type_name()
        while self.accept(","):
            operands.append(self.assignment())
        self.expect(")", "or ','")
        return s.Intrinsic(name.data.decode(errors="replace"), type, operands, span=span)

    def _call_with_type(self, name: str, span: Span) -> s.Expression:
        self.expect("(")
        operand = self.assignment()
        self.expect(",", "and then a type")
        type = self.type_name()
        node: s.Expression = s.AsType(type, operand, span=span)
        if name == "__builtin_convert":
            self.expect(",", "and then a rounding mode, such as LC_RTE")
            mode = self.assignment()
            self.expect(",", "and then 1 to saturate, or 0")
            node = s.GenericConvert(type, operand, mode, self.assignment(), span=span)
        self.expect(")")
        return node

    def _call(self, name: str, span: Span) -> s.Expression:
        # These do not take expressions, so it would be a syntax error to read on.
        if name in _NOT_CALLS and self.meaning(name) is None:
            refuse_if_unsupported(name, span)
        if name in ("__builtin_astype", "__builtin_convert"):
            return self._call_with_type(name, span)
        if name == "__builtin_intrinsic":
            return self._intrinsic(span)
        arguments = self.arguments()
        convert = _CONVERT.fullmatch(name)
        target = convert[1] if convert else name[3:] if name.startswith("as_") else ""
        target = target if target in NAMED else f"__{target}"  # As in `convert_bf16`.
        if target not in NAMED or self.meaning(name) is not None:
            return s.Call(name, arguments, self.contract, span=span)
        if len(arguments) != 1:
            raise error("argument-count", span, f"{name} takes 1 argument, but was given {len(arguments)}")
        type = s.TypeName(s.Specifiers([target], span=span), s.Declarator(None, [], [], span=span), span=span)
        if convert:
            return s.Convert(type, arguments[0], convert[3], bool(convert[2]), span=span)
        return s.AsType(type, arguments[0], span=span)
