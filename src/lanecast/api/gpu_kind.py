"""Array functions on a GPU's arrays. NumPy arranges stand-ins for them, and their own library makes the results."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..diagnostics import ArgumentTypeError, ArgumentValueError
from ..runtime.choice import target_for_arrays
from ..runtime.core.device_arrays import StandIns
from ..runtime.core.dtypes import is_number
from ..runtime.core.gpu_arrays import DEFAULT_STREAM, View, glance, view_of
from ..runtime.core.layouts import AnyArray
from ..runtime.core.tensors import torch_dtype
from ..runtime.cuda import devices, driver
from .array_kinds import ArrayKind, instances
from .repeats import Launched
from .variants import Variant

_REPEATS_KEPT = 256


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
        self.made = shape, dtype, order
        return self._adopt(self.library.empty(*self.made), dtype)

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

    def remember(self, repeats: dict[Any, Any], key: object, launched: Launched, things: Sequence[Any]) -> None:
        views, has_out = self.batches[0].views, len(things) == len(launched.views)
        is_quick = all(x.owner is None and not x.is_read_only for x in views.values())
        has_copies = len(self.batches) > 2 - has_out
        if not is_quick or has_copies or not all(at in views or is_number(x) for at, x in enumerate(things)):
            return
        wholes = views if has_out else views | {len(things): self.batches[1].views[0]}
        parts = {at: self.behind(launched.views[at]) for at in wholes}
        parts = {at: part._replace(address=part.address - wholes[at].address) for at, part in parts.items()}
        repeat = _Repeat(launched.variant, launched.range, parts, type(self.library), None if has_out else self.made)
        repeats.setdefault(key, _Repeats(list(views))).add(things, repeat)

    def result(self, array: AnyArray) -> Any:
        made = next(batch.arguments[0] for batch in self.batches[1:] if _is_part(array, batch.arguments[0]))
        thing = self.library.finished(self.things[id(made)], made.dtype)
        return thing if thing.shape == array.shape else thing.reshape(array.shape)


class _Repeat(NamedTuple):
    """The addresses of `parts` count from those of the arguments at their places. `made` describes a new result."""

    variant: Variant
    range: tuple[int, ...]
    parts: dict[int, View]
    library: "type[_Library]"
    made: tuple[tuple[int, ...], np.dtype[Any], list[int]] | None


class _Repeats:
    """Calls whose operands have the same classes, with arrays at `places`. The launcher looks for overlaps."""

    def __init__(self, places: list[int]) -> None:
        self.places, self.known = places, dict[tuple[Any, ...], _Repeat]()

    def add(self, things: Sequence[Any], repeat: _Repeat) -> None:
        if len(self.known) >= _REPEATS_KEPT:
            self.known = {}
        self.known[tuple([glance(things[at])[2] for at in self.places])] = repeat

    def __call__(self, operands: Sequence[Any], out: Any) -> Any:
        """Return the result, or None if the call needs a closer look."""
        arguments = [*operands, out]
        try:
            addresses, _, forms = zip(*[glance(arguments[at]) for at in self.places], strict=True)
            variant, range_, parts, library, made = self.known[forms]
        except Exception:  # The full check says if anything is wrong.
            return None
        if made:
            out = library(operands[self.places[0]]).empty(*made)
            addresses = *addresses, glance(out)[0]
        for address, (at, part) in zip(addresses, parts.items(), strict=True):
            arguments[at] = View(address + part.address, *part[1:])
        return None if variant.shortcut_for(range_)(*arguments, range_) else out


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

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], order: Sequence[int]) -> Any:
        """`order` has the axes from the slowest to the fastest, if the library can lay them out so."""
        namespace = self._namespace()
        name = dtype.name if dtype.type.__module__ == "numpy" else _bits_of(dtype)
        return namespace.empty(shape, dtype=getattr(namespace, name), device=self.model.device)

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

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], order: Sequence[int]) -> Any:
        with sys.modules["jax"].enable_x64(True):
            return super().empty(shape, dtype, order)

    def finished(self, array: Any, dtype: np.dtype[Any]) -> Any:
        array = super().finished(array, dtype)
        return array if array.dtype == dtype else array.view(dtype)


class _Torch(_Library):
    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], order: Sequence[int]) -> Any:
        return sys.modules["torch"].empty_permuted(shape, order, dtype=torch_dtype(dtype), device=self.model.device)

    def copy(self, array: Any) -> Any:
        return array.detach().clone()

    def finished(self, array: Any, dtype: np.dtype[Any]) -> Any:
        return array


class _Cupy(_Library):
    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], order: Sequence[int]) -> Any:
        cupy, is_known = sys.modules["cupy"], dtype.type.__module__ == "numpy" or dtype == self.model.dtype
        with self.model.device:
            made = cupy.empty([shape[axis] for axis in order], dtype if is_known else _bits_of(dtype))
        return made.transpose(np.argsort(order).tolist())

    def copy(self, array: Any) -> Any:
        return array.copy()

    def finished(self, array: Any, dtype: np.dtype[Any]) -> Any:
        return array


def _library_of(model: Any) -> _Library:
    known = ("torch", "Tensor", _Torch), ("cupy", "ndarray", _Cupy), ("jax", "Array", _Jax)
    return next((library for module, name, library in known if instances([model], module, name)), _Library)(model)
