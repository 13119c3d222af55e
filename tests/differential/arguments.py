"""The data of a case, laid out so that an access outside a buffer is seen."""

import ctypes
import math
import mmap
import zlib
from dataclasses import replace
from functools import cache

import numpy as np

import lanecast as lc

_GUARD, _GUARD_BYTES = 0xA5, 256
_FLOATS = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 0.5, 1.5, 2.5, -0.5, 255.5, 32767.5, 2.0**31, -(2.0**31), 2.0**63]


def _extents(argument):
    """Return the shape of the memory that holds an argument, with the lanes last."""
    if not argument.shape:
        return [argument.count, argument.type.stored_lanes]
    steps = argument.steps or [1] * len(argument.shape)
    spans = [max((extent - 1) * abs(step) + 1, 0) for extent, step in zip(argument.shape, steps, strict=True)]
    return [*spans[:: -1 if argument.is_transposed else 1], argument.type.stored_lanes]


def _shaped(argument, flat):
    array, rank = flat.reshape(_extents(argument)), len(argument.shape)
    array = array.transpose(*reversed(range(rank)), rank) if argument.is_transposed else array
    array = array[tuple(slice(None, None, step) for step in argument.steps or ())]
    array = array if argument.type.lanes > 1 else array[..., 0]
    return lc.image(array, **argument.image) if argument.image else array


def _values(case, argument):
    type, random = argument.type, np.random.default_rng([case.seed, zlib.crc32(argument.name.encode())])
    dtype, count = np.dtype(type.dtype), math.prod(_extents(argument)) if argument.space else type.lanes
    if type.name == "bf16":
        return (_values(case, replace(argument, type=type._replace(name="f32"))).view("u4") >> 16).astype(dtype)
    if type.is_float:
        usual, edges = random.normal(0, random.choice([1, 100, 1e5]), count), random.choice(_FLOATS, count)
        with np.errstate(over="ignore"):
            return np.where(random.random(count) < random.choice([0, 0.2]), edges, usual).astype(dtype)
    usual = random.integers(type.min, type.max, count, dtype, endpoint=True)
    if random.random() < 0.4:
        usual >>= random.integers(0, type.bits, count).astype(dtype)
    edges = np.array(
        [0, 1, min(2, type.max), type.min, type.min, type.min + 1, type.max, type.max - 1, type.max // 2 + 1], dtype
    )
    return np.where(random.random(count) < 0.25, random.choice(edges, count), usual)


@cache
def _arena(_slot, pages):
    """Return bytes that lie between two pages which nothing may touch."""
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in (0, pages + 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert not ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0)
    return memory[mmap.PAGESIZE : -mmap.PAGESIZE]


def _bits(type, array):
    """Return a copy, with one NaN for all."""
    if type.name == "bf16":
        return np.where(array & 0x7FFF > 0x7F80, 0x7FC0, array)
    return (np.where(np.isnan(array), np.nan, array) if type.is_float else array.copy()).view(f"u{array.itemsize}")


class Arguments:
    """One end of each buffer meets a forbidden page, and the other guard bytes. Only one of these is live at a time."""

    def __init__(self, case):
        self.case = case
        self.data = {a.name: _values(case, a) for a in case.arguments if a.value is None and a.space != "local"}
        self.values, self.buffers, self.guards = [], {}, []

    def afresh(self):
        """Return the values for a launch."""
        self.buffers, self.guards = {}, []
        self.values = [self._value(slot, argument) for slot, argument in enumerate(self.case.arguments)]
        return self.values

    def _value(self, slot, argument):
        if argument.space == "local":
            return lc.local(argument.count * argument.type.size)
        if argument.alias in self.buffers:
            return self.buffers[argument.alias][1][argument.skip * argument.type.stored_lanes :]
        if argument.space:
            flat = self._place(slot, self.data[argument.name])
            self.buffers[argument.name] = argument.type, flat
            return _shaped(argument, flat) if argument.shape else flat
        if argument.value is not None:
            return lc.sampler(**argument.value) if isinstance(argument.value, dict) else argument.value
        lanes = self.data[argument.name]
        return list(lanes) if argument.type.lanes > 1 else lanes[0]

    def _place(self, slot, data):
        size, skew = data.nbytes, self.case.is_misaligned * (1 + slot % 3)
        arena = _arena(slot, 1 << ((size + skew + _GUARD_BYTES) // mmap.PAGESIZE).bit_length())
        start = len(arena) - size - skew if (self.case.seed + slot) % 4 else skew
        around = arena[max(start - _GUARD_BYTES, 0) : start], arena[start + size : start + size + _GUARD_BYTES]
        for guard in around:
            guard[:] = _GUARD
        self.guards += around
        arena[start : start + size] = data.view(np.uint8)
        return arena[start : start + size].view(data.dtype)

    def results(self):
        return {name: _bits(*buffer) for name, buffer in self.buffers.items()}

    def false_claims(self, results):
        """Return the buffers of `claims.py` that a launch has changed."""
        return [name for name in results if name.startswith("claims") and (results[name] != self.data[name]).any()]

    def has_strayed(self):
        return any(guard.tobytes().count(_GUARD) < len(guard) for guard in self.guards)
