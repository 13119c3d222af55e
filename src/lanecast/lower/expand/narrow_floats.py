"""Expansions of conversions to and from the floats of `ir/narrow_formats.py`."""

import math

from ...ir import F16, F32, F64, I8, I16, I32, U8, U16, U32, Op, Rounding, const, numbers
from ...ir.narrow_formats import FLOAT_FORMATS, FloatFormat
from .expander import Expander, expands
from .float_bits import as_bits, at_most
from .float_formats import narrow_then_step

_FRACTION, _BIAS, _INFINITY = 23, 127, numbers.infinity(F32)
_HALF_FRACTION, _HALF_BIAS = 10, 15


def _bits_of(value: float) -> int:
    return numbers.from_float(F32, value)


@expands("code_of")
def encode_without_rounding(b: Expander, op: Op, x: Op) -> Op:
    return b.emit("encode", op.type, (x,), (op.attr, Rounding("rte")))


@expands("encode")
def encode_in_pairs(b: Expander, op: Op, x: Op) -> Op | None:
    """Use an instruction that gives 16 bits, with the code in each byte."""
    pair = op.type.with_lane(U16)
    if x.type.lane is F64 or not b.has("encode", pair, (wide := b.convert(x, F32),), op.attr):
        return None
    code = b.convert(b.emit("encode", pair, (wide,), op.attr), U8)
    return b.or_(code, b.convert(b.and_(b.shr(as_bits(b, x), x.type.bits - 8), 0x80), U8))  # For the sign of a NaN.


@expands("encode")
def encode_in_words(b: Expander, op: Op, x: Op) -> Op:
    """Round the number's size to a magnitude in 32-bit lanes, and then see to its sign in bytes."""
    format, (mode, saturate, _) = FLOAT_FORMATS[op.attr[0]], op.attr[1]
    bits = as_bits(b, narrow_then_step(b, x, F32, "odd") if x.type.lane is F64 else b.convert(x, F32))
    size, negative = b.and_(bits, I32.max), b.shr(bits, 31)
    overflows = not saturate and format.specials != "none"
    limited = _limited(b, format, size, format.largest + overflows, format.nan(False, saturate))
    if mode == "rte" and format.fraction_bits and _has_float_lanes(b, x):
        magnitude = _round_with_dot(b, format, limited) or _round_by_adding(b, format, limited)
    else:
        magnitude = _round_by_shifting(b, format, limited, negative, mode)
    if overflows and mode in ("rtz", "rtp", "rtn"):  # A finite number that is rounded inward stays finite.
        inward = {"rtz": const(bits.type, -1), "rtp": negative, "rtn": b.not_(negative)}[mode]
        magnitude = b.select(b.lt(size, _INFINITY), b.min(magnitude, b.add(inward, format.largest + 1)), magnitude)
    if format.signed:
        return _with_sign(b, format, b.convert(magnitude, U8, saturate=True), x, b.lt(_INFINITY, size), saturate)
    # The negative numbers are below the format's range, and so is zero if it has none.
    is_below = b.and_(b.lt(_signed(b, size, negative), int(not format.fraction_bits)), b.le(size, _INFINITY))
    return b.convert(b.select(is_below, 0 if saturate else format.all_ones, magnitude), U8, saturate=True)


def _signed(b: Expander, size: Op, negative: Op) -> Op:
    """Negate the lanes in which `negative` is -1."""
    return b.sub(b.xor(size, negative), negative)


def _has_float_lanes(b: Expander, x: Op) -> bool:
    return not x.type.is_vector or any(type.is_vector and type.lane is F32 for type in b.target.legal)


