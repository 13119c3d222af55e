"""The JavaScript module that launches the kernels of a `.wasm` file. It is `loader.js`, and a table that it reads."""

import json
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from ..diagnostics import ArgumentValueError, limits
from ..ir.launch import MEMBER_BITS
from ..llvm import abi
from ..passes.inline import SMALL_RANGE
from ..runtime.core.definition import Parameter
from ..runtime.core.grid import LARGEST_DEFAULT_GROUP
from .variants import UNLIKE_THE_LAUNCH, Exported, Variant

_ABI = {
    "alignment": abi.SCRATCH_ALIGNMENT,
    "statusWords": abi.POLL_WORD + 1,
    "declined": abi.DECLINED,
    "faulted": abi.FAULTED,
    "memberBits": MEMBER_BITS,
    "defaultGroup": LARGEST_DEFAULT_GROUP,
    "mostItems": limits.RANGE_ITEMS,
    "mostGroupItems": limits.GROUP_ITEMS,
    "smallRange": SMALL_RANGE,
    "unlikeTheLaunch": UNLIKE_THE_LAUNCH,
}


def write_loader(kernels: Sequence[Exported]) -> str:
    if any(kernel.signature.name == "then" for kernel in kernels):
        raise ArgumentValueError("JavaScript would take an object with a kernel named 'then' for a promise; rename it")
    code = resources.files(__package__).joinpath("loader.js").read_text(encoding="utf-8")
    table = "".join(f"  {_literal(_kernel(kernel))},\n" for kernel in kernels)
    return f"{code}\nconst ABI = {_literal(_ABI)};\nconst KERNELS = [\n{table}];\n"


def _literal(value: object) -> str:
    """No name can end the script, even if that is pasted into a page."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _typed_array(parameter: Parameter) -> str | None:
    """Half floats are their bits, and a struct may come in any view."""
    dtype = np.dtype(parameter.dtype) if parameter.dtype is not None else None
    if dtype is None or dtype.kind not in "iufb":
        return None
    if dtype.kind == "f" and dtype.itemsize >= 4:
        return f"Float{8 * dtype.itemsize}Array"
    return f"{'Big' * (dtype.itemsize == 8)}{'Int' if dtype.kind == 'i' else 'Uint'}{8 * dtype.itemsize}Array"


def _kernel(kernel: Exported) -> dict[str, Any]:
    parameters = kernel.signature.parameters
    words = abi.first_words(None if parameter.space else parameter.size for parameter in parameters)
    return {
        "name": kernel.signature.name,
        "localSize": kernel.signature.local_size,
        "byGroups": kernel.variants[-1].unit == "groups",
        "words": words[-1],
        "parameters": [
            {
                "name": parameter.name,
                "word": words[index],
                "space": parameter.space and ("local" if parameter.space == "local" else "global"),
                "kind": _typed_array(parameter),
                "lanes": parameter.lanes,
                "size": parameter.size,
                "rank": parameter.layout.rank if parameter.layout else int(not parameter.by_value),
                "rowMultiple": parameter.row_multiple,
                "isWritten": index in kernel.written and parameter.space != "local" and not parameter.by_value,
            }
            for index, parameter in enumerate(parameters)
        ],
        "variants": list(map(_variant, kernel.variants)),
    }


def _variant(variant: Variant) -> dict[str, Any]:
    """WebAssembly needs no alignment. A promise's limits are strings, since a JSON number has only 53 bits."""
    assumptions = variant.assumptions
    return {
        "symbol": variant.symbol,
        "disjoint": assumptions.disjoint,
        "small": assumptions.small,
        "localSize": assumptions.local_size,
        "promises": [(index, str(low), str(high)) for index, low, high in assumptions.promises],
        "fixedBytes": variant.module.fixed_bytes,
        "itemBytes": variant.module.item_bytes,
        "sites": [
            {key: getattr(site, key) for key in ("kind", "text", "stride", "file", "line", "members")}
            for site in variant.module.sites
        ],
    }
