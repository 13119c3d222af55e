"""Reads and writes types as users spell them in target files and commands: `<4 x i64>`, `long4` or `int64x4`."""

import re

from ..diagnostics import ArgumentValueError
from ..ir import BF16, BOOL, F16, F32, F64, Type, int_type

MOST_LANES = 4096
MOST_BITS = 128
_FLOAT_NAMES = {F16: "half", BF16: "bfloat", F32: "float", F64: "double"}
_OPENCL = {"char": 8, "short": 16, "int": 32, "long": 64}
_LANES = {
    "bool": BOOL,
    "bfloat16": BF16,
    **{name: lane for lane, name in _FLOAT_NAMES.items()},
    **{str(lane): lane for lane in _FLOAT_NAMES},
    **{f"float{lane.bits}": lane for lane in (F16, F32, F64)},
    **{"u" * (not signed) + name: int_type(bits, signed) for name, bits in _OPENCL.items() for signed in (True, False)},
    **{
        "u" * (not signed) + f"int{bits}": int_type(bits, signed)
        for bits in _OPENCL.values()
        for signed in (True, False)
    },
}
_VECTORS = (
    r"<\s*(?P<lanes>[0-9]{1,9})\s*x\s*(?P<lane>\w+)\s*>",
    r"(?P<lane>\w+)x(?P<lanes>[0-9]{1,9})",
    r"(?P<lane>[a-z]{3,})(?P<lanes>2|3|4|8|16)",
)


def _lane(name: str) -> Type | None:
    if re.fullmatch("[iu][1-9][0-9]{0,2}", name) and (bits := int(name[1:])) <= MOST_BITS:
        return int_type(bits, signed=name[0] == "i" and bits > 1)
    return _LANES.get(name)


def read_type(text: str) -> Type:
    """Where a name is both NumPy's and OpenCL's, such as `int8`, NumPy's meaning wins."""
    if scalar := _lane(text.strip()):
        return scalar
    for pattern in _VECTORS:
        if (match := re.fullmatch(pattern, text.strip())) and (lane := _lane(match["lane"])):
            if not 1 <= int(match["lanes"]) <= MOST_LANES:
                raise ArgumentValueError(f"{text!r} must have 1 to {MOST_LANES} lanes")
            return lane.vector(int(match["lanes"]))
    raise ArgumentValueError(
        f"{text!r} is not a type; write it as <4 x i64>, long4 or int64x4, with lanes of 1 to {MOST_BITS} bits"
    )


def write_type(type: Type) -> str:
    """Spell a type as LLVM does, without its sign."""
    lane = _FLOAT_NAMES.get(type.lane) or f"i{type.bits}"
    return f"<{type.lanes} x {lane}>" if type.is_vector else lane
