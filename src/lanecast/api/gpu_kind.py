"""Array functions on a GPU's arrays. NumPy arranges stand-ins for them, and their own library makes the results."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..diagnostics import ArgumentTypeError, ArgumentValueError
from ..runtime.choice import target_for_arrays
from ..runtime.core.device_arrays import StandIns
from ..runtime.core.dtypes import is_number
from ..runtime.core.gpu_arrays import DEFAULT_STREAM, View, view_of
from ..runtime.core.layouts import AnyArray
from ..runtime.core.tensors import torch_dtype
from ..runtime.cuda import devices, driver
from .array_kinds import ArrayKind, instances
from .gpu_repeats import GpuRepeats
from .operation import Operation
from .repeats import Launched

Make = Callable[[], Any]


class OnGpu(ArrayKind):
    """Serves one call. `batches` has the stand-ins of its operands, and then those of each array that it has made."""

    iterator_flags = ()

    def __init__(self, things: Sequence[Any]) -> None:
        self.batches = [first := StandIns(things)]
        self.stand_ins = {id(things[place]): first.arguments[place] for place in first.views}
        self.things = {id(first.arguments[place]): things[place] for place in first.views}
        model = things[min(first.views)]
        self.target, self.library = target_for_arrays("host", [model]) or "", _library_of(model)

    def view(self, thing: Any) -> AnyArray | None:
        array = self.stand_ins.get(id(thing))
        if array is not None and not array.dtype.isnative:
            raise ValueError("an array on a GPU needs native byte order")
        return array

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], like: AnyArray | None = None) -> AnyArray:
        if dtype.names and not isinstance(self.library, _Cupy):
            raise ArgumentTypeError("of the libraries for GPUs, only CuPy can hold a result that is a record")
        shape, dtype = (*shape, *dtype.shape), dtype.base
        order = sorted(range(len(shape)), key=lambda axis: 0 if like is None else -abs(like.strides[axis]))
        self.make = self.library.maker(shape, dtype, order)
        return self._adopt(self.make(), dtype)

    def _adopt(self, thing: Any, dtype: np.dtype[Any]) -> AnyArray:
        view = view_of(thing)
        assert view
        self.batches.append(StandIns([view._replace(dtype=dtype, is_read_only=False)], has_own_pages=True))
        array: AnyArray = self.batches[-1].arguments[0]
        self.things[id(array)] = thing
        return array

    def unharmed(self, value: Any, outputs: Sequence[AnyArray]) -> Any:
        """Return an operand, or a copy of it if results would be written over elements that are still to be read."""
        others = (x for x in outputs if isinstance(value, np.ndarray) and np.may_share_memory(value, x))
        if self.behind(value) is value or all(_is_same(x, value) for x in others):
            return value
        if id(value) not in self.things:
            raise ArgumentValueError("on a GPU, out may overlap an array of vectors only by being that array")
        return self._adopt(self.library.copy(self.things[id(value)]), value.dtype)

    def in_c_order(self, array: AnyArray) -> AnyArray:
        if id(array) in self.things:
            raise ArgumentValueError("on a GPU, an array of vectors must be in C order")
        return super().in_c_order(array)

    def behind(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        first, last = byte_bounds(value)
        for batch in self.batches:
            for place, view in batch.views.items():
                low, high = byte_bounds(whole := batch.arguments[place])
                if low <= first < last <= high and (whole.flags.writeable or not value.flags.writeable):
                    address = view.address + value.ctypes.data - whole.ctypes.data
                    return View(address, value.shape, value.strides, value.dtype, not value.flags.writeable, *view[5:])
        return value

    def remember(self, operation: Operation, key: Any, launched: Launched, things: Sequence[Any]) -> None:
        """A tensor that needs a gradient must be checked at each call, unless it is a `Parameter`."""
        views, has_out = self.batches[0].views, len(things) == len(launched.views)
        guarded = [things[at] for at, view in views.items() if view.is_read_only]
        is_quick = all(views[at].owner is None if at in views else is_number(x) for at, x in enumerate(things))
        has_copies = len(self.batches) > 2 - has_out
        if is_quick and not has_copies and len(instances(guarded, "torch.nn", "Parameter")) == len(guarded):
            wholes = views if has_out else views | {len(things): self.batches[1].views[0]}
            launched = launched._replace(views=list(map(self.behind, launched.views)))
            repeats = operation.gpu_repeats.setdefault(key, GpuRepeats(operation, list(views)))
            repeats.add(things, launched, wholes, None if has_out else self.make)

    def result(self, array: AnyArray) -> Any:
        made = next(batch.arguments[0] for batch in self.batches[1:] if _is_part(array, batch.arguments[0]))
        thing = self.library.finished(self.things[id(made)], made.dtype)
        return thing if thing.shape == array.shape else thing.reshape(array.shape)


def _is_same(output: AnyArray, value: AnyArray) -> bool:
    """`value` may have vectors for its elements, where `output` has an axis of lanes."""
    return byte_bounds(output) == byte_bounds(value) and output.strides[: value.ndim] == value.strides


def _is_part(array: AnyArray, whole: AnyArray) -> bool:
    return array is whole or array.base is whole or bool(np.may_share_memory(array, whole))


def _bits_of(dtype: np.dtype[Any]) -> str:
    """A library that lacks one of the narrow formats gets its bits."""
    return f"uint{8 * dtype.itemsize}"


class _Library:
    """Any library that follows the array API standard. Its stream is not known, so a result is waited for."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def _namespace(self) -> Any:
        if not hasattr(self.model, "__array_namespace__"):
            kind = type(self.model).__name__
            raise ArgumentTypeError(f"lanecast cannot make a new {kind}: pass an out that no operand overlaps")
        return self.model.__array_namespace__()

    def maker(self, shape: tuple[int, ...], dtype: np.dtype[Any], order: list[int]) -> Make:
        """Return what makes a new array. `order` has the axes from the slowest to the fastest, if that can be had."""
        namespace = self._namespace()
        name = dtype.name if dtype.type.__module__ == "numpy" else _bits_of(dtype)
        return partial(namespace.empty, shape, dtype=getattr(namespace, name), device=self.model.device)

    def copy(self, array: Any) -> Any:
        return self._namespace().asarray(array, copy=True)

    def finished(self, array: Any, dtype: np.dtype[Any]) -> Any:
        view = view_of(array)
        assert view
        with devices.device(driver.ordinal_of(view)).current():
            driver.call(
                "cuStreamSynchronize", (view.stream() if callable(view.stream) else view.stream) or DEFAULT_STREAM
            )
        return array


