"""Value ranges: the least and greatest value of any lane. A result that may wrap gets its type's whole range."""

import operator
from collections.abc import Callable, Sequence
from itertools import product
from typing import TypeVar

from ..ir import PURE, Construct, Op, Range, Type, walk
from ..ir.numbers import divide

Transfer = TypeVar("Transfer", bound=Callable[..., Range | None])
_EXACT: dict[str, Callable[..., Range | None]] = {}
SATURATING = frozenset({"add_sat", "sub_sat", "mad_sat", "shl_sat"})


def saturates(op: Op) -> bool:
    return op.name in SATURATING or (op.name in ("convert", "mul_fix", "div_fix") and op.attr.saturate)


def afresh(op: Op, depth: int = 16) -> Range:
    """Work a range out from the operands, for code that was copied without its ranges."""
    if op.name not in PURE or not op.type.is_int or depth <= 0:
        return op.range
    return infer(op, [afresh(arg, depth - 1 - (len(op.args) > 1)) for arg in op.args])


def exact(op: Op, operands: Sequence[Range] | None = None) -> Range | None:
    """Return the range of an integer operation's result before it is wrapped or clamped, if it is known."""
    transfer = _EXACT.get(op.name)
    if transfer is None or not op.type.is_int or (op.args[-1].type.is_float and op.name != "select"):
        return None
    operands = operands or [arg.range for arg in op.args]
    return transfer(op, operands[0], operands[1]) if len(operands) == 2 else transfer(op, *operands)  # `*` is slow.


def infer(op: Op, operands: Sequence[Range]) -> Range:
    type, found = op.type, exact(op, operands)
    if found is None:
        return type.range
    low, high = found
    if type.min <= low and high <= type.max:
        return found
    if saturates(op):
        return type.clamp(low), type.clamp(high)
    wrapped = type.wrap(low)
    return (wrapped, wrapped + high - low) if wrapped + high - low <= type.max else type.range


def with_ranges(function: Construct) -> Construct:
    """Set the ranges in a function that a plain `Rewriter` has made, and return it."""
    for op in walk(function.body):
        if op.name in PURE and op.type.is_int:
            op.range = infer(op, [arg.range for arg in op.args])
    return function


def cannot_wrap(op: Op, operands: Sequence[Range] | None = None) -> bool:
    found = exact(op, operands)
    return found is not None and op.type.holds(found)


def union(*ranges: Range) -> Range:
    least, most = ranges[0]
    for low, high in ranges:
        least, most = low if low < least else least, high if high > most else most
    return least, most


def overlap(a: Range, b: Range) -> Range:
    """If they have no value in common, the result ends before it starts."""
    return a[0] if a[0] > b[0] else b[0], a[1] if a[1] < b[1] else b[1]


def _transfer(*names: str) -> Callable[[Transfer], Transfer]:
    def register(transfer: Transfer) -> Transfer:
        _EXACT.update(dict.fromkeys(names, transfer))
        return transfer

    return register


def _corners(function: Callable[[int, int], int], a: Range, b: Range) -> Range:
    first, last = function(a[0], b[0]), function(a[1], b[0])
    if b[1] == b[0]:
        return (first, last) if first <= last else (last, first)
    values = sorted((first, last, function(a[0], b[1]), function(a[1], b[1])))
    return values[0], values[-1]


def _counts(type: Type, n: Range) -> Range:
    return n if n[0] >= 0 and n[1] < type.bits else (0, type.bits - 1)


@_transfer("add", "add_sat")
def _add(op: Op, a: Range, b: Range) -> Range:
    total = a[0] + b[0], a[1] + b[1]
    if op.name == "add" and op.args[0].name == op.args[1].name == "mul" and (blend := _blend(*op.args)):
        return overlap(total, blend)
    return total


def _blend(first: Op, second: Op) -> Range | None:
    """`x * t + y * (K - t)` lies between `x * K` and `y * K`, which intervals alone cannot see."""
    for one, other in ((first, second), (second, first)):
        for (x, t), (y, rest) in product((one.args, one.args[::-1]), (other.args, other.args[::-1])):
            t, rest = map(_before_extension, (t, rest)) if rest.name == t.name == "convert" else (t, rest)
            whole = rest.args[0].constant if rest.name == "sub" and rest.args[1] is t else None
            if whole and 0 <= t.range[0] <= t.range[1] <= whole and cannot_wrap(one) and cannot_wrap(other):
                low, high = union(x.range, y.range)
                return low * whole, high * whole
    return None


def _before_extension(op: Op) -> Op:
    is_extension = op.resizes and op.type.holds(op.args[0].type.range)
    return op.args[0] if is_extension else op


@_transfer("sub", "sub_sat")
def _sub(_op: Op, a: Range, b: Range) -> Range:
    return a[0] - b[1], a[1] - b[0]


@_transfer("mul")
def _mul(op: Op, a: Range, b: Range) -> Range:
    low, high = _corners(operator.mul, a, b)
    return max(low, 0) if op.args[0] is op.args[1] else low, high


@_transfer("mad_sat")
def _mad(op: Op, a: Range, b: Range, c: Range) -> Range:
    return _add(op, _mul(op, a, b), c)


@_transfer("mul_fix")
def _mul_fix(op: Op, a: Range, b: Range) -> Range:
    return _corners(lambda x, y: divide(x * y, 1 << op.attr.frac, op.attr.mode), a, b)


