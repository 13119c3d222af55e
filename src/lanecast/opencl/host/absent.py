"""The optional parts of the API that the device does not report. Each function fails as the specification says."""

from .. import constants as cl
from ..records import FAILS, FAILS_TO_CREATE, GIVES_NULL
from . import client
from .entries import ENTRIES, Implementation


def _refuse(word_counts: dict[str, int], status: int = cl.INVALID_OPERATION, creates: bool = False) -> None:
    def call(*words: int) -> int:
        if not creates:
            return status
        client.write_int(words[-1], status)
        return 0

    for name, count in word_counts.items():
        ENTRIES[name] = Implementation(call, count, FAILS_TO_CREATE if creates else FAILS)


# Shared virtual memory. A pointer in a kernel is a buffer and an offset, so none can be shared with the host.
ENTRIES["clSVMAlloc"] = Implementation(lambda *words: 0, 4, GIVES_NULL)
_refuse({"clSVMFree": 2, "clSetKernelArgSVMPointer": 3, "clSetKernelExecInfo": 4})
_refuse({"clEnqueueSVMFree": 8, "clEnqueueSVMMemcpy": 8, "clEnqueueSVMMemFill": 8})
_refuse({"clEnqueueSVMMap": 8, "clEnqueueSVMUnmap": 5, "clEnqueueSVMMigrateMem": 8})

# Pipes, queues on the device, and sub-devices.
_refuse({"clCreatePipe": 6}, creates=True)
_refuse({"clGetPipeInfo": 5}, cl.INVALID_MEM_OBJECT)
_refuse({"clSetDefaultDeviceCommandQueue": 3, "clSetCommandQueueProperty": 4})
_refuse({"clCreateSubDevices": 5, "clCreateSubDevicesEXT": 5}, cl.INVALID_VALUE)
_refuse({"clRetainDeviceEXT": 1, "clReleaseDeviceEXT": 1})

# Kernels that are not OpenCL C.
_refuse({"clCreateProgramWithIL": 4}, creates=True)
_refuse({"clCreateProgramWithBuiltInKernels": 5}, cl.INVALID_VALUE, creates=True)
_refuse({"clSetProgramSpecializationConstant": 4, "clSetProgramReleaseCallback": 3, "clEnqueueNativeKernel": 10})

# Sharing with OpenGL and EGL.
_refuse({"clCreateFromGLBuffer": 4, "clCreateFromGLRenderbuffer": 4, "clCreateFromEGLImageKHR": 6}, creates=True)
_refuse({"clCreateFromGLTexture": 6, "clCreateFromGLTexture2D": 6, "clCreateFromGLTexture3D": 6}, creates=True)
_refuse({"clCreateEventFromGLsyncKHR": 3, "clCreateEventFromEGLSyncKHR": 4}, creates=True)
_refuse({"clGetGLObjectInfo": 3, "clGetGLTextureInfo": 5, "clGetGLContextInfoKHR": 5})
_refuse({"clEnqueueAcquireGLObjects": 6, "clEnqueueReleaseGLObjects": 6})
_refuse({"clEnqueueAcquireEGLObjectsKHR": 6, "clEnqueueReleaseEGLObjectsKHR": 6})
