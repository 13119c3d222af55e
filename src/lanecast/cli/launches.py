"""The range and the arguments of a launch, as `run`, `explain` and `compile` take them."""

import os
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import click
import numpy as np

from ..api.images import sampler
from ..api.kernel import Kernel
from ..api.python_kernel import PythonKernel
from ..builtins.images import FILTERS
from ..ir import Range
from ..runtime.core.arguments import local
from ..runtime.core.definition import Parameter
from ..runtime.core.dtypes import bits_for, is_vector, numpy_dtype
from .files import Array, Files
from .random_arrays import random_array
from .sources import SourceFile

NEEDS_RANGE = "a launch needs its range, as in --global 640,480"


class Launch(NamedTuple):
    range: tuple[int, ...]
    keywords: dict[str, Any]
    bindings: tuple[str, ...]

    def texts(self, kernel: Kernel) -> dict[str, str]:
        """Return what was typed for each parameter, or else its default."""
        found = pairs(self.bindings, [parameter.name for parameter in kernel._parameters], "NAME=VALUE")
        refuse_repeats([name for name, _ in found], "has two values")
        defaults = kernel._function.defaults if isinstance(kernel, PythonKernel) else {}
        given = {name: "null" if value is None else str(value) for name, value in defaults.items()} | dict(found)
        if missing := [f"{p.name} ({p.spelling})" for p in kernel._parameters if p.name not in given]:
            raise click.UsageError(f"no value for {', '.join(missing)}")
        return given

    def arguments(self, kernel: Kernel, files: Files) -> dict[str, Any]:
        texts = self.texts(kernel)
        ranges = {formal.name: formal.type.range for formal in getattr(kernel, "_formals", ()) if formal.type.format}
        return {p.name: _argument(p, texts[p.name], files, ranges.get(p.name)) for p in kernel._parameters}

    def listed(self, source: SourceFile, target: str, name: str | None) -> Kernel:
        """Return the kernel whose listings are those of this launch."""
        kernel = source.kernel(target, name)
        source.inputs += self.texts(kernel).values()
        return kernel.for_launch(self.range, *copied(self.arguments(kernel, Files())).values(), **self.keywords)


def takes_launch(command: Callable[..., None]) -> Callable[..., None]:
    """Add a launch's words to a command, which gets them as `launch`, or gets None if there are none."""

    @click.argument("bindings", nargs=-1, metavar="[NAME=VALUE]...")
    @click.option("--global", "range_", metavar="W[,H[,D]]", help="The range, x first.")
    @click.option("--local", "local_size", metavar="W[,H[,D]]", help="The size of a group.")
    @click.option("--offset", metavar="X[,Y[,Z]]", help="The first global id.")
    @wraps(command)
    def with_launch(
        *source: SourceFile,
        bindings: tuple[str, ...],
        range_: str | None,
        local_size: str | None,
        offset: str | None,
        **others: Any,
    ) -> None:
        if range_ is None and (bindings or local_size or offset):
            raise click.UsageError(NEEDS_RANGE)
        keywords = {
            "local_size": local_size and _integers(local_size, "--local"),
            "global_offset": offset and _integers(offset, "--offset"),
        }
        launch = None if range_ is None else Launch(_integers(range_, "--global"), keywords, bindings)
        command(*source, launch=launch, **others)

    return with_launch


def copied(arguments: dict[str, Any]) -> dict[str, Any]:
    """Each array of a launch is its own, and is in C order whatever its file had."""
    return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}


def _integers(text: str, what: str) -> tuple[int, ...]:
    try:
        return tuple(int(word) for word in re.split(r",|(?<!^0)x", text.strip("[]() ")))
    except ValueError:
        raise click.UsageError(f"{what} takes integers between commas, not '{text}'") from None


def pairs(words: tuple[str, ...], known: list[str], form: str) -> list[tuple[str, str]]:
    for word in words:
        if "=" not in word or word.partition("=")[0] not in known:
            raise click.UsageError(f"expected {form}, where NAME is one of {', '.join(known) or 'none'}; not '{word}'")
    return [(name, text) for name, _, text in (word.partition("=") for word in words)]


def refuse_repeats(names: list[str], complaint: str) -> None:
    for name in names:
        if names.count(name) > 1:
            raise click.UsageError(f"{name} {complaint}")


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
    if parameter.dtype and not (wanted := numpy_dtype(parameter.dtype)).names and array.dtype != wanted:
        if parameter.other_dtype and array.dtype == f"V{wanted.itemsize}":  # So `np.save` writes those of ml_dtypes.
            return array.view(wanted)
        if is_vector(array.dtype, wanted, parameter.lanes):
            return array
        raise click.ClickException(f"{text} holds {array.dtype}, but {what} needs {wanted}; nothing is converted")
    return array


def _argument(parameter: Parameter, text: str, files: Files, values: Range | None) -> Any:
    """`values` is the range of the integers that an element may hold, if that is not the range of its dtype."""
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
    if kind not in ("zeros", "random") and numbers is None:
        return _read(parameter, text, files)
    shape, _, dtype_name = rest.partition(":")
    try:
        dtype = numpy_dtype(dtype_name or parameter.dtype or np.uint8)
        if kind == "zeros":
            return np.zeros(_integers(shape, f"{name}=zeros:SHAPE"), dtype)
        if kind == "random":
            dtype = numpy_dtype(dtype_name or parameter.other_dtype or dtype)
            return random_array(name, _integers(shape, f"{name}=random:SHAPE"), dtype, None if dtype_name else values)
        if dtype.names:
            raise ValueError("give structs in a .npy file, with the dtype that prog.dtype(...) makes")
        if parameter.other_dtype and not dtype_name:
            return np.array([bits_for(parameter.other_dtype, number) for number in numbers or ()])
        if dtype.kind != "f" and not all(isinstance(number, int) for number in numbers or ()):
            raise ValueError("it holds integers")
        with np.errstate(over="raise"):
            return np.array(numbers, dtype)
    except (TypeError, ValueError, ArithmeticError, MemoryError) as problem:
        raise click.UsageError(f"cannot make '{text}' for {name} ({parameter.spelling}): {problem}") from None
