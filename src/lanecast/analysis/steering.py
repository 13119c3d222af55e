"""Finds the parameters whose values would change the code, if the compiler knew them."""

from collections.abc import Container

from ..ir import COMPARISONS, I64, PURE, U64, Kernel, Op, walk
from . import ranges, uses
from .linear import Linear, linear

COUNT, OFFSET, WEIGHT, TABLE, HISTOGRAM = "count", "offset", "weight", "table", "histogram"
LONGEST_TABLE = 1 << 18  # Bytes.
SMALL_HISTOGRAM = 1 << 12  # Bytes. Each thread always keeps its own, and several copies fit in the first cache.


def steering_parameters(kernel: Kernel) -> dict[int, str]:
    """Return their roles by index. The kernel is in SSA form.

    A `COUNT` is a loop's bound or step, a stride, a divisor, a mask or a shift; for a buffer it is the length.
    A `WEIGHT` meets narrow data, and only its range decides how wide the lanes must be. A `TABLE` is local, or is read
    where data says, and needs no checks if it is long enough. A small histogram is one too. A larger `HISTOGRAM`, which
    atomics update, can be kept in scratch memory of its size. An `OFFSET` is any other 64-bit part of an address, whose
    sums may overflow unless it is small.
    """
    body = kernel.function.body
    ops, from_data = list(walk(body)), uses.data(body)
    data = from_data - (addressing := uses.addressing(body))
    has_narrow_data = any(op.name == "load" and op.type.is_int and op.type.bits < 32 for op in ops)
    # For each value that is computed from parameters alone, their indices.
    fixed = {
        p.buffer.size if p.buffer else p.value: {index}
        for index, p in enumerate(kernel.parameters)
        if (p.buffer.byte_count is None if p.buffer else p.value.type.is_int and not p.value.type.is_vector)
    }
    carried = {arg for op in ops if op.name == "continue" for arg in op.args}
    counts, weights, forms = set[int](), set[int](), dict[Op, Linear]()
    for op in ops:
        given = set[int]().union(*(fixed.get(arg, ()) for arg in op.args))
        if op.name in PURE and op.type.is_int and all(arg in fixed or arg.name == "const" for arg in op.args):
            fixed[op] = given
        elif op.name in COMPARISONS and (counters := _counters_in(op, fixed, forms)):
            ends = [op, *(x.attr.args[x.attr.params.index(x)] for x in counters if x.attr.name == "loop")]
            counts |= {index for end in ends for term in _parts(end, from_data) for index in fixed.get(term, ())}
        elif op.name == "add" and op in carried and op in addressing and any(x.name == "param" for x in op.args):
            counts |= given
        elif op.name in ("div", "rem", "shl", "shr", "shr_round") and op.args[1] in fixed:
            counts |= fixed[op.args[1]]
        elif op.name in ("mul", "and") and op.type.bits > 1 and op not in data:
            counts |= given
        elif op.name in PURE and op in data and op.args[-1].type.is_int:
            weights |= given
    values = {index for index in weights if has_narrow_data and not kernel.parameters[index].buffer}
    buffers = {p.value: index for index, p in enumerate(kernel.parameters) if p.buffer}
    roles = {
        buffers[op.args[0]]: TABLE if op.name == "load" or ranges.afresh(op.args[1])[1] < SMALL_HISTOGRAM else HISTOGRAM
        for op in ops
        if op.name in ("load", "atomic") and op.args[0] in buffers and op.args[0].attr.byte_count is None
        if op.args[1] in from_data and _is_short_index(op)
    }
    roles |= {index: TABLE for value, index in buffers.items() if _is_local_argument(value)}
    longs = {index for index, p in enumerate(kernel.parameters) if p.value in addressing and _has_64_bits(p.value)}
    roles |= dict.fromkeys(sorted(longs), OFFSET)
    return roles | dict.fromkeys(sorted(values), WEIGHT) | dict.fromkeys(sorted(counts), COUNT)


def _is_local_argument(buffer: Op) -> bool:
    return bool(buffer.attr.space == "local" and buffer.attr.byte_count is None)


def _has_64_bits(value: Op) -> bool:
    return value.type in (I64, U64) and value.range == value.type.range


def _is_short_index(access: Op) -> bool:
    """Return whether the types, masks or clamps of an address keep it near the start of its buffer."""
    return access.name == "atomic" or ranges.afresh(access.args[1])[1] < LONGEST_TABLE


def _parts(test: Op, from_data: set[Op]) -> set[Op]:
    """Return what a loop's bound is computed from. That of a window, which a border cuts short, holds a minimum."""
    found = {test}
    for op in (pending := [test]):
        fresh = [arg for arg in op.args if arg not in found and (op.name in PURE or op not in from_data)]
        found.update(fresh)
        pending += fresh
    return found


def _counters_in(comparison: Op, fixed: Container[Op], forms: dict[Op, Linear]) -> list[Op]:
    sides = (linear(arg, forms).terms for arg in comparison.args if arg.type.is_int)
    moving = ([term for term in terms if term not in fixed] for terms in sides)
    return [terms[0] for terms in moving if [term.name for term in terms] == ["param"]]
