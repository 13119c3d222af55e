"""Directives: includes, definitions, conditions and pragmas."""

import os
import re
from dataclasses import dataclass, field
from functools import cache

from ...diagnostics import Diagnostic, Source, Span, error, limits
from . import conditions, literals
from .features import QUESTIONS
from .lexer import Token, make_source, tokenise
from .macros import Expander, Macro, parse_definition
from .options import Options
from .predefined import PREDEFINED
from .versions import LANGUAGE_EXTENSIONS, version_macros


@dataclass
class _Condition:
    directive: Token
    taken: bool
    seen_else: bool = False


@dataclass
class _Reading:
    """A file that is open. `renumbered` is what the last `#line` has made of it."""

    source: Source
    conditions: list[_Condition] = field(default_factory=list)
    renumbered: Source | None = None


def read_source(path: str) -> Source:
    """Raises `OSError`. Bytes that are not UTF-8 matter only outside comments, where they are an error."""
    with open(path, encoding="utf-8", errors="replace") as file:
        return make_source(path, file.read(limits.SOURCE_BYTES + 1))


class Files(dict[str, Source | OSError | None]):
    """Every path that an `#include` has tried. Each is read once, so a later edit cannot change a program."""

    def __missing__(self, path: str) -> Source | OSError | None:
        try:
            self[path] = read_source(path) if os.path.isfile(path) else None
        except OSError as problem:
            self[path] = problem
        return self[path]


def _define(name: str, definitions: dict[str, str]) -> dict[str, Macro]:
    source = Source(name, "\n".join(f"{key} {value}" for key, value in definitions.items()))
    pending = tokenise(source)[::-1]
    macros = []
    while pending[-1].kind != "end":
        first = pending.pop()
        macros.append(parse_definition(first, [first, *_rest_of_line(pending)]))
    return {macro.name: macro for macro in macros}


@cache
def _predefined(version: tuple[int, int]) -> dict[str, Macro]:
    return _define("<built-in>", PREDEFINED | version_macros(version))


def _rest_of_line(pending: list[Token]) -> list[Token]:
    line = []
    while not pending[-1].starts_line:
        line.append(pending.pop())
    return line


