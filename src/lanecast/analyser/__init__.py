"""Warnings about code that is legal, and almost surely wrong. They come from the IR, so both languages get them.

One place in the source may be compiled many times: once for each call, and for each trip of an unrolled loop. A
warning that says "always" holds for every copy that can be reached.
"""

from collections.abc import Collection, Iterable

from ..diagnostics import Diagnostic
from ..ir import Construct, Kernel, Region
from .constants import check_constant
from .observer import Sighting, observe
from .paths import check_paths


def analyse(
    kernels: Collection[Kernel], initialisers: Region | None = None, functions: Iterable[Construct] = ()
) -> list[Diagnostic]:
    """`initialisers` has the watches of constants outside any kernel's code. No kernel need call the `functions`."""
    places: dict[object, list[Sighting]] = {}
    for kernel in kernels:
        for sighting in observe(kernel):
            places.setdefault(sighting.place, []).append(sighting)
    found = [check_constant(watch, watch.args[0]) for watch in initialisers or ()]
    found += check_paths(functions)
    for sightings in places.values():
        is_always = all(sighting.problem for sighting in sightings)
        found.append(next((x.problem for x in sightings if x.problem and (is_always or x.is_enough)), None))
    return sorted(dict.fromkeys(filter(None, found)), key=lambda warning: (warning.file, warning.line, warning.column))
