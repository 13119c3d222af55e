"""What a fixed-point format tells of itself, and what the compiler says when one is misused."""

from fractions import Fraction

import numpy as np
import pytest
from support.python_sources import kernel

import lanecast as lc

Wrapping = lc.fixed(12, 8, saturate=False)


@pytest.mark.parametrize(
    ("type", "facts"),
    [
        (lc.q15, (16, 15, -1, 1 - 2**-15, 2**-15)),
        (lc.fixed(5, -2, signed=False), (5, -2, 0, 124, 4)),
        (lc.vec(lc.fixed(24, 8), 4), (24, 8, -32768, 32768 - 1 / 256, 1 / 256)),
        (lc.fixed(64, 63), (64, 63, -1, 1 - Fraction(1, 2**63), 2**-63)),
        (lc.i8, (8, 0, -128, 127, 1)),
    ],
)
def test_a_format_knows_its_limits(type, facts):
    assert (type.bits, type.frac, type.min, type.max, type.resolution) == facts


def test_a_kernel_can_use_them():
    k = kernel("out: lc.Array[lc.q15]", "out[0] = lc.q15.max - out.dtype.resolution\nout[1] = lc.q15.min / lc.q15.bits")
    k[1](out := np.zeros(2, lc.q15))
    assert out.tolist() == [32766, -2048]
    assert (lc.f16.max, lc.f32.min) == (65504, np.finfo(np.float32).min)


def test_float_gives_the_value_of_a_constant_outside_a_kernel():
    constants = lc.q15(0.5), lc.q7(0.3), lc.q15(-2), Wrapping(9), lc.q15(lc.q7(0.3)), lc.bf16(257), lc.i4(-3)
    assert list(map(float, constants)) == [0.5, 38 / 128, -1, -7, 38 / 128, 256, -3]
    with pytest.raises(TypeError, match="needs a scalar"):
        float(lc.vec(lc.q15, 2)(0.5))


def refusal(parameters, body):
    with pytest.raises(lc.CompileError) as caught:
        _ = kernel(parameters, body).warnings
    return caught.value.diagnostics[0]


def test_the_hint_for_mixed_formats_loses_nothing():
    hint = refusal("x: lc.q15, a: lc.fixed(16, 14)", "y = a * x").hint
    assert "lc.widening_mul(a, b)" in hint and "lc.fixed(17, 15)" in hint


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("x[i] = x[i] + x[0]", "0 to 510"),
        ("x[i] = 100 - x[i]", "-155 to 100"),
        ("total = 0\nfor k in range(4):\n    total += x[k]\nx[i] = total", "0 to 1020"),
    ],
)
def test_narrowing_gives_the_range(body, values):
    assert f"its range is {values}:" in refusal("x: lc.Array[lc.u8]", body).message


@pytest.mark.parametrize(
    "value", ["x[0] + x[0]", "x[0] * x[0]", "x[0] << 1", "x[0] / 0.5", "T(lc.widening_mul(x[0], x[0]))"]
)
def test_a_format_that_wraps_is_reported(value):
    k = kernel("x: lc.Array[T]", f"x[1] = {value}", T=Wrapping)
    k.on("interp", "all")[1](np.int16([2 << 8, 0]))
    k[1](x := np.int16([5 << 8, 0]))
    assert x[1] < 0
    with pytest.raises(lc.CheckError, match=r":3: fixed-point overflow: .*fixed\(12, 8, saturate=False\)"):
        k.on("interp", "all")[1](x)