def _limited(b: Expander, format: FloatFormat, size: Op, limit: int, nan: int) -> Op:
    """Replace what is too large, and NaN, by the numbers that would have the magnitudes which they are to get."""
    top, for_nan = _bits_of(format.size_of(limit)), 0 if format.specials == "none" else _bits_of(format.size_of(nan))
    if for_nan == top:
        return b.min(size, top)
    if for_nan > top and _has_float_lanes(b, size):
        return b.min(as_bits(b, at_most(b, b.astype(size, size.type.with_lane(F32)), format.size_of(limit))), for_nan)
    return b.select(b.lt(_INFINITY, size), for_nan, b.min(size, top))


def _round_by_adding(b: Expander, format: FloatFormat, size: Op) -> Op:
    """Add a float whose last bit is worth as much as the format's, and whose low bits hold the code's exponent.

    The low bits of the sum are then the magnitude, rounded to nearest.
    """
    gap, least, floats = _FRACTION - format.fraction_bits, format.least_exponent + _BIAS, size.type.with_lane(F32)
    in_both_places = b.mul(b.max(b.shr(size, _FRACTION), least), 1 << _FRACTION | 1 << format.fraction_bits)
    rounder = b.add(in_both_places, (gap << _FRACTION) - (least << format.fraction_bits))
    return b.and_(as_bits(b, b.add(b.astype(size, floats), b.astype(rounder, floats))), U8.max)


def _round_with_dot(b: Expander, format: FloatFormat, size: Op) -> Op | None:
    """Round as `_round_by_adding` does, in fewer steps: a `dot` joins the sum's own exponent to its low bits."""
    gap, least, floats = _FRACTION - format.fraction_bits, format.least_exponent + _BIAS, size.type.with_lane(F32)
    halves, spare_bits = I16.vector(2 * size.type.lanes), _FRACTION - 16 - format.fraction_bits
    weights = const(halves, [1 << spare_bits, 1] * size.type.lanes)
    if ("fma", F32) in b.target.lacks or not b.has("dot", size.type, (weights, weights)):
        return None
    power = b.astype(b.max(b.and_(size, _INFINITY), least << _FRACTION), floats)
    # The factor's low half takes away the exponent's bias.
    factor = _bits_of(2.0**gap) | U16.wrap(-(least + gap << format.fraction_bits))
    total = b.emit("fma", floats, (power, const(floats, [factor] * floats.lanes), b.astype(size, floats)))
    scaled = b.emit("dot", size.type, (b.astype(total, halves), weights))
    return b.shr(b.convert(scaled, I16, saturate=True), spare_bits)


def _round_by_shifting(b: Expander, format: FloatFormat, size: Op, negative: Op, mode: str) -> Op:
    """Bring the exponent to the format's bias, and shift the extra digits out. A denormal loses more of them."""
    gap, least = _FRACTION - format.fraction_bits, format.least_exponent + _BIAS
    if format.fraction_bits:
        exponent = b.clamp(b.shr(size, _FRACTION), 1, least)
        digits = b.sub(size, b.shl(b.sub(exponent, 1), _FRACTION))
        count = b.min(b.sub(gap + least, exponent), 30)
    else:
        # This format's smallest number is a denormal `float`, so the first step is half as long as its bits say.
        assert least == 0
        digits = b.select(b.lt(size, 1 << _FRACTION), b.max(b.sub(b.add(size, size), 1 << _FRACTION), 0), size)
        count = const(size.type, gap)
    if mode == "rtz":
        return b.shr(digits, count)
    if mode in ("rte", "rna"):
        return b.binary("shr_round", digits, count, Rounding(mode))
    signed = _signed(b, digits, negative)
    return b.unary(
        "abs", b.shr(signed, count) if mode == "rtn" else b.binary("shr_round", signed, count, Rounding(mode))
    )


