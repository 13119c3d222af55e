"""The few instructions of the launcher and the thread pool that differ between CPUs.

`native/words.py` says what each does. Each is a list of lines of LLVM text. In a line, `{0}` is the operand, `{_}`
is the result of the line before, and `{__}` that of the line before that.
"""

from typing import NamedTuple

_AT = "inttoptr i64 {0} to ptr"


class Host(NamedTuple):
    """`float_control` masks the bits of the float mode that affect results. IEEE 754 needs them as `exact_floats`."""

    primitives: dict[str, list[str]]
    float_control: int
    exact_floats: int


HOSTS = {
    "x86_64": Host(
        {
            "pause": ["call void @llvm.x86.sse2.pause()"],
            "save_float_mode": [_AT, "call void @llvm.x86.sse.stmxcsr(ptr {_})"],
            "load_float_mode": [_AT, "call void @llvm.x86.sse.ldmxcsr(ptr {_})"],
        },
        float_control=0xFFC0,
        exact_floats=0x1F80,
    ),
    "aarch64": Host(
        {
            "pause": ["call void @llvm.aarch64.isb(i32 15)"],
            "save_float_mode": [_AT, "call i64 @llvm.aarch64.get.fpcr()", "store i64 {_}, ptr {__}"],
            "load_float_mode": [_AT, "load i64, ptr {_}", "call void @llvm.aarch64.set.fpcr(i64 {_})"],
        },
        float_control=0x7FFFFFF,
        exact_floats=0,
    ),
}
