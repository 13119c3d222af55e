"""A fully connected int8 layer with ReLU and per-channel requantisation, exported for Hexagon HVX.

    python examples/int8_layer.py

It quantises a float layer, runs it here, and under qemu if that is installed. It writes dense_hvx.o and dense_hvx.h,
which a C program can link with, and int8_layer.png.
"""

import subprocess
import sys

import numpy as np
import plots

import lanecast as lc

BATCH, INPUTS, OUTPUTS = 32, 192, 256


@lc.kernel
def dense(
    x: lc.Array[lc.i8],
    weights: lc.Array[lc.i8],
    bias: lc.Array[lc.i32],
    multiplier: lc.Array[lc.i32],
    shift: lc.Array[lc.i32],
    zero_point: lc.i8,
    y: lc.Array[lc.i8],
):
    """A channel's scale is `multiplier / 2**(31 + shift)`. The bias includes the input's zero point."""
    channel, row = lc.global_id(0), lc.global_id(1)
    total = bias[channel]
    for k in range(x.shape[1]):
        total += x[row, k] * weights[k, channel]
    high = lc.mul_fix(total, multiplier[channel], 31, rounding="rhu", saturate=True)
    y[row, channel] = lc.convert(max(lc.shr(high, shift[channel], "rna"), 0) + zero_point, lc.i8)


def quantise(values, scale, zero_point=0):
    return lc.convert(values / scale + zero_point, np.int8, rounding="rte")


def main():
    rng = np.random.default_rng(0)
    x, bias = rng.uniform(0, 1, (BATCH, INPUTS)), rng.normal(0, 0.3, OUTPUTS)
    weights = rng.normal(0, INPUTS**-0.5, (INPUTS, OUTPUTS)) * rng.uniform(0.5, 2, OUTPUTS)
    exact = np.maximum(x @ weights + bias, 0)

    x_scale, weight_scales, y_scale, zero_point = 1 / 255, abs(weights).max(axis=0) / 127, exact.max() / 255, -128
    x8, weights8 = quantise(x, x_scale, zero_point), quantise(weights, weight_scales)
    bias32 = lc.convert(bias / (x_scale * weight_scales) - zero_point * weights8.sum(axis=0), np.int32, rounding="rte")
    fraction, exponent = np.frexp(x_scale * weight_scales / y_scale)
    arguments = x8, weights8, bias32, lc.convert(fraction, lc.q31), -exponent, zero_point

    y, on_hvx = np.empty((2, BATCH, OUTPUTS), np.int8)
    dense[OUTPUTS, BATCH](*arguments, y)
    result = (y.astype(float) - zero_point) * y_scale
    print(f"error against float is at most {abs(result - exact).max() / y_scale:.2f} output steps")
    try:
        dense.on("hvx")[OUTPUTS, BATCH](*arguments, on_hvx)
        print(f"hvx differs from this CPU in {np.count_nonzero(on_hvx != y)} of {y.size} results")
    except lc.TargetError as problem:
        print(f"not run on hvx: {problem}")

    for emit, path in {"obj": "dense_hvx.o", "header": "dense_hvx.h"}.items():
        command = ["compile", __file__, "--target", "hvx", "--emit", emit, "-o", path]
        subprocess.run([sys.executable, "-m", "lanecast.cli", *command], check=True)
    channels = np.arange(OUTPUTS)
    plots.save(
        "int8_layer.png",
        plots.panel("One row's outputs, by channel", channels, {"float": exact[0], "int8": result[0]}),
        plots.panel("Largest error in output steps", channels, {"int8": abs(result - exact).max(axis=0) / y_scale}),
    )
    print("wrote dense_hvx.o, dense_hvx.h and int8_layer.png")


if __name__ == "__main__":
    main()
