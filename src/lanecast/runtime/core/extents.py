"""Which bytes to set aside when arguments are copied to another machine's memory."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

Array = np.ndarray[Any, Any]


def extents_of(arrays: dict[int, Array], keep_distances: bool) -> dict[int, tuple[int, int]]:
    """Return the first address of each array, and the one after its last.

    With `keep_distances`, views of one array all get the stretch that covers them, and so stay equally far apart.
    """
    keys = {index: id(_owner(array)) if keep_distances else index for index, array in arrays.items()}
    stretches: dict[int, tuple[int, int]] = {}
    for index, array in arrays.items():
        ends = *byte_bounds(array), *stretches.get(keys[index], ())
        stretches[keys[index]] = min(ends), max(ends)
    return {index: stretches[key] for index, key in keys.items()}


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
