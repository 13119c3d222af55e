"""Finds NVIDIA's programs: those that its packages on PyPI install, or else those of a toolkit on the path."""

import shutil
import sysconfig
from pathlib import Path


def find(name: str) -> str | None:
    installed = sorted(Path(sysconfig.get_path("purelib")).glob(f"nvidia/*/bin/{name}"))
    return str(installed[-1]) if installed else shutil.which(name)
