"""The calls into llvmlite, which is imported when first needed.

LLVM's optimiser is not run on kernels: the passes before have done its work, and it folds some carefully chosen
forms into ones that targets get wrong.
"""

import itertools
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import llvmlite

from ..diagnostics import TargetError
from ..lazy import lock as lock
from ..targets import Cpu, Target
from .codegen import ELF_ON_WINDOWS, binding, generate
from .text import UNCHECKED

VERSION: str = llvmlite.__version__
_LONG_TEXT = 200_000
_OBJECTS_PER_JIT = 32
_library_numbers = itertools.count()
_is_retired = False
_abandoned: list[object] = []


def retire() -> None:
    """Keep out of LLVM from now on. A process that ends with Python still running destroys LLVM's globals."""
    global _is_retired
    with lock:
        _is_retired = True


def _check_not_retired() -> None:
    if _is_retired:
        raise TargetError("a kernel cannot be compiled while the process exits")


@cache
def this_cpu() -> Cpu:
    with lock:
        llvm = binding()
        return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def _has_jit_link(triple: str) -> bool:
    """JITLink loads an object in one piece. llvmlite leaves it out on Windows."""
    return "-windows" not in triple


def loadable(target: Target) -> Target:
    """Return the target to compile for, if the object is to be `Loaded` in this process.

    The older loader maps each section apart, so a large array can come between the code and its constants. It needs
    code that reaches any address.
    """
    return target if _has_jit_link(target.triple) else replace(target, triple=target.triple + ELF_ON_WINDOWS)


def compile_text(text: str, target: Target, assembly: bool = False) -> bytes:
    """Only our own code for this CPU is known not to abort LLVM. All else is compiled in a child process.

    So is a long text, on which LLVM may recurse deeper than this thread's stack allows.
    """
    with lock:
        _check_not_retired()
        is_foreign = target.triple.removesuffix(ELF_ON_WINDOWS) != this_cpu().triple
        if target.digest or is_foreign or len(text) > _LONG_TEXT or UNCHECKED in text:
            from . import child

            return child.generate(text, target, assembly)
        return generate(text, target.triple, target.cpu, target.features, assembly)


@lru_cache(maxsize=1)
def _jit(_generation: int) -> Any:
    """A JIT keeps about 10 KB of each object that it has unloaded, so each serves a few and goes with the last."""
    return binding().create_lljit_compiler(use_jit_link=_has_jit_link(this_cpu().triple))


class Loaded:
    """An object in this process. Its code is unloaded when this is dropped."""

    def __init__(self, image: bytes, *symbols: str) -> None:
        with lock:
            _check_not_retired()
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
        if _is_retired:
            return _abandoned.append(vars(self))
        with lock:  # Unloading is a call into LLVM too, from whichever thread collects this.
            self._tracker = None
            self._jit = None
