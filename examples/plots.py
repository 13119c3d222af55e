"""Line plots for the examples, drawn with Pillow."""

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT, LEFT, TOP, MARGIN = 900, 260, 70, 30, 30
COLOURS = ("#1f77b4", "#d62728", "#2ca02c")


def panel(title, x, curves):
    """`curves` maps names to arrays as long as `x`."""
    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    draw, right, bottom = ImageDraw.Draw(image), WIDTH - MARGIN, HEIGHT - MARGIN
    x_ends = float(np.min(x)), float(np.max(x))
    y_ends = min(float(np.min(y)) for y in curves.values()), max(float(np.max(y)) for y in curves.values())
    for share in np.linspace(0, 1, 5):
        across, up = LEFT + share * (right - LEFT), bottom + share * (TOP - bottom)
        draw.line([across, TOP, across, bottom], "#ddd")
        draw.line([LEFT, up, right, up], "#ddd")
        draw.text((across, bottom + 6), f"{np.interp(share, (0, 1), x_ends):.5g}", "black", anchor="mt")
        draw.text((LEFT - 6, up), f"{np.interp(share, (0, 1), y_ends):.3g}", "black", anchor="rm")
    draw.text((LEFT, 8), title, "black")
    for index, (name, y) in enumerate(curves.items()):
        points = np.stack([np.interp(x, x_ends, (LEFT, right)), np.interp(y, y_ends, (bottom, TOP))], axis=1)
        draw.line(points.ravel().tolist(), COLOURS[index])
        draw.text((right - 130 * (len(curves) - index), 8), name, COLOURS[index])
    return image


def save(path, *panels):
    Image.fromarray(np.vstack([np.asarray(panel) for panel in panels])).save(path)
