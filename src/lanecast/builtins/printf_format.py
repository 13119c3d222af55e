"""C's format strings, with OpenCL's vector specifiers."""

import math
import re
from collections.abc import Iterator, Sequence

from ..ir import Type, int_type

Value = bytes | tuple[Type, Sequence[float]]

_WIDEST = 9999
_SPECIFIER = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\*|[0-9]{0,4})(?:\.(?P<precision>\*|[0-9]{0,4}))?"
    r"(?:v(?P<lanes>16|[2348]))?(?P<length>hh|hl|h|ll|l|z|t|j)?(?P<letter>[diouxXfFeEgGaAcsp%])"
)
_LENGTHS = {"hh": 8, "h": 16, "hl": 32}
FLOAT_LETTERS = "fFeEgGaA"


def expected(format: bytes) -> Iterator[tuple[str, int]]:
    """Yield the conversion letter and the lane count of each argument that a format takes."""
    for match in _SPECIFIER.finditer(format.decode("latin-1")):
        yield from [("d", 1)] * match[0].count("*")
        if match["letter"] != "%":
            yield match["letter"], int(match["lanes"] or 1)


def render(format: bytes, values: Sequence[Value]) -> bytes:
    """A specifier that is not valid, or that has no argument left, is printed as it stands."""
    pending = list(reversed(values))

    def count(text: str) -> int:
        if text != "*":
            return int(text or 0)
        given = pending.pop()
        return 0 if isinstance(given, bytes) else max(-_WIDEST, min(_whole(given[1][0]), _WIDEST))

    def convert(match: re.Match[str]) -> str:
        if match["letter"] == "%":
            return "%"
        if len(pending) <= match[0].count("*"):
            return match[0]
        width = count(match["width"])
        precision = -1 if match["precision"] is None else count(match["precision"])
        flags, width, value = match["flags"] + "-" * (width < 0), abs(width), pending.pop()
        if isinstance(value, bytes):
            return _pad("", value[: precision if precision >= 0 else None].decode("latin-1"), flags, width, False)
        type, lanes = value
        bits = _LENGTHS.get(match["length"], 64) if match["length"] else type.bits if match["lanes"] else 32
        return ",".join(_number(lane, match["letter"], flags, width, precision, bits) for lane in lanes)

    return _SPECIFIER.sub(convert, format.decode("latin-1")).encode("latin-1")


def _whole(value: float) -> int:
    return int(value) if math.isfinite(value) else 0


def _number(value: float, letter: str, flags: str, width: int, precision: int, bits: int) -> str:
    """A precision below zero was not given."""
    plus = "+" if "+" in flags else " " if " " in flags else ""
    if letter in FLOAT_LETTERS:
        prefix = "-" if math.copysign(1, value) < 0 and not math.isnan(value) else plus
        if letter in "aA" and math.isfinite(value):
            prefix, digits = prefix + "0x", _hexadecimal(abs(value), precision, "#" in flags)
        else:
            kind = "f" if letter in "aA" else letter
            digits = f"%{'#' * ('#' in flags)}.{precision if precision >= 0 else 6}{kind}" % abs(value)
        text = _pad(prefix, digits, flags, width, math.isfinite(value))
    elif letter == "c":
        return _pad("", chr(_whole(value) & 255), flags, width, False)
    elif letter in "ps":
        return _pad("0x", f"{_whole(value) % (1 << 64):x}", flags, width, False)
    else:
        whole = int_type(bits, signed=letter in "di").wrap(_whole(value))
        digits = format(abs(whole), letter if letter in "oxX" else "d").zfill(precision) if whole or precision else ""
        prefix = "-" if whole < 0 else plus if letter in "di" else ""
        if "#" in flags and letter == "o":
            digits = digits if digits.startswith("0") else "0" + digits
        elif "#" in flags and letter in "xX" and whole:
            prefix = "0x"
        text = _pad(prefix, digits, flags, width, precision < 0)
    return text.upper() if letter.isupper() else text


def _hexadecimal(value: float, precision: int, keeps_point: bool) -> str:
    mantissa, exponent = float(value).hex()[2:].split("p")
    lead, fraction = mantissa.split(".")
    if precision < 0:
        fraction = fraction.rstrip("0")
    elif precision < len(fraction):
        unit = 16 ** (len(fraction) - precision)
        kept, rest = divmod(int(lead + fraction, 16), unit)
        digits = f"{kept + (2 * rest + (kept & 1) > unit):0{precision + 1}x}"
        lead, fraction = digits[0], digits[1:]
    fraction = fraction.ljust(precision, "0")
    return f"{lead}{'.' * bool(fraction or keeps_point)}{fraction}p{exponent}"


def _pad(prefix: str, digits: str, flags: str, width: int, takes_zeros: bool) -> str:
    if "-" in flags:
        return (prefix + digits).ljust(width)
    return (prefix + digits.rjust(width - len(prefix) if takes_zeros and "0" in flags else 0, "0")).rjust(width)
