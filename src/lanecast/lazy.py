"""Work that is put off until first use, in ways that are safe with threads and forks."""

import importlib
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# Held while compiling and while importing a module late. A fork waits for it, so that a child never inherits LLVM in
# the middle of a call, or a module that another thread has half imported.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]


def ml_dtype(name: str) -> Any:
    """Return a scalar type of ml_dtypes, which most programs never need to load."""
    with lock:
        return getattr(importlib.import_module("ml_dtypes"), name)


class cached_property(Generic[T]):
    """Like the standard one without its lock, which in Python 3.11 is shared by all instances.

    That lock deadlocks with the compiler's, and stays held in a forked child. In a race, the first value wins.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.name = compute, compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, _owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = instance.__dict__.setdefault(self.name, self.compute(instance))
        return value
