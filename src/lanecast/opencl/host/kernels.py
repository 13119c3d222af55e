"""Kernels, and the arguments that the client sets on them."""

import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...diagnostics import limits
from ...frontend.opencl import extent_names
from ...frontend.opencl.reflection import Description
from ...runtime.core.definition import Parameter
from ...runtime.core.runner import Launch
from .. import constants as cl
from ..facts import GROUP_MULTIPLE
from ..values import text, uint, ulong
from . import client
from .buffers import Buffer
from .builds import Build
from .contexts import InContext
from .entries import Query, Reply, UInt, counted, entry
from .images import KINDS, Image
from .objects import Failure, Handles, library, require
from .programs import Program
from .samplers import Sampler

_SIZES_OF_A_RANGE = 8, 16, 24
_SPACES = {
    "global": cl.KERNEL_ARG_ADDRESS_GLOBAL,
    "local": cl.KERNEL_ARG_ADDRESS_LOCAL,
    "constant": cl.KERNEL_ARG_ADDRESS_CONSTANT,
    "private": cl.KERNEL_ARG_ADDRESS_PRIVATE,
}
_ACCESSES = {
    "read_only": cl.KERNEL_ARG_ACCESS_READ_ONLY,
    "write_only": cl.KERNEL_ARG_ACCESS_WRITE_ONLY,
    "read_write": cl.KERNEL_ARG_ACCESS_READ_WRITE,
    "": cl.KERNEL_ARG_ACCESS_NONE,
}
_QUALIFIERS = {
    "const": cl.KERNEL_ARG_TYPE_CONST,
    "restrict": cl.KERNEL_ARG_TYPE_RESTRICT,
    "volatile": cl.KERNEL_ARG_TYPE_VOLATILE,
}
_BARRED_FLAGS = {"read_only": cl.MEM_WRITE_ONLY, "write_only": cl.MEM_READ_ONLY, "read_write": 0}


class _NullBuffer:
    argument = np.empty(0, np.uint8)


# A reader takes the size and the address that `clSetKernelArg` was given, and returns the argument in its plain form.
# As in the specification, an argument does not keep a memory object alive, so for one it returns a weak reference.
Reader = Callable[[int, int], Any]


def _value_reader(parameter: Parameter) -> Reader:
    used, is_struct = parameter.size, parameter.by_value
    padded = used // 3 * 4 if parameter.lanes == 3 else used

    def read(size: int, address: int) -> Any:
        if size != padded or not address:
            raise Failure(cl.INVALID_ARG_VALUE if size == padded else cl.INVALID_ARG_SIZE)
        data = client.MEMORY[address : address + used]
        return np.array(data) if is_struct else data.tobytes()

    return read


def _local(size: int, address: int) -> int:
    require(not address, cl.INVALID_ARG_VALUE)
    require(size, cl.INVALID_ARG_SIZE)
    require(size <= limits.LOCAL_BYTES, cl.OUT_OF_RESOURCES)
    return size


def _handle(size: int, address: int) -> int:
    if size != 8:
        raise Failure(cl.INVALID_ARG_SIZE)
    return address and client.read_word(address)


def _buffer(size: int, address: int) -> weakref.ref[Any]:
    handle = _handle(size, address)
    return weakref.ref(Buffer.find(handle) if handle else _NullBuffer)


def _image(spelling: str, size: int, address: int) -> weakref.ref[Image]:
    image, (access, kind) = Image.find(_handle(size, address)), spelling.split()
    require(KINDS[image.kind].spelling == kind and not image.flags & _BARRED_FLAGS[access], cl.INVALID_ARG_VALUE)
    return weakref.ref(image)


def _sampler(size: int, address: int) -> Any:
    return Sampler.find(_handle(size, address)).argument


def _takes_memory(parameter: Parameter) -> bool:
    return parameter.space not in (None, "local") and not parameter.by_value


def _reader(parameter: Parameter) -> Reader:
    if _takes_memory(parameter):
        return partial(_image, parameter.spelling) if extent_names(parameter.spelling) else _buffer
    if parameter.space == "local":
        return _local
    return _sampler if parameter.spelling == "sampler_t" else _value_reader(parameter)


class Prototype:
    """What all kernel objects of one function share. Some libraries make a new object for each launch."""

    def __init__(self, build: Build, name: str) -> None:
        require(name in build.kernels, cl.INVALID_KERNEL_NAME)
        self.function = build.kernels[name]
        self.parameters = self.function._parameters
        self.readers = list(map(_reader, self.parameters))
        self.memory_indices = [index for index, parameter in enumerate(self.parameters) if _takes_memory(parameter)]
        self.launchers: dict[Any, Launch] = {}  # By the range.


class Kernel(InContext):
    handles = Handles(cl.INVALID_KERNEL)

    def __init__(self, program: Program, name: str) -> None:
        self.context, self.program, self.name = program.context, program, name
        self.build = build = program.executable
        if name not in build.prototypes:
            build.prototypes[name] = Prototype(build, name)
        self.prototype = build.prototypes[name]
        self.readers = self.prototype.readers
        self.arguments: list[Any] = [None] * len(self.readers)
        self.unset = set(range(len(self.readers)))
        program.kernels.add(self)

    @property
    def required_size(self) -> tuple[int, int, int] | None:
        return self.prototype.function._definition.signature.local_size

    @property
    def description(self) -> Description:
        return self.build.describe(self.name)


