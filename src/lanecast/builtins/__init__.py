"""OpenCL's builtin functions, as IR. Both front ends look them up here by name."""

from . import (  # noqa: F401 (they fill the table)
    atomics,
    clang,
    collectives,
    copies,
    fixed_point,
    floats,
    geometry,
    integer_dots,
    integers,
    math_constants,
    memory,
    relational,
    shuffles,
    spaces,
    work_items,
)
from .math_library import NAMES as LIBRARY
from .table import LANE_COUNTS, TABLE, Argument, Builtin, Call, TypedPointer, find, rank

__all__ = ["LANE_COUNTS", "LIBRARY", "Argument", "Builtin", "Call", "TypedPointer", "find", "names", "rank"]


def names() -> list[str]:
    return [name for name in (*TABLE, *LIBRARY) if not name.startswith("__")]
