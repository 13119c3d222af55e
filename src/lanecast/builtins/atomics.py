"""Atomic operations on global and local memory."""

import re

from ..ir import F32, I32, VOID, Builder, Op, const
from .table import Call, family, generic, special


@family("atom(?:ic)?_(add|sub|xchg|inc|dec|cmpxchg|min|max|and|or|xor)")
def atomic(call: Call, name: re.Match[str]) -> Op:
    operation = {"inc": "add", "dec": "sub"}.get(name[1], name[1])
    call.expect_count({"inc": 1, "dec": 1, "cmpxchg": 3}.get(name[1], 2))
    pointer, type = call.pointer(0, written=True)
    if type.is_vector or type.bits < 32 or (type.is_float and (type, operation) != (F32, "xchg")):
        raise call.mismatch("atomics work on integers of 32 and 64 bits")
    # The new value comes first, then what `cmpxchg` expects to find.
    values = [call.scalar(index, type) for index in range(len(call.arguments) - 1, 0, -1)] or [const(type, 1)]
    return call.b.emit("atomic", type, (*pointer, *values), (operation, True))


# C11's atomics, as OpenCL C 2 has them. Each scope is treated as the widest.

ORDERS = {"relaxed": 0, "acquire": 2, "release": 3, "acq_rel": 4, "seq_cst": 5}
SCOPES = {"work_item": 0, "work_group": 1, "device": 2, "all_svm_devices": 3, "all_devices": 3, "sub_group": 4}
_OPERANDS = {
    "load": 1,
    "flag_test_and_set": 1,
    "flag_clear": 1,
    "compare_exchange_strong": 3,
    "compare_exchange_weak": 3,
}


@family(f"atomic_(store|exchange|fetch_(?:add|sub|min|max|and|or|xor)|{'|'.join(_OPERANDS)})(_explicit)?")
def c11_atomic(call: Call, name: re.Match[str]) -> Op | None:
    b, what, count = call.b, name[1], _OPERANDS.get(name[1], 2)
    order_count = (1 + what.startswith("compare")) * bool(name[2])
    has_scope = bool(name[2]) and len(call.arguments) > count + order_count
    call.expect_count(count + order_count + has_scope)
    orders = [call.scalar(index, I32) for index in range(count, len(call.arguments))][:order_count]
    is_ordered = not orders or any(order.constant != ORDERS["relaxed"] for order in orders)
    pointer, type = call.pointer(0, written=True)
    if type.is_vector or type.bits < 32 or (type.is_float and what.startswith(("fetch", "flag"))):
        raise call.mismatch("atomics work on integers of 32 and 64 bits, and only move floats")
    bits = type.as_int(signed=False) if type.is_float else type

    def access(operation: str, *values: Op) -> Op:
        if is_ordered and what != "load":
            b.emit("fence", VOID)
        old = b.emit("atomic", bits, (*pointer, *values), (operation, True))
        if is_ordered:
            b.emit("fence", VOID)
        return old

    if what == "load":
        return b.astype(access("or", const(bits, 0)), type)
    if what.startswith("flag"):
        was_set = b.ne(access("xchg", const(bits, what == "flag_test_and_set")), 0)
        return was_set if what == "flag_test_and_set" else None
    value = b.astype(call.scalar(count - 1, type), bits)
    if not what.startswith("compare"):
        old = access(what.removeprefix("fetch_") if what.startswith("fetch") else "xchg", value)
        return None if what == "store" else b.astype(old, type)
    place, expected_type = call.pointer(1, written=True)
    if expected_type.size != type.size or expected_type.is_float != type.is_float:
        raise call.mismatch("the expected value must have the atomic's type")
    expected = b.load(bits, *place)
    old = access("cmpxchg", value, expected)
    with b.when(b.ne(old, expected)):
        b.store(*place, old)
    return b.eq(old, expected)


@special("atomic_init")
def initialise(call: Call) -> None:
    call.expect_count(2)
    pointer, type = call.pointer(0, written=True)
    call.b.store(*pointer, call.b.splat(call.scalar(1, type.lane), type))


@generic("atomic_work_item_fence", "u32 i32 i32", "integers")
def fence(b: Builder, _flags: Op, order: Op, _scope: Op) -> None:
    if order.constant != ORDERS["relaxed"]:
        b.emit("fence", VOID)
