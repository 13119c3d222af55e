"""Find the edges in a picture with lanecast and with NumPy, compare them, and write demo.png."""

import sys
import timeit
from pathlib import Path

import numpy as np
from PIL import Image

import lanecast as lc

WIDTH, HEIGHT = 1920, 1080


def picture():
    """Shaded discs on a slope."""
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    image = 30 + 60 * x / WIDTH + 40 * y / HEIGHT
    for cx, cy, radius, shade in np.random.default_rng(1).uniform((0, 0, 40, 90), (WIDTH, HEIGHT, 220, 255), (40, 4)):
        distance = np.hypot(x - cx, y - cy) / radius
        image = np.where(distance < 1, shade * (1 - 0.35 * distance**2), image)
    return image.astype(np.uint8)


def edges_with_numpy(image):
    padded = np.pad(image, 1, mode="edge").astype(np.int16)
    dx, dy = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    across, down = dx[:-2] + 2 * dx[1:-1] + dx[2:], dy[:, :-2] + 2 * dy[:, 1:-1] + dy[:, 2:]
    return np.minimum(abs(across) + abs(down), 255).astype(np.uint8)


def main():
    image, out = picture(), np.empty((HEIGHT, WIDTH), np.uint8)
    program = lc.load(Path(__file__).with_name("edges.cl"))

    def edges_with_lanecast():
        program.edges[WIDTH, HEIGHT](image, out, WIDTH, HEIGHT)

    ours = min(timeit.repeat(edges_with_lanecast, number=1, repeat=50))
    numpys = min(timeit.repeat(lambda: edges_with_numpy(image), number=1, repeat=10))
    if not np.array_equal(out, edges_with_numpy(image)):
        sys.exit("lanecast and NumPy disagree")
    print(f"Edges of a {WIDTH} x {HEIGHT} picture. Every pixel equals NumPy's.")
    print(f"  NumPy     {numpys * 1e3:7.3f} ms\n  lanecast  {ours * 1e3:7.3f} ms  ({numpys / ours:.0f} times as fast)")
    Image.fromarray(np.vstack([image, out])).save("demo.png")
    print("Wrote demo.png: the picture above its edges.")


if __name__ == "__main__":
    main()
