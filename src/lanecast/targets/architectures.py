"""The instruction sets whose Linux programs can run under qemu-user."""

from typing import NamedTuple

from .description import Target


class Architecture(NamedTuple):
    """`system_call` is machine code, as LLVM cannot assemble for a foreign CPU here.

    It is a function whose argument points at seven words: six arguments, then the call's number.
    `helper_prefix` is what the names of LLVM's helper functions have in place of the usual two underscores.
    Where a scalar access `needs_alignment`, one that may lack it goes byte by byte.
    """

    emulator: str
    pointer_bits: int
    system_call: str
    helper_prefix: str = "__"
    needs_alignment: bool = True


ARCHITECTURES = {
    # ldr x8, [x0, 48]; ldp x4, x5, [x0, 32]; ldp x2, x3, [x0, 16]; ldp x0, x1, [x0]; svc 0; ret
    "aarch64": Architecture(
        "qemu-aarch64", 64, "081840f9 041442a9 020c41a9 000440a9 010000d4 c0035fd6", needs_alignment=False
    ),
    # r6 = memw(r0+#24); r5:4 = memd(r0+#16); r3:2 = memd(r0+#8); r1:0 = memd(r0+#0); trap0(#1); jumpr r31
    "hexagon": Architecture("qemu-hexagon", 32, "c6c08091 44c0c091 22c0c091 00c0c091 04c00054 00c09f52", "__hexagon_"),
    # lw a7, 24(a0); lw a5, 20(a0); and so on down to lw a0, 0(a0); ecall; ret
    "riscv32": Architecture(
        "qemu-riscv32", 32, "83288501 83274501 03270501 8326c500 03268500 83254500 03250500 73000000 67800000"
    ),
    # The same with ld.
    "riscv64": Architecture(
        "qemu-riscv64", 64, "83380503 83378502 03370502 83368501 03360501 83358500 03350500 73000000 67800000"
    ),
}


# Values that a back end of LLVM gets wrong if it can see how they were made.
PACKED_WORDS, SHIFT_COUNTS = "packed words", "shift counts"
_HIDDEN = {
    # Knowing that the low lane of a word is small, it may use the whole word as an index.
    "x86_64": PACKED_WORDS,
    # It joins two shifts into a rotation, and drops the count's mask, which its instructions need.
    "hexagon": SHIFT_COUNTS,
}


def hidden_from_llvm(target: Target) -> str | None:
    return _HIDDEN.get(target.triple.partition("-")[0])


def architecture_of(target: Target) -> Architecture | None:
    return ARCHITECTURES.get(target.triple.partition("-")[0])
