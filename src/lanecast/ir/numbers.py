"""Exact arithmetic on lanes. An integer lane is its value; a float lane is its bit pattern."""

import math
import struct
from fractions import Fraction

from .types import BF16, F16, F32, F64, Type

MODES = ("rte", "rtz", "rtp", "rtn", "rhu", "rna")
FRACTION_BITS = {F16: 10, BF16: 7, F32: 23, F64: 52}

_FLOAT = {F16: struct.Struct("<e"), F32: struct.Struct("<f"), F64: struct.Struct("<d")}
_BITS = {F16: struct.Struct("<H"), F32: struct.Struct("<I"), F64: struct.Struct("<Q")}


def divide(numerator: int, denominator: int, mode: str) -> int:
    """Return the exact quotient, rounded once."""
    if denominator < 0:
        numerator, denominator = -numerator, -denominator
    floor, rest = divmod(numerator, denominator)
    if not rest or mode == "rtn":
        return floor
    if mode == "rtp":
        return floor + 1
    if mode == "rtz":
        return floor + (floor < 0)
    if 2 * rest != denominator:
        return floor + (2 * rest > denominator)
    return floor + {"rte": floor & 1, "rhu": 1, "rna": floor >= 0}[mode]


def real_value(raw: int, frac: int) -> float | Fraction:
    """Return `raw / 2**frac` exactly: as a float, if one can be that."""
    if raw.bit_length() <= 53 and abs(frac) < 900:
        return math.ldexp(raw, -frac)
    exact = raw / Fraction(2) ** frac
    return float(exact) if float(exact) == exact else exact


def infinity(lane: Type) -> int:
    fraction = FRACTION_BITS[lane]
    return lane.max >> 1 >> fraction << fraction


def to_float(lane: Type, bits: int) -> float:
    if lane is BF16:
        lane, bits = F32, bits << 16
    value: float = _FLOAT[lane].unpack(_BITS[lane].pack(bits))[0]
    return value


def from_float(lane: Type, value: float, mode: str = "rte") -> int:
    """Return the bits of `value`, rounded once to a float type."""
    if value != value:
        return infinity(lane) | 1 << FRACTION_BITS[lane] - 1
    if mode == "rte" and lane is not BF16 and (abs(value) <= 65504 or lane is F64):
        bits: int = _BITS[lane].unpack(_FLOAT[lane].pack(value))[0]
        return bits
    if value == 0 or math.isinf(value):
        return (math.copysign(1, value) < 0) << lane.bits - 1 | (infinity(lane) if value else 0)
    return from_ratio(lane, *value.as_integer_ratio(), mode)


def from_ratio(lane: Type, numerator: int, denominator: int, mode: str = "rte") -> int:
    """Return the bits of a fraction with a positive denominator, rounded once to a float type."""
    if not numerator:
        return 0
    fraction, size = FRACTION_BITS[lane], abs(numerator)
    exponent = size.bit_length() - denominator.bit_length()
    exponent -= size << max(-exponent, 0) < denominator << max(exponent, 0)
    smallest = 2 - (1 << lane.bits - fraction - 2)
    exponent = max(exponent, smallest)
    shift = fraction - exponent
    digits = abs(divide(numerator << max(shift, 0), denominator << max(-shift, 0), mode))
    # The leading digit, and any carry out of rounding, add to the exponent field.
    bits = (exponent - smallest << fraction) + digits
    if bits >= infinity(lane):
        bits = infinity(lane) - (mode in ("rtz", "rtp" if numerator < 0 else "rtn"))
    return (numerator < 0) << lane.bits - 1 | bits


def to_bytes(type: Type, lanes: tuple[int, ...]) -> bytes:
    size, signed = type.lane.size, type.signed
    return b"".join([lane.to_bytes(size, "little", signed=signed) for lane in lanes])


def from_bytes(type: Type, data: bytes | bytearray | memoryview) -> tuple[int, ...]:
    if not type.is_vector:
        return (type.wrap(int.from_bytes(data[: type.size], "little")),)
    size = type.lane.size
    return tuple([type.wrap(int.from_bytes(data[i : i + size], "little")) for i in range(0, type.size, size)])
