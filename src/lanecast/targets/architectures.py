"""What it takes to run a Linux program for another instruction set under qemu-user."""

from typing import NamedTuple

from .description import Target


class Architecture(NamedTuple):
    """`emulator` is qemu's program. `system_call` is the machine code of a function that makes a system call.

    That function's argument points at seven words: six arguments, and then the call's number. It is given in
    hexadecimal because the LLVM in use cannot assemble text for another CPU.
    """

    emulator: str
    system_call: str


ARCHITECTURES = {
    # ldr x8, [x0, 48]; ldp x4, x5, [x0, 32]; ldp x2, x3, [x0, 16]; ldp x0, x1, [x0]; svc 0; ret
    "aarch64": Architecture("qemu-aarch64", "081840f9 041442a9 020c41a9 000440a9 010000d4 c0035fd6"),
    # r6 = memw(r0+#24); r5:4 = memd(r0+#16); r3:2 = memd(r0+#8); r1:0 = memd(r0+#0); trap0(#1); jumpr r31
    "hexagon": Architecture("qemu-hexagon", "c6c08091 44c0c091 22c0c091 00c0c091 04c00054 00c09f52"),
    # lw a7, 24(a0); lw a5, 20(a0); and so on down to lw a0, 0(a0); ecall; ret
    "riscv32": Architecture(
        "qemu-riscv32", "83288501 83274501 03270501 8326c500 03268500 83254500 03250500 73000000 67800000"
    ),
    # The same with ld.
    "riscv64": Architecture(
        "qemu-riscv64", "83380503 83378502 03370502 83368501 03360501 83358500 03350500 73000000 67800000"
    ),
}


def architecture_of(target: Target) -> Architecture | None:
    return ARCHITECTURES.get(target.triple.partition("-")[0])
