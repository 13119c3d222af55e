"""Links objects into a program, and runs it under qemu on a copy of the arguments."""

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

from ...diagnostics import TargetError, limits
from ...ir import Grid
from ...llvm import abi, backend, board, helpers, linker, start
from ...targets import Target
from ...targets.architectures import ARCHITECTURES, Board, architecture_of
from ..core import cache
from ..core.arguments import Bytes, Plain
from ..core.extents import extents_of, is_null

_STATUS_WORDS = 16
_TIED_TO_PARENT = ("setpriv", "--pdeathsig", "KILL")  # A Linux program asks for that itself.


def obstacle(target: Target) -> str | None:
    """Return why a target cannot run under qemu here, if it cannot."""
    architecture = architecture_of(target)
    if not architecture:
        return f"only {', '.join(ARCHITECTURES)} run under qemu, not {target.triple}"
    if sys.platform != "linux":
        return "kernels run under qemu only on Linux"
    packages = {architecture.emulator: "qemu-user"}
    if isinstance(architecture, Board):
        packages = {architecture.emulator: architecture.emulator, _TIED_TO_PARENT[0]: "util-linux"}
    for program, package in packages.items():
        if not shutil.which(program):
            return f"{program} is not on the PATH; install it (on Debian or Ubuntu: apt-get install {package})"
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
        if isinstance(architecture, Board):
            text, scripts = board.write_start(target, architecture), [board.linker_script(architecture)]
        else:
            text, scripts = start.write_start(target, architecture), []
        symbols = helpers.called(b"".join(objects), target)
        opening = _cached(("start", target.fingerprint), lambda: backend.compile_text(text, target))
        library = _cached(("helpers", target.fingerprint, sorted(symbols)), lambda: helpers.library(symbols, target))
        return linker.link([opening, *objects, library, *scripts], "-static")

    return _cached(("linked", target.fingerprint, objects), make)


def _lay_out(arrays: dict[int, Bytes], end: int, farthest: int) -> tuple[dict[int, int], int]:
    """Give each array a place after `end`, and return the new end. Overlaps and alignments stay as they are here."""
    places, shift, reach = {}, 0, -1
    for index, (low, high) in sorted(extents_of(arrays, bool(farthest), farthest).items(), key=lambda item: item[1]):
        if low >= reach:
            shift = abi.aligned(end) + low % abi.SCRATCH_ALIGNMENT - low
        places[index], reach = arrays[index].ctypes.data + shift, max(reach, high)
        end = reach + shift
    return places, end


class Arena:
    """The memory of one launch, as `start` describes it: control words, status, relocations, block, arrays, scratch.

    Arrays keep their distances if `farthest` is not zero. See `extents_of`.
    """

    def __init__(
        self, grid: Grid, count: int, arguments: Sequence[Plain], scratch_bytes: int, farthest: int = 0
    ) -> None:
        self.arrays = {index: x for index, x in enumerate(arguments) if isinstance(x, np.ndarray) and not is_null(x)}
        self.status = 8 * len(start.CONTROL)
        relocations = self.status + 8 * _STATUS_WORDS
        block = relocations + 8 * len(self.arrays)
        words = abi.first_words(len(x) if isinstance(x, bytes) else None for x in arguments)[-1]
        self.places, end = _lay_out(self.arrays, block + 8 * words, farthest)
        data, slots, local_bytes = bytearray(_pack(*abi.header(grid))), [], 0
        for index, argument in enumerate(arguments):
            if isinstance(argument, bytes):
                data += argument.ljust(8 * abi.words(len(argument)), b"\0")
            elif isinstance(argument, int):
                data += _pack(local_bytes, argument)
                local_bytes += abi.aligned(argument)
            elif index not in self.arrays:
                data += _pack(0, 0)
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
        return _words(file, self.status, abi.FAULT_WORDS) if self.outcome(file) == abi.FAULTED else None

    def outcome(self, file: BinaryIO) -> int:
        return _words(file, 8 * start.CONTROL.index("outcome"), 1)[0]


def _words(file: BinaryIO, place: int, count: int) -> tuple[int, ...]:
    file.seek(place)
    return struct.unpack(f"<{count}q", file.read(8 * count))


def _pack(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}q", *words)


def too_large(arena: Arena, target: Target) -> TargetError:
    return TargetError(f"the launch needs {arena.size:,} bytes, which '{target.name}' cannot map: split it")


def _found(program: str) -> str:
    return str(Path(shutil.which(program) or program).absolute())


def _board_options(bare: Board) -> list[str]:
    """The board's memory is the arena's file, and it has no other way to reach this machine."""
    memory = f"memory-backend-file,id=arena,mem-path=arena,share=on,size={bare.memory_bytes}"
    machine = ["-M", f"{bare.machine},memory-backend=arena", "-object", memory, "-accel", "tcg,tb-size=32"]
    return [*machine, "-no-user-config", "-nodefaults", "-display", "none", "-no-reboot", "-kernel"]


def run(
    program: bytes, target: Target, arena: Arena, written: Collection[int], options: Sequence[str] = ()
) -> tuple[int, ...] | None:
    """Run a launch, with `options` for qemu. Return the words of a fault, if there was one."""
    architecture = architecture_of(target)
    assert architecture
    bare = architecture if isinstance(architecture, Board) else None
    most = bare.code - bare.memory if bare else 1 << target.pointer_bits - 1
    if arena.size >= (limits.MICROCONTROLLER_BYTES if target.is_microcontroller else most):
        raise too_large(arena, target)
    try:
        with tempfile.TemporaryDirectory(prefix="lanecast-") as folder:
            executable, memory = Path(folder, "kernel"), Path(folder, "arena")
            executable.write_bytes(program)
            executable.chmod(0o700)
            with memory.open("wb") as file:
                before = arena.write(file, written)
            with memory.open("r+b") as shared:
                command = [_found(architecture.emulator), *options]
                if bare:
                    shared.truncate(bare.memory_bytes)  # The file stays sparse.
                    command = [_found(_TIED_TO_PARENT[0]), *_TIED_TO_PARENT[1:], *command, *_board_options(bare)]
                elif target.qemu_cpu:
                    command += ["-cpu", target.qemu_cpu]
                # Without an environment, no QEMU_ variable changes the machine.
                done = subprocess.run([*command, "kernel"], stdin=shared, capture_output=True, cwd=folder, env={})
                if not done.returncode and arena.outcome(shared) != board.CRASHED:
                    return arena.read(shared, before)
    except OSError as problem:
        raise TargetError(f"cannot run '{target.name}' under {architecture.emulator}: {problem}") from None
    if done.returncode == start.NO_MEMORY:
        raise too_large(arena, target)
    cause = signal.strsignal(-done.returncode) if done.returncode < 0 else f"status {done.returncode}"
    cause = cause if done.returncode else "a fault exception"
    said = done.stderr.decode(errors="replace")
    raise TargetError(
        f"the kernel died under {architecture.emulator} ({cause}); the arrays are unchanged\n{said}".strip()
    )
