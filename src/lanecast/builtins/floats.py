"""The common functions, and the math functions that are single operations. The rest are in `library/`."""

import math
from functools import partial

from ..ir import Builder, Op, Rounding, const
from .table import Call, generic, operands, special


def _round(mode: str, b: Builder, x: Op) -> Op:
    return b.unary("round", x, Rounding(mode))


for _name, _mode in {"rint": "rte", "trunc": "rtz", "ceil": "rtp", "floor": "rtn", "round": "rna"}.items():
    generic(_name, "T", "floats")(partial(_round, _mode))


@generic("fabs", "T", "floats")
def fabs(b: Builder, x: Op) -> Op:
    return b.unary("abs", x)


@generic("sqrt native_sqrt half_sqrt", "T", "floats")
def sqrt(b: Builder, x: Op) -> Op:
    return b.unary("sqrt", x)


@generic("rsqrt native_rsqrt half_rsqrt", "T", "floats")
def rsqrt(b: Builder, x: Op) -> Op:
    return b.div(1, sqrt(b, x))


@generic("native_recip half_recip", "T", "floats")
def recip(b: Builder, x: Op) -> Op:
    return b.div(1, x)


@generic("native_divide half_divide", "T T", "floats")
def divide(b: Builder, x: Op, y: Op) -> Op:
    return b.div(x, y)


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
