"""Embedded C's fixed-point types (ISO/IEC TR 18037) in Clang's formats: their names, literals and limits."""

import re
from dataclasses import dataclass
from itertools import product

from ... import ir
from ...diagnostics import Span, error
from . import literals
from .lexer import Token
from .types import Arithmetic
from .values import Value

WORDS = frozenset({"_Fract", "_Accum", "_Sat"})
_SIZES = ("short", "", "long")
_SUFFIXES = ("h", "", "l")
_LITERAL = re.compile(r"(.*[0-9.])(u?)([hl]?)([rk])")


@dataclass(frozen=True)
class Fixed(Arithmetic):
    """An integer that counts steps of `2**-frac`. `length` is 0, 1 or 2 for short, plain and long."""

    is_accum: bool
    length: int
    saturates: bool

    def __str__(self) -> str:
        kind = "_Accum" if self.is_accum else "_Fract"
        words = "_Sat" * self.saturates, "unsigned" * (not self.ir.signed), _SIZES[self.length], kind
        return " ".join(filter(None, words))

    @property
    def frac(self) -> int:
        return (8 << self.length) - self.ir.signed


def _fixed(is_accum: bool, length: int, signed: bool, saturates: bool = False) -> Fixed:
    return Fixed(ir.int_type(8 << length + is_accum, signed), is_accum, length, saturates)


def from_words(words: list[str], span: Span) -> Fixed:
    kinds = [word for word in words if word in ("_Fract", "_Accum")]
    if not kinds:
        raise error("invalid-type", span, "only _Fract and _Accum can be _Sat", "for integers, use add_sat and its kin")
    size = " ".join(word for word in words if word not in WORDS and word not in ("signed", "unsigned"))
    if len(kinds) > 1 or size not in _SIZES or {"signed", "unsigned"} <= set(words):
        raise error("invalid-type", span, f"'{' '.join(words)}' is not a type")
    return _fixed(kinds[0] == "_Accum", _SIZES.index(size), "unsigned" not in words, "_Sat" in words)


def result_type(*operands: Arithmetic) -> Fixed:
    """The highest in rank of the fixed-point operands, signed or saturating if any of them is."""
    fixed = [operand for operand in operands if isinstance(operand, Fixed)]
    rank = max((type.is_accum, type.length) for type in fixed)
    return _fixed(*rank, any(type.ir.signed for type in fixed), any(type.saturates for type in fixed))


def literal(token: Token) -> Value:
    """Digits past the last place are dropped. A fraction may be written as 1, for its largest value."""
    match = _LITERAL.fullmatch(token.text.lower())
    if not match:
        raise error("literal", token.span, f"'{token.text}' is not a valid number")
    numerator, denominator, _ = literals.real(token, match[1])
    type = _fixed(match[4] == "k", _SUFFIXES.index(match[3]), not match[2])
    steps = (numerator << type.frac) // denominator
    if steps > type.ir.max + (not type.is_accum):
        raise error("literal", token.span, f"'{token.text}' is too large for '{type}'")
    return Value(type, (ir.const(type.ir, min(steps, type.ir.max)),))


def limit_macros() -> dict[str, str]:
    """Such as `__SACCUM_MAX__`."""
    macros: dict[str, str] = {}
    for is_accum, length, signed in product((False, True), range(3), (True, False)):
        type, sign = _fixed(is_accum, length, signed), "u" * (not signed)
        name = f"__{sign}{('s', '', 'l')[length]}{'accum' if is_accum else 'fract'}".upper()
        step = f"p-{type.frac}{sign}{_SUFFIXES[length]}{'k' if is_accum else 'r'}"
        most, least = f"{type.ir.max:#x}{step}", f"0x1{step}"
        macros |= {f"{name}_FBIT__": str(type.frac), f"{name}_MAX__": most, f"{name}_EPSILON__": least}
        if signed:
            macros[f"{name}_MIN__"] = f"(-{most} - {least})"
        if is_accum:
            macros[f"{name}_IBIT__"] = str(8 << length)
    return macros
