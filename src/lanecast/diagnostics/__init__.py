"""Source positions, diagnostics, exceptions and the limits that they enforce."""

from .errors import (
    ArgumentTypeError,
    ArgumentValueError,
    BoundsError,
    CheckError,
    CompileError,
    Error,
    FileError,
    MissingFileError,
    RaceError,
    TargetError,
    error,
)
from .limits import deep_recursion
from .report import NOWHERE, Diagnostic, Source, Span
from .spelling import did_you_mean

__all__ = [
    "NOWHERE",
    "ArgumentTypeError",
    "ArgumentValueError",
    "BoundsError",
    "CheckError",
    "CompileError",
    "Diagnostic",
    "Error",
    "FileError",
    "MissingFileError",
    "RaceError",
    "Source",
    "Span",
    "TargetError",
    "deep_recursion",
    "did_you_mean",
    "error",
]
