"""Images: their formats, their shapes, and how they are made."""

import math
import struct
from itertools import product
from typing import Annotated, NamedTuple

import numpy as np

from ...api import images as arguments
from ...builtins.pixels import CHANNEL_TYPES, ORDERS, Format
from ...ir.launch import Triple
from ...runtime.core.arguments import Bytes
from .. import constants as cl
from ..facts import IMAGE_2D_SIDE, IMAGE_3D_SIDE, IMAGE_BUFFER_PIXELS, IMAGE_LAYERS
from ..values import uint, ulong
from . import client
from .boxes import Box
from .buffers import Buffer, Memory, allocate, check_flags, check_host_pointer
from .contexts import Context
from .entries import Properties, Query, UInt, entry, named
from .objects import Failure, library, require


class Kind(NamedTuple):
    """`limits` has the largest size of each extent, in the order of the coordinates."""

    spelling: str
    limits: dict[str, int]


KINDS = {
    cl.MEM_OBJECT_IMAGE1D: Kind("image1d_t", {"width": IMAGE_2D_SIDE}),
    cl.MEM_OBJECT_IMAGE1D_BUFFER: Kind("image1d_buffer_t", {"width": IMAGE_BUFFER_PIXELS}),
    cl.MEM_OBJECT_IMAGE1D_ARRAY: Kind("image1d_array_t", {"width": IMAGE_2D_SIDE, "layers": IMAGE_LAYERS}),
    cl.MEM_OBJECT_IMAGE2D: Kind("image2d_t", {"width": IMAGE_2D_SIDE, "height": IMAGE_2D_SIDE}),
    cl.MEM_OBJECT_IMAGE2D_ARRAY: Kind(
        "image2d_array_t", {"width": IMAGE_2D_SIDE, "height": IMAGE_2D_SIDE, "layers": IMAGE_LAYERS}
    ),
    cl.MEM_OBJECT_IMAGE3D: Kind("image3d_t", dict.fromkeys(("width", "height", "depth"), IMAGE_3D_SIDE)),
}


def _is_allowed(order: str, channel_type: str) -> bool:
    """OpenCL pairs some orders with only some types."""
    type = CHANNEL_TYPES[channel_type]
    if order == "RGB" or type.fields:
        return order == "RGB" and bool(type.fields)
    if order in ("INTENSITY", "LUMINANCE"):
        return "SIGNED" not in channel_type
    return order not in ("BGRA", "ARGB", "ABGR") or type.lane.bits == 8


_FORMATS = {
    uint(ORDERS[order].code, CHANNEL_TYPES[type].code): Format(order, type)
    for order, type in product(ORDERS, CHANNEL_TYPES)
    if _is_allowed(order, type)
}
_CODES = {format: codes for codes, format in _FORMATS.items()}


def _format(address: int) -> Format:
    require(address, cl.INVALID_IMAGE_FORMAT_DESCRIPTOR)
    if format := _FORMATS.get(codes := client.read(address, 8)):
        return format
    order, type = struct.unpack("2I", codes)
    is_named = cl.R <= order <= cl.ABGR and cl.SNORM_INT8 <= type <= cl.UNORM_INT_101010_2
    is_optional = cl.LUMINANCE < order < cl.ABGR or type > cl.FLOAT
    raise Failure(cl.IMAGE_FORMAT_NOT_SUPPORTED if is_named and is_optional else cl.INVALID_IMAGE_FORMAT_DESCRIPTOR)


