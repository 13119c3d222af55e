"""Launches of shipped kernels, each made on lanecast and on PoCL. Every buffer must come out the same.

Integers must be equal. Floats may differ by 1e-4 of the buffer's largest value, as PoCL fuses multiplications with
additions and has its own math library, and as float atomics add in any order.
"""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import shipped_sources
from shipped_sources import BINS, GROUP, IMAGE_SHAPE, PIXELS, Shipped

import lanecast as lc

TOLERANCE = 1e-4
HEIGHT, WIDTH = IMAGE_SHAPE
PLANE = WIDTH, HEIGHT
_LANGUAGE_TESTS = Path(__file__).parents[1] / "tests/opencl/language.cl"


class Run(NamedTuple):
    """Arguments are arrays, `lc.image`, `lc.local` and numbers. `unordered` ones are filled through an atomic.

    An `unfused` run cuts floats to integers, where the last bit shows, so PoCL is told not to fuse.
    """

    file: str
    kernel: str
    range: tuple[int, ...]
    local_size: tuple[int, ...] | None
    arguments: list[Any]
    unordered: tuple[int, ...] = ()
    unfused: bool = False


def photo(*shape: int) -> np.ndarray:
    """Waves, noise and a few bright spots."""
    shape = shape or IMAGE_SHAPE
    random = np.random.default_rng(shape)
    waves = sum(np.sin(axis / (3 + index)) for index, axis in enumerate(np.indices(shape)))
    return np.float32(100 + 20 * waves + random.normal(0, 5, shape) + 400 * (random.random(shape) < 0.01))


