"""Where something is in the source, and how a message about it is laid out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ..lazy import cached_property

EXCERPT_WIDTH = 160
MACROS_SHOWN = 6


class Source:
    """A named text. Lines end in a line feed, and are numbered from `first_line`."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.first_line = 1

    def renumbered(self, name: str, first_line: int) -> Source:
        """Return the same text as a `#line` directive presents it."""
        twin = Source(name, self.text)
        twin.first_line, twin.lines = first_line, self.lines
        return twin

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


class Span(NamedTuple):
    """A run of characters on one line. Text from a macro has the span of the macro's use."""

    source: Source
    line: int
    column: int
    length: int = 1
    macro: Expansion | None = None

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    @property
    def whole_line(self) -> tuple[Source, int]:
        """Equal for all the spans of one line."""
        return self.source, self.line

    def excerpt(self) -> list[str]:
        """Return the source line and a caret under the span."""
        index = self.line - self.source.first_line
        if not 0 <= index < len(self.source.lines):
            return []
        first = max(0, self.column - 1 - EXCERPT_WIDTH // 2) if self.column > EXCERPT_WIDTH else 0
        text = self.source.lines[index][first : first + EXCERPT_WIDTH]
        if not text.isprintable():
            text = "".join(c if c.isprintable() or c == "\t" else "?" for c in text)
        start = self.column - 1 - first
        indent = len(text[:start].expandtabs(4))
        underline = "^" + "~" * (min(self.length, len(text) - start) - 1)
        return [f"{self.line:5} | {text.expandtabs(4)}", f"      | {' ' * indent}{underline}"]


class Expansion(NamedTuple):
    """One macro that a token came through: its name, the place in its body, and the macro that used it."""

    name: str
    body: Span
    outer: Expansion | None


NOWHERE = Span(Source("<lanecast>", ""), 0, 0)


@dataclass(frozen=True)
class Diagnostic:
    severity: str
    code: str
    span: Span
    message: str
    hint: str | None = None

    @property
    def file(self) -> str:
        return self.span.source.name

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def column(self) -> int:
        return self.span.column

    def __str__(self) -> str:
        lines = [f"{self.span}: {self.severity}: {self.message} [{self.code}]", *self.span.excerpt()]
        macros, macro = [], self.span.macro
        while macro:
            macros.append(macro)
            macro = macro.outer
        for name, body, _ in reversed(macros[:MACROS_SHOWN]):
            lines += [f"{body}: note: expanded from macro '{name}'", *body.excerpt()]
        if self.hint:
            lines.append(f"      = hint: {self.hint}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<{self.span}: {self.severity}: {self.message} [{self.code}]>"
