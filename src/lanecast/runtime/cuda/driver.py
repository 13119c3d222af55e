"""The calls into NVIDIA's driver, through the `cuda-bindings` package."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from ...diagnostics import TargetError
from ...llvm import abi
from ...targets import Target

_LOG_BYTES = 4096
_LAST_DEFAULT_STREAM = 2


@cache
def _api() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise TargetError("launching needs NVIDIA's cuda-bindings: install lanecast with its extra, [cuda]") from None
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError):
        raise TargetError("there is no NVIDIA driver (libcuda) here; install it, or use target='host'") from None
    if status:
        raise TargetError(f"the NVIDIA driver cannot start ({status.name}); check that nvidia-smi shows a GPU")
    return driver


def call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(_api(), name)(*arguments)
    if status:
        raise TargetError(f"the NVIDIA driver failed in {name}: {status.name}")
    return results[0] if results else None


def current_ordinal() -> int:
    """Return the GPU that this thread has chosen, as CuPy and PyTorch let it, or else the first."""
    return int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0


def ordinal_of(address: int) -> int:
    return int(call("cuPointerGetAttribute", _api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address))


def wait_for(streams: Iterable[int]) -> None:
    """Call this in the context that the thread came with: the lowest numbers mean that one's default streams."""
    for stream in streams:
        if stream > _LAST_DEFAULT_STREAM or int(call("cuCtxGetCurrent")):
            call("cuStreamSynchronize", stream)


@cache
def _property(ordinal: int, name: str) -> int:
    attribute = getattr(_api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", attribute, call("cuDeviceGet", ordinal)))


def obstacle(target: Target) -> str | None:
    try:
        ordinal = current_ordinal()
        major, minor = (_property(ordinal, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    except TargetError as problem:
        return str(problem)
    if 10 * major + minor < int("".join(filter(str.isdigit, target.cpu))):
        return f"GPU {ordinal} has compute capability {major}.{minor}, which is too old for {target.cpu}"
    return None


class Device:
    """One GPU, in the primary context that CuPy and PyTorch use too."""

    def __init__(self, ordinal: int) -> None:
        self.context = call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", ordinal))
        self.local_bytes = _property(ordinal, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.most_threads = [_property(ordinal, f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ"]
        self.most_groups = [_property(ordinal, f"MAX_GRID_DIM_{axis}") for axis in "XYZ"]
        self._lock, self._process = threading.RLock(), os.getpid()
        with self.held():
            self.status = int(call("cuMemAlloc", 8 * abi.FAULT_WORDS))
            self.clear_status()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Launches share the status, so they take turns."""
        if self._process != os.getpid():
            raise TargetError("a GPU cannot be used after a fork; start processes with the 'spawn' method")
        with self._lock:
            call("cuCtxPushCurrent", self.context)
            try:
                yield
            finally:
                _api().cuCtxPopCurrent()

    def clear_status(self) -> None:
        call("cuMemsetD8", self.status, 0, 8 * abi.FAULT_WORDS)

    def read_status(self) -> list[int]:
        words = np.empty(abi.FAULT_WORDS, np.int64)
        call("cuMemcpyDtoH", words.ctypes.data, self.status, words.nbytes)
        return list(words.tolist())


_devices: dict[int, Device] = {}


def device(ordinal: int) -> Device:
    return _devices.get(ordinal) or _devices.setdefault(ordinal, Device(ordinal))


class Function:
    """A kernel on a device, which must be held. Its code is unloaded when this is dropped."""

    _module: Any = None

    def __init__(self, device: Device, assembly: bytes, name: str, fixed_local_bytes: int) -> None:
        self._api, self._context, log = _api(), device.context, bytearray(_LOG_BYTES)
        options = self._api.CUjit_option
        wanted = [options.CU_JIT_ERROR_LOG_BUFFER, options.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            self._module = call("cuModuleLoadDataEx", assembly + b"\0", len(wanted), wanted, [log, len(log)])
        except TargetError as problem:
            raise TargetError(f"{problem} {log.rstrip(bytes(1)).decode(errors='replace')}".strip()) from None
        self._function = call("cuModuleGetFunction", self._module, name.encode())
        most = self._api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call("cuFuncSetAttribute", self._function, most, device.local_bytes - fixed_local_bytes)

    def __del__(self) -> None:
        if self._module is not None and not self._api.cuCtxPushCurrent(self._context)[0]:
            self._api.cuModuleUnload(self._module)
            self._api.cuCtxPopCurrent()

    def start(
        self, groups: Sequence[int], block: Sequence[int], local_bytes: int, words: Sequence[int], stream: int = 0
    ) -> None:
        values = np.array(words, np.uint64)
        places = np.arange(values.ctypes.data, values.ctypes.data + values.nbytes, 8, dtype=np.uint64)
        call("cuLaunchKernel", self._function, *groups, *block, local_bytes, stream, places.ctypes.data, 0)
