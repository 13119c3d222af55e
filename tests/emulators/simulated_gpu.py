"""A stand-in for NVIDIA's driver, with two GPUs, which executes the PTX that it is given.

It is a library of the driver's name under the real cuda-bindings. So it exercises the launcher's calls and all of the
compiler, LLVM's back end included. What NVIDIA's assembler makes of the PTX shows only on a real GPU.

Work is as late as it may be: nothing on a stream runs until the host waits for it. An order that the launcher forgets
to ask for therefore gives a wrong result. The rules of contexts and of capturing graphs are those of NVIDIA's manual.
"""

import atexit
import ctypes
import importlib
import itertools
import math
import subprocess
import tempfile
import threading
from collections import Counter, defaultdict, deque
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support.common import need_tool

from emulators import ptx_machine
from lanecast.runtime.choice import obstacle
from lanecast.runtime.cuda import driver as cuda_driver

DEFAULT_STREAM = 1
_CAPABILITIES = (9, 0), (8, 6)
# By their numbers in CUdevice_attribute: the sizes of a block and of a grid, and the most shared memory.
_PROPERTIES = {2: 1024, 3: 1024, 4: 64, 5: 2**31 - 1, 6: 65535, 7: 65535, 97: 227 << 10}
_MAJOR, _MINOR = 75, 76
_NO_DEVICE, _INVALID_CONTEXT, _NOT_READY, _CAPTURE_UNSUPPORTED, _UNKNOWN = 100, 201, 600, 900, 999
_RELAXED = 2
_FIRST_CONTEXT = 0xC0
_MOST_THREADS = 1 << 22
MEMORY = ptx_machine.Memory()


class _Refused(Exception):
    """Carries the driver's number for an error."""


class _Thread(threading.local):
    def __init__(self):
        self.contexts, self.mode, self.problem = [], 0, None


def _put(place, value, type=ctypes.c_uint64):
    type.from_address(place).value = value


