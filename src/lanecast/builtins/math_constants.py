"""What the files in `library/` are given: macros for one type, and the polynomials and tables of `derived.json`."""

import json
import re
from functools import cache
from typing import Any

from ..ir import F32, Op, Type, const, numbers
from .math_library import FOLDER
from .table import Call, family, operands, special

_LONGEST_CHAIN = 6


@cache
def _derived() -> dict[str, Any]:
    derived: dict[str, Any] = json.loads((FOLDER / "derived.json").read_bytes())
    return derived


def definitions(type: Type) -> dict[str, str]:
    """Return the macros that `library/real.h` describes."""
    fraction, count = numbers.FRACTION_BITS[type.lane], type.lanes if type.is_vector else ""
    real, word = ("float", "int") if type.lane is F32 else ("double", "long")
    sizes = {"LANES": type.lanes, "BITS": type.bits, "FRACTION": fraction, "BIAS": (1 << type.bits - fraction - 2) - 1}
    macros = {name: str(size) for name, size in sizes.items()}
    for name, lane in {"real": real, "word": word, "uword": f"u{word}", "integer": "int"}.items():
        macros |= {name: f"{lane}{count}", f"as_{name}": f"as_{lane}{count}", f"to_{name}": f"convert_{lane}{count}"}
    return macros | dict(_derived()[str(type.bits)]["constants"])


@family(r"__fitted_(\w+)")
def fitted_polynomial(call: Call, name: re.Match[str]) -> Op:
    b, (x,) = call.b, operands(call, ["T"], "floats")
    coefficients = _derived().get(str(x.type.bits), {}).get("polynomials", {}).get(name[1])
    if not coefficients:
        raise call.mismatch("names that start with two underscores are reserved")
    first, *rest = (const(x.type, c) for c in coefficients)

    def horner(terms: list[Op], variable: Op) -> Op:
        total = terms[-1]
        for term in reversed(terms[:-1]):
            total = b.emit("fma", x.type, (total, variable, term))
        return total

    if len(coefficients) <= _LONGEST_CHAIN:
        return horner([first, *rest], x)
    # Pairs of terms halve the chain of dependent steps. The last step stays plain, as it decides the error.
    pairs = [horner(rest[i : i + 2], x) for i in range(0, len(rest), 2)]
    return horner([first, horner(pairs, b.mul(x, x))], x)


@special("__two_over_pi")
def word_of_two_over_pi(call: Call) -> Op:
    """Word `index + K` of the table, for K below 4. Selects find it in much less code than a gather takes."""
    b, (index, offset) = call.b, operands(call, ["T", "i32"], "integers")
    table = _derived().get(str(index.type.bits), {}).get("two_over_pi")
    if not table or offset.constant not in range(4):
        raise call.mismatch("names that start with two underscores are reserved")
    count = len(table) - 3
    words = [const(index.type, word) for word in table[offset.constant :][:count]]
    while count := count // 2:
        is_upper = b.ne(b.and_(index, count), 0)
        words = [b.select(is_upper, words[i + count], words[i]) for i in range(count)]
    return words[0]
