"""lanecast: exact SIMD and fixed-point kernels on NumPy arrays."""

from .api.images import image, sampler
from .api.kernel import Kernel
from .api.program import Program, load
from .diagnostics import BoundsError, CheckError, CompileError, Diagnostic, Error, TargetError
from .runtime.arguments import local, raw
from .runtime.threads import get_threads, set_threads

__version__ = "0.1.0"

__all__ = [
    "BoundsError",
    "CheckError",
    "CompileError",
    "Diagnostic",
    "Error",
    "Kernel",
    "Program",
    "TargetError",
    "get_threads",
    "image",
    "load",
    "local",
    "raw",
    "sampler",
    "set_threads",
]