class Shape(NamedTuple):
    """A `cl_image_desc`."""

    kind: int
    width: int
    height: int = 0
    depth: int = 0
    layers: int = 0
    row_pitch: int = 0
    slice_pitch: int = 0
    mip_levels: int = 0
    samples: int = 0
    buffer: int = 0

    @property
    def extents(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in KINDS[self.kind].limits}

    @property
    def size(self) -> Triple:
        x, y, z = [*self.extents.values(), 1, 1][:3]
        return x, y, z

    @property
    def has_slices(self) -> bool:
        return "depth" in self.extents or "layers" in self.extents

    def box(self, format: Format, region: Triple, row_pitch: int = 0, slice_pitch: int = 0) -> Box:
        """Return how some pixels lie in memory. The second coordinate of a 1D array counts slices."""
        if self.kind == cl.MEM_OBJECT_IMAGE1D_ARRAY:
            row_pitch, slice_pitch = slice_pitch or row_pitch, 0
        return Box.of((region[0] * format.size, region[1], region[2]), row_pitch, slice_pitch * self.has_slices)


def _shape(address: int) -> Shape:
    require(address, cl.INVALID_IMAGE_DESCRIPTOR)
    return Shape(*struct.unpack_from("I6Q2IQ", client.MEMORY, address))


ImageFormat = Annotated[Format, _format]
ImageShape = Annotated[Shape, _shape]


class Image(Memory):
    def __init__(self, context: Context, flags: int, data: Bytes, format: Format, shape: Shape, box: Box) -> None:
        super().__init__(context, flags, data)
        self.kind, self.format, self.shape, self.pixels = shape.kind, format, shape, box.within(data)
        self.row_pitch, self.slice_pitch = box.row_pitch, box.slice_pitch * shape.has_slices
        if shape.kind == cl.MEM_OBJECT_IMAGE1D_ARRAY:
            self.slice_pitch = box.row_pitch
            self.row_pitch = shape.row_pitch or box.size[0] if flags & cl.MEM_USE_HOST_PTR else box.row_pitch
        channels = self.pixels.view(arguments.DTYPES[format.channel_type])
        channels = channels.reshape(*reversed(shape.extents.values()), -1, copy=False)
        self.argument = arguments.Image(channels, format.order, format.channel_type, drops_outside=True)

    def part(self, origin: Triple, region: Triple) -> Bytes:
        require(
            all(region) and all(at + n <= size for at, n, size in zip(origin, region, self.shape.size, strict=True))
        )
        (x, y, z), (width, height, depth), pixel = origin, region, self.format.size
        return self.pixels[z : z + depth, y : y + height, x * pixel : (x + width) * pixel]


def _host_box(format: Format, shape: Shape, pointer: int) -> Box:
    require(pointer or not (shape.row_pitch or shape.slice_pitch * shape.has_slices), cl.INVALID_IMAGE_DESCRIPTOR)
    try:
        box = shape.box(format, shape.size, shape.row_pitch, shape.slice_pitch)
        require(box.row_pitch % format.size == 0 and box.slice_pitch % box.row_pitch == 0)
    except Failure:
        raise Failure(cl.INVALID_IMAGE_DESCRIPTOR) from None
    return box


def _image_of_buffer(context: Context, flags: int, format: Format, shape: Shape, pointer: int) -> Image:
    box = shape.box(format, shape.size)
    try:
        buffer = Buffer.find(shape.buffer)
        data = buffer.part(0, box.span)
    except Failure:
        raise Failure(cl.INVALID_IMAGE_DESCRIPTOR) from None
    context.check_owns(buffer)
    image = Image(context, buffer.inherited_flags(flags), data, format, shape, box)
    check_host_pointer(flags, pointer)
    image.parent = buffer
    return image


