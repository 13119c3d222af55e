"""OpenCL's builtin functions, as IR. Both front ends look them up here by name."""

from . import atomics, clang, copies, fixed_point, floats, geometry, integers, memory, relational, shuffles, work_items  # noqa: F401 (they fill the table)
from .math_library import NAMES as LIBRARY
from .table import TABLE, Argument, Builtin, Call, TypedPointer, find

__all__ = ["LIBRARY", "Argument", "Builtin", "Call", "TypedPointer", "exists", "find", "names"]


def exists(name: str) -> bool:
    return find(name) is not None or name in LIBRARY


def names() -> list[str]:
    return [name for name in (*TABLE, *LIBRARY) if not name.startswith("__")]
