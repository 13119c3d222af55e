"""The client's memory and functions, which the API names by their addresses."""

import ctypes
import struct
import sys
from functools import cache
from typing import Any

import numpy as np

from ...runtime.core.arguments import Bytes

# Slices of one view of all memory are several times quicker than anything that ctypes makes for each address.
MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(0)).cast("B")
_WORD, _INT = struct.Struct("Q"), struct.Struct("i")


def read(address: int, size: int) -> bytes:
    return MEMORY[address : address + size].tobytes()


def read_word(address: int) -> int:
    word: int = _WORD.unpack_from(MEMORY, address)[0]
    return word


def read_words(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack_from(f"{count}Q", MEMORY, address)


def read_string(address: int, size: int = 0) -> bytes:
    """Without a size, the string ends at a zero."""
    return ctypes.string_at(address, size or -1)


def read_text(address: int) -> str:
    return read_string(address).decode(errors="surrogateescape") if address else ""


def read_properties(address: int) -> list[int]:
    """Return names and values in turn, with the zero that ends them; or nothing, for a null pointer."""
    count = 0
    while address and read_word(address + 8 * count):
        count += 2
    return list(read_words(address, count + 1)) if address else []


def array(address: int, size: int) -> Bytes:
    return np.frombuffer(MEMORY[address : address + size], np.uint8)


def write(address: int, data: bytes) -> None:
    """Like the next two, this does nothing for a null pointer, which is how a client declines a result."""
    if address:
        MEMORY[address : address + len(data)] = data


def write_word(address: int, word: int) -> None:
    if address:
        _WORD.pack_into(MEMORY, address, word)


def write_int(address: int, number: int) -> None:
    if address:
        _INT.pack_into(MEMORY, address, number)


@cache
def _function_type(count: int) -> Any:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)


def call(function: int, *arguments: int | bytes) -> None:
    """Call one of the client's callbacks, without the GIL."""
    _function_type(len(arguments))(function)(*arguments)
