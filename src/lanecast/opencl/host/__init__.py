"""OpenCL's host API. Each module has one kind of object, and the API's functions for it under their own names."""

import ctypes
import hashlib

from ..records import Entry, Library
from . import absent, buffers, contexts, events, images, kernels, launches, programs, queues, samplers, transfers
from .entries import ENTRIES, Implementation
from .objects import library

__all__ = [
    "ENTRIES",
    "INTERFACE",
    "Implementation",
    "absent",
    "buffers",
    "connect",
    "contexts",
    "events",
    "images",
    "kernels",
    "launches",
    "programs",
    "queues",
    "samplers",
    "transfers",
]

# All that the library and this package must agree on.
_CALLS = [(name, entry.word_count, entry.without_python) for name, entry in ENTRIES.items()]
INTERFACE = hashlib.sha256(repr([Library.field_names(), Entry.field_names(), _CALLS]).encode()).hexdigest()


def connect(address: int, interface: str) -> int:
    """Give the `Library` at an address its functions, and return 0."""
    if interface != INTERFACE:
        raise ImportError("its library was made by another version of lanecast; run `lanecast opencl install` again")
    ctypes.memmove(ctypes.byref(library), address, ctypes.sizeof(library))
    for row, entry in zip(Entry.view(library.entries, len(ENTRIES)), ENTRIES.values(), strict=True):
        row.function = id(entry.call)
    return 0
