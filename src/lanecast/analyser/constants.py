"""Constants that do not fit the type that they are converted to."""

import math
import re
from functools import lru_cache

from ..diagnostics import Diagnostic, Source, Span
from ..ir import Builder, Op, Type, const, numbers
from .wording import warning

CONVERSIONS = ("assign", "cast", "convert", "convert_sat")


def check_constant(watch: Op, operand: Op) -> Diagnostic | None:
    if watch.attr.what not in CONVERSIONS or operand.name != "const":
        return None
    lane, mode = watch.attr.subject
    for bits in dict.fromkeys(operand.attr):
        given = const(operand.type.lane, [bits])
        (result,) = Builder().convert(given, lane, mode, watch.attr.what == "convert_sat").attr
        value, outcome = (
            numbers.to_float(type, x) if type.is_float else x for type, x in ((given.type, bits), (lane, result))
        )
        if not _fits(value, outcome, lane, mode) and not _is_meant(watch, value, given.type, lane):
            return _report(watch, f"{value:.9g}" if given.type.is_float else str(value), lane, outcome)
    return None


def _fits(value: float, outcome: float, lane: Type, mode: str | None) -> bool:
    if lane.is_float:
        return math.isfinite(outcome) or not math.isfinite(value)
    return math.isfinite(value) and numbers.divide(*value.as_integer_ratio(), mode or "rtz") == outcome


def _is_meant(watch: Op, value: float, source: Type, lane: Type) -> bool:
    """C programs write bit patterns as `uchar m = ~7`, `char c = 0xFF` and `(uchar)(KEY >> 8)`."""
    what, span = watch.attr.what, watch.span
    if what not in ("assign", "cast") or not (isinstance(value, int) and lane.is_int):
        return False
    if lane.bits >= source.bits or lane.as_int(signed=True).min <= value < 0:
        return True
    if what == "cast":
        return not re.search(rf"\b{abs(value)}[uUlL]*\b", _line(span))
    return 0 <= value < 1 << lane.bits and value in _hexadecimals(span.macro.body.source if span.macro else span.source)


def _line(span: Span) -> str:
    return "".join(span.excerpt()[:1]).partition("|")[2]


@lru_cache(maxsize=1)
def _hexadecimals(source: Source) -> set[int]:
    return {int(digits, 16) for digits in re.findall(r"\b0[xX]([0-9a-fA-F]{1,16})", source.text)}


def _report(watch: Op, value: str, lane: Type, outcome: float) -> Diagnostic:
    message = f"{value} does not fit {lane.description}, and becomes {outcome}"
    if watch.attr.what == "convert_sat":
        return warning("always-saturates", watch, message, "use a wider type, or write the limit itself")
    hint = f"the type holds {lane.min} to {lane.max}" if lane.is_int else "use a wider type"
    return warning("constant-overflow", watch, message, hint)
