"""Between PyTorch's tensors on the CPU and NumPy's arrays. The program must have imported PyTorch."""

import sys
from functools import cache
from typing import Any

import numpy as np

from ...ir.narrow_formats import OTHER_DTYPES
from ...lazy import ml_dtype

_USER_DEFINED = 2  # What `isbuiltin` is for a dtype that is not NumPy's own.


@cache
def numpy_dtype(dtype: Any) -> np.dtype[Any] | None:
    name = str(dtype).removeprefix("torch.")
    return np.dtype(ml_dtype(name)) if name in OTHER_DTYPES else np.dtype(name) if name in np.sctypeDict else None


@cache
def torch_dtype(dtype: np.dtype[Any]) -> Any:
    """A narrow format that PyTorch lacks is held as its bits. So are integers of 4 bits, which it cannot even print."""
    torch = sys.modules["torch"]
    return torch.uint8 if dtype.name.endswith("int4") else getattr(torch, dtype.name, torch.uint8)


def as_tensor(result: Any) -> Any:
    """Take an array or a NumPy scalar. PyTorch imports the floats of `ml_dtypes` only as their bits."""
    array, from_numpy = np.asarray(result), sys.modules["torch"].from_numpy
    if array.dtype.isbuiltin != _USER_DEFINED:
        return from_numpy(array)
    return from_numpy(array.view(f"u{array.itemsize}")).view(torch_dtype(array.dtype))
