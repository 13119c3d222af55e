"""The vocabulary of native code, in which every value is a 64-bit word. `translate` gives it meaning.

A class that derives from `Record` names consecutive words. A variable annotated with it holds their address.
Reads of fields acquire and writes release. A function whose body is only a docstring is a primitive if it is
defined here, and else a C function. A string literal is the address of its bytes, which end in zero.
"""

import ctypes
from functools import cache
from typing import Any, Self

Int32 = int  # A C function's `int`.
Double = int  # A C function's `double`, as its bits.


class Record:
    @classmethod
    def field_names(cls) -> list[str]:
        return list(cls.__annotations__)

    @classmethod
    def allocate(cls, count: int = 1) -> Any:
        """Return an array of zeroed records that Python can fill in."""
        return (cls._structure() * count)()

    @classmethod
    def view(cls, address: int, count: int = 1) -> Any:
        """Return the array of records at an address, for Python to read and write."""
        return (cls._structure() * count).from_address(address)

    @classmethod
    @cache
    def _structure(cls) -> Any:
        fields = [(name, ctypes.c_int64) for name in cls.field_names()]
        return type(cls.__name__, (ctypes.Structure,), {"_fields_": fields})

    @classmethod
    def at(cls, address: int, index: int = 0) -> Self:
        """The record with that index in an array."""


def packed_address(records: Any) -> bytes:
    """Return the address of some records as `address_in` reads it. An `int` would take a call of CPython."""
    return bytes(ctypes.c_void_p(ctypes.addressof(records)))


def stack(words: int) -> int:
    """The address of that many words, a constant, in this call's frame."""


def address(thing: object) -> int:
    """The address of a record, of one of its fields, or of a function."""


def peek(address: int) -> int:
    """A word in memory."""


def peek_byte(address: int) -> int:
    """An unsigned byte in memory."""


def poke(address: int, word: int) -> None:
    """Write a word."""


def atomic_add(address: int, amount: int) -> int:
    """Add to a word, and return what it was."""


def compare_and_swap(address: int, expected: int, word: int) -> int:
    """Write a word if it is as expected, and return whether it was."""


def call_pointer(function: int, *arguments: object) -> int:
    """Call a C function that takes integers or pointers, and returns an `int`."""


def call_for_object(function: int, *arguments: object) -> int:
    """Call a C function that takes integers or pointers, and returns a pointer."""


def to_single(double: int) -> int:
    """The bits of the float nearest to a double."""


def pause() -> None:
    """Tell the CPU that this thread is spinning."""


def save_float_mode(address: int) -> None:
    """Write the thread's rounding and denormal modes to a word."""


def load_float_mode(address: int) -> None:
    """Set the thread's rounding and denormal modes from a word."""
