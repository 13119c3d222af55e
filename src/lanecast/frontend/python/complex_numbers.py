"""Complex numbers, as pairs of floats that follow the usual rules. So `complex64` beside Python's `1j` stays so."""

from collections.abc import Sequence
from functools import partial

from ... import ir
from ...ir import const
from . import arithmetic, comparisons
from .conversions import convert, operand
from .kinds import as_number, is_plain
from .library import math_function
from .mixed import each
from .types import F32
from .values import Complex, Emitter, Number, Value, describe, python_bool

_LARGEST_POWER = 100  # Up to here CPython and NumPy multiply.


def _apply(b: Emitter, name: str, x: Value, y: Value) -> Value:
    return each(b, lambda p, q: arithmetic.binary(b, name, as_number(b, p), as_number(b, q)), x, y)


def _like(model: Number, op: ir.Op) -> Number:
    return Number(op, model.type, model.weak, model.runs_as)


def _as_part(b: Emitter, value: Value) -> Number:
    number = as_number(b, operand(b, value))
    if not is_plain(number):
        raise b.error("type", f"{describe(number)} does not mix with a complex number", "convert it to a float")
    if number.type.lane.is_float:
        return convert(b, number, F32) if number.type.lane.bits < 32 or number.type.narrow else number
    part: Number = _apply(b, "mul", number, 1.0)
    return part


def as_complex(b: Emitter, value: Value) -> Complex:
    if isinstance(value, Complex):
        return value
    real = each(b, partial(_as_part, b), value)
    return Complex(real, each(b, lambda part: _like(part, const(part.op.type, 0)), real))


def _in_one_type(b: Emitter, parts: Sequence[Value]) -> tuple[Number, list[ir.Op]]:
    """Also return a number of that type and kind, as a model for results."""
    numbers = [as_number(b, operand(b, part)) for part in parts]
    kind = arithmetic.kind_for(b, numbers)
    ops = arithmetic.in_kind(b, kind, numbers)
    return arithmetic.of_kind(ops[0], kind, numbers), ops


def _product(b: Emitter, x: Complex, y: Complex) -> Complex:
    times = partial(_apply, b, "mul")
    real = _apply(b, "sub", times(x.real, y.real), times(x.imag, y.imag))
    return Complex(real, _apply(b, "add", times(x.real, y.imag), times(x.imag, y.real)))


def _quotient(b: Emitter, x: Complex, y: Complex) -> Complex:
    """Smith's method, which divides by the larger part first. Unlike CPython, NumPy uses a reciprocal."""
    model, (p, q, r, s) = _in_one_type(b, [x.real, x.imag, y.real, y.imag])
    is_wide = b.le(b.unary("abs", s), b.unary("abs", r))
    larger, smaller = b.select(is_wide, r, s), b.select(is_wide, s, r)
    ratio = b.div(smaller, larger)
    size, is_zero = b.add(larger, b.mul(smaller, ratio)), b.and_(b.eq(r, 0), b.eq(s, 0))
    real = b.select(is_wide, b.add(p, b.mul(q, ratio)), b.add(b.mul(p, ratio), q))
    imag = b.select(is_wide, b.sub(q, b.mul(p, ratio)), b.sub(b.mul(q, ratio), p))
    parts = (b.div(top, size) if model.kind is float else b.mul(top, b.div(1, size)) for top in (real, imag))
    return Complex(*(_like(model, b.select(is_zero, b.div(top, 0), z)) for top, z in zip((p, q), parts, strict=True)))


def _power(b: Emitter, x: Complex, count: Value) -> Complex:
    if not isinstance(count, int) or abs(count) > _LARGEST_POWER:
        message = (
            f"the power of a complex number must be a constant integer, from -{_LARGEST_POWER} to {_LARGEST_POWER}"
        )
        raise b.error("unsupported", message)
    one = as_complex(b, each(b, lambda part: _like(part, const(part.op.type, 1)), x.real))
    result = one
    for bit in reversed(bin(abs(count))[2:]):
        result = result if bit == "0" else x if result is one else _product(b, result, x)
        x = _product(b, x, x)
    return _quotient(b, one, result) if count < 0 else result


def binary(b: Emitter, name: str, x: Value, y: Value) -> Complex | None:
    """Return None if the operator does not take complex numbers."""
    if name == "pow":
        return _power(b, as_complex(b, x), y)
    x, y = as_complex(b, x), as_complex(b, y)
    if name in ("add", "sub"):
        return Complex(_apply(b, name, x.real, y.real), _apply(b, name, x.imag, y.imag))
    return _product(b, x, y) if name == "mul" else _quotient(b, x, y) if name == "div" else None


def is_equal(b: Emitter, x: Value, y: Value) -> Value:
    x, y = as_complex(b, x), as_complex(b, y)
    real, imag = (
        each(b, partial(comparisons.compare, b, "eq"), *pair) for pair in ((x.real, y.real), (x.imag, y.imag))
    )
    return python_bool(b.and_(*(as_number(b, operand(b, verdict)).op for verdict in (real, imag))))


def _negated(b: Emitter, part: Value) -> Value:
    return each(b, partial(arithmetic.unary, b, "-"), part)


def conjugate(b: Emitter, z: Complex) -> Complex:
    return Complex(z.real, _negated(b, z.imag))


def unary(b: Emitter, symbol: str, z: Complex) -> Value:
    """`symbol` is `+`, `-` or `abs`."""
    if symbol == "abs":
        model, ops = _in_one_type(b, [z.real, z.imag])
        return _like(model, math_function(b, "hypot", ops)[0])
    return z if symbol == "+" else Complex(_negated(b, z.real), _negated(b, z.imag))


def angle(b: Emitter, z: Complex) -> Number:
    model, ops = _in_one_type(b, [z.imag, z.real])
    return _like(model, math_function(b, "atan2", ops)[0])


def exp(b: Emitter, z: Complex) -> Complex:
    model, (real, imag) = _in_one_type(b, [z.real, z.imag])
    [size], (sine, cosine) = math_function(b, "exp", [real]), math_function(b, "sincos", [imag])
    return Complex(_like(model, b.mul(size, cosine)), _like(model, b.select(b.eq(imag, 0), imag, b.mul(size, sine))))
