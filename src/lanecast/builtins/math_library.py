"""The math functions that are written in OpenCL C, in `library/`. A front end compiles each file when first asked."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..ir import F32, I32, Buffer, Builder, Construct, Op, Type, const, pointers
from ..ir.late import LateFunction
from .table import LANE_COUNTS, Call, float_only, operands, output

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

# Returns a function of a file, compiled for one type with that type's `math_constants.definitions`.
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
        count = max(count for count in (1, *LANE_COUNTS) if count <= lanes - start)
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
