"""The values of number, character and string literals."""

import re

from ...diagnostics import error
from ...ir import F16, F32, F64, I32, I64, U32, U64, Op, Type, const, numbers
from .lexer import Token

_INTEGER = re.compile(r"(0x[0-9a-f]{1,99}|0b[01]{1,99}|0[0-7]{0,99}|[1-9][0-9]{0,99})(u?l{0,2}|l{1,2}u)")
_DECIMAL = re.compile(r"([0-9]{0,2000})\.?([0-9]{0,2000})(?:e([-+]?[0-9]{1,99}))?([fhl]?)")
_HEX = re.compile(r"0x([0-9a-f]{0,2000})\.?([0-9a-f]{0,2000})p([-+]?[0-9]{1,99})([fhl]?)")
_ESCAPE = re.compile(rb"\\(u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|x[0-9a-fA-F]+|[0-7]{1,3}|.)", re.DOTALL)
_CONTROLS = dict(zip(b"abefnrtv", b"\a\b\x1b\f\n\r\t\v", strict=True))
_EXPONENT_LIMIT = 20_000


def number(token: Token, unsuffixed_float: Type = F64) -> Op:
    text = token.text.lower()
    if match := _INTEGER.fullmatch(text):
        return _integer(token, *match.groups())
    numerator, denominator, suffix = real(token, text)
    type = {"f": F32, "h": F16, "l": F64}.get(suffix, unsuffixed_float)
    return const(type, [numbers.from_ratio(type, numerator, denominator)])


def real(token: Token, text: str) -> tuple[int, int, str]:
    """Return the numerator, the denominator and the suffix of a number with a point or an exponent."""
    is_hex = text.startswith("0x")
    match = (_HEX if is_hex else _DECIMAL).fullmatch(text)
    if not match or not (match[1] or match[2]) or not (match[3] or "." in text):
        raise error("literal", token.span, f"'{token.text}' is not a valid number")
    whole, fraction, exponent, suffix = match.groups()
    digits, base = int(whole + fraction, 16 if is_hex else 10), 2 if is_hex else 10
    power = int(exponent or 0) - len(fraction) * (4 if is_hex else 1)
    power = max(-_EXPONENT_LIMIT, min(power, _EXPONENT_LIMIT))
    return digits * base ** max(power, 0), base ** max(-power, 0), suffix


def _integer(token: Token, digits: str, suffix: str) -> Op:
    value = int(digits, 8) if digits[0] == "0" and digits.isdigit() else int(digits, 0)
    for type in (I32, U32, I64, U64):
        skipped = (
            ("l" in suffix and type.bits == 32)
            or ("u" in suffix and type.signed)
            or (type is U32 and digits[0] != "0" and "u" not in suffix)
        )
        if not skipped and value <= type.max:
            return const(type, value)
    raise error("literal", token.span, f"'{token.text}' is too large for any integer type")


def string(token: Token) -> bytes:
    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        if len(code) > 1 and code[0] in b"uU":
            return chr(int(code[1:], 16)).encode(errors="replace")
        if len(code) > 1 or code in b"01234567":
            return bytes([(int(code[1:], 16) if code.startswith(b"x") else int(code, 8)) & 255])
        return bytes([_CONTROLS.get(code[0], code[0])])

    return _ESCAPE.sub(unescape, token.text[1:-1].encode(errors="replace"))


def character(token: Token) -> Op:
    if token.text[0] == "L":
        return const(I32, _wide_character(token))
    data = string(token)
    return const(I32, int.from_bytes(data, "big", signed=len(data) == 1))


def _wide_character(token: Token) -> int:
    text = token.text[2:-1]
    if len(text) == 1:
        return ord(text)
    if not (escape := _ESCAPE.fullmatch(text.encode(errors="replace"))):
        raise error("literal", token.span, f"{token.text} must hold one character")
    code = escape[1]
    if len(code) > 1 or code in b"01234567":
        return int(code[1:], 16) if code[0] in b"xuU" else int(code, 8)
    return _CONTROLS.get(code[0], code[0])
