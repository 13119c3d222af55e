"""How a kernel that runs in this process calls a function of the runtime.

An `intrinsic` with this `attr` calls the address that is its first operand, with the others. All are words, and so is
the result. As with any intrinsic, each work-item makes each call once, in the order of its code.
"""

from .native import Intrinsic
from .types import I64

HOST_CALL = Intrinsic("call to the host", I64, ())
