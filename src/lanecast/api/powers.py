"""The power of an output's signal and of its noise. NumPy would take longer over this than the profile itself."""

from functools import cache
from typing import Any

import numpy as np

from ..frontend.lanes import OPENCL_NAMES
from ..runtime.cpu.profiler import Array, Output
from .kernel import Kernel
from .program import Program

_COLUMNS, _ROWS = 16, 1024  # Each work-item adds up one column of such a block.
_MOST = 1e280  # Where the ideal kernel is unstable, signal and noise both stop here, and so stay comparable.
_SOURCE = """
// An error of +0.0 marks an element that was not written. One that is not finite has no meaning.
void add(VALUE value, ERROR error, double *signal, double *noise) {
    bool counts = (__builtin_astype(error, BITS) != 0) & isfinite(error);
    double kept = counts ? error : 0, ideal = (counts ? value : 0) + kept;
    *signal += ideal * ideal;
    *noise += kept * kept;
}

kernel void powers(global const VALUE *values, global const ERROR *errors, long count, global double2 *sums) {
    long x = get_global_id(0), y = get_global_id(1), rows = count / COLUMNS, last = rows * COLUMNS + x;
    double signal = 0, noise = 0;
    for (long row = y * ROWS; row < min(y * ROWS + ROWS, rows); row++)
        add(values[row * COLUMNS + x], errors[row * COLUMNS + x], &signal, &noise);
    if (y == 0 && last < count) add(values[last], errors[last], &signal, &noise);
    sums[y * COLUMNS + x] = (double2)(signal, noise);
}"""


@cache
def _kernel(value: np.dtype[Any], error: np.dtype[Any]) -> Kernel:
    names = {f"{type.kind}{type.size}": name for name, type in OPENCL_NAMES.items()}
    types = {"VALUE": names[value.str[1:]], "ERROR": names[error.str[1:]], "BITS": names[f"i{error.itemsize}"]}
    macros = types | {"COLUMNS": _COLUMNS, "ROWS": _ROWS}
    return Program(_SOURCE, [f"-D{name}={text}" for name, text in macros.items()], checks="none").powers


def powers_of(output: Output) -> Array:
    """Return the sums of the squares of the ideals and of the errors."""
    values, errors = output
    blocks = len(values) // (_ROWS * _COLUMNS) + 1
    _kernel(values.dtype, errors.dtype)[_COLUMNS, blocks](
        values, errors, len(values), sums := np.empty(blocks * _COLUMNS, complex)
    )
    return np.array([min(part.clip(max=_MOST).sum(), _MOST) for part in (sums.real, sums.imag)])
