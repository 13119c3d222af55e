"""A profile as HTML: the source beside a histogram of the bits used on each line, and a plot of each output's error."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from .explanation import source_line
from .pages import as_text, page, resource
from .profile import HEADINGS, LineProfile, Profile, cells_of
from .profile_details import Trace

_CONTEXT = 3  # Lines of source shown around each that has code.
_BARS, _BAR_WIDTH, _BAR_HEIGHT = 36, 4, 18
_PLOT_LEFT, _PLOT_WIDTH, _PLOT_TOP, _PLOT_HEIGHT = 70, 820, 10, 150
_KEY = (
    "Each bar counts the line's results that need so many bits, with the most on the right. The upright line is the"
    " width of the format, and results beyond it were clamped or wrapped."
)


def write_page(profile: Profile) -> str:
    style = ":root { color-scheme: light dark; } body { margin: 14px; }\n" + resource("profile.css")
    return page(f"Profile of {profile.name}", style, _body(profile))


def write_fragment(profile: Profile) -> str:
    return "\n".join([f"<style>{resource('profile.css')}</style>", *_body(profile)])


def _body(profile: Profile) -> Iterator[str]:
    # The last two classes keep a notebook from reading dollar signs in the source as mathematics.
    yield f'<div class="lanecast-profile tex2jax_ignore mathjax_ignore"><h1>Profile of {as_text(profile.name)}</h1>'
    yield from (f"<p>{as_text(sentence)}</p>" for sentence in profile.summary())
    for file, lines in profile.files.items():
        yield from (f'<h2>{as_text(file)}</h2><div class="wide"><table>', *_rows(lines), "</table></div>")
    yield f'<p class="key">{_KEY}</p>'
    for name, trace in profile._details.traces.items():
        unit = "" if trace.is_of_floats else ", in steps of its last bit"
        yield from (f"<h2>The error of {as_text(name)}{unit}</h2>", *_plot(trace))
    yield "</div>"


def _rows(lines: dict[int, LineProfile]) -> Iterator[str]:
    first, *others, _ = (f"<th>{heading}</th>" for heading in HEADINGS)
    yield f'<tr>{first}<th class="source">source</th><th>bits used</th>{"".join(others)}</tr>'
    sources = {number + step: line.source for number, line in lines.items() for step in range(-_CONTEXT, _CONTEXT + 1)}
    shown = {n: source for n, source in sources.items() if 0 <= n - source.first_line < len(source.lines) or n in lines}
    for number, source in sorted(shown.items()):
        if number - 1 not in shown and number > min(shown):
            yield '<tr><td></td><td class="source">...</td></tr>'
        line = lines.get(number)
        cells = [_histogram(line), *map(as_text, cells_of(line)[1:])] if line else []
        yield '<tr class="clips">' if line and (line.saturations or line.overflows) else "<tr>"
        yield f'<td>{number}</td><td class="source">{as_text(line.text if line else source_line(source, number))}</td>'
        yield "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _histogram(line: LineProfile) -> str:
    """Heights go by the square root, so that a rare value shows. The first bar has all the smaller values too."""
    if not (counts := line.histogram):
        return ""
    limit = min((scale.bits for scale in line._tally.results if scale.range), default=None)
    last = max(*counts, limit or 0)
    is_float = any(scale.is_float for scale in line._tally.results)
    first, bars = last - _BARS + 1 if is_float else 0, Counter[int]()
    width = min(_BAR_WIDTH, _BARS * _BAR_WIDTH / (last - first + 2))
    for bits, count in counts.items():
        bars[max(bits, first)] += count
    parts = []
    for bits, count in bars.items():
        height = max(_BAR_HEIGHT * (count / max(bars.values())) ** 0.5, 1.5)
        over = ' class="over"' * (limit is not None and bits > limit)
        corner = f'x="{(bits - first) * width:.1f}" y="{_BAR_HEIGHT - height:.1f}"'
        box = f'{corner} width="{0.75 * width:.1f}" height="{height:.1f}"'
        parts.append(f"<rect {box}{over}><title>{bits} bits: {count:,}</title></rect>")
    if limit is not None:
        x = round((limit + 0.875 - first) * width, 1)
        parts.append(f'<line x1="{x}" x2="{x}" y1="0" y2="{_BAR_HEIGHT}"></line>')
    return f'<svg width="{_BARS * _BAR_WIDTH}" height="{_BAR_HEIGHT}">{"".join(parts)}</svg>'


def _plot(trace: Trace) -> Iterator[str]:
    ends = np.nan_to_num(trace.ends[::-1].astype(float), posinf=0, neginf=0)
    reach, right, bottom = np.abs(ends).max() or 1, _PLOT_LEFT + _PLOT_WIDTH, _PLOT_TOP + _PLOT_HEIGHT
    xs = np.linspace(_PLOT_LEFT, right, ends.shape[1] + 1).repeat(2)[1:-1]
    tops, bottoms = _PLOT_TOP + _PLOT_HEIGHT * (1 - ends.repeat(2, axis=1) / reach) / 2
    outline = zip([*xs, *xs[::-1]], [*tops, *bottoms[::-1]], strict=True)
    yield f'<svg class="plot" viewBox="0 0 {right + 10} {bottom + 24}" role="img" aria-label="The errors">'
    for share, value in (0, reach), (0.5, 0), (1, -reach):
        y = _PLOT_TOP + _PLOT_HEIGHT * share
        yield f'<line x1="{_PLOT_LEFT}" x2="{right}" y1="{y}" y2="{y}" stroke-opacity="0.4"></line>'
        yield f'<text x="{_PLOT_LEFT - 6}" y="{y + 4}" text-anchor="end">{value:.3g}</text>'
    yield f'<polygon points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in outline)}"></polygon>'
    yield f'<text x="{_PLOT_LEFT}" y="{bottom + 18}">element 0</text>'
    yield f'<text x="{right}" y="{bottom + 18}" text-anchor="end">{trace.elements - 1:,}</text></svg>'
