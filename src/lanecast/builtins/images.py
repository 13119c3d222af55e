"""Reading and writing images. The format and the sampler are known when this code is built."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from ..ir import F16, F32, I32, I64, U32, VOID, Builder, Check, Op, Pointer, Rounding, Type, const
from .pixels import CHANNEL_TYPES, ORDERS, Format

NORMALISED = 1
ADDRESSING = {"none": 0, "clamp_to_edge": 2, "clamp": 4, "repeat": 6, "mirrored_repeat": 8}
FILTERS = {"nearest": 0x10, "linear": 0x20}
_ADDRESSING_BITS = 0xE

# The names of each kind's extents, in the order of its coordinates.
KINDS = {
    "image1d_t": ("width",),
    "image1d_buffer_t": ("width",),
    "image1d_array_t": ("width", "array_size"),
    "image2d_t": ("width", "height"),
    "image2d_array_t": ("width", "height", "array_size"),
    "image3d_t": ("width", "height", "depth"),
}


class Image(NamedTuple):
    buffer: Op
    extents: dict[str, Op]
    format: Format

    def pixel(self, b: Builder, indices: list[Op]) -> Pointer:
        position = b.convert(indices[-1], I64)
        for index, extent in reversed(list(zip(indices[:-1], self.extents.values(), strict=False))):
            position = b.add(b.mul(position, b.convert(extent, I64)), b.convert(index, I64))
        return Pointer(self.buffer, b.mul(position, self.format.size) if self.format.size > 1 else position)


class _Tap(NamedTuple):
    """A pixel along one axis. The index is always inside; if `is_inside` is false, the border colour stands in."""

    at: Op
    is_inside: Op | None = None


class _Axis(NamedTuple):
    """One tap, or two and the share of the second."""

    taps: list[_Tap]
    share: Op | None = None


def read(b: Builder, image: Image, sampler: int, position: Op, result: Type) -> Op:
    lane = F32 if result is F16 else result
    is_linear = bool(sampler & FILTERS["linear"]) and lane.is_float and position.type.is_float
    axes = [
        _layer(b, b.extract(position, axis), extent)
        if name == "array_size"
        else _axis(b, b.extract(position, axis), extent, sampler, is_linear)
        for axis, (name, extent) in enumerate(image.extents.items())
    ]

    def channels(taps: list[_Tap]) -> list[Op]:
        loaded = image.format.load(b, image.pixel(b, [tap.at for tap in taps]), lane)
        tests = [tap.is_inside for tap in taps if tap.is_inside]
        while len(tests) > 1:
            tests.append(b.and_(tests.pop(), tests.pop()))
        return [b.select(tests[0], channel, 0) for channel in loaded] if tests else loaded

    return b.convert(image.format.colour(b, _blend(b, axes, [], channels)), result)


def _blend(b: Builder, axes: list[_Axis], chosen: list[_Tap], channels: Callable[[list[_Tap]], list[Op]]) -> list[Op]:
    if not axes:
        return channels(chosen)
    taps, share = axes[-1]
    ends = [_blend(b, axes[:-1], [tap, *chosen], channels) for tap in taps]
    if share is None:
        return ends[0]
    rest = b.sub(1, share)
    return [b.add(b.mul(rest, low), b.mul(share, high)) for low, high in zip(*ends, strict=True)]


def _layer(b: Builder, coordinate: Op, count: Op) -> _Axis:
    return _Axis([_Tap(b.clamp(b.convert(coordinate, I32, "rte"), 0, b.sub(count, 1)))])


def _axis(b: Builder, coordinate: Op, extent: Op, sampler: int, is_linear: bool) -> _Axis:
    mode = sampler & _ADDRESSING_BITS
    if coordinate.type.is_int:
        return _Axis([_tap(b, coordinate, extent, mode)])
    is_folded = False
    if sampler & NORMALISED:
        if is_folded := mode == ADDRESSING["repeat"]:
            coordinate = b.sub(coordinate, b.unary("round", coordinate, Rounding("rtn")))
        elif mode == ADDRESSING["mirrored_repeat"]:
            even = b.mul(b.unary("round", b.mul(coordinate, 0.5), Rounding("rte")), 2)
            coordinate, mode = b.unary("abs", b.sub(coordinate, even)), ADDRESSING["clamp_to_edge"]
        coordinate = b.mul(coordinate, b.convert(extent, F32))
    if not is_linear:
        return _Axis([_tap(b, b.convert(coordinate, I32, "rtn"), extent, mode, is_folded)])
    coordinate = b.sub(coordinate, 0.5)
    whole = b.unary("round", coordinate, Rounding("rtn"))
    first = b.min(b.convert(whole, I32), I32.max - 1)
    taps = [_tap(b, index, extent, mode, is_folded) for index in (first, b.add(first, 1))]
    return _Axis(taps, b.sub(coordinate, whole))


def _tap(b: Builder, index: Op, extent: Op, mode: int, is_folded: bool = False) -> _Tap:
    """A folded index is at most one period outside. Without an addressing mode, the edge is repeated."""
    last = b.sub(extent, 1)
    if is_folded:
        index = b.select(b.lt(index, 0), last, b.select(b.lt(last, index), b.sub(index, extent), index))
    elif mode == ADDRESSING["repeat"]:
        index = _modulo(b, index, extent)
    elif mode == ADDRESSING["mirrored_repeat"]:
        period = b.mul(b.convert(extent, I64), 2)
        phase = _modulo(b, b.convert(index, I64), period)
        index = b.convert(b.min(phase, b.sub(b.sub(period, 1), phase)), I32)
    is_inside = b.and_(b.le(0, index), b.le(index, last)) if mode == ADDRESSING["clamp"] else None
    return _Tap(b.clamp(index, 0, last), is_inside)


def _modulo(b: Builder, index: Op, period: Op) -> Op:
    rest = b.rem(index, period)
    return b.select(b.lt(rest, 0), b.add(rest, period), rest)


def write(b: Builder, image: Image, position: Op, colour: Op) -> None:
    indices = [b.extract(position, axis) for axis in range(len(image.extents))]
    with ExitStack() as branches:
        for index, extent in zip(indices, image.extents.values(), strict=True):
            if image.format.drops_outside:
                branches.enter_context(b.when(b.and_(b.le(0, index), b.lt(index, extent))))
            else:
                is_inside = b.lt(b.convert(index, U32), b.convert(extent, U32))
                details = b.convert(index, I64), b.convert(extent, I64)
                b.emit("require", VOID, (is_inside, *details), Check("index", image.buffer.attr.name))
        image.format.store(b, image.pixel(b, indices), colour)


def query(b: Builder, image: Image, what: str) -> Op:
    if what == "channel_order":
        return const(I32, ORDERS[image.format.order].code)
    if what == "channel_data_type":
        return const(I32, CHANNEL_TYPES[image.format.channel_type].code)
    if what == "dim":
        sizes = [extent for name, extent in image.extents.items() if name != "array_size"]
        return b.concat(sizes + [const(I32, 0)] * (len(sizes) == 3))
    return image.extents[what]
