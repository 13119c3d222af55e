"""Compares OpenCV's functions on the first OpenCL platform with its native code, on 1080p pictures and one core.

OpenCV falls back to its native code in silence. So each function must also be seen to launch kernels, by a stand-in
in the platform's dispatch table.
"""

import ctypes
import mmap
import os
import re
import statistics
import sys
import time
from contextlib import contextmanager

import numpy as np

SIZE = WIDTH, HEIGHT = 1920, 1080
WORD = ctypes.c_size_t
ENQUEUE_ND_RANGE_KERNEL, MANAGED_BY_LOADER = 59, 0x4F50454E434C3331
REPEATS = 15


def functions(cv):
    """Return each one, the difference that a value may have, and the share of the values that may have more."""
    disc, sharpen = (
        cv.getStructuringElement(cv.MORPH_ELLIPSE, (5, 5)),
        np.float32([[0, -1, 0], [-1, 5, -1], [0, -1, 0]]),
    )
    turn = cv.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), 7, 1.1)
    tilt = np.float64([[1, 0.05, -20], [0.02, 1, -10], [1e-5, 2e-5, 1]])
    return {
        "add": (lambda x: cv.add(x["bgr"], x["bgr2"]), 0, 0),
        "absdiff": (lambda x: cv.absdiff(x["gray"], x["gray2"]), 0, 0),
        "addWeighted": (lambda x: cv.addWeighted(x["bgr"], 0.7, x["bgr2"], 0.3, 5), 1, 0),
        "threshold": (lambda x: cv.threshold(x["gray"], 127, 255, cv.THRESH_BINARY)[1], 0, 0),
        "LUT": (lambda x: cv.LUT(x["gray"], x["table"]), 0, 0),
        "BGR2GRAY": (lambda x: cv.cvtColor(x["bgr"], cv.COLOR_BGR2GRAY), 1, 0),
        "BGR2HSV": (lambda x: cv.cvtColor(x["bgr"], cv.COLOR_BGR2HSV), 1, 0),
        "NV12toBGR": (lambda x: cv.cvtColor(x["nv12"], cv.COLOR_YUV2BGR_NV12), 1, 0),
        "resizeLinear": (lambda x: cv.resize(x["bgr"], (1280, 720)), 1, 0),
        "resizeArea": (lambda x: cv.resize(x["bgr"], (960, 540), interpolation=cv.INTER_AREA), 1, 0),
        "warpAffine": (lambda x: cv.warpAffine(x["gray"], turn, SIZE), 4, 0.002),
        "warpPerspective": (lambda x: cv.warpPerspective(x["gray"], tilt, SIZE), 4, 0.002),
        "transpose": (lambda x: cv.transpose(x["gray"]), 0, 0),
        "flip": (lambda x: cv.flip(x["bgr"], 1), 0, 0),
        "GaussianBlur": (lambda x: cv.GaussianBlur(x["gray"], (5, 5), 0), 1, 0),
        "blur": (lambda x: cv.blur(x["gray"], (5, 5)), 1, 0),
        "medianBlur": (lambda x: cv.medianBlur(x["gray"], 3), 0, 0),
        "bilateralFilter": (lambda x: cv.bilateralFilter(x["gray"], 5, 30, 3), 1, 0),
        "filter2D": (lambda x: cv.filter2D(x["gray"], -1, sharpen), 1, 0),
        "Sobel": (lambda x: cv.Sobel(x["gray"], cv.CV_16S, 1, 0), 0, 0),
        "dilate": (lambda x: cv.dilate(x["gray"], disc), 0, 0),
        "pyrDown": (lambda x: cv.pyrDown(x["gray"]), 1, 0),
        "Canny": (lambda x: cv.Canny(x["gray"], 60, 150), 0, 0.01),
        "equalizeHist": (lambda x: cv.equalizeHist(x["gray"]), 1, 0),
        "integral": (lambda x: cv.integral(x["gray"]), 0, 0),
        "sumElems": (lambda x: cv.sumElems(x["gray"]), 0, 0),
        "minMaxLoc": (lambda x: cv.minMaxLoc(x["gray"])[:2], 0, 0),
    }


