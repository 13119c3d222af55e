"""The disk cache. It is disposable: whatever is wrong with it costs only a compile.

An entry is a checksum and plain data, in a file that is named by the digest of its key. Entries hold machine code,
so only files that this user owns, and that no one else can write, are read.
"""

import hashlib
import marshal
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ...lazy import lock
from ...llvm import backend

MOST_BYTES = 256 << 20
_DIGEST_BYTES = 32
_BLOCK_BYTES = 4096
_SECONDS_BETWEEN_TOUCHES = 3600
_OURS = re.compile(r"[0-9a-f]{64}(\.\w+\.part)?")


def folder() -> Path:
    """A user with no home, as in many containers, gets a place where nothing can be kept."""
    try:
        if chosen := os.environ.get("LANECAST_CACHE_DIR"):
            return Path(chosen).expanduser()
        return _platformdirs().user_cache_path("lanecast").expanduser()  # type: ignore[no-any-return]
    except RuntimeError:
        return Path(os.devnull)


@cache
def _platformdirs() -> Any:
    with lock:
        import platformdirs

    return platformdirs


@cache
def _compiler_version() -> str:
    """Any change to the package's files is a new compiler."""
    stamps = []
    for place, folders, names in os.walk(Path(__file__).parents[2]):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in names:
            status = os.stat(path := os.path.join(place, name))
            stamps.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return digest(sorted(stamps), backend.VERSION, sys.version_info[:2])


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _is_private(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def read(key: object) -> Any:
    """Return what was written under a key, or None."""
    name = digest(_compiler_version(), key)
    try:
        with open(folder() / name, "rb") as file:
            status = os.fstat(file.fileno())
            data = file.read() if _is_private(status) else b""
    except OSError:
        return None
    if data[:_DIGEST_BYTES] != _checksum(name, data[_DIGEST_BYTES:]):
        return None
    if time.time() - status.st_mtime > _SECONDS_BETWEEN_TOUCHES:
        with suppress(OSError):
            os.utime(folder() / name)
    return marshal.loads(data[_DIGEST_BYTES:])


def write(key: object, value: Any) -> None:
    """Store plain data. Other processes see all of it or none."""
    name, payload, place = digest(_compiler_version(), key), marshal.dumps(value), folder()
    with suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The digest is a fair die, so on average the folder is measured once for each 64th of its limit written.
        if int(name[:8], 16) % MOST_BYTES < 64 * (len(payload) + _BLOCK_BYTES):
            _evict(place)
        descriptor, temporary = tempfile.mkstemp(".part", f"{name}.", place)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, payload) + payload)
            os.replace(temporary, place / name)
        finally:
            Path(temporary).unlink(missing_ok=True)


def _entries(place: Path) -> Iterator[tuple[int, int, str]]:
    """Yield each one's time, size on disk and name. Files that are not ours are left alone."""
    with os.scandir(place) as files:
        for file in files:
            with suppress(OSError):
                if _OURS.fullmatch(file.name):
                    yield file.stat().st_mtime_ns, file.stat().st_size + _BLOCK_BYTES, file.name


def _evict(place: Path) -> None:
    """Keep the entries used last, up to three quarters of the limit. They are listed only if some must go."""
    excess = sum(size for _, size, _ in _entries(place)) - MOST_BYTES * 3 // 4
    for _, size, name in sorted(_entries(place)) if excess > 0 else ():
        if excess > 0:
            excess -= size
            with suppress(OSError):
                (place / name).unlink()
