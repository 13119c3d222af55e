"""Which bytes to set aside when an argument is copied to another machine's memory."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds


def extent_of(array: np.ndarray[Any, Any], with_owner: bool) -> tuple[int, int]:
    """Return the first address of an array, and the one after its last.

    `with_owner` widens that to all of the array that it is a view of, so that two views stay as far apart as they are.
    """
    while with_owner and isinstance(array.base, np.ndarray):
        array = array.base
    return byte_bounds(array)
