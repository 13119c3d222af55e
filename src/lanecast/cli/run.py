import os
import re
from functools import partial
from typing import Any

import click
import numpy as np

from ..api.images import sampler
from ..api.kernel import Kernel
from ..builtins.images import FILTERS
from ..runtime.arguments import local
from ..runtime.definition import Parameter
from .files import Array, Files
from .outputs import check_writable, replace_files
from .progress import for_each
from .sources import SourceFile, kernel_option, takes_source


def _integers(text: str, what: str) -> tuple[int, ...]:
    try:
        return tuple(int(word) for word in re.split(r",|(?<!^0)x", text.strip("[]() ")))
    except ValueError:
        raise click.UsageError(f"{what} takes integers between commas, not '{text}'") from None


def _pairs(words: tuple[str, ...], known: list[str], form: str) -> list[tuple[str, str]]:
    for word in words:
        if "=" not in word or word.partition("=")[0] not in known:
            raise click.UsageError(f"expected {form}, where NAME is one of {', '.join(known) or 'none'}; not '{word}'")
    return [(name, text) for name, _, text in (word.partition("=") for word in words)]


def _refuse_repeats(names: list[str], complaint: str) -> None:
    for name in names:
        if names.count(name) > 1:
            raise click.UsageError(f"{name} {complaint}")


@click.command()
@takes_source
@kernel_option
@click.argument("bindings", nargs=-1, metavar="NAME=VALUE...")
@click.option("--global", "range_", required=True, metavar="W[,H[,D]]", help="The range, x first.")
@click.option("--local", "local_size", metavar="W[,H[,D]]", help="The size of a group.")
@click.option("--offset", metavar="X[,Y[,Z]]", help="The first global id.")
@click.option("--save", "saves", multiple=True, metavar="NAME=PATH", help="Write an array as .npy, sound or a picture.")
@click.option("--target", "targets", default="host", show_default=True, help="Several, with commas, are compared.")
def run(
    source: SourceFile,
    kernel_name: str | None,
    bindings: tuple[str, ...],
    range_: str,
    local_size: str | None,
    offset: str | None,
    saves: tuple[str, ...],
    targets: str,
) -> None:
    """Run a kernel. Arrays that it changes are printed, unless they are saved.

    \b
    A VALUE is one of:
      3, 0.5, 0xff     a number
      1,2,3            a vector, or a small array
      photo.png        a picture, a sound, a .npy file, or one array of several, as in all.npz:x
      zeros:480,640    a new array in NumPy's order, of the parameter's type (or zeros:480,640:uint8)
      local:1024       that many bytes of local memory
      null             a null pointer
      linear,repeat    a sampler: any of a filter, an addressing mode and "normalized"

    \b
    Examples:
      lanecast run add.cl --global 3 a=1,2,3 b=4,5,6 out=zeros:3
      lanecast run blur.cl --global 640,480 src=photo.png dst=zeros:480,640 w=640 h=480 --save dst=out.png
      lanecast run add.cl --global 3 a=1,2,3 b=4,5,6 out=zeros:3 --target host,neon,hvx
    """
    kernels = [source.kernel(target.strip(), kernel_name) for target in targets.split(",")]
    files, parameters = (
        Files(),
        {parameter.name: parameter for parameter in kernels[0]._parameters},
    )
    pairs = _pairs(bindings, list(parameters), "NAME=VALUE")
    _refuse_repeats([name for name, _ in pairs], "has two values")
    given = dict(pairs)
    if missing := [f"{p.name} ({p.spelling})" for p in parameters.values() if p.name not in given]:
        raise click.UsageError(f"no value for {', '.join(missing)}")
    inputs = {name: _argument(parameter, given[name], files) for name, parameter in parameters.items()}
    arrays = [name for name, value in inputs.items() if isinstance(value, np.ndarray)]
    outputs = _pairs(saves, arrays, "--save NAME=PATH")
    _refuse_repeats([os.path.realpath(path) for _, path in outputs], "would be saved twice")
    for name, path in outputs:
        files.check_format(path, inputs[name])
        check_writable(path)
    shape = {
        "local_size": local_size and _integers(local_size, "--local"),
        "global_offset": offset and _integers(offset, "--offset"),
    }
    first, *others = for_each("running", kernels, partial(_launch, _integers(range_, "--global"), inputs, shape))
    for name in arrays:
        if name not in dict(outputs) and (
            given[name].startswith("zeros:") or _differences(first[name], inputs[name]).any()
        ):
            click.echo(f"{name} = {np.array2string(first[name], separator=', ', prefix=f'{name} = ')}")
    verdicts = [
        _compare(kernels[0], first, kernel, result, arrays) for kernel, result in zip(kernels[1:], others, strict=True)
    ]
    if not all(verdicts):
        raise click.ClickException("the targets disagree, so nothing was saved; does the kernel have a data race?")
    replace_files({path: files.encode(path, first[name]) for name, path in outputs})


