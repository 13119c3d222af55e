"""Some workloads as PyTorch's users would write them. Each takes its kernel's arguments, and returns the result."""

import torch


def quantize(x, _out, scale, zero_point):
    return (x * scale + zero_point).round().clamp(0, 255).byte()


def _narrowed(total):
    return ((total + 0x4000) >> 15).clamp(-32768, 32767)


def q15_mix(a, b, _out, gain_a, gain_b):
    return (_narrowed(a.int() * gain_a) + _narrowed(b.int() * gain_b)).clamp(-32768, 32767).short()


def q15_fir(x, taps, out):
    return _narrowed(sum(x[k : k + len(out)].int() * taps[k].int() for k in range(len(taps)))).short()


def rgb_to_gray(rgb, _out):
    red, green, blue = rgb.int().unbind(-1)
    return ((77 * red + 150 * green + 29 * blue + 128) >> 8).byte()


def _filtered(image, down, across):
    """The borders are clamped."""
    (height, width), radius = image.shape, len(down) // 2
    rows, columns = (torch.arange(-radius, n + radius, device=image.device).clamp(0, n - 1) for n in image.shape)
    padded = image[rows][:, columns].int()
    weights = ((y, x, a * b) for y, a in enumerate(down) for x, b in enumerate(across) if a * b)
    return sum(weight * padded[y : y + height, x : x + width] for y, x, weight in weights)


def sobel(image, *_):
    smooth, slope = (1, 2, 1), (-1, 0, 1)
    return (_filtered(image, smooth, slope).abs() + _filtered(image, slope, smooth).abs()).clamp(max=255).byte()


def gaussian5(image, *_):
    return ((_filtered(image, (1, 4, 6, 4, 1), (1, 4, 6, 4, 1)) + 128) >> 8).byte()


def dot_i8(matrix, vector, *_):
    return (matrix.int() * vector.int()).sum(1, dtype=torch.int32)
