"""Phrases that the warnings share."""

from ..diagnostics import Diagnostic
from ..ir import Op, Range


def warning(code: str, op: Op, message: str, hint: str | None = None) -> Diagnostic:
    return Diagnostic("warning", code, op.span, message, hint)


def values(range: Range) -> str:
    return str(range[0]) if range[0] == range[1] else f"{range[0]} to {range[1]}"