def pictures():
    """Waves, squares and noise, so that there are edges but neighbours are mostly alike."""
    random, (y, x) = np.random.default_rng(1), np.mgrid[:HEIGHT, :WIDTH]
    waves = [np.sin(x / (17 + 5 * k)) * np.cos(y / (23 + 3 * k)) + (x // 96 + y // 72 + k) % 2 for k in range(6)]
    planes = [np.uint8((95 + 60 * wave + random.normal(0, 4, x.shape)).clip(0, 255)) for wave in waves]
    return {
        "gray": planes[0],
        "gray2": planes[1],
        "bgr": np.dstack(planes[:3]),
        "bgr2": np.dstack(planes[3:]),
        "nv12": np.vstack([planes[0], planes[1][: HEIGHT // 2]]),
        "table": np.uint8(255 * np.linspace(0, 1, 256) ** 0.45)[None],
    }


@contextmanager
def watching_launches(platform):
    """Yield a list that gets the status of each launch."""
    table, loaders_table = (WORD * 2).from_address(platform)
    if WORD.from_address(table).value == MANAGED_BY_LOADER and loaders_table:  # As version 2 of cl_khr_icd allows.
        table = loaders_table
    slot, type = WORD.from_address(table + 8 * ENQUEUE_ND_RANGE_KERNEL), ctypes.CFUNCTYPE(ctypes.c_int, *[WORD] * 9)
    page = ctypes.addressof(slot) & -mmap.PAGESIZE
    ctypes.CDLL(None).mprotect(WORD(page), WORD(mmap.PAGESIZE), mmap.PROT_READ | mmap.PROT_WRITE)
    original, statuses = slot.value, []
    stand_in = type(lambda *arguments: statuses.append(type(original)(*arguments)) or statuses[-1])
    slot.value = ctypes.cast(stand_in, ctypes.c_void_p).value
    try:
        yield statuses
    finally:
        slot.value = original


def best_milliseconds(function, *arguments):
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        function(*arguments)
        times.append(1e3 * (time.process_time() - start))
    return min(times)


def main():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    os.environ.update(OPENCV_OPENCL_DEVICE=":CPU:", OPENCV_OPENCL_CACHE_ENABLE="0", OPENCV_FOR_THREADS_NUM="1")
    os.environ.update(OPENCV_OPENCL_RUNTIME="libOpenCL.so.1", POCL_CPU_MAX_CU_COUNT="1")
    ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(1, ctypes.byref(platform := WORD()), None)
    import cv2 as cv

    arrays = pictures()
    on_device = {name: cv.UMat(array) for name, array in arrays.items()}

    def on_platform(function):
        return function(on_device), cv.ocl.finish()

    times = []
    for name, (function, tolerance, share) in functions(cv).items():
        if re.search(sys.argv[1], name):
            with watching_launches(platform.value) as statuses:
                result, _ = on_platform(function)
            got, wanted = np.float64(result.get() if isinstance(result, cv.UMat) else result), function(arrays)
            agrees = got.shape == np.shape(wanted) and np.mean(abs(got - wanted) > tolerance) <= share
            times.append((best_milliseconds(on_platform, function), best_milliseconds(function, arrays)))
            outcome = "passed" if agrees and statuses and not any(statuses) else "failed"
            print(
                outcome, name, "{} launches, {:.2f} ms; native {:.2f} ms".format(len(statuses), *times[-1]), flush=True
            )
    means = map(statistics.geometric_mean, zip(*times, strict=True))
    print("geometric means of CPU time: {:.2f} ms; native {:.2f} ms".format(*means))


if __name__ == "__main__":
    main()
