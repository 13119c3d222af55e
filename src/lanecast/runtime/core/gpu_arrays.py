"""Recognises the arrays that live on an NVIDIA GPU, and reads where they are.

PyTorch's and CuPy's are read directly, which is quick, and work on them goes to that library's current stream. Any
other library is asked through the CUDA Array Interface, or else through DLPack. No library is imported here.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache, partial
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype

from ...diagnostics import ArgumentTypeError, ArgumentValueError, TargetError
from ...lazy import lock, ml_dtype
from ...llvm.gpu_kernel import WIDEST_ACCESS
from .arguments import Local, Raw
from .sharing import place_of_empty_tensor

DEFAULT_STREAM = 1  # As the driver, DLPack and the CUDA Array Interface all number it.
_ON_A_GPU = 2, 13  # DLPack's numbers for CUDA's own memory, and for its managed memory.
_BFLOAT16 = "<V2"  # As PyTorch and ml_dtypes spell it. Plain bytes have no order, and are `|V2`.
_PROBLEMS = RuntimeError, TypeError, KeyError, BufferError, AttributeError
Stream = int | Callable[[], int] | None


class View(NamedTuple):
    """An array on a GPU, whose `strides` count bytes. `gpu` is None if only the driver can tell which.

    Work on it is ordered by `stream`, or by the one that calling that gives. `owner` must live until such work is done.
    It is None where the library frees memory in the order of that stream.
    """

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    is_read_only: bool
    gpu: int | None
    stream: Stream
    owner: Any


def view_of(thing: Any) -> View | None:
    """Return None for anything that is not an array on a GPU."""
    try:
        return _reader(type(thing)).view(thing)
    except _PROBLEMS as problem:
        raise ArgumentTypeError(f"this {type(thing).__name__} cannot be passed to a kernel: {problem}") from None


def first_gpu(things: Iterable[Any], ask_driver: Callable[[View], int]) -> int | None:
    """Return the GPU that the first array on one is on."""
    for thing in things:
        if (gpu := _reader(type(thing)).gpu(thing)) is not None:
            return gpu if isinstance(gpu, int) else ask_driver(gpu)
    return None


def glance(thing: Any) -> tuple[int, Any, Any]:
    """Return all that a repeated launch needs: an argument's address, its owner, and a key for the rest of its view.

    Raises `LookupError` for an array that is not on a GPU, unless its key shows that.
    """
    return _reader(type(thing)).glance(thing)


def glance_at(
    arguments: Sequence[Any], places: Iterable[int], *key: Any
) -> tuple[tuple[Any, ...], dict[int, int], list[Any]]:
    """Return a key that also describes the arguments at some places, their addresses, and the owners to keep alive."""
    addresses, owners = {}, []
    for place in places:
        addresses[place], owner, form = glance(arguments[place])
        key += (form, addresses[place] % WIDEST_ACCESS)
        if owner is not None:
            owners.append(owner)
    return key, addresses, owners


def _of_tensor(tensor: Any) -> View | None:
    """Autograd would not know of a write, so a tensor that it follows can only be read."""
    if not tensor.is_cuda:
        return None
    if tensor.is_neg() or tensor.is_conj():
        raise ArgumentValueError("a tensor is negated or conjugated lazily: pass x.resolve_neg().resolve_conj()")
    name, gpu = str(tensor.dtype).removeprefix("torch."), tensor.get_device()
    dtype = np.dtype(ml_dtype(name) if name.startswith(("bfloat", "float8")) else name)
    strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    address, stream = tensor.data_ptr() or place_of_empty_tensor(tensor), _current_stream("torch", gpu)
    return View(address, tuple(tensor.shape), strides, dtype, tensor.requires_grad, gpu, stream, None)


def _of_cupy(array: Any) -> View:
    gpu = array.data.device_id
    return View(array.data.ptr, array.shape, array.strides, array.dtype, False, gpu, _current_stream("cupy", gpu), None)


@cache
def _current_stream(library: str, gpu: int) -> Callable[[], int]:
    """PyTorch's public way to ask takes longer than a launch. This is the one that its own compiled code uses."""
    module = sys.modules[library]
    if library == "torch":
        return partial(module._C._cuda_getCurrentRawStream, gpu)
    return lambda: int(module.cuda.get_current_stream(gpu).ptr)


def _of_jax(array: Any) -> View | None:
    """Its CUDA Array Interface would wait for the array, and its DLPack does not say that it must not change."""
    view = _through_dlpack(array) if any(device.platform == "gpu" for device in array.devices()) else None
    return view and view._replace(is_read_only=True)


