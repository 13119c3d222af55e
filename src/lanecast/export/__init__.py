"""Ahead-of-time output: an object that needs no library, and a C header that launches the kernels in it.

For WebAssembly, the object can also be linked into a module, which has a loader in JavaScript.
"""

from collections.abc import Sequence

from ..diagnostics import ArgumentValueError
from ..llvm import helpers, linker
from ..llvm.text import joined
from ..targets import Target
from .header import write_header
from .javascript import write_loader
from .variants import Exported, identifier


class Export:
    def __init__(self, kernels: Sequence[Exported], target: Target) -> None:
        _require_distinct([kernel.signature.name for kernel in kernels])
        self.kernels, self.target = kernels, target

    def object(self) -> bytes:
        texts = [variant.module.text for kernel in self.kernels for variant in kernel.variants]
        return helpers.compile_whole(joined(texts), self.target)

    def header(self) -> str:
        return write_header(self.kernels)

    def webassembly(self) -> bytes:
        symbols = [variant.symbol for kernel in self.kernels for variant in kernel.variants]
        return linker.link_wasm([self.object()], symbols)

    def loader(self) -> str:
        return write_loader(self.kernels)


def _require_distinct(names: Sequence[str]) -> None:
    owners: dict[str, str] = {}
    for name in names:
        if (in_c := identifier(name)) in owners:
            raise ArgumentValueError(f"the kernels '{owners[in_c]}' and '{name}' are both '{in_c}' in C; rename one")
        owners[in_c] = name
