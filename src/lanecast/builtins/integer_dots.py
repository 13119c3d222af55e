"""`cl_khr_integer_dot_product`: sums of the products of four pairs of bytes."""

import re
from functools import reduce

from ..ir import I8, I32, U8, U32, Op
from .table import Call, family, special


def dot_of_bytes(call: Call, x: Op, y: Op) -> Op:
    """The result is unsigned only if both operands are."""
    if not {x.type, y.type} <= {I8.vector(4), U8.vector(4)}:
        raise call.mismatch("of integers, it takes only char4 and uchar4")
    b, lane = call.b, I32 if x.type.signed or y.type.signed else U32
    products = [b.mul(b.convert(b.extract(x, i), lane), b.convert(b.extract(y, i), lane)) for i in range(4)]
    return reduce(b.add, products)


def _accumulated(call: Call, total: Op) -> Op:
    return call.b.binary("add_sat", total, call.scalar(2, total.type))


@special("dot_acc_sat")
def saturating(call: Call) -> Op:
    call.expect_count(3)
    return _accumulated(call, dot_of_bytes(call, call.number(0), call.number(1)))


@family("dot(_acc_sat)?_4x8packed_(uu_uint|(?:ss|us|su)_int)")
def packed(call: Call, name: re.Match[str]) -> Op:
    call.expect_count(3 if name[1] else 2)
    x, y = (call.b.astype(call.scalar(i, U32), (I8 if name[2][i] == "s" else U8).vector(4)) for i in range(2))
    total = dot_of_bytes(call, x, y)
    return _accumulated(call, total) if name[1] else total
