"""Commands that read, write, copy, fill and map memory. Each names two arrays, and NumPy copies one to the other."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ...api import images as arguments
from ...api.program import Program
from ...builtins.pixels import Format
from ...runtime.core.arguments import Bytes, raw
from .. import constants as cl
from ..records import SUCCEEDS_WITH_EVENT
from . import client
from .boxes import Box, Coordinates
from .buffers import Buffer, Memory, address_of
from .entries import UInt, entry
from .events import Linked, Links
from .images import Image
from .objects import Failure, require
from .queues import NO_ACTION, Queue, nothing

_PATTERN_SIZES = [1 << power for power in range(8)]
_FILL_BLOCK_BYTES = 4096
_ONE_PIXEL = "kernel void write(write_only image1d_t pixel, TYPE colour) { FUNCTION(pixel, 0, colour); }"


class _Side(NamedTuple):
    """One end of a copy. Without a memory object, it is the client's."""

    array: Bytes
    memory: Memory | None = None


def _copy(queue: Queue, kind: int, source: _Side, target: _Side, links: Links, blocks: int = False) -> None:
    memories = [side.memory for side in (source, target) if side.memory]
    queue.context.check_owns(*memories)
    if len(memories) == 1:
        memories[0].check_host_may(read=source.memory, write=target.memory)
    elif (memories[0].parent or memories[0]) is (memories[1].parent or memories[1]):
        require(not np.shares_memory(source.array, target.array), cl.MEM_COPY_OVERLAP)
    queue.enqueue(kind, (np.copyto, (target.array, source.array), memories), links, blocks)


def _client_bytes(pointer: int, size: int) -> _Side:
    require(pointer)
    return _Side(client.array(pointer, size))


def _rectangle(region: Coordinates, row_pitch: int, slice_pitch: int) -> Box:
    box = Box.of(region, row_pitch, slice_pitch)
    require(box.slice_pitch % box.row_pitch == 0)
    return box


# Buffers


@entry
def clEnqueueReadBuffer(
    queue: Queue, buffer: Buffer, blocks: UInt, offset: int, size: int, pointer: int, links: Linked
) -> None:
    source = _Side(buffer.part(offset, size), buffer)
    _copy(queue, cl.COMMAND_READ_BUFFER, source, _client_bytes(pointer, size), links, blocks)


@entry
def clEnqueueWriteBuffer(
    queue: Queue, buffer: Buffer, blocks: UInt, offset: int, size: int, pointer: int, links: Linked
) -> None:
    target = _Side(buffer.part(offset, size), buffer)
    _copy(queue, cl.COMMAND_WRITE_BUFFER, _client_bytes(pointer, size), target, links, blocks)


@entry
def clEnqueueCopyBuffer(
    queue: Queue, source: Buffer, target: Buffer, source_offset: int, target_offset: int, size: int, links: Linked
) -> None:
    sides = _Side(source.part(source_offset, size), source), _Side(target.part(target_offset, size), target)
    _copy(queue, cl.COMMAND_COPY_BUFFER, *sides, links)


def _transfer_rectangle(
    kind: int,
    queue: Queue,
    buffer: Buffer,
    blocks: UInt,
    origin: Coordinates,
    host_origin: Coordinates,
    region: Coordinates,
    row_pitch: int,
    slice_pitch: int,
    host_row_pitch: int,
    host_slice_pitch: int,
    pointer: int,
    links: Linked,
) -> None:
    ours = _Side(_rectangle(region, row_pitch, slice_pitch).within(buffer.data, origin), buffer)
    theirs = _Side(_rectangle(region, host_row_pitch, host_slice_pitch).at(pointer, host_origin))
    source, target = (ours, theirs) if kind == cl.COMMAND_READ_BUFFER_RECT else (theirs, ours)
    _copy(queue, kind, source, target, links, blocks)


entry(partial(_transfer_rectangle, cl.COMMAND_READ_BUFFER_RECT), name="clEnqueueReadBufferRect")
entry(partial(_transfer_rectangle, cl.COMMAND_WRITE_BUFFER_RECT), name="clEnqueueWriteBufferRect")


