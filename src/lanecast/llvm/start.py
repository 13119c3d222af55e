"""The start of a freestanding Linux program that runs one launch.

Its standard input is a file, the arena, which it maps. The arena begins with the words of `CONTROL`, whose places
are offsets into it. Each relocation is the place of a word that holds a place, and is to hold an address.
"""

from ..targets import Target
from ..targets.architectures import Architecture
from . import abi
from .text import quoted

CONTROL = ("size", "outcome", "count", "block", "scratch", "status", "relocations", "relocations_end")
NO_MEMORY = 12  # An exit status.

_SET_PARENT_DEATH_SIGNAL, _SIGKILL = 1, 9
_READ_AND_WRITE, _SHARED = 3, 1


def launch() -> str:
    """Return the function `launch`, which takes the arena's address."""
    fields = "\n  ".join(
        f"%{name}.field = getelementptr i64, ptr %arena, i32 {index}\n"
        f"  %{name} = load i64, ptr %{name}.field\n"
        f"  %{name}.at = getelementptr i8, ptr %arena, i64 %{name}"
        for index, name in enumerate(CONTROL)
    )
    return f"""declare i32 @{abi.ENTRY}(ptr, i64, i64, ptr, ptr)

define internal void @launch(ptr %arena) nounwind {{
start:
  {fields}
  br label %next
next:
  %entry = phi ptr [%relocations.at, %start], [%following, %relocate]
  %is_done = icmp eq ptr %entry, %relocations_end.at
  br i1 %is_done, label %run, label %relocate
relocate:
  %where = load i64, ptr %entry
  %slot = getelementptr i8, ptr %arena, i64 %where
  %place = load i64, ptr %slot
  %pointer = getelementptr i8, ptr %arena, i64 %place
  %address = ptrtoint ptr %pointer to i64
  store i64 %address, ptr %slot
  %following = getelementptr i64, ptr %entry, i32 1
  br label %next
run:
  %result = call i32 @{abi.ENTRY}(ptr %block.at, i64 0, i64 %count, ptr %scratch.at, ptr %status.at)
  store i32 %result, ptr %outcome.field
  ret void
}}
"""


def write_start(target: Target, architecture: Architecture) -> str:
    word, code = f"i{target.pointer_bits}", bytes.fromhex(architecture.system_call)
    read, exit, prctl, mmap = architecture.numbers

    def system_call(name: str, number: int, *arguments: object) -> str:
        values = [*arguments, *[0] * (6 - len(arguments)), number]
        stores = (
            f"%{name}{i} = getelementptr {word}, ptr %words, i32 {i}\n  store {word} {value}, ptr %{name}{i}\n  "
            for i, value in enumerate(values)
        )
        return f"{''.join(stores)}%{name} = call {word} %code(ptr %words)"

    return f"""target triple = {quoted(target.triple.encode())}
@system_call = internal constant [{len(code)} x i8] c{quoted(code)}, section ".text.system_call", align 16
{launch()}
define void @_start() nounwind {{
start:
  %words = alloca [7 x {word}], align 8
  %size.at = alloca i64, align 8
  store volatile ptr getelementptr (i8, ptr @system_call, i32 {int(architecture.is_thumb)}), ptr %words
  %code = load volatile ptr, ptr %words
  {system_call("end_with_parent", prctl, _SET_PARENT_DEATH_SIGNAL, _SIGKILL)}
  %size.address = ptrtoint ptr %size.at to {word}
  {system_call("read", read, 0, "%size.address", 8)}
  %size = load {word}, ptr %size.at
  {system_call("mapped", mmap, 0, "%size", _READ_AND_WRITE, _SHARED)}
  %arena = inttoptr {word} %mapped to ptr
  %failed = icmp ugt {word} %mapped, -4096
  br i1 %failed, label %end, label %run
run:
  call void @launch(ptr %arena)
  br label %end
end:
  %status = phi {word} [{NO_MEMORY}, %start], [0, %run]
  {system_call("exit", exit, "%status")}
  unreachable
}}
"""
