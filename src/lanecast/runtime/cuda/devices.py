"""What lanecast keeps on each GPU: its kernels' code, and the places where they report faults.

A launch that may fault gets a slot of the GPU's memory for its status. The first thread to fault fills that in, and
then sets the alarm, a word of the host's memory. So the next launch can look for faults without asking the driver.
"""

import atexit
import ctypes
import itertools
import os
import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...diagnostics import Error, TargetError
from ...ir import Fault, Site
from ...llvm import abi
from ...llvm.gpu_kernel import ALARM_WORD, entry_name
from ..core.compiled import Compiled
from ..core.gpu_arrays import DEFAULT_STREAM
from . import driver
from .driver import call

STATUS_BYTES = 64
_SLOTS = 4096  # More than the launches that the driver lets wait in line.
_LOG_BYTES = 4096
_FUNCTIONS_KEPT, _MOST_RETIRED = 256, 64
_FAULTS_LISTED = 8
_TAGS_FOR_EACH = 4  # A tag is a function's number times this, plus the number of axes of its launch.


class Device:
    """One GPU, in the primary context that PyTorch, CuPy and JAX use too."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.api = ordinal, driver.api()
        self.context = call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", ordinal))
        self.local_bytes = driver.property_of(ordinal, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.most_threads = [driver.property_of(ordinal, f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ"]
        self.most_groups = [driver.property_of(ordinal, f"MAX_GRID_DIM_{axis}") for axis in "XYZ"]
        self.captured: dict[int, Any] = {}  # What a CUDA graph refers to. Nobody tells us when the graph goes.
        self.retired: list[tuple[int, Any]] = []  # The numbers and modules of functions that may still be running.
        self.may_have_faults = False
        self._lock, self._numbers = threading.RLock(), itertools.count(1)
        self._functions = OrderedDict[bytes, Function]()
        self._sites: dict[int, tuple[str, list[Site]]] = {}
        self._in_use = deque[tuple[Any, Sequence[Any]]]()
        with self.current():
            flags = self.api.CU_MEMHOSTALLOC_PORTABLE | self.api.CU_MEMHOSTALLOC_DEVICEMAP
            self.alarm = ctypes.c_int64.from_address(int(call("cuMemHostAlloc", 8, flags)))
            self._blank = np.zeros((_SLOTS, STATUS_BYTES // 8), np.int64)
            self._blank[:, ALARM_WORD] = int(call("cuMemHostGetDevicePointer", ctypes.addressof(self.alarm), 0))
            self._statuses = int(call("cuMemAlloc", self._blank.nbytes))
            self._own_stream = call("cuStreamCreate", int(self.api.CUstream_flags.CU_STREAM_NON_BLOCKING))
            self.alarm.value = 0
            call("cuMemcpyHtoDAsync", self._statuses, self._blank.ctypes.data, self._blank.nbytes, self._own_stream)
            call("cuStreamSynchronize", self._own_stream)
        self._slots = itertools.cycle(range(self._statuses, self._statuses + self._blank.nbytes, STATUS_BYTES))

    @contextmanager
    def current(self) -> Iterator[None]:
        """Inside, the driver takes calls for this GPU, even those that it would refuse while a graph is captured."""
        if _process != os.getpid():
            raise TargetError("a GPU cannot be used after a fork; start processes with the 'spawn' method")
        call("cuCtxPushCurrent", self.context)
        mode = call("cuThreadExchangeStreamCaptureMode", self.api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            yield
        finally:
            self.api.cuThreadExchangeStreamCaptureMode(mode)
            self.api.cuCtxPopCurrent()

    # Streams. These are called with the device current.

    def is_capturing(self, stream: int) -> bool:
        return stream != DEFAULT_STREAM and bool(call("cuStreamIsCapturing", stream))

    def _event_after(self, stream: int) -> Any:
        event = call("cuEventCreate", int(self.api.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        call("cuEventRecord", event, stream)
        return event

    def order(self, earlier: int, later: int) -> None:
        """Make what comes next on one stream wait for all that is on another."""
        call("cuStreamWaitEvent", later, event := self._event_after(earlier), 0)
        call("cuEventDestroy", event)

    def keep(self, owners: Sequence[Any], stream: int) -> None:
        """Keep things alive until a stream has done its work so far, and let go of those whose work is done."""
        with self._lock:
            while self._in_use and not self.api.cuEventQuery(self._in_use[0][0])[0]:
                call("cuEventDestroy", self._in_use.popleft()[0])
            if owners and self.is_capturing(stream):
                self.captured.update({id(owner): owner for owner in owners})
            elif owners:
                self._in_use.append((self._event_after(stream), owners))

    # Code

    def function(self, compiled: Compiled, name: str, stream: int) -> "Function":
        """The latest are kept, since a kernel such as `k.on(target)` may be dropped as soon as it is launched."""
        key = compiled.image + repr(compiled.sites).encode()
        with self._lock, self.current():
            if key not in self._functions:
                if len(self.retired) >= _MOST_RETIRED and not self.is_capturing(stream):
                    self.synchronize()
                self._sites[number := next(self._numbers)] = name, compiled.sites
                self._functions[key] = Function(self, compiled, name, number)
                if len(self._functions) > _FUNCTIONS_KEPT:
                    self._functions.popitem(last=False)
            self._functions.move_to_end(key)
            return self._functions[key]

    # Faults

    def next_status(self) -> int:
        """Return the address of the slot where the next launch may report a fault."""
        self.may_have_faults = True
        return next(self._slots)

    def synchronize(self) -> None:
        """Wait for all work on the GPU, and raise the first fault that has not been raised."""
        with self._lock, self.current():
            retired, self.may_have_faults = self.retired[:], bool(self.captured)
            call("cuCtxSynchronize")
            errors = self._take_faults() if self.alarm.value else []
            self.keep((), DEFAULT_STREAM)
            del self.retired[: len(retired)]
            for number, module in retired:
                del self._sites[number]
                call("cuModuleUnload", module)
        if errors:
            (name, first), others = errors[0], dict.fromkeys(str(error).partition("\n")[0] for _, error in errors)
            first.add_note(f"The GPU found this in an earlier launch of '{name}', whose results are incomplete.")
            for headline in list(others)[1:_FAULTS_LISTED]:
                first.add_note(f"It also found: {headline}")
            raise first

    def _take_faults(self) -> list[tuple[str, Error]]:
        """Return each kernel's name with its error, the oldest first."""
        self.alarm.value, statuses, errors = 0, np.empty_like(self._blank), []
        call("cuMemcpyDtoHAsync", statuses.ctypes.data, self._statuses, statuses.nbytes, self._own_stream)
        call("cuStreamSynchronize", self._own_stream)
        oldest = (next(self._slots) - self._statuses) // STATUS_BYTES
        for slot in sorted(np.flatnonzero(statuses[:, 0]).tolist(), key=lambda slot: (slot - oldest) % _SLOTS):
            number, work_dim = divmod(int(statuses[slot, 0]) >> 32, _TAGS_FOR_EACH)
            name, sites = self._sites[number]
            errors.append((name, error_in(statuses[slot], sites, work_dim)))
            call("cuMemsetD8Async", self._statuses + slot * STATUS_BYTES, 0, 8 * abi.FAULT_WORDS, self._own_stream)
        call("cuStreamSynchronize", self._own_stream)
        return errors


