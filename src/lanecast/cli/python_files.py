"""A `.py` file on the command line. It is run as a module, and its kernels are those that it gives a name."""

import ast
import symtable
import sys
import traceback
from collections.abc import Iterator, MutableMapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from ..api.python_kernel import PythonKernel
from ..diagnostics import CompileError, Diagnostic, Error, did_you_mean


class _Namespace(MutableMapping[str, Any]):
    """A module's names while it runs. An assignment to one that `-D` defines leaves it as it is."""

    def __init__(self, names: dict[str, Any], defines: dict[str, Any]) -> None:
        self.names, self.defines = names, defines
        names.update(defines)

    def __setitem__(self, name: str, value: Any) -> None:
        self.names[name] = self.defines.get(name, value)

    def __getitem__(self, name: str) -> Any:
        return self.names[name]

    def __delitem__(self, name: str) -> None:
        del self.names[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def _check_defines(path: str, data: bytes, defines: dict[str, Any]) -> None:
    """Refuse a name that the file lacks, or whose value it could use without reading it from its own module."""
    scopes = [symtable.symtable(data, path, "exec")]  # type: ignore[arg-type]
    for scope in scopes:
        scopes += scope.get_children()
    symbols = [symbol for scope in scopes for symbol in scope.get_symbols() if symbol.is_global() or scope is scopes[0]]
    imports_all = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(ast.parse(data)))
    for name in defines:
        if not (uses := [symbol for symbol in symbols if symbol.get_name() == name]):
            hint = did_you_mean(name, {symbol.get_name() for symbol in symbols})
            raise click.UsageError(f"-D {name}: {path} has no such constant" + f"; {hint}" * bool(hint))
        if any(use.is_imported() for use in uses) or (imports_all and not any(use.is_assigned() for use in uses)):
            raise click.UsageError(
                f"-D {name}: {path} imports it, so constants made from it elsewhere would not change"
            )
        if any(use.is_declared_global() for use in uses):
            raise click.UsageError(f"-D {name}: {path} changes it with a global statement")


def _run(path: str, defines: dict[str, Any]) -> ModuleType:
    module = sys.modules["__kernels__"] = ModuleType("__kernels__")
    module.__file__, data = path, Path(path).read_bytes()
    arguments, sys.argv = sys.argv, [path]
    try:
        code = compile(data, path, "exec", dont_inherit=True)
        if defines:
            _check_defines(path, data, defines)
        exec(code, vars(module), _Namespace(vars(module), defines) if defines else None)
    except (Error, click.UsageError):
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
    """`-I` adds a folder for imports. `-D` gives one of the module's constants its value from the start."""

    def __init__(self, path: str, options: Sequence[str], target: str, checks: str) -> None:
        if others := [option for option in options if not option.startswith(("-D", "-I"))]:
            raise click.UsageError(f"{others[0]} is an option for OpenCL C, and {path} is Python")
        folders = [str(Path(path).resolve().parent), *(option[2:] for option in options if option.startswith("-I"))]
        sys.path[:0] = [folder for folder in folders if folder not in sys.path]
        defines = (option[2:].partition("=") for option in options if option.startswith("-D"))
        self.path, names = (
            path,
            vars(_run(path, {name: _constant(text) if equals else 1 for name, equals, text in defines})),
        )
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
