"""Loads a user's target file, and has LLVM check what only it can: the CPU, the features and each instruction."""

from functools import lru_cache
from pathlib import Path

from .. import pipeline, targets
from ..diagnostics import TargetError
from ..llvm import backend
from ..llvm.text import quoted
from ..targets import Row, Target
from ..targets.files import MOST_BYTES, TargetFile, read_target
from ..targets.probe import instruction_probe
from .core import cache

_LOW_BYTE_FIRST = b"lanecast"


def load_target(path: str) -> Target:
    """The file is read each time, so an edit shows in the next program."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except (OSError, ValueError) as problem:
        raise TargetError(f"cannot read the target file {path}: {getattr(problem, 'strerror', problem)}") from None
    if len(data) > MOST_BYTES:
        raise TargetError(f"{path}: a target file may have at most {MOST_BYTES:,} bytes")
    return _checked(path, data)


@lru_cache(maxsize=64)
def _checked(path: str, data: bytes) -> Target:
    cpu = backend.this_cpu()
    read = read_target(path, data, targets.BUILT_IN, cpu.name)
    key = "target file", read.target.fingerprint
    if not cache.read(key):
        _check_with_llvm(read)
        cache.write(key, True)
    return targets.for_system(read.target, cpu)


def _check_with_llvm(read: TargetFile) -> None:
    target = read.target
    word = int.from_bytes(_LOW_BYTE_FIRST, "little")
    text = (
        f"target triple = {quoted(target.triple.encode())}\n@word = global i64 {word}\ndefine void @f() {{ ret void }}"
    )
    try:
        image = backend.compile_text(text, target, assembly=bool(target.gpu))
    except TargetError as problem:
        key = "features" if "recognized feature" in str(problem) else "triple" if "triple" in str(problem) else "cpu"
        raise read.top.error(key, str(problem)) from None
    if not target.gpu and _LOW_BYTE_FIRST not in image:
        raise read.top.error("triple", f"{target.triple} is big-endian, and lanecast needs little-endian bytes")
    for row, table in read.rows:
        try:
            assembly = _assembly_of(row, target)
        except TargetError as problem:
            if table is read.top:
                raise table.error("cpu", f"{target.cpu} lacks the base's instructions, such as {row.asm}") from None
            raise table.error("intrinsic", str(problem)) from None
        if row.asm not in assembly:
            raise table.error("asm", f"LLVM does not make '{row.asm}' of this intrinsic, but:\n{assembly}")


def _assembly_of(row: Row, target: Target) -> str:
    module = pipeline.write_module(instruction_probe(row, target), target, pipeline.Recipe())
    lines = backend.compile_text(module.text, target, assembly=True).decode().splitlines()
    return "\n".join(f"    {' '.join(line.split())}" for line in lines if line[:1] == "\t" and line[1:2] != ".")