@entry
def clEnqueueCopyBufferRect(
    queue: Queue,
    source: Buffer,
    target: Buffer,
    source_origin: Coordinates,
    target_origin: Coordinates,
    region: Coordinates,
    source_row_pitch: int,
    source_slice_pitch: int,
    target_row_pitch: int,
    target_slice_pitch: int,
    links: Linked,
) -> None:
    read = _rectangle(region, source_row_pitch, source_slice_pitch)
    written = _rectangle(region, target_row_pitch, target_slice_pitch)
    require(source is not target or read.row_pitch == written.row_pitch or read.slice_pitch == written.slice_pitch)
    sides = (
        _Side(read.within(source.data, source_origin), source),
        _Side(written.within(target.data, target_origin), target),
    )
    _copy(queue, cl.COMMAND_COPY_BUFFER_RECT, *sides, links)


def _fill(target: Bytes, pattern: bytes) -> None:
    """Repeat a pattern along the last axis. NumPy is slow to repeat a short row, so a long one is made first."""
    block = np.frombuffer(pattern * (_FILL_BLOCK_BYTES // len(pattern)), np.uint8)
    whole, rest = divmod(target.shape[-1], len(block))
    target[..., : whole * len(block)].reshape(*target.shape[:-1], whole, len(block), copy=False)[...] = block
    target[..., whole * len(block) :] = block[:rest]


@entry
def clEnqueueFillBuffer(
    queue: Queue, buffer: Buffer, pattern: int, pattern_size: int, offset: int, size: int, links: Linked
) -> None:
    queue.context.check_owns(buffer)
    require(pattern and pattern_size in _PATTERN_SIZES and offset % pattern_size == size % pattern_size == 0)
    action = _fill, (buffer.part(offset, size), client.read(pattern, pattern_size)), buffer
    queue.enqueue(cl.COMMAND_FILL_BUFFER, action, links)


# Images


def _transfer_pixels(
    kind: int,
    queue: Queue,
    image: Image,
    blocks: UInt,
    origin: Coordinates,
    region: Coordinates,
    row_pitch: int,
    slice_pitch: int,
    pointer: int,
    links: Linked,
) -> None:
    ours = _Side(image.part(origin, region), image)
    theirs = _Side(image.shape.box(image.format, region, row_pitch, slice_pitch).at(pointer))
    source, target = (ours, theirs) if kind == cl.COMMAND_READ_IMAGE else (theirs, ours)
    _copy(queue, kind, source, target, links, blocks)


entry(partial(_transfer_pixels, cl.COMMAND_READ_IMAGE), name="clEnqueueReadImage")
entry(partial(_transfer_pixels, cl.COMMAND_WRITE_IMAGE), name="clEnqueueWriteImage")


@entry
def clEnqueueCopyImage(
    queue: Queue,
    source: Image,
    target: Image,
    source_origin: Coordinates,
    target_origin: Coordinates,
    region: Coordinates,
    links: Linked,
) -> None:
    require(source.format == target.format, cl.IMAGE_FORMAT_MISMATCH)
    sides = _Side(source.part(source_origin, region), source), _Side(target.part(target_origin, region), target)
    _copy(queue, cl.COMMAND_COPY_IMAGE, *sides, links)


def _pixels_in_buffer(buffer: Buffer, offset: int, image: Image, region: Coordinates) -> _Side:
    require(buffer is not image.parent, cl.INVALID_MEM_OBJECT)
    return _Side(image.shape.box(image.format, region).within(buffer.data, (offset, 0, 0)), buffer)


@entry
def clEnqueueCopyImageToBuffer(
    queue: Queue, image: Image, buffer: Buffer, origin: Coordinates, region: Coordinates, offset: int, links: Linked
) -> None:
    source, target = _Side(image.part(origin, region), image), _pixels_in_buffer(buffer, offset, image, region)
    _copy(queue, cl.COMMAND_COPY_IMAGE_TO_BUFFER, source, target, links)


@entry
def clEnqueueCopyBufferToImage(
    queue: Queue, buffer: Buffer, image: Image, offset: int, origin: Coordinates, region: Coordinates, links: Linked
) -> None:
    source, target = _pixels_in_buffer(buffer, offset, image, region), _Side(image.part(origin, region), image)
    _copy(queue, cl.COMMAND_COPY_BUFFER_TO_IMAGE, source, target, links)


@cache
def _pixel_writer(type: str, suffix: str) -> Program:
    return Program(_ONE_PIXEL, f"-DTYPE={type} -DFUNCTION=write_image{suffix}")


def _as_pixel(colour: Bytes, format: Format) -> bytes:
    """A kernel does the conversion, so that a fill gives just what a write would."""
    types = {"SIGNED": ("int4", "i"), "UNSIGNED": ("uint4", "ui")}
    program = _pixel_writer(*types.get(format.channel_type.partition("_")[0], ("float4", "f")))
    pixel = np.zeros((1, format.size), np.uint8).view(arguments.DTYPES[format.channel_type])
    program.write[1](arguments.Image(pixel, format.order, format.channel_type), raw(colour))
    return pixel.tobytes()


@entry
def clEnqueueFillImage(
    queue: Queue, image: Image, colour: int, origin: Coordinates, region: Coordinates, links: Linked
) -> None:
    queue.context.check_owns(image)
    require(colour)
    action = _fill, (image.part(origin, region), _as_pixel(client.array(colour, 16), image.format)), image
    queue.enqueue(cl.COMMAND_FILL_IMAGE, action, links)


# Mappings, which are the memory itself


def _map(queue: Queue, kind: int, memory: Memory, part: Bytes, flags: int, links: Links, blocks: int) -> int:
    queue.context.check_owns(memory)
    require(flags <= cl.MAP_READ | cl.MAP_WRITE or flags == cl.MAP_WRITE_INVALIDATE_REGION)
    memory.check_host_may(read=flags & cl.MAP_READ, write=flags & ~cl.MAP_READ)
    queue.enqueue(kind, (nothing, (), memory), links, blocks)
    memory.mappings.append(address := address_of(part))
    return address


@entry
def clEnqueueMapBuffer(
    queue: Queue, buffer: Buffer, blocks: UInt, flags: int, offset: int, size: int, links: Linked
) -> int:
    return _map(queue, cl.COMMAND_MAP_BUFFER, buffer, buffer.part(offset, size), flags, links, blocks)


@entry
def clEnqueueMapImage(
    queue: Queue,
    image: Image,
    blocks: UInt,
    flags: int,
    origin: Coordinates,
    region: Coordinates,
    row_pitch: int,
    slice_pitch: int,
    links: Linked,
) -> int:
    require(row_pitch and (slice_pitch or not image.shape.has_slices))
    address = _map(queue, cl.COMMAND_MAP_IMAGE, image, image.part(origin, region)[0, 0], flags, links, blocks)
    client.write_word(row_pitch, image.row_pitch)
    client.write_word(slice_pitch, image.slice_pitch)
    return address


@partial(entry, without_python=SUCCEEDS_WITH_EVENT)
def clEnqueueUnmapMemObject(queue: Queue, memory: Memory, pointer: int, links: Linked) -> None:
    queue.context.check_owns(memory, *links[0])
    try:
        memory.mappings.remove(pointer)
    except ValueError:
        raise Failure(cl.INVALID_VALUE) from None
    queue.enqueue(cl.COMMAND_UNMAP_MEM_OBJECT, (nothing, (), memory), links)


@entry
def clEnqueueMigrateMemObjects(queue: Queue, count: UInt, memories: int, flags: int, links: Linked) -> None:
    require(count and memories and flags <= cl.MIGRATE_MEM_OBJECT_HOST | cl.MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED)
    queue.context.check_owns(*Memory.find_all(memories, count))
    queue.enqueue(cl.COMMAND_MIGRATE_MEM_OBJECTS, NO_ACTION, links)
