"""Explanations as one HTML page that needs no other file: source, IR and assembly side by side."""

from collections.abc import Iterator, Sequence

from .explanation import Explanation, Line, Listing, source_line
from .pages import as_text, page, resource

_CONTEXT = 3  # Lines of source shown around each that has code.


def write_page(explanations: Sequence[Explanation]) -> str:
    title = ", ".join(each.title.partition(":")[0] for each in explanations)
    body = (part for index, explanation in enumerate(explanations) for part in _section(index, explanation))
    return page(title, resource("explanation.css"), body, resource("explanation.js"))


def _section(index: int, explanation: Explanation) -> Iterator[str]:
    numbers = {line: number for number, line in enumerate(explanation.lines)}
    *stages, (last, assembly) = explanation.listings.items()
    yield f"<section><header><h1>{as_text(explanation.title)}</h1>"
    yield from (f"<p>{as_text(text)}</p>" for text in explanation.summary)
    yield '</header><div class="columns"><div class="column"><h2>Source <small>Click a line to follow it</small></h2>'
    yield from ('<div class="pane source">', *_source(numbers), '</div></div><div class="column"><h2>')
    for position, (name, _) in enumerate(stages):
        checked = " checked" * (position == len(stages) - 1)
        yield f'<label><input type="radio" name="stage{index}" value="{position}"{checked}>{name}</label>'
    yield "</h2>"
    for position, (_, listing) in enumerate(stages):
        yield f'<div class="pane" data-stage="{position}"{" hidden" * (position < len(stages) - 1)}>'
        yield from (*_rows(listing, numbers), "</div>")
    yield f'</div><div class="column"><h2>{last}</h2><div class="pane">'
    yield from (*_rows(assembly, numbers), "</div></div></div></section>")


def _row(text: str, gutter: object = "", number: int | None = None, more: str = "") -> str:
    """Rows that come from one line share its number, and a colour."""
    linked = "" if number is None else f' data-line="{number}" style="--hue:{(210 + 137 * number) % 360}"'
    return f'<div class="row"{linked}{more}><i>{gutter}</i><code>{as_text(text)}</code></div>'


def _rows(listing: Listing, numbers: dict[Line, int]) -> Iterator[str]:
    for (line, is_vector), text in listing:
        yield _row(text, line.number, numbers[line], " data-vector" * is_vector) if line in numbers else _row(text)


def _source(numbers: dict[Line, int]) -> Iterator[str]:
    for name in dict.fromkeys(line.source.name for line in numbers):
        own = {line.number: line for line in numbers if line.source.name == name}
        near = {number + step: line.source for number, line in own.items() for step in range(-_CONTEXT, _CONTEXT + 1)}
        shown = {n: source for n, source in near.items() if 0 <= n - source.first_line < len(source.lines) or n in own}
        yield f"<h3>{as_text(name)}</h3>"
        for number, source in sorted(shown.items()):
            if number - 1 not in shown and number > source.first_line:
                yield _row("...")
            if not (line := own.get(number)):
                yield _row(source_line(source, number), number)
                continue
            yield _row(source_line(line.source, number), number, numbers[line], ' tabindex="0"')
            yield "<dl>"
            for heading, texts in line.facts.items():
                yield f'<dt class="{heading}">{heading}</dt><dd>{"<br>".join(map(as_text, texts))}</dd>'
            yield "</dl>"
