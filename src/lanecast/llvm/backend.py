"""The calls into llvmlite, which is imported when first needed.

LLVM's optimiser is not run on kernels: the passes before have done its work, and it folds some carefully chosen
forms into ones that targets get wrong.
"""

import itertools
import os
import sys
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import llvmlite

from ..targets import Cpu, Target
from .codegen import binding, generate
from .text import UNCHECKED

VERSION: str = llvmlite.__version__
_LONG_TEXT = 200_000

# Held while compiling, and across a fork, so that a child never inherits LLVM in the middle of a call.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]

_OBJECTS_PER_JIT = 32
_library_numbers = itertools.count()


@cache
def this_cpu() -> Cpu:
    llvm = binding()
    return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def compile_text(text: str, target: Target, assembly: bool = False) -> bytes:
    """Only our own code for this CPU is known not to abort LLVM. All else is compiled in a child process.

    So is a long text, on which LLVM may recurse deeper than this thread's stack allows.
    """
    with lock:
        if target.digest or target.triple != this_cpu().triple or len(text) > _LONG_TEXT or UNCHECKED in text:
            from . import child

            return child.generate(text, target, assembly)
        return generate(text, target.triple, target.cpu, target.features, assembly)


@lru_cache(maxsize=1)
def _jit(_generation: int) -> Any:
    """A JIT keeps about 10 KB of each object that it has unloaded, so each serves a few and goes with the last."""
    return binding().create_lljit_compiler()


class Loaded:
    """An object in this process. Its code is unloaded when this is dropped."""

    def __init__(self, image: bytes, *symbols: str) -> None:
        with lock:
            builder = binding().JITLibraryBuilder().add_object_img(image).add_current_process()
            for symbol in symbols:
                builder.export_symbol(symbol)
            number = next(_library_numbers)
            self._jit = _jit(number // _OBJECTS_PER_JIT)
            self._tracker = builder.link(self._jit, f"lanecast{number}")
        self.addresses: dict[str, int] = {symbol: self._tracker[symbol] for symbol in symbols}

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():
            return  # A daemon thread that was compiling never lets go of the lock.
        with lock:  # Unloading is a call into LLVM too, from whichever thread collects this.
            self._tracker = None
            self._jit = None
