"""Pixel formats: how a pixel's bytes become four components, and back."""

from typing import NamedTuple

from ..ir import F16, F32, I8, I16, I32, U8, U16, U32, Builder, Op, Pointer, Type, const, pointers


class Order(NamedTuple):
    """`stored` names the component in each channel. `read` names the channel, or the constant, that each comes from."""

    code: int
    stored: str
    read: str


class ChannelType(NamedTuple):
    """`fields` are the widths of red, green and blue where one word holds them all."""

    code: int
    lane: Type
    fields: tuple[int, ...] = ()


ORDERS = {
    "R": Order(0x10B0, "r", "r001"),
    "A": Order(0x10B1, "a", "000a"),
    "RG": Order(0x10B2, "rg", "rg01"),
    "RA": Order(0x10B3, "ra", "r00a"),
    "RGB": Order(0x10B4, "rgb", "rgb1"),
    "RGBA": Order(0x10B5, "rgba", "rgba"),
    "BGRA": Order(0x10B6, "bgra", "rgba"),
    "ARGB": Order(0x10B7, "argb", "rgba"),
    "ABGR": Order(0x10C3, "abgr", "rgba"),
    "INTENSITY": Order(0x10B8, "r", "rrrr"),
    "LUMINANCE": Order(0x10B9, "r", "rrr1"),
}
CHANNEL_TYPES = {
    "SIGNED_INT8": ChannelType(0x10D7, I8),
    "SIGNED_INT16": ChannelType(0x10D8, I16),
    "SIGNED_INT32": ChannelType(0x10D9, I32),
    "UNSIGNED_INT8": ChannelType(0x10DA, U8),
    "UNSIGNED_INT16": ChannelType(0x10DB, U16),
    "UNSIGNED_INT32": ChannelType(0x10DC, U32),
    "HALF_FLOAT": ChannelType(0x10DD, F16),
    "FLOAT": ChannelType(0x10DE, F32),
    "SNORM_INT8": ChannelType(0x10D0, I8),
    "SNORM_INT16": ChannelType(0x10D1, I16),
    "UNORM_INT8": ChannelType(0x10D2, U8),
    "UNORM_INT16": ChannelType(0x10D3, U16),
    "UNORM_SHORT_565": ChannelType(0x10D4, U16, (5, 6, 5)),
    "UNORM_SHORT_555": ChannelType(0x10D5, U16, (5, 5, 5)),
    "UNORM_INT_101010": ChannelType(0x10D6, U32, (10, 10, 10)),
}


class Format(NamedTuple):
    """The function that is called, not the channel type, decides whether narrow integers are normalised.

    A write outside an image is a fault, unless its format `drops_outside`.
    """

    order: str = "RGBA"
    channel_type: str = "FLOAT"
    drops_outside: bool = False

    @property
    def size(self) -> int:
        _, lane, fields = CHANNEL_TYPES[self.channel_type]
        return lane.size * (1 if fields else len(ORDERS[self.order].stored))

    def _packing(self) -> list[tuple[int, int]]:
        """Return the shift and the largest value of each packed channel."""
        widths = CHANNEL_TYPES[self.channel_type].fields
        return [(sum(widths[index + 1 :]), (1 << width) - 1) for index, width in enumerate(widths)]

    def load(self, b: Builder, pixel: Pointer, result: Type) -> list[Op]:
        """Return the stored channels as `result`, which is F32, I32 or U32."""
        lane = CHANNEL_TYPES[self.channel_type].lane
        if fields := self._packing():
            word = b.load(lane, *pixel)
            return [_decode(b, b.and_(b.shr(word, shift), top), top, result) for shift, top in fields]
        if lane.is_int and lane.size < self.size in (2, 4):
            # One word is one gather, where separate channels would be one each.
            word = b.convert(b.load(lane.as_int(False, 8 * self.size), *pixel), I32)
            return [_decode(b, _field(b, word, at, lane), _top(lane), result) for at in range(0, self.size, lane.size)]
        places = [pointers.advance(b, pixel, offset) for offset in range(0, self.size, lane.size)]
        return [_decode(b, b.load(lane, *place), _top(lane), result) for place in places]

    def colour(self, b: Builder, channels: list[Op]) -> Op:
        order, type = ORDERS[self.order], channels[0].type
        named = dict(zip(order.stored, channels, strict=True)) | {"0": const(type, 0), "1": const(type, 1)}
        return b.concat([named[name] for name in order.read])

    def store(self, b: Builder, pixel: Pointer, colour: Op) -> None:
        lane = CHANNEL_TYPES[self.channel_type].lane
        channels = [b.extract(colour, "rgba".index(name)) for name in ORDERS[self.order].stored]
        if fields := self._packing():
            word = const(lane, 0)
            for channel, (shift, top) in zip(channels, fields, strict=True):
                word = b.or_(word, b.shl(b.min(_encode(b, channel, top, lane), top), shift))
            b.store(*pixel, word)
        else:
            b.store(*pixel, b.concat([_encode(b, channel, _top(lane), lane) for channel in channels]))


def _top(lane: Type) -> int | None:
    """Return the stored value that stands for 1.0, if the lanes can be normalised."""
    return lane.max if lane.is_int and lane.bits < 32 else None


def _field(b: Builder, word: Op, offset: int, lane: Type) -> Op:
    if lane.signed:
        return b.shr(b.shl(word, 32 - 8 * offset - lane.bits), 32 - lane.bits)
    return b.and_(b.shr(word, 8 * offset), lane.max)


def _decode(b: Builder, stored: Op, top: int | None, result: Type) -> Op:
    if not (top and result.is_float):
        return b.convert(stored, result)
    value = b.convert(b.max(stored, -top) if stored.type.signed else stored, result)
    # This rounds as the division by `top` does, for every stored value, and is quicker: the first product is exact.
    head = 2.0 ** -top.bit_length() if top > 255 else (top + 2) / (top + 1) ** 2
    return b.add(b.mul(value, head), b.mul(value, 1 / top - head))


def _encode(b: Builder, channel: Op, top: int | None, lane: Type) -> Op:
    if top and channel.type.is_float:
        channel = b.mul(b.convert(channel, F32), top)
    return b.convert(channel, lane, "rte", saturate=True)
