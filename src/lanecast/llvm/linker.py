"""Links objects with LLVM's linker, which is a program of its own."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..diagnostics import TargetError

MISSING = "ld.lld is not on the PATH; install it (on Debian or Ubuntu: apt-get install lld-19)"
_NAMES = ("ld.lld", *(f"ld.lld-{version}" for version in range(30, 18, -1)))


def find() -> str | None:
    return next(filter(None, map(shutil.which, _NAMES)), None)


def link(objects: Sequence[bytes], *flags: str) -> bytes:
    if not (program := find()):
        raise TargetError(MISSING)
    with tempfile.TemporaryDirectory(prefix="lanecast-") as folder:
        names = [f"{index}.o" for index in range(len(objects))]
        for name, image in zip(names, objects, strict=True):
            Path(folder, name).write_bytes(image)
        command = [os.path.abspath(program), *flags, "--threads=1", *names, "-o", "linked"]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise TargetError(f"linking failed: {done.stderr.decode(errors='replace').strip()}")
        return Path(folder, "linked").read_bytes()


def link_wasm(objects: Sequence[bytes], entries: Sequence[str]) -> bytes:
    """Return a module that imports nothing. Its stack comes first, so that an overflow is a trap."""
    return link(objects, "-flavor", "wasm", "--no-entry", "--stack-first", "-s", *(f"--export={x}" for x in entries))
