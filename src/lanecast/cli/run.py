import io
import os
import statistics
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import click
import numpy as np

from ..api.kernel import Kernel
from ..lazy import ml_dtype
from .files import Array, Files
from .launches import NEEDS_RANGE, Launch, copied, pairs, refuse_repeats, takes_launch
from .outputs import check_writable, replace_files
from .progress import for_each, working
from .sources import SourceFile, kernel_option, takes_source

_SECONDS_TIMED, _FEWEST_TIMED, _MOST_TIMED = 0.5, 3, 1000
save_option = click.option(
    "--save", "saves", multiple=True, metavar="NAME=PATH", help="Write an array as .npy, sound or a picture."
)


@click.command()
@takes_source
@kernel_option
@takes_launch
@save_option
@click.option("--target", "targets", default="host", show_default=True, help="Several, with commas, are compared.")
@click.option("--time", "is_timed", is_flag=True, help="Launch it again several times, and print the best time.")
def run(
    source: SourceFile,
    kernel_name: str | None,
    launch: Launch | None,
    saves: tuple[str, ...],
    targets: str,
    is_timed: bool,
) -> None:
    """Run a kernel. Arrays that it changes are printed, unless they are saved.

    \b
    A VALUE is one of:
      3, 0.5, 0xff     a number
      1,2,3            a vector, or a small array
      photo.png        a picture, a sound, a .npy file, or one array of several, as in all.npz:x
      zeros:480,640    a new array in NumPy's order, of the parameter's type (or zeros:480,640:uint8)
      random:480,640   the same with random values, which are alike in every run
      local:1024       that many bytes of local memory
      null             a null pointer
      linear,repeat    a sampler: any of a filter, an addressing mode and "normalized"

    \b
    Examples:
      lanecast run add.cl --global 3 a=1,2,3 b=4,5,6 out=zeros:3
      lanecast run blur.cl --global 640,480 src=photo.png dst=zeros:480,640 w=640 h=480 --save dst=out.png
      lanecast run add.cl --global 3 a=1,2,3 b=4,5,6 out=zeros:3 --target host,neon,hvx
    """
    if not launch:
        raise click.UsageError(NEEDS_RANGE)
    kernels = [source.kernel(target.strip(), kernel_name) for target in targets.split(",")]
    files, given = Files(), launch.texts(kernels[0])
    inputs = launch.arguments(kernels[0], files)
    arrays = [name for name, value in inputs.items() if isinstance(value, np.ndarray)]
    outputs = checked_saves(saves, inputs, files)
    first, *others = for_each("running", kernels, partial(_run, launch, inputs))
    other_dtypes = {parameter.name: parameter.other_dtype for parameter in kernels[0]._parameters}
    for name in arrays:
        if name not in dict(outputs) and (
            given[name].startswith("zeros:") or _differences(first[name], inputs[name]).any()
        ):
            shown = first[name].view(ml_dtype(other_dtypes[name])).astype("f4") if other_dtypes[name] else first[name]
            click.echo(f"{name} = {np.array2string(shown, separator=', ', prefix=f'{name} = ')}")
    verdicts = [
        _compare(kernels[0], first, kernel, result, arrays) for kernel, result in zip(kernels[1:], others, strict=True)
    ]
    for kernel in kernels if is_timed else ():
        click.echo(f"{kernel.target}: {_timing(launch, inputs, kernel)}")
    if not all(verdicts):
        raise click.ClickException("the targets disagree, so nothing was saved; does the kernel have a data race?")
    replace_files({path: files.encode(path, first[name]) for name, path in outputs})


def checked_saves(
    saves: tuple[str, ...], inputs: dict[str, Any], files: Files, also: Sequence[str] = ()
) -> list[tuple[str, str]]:
    """Return the name and the path of each array to save, once it is known that they and `also` can be written."""
    outputs = pairs(saves, [name for name, x in inputs.items() if isinstance(x, np.ndarray)], "--save NAME=PATH")
    paths = [*(path for _, path in outputs), *also]
    refuse_repeats(list(map(os.path.realpath, paths)), "would be saved twice")
    for name, path in outputs:
        files.check_format(path, inputs[name])
    for path in paths:
        check_writable(path)
    return outputs


def _run(launch: Launch, inputs: dict[str, Any], kernel: Kernel) -> dict[str, Any]:
    arguments = copied(inputs)
    kernel[launch.range](*arguments.values(), **launch.keywords)
    return arguments


def _timing(launch: Launch, inputs: dict[str, Any], kernel: Kernel) -> str:
    """The kernel is compiled already. Each launch gets the same inputs, since its time may depend on them."""
    arguments, start, times = copied(inputs), kernel[launch.range], list[float]()
    keywords = {name: value for name, value in launch.keywords.items() if value}
    end = time.perf_counter() + _SECONDS_TIMED
    with working(lambda: "timing"), redirect_stdout(io.StringIO()):  # The kernel has printed once already.
        while len(times) < _FEWEST_TIMED or (time.perf_counter() < end and len(times) < _MOST_TIMED):
            for name, array in inputs.items():
                if isinstance(array, np.ndarray):
                    np.copyto(arguments[name], array)
            before = time.perf_counter()
            start(*arguments.values(), **keywords)
            times.append(time.perf_counter() - before)
    best, median = map(_duration, (min(times), statistics.median(times)))
    return f"{best} at best, and {median} at the median, of {len(times)} launches"


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.2f} {unit}"


def _differences(a: Array, b: Array) -> Array:
    """Return which elements have other bits. NaNs are all alike."""
    rows = [array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize) for array in (a, b)]
    differ: Array = np.any(rows[0] != rows[1], axis=1).reshape(a.shape)
    return differ & ~(np.isnan(a) & np.isnan(b)) if a.dtype.kind == "f" else differ


def _compare(first: Kernel, expected: dict[str, Any], other: Kernel, found: dict[str, Any], arrays: list[str]) -> bool:
    agrees = True
    for name in arrays:
        if len(places := np.argwhere(_differences(expected[name], found[name]))):
            agrees, place = False, tuple(places[0].tolist())
            values = f"{found[name][place]} against {expected[name][place]} on {first.target}"
            click.echo(f"{other.target}: {len(places)} elements of {name} differ, first at {list(place)}: {values}")
    if agrees:
        click.echo(f"{other.target}: the same bits as {first.target}")
    return agrees
