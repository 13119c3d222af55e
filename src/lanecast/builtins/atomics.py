"""Atomic operations on global and local memory."""

import re

from ..ir import F32, Op, const
from .table import Call, family


@family("atom(?:ic)?_(add|sub|xchg|inc|dec|cmpxchg|min|max|and|or|xor)")
def atomic(call: Call, name: re.Match[str]) -> Op:
    operation = {"inc": "add", "dec": "sub"}.get(name[1], name[1])
    call.expect_count({"inc": 1, "dec": 1, "cmpxchg": 3}.get(name[1], 2))
    pointer, type = call.pointer(0, written=True)
    if type.is_vector or type.bits < 32 or (type.is_float and (type, operation) != (F32, "xchg")):
        raise call.mismatch("atomics work on integers of 32 and 64 bits")
    # The new value comes first, then what `cmpxchg` expects to find.
    values = [call.scalar(index, type) for index in range(len(call.arguments) - 1, 0, -1)] or [const(type, 1)]
    return call.b.emit("atomic", type, (*pointer, *values), (operation, True))
