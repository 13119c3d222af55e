"""Follows marks through LLVM's back end, as line numbers in debug information, to the instructions made for them."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator

from ..targets import Target
from . import backend
from .function import MARK

_METADATA = """
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!3}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, isOptimized: true, emissionKind: DebugDirectivesOnly)
!1 = !DIFile(filename: "marks", directory: "")
!2 = distinct !DISubprogram(name: "kernel", file: !1, type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition,
                            unit: !0)
!3 = !{i32 2, !"Debug Info Version", i32 3}
"""


def _with_locations(text: str) -> Iterator[str]:
    mark, is_inside, is_first = "0", False, True
    for line in text.split("\n"):
        if line.startswith(MARK):
            mark = line.removeprefix(MARK)
        elif line.startswith("define") and is_first:
            is_inside, is_first = True, False
            yield line.removesuffix("{") + "!dbg !2 {"
        else:
            is_inside &= line != "}"
            is_instruction = is_inside and line.startswith("  ") and not line.lstrip().startswith(";")
            yield line + f", !dbg !DILocation(line: {mark}, scope: !2)" * is_instruction
    yield _METADATA


def marked_assembly(text: str, target: Target) -> list[tuple[int, str]]:
    """Return each line of the assembly with the mark that it was made under, or 0.

    Debug information can change the order of instructions. So the lines are those made without it, and each takes
    the mark of the next one like it.
    """
    plain, located = (
        backend.compile_text(each, target, assembly=True).decode().splitlines()
        for each in (text, "\n".join(_with_locations(text)))
    )
    mark, marks = 0, defaultdict[str, deque[int]](deque)
    for line in located:
        if found := re.match(r"\s*\.loc\s+\d+\s+(\d+)", line):
            mark = int(found[1])
        elif mnemonic(line):
            marks[line].append(mark)
    return [(marks[line].popleft() if marks[line] else 0, line) for line in plain if line.strip()]


def mnemonic(line: str) -> str | None:
    """Return the name of the instruction on a line of assembly, if it holds one."""
    text = re.sub(r"^@!?%\w+\s+|^if \([^)]*\)\s*", "", line.strip())
    if not line.startswith("\t") or not text[:1].isalpha():
        return None
    if not re.search(r" [-+&|^]?= ", text):
        return text.split()[0].rstrip(";")
    # Some assemblers write an assignment, as in `v0.h = vmpy(v1.h,v2.h):<<1:rnd:sat`.
    called = re.search(r"= (\w+)\(.*\)(\S*)", text) or re.match(r"(\w+)\(()", text)
    return called[1] + called[2] if called else "move"
