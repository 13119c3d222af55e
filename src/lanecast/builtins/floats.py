"""The common functions, and the math functions that take a few operations. The rest are in `library/`."""

import math
from collections.abc import Callable
from functools import partial

from ..ir import F32, Builder, Op, Rounding, const, numbers, parse_type
from .table import Call, float_only, generic, operands, output, special


def _round(mode: str, b: Builder, x: Op) -> Op:
    return b.unary("round", x, Rounding(mode))


for _name, _mode in {"rint": "rte", "trunc": "rtz", "ceil": "rtp", "floor": "rtn", "round": "rna"}.items():
    generic(_name, "T", "floats")(partial(_round, _mode))


@generic("fabs", "T", "floats")
def fabs(b: Builder, x: Op) -> Op:
    return b.unary("abs", x)


@generic("sqrt", "T", "floats")
def sqrt(b: Builder, x: Op) -> Op:
    return b.unary("sqrt", x)


@generic("rsqrt", "T", "floats")
def rsqrt(b: Builder, x: Op) -> Op:
    wide = b.convert(x, F32) if x.type.bits < 32 else x  # Two roundings in half would be too far off.
    return b.convert(b.div(1, sqrt(b, wide)), x.type)


def _fast_form(emit: Callable[..., Op], count: int, call: Call) -> Op:
    return emit(call.b, *float_only(call, ["T"] * count))


special("native_sqrt", "half_sqrt")(partial(_fast_form, sqrt, 1))
special("native_rsqrt", "half_rsqrt")(partial(_fast_form, rsqrt, 1))
special("native_recip", "half_recip")(partial(_fast_form, lambda b, x: b.div(1, x), 1))
special("native_divide", "half_divide")(partial(_fast_form, Builder.div, 2))


@generic("fma", "T T T", "floats")
def fma(b: Builder, x: Op, y: Op, z: Op) -> Op:
    return b.emit("fma", x.type, (x, y, z))


@special("mad")
def mad(call: Call) -> Op:
    b, (x, y, z) = call.b, operands(call, ["T"] * 3, "floats")
    return fma(b, x, y, z) if call.contract else b.add(b.mul(x, y), z)


@generic("copysign", "T T", "floats")
def copysign(b: Builder, x: Op, y: Op) -> Op:
    bits = x.type.as_int(signed=True)
    size, sign = b.and_(b.astype(x, bits), bits.max), b.and_(b.astype(y, bits), bits.min)
    return b.astype(b.or_(size, sign), x.type)


@generic("min", "T T", "numbers")
def minimum(b: Builder, x: Op, y: Op) -> Op:
    return b.min(x, y) if x.type.is_int else b.select(b.lt(y, x), y, x)


@generic("max", "T T", "numbers")
def maximum(b: Builder, x: Op, y: Op) -> Op:
    return b.max(x, y) if x.type.is_int else b.select(b.lt(x, y), y, x)


@generic("fmin", "T T", "floats")
def fmin(b: Builder, x: Op, y: Op) -> Op:
    return b.select(b.ne(y, y), x, b.select(b.lt(x, y), x, y))


@generic("fmax", "T T", "floats")
def fmax(b: Builder, x: Op, y: Op) -> Op:
    return b.select(b.ne(y, y), x, b.select(b.lt(y, x), x, y))


@generic("maxmag", "T T", "floats")
def maxmag(b: Builder, x: Op, y: Op) -> Op:
    return b.select(b.lt(fabs(b, y), fabs(b, x)), x, b.select(b.lt(fabs(b, x), fabs(b, y)), y, fmax(b, x, y)))


@generic("minmag", "T T", "floats")
def minmag(b: Builder, x: Op, y: Op) -> Op:
    return b.select(b.lt(fabs(b, x), fabs(b, y)), x, b.select(b.lt(fabs(b, y), fabs(b, x)), y, fmin(b, x, y)))


@generic("fdim", "T T", "floats")
def fdim(b: Builder, x: Op, y: Op) -> Op:
    return b.select(b.le(x, y), 0, b.sub(x, y))


@special("modf")
def modf(call: Call) -> Op:
    b, ((x,), store) = call.b, output(call, ["T", "*T"])
    store(whole := _round("rtz", b, x))
    return copysign(b, b.select(b.eq(x, whole), 0, b.sub(x, whole)), x)


@special("fract")
def fract(call: Call) -> Op:
    b, ((x,), store) = call.b, output(call, ["T", "*T"])
    store(whole := _round("rtn", b, x))
    below_one = const(x.type, 1 - 2.0 ** -(numbers.FRACTION_BITS[x.type.lane] + 1))
    keeps_sign = b.or_(b.eq(x, 0), b.eq(fabs(b, x), math.inf))
    return b.select(keeps_sign, copysign(b, const(x.type, 0), x), minimum(b, b.sub(x, whole), below_one))


@generic("nextafter", "T T", "floats")
def nextafter(b: Builder, x: Op, y: Op) -> Op:
    bits = x.type.as_int(signed=True)
    start = b.select(b.eq(x, 0), copysign(b, x, y), x)
    goes_out = b.xor(b.lt(x, y), b.lt(b.astype(start, bits), 0))
    moved = b.astype(b.add(b.astype(start, bits), b.select(goes_out, const(bits, 1), -1)), x.type)
    return b.select(b.or_(b.lt(x, y), b.lt(y, x)), moved, b.select(b.ne(x, x), x, y))


@special("nan")
def nan(call: Call) -> Op:
    b, (code,) = call.b, operands(call, ["T"], "integers")
    if code.type.bits < 16:
        raise call.mismatch("it takes a ushort, uint or ulong, and gives the float of that size")
    type = code.type.with_lane(parse_type(f"f{code.type.bits}"))
    payload = b.and_(code, (1 << numbers.FRACTION_BITS[type.lane]) - 1)
    return b.astype(b.or_(payload, b.astype(const(type, math.nan), code.type)), type)


@generic("clamp", "T T T", "numbers")
def clamp(b: Builder, x: Op, low: Op, high: Op) -> Op:
    return b.clamp(x, low, high) if x.type.is_int else fmin(b, fmax(b, x, low), high)


@generic("degrees", "T", "floats")
def degrees(b: Builder, x: Op) -> Op:
    return b.mul(x, 180 / math.pi)


@generic("radians", "T", "floats")
def radians(b: Builder, x: Op) -> Op:
    return b.mul(x, math.pi / 180)


@generic("mix", "T T T", "floats")
def mix(b: Builder, x: Op, y: Op, share: Op) -> Op:
    return b.add(x, b.mul(b.sub(y, x), share))


@generic("step", "T T", "floats")
def step(b: Builder, edge: Op, x: Op) -> Op:
    return b.select(b.lt(x, edge), const(x.type, 0), 1)


@generic("smoothstep", "T T T", "floats")
def smoothstep(b: Builder, low: Op, high: Op, x: Op) -> Op:
    t = clamp(b, b.div(b.sub(x, low), b.sub(high, low)), const(x.type, 0), const(x.type, 1))
    return b.mul(b.mul(t, t), b.sub(3, b.mul(2, t)))


@generic("sign", "T", "floats")
def sign(b: Builder, x: Op) -> Op:
    zero_or_nan = b.select(b.eq(x, 0), x, 0)
    return b.select(b.lt(0, x), 1, b.select(b.lt(x, 0), -1, zero_or_nan))
