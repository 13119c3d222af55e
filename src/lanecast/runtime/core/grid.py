"""Checks the range of a launch."""

import math
import operator
from typing import Any

from ...diagnostics import ArgumentTypeError, ArgumentValueError, limits
from ...ir import Grid
from ...ir.launch import Triple

LARGEST_DEFAULT_GROUP = 256


def _sizes(what: str, given: Any, least: int) -> list[int]:
    try:
        sizes = [operator.index(size) for size in (given if isinstance(given, tuple | list) else [given])]
    except TypeError:
        raise ArgumentTypeError(f"{what} must be 1 to 3 integers, not {given!r}") from None
    if not 1 <= len(sizes) <= 3 or min(sizes) < least:
        raise ArgumentValueError(f"{what} must be 1 to 3 integers of at least {least}, not {given!r}")
    return sizes


def _triple(sizes: list[int], filler: int) -> Triple:
    x, y, z = [*sizes, filler, filler][:3]
    return x, y, z


def make_grid(range_: Any, local_size: Any, global_offset: Any, required: Triple | None, uneven: bool = False) -> Grid:
    sizes = _sizes("the range", range_, 0)
    total, offset = (
        _triple(sizes, 1),
        _triple(_sizes("global_offset", 0 if global_offset is None else global_offset, 0), 0),
    )
    if any(offset[len(sizes) :]):
        raise ArgumentValueError(f"global_offset {global_offset!r} has more axes than the range {range_!r}")
    if max(math.prod(total), *map(operator.add, total, offset)) > limits.RANGE_ITEMS:
        raise ArgumentValueError(f"the range {range_!r}, with its offset, is past the limit of 2**47 work-items")
    if local_size is not None:
        local = _triple(_sizes("local_size", local_size, 1), 1)
        if required and local != required:
            raise ArgumentValueError(f"local_size is {local}, but the kernel's reqd_work_group_size is {required}")
    else:
        divisors = (n for n in range(min(total[0], LARGEST_DEFAULT_GROUP), 0, -1) if not total[0] % n)
        local = required or (next(divisors, 1), 1, 1)
    if math.prod(local) > limits.GROUP_ITEMS:
        raise ArgumentValueError(f"local_size {local_size!r} has more than {limits.GROUP_ITEMS} work-items")
    if not uneven and all(total) and any(map(operator.mod, total, local)):
        what = "local_size" if local_size is not None else "reqd_work_group_size"
        remedy = "round the range up, and let the extra work-items return"
        raise ArgumentValueError(f"the range {total} is not a multiple of {what} {local}: {remedy}")
    return Grid(total, local, offset, len(sizes))
