"""Memory objects. Each is a NumPy array of bytes, which kernels and mappings use in place."""

import ctypes
from typing import Any

import numpy as np

from ...runtime.core.arguments import Bytes
from .. import constants as cl
from ..facts import BUFFER_ALIGNMENT
from ..values import uint, ulong
from . import client
from .contexts import Context, InContext
from .entries import Properties, Query, UInt, counted, entry, named
from .objects import Failure, Handles, library, require

KERNEL_ACCESS = cl.MEM_READ_WRITE | cl.MEM_WRITE_ONLY | cl.MEM_READ_ONLY
HOST_ACCESS = cl.MEM_HOST_WRITE_ONLY | cl.MEM_HOST_READ_ONLY | cl.MEM_HOST_NO_ACCESS
HOST_POINTER = cl.MEM_USE_HOST_PTR | cl.MEM_ALLOC_HOST_PTR | cl.MEM_COPY_HOST_PTR
_VALID_FLAGS = {
    kernel | host | pointer | copy
    for kernel in (0, cl.MEM_READ_WRITE, cl.MEM_WRITE_ONLY, cl.MEM_READ_ONLY)
    for host in (0, cl.MEM_HOST_WRITE_ONLY, cl.MEM_HOST_READ_ONLY, cl.MEM_HOST_NO_ACCESS)
    for pointer in (0, cl.MEM_USE_HOST_PTR, cl.MEM_ALLOC_HOST_PTR)
    for copy in (0, cl.MEM_COPY_HOST_PTR * (pointer != cl.MEM_USE_HOST_PTR))
}


class Memory(InContext):
    """`argument` is what a kernel gets. `mappings` has the address of each mapping that is open."""

    handles = Handles(cl.INVALID_MEM_OBJECT)
    kind = cl.MEM_OBJECT_BUFFER
    parent: "Buffer | None" = None
    offset = 0
    properties: tuple[int, ...] = ()

    def __init__(self, context: Context, flags: int, data: Bytes) -> None:
        self.context, self.flags, self.data = context, flags, data
        self.argument: Any = data
        self.mappings: list[int] = []

    def check_host_may(self, read: object = False, write: object = False) -> None:
        barred = cl.MEM_HOST_NO_ACCESS | cl.MEM_HOST_WRITE_ONLY * bool(read) | cl.MEM_HOST_READ_ONLY * bool(write)
        require(not self.flags & barred, cl.INVALID_OPERATION)


class Buffer(Memory):
    def part(self, offset: int, size: int) -> Bytes:
        require(size and offset + size <= len(self.data))
        return self.data[offset : offset + size]

    def inherited_flags(self, flags: int) -> int:
        """Return the flags of an object that shares this one's memory. They may narrow its uses, but not widen them."""
        check_flags(flags)
        require(not flags & HOST_POINTER)
        if self.flags & (cl.MEM_READ_ONLY | cl.MEM_WRITE_ONLY):
            require(not flags & KERNEL_ACCESS & ~self.flags)
        if self.flags & HOST_ACCESS:
            require(not flags & HOST_ACCESS & ~(self.flags | cl.MEM_HOST_NO_ACCESS))
        groups = KERNEL_ACCESS, HOST_ACCESS, HOST_POINTER
        return sum(flags & group or self.flags & group for group in groups)


def check_flags(flags: int) -> None:
    require(flags in _VALID_FLAGS)


def check_host_pointer(flags: int, pointer: int) -> None:
    require(bool(pointer) == bool(flags & (cl.MEM_USE_HOST_PTR | cl.MEM_COPY_HOST_PTR)), cl.INVALID_HOST_PTR)


def allocate(size: int) -> Bytes:
    try:
        room = np.empty(size + BUFFER_ALIGNMENT, np.uint8)
    except MemoryError:
        raise Failure(cl.MEM_OBJECT_ALLOCATION_FAILURE) from None
    start = -address_of(room) % BUFFER_ALIGNMENT
    return room[start : start + size]


def address_of(array: Bytes) -> int:
    """This is several times quicker than NumPy's own ways."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data))


counted("MemObject", Memory)


@entry
def clCreateBuffer(context: Context, flags: int, size: int, pointer: int) -> Buffer:
    check_flags(flags)
    require(0 < size <= library.largest_allocation, cl.INVALID_BUFFER_SIZE)
    check_host_pointer(flags, pointer)
    data = client.array(pointer, size) if flags & cl.MEM_USE_HOST_PTR else allocate(size)
    if flags & cl.MEM_COPY_HOST_PTR:
        np.copyto(data, client.array(pointer, size))
    return Buffer(context, flags or cl.MEM_READ_WRITE, data)


@entry
def clCreateBufferWithProperties(
    context: Context, properties: Properties, flags: int, size: int, pointer: int
) -> Buffer:
    named(properties, (), cl.INVALID_PROPERTY)
    buffer = clCreateBuffer(context, flags, size, pointer)
    buffer.properties = tuple(properties)
    return buffer


@entry
def clCreateSubBuffer(parent: Buffer, flags: int, kind: UInt, region: int) -> Buffer:
    require(not parent.parent, cl.INVALID_MEM_OBJECT)
    flags = parent.inherited_flags(flags)
    require(kind == cl.BUFFER_CREATE_TYPE_REGION and region)
    offset, size = client.read_words(region, 2)
    require(size, cl.INVALID_BUFFER_SIZE)
    buffer = Buffer(parent.context, flags, parent.part(offset, size))
    require(offset % BUFFER_ALIGNMENT == 0, cl.MISALIGNED_SUB_BUFFER_OFFSET)
    buffer.parent, buffer.offset = parent, offset
    return buffer


@entry
def clSetMemObjectDestructorCallback(memory: Memory, function: int, data: int) -> None:
    memory.on_destruction(function, data)


@entry
def clGetMemObjectInfo(memory: Memory, reply: Query) -> None:
    reply.choose(
        {
            cl.MEM_TYPE: uint(memory.kind),
            cl.MEM_FLAGS: ulong(memory.flags),
            cl.MEM_SIZE: ulong(len(memory.data)),
            cl.MEM_HOST_PTR: ulong(address_of(memory.data) if memory.flags & cl.MEM_USE_HOST_PTR else 0),
            cl.MEM_MAP_COUNT: uint(len(memory.mappings)),
            cl.MEM_REFERENCE_COUNT: uint(memory.references),
            cl.MEM_CONTEXT: ulong(memory.context.handle),
            cl.MEM_ASSOCIATED_MEMOBJECT: ulong(memory.parent.handle if memory.parent else 0),
            cl.MEM_OFFSET: ulong(memory.offset),
            cl.MEM_USES_SVM_POINTER: uint(False),
            cl.MEM_PROPERTIES: ulong(*memory.properties),
        }
    )
