"""Workloads written in Python. Each gives the bits of the OpenCL C kernel of the same name in `kernels/`."""

import numpy as np

import lanecast as lc

TAPS, TILE = 32, 16
BINOMIAL = (1, 4, 6, 4, 1)
uchar4, float3 = lc.vec(lc.u8, 4), lc.vec(lc.f32, 3)


@lc.kernel
def quantize(x: lc.Array[lc.f32], out: lc.Array[lc.u8], inv_scale: lc.f32, zero_point: lc.f32):
    i = lc.global_id(0)
    out[i] = lc.convert(x[i] * inv_scale + zero_point, lc.u8, rounding="rte")


@lc.kernel
def requantize(acc: lc.Array[lc.i32], out: lc.Array[lc.i8], multiplier: lc.i32, shift: lc.i32, zero_point: lc.i32):
    i = lc.global_id(0)
    high = lc.mul_fix(acc[i], multiplier, 31, rounding="rhu")
    out[i] = lc.convert(lc.shr(high, shift, "rna") + zero_point, lc.i8)


@lc.kernel
def q15_mix(a: lc.Array[lc.q15], b: lc.Array[lc.q15], out: lc.Array[lc.q15], gain_a: lc.q15, gain_b: lc.q15):
    i = lc.global_id(0)
    out[i] = a[i] * gain_a + b[i] * gain_b


@lc.kernel
def q15_fir(x: lc.Array[lc.i16], coeff: lc.Array[lc.i16], out: lc.Array[lc.i16]):
    i = lc.global_id(0)
    acc = lc.i32(0)  # The coefficients keep it within 32 bits. Python's own integer would need 36.
    for k in range(TAPS):
        acc += x[i + k] * coeff[k]
    out[i] = lc.convert((acc + 0x4000) >> 15, lc.i16)


@lc.kernel
def rgb_to_gray(rgb: lc.Array[lc.u8], gray: lc.Array[lc.u8]):
    x, y = lc.global_id(0), lc.global_id(1)
    gray[y, x] = (77 * rgb[y, x, 0] + 150 * rgb[y, x, 1] + 29 * rgb[y, x, 2] + 128) >> 8


