"""Turns PyTorch's tensors into NumPy's arrays and back, and tells PyTorch of writes. It is never imported here."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from ...diagnostics import ArgumentTypeError, ArgumentValueError, CompileError
from ...ir.narrow_formats import OTHER_DTYPES
from ...lazy import ml_dtype
from .arguments import Raw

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


def is_numpys_own(dtype: np.dtype[Any]) -> bool:
    return dtype.isbuiltin != _USER_DEFINED


def as_tensor(result: Any) -> Any:
    """Take an array or a NumPy scalar. PyTorch imports the floats of `ml_dtypes` only as their bits."""
    array, from_numpy = np.asarray(result), sys.modules["torch"].from_numpy
    if is_numpys_own(array.dtype):
        return from_numpy(array)
    return from_numpy(array.view(f"u{array.itemsize}")).view(torch_dtype(array.dtype))


def mark_written(things: Iterable[Any]) -> None:
    """Raise the version of each tensor among them. Autograd then refuses to go on if it had saved the old values."""
    torch: Any = sys.modules.get("torch")
    if tensor_type := getattr(torch, "Tensor", None):
        for thing in things:
            if isinstance(source := thing.source if isinstance(thing, Raw) else thing, tensor_type):
                torch.autograd.graph.increment_version(source)


@contextmanager
def writing(outputs: Iterable[Any]) -> Iterator[None]:
    """Mark the outputs at the end, unless the call was refused. One that faults may have written a part of them."""
    try:
        yield
    except (ArgumentTypeError, ArgumentValueError, CompileError):
        outputs = ()
        raise
    finally:
        mark_written(outputs)
