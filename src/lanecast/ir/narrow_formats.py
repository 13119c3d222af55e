"""The narrow formats: floats of 8 bits or fewer, and integers of 4.

The IR has no types for them. It holds one as a *code* in the low bits of a byte, and computes on its value in a wider
type, the format's `lane`.
"""

import math
from dataclasses import dataclass
from typing import Literal

from ..lazy import cached_property
from . import numbers
from .types import F32, I8, U8, Range, Type, int_type

# Which codes are not numbers:
#   ieee        the top exponent is for infinity and NaN
#   top         only the code whose exponent and fraction are all ones is NaN
#   minus zero  the code of -0 is the only NaN
#   none        every code is a number
Specials = Literal["ieee", "top", "minus zero", "none"]


@dataclass(frozen=True)
class FloatFormat:
    """`name` is the one that ml_dtypes and PyTorch use. A *magnitude* is a code without its sign bit.

    A format with no fraction bits has no zero and no denormals: each of its numbers is a power of two.
    """

    name: str
    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: Specials
    signed: bool = True
    rounding: str = "rte"  # What a conversion does unless it is told otherwise.

    def __str__(self) -> str:
        return self.name

    @property
    def lane(self) -> Type:
        return F32

    @property
    def bits(self) -> int:
        return self.signed + self.exponent_bits + self.fraction_bits

    @property
    def all_ones(self) -> int:
        """The greatest magnitude."""
        return (1 << self.exponent_bits + self.fraction_bits) - 1

    @property
    def sign_bit(self) -> int:
        return (self.all_ones + 1) * self.signed

    @property
    def largest(self) -> int:
        """The greatest magnitude that is a finite number."""
        return self.all_ones - {"ieee": 1 << self.fraction_bits, "top": 1}.get(self.specials, 0)

    @property
    def least_exponent(self) -> int:
        """That of the smallest normal number."""
        return bool(self.fraction_bits) - self.bias

    def size_of(self, magnitude: int) -> float:
        """Return the number that a magnitude stands for, as if none were special."""
        exponent, fraction = divmod(magnitude, 1 << self.fraction_bits)
        if not exponent and self.fraction_bits:
            return math.ldexp(fraction, self.least_exponent - self.fraction_bits)
        return math.ldexp(fraction + (1 << self.fraction_bits), exponent - self.bias - self.fraction_bits)

    def nan(self, is_negative: bool, saturate: bool) -> int:
        """Return the code that a NaN becomes. Without `saturate`, it is the one that ml_dtypes gives.

        Targets disagree on the sign of a NaN that they compute, so with `saturate` that sign never reaches a number.
        """
        if self.specials == "minus zero":
            return self.sign_bit
        if self.specials == "none":
            return self.sign_bit * (not saturate and not is_negative)
        if self.specials == "ieee" and not saturate:
            return self.largest + 1 | 1 << self.fraction_bits - 1 | self.sign_bit * is_negative
        return self.all_ones | self.sign_bit * is_negative

    def encode(self, source: Type, bits: int, mode: str, saturate: bool) -> int:
        """Return the code for the bits of a wider float, rounded once."""
        x, is_negative = numbers.to_float(source, bits), bool(bits >> source.bits - 1)
        if x != x:
            return self.nan(is_negative, saturate)
        if (x < 0 and not self.signed) or (x == 0 and not self.fraction_bits):
            return 0 if saturate else self.all_ones
        magnitude = self.largest + 1 if math.isinf(x) else self._rounded(x, mode)
        if magnitude > self.largest:
            is_inward = math.isfinite(x) and mode in ("rtz", "rtp" if is_negative else "rtn")
            magnitude = self.largest + (not (saturate or is_inward or self.specials == "none"))
        has_sign = is_negative and (magnitude > 0 or self.specials != "minus zero")
        return magnitude | self.sign_bit * has_sign

    def _rounded(self, x: float, mode: str) -> int:
        """Return the magnitude of a finite number, as if the exponent had no upper limit."""
        exponent = max(math.frexp(x)[1] - 1, self.least_exponent) if x else self.least_exponent
        numerator, denominator = math.ldexp(x, max(self.fraction_bits - exponent, 0)).as_integer_ratio()
        denominator <<= max(exponent - self.fraction_bits, 0)
        # The exponent goes in before the rounding, since with no fraction bits it decides which neighbour is even.
        start = (exponent + self.bias - 1 << self.fraction_bits) * denominator
        total = max(start + abs(numerator), 0)
        return abs(numbers.divide(-total if x < 0 else total, denominator, mode))

    def decode(self, code: int) -> int:
        """Return the bits of the `float` for a code. The unused high bits of its byte are ignored."""
        magnitude, sign = code & self.all_ones, bool(code & self.sign_bit) << 31
        if self.specials == "ieee" and magnitude > self.largest:
            return sign | numbers.infinity(F32) | magnitude - self.largest - 1 << 23 - self.fraction_bits
        is_nan = magnitude > self.largest or (self.specials == "minus zero" and code == self.sign_bit)
        return sign | numbers.from_float(F32, math.nan if is_nan else self.size_of(magnitude))

    @cached_property
    def codes(self) -> dict[int, int]:
        """The inverse of `decode`."""
        return {self.decode(code): code for code in range(1 << self.bits)}


@dataclass(frozen=True)
class IntegerFormat:
    name: str
    bits: int
    signed: bool

    def __str__(self) -> str:
        """OpenCL has a vector with the `name`, so programs use a shorter one."""
        return str(int_type(self.bits, self.signed))

    @property
    def lane(self) -> Type:
        return I8 if self.signed else U8

    @property
    def range(self) -> Range:
        return int_type(self.bits, self.signed).range


NarrowFormat = FloatFormat | IntegerFormat

FLOAT_FORMATS = {
    format.name: format
    for format in (
        FloatFormat("float8_e4m3fn", 4, 3, 7, "top"),
        FloatFormat("float8_e5m2", 5, 2, 15, "ieee"),
        FloatFormat("float8_e4m3", 4, 3, 7, "ieee"),
        FloatFormat("float8_e3m4", 3, 4, 3, "ieee"),
        FloatFormat("float8_e4m3fnuz", 4, 3, 8, "minus zero"),
        FloatFormat("float8_e4m3b11fnuz", 4, 3, 11, "minus zero"),
        FloatFormat("float8_e5m2fnuz", 5, 2, 16, "minus zero"),
        FloatFormat("float8_e5m3fnu", 5, 3, 15, "top", signed=False),
        FloatFormat("float8_e8m0fnu", 8, 0, 127, "top", signed=False, rounding="rna"),
        FloatFormat("float6_e2m3fn", 2, 3, 1, "none"),
        FloatFormat("float6_e3m2fn", 3, 2, 3, "none"),
        FloatFormat("float4_e2m1fn", 2, 1, 1, "none"),
    )
}
NARROW_FORMATS: dict[str, NarrowFormat] = {
    **FLOAT_FORMATS,
    "int4": IntegerFormat("int4", 4, signed=True),
    "uint4": IntegerFormat("uint4", 4, signed=False),
}
# The dtypes that are from ml_dtypes, each with NumPy's dtype for its bits.
OTHER_DTYPES = dict.fromkeys(NARROW_FORMATS, "u1") | {"bfloat16": "u2"}
