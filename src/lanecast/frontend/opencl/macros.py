"""Macro definitions and their expansion, with a hide set on every token."""

from collections.abc import Callable
from dataclasses import dataclass

from ...diagnostics import Source, Span, error, limits
from ...diagnostics.report import Expansion
from .lexer import Token, tokenise

_QUOTED = ("string", "char")


@dataclass
class Macro:
    name: str
    parameters: list[str] | None
    variadic: bool
    body: list[Token]

    def spelling(self) -> tuple[object, ...]:
        return self.parameters, [token.text for token in self.body]


def parse_definition(directive: Token, line: list[Token]) -> Macro:
    if not line or line[0].kind != "name":
        raise error("macro", (line or [directive])[0].span, "a macro's name must be an identifier")
    name, body = line[0], line[1:]
    parameters: list[str] | None = None
    variadic = False
    if body and body[0].text == "(" and not body[0].spaced:
        texts = [token.text for token in body]
        if ")" not in texts:
            raise error("macro", body[0].span, "missing ')' after the macro's parameters")
        end = texts.index(")")
        groups = [group.split() for group in " ".join(texts[1:end]).split(",")] if end > 1 else []
        if variadic := bool(groups) and groups[-1][-1:] == ["..."]:
            groups[-1] = groups[-1][:-1] or ["__VA_ARGS__"]
        parameters = [" ".join(group) for group in groups]
        if not all(map(str.isidentifier, parameters)) or len(set(parameters)) < len(parameters):
            raise error("macro", body[0].span, "a macro's parameters must be distinct names between commas")
        body = body[end + 1 :]
    for token in body[:1] + body[-1:]:
        if token.text == "##":
            raise error("macro", token.span, "'##' cannot start or end a macro")
    for token, following in zip(body, [*body[1:], name], strict=False):
        if token.text == "#" and parameters is not None and following.text not in parameters:
            raise error("macro", token.span, "'#' must be followed by a macro parameter")
    return Macro(name.text, parameters, variadic, body)


def quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


