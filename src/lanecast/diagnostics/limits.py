"""The stated limits. Input past one of them is refused at once, with the code `limit`."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SOURCE_BYTES = 16 << 20  # This and the tokens count each included file as often as it is read.
SOURCE_TOKENS = 1_000_000
NESTING = 1024
TYPE_NESTING = 64
TYPE_MEMBERS = 100_000
INCLUDE_DEPTH = 64
INCLUDES = 10_000
MACRO_TOKENS = 2_000_000
ERRORS = 20
INLINED_OPERATIONS = 200_000
PRIVATE_BYTES = 16 << 20
LOCAL_BYTES = 64 << 20
CONSTANT_BYTES = 64 << 20
SCRATCH_BYTES = 1 << 30
PRINTED_BYTES = 32 << 20
SHADOWED_LOCAL_BYTES = 256 << 10  # Of each `lc.local` argument, `checks="all"` follows this much.
GROUP_ITEMS = 4096
MICROCONTROLLER_ITEMS = 1 << 24
MICROCONTROLLER_BYTES = 128 << 20
RANGE_ITEMS = 1 << 47

_FRAMES = 200_000
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    # A fork must not hold this lock while it waits for a compile, which needs it to finish.
    os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]
_users = 0
_previous = 0


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Lift Python's recursion limit, so that `NESTING` alone decides how deep a source may be.

    Long chains (sums, `else if`) are walked in loops; only true nesting recurses, and plain calls between
    Python functions take no C stack. A call through a generator, `map`, a property or `*args` does, so code that
    recurses with the source's nesting avoids those.
    """
    global _users, _previous
    with _lock:
        if not _users:
            _previous = sys.getrecursionlimit()
            sys.setrecursionlimit(max(_previous, _FRAMES))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                sys.setrecursionlimit(_previous)
