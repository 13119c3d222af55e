"""The math functions that are written in OpenCL C, in `library/`. A front end compiles each file when first asked."""

import json
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..ir import F32, I32, Buffer, Builder, Construct, Op, Type, const, numbers, pointers
from ..ir.late import LateFunction
from .table import Call, family, float_only, operands, output, special

FOLDER = Path(__file__).with_name("library")

# Signatures are as in `table.generic`. A starred letter is a second result, which goes through a pointer.
_FILES = {
    "arcs": {"asin asinpi acos acospi atan atanpi": "T", "atan2 atan2pi": "T T"},
    "erf": {"erf erfc": "T"},
    "exp": {"exp exp2 exp10": "T"},
    "exponents": {"ilogb logb": "T", "frexp": "T *I", "ldexp": "T I"},
    "gamma": {"tgamma lgamma": "T", "lgamma_r": "T *I"},
    "hyperbolic": {"expm1 sinh cosh tanh": "T"},
    "log": {"log log2 log10": "T"},
    "log1p": {"log1p asinh acosh atanh": "T"},
    "pow": {"pow powr": "T T", "pown rootn": "T I"},
    "remainders": {"fmod remainder": "T T", "remquo": "T T *I"},
    "roots": {"cbrt": "T", "hypot": "T T"},
    "sin": {"sin cos tan": "T", "sincos": "T *T"},
    "sinpi": {"sinpi cospi tanpi": "T"},
}
_FUNCTIONS = {
    name: (file, signature.split())
    for file, groups in _FILES.items()
    for names, signature in groups.items()
    for name in names.split()
}
_WITH_FAST_FORMS = ("cos", "exp", "exp2", "exp10", "log", "log2", "log10", "powr", "sin", "tan")
NAMES = {name: name for name in _FUNCTIONS} | {
    f"{form}_{name}": name for form in ("native", "half") for name in _WITH_FAST_FORMS
}
_LANE_COUNTS = (1, 2, 3, 4, 8, 16)

# Returns a function of a file, compiled for one type with that type's `definitions`.
Compiler = Callable[[Path, Type, str], Construct]


def call_library(compiler: Compiler, call: Call) -> Op:
    b, name = call.b, NAMES[call.name]
    file, letters = _FUNCTIONS[name]
    store = None
    if letters[-1].startswith("*"):
        given, store = output(call, letters)
    else:
        given = operands(call, letters, "floats") if name == call.name else float_only(call, letters)
    x = given[0]
    if name in ("pow", "pown") and given[1].name == "const" and given[1].attr == const(given[1].type, 2).attr:
        return b.mul(x, x)
    given = [b.convert(op, F32) if op.type.bits < 32 else op for op in given]

    def call_piece(args: list[Op]) -> list[Op]:
        type = args[0].type
        result = type.with_lane(I32) if name == "ilogb" else type
        return b.call(LateFunction(name, args, result, partial(compiler, FOLDER / f"{file}.cl", type, name)), args)

    results = _in_pieces(b, given, call_piece, letters[-1])
    result, *second = (b.convert(op, x.type) if op.type.is_float else op for op in results)
    if store:
        store(*second)
    return result


def _in_pieces(b: Builder, given: list[Op], call: Callable[[list[Op]], list[Op]], last_letter: str) -> list[Op]:
    """Call a function on a vector of any length, in pieces of the lengths that OpenCL C has."""
    lanes, start, pieces = given[0].type.lanes, 0, []
    while start < lanes:
        count = max(count for count in _LANE_COUNTS if count <= lanes - start)
        is_whole = count == lanes and given[0].type.is_vector == (count > 1)
        args = [op if is_whole else b.shuffle([op], range(start, start + count)) for op in given]
        type = args[0].type
        if last_letter.startswith("*"):
            second = type if last_letter == "*T" else type.with_lane(I32)
            room = Buffer("result", "private", second.size).ref, pointers.ZERO
            pieces.append([*call([*args, *room]), b.load(second, *room)])
        else:
            pieces.append(call(args))
        start += count
    return [b.splat(b.concat(parts), given[0].type) for parts in zip(*pieces, strict=True)]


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


_LONGEST_CHAIN = 6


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
