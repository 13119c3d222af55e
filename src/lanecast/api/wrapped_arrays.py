"""Dask's and xarray's arrays, which wrap others. Their libraries are asked to call us on what is inside."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..diagnostics import ArgumentValueError
from .array_kinds import instances
from .lines import reduced_axes

if TYPE_CHECKING:
    from .reductions import Reduction

OnArrays = Callable[..., Any]  # Its first argument is the tuple of operands.
_LANE = "lane"  # The name of the axis that a vector result adds.


def _labelled(operands: Sequence[Any]) -> list[Any]:
    return instances(operands, "xarray", "DataArray") + instances(operands, "xarray", "Variable")


def is_wrapped(operands: Sequence[Any]) -> bool:
    return bool(_labelled(operands) or instances(operands, "dask.array", "Array"))


def _with_numbers(function: OnArrays, numbers: dict[int, Any], *arrays: Any) -> Any:
    operands = list(arrays)
    for index, number in numbers.items():
        operands.insert(index, number)
    return function(tuple(operands))


def _on_arrays_alone(function: OnArrays, operands: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
    """Return a function of just the arrays, and those. Dask would turn a Python number into a 64-bit array."""
    operands = [np.asarray(x) if isinstance(x, list | tuple) else x for x in operands]
    numbers = {index: x for index, x in enumerate(operands) if not hasattr(x, "shape")}
    return partial(_with_numbers, function, numbers), [x for x in operands if hasattr(x, "shape")]


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def map_wrapped(function: OnArrays, operands: Sequence[Any]) -> Any:
    """Dask's result is lazy, and xarray's has the operands' labels."""
    call, arrays = _on_arrays_alone(function, operands)
    return _apply(call, arrays, _as_tuple(call(*(np.empty(0, array.dtype) for array in arrays))), [], [])


def _apply(
    call: Callable[..., Any], arrays: Sequence[Any], samples: Sequence[Any], used: list[Any], made: list[Any]
) -> Any:
    """`call` gets the whole of the last axes, which are named in `used`, and its results end in the axes `made`.

    The `samples` are its results for empty arrays.
    """
    lanes = {f"{_LANE}{index or ''}": sample.shape[1:] for index, sample in enumerate(samples)}
    added = [made + [name] * len(shape) for name, shape in lanes.items()]
    if _labelled(arrays):
        xarray = sys.modules["xarray"]
        join, cores = xarray.get_options()["arithmetic_join"], [used] * len(arrays)
        return xarray.apply_ufunc(
            call, *arrays, input_core_dims=cores, output_core_dims=added, join=join, dask="allowed"
        )
    signature = "->".join(",".join(f"({','.join(axes)})" for axes in side) for side in ([used] * len(arrays), added))
    sizes, metas = {name: shape[0] for name, shape in lanes.items() if shape}, samples if samples[1:] else samples[0]
    dask = sys.modules["dask.array"]
    return dask.apply_gufunc(call, signature, *arrays, meta=metas, output_sizes=sizes, allow_rechunk=True)


def _broadcast(title: str, arrays: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Also return the names of the axes. xarray's go by name, and a plain array goes with the last of them."""
    if not (labelled := _labelled(arrays)):
        arrays = sys.modules["dask.array"].broadcast_arrays(*arrays)
        return list(arrays), [f"axis{axis}" for axis in range(arrays[0].ndim)]
    xarray = sys.modules["xarray"]
    aligned = xarray.align(*map(xarray.DataArray, labelled), join=xarray.get_options()["arithmetic_join"])
    wide = dict(zip(map(id, labelled), xarray.broadcast(*aligned), strict=True))
    model = wide[id(labelled[0])]
    try:
        wide |= {id(x): model.copy(data=np.broadcast_to(x, model.shape)) for x in arrays if id(x) not in wide}
    except ValueError as problem:
        raise ArgumentValueError(f"{title}: {problem}") from None
    return [wide[id(array)] for array in arrays], list(model.dims)


def reduce_wrapped(reduction: Reduction, operands: Sequence[Any], axis: Any, keepdims: bool) -> Any:
    """An axis of xarray's may be given by name. Dask joins the chunks along each axis that is reduced."""
    call, arrays = _on_arrays_alone(reduction.samples, operands)
    samples = call(*(np.empty(0, array.dtype) for array in arrays))
    arrays, names = _broadcast(reduction.title, arrays)
    if is_labelled := bool(_labelled(arrays)):
        numbered = [names.index(x) if x in names else x for x in (axis if isinstance(axis, tuple) else [axis])]
        axis = tuple(numbered) if isinstance(axis, tuple) else numbered[0]
    axes = reduced_axes(reduction.title, reduction.name, axis, len(names))
    if reduction.is_scan and len(axes) != 1:
        flat = [type(x)(x.data.reshape(-1)) if is_labelled else x.reshape(-1) for x in arrays]
        return _on_arrays_alone(reduction.apply, operands)[0](*flat)
    used, last = [names[at] for at in axes], tuple(range(-len(axes), 0))
    if not is_labelled:
        arrays = [np.moveaxis(array, axes, last) for array in arrays]
    is_flat = reduction.name.startswith("arg") and len(axes) > 1
    on_last = partial(reduction.apply, axis=None if is_flat else last[0] if len(last) == 1 else last)
    results = _apply(_on_arrays_alone(on_last, operands)[0], arrays, samples, used, used * reduction.is_scan)

    def in_place(result: Any) -> Any:
        if reduction.is_scan:
            return result.transpose(*names, ...) if is_labelled else np.moveaxis(result, len(names) - 1, axes[0])
        if keepdims:
            return result.expand_dims(used, axes) if is_labelled else np.expand_dims(result, tuple(axes))
        return result

    return tuple(map(in_place, results)) if samples[1:] else in_place(results)
