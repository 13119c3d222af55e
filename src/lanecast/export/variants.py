"""Compiles a kernel twice: for the usual launch, and for any launch. The header chooses between them."""

import re
from typing import NamedTuple

from .. import pipeline
from ..llvm.cpu_kernel import Module, write_module
from ..passes.inline import Assumptions
from ..pipeline import Recipe
from ..runtime import cache
from ..runtime.compiled import compiling, written_parameters
from ..runtime.definition import Definition, Signature
from ..targets import Target


class Variant(NamedTuple):
    symbol: str
    module: Module
    unit: str


class Exported(NamedTuple):
    """The last of the `variants` assumes nothing. `written` holds the indices of parameters."""

    signature: Signature
    variants: list[Variant]
    written: set[int]
    alignment: int


def identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", lambda match: f"_u{ord(match[0]):04x}", name)


def export_kernel(definition: Definition, target: Target, recipe: Recipe) -> Exported:
    usual = recipe._replace(assumptions=Assumptions(disjoint=True, small=True))
    variants, written = [], set[int]()
    for kind, settings in (("usual", usual), ("any", recipe._replace(assumptions=Assumptions(), alignment=1))):
        with compiling():
            stages = dict(pipeline.stages(definition.build(), target, settings))
            legal = stages["legalise"]
            # A header links only with the object that was made from the same code.
            mark = cache.digest(pipeline.write_module(legal, target, settings).text, target.cpu, target.features)
            symbol = f"lc_{kind}_{mark[:8]}_{identifier(definition.signature.name)}"
            variants.append(Variant(symbol, write_module(legal, target, settings.alignment, symbol), legal.unit))
            written.update(written_parameters(stages["optimise"]))
    # A slice must mean the same to both.
    alike = [variant for variant in variants if variant.unit == variants[-1].unit]
    return Exported(definition.signature, alike, written, recipe.alignment)
