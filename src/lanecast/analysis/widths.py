"""Guesses how wide a lane each value will have once C's promotions are undone. It only steers choices."""

from collections.abc import Callable

from ..ir import MODULAR, PURE, Op, Range, Region

_WIDTHS = (8, 16, 32, 64)
_SLOW_ON_BYTES = frozenset({"mul", "shl", "shr", "div", "rem", "shr_round"})


def bits_for(values: Range) -> int:
    """Return how many bits hold every value of a range, with a sign bit if some are negative."""
    low, high = values
    return high.bit_length() if low >= 0 else max(max(high, 0).bit_length(), (~low).bit_length()) + 1


def lane_widths(ops: Region, is_free: Callable[[Op], bool], given: dict[Op, int]) -> dict[Op, int]:
    """`ops` is all of a body, in order. Values that only lead to an address that `is_free` are left out.

    So are those that only lead to an operation with a `given` width, which does without its operands.
    """
    demanded: dict[Op, int] = {}
    for op in reversed(ops):
        if op in given or (op.name in PURE and op not in demanded):
            continue
        passes_on = op.name in MODULAR or op.name in ("shl", "select") or (op.resizes and not op.attr.saturate)
        for position, arg in enumerate(op.args):
            if position != 1 or op.name not in ("load", "store") or not is_free(arg):
                bits = min(demanded[op], arg.type.bits) if passes_on else arg.type.bits
                demanded[arg] = max(demanded.get(arg, 0), bits)
    widths: dict[Op, int] = {}
    for op in ops:
        if op.name in PURE and op in demanded:
            widths[op] = given.get(op) or _width(op, demanded[op], widths)
        elif op.name == "load":
            widths[op] = op.type.bits
    return widths


def _width(op: Op, demanded: int, widths: dict[Op, int]) -> int:
    type = op.args[-1].type
    if type.bits == 1:
        return widths.get(op.args[-1], 32) if op.type.bits == 1 else 8
    if type.is_float or op.type.is_float:
        return max(type.bits if type.is_float else 32, op.type.bits)
    if op.name in MODULAR or op.name in ("shl", "select") or (op.resizes and not op.attr.saturate):
        needed = min(bits_for(op.range), demanded)
    else:
        needed = max([bits_for(value.range) for value in (op, *op.args)])
    needed = max(needed, 16 if op.name in _SLOW_ON_BYTES else 8)
    return min(next((width for width in _WIDTHS if width >= needed), 64), max(type.bits, op.type.bits, 8))
