"""`checks="all"`: turns what the front end watched into `require`s, which every target and the interpreter run."""

from ...ir import Kernel
from .arithmetic import ArithmeticChecks


def instrument(kernel: Kernel) -> Kernel:
    """The kernel is freshly inlined, with its watches."""
    return ArithmeticChecks().run_kernel(kernel)
