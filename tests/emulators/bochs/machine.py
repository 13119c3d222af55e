"""A PC in Bochs that runs one small program after another, with `monitor.s` as its firmware.

Its disk is an image of the arena: a page of `Control`, a page directory, the program, and whatever else it needs.
The program sees the arena at `USER`, but only the pages that the directory gives it.

Between programs Bochs waits in its debugger, which reads a pipe and quits when that is closed. Each program has a
limit of instructions. So Bochs ends soon after this process, however that ends.
"""

import ctypes
import mmap
import os
import platform
import re
import shutil
import subprocess
import tempfile
import weakref
from functools import cache
from pathlib import Path

import numpy as np

from lanecast.llvm import abi, linker

ASSEMBLER = "clang-22"
PAGE, ARENA_BYTES = 4096, 504 << 20  # The disk has 1,024 cylinders.
ARENA, USER = 16 << 20, 1 << 30
DIRECTORY, PROGRAM = PAGE, 2 * PAGE
RETURNED, TIMED_OUT = 32, 33  # Interrupt vectors

_STOPPED = b"Magic breakpoint"
_SETTINGS = """
cpu: model={model}, ips=4000000, reset_on_triple_fault=0
memory: guest=1024, host=1024
romimage: file=rom
vgaromimage: file=blank
display_library: term, options=hideIPS
plugin_ctrl: speaker=0, serial=0, parallel=0, gameport=0
sound: driver=dummy
keyboard: serial_delay=1000000
pci: enabled=1, chipset=i440fx
ata0-master: type=disk, path=disk, mode=flat, cylinders=1024, heads=16, spt=63
magic_break: enabled=1
panic: action=fatal
info: action=ignore
"""


class Control(ctypes.Structure):
    """The first five are for the monitor, which fills in the rest. `call` is the program's argument."""

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            *("load_end", "store_begin", "most_instructions", "stack_pointer", "call"),
            *("vector", "instruction", "address"),
        )
    )


@cache
def obstacle():
    """Return why Bochs cannot be used, if it cannot. Version 2.7 gets conversions to half and of unsigned wrong."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "Bochs is used only on x86-64 Linux"
    said = subprocess.run("bochs --help", shell=True, stdin=subprocess.DEVNULL, capture_output=True)
    version = re.search(rb"Bochs x86 Emulator (\d+)", said.stdout + said.stderr)
    if not version or int(version[1]) < 3:
        return "Bochs 3 is not installed; see tools/install_bochs.sh"
    return f"{ASSEMBLER} is not installed" if not shutil.which(ASSEMBLER) else None if linker.find() else linker.MISSING


@cache
def assemble(text):
    """The text may use this module's numbers, and the offsets of `Control` in capitals."""
    numbers = {name.upper(): getattr(Control, name).offset for name, _ in Control._fields_}
    numbers |= {"ARENA": ARENA, "DIRECTORY": DIRECTORY, "PROGRAM": USER + PROGRAM, "POLL_WORD": abi.POLL_WORD}
    numbers |= {"RETURNED": RETURNED, "TIMED_OUT": TIMED_OUT}
    text = "".join(f".set {name}, {number}; " for name, number in numbers.items()) + text
    command = [ASSEMBLER, "--target=x86_64-linux-gnu", "-x", "assembler", "-c", "-", "-o", "-"]
    return subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout


def link(address, *objects):
    """Return the bytes that go at an address. They start with the first object's code."""
    places = "--image-base=0", f"-Ttext={address:#x}", f"--entry={address:#x}"
    return linker.link(objects, "--oformat=binary", "--omagic", *places)


@cache
def _firmware():
    return link(0x8000, assemble(Path(__file__).with_name("monitor.s").read_text()))


def _stop(process, folder):
    with process:
        process.kill()
    shutil.rmtree(folder, ignore_errors=True)


class Machine:
    def __init__(self, model):
        folder = Path(tempfile.mkdtemp(prefix="lanecast-bochs-"))
        (folder / "rom").write_bytes(_firmware())
        (folder / "blank").write_bytes(bytes(512))
        (folder / "bochsrc").write_text(_SETTINGS.format(model=model))
        with (folder / "disk").open("w+b") as disk:
            disk.truncate(ARENA_BYTES)
            self.arena = np.frombuffer(mmap.mmap(disk.fileno(), 0), np.uint8)
        self.control = Control.from_buffer(self.arena)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command, variables = ["bochs", "-q", "-debugger", "-f", "bochsrc"], os.environ | {"TERM": "dumb"}
        self.process = subprocess.Popen(command, 0, cwd=folder, env=variables, start_new_session=True, **pipes)
        self.stop = weakref.finalize(self, _stop, self.process, folder)
        self.run()
        shutil.rmtree(folder)  # Bochs has read or opened all that it needs.

    def run(self):
        """Run what the arena holds."""
        said = b""
        try:
            self.process.stdin.write(b"continue\n")
            while _STOPPED not in said:
                if not (more := self.process.stdout.read(PAGE)):
                    raise ChildProcessError(f"Bochs ended:\n{said[-800:].decode(errors='replace')}")
                said += more
        except BaseException:
            self.stop()
            raise

    def disown(self):
        """In a forked child, leave the machine to the parent."""
        self.stop.detach()
        self.process.stdin.close()
        self.process.stdout.close()
        self.process.returncode = 0
