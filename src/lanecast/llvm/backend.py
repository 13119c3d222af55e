"""The calls into llvmlite, which is imported when first needed.

LLVM's optimiser is not run on kernels: the passes before have done its work, and it folds some carefully chosen
forms into ones that targets get wrong.
"""

import itertools
import os
import threading
from functools import cache
from typing import Any

import llvmlite

from ..targets import Cpu, Target

VERSION: str = llvmlite.__version__

# Held while compiling, and across a fork, so that a child never inherits LLVM in the middle of a call.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]

_library_numbers = itertools.count()


@cache
def _binding() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@cache
def this_cpu() -> Cpu:
    llvm = _binding()
    return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


@cache
def _machine(triple: str, cpu: str, features: str) -> Any:
    return (
        _binding()
        .Target.from_triple(triple)
        .create_target_machine(cpu, features, opt=3, reloc="pic", codemodel="small")
    )


def compile_text(text: str, target: Target, assembly: bool = False) -> bytes:
    with lock:
        llvm, machine = _binding(), _machine(target.triple, target.cpu, target.features)
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.data_layout = str(machine.target_data)
            module.verify()
            return bytes(machine.emit_assembly(module).encode() if assembly else machine.emit_object(module))


@cache
def _jit() -> Any:
    return _binding().create_lljit_compiler()


class Loaded:
    """An object in this process. Its code is unloaded when this is dropped."""

    def __init__(self, image: bytes, *symbols: str) -> None:
        with lock:
            builder = _binding().JITLibraryBuilder().add_object_img(image).add_current_process()
            for symbol in symbols:
                builder.export_symbol(symbol)
            self._tracker = builder.link(_jit(), f"lanecast{next(_library_numbers)}")
        self.addresses: dict[str, int] = {symbol: self._tracker[symbol] for symbol in symbols}
