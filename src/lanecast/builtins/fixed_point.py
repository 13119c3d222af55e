"""The fixed-point builtins: `mul_fix`, `div_fix`, `shr_MODE` and `shl_sat`."""

import re
from dataclasses import replace

from ..diagnostics import error
from ..ir import MODES, Op, Rounding
from .table import Call, family, operands, special

_MODE = "|".join(MODES)


@family(f"(mul_fix|div_fix)(_sat)?(?:_({_MODE}))?")
def scaled(call: Call, name: re.Match[str]) -> Op:
    call.expect_count(3)
    x, y = operands(replace(call, arguments=call.arguments[:2]), ["T", "T"], "integers")
    scale, bits = call.number(2), x.type.bits
    if scale.constant is None or scale.type.is_float or scale.type.is_vector:
        message = f"the scale of '{call.name}' must be an integer constant"
        raise error("scale-not-constant", call.span, message, "to scale at run time, widen and use shr_rte or its kin")
    if not 0 <= scale.constant <= bits:
        message = f"the scale of '{call.name}' is {scale.constant}, but must be from 0 to {bits} for these operands"
        raise error("scale-range", call.span, message)
    return call.b.binary(name[1], x, y, Rounding(name[3] or "rtn", bool(name[2]), scale.constant))


def _value_and_count(call: Call) -> tuple[Op, Op]:
    """The count has no say in the type, as with `>>`."""
    call.expect_count(2)
    b, value, count = call.b, call.number(0), call.number(1)
    if value.type.is_float or count.type.is_float:
        raise call.mismatch("it is defined on integers")
    if count.type.lanes not in (1, value.type.lanes):
        raise call.mismatch("the count must be a scalar, or have as many lanes as the value")
    return value, b.splat(b.convert(count, value.type), value.type)


@family(f"shr_({_MODE})")
def shift_right(call: Call, name: re.Match[str]) -> Op:
    value, count = _value_and_count(call)
    if name[1] == "rtn":
        return call.b.shr(value, count)
    return call.b.binary("shr_round", value, count, Rounding(name[1]))


@special("shl_sat")
def shift_left(call: Call) -> Op:
    return call.b.binary("shl_sat", *_value_and_count(call))