def error_in(status: np.ndarray[Any, Any], sites: Sequence[Site], work_dim: int) -> Error:
    site, detail, extent, *work_item = status[: abi.FAULT_WORDS].tolist()
    return Fault(sites[site % (1 << 32) - 1], detail, extent, tuple(work_item)).error(work_dim)


class Function:
    """A kernel's code on a device, which must be current. Once this is dropped, the device unloads it in time."""

    _module: Any = None

    def __init__(self, device: Device, compiled: Compiled, name: str, number: int) -> None:
        self._retired, self._number, self.is_captured, log = device.retired, number, False, bytearray(_LOG_BYTES)
        options = device.api.CUjit_option
        wanted = [options.CU_JIT_ERROR_LOG_BUFFER, options.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            self._module = call("cuModuleLoadDataEx", compiled.image + b"\0", len(wanted), wanted, [log, len(log)])
        except TargetError as problem:
            raise TargetError(f"{problem} {log.rstrip(bytes(1)).decode(errors='replace')}".strip()) from None
        self.handle = call("cuModuleGetFunction", self._module, entry_name(name).encode())
        most = device.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call("cuFuncSetAttribute", self.handle, most, device.local_bytes - compiled.scratch_bytes)

    def __del__(self) -> None:
        if self._module is not None:
            self._retired.append((self._number, self._module))

    def tag(self, work_dim: int) -> int:
        """Return what tells this function's faults from those of others."""
        return self._number * _TAGS_FOR_EACH + work_dim


_devices: dict[int, Device] = {}
_process = os.getpid()


def device(ordinal: int) -> Device:
    global _process
    if not _devices:
        _process = os.getpid()
    return _devices.get(ordinal) or _devices.setdefault(ordinal, Device(ordinal))


def synchronize() -> None:
    for each in list(_devices.values()):
        each.synchronize()


@atexit.register
def _report_at_exit() -> None:
    for each in _devices.values() if _process == os.getpid() else ():
        try:
            if each.may_have_faults:
                each.synchronize()
        except TargetError as problem:
            print(f"lanecast: cannot tell whether a kernel faulted on the GPU: {problem}", file=sys.stderr)
        except Error as error:
            lines = [f"lanecast: a fault on the GPU was never raised: {error}", *getattr(error, "__notes__", ())]
            print(*lines, sep="\n", file=sys.stderr)
