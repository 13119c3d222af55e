"""A `.py` file on the command line. It is run as a module, and its kernels are those that it gives a name."""

import ast
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from ..api.python_kernel import PythonKernel
from ..diagnostics import CompileError, Diagnostic, Error


def _run(path: str) -> ModuleType:
    module = sys.modules["__kernels__"] = ModuleType("__kernels__")
    module.__file__, data = path, Path(path).read_bytes()
    arguments, sys.argv = sys.argv, [path]
    try:
        exec(compile(data, path, "exec", dont_inherit=True), vars(module))
    except Error:
        raise
    except SystemExit:
        raise click.ClickException(f'{path} exits as it runs; put that part under if __name__ == "__main__"') from None
    except Exception as problem:
        frames = problem.__traceback__ and problem.__traceback__.tb_next
        report = "".join(traceback.format_exception(type(problem), problem, frames))
        raise click.ClickException(f"{path} failed to run:\n{report.rstrip()}") from None
    finally:
        sys.argv = arguments
    return module


def _constant(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


class PythonFile:
    """`-I` adds a folder for imports. `-D` replaces one of the module's constants, once the module has run."""

    def __init__(self, path: str, options: Sequence[str], target: str, checks: str) -> None:
        if others := [option for option in options if not option.startswith(("-D", "-I"))]:
            raise click.UsageError(f"{others[0]} is an option for OpenCL C, and {path} is Python")
        folders = [str(Path(path).resolve().parent), *(option[2:] for option in options if option.startswith("-I"))]
        sys.path[:0] = [folder for folder in folders if folder not in sys.path]
        self.path, names = path, vars(_run(path))
        for name, equals, text in (option[2:].partition("=") for option in options if option.startswith("-D")):
            names[name] = _constant(text) if equals else 1
        found = {name: value for name, value in names.items() if isinstance(value, PythonKernel)}
        self.kernels = {name: kernel.on(target, checks) for name, kernel in found.items()}

    def __getitem__(self, name: str) -> PythonKernel:
        if name not in self.kernels:
            raise click.ClickException(f"{self.path} has no kernel {name!r}; it has {', '.join(self.kernels)}")
        return self.kernels[name]

    @property
    def warnings(self) -> list[Diagnostic]:
        warnings: list[Diagnostic] = []
        errors: list[Diagnostic] = []
        for kernel in self.kernels.values():
            try:
                warnings += kernel.warnings
            except CompileError as problem:
                errors += problem.diagnostics
        if errors:
            raise CompileError(list({str(found): found for found in errors}.values()))
        return warnings
