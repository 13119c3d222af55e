"""A stand-in for NVIDIA's driver, which runs a GPU kernel's LLVM text on this CPU.

It exercises the launcher, the entry, the ids, barriers and fault reports. It says nothing about PTX or a real GPU.
"""

import ctypes
import math
import re
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from lanecast import targets
from lanecast.llvm import backend, helpers
from lanecast.runtime import compiled, cuda_driver
from lanecast.runtime.choice import find_target

NAME = "simulated"
TARGET = replace(targets.BUILT_IN["sm_90"], name=NAME, rows=())
_PROPERTIES = {
    "CAPABILITY_MAJOR": 9,
    "CAPABILITY_MINOR": 0,
    "OPTIN": 227 << 10,
    "BLOCK_DIM_Z": 64,
    "GRID_DIM_X": 2**31 - 1,
}
_REGISTERS = [f"{kind}.{axis}" for kind in ("tid", "ctaid") for axis in "xyz"]
_RUN = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64, ctypes.c_int64)
_BARRIER = ctypes.CFUNCTYPE(None)


def install(monkeypatch):
    usual = compiled._object
    monkeypatch.setitem(targets.BUILT_IN, NAME, TARGET)
    monkeypatch.setattr(compiled, "_object", lambda text, to: text.encode() if to.name == NAME else usual(text, to))
    monkeypatch.setattr(cuda_driver, "_api", lambda: DRIVER)


class Array:
    """An array that claims to be on the GPU."""

    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__array_interface__

    def __getitem__(self, index):
        return Array(self.array[index])


def _for_this_cpu(text):
    """Make the special registers parameters, and add `run`, which calls the kernel for some threads in turn."""
    head = re.search(r"define ptx_kernel void (@\w+)\((.*)\) convergent.*", text)
    types = [word.rpartition(" ")[0] for word in head[2].split(", ")]
    registers = "".join(f", i32 %{name}" for name in _REGISTERS)
    text = text.replace(head[0], f"define internal void {head[1]}({head[2]}{registers}, ptr %barrier) {{")
    text = re.sub(r"call i32 @llvm.nvvm.read.ptx.sreg.([\w.]+)\(\)", r"add i32 %\1, 0", text)
    text = re.sub(r"call void @llvm.nvvm.barrier.*", "call void %barrier()", text)
    text = text.replace("external addrspace(3) global [0 x i8]", "internal addrspace(3) global [262144 x i8] undef")
    lines = [
        "define void @run(ptr %words, ptr %shape, ptr %barrier, i64 %first, i64 %end) {",
        "start: br label %next",
        "next: %rest0 = phi i64 [%first, %start], [%following, %next]",
    ]
    for i, type in enumerate(types):
        lines += [f"%slot{i} = getelementptr ptr, ptr %words, i32 {i}", f"%place{i} = load ptr, ptr %slot{i}"]
        lines += [f"%word{i} = load {type}, ptr %place{i}"]
    for i, name in enumerate(_REGISTERS):
        lines += [f"%axis{i} = getelementptr i64, ptr %shape, i32 {i}", f"%size{i} = load i64, ptr %axis{i}"]
        lines += [f"%id{i} = urem i64 %rest{i}, %size{i}", f"%rest{i + 1} = udiv i64 %rest{i}, %size{i}"]
        lines += [f"%{name} = trunc i64 %id{i} to i32"]
    words = ", ".join(f"{type} %word{i}" for i, type in enumerate(types))
    lines += [f"call void {head[1]}({words}{registers}, ptr %barrier)", "%following = add i64 %rest0, 1"]
    lines += ["%more = icmp ult i64 %following, %end", "br i1 %more, label %next, label %done", "done: ret void }"]
    return "\n".join([f'target triple = "{backend.this_cpu().triple}"', text.partition("\n")[2], *lines])


class _Kernel:
    def __init__(self, text):
        self.code = backend.Loaded(helpers.compile_whole(_for_this_cpu(text), find_target("host")), "run")
        self.run, self.has_barriers = _RUN(self.code.addresses["run"]), "nvvm.barrier" in text
        self.most_threads = int(re.search(r'maxntid"="(\d+)', text)[1])

    def launch(self, groups, block, words):
        shape, each = np.int64([*block, *groups]), math.prod(block)
        count = each * math.prod(groups)
        assert each <= self.most_threads and max(groups[1:]) <= 65535
        if count > (1 << 12 if self.has_barriers else 1 << 22):
            pytest.skip("this launch needs a real GPU")
        if not self.has_barriers:
            return self.run(words, shape.ctypes.data, None, 0, count)
        for first in range(0, count, each):
            self._run_group(words, shape, range(first, first + each))

    def _run_group(self, words, shape, numbers):
        """Each runs to its next barrier in turn."""
        turns, back, running = {n: threading.Semaphore(0) for n in numbers}, threading.Semaphore(0), set(numbers)

        def work(n):
            @_BARRIER
            def barrier():
                back.release()
                turns[n].acquire()

            turns[n].acquire()
            self.run(words, shape.ctypes.data, barrier, n, n + 1)
            running.remove(n)
            back.release()

        for n in numbers:
            threading.Thread(target=work, args=[n], daemon=True).start()
        for _ in range(1000):
            for n in sorted(running):
                turns[n].release()
                back.acquire()
        assert not running, "the group never ends"


class _Names:
    def __getattr__(self, name):
        return name


def _allocate(size):
    memory = np.full(size + 256, 0xA5, np.uint8)
    address = memory.ctypes.data + -memory.ctypes.data % 256
    ALLOCATED[address] = memory
    return address


def _property(name, _device):
    return next((value for key, value in _PROPERTIES.items() if name.endswith(key)), 1024 if "BLOCK" in name else 65535)


ALLOCATED = {}
_CALLS = {
    **dict.fromkeys(("cuCtxGetCurrent", "cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuPointerGetAttribute"), 0),
    **dict.fromkeys(("cuCtxPushCurrent", "cuCtxPopCurrent", "cuCtxSynchronize", "cuModuleUnload"), 0),
    "cuFuncSetAttribute": 0,
    "cuDeviceGetAttribute": _property,
    "cuMemAlloc": _allocate,
    "cuMemFree": ALLOCATED.pop,
    "cuMemsetD8": ctypes.memset,
    "cuMemcpyHtoD": ctypes.memmove,
    "cuMemcpyDtoH": ctypes.memmove,
    "cuModuleLoadDataEx": lambda image, *_: _Kernel(image[:-1].decode()),
    "cuModuleGetFunction": lambda module, _name: module,
    "cuLaunchKernel": lambda kernel, *rest: kernel.launch(rest[:3], rest[3:6], rest[8]),
}
DRIVER = SimpleNamespace(
    **{name: lambda *given, call=call: (0, call and call(*given)) for name, call in _CALLS.items()},
    **dict.fromkeys(("CUdevice_attribute", "CUpointer_attribute", "CUjit_option", "CUfunction_attribute"), _Names()),
)
