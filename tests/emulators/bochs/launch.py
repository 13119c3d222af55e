"""Makes one call of a kernel's entry in Bochs, on copies of the arrays.

Each array has pages of its own, which the kernel can write only if it says that it does. One end of the array touches
a page that is not mapped, and the bytes past its other end are checked afterwards. Which end is a hash of the call.
"""

import ctypes
import math
import os
import struct
import threading
import zlib
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import lanecast as lc
from lanecast.llvm import abi

from . import errata, machine
from .machine import ARENA, PAGE, USER

MOST_INSTRUCTIONS = 2**32 - 1
_STACK_BYTES, _GAP_BYTES, _TABLE_ENTRIES = 8 << 20, 4 * PAGE, 512
_READABLE, _WRITABLE = 0b101, 0b111
_FILLER = 0xA5
_UPPER_HALVES = 0b1000100  # Of the first 16 vector registers, as XGETBV reports them
_PAGE_FAULT = 14
_CAUSES = {
    0: "a division error",
    6: "an instruction that the CPU lacks",
    13: "a misaligned or forbidden access",
    machine.TIMED_OUT: "too many instructions",
}

_machines = {}
_lock = threading.Lock()


def _forget_machines():
    while _machines:
        _machines.popitem()[1].disown()
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_machines)


class Call(NamedTuple):
    """`block` is the words that `abi` describes. `buffers` gives the word of each parameter that is an array."""

    image: bytes
    written: tuple[int, ...]
    block: list[int]
    buffers: dict[int, int]
    scratch_bytes: int
    begin: int
    end: int


class Misbehaved(Exception):
    """The code did what would crash, corrupt or slow down a real process."""


class TooLarge(lc.TargetError):
    pass


@lru_cache(maxsize=256)
def _program(image):
    caller = machine.assemble(Path(__file__).with_name("caller.s").read_text())
    return errata.avoid(machine.link(USER + machine.PROGRAM, caller, image))


def _whole_pages(size):
    return -(-size // PAGE) * PAGE


def _pack(*words):
    return np.frombuffer(struct.pack(f"<{len(words)}q", *words), np.uint8)


def _clusters(arrays):
    """Return the start, end and indices of each run of arrays that overlap."""
    clusters = []
    for start, index in sorted((array.ctypes.data, index) for index, array in arrays.items()):
        if not clusters or start >= clusters[-1][1]:
            clusters.append([start, start, []])
        clusters[-1][1] = max(clusters[-1][1], start + arrays[index].size)
        clusters[-1][2].append(index)
    return clusters


class _Layout:
    """Hands out the arena's pages, in order. Places are offsets into it."""

    def __init__(self, arena):
        self.arena, self.end, self.mapped, self.margins = arena, machine.PROGRAM, [], []

    def take(self, size, access, at_end=False, address=0):
        """A size that is a whole number of words keeps the misalignment of `address`, which atomics must notice."""
        slack = (-address if at_end else address) % math.gcd(size, 8)
        start, stop = self.end, self.end + _whole_pages(size + slack)
        place = stop - size - slack if at_end else start + slack
        if (stop + _STACK_BYTES) * 1.01 > len(self.arena):
            raise TooLarge(f"the launch needs more than the {len(self.arena) >> 20} MiB that Bochs has")
        self.arena[start:stop] = _FILLER
        self.mapped.append((start, stop, access))
        self.margins += (start, place), (place + size, stop)
        self.end = stop + _GAP_BYTES
        return place

    def put(self, data, access):
        place = self.take(len(data), access)
        self.arena[place : place + len(data)] = data
        return place

    def put_arrays(self, arrays, written, at_end):
        """Return their places. Those that are written come last."""
        places = {}
        for start, end, indices in sorted(_clusters(arrays), key=lambda cluster: not written.isdisjoint(cluster[2])):
            place = self.take(end - start, _READABLE if written.isdisjoint(indices) else _WRITABLE, at_end, start)
            for index in indices:
                places[index] = place + arrays[index].ctypes.data - start
                self.arena[places[index] :][: arrays[index].size] = arrays[index]
        return places

    def finish(self):
        """Write the page tables, and return their end and the top of the stack, which follows them."""
        count = (self.end + _STACK_BYTES) // ((_TABLE_ENTRIES - 1) * PAGE) + 1
        end = self.end + count * PAGE
        directory = self.arena[machine.DIRECTORY : machine.PROGRAM].view(np.uint64)
        entries = self.arena[self.end : end].view(np.uint64)
        directory[:], entries[:] = 0, 0
        directory[:count] = np.arange(self.end, end, PAGE) + ARENA + _WRITABLE
        for start, stop, access in [*self.mapped, (end, end + _STACK_BYTES, _WRITABLE)]:
            entries[start // PAGE : stop // PAGE] = np.arange(start, stop, PAGE) + ARENA + access
        return end, end + _STACK_BYTES


def _array(address, size):
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


def _check_return(control, places):
    if control.vector == machine.RETURNED:
        return
    cause = _CAUSES.get(control.vector, f"exception {control.vector}")
    if control.vector == _PAGE_FAULT:
        cause = f"an access to {control.address:#x}"
        for index, place in places.items():
            cause += f", byte {control.address - USER - place} of argument {index}"
    raise Misbehaved(f"{cause}, at byte {control.instruction - USER - machine.PROGRAM:#x} of the program")


def _run(pc, call):
    arena, control, layout, written = pc.arena, pc.control, _Layout(pc.arena), set(call.written)
    block = list(call.block)
    arrays = {index: _array(*block[word : word + 2]) for index, word in call.buffers.items() if block[word + 1]}
    layout.put(np.frombuffer(_program(call.image), np.uint8), _READABLE)
    at_end = zlib.crc32(repr([call.end, *map(len, arrays.values())]).encode() + call.image) & 1
    places = layout.put_arrays(arrays, written, at_end)
    before = {index: arena[places[index] :][: arrays[index].size].copy() for index in written & arrays.keys()}
    for index, word in call.buffers.items():
        block[word] = USER + places[index] if index in places else 0
    scratch = layout.take(abi.aligned(call.scratch_bytes), _WRITABLE, at_end)
    status = layout.take(8 * (abi.POLL_WORD + 1), _WRITABLE)
    words = USER + layout.put(_pack(*block), _READABLE), call.begin, call.end, USER + scratch, USER + status
    frame = layout.put(_pack(*words, 0, 0), _WRITABLE)
    control.store_begin = min(start for start, _, access in layout.mapped if access == _WRITABLE)
    control.load_end, stack = layout.finish()
    control.stack_pointer, control.call, control.most_instructions = USER + stack, USER + frame, MOST_INSTRUCTIONS
    pc.run()

    _check_return(control, places)
    outcome, in_use = struct.unpack_from("<2q", arena, frame + 8 * len(words))
    if in_use & _UPPER_HALVES:
        raise Misbehaved("a return without vzeroupper")
    if any((arena[start:stop] != _FILLER).any() for start, stop in layout.margins):
        raise Misbehaved("a store just outside an array")
    for index, old in before.items():
        new = arena[places[index] :][: old.size]
        np.copyto(arrays[index], new, where=new != old)  # The other bytes may belong to another thread's launch.
    return outcome, struct.unpack_from(f"<{abi.FAULT_WORDS}q", arena, status)


def run(model, call):
    """Return the entry's result, and the words of the status that describe a fault."""
    with _lock:
        if model not in _machines or not _machines[model].stop.alive:
            _machines[model] = machine.Machine(model)
        return _run(_machines[model], call)
