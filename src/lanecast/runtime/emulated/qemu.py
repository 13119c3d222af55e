"""Links objects into a program, and runs it under qemu-user on a copy of the arguments."""

import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...diagnostics import TargetError
from ...ir import Grid
from ...llvm import abi, backend, helpers, linker, start
from ...targets import Target
from ...targets.architectures import ARCHITECTURES, architecture_of
from ..core import cache
from ..core.arguments import Bytes, Plain
from ..core.extents import extents_of

_STATUS_WORDS = 16


def obstacle(target: Target) -> str | None:
    """Return why a target cannot run under qemu here, if it cannot."""
    architecture = architecture_of(target)
    if not architecture:
        return f"only {', '.join(ARCHITECTURES)} run under qemu, not {target.triple}"
    if sys.platform != "linux":
        return "qemu-user runs only on Linux"
    if not shutil.which(architecture.emulator):
        remedy = "install it (on Debian or Ubuntu: apt-get install qemu-user)"
        return f"{architecture.emulator} is not on the PATH; {remedy}"
    return None if linker.find() else linker.MISSING


def _cached(key: object, make: Callable[[], bytes]) -> bytes:
    if not (image := cache.read(key)):
        cache.write(key, image := make())
    return bytes(image)


def link(objects: Sequence[bytes], target: Target) -> bytes:
    """Return a program that calls the entry that the objects define."""
    architecture = architecture_of(target)
    assert architecture

    def make() -> bytes:
        text, symbols = start.write_start(target, architecture), helpers.called(b"".join(objects), target)
        opening = _cached(("start", target.fingerprint), lambda: backend.compile_text(text, target))
        library = _cached(("helpers", target.fingerprint, sorted(symbols)), lambda: helpers.library(symbols, target))
        return linker.link([opening, *objects, library], "-static")

    return _cached(("linked", target.fingerprint, objects), make)


def _lay_out(arrays: dict[int, Bytes], end: int, keep_distances: bool) -> tuple[dict[int, int], int]:
    """Give each array a place after `end`, and return the new end. Overlaps and alignments stay as they are here."""
    places, shift, reach = {}, 0, -1
    for index, (low, high) in sorted(extents_of(arrays, keep_distances).items(), key=lambda item: item[1]):
        if low >= reach:
            shift = abi.aligned(end) + low % abi.SCRATCH_ALIGNMENT - low
        places[index], reach = arrays[index].ctypes.data + shift, max(reach, high)
        end = reach + shift
    return places, end


class Arena:
    """The memory of one launch, as `start` describes it: control words, status, relocations, block, arrays, scratch."""

    def __init__(
        self, grid: Grid, count: int, arguments: Sequence[Plain], scratch_bytes: int, keep_distances: bool = False
    ) -> None:
        self.arrays = {index: array for index, array in enumerate(arguments) if isinstance(array, np.ndarray)}
        self.status = 8 * len(start.CONTROL)
        relocations = self.status + 8 * _STATUS_WORDS
        block = relocations + 8 * len(self.arrays)
        words = abi.first_words(len(x) if isinstance(x, bytes) else None for x in arguments)[-1]
        self.places, end = _lay_out(self.arrays, block + 8 * words, keep_distances)
        data, slots, local_bytes = bytearray(_pack(*abi.header(grid))), [], 0
        for index, argument in enumerate(arguments):
            if isinstance(argument, bytes):
                data += argument.ljust(8 * abi.words(len(argument)), b"\0")
            elif isinstance(argument, int):
                data += _pack(local_bytes, argument)
                local_bytes += abi.aligned(argument)
            else:
                slots.append(block + len(data))
                data += _pack(self.places[index], argument.size)
        self.size = abi.aligned(end) + scratch_bytes + local_bytes
        control = _pack(self.size, 0, count, block, abi.aligned(end), self.status, relocations, block)
        self.head = control.ljust(relocations, b"\0") + _pack(*slots) + data

    def write(self, file: BinaryIO, written: Collection[int]) -> dict[int, Bytes]:
        """Return copies of the arrays that the kernel may write."""
        before = {index: self.arrays[index].copy() for index in written if index in self.arrays}
        file.write(self.head)
        for index, array in (self.arrays | before).items():
            file.seek(self.places[index])
            file.write(array.data)
        file.truncate(self.size)
        file.flush()
        return before

    def read(self, file: BinaryIO, before: dict[int, Bytes]) -> tuple[int, ...] | None:
        """Return the words of a fault, if there was one."""
        for index, old in before.items():
            file.seek(self.places[index])
            new = np.frombuffer(file.read(old.size), np.uint8)
            # Bytes that the kernel left alone may belong to another thread's launch.
            np.copyto(self.arrays[index], new, where=new != old)
        file.seek(0)
        words = struct.unpack(f"<{len(start.CONTROL) + abi.FAULT_WORDS}q", file.read(self.status + 8 * abi.FAULT_WORDS))
        return words[len(start.CONTROL) :] if words[start.CONTROL.index("outcome")] == abi.FAULTED else None


def _pack(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}q", *words)


def too_large(arena: Arena, target: Target) -> TargetError:
    return TargetError(f"the launch needs {arena.size:,} bytes, which '{target.name}' cannot map: split it")


def run(
    program: bytes, target: Target, arena: Arena, written: Collection[int], options: Sequence[str] = ()
) -> tuple[int, ...] | None:
    """Run a launch, with `options` for qemu. Return the words of a fault, if there was one."""
    architecture = architecture_of(target)
    assert architecture
    if arena.size >> target.pointer_bits - 1:
        raise too_large(arena, target)
    try:
        with tempfile.TemporaryDirectory(prefix="lanecast-") as folder:
            executable, memory = Path(folder, "kernel"), Path(folder, "arena")
            executable.write_bytes(program)
            executable.chmod(0o700)
            with memory.open("wb") as file:
                before = arena.write(file, written)
            with memory.open("r+b") as shared:
                # Without an environment, no QEMU_ variable changes the machine.
                emulator = Path(shutil.which(architecture.emulator) or architecture.emulator).absolute()
                command = [str(emulator), *["-cpu", target.qemu_cpu] * bool(target.qemu_cpu), *options, str(executable)]
                done = subprocess.run(command, stdin=shared, capture_output=True, cwd=folder, env={})
                if not done.returncode:
                    return arena.read(shared, before)
    except OSError as problem:
        raise TargetError(f"cannot run '{target.name}' under {architecture.emulator}: {problem}") from None
    if done.returncode == start.NO_MEMORY:
        raise too_large(arena, target)
    cause = signal.strsignal(-done.returncode) if done.returncode < 0 else f"status {done.returncode}"
    said = done.stderr.decode(errors="replace")
    raise TargetError(
        f"the kernel died under {architecture.emulator} ({cause}); the arrays are unchanged\n{said}".strip()
    )
