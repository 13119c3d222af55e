"""Each plain kernel with its arguments, and the call of a hand-written library that does the same work."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import lanecast as lc

from . import int8_layers

FOLDER = Path(__file__).parent


class Match(NamedTuple):
    """The kernel's result is in `out`. It may differ by `tolerance` from the peer's, or from `expected` if given."""

    name: str
    kernel: Any
    range: tuple[int, ...]
    arguments: tuple[Any, ...]
    out: NDArray[Any]
    peer: Callable[[], Any]
    tolerance: float = 0
    expected: Callable[[], Any] | None = None


def imaging(width: int, height: int) -> Iterator[Match]:
    import cv2

    cv2.setNumThreads(lc.get_threads())
    cv2.ocl.setUseOpenCL(False)
    rng, program = np.random.default_rng(0), lc.Program((FOLDER / "imaging.cl").read_text())
    image, rgb = (rng.integers(0, 256, (height, width, *channels), np.uint8) for channels in ((), (3,)))
    ours, theirs = np.zeros((2, height, width), np.uint8)
    edge, frame, usual = cv2.BORDER_REPLICATE, (width, height), (image, ours, width, height)

    blur = partial(cv2.GaussianBlur, image, (5, 5), 0, dst=theirs, borderType=edge)
    yield Match("GaussianBlur", program.gaussian5, frame, usual, ours, blur)
    yield Match("medianBlur", program.median3, frame, usual, ours, partial(cv2.medianBlur, image, 3, dst=theirs))
    erode = partial(cv2.erode, image, np.ones((3, 3), np.uint8), dst=theirs, borderType=edge)
    yield Match("erode", program.erode3, frame, usual, ours, erode)
    gray = partial(cv2.cvtColor, rgb, cv2.COLOR_RGB2GRAY, dst=theirs)
    yield Match("cvtColor", program.gray, (image.size,), (rgb, ours), ours, gray)

    matrix, flags = cv2.getRotationMatrix2D((width / 2, height / 2), 10, 0.8), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warp = partial(cv2.warpAffine, image, matrix, frame, dst=theirs, flags=flags, borderMode=edge)
    yield Match("warpAffine", program.warp, frame, (*usual, np.float32(matrix)), ours, warp, 1)

    small = width * 2 // 3, height * 2 // 3
    ours, theirs = np.zeros((2, *small[::-1]), np.uint8)
    resize = partial(cv2.resize, image, small, dst=theirs, interpolation=cv2.INTER_LINEAR)
    steps = width / small[0], height / small[1]
    yield Match("resize", program.resize, small, (image, ours, *frame, *steps), ours, resize, 1)

    ours, theirs = np.zeros((2, width, height), np.uint8)
    transpose = partial(cv2.transpose, image, dst=theirs)
    yield Match("transpose", program.transpose, frame[::-1], (image, ours, *frame), ours, transpose)

    bins, count = np.zeros(256, np.uint32), partial(cv2.calcHist, [image], [0], None, [256], [0, 256])
    yield Match("calcHist", program.histogram, (image.size,), (image, bins), bins, count)


def int8(rows: int, side: int) -> Iterator[Match]:
    """The peer is a product of float32 matrices with as many multiplications."""
    rng = np.random.default_rng(0)
    for name, *shapes in (
        ("matmul", (rows, 512), (512, 512), (rows, 512)),
        ("conv", (side + 2, side + 2, 64), (64, 3, 3, 64), (side, side, 64)),
    ):
        a, w, out = (rng.integers(-128, 128, shape, np.int8) for shape in shapes)
        m = rng.integers(1 << 30, 1 << 31, len(w), np.int32)
        windows = a if a.ndim == 2 else sliding_window_view(a, w.shape[1:]).reshape(-1, w[0].size)
        left, right = np.float32(windows), np.float32(w.reshape(len(w), -1).T)
        peer, exact = partial(np.matmul, left, right), partial(_requantised_product, left, right, m)
        yield Match(name, getattr(int8_layers, name), out.shape[::-1], (a, w, m, out), out, peer, expected=exact)


def _requantised_product(left: Any, right: Any, multipliers: NDArray[np.int32]) -> Any:
    high = (np.int64(np.float64(left) @ np.float64(right)) * multipliers + (1 << 30)) >> 31
    return ((high + 512) >> 10).clip(-128, 127)


def floats(rows: int, columns: int) -> Iterator[Match]:
    import torch

    torch.set_num_threads(lc.get_threads())
    rng, program = np.random.default_rng(0), lc.Program((FOLDER / "networks.cl").read_text())
    x, (gain, bias) = (rng.standard_normal((count, columns), np.float32) for count in (rows, 2))
    out, (tensor, *weights) = np.zeros_like(x), map(torch.from_numpy, (x, gain, bias))

    softmax = partial(torch.softmax, tensor, 1, out=torch.empty_like(tensor))
    yield Match("softmax", program.softmax, (rows,), (x, out, columns), out, softmax, 1e-6)
    norm = partial(torch.nn.functional.layer_norm, tensor, (columns,), *weights)
    yield Match("layer_norm", program.layer_norm, (rows,), (x, gain, bias, out, columns), out, norm, 1e-4)

    blocks = np.zeros((4 * rows, columns // 32), [("scale", np.uint16), ("nibbles", np.uint8, 16)])
    scales, nibbles = np.float16(rng.random(blocks.shape) / 8), rng.integers(0, 256, (*blocks.shape, 16), np.uint8)
    blocks["scale"], blocks["nibbles"] = scales.view(np.uint16), nibbles
    levels = np.float32(np.concatenate([nibbles & 15, nibbles >> 4], axis=2)) - 8
    matrix, y = (levels * scales[..., None]).reshape(-1, columns), np.zeros(len(blocks), np.float32)
    product = partial(np.matmul, matrix, gain)
    yield Match("Q4_0 times vector", program.q4_times_vector, y.shape, (blocks, gain, y, columns), y, product, 1e-3)

    right, out = rng.standard_normal((columns, rows), np.float32), np.zeros((rows, rows), np.float32)
    product = partial(np.matmul, x, right)
    yield Match("sgemm", program.sgemm, out.shape, (x, right, out, rows, columns), out, product, 1e-2)


# Each group, with the sizes of a large job and of a small one.
GROUPS: dict[str, tuple[Callable[[int, int], Iterator[Match]], tuple[int, int], tuple[int, int]]] = {
    "OpenCV": (imaging, (1920, 1080), (333, 250)),
    "float32 BLAS": (int8, (256, 56), (35, 13)),
    "PyTorch and NumPy": (floats, (512, 1024), (50, 352)),
}
