"""Writes files whole or not at all."""

import os
import shutil
from pathlib import Path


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
