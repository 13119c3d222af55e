"""Copies between global and local memory. The work-items of a group share the work, and waiting is a barrier."""

from ..ir import I64, U64, VOID, Op, item, pointers
from ..ir.layouts import stored_lanes
from .table import Call, TypedPointer, special


@special("async_work_group_copy", "async_work_group_strided_copy")
def copy(call: Call) -> Op:
    is_strided = "strided" in call.name
    call.expect_count(4 + is_strided)
    (target, type), (source, source_type) = call.pointer(0, written=True), call.pointer(1)
    spaces = [argument.space for argument in call.arguments[:2] if isinstance(argument, TypedPointer)]
    if type is not source_type or sorted(spaces) != ["global", "local"]:
        raise call.mismatch("it copies elements of one type between global and local memory")
    b, type = call.b, type.with_lanes(stored_lanes(type.lanes))
    count = b.convert(call.scalar(2, U64), I64, saturate=True)
    stride = call.scalar(3, I64) if is_strided else None
    width, height, depth = (item("local_size", axis) for axis in range(3))
    x, y, z = (item("local_id", axis) for axis in range(3))
    index = b.variable("index", b.add(x, b.mul(width, b.add(y, b.mul(height, z)))))
    with b.loop() as loop:
        near = b.get(index)
        b.exit_if(b.le(count, near), loop)
        indices = {"local": near, "global": b.mul(near, stride) if stride else near}
        value = b.load(type, *pointers.advance(b, source, indices[spaces[1]], type.size))
        b.store(*pointers.advance(b, target, indices[spaces[0]], type.size), value)
        b.set(index, b.add(near, b.mul(width, b.mul(height, depth))))
    return call.scalar(3 + is_strided, U64)


@special("wait_group_events")
def wait(call: Call) -> None:
    call.expect_count(2)
    call.scalar(0, I64)
    call.pointer(1)
    call.b.emit("barrier", VOID)


@special("prefetch")
def prefetch(call: Call) -> None:
    """A hint, which is checked and not taken."""
    call.expect_count(2)
    call.pointer(0)
    call.scalar(1, U64)
