"""Another library may have made a thread flush denormals, or round otherwise than to nearest.

Folding, interpreting and converting arguments all use Python's floats, so they set IEEE 754's mode while they work.
"""

import ctypes
import math
from collections.abc import Iterator
from contextlib import contextmanager

from ..cpu import threads

_SMALLEST = math.ulp(0.0)
_TOO_SMALL_TO_ADD = math.ldexp(1.0, -60)
_Switch = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


def _is_exact() -> bool:
    return _SMALLEST + _SMALLEST > 0 and 1 + _TOO_SMALL_TO_ADD == 1 - _TOO_SMALL_TO_ADD


@contextmanager
def exact_floats() -> Iterator[None]:
    if _is_exact():
        yield
        return
    enter, leave = (_Switch(threads.native_function(name)) for name in ("enter_exact_floats", "leave_exact_floats"))
    pool, saved = ctypes.byref(threads.POOL), ctypes.byref(ctypes.c_int64())
    enter(pool, saved)
    try:
        yield
    finally:
        leave(pool, saved)
