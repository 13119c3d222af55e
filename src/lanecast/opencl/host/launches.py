"""Commands that run a kernel. All that follows from the range is worked out once, and kept as a launcher."""

import ctypes
import math
import struct
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...api.images import Image
from ...api.kernel import Kernel as Function
from ...diagnostics import ArgumentValueError, limits
from ...ir import Grid
from ...llvm import backend
from ...runtime.core.arguments import Local, raw
from ...runtime.core.runner import Launch
from ...runtime.cpu.in_process import SETUPS_KEPT, InProcess
from .. import constants as cl
from . import profiles
from .client import MEMORY
from .entries import UInt, entry
from .events import Linked, Links
from .kernels import Kernel
from .objects import Failure, library, require
from .queues import Queue

_READ_SIZES = {count: struct.Struct(f"{count}Q").unpack_from for count in (1, 2, 3)}
_RETIRE = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: backend.retire())

# The global size, the local size and the offset. One that the client left out is 0.
Range = tuple[Any, Any, Any]


def _grid(function: Function, range_: Range) -> Grid:
    total, local, offset = range_
    require(max(math.prod(total), *total) <= limits.RANGE_ITEMS, cl.INVALID_GLOBAL_WORK_SIZE)
    if offset:
        require(max(map(sum, zip(total, offset, strict=True))) <= limits.RANGE_ITEMS, cl.INVALID_GLOBAL_OFFSET)
    if local:
        require(max(local) <= limits.GROUP_ITEMS, cl.INVALID_WORK_ITEM_SIZE)
    try:
        return function._definition.signature.grid(
            total, {"local_size": local or None, "global_offset": offset or None}
        )
    except ArgumentValueError:
        raise Failure(cl.INVALID_WORK_GROUP_SIZE) from None


def _launch_nothing(*arguments: Any) -> None:
    """Since OpenCL 2.1, an empty range is no error."""


def _as_argument(plain: Any) -> Any:
    """Return what a user of `lc.Program` would pass. Kernels need an image's rows to follow one another."""
    if isinstance(plain, Image):
        return plain if plain.array.flags.c_contiguous else replace(plain, array=plain.array.copy())
    if isinstance(plain, bytes | np.ndarray):
        return raw(np.frombuffer(plain, np.uint8))
    return Local(plain) if isinstance(plain, int) else plain


def _launch_as_a_user(function: Function, range_: Range, *plain: Any) -> None:
    """This is the way for kernels with hidden parameters, such as those that take images, for uneven groups, and for
    the search for races and profiles.
    """
    total, local, offset = range_
    arguments = list(map(_as_argument, plain))
    try:
        launch = partial(profiles.launch_and_profile, function, total) if profiles.folder() else function[total]
        launch(*arguments, local_size=local or None, global_offset=offset or None)
    finally:
        for parameter, given, used in zip(function._parameters, plain, arguments, strict=True):
            if isinstance(given, Image) and used is not given and not parameter.read_only:
                np.copyto(given.array, used.array)


def _retire_llvm_at_exit() -> None:
    """A C program's exit handlers may still use OpenCL, and the older ones run after LLVM's own.

    So this one is registered whenever LLVM may be about to add some. A Python of the program's own ends before any.
    """
    if library.is_embedded:
        ctypes.CDLL(None)["__cxa_atexit"](_RETIRE, None, None)


def _launcher(function: Function, range_: Range) -> Launch:
    if not range_[0] or not all(range_[0]):
        return _launch_nothing
    grid = _grid(function, range_)
    is_plain = type(function) is Function and grid.is_even and not (function._finds_races or profiles.folder())
    if is_plain and isinstance(function._runner, InProcess):
        return function._runner.setup(grid).run
    return partial(_launch_as_a_user, function, range_)


def _enqueue(queue: Queue, kind: int, kernel: Kernel, range_: Range, links: Links) -> None:
    if kernel.context is not queue.context:
        raise Failure(cl.INVALID_CONTEXT)
    if kernel.unset:
        raise Failure(cl.INVALID_KERNEL_ARGS)
    launchers = kernel.prototype.launchers
    launch = launchers.get(range_)
    if launch is None:
        if len(launchers) > SETUPS_KEPT:
            launchers.clear()
        if not launchers:
            _retire_llvm_at_exit()
        launch = launchers[range_] = _launcher(kernel.prototype.function, range_)
    arguments, memories = kernel.arguments.copy(), []
    for index in kernel.prototype.memory_indices:
        if (memory := arguments[index]()) is None:
            kernel.context.report(f"argument {index} of '{kernel.name}' was released before the kernel was enqueued")
            raise Failure(cl.INVALID_KERNEL_ARGS)
        arguments[index] = memory.argument
        memories.append(memory)
    queue.enqueue(kind, (launch, arguments, memories), links)


@entry
def clEnqueueNDRangeKernel(
    queue: Queue, kernel: Kernel, axes: UInt, offset: int, total: int, local: int, links: Linked
) -> None:
    if not 1 <= axes <= 3:
        raise Failure(cl.INVALID_WORK_DIMENSION)
    read = _READ_SIZES[axes]
    range_ = total and read(MEMORY, total), local and read(MEMORY, local), offset and read(MEMORY, offset)
    _enqueue(queue, cl.COMMAND_NDRANGE_KERNEL, kernel, range_, links)


@entry
def clEnqueueTask(queue: Queue, kernel: Kernel, links: Linked) -> None:
    _enqueue(queue, cl.COMMAND_TASK, kernel, ((1,), (1,), 0), links)
