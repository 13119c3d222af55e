"""Real programs, whose results are compared with those of their native code or of another platform."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from .bench import Bench, Result, verdict

_FILTERS = [
    *("avgblur_opencl=3", "boxblur_opencl=2", "convolution_opencl", "sobel_opencl", "prewitt_opencl"),
    *("roberts_opencl", "erosion_opencl", "dilation_opencl", "unsharp_opencl", "transpose_opencl"),
    *("pad_opencl=1300:740", "nlmeans_opencl=1:3:3:5:5"),
]
_LEAST_DECIBELS = 55
_MOST_KIB_KEPT = 1024


def clinfo(bench: Bench) -> Iterator[Result]:
    has_ended, printed = bench.run("clinfo", bench.program("clinfo"))
    yield Result("clinfo", verdict(has_ended and "Device Name" in printed and ": error -" not in printed))


def launches(bench: Bench) -> Iterator[Result]:
    bench.run("launches-build", "cc", "-O2", Path(__file__).with_name("launches.c"), "-lOpenCL", "-o", "launches")
    has_ended, printed = bench.run("launches", bench.logs / "launches")
    for name, remark, kept in re.findall(r"(?m)^(.*:) (.* (-?\d+) KiB .*)", printed):
        yield Result(name, verdict(has_ended and int(kept) < _MOST_KIB_KEPT), remark)


def opencv(bench: Bench) -> Iterator[Result]:
    script = Path(__file__).with_name("opencv_functions.py")
    has_ended, printed = bench.run("opencv", sys.executable, script, bench.options.only.pattern, is_one_case=False)
    for outcome, name, remark in re.findall(r"(?m)^(passed|failed) (\S+) (.*)", printed):
        yield Result(name, outcome, remark)
    print(printed.splitlines()[-1])
    if not has_ended:
        yield Result("the script", "failed")


def _test_card(bench: Bench, size: str, frames: int) -> list[object]:
    return [bench.program("ffmpeg"), "-y", "-f", "lavfi", "-i", f"testsrc2=s={size}", "-frames:v", frames]


def _filtered(bench: Bench, name: str, filter: str) -> np.ndarray | None:
    device = "-init_hw_device", "opencl=cl:0.0", "-filter_hw_device", "cl"
    chain = "-vf", f"format=yuv420p,hwupload,{filter},hwdownload,format=yuv420p", "-f", "rawvideo"
    has_ended, _ = bench.run(name, *_test_card(bench, "1280x720", 5), *device, *chain, f"{name}.yuv")
    return np.fromfile(bench.logs / f"{name}.yuv", np.uint8).astype(int) if has_ended else None


def ffmpeg(bench: Bench) -> Iterator[Result]:
    """FFmpeg's native filters are other algorithms, so the reference is another platform."""
    peer = bench._replace(vendors=(bench.options.peer or sys.exit("this judge needs --peer")).resolve())
    for filter in bench.chosen(_FILTERS):
        name = filter.partition("=")[0]
        ours, theirs = _filtered(bench, name, filter), _filtered(peer, f"{name}-peer", filter)
        if ours is None or theirs is None or ours.shape != theirs.shape:
            yield Result(name, "failed", "on the peer" if theirs is None else "")
        else:
            gaps = abs(ours - theirs)
            remark = f"{np.mean(gaps > 0):.4%} of the bytes differ, by up to {gaps.max()}" * bool(gaps.any())
            yield Result(name, verdict(gaps.max() <= 1), remark)


def darktable(bench: Bench) -> Iterator[Result]:
    """It turns a CPU device off when it first sees it, with the eighth number of the device's line of settings."""
    (modules,), (data,) = bench.find("lib/*/darktable"), bench.find("share/darktable")
    places = "--configdir", "darktable", "--cachedir", "darktable", "--library", ":memory:"

    def develop(name: str, *options: str) -> str:
        (bench.logs / f"{name}.png").unlink(missing_ok=True)
        command = bench.program("darktable-cli"), "card.png", f"{name}.png", "--core", *places
        settings = "--conf", "opencl=TRUE", "--conf", "opencl_checksum=OFF", "-d", "opencl", "-d", "perf"
        return bench.run(f"darktable-{name}", *command, "--datadir", data, "--moduledir", modules, *settings, *options)[
            1
        ]

    bench.run("card", *_test_card(bench, "1920x1080", 1), "card.png")
    develop("first")
    settings = bench.logs / "darktable" / "darktablerc"
    settings.write_text(re.sub(r"(?m)^(cldevice_v4_[^=]*=(?:\S+ ){7})1 \S+", r"\g<1>0 1.0", settings.read_text()))
    count = len(re.findall("processed .* on GPU", develop("opencl")))
    develop("native", "--disable-opencl")
    ours, native = (np.float64(Image.open(bench.logs / f"{name}.png")) for name in ("opencl", "native"))
    with np.errstate(divide="ignore"):
        decibels = 10 * np.log10(255**2 / np.mean((ours - native) ** 2))
    remark = f"{count} modules ran on OpenCL; PSNR against its native code is {decibels:.0f} dB"
    yield Result("darktable", verdict(count and decibels >= _LEAST_DECIBELS), remark)