counted("Kernel", Kernel)


@entry
def clCreateKernel(program: Program, name: int) -> Kernel:
    require(name)
    return Kernel(program, client.read_text(name))


@entry
def clCreateKernelsInProgram(program: Program, capacity: UInt, kernels: int, count: int) -> None:
    names = program.executable.kernels
    if kernels:
        require(capacity >= len(names))
        client.write(kernels, ulong(*[Kernel(program, name).publish() for name in names]))
    client.write_int(count, len(names))


@entry
def clCloneKernel(kernel: Kernel) -> Kernel:
    twin = Kernel(kernel.program, kernel.name)
    twin.arguments, twin.unset = kernel.arguments.copy(), kernel.unset.copy()
    return twin


@entry
def clSetKernelArg(kernel: Kernel, index: UInt, size: int, address: int) -> None:
    if index >= len(kernel.readers):
        raise Failure(cl.INVALID_ARG_INDEX)
    kernel.arguments[index] = kernel.readers[index](size, address)
    kernel.unset.discard(index)


@entry
def clGetKernelInfo(kernel: Kernel, reply: Query) -> None:
    if reply.query == cl.KERNEL_ATTRIBUTES:
        return reply.give(text(" ".join(kernel.description.attributes)))
    reply.choose(
        {
            cl.KERNEL_FUNCTION_NAME: text(kernel.name),
            cl.KERNEL_NUM_ARGS: uint(len(kernel.arguments)),
            cl.KERNEL_REFERENCE_COUNT: uint(kernel.references),
            cl.KERNEL_CONTEXT: ulong(kernel.context.handle),
            cl.KERNEL_PROGRAM: ulong(kernel.program.handle),
        }
    )


@entry
def clGetKernelArgInfo(kernel: Kernel, index: UInt, reply: Query) -> None:
    require(index < len(kernel.arguments), cl.INVALID_ARG_INDEX)
    type_name, space, access, qualifiers = kernel.description.parameters[index]
    reply.choose(
        {
            cl.KERNEL_ARG_NAME: text(kernel.prototype.parameters[index].name),
            cl.KERNEL_ARG_TYPE_NAME: text(type_name),
            cl.KERNEL_ARG_ADDRESS_QUALIFIER: uint(_SPACES[space]),
            cl.KERNEL_ARG_ACCESS_QUALIFIER: uint(_ACCESSES[access]),
            cl.KERNEL_ARG_TYPE_QUALIFIER: ulong(sum(_QUALIFIERS[word] for word in qualifiers)),
        }
    )


@entry
def clGetKernelWorkGroupInfo(kernel: Kernel, device: int, reply: Query) -> None:
    require(device in (0, library.device), cl.INVALID_DEVICE)
    match reply.query:
        case cl.KERNEL_LOCAL_MEM_SIZE:
            given = sum(argument for argument in kernel.arguments if isinstance(argument, int))
            reply.give(ulong(kernel.description.local_bytes + given))
        case cl.KERNEL_PRIVATE_MEM_SIZE:
            reply.give(ulong(kernel.description.private_bytes))
        case _:
            reply.choose(
                {
                    cl.KERNEL_WORK_GROUP_SIZE: ulong(limits.GROUP_ITEMS),
                    cl.KERNEL_COMPILE_WORK_GROUP_SIZE: ulong(*kernel.required_size or (0, 0, 0)),
                    cl.KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE: ulong(GROUP_MULTIPLE),
                    cl.KERNEL_SPILL_MEM_SIZE_INTEL: ulong(0),
                }
            )


@entry
def clGetKernelSubGroupInfo(
    kernel: Kernel, device: int, query: UInt, given_size: int, given: int, capacity: int, value: int, size: int
) -> None:
    require(device in (0, library.device), cl.INVALID_DEVICE)
    reply, lanes = Reply(query, capacity, value, size), kernel.description.sub_group_size
    if query in (cl.KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, cl.KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE):
        require(given and given_size in _SIZES_OF_A_RANGE)
        count = -(-math.prod(client.read_words(given, given_size // 8)) // lanes)
        reply.give(ulong(count if query == cl.KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE else lanes))
    elif query == cl.KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT:
        require(given and given_size == 8 and (capacity in _SIZES_OF_A_RANGE or not value))
        reply.give(ulong(*_group_of(kernel, client.read_word(given), lanes))[: capacity or None])
    else:
        is_required = any("reqd_sub_group_size" in attribute for attribute in kernel.description.attributes)
        reply.choose(
            {
                cl.KERNEL_MAX_NUM_SUB_GROUPS: ulong(limits.GROUP_ITEMS // lanes),
                cl.KERNEL_COMPILE_NUM_SUB_GROUPS: ulong(0),
                cl.KERNEL_COMPILE_SUB_GROUP_SIZE_INTEL: ulong(lanes * is_required),
            }
        )


entry(clGetKernelSubGroupInfo, name="clGetKernelSubGroupInfoKHR")


def _group_of(kernel: Kernel, count: int, lanes: int) -> tuple[int, int, int]:
    """Return a local size that makes exactly so many whole sub-groups, or zeros if the kernel can have none."""
    group = kernel.required_size or (count * lanes, 1, 1)
    return group if 0 < math.prod(group) == count * lanes <= limits.GROUP_ITEMS else (0, 0, 0)
