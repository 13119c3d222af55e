"""A camera pipeline: raw 12-bit Bayer data to sRGB, in integers.

    python examples/camera.py [RAW]

RAW is a 16-bit PNG or TIFF with an RGGB mosaic. Without it, a test chart is put through a simulated sensor.
camera.png shows the raw data beside the result.
"""

import sys

import numpy as np
from PIL import Image

import lanecast as lc

BLACK, WHITE = 256, 4095
BALANCE = (2.0, 1.0, 1.6)
SENSOR_TO_SRGB = np.array([[1.60, -0.45, -0.15], [-0.25, 1.50, -0.25], [0.05, -0.55, 1.50]])

# Gains and matrix have 10 fractional bits. The gains also stretch the sensor's range to all 12 bits.
GAINS = tuple(round(1024 * gain * WHITE / (WHITE - BLACK)) for gain in BALANCE)
MATRIX = np.rint(1024 * SENSOR_TO_SRGB).astype(int).tolist()


def encode(light):
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


@lc.kernel
def balance(raw: lc.Array[lc.u16], mosaic: lc.Array[lc.i16]):
    """Each work-item takes a cell of four pixels. The mosaic has a border of one cell, which it fills by repeating."""
    x, y = lc.global_id(0), lc.global_id(1)
    height, width = raw.shape
    top, left = lc.clamp(2 * y - 2, 0, height - 2), lc.clamp(2 * x - 2, 0, width - 2)
    for dy in (0, 1):
        for dx in (0, 1):
            level = lc.sub_sat(raw[top + dy, left + dx], BLACK)
            mosaic[2 * y + dy, 2 * x + dx] = min((level * GAINS[dy + dx] + 512) >> 10, WHITE)


def demosaic(at, dy, dx):
    """Return red, green and blue at one place in the cell, from the neighbours that `at` reads."""
    own = at(0, 0)
    across, down = at(0, -1) + at(0, 1), at(-1, 0) + at(1, 0)
    if dy != dx:
        across, down = (across + 1) >> 1, (down + 1) >> 1
        return (down, own, across) if dy else (across, own, down)
    # Green comes from along an edge, and not from across it.
    step_across, step_down = abs(at(0, -1) - at(0, 1)), abs(at(-1, 0) - at(1, 0))
    green = ((across if step_across < step_down else down) + 1) >> 1
    corners = (at(-1, -1) + at(-1, 1) + at(1, -1) + at(1, 1) + 2) >> 2
    return (corners, green, own) if dy else (own, green, corners)


@lc.kernel
def develop(mosaic: lc.Array[lc.i16], curve: lc.Array[lc.u8], rgb: lc.Array[lc.u8]):
    assert rgb.shape[2] == 3
    x, y = lc.global_id(0), lc.global_id(1)

    def at(dy, dx):
        return mosaic[y + 2 + dy, x + 2 + dx]

    even = demosaic(at, 0, 0) if y % 2 == 0 else demosaic(at, 1, 0)
    odd = demosaic(at, 0, 1) if y % 2 == 0 else demosaic(at, 1, 1)
    colour = even if x % 2 == 0 else odd
    for channel, row in enumerate(MATRIX):
        light = sum(weight * value for weight, value in zip(row, colour, strict=True))
        rgb[y, x, channel] = curve[lc.clamp((light + 512) >> 10, 0, WHITE)]


def process(raw):
    height, width = raw.shape
    mosaic, rgb = np.empty((height + 4, width + 4), np.int16), np.empty((height, width, 3), np.uint8)
    curve = lc.convert(255 * encode(np.linspace(0, 1, WHITE + 1)), np.uint8, rounding="rte")
    balance[width // 2 + 2, height // 2 + 2](raw, mosaic)
    develop[width, height](mosaic, curve, rgb)
    return rgb


def chart(height=360, width=480):
    """Return linear light: a wheel of colours over a grey ramp."""
    y, x = np.mgrid[:height, :width]
    angle, radius = np.arctan2(y - height / 2, x - width / 2), np.hypot(y - height / 2, x - width / 2) / (0.42 * height)
    hues = 0.5 + 0.45 * np.cos(np.floor(angle * 6 / np.pi)[..., None] * np.pi / 6 - np.arange(3) * 2 * np.pi / 3)
    wheel = (0.85 + (hues - 0.85) * radius.clip(0, 1)[..., None]) ** 2.2
    return np.where(radius[..., None] < 1, wheel, (0.1 + 0.8 * x[..., None] / width) ** 2.2)


def photograph(light):
    y, x = np.indices(light.shape[:2])
    seen = (light @ np.linalg.inv(SENSOR_TO_SRGB).T / BALANCE)[y, x, y % 2 + x % 2]
    noise = np.random.default_rng(0).normal(0, 2, seen.shape)
    return lc.convert(BLACK + (WHITE - BLACK) * seen + noise, np.uint16, rounding="rte")


def main(path=None):
    raw = np.asarray(Image.open(path)) if path else photograph(chart())
    if raw.dtype != np.uint16 or raw.ndim != 2 or raw.shape[0] % 2 or raw.shape[1] % 2:
        sys.exit(f"{path}: expected one 16-bit channel with an even width and height, not {raw.dtype} {raw.shape}")
    rgb = process(raw)
    if not path:
        error = np.mean((rgb - 255 * encode(chart())) ** 2)
        print(f"PSNR against the chart: {10 * np.log10(255**2 / error):.1f} dB")
    grey = lc.convert(raw >> 4, np.uint8)
    Image.fromarray(np.hstack([np.dstack([grey] * 3), rgb])).save("camera.png")
    print("wrote camera.png")


if __name__ == "__main__":
    main(*sys.argv[1:2])
