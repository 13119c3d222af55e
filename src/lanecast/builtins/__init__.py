"""OpenCL's builtin functions, as IR. Both front ends look them up here by name."""

from . import atomics, fixed_point, floats, geometry, integers, memory, relational, work_items  # noqa: F401 (they fill the table)
from .table import Argument, Builtin, Call, TypedPointer, exists, find, library_file, names

__all__ = ["Argument", "Builtin", "Call", "TypedPointer", "exists", "find", "library_file", "names"]