def _with_sign(b: Expander, format: FloatFormat, magnitude: Op, x: Op, is_nan: Op, saturate: bool) -> Op:
    """The sign is read from the operand itself, as some chips lose that of a NaN when they convert it."""
    bits = as_bits(b, x)
    if format.specials == "none":
        bits = b.select(is_nan, 0 if saturate else b.not_(bits), bits)
    byte = b.convert(bits, I8, saturate=True)
    sign = b.convert(b.and_(byte if format.bits == 8 else b.shr(byte, 7), format.sign_bit), U8)
    code = b.or_(magnitude, sign)
    return b.select(b.eq(magnitude, 0), 0, code) if format.specials == "minus zero" else code


@expands("decode")
def decode_in_pairs(b: Expander, op: Op, code: Op) -> Op | None:
    """Use an instruction that makes halves of two codes."""
    if code.type.is_vector or not b.has("decode_pair", U32, (pair := b.convert(code, U16),), op.attr):
        return None
    return b.convert(b.astype(b.convert(b.emit("decode_pair", U32, (pair,), op.attr), U16), F16), F32)


@expands("decode")
def decode_through_half(b: Expander, op: Op, code: Op) -> Op | None:
    """Put the code's fields in those of a `half`, whose conversion sees to denormals, and mend the bias."""
    format = FLOAT_FORMATS[op.attr]
    is_like_half = format.exponent_bits == 5 and format.specials == "ieee"
    fits_half = format.signed and (is_like_half or format.exponent_bits < 5)
    if not fits_half or ("convert", F16) in b.target.lacks or not _has_float_lanes(b, code):
        return None
    at_top = b.shl(b.convert(code, I16), 16 - format.bits)
    bits = at_top
    if not is_like_half:
        kept = I16.min | format.all_ones << _HALF_FRACTION - format.fraction_bits
        bits = b.and_(b.shr(at_top, 5 - format.exponent_bits), kept)
        if format.specials != "none":
            special = numbers.infinity(F16) if format.specials == "ieee" else numbers.from_float(F16, math.nan)
            bits = b.or_(bits, b.select(_is_special(b, format, b.convert(code, I16)), const(bits.type, special), 0))
    value = b.convert(b.astype(bits, bits.type.with_lane(F16)), F32)
    return value if format.bias == _HALF_BIAS else b.mul(value, 2.0 ** (_HALF_BIAS - format.bias))


@expands("decode")
def decode_in_words(b: Expander, op: Op, code: Op) -> Op:
    """No step computes on a denormal `float`, because those are slow."""
    format, word = FLOAT_FORMATS[op.attr], b.convert(code, I32)
    fields = b.shl(b.and_(word, format.all_ones), _FRACTION - format.fraction_bits)
    bits = b.add(fields, _BIAS - format.bias << _FRACTION)
    if not format.fraction_bits:
        bits = b.max(bits, _bits_of(format.size_of(0)))
    elif _has_float_lanes(b, code):
        # That reads a denormal with a leading 1, which `denormal` takes away. For a normal number it is too large.
        normal = b.astype(bits, op.type)
        denormal = b.sub(b.add(normal, normal), 2.0**format.least_exponent)
        bits = b.min(bits, as_bits(b, denormal))
    else:
        # Move a denormal's first digit to the place of a leading 1, and lower the exponent as much.
        count = b.max(b.sub(b.unary("clz", fields), 31 - _FRACTION), 0)
        moved = b.add(b.shl(fields, count), b.shl(b.sub(_BIAS - format.bias, count), _FRACTION))
        bits = b.select(b.eq(fields, 0), 0, moved)
    if format.specials != "none":
        special = _INFINITY if format.specials == "ieee" else _bits_of(math.nan)
        bits = b.or_(bits, b.select(_is_special(b, format, word), const(bits.type, special), 0))
    if format.signed:
        bits = b.or_(bits, b.and_(b.shl(word, 32 - format.bits), I32.min))
    return b.astype(bits, op.type)


def _is_special(b: Expander, format: FloatFormat, code: Op) -> Op:
    if format.specials == "minus zero":
        return b.eq(code, format.sign_bit)
    return b.lt(format.largest, b.and_(code, format.all_ones))
