"""`kernel.profile`: what each line's arithmetic did, and how much noise it left in the outputs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ..diagnostics import ArgumentValueError, Source
from ..frontend.noting import taking_notes
from ..frontend.python import types
from ..ir.notes import Scale
from ..ir.numbers import real_value
from ..lazy import cached_property, lock
from ..passes.profile.notes import Line
from ..runtime.core.compiled import compiling
from ..runtime.core.definition import Definition
from ..runtime.cpu.profiler import Profiler, Recording, Tally
from .explanation import printable, source_line
from .kernel import Kernel
from .profile_details import Details

_BITS_FOR_A_FLOAT = 16
_fixed = cache(types.fixed)
HEADINGS = "line", "count", "saturations", "overflows", "low", "high", "headroom", "fits", "noise", "source"


def _bits_needed(ends: tuple[float, float], signed: bool) -> int:
    """Return the bits of the shortest integer that holds two values. For fractions it may be 0 or less."""
    low, high = ends
    if isinstance(low, int) and isinstance(high, int):
        return max(high, ~low, 0).bit_length() + (signed or low < 0)
    sizes = [high] * (high > 0) + [math.nextafter(low, 0)] * (low < 0)
    return max([math.frexp(size)[1] for size in sizes], default=0) + (signed or low < 0)


def _headroom(scale: Scale, ends: tuple[float, float]) -> int | None:
    """No number of bits lets an unsigned format hold a negative value."""
    if scale.is_float or not scale.bits:
        return None
    spare = scale.bits - _bits_needed(ends, scale.signed)
    return min(spare, -1) if ends[0] < 0 and not scale.signed else spare


@dataclass(repr=False)
class LineProfile:
    """What one line did. docs/profile.md describes each attribute."""

    _report: Profile = field(compare=False)
    _line: Line
    _tally: Tally

    file = property(lambda self: self._line.file)
    number = property(lambda self: self._line.number)
    count = property(lambda self: self._tally.count)
    saturations = property(lambda self: self._tally.saturations)
    overflows = property(lambda self: self._tally.overflows)
    low = property(lambda self: min(self._values(0), default=None))
    high = property(lambda self: max(self._values(1), default=None))

    def _values(self, end: int) -> Iterator[Any]:
        for scale, ends in self._tally.results.items():
            raw = ends[end]
            if scale.is_float or not math.isfinite(raw):
                yield raw
            else:
                yield real_value(int(raw), scale.frac) if scale.is_fixed else int(raw)

    @property
    def source(self) -> Source:
        return self._report._sources[self._line]

    @property
    def text(self) -> str:
        return source_line(self.source, self.number)

    @cached_property
    def _finite(self) -> list[tuple[Scale, tuple[float, float], int | None]]:
        """Each pair of extremes, with the bits that it leaves to spare."""
        pairs = *self._tally.results.items(), *self._tally.clipped.items()
        return [(x, ends, _headroom(x, ends)) for x, ends in pairs if math.isfinite(ends[0]) and math.isfinite(ends[1])]

    @property
    def headroom(self) -> int | None:
        return min([spare for _, _, spare in self._finite if spare is not None], default=None)

    @cached_property
    def _deciding(self) -> tuple[Scale, tuple[float, float]] | None:
        """The values for which a format is named: the largest, among any that did not fit."""
        unfit = [(scale, ends) for scale, ends, spare in self._finite if spare and spare < 0]
        found = unfit or [(scale, ends) for scale, ends, _ in self._finite if any(ends)]
        return max(found, key=lambda pair: _bits_needed(pair[1], True) - pair[0].frac, default=None)

    @property
    def format(self) -> Any:
        if not self._deciding:
            return None
        scale, ends = self._deciding
        signed = scale.signed or ends[0] < 0
        needed = _bits_needed(ends, signed)
        if not (scale.is_fixed or scale.is_float):
            bits, frac = max(needed, 2), 0
        else:
            bits = _BITS_FOR_A_FLOAT if scale.is_float else scale.bits
            frac = scale.frac + bits - needed
        return _fixed(bits, frac, signed) if bits <= 64 and abs(frac) <= types.FARTHEST_POINT else None

    @property
    def histogram(self) -> dict[int, int]:
        return dict(sorted(self._report._details.histograms.get(self._line, {}).items()))

    @property
    def noise(self) -> float:
        return self._report._shares.get(self._line, 0.0)

    def __repr__(self) -> str:
        names = ("count", "saturations", "overflows", "low", "high", "headroom", "format")
        return f"<line {self.number}: {', '.join(f'{name}={getattr(self, name)!r}' for name in names)}>"


class Profile:
    """`lines` has the lines of the kernel's own file by their numbers, and `files` those of every file."""

    def __init__(self, name: str, file: str, sources: dict[Line, Source], details: Details) -> None:
        self.name, self.file, self._sources, self._details = name, file, sources, details

    @property
    def files(self) -> dict[str, dict[int, LineProfile]]:
        found: dict[str, dict[int, LineProfile]] = {self.file: {}}
        for line, tally in sorted(self._details.tallies.items()):
            found.setdefault(line.file, {})[line.number] = LineProfile(self, line, tally)
        return found

    @property
    def lines(self) -> dict[int, LineProfile]:
        return self.files[self.file]

    @property
    def snr(self) -> dict[str, float]:
        return dict(self._details.ratios)

    @cached_property
    def _shares(self) -> dict[Line, float]:
        """An output's noise counts in proportion to its signal, so that its scale does not matter."""
        weights = defaultdict[Line, float](float)
        for (line, name), noise in self._details.noises.items():
            weights[line] += noise / (float(self._details.powers[name][0]) or 1)
        return {line: weight / sum(weights.values()) for line, weight in weights.items() if weight}

    @property
    def noisiest(self) -> list[LineProfile]:
        """The lines that add noise to the outputs, the worst first."""
        shares, tallies = self._shares, self._details.tallies
        return [LineProfile(self, line, tallies[line]) for line in sorted(shares, key=lambda x: -shares[x])]

    def __add__(self, other: Profile) -> Profile:
        if not isinstance(other, Profile):
            return NotImplemented
        shared = self._sources.keys() & other._sources.keys()
        is_edited = any(self._sources[line].text != other._sources[line].text for line in shared)
        if (self.name, self.file) != (other.name, other.file) or is_edited:
            raise ArgumentValueError(f"the profiles of '{self.name}' and '{other.name}' are of different kernels")
        return Profile(self.name, self.file, self._sources | other._sources, self._details + other._details)

    def __radd__(self, other: int) -> Profile:
        """Lets `sum` start from its 0."""
        return self if isinstance(other, int) and not other else NotImplemented

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [HEADINGS]
        for file, lines in (files := self.files).items():
            rows += [(printable(file),)] if len(files) > 1 else []
            rows += [(*cells_of(line), printable(line.text.strip())) for line in lines.values()]
        widths = [max(map(len, column)) for column in zip(*[row for row in rows if row[1:]], strict=True)]
        table = ["  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in rows]
        return "\n".join([*table, *self.summary()])

    __repr__ = __str__

    def summary(self) -> Iterator[str]:
        for name, ratio in self.snr.items():
            yield f"{name}: " + ("no noise" if ratio == math.inf else f"signal to noise {ratio:.1f} dB")
        if worst := [line for line in self.noisiest[:3] if line.noise >= 0.005]:
            yield f"most noise: {', '.join(map(self._blame, worst))}"

    def _blame(self, line: LineProfile) -> str:
        return f"{'line ' if line.file == self.file else f'{printable(line.file)}:'}{line.number} ({line.noise:.0%})"

    def html(self) -> str:
        """Return a page that needs no other file."""
        with lock:
            from .profile_page import write_page

        return write_page(self)

    def _repr_html_(self) -> str:
        with lock:
            from .profile_page import write_fragment

        return write_fragment(self)


def _new_profiler(kernel: Kernel, form: Any, definition: Definition, exceeded: int) -> Profiler:
    with compiling(), taking_notes():
        noted, size_limit = kernel._with(kernel.target, kernel._recipe)._limited(form, exceeded)
        built = noted.build()
    kernel._profiler = Profiler(definition, built, size_limit)
    return kernel._profiler


def take_profile(kernel: Kernel, range_: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Profile:
    """The launch itself is an ordinary one, so its results and its errors are too."""
    form, definition, grid, plain = kernel._on_the_host(range_, arguments, keywords)
    profiler = kernel._profiler
    if not profiler or profiler.definition.key != definition.key:
        profiler = _new_profiler(kernel, form, definition, 0)
    recording = Recording(profiler, grid, plain)
    kernel[range_](*arguments, **keywords)
    while not recording.take_tallies():
        profiler = _new_profiler(kernel, form, definition, profiler.size_limit)
        recording = Recording(profiler, grid, recording.arguments)
    file = profiler.kernel.function.span.source.name
    return Profile(kernel.name, file, profiler.sources, Details(recording))


def cells_of(line: LineProfile) -> list[str]:
    """Return a row of the table, up to the source."""
    tally, noise = line._tally, line.noise
    counts = [f"{count:,}" if count else "" for count in (tally.saturations, tally.overflows)]
    values = _cells_of_values(line) if tally.results or tally.clipped else [""] * 4
    return [str(line.number), f"{tally.count:,}", *counts, *values, f"{noise:.0%}" if noise else ""]


def _cells_of_values(line: LineProfile) -> list[str]:
    ends = ["" if x is None else f"{x:,}" if isinstance(x, int) else f"{float(x):.6g}" for x in (line.low, line.high)]
    headroom, fits, deciding = line.headroom, line.format, line._deciding
    is_plain = fits and deciding and not (deciding[0].is_fixed or deciding[0].is_float)
    format = f"{fits.bits} bits" if is_plain else str(fits.number_type) if fits else ""
    return [*ends, "" if headroom is None else str(headroom), format]
