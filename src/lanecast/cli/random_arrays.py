"""The arrays that `random:SHAPE` makes."""

import zlib
from typing import Any

import numpy as np

from ..ir import Range
from .files import Array


def random_array(name: str, shape: tuple[int, ...], dtype: np.dtype[Any], values: Range | None) -> Array:
    """Integers cover their type, and floats -1 to 1. The parameter's name is the seed, so two parameters differ.

    `values` is the range of the integers, for a format that has fewer bits than its dtype.
    """
    generator = np.random.default_rng(zlib.crc32(name.encode()))
    array = np.zeros(shape, dtype)
    _fill(generator, array, values)
    return array


def _fill(generator: np.random.Generator, array: Array, values: Range | None = None) -> None:
    dtype = array.dtype
    if dtype.names:
        for field in dtype.names:
            _fill(generator, array[field])
    elif dtype.kind == "b":
        array[...] = generator.integers(0, 2, array.shape, bool)
    elif dtype.kind in "iu":
        low, high = values or (np.iinfo(dtype).min, np.iinfo(dtype).max)
        array[...] = generator.integers(low, high, array.shape, dtype.type, endpoint=True)
    elif "int4" in dtype.name:
        array[...] = generator.integers(0, 16, array.shape) - 8 * (dtype.name == "int4")
    else:
        array[...] = generator.uniform(0 if dtype.name.endswith("e8m0fnu") else -1, 1, array.shape)