def zeros(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    return np.zeros(shape or IMAGE_SHAPE, dtype)


def silx() -> Iterator[Run]:
    angles, tile = np.linspace(0, np.pi, HEIGHT, dtype=np.float32), lc.local(4096)
    geometry = [0.0, 0.0, np.cos(angles), np.sin(angles), np.full(HEIGHT, 31.5, np.float32), tile]
    raw = np.random.default_rng(1).integers(-128, -100, 1024, np.int8)
    words = [zeros(n, dtype=np.int32) for n in (1024, 1024, 1, 1024, BINS, 4 * BINS, 1)]
    yield Run("medfilt.cl", "medfilt2d", (8, WIDTH), (8, 1), [photo(), zeros(), tile, 2, 2, HEIGHT, WIDTH])
    yield Run("bitonic.cl", "bsort_all", (384,), (32,), [photo(), tile])
    yield Run("bitonic.cl", "bsort_vertical", (8, 48), (8, 1), [photo(64, 48), tile])
    arguments = [lc.image(photo()), zeros(), lc.image(photo(5, 5) / 2500), 5, 5, WIDTH, HEIGHT, 1]
    yield Run("convolution_textures.cl", "convol_2D_XY_tex", PLANE, None, arguments)
    arguments = [photo(), zeros(), photo(5, 5) / 2500, 5, 5, WIDTH, HEIGHT, 1]
    yield Run("convolution.cl", "convol_2D_XY", PLANE, None, arguments)
    for kernel, sinogram in ("backproj_kernel", lc.image(photo())), ("backproj_cpu_kernel", photo()):
        yield Run("backproj.cl", kernel, (32, 32), (16, 16), [HEIGHT, WIDTH, 31.5, zeros(64, 64), sinogram, *geometry])
    arguments = [photo(), PIXELS, 50.0, 200.0, 0, words[4], zeros(BINS + 1), BINS, words[5], words[6], tile]
    yield Run("image/histogram.cl", "histogram", (4 * GROUP,), (GROUP,), arguments)
    arguments = [photo(), zeros(GROUP, 2), PIXELS, tile]
    yield Run("image/max_min.cl", "max_min_reduction_stage1", (GROUP * GROUP,), (GROUP,), arguments)
    yield Run("sift/reductions.cl", "max_min_global_stage1", (GROUP * GROUP,), (GROUP,), arguments)
    yield Run("codec/byte_offset.cl", "mark_exceptions", (1024,), None, [raw, 1000, 1024, *words[:4]], (6,))
    arguments = [photo(), zeros(), np.float32([0.6, 0.1, 0.2, 0.6]), np.float32([1.3, 2.6]), *PLANE, *PLANE, 0.0, 1]
    yield Run("sift/transform.cl", "transform", PLANE, None, arguments)
    yield Run("linalg.cl", "kern_gradient2D", PLANE, None, [photo(), zeros(HEIGHT, WIDTH, 2), *PLANE])


def pyfai() -> Iterator[Run]:
    radius, tile = np.float32(np.hypot(*(np.indices(IMAGE_SHAPE) - 20.25))), lc.local(4096)
    bins = (radius * BINS / 60).astype(np.int32).ravel()
    starts = np.int32(np.cumsum([0, *np.bincount(bins, minlength=BINS)]))
    matrix = [np.ones(PIXELS, np.float32), np.int32(np.argsort(bins, kind="stable")), starts]
    signal = np.stack([photo(), photo(), np.ones_like(radius), np.ones_like(radius)], -1)
    results, rings = [zeros(BINS, 8), zeros(BINS), zeros(BINS), zeros(BINS), tile], (BINS * GROUP,)
    yield Run("ocl_azim_CSR.cl", "csr_integrate4", rings, (GROUP,), [signal, *matrix, BINS, 0.0, 2, *results])
    yield Run("ocl_azim_CSR.cl", "csr_sigma_clip4", rings, (GROUP,), [signal, *matrix, 3.0, 3, 3, 0.0, *results])
    arguments = [radius, photo(), zeros(BINS), PIXELS, BINS, 0.0, 60.0]
    yield Run("ocl_histo.cl", "histogram_1d", (PIXELS,), (GROUP,), arguments)
    yield Run("collective/scan.cl", "test_cumsum", (PIXELS,), (GROUP,), [photo(), zeros(), tile])
    yield Run("collective/scan.cl", "test_blelloch_multi", (GROUP,), (GROUP,), [photo(), zeros(), PIXELS, tile])
    for kernel in "test_sum_int_reduction", "test_sum_int_atomic":
        arguments = [np.int32(photo()), zeros(dtype=np.int32), tile]
        yield Run("collective/reduction.cl", kernel, (PIXELS,), (GROUP,), arguments)
    ends = np.int32([100, 800, PIXELS])
    yield Run("collective/comb_sort.cl", "test_combsort_float", (GROUP, 3), (GROUP, 1), [photo(), ends, tile])
    found = [zeros(1, dtype=np.int32), zeros(256, dtype=np.int32), 256, tile, 64]
    arguments = [photo(), HEIGHT, WIDTH, 3, 3, 3.0, 1.0, 1.0, *found]
    yield Run("simple_peak_picker.cl", "simple_spot_finder", PLANE[::-1], (8, 8), arguments, (9,))


def gputools() -> Iterator[Run]:
    volume, turn = (8, 12, 16), np.float32([[0.9, 0.2, 0, 1.3], [-0.2, 0.9, 0, 0.7], [0, 0.1, 1, 0.2], [0, 0, 0, 1]])
    arguments = [lc.image(photo(*volume)), zeros(*volume), turn]
    yield Run("transforms/kernels/affine.cl", "affine3", volume[::-1], None, arguments)
    yield Run("transforms/kernels/scale.cl", "scale", (20, 18, 10), None, [arguments[0], zeros(10, 18, 20)])
    arguments = [lc.image(photo()), zeros(), *PLANE, 2, 3.0, 20.0]
    yield Run("denoise/kernels/bilateral2.cl", "bilat2_float", PLANE, None, arguments)
    arguments = [lc.image(np.uint16(photo())), zeros(dtype=np.int16), *arguments[2:]]
    yield Run("denoise/kernels/bilateral2.cl", "bilat2_short", PLANE, None, arguments, unfused=True)
    yield Run("denoise/kernels/nlm2.cl", "dist", PLANE, None, [lc.image(photo()), lc.image(zeros()), 2, -1])
    yield Run("convolve/kernels/median_filter.cl", "median_2", PLANE, None, [photo(), zeros()])
    yield Run("convolve/kernels/rank_downscale.cl", "rank_2", (21, 16), None, [photo(), zeros(16, 21), *PLANE, 4])
    yield Run("noise/kernels/perlin.cl", "perlin2d", PLANE, None, [zeros(), 0.1, 0.1, 2.0, 2.0, 0.3, 0.4])


def clesperanto() -> Iterator[Run]:
    def sized(array: Any) -> list[Any]:
        return [*getattr(array, "array", array).shape[::-1], 1, array]

    def run(kernel: str, arguments: list[Any], range: tuple[int, ...] = PLANE) -> Run:
        return Run(f"clij-opencl-kernels/kernels/{kernel}_x.cl", kernel, range, None, arguments)

    both = [*sized(zeros()), *sized(photo())]
    yield run("gaussian_blur_separable_2d", [*both, 1, 9, 2.0])
    yield run("median_box_2d", [*both, 3, 3])
    yield run("sobel_2d", both)
    yield run("histogram_2d", [*sized(photo()), *sized(zeros(HEIGHT, 256)), 0.0, 600.0, 1, 1], (HEIGHT,))
    turn = np.float32([[0.9, 0.2, 1.3], [-0.2, 0.9, 0.7]])
    yield run("affine_transform_2d_interpolate", [*sized(lc.image(photo())), *sized(zeros()), *sized(turn)])


def pyopencl() -> Iterator[Run]:
    files = (
        "airy",
        "bessel-j",
        "bessel-y",
        "bessel-j-complex",
        "hankel-complex",
        "random123/philox",
        "random123/threefry",
    )
    for file in files:
        yield Run(f"pyopencl-{file}.cl", "apply", (200,), None, [np.linspace(0.5, 40, 200)])


def _copies(arguments: list[Any]) -> list[Any]:
    return [
        x.copy() if isinstance(x, np.ndarray) else lc.image(x.array.copy()) if hasattr(x, "array") else x
        for x in arguments
    ]


def _arrays(arguments: list[Any]) -> dict[int, np.ndarray]:
    found = {index: getattr(x, "array", x) for index, x in enumerate(arguments)}
    return {index: x for index, x in found.items() if isinstance(x, np.ndarray)}


def on_pocl(queue: cl.CommandQueue, source: Shipped, run: Run, dtypes: list[Any]) -> dict[int, np.ndarray]:
    arguments = _copies(run.arguments)
    arrays = _arrays(arguments)
    for index, given in enumerate(arguments):
        if isinstance(given, np.ndarray):
            arguments[index] = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=given)
        elif index in arrays:
            format = cl.ImageFormat(cl.channel_order.R, getattr(cl.channel_type, given.channel_type))
            shape, flags = given.array.shape[::-1], cl.mem_flags.COPY_HOST_PTR
            arguments[index] = cl.create_image(queue.context, flags, format, shape, hostbuf=given.array)
        else:
            arguments[index] = (
                cl.LocalMemory(given.size) if hasattr(given, "size") else np.array(given, dtypes[index])[()]
            )
    with warnings.catch_warnings(action="ignore"):
        text = "#pragma OPENCL FP_CONTRACT OFF\n" * run.unfused + source.text
        program = cl.Program(queue.context, text).build([*source.options, "-w"])
    cl.Kernel(program, run.kernel)(queue, run.range, run.local_size, *arguments)
    for index, array in arrays.items():
        region = {} if isinstance(arguments[index], cl.Buffer) else {"origin": (0, 0, 0), "region": array.shape[::-1]}
        cl.enqueue_copy(queue, array, arguments[index], **region)
    return arrays


