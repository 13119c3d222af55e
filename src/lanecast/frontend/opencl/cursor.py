"""Reading tokens one by one: the ground that the parser stands on."""

from typing import Literal

from ...diagnostics import CompileError, Diagnostic, error, limits
from . import fixed_types
from .lexer import Token
from .types import NAMED, is_vector
from .unsupported import refuse_if_unsupported

TYPE_WORDS = fixed_types.WORDS | {
    *("void", "bool", "_Bool", "char", "short", "int", "long", "half", "float", "double", "signed", "unsigned")
}
FLAGS = {
    spelling: flag
    for flag in (
        *("const", "volatile", "restrict", "global", "local", "constant", "private", "kernel", "inline"),
        *("read_only", "write_only", "read_write"),
    )
    for spelling in (flag, f"__{flag}", f"__{flag}__")
} | {flag: flag for flag in ("typedef", "static", "extern")}
FLAGS["__generic"] = (
    "generic"  # Without the underscores it is a macro, since OpenCL C 1 lets a variable have that name.
)
TYPE_STARTS = frozenset({*TYPE_WORDS, *FLAGS, "struct", "union", "enum", "__attribute__", "__typeof__", "__typeof"})
KEYWORDS = TYPE_STARTS | {
    *("if", "else", "for", "while", "do", "switch", "case", "default", "break", "continue", "goto", "return"),
    "sizeof",
}

Meaning = Literal["value", "type", "vector type"]
_BUILT_IN: dict[str, Meaning] = {name: "vector type" if is_vector(type) else "type" for name, type in NAMED.items()}


class Cursor:
    """`scopes` say what kind of thing each declared name is, which the grammar depends on."""

    def __init__(self, tokens: list[Token], contract: bool = False) -> None:
        self.tokens = tokens
        self.position = 0
        self.token = tokens[0]
        self.scopes: list[dict[str, Meaning]] = [_BUILT_IN, {}]
        self.errors: list[Diagnostic] = []
        self.depth = 0
        self.contract = contract
        self.packing = 0

    def peek(self, ahead: int = 1) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        token = self.token
        if token.kind != "end":
            self.position += 1
            self.token = self.tokens[self.position]
        return token

    def accept(self, text: str) -> Token | None:
        return self.take() if self.token.text == text else None

    def expect(self, text: str, where: str = "") -> Token:
        if self.token.text == text:
            return self.take()
        if text == ";" and self.token.kind != "stray":
            last = self.tokens[self.position - 1].span
            after = last._replace(column=last.column + last.length, length=1)
            missing = error("syntax", after, f"expected ';' {where}".strip())
            if self.token.span.line == last.line:
                raise missing
            self.report(missing)  # At the end of a line, it was most likely just forgotten.
            return self.token
        raise self.unexpected(f"'{text}' {where}".strip())

    def identifier(self, what: str) -> Token:
        if self.token.kind != "name" or self.token.text in KEYWORDS:
            raise self.unexpected(what)
        return self.take()

    def unexpected(self, wanted: str) -> CompileError:
        token = self.token
        if token.kind == "name" and self.meaning(token.text) is None:
            refuse_if_unsupported(token.text, token.span)
        if token.text == "^" and (self.peek().text in ("{", "(") or self.tokens[self.position - 1].text == "("):
            return error(
                "unsupported", token.span, "blocks are not supported: they serve to enqueue kernels from a kernel"
            )
        if token.kind != "stray":
            found = "the end of the text" if token.kind == "end" else f"'{token.text}'"
            return error("syntax", token.span, f"expected {wanted}, found {found}")
        if token.text in "\"'":
            return error("syntax", token.span, f"this {token.text} is not closed on its line")
        hint = "save the file as UTF-8" if token.text in "\ufffd\0" else None
        return error("syntax", token.span, f"unexpected character U+{ord(token.text):04X}", hint)

    def report(self, problem: CompileError) -> None:
        """Note an error and go on, unless that is hopeless."""
        if problem.diagnostics is self.errors:
            raise problem
        self.errors += problem.diagnostics
        if len(self.errors) >= limits.ERRORS or self.errors[-1].code == "limit" or self.token.kind == "end":
            problem.diagnostics = self.errors
            raise problem

    def descend(self) -> None:
        self.depth += 1
        if self.depth > limits.NESTING:
            raise error("limit", self.token.span, f"the code is nested more than {limits.NESTING} levels deep")

    def meaning(self, name: str) -> Meaning | None:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        return None

    def is_type_name(self, name: str) -> bool:
        return self.meaning(name) in ("type", "vector type")

    def starts_type(self, token: Token) -> bool:
        return token.kind == "name" and (token.text in TYPE_STARTS or self.is_type_name(token.text))
