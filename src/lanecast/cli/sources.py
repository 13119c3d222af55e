"""The options that name a source file and a kernel in it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import click

from ..api.kernel import CHECKS, Kernel
from ..api.program import Program, load
from ..frontend.opencl.options import split_options
from ..runtime.choice import is_file
from .progress import working
from .python_files import PythonFile

kernel_option = click.option("-k", "--kernel", "kernel_name", metavar="NAME", help="The kernel, if there are several.")
target_option = click.option("--target", default="host", show_default=True, help="See `lanecast targets`.")


@dataclass
class SourceFile:
    path: str
    options: list[str]
    checks: str
    inputs: list[str] = field(default_factory=list)

    def program(self, target: str = "host") -> Program | PythonFile:
        self.inputs += [self.path, *[target] * is_file(target)]
        if self.path.lower().endswith(".py"):
            return PythonFile(self.path, self.options, target, self.checks)
        with working(lambda: "checking"):
            program = load(self.path, self.options, target, self.checks)
        self.inputs += program._files
        return program

    def protect(self, output: str | None) -> None:
        """Refuse an output that is one of the files that the program was made from."""
        for path in self.inputs:
            if output and os.path.isfile(output) and os.path.isfile(path) and os.path.samefile(output, path):
                raise click.UsageError(f"writing {output} would overwrite the source, {path}")

    def kernels(self, target: str, name: str | None) -> list[Kernel]:
        return list(self.kernels_by_name(target, name).values())

    def kernels_by_name(self, target: str, name: str | None) -> dict[str, Kernel]:
        """Return the named kernel, or all of them. In a Python file, the names are those of the variables."""
        program = self.program(target)
        if not program.kernels:
            raise click.ClickException(f"{self.path} has no kernel")
        return {name: program[name]} if name else dict(program.kernels)

    def kernel(self, target: str, name: str | None) -> Kernel:
        kernels = self.kernels_by_name(target, name)
        first, *others = kernels.values()
        if others:
            raise click.UsageError(f"choose a kernel with -k: {', '.join(kernels)}")
        return first


def takes_source(command: Callable[..., None]) -> Callable[..., None]:
    """Add FILE and the build options to a command, which gets them as its first argument."""

    @click.argument("file", type=click.Path(exists=True, dir_okay=False))
    @click.option("-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="Define a macro.")
    @click.option("-I", "folders", multiple=True, metavar="FOLDER", help="Look for includes here.")
    @click.option("--options", default="", metavar="TEXT", help="More build options, such as '-fvec3=widen -Werror'.")
    @click.option(
        "--checks", type=click.Choice(CHECKS), default="bounds", show_default=True, help="What is checked at run time."
    )
    @wraps(command)
    def with_source(
        file: str, defines: tuple[str, ...], folders: tuple[str, ...], options: str, checks: str, **others: Any
    ) -> None:
        words = [*(f"-D{define}" for define in defines), *(f"-I{folder}" for folder in folders)]
        command(SourceFile(file, [*words, *split_options(options)], checks), **others)

    return with_source