class _Jax(_Library):
    """Left to itself, JAX would cut a result of 64 bits down to 32."""

    def maker(self, shape: tuple[int, ...], dtype: np.dtype[Any], order: list[int]) -> Make:
        usual = super().maker(shape, dtype, order)

        def make() -> Any:
            with sys.modules["jax"].enable_x64(True):
                return usual()

        return make

    def finished(self, array: Any, dtype: np.dtype[Any]) -> Any:
        array = super().finished(array, dtype)
        return array if array.dtype == dtype else array.view(dtype)


class _Torch(_Library):
    def maker(self, shape: tuple[int, ...], dtype: np.dtype[Any], order: list[int]) -> Make:
        torch, options = sys.modules["torch"], {"dtype": torch_dtype(dtype), "device": self.model.device}
        if order == sorted(order):
            return partial(torch.empty, shape, **options)
        return partial(torch.empty_permuted, shape, order, **options)

    def copy(self, array: Any) -> Any:
        return array.detach().clone()

    def finished(self, array: Any, dtype: np.dtype[Any]) -> Any:
        return array


class _Cupy(_Library):
    def maker(self, shape: tuple[int, ...], dtype: np.dtype[Any], order: list[int]) -> Make:
        cupy, is_known = sys.modules["cupy"], dtype.type.__module__ == "numpy" or dtype == self.model.dtype
        lengths, held = [shape[axis] for axis in order], dtype if is_known else _bits_of(dtype)
        device, axes = self.model.data.device_id, None if order == sorted(order) else np.argsort(order).tolist()

        def make() -> Any:
            with cupy.cuda.Device(device):
                made = cupy.empty(lengths, held)
            return made.transpose(axes) if axes else made

        return make

    def copy(self, array: Any) -> Any:
        return array.copy()

    def finished(self, array: Any, dtype: np.dtype[Any]) -> Any:
        return array


def _library_of(model: Any) -> _Library:
    known = ("torch", "Tensor", _Torch), ("cupy", "ndarray", _Cupy), ("jax", "Array", _Jax)
    return next((library for module, name, library in known if instances([model], module, name)), _Library)(model)
