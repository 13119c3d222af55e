"""What a generic pointer points into."""

from ..ir import U32, Builder, Op, Pointer, const
from .table import Call, TypedPointer, special

LOCAL_FENCE, GLOBAL_FENCE = 1, 2


def is_in(b: Builder, pointer: Pointer, space: str) -> Op:
    return b.ne(b.emit("identity", U32, (pointer.buffer,), space), 0)


@special("get_fence")
def get_fence(call: Call) -> Op:
    call.expect_count(1)
    if not isinstance(argument := call.arguments[0], TypedPointer):
        raise call.mismatch("it takes a pointer")
    return call.b.select(is_in(call.b, argument.pointer, "local"), const(U32, LOCAL_FENCE), GLOBAL_FENCE)