def _of_any_library(thing: Any) -> View | None:
    if not (given := getattr(thing, "__cuda_array_interface__", None)):
        return _through_dlpack(thing) if hasattr(thing, "__dlpack_device__") else None
    if given.get("mask") is not None:
        message = "has a mask, which a kernel would ignore: pass the data and the mask as two arrays"
        raise ArgumentValueError(f"this {type(thing).__name__} {message}")
    (address, is_read_only), shape, fields = given["data"], tuple(given["shape"]), given.get("descr", ())
    if any(name for name, *_ in fields):
        dtype = descr_to_dtype(fields)
    else:
        dtype = np.dtype(ml_dtype("bfloat16") if given["typestr"] == _BFLOAT16 else given["typestr"])
    strides = tuple(given.get("strides") or _in_c_order(shape, dtype.itemsize))
    return View(address or 0, shape, strides, dtype, is_read_only, None, given.get("stream"), thing)


def _through_dlpack(thing: Any) -> View | None:
    """The producer makes the default stream wait until the array is ready."""
    if thing.__dlpack_device__()[0] not in _ON_A_GPU:
        return None
    with lock:
        try:
            from cuda.core.utils import StridedMemoryView
        except ImportError as problem:
            remedy = "install lanecast with its extra, [cuda]"
            raise TargetError(f"this {type(thing).__name__} needs NVIDIA's cuda.core ({problem}): {remedy}") from None

    view = StridedMemoryView.from_dlpack(thing, stream_ptr=DEFAULT_STREAM)
    size = view.dtype.itemsize
    strides = tuple([stride * size for stride in view.strides]) if view.strides else _in_c_order(view.shape, size)
    return View(view.ptr, view.shape, strides, view.dtype, view.readonly, view.device_id, DEFAULT_STREAM, view)


def _in_c_order(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    strides = [size]
    for count in shape[:0:-1]:
        strides.append(strides[-1] * count)
    return tuple(strides[: len(shape)][::-1])


class Probes(NamedTuple):
    """Quick ways to ask an array for its address, and for all else that decides its view. Native code uses them.

    For a tensor, DLPack can tell it the address and the `layout` sooner, but not the other `traits`.
    """

    address: Callable[[Any], int]
    layout: tuple[Callable[[Any], Any], ...]
    traits: tuple[Callable[[Any], Any], ...] = ()


_TENSOR = Probes(
    methodcaller("data_ptr"),
    (attrgetter("shape", "device"), methodcaller("stride")),
    (attrgetter("dtype"), attrgetter("requires_grad"), methodcaller("is_neg")),
)
_COMPLEX_TENSOR = _TENSOR._replace(traits=(*_TENSOR.traits, methodcaller("is_conj")))
_ALL_OF_A_TENSOR = _COMPLEX_TENSOR.layout + _COMPLEX_TENSOR.traits
_CUPY = Probes(attrgetter("data.ptr"), (attrgetter("shape", "strides", "dtype", "data.device_id"),))


def probes_of(thing: Any) -> Probes | None:
    probes = _reader(type(thing)).probes
    return _COMPLEX_TENSOR if probes is _TENSOR and thing.dtype.is_complex else probes


def _at_tensor(x: Any) -> tuple[int, Any, Any]:
    return x.data_ptr() or place_of_empty_tensor(x), None, tuple([trait(x) for trait in _ALL_OF_A_TENSOR])


def _at_cupy(x: Any) -> tuple[int, Any, Any]:
    return x.data.ptr, None, _CUPY.layout[0](x)


def _at_raw(raw: Raw) -> tuple[int, Any, Any]:
    address, owner, key = glance(raw.source)
    return address, owner, (Raw, key)


def _at_view(thing: Any) -> tuple[int, Any, Any]:
    if not (view := view_of(thing)):
        raise LookupError
    return view.address, view.owner, view[1:-1]


class _Reader(NamedTuple):
    """How to read one type of argument. `gpu` gives the number of an array's GPU, or else its view."""

    view: Callable[[Any], View | None]
    glance: Callable[[Any], tuple[int, Any, Any]] = _at_view
    gpu: Callable[[Any], int | View | None] = view_of
    probes: Probes | None = None


def _nothing(_thing: Any) -> None:
    return None


def _reader_for(kind: type) -> _Reader:
    def is_of(module: str, name: str) -> bool:
        return issubclass(kind, getattr(sys.modules.get(module), name, ()))

    if kind is View:
        return _Reader(lambda view: view)
    if kind is Raw:
        return _Reader(lambda raw: view_of(raw.source), _at_raw)
    if issubclass(kind, Local | None):
        return _Reader(_nothing, lambda thing: (0, None, thing), _nothing)
    if issubclass(kind, np.ndarray | np.generic | int | float):
        return _Reader(_nothing, gpu=_nothing)
    if is_of("torch", "Tensor"):
        return _Reader(_of_tensor, _at_tensor, lambda tensor: tensor.get_device() if tensor.is_cuda else None, _TENSOR)
    if is_of("cupy", "ndarray"):
        return _Reader(_of_cupy, _at_cupy, lambda array: array.data.device_id, _CUPY)
    return _Reader(_of_jax if is_of("jax", "Array") else _of_any_library)


_reader: Callable[[type], _Reader] = lru_cache(maxsize=256)(_reader_for)
