"""`vloadn`, `vstoren` and their `half` forms."""

import re

from ..ir import F16, F32, I64, MODES, Op, Pointer, Type, pointers
from ..ir.layouts import stored_lanes
from .table import LANE_COUNTS, Call, family

_LANES = "|".join(map(str, LANE_COUNTS))


def _element(call: Call, first: int, stride: int, written: bool) -> tuple[Pointer, Type]:
    """Read the index and the pointer, which are the arguments from `first` on."""
    call.expect_count(first + 2)
    pointer, lane = call.pointer(first + 1, written)
    if lane.is_vector or ("half" in call.name and lane is not F16):
        raise call.mismatch(f"the pointer must be to {'half' if 'half' in call.name else 'a scalar type'}")
    index = call.number(first)
    if index.type.is_float or index.type.is_vector:
        index = call.scalar(first, I64)
    return pointers.advance(call.b, pointer, index, stride * lane.size), lane


def _half_layout(aligned: str, count: str | None) -> tuple[int, int]:
    lanes = int(count or 1)
    return lanes, stored_lanes(lanes) if aligned else lanes


@family(f"vload({_LANES})")
def vload(call: Call, name: re.Match[str]) -> Op:
    pointer, lane = _element(call, 0, int(name[1]), written=False)
    return call.b.load(lane.vector(int(name[1])), *pointer)


@family(f"vstore({_LANES})")
def vstore(call: Call, name: re.Match[str]) -> None:
    pointer, lane = _element(call, 1, int(name[1]), written=True)
    b, value, type = call.b, call.number(0), lane.vector(int(name[1]))
    if value.type.is_vector and value.type is not type:
        raise call.mismatch("the vector's lanes must have the pointer's type")
    b.store(*pointer, b.splat(b.convert(value, lane), type))


@family(f"vload(a?)_half({_LANES})?")
def vload_half(call: Call, name: re.Match[str]) -> Op:
    lanes, stride = _half_layout(name[1], name[2])
    pointer, _ = _element(call, 0, stride, written=False)
    return call.b.convert(call.b.load(F16.with_lanes(lanes), *pointer), F32)


@family(f"vstore(a?)_half({_LANES})?(?:_({'|'.join(MODES)}))?")
def vstore_half(call: Call, name: re.Match[str]) -> None:
    lanes, stride = _half_layout(name[1], name[2])
    pointer, _ = _element(call, 1, stride, written=True)
    value = call.number(0)
    if value.type.lanes != lanes or (value.type.is_int and lanes > 1):
        raise call.mismatch(f"it stores {lanes} floats or doubles")
    call.b.store(*pointer, call.b.convert(value, F16, name[3]))
