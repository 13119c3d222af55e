"""The start of a program that runs one launch on a bare Cortex-M board, whose memory begins with the arena.

It ends by asking for a reset, on which qemu exits. An exception does the same, and leaves `CRASHED` as the outcome.
"""

from ..targets import Target
from ..targets.architectures import Board
from .start import CONTROL, launch
from .text import quoted

CRASHED = -1
_EXCEPTIONS = 14
_COPROCESSOR_ACCESS, _FLOATS_AND_VECTORS = 0xE000ED88, 0xF << 20
_RESET_CONTROL, _RESET_REQUEST = 0xE000ED0C, 0x05FA0004


def _at(address: int) -> str:
    return f"ptr inttoptr (i32 {address} to ptr)"


def linker_script(board: Board) -> bytes:
    return f"""PHDRS {{ vectors PT_LOAD; code PT_LOAD; }}
SECTIONS {{
  .vectors 0 : {{ *(.vectors) }} :vectors
  .text {board.code} : {{ *(.text* .rodata*) }} :code
  /DISCARD/ : {{ *(.ARM.exidx*) }}
}}
""".encode()


def write_start(target: Target, board: Board) -> str:
    vectors = [_at(board.stack), "ptr @_start", *["ptr @crashed"] * _EXCEPTIONS]
    reset = f"store volatile i32 {_RESET_REQUEST}, {_at(_RESET_CONTROL)}\n  br label %wait\nwait:\n  br label %wait"
    return f"""target triple = {quoted(target.triple.encode())}
@vectors = constant [{len(vectors)} x ptr] [{", ".join(vectors)}], section ".vectors"
{launch()}
define internal void @crashed() nounwind {{
  store volatile i64 {CRASHED}, {_at(board.memory + 8 * CONTROL.index("outcome"))}
  {reset}
}}

define void @_start() nounwind {{
  store volatile i32 {_FLOATS_AND_VECTORS}, {_at(_COPROCESSOR_ACCESS)}
  call void @llvm.arm.isb(i32 15)
  call void @launch({_at(board.memory)})
  {reset}
}}
"""
