"""The disk cache. It is disposable: whatever is wrong with it costs only a compile."""

import hashlib
import marshal
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ..llvm import backend

_DIGEST_BYTES = 32


def folder() -> Path:
    if chosen := os.environ.get("LANECAST_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("lanecast")


@cache
def _compiler_version() -> str:
    """Any change to the package's files is a new compiler."""
    package = Path(__file__).parents[1]
    files = sorted(path for path in package.rglob("*.*") if path.suffix != ".pyc")
    stamps = [(str(path), (status := path.stat()).st_size, status.st_mtime_ns) for path in files]
    return digest(stamps, backend.VERSION, sys.version_info[:2])


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def read(key: object) -> Any:
    """Return what was written under a key, or None."""
    name = digest(_compiler_version(), key)
    with suppress(OSError):
        data = (folder() / name).read_bytes()
        if data[:_DIGEST_BYTES] == _checksum(name, data[_DIGEST_BYTES:]):
            return marshal.loads(data[_DIGEST_BYTES:])
    return None


def write(key: object, value: Any) -> None:
    """Store plain data. Other processes see all of it or none."""
    name, payload, place = digest(_compiler_version(), key), marshal.dumps(value), folder()
    with suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=place, prefix=name)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, payload) + payload)
            os.replace(temporary, place / name)
        finally:
            Path(temporary).unlink(missing_ok=True)
