"""A stand-in for NVIDIA's driver, which executes the PTX that it is given.

It exercises the launcher and all of the compiler, LLVM's back end included. What NVIDIA's assembler makes of the PTX
shows only on a real GPU.
"""

import ctypes
import math
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import pytest

from emulators import ptx_machine
from lanecast.runtime.choice import obstacle
from lanecast.runtime.cuda import driver as cuda_driver

_PROPERTIES = {
    "CAPABILITY_MAJOR": 9,
    "CAPABILITY_MINOR": 0,
    "OPTIN": 227 << 10,
    "BLOCK_DIM_Z": 64,
    "GRID_DIM_X": 2**31 - 1,
}
_MOST_THREADS = 1 << 22
MEMORY = ptx_machine.Memory()


def standing_in(target):
    """Return a context in which an NVIDIA target runs here, if no GPU can run it."""
    is_needed = target.startswith("sm_") and obstacle(target)
    return mock.patch.object(cuda_driver, "_api", lambda: DRIVER) if is_needed else nullcontext()


class Array:
    """An array that claims to be on the GPU. `more` goes into its interface."""

    def __init__(self, array, **more):
        self.array, self.__cuda_array_interface__ = array, array.__array_interface__ | more
        MEMORY.add(array if array.base is None else array.base)

    def __getitem__(self, index):
        return Array(self.array[index])


def _launch(kernel, *rest):
    groups, block, dynamic_bytes, places = rest[:3], rest[3:6], rest[6], rest[8]
    assert math.prod(block) <= kernel.most_threads and max(groups[1:]) <= 65535
    if math.prod(groups + block) > _MOST_THREADS:
        pytest.skip("this launch needs a real GPU")
    places = (ctypes.POINTER(ctypes.c_uint64) * len(kernel.parameters)).from_address(places)
    kernel.launch(MEMORY, groups, block, dynamic_bytes, [place[0] for place in places])


class _Names:
    def __getattr__(self, name):
        return name


def _property(name, _device):
    return next((value for key, value in _PROPERTIES.items() if name.endswith(key)), 1024 if "BLOCK" in name else 65535)


_CALLS = {
    **dict.fromkeys(("cuCtxGetCurrent", "cuCtxGetDevice", "cuDeviceGet", "cuDevicePrimaryCtxRetain"), 0),
    **dict.fromkeys(("cuCtxPushCurrent", "cuCtxPopCurrent", "cuCtxSynchronize", "cuModuleUnload"), 0),
    **dict.fromkeys(("cuPointerGetAttribute", "cuFuncSetAttribute", "cuStreamSynchronize"), 0),
    "cuDeviceGetAttribute": _property,
    "cuMemAlloc": MEMORY.allocate,
    "cuMemFree": MEMORY.arrays.pop,
    "cuMemsetD8": ctypes.memset,
    "cuMemcpyHtoD": ctypes.memmove,
    "cuMemcpyDtoH": ctypes.memmove,
    "cuModuleLoadDataEx": lambda image, *_: ptx_machine.Kernel(image[:-1].decode()),
    "cuModuleGetFunction": lambda module, _name: module,
    "cuLaunchKernel": _launch,
}
DRIVER = SimpleNamespace(
    **{name: lambda *given, call=call: (0, call and call(*given)) for name, call in _CALLS.items()},
    **dict.fromkeys(("CUdevice_attribute", "CUpointer_attribute", "CUjit_option", "CUfunction_attribute"), _Names()),
)
