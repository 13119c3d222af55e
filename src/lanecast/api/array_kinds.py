"""Which library an array comes from, and how a result becomes that kind of array again.

No library is imported here: if the program has not imported it, none of its arrays can be an operand.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..diagnostics import ArgumentValueError
from ..lazy import lock
from ..runtime.choice import target_for_arrays
from ..runtime.core.layouts import AnyArray
from ..runtime.core.sharing import as_array
from ..runtime.core.tensors import as_tensor, numpy_dtype
from ..runtime.cpu.known_objects import learn_tensors
from .recycling import recycled
from .repeats import Launched

if TYPE_CHECKING:
    from .operation import Operation


class ArrayKind:
    """NumPy's arrays, and those of any library that has no kind of its own. Work is done on NumPy's views of them."""

    target = "host"  # What the default target means for these arrays.
    iterator_flags: Any = ("copy_if_overlap",)

    def view(self, thing: Any) -> AnyArray | None:
        """Return what stands for an array that NumPy cannot view. Its elements must not be touched."""
        return None

    def readable(self, thing: Any) -> AnyArray | None:
        """Return NumPy's view of an operand, if it is an array."""
        return as_array(thing)

    def behind(self, value: Any) -> Any:
        """Return what a launch, or another call, takes for a view of an operand or a result."""
        return value

    def unharmed(self, value: Any, outputs: Sequence[AnyArray]) -> Any:
        """Return an operand in a form that no output overlaps harmfully, unless the iterator will see to that."""
        return value

    def in_c_order(self, array: AnyArray) -> AnyArray:
        """Return a copy that can hold vectors, and is in this machine's byte order."""
        return array.astype(array.dtype.newbyteorder("="), "C")

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], like: AnyArray | None = None) -> AnyArray:
        """Return memory for a result. With `like`, the axes lie in memory as that array's do."""
        return recycled(np.empty(shape, dtype) if like is None else np.empty_like(like, dtype))

    def remember(self, operation: Operation, key: Any, launched: Launched, things: Sequence[Any]) -> None:
        """Keep under `key` a quick way to make a call again, if there is one. `things` are its operands and `out`."""

    def result(self, array: AnyArray) -> Any:
        """Return what the caller gets for memory that `empty` gave."""
        return array if array.ndim else array[()]

    def from_numpy(self, result: Any) -> Any:
        """Return what the caller gets for the result of a call on NumPy's arrays. A Python integer stays one."""
        return result if type(result) is int else self.result(np.asarray(result))


class _Torch(ArrayKind):
    def __init__(self, torch: Any, tensors: Sequence[Any]) -> None:
        self.torch = torch
        learn_tensors()
        needs_gradient = any(x.requires_grad and not isinstance(x, torch.nn.Parameter) for x in tensors)
        if needs_gradient and torch.is_grad_enabled():
            raise ArgumentValueError("a tensor requires a gradient, which the result would not have: pass x.detach()")

    def readable(self, thing: Any) -> AnyArray | None:
        """A tensor's own `__dlpack__` takes ten times as long, and after `numpy()` it could never be resized."""
        torch = self.torch
        if type(thing) is not torch.Tensor or thing.layout != torch.strided or thing.is_neg() or thing.is_conj():
            return as_array(thing)
        if (dtype := numpy_dtype(thing.dtype)) is None:
            return as_array(thing)
        bits = {1: torch.uint8, 2: torch.int16}.get(dtype.itemsize)  # NumPy imports no narrow float but as its bits.
        capsule = torch.to_dlpack(thing.view(bits) if bits else thing)
        return np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule)).view(dtype)

    def result(self, array: AnyArray) -> Any:
        return as_tensor(array)


class _Jax(ArrayKind):
    def __init__(self, jax: Any, arrays: Sequence[Any]) -> None:
        self.jax, self.like = jax, arrays[0]

    def result(self, array: AnyArray) -> Any:
        """Left to itself, JAX would cut a result of 64 bits down to 32."""
        with self.jax.enable_x64(True):
            return self.jax.device_put(array, min(self.like.devices(), key=lambda device: device.id))


NUMPY = ArrayKind()
_OF_NO_KIND = np.ndarray, np.generic, int, float
_KINDS = ("torch", "Tensor", _Torch), ("jax", "Array", _Jax)


def instances(things: Iterable[Any], module: str, name: str) -> list[Any]:
    """Return those things that are of a library's class."""
    kind = getattr(sys.modules.get(module), name, None)
    return [thing for thing in things if isinstance(thing, kind)] if kind else []


def kind_of(things: Sequence[Any]) -> ArrayKind:
    """Return the kind of result for some operands. NumPy's arrays and numbers go with any kind."""
    others = [thing for thing in things if not isinstance(thing, _OF_NO_KIND)]
    kinds = (
        kind(sys.modules[module], found) for module, name, kind in _KINDS if (found := instances(others, module, name))
    )
    on_the_host = next(kinds, NUMPY)  # Making it checks the operands, wherever they are.
    if not target_for_arrays("host", others):
        return on_the_host
    with lock:
        from .gpu_kind import OnGpu

    return OnGpu(others)