class Expander:
    """Token lists that are being read are kept in reverse, so that a replacement is pushed in front.

    `obey` carries out a directive that stands among a macro's arguments, and takes its tokens. `questions` answer
    `__has_attribute` and its kin, given the tokens in their brackets.
    """

    def __init__(self, macros: dict[str, Macro], obey: Callable[[list[Token]], None]) -> None:
        self.obey = obey
        self.macros = macros
        self.questions: dict[str, Callable[[Token, list[Token]], bool]] = {}
        self.made = 0
        self.depth = 0
        self.counter = 0

    def is_defined(self, name: str) -> bool:
        return name in self.macros or name in self.questions or name in ("__LINE__", "__FILE__", "__COUNTER__")

    def expand_all(self, tokens: list[Token]) -> list[Token]:
        pending, done = tokens[::-1], []
        self.depth += 1
        if self.depth > limits.NESTING:
            raise error("limit", tokens[0].span, f"macro calls are nested more than {limits.NESTING} deep")
        while pending:
            token = pending.pop()
            if token.kind != "name" or not self.expand(token, pending):
                done.append(token)
        self.depth -= 1
        return done

    def expand(self, name: Token, pending: list[Token]) -> bool:
        """If `name` calls a macro, take its arguments from `pending` and push the replacement there."""
        macro = self.macros.get(name.text)
        if macro is None:
            return name.text.startswith("__") and self._expand_dynamic(name, pending)
        if name.text in name.hidden:
            return False
        arguments: dict[str, list[Token]] = {}
        hidden = name.hidden
        if macro.parameters is not None:
            if not pending or pending[-1].text != "(":
                return False
            arguments, closer = self._arguments(macro, name, pending)
            hidden &= closer.hidden
        hidden |= {name.text}
        tokens = self._substitute(macro, name.span, arguments)
        self._count(len(tokens) + len(hidden) // 16 + 1, name)
        for index in range(len(tokens) - 1, -1, -1):
            t = tokens[index]
            both = t.hidden | hidden if t.hidden else hidden
            pending.append(Token(t.kind, t.text, t.span, t.spaced if index else name.spaced, False, both))
        return True

    def _count(self, tokens: int, name: Token) -> None:
        self.made += tokens
        if self.made > limits.MACRO_TOKENS:
            raise error("limit", name.span, f"macros expand to more than {limits.MACRO_TOKENS:,} tokens")

    def _expand_dynamic(self, name: Token, pending: list[Token]) -> bool:
        if name.text == "__FILE__":
            pending.append(Token("string", quote(name.span.source.name), name.span, name.spaced))
        elif name.text == "__LINE__":
            pending.append(Token("number", str(name.span.line), name.span, name.spaced))
        elif name.text == "__COUNTER__":
            pending.append(Token("number", str(self.counter), name.span, name.spaced))
            self.counter += 1
        elif name.text in self.questions and pending and pending[-1].text == "(":
            asked, _ = self._arguments(Macro(name.text, ["subject"], False, []), name, pending)
            answer = self.questions[name.text](name, asked["subject"])
            pending.append(Token("number", str(int(answer)), name.span, name.spaced))
        else:
            return False
        return True

    def _arguments(self, macro: Macro, name: Token, pending: list[Token]) -> tuple[dict[str, list[Token]], Token]:
        parameters = macro.parameters or []
        groups: list[list[Token]] = [[]]
        depth = 0
        pending.pop()
        while True:
            if not pending or pending[-1].kind == "end":
                raise error("macro", name.span, f"the call of macro '{name.text}' has no closing ')'")
            token = pending.pop()
            if token.text == "#" and token.starts_line:
                if pending[-1].text == "include":
                    raise error("macro", token.span, f"an #include stands inside the arguments of '{name.text}'")
                self.obey(pending)
                continue
            if token.text == ")" and not depth:
                break
            depth += (token.text == "(") - (token.text == ")")
            if token.text == "," and not depth and not (macro.variadic and len(groups) == len(parameters)):
                groups.append([])
            else:
                groups[-1].append(token)
        self._count(sum(map(len, groups)), name)
        if macro.variadic and len(groups) == len(parameters) - 1:
            groups.append([])
        if len(groups) != len(parameters) and (parameters or groups != [[]]):
            message = f"macro '{name.text}' takes {len(parameters)} arguments, but was given {len(groups)}"
            raise error("macro", name.span, message)
        return dict(zip(parameters, groups, strict=False)), token

    def _substitute(self, macro: Macro, use: Span, arguments: dict[str, list[Token]]) -> list[Token]:
        result: list[Token] = []
        expanded: dict[str, list[Token]] = {}
        body, index = macro.body, 0
        pasting = was_empty = False
        while index < len(body):
            token = body[index]
            index += 1
            span = Span(*use[:4], Expansion(macro.name, token.span, use.macro))
            if token.text == "##":
                pasting = True
                continue
            if token.text == "#" and macro.parameters is not None:
                piece = [Token("string", _stringise(arguments[body[index].text]), span)]
                self._count(len(piece[0].text), token)
                index += 1
            elif token.text not in arguments:
                piece = [Token(token.kind, token.text, span)]
            elif pasting or (index < len(body) and body[index].text == "##"):
                piece = arguments[token.text]
            else:
                if token.text not in expanded:
                    expanded[token.text] = self.expand_all(arguments[token.text])
                piece = expanded[token.text]
                self._count(len(piece), token)
            is_variadic = macro.variadic and [token.text] == (macro.parameters or [])[-1:]
            if pasting and is_variadic and body[index - 3].text == ",":
                result[-1:] = [result[-1], *piece] if piece else []
            elif pasting and piece and not was_empty:
                result[-1:] = [_paste(result[-1], piece[0], span), *piece[1:]]
                self._count(len(result[-len(piece)].text), token)
            elif piece:
                first = piece[0]
                result += [Token(first.kind, first.text, first.span, token.spaced, False, first.hidden), *piece[1:]]
            was_empty = not piece and (was_empty or not pasting)
            pasting = False
        return result


def _stringise(tokens: list[Token]) -> str:
    words = [
        " " * (token.spaced and index > 0) + (quote(token.text)[1:-1] if token.kind in _QUOTED else token.text)
        for index, token in enumerate(tokens)
    ]
    return '"' + "".join(words) + '"'


def _paste(left: Token, right: Token, span: Span) -> Token:
    text = left.text + right.text
    tokens = [] if text.startswith("/*") else tokenise(Source("<paste>", text))
    if len(tokens) != 2:
        raise error("macro", span, f"pasting '{left.text}' and '{right.text}' does not give one token")
    return Token(tokens[0].kind, text, span, left.spaced)
