"""Plain int8 layers, as Python kernels."""

import lanecast as lc

I8, I32 = lc.Array[lc.i8], lc.Array[lc.i32]


def requantise(total, multiplier):
    return lc.convert(lc.shr(lc.mul_fix(lc.i32(total), multiplier, 31, "rhu", True), 10, "rhu"), lc.i8)


@lc.kernel
def matmul(a: I8, w: I8, m: I32, out: I8):
    n, r, total = lc.global_id(0), lc.global_id(1), 0
    for k in range(a.shape[1]):
        total += a[r, k] * w[n, k]
    out[r, n] = requantise(total, m[n])


@lc.kernel
def conv(a: I8, w: I8, m: I32, out: I8):  # The data is NHWC and the weights are OHWI, as in TFLite.
    c, x, y, total = lc.global_id(0), lc.global_id(1), lc.global_id(2), 0
    for j in range(3):
        for i in range(3):
            for k in range(a.shape[2]):
                total += a[y + j, x + i, k] * w[c, j, i, k]
    out[y, x, c] = requantise(total, m[c])
