"""Work-item queries, barriers and fences."""

from ..ir import QUERIES, U32, U64, VOID, Builder, Op, const, item, pointers
from .table import Call, generic, special


@special(*(f"get_{query}" for query in QUERIES))
def query(call: Call) -> Op:
    call.expect_count(1)
    b, what, axis = call.b, call.name.removeprefix("get_"), call.scalar(0, U32)
    answer = const(item(what).type, not what.endswith(("_id", "offset")))
    for known in range(3):
        if axis.constant == known:
            answer = item(what, known)
        elif axis.constant is None:
            answer = b.select(b.eq(axis, known), item(what, known), answer)
    return b.convert(answer, U64)


@generic("get_work_dim", "", "integers")
def work_dim(b: Builder) -> Op:
    return b.convert(item("work_dim"), U32)


@special("get_global_linear_id", "get_local_linear_id")
def linear_id(call: Call) -> Op:
    call.expect_count(0)
    b, scope, rank = call.b, call.name.split("_")[1], pointers.ZERO
    for axis in (2, 1, 0):
        start = item("global_offset", axis) if scope == "global" else 0
        rank = b.add(b.mul(rank, item(f"{scope}_size", axis)), b.sub(item(f"{scope}_id", axis), start))
    return b.convert(rank, U64)


@generic("barrier", "u32", "integers")
def barrier(b: Builder, flags: Op) -> None:
    b.watch("fences", flags)
    b.emit("barrier", VOID)


@generic("mem_fence read_mem_fence write_mem_fence", "u32", "integers")
def fence(b: Builder, _flags: Op) -> None:
    b.emit("fence", VOID)
