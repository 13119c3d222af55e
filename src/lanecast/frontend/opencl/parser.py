"""The grammar of statements and whole programs, with recovery after an error."""

from collections.abc import Callable

from ...diagnostics import CompileError, error
from . import syntax as s
from .cursor import KEYWORDS
from .inward_jumps import rewrite_inward_jumps
from .lexer import Token
from .parse_declarations import DeclarationParser


class Parser(DeclarationParser):
    def __init__(self, tokens: list[Token], contract: bool = False) -> None:
        super().__init__(tokens, contract)
        self.default_contract = contract
        self.labels: dict[str, s.Label] = {}
        self.gotos: list[s.Jump] = []
        self.has_cases = False

    def program(self) -> list[s.Statement]:
        """Raises `CompileError` with every syntax error found."""
        items = []
        while self.token.kind != "end":
            if not self._pragma() and not self.accept(";"):
                start = self.position
                items.append(self._recovering(self._external))
                if self.position == start:
                    self.take()
        if self.errors:
            raise CompileError(self.errors)
        return items

    def _pragma(self) -> bool:
        kind = self.token.kind
        if kind == "contract":
            self.contract = {"#ON": True, "#OFF": False}.get(self.take().text, self.default_contract)
        elif kind == "pack":
            self.packing = int(self.take().text[1:])
        return kind in ("contract", "pack")

    def _recovering(self, parse: Callable[[], s.Statement]) -> s.Statement:
        """After an error, skip to the end of the statement."""
        start, depth, scopes, span = self.position, self.depth, len(self.scopes), self.token.span
        try:
            return parse()
        except CompileError as problem:
            self.report(problem)
        self.depth = depth
        del self.scopes[scopes:]
        read = [token.text for token in self.tokens[start : self.position]]
        braces, in_header = read.count("{") - read.count("}"), read[:1] == ["for"]
        while self.token.kind != "end" and (braces or self.token.text != "}"):
            text = self.take().text
            braces += (text == "{") - (text == "}")
            in_header &= text != ")"
            is_over = (text == "}" and self.token.text not in (")", ",")) or (text == ";" and not in_header)
            if not braces and is_over and self.token.text != "else":
                break
        return s.Compound([], span=span)

    def _static_assertion(self) -> s.StaticAssertion:
        span = self.take().span
        condition, *message = self.arguments() or [self.expression()]
        self.expect(";", "after the assertion")
        text = message[0].data.decode(errors="replace") if message and isinstance(message[0], s.String) else ""
        return s.StaticAssertion(condition, text, span=span)

    def _external(self) -> s.Statement:
        if self.token.text == "_Static_assert":
            return self._static_assertion()
        specifiers = self.specifiers()
        if self.token.text == ";":
            return self.declaration(specifiers)
        declarator = self.named_declarator(specifiers)
        signature = declarator.steps[-1] if declarator.steps else None
        if self.token.text != "{" or not isinstance(signature, s.FunctionOf):
            return self.declaration(specifiers, declarator)
        self.addressed, self.labels, self.gotos, self.has_cases = set(), {}, [], False
        self.scopes.append({parameter.declarator.name or "": "value" for parameter in signature.parameters})
        body, end = self.compound(), self.tokens[self.position - 1].span
        self.scopes.pop()
        for jump in self.gotos:
            if jump.label not in self.labels:
                self.report(error("undeclared", jump.span, f"there is no label '{jump.label}' in this function"))
        if self.gotos or self.has_cases:
            rewrite_inward_jumps(body)
        return s.FunctionDefinition(specifiers, declarator, body, self.addressed, end, span=declarator.span)

    def compound(self) -> s.Compound:
        span, contract, statements = self.expect("{").span, self.contract, []
        self.scopes.append({})
        while not self.accept("}"):
            if self.token.kind == "end":
                raise error("syntax", span, "this '{' is never closed")
            if not self._pragma():
                statements.append(self._recovering(self._block_item))
        self.scopes.pop()
        self.contract = contract
        return s.Compound(statements, span=span)

    def _starts_declaration(self) -> bool:
        token, following = self.token, self.peek()
        return self.starts_type(token) or (
            token.kind == following.kind == "name" and token.text not in KEYWORDS and self.meaning(token.text) is None
        )

    def _block_item(self) -> s.Statement:
        attributes = self.attributes()
        if label := self._label():
            return label
        if self.token.text == "_Static_assert":
            return self._static_assertion()
        if not self._starts_declaration():
            return self._statement()
        specifiers = self.specifiers()
        specifiers.attributes += attributes
        return self.declaration(specifiers)

    def _label(self) -> s.Statement | None:
        token = self.token
        if token.text in ("case", "default"):
            value = self.conditional() if self.take().text == "case" else None
            last = self.conditional() if value and self.accept("...") else None
            self.expect(":", "after the label")
            self.has_cases = True
            return s.Case(value, last, span=token.span)
        if token.kind != "name" or self.peek().text != ":":
            return None
        if self.identifier("a label").text in self.labels:
            raise error("redefinition", token.span, f"label '{token.text}' is defined twice")
        self.take()
        label = self.labels[token.text] = s.Label(token.text, span=token.span)
        return label

    def _statement(self) -> s.Statement:
        self.descend()
        while self._pragma():
            pass
        self.attributes()
        span, labels = self.token.span, []
        while label := self._label():
            labels.append(label)
        statement = self._unlabelled()
        self.depth -= 1
        return s.Compound([*labels, statement], span=span) if labels else statement

    def _unlabelled(self) -> s.Statement:
        span = self.token.span
        statement: s.Statement
        match self.token.text:
            case "{":
                return self.compound()
            case "if":
                return self._if()
            case "for":
                return self._for()
            case "while":
                return s.Loop(self._condition("while"), self._statement(), span=span)
            case "switch":
                selector, body = self._condition("switch"), self._statement()
                block = body if isinstance(body, s.Compound) else s.Compound([body], span=span)
                return s.Switch(selector, block, span=span)
            case "do":
                self.take()
                body = self._statement()
                statement = s.Loop(self._condition("while"), body, tests_first=False, span=span)
            case "break" | "continue":
                statement = s.Jump(self.take().text, span=span)
            case "goto":
                statement = s.Jump(self.take().text, self.identifier("a label").text, span=span)
                self.gotos.append(statement)
                if statement.label in self.labels:
                    self.labels[statement.label].is_loop = True
            case "return":
                self.take()
                statement = s.Return(self._optional_expression(";"), span=span)
            case ";":
                statement = s.Compound([], span=span)
            case _:
                statement = s.Evaluate(self.expression(), span=span)
        self.expect(";", "after the statement")
        return statement

    def _optional_expression(self, end: str) -> s.Expression | None:
        return None if self.token.text == end else self.expression()

    def _condition(self, keyword: str) -> s.Expression:
        self.expect(keyword)
        self.expect("(", f"after '{keyword}'")
        condition = self.expression()
        self.expect(")")
        return condition

    def _if(self) -> s.If:
        node = s.If([], None, span=self.token.span)
        while True:
            node.branches.append((self._condition("if"), self._statement()))
            if not self.accept("else"):
                return node
            if self.token.text != "if":
                node.otherwise = self._statement()
                return node

    def _for(self) -> s.Statement:
        span = self.take().span
        self.expect("(", "after 'for'")
        self.scopes.append({})
        start: list[s.Statement] = []
        if self._starts_declaration():
            start.append(self.declaration(self.specifiers()))
        else:
            if first := self._optional_expression(";"):
                start.append(s.Evaluate(first, span=first.span))
            self.expect(";", "in this 'for'")
        condition = self._optional_expression(";")
        self.expect(";", "in this 'for'")
        step = self._optional_expression(")")
        self.expect(")")
        loop = s.Loop(condition, self._statement(), step, span=span)
        self.scopes.pop()
        return s.Compound([*start, loop], span=span)