class Driver:
    """Each method whose name starts with `cu` is the driver's function. `calls` counts them.

    `queues` has each stream's work that has not run, and `graphs` that of the streams that are being captured.
    """

    def __init__(self):
        self.is_on, self.calls, self.thread, self.lock = False, Counter(), _Thread(), threading.RLock()
        self.queues, self.graphs, self.finished = defaultdict(deque), {}, Counter()
        self.handles, self.things, self.gpus = itertools.count(0x1000), {}, {}

    # What a test may do besides

    def new_stream(self):
        return next(self.handles)

    def enqueue(self, stream, work):
        stream = stream or DEFAULT_STREAM
        (self.graphs[stream] if stream in self.graphs else self.queues[stream]).append(work)

    def run(self, stream, until=math.inf):
        while self.queues[stream] and self.finished[stream] < until:
            self.finished[stream] += 1
            self.queues[stream].popleft()()

    def run_all(self):
        for stream in reversed(list(self.queues)):
            self.run(stream)

    @contextmanager
    def capturing(self, stream):
        """Yield a function that replays what was captured, on the default stream."""
        graph = self.graphs[stream] = []
        try:
            yield lambda: self.queues[DEFAULT_STREAM].extend(graph)
        finally:
            del self.graphs[stream]

    @contextmanager
    def first_gpu_current(self):
        """PyTorch and CuPy leave their GPU's context current."""
        with mock.patch.object(self.thread, "contexts", [_FIRST_CONTEXT]):
            yield

    # Rules

    def _gpu(self):
        if not self.thread.contexts:
            raise _Refused(_INVALID_CONTEXT)
        return self.thread.contexts[-1] - _FIRST_CONTEXT

    def _unsafe(self):
        self._gpu()
        if self.graphs and self.thread.mode != _RELAXED:
            raise _Refused(_CAPTURE_UNSUPPORTED)

    def _new(self, place, thing):
        self.things[handle := next(self.handles)] = thing
        _put(place, handle)

    # Devices and contexts

    def cuInit(self, _flags):
        return 0 if self.is_on else _NO_DEVICE

    def cuDeviceGetCount(self, place):
        _put(place, len(_CAPABILITIES), ctypes.c_int)

    def cuDeviceGet(self, place, ordinal):
        _put(place, ordinal, ctypes.c_int)

    def cuDeviceGetAttribute(self, place, attribute, gpu):
        capability = dict(zip((_MAJOR, _MINOR), _CAPABILITIES[_int(gpu)], strict=True))
        _put(place, (_PROPERTIES | capability)[_int(attribute)], ctypes.c_int)

    def cuDevicePrimaryCtxRetain(self, place, gpu):
        _put(place, _FIRST_CONTEXT + _int(gpu))

    def cuCtxGetCurrent(self, place):
        _put(place, self.thread.contexts[-1] if self.thread.contexts else 0)

    def cuCtxGetDevice(self, place):
        _put(place, self._gpu(), ctypes.c_int)

    def cuCtxPushCurrent(self, context):
        self.thread.contexts.append(context)

    def cuCtxPopCurrent(self, _place):
        self.thread.contexts.pop()

    def cuCtxSynchronize(self):
        self._gpu()
        if self.graphs:
            raise _Refused(_CAPTURE_UNSUPPORTED)
        self.run_all()

    def cuThreadExchangeStreamCaptureMode(self, place):
        mode = ctypes.c_int.from_address(place)
        self.thread.mode, mode.value = mode.value, self.thread.mode

    def cuPointerGetAttribute(self, place, _ordinal, address):
        owners = (gpu for (start, end), gpu in self.gpus.items() if start <= address < end)
        _put(place, next(owners, 0), ctypes.c_int)

    # Streams and events

    def cuStreamCreate(self, place, _flags):
        self._new(place, None)

    def cuStreamIsCapturing(self, stream, place):
        self._gpu()
        _put(place, stream in self.graphs, ctypes.c_int)

    def cuStreamSynchronize(self, stream):
        self._unsafe()
        if stream in self.graphs:
            raise _Refused(_CAPTURE_UNSUPPORTED)
        self.run(stream or DEFAULT_STREAM)

    def cuEventCreate(self, place, _flags):
        self._gpu()
        self._new(place, None)

    def cuEventRecord(self, event, stream):
        self.things[event] = stream, self.finished[stream] + len(self.queues[stream])

    def cuEventQuery(self, event):
        self._unsafe()
        stream, position = self.things[event]
        return _NOT_READY * (self.finished[stream] < position)

    def cuEventDestroy(self, event):
        del self.things[event]

    def cuStreamWaitEvent(self, stream, event, _flags):
        if stream in self.graphs:
            raise _Refused(_CAPTURE_UNSUPPORTED)
        self.enqueue(stream, lambda point=self.things[event]: self.run(*point))

    # Memory. Copies from the host's pageable memory are staged at once, and those to it end before the call does.

    def cuMemAlloc(self, place, size):
        self._unsafe()
        _put(place, MEMORY.allocate(size))

    def cuMemHostAlloc(self, place, size, _flags):
        self.cuMemAlloc(place, size)

    def cuMemHostGetDevicePointer(self, place, address, _flags):
        _put(place, address)

    def cuMemAllocAsync(self, place, size, _stream):
        self._gpu()
        _put(place, MEMORY.allocate(size))

    def cuMemFreeAsync(self, address, stream):
        if stream not in self.graphs:
            self.enqueue(stream, lambda: MEMORY.arrays.pop(address))

    def cuMemsetD8Async(self, address, byte, size, stream):
        self.enqueue(stream, lambda: ctypes.memset(address, byte & 255, size))

    def cuMemcpyHtoDAsync(self, address, source, size, stream):
        staged = source if stream in self.graphs else ctypes.string_at(source, size)
        self.enqueue(stream, lambda: ctypes.memmove(address, staged, size))

    def cuMemcpyDtoHAsync(self, address, source, size, stream):
        self.cuStreamSynchronize(stream)
        ctypes.memmove(address, source, size)

    def cuMemcpyDtoH(self, address, source, size):
        self.cuMemcpyDtoHAsync(address, source, size, DEFAULT_STREAM)

    # Code

    def cuModuleLoadDataEx(self, place, image, _count, _options, _values):
        self._new(place, (self._gpu(), ctypes.string_at(image).decode()))

    def cuModuleUnload(self, module):
        del self.things[module]

    def cuModuleGetFunction(self, place, module, name):
        gpu, text = self.things[module]
        kernel = ptx_machine.Kernel(text, ctypes.string_at(name).decode())
        assert kernel.capability <= _CAPABILITIES[gpu], "the GPU is too old for this code"
        self._new(place, (module, kernel))

    def cuFuncSetAttribute(self, _function, _attribute, _value):
        pass

    def cuLaunchKernel(self, function, x, y, z, across, down, deep, dynamic_bytes, stream, _places, extra):
        (module, kernel), sizes = self.things[function], tuple(map(_int, (x, y, z, across, down, deep)))
        if self.things[module][0] != self._gpu():
            raise _Refused(_INVALID_CONTEXT)
        assert math.prod(sizes[3:]) <= kernel.most_threads and max(sizes[1:3]) <= 65535
        if math.prod(sizes) > _MOST_THREADS:
            pytest.skip("this launch needs a real GPU")
        first_key, buffer, second_key, size, end = (ctypes.c_uint64 * 5).from_address(extra)
        words = list((ctypes.c_uint64 * (ctypes.c_size_t.from_address(size).value // 8)).from_address(buffer))
        assert (first_key, second_key, end, len(words)) == (1, 2, 0, len(kernel.parameters))

        def work():
            assert module in self.things, "the kernel was unloaded before it ran"
            kernel.launch(MEMORY, sizes[:3], sizes[3:], _int(dynamic_bytes), words)

        self.enqueue(stream, work)


def _int(word):
    """The upper half of a register that holds a C `int` may be anything."""
    return word & 0xFFFFFFFF


DRIVER = Driver()


def _in_c(name, method):
    def call(*words):
        with DRIVER.lock:
            DRIVER.calls[name] += 1
            try:
                return method(*words) or 0
            except _Refused as refusal:
                return refusal.args[0]
            except BaseException as problem:  # It cannot pass through C, so `_failure` raises it again.
                DRIVER.thread.problem = problem
                return _UNKNOWN

    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * (method.__code__.co_argcount - 1))(call)


def _failure(name, status, usual=cuda_driver.failure):
    problem, DRIVER.thread.problem = DRIVER.thread.problem, None
    return problem or usual(name, status)


@cache
def _library():
    """Once a library of this name is loaded, cuda-bindings looks no further."""
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(__file__).with_name("libcuda.c"), Path(folder, "libcuda.so.1")
        flags = "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{path.name}"
        subprocess.run([need_tool("clang-22"), *flags, source, "-o", path], check=True)
        library = ctypes.CDLL(path)
    functions = {name: _in_c(name, getattr(DRIVER, name)) for name in vars(Driver) if name.startswith("cu")}
    addresses = {name.encode(): ctypes.cast(function, ctypes.c_void_p).value for name, function in functions.items()}
    addresses[b"cuDriverGetVersion"] = ctypes.cast(library.cuDriverGetVersion, ctypes.c_void_p).value
    addresses[b"cuGetProcAddress"] = ctypes.cast(library.cuGetProcAddress_v2, ctypes.c_void_p).value
    finder = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(addresses.get)
    ctypes.c_void_p.in_dll(library, "find_function").value = ctypes.cast(finder, ctypes.c_void_p).value
    importlib.import_module(
        "lanecast.runtime.cuda.devices"
    )  # It looks for faults at exit, and must find the driver on.
    atexit.register(setattr, DRIVER, "is_on", True)
    return library, functions, finder


@contextmanager
def _simulated():
    _library()
    with mock.patch.object(DRIVER, "is_on", True), mock.patch.object(cuda_driver, "failure", _failure):
        try:
            yield
        finally:
            cuda_driver.api.cache_clear()
            cuda_driver.property_of.cache_clear()


@cache
def is_real():
    """This starts the driver, so a process that will fork must not ask."""
    return not obstacle("sm_80")


def standing_in(target):
    """Return a context in which an NVIDIA target runs here, if no GPU can run it."""
    return _simulated() if target.startswith("sm_") and not is_real() else nullcontext()


def copied(array, gpu=0):
    """Return a copy of an array in memory that is aligned as a GPU's."""
    start = MEMORY.allocate(array.nbytes or 1)
    copy = np.ndarray(array.shape, array.dtype, MEMORY.arrays[start])
    copy[...] = array
    DRIVER.gpus |= {(start, start + copy.nbytes): gpu} if gpu else {}
    return copy


class Array:
    """An array of some library that has only the CUDA Array Interface. `more` goes into that."""

    def __init__(self, array, **more):
        self.array, self.more, self.__cuda_array_interface__ = array, more, array.__array_interface__ | more

    def __getitem__(self, index):
        return Array(self.array[index], **self.more)

    def get(self):
        DRIVER.run(self.more.get("stream") or DEFAULT_STREAM)
        return self.array.copy()
