"""The lane types and register types that the descriptions of several targets use."""

from ..ir import BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Type

INTEGERS = (I8, U8, I16, U16, I32, U32, I64, U64)
LANES = (*INTEGERS, F16, BF16, F32, F64)


def filled(lane: Type, bits: int = 128) -> Type:
    """Return the vector that fills a register."""
    return lane.with_lanes(bits // lane.bits)


def registers(*widths: int, lanes: tuple[Type, ...] = LANES) -> frozenset[Type]:
    """Return every scalar, and the vectors of the given lanes that fill registers of the given widths."""
    vectors = (lane.vector(bits // lane.bits) for bits in widths for lane in lanes if bits > lane.bits)
    return frozenset({*LANES, *vectors})
