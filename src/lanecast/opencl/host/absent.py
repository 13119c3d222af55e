"""The optional parts of the API that the device does not report. Each function fails as the specification says."""

from collections.abc import Callable

from .. import constants as cl
from ..records import FAILS, FAILS_TO_CREATE, GIVES_NULL
from . import client
from .buffers import Memory
from .contexts import Context
from .entries import ENTRIES, Device, Implementation, checked_device, entry
from .kernels import Kernel
from .objects import Failure
from .programs import Program
from .queues import Queue


def _refuse(
    find: Callable[[int], object],
    word_counts: dict[str, int],
    status: int = cl.INVALID_OPERATION,
    creates: bool = False,
) -> None:
    """`find` takes the first argument. If that is a wrong handle, its own error comes first."""

    def call(handle: int, *words: int) -> int:
        code = status
        try:
            find(handle)
        except Failure as failure:
            code = failure.status
        if not creates:
            return code
        client.write_int(words[-1], code)
        return 0

    for name, count in word_counts.items():
        ENTRIES[name] = Implementation(call, count, FAILS_TO_CREATE if creates else FAILS)


# Shared virtual memory. A pointer in a kernel is a buffer and an offset, so none can be shared with the host.
ENTRIES["clSVMAlloc"] = Implementation(lambda *words: 0, 4, GIVES_NULL)
_refuse(Context.find, {"clSVMFree": 2})
_refuse(Kernel.find, {"clSetKernelArgSVMPointer": 3, "clSetKernelExecInfo": 4})
_refuse(Queue.find, {"clEnqueueSVMFree": 8, "clEnqueueSVMMemcpy": 8, "clEnqueueSVMMemFill": 8})
_refuse(Queue.find, {"clEnqueueSVMMap": 8, "clEnqueueSVMUnmap": 5, "clEnqueueSVMMigrateMem": 8})

# Pipes, queues on the device, and sub-devices.
_refuse(Context.find, {"clCreatePipe": 6}, creates=True)
_refuse(Memory.find, {"clGetPipeInfo": 5}, cl.INVALID_MEM_OBJECT)
_refuse(checked_device, {"clCreateSubDevices": 5, "clCreateSubDevicesEXT": 5}, cl.INVALID_VALUE)
_refuse(checked_device, {"clRetainDeviceEXT": 1, "clReleaseDeviceEXT": 1})


@entry
def clSetDefaultDeviceCommandQueue(context: Context, device: Device, queue: int) -> None:
    raise Failure(cl.INVALID_OPERATION)


# Kernels that are not OpenCL C.
_refuse(Context.find, {"clCreateProgramWithIL": 4}, creates=True)
_refuse(Context.find, {"clCreateProgramWithBuiltInKernels": 5}, cl.INVALID_VALUE, creates=True)
_refuse(Program.find, {"clSetProgramSpecializationConstant": 4, "clSetProgramReleaseCallback": 3})
_refuse(Queue.find, {"clEnqueueNativeKernel": 10})

# Sharing with OpenGL and EGL.
_refuse(Context.find, {"clCreateFromGLBuffer": 4, "clCreateFromGLRenderbuffer": 4}, creates=True)
_refuse(Context.find, {f"clCreateFromGLTexture{axes}": 6 for axes in ("", "2D", "3D")}, creates=True)
_refuse(Context.find, {"clCreateFromEGLImageKHR": 6, "clCreateEventFromEGLSyncKHR": 4}, creates=True)
_refuse(Context.find, {"clCreateEventFromGLsyncKHR": 3}, creates=True)
_refuse(Memory.find, {"clGetGLObjectInfo": 3, "clGetGLTextureInfo": 5})
_refuse(client.read_properties, {"clGetGLContextInfoKHR": 5})
_refuse(Queue.find, {"clEnqueueAcquireGLObjects": 6, "clEnqueueReleaseGLObjects": 6})
_refuse(Queue.find, {"clEnqueueAcquireEGLObjectsKHR": 6, "clEnqueueReleaseEGLObjectsKHR": 6})
