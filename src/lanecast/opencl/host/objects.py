"""Errors, and the objects that a client knows by their handles.

The client's references are counted as the API says. Those between objects are Python's own, so an object goes, and
its destructor callbacks run, when neither the client nor another object nor a waiting command has any.
"""

import ctypes
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, ClassVar, Self

from .. import constants as cl
from ..records import Library
from . import client

_HANDLES_AT_ONCE = 1024

library = Library.allocate()[0]  # A copy of the library's record.
lock = threading.RLock()  # It is held for moments only. The garbage collector may call the API in any of them.
_free_handles: deque[int] = deque()


class Failure(Exception):
    """Ends a call of the API with an error code. A function that creates something returns `result` all the same."""

    def __init__(self, status: int, result: int = 0) -> None:
        self.status, self.result = status, result


class Interrupted(Exception):
    """Ends a call that has succeeded, although a signal's exception stopped its command. That is the cause."""


def require(condition: object, status: int = cl.INVALID_VALUE) -> None:
    if not condition:
        raise Failure(status)


def _make_handles() -> None:
    """Handles are never freed, as the loader reads through one even after its release, or after Python has ended.

    The oldest is used first, so that a stale handle is most likely to be refused.
    """
    dispatch_table = client.read_word(library.platform)
    words = (ctypes.c_uint64 * _HANDLES_AT_ONCE)(*[dispatch_table] * _HANDLES_AT_ONCE)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(words))
    _free_handles.extend(range(ctypes.addressof(words), ctypes.addressof(words) + ctypes.sizeof(words), 8))


class Handles(dict[int, Any]):
    """The objects of one kind that the client holds. One that it has released is found while another needs it."""

    def __init__(self, invalid: int) -> None:
        self.invalid = invalid  # The error code for any other handle.
        self.released: dict[int, weakref.ref[Any]] = {}

    def __missing__(self, handle: int) -> Any:
        found = handle in self.released and self.released[handle]()
        require(found, self.invalid)
        return found


class Handled:
    """Its handle ends with the client's last reference."""

    handles: ClassVar[Handles]
    handle = 0
    references = 0

    @classmethod
    def find(cls, handle: int) -> Self:
        if isinstance(found := cls.handles[handle], cls):
            return found
        raise Failure(cls.handles.invalid)

    @classmethod
    def find_all(cls, address: int, count: int) -> list[Self]:
        return [cls.find(handle) for handle in client.read_words(address, count)]

    def publish(self) -> int:
        """Give the client its first reference, and return the handle."""
        if len(_free_handles) < _HANDLES_AT_ONCE:
            _make_handles()
        self.handle = handle = _free_handles.popleft()
        self.references, self.handles[handle] = 1, self
        return handle

    def retain(self) -> None:
        with lock:
            self.references += 1
            self.handles[self.handle] = self

    def release(self) -> None:
        with lock:
            if not self.references:
                raise Failure(self.handles.invalid)
            self.references -= 1
            if not self.references:
                self._on_last_release()
                del self.handles[self.handle]

    def _on_last_release(self) -> None:
        _free_handles.append(self.handle)


class Object(Handled):
    """Its handle lasts for as long as anything needs it."""

    destructors: tuple[tuple[int, int], ...] = ()

    def _on_last_release(self) -> None:
        self.handles.released[self.handle] = weakref.ref(self)

    def on_destruction(self, function: int, data: int) -> None:
        require(function)
        self.destructors = (function, data), *self.destructors

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.handle and not is_finalizing():
            for function, data in self.destructors:
                client.call(function, self.handle, data)
            self.handles.released.pop(self.handle, None)
            _free_handles.append(self.handle)
