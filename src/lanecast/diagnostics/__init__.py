"""Source positions, diagnostics, exceptions and the limits that they enforce."""

from .errors import (
    ArgumentTypeError,
    ArgumentValueError,
    BoundsError,
    CheckError,
    CompileError,
    Error,
    TargetError,
    error,
)
from .limits import deep_recursion
from .report import NOWHERE, Diagnostic, Source, Span

__all__ = [
    "NOWHERE",
    "ArgumentTypeError",
    "ArgumentValueError",
    "BoundsError",
    "CheckError",
    "CompileError",
    "Diagnostic",
    "Error",
    "Source",
    "Span",
    "TargetError",
    "deep_recursion",
    "error",
]