@_transfer("div", "div_fix")
def _div(op: Op, a: Range, b: Range) -> Range:
    mode, frac = (op.attr.mode, op.attr.frac) if op.attr else ("rtz", 0)
    sides = [side for side in ((b[0], min(b[1], -1)), (max(b[0], 1), b[1])) if side[0] <= side[1]]
    quotients = [_corners(lambda x, y: divide(x << frac, y, mode), a, side) for side in sides]
    return union(*quotients, *[(0, 0)] * (b[0] <= 0 <= b[1]))


@_transfer("rem")
def _rem(_op: Op, a: Range, b: Range) -> Range:
    most = max(-b[0], b[1], 1) - 1
    return max(min(a[0], 0), -most), min(max(a[1], 0), most)


@_transfer("min")
def _min(_op: Op, a: Range, b: Range) -> Range:
    return a[0] if a[0] < b[0] else b[0], a[1] if a[1] < b[1] else b[1]


@_transfer("max")
def _max(_op: Op, a: Range, b: Range) -> Range:
    return a[0] if a[0] > b[0] else b[0], a[1] if a[1] > b[1] else b[1]


@_transfer("abs")
def _abs(_op: Op, a: Range) -> Range:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


@_transfer("abs_diff")
def _abs_diff(op: Op, a: Range, b: Range) -> Range:
    return _abs(op, _sub(op, a, b))


@_transfer("average")
def _average(op: Op, a: Range, b: Range) -> Range:
    return _corners(lambda x, y: divide(x + y, 2, op.attr.mode), a, b)


@_transfer("or", "xor")
def _any_bits(op: Op, a: Range, b: Range) -> Range:
    size = 1 << max(a[1], b[1], ~a[0], ~b[0], 0).bit_length()
    combine = {"and": int.__and__, "or": int.__or__, "xor": int.__xor__}[op.name]
    least, most = _corners(lambda x, y: combine(x < 0, y < 0), a, b)
    return -size if most else 0, -1 if least else size - 1


@_transfer("and")
def _and(op: Op, a: Range, b: Range) -> Range:
    step = op.type.max + 1 - b[0] if b[0] > 0 else -b[0]
    if b[0] == b[1] and step > 0 and not step & step - 1 and (b[0] < 0 or not op.type.signed):
        return a[0] & -step, a[1] & -step  # A mask of the high bits rounds down.
    tops = [high for low, high in (a, b) if low >= 0]
    return (0, min(tops)) if tops else _any_bits(op, a, b)


@_transfer("shl", "shl_sat")
def _shl(op: Op, a: Range, n: Range) -> Range:
    return _corners(operator.lshift, a, _counts(op.type, n))


@_transfer("shr", "shr_round")
def _shr(op: Op, a: Range, n: Range) -> Range:
    shift = (lambda x, y: divide(x, 1 << y, op.attr.mode)) if op.attr else operator.rshift
    return _corners(shift, a, _counts(op.type, n))


@_transfer("halve")
def _halve(_op: Op, a: Range) -> Range:
    return a[0] >> 1, a[1] >> 1


@_transfer("clz", "popcount")
def _bit_count(op: Op, _a: Range) -> Range:
    return 0, op.type.bits


def _verdict(op: Op, always: bool, never: bool) -> Range:
    true = -1 if op.type.min else op.type.max
    return (true, true) if always else (0, 0) if never else (true, 0) if true < 0 else (0, true)


@_transfer("lt")
def _lt(op: Op, a: Range, b: Range) -> Range:
    return _verdict(op, a[1] < b[0], a[0] >= b[1] or op.args[0] is op.args[1])


@_transfer("le")
def _le(op: Op, a: Range, b: Range) -> Range:
    return _verdict(op, a[1] <= b[0] or op.args[0] is op.args[1], a[0] > b[1])


@_transfer("eq", "ne")
def _eq(op: Op, a: Range, b: Range) -> Range:
    same, apart = op.args[0] is op.args[1], a[1] < b[0] or b[1] < a[0]
    return _verdict(op, same, apart) if op.name == "eq" else _verdict(op, apart, same)


@_transfer("select")
def _select(_op: Op, _mask: Range, a: Range, b: Range) -> Range:
    return union(a, b)


@_transfer("convert", "splat", "shuffle")
def _same(_op: Op, *sources: Range) -> Range:
    return sources[0] if len(sources) == 1 else union(*sources)


@_transfer("sum")
def _sum(op: Op, a: Range) -> Range:
    return a[0] * op.args[0].type.lanes, a[1] * op.args[0].type.lanes


@_transfer("native")
def _native(op: Op, *operands: Range) -> Range | None:
    if op.attr.op == "+dot":
        run, factors = op.args[1].type.lanes // op.type.lanes, operands[1:]
    elif op.attr.op == "+dot_halves":
        run, factors = 2, (op.args[1].type.with_bits(16).range,) * 2
    else:
        return None
    (least, most), (low, high) = operands[0], _corners(operator.mul, *factors)
    return least + run * low, most + run * high


@_transfer("dot")
def _dot(op: Op, a: Range, b: Range) -> Range:
    run, weights = op.args[0].type.lanes // op.type.lanes, op.args[1]
    if weights.name == "const":
        runs = {weights.attr[first : first + run] for first in range(0, weights.type.lanes, run)}
        ends = [[sorted((a[0] * weight, a[1] * weight)) for weight in each] for each in runs]
        return union(*((sum(low for low, _ in each), sum(high for _, high in each)) for each in ends))
    low, high = _mul(op, a, b)
    return run * low, run * high