@entry
def clCreateImage(context: Context, flags: int, format: ImageFormat, shape: ImageShape, pointer: int) -> Image:
    check_flags(flags)
    require(shape.kind in KINDS and not (shape.mip_levels or shape.samples), cl.INVALID_IMAGE_DESCRIPTOR)
    limits = KINDS[shape.kind].limits
    require(all(0 < size <= limits[name] for name, size in shape.extents.items()), cl.INVALID_IMAGE_SIZE)
    if shape.kind == cl.MEM_OBJECT_IMAGE1D_BUFFER:
        return _image_of_buffer(context, flags, format, shape, pointer)
    require(
        not shape.buffer, cl.INVALID_OPERATION if shape.kind == cl.MEM_OBJECT_IMAGE2D else cl.INVALID_IMAGE_DESCRIPTOR
    )
    require(math.prod(shape.size) * format.size <= library.largest_allocation, cl.INVALID_IMAGE_SIZE)
    check_host_pointer(flags, pointer)
    given, dense = _host_box(format, shape, pointer), shape.box(format, shape.size)
    if flags & cl.MEM_USE_HOST_PTR:
        return Image(context, flags, client.array(pointer, given.span), format, shape, given)
    image = Image(context, flags or cl.MEM_READ_WRITE, allocate(dense.span), format, shape, dense)
    if pointer:
        np.copyto(image.pixels, given.at(pointer))
    return image


@entry
def clCreateImageWithProperties(
    context: Context, properties: Properties, flags: int, format: ImageFormat, shape: ImageShape, pointer: int
) -> Image:
    named(properties, (), cl.INVALID_PROPERTY)
    image = clCreateImage(context, flags, format, shape, pointer)
    image.properties = tuple(properties)
    return image


def _create_in_old_way(context: Context, flags: int, format: Format, shape: Shape, pointer: int) -> Image:
    """These functions have no descriptor to blame."""
    try:
        return clCreateImage(context, flags, format, shape, pointer)
    except Failure as failure:
        is_pitch = failure.status == cl.INVALID_IMAGE_DESCRIPTOR
        raise Failure(cl.INVALID_IMAGE_SIZE if is_pitch else failure.status) from None


@entry
def clCreateImage2D(
    context: Context, flags: int, format: ImageFormat, width: int, height: int, row_pitch: int, pointer: int
) -> Image:
    shape = Shape(cl.MEM_OBJECT_IMAGE2D, width, height, row_pitch=row_pitch)
    return _create_in_old_way(context, flags, format, shape, pointer)


@entry
def clCreateImage3D(
    context: Context,
    flags: int,
    format: ImageFormat,
    width: int,
    height: int,
    depth: int,
    row_pitch: int,
    slice_pitch: int,
    pointer: int,
) -> Image:
    require(depth > 1, cl.INVALID_IMAGE_SIZE)
    shape = Shape(cl.MEM_OBJECT_IMAGE3D, width, height, depth, 0, row_pitch, slice_pitch)
    return _create_in_old_way(context, flags, format, shape, pointer)


@entry
def clGetSupportedImageFormats(
    context: Context, flags: int, kind: UInt, capacity: UInt, formats: int, count: int
) -> None:
    check_flags(flags & ~cl.MEM_KERNEL_READ_AND_WRITE)
    require(kind in KINDS and (capacity or not formats))
    client.write(formats, b"".join(list(_FORMATS)[:capacity]))
    client.write_int(count, len(_FORMATS))


@entry
def clGetImageInfo(image: Image, reply: Query) -> None:
    extents = image.shape.extents
    reply.choose(
        {
            cl.IMAGE_FORMAT: _CODES[image.format],
            cl.IMAGE_ELEMENT_SIZE: ulong(image.format.size),
            cl.IMAGE_ROW_PITCH: ulong(image.row_pitch),
            cl.IMAGE_SLICE_PITCH: ulong(image.slice_pitch),
            cl.IMAGE_WIDTH: ulong(extents["width"]),
            cl.IMAGE_HEIGHT: ulong(extents.get("height", 0)),
            cl.IMAGE_DEPTH: ulong(extents.get("depth", 0)),
            cl.IMAGE_ARRAY_SIZE: ulong(extents.get("layers", 0)),
            cl.IMAGE_BUFFER: ulong(image.parent.handle if image.parent else 0),
            cl.IMAGE_NUM_MIP_LEVELS: uint(0),
            cl.IMAGE_NUM_SAMPLES: uint(0),
        }
    )
