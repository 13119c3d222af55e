"""The little of the launcher, the thread pool and a kernel's calls to them that differs between CPUs.

`native/words.py` says what each primitive does. Each is a list of lines of LLVM text. In a line, `{0}` is the operand,
`{_}` is the result of the line before, and `{__}` that of the line before that.
"""

from typing import NamedTuple

_AT = "inttoptr i64 {0} to ptr"


class Host(NamedTuple):
    """`float_control` masks the bits of the float mode that affect results. IEEE 754 needs them as `exact_floats`.

    `keeps_registers` is how LLVM spells a function that leaves its caller's registers, vectors too, as they were. It
    takes the function's result, name and parameters, and the target's features, each with a comma after it.
    """

    primitives: dict[str, list[str]]
    float_control: int
    exact_floats: int
    keeps_registers: str


HOSTS = {
    "x86_64": Host(
        {
            "pause": ["call void @llvm.x86.sse2.pause()"],
            "save_float_mode": [
                _AT,
                "call void @llvm.x86.sse.stmxcsr(ptr {_})",
                # A load of the whole word would stall, as only half of it has just been stored.
                "load i32, ptr {__}",
                "zext i32 {_} to i64",
                _AT,
                "store i64 {__}, ptr {_}",
            ],
            "load_float_mode": [_AT, "call void @llvm.x86.sse.ldmxcsr(ptr {_})"],
        },
        float_control=0xFFC0,
        exact_floats=0x1F80,
        # Left to itself, LLVM would clear the upper halves of the vectors just after it has restored them.
        keeps_registers='{0} "no_caller_saved_registers" "target-features"="{1}-vzeroupper"',
    ),
    "aarch64": Host(
        {
            "pause": ["call void @llvm.aarch64.isb(i32 15)"],
            "save_float_mode": [_AT, "call i64 @llvm.aarch64.get.fpcr()", "store i64 {_}, ptr {__}"],
            "load_float_mode": [_AT, "load i64, ptr {_}", "call void @llvm.aarch64.set.fpcr(i64 {_})"],
        },
        float_control=0x7FFFFFF,
        exact_floats=0,
        keeps_registers="preserve_allcc {0}",
    ),
}
