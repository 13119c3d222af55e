"""Tells the native launcher the addresses of the Python objects that it must recognise."""

import ctypes
import sys
from itertools import chain
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

from ..core import tensors
from ..core.arguments import Local
from .native.views import LOW_HALF, DLTensor, Known

_OBJECTS = {
    "none": None,
    "false": False,
    "float_type": float,
    "int_type": int,
    "float32_type": np.float32,
    "float64_type": np.float64,
    "numpy_integer_type": np.integer,
    "array_type": np.ndarray,
    "void_type": np.void,
    "tuple_type": tuple,
    "list_type": list,
    "local_type": Local,
    **{f"{name}_name": name for name in ("mask", "dtype", "requires_grad", "axis", "tobytes")},
}
_EMPTY = 184  # The place of `PyArray_Empty` in the table of NumPy's C API.
_EXCHANGE_NAME, _EXCHANGE_VERSION = b"dlpack_exchange_api", 1
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_Describe = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)


class _Exchange(ctypes.Structure):
    """The start of DLPack's `DLPackExchangeAPI`."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("unused", ctypes.c_void_p * 4),
        ("describe_tensor", ctypes.c_void_p),
    )


KNOWN = Known.allocate()[0]


def _make_known(**objects: Any) -> None:
    _OBJECTS.update(objects)  # This keeps them alive.
    for field, thing in objects.items():
        setattr(KNOWN, field, id(thing))


_make_known(**_OBJECTS)
KNOWN.make_array = (ctypes.c_void_p * (_EMPTY + 1)).from_address(_capsule_pointer(_ARRAY_API, None))[_EMPTY]


def describing_function(kind: type) -> int:
    """Return the address of the C function that fills in a `DLTensor` for this class, or 0 if it has none."""
    if not (capsule := getattr(kind, "__dlpack_c_exchange_api__", None)):
        return 0
    table = _Exchange.from_address(_capsule_pointer(capsule, _EXCHANGE_NAME))
    return (table.major == _EXCHANGE_VERSION and table.describe_tensor) or 0


def layout_in_words(describe: int, tensor: Any) -> Any:
    """Return the words of its `DLTensor` for the device and the rank, and then each axis's length and stride."""
    record = DLTensor.allocate()[0]
    _Describe(describe)(tensor, ctypes.addressof(record))
    axes = ctypes.c_int64 * (record.ndim_and_dtype & LOW_HALF)
    pairs = zip(axes.from_address(record.shape), axes.from_address(record.strides), strict=True)
    words = record.device_type_and_id, record.ndim_and_dtype, *chain(*pairs)
    return (ctypes.c_int64 * len(words))(*words)


def learn_tensors() -> None:
    """Let native code know tensors, once the program has imported PyTorch. Reading one takes DLPack's functions."""
    torch: Any = sys.modules.get("torch")
    if KNOWN.tensor_type or not hasattr(torch, "nn"):
        return
    KNOWN.describe_tensor = describing_function(torch.Tensor)
    _make_known(
        is_neg=torch.Tensor.is_neg,
        is_conj=torch.Tensor.is_conj,
        from_numpy=torch.from_numpy,
        numpy_dtype=tensors.numpy_dtype,
        as_tensor=tensors.as_tensor,
        # In a PyTorch that is new enough for DLPack's functions, its own takes a tuple, and so no Python need run.
        mark_written=torch._C._increment_version if KNOWN.describe_tensor else tensors.mark_written,
        parameter_type=torch.nn.Parameter,
    )
    _make_known(tensor_type=torch.Tensor)  # Once it is set, another thread's launch may use all the others.