class Preprocessor:
    def __init__(self, options: Options, files: Files, warnings: list[Diagnostic]) -> None:
        self.options = options
        self.warnings = warnings
        self.macros = dict(_predefined(options.version))
        for name in options.undefined:
            self.macros.pop(name, None)
        for name, body in options.definitions.items():  # One by one, lest a backslash or a comment run into the next.
            self.macros |= _define("<options>", {name: body})
        self.expander = Expander(self.macros, self._obey)
        self.expander.questions = dict.fromkeys(QUESTIONS, self._answer) | {"__has_include": self._has_include}
        self.reading: list[_Reading] = []
        self.packings = [0]
        self.pushed: dict[str, list[Macro | None]] = {}
        self.files = files
        self.once: set[str] = set()
        self.includes = self.bytes_read = self.tokens_read = 0
        self.output: list[Token] = []

    def run(self, source: Source) -> list[Token]:
        end = self._file(source)
        return [*self.output, end]

    def _file(self, source: Source) -> Token:
        pending = tokenise(source, self.bytes_read, self.tokens_read, self.warnings)[::-1]
        self.bytes_read += len(source.text)
        self.tokens_read += len(pending)
        self.reading.append(_Reading(source))
        while (token := pending.pop()).kind != "end":
            if token.kind == "name":
                if token.text == "_Pragma":
                    self._pragma_operator(token, pending)
                elif not self.expander.expand(token, pending):
                    self.output.append(token)
            elif token.text != "#" or not token.starts_line:
                self.output.append(token)
            else:
                self._obey(pending)
        if unclosed := self.reading.pop().conditions:
            raise error("directive", unclosed[-1].directive.span, "this condition has no #endif")
        return token

    def _obey(self, pending: list[Token]) -> None:
        """Carry out the directive whose `#` has just been taken."""
        file, line = self.reading[-1], _rest_of_line(pending)
        if line and line[0].text in ("if", "ifdef", "ifndef", "elif", "else", "endif"):
            if not self._conditional(line[0], line[1:], file.conditions):
                _skip_branch(pending)
        elif line:
            self._directive(line[0], line[1:])
        if file.renumbered:
            _renumber(pending, file.renumbered)

    def _conditional(self, name: Token, line: list[Token], stack: list[_Condition]) -> bool:
        """Return whether the lines that follow are kept."""
        if name.text.startswith("if"):
            stack.append(_Condition(name, taken=False))
        elif not stack:
            raise error("directive", name.span, f"#{name.text} without #if")
        if name.text == "endif":
            stack.pop()
            return True
        condition = stack[-1]
        if condition.seen_else:
            raise error("directive", name.span, f"#{name.text} after #else")
        condition.seen_else = name.text == "else"
        if condition.taken:
            return False
        if name.text in ("ifdef", "ifndef"):
            condition.taken = self.expander.is_defined(_macro_name(name, line)) == (name.text == "ifdef")
        else:
            condition.taken = name.text == "else" or conditions.holds(name, self._expand_condition(line))
        return condition.taken

    def _expand_condition(self, line: list[Token]) -> list[Token]:
        pending, done = line[::-1], []
        while pending:
            token = pending.pop()
            if token.text == "defined":
                bracketed = len(pending) > 2 and (pending[-1].text, pending[-3].text) == ("(", ")")
                operand = [pending.pop() for _ in range(3)][1:] if bracketed else pending[-1:]
                is_defined = self.expander.is_defined(_macro_name(token, operand))
                if not bracketed:
                    pending.pop()
                done.append(Token("number", str(int(is_defined)), token.span))
            elif token.kind != "name" or not self.expander.expand(token, pending):
                done.append(token)
        return done

    def _directive(self, name: Token, line: list[Token]) -> None:
        match name.text:
            case "define":
                macro = parse_definition(name, line)
                if self.macros.get(macro.name, macro).spelling() != macro.spelling():
                    self._warn("macro-redefined", line[0].span, f"macro '{macro.name}' is redefined")
                self.macros[macro.name] = macro
            case "undef":
                self.macros.pop(_macro_name(name, line), None)
            case "include":
                self._include(name, line)
            case "pragma":
                self._pragma(name, line)
            case "ident" | "sccs":
                pass  # These leave a comment in an object file.
            case "error":
                raise error("error-directive", name.span, _spell(line) or "#error")
            case "warning":
                self._warn("warning-directive", name.span, _spell(line))
            case "line":
                self._line(name, self.expander.expand_all(line), (line or [name])[-1].span)
            case _ if name.kind == "number":
                self._line(name, [name, *line[:1]], name.span)
            case _:
                raise error("directive", name.span, f"unknown directive '#{name.text}'")

    def _line(self, directive: Token, line: list[Token], end: Span) -> None:
        kinds = [token.kind for token in line[:2]]
        if kinds not in (["number"], ["number", "string"]) or not re.fullmatch("[0-9]{1,10}", line[0].text):
            raise error("directive", directive.span, "#line takes a line's number, and perhaps a file's name in quotes")
        name = literals.string(line[1]).decode(errors="replace") if line[1:] else end.source.name
        first_line = end.source.first_line + int(line[0].text) - end.line - 1
        self.reading[-1].renumbered = self.reading[-1].source.renumbered(name, first_line)

    def _answer(self, question: Token, subject: list[Token]) -> bool:
        """As in Clang, only the name of an attribute may come from a macro."""
        is_expanded = question.text == "__has_attribute"
        return QUESTIONS[question.text](_spell(self.expander.expand_all(subject) if is_expanded else subject))

    def _has_include(self, question: Token, line: list[Token]) -> bool:
        return self._find(self._file_name(question, line)) is not None

    def _file_name(self, directive: Token, line: list[Token]) -> str:
        """Return it with its quotes or angle brackets."""
        spelt = _spell(self.expander.expand_all(line) if line and line[0].kind == "name" else line)
        if spelt[:1] + spelt[-1:] not in ('""', "<>") or len(spelt) < 3 or "\0" in spelt:
            after = "#include" if directive.text == "include" else directive.text
            raise error("include", (line or [directive])[0].span, f'expected "FILE" or <FILE> after {after}')
        return spelt

    def _find(self, spelt: str) -> str | None:
        beside = [os.path.dirname(self.reading[-1].source.name)] if spelt[0] == '"' else []
        paths = (os.path.join(folder, spelt[1:-1]) for folder in [*beside, *self.options.include_folders])
        return next((path for path in paths if self.files[path]), None)

    def _include(self, directive: Token, line: list[Token]) -> None:
        span, spelt = (line or [directive])[0].span, self._file_name(directive, line)
        self.includes += 1
        if len(self.reading) > limits.INCLUDE_DEPTH or self.includes > limits.INCLUDES:
            message = f"#include is nested over {limits.INCLUDE_DEPTH} deep or used over {limits.INCLUDES:,} times"
            raise error("limit", span, message, "does a file include itself?")
        if (path := self._find(spelt)) is None:
            hint = "name its folder with -I"
            if re.fullmatch(r"<(std\w+|math|float|limits|string)\.h>", spelt):
                hint = "OpenCL C has its types and functions built in, with no C headers"
            raise error("include", span, f"'{spelt[1:-1]}' was not found", hint)
        if isinstance(source := self.files[path], OSError):
            raise error("include", span, f"cannot read '{path}': {source.strerror}")
        if source and os.path.realpath(path) not in self.once:
            self._file(source)

    def _pragma_operator(self, keyword: Token, pending: list[Token]) -> None:
        tokens: list[Token] = []
        while len(tokens) < 3 and pending[-1].kind != "end":
            token = pending.pop()
            if token.kind != "name" or not self.expander.expand(token, pending):
                tokens.append(token)
        if [token.text if token.kind != "string" else "" for token in tokens] != ["(", "", ")"]:
            raise error("directive", keyword.span, "_Pragma takes one string in brackets")
        self._pragma(keyword, tokenise(Source("<pragma>", literals.string(tokens[1]).decode("latin-1")))[:-1])

    def _pragma(self, directive: Token, line: list[Token]) -> None:
        match [token.text for token in line]:
            case ["once"]:
                self.once.add(os.path.realpath(self.reading[-1].source.name))
            case ["OPENCL" | "STDC", "FP_CONTRACT", state]:
                self.output.append(Token("contract", f"#{state}", directive.span))
            case ["OPENCL", "EXTENSION", name, ":", "enable"] if name not in (*LANGUAGE_EXTENSIONS, "all"):
                self._warn("unknown-extension", directive.span, f"the extension '{name}' is not supported")
            case ["push_macro", "(", name, ")"]:
                self.pushed.setdefault(name, []).append(self.macros.get(name[1:-1]))
            case ["pop_macro", "(", name, ")"] if self.pushed.get(name):
                self.macros.pop(name[1:-1], None)
                if macro := self.pushed[name].pop():
                    self.macros[macro.name] = macro
            case ["pack", "(", *_, ")"]:
                self._pack(directive, [token.text for token in self.expander.expand_all(line[2:-1])][::2])

    def _pack(self, directive: Token, words: list[str]) -> None:
        match words:
            case ["push", *words]:
                self.packings.append(self.packings[-1])
            case ["pop", *words]:
                self.packings = self.packings[:-1] or [0]
            case []:
                words = ["0"]
        if words and words not in (["0"], ["1"], ["2"], ["4"], ["8"], ["16"]):
            raise error("directive", directive.span, "#pragma pack takes 'push' or 'pop', and 1, 2, 4, 8 or 16")
        self.packings[-1] = int(words[0]) if words else self.packings[-1]
        self.output.append(Token("pack", f"#{self.packings[-1]}", directive.span))

    def _warn(self, code: str, span: Span, message: str) -> None:
        self.warnings.append(Diagnostic("warning", code, span, message))


def _macro_name(directive: Token, line: list[Token]) -> str:
    if not line or line[0].kind != "name":
        raise error("directive", directive.span, f"'{directive.text}' needs a macro's name")
    return line[0].text


def _spell(line: list[Token]) -> str:
    return "".join(" " * token.spaced + token.text for token in line).strip()


def _skip_branch(pending: list[Token]) -> None:
    """Drop tokens up to the `#elif`, `#else` or `#endif` that ends a branch."""
    depth = 0
    while (token := pending[-1]).kind != "end":
        if token.text == "#" and token.starts_line and not pending[-2].starts_line:
            name = pending[-2].text
            if not depth and name in ("elif", "else", "endif"):
                return
            depth += (name in ("if", "ifdef", "ifndef")) - (name == "endif")
        pending.pop()


def _renumber(pending: list[Token], source: Source) -> None:
    """Move tokens to the lines that `#line` gives them, through the next directive, which may change that."""
    in_directive = False
    for token in reversed(pending):
        if token.starts_line and in_directive:
            return
        in_directive |= token.starts_line and token.text == "#"
        line = token.span.line - token.span.source.first_line + source.first_line
        token.span = token.span._replace(source=source, line=line)
