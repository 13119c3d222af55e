"""Source text to preprocessing tokens, each with its place in the file as saved."""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate

from ...diagnostics import Diagnostic, Source, Span, error, limits

_TOKEN = re.compile(
    r"""(?P<blank>(?:[^\S\n]+|//[^\n]*|/\*.*?\*/)*+)
    (?: (?P<char>L?'(?:[^'\\\n]|\\[^\n])++')
      | (?P<name>(?:[^\W\d]|\$)[\w$]*)
      | (?P<newline>\n)
      | (?P<number>\.?[0-9](?:[eEpP][+-]|[\w.])*+)
      | (?P<unclosed>/\*)
      | (?P<digraph>%:%:|%:|<:|:>|<%|%>)
      | (?P<symbol><<=|>>=|\.\.\.|->|\+\+|--|<<|>>|&&|\|\||\#\#|[-+*/%&|^<>=!]=|[-+*/%&|^<>=!~?:;,.(){}\[\]\#])
      | (?P<string>"(?:[^"\\\n]|\\[^\n])*+")
      | (?P<stray>.)
      | (?P<end>\Z) )""",
    re.VERBOSE | re.DOTALL,
)
_DIGRAPHS = {"%:%:": "##", "%:": "#", "<:": "[", ":>": "]", "<%": "{", "%>": "}"}
_TRIGRAPH = re.compile(r"\?\?([=/'()!<>-])")
_TRIGRAPHS = dict(zip("=/'()!<>-", "#\\^[]|{}~", strict=True))
_SPLICE = re.compile(r"\\[ \t]*\n")
_COMMENT = re.compile(r"/\*.*?\*/|(//).*", re.DOTALL)
_NO_MACROS: frozenset[str] = frozenset()


class Token:
    """`spaced`: white space came before it. `hidden`: the macros that it came from, which it cannot call."""

    __slots__ = ("hidden", "kind", "spaced", "span", "starts_line", "text")

    def __init__(
        self,
        kind: str,
        text: str,
        span: Span,
        spaced: bool = False,
        starts_line: bool = False,
        hidden: frozenset[str] = _NO_MACROS,
    ) -> None:
        self.kind = kind
        self.text = text
        self.span = span
        self.spaced = spaced
        self.starts_line = starts_line
        self.hidden = hidden


def make_source(name: str, text: str) -> Source:
    before, _, after = text.partition("\0")
    if not after.strip("\0 \t\r\n"):  # A host written in C may pass its string's terminator too.
        text = before
    return Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def _swallowing(blank: re.Match[str], joins: list[int]) -> int | None:
    """Return the number of the first join by which a `//` comment in some blank text takes in a line of code."""
    text, (start, end) = blank.string, blank.span("blank")
    for comment in _COMMENT.finditer(text, start, end):
        for number in range(bisect_right(joins, comment.start() + 1), bisect_right(joins, end)) if comment[1] else ():
            line = text[joins[number] : min([end, *joins[number + 1 : number + 2]])].strip()
            if line and not line.startswith("//"):
                return number
    return None


def tokenise(
    source: Source, bytes_read: int = 0, tokens_read: int = 0, warnings: list[Diagnostic] | None = None
) -> list[Token]:
    """Return the tokens, the last of kind `end`. What was read before counts towards the limits."""
    if bytes_read + len(source.text) > limits.SOURCE_BYTES:
        raise error("limit", Span(source, 0, 0), f"the source is over {limits.SOURCE_BYTES >> 20} MiB long")
    # Lines are joined first, so a token may cross a backslash. Lines are counted where they started.
    pieces = _SPLICE.split(_TRIGRAPH.sub(lambda match: _TRIGRAPHS[match[1]], source.text))
    text = "".join(pieces)
    joins = list(accumulate(map(len, pieces[:-1])))
    line_starts = sorted([0, *joins, *(match.end() for match in re.finditer("\n", text))])
    tokens, starts_line = [], True
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup or ""
        if joins and warnings is not None and (swallowing := _swallowing(match, joins)) is not None:
            line = bisect_left(line_starts, joins[swallowing])
            span = Span(source, line, joins[swallowing] - line_starts[line - 1] + 1)
            message = "this backslash makes the next line part of the // comment"
            warnings.append(Diagnostic("warning", "comment", span, message, "remove the backslash, or use /* */"))
        if kind == "newline":
            starts_line = True
            continue
        start, end = match.span(kind)
        line = bisect_right(line_starts, start)
        span = Span(source, line, start - line_starts[line - 1] + 1, end - start)
        if kind == "unclosed":
            raise error("syntax", span, "this comment never ends", "close it with */")
        spaced = starts_line or start > match.start()
        spelt = _DIGRAPHS[text[start:end]] if kind == "digraph" else text[start:end]
        tokens.append(Token(kind, spelt, span, spaced, starts_line or kind == "end"))
        starts_line = False
        if kind == "end":
            break
        if tokens_read + len(tokens) > limits.SOURCE_TOKENS:
            raise error("limit", span, f"the source has more than {limits.SOURCE_TOKENS:,} tokens")
    return tokens
