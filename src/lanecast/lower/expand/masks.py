"""Expansions that leave only logic to be done on `bool`.

In a register, true may be a lane of ones, which is -1. Arithmetic and ordering would get that wrong.
"""

from functools import reduce
from itertools import product

from ...ir import BOOL, LANE_WISE, Op, const, evaluate
from .expander import Expander, expands

_LOGIC = frozenset({"and", "or", "xor", "select"})


@expands(*sorted(LANE_WISE - _LOGIC))
def from_truth_table(b: Expander, op: Op, *operands: Op) -> Op | None:
    """Write the operation as the xor of products of its operands, such as `a ^ b ^ (a & b)`."""
    if not op.type.is_vector or any(value.type.lane is not BOOL for value in (op, *operands)):
        return None
    result, terms = const(op.type, 0), list[tuple[int, ...]]()
    for row in product((0, 1), repeat=len(operands)):
        (wanted,) = evaluate(op.name, BOOL, BOOL, op.attr, [(bit,) for bit in row])
        if wanted != sum(all(map(int.__le__, term, row)) for term in terms) % 2:
            terms.append(row)
            factors = [operand for operand, bit in zip(operands, row, strict=True) if bit]
            result = b.xor(result, reduce(b.and_, factors, const(op.type, 1)))
    return result


@expands("convert")
def to_mask(b: Expander, op: Op, a: Op) -> Op | None:
    if op.type.lane is not BOOL or not op.type.is_vector:
        return None
    if a.type.is_float:
        return b.lt(0, b.convert(a, a.type.as_int(signed=True), op.attr.mode))
    return b.lt(0, a) if op.attr.saturate else b.ne(b.and_(a, 1), 0)
