"""PyTorch's and CuPy's arrays on the simulated GPU, with the few attributes that lanecast reads, and a current stream.

The tensors are the real PyTorch's, on the CPU and in disguise. CuPy needs a GPU, so all of it is made up.
"""

import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from emulators.simulated_gpu import DRIVER, MEMORY, copied
from lanecast.runtime.cpu.known_objects import KNOWN, learn_tensors


class Library:
    """`put` and `get` copy to the GPU and back. All work goes to `stream`."""

    def __init__(self, put, view):
        self.put, self.view, self.stream = put, view, 0

    def get(self, array):
        DRIVER.run(self.stream or 1)
        return self.view(array).copy()

    @contextmanager
    def on_stream(self, stream):
        with mock.patch.object(self, "stream", stream):
            yield stream


class _CupyArray:
    def __init__(self, array, gpu=0):
        self.array = array
        self.data = SimpleNamespace(ptr=array.ctypes.data, device_id=gpu)
        self.shape, self.strides, self.dtype = array.shape, array.strides, array.dtype

    def __getitem__(self, index):
        return _CupyArray(self.array[index], self.data.device_id)

    def transpose(self, axes):
        return _CupyArray(self.array.transpose(axes))

    def reshape(self, shape):
        return _CupyArray(self.array.reshape(shape))

    def copy(self):
        DRIVER.run_all()
        return _CupyArray(copied(self.array))


_CUPY = Library(lambda array, gpu=0: _CupyArray(copied(array, gpu), gpu), lambda there: there.array)
_TORCH = Library(lambda array: sys.modules["torch"].from_numpy(copied(array)), lambda tensor: tensor.detach().numpy())


@contextmanager
def cupy():
    module = SimpleNamespace(
        ndarray=_CupyArray,
        empty=lambda shape, dtype: _CUPY.put(np.empty(shape, dtype)),
        cuda=SimpleNamespace(Device=nullcontext, get_current_stream=lambda _gpu: SimpleNamespace(ptr=_CUPY.stream)),
    )
    with pytest.MonkeyPatch.context() as patches, DRIVER.first_gpu_current():
        patches.setitem(sys.modules, "cupy", module)
        yield _CUPY


@contextmanager
def torch():
    module = pytest.importorskip("torch")

    def address(tensor, usual=module.Tensor.data_ptr):
        MEMORY.add(module.empty(0, dtype=module.uint8).set_(tensor.untyped_storage()).numpy())
        return usual(tensor)

    with pytest.MonkeyPatch.context() as patches, DRIVER.first_gpu_current():
        learn_tensors()
        patches.setattr(KNOWN, "describe_tensor", 0)  # DLPack would tell the CPU's launcher where they really are.
        patches.setattr(module.Tensor, "is_cuda", True, raising=False)
        patches.setattr(module.Tensor, "data_ptr", address, raising=False)
        patches.setattr(module.Tensor, "get_device", lambda _: 0, raising=False)
        patches.setattr(module._C, "_cuda_getCurrentRawStream", lambda _gpu: _TORCH.stream, raising=False)
        yield _TORCH


class OnlyDLPack:
    """An array as JAX's are: it is made on a stream of its own, which the consumer's is made to wait for."""

    def __init__(self, array, stream):
        self.array, self.stream = array, stream

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version):
        DRIVER.enqueue(stream, lambda own=self.stream: DRIVER.run(own))
        return self.array.__dlpack__(max_version=max_version)
