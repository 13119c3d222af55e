"""What it takes to run a program for another instruction set under qemu: as a Linux program, or on a bare board."""

import re
from typing import NamedTuple

from .description import Target
from .triples import architecture


class Architecture(NamedTuple):
    """`emulator` is qemu's program. `system_call` is the machine code of a function that makes a system call.

    That function's argument points at seven words: six arguments, and then the call's number. It is given in
    hexadecimal because the LLVM in use cannot assemble text for another CPU. `numbers` are those of `read`, `exit`,
    `prctl` and `mmap`.
    """

    emulator: str
    system_call: str
    numbers: tuple[int, int, int, int] = (63, 93, 167, 222)
    is_thumb: bool = False


class Board(NamedTuple):
    """qemu's `machine` has `memory_bytes` at the address `memory`. The arena, the `code` and the `stack` share them."""

    emulator: str
    machine: str
    memory: int
    memory_bytes: int
    code: int
    stack: int


# Debian 12's qemu-user cannot start with an M-profile CPU. Its usual CPU runs their code, except that for Armv8.1-M.
CORTEX_M55_BOARD = Board("qemu-system-arm", "mps3-an547", 0x6000_0000, 2 << 30, 0x9800_0000, 0xA000_0000)
_ARMV8_1_M = r"thumbv8\.1m|cortex-m(52|55|85)|\+mve|\+lob"


ARCHITECTURES = {
    # ldr x8, [x0, 48]; ldp x4, x5, [x0, 32]; ldp x2, x3, [x0, 16]; ldp x0, x1, [x0]; svc 0; ret
    "aarch64": Architecture("qemu-aarch64", "081840f9 041442a9 020c41a9 000440a9 010000d4 c0035fd6"),
    # push {r4, r5, r7, lr}; ldr r7, [r0, 24]; ldm r0, {r0-r5}; svc 0; pop {r4, r5, r7, pc}
    "arm": Architecture("qemu-arm", "b0b5 8769 3fc8 00df b0bd", (3, 1, 172, 192), is_thumb=True),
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


def architecture_of(target: Target) -> Architecture | Board | None:
    if re.search(_ARMV8_1_M, f"{target.triple} {target.cpu} {target.features}"):
        return CORTEX_M55_BOARD
    return None if "-apple-" in target.triple else ARCHITECTURES.get(architecture(target.triple))
