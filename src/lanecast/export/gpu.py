"""Ahead-of-time output for a GPU: one module with all of a file's kernels, as its driver loads it."""

from collections.abc import Sequence

from ..diagnostics import TargetError
from ..llvm import backend, linker
from ..llvm.text import joined
from ..targets import Target


def export_for_gpu(modules: Sequence[str], target: Target, form: str) -> bytes:
    """`modules` are the kernels in LLVM's text. `form` is `llvm`, `asm`, `obj` or `header`."""
    assert target.gpu
    text, loads_objects = joined(modules), target.gpu.image == "object"
    if form == "llvm":
        return text.encode()
    if form == "asm":
        return backend.compile_text(text, target, assembly=True)
    if form == "obj" and loads_objects:
        return linker.link([backend.compile_text(text, target)], "-shared", "--no-undefined")
    loaded = "obj" if loads_objects else "asm"
    raise TargetError(f"there is no --emit {form} for '{target.name}': its driver loads what --emit {loaded} gives")
