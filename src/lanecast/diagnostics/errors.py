"""Every exception that lanecast raises."""

from collections.abc import Sequence

from .report import Diagnostic, Span


class Error(Exception):
    """The base of every lanecast exception."""


class CompileError(Error):
    """The source is wrong, or past a limit. `diagnostics` lists what was found."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def error(code: str, span: Span, message: str, hint: str | None = None) -> CompileError:
    """Return a `CompileError` with one diagnostic."""
    return CompileError([Diagnostic("error", code, span, message, hint)])


class TargetError(Error):
    """A target is unknown, or needs something that this machine lacks."""


class ArgumentTypeError(Error, TypeError):
    """An argument has the wrong type. Nothing has run."""


class ArgumentValueError(Error, ValueError):
    """An argument has the wrong value or layout. Nothing has run."""


class FileError(Error, OSError):
    """A source file cannot be read."""


class MissingFileError(FileError, FileNotFoundError):
    """A source file does not exist."""


class CheckError(Error):
    """A work-item failed a run-time check."""

    def __init__(self, message: str, file: str = "", line: int = 0, work_item: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.file = file
        self.line = line
        self.work_item = work_item


class RaceError(CheckError):
    """Two work-items used one element, at least one of them to write it, and nothing orders the two accesses."""

    def __init__(
        self,
        message: str,
        file: str = "",
        line: int = 0,
        work_item: tuple[int, ...] = (),
        array: str = "",
        index: int = 0,
        other_line: int = 0,
        other_work_item: tuple[int, ...] = (),
    ) -> None:
        super().__init__(message, file, line, work_item)
        self.array = array
        self.index = index
        self.other_line = other_line
        self.other_work_item = other_work_item


class BoundsError(Error, IndexError):
    """A work-item reached outside an array. The access did not happen."""

    def __init__(
        self,
        message: str,
        file: str = "",
        line: int = 0,
        work_item: tuple[int, ...] = (),
        array: str = "",
        index: int = 0,
    ) -> None:
        super().__init__(message)
        self.file = file
        self.line = line
        self.work_item = work_item
        self.array = array
        self.index = index
