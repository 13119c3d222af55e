"""Dask's and xarray's arrays, which wrap others. Their libraries are asked to call us on what is inside."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..diagnostics import ArgumentTypeError
from .array_kinds import instances

OnArrays = Callable[[tuple[Any, ...]], Any]
_LANE = "lane"  # The name of the axis that a vector result adds.


def labelled(operands: Sequence[Any]) -> list[Any]:
    return instances(operands, "xarray", "DataArray") + instances(operands, "xarray", "Variable")


def is_wrapped(operands: Sequence[Any]) -> bool:
    return bool(labelled(operands) or instances(operands, "dask.array", "Array"))


def _with_numbers(function: OnArrays, numbers: dict[int, Any], *arrays: Any) -> Any:
    operands = list(arrays)
    for index, number in numbers.items():
        operands.insert(index, number)
    return function(tuple(operands))


def on_arrays_alone(function: OnArrays, operands: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
    """Return a function of just the arrays, and those. Dask would turn a Python number into a 64-bit array."""
    operands = [np.asarray(x) if isinstance(x, list | tuple) else x for x in operands]
    numbers = {index: x for index, x in enumerate(operands) if not hasattr(x, "shape")}
    return partial(_with_numbers, function, numbers), [x for x in operands if hasattr(x, "shape")]


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def map_wrapped(name: str, function: OnArrays, operands: Sequence[Any], out: Any) -> Any:
    """Dask's result is lazy, and xarray's has the operands' labels."""
    if out is not None:
        raise ArgumentTypeError(f"{name}: out= cannot go with Dask's or xarray's arrays: assign the result")
    call, arrays = on_arrays_alone(function, operands)
    samples = as_tuple(call(*(np.empty(0, array.dtype) for array in arrays)))
    added = [[f"{_LANE}{index or ''}"] * (sample.ndim - 1) for index, sample in enumerate(samples)]
    if labelled(arrays):
        xarray = sys.modules["xarray"]
        join = xarray.get_options()["arithmetic_join"]
        return xarray.apply_ufunc(call, *arrays, output_core_dims=added, join=join, dask="allowed")
    signature = ",".join(["()"] * len(arrays)) + "->" + ",".join(f"({''.join(axes)})" for axes in added)
    sizes = {axis: sample.shape[-1] for axes, sample in zip(added, samples, strict=True) for axis in axes}
    metas = samples if samples[1:] else samples[0]
    dask = sys.modules["dask.array"]
    return dask.apply_gufunc(call, signature, *arrays, meta=metas, output_sizes=sizes, allow_rechunk=True)
