"""Writes files whole or not at all."""

import errno
import os
import shutil
import tempfile
from pathlib import Path


def check_writable(name: str) -> None:
    """Raise now the error that `replace_files` would raise later, as far as that can be known."""
    path = Path(name)
    try:
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.is_file() or not path.exists():
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as problem:
        raise OSError(problem.errno, problem.strerror, name) from None


def replace_files(contents: dict[str, bytes]) -> None:
    """Write every file beside its place first, and move them in only when all are complete."""
    staged: dict[Path, Path] = {}
    try:
        for name, data in contents.items():
            path = Path(name)
            try:
                if path.exists() and not path.is_file():
                    path.write_bytes(data)  # A pipe or a device cannot be replaced.
                    continue
                path = path.resolve()
                staged[path] = path.with_name(f".lanecast-{os.getpid()}-{len(staged)}.part")
                staged[path].write_bytes(data)
                if path.exists():
                    shutil.copymode(path, staged[path])
            except OSError as problem:
                raise OSError(problem.errno, problem.strerror, name) from None
        for path, part in staged.items():
            part.replace(path)
    finally:
        for part in staged.values():
            if part.exists():
                part.unlink()
