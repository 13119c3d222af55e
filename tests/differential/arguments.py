"""The data of a case, laid out so that an access outside a buffer is seen."""

import ctypes
import mmap
import zlib
from functools import cache

import numpy as np

import lanecast as lc

_GUARD, _GUARD_BYTES = 0xA5, 256
_FLOATS = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 0.5, 1.5, 2.5, -0.5, 255.5, 32767.5, 2.0**31, -(2.0**31), 2.0**63]


def _values(case, argument):
    type, random = argument.type, np.random.default_rng([case.seed, zlib.crc32(argument.name.encode())])
    dtype, count = np.dtype(type.dtype), argument.count * type.stored_lanes if argument.space else type.lanes
    if type.is_float:
        usual, edges = random.normal(0, random.choice([1, 100, 1e5]), count), random.choice(_FLOATS, count)
        with np.errstate(over="ignore"):
            return np.where(random.random(count) < random.choice([0, 0.2]), edges, usual).astype(dtype)
    usual = random.integers(type.min, type.max, count, dtype, endpoint=True)
    if random.random() < 0.4:
        usual >>= random.integers(0, type.bits, count).astype(dtype)
    edges = np.array([0, 1, 2, type.min, type.min, type.min + 1, type.max, type.max - 1, type.max // 2 + 1], dtype)
    return np.where(random.random(count) < 0.25, random.choice(edges, count), usual)


@cache
def _arena(_slot, pages):
    """Return bytes that lie between two pages which nothing may touch."""
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in (0, pages + 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert not ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0)
    return memory[mmap.PAGESIZE : -mmap.PAGESIZE]


class Arguments:
    """One end of each buffer meets a forbidden page, and the other guard bytes. Only one of these is live at a time.

    With `tail`, buffers are not cut short, and that byte fills what would have been cut.
    """

    def __init__(self, case, tail=None):
        self.case, self.values, self.buffers, self.guards, self.tails = case, [], {}, [], []
        for slot, argument in enumerate(case.arguments):
            if argument.space == "local":
                self.values.append(lc.local(argument.count * argument.type.size))
            elif argument.space:
                self.values.append(self.buffers.get(argument.alias, [None])[0] if argument.alias else None)
                if self.values[-1] is None:
                    self.values[-1] = self._place(slot, argument, tail)
            elif argument.value is not None:
                self.values.append(argument.value)
            else:
                lanes = _values(case, argument)
                self.values.append(list(lanes) if argument.type.lanes > 1 else lanes[0])

    def _place(self, slot, argument, tail):
        data = _values(self.case, argument)
        kept = (argument.count - argument.cut) * argument.type.size
        size = kept if tail is None else data.nbytes
        arena = _arena(slot, 1 << ((size + _GUARD_BYTES) // mmap.PAGESIZE).bit_length())
        if (self.case.seed + slot) % 4:
            room, guard = arena[len(arena) - size :], arena[len(arena) - size - _GUARD_BYTES : len(arena) - size]
        else:
            room, guard = arena[:size], arena[size : size + _GUARD_BYTES]
        room[:], room[kept:], guard[:] = data.view(np.uint8)[:size], tail or 0, _GUARD
        self.guards.append(guard)
        self.tails.append((room[kept:], tail))
        self.buffers[argument.name] = room.view(data.dtype), room[:kept].view(data.dtype)
        return room.view(data.dtype)

    def results(self):
        """Return a copy of every buffer as bits, with one NaN for all."""
        results = {}
        for name, (_, array) in self.buffers.items():
            array = np.where(np.isnan(array), np.nan, array) if array.dtype.kind == "f" else array.copy()
            results[name] = array.view(f"u{array.itemsize}")
        return results

    def has_strayed(self):
        return any((guard != _GUARD).any() for guard in self.guards) or any((a != b).any() for a, b in self.tails)
