"""`checks="all"`: turns what the front end watched into `require`s, which every target and the interpreter run."""

from dataclasses import replace

from ...diagnostics import limits
from ...ir import Kernel
from .arithmetic import ArithmeticChecks
from .barriers import check_barriers
from .unwritten import check_unwritten


def instrument(kernel: Kernel, shadowed_bytes: int = limits.SHADOWED_LOCAL_BYTES) -> Kernel:
    """The kernel is freshly inlined, with its watches. Only `shadowed_bytes` of a local argument are followed."""
    kernel = replace(kernel, keeps_groups=True)  # Each access then faults in the work-item that makes it.
    return check_barriers(ArithmeticChecks().run_kernel(check_unwritten(kernel, shadowed_bytes)))
