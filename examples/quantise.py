"""Quantises a matrix to the Q8_0, Q4_0 and MXFP4 blocks of GGUF files, and multiplies a vector by each.

    python examples/quantise.py

A block is 32 neighbours in a row, with one scale. If the `gguf` package is installed, the bytes are compared with its.
"""

import importlib.util
import math

import numpy as np

import lanecast as lc

BLOCK = 32
Floats, Bytes = lc.vec(lc.f32, BLOCK), lc.vec(lc.u8, BLOCK // 2)


def folded(combine, v):
    """Combine the 32 lanes of a vector, as a tree."""

    def halved(x):
        return combine(x.lo, x.hi)

    return halved(halved(halved(halved(halved(v)))))


def reciprocal(scale):
    return 1 / scale if scale else lc.f32(0)


def packed(codes):
    """GGUF puts element j in the low half of byte j, and element j + 16 in the high half."""
    return codes.lo | codes.hi << 4


def unpacked(data):
    return lc.concat(data & 15, data >> 4)


@lc.kernel
def to_q8_0(x: lc.Array[Floats], blocks: lc.Array[lc.u8]):
    i = lc.global_id(0)
    scale = folded(lc.max, abs(x[i])) / 127
    blocks.vstore(34 * i, lc.f16(scale))
    blocks.vstore(34 * i + 2, lc.convert(x[i] * reciprocal(scale), lc.i8, "rna"))


@lc.kernel
def to_q4_0(x: lc.Array[Floats], blocks: lc.Array[lc.u8]):
    """The element of the greatest size becomes -8."""
    i = lc.global_id(0)
    high, low = folded(lc.max, x[i]), folded(lc.min, x[i])
    peak = high if high > -low else low
    if high == -low:  # Then the first of that size wins.
        for k in range(BLOCK):
            peak = x[i][k]
            if abs(peak) == high:
                break
    scale = peak / -8
    blocks.vstore(18 * i, lc.f16(scale))
    blocks.vstore(18 * i + 2, packed(lc.min(lc.u8(x[i] * reciprocal(scale) + 8.5), 15)))


@lc.kernel
def to_mxfp4(x: lc.Array[Floats], blocks: lc.Array[lc.u8]):
    """GGUF rounds ties toward zero, as `rhu` does for negative numbers, and has no use for -0."""
    i = lc.global_id(0)
    logarithm = lc.f32(math.log2(folded(lc.max, abs(x[i]))))
    exponent = max(lc.convert(logarithm, lc.i32, "rtn"), -125) - 2
    rounded = lc.convert(-abs(x[i]) * lc.ldexp(lc.f32(1), -exponent), lc.float4_e2m1fn, "rhu")
    sizes = lc.astype(rounded, lc.vec(lc.u8, BLOCK)) & 7
    blocks[17 * i] = lc.u8(exponent + 127)
    blocks.vstore(17 * i + 1, packed(lc.where((x[i] < 0) & (sizes > 0), sizes | 8, sizes)))


def q8_0_at(blocks, start):
    return blocks.vload(start, lc.f16), blocks.vload(start + 2, lc.vec(lc.i8, BLOCK))


def q4_0_at(blocks, start):
    return blocks.vload(start, lc.f16), lc.i8(unpacked(blocks.vload(start + 2, Bytes))) - 8


def mxfp4_at(blocks, start):
    codes = unpacked(blocks.vload(start + 1, Bytes))
    return blocks.vload(start, lc.float8_e8m0fnu), lc.astype(codes, lc.vec(lc.float4_e2m1fn, BLOCK))


class Scheme:
    """`read` gives the scale and the elements of the block that starts at a byte."""

    def __init__(self, block_bytes, quantiser, read):
        @lc.kernel
        def multiply(blocks: lc.Array[lc.u8], x: lc.Array[Floats], y: lc.Array[lc.f32]):
            row, totals = lc.global_id(0), Floats(0)
            for k in range(len(x)):
                scale, elements = read(blocks, (row * len(x) + k) * block_bytes)
                totals = lc.fma(Floats(elements) * x[k], lc.f32(scale), totals)
            y[row] = folded(lambda a, b: a + b, totals)

        self.block_bytes, self.quantiser, self.multiplier = block_bytes, quantiser, multiply

    def quantise(self, matrix):
        count = matrix.size // BLOCK
        blocks = np.empty(count * self.block_bytes, np.uint8)
        self.quantiser[count](matrix.reshape(count, BLOCK), blocks)
        return blocks.reshape(len(matrix), -1)

    def multiply(self, blocks, vector):
        result = np.empty(len(blocks), np.float32)
        self.multiplier[len(blocks)](blocks.ravel(), vector.reshape(-1, BLOCK), result)
        return result


SCHEMES = {
    "Q8_0": Scheme(34, to_q8_0, q8_0_at),
    "Q4_0": Scheme(18, to_q4_0, q4_0_at),
    "MXFP4": Scheme(17, to_mxfp4, mxfp4_at),
}


def main():
    rng = np.random.default_rng(0)
    matrix, vector = rng.standard_normal((256, 1024), np.float32), rng.standard_normal(1024, np.float32)
    gguf, exact = importlib.util.find_spec("gguf") and importlib.import_module("gguf"), matrix @ vector
    for name, scheme in SCHEMES.items():
        blocks = scheme.quantise(matrix)
        error = np.linalg.norm(scheme.multiply(blocks, vector) - exact) / np.linalg.norm(exact)
        print(f"{name}: {8 * blocks.size / matrix.size} bits for each weight, and the product is off by {error:.1%}")
        if gguf:
            is_same = np.array_equal(blocks, gguf.quantize(matrix, gguf.GGMLQuantizationType[name]))
            print("  the bytes are", "those of gguf" if is_same else "NOT those of gguf")


if __name__ == "__main__":
    main()
