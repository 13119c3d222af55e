"""Samplers."""

from ...api.images import sampler
from .. import constants as cl
from ..values import uint, ulong
from .contexts import Context, InContext
from .entries import Properties, Query, UInt, counted, entry, named
from .objects import Handles, require

_ADDRESSING = {
    cl.ADDRESS_NONE: "none",
    cl.ADDRESS_CLAMP_TO_EDGE: "clamp_to_edge",
    cl.ADDRESS_CLAMP: "clamp",
    cl.ADDRESS_REPEAT: "repeat",
    cl.ADDRESS_MIRRORED_REPEAT: "mirrored_repeat",
}
_FILTERS = {cl.FILTER_NEAREST: "nearest", cl.FILTER_LINEAR: "linear"}
_DEFAULTS = {
    cl.SAMPLER_NORMALIZED_COORDS: 1,
    cl.SAMPLER_ADDRESSING_MODE: cl.ADDRESS_CLAMP,
    cl.SAMPLER_FILTER_MODE: cl.FILTER_NEAREST,
}


class Sampler(InContext):
    handles = Handles(cl.INVALID_SAMPLER)

    def __init__(self, context: Context, modes: dict[int, int], properties: list[int]) -> None:
        self.context, self.modes, self.properties = context, _DEFAULTS | modes, properties
        normalized, addressing, filter = self.modes.values()
        require(normalized in (False, True) and addressing in _ADDRESSING and filter in _FILTERS)
        self.argument = sampler(bool(normalized), _ADDRESSING[addressing], _FILTERS[filter])


counted("Sampler", Sampler)


@entry
def clCreateSampler(context: Context, normalized: UInt, addressing: UInt, filter: UInt) -> Sampler:
    return Sampler(context, dict(zip(_DEFAULTS, (normalized, addressing, filter), strict=True)), [])


@entry
def clCreateSamplerWithProperties(context: Context, properties: Properties) -> Sampler:
    return Sampler(context, named(properties, tuple(_DEFAULTS), cl.INVALID_VALUE), properties)


@entry
def clGetSamplerInfo(sampler: Sampler, reply: Query) -> None:
    reply.choose(
        {
            **{query: uint(mode) for query, mode in sampler.modes.items()},
            cl.SAMPLER_REFERENCE_COUNT: uint(sampler.references),
            cl.SAMPLER_CONTEXT: ulong(sampler.context.handle),
            cl.SAMPLER_PROPERTIES: ulong(*sampler.properties),
        }
    )
