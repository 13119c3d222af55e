"""Which bytes to set aside when arguments are copied to another machine's memory."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

Array = np.ndarray[Any, Any]
FARTHEST_KIN = 1 << 28  # Bytes.


def is_null(array: Array) -> bool:
    """An empty array stands for a null pointer, unless it is a view, which points to its place in another."""
    return not array.size and array.base is None


def extents_of(
    arrays: dict[int, Array], keep_distances: bool, farthest: int = FARTHEST_KIN
) -> dict[int, tuple[int, int]]:
    """Return the first address of each array, and the one after its last.

    With `keep_distances`, views of one array all get the stretch that covers them, and so stay equally far apart.
    DLPack and buffers do not say what they are views of, so such an array goes with any that is near it.
    """
    extents = {index: byte_bounds(array) for index, array in arrays.items()}
    owners = {index: _owner(array) for index, array in arrays.items()}
    families = {index: {index} for index in arrays}
    for one, other in combinations(arrays, 2) if keep_distances else ():
        gap = max(extents[one][0], extents[other][0]) - min(extents[one][1], extents[other][1])
        is_known = owners[one].flags.owndata and owners[other].flags.owndata
        if owners[one] is owners[other] or (not is_known and gap <= farthest):
            families.update(dict.fromkeys(family := families[one] | families[other], family))
    ends = {index: [end for member in family for end in extents[member]] for index, family in families.items()}
    return {index: (min(each), max(each)) for index, each in ends.items()}


def empty_views(arguments: Sequence[Any], places: dict[int, int]) -> dict[int, int]:
    """Return a place for each empty view, which keeps its distance from any copied array of the same owner."""
    found = {}
    for index, view in enumerate(arguments):
        if isinstance(view, np.ndarray) and not view.size and not is_null(view):
            kin = (
                at + view.ctypes.data - arguments[other].ctypes.data
                for other, at in places.items()
                if _owner(arguments[other]) is _owner(view)
            )
            found[index] = next(kin, 0)
    return found


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
