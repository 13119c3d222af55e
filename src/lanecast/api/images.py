"""Images and samplers as arguments."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..builtins.images import ADDRESSING, FILTERS, NORMALISED
from ..builtins.pixels import CHANNEL_TYPES, ORDERS, Format
from ..diagnostics import ArgumentTypeError, ArgumentValueError
from ..runtime.core.sharing import as_array

_USUAL_ORDERS = {1: "R", 2: "RG", 3: "RGB", 4: "RGBA"}
DTYPES = {name: np.dtype(f"{type.lane.kind}{type.lane.size}") for name, type in CHANNEL_TYPES.items()}


@dataclass(frozen=True, eq=False)
class Image:
    array: np.ndarray[Any, Any]
    order: str | None
    channel_type: str
    drops_outside: bool = False
    source: Any = None  # What `array` is a view of. A launch takes that, since a tensor must be told of a write.

    def layout(self, axes: Sequence[str]) -> tuple[Format, tuple[int, ...]]:
        """Return the format and the extents, x first, for a parameter with these axes. Raises `ValueError`."""
        shape, is_packed = self.array.shape, bool(CHANNEL_TYPES[self.channel_type].fields)
        channels = shape[-1] if len(shape) == len(axes) + 1 else 1
        if len(shape) - len(axes) not in (0, 1) or channels not in ((1,) if is_packed else _USUAL_ORDERS):
            wanted = ", ".join(reversed(axes))
            raise ValueError(f"needs the shape ({wanted}), or that and 1 to 4 channels, not {shape}")
        if not self.array.size:
            raise ValueError(f"needs at least one pixel, but the shape is {shape}")
        channels = 3 if is_packed else channels
        order = self.order or _USUAL_ORDERS[channels]
        if len(ORDERS[order].stored) != channels:
            raise ValueError(f"has {channels} channels in an array of the shape {shape}, which is not {order}")
        return Format(order, self.channel_type, self.drops_outside), shape[len(axes) - 1 :: -1]


@dataclass(frozen=True)
class Sampler:
    bits: int


def _one_of(what: str, given: Any, choices: Collection[str]) -> str:
    for choice in choices:
        if isinstance(given, str) and given.lower() == choice.lower():
            return choice
    raise ArgumentValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {given!r}")


def image(array: Any, order: str | None = None, channel_type: str | None = None) -> Image:
    """Return the argument for an image parameter. The array is used in place.

    Its shape is the extents, x last, and then the channels if there are several. `order` ("BGRA") and `channel_type`
    ("UNORM_INT8") are OpenCL's names without `CL_`; by default they follow from the shape and the dtype.
    """
    try:
        pixels = as_array(array)
    except (ValueError, BufferError, RuntimeError) as problem:
        raise ArgumentValueError(f"an image cannot be made of this {type(array).__name__}: {problem}") from None
    if pixels is None:
        raise ArgumentTypeError(f"an image needs an array, not {type(array).__name__}")
    fitting = [name for name, dtype in DTYPES.items() if dtype == pixels.dtype]
    if not fitting:
        kinds = "float32, float16 or integers of 8 to 32 bits, in native byte order"
        raise ArgumentTypeError(f"an image holds {kinds}, not {pixels.dtype}: pass other types to a pointer")
    if channel_type is not None:
        channel_type = _one_of(f"the channel type of a {pixels.dtype} image", channel_type, fitting)
    order = None if order is None else _one_of("order", order, ORDERS)
    return Image(pixels, order, channel_type or fitting[0], source=array)


def sampler(normalized: bool = False, addressing: str = "clamp_to_edge", filter: str = "nearest") -> Sampler:
    """Return the argument for a `sampler_t` parameter."""
    if normalized not in (False, True):
        raise ArgumentTypeError(f"normalized must be True or False, not {normalized!r}; name the others, as in filter=")
    mode = ADDRESSING[_one_of("addressing", addressing, ADDRESSING)]
    return Sampler(NORMALISED * bool(normalized) | mode | FILTERS[_one_of("filter", filter, FILTERS)])
