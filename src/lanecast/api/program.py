"""Programs in OpenCL C."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import ir
from ..diagnostics import (
    NOWHERE,
    ArgumentTypeError,
    ArgumentValueError,
    CompileError,
    Diagnostic,
    Error,
    FileError,
    MissingFileError,
    error,
)
from ..frontend import opencl
from ..frontend.noting import is_taking_notes
from ..lazy import cached_property
from ..pipeline import Recipe
from ..runtime.core import cache
from ..runtime.core.compiled import compiling
from ..runtime.core.definition import Definition, Signature
from ..runtime.core.dtypes import numpy_dtype
from .adapted import AdaptedKernel, Variables, needs_adapting
from .kernel import Kernel, TargetName, check_settings

Options = str | Iterable[str | os.PathLike[str]] | None
_FILE_NAME = re.compile(r"[\w./\\-]{1,200}\.cl")


def _words(options: Options) -> str | list[str]:
    if options is None or isinstance(options, str):
        return options or ""
    try:
        return [os.fsdecode(word) for word in options]
    except TypeError:
        raise ArgumentTypeError(f"options must be text or a list of words, not {options!r}") from None


class NoSuchKernel(Error, AttributeError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class Program:
    """Checks a whole source, or raises `CompileError`. Each kernel's machine code is made when it is first used."""

    def __init__(
        self,
        source: str,
        options: Options = "",
        target: TargetName = "host",
        checks: str = "bounds",
        *,
        file: str = "<source>",
    ) -> None:
        if not isinstance(source, str):
            raise ArgumentTypeError(f"the source must be text, not {type(source).__name__}; for a file, use lc.load")
        if file == "<source>" and _FILE_NAME.fullmatch(source):
            raise error("syntax", NOWHERE, f"'{source}' is a file's name, and not source text", "use lc.load")
        self.target, self.checks = check_settings(target, checks), checks
        self._source, self._options = opencl.make_source(file, source), opencl.parse_options(_words(options))
        self._files = opencl.Files()
        self._define_kernels(("program", file, cache.digest(self._source.text), self._options))

    def _define_kernels(self, key: object) -> None:
        """The key stands for all that decides the program, except the files that it includes."""
        manifest = cache.read(key)
        if manifest is None or self._digests(manifest[0]) != manifest[0]:
            manifest = self._check()
            cache.write(key, manifest)
        included, signatures = manifest
        self._identity = cache.digest(key, included)
        variables: Variables = {}
        self.kernels: dict[str, Kernel] = {}
        for signature in map(Signature.from_plain, signatures):
            definition = Definition(signature, self._identity, partial(self._build, signature.name))
            self.kernels[signature.name] = (
                AdaptedKernel(definition, self.target, Recipe(self.checks), partial(getattr, self, "_unit"), variables)
                if needs_adapting(signature)
                else Kernel(definition, self.target, Recipe(self.checks))
            )

    @property
    def _unit(self) -> opencl.Unit:
        return self._noted_unit() if is_taking_notes() else self._plain_unit

    def _noted_unit(self) -> opencl.Unit:
        with compiling():
            from ..frontend.opencl.noting import NotingUnit

            return NotingUnit(self._source, self._options, self._files)

    @cached_property
    def _plain_unit(self) -> opencl.Unit:
        with compiling():
            return opencl.Unit(self._source, self._options, self._files)

    def _check(self) -> tuple[dict[str, str], list[Any]]:
        if self._options.warnings_are_errors and self.warnings:
            raise CompileError([replace(warning, severity="error") for warning in self.warnings])
        signatures = [Signature.of(kernel).plain() for kernel in self._unit.kernels.values()]
        return self._digests(list(self._files)), signatures

    def _digests(self, paths: Iterable[str]) -> dict[str, str]:
        return {path: cache.digest(getattr(self._files[path], "text", None)) for path in paths}

    def _build(self, name: str) -> ir.Kernel:
        return self._unit.kernels[name]

    @cached_property
    def warnings(self) -> list[Diagnostic]:
        """The front end's, then the analyser's."""
        if self._options.no_warnings:
            return []
        with compiling():
            from ..analyser import analyse

            unit = self._unit
            functions = [function.code for function in unit.functions]
            return unit.warnings + analyse(unit.kernels.values(), unit.constant_watches, functions)

    def dtype(self, name: str) -> np.dtype[Any]:
        """Return the NumPy dtype of a struct, a union or any other named type."""
        type = self._unit.named(name) if isinstance(name, str) and name.strip() else None
        if type is None or not type.is_complete:
            raise ArgumentValueError(f"the program defines no type {name!r}")
        return numpy_dtype(opencl.dtype_of(type))

    def __getitem__(self, name: str) -> Kernel:
        kernels = self.__dict__.get("kernels", {})
        if not isinstance(name, str) or name not in kernels:
            known = difflib.get_close_matches(str(name), kernels) or list(kernels)[:20]
            raise NoSuchKernel(f"the program has no kernel {name!r}; it has {', '.join(known) or 'none'}")
        return self.kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    def __getattr__(self, name: str) -> Kernel:
        kernel = self.__dict__[name] = self[name]
        return kernel

    def __getstate__(self) -> dict[str, Any]:
        """A pickle has the text of the source and of all that it includes, so it needs no files."""
        return {name: value for name, value in vars(self).items() if name not in ("_plain_unit", "warnings")}

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.kernels})

    def __repr__(self) -> str:
        return f"<program {self._source.name} for {self.target}: {', '.join(self.kernels)}>"


def load(
    path: str | os.PathLike[str], options: Options = "", target: TargetName = "host", checks: str = "bounds"
) -> Program:
    """Read a file as a `Program`. Its includes are looked for beside it."""
    try:
        source = opencl.read_source(os.fsdecode(path))
    except OSError as problem:
        kind = MissingFileError if isinstance(problem, FileNotFoundError) else FileError
        remedy = "; for source text, use lc.Program" * ("{" in str(path))
        raise kind(problem.errno, f"{problem.strerror}{remedy}", problem.filename) from None
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"lc.load takes a file's path, not {path!r}") from None
    return Program(source.text, options, target, checks, file=source.name)
