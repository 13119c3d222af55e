"""lanecast: exact SIMD and fixed-point kernels on NumPy arrays."""

from typing import TYPE_CHECKING

from .api.elementwise import Elementwise, elementwise
from .api.functions import (
    add_sat,
    astype,
    clamp,
    convert,
    div_fix,
    mad_sat,
    mul_fix,
    mul_sat,
    shl_sat,
    shr,
    sub_sat,
    where,
    widening_mul,
)
from .api.images import image, sampler
from .api.in_kernels import *  # noqa: F403
from .api.kernel import Kernel
from .api.math import *  # noqa: F403
from .api.program import Program, load
from .api.python_kernel import kernel
from .diagnostics import BoundsError, CheckError, CompileError, Diagnostic, Error, RaceError, TargetError
from .frontend.python.types import (
    NARROW_FLOATS,
    Array,
    Local,
    bf16,
    f16,
    f32,
    f64,
    fixed,
    i4,
    i8,
    i16,
    i32,
    i64,
    q7,
    q15,
    q31,
    u4,
    u8,
    u16,
    u32,
    u64,
    vec,
    vec_step,
)
from .runtime.choice import synchronize
from .runtime.core.arguments import local, raw
from .runtime.cpu.threads import get_threads, set_threads

__version__ = "0.1.0"

# The math functions are left out, so that `import *` does not hide `abs`, `min` or `round`.
__all__ = [
    "Array",
    "BoundsError",
    "CheckError",
    "CompileError",
    "Diagnostic",
    "Elementwise",
    "Error",
    "Kernel",
    "Local",
    "Program",
    "RaceError",
    "TargetError",
    "add_sat",
    "astype",
    "bf16",
    "clamp",
    "convert",
    "div_fix",
    "elementwise",
    "f16",
    "f32",
    "f64",
    "fixed",
    "get_threads",
    "i4",
    "i8",
    "i16",
    "i32",
    "i64",
    "image",
    "kernel",
    "load",
    "local",
    "mad_sat",
    "mul_fix",
    "mul_sat",
    "q7",
    "q15",
    "q31",
    "raw",
    "sampler",
    "set_threads",
    "shl_sat",
    "shr",
    "sub_sat",
    "synchronize",
    "u4",
    "u8",
    "u16",
    "u32",
    "u64",
    "vec",
    "vec_step",
    "where",
    "widening_mul",
]

# `float8_e4m3fn` and its kin, each under the name in its record.
globals().update(NARROW_FLOATS)
__all__ += NARROW_FLOATS
if TYPE_CHECKING:
    from .api.narrow_names import *  # noqa: F403
