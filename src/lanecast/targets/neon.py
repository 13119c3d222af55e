"""AArch64 with NEON."""

from .common import registers
from .description import Target

NEON = Target(
    "neon",
    "aarch64-unknown-linux-gnu",
    "generic",
    "+neon",
    registers(64, 128),
    summary="AArch64 with NEON, 128-bit vectors",
    spin_hint="call void @llvm.aarch64.isb(i32 15)",
)
