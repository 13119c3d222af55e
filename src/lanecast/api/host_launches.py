"""A launch in the form that a profile or the search for races takes. Checking one takes longer than a small kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..frontend.python.types import Typed
from ..ir import Grid
from ..runtime.core.arguments import Local, Plain
from ..runtime.core.definition import Definition

_ARRAY, _BYTE = np.ndarray, np.dtype(np.uint8)


class HostLaunch(NamedTuple):
    form: Any
    definition: Definition
    grid: Grid
    plain: list[Plain]


class Precedent(NamedTuple):
    """A launch without its arrays, which serves for any call that `looks` the same.

    `places` has the index of each array among the arguments, and among the plain ones.
    """

    looks: list[object]
    launch: HostLaunch
    places: list[tuple[int, int]]

    @staticmethod
    def of(looks: list[object], launch: HostLaunch, arguments: Sequence[Any]) -> "Precedent | None":
        given, plain = (
            {index: (x.ctypes.data, x.nbytes) for index, x in enumerate(each) if isinstance(x, np.ndarray)}
            for each in (arguments, launch.plain)
        )
        is_dense = all(arguments[index].flags.c_contiguous for index in given)
        if None in looks or not is_dense or list(given.values()) != list(plain.values()):
            return None
        without_arrays = [0 if index in plain else x for index, x in enumerate(launch.plain)]
        return Precedent(looks, launch._replace(plain=without_arrays), list(zip(given, plain, strict=True)))

    def with_arrays(self, arguments: Sequence[Any]) -> HostLaunch:
        form, definition, grid, (*plain,) = self.launch
        for given, index in self.places:
            plain[index] = arguments[given].ravel().view(_BYTE)
        return HostLaunch(form, definition, grid, plain)


def looks_of(range_: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[object]:
    """Return all that the check of a call depends on. It has None for an argument that is always checked."""
    looks = [(_ARRAY, x.dtype, x.shape, x.strides) if type(x) is _ARRAY else _look(x) for x in arguments]
    return [*looks, repr(range_), repr(keywords) if keywords else ""]


def _look(argument: Any) -> object:
    kind = type(argument)
    if kind is int or kind is Local or isinstance(argument, np.integer):
        return kind, argument
    if isinstance(argument, np.number):
        return kind, argument.tobytes()
    return (kind, repr(argument)) if kind is float or isinstance(argument, Typed) else None