def compare(queue: cl.CommandQueue, source: Shipped, run: Run, target: str) -> str | None:
    """Return what is wrong, if anything is."""
    kernel, arguments = lc.Program(source.text, source.options, target)[run.kernel], _copies(run.arguments)
    kernel[run.range](*arguments, local_size=run.local_size)
    expected, given = on_pocl(queue, source, run, [p.dtype for p in kernel._parameters]), _arrays(run.arguments)
    if all(np.array_equal(given[index], array) for index, array in expected.items()):
        return "the kernel changed nothing"
    for index, ours in _arrays(arguments).items():
        theirs = expected[index]
        if index in run.unordered:
            ours, theirs = np.sort(ours), np.sort(theirs)
        margin = TOLERANCE * np.abs(theirs[np.isfinite(theirs)]).max(initial=0) if theirs.dtype.kind == "f" else 0
        if (wrong := ~np.isclose(ours, theirs, rtol=0, atol=margin, equal_nan=True)).any():
            return f"argument {index} differs in {wrong.sum()} places: {ours[wrong][:3]} against {theirs[wrong][:3]}"
    return None


def runs() -> Iterator[tuple[Shipped, Run]]:
    for package, make in zip(shipped_sources.PACKAGES, (silx, pyfai, clesperanto, gputools, pyopencl), strict=True):
        for run in make():
            yield shipped_sources.load(f"{package}:{run.file}"), run
    # The tests' own expectations are held against PoCL too.
    language = Shipped("tests:language.cl", _LANGUAGE_TESTS.read_text(), ["-cl-std=CL1.2"])
    for name in re.findall(r"(?m)^TEST\((\w+)\)", language.text):
        yield language, Run("", name, (61,), None, [zeros(61, 2, dtype=np.int32), zeros(61, 256, dtype=np.uint8), 0])


def compare_all(wanted: re.Pattern[str], target: str) -> Counter[str]:
    platform = next((p for p in cl.get_platforms() if p.name == "Portable Computing Language"), None)
    if platform is None:
        raise SystemExit("PoCL is not installed; with --only compile it is not needed")
    queue, counts = cl.CommandQueue(cl.Context(platform.get_devices()[:1])), Counter[str]()
    for source, run in runs():
        if wanted.search(f"{source.name} {run.kernel}"):
            try:
                problem = compare(queue, source, run, target)
            except (lc.Error, cl.Error) as error:
                problem = str(error)
            print(f"{'FAILED' if problem else 'agrees'} {source.name} {run.kernel} {problem or ''}", flush=True)
            counts["failures" if problem else f"{'shipped' if run.file else 'test'} kernels that agree with PoCL"] += 1
    return counts
