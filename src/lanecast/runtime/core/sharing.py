"""Views of other libraries' arrays, through the buffer protocol or DLPack."""

import ctypes
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...ir.narrow_formats import OTHER_DTYPES
from ...lazy import ml_dtype
from .float_mode import exact_floats
from .layouts import AnyArray

_DLPACK_VERSION = 1, 0
_SEEN_TO_SHARE: set[type] = set()  # Types of tensor that have obeyed `copy=False`.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))


def as_array(thing: Any) -> AnyArray | None:
    """Return a NumPy view of anything that has the buffer protocol or DLPack."""
    if isinstance(thing, np.ndarray):
        return thing if type(thing) is np.ndarray else _unmasked(thing)
    if isinstance(thing, getattr(sys.modules.get("jax"), "Array", ())):
        return np.asarray(thing)  # It has neither a buffer nor DLPack for the dtypes of `ml_dtypes`.
    try:
        return np.asarray(memoryview(thing))
    except TypeError:
        return _from_dlpack(thing) if hasattr(thing, "__dlpack__") else None


@exact_floats()
def collected(thing: Any) -> AnyArray:
    """Return what `np.asarray` makes of nested lists and the like, unless that would drop a mask."""
    array = _unmasked(np.asanyarray(thing))
    level = [thing]
    for _ in range(array.ndim):
        level = [item for items in level if isinstance(items, list | tuple) for item in items]
        for kind in set(map(type, level)):
            if issubclass(kind, np.ndarray) and kind is not np.ndarray:
                for item in level:
                    if type(item) is kind:
                        _unmasked(item)
    return array


def _unmasked(array: AnyArray) -> AnyArray:
    """Kernels know nothing of masks, so they would read hidden values and write results that stay hidden."""
    mask = array.mask if hasattr(type(array), "mask") else None  # type: ignore[attr-defined]
    if isinstance(mask, np.ndarray | np.generic) and np.ascontiguousarray(mask).view(np.uint8).any():
        raise ValueError("has masked elements: work on x.data, and carry x.mask beside it")
    return np.asarray(array)


def _from_dlpack(tensor: Any) -> AnyArray:
    if hasattr(tensor, "is_neg") and tensor.is_neg():  # PyTorch exports such a view without its sign.
        raise ValueError("is negated lazily: pass x.resolve_neg(), and copy an output back")
    if hasattr(tensor, "is_conj") and tensor.is_conj():
        raise ValueError("is conjugated lazily: pass x.resolve_conj(), and copy an output back")
    library, _, name = str(getattr(tensor, "dtype", "")).partition(".")
    if name.endswith("_x2"):
        raise TypeError("is packed: pass x.view(torch.uint8), and take a view of that in the kernel")
    if library == "torch" and name in OTHER_DTYPES:  # NumPy imports these only as their bits.
        bits = _from_dlpack(tensor.detach().view(getattr(sys.modules["torch"], f"uint{8 * tensor.itemsize}")))
        array: AnyArray = bits.view(ml_dtype(name))
        array.flags.writeable &= not tensor.requires_grad
        return array
    if getattr(tensor, "requires_grad", False):  # Autograd would not know of a write.
        return _with_access(_from_dlpack(tensor.detach()), is_writable=False)
    array = _in_place_or_read_only(tensor)
    if library == "torch" and not array.size:
        address = place_of_empty_tensor(tensor)
        return _at(address, array, tensor, array.flags.writeable) if address else array.copy()
    return array


def place_of_empty_tensor(tensor: Any) -> int:
    """PyTorch gives every empty tensor a null address, but a view still knows its place in the storage."""
    start = tensor.untyped_storage().data_ptr()
    return int(start and start + tensor.storage_offset() * tensor.itemsize)


def _in_place_or_read_only(tensor: Any) -> AnyArray:
    """A producer may hand over a copy. That serves as an input, but results written to it would be lost."""
    try:
        array, is_versioned = _exported(tensor, copy=False)
    except BufferError:
        return _with_access(_exported(tensor, copy=None)[0], is_writable=False)
    if is_versioned and (type(tensor) in _SEEN_TO_SHARE or not array.flags.writeable):
        return array
    # Before version 1, a producer could not be told not to copy, nor say that it forbids writing.
    # But two copies, unlike two views, are at different addresses.
    is_shared = np.may_share_memory(array, _exported(tensor, copy=False)[0])
    if is_shared and is_versioned:
        _SEEN_TO_SHARE.add(type(tensor))
    return _with_access(array, is_writable=is_shared or not array.size)


def _exported(tensor: Any, copy: bool | None) -> tuple[AnyArray, bool]:
    """Also return whether the producer follows version 1 of DLPack."""
    try:
        capsule = tensor.__dlpack__(max_version=_DLPACK_VERSION, copy=copy)
    except TypeError:
        capsule = tensor.__dlpack__()
    is_versioned = _capsule_name(capsule) != b"dltensor"
    return np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule)), is_versioned


def _with_access(array: AnyArray, is_writable: bool) -> AnyArray:
    return _at(array.__array_interface__["data"][0], array, array, is_writable)


def _at(address: int, model: AnyArray, owner: Any, is_writable: bool) -> AnyArray:
    interface = model.__array_interface__ | {"data": (address, not is_writable)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
