"""The platform's shared library, which is made on the user's machine with no C compiler and no linker."""

from ...llvm import backend
from ...targets import BUILT_IN
from .. import constants as cl
from . import elf
from .installed_python import InstalledPython
from .module import write_module

NAME = "liblanecast-opencl.so"
BASELINES = {"x86_64": BUILT_IN["sse4"], "aarch64": BUILT_IN["neon"]}
_NEEDED = ("libc.so.6", "libdl.so.2", "libpthread.so.0")  # The last two are part of the first since glibc 2.34.

__all__ = ["BASELINES", "NAME", "InstalledPython", "make_library"]


def make_library(architecture: str, python: InstalledPython, device_type: int = cl.DEVICE_TYPE_CPU) -> bytes:
    text = write_module(NAME, python, device_type)
    return elf.link(backend.compile_text(text, BASELINES[architecture]), NAME, _NEEDED)