@lc.kernel
def alpha_blend(fg: lc.Array[uchar4], bg: lc.Array[uchar4], out: lc.Array[uchar4]):
    x, y = lc.global_id(0), lc.global_id(1)
    f, b = lc.u32(fg[y, x]), lc.u32(bg[y, x])
    out[y, x] = lc.u8((f * f.w + b * (255 - f.w) + 127) // 255)


@lc.kernel
def nv12_to_rgb(luma: lc.Array[lc.u8], chroma: lc.Array[lc.u8], rgb: lc.Array[lc.u8]):
    x, y = lc.global_id(0), lc.global_id(1)
    c = 298 * (luma[y, x] - 16) + 128
    u, v = chroma[y // 2, x // 2, 0] - 128, chroma[y // 2, x // 2, 1] - 128
    for channel, value in enumerate((c + 409 * v, c - 100 * u - 208 * v, c + 516 * u)):
        rgb[y, x, channel] = lc.convert(value >> 8, lc.u8)


def pixel(image, y, x):
    height, width = image.shape
    return image[lc.clamp(y, 0, height - 1), lc.clamp(x, 0, width - 1)]


@lc.kernel
def sobel(image: lc.Array[lc.u8], out: lc.Array[lc.u8]):
    x, y = lc.global_id(0), lc.global_id(1)
    (nw, n, ne), (w, _, e), (sw, s, se) = [[pixel(image, y + dy, x + dx) for dx in (-1, 0, 1)] for dy in (-1, 0, 1)]
    gx = (ne + 2 * e + se) - (nw + 2 * w + sw)
    gy = (sw + 2 * s + se) - (nw + 2 * n + ne)
    out[y, x] = lc.convert(abs(gx) + abs(gy), lc.u8)


@lc.kernel
def gaussian5(image: lc.Array[lc.u8], out: lc.Array[lc.u8]):
    x, y = lc.global_id(0), lc.global_id(1)
    total = 0
    for dy in range(-2, 3):
        for dx in range(-2, 3):
            total += BINOMIAL[dy + 2] * BINOMIAL[dx + 2] * pixel(image, y + dy, x + dx)
    out[y, x] = (total + 128) >> 8


@lc.kernel
def dot_i8(matrix: lc.Array[lc.i8], vector: lc.Array[lc.i8], out: lc.Array[lc.i32]):
    row = lc.global_id(0)
    acc = 0
    for k in range(matrix.shape[1]):
        acc += matrix[row, k] * vector[k]
    out[row] = acc


@lc.kernel
def normalize3(v: lc.Array[float3], out: lc.Array[float3]):
    i = lc.global_id(0)
    out[i] = lc.normalize(v[i])


def normal_cdf(d):
    """NumPy's functions keep `f32`, as those of OpenCL C do. Those of `math` would give doubles."""
    t = 1.0 / (1.0 + 0.2316419 * abs(d))
    poly = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    tail = 0.39894228 * np.exp(-0.5 * d * d) * poly
    return 1.0 - tail if d > 0 else tail


@lc.kernel
def blackscholes(
    spot: lc.Array[lc.f32],
    strike: lc.Array[lc.f32],
    years: lc.Array[lc.f32],
    call: lc.Array[lc.f32],
    rate: lc.f32,
    volatility: lc.f32,
):
    i = lc.global_id(0)
    s, k, t = spot[i], strike[i], years[i]
    spread = volatility * np.sqrt(t)
    d1 = (np.log(s / k) + (rate + 0.5 * volatility * volatility) * t) / spread
    call[i] = s * normal_cdf(d1) - k * np.exp(-rate * t) * normal_cdf(d1 - spread)


@lc.kernel
def mandelbrot(out: lc.Array[lc.i32], left: lc.f32, top: lc.f32, pitch: lc.f32, max_iter: lc.i32):
    x, y = lc.global_id(0), lc.global_id(1)
    cr, ci = left + x * pitch, top + y * pitch
    zr, zi, n = 0.0, 0.0, 0
    while n < max_iter and zr * zr + zi * zi <= 4:
        zr, zi = zr * zr - zi * zi + cr, 2 * zr * zi + ci
        n += 1
    out[y, x] = n


@lc.kernel
def sgemm_tiled(a: lc.Array[lc.f32], b: lc.Array[lc.f32], c: lc.Array[lc.f32]):
    tile_a = lc.local_array((TILE, TILE), lc.f32)
    tile_b = lc.local_array((TILE, TILE), lc.f32)
    lx, ly = lc.local_id(0), lc.local_id(1)
    col, row = lc.global_id(0), lc.global_id(1)
    acc = 0.0
    for base in range(0, a.shape[1], TILE):
        tile_a[ly, lx] = a[row, base + lx]
        tile_b[ly, lx] = b[base + ly, col]
        lc.barrier()
        for k in range(TILE):
            acc += tile_a[ly, k] * tile_b[k, lx]
        lc.barrier()
    c[row, col] = acc


KERNELS = {name: value for name, value in globals().items() if isinstance(value, lc.Kernel)}


def launch(name, case, target="host"):
    """Return a call that runs a case. Arrays know their shapes, so the sizes among its arguments are left out."""
    arguments, size = case.args, case.global_size
    if name in ("nv12_to_rgb", "sobel", "gaussian5", "dot_i8", "sgemm_tiled"):
        arguments = [argument for argument in arguments if argument.ndim]
    elif name == "mandelbrot":
        arguments = [arguments[0], *arguments[2:]]
    elif name in ("rgb_to_gray", "alpha_blend"):
        size = case.out.shape[1::-1]
    keywords = {"local_size": case.local_size} if case.local_size else {}
    run = KERNELS[name].on(target)[size]
    return lambda: run(*arguments, **keywords)
