"""What a program is once it is compiled. Its binary is its sources, with their options and all that they include.

So a binary suits any CPU and any version of lanecast. Machine code stays in lanecast's own cache.
"""

import json
import os
import zlib
from typing import TYPE_CHECKING, NamedTuple

from ...api.kernel import CHECKS
from ...api.program import Program
from ...diagnostics import ArgumentValueError, Diagnostic, Source
from ...frontend import opencl
from ...frontend.opencl.linking import Linked, Part
from ...frontend.opencl.reflection import Declared, Description
from ...lazy import cached_property
from ...runtime.core import cache
from ...runtime.core.compiled import compiling
from .. import constants as cl
from .objects import Failure, require

if TYPE_CHECKING:
    from .kernels import Prototype

_SOURCE_NAME = "<source>"
_HEADERS = "<headers>"  # The folder that the headers of `clCompileProgram` seem to stand in.
_MAGIC = b"lanecast program 1\n"


class Input(NamedTuple):
    """`files` has the text of each path that is not to be read from disk, or None if nothing is there."""

    source: str
    options: str
    files: dict[str, str | None]

    @classmethod
    def with_headers(cls, source: str, options: str, headers: dict[str, str]) -> "Input":
        files: dict[str, str | None] = {f"{_HEADERS}/{name}": text for name, text in headers.items()}
        return cls(source, f"-I{_HEADERS} {options}" if headers else options, files | headers)

    def part(self) -> Part:
        files = opencl.Files({path: _source(path, text) for path, text in self.files.items()})
        options = opencl.parse_options(f"-D__OPENCL_VERSION__=300 {self.options}")
        return Part(opencl.make_source(_SOURCE_NAME, self.source), options, files)


def _source(path: str, text: str | None) -> Source | None:
    return None if text is None else opencl.make_source(path, text)


class Binary(NamedTuple):
    type: int
    inputs: list[Input]

    def to_bytes(self) -> bytes:
        return _MAGIC + zlib.compress(json.dumps(self).encode(), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Binary":
        require(data.startswith(_MAGIC), cl.INVALID_BINARY)
        try:
            type, inputs = json.loads(zlib.decompress(data.removeprefix(_MAGIC)))
            return cls(type, [Input(*fields) for fields in inputs])
        except (zlib.error, ValueError, TypeError):
            raise Failure(cl.INVALID_BINARY) from None


class Build(Program):
    """Checks some inputs together, or raises `CompileError`. Only an executable has kernels."""

    def __init__(self, type: int, inputs: list[Input]) -> None:
        self.checks = os.environ.get("LANECAST_CHECKS", "").strip() or "bounds"
        if self.checks not in CHECKS:
            raise ArgumentValueError(f"LANECAST_CHECKS must be one of {', '.join(CHECKS)}, not {self.checks!r}")
        self.target = "host"
        self._type, self._inputs, self._parts = type, inputs, [given.part() for given in inputs]
        self._source, self._options, self._files = self._parts[0]
        self.prototypes: dict[str, Prototype] = {}
        # `Program` sees to the files of the first input itself.
        self._define_kernels(("platform", type, cache.digest(inputs[0]._replace(files={}), inputs[1:])))

    @cached_property
    def _plain_unit(self) -> Linked:
        with compiling():
            return Linked(self._parts, is_whole=self._type == cl.PROGRAM_BINARY_TYPE_EXECUTABLE)

    def _noted_unit(self) -> Linked:
        with compiling():
            from ...frontend.opencl.noting import NotingLinked

            return NotingLinked(self._parts, is_whole=True)

    @cached_property
    def warnings(self) -> list[Diagnostic]:
        """Only the front end's, as the analyser would slow every build."""
        return [] if self._options.no_warnings else self._plain_unit.warnings

    @cached_property
    def log(self) -> str:
        key = "build log", self._identity
        if (log := cache.read(key)) is None:
            cache.write(key, log := "\n".join(map(str, self.warnings)))
        return str(log)

    def describe(self, name: str) -> Description:
        key = "description", self._identity, name
        if (plain := cache.read(key)) is None:
            with compiling():
                parameters, *rest = self._plain_unit.describe(name)
            cache.write(key, plain := (list(map(tuple, parameters)), *rest))
        return Description(list(map(Declared._make, plain[0])), *plain[1:])

    @property
    def variable_bytes(self) -> int:
        return sum(len(variable.start) for variable in set(self._plain_unit.variables.values()))

    @property
    def binary(self) -> Binary:
        read = {path: getattr(source, "text", None) for path, source in self._files.items()}
        return Binary(self._type, [self._inputs[0]._replace(files=read), *self._inputs[1:]])
