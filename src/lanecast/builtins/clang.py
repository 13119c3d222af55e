"""Those of Clang's own builtins that kernels written for its drivers tend to use."""

import math
import re

from ..ir import F32, F64, I32, U8, U32, U64, Builder, Op, const, int_type
from .table import Call, family, generic, special


@family("__builtin_(clz|ctz|popcount)(l{0,2})")
def count_bits(call: Call, name: re.Match[str]) -> Op:
    call.expect_count(1)
    b, x = call.b, call.scalar(0, U64 if name[2] else U32)
    if name[1] == "ctz":
        x = b.and_(b.not_(x), b.sub(x, 1))
    return b.convert(b.unary("clz" if name[1] == "clz" else "popcount", x), I32)


@family("__builtin_bswap(16|32|64)")
def swap_bytes(call: Call, name: re.Match[str]) -> Op:
    call.expect_count(1)
    b, type = call.b, int_type(int(name[1]), signed=False)
    return b.astype(b.shuffle([b.astype(call.scalar(0, type), U8.vector(type.size))], range(type.size)[::-1]), type)


@family("__builtin_(inf|huge_val|nan)(f?)")
def special_value(call: Call, name: re.Match[str]) -> Op:
    call.expect_count(int(name[1] == "nan"))
    return const(F32 if name[2] else F64, math.nan if name[1] == "nan" else math.inf)


@special("__builtin_assume", "__builtin_unreachable")
def promise(call: Call) -> None:
    """Nothing is undefined here, so no promise is relied on."""
    call.expect_count(int(call.name == "__builtin_assume"))


@generic("__builtin_expect", "i64 i64", "integers")
def expect(_b: Builder, value: Op, _likely: Op) -> Op:
    """As the whole condition of an `if`, with 0 as the likely value, it also keeps the rare arm out of the way."""
    return value