def _launch(range_: tuple[int, ...], inputs: dict[str, Any], shape: dict[str, Any], kernel: Kernel) -> dict[str, Any]:
    arguments = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in inputs.items()}
    kernel[range_](*arguments.values(), **shape)
    return arguments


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


def _numbers(text: str) -> list[int | float] | None:
    numbers: list[int | float] = []
    for word in text.strip("[]() ").lower().replace("true", "1").replace("false", "0").split(","):
        try:
            numbers.append(int(word, 0 if word.strip("+- ")[1:2].isalpha() else 10))
        except ValueError:
            try:
                numbers.append(float(word))
            except ValueError:
                return None
    return numbers


def _read(parameter: Parameter, text: str, files: Files) -> Array:
    what = f"{parameter.name} ({parameter.spelling})"
    in_archive = re.fullmatch(r"(.+\.npz):(.+)", text, re.IGNORECASE)
    path, member = in_archive.groups() if in_archive and not os.path.exists(text) else (text, None)
    if not os.path.exists(path):
        remedy = f"for an output, give {parameter.name}=zeros:SHAPE and --save {parameter.name}=PATH"
        raise click.UsageError(f"'{path}' for {what} is neither numbers nor a file; {remedy}")
    array = files.read(path, member)
    if parameter.dtype and not (wanted := np.dtype(parameter.dtype)).names and array.dtype != wanted:
        raise click.ClickException(f"{text} holds {array.dtype}, but {what} needs {wanted}; nothing is converted")
    return array


def _argument(parameter: Parameter, text: str, files: Files) -> Any:
    name, numbers, (kind, _, rest) = parameter.name, _numbers(text), text.partition(":")
    if parameter.space == "local":
        return local(_integers(rest if kind == "local" else text, f"{name}=local:BYTES")[0])
    if parameter.spelling == "sampler_t":
        words = text.lower().split(",")
        filters = [word for word in words if word in FILTERS] or ["nearest"]
        modes = [word for word in words if word not in (*FILTERS, "normalized")] or ["clamp_to_edge"]
        return sampler("normalized" in words, ",".join(modes), ",".join(filters))
    if not parameter.space:
        if numbers is None:
            raise click.UsageError(f"{name} ({parameter.spelling}) takes a number, not '{text}'")
        return numbers[0] if len(numbers) == parameter.lanes == 1 else numbers
    if text == "null":
        return None
    if kind != "zeros" and numbers is None:
        return _read(parameter, text, files)
    shape, _, dtype_name = rest.partition(":")
    try:
        dtype = np.dtype(dtype_name or parameter.dtype or np.uint8)
        if kind == "zeros":
            return np.zeros(_integers(shape, f"{name}=zeros:SHAPE"), dtype)
        if dtype.names:
            raise ValueError("give structs in a .npy file, with the dtype that prog.dtype(...) makes")
        if dtype.kind != "f" and not all(isinstance(number, int) for number in numbers or ()):
            raise ValueError("it holds integers")
        with np.errstate(over="raise"):
            return np.array(numbers, dtype)
    except (TypeError, ValueError, ArithmeticError, MemoryError) as problem:
        raise click.UsageError(f"cannot make '{text}' for {name} ({parameter.spelling}): {problem}") from None
